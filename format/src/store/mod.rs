//! Where a lake's files are kept. Paths are relative, with `/` between their parts.

mod ahead;
mod bucket;
mod conditional;
#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
mod mapped;
mod memory;
mod options;
mod outside;
mod paths;
#[cfg(feature = "remote")]
mod remote;
mod summed_copy;
mod vended;
mod waiting;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub use ahead::{ReadAhead, Wanted};
pub use bucket::{Bucket, Entry, TemporaryCredentials, both, delete_all, for_each};
pub use conditional::{Answer, put_conditionally};
pub use local::{LocalStore, open_outside_file};
pub use memory::{Fault, MemoryStore, Operation};
pub use options::StorageOptions;
pub use outside::{Outside, is_remote_url, local_path, open, path_within};
pub use paths::{absolute, real_path};
pub use vended::{Grant, VendedCredentials};
pub use waiting::{map_on_threads, read_each};

use crate::{Environment, Error, ErrorKind, Result};

/// The outcome of [`Store::put_if_absent`]. Either way, the file at the path is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Put {
    /// The file is ours.
    Created,
    /// The path was taken.
    Exists,
}

/// A file as a listing has it.
#[derive(Clone, Debug)]
pub struct Listed {
    /// Its path or its URL.
    pub path: String,
    /// Its length.
    pub size_bytes: u64,
    /// When it was last written, in microseconds since 1970.
    pub modified_micros: i64,
}

/// Immutable files, with one atomic operation. What is written is visible at once to all readers.
pub trait Store: Send + Sync {
    /// The lake's place, for messages.
    fn location(&self) -> String;

    /// The lake's place, for other programs.
    fn url(&self) -> String {
        self.location()
    }

    /// The clock and the randomness that go with this store.
    fn environment(&self) -> &dyn Environment;

    /// A whole file, or none if there is no such file.
    fn read(&self, path: &str) -> Result<Option<Bytes>>;

