//! The PLAIN encoding.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use lakebed_format::{Error, Result};

use super::truncated;
use crate::kernels;
use crate::vector::Mask;

pub(super) fn fixed<T, const N: usize>(
    page: &[u8],
    count: usize,
    from_bytes: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>> {
    Ok(page
        .as_chunks::<N>()
        .0
        .get(..count)
        .ok_or_else(truncated)?
        .iter()
        .map(|&bytes| from_bytes(bytes))
        .collect())
}

/// Views into the page, which is not copied.
#[expect(unsafe_code, reason = "the decoder")]
pub(super) fn strings(
    page: &Bytes,
    count: usize,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    if count > page.len() / 4 || page.len() > i32::MAX as usize {
        return Err(truncated());
    }
    let is_text = data_type == &DataType::Utf8View;
    let check_text = |bytes: &[u8]| match is_text && simdutf8::basic::from_utf8(bytes).is_err() {
        true => Err(Error::corrupt("a string is not UTF-8")),
        false => Ok(()),
    };
    let mut views = Vec::with_capacity(count);
    let (mut offset, mut unchecked) = (0, 0);
    for _ in 0..count {
        let (length, rest) = page[offset..].split_first_chunk::<4>().ok_or_else(truncated)?;
        let length = u32::from_le_bytes(*length);
        if length as usize > rest.len() {
            return Err(truncated());
        }
        // A length below 128 is four ASCII bytes, so such strings are checked together with their lengths.
        if length >= 128 {
            check_text(&page[unchecked..offset])?;
            unchecked = offset + 4;
        }
        views.push(kernels::view(&page[offset..], 0, offset as u32 + 4));
        offset += 4 + length as usize;
    }
    check_text(&page[unchecked..offset])?;
    if let Some(valid) = nulls.as_ref().map(|nulls| Mask::from_bits(nulls.inner())) {
        views = kernels::spread(&views, &valid.words, valid.rows, 0);
    }
    let (views, buffers) = (views.into(), [Buffer::from(page.clone())].into());
    // SAFETY: each view is empty or was made above from bytes within the one buffer, text was
    // checked to be UTF-8, and `spread` made as many views as `nulls` has rows.
    Ok(unsafe {
        if is_text {
            Arc::new(StringViewArray::new_unchecked(views, buffers, nulls))
        } else {
            Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls))
        }
    })
}
