//! Sums of a column.

use super::{Isa, dispatch};

/// Floats are added in this many independent lanes, on every processor, so that all agree.
const FLOAT_LANES: usize = 16;

/// The exact sum of fewer than 2^32 values.
pub fn sum_integers(isa: Isa, values: &[i64]) -> i128 {
    let scalar = |values: &[i64]| values.iter().map(|&value| i128::from(value)).sum::<i128>();
    let (registers, rest) = values.as_chunks::<4>();
    dispatch!(isa, avx2::integers(registers), scalar(registers.as_flattened())) + scalar(rest)
}

/// The sum of `values`.
pub fn sum_floats(isa: Isa, values: &[f64]) -> f64 {
    let (rounds, rest) = values.as_chunks::<FLOAT_LANES>();
    dispatch!(isa, avx2::floats(rounds), floats(rounds))
        .iter()
        .chain(rest)
        .fold(0.0, |sum, value| sum + value)
}

#[inline(always)]
fn floats(rounds: &[[f64; FLOAT_LANES]]) -> [f64; FLOAT_LANES] {
    rounds
        .iter()
        .fold([0.0; FLOAT_LANES], |sums, values| std::array::from_fn(|lane| sums[lane] + values[lane]))
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use super::super::lanes::*;
    use super::FLOAT_LANES;

    /// With 2^63 added each value is unsigned, and the sums of its halves cannot overflow.
    #[target_feature(enable = "avx2")]
    pub fn integers(registers: &[[i64; 4]]) -> i128 {
        let (mut lows, mut highs) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for values in registers {
            let unsigned = _mm256_xor_si256(load(values), _mm256_set1_epi64x(i64::MIN));
            lows = _mm256_add_epi64(lows, _mm256_and_si256(unsigned, _mm256_set1_epi64x(u32::MAX.into())));
            highs = _mm256_add_epi64(highs, _mm256_srli_epi64::<32>(unsigned));
        }
        let total = |lanes| spill::<u64, 4>(lanes).into_iter().map(i128::from).sum::<i128>();
        (total(highs) << 32) + total(lows) - ((4 * registers.len() as i128) << 63)
    }

    #[target_feature(enable = "avx2")]
    pub fn floats(rounds: &[[f64; FLOAT_LANES]]) -> [f64; FLOAT_LANES] {
        super::floats(rounds)
    }
}
