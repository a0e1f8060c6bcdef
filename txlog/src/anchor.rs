//! Tells whether the file that a snapshot was read from is still in the store. It is not when
//! somebody has moved another copy of the lake into its place.

use std::sync::Mutex;

use lakebed_format::store::{Entry, Store};
use lakebed_format::{ErrorKind, Result, lock};

use crate::Version;

/// The newest record or root that a snapshot rests on, known by its length and its checksum.
#[derive(Debug)]
pub(crate) struct Anchor {
    path: String,
    size_bytes: u64,
    crc: [u8; CRC_BYTES],
    witness: Mutex<Option<Witness>>,
}

/// The last record of a snapshot, as a bucket listed it while the floor was not above that snapshot. A later listing
/// that has the same entry is of the same lake, and its last record is part of the log.
pub(crate) type Witness = (Version, Entry);

impl Anchor {
    /// The anchor of the file at `path`, whose bytes are `frame`.
    pub fn new(path: String, frame: &[u8]) -> Self {
        let crc = frame.last_chunk().copied().unwrap_or_default();
        Self { path, size_bytes: frame.len() as u64, crc, witness: Mutex::default() }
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

    pub fn witness(&self) -> Option<Witness> {
        lock(&self.witness).clone()
    }

    pub fn set_witness(&self, witness: Option<Witness>) {
        *lock(&self.witness) = witness;
    }
}

pub(crate) const CRC_BYTES: usize = 4;
