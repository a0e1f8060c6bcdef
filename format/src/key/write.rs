//! Writes a key run from entries in order.

use std::sync::Arc;

use foldhash::HashMap;

use super::node::{MAX_NODE_ENTRIES, Node};
use super::{HEADER, KeyRun, Keys, RunId, Target};
use crate::checksum::BlockSummer;
use crate::location::Sink;
use crate::store::Store;
use crate::{FileId, Result};

/// A look-up checks a whole node, so nodes and blocks are small.
const MAX_NODE_BYTES: usize = 4096;
const BLOCK_BYTES: u32 = 512;
const BUFFER_BYTES: usize = 1 << 20;

/// The entries of a node that is not full yet.
#[derive(Default)]
struct Level {
    keys: Keys,
    values: Vec<[u64; 3]>,
}

/// A new key run. It holds one node of each level, however long the run is.
pub struct RunWriter {
    id: RunId,
    store: Arc<dyn Store>,
    folder: String,
    sink: Sink,
    summer: BlockSummer,
    buffer: Vec<u8>,
    flushed_bytes: u64,
    /// The leaf first.
    levels: Vec<Level>,
    files: Vec<FileId>,
    numbers: HashMap<FileId, u32>,
    entries: u64,
}

impl RunWriter {
    /// Starts a run in `folder`. It gets no file if it has at most `max_attached_bytes`.
    pub fn new(store: &Arc<dyn Store>, folder: &str, id: RunId, max_attached_bytes: usize) -> Self {
        Self {
            id,
            store: store.clone(),
            folder: folder.to_owned(),
            sink: Sink::new(store.clone(), format!("{folder}/{}.keys", id.0), max_attached_bytes),
            summer: BlockSummer::new(BLOCK_BYTES),
            buffer: HEADER.to_vec(),
            flushed_bytes: 0,
            levels: vec![Level::default()],
            files: Vec::new(),
            numbers: HashMap::default(),
            entries: 0,
        }
    }

    /// The number by which a [`Target`] names `file`.
    pub fn file_number(&mut self, file: FileId) -> u32 {
        *self.numbers.entry(file).or_insert_with(|| {
            self.files.push(file);
            self.files.len() as u32 - 1
        })
    }

    /// Adds an entry whose key is not below any before it.
    #[inline]
    pub fn push(&mut self, key: &[u8], target: Target) -> Result<()> {
        self.entries += 1;
        self.add(0, key, [target.file.into(), target.position.into(), target.row_id.map_or(0, |id| id + 1)]);
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Makes the run durable. There is none without entries.
    pub fn finish(mut self) -> Result<Option<KeyRun>> {
        if self.entries == 0 {
            return Ok(None);
        }
        // A level holds an entry from the moment that it exists, and the top one is the root.
        let mut level = 0;
        while level + 1 < self.levels.len() {
            self.close(level);
            level += 1;
        }
        let [offset, length, _] = self.write_node(level);
        self.flush()?;
        let mut tail = self.summer.table();
        tail.extend(self.files.iter().flat_map(|file| file.0.to_bytes()));
        tail.extend(
            [offset, length, self.files.len() as u64, self.levels.len() as u64]
                .map(u64::to_le_bytes)
                .concat(),
        );
        self.sink.write(&tail)?;
        let location = self.sink.finish()?;
        if let Some(path) = location.own_path() {
            self.store.sync_folder(&self.folder).inspect_err(|_| drop(self.store.delete(path)))?;
        }
        Ok(Some(KeyRun {
            id: self.id,
            location,
            size_bytes: self.flushed_bytes + tail.len() as u64,
            entries: self.entries,
            checksums: self.summer.checksums(&tail),
        }))
    }

    #[inline]
    fn add(&mut self, level: usize, key: &[u8], values: [u64; 3]) {
        let entries = self.levels[level].values.len();
        if entries == MAX_NODE_ENTRIES
            || (entries >= 2 && self.levels[level].keys.size_bytes() >= MAX_NODE_BYTES)
        {
            self.close(level);
        }
        self.levels[level].keys.push(key);
        self.levels[level].values.push(values);
    }

    /// Writes the node of `level`, and enters its last key in the level above.
    #[inline(never)]
    fn close(&mut self, level: usize) {
        self.levels.resize_with(self.levels.len().max(level + 2), Level::default);
        let place = self.write_node(level);
        let Level { mut keys, mut values } = std::mem::take(&mut self.levels[level]);
        self.add(level + 1, keys.get(values.len() - 1), place);
        keys.clear();
        values.clear();
        self.levels[level] = Level { keys, values };
    }

    fn write_node(&mut self, level: usize) -> [u64; 3] {
        let start = self.buffer.len();
        Node::write(&self.levels[level].keys, &self.levels[level].values, &mut self.buffer);
        [self.flushed_bytes + start as u64, (self.buffer.len() - start) as u64, 0]
    }

    fn flush(&mut self) -> Result<()> {
        self.summer.update(&self.buffer);
        self.sink.write(&self.buffer)?;
        self.flushed_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
