//! Unpacks values of a few bits each.

use super::{Isa, dispatch};

/// Adds `count` values of `width` bits (at most 32) to `out`, least significant bit first. Bits past
/// the end of `packed` count as zeros.
pub fn unpack(isa: Isa, packed: &[u8], width: usize, count: usize, out: &mut Vec<u32>) {
    assert!(width <= 32);
    let done = dispatch!(isa, avx2(packed, width, count, out), 0);
    out.extend((done..count).map(|index| unpack_one(packed, width, index) as u32));
}

/// The value at `index`, of `width` bits (at most 64).
#[inline]
pub fn unpack_one(packed: &[u8], width: usize, index: usize) -> u64 {
    let (rest, shift) = (packed.get(index * width / 8..).unwrap_or_default(), index * width % 8);
    let bits = match rest.first_chunk::<8>() {
        Some(word) if width <= 56 => u64::from_le_bytes(*word) >> shift,
        _ => {
            (rest.iter().take(9).rev().fold(0u128, |bits, &byte| bits << 8 | u128::from(byte)) >> shift)
                as u64
        }
    };
    bits & !u64::MAX.unbounded_shl(width as u32)
}

/// Eight values span `width` bytes. Each half of a register is loaded from where its four start. A lane
/// takes the four bytes from its value's first on, and past 25 bits a fifth.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct Layout {
    low_bytes: [u32; 8],
    fifth_bytes: [u32; 8],
    shifts: [u32; 8],
}

/// For each width.
#[cfg(target_arch = "x86_64")]
static LAYOUTS: [Layout; 33] = {
    let mut layouts = [Layout { low_bytes: [0; 8], fifth_bytes: [0; 8], shifts: [0; 8] }; 33];
    let mut place = 0;
    while place < 8 * layouts.len() {
        let (width, lane) = (place / 8, place % 8);
        let first = (lane * width / 8 - if lane < 4 { 0 } else { width / 2 }) as u8;
        layouts[width].low_bytes[lane] = u32::from_le_bytes([first, first + 1, first + 2, first + 3]);
        layouts[width].fifth_bytes[lane] = u32::from_le_bytes([first + 4, 0x80, 0x80, 0x80]);
        layouts[width].shifts[lane] = (lane * width % 8) as u32;
        place += 1;
    }
    layouts
};

/// Returns how many values it unpacked: eight at a time, while whole loads fit.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(packed: &[u8], width: usize, count: usize, out: &mut Vec<u32>) -> usize {
    use super::lanes::*;
    if width == 0 {
        out.resize(out.len() + count, 0);
        return count;
    }
    let (upper_half, Layout { low_bytes, fifth_bytes, shifts }) = (width / 2, &LAYOUTS[width]);
    if width == 31 {
        // The last value's fifth byte lies outside its half.
        return 0;
    }
    let (low_bytes, fifth_bytes, shifts) = (load(low_bytes), load(fifth_bytes), load(shifts));
    let (fifth_shifts, mask) = (
        _mm256_sub_epi32(_mm256_set1_epi32(32), shifts),
        _mm256_set1_epi32((u32::MAX >> (32 - width)) as i32),
    );
    let loadable = packed.len().checked_sub(upper_half + 16).map_or(0, |spare| spare / width + 1);
    let groups = loadable.min(count / 8);
    out.reserve(count);
    for (group, slots) in out.spare_capacity_mut().as_chunks_mut::<8>().0[..groups].iter_mut().enumerate() {
        // SAFETY: `group < loadable`, so 16 bytes from either address lie within `packed`.
        let bytes = unsafe {
            let start = packed.as_ptr().add(group * width);
            _mm256_loadu2_m128i(start.add(upper_half).cast(), start.cast())
        };
        let mut values = _mm256_srlv_epi32(_mm256_shuffle_epi8(bytes, low_bytes), shifts);
        if width > 25 {
            values = _mm256_or_si256(
                values,
                _mm256_sllv_epi32(_mm256_shuffle_epi8(bytes, fifth_bytes), fifth_shifts),
            );
        }
        // SAFETY: the slots are 32 bytes, and the store needs no alignment.
        unsafe { _mm256_storeu_si256(slots.as_mut_ptr().cast(), _mm256_and_si256(values, mask)) };
    }
    // SAFETY: the loop has written so many values after the vector's own.
    unsafe { out.set_len(out.len() + groups * 8) };
    groups * 8
}
