//! A lake in a folder of a local file system.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::SystemTime;

use bytes::Bytes;

use super::mapped::MappedFile;
use super::{Lock, Put, Source, Store, Upload, changed_while_read, check_range};
use crate::{Environment, Error, ErrorKind, Result, SystemEnvironment, lock};

/// After this much of an upload the disk is set to work, so that the last sync has little to wait for.
const WRITE_BEHIND_BYTES: usize = 8 << 20;

/// A folder is listed in no order, at about this many names in a millisecond.
const MAX_CHEAP_NAMES: usize = 2048;
/// Most file systems give a folder a size. One of this size has more names, or is as slow as if it had.
const MAX_CHEAP_FOLDER_BYTES: u64 = 96 * MAX_CHEAP_NAMES as u64;

/// The folder of the empty files whose locks are the turns.
const TURNS: &str = "turns";

/// A [`Store`] in a local folder. Its file system must have hard links.
#[derive(Debug)]
pub struct LocalStore {
    root: PathBuf,
    durable_folders: Mutex<HashSet<PathBuf>>,
}

impl LocalStore {
    /// The store in `root`, which is created by the first write if it is missing.
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let absolute = fs::canonicalize(root).or_else(|_| std::path::absolute(root));
        let root = absolute.map_err(|cause| Error::io("find", root.display(), &cause))?;
        if root.is_file() {
            return Err(Error::invalid(format!("{} is a file, not a lake", root.display())));
        }
        Ok(Self { root, durable_folders: Mutex::default() })
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::corrupt(format!("the path {path} leads out of the lake")));
        }
        Ok(self.root.join(path))
    }

    /// Makes sure that `folder` exists and survives a crash, whoever created it.
    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let is_above_lake = !folder.starts_with(&self.root);
        if (is_above_lake && folder.exists()) || lock(&self.durable_folders).contains(folder) {
            return Ok(());
        }
        if let Some(parent) = folder.parent() {
            self.make_folder(parent)?;
            fs::create_dir_all(folder)?;
            match sync_folder(parent) {
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
                other => other?,
            }
        }
        lock(&self.durable_folders).insert(folder.to_owned());
        Ok(())
    }

    fn list_some(&self, folder: &str, limit: usize) -> Result<Vec<String>> {
        let folder = self.resolve(folder)?;
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names = if_exists(fs::read_dir(&folder))
            .and_then(|entries| entries.into_iter().flatten().take(limit).map(name).collect());
        names.map_err(|cause| Error::io("list", folder.display(), &cause))
    }

    fn create_file(&self, path: &Path) -> io::Result<File> {
        self.make_folder(path.parent().unwrap_or(&self.root))?;
        File::create_new(path)
    }
}

/// Starts the name of the draft of a [`WholeUpload`].
const COPY_DRAFT: &str = ".copy-";

/// A file that is written under another name, and then renamed.
struct WholeUpload {
    draft: tempfile::NamedTempFile,
    path: PathBuf,
}

impl Upload for WholeUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_all(bytes).map_err(|cause| Error::io("write", self.path.display(), &cause))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { draft, path } = *self;
        let renamed =
            draft.as_file().sync_data().and_then(|()| draft.persist(&path).map_err(|failed| failed.error));
        let synced = renamed.and_then(|_| path.parent().map_or(Ok(()), sync_folder));
        synced.map_err(|cause| Error::io("write", path.display(), &cause))
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows can open no folder, and journals its entries with the file.
    if cfg!(windows) { Ok(()) } else { File::open(folder)?.sync_all() }
}

