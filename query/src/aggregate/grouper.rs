//! The hash table that numbers distinct keys in the order in which they appear.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lakebed_format::Result;

use super::keys::KeyPacker;
use crate::kernels::{self, Isa};
use crate::vector::Batch;

/// Enough rows for a slot to arrive from memory.
const PREFETCH_ROWS: usize = 16;

pub(crate) struct Grouper {
    packer: KeyPacker,
    /// Open addressing, at most half full. A slot has the high half of a key's hash above its
    /// group's number plus one, and those bits of the hash also choose the slot.
    slots: Vec<u64>,
    /// The words of each group's key.
    keys: Vec<u64>,
}

impl Grouper {
    pub fn new(types: &[DataType]) -> Result<Self> {
        Ok(Self { packer: KeyPacker::new(types)?, slots: Vec::new(), keys: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.keys.len() / self.packer.words()
    }

    pub fn size_bytes(&self) -> usize {
        8 * (self.slots.len() + self.keys.capacity()) + self.packer.size_bytes()
    }

    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        self.packer.unpack(&self.keys)
    }

    /// The group of each row.
    pub fn group(&mut self, keys: &Batch) -> Result<Vec<u32>> {
        let words = self.packer.pack(keys)?;
        let mut hashes = vec![0; keys.rows];
        words.iter().for_each(|words| kernels::hash_words(Isa::best(), &mut hashes, words));
        self.make_room(self.len() + keys.rows);
        // The loop is compiled for each common length of key.
        Ok(match &words[..] {
            [a] => self.find_or_insert(&hashes, 1, |row, _| a[row]),
            [a, b] => self.find_or_insert(&hashes, 2, |row, word| [a, b][word][row]),
            _ => self.find_or_insert(&hashes, words.len(), |row, word| words[word][row]),
        })
    }

    #[inline(always)]
    fn find_or_insert(
        &mut self,
        hashes: &[u64],
        words: usize,
        word_of: impl Fn(usize, usize) -> u64,
    ) -> Vec<u32> {
        let mut groups = self.len() as u64;
        let (slots, keys) = (&mut self.slots[..], &mut self.keys);
        let last = slots.len() - 1;
        let group = |(row, &hash): (usize, &u64)| {
            kernels::prefetch(
                slots,
                hashes.get(row + PREFETCH_ROWS).map_or(0, |ahead| (ahead >> 32) as usize & last),
            );
            let mut place = (hash >> 32) as usize & last;
            loop {
                let slot = slots[place];
                if slot == 0 {
                    groups += 1;
                    slots[place] = hash >> 32 << 32 | groups;
                    keys.extend((0..words).map(|word| word_of(row, word)));
                    return groups as u32 - 1;
                }
                let group = slot as u32 - 1;
                if (slot ^ hash) >> 32 == 0
                    && (0..words).all(|word| keys[group as usize * words + word] == word_of(row, word))
                {
                    return group;
                }
                place = (place + 1) & last;
            }
        };
        hashes.iter().enumerate().map(group).collect()
    }

    fn make_room(&mut self, groups: usize) {
        if self.slots.len() > 2 * groups {
            return;
        }
        let mut slots = vec![0; (2 * groups + 1).next_power_of_two()];
        let last = slots.len() - 1;
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let mut place = (slot >> 32) as usize & last;
            while slots[place] != 0 {
                place = (place + 1) & last;
            }
            slots[place] = slot;
        }
        self.slots = slots;
    }
}
