//! The RLE/bit-packing hybrid, and DELTA_BINARY_PACKED.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use lakebed_format::{Error, Result};

use super::truncated;
use crate::kernels::{self, Isa};
use crate::vector::Mask;

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or_else(truncated)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::corrupt("a number in a page is too long"))
}

fn zigzag(bytes: &mut &[u8]) -> Result<i64> {
    varint(bytes).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

/// Steps over `slots` packed values, and returns the bytes from their start on. The last run of a
/// page may be cut short after the `needed` ones.
fn packed_bytes<'a>(bytes: &mut &'a [u8], width: usize, slots: usize, needed: usize) -> Result<&'a [u8]> {
    let start = *bytes;
    *bytes = start.get(slots.saturating_mul(width) / 8..).unwrap_or_default();
    if start.len() < (needed * width).div_ceil(8) { Err(truncated()) } else { Ok(start) }
}

enum Run<'a> {
    Repeated(u32),
    Packed(&'a [u8]),
}

/// The next run and its length, which is at most `wanted`.
fn next_run<'a>(bytes: &mut &'a [u8], width: usize, wanted: usize) -> Result<(Run<'a>, usize)> {
    let header = varint(bytes)?;
    let length = (header >> 1) as usize;
    if header & 1 == 0 {
        let value = bytes.split_off(..width.div_ceil(8)).ok_or_else(truncated)?;
        return Ok((
            Run::Repeated(value.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))),
            length.min(wanted),
        ));
    }
    let slots = length.saturating_mul(8);
    Ok((Run::Packed(packed_bytes(bytes, width, slots, slots.min(wanted))?), slots.min(wanted)))
}

pub(super) fn hybrid(mut bytes: &[u8], width: usize, count: usize) -> Result<Vec<u32>> {
    if width > 32 {
        return Err(Error::corrupt(format!("codes claim {width} bits")));
    }
    let mut values = Vec::with_capacity(count);
    while values.len() < count {
        match next_run(&mut bytes, width, count - values.len())? {
            (Run::Repeated(value), length) => values.resize(values.len() + length, value),
            (Run::Packed(packed), length) => kernels::unpack(Isa::best(), packed, width, length, &mut values),
        }
    }
    Ok(values)
}

/// The bits that a level takes if the greatest is `max_level`.
pub(super) fn level_width(max_level: u32) -> usize {
    (u32::BITS - max_level.leading_zeros()) as usize
}

/// Which of `levels` are the greatest; none if all are.
pub(super) fn defined(levels: &ScalarBuffer<u32>, max_level: u32) -> Option<NullBuffer> {
    let words =
        kernels::between_32(Isa::best(), levels.inner().typed_data(), max_level as i32, max_level as i32);
    Some(NullBuffer::new(Mask { words, rows: levels.len() }.into_bits()))
        .filter(|nulls| nulls.null_count() > 0)
}

/// Which rows have a value, by their definition levels; none if all have.
pub(super) fn validity(mut bytes: &[u8], rows: usize, max_level: u32) -> Result<Option<NullBuffer>> {
    if max_level != 1 {
        return Ok(match max_level {
            0 => None,
            _ => defined(&hybrid(bytes, level_width(max_level), rows)?.into(), max_level),
        });
    }
    let mut bits = BooleanBufferBuilder::new(rows);
    while bits.len() < rows {
        match next_run(&mut bytes, 1, rows - bits.len())? {
            (Run::Repeated(1), length) if length == rows => return Ok(None),
            (Run::Repeated(level), length) => bits.append_n(length, level != 0),
            (Run::Packed(packed), length) => bits.append_packed_range(0..length, packed),
        }
    }
    Ok(Some(NullBuffer::new(bits.finish())).filter(|nulls| nulls.null_count() > 0))
}

/// The integers of a delta page. Sums wrap, so those of a 32-bit column are right in their low half.
pub(super) trait Integer: Copy + Into<i64> {
    fn low_bits(value: i64) -> Self;
    fn accumulate(offsets: &[u32], width: usize, step: i64, values: &mut Vec<Self>);
}

impl Integer for i32 {
    fn low_bits(value: i64) -> Self {
        value as i32
    }

    fn accumulate(offsets: &[u32], _: usize, step: i64, values: &mut Vec<Self>) {
        kernels::accumulate_32(Isa::best(), offsets, step as i32, values);
    }
}

impl Integer for i64 {
    fn low_bits(value: i64) -> Self {
        value
    }

    fn accumulate(offsets: &[u32], width: usize, step: i64, values: &mut Vec<Self>) {
        kernels::accumulate_64(Isa::best(), offsets, width, step, values);
    }
}

pub(super) fn deltas<T: Integer>(mut bytes: &[u8], count: usize) -> Result<Vec<T>> {
    let (block, miniblocks, total) =
        (varint(&mut bytes)? as usize, varint(&mut bytes)? as usize, varint(&mut bytes)? as usize);
    let slots = block.checked_div(miniblocks).unwrap_or(0);
    if slots == 0 || slots % 8 != 0 || total < count {
        return Err(Error::corrupt("the header of a delta page is malformed"));
    }
    let mut values = Vec::with_capacity(count);
    values.push(T::low_bits(zigzag(&mut bytes)?));
    let mut offsets = Vec::new();
    while values.len() < count {
        let least = zigzag(&mut bytes)?;
        for &width in bytes.split_off(..miniblocks).ok_or_else(truncated)? {
            let (width, length) = (usize::from(width), slots.min(count - values.len()));
            if length == 0 {
                break;
            }
            let packed = packed_bytes(&mut bytes, width, slots, length)?;
            match width {
                0..=32 => {
                    offsets.clear();
                    kernels::unpack(Isa::best(), packed, width, length, &mut offsets);
                    T::accumulate(&offsets, width, least, &mut values);
                }
                33..=64 => accumulate_wide(packed, width, length, least, &mut values),
                _ => return Err(Error::corrupt(format!("deltas claim {width} bits"))),
            }
        }
    }
    Ok(values)
}

/// It stands alone, and its closure owns the sum, so that the sum stays in a register.
#[inline(never)]
fn accumulate_wide<T: Integer>(packed: &[u8], width: usize, length: usize, step: i64, values: &mut Vec<T>) {
    let mut sum: i64 = values.last().map_or(0, |&last| last.into());
    values.extend((0..length).map(move |index| {
        sum = sum.wrapping_add(step.wrapping_add(kernels::unpack_one(packed, width, index) as i64));
        T::low_bits(sum)
    }));
}
