//! A bounded folder of copies of a lake's immutable objects, which the processes of one user share without locks.
//! Any failure is a miss.
//!
//! A copy is named for the hash of the object's URL and of what the log knows of its bytes. A whole copy ends in its
//! CRC-32. A partial copy is a sparse file as long as the object, and then has one byte for each block that says
//! whether the block is there. Its bytes are checked against the lake's checksums whenever they are read.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use crate::store::Source;
use crate::store::mapped::MappedFile;
use crate::{Environment, Error, Result, SystemEnvironment, lock};
use private::{create_folder, is_ours, occupied_bytes, open_options, user_folder};

/// Objects are fetched and kept in blocks of this length.
pub(super) const BLOCK_BYTES: u64 = 64 << 10;
/// Unless a limit is stated, the cache takes this much, or a quarter of the space that it could have if that is less.
const DEFAULT_LIMIT_BYTES: u64 = 10 << 30;
/// A process measures the folder again after it has added one part in so many of the limit.
const MEASURES: u64 = 64;
/// The time of a copy's last use is kept no more exactly than this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(60);
const EXTENSION: &str = "copy";

pub(super) struct DiskCache {
    folder: PathBuf,
    stated_limit_bytes: Option<u64>,
    /// What may be added before the folder is measured again.
    room_bytes: Mutex<u64>,
}

/// The blocks of one object that the cache has.
pub(super) struct PartialCopy {
    cache: Arc<DiskCache>,
    path: PathBuf,
    size_bytes: u64,
    /// The file, and when it was opened.
    mapped: Mutex<Option<(Arc<MappedFile>, SystemTime)>>,
}

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(SystemEnvironment.now_micros().max(0) as u64)
}

/// Opens a copy, and notes that it is in use.
fn open(path: &Path, writes: bool) -> io::Result<File> {
    let file = open_options().read(true).write(writes).create(writes).open(path)?;
    let metadata = file.metadata().ok().filter(is_ours).ok_or(io::ErrorKind::PermissionDenied)?;
    if now().duration_since(metadata.modified()?).is_ok_and(|age| age > TOUCH_INTERVAL) {
        let _ = file.set_modified(now());
    }
    Ok(file)
}

/// Deletes a copy. It is emptied first, or a process that has it mapped would keep its space.
fn delete(path: &Path) {
    let _ = open(path, true).and_then(|file| file.set_len(0));
    let _ = fs::remove_file(path);
}

impl DiskCache {
    /// There is none if it is turned off, or if the user has no home.
    pub fn from_environment() -> Result<Option<Self>> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let parse = |text: std::ffi::OsString| {
            let mebibytes = text.to_string_lossy().trim().parse::<u64>();
            mebibytes.map_err(|_| {
                Error::invalid("LAKEBED_CACHE_MB must be a whole number of mebibytes, or 0 for no cache")
            })
        };
        let limit_bytes =
            variable("LAKEBED_CACHE_MB").map(parse).transpose()?.map(|limit| limit.saturating_mul(1 << 20));
        let caches = || {
            variable("XDG_CACHE_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        };
        let folder =
            variable("LAKEBED_CACHE_DIR").map(PathBuf::from).or_else(|| Some(caches()?.join("lakebed")));
        Ok(folder.filter(|_| limit_bytes != Some(0)).map(|folder| Self::new(&folder, limit_bytes)))
    }

    fn new(folder: &Path, stated_limit_bytes: Option<u64>) -> Self {
        Self { folder: folder.join(user_folder()), stated_limit_bytes, room_bytes: Mutex::new(0) }
    }

    fn path(&self, identity: &str) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", blake3::hash(identity.as_bytes())))
    }

    /// The whole object at `url`, whose name no other object has ever had.
    pub fn get(&self, url: &str) -> Option<Bytes> {
        let mut bytes = Vec::new();
        open(&self.path(url), false).and_then(|mut file| file.read_to_end(&mut bytes)).ok()?;
        let bytes = Bytes::from(bytes);
        let (contents, crc) = bytes.split_last_chunk::<4>()?;
        (!contents.is_empty() && crc32fast::hash(contents) == u32::from_le_bytes(*crc))
            .then(|| bytes.slice(..contents.len()))
    }

    pub fn put(&self, url: &str, contents: &[u8]) {
        let write = |mut file: File| {
            file.write_all(contents)?;
            file.write_all(&crc32fast::hash(contents).to_le_bytes())?;
            file.set_len(contents.len() as u64 + 4)
        };
        let _ = self.add(&self.path(url), contents.len() as u64).and_then(write);
    }

