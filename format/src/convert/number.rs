//! Conversions between numbers. Halves round away from zero.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::*;

use super::{arrow_cast, shared};
use crate::Result;

pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType as A;
    match (array.data_type(), to) {
        (from, _) if from.is_floating() && to.is_integer() => {
            let doubles = arrow_cast(array, &A::Float64)?;
            arrow_cast(&shared(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round)), to)
        }
        // The shortest digits that name a float are the number that its writer meant.
        (from, _) if from.is_floating() && to.is_decimal() => {
            let doubles = arrow_cast(&arrow_cast(array, &A::Utf8)?, &A::Float64)?;
            let digits =
                doubles.as_primitive::<Float64Type>().iter().map(|value| value.map(|v| v.to_string()));
            arrow_cast(&shared(digits.collect::<arrow::array::StringArray>()), to)
        }
        (from, _) if from.is_decimal() && to.is_integer() => {
            arrow_cast(&arrow_cast(array, &A::Decimal128(38, 0))?, to)
        }
        (A::Decimal128(_, scale @ 0..), A::Float64) => {
            let power = 10f64.powi(i32::from(*scale));
            let nearest = |value: i128| {
                // One division rounds correctly while both of its operands are exact.
                if value.unsigned_abs() < 1 << 53 && *scale <= 22 {
                    value as i64 as f64 / power
                } else {
                    format!("{value}e-{scale}").parse().unwrap_or(f64::NAN)
                }
            };
            Ok(shared(array.as_primitive::<Decimal128Type>().unary::<_, Float64Type>(nearest)))
        }
        (A::Float64, A::Float32) => {
            let narrow =
                |value: f64| Some(value as f32).filter(|narrow| narrow.is_finite() || !value.is_finite());
            Ok(shared(array.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(narrow)))
        }
        _ => arrow_cast(array, to),
    }
}

/// Gives every NaN and every zero the same bits, so that Arrow's total order is SQL's.
pub fn normalize_floats(array: &ArrayRef) -> ArrayRef {
    let children_normalized = || {
        let data = array.to_data();
        let normalized = |child: &arrow::array::ArrayData| {
            normalize_floats(&arrow::array::make_array(child.clone())).to_data()
        };
        let children = data.child_data().iter().map(normalized).collect();
        data.into_builder()
            .child_data(children)
            .build()
            .map_or_else(|_| array.clone(), arrow::array::make_array)
    };
    match array.data_type() {
        DataType::Float32 => {
            let normal = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            shared(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(normal))
        }
        DataType::Float64 => {
            let normal = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            shared(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))
        }
        nested if nested.is_nested() => children_normalized(),
        _ => array.clone(),
    }
}