    /// Whether there is such a file. It is quick where the answer is no.
    fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.read(path)?.is_some())
    }

    /// A file to read parts of.
    fn open(&self, path: &str) -> Result<Arc<dyn Source>>;

    /// [`open`](Self::open) for a file that had `size_bytes` when it was listed.
    fn open_listed(&self, path: &str, _size_bytes: u64) -> Result<Arc<dyn Source>> {
        self.open(path)
    }

    /// [`open`](Self::open) for a file of a lake, which never changes. The bytes may come from a cache, and the caller
    /// must check them against the checksums whose CRC is `tail_crc`.
    fn open_known(&self, path: &str, _size_bytes: u64, _tail_crc: u32) -> Result<Arc<dyn Source>> {
        self.open(path)
    }

    /// A part of a small file of a lake, whose other parts are likely to be wanted too.
    fn read_part(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.open(path)?.read(range)
    }

    /// Refuses a path that another program has given, if it is a link or no file.
    fn check_plain(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    /// Makes a file that another program has written durable.
    fn make_durable(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    /// The store as a bucket, if each of its operations is a request.
    fn as_bucket(&self) -> Option<&dyn Bucket> {
        None
    }

    /// Whether it is a bucket.
    fn is_remote(&self) -> bool {
        self.as_bucket().is_some()
    }

    /// The same store without its caches, if it has any.
    fn uncached(&self) -> Option<Arc<dyn Store>> {
        None
    }

    /// The store of a second lake in the subfolder `folder`, if this kind of store can hold one.
    fn nested(&self, _folder: &str) -> Result<Option<Arc<dyn Store>>> {
        Ok(None)
    }

    /// Puts a hint in the place of the one before, atomically. It may be lost in a crash.
    fn replace(&self, path: &str, contents: &[u8]) -> Result<()>;

    /// Creates a whole file atomically and durably, unless the path is taken. After an error of
    /// kind `OutcomeUnknown` the file may exist or yet appear; after any other it never will.
    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put>;

    /// Starts a file under a name that nobody else uses.
    fn create(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Starts a file that takes the place of any at `path` in one step when it is finished, and is then durable. An
    /// upload to a bucket is like that by itself.
    fn create_whole(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.create(path)
    }

    /// Deletes what unfinished calls of [`create_whole`](Self::create_whole) have left in `folder`. None may be under way.
    fn delete_drafts(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// Makes the finished uploads in `folder` durable.
    fn sync_folder(&self, folder: &str) -> Result<()>;

    /// The names of the files and folders right under `folder` (`""` for the top), in no order.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Those of the files right under `folder` whose names sort after `name`, unless it is costly to tell.
    fn list_after(&self, folder: &str, name: &str) -> Result<Option<Vec<String>>> {
        Ok(Some(self.list(folder)?.into_iter().filter(|other| **other > *name).collect()))
    }

    /// All files beneath `folder`, in no order. Only other programs' files need this.
    fn walk(&self, _folder: &str) -> Result<Vec<Listed>> {
        Err(Error::unsupported(format!("listing {}", self.location())))
    }

    /// The file at `path` as [`walk`](Self::walk) has it, if there is one.
    fn describe(&self, path: &str) -> Result<Option<Listed>> {
        Ok(self
            .walk(path.rsplit_once('/').map_or("", |(folder, _)| folder))?
            .into_iter()
            .find(|file| file.path == path))
    }

    /// Removes a file, if it exists.
    fn delete(&self, path: &str) -> Result<()>;

    /// Creates a folder for another program to write to, if the store has folders.
    fn create_folder(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// Removes a folder that will not be written to again, if the store has folders and it is empty.
    fn delete_folder(&self, _folder: &str) {}

    /// Takes the advisory lock called `name`, unless someone has it. It ends when it is dropped, or with its
    /// process. In a store without locks, everyone gets it.
    fn try_lock(&self, _name: &str) -> Option<Lock> {
        Some(Box::new(()))
    }

    /// Whether someone has the lock called `name`.
    fn is_locked(&self, _name: &str) -> bool {
        false
    }
}

/// See [`Store::try_lock`].
pub type Lock = Box<dyn Send + Sync>;

/// A file that is being written.
pub trait Upload: Send {
    /// Appends `bytes`.
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    /// Ends the file. It is durable once its [folder is synced](Store::sync_folder).
    fn finish(self: Box<Self>) -> Result<()>;
    /// Like [`finish`](Self::finish), but may return while the last bytes are on their way.
    fn start_to_finish(self: Box<Self>) -> Result<Arrival> {
        self.finish().map(|()| Arrival::default())
    }
}

/// The end of an upload that may still be on its way.
#[derive(Default)]
#[must_use = "the file may not be there yet"]
pub struct Arrival(Option<Box<dyn FnOnce() -> Result<()> + Send>>);

impl Arrival {
    /// The end that `wait` waits for.
    pub fn after(wait: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self(Some(Box::new(wait)))
    }

    /// Returns once the file is finished.
    pub fn wait(self) -> Result<()> {
        self.0.map_or(Ok(()), |wait| wait())
    }
}

/// Bytes of a remote file that are on their way or in memory. They stay until this is dropped.
#[derive(Default)]
#[must_use = "dropping it cancels the requests"]
pub struct Lease {
    bytes: usize,
    _held: Option<Box<dyn Send + Sync>>,
}

impl Lease {
    /// A lease on so many `bytes`, which stay for as long as `held` does.
    pub fn new(bytes: usize, held: impl Send + Sync + 'static) -> Self {
        Self { bytes, _held: Some(Box::new(held)) }
    }

    /// How many bytes it keeps in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// A file that is being read.
pub trait Source: Send + Sync {
    /// Its length.
    fn size_bytes(&self) -> u64;
    /// Exactly the bytes in `range`.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
    /// The same, and the CRC-32 of each `block_bytes` of them.
    fn read_with_crcs(&self, range: Range<u64>, block_bytes: usize) -> Result<(Bytes, Vec<u32>)> {
        self.read(range).map(|bytes| with_crcs(bytes, block_bytes))
    }
    /// Whether a read may have to wait for a network.
    fn is_remote(&self) -> bool {
        false
    }
    /// Asks for `ranges`, which are about to be read, and does not wait for them.
    fn prefetch(&self, _ranges: &[Range<u64>]) -> Lease {
        Lease::default()
    }
    /// Drops the cached copies of its bytes, as some have failed a checksum. Returns whether it may have had any.
    fn forget(&self) -> bool {
        false
    }
}

fn with_crcs(bytes: Bytes, block_bytes: usize) -> (Bytes, Vec<u32>) {
    let crcs = bytes.chunks(block_bytes).map(crc32fast::hash).collect();
    (bytes, crcs)
}

impl Source for Bytes {
    fn size_bytes(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.size_bytes())?;
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

/// Refuses a range that is not within a file.
pub fn check_range(range: &Range<u64>, size_bytes: u64) -> Result<()> {
    if range.start > range.end || range.end > size_bytes {
        return Err(Error::corrupt(format!(
            "it is truncated: bytes {range:?} are wanted, and it has {size_bytes}"
        )));
    }
    Ok(())
}

/// The error for another program's file that is no longer the one whose first part was read.
fn changed_while_read(path: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("{path} was changed or replaced while it was read; try again"))
}
