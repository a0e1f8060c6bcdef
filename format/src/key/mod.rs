//! Key runs: immutable sorted maps from a primary key to the file and position of its row.
//!
//! A run is a B-tree that is written once, leaves first. Its nodes and checksum blocks are small, so
//! that finding one key among a hundred million touches a few kilobytes.

mod cursor;
mod encode;
mod filter;
mod merge;
mod node;
#[cfg(test)]
mod tests;
mod write;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use cursor::Cursor;
pub use encode::{Keys, decode_key, encode_datum};
pub use write::RunWriter;

use crate::checksum::VerifiedSource;
use crate::limits;
use crate::store::{Lease, Source, Store};
use crate::{Checksums, Error, FileId, Id, Location, Result};
use filter::KeyFilter;
use node::Node;

/// The magic number, the format version and the kind of file.
const HEADER: &[u8; 8] = b"LKBD\x01\x00K\x00";
/// The root's offset and length, the number of files and the height.
const TRAILER_BYTES: u64 = 32;
/// No tree whose nodes have two children or more is higher.
const MAX_HEIGHT: u64 = 64;
/// Entering a key in a filter takes about as long as searching so many bytes of leaves.
const FILTER_COST_BYTES: u64 = 32;

/// The nodes of so many keys are fetched together from a remote run.
const PREFETCHED_KEYS: usize = 128;

/// The identity of a key run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub Id);

/// What the log records of a key run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRun {
    /// Its identity.
    pub id: RunId,
    /// Its place.
    pub location: Location,
    /// Its length.
    #[serde(deserialize_with = "limits::read::<{ limits::LENGTH }, _>")]
    pub size_bytes: u64,
    /// The number of its entries, which is not 0.
    #[serde(deserialize_with = "limits::read::<{ limits::LENGTH }, _>")]
    pub entries: u64,
    /// Where its checksums are.
    pub checksums: Checksums,
}

/// Where the row of a key is, or was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The file, by its place in the run's list.
    pub file: u32,
    /// The row's position in the file.
    pub position: u32,
    /// The row's id, if the file stores it.
    pub row_id: Option<u64>,
}

/// A key run that is open for reading.
pub struct OpenRun {
    name: String,
    source: VerifiedSource,
    files: Vec<FileId>,
    root: Node,
    /// The levels of nodes; 1 if the root is a leaf.
    height: usize,
    entries: u64,
    /// What has been read in search of keys that it does not have.
    wasted_bytes: AtomicU64,
    filter: OnceLock<KeyFilter>,
}

impl OpenRun {
    /// Opens `run`. Every read is checked against its checksums.
    pub fn open(store: &dyn Store, run: &KeyRun) -> Result<Arc<Self>> {
        let source = run.location.open(store, run.size_bytes, run.checksums)?;
        Self::new(run.location.to_string(), source, run.entries)
            .map(Arc::new)
            .map_err(|error| error.within(&run.location))
    }

    fn new(name: String, source: VerifiedSource, entries: u64) -> Result<Self> {
        let end = source.size_bytes().checked_sub(TRAILER_BYTES).ok_or_else(malformed)?;
        let trailer = source.read(end..end + TRAILER_BYTES)?;
        let [offset, length, files, height] =
            [0, 1, 2, 3].map(|word| u64::from_le_bytes(trailer.as_chunks().0[word]));
        let start = end.checked_sub(files.saturating_mul(16)).ok_or_else(malformed)?;
        if source.read(0..HEADER.len() as u64)? != HEADER[..] || !(1..=MAX_HEIGHT).contains(&height) {
            return Err(malformed());
        }
        let files =
            source.read(start..end)?.as_chunks().0.iter().map(|id| FileId(Id::from_bytes(*id))).collect();
        let root = Node::parse(source.read(offset..offset.saturating_add(length))?)?;
        Ok(Self {
            name,
            source,
            files,
            root,
            height: height as usize,
            entries,
            wasted_bytes: 0.into(),
            filter: OnceLock::new(),
        })
    }

    /// The files that its entries point into.
    pub fn files(&self) -> &[FileId] {
        &self.files
    }

    /// Whether a search may have to fetch nodes over a network.
    pub fn is_deep_and_remote(&self) -> bool {
        self.height > 1 && self.source.is_remote()
    }

    /// Calls `found` for each entry of each of `keys`, which ascend, with the key's place among them.
    pub fn find(&self, keys: &[&[u8]], mut found: impl FnMut(usize, Target)) -> Result<()> {
        let filter = self.filter.get();
        let places =
            (0..keys.len()).filter(|&place| filter.is_none_or(|filter| filter.may_contain(keys[place])));
        let (mut cursor, mut sought, mut missing) = (Cursor::new(self), 0, 0);
        // The filter is asked for all keys first, so that its cache misses overlap.
        let (places, mut _leases) = (Vec::from_iter(places), Vec::new());
        for (number, &place) in places.iter().enumerate() {
            if number % PREFETCHED_KEYS == 0 && places.len() > 1 && self.source.is_remote() {
                let next = places[number..].iter().take(PREFETCHED_KEYS).map(|place| keys[*place]);
                _leases = self.prefetch_paths(&Vec::from_iter(next))?;
            }
            let mut is_equal = cursor.seek(keys[place])?;
            sought += 1;
            missing += u64::from(!is_equal);
            while is_equal {
                found(place, cursor.target()?);
                cursor.advance()?;
                is_equal = cursor.seek(keys[place])?;
            }
            if cursor.is_done() {
                break;
            }
        }
        if filter.is_none() && missing > 0 {
            self.note_waste(cursor.read_bytes * missing / sought);
        }
        Ok(())
    }

    /// Fetches the nodes on the way to `keys`, which ascend, with one round trip for each level.
    fn prefetch_paths(&self, keys: &[&[u8]]) -> Result<Vec<Lease>> {
        let (mut nodes, mut leases) = (vec![(self.root.clone(), keys)], Vec::new());
        for level in 1..self.height {
            let mut children = Vec::new();
            for (node, keys) in &nodes {
                for alike in keys.chunk_by(|a, b| node.search(a, 0).0 == node.search(b, 0).0) {
                    let entry = Some(node.search(alike[0], 0).0).filter(|entry| *entry < node.entries);
                    let child = entry.map(|entry| node.values(entry));
                    children.extend(
                        child.map(|[offset, length, _]| (offset..offset.saturating_add(length), alike)),
                    );
                }
            }
            leases
                .push(self.source.prefetch(&Vec::from_iter(children.iter().map(|(range, _)| range.clone()))));
            let inner = children.into_iter().filter(|_| level + 1 < self.height);
            nodes = inner.map(|(range, keys)| Ok((self.node(range)?, keys))).collect::<Result<_>>()?;
        }
        Ok(leases)
    }

    /// Builds the filter once searches in vain have cost about as much as that does.
    fn note_waste(&self, bytes: u64) {
        let before = self.wasted_bytes.fetch_add(bytes, Ordering::Relaxed);
        let cost_bytes = self.source.size_bytes().max(self.entries.saturating_mul(FILTER_COST_BYTES));
        // Whatever keeps the filter from being built, the run can be searched as before.
        if (before..before + bytes).contains(&cost_bytes)
            && let Ok(filter) = KeyFilter::of(self)
        {
            self.filter.get_or_init(|| filter);
        }
    }

    fn node(&self, range: std::ops::Range<u64>) -> Result<Node> {
        self.source.read(range).and_then(Node::parse).map_err(|error| error.within(&self.name))
    }
}

fn malformed() -> Error {
    Error::corrupt("the key run is malformed")
}
