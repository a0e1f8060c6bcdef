//! Moves values apart to the rows that a mask selects, and moves selected bits together.

use super::{Isa, dispatch};

/// `rows` values: the next of `values` for each bit that is set in `mask`, and `filler` for each other.
pub fn spread_32(isa: Isa, values: &[u32], mask: &[u64], rows: usize, filler: u32) -> Vec<u32> {
    dispatch!(
        isa,
        avx2::spread::<u32, 8>(values, mask, rows, filler, &avx2::LANES_32),
        spread(values, mask, rows, filler)
    )
}

/// The same for values of 64 bits.
pub fn spread_64(isa: Isa, values: &[u64], mask: &[u64], rows: usize, filler: u64) -> Vec<u64> {
    dispatch!(
        isa,
        avx2::spread::<u64, 4>(values, mask, rows, filler, &avx2::LANES_64),
        spread(values, mask, rows, filler)
    )
}

/// The same for values of any width.
pub fn spread<T: Copy>(values: &[T], mask: &[u64], rows: usize, filler: T) -> Vec<T> {
    let mut spread = Vec::with_capacity(rows);
    push_spread(values, mask, rows, filler, &mut spread);
    spread
}

#[inline(always)]
fn push_spread<T: Copy>(values: &[T], mask: &[u64], rows: usize, filler: T, spread: &mut Vec<T>) {
    let (start, mut values) = (spread.len(), values.iter());
    spread.resize(start + rows, filler);
    for (rows, &word) in spread[start..].chunks_mut(64).zip(mask) {
        let mut word = word;
        for &value in values.by_ref().take(word.count_ones() as usize) {
            rows[word.trailing_zeros() as usize] = value;
            word &= word - 1;
        }
    }
}

/// The mask of those of `bits` whose own bits are set in `mask`.
pub fn select_bits(isa: Isa, bits: &[u64], mask: &[u64]) -> Vec<u64> {
    let extract = |bits: u64, mut mask: u64| {
        (0..mask.count_ones()).fold(0, |kept, place| {
            let bit = bits >> mask.trailing_zeros() & 1;
            mask &= mask - 1;
            kept | bit << place
        })
    };
    dispatch!(isa, avx2::select_bits(bits, mask), join_bits(bits, mask, extract))
}

#[inline(always)]
fn join_bits(bits: &[u64], mask: &[u64], extract: impl Fn(u64, u64) -> u64) -> Vec<u64> {
    let (mut words, mut pending, mut length) = (Vec::with_capacity(mask.len()), 0u128, 0);
    for (&bits, &mask) in bits.iter().zip(mask) {
        pending |= u128::from(extract(bits, mask)) << length;
        length += mask.count_ones();
        if length >= 64 {
            words.push(pending as u64);
            (pending, length) = (pending >> 64, length - 64);
        }
    }
    words.extend((length > 0).then_some(pending as u64));
    words
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use arrow::datatypes::ArrowNativeType;

    use super::super::lanes::*;

    /// For each mask of a register's rows, the 32-bit lane that each lane takes. That of a gap has its sign set.
    pub static LANES_32: [[u32; 8]; 256] = lanes(1);
    pub static LANES_64: [[u32; 8]; 16] = lanes(2);

    const fn lanes<const MASKS: usize>(lanes_per_value: usize) -> [[u32; 8]; MASKS] {
        let mut table = [[u32::MAX; 8]; MASKS];
        let mut mask = 0;
        while mask < MASKS {
            let (mut lane, mut taken) = (0, 0);
            while lane < 8 {
                if mask >> (lane / lanes_per_value) & 1 == 1 {
                    table[mask][lane] = taken;
                    taken += 1;
                }
                lane += 1;
            }
            mask += 1;
        }
        table
    }

    #[target_feature(enable = "avx2,popcnt,bmi2")]
    pub fn spread<T: ArrowNativeType, const N: usize>(
        mut values: &[T],
        mask: &[u64],
        rows: usize,
        filler: T,
        lanes: &[[u32; 8]],
    ) -> Vec<T> {
        let mut spread = Vec::<T>::with_capacity(rows);
        let fillers = _mm256_castsi256_ps(load(&[filler; N]));
        for &word in mask.iter().take(rows / 64) {
            let Some(next) = values.first_chunk::<64>() else { break };
            let (length, mut taken) = (spread.len(), 0);
            for group in 0..64 / N {
                let bits = (word >> (N * group)) as usize & ((1 << N) - 1);
                let lanes = load(&lanes[bits]);
                // SAFETY: the earlier groups took at most `N` values each, so `N` more are among the 64.
                let source = unsafe { _mm256_loadu_si256(next.as_ptr().add(taken).cast()) };
                let moved = _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(source, lanes));
                let filled = _mm256_blendv_ps(moved, fillers, _mm256_castsi256_ps(lanes));
                // SAFETY: there is room for `rows` values, and this word's 64 rows are among them.
                unsafe { _mm256_storeu_ps(spread.as_mut_ptr().add(length + N * group).cast(), filled) };
                taken += bits.count_ones() as usize;
            }
            // SAFETY: the stores have filled 64 more values.
            unsafe { spread.set_len(length + 64) };
            values = &values[taken..];
        }
        let done = spread.len();
        super::push_spread(values, &mask[done / 64..], rows - done, filler, &mut spread);
        spread
    }

    #[target_feature(enable = "avx2,popcnt,bmi2")]
    pub fn select_bits(bits: &[u64], mask: &[u64]) -> Vec<u64> {
        super::join_bits(bits, mask, |bits, mask| _pext_u64(bits, mask))
    }
}
