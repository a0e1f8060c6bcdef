//! The deleted rows of a file.

use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Result};

/// Rows of one file, counted from 0.
pub type Positions = roaring::RoaringBitmap;

/// The portable form of a Roaring bitmap.
pub fn encode_positions(positions: &Positions) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(positions.serialized_size());
    // Writing to memory cannot fail.
    let _ = positions.serialize_into(&mut bytes);
    bytes
}

/// The inverse of [`encode_positions`].
pub fn decode_positions(bytes: &[u8]) -> Result<Positions> {
    Positions::deserialize_from(bytes).map_err(|cause| Error::corrupt(format!("a set of positions: {cause}")))
}

/// The positions that are in exactly one of two sets: what a checkpoint holds, and what has changed
/// since. Keeping them apart spares a small commit the copying of a large set.
#[derive(Clone, Debug, Default)]
pub struct DeletionVector {
    /// The larger set.
    pub base: Option<Arc<Positions>>,
    /// The smaller set.
    pub changes: Option<Arc<Positions>>,
}

impl DeletionVector {
    fn layers(&self) -> impl Iterator<Item = &Positions> {
        self.base.iter().chain(&self.changes).map(|layer| &**layer)
    }

    /// Whether the row at `position` is deleted.
    pub fn contains(&self, position: u32) -> bool {
        self.layers().fold(false, |is_deleted, layer| is_deleted ^ layer.contains(position))
    }

    /// How many rows are deleted.
    pub fn count(&self) -> u64 {
        match (&self.base, &self.changes) {
            (Some(base), Some(changes)) => base.symmetric_difference_len(changes),
            _ => self.layers().map(Positions::len).sum(),
        }
    }

    /// The deleted rows among `positions`.
    pub fn among(&self, positions: &Positions) -> Positions {
        self.layers().fold(Positions::new(), |deleted, layer| deleted ^ (layer & positions))
    }

    /// The deleted rows within `rows`.
    pub fn within(&self, rows: Range<u64>) -> Positions {
        if self.layers().next().is_none() { Positions::new() } else { self.among(&all_of(rows)) }
    }

    /// The rows within `rows` that are not deleted.
    pub fn survivors(&self, rows: Range<u64>) -> Positions {
        let all = all_of(rows);
        &all - self.among(&all)
    }

    /// A bit for each row, as far as the last that may be deleted.
    pub(crate) fn to_bits(&self) -> Vec<u64> {
        let rows = self.layers().filter_map(Positions::max).max().map_or(0, |last| last.saturating_add(1));
        let mut words = vec![0; rows.div_ceil(64) as usize];
        self.flip(0..rows, &mut words);
        words
    }

    /// Flips the bit of each deleted row within `rows`. The first bit stands for the first of them.
    pub fn flip(&self, rows: Range<u32>, words: &mut [u64]) {
        let mut buffer = [0; 256];
        for layer in self.layers() {
            let mut positions = layer.range(rows.clone());
            while let some @ [_, ..] = positions.next_many(&mut buffer) {
                for bit in some.iter().map(|position| (position - rows.start) as usize) {
                    words[bit / 64] ^= 1 << (bit % 64);
                }
            }
        }
    }
}

impl From<Positions> for DeletionVector {
    fn from(positions: Positions) -> Self {
        Self { base: Some(Arc::new(positions)), changes: None }
    }
}

fn all_of(rows: Range<u64>) -> Positions {
    let [start, end] = [rows.start, rows.end].map(|row| u32::try_from(row).unwrap_or(u32::MAX));
    let mut positions = Positions::new();
    positions.insert_range(start..end);
    positions
}
