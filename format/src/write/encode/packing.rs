//! Parquet's bit packing, its hybrid of runs and packing, and its delta encoding.

/// Values are judged in groups of this many: a group is part of a run, or is packed.
const GROUP: usize = 32;
/// Long miniblocks unpack in long loops. DuckDB writes this length too.
const MINIBLOCK: usize = 256;
const MINIBLOCKS: usize = 4;

pub(super) fn bit_width(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn write_zigzag(value: i64, out: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Packs `values`, least significant bit first, padded with zeros to `slots` values.
fn pack<T: Copy + Into<u64>>(values: &[T], slots: usize, width: u32, out: &mut Vec<u8>) {
    let end = out.len() + slots * width as usize / 8;
    out.reserve(end + 16 - out.len());
    let (eights, values) = if width <= 16 { values.as_chunks::<8>() } else { (&[][..], values) };
    // Eight values fill whole bytes, so that no branch asks whether a word is full.
    for eight in eights {
        let half = |values: &[T]| values.iter().rev().fold(0, |word, &value| word << width | value.into());
        let (bits, start) =
            (u128::from(half(&eight[..4])) | u128::from(half(&eight[4..])) << (4 * width), out.len());
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(start + width as usize);
    }
    let (mut word, mut filled) = (0u64, 0);
    for value in values.iter().map(|&value| value.into()) {
        word |= value << filled;
        filled += width;
        if filled >= 64 {
            out.extend_from_slice(&word.to_le_bytes());
            filled -= 64;
            word = value.unbounded_shr(width - filled);
        }
    }
    out.extend_from_slice(&word.to_le_bytes());
    out.resize(end, 0);
}

/// The RLE/bit-packing hybrid.
pub(super) fn write_hybrid(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let is_run =
        |group: &[u32], value: u32| group.iter().fold(0, |differs, other| differs | (other ^ value)) == 0;
    let mut rest = values;
    while let Some(&first) = rest.first() {
        let repeated: usize =
            rest.chunks(GROUP).take_while(|group| is_run(group, first)).map(<[u32]>::len).sum();
        let packed =
            || rest.chunks(GROUP).take_while(|group| !is_run(group, group[0])).map(<[u32]>::len).sum();
        let length = if repeated > 0 { repeated } else { packed() };
        if repeated > 0 {
            write_varint((length as u64) << 1, out);
            out.extend_from_slice(&first.to_le_bytes()[..width.div_ceil(8) as usize]);
        } else {
            write_varint((length.div_ceil(8) as u64) << 1 | 1, out);
            pack(&rest[..length], length.next_multiple_of(8), width, out);
        }
        rest = &rest[length..];
    }
}

/// The values of a page in the encoding RLE_DICTIONARY.
pub(super) fn write_codes(codes: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = code_width(entries);
    out.push(width as u8);
    write_hybrid(codes, width, out);
}

/// The least and the greatest. As signed numbers, which any SIMD compares, codes have the same order.
pub(super) fn code_bounds(codes: &[u32]) -> Option<[usize; 2]> {
    let widen =
        |(least, greatest): (i32, i32), &code: &u32| (least.min(code as i32), greatest.max(code as i32));
    let (least, greatest) = codes.iter().fold((i32::MAX, 0), widen);
    (!codes.is_empty()).then_some([least as usize, greatest as usize])
}

/// Never 0, which not every reader takes.
pub(super) fn code_width(entries: usize) -> u32 {
    bit_width(entries.saturating_sub(1) as u64).max(1)
}

/// DELTA_BINARY_PACKED. The deltas of a 32-bit column wrap at 32 bits.
pub(super) fn write_deltas(values: &[i64], is_32_bit: bool, out: &mut Vec<u8>) {
    for header in [MINIBLOCK * MINIBLOCKS, MINIBLOCKS, values.len()] {
        write_varint(header as u64, out);
    }
    write_zigzag(values.first().copied().unwrap_or(0), out);
    let delta = |pair: &[i64]| {
        if is_32_bit {
            (pair[1] as i32).wrapping_sub(pair[0] as i32).into()
        } else {
            pair[1].wrapping_sub(pair[0])
        }
    };
    let deltas: Vec<i64> = values.windows(2).map(delta).collect();
    for block in deltas.chunks(MINIBLOCK * MINIBLOCKS) {
        let least = block.iter().copied().min().unwrap_or(0);
        let offsets: Vec<u64> = block.iter().map(|delta| delta.wrapping_sub(least) as u64).collect();
        let mut widths = [0u8; MINIBLOCKS];
        for (width, miniblock) in widths.iter_mut().zip(offsets.chunks(MINIBLOCK)) {
            *width = bit_width(miniblock.iter().fold(0, |bits, offset| bits | offset)) as u8;
        }
        write_zigzag(least, out);
        out.extend_from_slice(&widths);
        offsets
            .chunks(MINIBLOCK)
            .zip(widths)
            .for_each(|(miniblock, width)| pack(miniblock, MINIBLOCK, width.into(), out));
    }
}
