//! Values as integers of the same order.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use lakebed_format::Result;
use lakebed_format::convert::{convert, native_values, normalize_floats};

use crate::expr::as_i64;
use crate::vector::{Vector, widen};

/// Whether every value of the type is an integer of at most 64 bits.
pub(crate) fn is_integer_like(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Int8 | Int16
            | Int32
            | Int64
            | Date32
            | Time64(_)
            | Timestamp(..)
            | Decimal64(..=18, _)
            | Decimal128(..=18, _)
    )
}

/// The values of an integer-like key. Those under NULLs mean nothing.
pub(crate) fn integers(key: &Vector) -> Result<ScalarBuffer<i64>> {
    let array = key.flat()?;
    Ok(as_i64(&array)
        .unwrap_or_else(|| native_values::<i128>(&array).iter().map(|&value| value as i64).collect()))
}

/// Turns the bits of a double into an integer of the same order, and back.
pub(crate) fn ordered_bits(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

pub(crate) fn ordered_floats(array: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    let doubles = normalize_floats(&convert(array, &DataType::Float64)?);
    Ok(native_values::<i64>(&doubles).iter().map(|&bits| ordered_bits(bits)).collect())
}

/// The first sixteen bytes of `key`, as a number of the same order.
#[inline]
pub(crate) fn prefix(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut bytes = [0; 16];
        bytes[..key.len()].copy_from_slice(key);
        bytes
    }))
}

/// An integer for each row that is less only where the row comes earlier in the order. Different values may tie.
pub(crate) fn coarse_order(key: &Vector, options: SortOptions) -> Result<Vec<i64>> {
    let array = key.flat()?;
    let words: ScalarBuffer<i64> = match (as_i64(&array), array.data_type()) {
        (Some(words), _) => words,
        (None, DataType::Float32 | DataType::Float64) => ordered_floats(&array)?,
        (None, DataType::Decimal128(..)) => {
            let clamped = |&value: &i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            native_values::<i128>(&array).iter().map(clamped).collect()
        }
        (None, DataType::Utf8View) => {
            array.as_string_view().bytes_iter().map(|text| (prefix(text) >> 64) as i64 ^ i64::MIN).collect()
        }
        _ => vec![0; array.len()].into(),
    };
    let flip = -i64::from(options.descending);
    let mut words: Vec<i64> = words.iter().map(|word| word ^ flip).collect();
    if let Some(nulls) = key.nulls() {
        (!nulls.inner())
            .set_indices()
            .for_each(|row| words[row] = if options.nulls_first { i64::MIN } else { i64::MAX });
    }
    Ok(words)
}

/// Gives the values of a column, and others of its type, integers that compare with those of the column as the
/// values do. The integers of NULL mean nothing.
pub(crate) enum Scale {
    Integers,
    Floats,
    /// The column's values as bytes, and its rows in their order.
    Ranks(RowConverter, Rows, Vec<u32>),
}

impl Scale {
    pub fn of(column: &Vector) -> Result<Self> {
        Ok(match column.values().data_type() {
            data_type if is_integer_like(data_type) => Self::Integers,
            DataType::Float32 | DataType::Float64 => Self::Floats,
            _ => {
                let array = normalize_floats(&column.array()?);
                let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
                let rows = converter.convert_columns(&[array])?;
                let mut order: Vec<u32> = (0..rows.num_rows() as u32).collect();
                order.sort_unstable_by_key(|&row| rows.row(row as usize));
                order.dedup_by_key(|row| rows.row(*row as usize));
                Self::Ranks(converter, rows, order)
            }
        })
    }

    pub fn measure(&self, values: &Vector) -> Result<ScalarBuffer<i64>> {
        match self {
            Self::Integers => integers(values),
            Self::Floats => ordered_floats(&values.flat()?),
            Self::Ranks(converter, known, order) => {
                let rows = converter.convert_columns(&[normalize_floats(&widen(values.flat()?))])?;
                // A value that the column lacks lies between its neighbours.
                let rank = |value| match order.binary_search_by_key(&value, |&row| known.row(row as usize)) {
                    Ok(place) => 2 * place as i64,
                    Err(place) => 2 * place as i64 - 1,
                };
                Ok(rows.iter().map(rank).collect())
            }
        }
    }
}
