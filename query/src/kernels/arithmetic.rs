//! 64-bit arithmetic that notices overflow.

use super::{Isa, dispatch};

/// One side of an operation: a value for each row, or one for all.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// A value for each row.
    Values(&'a [i64]),
    /// One value for all rows.
    Constant(i64),
}

impl Operand<'_> {
    #[inline(always)]
    pub(crate) fn at(self, row: usize) -> i64 {
        match self {
            Self::Values(values) => values[row],
            Self::Constant(value) => value,
        }
    }
}

/// The sums of `rows` pairs, unless one overflows.
pub fn add(isa: Isa, left: Operand<'_>, right: Operand<'_>, rows: usize) -> Option<Vec<i64>> {
    finish(dispatch!(isa, avx2::add(left, right, rows), Vec::new()), left, right, rows, i64::overflowing_add)
}

/// The differences of `rows` pairs, unless one overflows.
pub fn subtract(isa: Isa, left: Operand<'_>, right: Operand<'_>, rows: usize) -> Option<Vec<i64>> {
    finish(
        dispatch!(isa, avx2::subtract(left, right, rows), Vec::new()),
        left,
        right,
        rows,
        i64::overflowing_sub,
    )
}

/// The products of `rows` pairs, unless one overflows.
pub fn multiply(isa: Isa, left: Operand<'_>, right: Operand<'_>, rows: usize) -> Option<Vec<i64>> {
    finish(
        dispatch!(isa, avx2::multiply(left, right, rows), Vec::new()),
        left,
        right,
        rows,
        i64::overflowing_mul,
    )
}

/// Computes the rows that `results` still lacks.
#[inline(always)]
fn finish(
    mut results: Vec<i64>,
    left: Operand<'_>,
    right: Operand<'_>,
    rows: usize,
    operation: impl Fn(i64, i64) -> (i64, bool),
) -> Option<Vec<i64>> {
    let mut has_overflowed = false;
    results.extend((results.len()..rows).map(|row| {
        let (result, overflows) = operation(left.at(row), right.at(row));
        has_overflowed |= overflows;
        result
    }));
    (!has_overflowed).then_some(results)
}

/// Each returns the results of the whole registers, or none if it doubts one of them.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use super::super::lanes::*;
    use super::Operand;

    /// `operation` gives the results, and lanes that are not zero where it has doubts.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn apply(
        left: Operand<'_>,
        right: Operand<'_>,
        rows: usize,
        operation: impl Fn(__m256i, __m256i) -> (__m256i, __m256i),
    ) -> Vec<i64> {
        let mut results = Vec::<[i64; 4]>::with_capacity(rows / 4 + 1);
        let mut doubts = _mm256_setzero_si256();
        let mut step = |left, right| {
            let (result, doubt) = operation(left, right);
            doubts = _mm256_or_si256(doubts, doubt);
            spill(result)
        };
        let slots = results.spare_capacity_mut().iter_mut();
        match (left, right) {
            (Operand::Values(left), Operand::Values(right)) => {
                for ((left, right), slot) in
                    left[..rows].as_chunks::<4>().0.iter().zip(right[..rows].as_chunks::<4>().0).zip(slots)
                {
                    slot.write(step(load(left), load(right)));
                }
            }
            (Operand::Values(left), Operand::Constant(right)) => {
                for (left, slot) in left[..rows].as_chunks::<4>().0.iter().zip(slots) {
                    slot.write(step(load(left), _mm256_set1_epi64x(right)));
                }
            }
            (Operand::Constant(left), Operand::Values(right)) => {
                for (right, slot) in right[..rows].as_chunks::<4>().0.iter().zip(slots) {
                    slot.write(step(_mm256_set1_epi64x(left), load(right)));
                }
            }
            (Operand::Constant(_), Operand::Constant(_)) => return Vec::new(),
        }
        if _mm256_testz_si256(doubts, doubts) == 1 {
            // SAFETY: each arm above has written `rows / 4` slots.
            unsafe { results.set_len(rows / 4) };
        }
        results.into_flattened()
    }

    #[target_feature(enable = "avx2")]
    pub fn add(left: Operand<'_>, right: Operand<'_>, rows: usize) -> Vec<i64> {
        apply(left, right, rows, |left, right| {
            let sum = _mm256_add_epi64(left, right);
            (
                sum,
                _mm256_srli_epi64::<63>(_mm256_and_si256(
                    _mm256_xor_si256(sum, left),
                    _mm256_xor_si256(sum, right),
                )),
            )
        })
    }

    #[target_feature(enable = "avx2")]
    pub fn subtract(left: Operand<'_>, right: Operand<'_>, rows: usize) -> Vec<i64> {
        apply(left, right, rows, |left, right| {
            let difference = _mm256_sub_epi64(left, right);
            (
                difference,
                _mm256_srli_epi64::<63>(_mm256_and_si256(
                    _mm256_xor_si256(left, right),
                    _mm256_xor_si256(left, difference),
                )),
            )
        })
    }

    /// AVX2 multiplies 32 bits by 32, which is all that prices and quantities need.
    #[target_feature(enable = "avx2")]
    pub fn multiply(left: Operand<'_>, right: Operand<'_>, rows: usize) -> Vec<i64> {
        let bias = _mm256_set1_epi64x(1 << 31);
        apply(left, right, rows, |left, right| {
            let beyond_32_bits = _mm256_srli_epi64::<32>(_mm256_or_si256(
                _mm256_add_epi64(left, bias),
                _mm256_add_epi64(right, bias),
            ));
            (_mm256_mul_epi32(left, right), beyond_32_bits)
        })
    }
}