    /// The copy of the object at `url` that has this length, and whose checksums have this CRC.
    pub fn partial_copy(self: &Arc<Self>, url: &str, size_bytes: u64, tail_crc: u32) -> PartialCopy {
        let path = self.path(&format!("{size_bytes} {tail_crc} {url}"));
        PartialCopy { cache: self.clone(), path, size_bytes, mapped: Mutex::default() }
    }

    /// Opens a copy to which `bytes` may be added.
    fn add(&self, path: &Path, bytes: u64) -> io::Result<File> {
        // A file system gives each file and each of its two ends a whole page.
        let (mut room, bytes) = (lock(&self.room_bytes), bytes + (8 << 10));
        if *room < bytes {
            *room = self.make_room(bytes)?;
        }
        *room -= bytes;
        open(path, true).inspect_err(|_| *room = 0)
    }

    /// Deletes the copies that were used longest ago until `bytes` and some more are free, and returns how many.
    fn make_room(&self, bytes: u64) -> io::Result<u64> {
        create_folder(&self.folder)?;
        let describe = |entry: fs::DirEntry| {
            let path =
                Some(entry.path()).filter(|path| path.extension().is_some_and(|end| end == EXTENSION))?;
            let metadata = entry.metadata().ok()?;
            Some((std::cmp::Reverse(metadata.modified().ok()?), occupied_bytes(&metadata), path))
        };
        let mut copies: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        let limit_bytes = self.stated_limit_bytes.unwrap_or_else(|| {
            let used: u64 = copies.iter().map(|(_, bytes, _)| bytes).sum();
            DEFAULT_LIMIT_BYTES.min(private::free_bytes(&self.folder).saturating_add(used) / 4)
        });
        if bytes > limit_bytes / 2 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        copies.sort();
        let room = bytes + limit_bytes / MEASURES;
        let mut used = room;
        for (_, length, path) in copies {
            if used + length > limit_bytes {
                delete(&path);
            } else {
                used += length;
            }
        }
        Ok(room)
    }
}

impl PartialCopy {
    /// Where the bytes are that say whether the blocks of `range` are there.
    fn marks(&self, range: &Range<u64>) -> Range<u64> {
        self.size_bytes + range.start / BLOCK_BYTES..self.size_bytes + range.end.div_ceil(BLOCK_BYTES)
    }

    fn has(&self, file: &MappedFile, range: &Range<u64>) -> bool {
        file.read(self.marks(range)).is_ok_and(|marks| marks.iter().all(|mark| *mark == 1))
    }

    /// The file as it was opened a short while ago.
    fn known(&self) -> Option<Arc<MappedFile>> {
        let is_recent =
            |opened: &SystemTime| now().duration_since(*opened).is_ok_and(|age| age < TOUCH_INTERVAL);
        lock(&self.mapped).clone().filter(|(_, opened)| is_recent(opened)).map(|(file, _)| file)
    }

    /// The file as it is now. Another process may have deleted it, or begun it anew.
    fn reopened(&self) -> Option<Arc<MappedFile>> {
        let file =
            open(&self.path, false).ok().and_then(|file| MappedFile::of_file(&file, self.path.clone()).ok());
        let file = file.map(Arc::new);
        *lock(&self.mapped) = file.clone().map(|file| (file, now()));
        file
    }

    /// Keeps those of `ranges` that the copy lacks a part of.
    pub fn retain_missing(&self, ranges: &mut Vec<Range<u64>>) {
        for find in [Self::known, Self::reopened] {
            if !ranges.is_empty()
                && let Some(file) = find(self)
            {
                ranges.retain(|range| !self.has(&file, range));
            }
        }
    }

    /// The copy as a source, if it has `range`. A read may still fail, or give zeros, if it is deleted meanwhile.
    pub fn with(&self, range: &Range<u64>) -> Option<Arc<MappedFile>> {
        [Self::known, Self::reopened].iter().find_map(|find| find(self).filter(|file| self.has(file, range)))
    }

    /// Adds whole blocks. The marks come last, so a reader that finds them finds the bytes.
    pub fn write(&self, start: u64, bytes: &[u8]) {
        let marks = self.marks(&(start..start + bytes.len() as u64));
        let write = |mut file: File| {
            file.set_len(self.marks(&(0..self.size_bytes)).end)?;
            file.seek(SeekFrom::Start(start))?;
            file.write_all(bytes)?;
            file.seek(SeekFrom::Start(marks.start))?;
            file.write_all(&vec![1; (marks.end - marks.start) as usize])
        };
        let _ = self.cache.add(&self.path, bytes.len() as u64).and_then(write);
    }