/// Treats "no such file" as an answer.
pub(super) fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Store for LocalStore {
    fn location(&self) -> String {
        self.root.display().to_string()
    }

    fn url(&self) -> String {
        // A lake that did not exist when it was opened has the same URL as it will have later.
        format!("file://{}", fs::canonicalize(&self.root).as_ref().unwrap_or(&self.root).display())
    }

    fn nested(&self, folder: &str) -> Result<Option<Arc<dyn Store>>> {
        Ok(Some(Arc::new(Self::new(self.resolve(folder)?)?)))
    }

    fn environment(&self) -> &dyn Environment {
        &SystemEnvironment
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let path = self.resolve(path)?;
        let contents =
            if_exists(fs::read(&path)).map_err(|cause| Error::io("read", path.display(), &cause))?;
        Ok(contents.map(Bytes::from))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        let path = self.resolve(path)?;
        fs::exists(&path).map_err(|cause| Error::io("read", path.display(), &cause))
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(MappedFile::open(self.resolve(path)?)?))
    }

    fn read_part(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        read_range(&self.resolve(path)?, range)
    }

    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put> {
        let path = self.resolve(path)?;
        let draft = path.with_file_name(format!(".{}.draft", self.environment().new_id()));
        let linked = self.create_file(&draft).and_then(|mut file| {
            file.write_all(contents)?;
            file.sync_data()?;
            fs::hard_link(&draft, &path)
        });
        // A draft that stays behind is an orphan like any other.
        let _ = fs::remove_file(&draft);
        let outcome = match linked {
            Ok(()) => Put::Created,
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && path.exists() => Put::Exists,
            Err(cause) => return Err(Error::io("write", path.display(), &cause)),
        };
        sync_folder(path.parent().unwrap_or(&self.root)).map_err(|cause| {
            Error::new(ErrorKind::OutcomeUnknown, format!("cannot sync {}: {cause}", path.display()))
        })?;
        Ok(outcome)
    }

    fn check_plain(&self, path: &str) -> Result<()> {
        let real = |path: &Path| {
            fs::canonicalize(path)
                .map_err(|cause| Error::invalid(format!("cannot find {}: {cause}", path.display())))
        };
        let found = real(&self.resolve(path)?)?;
        if found == real(&self.root)?.join(path) && found.is_file() {
            Ok(())
        } else {
            Err(Error::invalid(format!("{path} is a link, or no file")))
        }
    }

    fn make_durable(&self, path: &str) -> Result<()> {
        let (path, sync) = (self.resolve(path)?, |path: &Path| File::open(path)?.sync_all());
        let folder = path.parent().unwrap_or(&self.root);
        sync(&path)
            .and_then(|()| self.make_folder(folder))
            .and_then(|()| sync_folder(folder))
            .map_err(|cause| Error::io("sync", path.display(), &cause))
    }

    fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        let path = self.resolve(path)?;
        let draft = path.with_file_name(format!(".{}.draft", self.environment().new_id()));
        let written = self
            .create_file(&draft)
            .and_then(|mut file| file.write_all(contents).and_then(|()| file.sync_data()));
        written.and_then(|()| fs::rename(&draft, &path)).map_err(|cause| {
            let _ = fs::remove_file(&draft);
            Error::io("write", path.display(), &cause)
        })
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let path = self.resolve(path)?;
        let file = self.create_file(&path).map_err(|cause| Error::io("create", path.display(), &cause))?;
        Ok(Box::new(LocalUpload { path, file: Arc::new(file), unsynced_bytes: 0, syncing: None }))
    }

    fn create_whole(&self, path: &str) -> Result<Box<dyn Upload>> {
        let path = self.resolve(path)?;
        let folder = path.parent().unwrap_or(&self.root);
        self.make_folder(folder).map_err(|cause| Error::io("create", folder.display(), &cause))?;
        let draft =
            tempfile::Builder::new().prefix(COPY_DRAFT).make_in(folder, |draft| File::create_new(draft));
        Ok(Box::new(WholeUpload {
            draft: draft.map_err(|cause| Error::io("create", path.display(), &cause))?,
            path,
        }))
    }

    fn delete_drafts(&self, folder: &str) -> Result<()> {
        let drafts = self.list(folder)?.into_iter().filter(|name| name.starts_with(COPY_DRAFT));
        drafts.into_iter().try_for_each(|name| self.delete(&format!("{folder}/{name}")))
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        let folder = self.resolve(folder)?;
        sync_folder(&folder).map_err(|cause| Error::io("sync", folder.display(), &cause))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.list_some(folder, usize::MAX)
    }

    fn list_after(&self, folder: &str, name: &str) -> Result<Option<Vec<String>>> {
        if fs::metadata(self.resolve(folder)?).is_ok_and(|folder| folder.len() > MAX_CHEAP_FOLDER_BYTES) {
            return Ok(None);
        }
        let names = self.list_some(folder, MAX_CHEAP_NAMES)?;
        Ok((names.len() < MAX_CHEAP_NAMES)
            .then(|| names.into_iter().filter(|other| **other > *name).collect()))
    }

    fn delete(&self, path: &str) -> Result<()> {
        let path = self.resolve(path)?;
        if_exists(fs::remove_file(&path))
            .map(drop)
            .map_err(|cause| Error::io("delete", path.display(), &cause))
    }

    fn create_folder(&self, folder: &str) -> Result<()> {
        let path = self.resolve(folder)?;
        self.make_folder(&path).map_err(|cause| Error::io("create", path.display(), &cause))
    }

    fn delete_folder(&self, folder: &str) {
        // An empty folder that stays behind does no harm.
        let _ = self.resolve(folder).map(fs::remove_dir);
    }

    fn try_lock(&self, name: &str) -> Option<Lock> {
        let folder = self.root.join(TURNS);
        let file = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(name)));
        match file.map_err(TryLockError::Error).and_then(|file| file.try_lock().map(|()| file)) {
            Ok(file) => Some(Box::new(file)),
            Err(TryLockError::WouldBlock) => None,
            // Without locks there are no turns to wait for.
            Err(TryLockError::Error(_)) => Some(Box::new(())),
        }
    }

    fn is_locked(&self, name: &str) -> bool {
        File::open(self.root.join(TURNS).join(name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

struct LocalUpload {
    path: PathBuf,
    file: Arc<File>,
    unsynced_bytes: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl LocalUpload {
    /// A failed sync is reported once, so the background one's result must not be lost.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |thread| {
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the sync was lost")))
        })
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.unsynced_bytes += bytes.len();
        if self.unsynced_bytes >= WRITE_BEHIND_BYTES
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.await_sync()?;
            let file = self.file.clone();
            self.syncing = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced_bytes = 0;
        }
        Ok(())
    }
}

