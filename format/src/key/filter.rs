//! A Bloom filter of the keys of a run, which lives in memory only.
//!
//! Keys that are random fall into every run's range, so each new key would cost a leaf of each run.

use std::sync::LazyLock;

use super::{Cursor, Keys, OpenRun};
use crate::memory::{MemoryBudget, Reservation};
use crate::{Result, hash_bytes};

/// With five bits set for each key, about one absent key in a hundred passes.
const BITS_PER_KEY: u64 = 12;
const BITS_SET: u32 = 5;
/// What the filters of a process hold together. Further runs are searched without one.
const MAX_BYTES: usize = 32 << 20;

/// All bits of a key lie in one word, so a test costs one cache miss at most.
pub(super) struct KeyFilter {
    words: Vec<u64>,
    _held: Reservation,
}

impl KeyFilter {
    /// Reads all of `run`, unless there is no room for its filter.
    pub fn of(run: &OpenRun) -> Result<Self> {
        static FILTERS: LazyLock<MemoryBudget> = LazyLock::new(|| MemoryBudget::new(MAX_BYTES));
        let words = (run.entries.saturating_mul(BITS_PER_KEY) / u64::from(u64::BITS) + 1) as usize;
        let mut held = FILTERS.reserve("the filter of a key run");
        held.grow(words.saturating_mul(size_of::<u64>()))?;
        let mut filter = Self { words: vec![0; words], _held: held };
        let (mut cursor, mut keys, mut places) = (Cursor::new(run), Keys::default(), Vec::new());
        cursor.seek(&[])?;
        while !cursor.is_done() {
            keys.clear();
            cursor.read_leaf(&mut keys, |_| true)?;
            places.extend((0..keys.count()).map(|place| filter.place(keys.get(place))));
            places.drain(..).for_each(|(word, bits)| filter.words[word] |= bits);
        }
        Ok(filter)
    }

    #[inline]
    fn place(&self, key: &[u8]) -> (usize, u64) {
        let hash = hash_bytes(key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (0..BITS_SET).fold(0, |bits, part| bits | 1 << (hash >> (2 + 6 * part) & 63));
        ((((hash >> 32) * self.words.len() as u64) >> 32) as usize, bits)
    }

    #[inline]
    pub fn may_contain(&self, key: &[u8]) -> bool {
        let (word, bits) = self.place(key);
        self.words[word] & bits == bits
    }
}