    pub fn delete(&self) {
        delete(&self.path);
        *lock(&self.mapped) = None;
    }
}

/// What keeps the copies from other users.
#[cfg(unix)]
mod private {
    use std::fs::{DirBuilder, Metadata, OpenOptions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
    use std::path::Path;

    fn user() -> u32 {
        rustix::process::geteuid().as_raw()
    }

    pub fn user_folder() -> String {
        format!("user-{}", user())
    }

    pub fn is_ours(metadata: &Metadata) -> bool {
        metadata.uid() == user() && metadata.mode() & 0o077 == 0
    }

    pub fn open_options() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW);
        options
    }

    /// Fails unless `folder` is then one that nobody else can enter.
    pub fn create_folder(folder: &Path) -> io::Result<()> {
        folder.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let _ = DirBuilder::new().mode(0o700).create(folder);
        let found = folder.symlink_metadata()?;
        if found.is_dir() && is_ours(&found) { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    pub fn occupied_bytes(metadata: &Metadata) -> u64 {
        metadata.blocks() * 512
    }

    pub fn free_bytes(folder: &Path) -> u64 {
        rustix::fs::statvfs(folder).map_or(0, |found| found.f_bavail.saturating_mul(found.f_frsize))
    }
}

/// Elsewhere the folder is as private as the user's home.
#[cfg(not(unix))]
mod private {
    use std::fs::{Metadata, OpenOptions};
    use std::path::Path;

    pub use std::fs::create_dir_all as create_folder;

    pub fn user_folder() -> String {
        "user".to_owned()
    }

    pub fn is_ours(_: &Metadata) -> bool {
        true
    }

    pub fn open_options() -> OpenOptions {
        OpenOptions::new()
    }

    pub fn occupied_bytes(metadata: &Metadata) -> u64 {
        metadata.len()
    }

    pub fn free_bytes(_: &Path) -> u64 {
        u64::MAX
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn used_bytes(cache: &DiskCache) -> u64 {
        fs::read_dir(&cache.folder)
            .unwrap()
            .map(|entry| occupied_bytes(&entry.unwrap().metadata().unwrap()))
            .sum()
    }

    #[test]
    fn a_copy_gives_the_blocks_that_were_written_and_no_others_within_the_limit() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let cache = Arc::new(DiskCache::new(folder.path(), Some(2 << 20)));
        let objects: Vec<Vec<u8>> =
            (0..8).map(|_| (0..rng.usize(1..900_000)).map(|_| rng.u8(1..)).collect()).collect();
        let mut hits = 0;
        for _ in 0..400 {
            let number = rng.usize(..objects.len());
            let (object, size) = (&objects[number], objects[number].len() as u64);
            // One URL stands for all, as when a lake is made again.
            let copy = cache.partial_copy("s3://bucket/file", size, number as u32);
            let start = rng.u64(..size);
            let range = start..size.min(start + rng.u64(1..200_000));
            if let Some(found) = copy.with(&range) {
                assert!(
                    found.read(range.clone()).unwrap() == object[range.start as usize..range.end as usize]
                );
                hits += 1;
            }
            let blocks = start / BLOCK_BYTES * BLOCK_BYTES..size.min(range.end.next_multiple_of(BLOCK_BYTES));
            copy.write(blocks.start, &object[blocks.start as usize..blocks.end as usize]);
            assert!(copy.with(&range).is_some());
            assert!(used_bytes(&cache) <= 2 << 20);
        }
        assert!(hits > 40, "{hits}");
    }

    #[test]
    fn a_folder_or_a_copy_that_others_can_reach_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path(), None);
        cache.put("a", b"rows");
        assert_eq!(cache.get("a").unwrap(), b"rows"[..]);
        assert_eq!(cache.folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);

        fs::set_permissions(cache.path("a"), fs::Permissions::from_mode(0o666)).unwrap();
        assert_eq!(cache.get("a"), None);
        fs::set_permissions(&cache.folder, fs::Permissions::from_mode(0o777)).unwrap();
        DiskCache::new(folder.path(), None).put("b", b"rows");
        assert!(!cache.path("b").exists());
    }
}
