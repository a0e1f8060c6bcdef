//! A store in memory for tests, which fails on request and forgets what was not synced.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use super::{Listed, Lock, Put, Source, Store, Upload};
use crate::{Environment, Error, ErrorKind, Result, SeededEnvironment, lock};

/// What is asked of a [`MemoryStore`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// [`Store::read`] or [`Store::open`].
    Read,
    /// [`Store::put_if_absent`].
    Put,
    /// [`Store::create`], or a step of its upload.
    Upload,
    /// [`Store::sync_folder`].
    Sync,
    /// [`Store::list`].
    List,
    /// [`Store::delete`].
    Delete,
}

/// How an operation goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails, and has no effect.
    Fail,
    /// It finds the disk full. An upload keeps half of what it was given.
    DiskFull,
    /// It has no effect, and the caller cannot tell.
    LostRequest,
    /// It takes effect, and the caller cannot tell.
    LostReply,
}

type Injector = Arc<dyn Fn(Operation, &str) -> Option<Fault> + Send + Sync>;

/// A [`Store`] in memory. Clones share its files.
#[derive(Clone)]
pub struct MemoryStore {
    files: Arc<Mutex<BTreeMap<String, StoredFile>>>,
    injector: Arc<Mutex<Injector>>,
    environment: Arc<SeededEnvironment>,
    turns: Arc<Mutex<BTreeMap<String, Weak<()>>>>,
    /// The stores of nested lakes, which share the clock and nothing else.
    nested: Arc<Mutex<BTreeMap<String, Self>>>,
}

#[derive(Clone, Default)]
struct StoredFile {
    contents: Bytes,
    is_finished: bool,
    is_durable: bool,
}

impl MemoryStore {
    /// An empty store, whose ids follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            files: Arc::default(),
            turns: Arc::default(),
            nested: Arc::default(),
            injector: Arc::new(Mutex::new(Arc::new(|_, _| None))),
            environment: Arc::new(SeededEnvironment::new(seed)),
        }
    }

    /// Asks `injector` before each operation from now on. It may use the store itself.
    pub fn inject(&self, injector: impl Fn(Operation, &str) -> Option<Fault> + Send + Sync + 'static) {
        *lock(&self.injector) = Arc::new(injector);
    }

    /// The same files with other locks and no injector, as another machine has those of a bucket.
    pub fn seen_from_elsewhere(&self) -> Self {
        Self { turns: Arc::default(), injector: Arc::new(Mutex::new(Arc::new(|_, _| None))), ..self.clone() }
    }

    /// Loses power: what was not durable is gone.
    pub fn crash(&self) {
        lock(&self.files).retain(|_, file| file.is_durable);
    }

    /// The store's clock.
    pub fn clock(&self) -> &SeededEnvironment {
        &self.environment
    }

    /// The paths of all files.
    pub fn paths(&self) -> Vec<String> {
        lock(&self.files).keys().cloned().collect()
    }

    /// Replaces a file's bytes, as a failing disk might.
    pub fn overwrite(&self, path: &str, contents: Vec<u8>) {
        let file = StoredFile { contents: contents.into(), is_finished: true, is_durable: true };
        lock(&self.files).insert(path.to_owned(), file);
    }

    /// Runs `effect`, or not, as the injector says. It is told whether the disk is full.
    fn attempt<T>(
        &self,
        operation: Operation,
        path: &str,
        effect: impl FnOnce(&mut BTreeMap<String, StoredFile>, bool) -> T,
    ) -> Result<T> {
        let injector = lock(&self.injector).clone();
        let fault = injector(operation, path);
        let run = |is_full| effect(&mut lock(&self.files), is_full);
        let (kind, cause) = match fault {
            None => return Ok(run(false)),
            Some(Fault::Fail) => (ErrorKind::Storage, "input/output error"),
            Some(Fault::LostRequest) => (ErrorKind::OutcomeUnknown, "timed out"),
            Some(Fault::DiskFull) => {
                if operation == Operation::Upload {
                    run(true);
                }
                (ErrorKind::Storage, "no space left on device")
            }
            Some(Fault::LostReply) => {
                run(false);
                (ErrorKind::OutcomeUnknown, "timed out")
            }
        };
        let kind = if operation == Operation::Put { kind } else { ErrorKind::Storage };
        Err(Error::new(kind, format!("{path}: {cause}")))
    }
}

fn under<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

impl Store for MemoryStore {
    fn location(&self) -> String {
        "memory".to_owned()
    }

