//! Keys as bytes that compare as their values do. Widening a column's type leaves them as they are.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;

use crate::convert::native_values;
use crate::{Datum, Error, Field, Result, Type};

/// The first byte of the integer 0. One more byte of magnitude moves it by one, up or down.
const ZERO_TAG: u8 = 0x80;

/// A list of encoded keys.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// A key column, in the form that is quickest to read.
enum Values<'a> {
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Text(&'a arrow::array::StringViewArray),
    Uuid(&'a arrow::array::FixedSizeBinaryArray),
    Other(&'a ArrayRef),
}

impl Keys {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// What they occupy.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    /// One of them.
    #[inline]
    pub fn get(&self, place: usize) -> &[u8] {
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }

    pub(super) fn end(&self, place: usize) -> usize {
        self.ends[place]
    }

    /// Adds one.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.push_parts(&[], key);
    }

    /// Adds one that is given in two parts.
    #[inline]
    pub(super) fn push_parts(&mut self, prefix: &[u8], suffix: &[u8]) {
        append(&mut self.bytes, prefix);
        append(&mut self.bytes, suffix);
        self.ends.push(self.bytes.len());
    }

    /// Removes all.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// Adds the key of each row. `columns` are the Arrow forms of `fields`.
    pub fn extend(&mut self, fields: &[Field], columns: &[ArrayRef]) -> Result<()> {
        if let Some((field, _)) = fields.iter().zip(columns).find(|(_, column)| column.null_count() > 0) {
            return Err(Error::invalid(format!("column {}: NULL in the primary key", field.name)));
        }
        let values: Vec<Values<'_>> = columns
            .iter()
            .map(|column| match column.data_type() {
                DataType::Int32 | DataType::Date32 => Values::Int32(native_values(column)),
                DataType::Int64 | DataType::Timestamp(..) => Values::Int64(native_values(column)),
                DataType::Utf8View => Values::Text(column.as_string_view()),
                DataType::FixedSizeBinary(_) => Values::Uuid(column.as_fixed_size_binary()),
                _ => Values::Other(column),
            })
            .collect();
        for row in 0..columns.first().map_or(0, |column| column.len()) {
            for (place, values) in values.iter().enumerate() {
                let (is_last, out) = (place + 1 == columns.len(), &mut self.bytes);
                match values {
                    Values::Int32(values) => encode_integer(values[row].into(), out),
                    Values::Int64(values) => encode_integer(values[row].into(), out),
                    Values::Text(values) => encode_bytes(values.value(row).as_bytes(), is_last, out),
                    Values::Uuid(values) => encode_bytes(values.value(row), is_last, out),
                    Values::Other(values) => {
                        let value = Datum::from_array(values, row).ok_or_else(|| {
                            Error::unsupported(format!("a key of {}", fields[place].data_type))
                        })?;
                        encode_datum(&value, is_last, out);
                    }
                }
            }
            self.ends.push(self.bytes.len());
        }
        Ok(())
    }

    /// The places of the keys in their order; those of equal keys ascend.
    pub fn order(&self) -> Vec<u32> {
        let places = 0..self.count() as u32;
        if (1..self.count()).all(|place| self.get(place - 1) <= self.get(place)) {
            return places.collect();
        }
        // Twelve bytes after the common prefix nearly always decide, and fit a word with the place.
        let first = self.get(0);
        let shared = (1..self.count()).fold(first.len(), |shared, place| {
            first[..shared].iter().zip(self.get(place)).take_while(|(a, b)| a == b).count()
        });
        let word = |place: u32| {
            let rest = &self.get(place as usize)[shared..];
            let (high, low) = (head_of(rest), head_of(rest.get(8..).unwrap_or_default()));
            u128::from(high) << 64 | u128::from(low >> 32 << 32 | u64::from(place))
        };
        let mut words: Vec<u128> = places.map(word).collect();
        words.sort_unstable();
        for tied in words.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tied| tied.len() > 1) {
            tied.sort_by_key(|&word| self.get(word as u32 as usize));
        }
        words.into_iter().map(|word| word as u32).collect()
    }
}

/// Keys are mostly short, for which a call of `memcpy` costs more than two copies of a fixed length that overlap.
#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(out: &mut Vec<u8>, bytes: &[u8]) {
        let end = out.len() + bytes.len();
        out.extend_from_slice(&bytes[..N]);
        out.truncate(end - N);
        out.extend_from_slice(&bytes[bytes.len() - N..][..N]);
    }
    match bytes.len() {
        0 => {}
        1 => out.push(bytes[0]),
        2..4 => both_ends::<2>(out, bytes),
        4..8 => both_ends::<4>(out, bytes),
        8..16 => both_ends::<8>(out, bytes),
        16..=32 => both_ends::<16>(out, bytes),
        _ => out.extend_from_slice(bytes),
    }
}

/// The first eight bytes of `key`, as a number of the same order.
#[inline]
pub(super) fn head_of(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => key.iter().rfold(0, |head, &byte| head >> 8 | u64::from(byte) << 56),
    }
}

/// Appends one column of a key.
pub fn encode_datum(value: &Datum, is_last: bool, out: &mut Vec<u8>) {
    match value {
        Datum::Int(value) => encode_integer(*value, out),
        Datum::Float(value) => {
            let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits();
            out.extend(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }.to_be_bytes());
        }
        Datum::Bytes(value) => encode_bytes(value, is_last, out),
    }
}

#[inline]
fn encode_integer(value: i128, out: &mut Vec<u8>) {
    let length = 16 - (if value < 0 { !value } else { value }).leading_zeros() as usize / 8;
    out.push(if value < 0 { ZERO_TAG - 1 - length as u8 } else { ZERO_TAG + length as u8 });
    out.extend(value.unbounded_shl(8 * (16 - length) as u32).to_be_bytes());
    out.truncate(out.len() - 16 + length);
}

fn encode_bytes(value: &[u8], is_last: bool, out: &mut Vec<u8>) {
    if is_last {
        return append(out, value);
    }
    for part in value.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(part);
        out.extend(part.ends_with(&[0]).then_some(0xff));
    }
    out.extend([0, 0]);
}

/// The values of `fields` in a key, as far as it is well-formed.
pub fn decode_key(fields: &[Field], mut key: &[u8]) -> Vec<Datum> {
    let value = |(place, field): (usize, &Field)| match &field.data_type {
        Type::Float | Type::Double => {
            let bits = u64::from_be_bytes(key.split_off(..8)?.try_into().ok()?);
            Some(Datum::float(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })))
        }
        other if other.is_text() || matches!(other, Type::Binary | Type::Uuid) => {
            let mut bytes = Vec::new();
            while let Some(&byte) = key.split_off_first() {
                if byte == 0 && place + 1 < fields.len() && key.split_off_first() != Some(&0xff) {
                    break;
                }
                bytes.push(byte);
            }
            Some(Datum::bytes(bytes))
        }
        _ => {
            let tag = *key.split_off_first()?;
            let (sign, length) = if tag < ZERO_TAG { (-1, ZERO_TAG - 1 - tag) } else { (0, tag - ZERO_TAG) };
            let digits = key.split_off(..length.into())?;
            Some(Datum::Int(digits.iter().fold(sign, |value: i128, &byte| value << 8 | i128::from(byte))))
        }
    };
    fields.iter().enumerate().map_while(value).collect()
}
