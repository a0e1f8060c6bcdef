//! Finds the build rows that have a key: by its place in a range if keys are dense, else by hash.

use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use lakebed_format::Result;

use crate::expr::as_i64;
use crate::hashing::hash_rows;
use crate::kernels::{self, Isa};
use crate::key_filter::is_dense;
use crate::vector::{Batch, Vector};

/// No row.
pub(super) const NONE: u32 = u32::MAX;
/// The word of a key that matches nothing.
const NO_KEY: u64 = u64::MAX;
const PREFETCH_ROWS: usize = 16;

/// Whether every value of the type is an integer of at most 64 bits.
pub(super) fn is_integer_like(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int8 | Int16
            | Int32
            | Int64
            | Date32
            | Time64(_)
            | Timestamp(..)
            | Decimal64(..=18, _)
            | Decimal128(..=18, _)
    )
}

/// Turns the keys of a row into one word.
enum Coder {
    /// The least value and the length of each key's range. Equal words mean equal keys.
    Packed(Vec<(i64, u64)>),
    /// Equal words mean that the keys must be compared.
    Hashed,
}

enum Slots {
    /// One bit for each word. The bits before it give its place in `heads`.
    Dense { bits: Vec<(u64, u32)>, heads: Vec<u32> },
    /// Words and their first rows, by open addressing.
    Hashed(Vec<(u64, u32)>),
}

pub(super) struct Index {
    coder: Coder,
    nulls_match: bool,
    slots: Slots,
    /// For each row, the next with the same word. Empty if there never is one.
    next: Vec<u32>,
}

fn nulls_of(keys: &Batch) -> Option<NullBuffer> {
    keys.columns.iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.nulls().as_ref()))
}

/// The values of an integer-like key. Those under NULLs mean nothing.
pub(super) fn integers(key: &Vector) -> Result<arrow::buffer::ScalarBuffer<i64>> {
    let array = key.flat()?;
    Ok(as_i64(&array).unwrap_or_else(|| {
        lakebed_format::convert::native_values::<i128>(&array).iter().map(|&value| value as i64).collect()
    }))
}

impl Coder {
    /// Also returns the number of different words, if packed.
    fn choose(keys: &Batch, nulls_match: bool) -> Result<(Self, Option<u64>)> {
        if nulls_match || !keys.columns.iter().all(|key| is_integer_like(key.values().data_type())) {
            return Ok((Self::Hashed, None));
        }
        let range = |key: &Vector| {
            let (least, greatest) = kernels::bounds_64(Isa::best(), &integers(key)?);
            Ok((least, if least > greatest { 1 } else { greatest.abs_diff(least).saturating_add(1) }))
        };
        let ranges = keys.columns.iter().map(range).collect::<Result<Vec<_>>>()?;
        let span = ranges
            .iter()
            .try_fold(1u64, |span, (_, length)| span.checked_mul(*length))
            .filter(|&span| span < NO_KEY);
        Ok((if span.is_some() { Self::Packed(ranges) } else { Self::Hashed }, span))
    }

    fn words(&self, keys: &Batch, nulls_match: bool) -> Result<Vec<u64>> {
        let mut words = match self {
            Self::Hashed => hash_rows(keys, 0)?.into_iter().map(|hash| hash >> 1).collect(),
            Self::Packed(ranges) => {
                let mut words = vec![0u64; keys.rows];
                for (key, &(least, length)) in keys.columns.iter().zip(ranges) {
                    for (word, value) in words.iter_mut().zip(integers(key)?.iter()) {
                        let offset = value.wrapping_sub(least) as u64;
                        *word =
                            if offset < length && *word != NO_KEY { *word * length + offset } else { NO_KEY };
                    }
                }
                words
            }
        };
        if let Some(nulls) = nulls_of(keys).filter(|_| !nulls_match) {
            (!nulls.inner()).set_indices().for_each(|row| words[row] = NO_KEY);
        }
        Ok(words)
    }
}

#[inline(always)]
fn home(word: u64, slots: usize) -> usize {
    (kernels::hash_word(0, word) >> 32) as usize & (slots - 1)
}

/// The slot that has `word`, or the free one where it belongs.
#[inline(always)]
fn slot_of(slots: &[(u64, u32)], words: &[u64], row: usize) -> usize {
    kernels::prefetch(slots, words.get(row + PREFETCH_ROWS).map_or(0, |&ahead| home(ahead, slots.len())));
    let mut place = home(words[row], slots.len());
    while slots[place].1 != NONE && slots[place].0 != words[row] {
        place = (place + 1) & (slots.len() - 1);
    }
    place
}

#[inline(always)]
fn rank(bits: &[(u64, u32)], word: u64) -> Option<usize> {
    let &(set, before) = bits.get((word / 64) as usize)?;
    (set >> (word % 64) & 1 == 1)
        .then(|| before as usize + (set & ((1 << (word % 64)) - 1)).count_ones() as usize)
}

impl Index {
    /// Without keys, every row matches every other.
    pub fn new(keys: &Batch, nulls_match: bool) -> Result<Self> {
        let (coder, span) = Coder::choose(keys, nulls_match)?;
        let words = coder.words(keys, nulls_match)?;
        let mut next = Vec::new();
        // Rows go in from the last on, so that each chain is in order.
        let rows = (0..words.len()).rev().filter(|&row| words[row] != NO_KEY);
        let mut link = |head: &mut u32, row: usize| {
            if *head != NONE {
                next.resize(words.len(), NONE);
                next[row] = *head;
            }
            *head = row as u32;
        };
        let slots = if let Some(span) = span.filter(|&span| is_dense(span, words.len())) {
            let mut bits = vec![(0u64, 0); span.div_ceil(64) as usize];
            rows.clone().for_each(|row| bits[words[row] as usize / 64].0 |= 1 << (words[row] % 64));
            let distinct = bits.iter_mut().fold(0, |count, (set, before)| {
                *before = count;
                count + set.count_ones()
            });
            let mut heads = vec![NONE; distinct as usize];
            rows.for_each(|row| link(&mut heads[rank(&bits, words[row]).unwrap_or_default()], row));
            Slots::Dense { bits, heads }
        } else {
            let mut slots = vec![(0, NONE); (words.len() * 3 / 2 + 1).next_power_of_two()];
            for row in rows {
                let place = slot_of(&slots, &words, row);
                slots[place].0 = words[row];
                link(&mut slots[place].1, row);
            }
            Slots::Hashed(slots)
        };
        Ok(Self { coder, nulls_match, slots, next })
    }

    /// Whether the rows that it finds surely have the key.
    pub fn is_exact(&self) -> bool {
        matches!(self.coder, Coder::Packed(_))
    }

    /// For each row of `keys`, the first build row that may match it.
    pub fn first_rows(&self, keys: &Batch) -> Result<Vec<u32>> {
        let words = self.coder.words(keys, self.nulls_match)?;
        Ok(match &self.slots {
            Slots::Dense { bits, heads } => {
                words.iter().map(|&word| rank(bits, word).map_or(NONE, |rank| heads[rank])).collect()
            }
            Slots::Hashed(slots) => {
                (0..words.len()).map(|row| slots[slot_of(slots, &words, row)].1).collect()
            }
        })
    }

    #[inline(always)]
    pub fn next_row(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NONE)
    }
}
