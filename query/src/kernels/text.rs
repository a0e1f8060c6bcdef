//! Makes Arrow's views of text that lies in one buffer, each value after its length, and searches text.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};
use lakebed_format::{Error, Result};

/// A view counts from the start of its buffer in 31 bits, so longer bytes are cut into windows that overlap.
pub(crate) const WINDOW_BYTES: usize = 1 << 30;
const MAX_INLINE_BYTES: usize = 12;

/// For each length, the bits of a view that are the same as those of the length and the value.
static COPIED_BITS: [u128; MAX_INLINE_BYTES + 2] = {
    let (mut masks, mut length) = ([u64::MAX as u128; MAX_INLINE_BYTES + 2], 0);
    while length <= MAX_INLINE_BYTES {
        masks[length] = u128::MAX >> (8 * (MAX_INLINE_BYTES - length));
        length += 1;
    }
    masks
};

/// The view of the value whose four bytes of length start `bytes`, and which is at `offset` of `buffer`.
/// It does not branch on the length.
#[inline(always)]
pub(crate) fn view(bytes: &[u8], buffer: u32, offset: u32) -> u128 {
    let head = u128::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(|| padded(bytes)));
    let length = head as u32 as usize;
    let place = std::hint::select_unpredictable(
        length > MAX_INLINE_BYTES,
        u64::from(buffer) | u64::from(offset) << 32,
        0,
    );
    head & COPIED_BITS[length.min(MAX_INLINE_BYTES + 1)] | u128::from(place) << 64
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 16] {
    std::array::from_fn(|place| bytes.get(place).copied().unwrap_or(0))
}

/// The values whose lengths are at `starts` in `bytes`, which are not copied.
pub(crate) fn text_array(
    bytes: Buffer,
    starts: impl ExactSizeIterator<Item = usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let mut views = Vec::with_capacity(starts.len());
    for start in starts {
        let (record, offset) = (&bytes[start..], start + 4);
        let value = record
            .split_first_chunk()
            .and_then(|(length, rest)| rest.get(..u32::from_le_bytes(*length) as usize))
            .filter(|value| value.len() <= WINDOW_BYTES);
        if !value.is_some_and(|value| value.is_ascii() || simdutf8::basic::from_utf8(value).is_ok()) {
            return Err(Error::invalid("a string is not UTF-8"));
        }
        views.push(view(record, (offset / WINDOW_BYTES) as u32, (offset % WINDOW_BYTES) as u32));
    }
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()));
    let window =
        |start: usize| bytes.slice_with_length(start, (bytes.len() - start).min(2 * WINDOW_BYTES - 1));
    let windows = (0..bytes.len()).step_by(WINDOW_BYTES).map(window).collect();
    // SAFETY: each view was made of a value that is UTF-8, starts in the first half of its window and is no
    // longer than that, and `nulls` has as many rows.
    Ok(Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), windows, nulls) }))
}

/// The place of the first quote, backslash or control character from `start` on, or else the length of `bytes`.
#[inline]
pub fn json_string_stop(bytes: &[u8], mut start: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    while let Some(sixteen) = bytes.get(start..start + 16) {
        use std::arch::x86_64::*;
        // SAFETY: the load is of 16 bytes and needs no alignment, and every x86-64 has SSE2.
        let stops = unsafe {
            let text = _mm_loadu_si128(sixteen.as_ptr().cast());
            let is = |byte: u8| _mm_cmpeq_epi8(text, _mm_set1_epi8(byte as i8));
            let is_control = _mm_cmpeq_epi8(_mm_min_epu8(text, _mm_set1_epi8(0x1f)), text);
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(is(b'"'), is(b'\\')), is_control))
        };
        if stops != 0 {
            return start + stops.trailing_zeros() as usize;
        }
        start += 16;
    }
    while bytes.get(start).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)) {
        start += 1;
    }
    start
}
