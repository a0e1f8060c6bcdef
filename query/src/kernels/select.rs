//! Keeps the values that a mask selects.

use super::{Isa, dispatch};

/// The values whose bits are set in `mask`.
pub fn select_32(isa: Isa, values: &[u32], mask: &[u64]) -> Vec<u32> {
    dispatch!(isa, avx2::select::<u32, 8>(values, mask, &avx2::LANES_32), scalar(values, mask))
}

/// The values whose bits are set in `mask`.
pub fn select_64(isa: Isa, values: &[u64], mask: &[u64]) -> Vec<u64> {
    dispatch!(isa, avx2::select::<u64, 4>(values, mask, &avx2::LANES_64), scalar(values, mask))
}

#[inline(always)]
fn count(mask: &[u64]) -> usize {
    mask.iter().map(|word| word.count_ones() as usize).sum()
}

fn scalar<T: Copy>(values: &[T], mask: &[u64]) -> Vec<T> {
    let mut selected = Vec::with_capacity(count(mask));
    values.chunks(64).zip(mask).for_each(|(values, &word)| push_selected(values, word, &mut selected));
    selected
}

#[inline(always)]
fn push_selected<T: Copy>(values: &[T], mut word: u64, selected: &mut Vec<T>) {
    selected.extend((0..word.count_ones()).map(|_| {
        let bit = word.trailing_zeros();
        word &= word - 1;
        values[bit as usize]
    }));
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use arrow::datatypes::ArrowNativeType;

    use super::super::lanes::*;

    /// Runs of this length on average are copied whole.
    const MIN_RUN_VALUES: usize = 64;

    /// For each mask of a register's values, the 32-bit lanes that hold the selected ones.
    pub static LANES_32: [[u32; 8]; 256] = lanes(1);
    pub static LANES_64: [[u32; 8]; 16] = lanes(2);

    const fn lanes<const MASKS: usize>(lanes_per_value: usize) -> [[u32; 8]; MASKS] {
        let mut table = [[0; 8]; MASKS];
        let mut mask = 0;
        while mask < MASKS {
            let (mut lane, mut kept) = (0, 0);
            while lane < 8 {
                if mask >> (lane / lanes_per_value) & 1 == 1 {
                    table[mask][kept] = lane as u32;
                    kept += 1;
                }
                lane += 1;
            }
            mask += 1;
        }
        table
    }

    /// Copies what lies between the values that go, as where a few rows are deleted.
    #[inline(always)]
    fn runs<T: Copy>(values: &[T], mask: &[u64], count: usize) -> Vec<T> {
        let (mut selected, mut start) = (Vec::with_capacity(count), 0);
        for (place, &word) in mask.iter().enumerate() {
            let mut gaps = !word;
            while gaps != 0 && start < values.len() {
                let gap = 64 * place + gaps.trailing_zeros() as usize;
                selected.extend_from_slice(&values[start..gap.min(values.len())]);
                (start, gaps) = (gap + 1, gaps & (gaps - 1));
            }
        }
        selected.extend_from_slice(values.get(start..values.len().min(64 * mask.len())).unwrap_or_default());
        selected
    }

    #[target_feature(enable = "avx2,popcnt")]
    pub fn select<T: ArrowNativeType, const N: usize>(
        values: &[T],
        mask: &[u64],
        lanes: &[[u32; 8]],
    ) -> Vec<T> {
        let count = super::count(mask);
        if values.len().saturating_sub(count) <= values.len() / MIN_RUN_VALUES {
            return runs(values, mask, count);
        }
        let mut selected = Vec::<T>::with_capacity(count + N);
        let (words, rest) = values.as_chunks::<64>();
        for (values, &word) in words.iter().zip(mask) {
            if word == 0 {
                continue;
            }
            if word == u64::MAX {
                selected.extend_from_slice(values);
                continue;
            }
            let mut length = selected.len();
            for (group, values) in values.as_chunks::<N>().0.iter().enumerate() {
                let bits = (word >> (N * group)) as usize & ((1 << N) - 1);
                let kept = _mm256_permutevar8x32_epi32(load(values), load(&lanes[bits]));
                // SAFETY: `length` never passes the count of the mask, and a register's room follows that.
                unsafe { _mm256_storeu_si256(selected.as_mut_ptr().add(length).cast(), kept) };
                length += bits.count_ones() as usize;
            }
            // SAFETY: the stores have filled every value below `length`.
            unsafe { selected.set_len(length) };
        }
        super::push_selected(rest, mask.get(words.len()).copied().unwrap_or(0), &mut selected);
        selected
    }
}
