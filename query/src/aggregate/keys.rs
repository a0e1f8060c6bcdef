//! Packs the keys of a row into a few words, which are equal just if the keys are.
//!
//! A value of fixed width takes its bits and one more for NULL. Any other is interned, and takes
//! the 32 bits of its number.

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use lakebed_format::Result;
use lakebed_format::convert::{native_values, normalize_floats};

use super::interner::Interner;
use crate::expr::as_i64;
use crate::vector::{Batch, narrow_type, primitive};

/// Some bits of one of a key's words.
#[derive(Clone, Copy)]
struct Bits {
    word: usize,
    shift: u32,
    width: u32,
}

impl Bits {
    fn put(self, words: &mut [Vec<u64>], values: impl Iterator<Item = u64>) {
        let mask = u64::MAX >> (64 - self.width);
        words[self.word]
            .iter_mut()
            .zip(values)
            .for_each(|(word, value)| *word |= (value & mask) << self.shift);
    }

    fn get(self, keys: &[u64], words: usize) -> impl Iterator<Item = u64> {
        keys.chunks_exact(words).map(move |key| key[self.word] >> self.shift & u64::MAX >> (64 - self.width))
    }
}

enum Key {
    Fixed { data_type: DataType, value: Bits, null: Bits },
    Interned { number: Bits, interner: Box<Interner> },
}

pub(super) struct KeyPacker {
    keys: Vec<Key>,
    /// The bits in use in each word.
    used: Vec<u32>,
}

impl KeyPacker {
    pub fn new(types: &[DataType]) -> Result<Self> {
        let mut used: Vec<u32> = Vec::new();
        let mut allot = |width: u32| {
            let word = used.iter().position(|used| used + width <= 64).unwrap_or(used.len());
            used.resize(used.len().max(word + 1), 0);
            used[word] += width;
            Bits { word, shift: used[word] - width, width }
        };
        let key = |data_type: &DataType| {
            let stored = if matches!(data_type, DataType::Decimal128(..=18, _)) {
                narrow_type(data_type)
            } else {
                data_type.clone()
            };
            Ok(match stored.primitive_width() {
                Some(bytes @ ..=8) if !matches!(stored, DataType::Interval(_)) => {
                    Key::Fixed { value: allot(8 * bytes as u32), null: allot(1), data_type: stored }
                }
                _ => Key::Interned { number: allot(32), interner: Box::new(Interner::new(data_type)?) },
            })
        };
        Ok(Self { keys: types.iter().map(key).collect::<Result<_>>()?, used })
    }

    /// The interner of its only key, whose numbers are then those of the groups.
    pub fn into_interner(mut self) -> Result<Box<Interner>, Self> {
        match self.keys.pop_if(|key| self.used == [32] && matches!(key, Key::Interned { .. })) {
            Some(Key::Interned { interner, .. }) => Ok(interner),
            _ => Err(self),
        }
    }

    pub fn words(&self) -> usize {
        self.used.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.keys
            .iter()
            .map(|key| if let Key::Interned { interner, .. } = key { interner.size_bytes() } else { 0 })
            .sum()
    }

    /// For each word, its value in each row.
    pub fn pack(&mut self, batch: &Batch) -> Result<Vec<Vec<u64>>> {
        let mut words = vec![vec![0; batch.rows]; self.words()];
        for (key, column) in self.keys.iter_mut().zip(&batch.columns) {
            match key {
                Key::Interned { number, interner } => {
                    number.put(&mut words, interner.number(column)?.into_iter().map(u64::from))
                }
                Key::Fixed { value, null, .. } => {
                    let array = normalize_floats(&column.flat()?);
                    let bits = bits_of(&array);
                    let Some(nulls) = column.nulls() else {
                        value.put(&mut words, bits.iter().map(|&bits| bits as u64));
                        continue;
                    };
                    value.put(
                        &mut words,
                        bits.iter()
                            .zip(&nulls)
                            .map(|(&bits, is_valid)| if is_valid { bits as u64 } else { 0 }),
                    );
                    null.put(&mut words, nulls.iter().map(|is_valid| u64::from(!is_valid)));
                }
            }
        }
        Ok(words)
    }

    /// The columns of keys whose words stand one key after the other.
    pub fn unpack(self, keys: &[u64]) -> Result<Vec<ArrayRef>> {
        let words = self.words();
        let column = |key: Key| match key {
            Key::Interned { number, interner } => {
                interner.into_values(Some(number.get(keys, words).map(|number| number as u32).collect()))
            }
            Key::Fixed { data_type, value, null } => {
                let has_nulls = null.get(keys, words).any(|is_null| is_null == 1);
                let nulls = has_nulls.then(|| {
                    NullBuffer::new(
                        null.get(keys, words).map(|is_null| is_null == 0).collect::<BooleanBuffer>(),
                    )
                });
                let values = value.get(keys, words);
                match value.width {
                    8 => primitive(values.map(|bits| bits as u8).collect(), nulls, &data_type),
                    16 => primitive(values.map(|bits| bits as u16).collect(), nulls, &data_type),
                    32 => primitive(values.map(|bits| bits as u32).collect(), nulls, &data_type),
                    _ => primitive(values.collect(), nulls, &data_type),
                }
            }
        };
        self.keys.into_iter().map(column).collect()
    }
}

/// The low 64 bits of each value.
fn bits_of(array: &ArrayRef) -> arrow::buffer::ScalarBuffer<i64> {
    fn each<T: ArrowNativeType>(
        array: &ArrayRef,
        bits: impl Fn(T) -> i64,
    ) -> arrow::buffer::ScalarBuffer<i64> {
        native_values::<T>(array).iter().map(|&value| bits(value)).collect()
    }
    as_i64(array).unwrap_or_else(|| match array.data_type().primitive_width() {
        Some(1) => each::<u8>(array, i64::from),
        Some(2) => each::<u16>(array, i64::from),
        Some(4) => each::<u32>(array, i64::from),
        Some(8) => native_values(array),
        _ => each::<i128>(array, |value| value as i64),
    })
}
