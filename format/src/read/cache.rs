//! Keeps recently used data files and key runs open. It holds mappings and footers, and no decoded value.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::ParquetFile;
use crate::key::{KeyRun, OpenRun};
use crate::store::Store;
use crate::{DataFile, Id, Location, Result, lock};

/// Well below the operating system's limit on mappings.
const MAX_FILES: usize = 8192;
const MAX_RUNS: usize = 512;
const MAX_HELD_BYTES: usize = 64 << 20;

/// Opens the files that a scan reads.
pub trait OpenFiles: Send + Sync {
    /// The open `file`.
    fn open(&self, file: &DataFile) -> Result<Arc<ParquetFile>>;
}

impl OpenFiles for FileCache {
    fn open(&self, file: &DataFile) -> Result<Arc<ParquetFile>> {
        self.open_with(file, || ParquetFile::open(&*self.store, file))
    }
}

/// The open files of one lake. The oldest is closed first.
pub struct FileCache {
    store: Arc<dyn Store>,
    files: Mutex<Open<ParquetFile>>,
    runs: Mutex<Open<OpenRun>>,
}

struct Open<T> {
    by_id: HashMap<Id, Arc<T>>,
    by_age: VecDeque<(Id, usize)>,
    held_bytes: usize,
    limit: usize,
}

impl<T> Open<T> {
    fn new(limit: usize) -> Mutex<Self> {
        Mutex::new(Self { by_id: HashMap::default(), by_age: VecDeque::new(), held_bytes: 0, limit })
    }

    fn insert(&mut self, id: Id, opened: &Arc<T>, bytes: usize) {
        if self.by_id.insert(id, opened.clone()).is_none() {
            self.by_age.push_back((id, bytes));
            self.held_bytes += bytes;
        }
        while (self.by_age.len() > self.limit || self.held_bytes > MAX_HELD_BYTES)
            && let Some((oldest, bytes)) = self.by_age.pop_front()
        {
            self.by_id.remove(&oldest);
            self.held_bytes -= bytes;
        }
    }
}

fn attached_bytes(location: &Location) -> usize {
    if let Location::Attached(bytes) = location { bytes.len() } else { 0 }
}

impl FileCache {
    /// An empty cache over `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, files: Open::new(MAX_FILES), runs: Open::new(MAX_RUNS) }
    }

    /// The open `file`, which `open` gives if it is not open yet.
    pub fn open_with(
        &self,
        file: &DataFile,
        open: impl FnOnce() -> Result<ParquetFile>,
    ) -> Result<Arc<ParquetFile>> {
        if let Some(open) = lock(&self.files).by_id.get(&file.id.0) {
            return Ok(open.clone());
        }
        let opened = Arc::new(open()?);
        let bytes = opened.metadata_bytes() + attached_bytes(&file.location);
        lock(&self.files).insert(file.id.0, &opened, bytes);
        Ok(opened)
    }

    /// The open `run`.
    pub fn open_run(&self, run: &KeyRun) -> Result<Arc<OpenRun>> {
        if let Some(open) = lock(&self.runs).by_id.get(&run.id.0) {
            return Ok(open.clone());
        }
        let opened = OpenRun::open(&*self.store, run)?;
        // One that is in memory already opens at once.
        if attached_bytes(&run.location) == 0 {
            lock(&self.runs).insert(run.id.0, &opened, size_of_val(opened.files()));
        }
        Ok(opened)
    }
}
