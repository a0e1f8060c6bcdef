//! Keeps recently used data files open. It holds mappings and footers, and no decoded value.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::ParquetFile;
use crate::store::Store;
use crate::{DataFile, FileId, Result, lock};

/// Well below the operating system's limit on mappings.
const MAX_FILES: usize = 8192;
const MAX_METADATA_BYTES: usize = 64 << 20;

/// The open files of one lake. The oldest is closed first.
pub struct FileCache {
    store: Arc<dyn Store>,
    open: Mutex<OpenFiles>,
}

#[derive(Default)]
struct OpenFiles {
    by_id: HashMap<FileId, Arc<ParquetFile>>,
    by_age: VecDeque<(FileId, usize)>,
    metadata_bytes: usize,
}

impl FileCache {
    /// An empty cache over `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, open: Mutex::default() }
    }

    /// The open `file`.
    pub fn open(&self, file: &DataFile) -> Result<Arc<ParquetFile>> {
        if let Some(open) = lock(&self.open).by_id.get(&file.id) {
            return Ok(open.clone());
        }
        let opened = Arc::new(ParquetFile::open(&*self.store, file)?);
        let bytes = opened.metadata_bytes();
        let mut open = lock(&self.open);
        if open.by_id.insert(file.id, opened.clone()).is_none() {
            open.by_age.push_back((file.id, bytes));
            open.metadata_bytes += bytes;
        }
        while (open.by_age.len() > MAX_FILES || open.metadata_bytes > MAX_METADATA_BYTES)
            && let Some((oldest, bytes)) = open.by_age.pop_front()
        {
            open.by_id.remove(&oldest);
            open.metadata_bytes -= bytes;
        }
        Ok(opened)
    }
}
