//! The hash table that numbers distinct keys in the order in which they appear.

use arrow::datatypes::DataType;
use lakebed_format::Result;

use super::interner::Interner;
use super::keys::KeyPacker;
use super::slots::Slots;
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Vector};

const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct Grouper(Keys);

enum Keys {
    One(Box<Interner>),
    Packed(Packed),
}

struct Packed {
    packer: KeyPacker,
    slots: Slots,
    /// The words of each group's key.
    keys: Vec<u64>,
    /// The words that a key had at first. Later ones only mark NULLs.
    value_words: usize,
}

impl Grouper {
    pub fn new(types: &[DataType]) -> Result<Self> {
        let packed = |packer: KeyPacker| {
            Keys::Packed(Packed {
                value_words: packer.words(),
                packer,
                slots: Slots::default(),
                keys: Vec::new(),
            })
        };
        Ok(Self(KeyPacker::new(types)?.into_interner().map_or_else(packed, Keys::One)))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Keys::One(interner) => interner.len(),
            Keys::Packed(packed) => packed.len(),
        }
    }

    pub fn size_bytes(&self) -> usize {
        match &self.0 {
            Keys::One(interner) => interner.size_bytes(),
            Keys::Packed(Packed { packer, slots, keys, .. }) => {
                slots.size_bytes() + 8 * keys.capacity() + packer.size_bytes()
            }
        }
    }

    pub fn into_keys(self) -> Result<Vec<Vector>> {
        match self.0 {
            Keys::One(interner) => Ok(vec![Vector::Flat(interner.into_values()?)]),
            Keys::Packed(packed) => packed.packer.unpack(&packed.keys),
        }
    }

    /// The group of each row.
    pub fn group(&mut self, keys: &Batch) -> Result<Vec<u32>> {
        match &mut self.0 {
            Keys::One(interner) => interner.number(&keys.columns[0]),
            Keys::Packed(packed) => packed.group(keys),
        }
    }
}

impl Packed {
    fn len(&self) -> usize {
        self.keys.len() / self.packer.words()
    }

    fn group(&mut self, keys: &Batch) -> Result<Vec<u32>> {
        let length = self.packer.words();
        let words = self.packer.pack(keys)?;
        if words.len() > length {
            let zeros = std::iter::repeat_n(0, words.len() - length);
            self.keys =
                self.keys.chunks(length).flat_map(|key| key.iter().copied().chain(zeros.clone())).collect();
        }
        let (mut hashes, (values, nulls)) = (vec![0; keys.rows], words.split_at(self.value_words));
        values.iter().for_each(|words| kernels::hash_words(Isa::best(), &mut hashes, words));
        // The keys from before such a word was added have zero in it, and must keep their hashes.
        for words in nulls {
            hashes.iter_mut().zip(words).for_each(|(hash, word)| *hash ^= word.wrapping_mul(ODD_MULTIPLIER));
        }
        self.slots.make_room(self.len() + keys.rows);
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
        let (mut count, mut groups) = (self.len() as u32, vec![0; hashes.len()]);
        let Self { slots, keys, .. } = self;
        for (row, (group, &hash)) in groups.iter_mut().zip(hashes).enumerate() {
            if let Some(ahead) = slots.look_ahead(hashes, row) {
                kernels::prefetch(keys, ahead as usize * words);
            }
            let is_it =
                |group: u32| (0..words).all(|word| keys[group as usize * words + word] == word_of(row, word));
            *group = match slots.find(hash, is_it) {
                Ok(found) => found,
                Err(place) => {
                    slots.insert(place, hash, count);
                    (0..words).for_each(|word| keys.push(word_of(row, word)));
                    count += 1;
                    count - 1
                }
            };
        }
        groups
    }
}