impl Upload for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes).map_err(|cause| Error::io("write", self.path.display(), &cause))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.await_sync()
            .and_then(|()| self.file.sync_data())
            .map_err(|cause| Error::io("write", self.path.display(), &cause))
    }
}

/// Opens a file that is no part of a lake. Its reads fail once its owner has changed or replaced it.
pub fn open_outside_file(path: &Path) -> Result<Arc<dyn Source>> {
    Ok(Arc::new(OutsideFile { path: path.to_owned(), opened: Stamp::of(path)? }))
}

/// What tells one state of a file from another.
#[derive(PartialEq)]
struct Stamp {
    size_bytes: u64,
    modified: Option<SystemTime>,
    created: Option<SystemTime>,
}

impl Stamp {
    fn of(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).map_err(|cause| Error::io("read", path.display(), &cause))?;
        Ok(Self { size_bytes: found.len(), modified: found.modified().ok(), created: found.created().ok() })
    }
}

/// It holds no descriptor between reads, as a pattern may match more files than a process may open.
struct OutsideFile {
    path: PathBuf,
    opened: Stamp,
}

impl Source for OutsideFile {
    fn size_bytes(&self) -> u64 {
        self.opened.size_bytes
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.opened.size_bytes)?;
        let bytes = read_range(&self.path, range);
        if Stamp::of(&self.path)? == self.opened {
            bytes
        } else {
            Err(changed_while_read(self.path.display()))
        }
    }
}

/// Fails if the file ends before `range` does.
pub(super) fn read_range(path: &Path, range: Range<u64>) -> Result<Bytes> {
    let length = range.end.saturating_sub(range.start);
    let mut bytes = Vec::new();
    let end = File::open(path).and_then(|mut file| {
        // Seeking far past the end is an error of another kind.
        let size_bytes = file.metadata()?.len();
        let start = range.start.min(size_bytes);
        bytes.reserve_exact(length.min(size_bytes - start) as usize);
        file.seek(SeekFrom::Start(start))?;
        Ok(start + file.take(length).read_to_end(&mut bytes)? as u64)
    });
    check_range(&range, end.map_err(|cause| Error::io("read", path.display(), &cause))?)?;
    Ok(bytes.into())
}