    fn environment(&self) -> &dyn Environment {
        &*self.environment
    }

    fn nested(&self, folder: &str) -> Result<Option<Arc<dyn Store>>> {
        let new = || Self { environment: self.environment.clone(), ..Self::new(0) };
        Ok(Some(Arc::new(lock(&self.nested).entry(folder.to_owned()).or_insert_with(new).clone())))
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.attempt(Operation::Read, path, |files, _| files.get(path).map(|file| file.contents.clone()))
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        let contents = Store::read(self, path)?
            .ok_or_else(|| Error::not_found(format!("cannot read {path}: no such file")))?;
        Ok(Arc::new(contents))
    }

    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put> {
        self.attempt(Operation::Put, path, |files, _| {
            if files.contains_key(path) {
                return Put::Exists;
            }
            let file = StoredFile {
                contents: Bytes::copy_from_slice(contents),
                is_finished: true,
                is_durable: true,
            };
            files.insert(path.to_owned(), file);
            Put::Created
        })
    }

    fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        let file =
            StoredFile { contents: Bytes::copy_from_slice(contents), is_finished: true, is_durable: false };
        self.attempt(Operation::Upload, path, |files, _| drop(files.insert(path.to_owned(), file)))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.attempt(Operation::Upload, path, |files, _| {
            files.insert(path.to_owned(), StoredFile::default())
        })?;
        Ok(Box::new(MemoryUpload { store: self.clone(), path: path.to_owned() }))
    }

    fn create_whole(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(WholeUpload { store: self.clone(), path: path.to_owned(), contents: Vec::new() }))
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        self.attempt(Operation::Sync, folder, |files, _| {
            for (path, file) in files {
                file.is_durable |=
                    file.is_finished && under(path, folder).is_some_and(|name| !name.contains('/'));
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.attempt(Operation::List, folder, |files, _| {
            let paths = files.range(folder.to_owned()..).map(|(path, _)| path);
            let paths = paths.take_while(|path| path.starts_with(folder));
            let names = paths.filter_map(|path| under(path, folder)?.split('/').next());
            names.collect::<std::collections::BTreeSet<_>>().into_iter().map(str::to_owned).collect()
        })
    }

    fn walk(&self, folder: &str) -> Result<Vec<Listed>> {
        self.attempt(Operation::List, folder, |files, _| {
            let listed = |(path, file): (&String, &StoredFile)| Listed {
                path: path.clone(),
                size_bytes: file.contents.len() as u64,
                modified_micros: 0,
            };
            files.iter().filter(|(path, _)| under(path, folder).is_some()).map(listed).collect()
        })
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.attempt(Operation::Delete, path, |files, _| drop(files.remove(path)))
    }

    fn try_lock(&self, name: &str) -> Option<Lock> {
        let (mut turns, turn) = (lock(&self.turns), Arc::new(()));
        let holder = turns.entry(name.to_owned()).or_default();
        (holder.strong_count() == 0).then(|| {
            *holder = Arc::downgrade(&turn);
            Box::new(turn) as Lock
        })
    }

    fn is_locked(&self, name: &str) -> bool {
        lock(&self.turns).get(name).is_some_and(|holder| holder.strong_count() > 0)
    }
}

struct MemoryUpload {
    store: MemoryStore,
    path: String,
}

impl MemoryUpload {
    fn change(&self, change: impl FnOnce(&mut StoredFile, bool)) -> Result<()> {
        let changed = self.store.attempt(Operation::Upload, &self.path, |files, is_full| {
            files.get_mut(&self.path).map(|file| change(file, is_full))
        })?;
        changed.ok_or_else(|| Error::new(ErrorKind::Storage, format!("{}: the file is gone", self.path)))
    }
}

impl Upload for MemoryUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.change(|file, is_full| {
            let mut contents = Vec::from(std::mem::take(&mut file.contents));
            contents.extend_from_slice(if is_full { &bytes[..bytes.len() / 2] } else { bytes });
            file.contents = contents.into();
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.change(|file, is_full| file.is_finished = !is_full)
    }
}

/// A file that is there only once it is finished.
struct WholeUpload {
    store: MemoryStore,
    path: String,
    contents: Vec<u8>,
}

impl Upload for WholeUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.contents.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let file = StoredFile { contents: self.contents.into(), is_finished: true, is_durable: true };
        self.store.attempt(Operation::Upload, &self.path, |files, is_full| {
            files.extend((!is_full).then(|| (self.path.clone(), file)));
        })
    }
}
