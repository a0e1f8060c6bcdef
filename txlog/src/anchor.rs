//! Tells whether the file that a snapshot was read from is still in the store. It is not when
//! somebody has moved another copy of the lake into its place.

use lakebed_format::store::Store;
use lakebed_format::{ErrorKind, Result};

/// The newest record or root that a snapshot rests on, known by its length and its checksum.
#[derive(Debug)]
pub(crate) struct Anchor {
    path: String,
    size_bytes: u64,
    crc: [u8; CRC_BYTES],
}

impl Anchor {
    /// The anchor of the file at `path`, whose bytes are `frame`.
    pub fn new(path: String, frame: &[u8]) -> Self {
        Self { path, size_bytes: frame.len() as u64, crc: frame.last_chunk().copied().unwrap_or_default() }
    }

    /// Whether the store has that very file. One that does not may have trimmed it.
    pub fn holds(&self, store: &dyn Store) -> Result<bool> {
        // A remote store would answer for a part from its cache.
        if store.is_remote() {
            return Ok(store.read(&self.path)?.is_some_and(|frame| frame.ends_with(&self.crc)));
        }
        match store.read_part(&self.path, self.size_bytes - CRC_BYTES as u64..self.size_bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => Ok(false),
            found => Ok(found? == self.crc[..]),
        }
    }
}

pub(crate) const CRC_BYTES: usize = 4;
