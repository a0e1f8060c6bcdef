//! How a value changes its type. It is exact, or rounds extra places, or is an error that shows
//! the value: nothing wraps, and nothing turns into NULL.

mod conform;
mod datum;
mod exact;
mod nested;
mod number;
mod text;
mod time;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;

pub use conform::{Conformer, check_assignable, with_defaults};
pub use exact::{check_nothing_lost, is_rounding_error, rounded_type};
pub use nested::parts_of;
pub use number::normalize_floats;
pub use text::value_text;
pub use time::ticks_per_second;

use crate::{Error, Result, Type};

/// Converts every value of `array`, or fails on the first that `to` cannot hold.
pub fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let converted = convert_or_null(array, to)?;
    if converted.logical_null_count() > array.logical_null_count() {
        let (before, after) = (array.logical_nulls(), converted.logical_nulls());
        let is_null =
            |nulls: &Option<arrow::buffer::NullBuffer>, row| nulls.as_ref().is_some_and(|n| n.is_null(row));
        if let Some(row) = (0..array.len()).find(|&row| is_null(&after, row) && !is_null(&before, row)) {
            let (value, to_name) = (value_text(array, row), Type::describe(to));
            return Err(Error::invalid(if array.data_type().is_numeric() && to.is_numeric() {
                format!("overflow: {value} is out of range for {to_name}")
            } else if matches!(array.data_type(), DataType::Duration(_)) && to.is_numeric() {
                format!("cannot convert the duration {value} to whole microseconds in {to_name}")
            } else {
                format!("cannot convert {value} to {to_name}")
            }));
        }
    }
    Ok(converted)
}

/// Like [`convert`], but a value that `to` cannot hold becomes NULL.
pub fn convert_or_null(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType as A;
    let from = array.data_type();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (A::Null, _) => Ok(new_null_array(to, array.len())),
        (A::Dictionary(_, values), _) => convert_or_null(&arrow_cast(array, values)?, to),
        (A::RunEndEncoded(_, values), _) => convert_or_null(&arrow_cast(array, values.data_type())?, to),
        (_, A::List(_) | A::Map(..) | A::Struct(_)) => nested::convert(array, to),
        (A::Duration(unit), _) if to.is_numeric() => convert_or_null(&time::microseconds(array, *unit)?, to),
        _ if to.is_string() => arrow_cast(&text::to_text(array)?, to),
        _ if from.is_string() => text::from_text(array, to),
        _ if from.is_numeric() && to.is_numeric() => number::convert(array, to),
        _ if from.is_temporal() && to.is_temporal() => time::convert(array, to),
        (A::BinaryView, A::FixedSizeBinary(_)) | (A::FixedSizeBinary(_), A::BinaryView) => {
            arrow_cast(&arrow_cast(array, &A::LargeBinary)?, to)
        }
        _ => arrow_cast(array, to),
    }
}

/// The same bits under another type of the same layout.
pub fn relabel(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}

/// The values of an array whose type is stored as `T`, whatever it means.
pub fn native_values<T: ArrowNativeType>(array: &dyn Array) -> arrow::buffer::ScalarBuffer<T> {
    let data = array.to_data();
    arrow::buffer::ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn arrow_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if !arrow::compute::can_cast_types(array.data_type(), to) {
        return Err(mismatch(array.data_type(), to));
    }
    Ok(cast_with_options(array, to, &CastOptions::default())?)
}

fn mismatch(from: &DataType, to: &DataType) -> Error {
    Error::invalid(format!("cannot convert {} to {}", Type::describe(from), Type::describe(to)))
}

fn shared(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}
