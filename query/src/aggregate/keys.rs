//! Packs the keys of a row into a few words, which are equal just if the keys are.
//!
//! A value of fixed width takes its bits, and one more once a NULL has come. Any other is interned,
//! and takes the 32 bits of its number.

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use lakebed_format::Result;
use lakebed_format::convert::{native_values, normalize_floats};

use super::interner::Interner;
use crate::vector::{Batch, Coded, Vector, narrow_type, primitive};

/// Some bits of one of a key's words.
#[derive(Clone, Copy)]
struct Bits {
    word: usize,
    shift: u32,
    width: u32,
}

impl Bits {
    /// The first room for `width` bits, given those in use in each word.
    fn allot(used: &mut Vec<u32>, width: u32) -> Self {
        let word = used.iter().position(|used| used + width <= 64).unwrap_or(used.len());
        used.resize(used.len().max(word + 1), 0);
        used[word] += width;
        Self { word, shift: used[word] - width, width }
    }

    fn put(self, words: &mut [Vec<u64>], values: impl Iterator<Item = u64>) {
        let mask = u64::MAX >> (64 - self.width);
        words[self.word]
            .iter_mut()
            .zip(values)
            .for_each(|(word, value)| *word |= (value & mask) << self.shift);
    }

    /// Puts zero in the place of NULL.
    fn put_valid(self, words: &mut [Vec<u64>], values: &[i64], nulls: Option<&NullBuffer>) {
        let values = values.iter().map(|&bits| bits as u64);
        match nulls {
            Some(nulls) => {
                self.put(words, values.zip(nulls).map(|(bits, is_valid)| bits * u64::from(is_valid)))
            }
            None => self.put(words, values),
        }
    }

    fn get(self, keys: &[u64], words: usize) -> impl Iterator<Item = u64> {
        keys.chunks_exact(words).map(move |key| key[self.word] >> self.shift & u64::MAX >> (64 - self.width))
    }
}

enum Key {
    /// Only a wide decimal has `high` bits.
    Fixed {
        data_type: DataType,
        value: Bits,
        high: Option<Bits>,
        null: Option<Bits>,
    },
    Interned {
        number: Bits,
        interner: Box<Interner>,
    },
}

pub(super) struct KeyPacker {
    keys: Vec<Key>,
    /// The bits in use in each word.
    used: Vec<u32>,
}

impl KeyPacker {
    pub fn new(types: &[DataType]) -> Result<Self> {
        let mut used: Vec<u32> = Vec::new();
        let mut allot = |width: u32| Bits::allot(&mut used, width);
        let key = |data_type: &DataType| {
            let stored = if matches!(data_type, DataType::Decimal128(..=18, _)) {
                narrow_type(data_type)
            } else {
                data_type.clone()
            };
            Ok(match stored.primitive_width() {
                Some(bytes @ ..=16) if !matches!(stored, DataType::Interval(_)) => Key::Fixed {
                    value: allot(8 * bytes.min(8) as u32),
                    high: (bytes > 8).then(|| allot(64)),
                    null: None,
                    data_type: stored,
                },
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

    /// For each word, its value in each row. The first NULL of a key may add a word.
    pub fn pack(&mut self, batch: &Batch) -> Result<Vec<Vec<u64>>> {
        let mut words = vec![vec![0; batch.rows]; self.words()];
        for (key, column) in self.keys.iter_mut().zip(&batch.columns) {
            match key {
                Key::Interned { number, interner } => {
                    number.put(&mut words, interner.number(column)?.into_iter().map(u64::from))
                }
                Key::Fixed { value, high, null, .. } => {
                    let (array, nulls) = (normalize_floats(&column.flat()?), column.nulls());
                    value.put_valid(&mut words, &low_bits(&array), nulls.as_ref());
                    high.inspect(|high| high.put_valid(&mut words, &high_bits(&array), nulls.as_ref()));
                    if let Some(nulls) = nulls {
                        let null = null.get_or_insert_with(|| Bits::allot(&mut self.used, 1));
                        words.resize(self.used.len(), vec![0; batch.rows]);
                        null.put(&mut words, nulls.iter().map(|is_valid| u64::from(!is_valid)));
                    }
                }
            }
        }
        Ok(words)
    }

    /// The columns of keys whose words stand one key after the other.
    pub fn unpack(self, keys: &[u64]) -> Result<Vec<Vector>> {
        let words = self.words();
        let column = |key: Key| match key {
            Key::Interned { number, interner } => {
                let (dictionary, codes) =
                    (interner.into_values()?, number.get(keys, words).map(|number| number as u32).collect());
                let has_nulls = dictionary.logical_null_count() > 0;
                Ok(Vector::Coded(Coded::new(codes, dictionary, has_nulls)))
            }
            Key::Fixed { data_type, value, high, null } => {
                let nulls = null.map(|null| {
                    NullBuffer::new(
                        null.get(keys, words).map(|is_null| is_null == 0).collect::<BooleanBuffer>(),
                    )
                });
                let (values, wide) =
                    (value.get(keys, words), |(low, high)| i128::from(high) << 64 | i128::from(low));
                match (value.width, high) {
                    (8, _) => primitive(values.map(|bits| bits as u8).collect(), nulls, &data_type),
                    (16, _) => primitive(values.map(|bits| bits as u16).collect(), nulls, &data_type),
                    (32, _) => primitive(values.map(|bits| bits as u32).collect(), nulls, &data_type),
                    (_, None) => primitive(values.collect(), nulls, &data_type),
                    (_, Some(high)) => {
                        primitive(values.zip(high.get(keys, words)).map(wide).collect(), nulls, &data_type)
                    }
                }
                .map(Vector::Flat)
            }
        };
        self.keys.into_iter().map(column).collect()
    }
}

fn each<T: ArrowNativeType>(array: &ArrayRef, bits: impl Fn(T) -> i64) -> ScalarBuffer<i64> {
    native_values::<T>(array).iter().map(|&value| bits(value)).collect()
}

/// The low 64 bits of each value.
fn low_bits(array: &ArrayRef) -> ScalarBuffer<i64> {
    match array.data_type().primitive_width() {
        Some(1) => each::<u8>(array, i64::from),
        Some(2) => each::<u16>(array, i64::from),
        Some(4) => each::<u32>(array, i64::from),
        Some(8) => native_values(array),
        _ => each::<i128>(array, |value| value as i64),
    }
}

/// The high 64 bits of each decimal, which may be narrow.
fn high_bits(array: &ArrayRef) -> ScalarBuffer<i64> {
    match array.data_type().primitive_width() {
        Some(8) => each::<i64>(array, |value| value >> 63),
        _ => each::<i128>(array, |value| (value >> 64) as i64),
    }
}
