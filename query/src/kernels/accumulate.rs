//! Turns differences back into values.

use super::{Isa, dispatch};

/// Eight offsets of so many bits add up within 32.
const MAX_LANE_BITS: usize = 29;

/// Continues `values`, each next one greater by `step` and one of `offsets`. Sums wrap.
pub fn accumulate_32(isa: Isa, offsets: &[u32], step: i32, values: &mut Vec<i32>) {
    let done = dispatch!(isa, avx2::narrow(offsets, step, values), 0);
    let mut sum = values.last().copied().unwrap_or(0);
    values.extend(offsets[done..].iter().map(move |&offset| {
        sum = sum.wrapping_add(step).wrapping_add(offset as i32);
        sum
    }));
}

/// The same for 64 bits. No offset has more than `width` bits.
pub fn accumulate_64(isa: Isa, offsets: &[u32], width: usize, step: i64, values: &mut Vec<i64>) {
    let done = if width <= MAX_LANE_BITS { dispatch!(isa, avx2::wide(offsets, step, values), 0) } else { 0 };
    let mut sum = values.last().copied().unwrap_or(0);
    values.extend(offsets[done..].iter().map(move |&offset| {
        sum = sum.wrapping_add(step).wrapping_add(offset.into());
        sum
    }));
}

/// Each takes eight offsets at a time, and returns how many it took. One addition is all that a step
/// needs of the one before.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::array::from_fn;

    use super::super::lanes::*;

    /// Each lane, plus those below it.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn running_sums(lanes: __m256i) -> __m256i {
        let pairs = _mm256_add_epi32(lanes, _mm256_slli_si256::<4>(lanes));
        let halves = _mm256_add_epi32(pairs, _mm256_slli_si256::<8>(pairs));
        let totals = _mm256_shuffle_epi32::<0xff>(halves);
        _mm256_add_epi32(halves, _mm256_permute2x128_si256::<0x08>(totals, totals))
    }

    #[target_feature(enable = "avx2")]
    pub fn narrow(offsets: &[u32], step: i32, values: &mut Vec<i32>) -> usize {
        let (groups, length) = (offsets.as_chunks::<8>().0, values.len());
        let mut base = _mm256_set1_epi32(values.last().copied().unwrap_or(0));
        values.reserve(offsets.len());
        for (group, offsets) in groups.iter().enumerate() {
            let sums = running_sums(_mm256_add_epi32(load(offsets), _mm256_set1_epi32(step)));
            // SAFETY: there is room for a value for each offset.
            unsafe {
                let place = values.as_mut_ptr().add(length + 8 * group);
                _mm256_storeu_si256(place.cast(), _mm256_add_epi32(base, sums));
            }
            base = _mm256_add_epi32(base, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7)));
        }
        // SAFETY: the stores have filled all these.
        unsafe { values.set_len(length + 8 * groups.len()) };
        8 * groups.len()
    }

    #[target_feature(enable = "avx2")]
    pub fn wide(offsets: &[u32], step: i64, values: &mut Vec<i64>) -> usize {
        let (groups, length) = (offsets.as_chunks::<8>().0, values.len());
        let steps = |first: i64| load::<i64, 4>(&from_fn(|lane| step.wrapping_mul(first + lane as i64)));
        let (low_steps, high_steps) = (steps(1), steps(5));
        let mut base = _mm256_set1_epi64x(values.last().copied().unwrap_or(0));
        values.reserve(offsets.len());
        for (group, offsets) in groups.iter().enumerate() {
            let sums = running_sums(load(offsets));
            let low = _mm256_add_epi64(_mm256_cvtepu32_epi64(_mm256_castsi256_si128(sums)), low_steps);
            let high =
                _mm256_add_epi64(_mm256_cvtepu32_epi64(_mm256_extracti128_si256::<1>(sums)), high_steps);
            // SAFETY: there is room for a value for each offset.
            unsafe {
                let place = values.as_mut_ptr().add(length + 8 * group);
                _mm256_storeu_si256(place.cast(), _mm256_add_epi64(base, low));
                _mm256_storeu_si256(place.add(4).cast(), _mm256_add_epi64(base, high));
            }
            base = _mm256_add_epi64(base, _mm256_permute4x64_epi64::<0xff>(high));
        }
        // SAFETY: the stores have filled all these.
        unsafe { values.set_len(length + 8 * groups.len()) };
        8 * groups.len()
    }
}
