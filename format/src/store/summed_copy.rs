//! Copies bytes and computes the CRC-32 of the copy in one pass. The multiplications of the CRC take
//! longer than the loads and stores, so the copy costs nothing beside them.

#![expect(unsafe_code, reason = "the source is a mapping, to which no reference may exist")]

/// Adds the `length` bytes at `source` to `target`, and returns their CRC-32.
///
/// # Safety
/// So many bytes must be readable at `source`, and none of them may be part of `target`.
pub(super) unsafe fn copy_with_crc(source: *const u8, length: usize, target: &mut Vec<u8>) -> u32 {
    target.reserve(length);
    let start = target.len();
    let destination = target.spare_capacity_mut().as_mut_ptr().cast::<u8>();
    // SAFETY: the caller vouches for the source, and all `length` reserved bytes are written.
    let (mut hasher, done) = unsafe {
        let (hasher, done) = copy_steps(source, length, destination);
        std::ptr::copy_nonoverlapping(source.add(done), destination.add(done), length - done);
        target.set_len(start + length);
        (hasher, done)
    };
    hasher.update(&target[start + done..]);
    hasher.finalize()
}

/// Copies as many bytes as the processor can sum on the way. Returns their sum and their number.
unsafe fn copy_steps(
    _source: *const u8,
    _length: usize,
    _destination: *mut u8,
) -> (crc32fast::Hasher, usize) {
    #[cfg(target_arch = "x86_64")]
    if _length >= folding::STEP_BYTES && is_x86_feature_detected!("pclmulqdq") {
        // SAFETY: the feature is there, and the caller vouches for both ranges.
        return unsafe { folding::copy(_source, _length / folding::STEP_BYTES, _destination) };
    }
    (crc32fast::Hasher::new(), 0)
}

/// The method is that of Gopal and others, "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ
/// Instruction" (Intel, 2009): a message is folded into its last 64 bytes, which then have the same CRC.
#[cfg(target_arch = "x86_64")]
mod folding {
    use std::arch::x86_64::*;

    pub const STEP_BYTES: usize = 64;
    /// The bytes so far ahead arrive from memory by the time that they are needed.
    const PREFETCH_BYTES: usize = 2048;
    /// The powers of x, modulo the polynomial, that move a lane's two halves one step on.
    const LOW_FACTOR: i64 = 0x1_5444_2bd4;
    const HIGH_FACTOR: i64 = 0x1_c6e4_1596;

    /// # Safety
    /// `steps` is at least 1, and both pointers are valid for so many steps.
    #[target_feature(enable = "pclmulqdq")]
    pub unsafe fn copy(source: *const u8, steps: usize, destination: *mut u8) -> (crc32fast::Hasher, usize) {
        // SAFETY: it is called for the four lanes of each step alone.
        let copy_lane = |lane: usize| unsafe {
            let bytes = _mm_loadu_si128(source.cast::<__m128i>().add(lane));
            _mm_storeu_si128(destination.cast::<__m128i>().add(lane), bytes);
            bytes
        };
        let factors = _mm_set_epi64x(HIGH_FACTOR, LOW_FACTOR);
        let mut lanes = [copy_lane(0), copy_lane(1), copy_lane(2), copy_lane(3)];
        // A CRC-32 starts with all bits set, which is the same as inverting the first four bytes.
        lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128(-1));
        for step in 1..steps {
            _mm_prefetch::<_MM_HINT_T0>(source.wrapping_add(step * STEP_BYTES + PREFETCH_BYTES).cast());
            for (place, lane) in lanes.iter_mut().enumerate() {
                let low = _mm_clmulepi64_si128::<0x00>(*lane, factors);
                let high = _mm_clmulepi64_si128::<0x11>(*lane, factors);
                *lane = _mm_xor_si128(_mm_xor_si128(copy_lane(4 * step + place), low), high);
            }
        }
        // The hasher inverts the sum that it is given, so this one starts with no bit set.
        let mut hasher = crc32fast::Hasher::new_with_initial(u32::MAX);
        // SAFETY: the lanes are 64 bytes of plain data.
        hasher.update(&unsafe { std::mem::transmute::<[__m128i; 4], [u8; STEP_BYTES]>(lanes) });
        (hasher, steps * STEP_BYTES)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_copy_and_its_sum_are_right_for_every_length_and_alignment() {
        let bytes: Vec<u8> =
            (0..9000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
        for length in (0..400).chain([8191, 8192, 8193]) {
            let source = &bytes[length % 17..][..length];
            let mut target = vec![1; length % 5];
            // SAFETY: the source is a slice of that length.
            let crc = unsafe { super::copy_with_crc(source.as_ptr(), length, &mut target) };
            assert_eq!((&target[length % 5..], crc), (source, crc32fast::hash(source)), "{length} bytes");
        }
    }
}
