//! Compares integers with a range, and finds their bounds.

use super::{Isa, dispatch};

/// The mask of the values in `low..=high`.
pub fn between_32(isa: Isa, values: &[i32], low: i32, high: i32) -> Vec<u64> {
    finish(dispatch!(isa, avx2::between_32(values, low, high), Vec::new()), values, low, high)
}

/// The mask of the values in `low..=high`.
pub fn between_64(isa: Isa, values: &[i64], low: i64, high: i64) -> Vec<u64> {
    finish(dispatch!(isa, avx2::between_64(values, low, high), Vec::new()), values, low, high)
}

/// Adds the words that `mask` still lacks.
fn finish<T: Copy + Ord>(mut mask: Vec<u64>, values: &[T], low: T, high: T) -> Vec<u64> {
    let word = |values: &[T]| {
        (0..)
            .zip(values)
            .fold(0, |word, (bit, &value)| word | u64::from((low <= value) & (value <= high)) << bit)
    };
    mask.extend(values[mask.len() * 64..].chunks(64).map(word));
    mask
}

/// The least and the greatest value; of no values, the greatest and the least possible.
pub fn bounds_32(isa: Isa, values: &[i32]) -> (i32, i32) {
    dispatch!(isa, avx2::bounds(values, i32::MAX, i32::MIN), bounds(values, i32::MAX, i32::MIN))
}

/// The least and the greatest value; of no values, the greatest and the least possible.
pub fn bounds_64(isa: Isa, values: &[i64]) -> (i64, i64) {
    dispatch!(isa, avx2::bounds(values, i64::MAX, i64::MIN), bounds(values, i64::MAX, i64::MIN))
}

#[inline(always)]
fn bounds<T: Copy + Ord>(values: &[T], least: T, greatest: T) -> (T, T) {
    values.iter().fold((least, greatest), |(least, greatest), &value| (least.min(value), greatest.max(value)))
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use super::super::lanes::*;

    #[target_feature(enable = "avx2")]
    pub fn between_32(values: &[i32], low: i32, high: i32) -> Vec<u64> {
        let (low, high) = (_mm256_set1_epi32(low), _mm256_set1_epi32(high));
        let mut mask = Vec::with_capacity(values.len().div_ceil(64));
        for word in values.as_chunks::<64>().0 {
            let mut outside = 0;
            for (group, values) in word.as_chunks::<8>().0.iter().enumerate() {
                let values = load(values);
                let lanes =
                    _mm256_or_si256(_mm256_cmpgt_epi32(low, values), _mm256_cmpgt_epi32(values, high));
                outside |= (_mm256_movemask_ps(_mm256_castsi256_ps(lanes)) as u64) << (8 * group);
            }
            mask.push(!outside);
        }
        mask
    }

    #[target_feature(enable = "avx2")]
    pub fn between_64(values: &[i64], low: i64, high: i64) -> Vec<u64> {
        let (low, high) = (_mm256_set1_epi64x(low), _mm256_set1_epi64x(high));
        let mut mask = Vec::with_capacity(values.len().div_ceil(64));
        for word in values.as_chunks::<64>().0 {
            let mut outside = 0;
            for (group, values) in word.as_chunks::<4>().0.iter().enumerate() {
                let values = load(values);
                let lanes =
                    _mm256_or_si256(_mm256_cmpgt_epi64(low, values), _mm256_cmpgt_epi64(values, high));
                outside |= (_mm256_movemask_pd(_mm256_castsi256_pd(lanes)) as u64) << (4 * group);
            }
            mask.push(!outside);
        }
        mask
    }

    /// The compiler vectorizes the twin well, once it may use these instructions.
    #[target_feature(enable = "avx2")]
    pub fn bounds<T: Copy + Ord>(values: &[T], least: T, greatest: T) -> (T, T) {
        super::bounds(values, least, greatest)
    }
}
