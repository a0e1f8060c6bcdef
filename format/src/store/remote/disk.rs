//! A bounded folder of copies of immutable objects, which processes share. Any failure is a miss.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

const DEFAULT_LIMIT_MEBIBYTES: u64 = 1024;
const EXTENSION: &str = "cached";

pub(super) struct DiskCache {
    folder: PathBuf,
    limit_bytes: u64,
    /// What may be added before the folder is measured again.
    room_bytes: AtomicU64,
}

impl DiskCache {
    pub fn from_environment() -> Option<Self> {
        let path = |name| std::env::var_os(name).map(PathBuf::from);
        let caches = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = path("LAKEBED_CACHE_DIR").or_else(|| Some(caches()?.join("lakebed")))?;
        let limit = std::env::var("LAKEBED_CACHE_MB")
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(DEFAULT_LIMIT_MEBIBYTES);
        (limit > 0).then(|| Self {
            folder,
            limit_bytes: limit.saturating_mul(1 << 20),
            room_bytes: AtomicU64::new(0),
        })
    }

    /// A copy ends in its CRC-32, so that a torn one is not taken for a damaged lake.
    pub fn get(&self, name: &str) -> Option<Bytes> {
        let bytes = Bytes::from(fs::read(self.folder.join(format!("{name}.{EXTENSION}"))).ok()?);
        let (contents, crc) = bytes.split_last_chunk::<4>()?;
        (!contents.is_empty() && crc32fast::hash(contents) == u32::from_le_bytes(*crc))
            .then(|| bytes.slice(..contents.len()))
    }

    pub fn put(&self, name: &str, contents: &[u8]) {
        let bytes = contents.len() as u64 + 4;
        let take = || {
            self.room_bytes
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(bytes))
                .is_ok()
        };
        if bytes <= self.limit_bytes / 2 && (take() || (self.make_room(bytes).is_ok() && take())) {
            let mut options = fs::File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let file = options
                .write(true)
                .create(true)
                .truncate(true)
                .open(self.folder.join(format!("{name}.{EXTENSION}")));
            let _ = file.and_then(|mut file| {
                file.write_all(&[contents, &crc32fast::hash(contents).to_le_bytes()].concat())
            });
        }
    }

    /// Deletes the oldest copies until `bytes` and a sixteenth of the limit are free.
    fn make_room(&self, bytes: u64) -> std::io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let describe = |entry: fs::DirEntry| {
            let metadata = entry
                .metadata()
                .ok()
                .filter(|_| entry.path().extension().is_some_and(|end| end == EXTENSION))?;
            Some((std::cmp::Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
        };
        let mut copies: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        copies.sort();
        let room = bytes + self.limit_bytes / 16;
        let mut used = room;
        for (_, length, path) in copies {
            used += length;
            if used > self.limit_bytes {
                let _ = fs::remove_file(path);
            }
        }
        self.room_bytes.store(room, Ordering::Relaxed);
        Ok(())
    }
}
