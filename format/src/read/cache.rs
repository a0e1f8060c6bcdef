//! Keeps recently used data files and key runs open. It holds mappings and footers, and no decoded value.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use foldhash::HashMap;

use super::ParquetFile;
use crate::key::{KeyRun, OpenRun};
use crate::store::{Store, is_remote_url};
use crate::{Checksums, DataFile, ErrorKind, Id, Location, Result, lock};

/// Well below the operating system's limit on mappings.
const MAX_FILES: usize = 8192;
const MAX_RUNS: usize = 512;
const MAX_HELD_BYTES: usize = 64 << 20;

/// Opens the files that a scan reads.
pub trait OpenFiles: Send + Sync {
    /// The open `file`.
    fn open(&self, file: &DataFile) -> Result<Arc<ParquetFile>>;

    /// Whether reading `file` may have to wait for a network.
    fn is_remote(&self, file: &DataFile) -> bool;

    /// Whether `file` is open already.
    fn is_open(&self, file: &DataFile) -> bool;
}

impl OpenFiles for FileCache {
    fn open(&self, file: &DataFile) -> Result<Arc<ParquetFile>> {
        self.open_with(file, self.is_remote(file), || {
            let location = self.sound(file.id.0, &file.location, file.size_bytes, file.checksums)?;
            let moved = location.map(|location| DataFile { location, ..file.clone() });
            ParquetFile::open(&*self.store, moved.as_ref().unwrap_or(file))
        })
        .map_err(|error| match (&self.keeper, error.kind()) {
            (Some(keeper), ErrorKind::Expired) if keeper.retains(file) => error.into_damage(),
            _ => error,
        })
    }

    fn is_remote(&self, file: &DataFile) -> bool {
        self.is_remote && file.location.path().is_some()
    }

    fn is_open(&self, file: &DataFile) -> bool {
        lock(&self.files).by_id.contains_key(&file.id.0)
    }
}

/// What a lake's log knows of files that cannot be read.
pub trait Keeper: Send + Sync {
    /// Whether a retained version has `file` in just that place.
    fn retains(&self, file: &DataFile) -> bool;
    /// The bytes of the file with this id, if a commit record still has them.
    fn attached(&self, id: Id) -> Option<Bytes>;
}

/// The open files of one lake. The oldest is closed first.
pub struct FileCache {
    store: Arc<dyn Store>,
    is_remote: bool,
    keeper: Option<Arc<dyn Keeper>>,
    /// Whoever opens a file holds its lock meanwhile, so that its footer is fetched once.
    opening: Mutex<HashMap<Id, Arc<Mutex<()>>>>,
    files: Mutex<Open<ParquetFile>>,
    runs: Mutex<Open<OpenRun>>,
}

struct Open<T> {
    /// Each with the bytes that it holds.
    by_id: HashMap<Id, (Arc<T>, usize)>,
    /// Has the ids of closed files too.
    by_age: VecDeque<Id>,
    held_bytes: usize,
    limit: usize,
}

impl<T> Open<T> {
    fn new(limit: usize) -> Mutex<Self> {
        Mutex::new(Self { by_id: HashMap::default(), by_age: VecDeque::new(), held_bytes: 0, limit })
    }

    fn insert(&mut self, id: Id, opened: &Arc<T>, bytes: usize) {
        if self.remove(id).is_none() {
            self.by_age.push_back(id);
        }
        self.by_id.insert(id, (opened.clone(), bytes));
        self.held_bytes += bytes;
        while (self.by_age.len() > self.limit || self.held_bytes > MAX_HELD_BYTES)
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, id: Id) -> Option<Arc<T>> {
        let (open, bytes) = self.by_id.remove(&id)?;
        self.held_bytes -= bytes;
        Some(open)
    }
}

fn attached_bytes(location: &Location) -> usize {
    if let Location::Attached(bytes) = location { bytes.len() } else { 0 }
}

impl FileCache {
    /// An empty cache over `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            is_remote: is_remote_url(&store.url()),
            store,
            keeper: None,
            opening: Mutex::default(),
            files: Open::new(MAX_FILES),
            runs: Open::new(MAX_RUNS),
        }
    }

    /// Asks `keeper` about files that are damaged or missing.
    pub fn with_keeper(self, keeper: Arc<dyn Keeper>) -> Self {
        Self { keeper: Some(keeper), ..self }
    }

    /// Another place of bytes whose copy in a pack is damaged.
    fn sound(
        &self,
        id: Id,
        location: &Location,
        size_bytes: u64,
        checksums: Checksums,
    ) -> Result<Option<Location>> {
        let (Location::Packed { .. }, Some(keeper)) = (location, &self.keeper) else { return Ok(None) };
        match location.verify(&*self.store, size_bytes, checksums) {
            Err(error) if error.is_unreadable() => {
                Ok(Some(Location::Attached(keeper.attached(id).ok_or(error)?)))
            }
            outcome => outcome.map(|()| None),
        }
    }

    /// The open `file`, which `open` gives if it is not open yet.
    pub fn open_with(
        &self,
        file: &DataFile,
        is_remote: bool,
        open: impl FnOnce() -> Result<ParquetFile>,
    ) -> Result<Arc<ParquetFile>> {
        let known = || lock(&self.files).by_id.get(&file.id.0).map(|(open, _)| open.clone());
        if let Some(open) = known() {
            return Ok(open);
        }
        let turn = is_remote.then(|| lock(&self.opening).entry(file.id.0).or_default().clone());
        let turn = turn.as_deref().map(lock);
        let opened = turn.as_ref().and_then(|_| known()).map(Ok).unwrap_or_else(|| {
            let opened = Arc::new(open()?);
            let bytes = opened.metadata_bytes() + attached_bytes(&file.location);
            lock(&self.files).insert(file.id.0, &opened, bytes);
            Ok(opened)
        });
        turn.inspect(|_| drop(lock(&self.opening).remove(&file.id.0)));
        opened
    }

    /// Closes `file`, which is unlikely to be read again.
    pub fn close(&self, file: &DataFile) {
        let _dropped_without_the_lock = lock(&self.files).remove(file.id.0);
    }

    /// Closes `run`, which is unlikely to be searched again.
    pub fn close_run(&self, run: &KeyRun) {
        let _dropped_without_the_lock = lock(&self.runs).remove(run.id.0);
    }

    /// Whether `run` opens without a look at the store.
    pub fn has_run(&self, run: &KeyRun) -> bool {
        attached_bytes(&run.location) > 0 || lock(&self.runs).by_id.contains_key(&run.id.0)
    }

    /// The open `run`.
    pub fn open_run(&self, run: &KeyRun) -> Result<Arc<OpenRun>> {
        if let Some((open, _)) = lock(&self.runs).by_id.get(&run.id.0) {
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
