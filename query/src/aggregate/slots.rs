//! Open addressing from a hash to 32 bits, for tables that keep their keys themselves.

use crate::kernels;

/// Enough rows for a line to arrive from memory.
pub(super) const PREFETCH_ROWS: usize = 12;
/// So many slots, and their keys, stay in the cache.
const CACHED_SLOTS: usize = 1 << 15;

/// At most half full. A slot has the high half of a hash above its value plus one, and the top bits
/// of the hash also choose the slot.
#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<u64>,
    shift: u32,
}

impl Slots {
    pub fn size_bytes(&self) -> usize {
        8 * self.slots.len()
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> self.shift) as usize
    }

    /// Prefetches a slot that is far ahead of `row`. Returns the likely value of the row that is
    /// [`PREFETCH_ROWS`] ahead, whose key is worth prefetching.
    #[inline(always)]
    pub fn look_ahead(&self, hashes: &[u64], row: usize) -> Option<u32> {
        let far = hashes.get(row + 2 * PREFETCH_ROWS).filter(|_| self.slots.len() > CACHED_SLOTS)?;
        kernels::prefetch(&self.slots, self.home(*far));
        // A wrong guess costs less than a branch that cannot be predicted.
        let (hash, slot) = (hashes[row + PREFETCH_ROWS], self.slots[self.home(hashes[row + PREFETCH_ROWS])]);
        Some(std::hint::select_unpredictable((slot ^ hash) >> 32 == 0, (slot as u32).wrapping_sub(1), 0))
    }

    /// The value with this hash that `is_it` accepts, or else the place for it.
    #[inline(always)]
    pub fn find(&self, hash: u64, is_it: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mut place = self.home(hash);
        loop {
            match self.slots[place] {
                0 => return Err(place),
                slot if (slot ^ hash) >> 32 == 0 && is_it(slot as u32 - 1) => return Ok(slot as u32 - 1),
                _ => place = (place + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, place: usize, hash: u64, value: u32) {
        self.slots[place] = hash >> 32 << 32 | u64::from(value + 1);
    }

    /// The slots are nearly in the order of their hashes, so growing writes the new ones in order.
    pub fn make_room(&mut self, values: usize) {
        if self.slots.len() > 2 * values {
            return;
        }
        let length = (2 * values + 2).next_power_of_two();
        let mut old =
            std::mem::replace(self, Self { slots: vec![0; length], shift: 64 - length.ilog2() }).slots;
        let mut full = 0;
        for place in 0..old.len() {
            old[full] = old[place];
            full += usize::from(old[place] != 0);
        }
        for &slot in &old[..full] {
            let mut place = self.home(slot);
            while self.slots[place] != 0 {
                place = (place + 1) & (length - 1);
            }
            self.slots[place] = slot;
        }
    }
}
