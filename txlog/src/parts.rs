//! Writes the manifests, segments and packs of one checkpoint. In a bucket they are sent together.

use std::sync::Mutex;

use lakebed_format::store::{Store, for_each};
use lakebed_format::{Result, lock};

use crate::layout::PARTS;

/// So many bytes wait to be sent at most.
const MAX_HELD_BYTES: usize = 8 << 20;

/// A part cannot be read from the store until the writer has [finished](Self::finish).
pub(crate) struct PartWriter<'a> {
    pub store: &'a dyn Store,
    /// Paths and frames.
    held: Mutex<Vec<(String, Vec<u8>)>>,
}

impl<'a> PartWriter<'a> {
    pub fn new(store: &'a dyn Store) -> Self {
        Self { store, held: Mutex::default() }
    }

    /// Takes a part, and returns its path.
    pub fn write(&self, extension: &str, frame: Vec<u8>) -> Result<String> {
        let path = format!("{PARTS}/{}.{extension}", self.store.environment().new_id());
        let mut held = lock(&self.held);
        held.push((path.clone(), frame));
        let is_due = !self.store.is_remote()
            || held.iter().map(|(_, frame)| frame.len()).sum::<usize>() > MAX_HELD_BYTES;
        let due = if is_due { std::mem::take(&mut *held) } else { Vec::new() };
        drop(held);
        self.send(&due).map(|()| path)
    }

    /// Makes all parts durable.
    pub fn finish(self) -> Result<()> {
        self.send(&lock(&self.held))?;
        self.store.sync_folder(PARTS)
    }

    fn send(&self, parts: &[(String, Vec<u8>)]) -> Result<()> {
        let send = |(path, frame): &(String, Vec<u8>)| {
            let mut upload = self.store.create(path)?;
            upload.write(frame)?;
            upload.finish()
        };
        for_each(self.store, parts, send).map(drop)
    }
}
