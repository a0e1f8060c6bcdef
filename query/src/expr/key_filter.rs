//! What the build side of a join tells the scans beneath its probe side: the keys that can match.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use lakebed_format::Result;
use lakebed_format::convert::native_values;

use super::{Expr, as_i64};
use crate::scatter::Scatter;
use crate::vector::Mask;

/// A bitmap over the keys' range may have this many bits for each key, or `SMALL_BITMAP_BITS`.
const BITS_PER_KEY: u64 = 256;
/// It fits the second-level cache.
const SMALL_BITMAP_BITS: u64 = 1 << 23;
const BLOOM_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Columns of an operator's output, each with a filter. The operator may drop any row that fails one.
pub(crate) type KeyFilters = Vec<(usize, Arc<KeyFilter>)>;

/// A set of integers that may hold more than it was given, but never NULL.
#[derive(Debug)]
pub struct KeyFilter {
    pub(crate) least: i64,
    pub(crate) greatest: i64,
    /// One bit for each value in the range and a zero after them, or a Bloom filter.
    words: Vec<u64>,
    is_bitmap: bool,
}

/// Whether a bitmap over `span` values is worth its size for `keys` keys.
pub(crate) fn is_dense(span: u64, keys: usize) -> bool {
    span < (keys as u64 * BITS_PER_KEY).clamp(SMALL_BITMAP_BITS, 1 << 31)
}

/// The word of a Bloom filter of `words` words (a power of two) for `key`, and its three bits there.
#[inline(always)]
fn bloom_bits(key: i64, words: usize) -> (usize, u64) {
    let hash = (key as u64).wrapping_mul(BLOOM_MULTIPLIER);
    let hash = hash ^ hash >> 29;
    (
        (hash >> 36) as usize & (words - 1),
        1 << (hash >> 18 & 63) | 1 << (hash >> 24 & 63) | 1 << (hash >> 30 & 63),
    )
}

impl KeyFilter {
    pub(crate) fn new(keys: &[i64], scatter: &Scatter<'_>) -> Result<Self> {
        let (least, greatest) = if keys.is_empty() {
            (0, 0)
        } else {
            crate::kernels::bounds_64(crate::kernels::Isa::best(), keys)
        };
        let span = greatest.abs_diff(least);
        let is_bitmap = is_dense(span, keys.len());
        let length = if is_bitmap { span as usize / 64 + 2 } else { (keys.len() / 2).next_power_of_two() };
        let place = |key: i64| {
            let offset = key.abs_diff(least);
            if is_bitmap { (offset as usize / 64, 1 << (offset % 64)) } else { bloom_bits(key, length) }
        };
        let set = |words: &mut [u64], first: usize, keys: &[i64]| {
            keys.iter().map(|&key| place(key)).for_each(|(word, bits)| words[word - first] |= bits);
        };
        let mut words = vec![0; length];
        if scatter.parts == 1 {
            set(&mut words, 0, keys);
        } else {
            let shift = scatter.shift(length);
            let parts = scatter.deal(|rows, lists| {
                keys[rows].iter().for_each(|&key| lists[place(key).0 >> shift].push(key));
                Ok(())
            })?;
            scatter.each(words.chunks_mut(1 << shift).zip(parts).enumerate(), |(part, (words, lists))| {
                lists.iter().for_each(|keys| set(words, part << shift, keys));
            });
        }
        Ok(Self { least, greatest, words, is_bitmap })
    }

    pub(crate) fn contains(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let values = as_i64(array)
            .unwrap_or_else(|| native_values::<i128>(array).iter().map(|&value| value as i64).collect());
        let (words, least) = (&self.words[..], self.least);
        let words = if self.is_bitmap {
            let last = words.len() - 1;
            mask_of(&values, |key| {
                let offset = key.wrapping_sub(least) as u64;
                words[((offset / 64) as usize).min(last)] >> (offset % 64) & 1
            })
        } else {
            mask_of(&values, |key| {
                let (word, bits) = bloom_bits(key, words.len());
                u64::from(words[word] & bits == bits)
            })
        };
        Ok(Arc::new(BooleanArray::new(Mask { words, rows: array.len() }.into_bits(), array.nulls().cloned())))
    }
}

#[inline(always)]
fn mask_of(values: &[i64], bit: impl Fn(i64) -> u64) -> Vec<u64> {
    let byte = |eight: &[i64; 8]| eight.iter().rev().fold(0, |byte, &value| 2 * byte + bit(value));
    let (whole, rest) = values.as_chunks::<64>();
    let words = whole
        .iter()
        .map(|values| values.as_chunks::<8>().0.iter().rev().fold(0, |word, eight| word << 8 | byte(eight)));
    words
        .chain((!rest.is_empty()).then(|| rest.iter().rev().fold(0, |word, &value| 2 * word + bit(value))))
        .collect()
}

/// The filters on the input of an operator whose first columns are `expressions` of it.
pub(crate) fn through(filters: &KeyFilters, expressions: &[Expr]) -> KeyFilters {
    filters
        .iter()
        .filter_map(|(column, filter)| Some((expressions.get(*column)?.as_column()?, filter.clone())))
        .collect()
}

/// The filters on the input of an operator that keeps the columns of its input, and may drop whole partitions.
pub(crate) fn on_partitions(filters: &KeyFilters, is_in_partition: impl Fn(usize) -> bool) -> KeyFilters {
    filters.iter().filter(|(column, _)| is_in_partition(*column)).cloned().collect()
}
