//! Conversions between numbers. Halves round away from zero.

use arrow::array::{Array, ArrayRef, AsArray};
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
        (A::Float64, &A::Decimal128(precision, places @ 0..=18)) => {
            let (doubles, limit) = (array.as_primitive::<Float64Type>(), 10f64.powi(precision.into()));
            let power = 10f64.powi(places.into());
            // The product is off by far less than a thousandth, so only one near a half may round the wrong way.
            let rounded = |value: f64| {
                let (scaled, nearest) = (value * power, (value * power).round());
                (nearest.abs() < limit.min(1e11) && (scaled - nearest).abs() < 0.499)
                    .then_some(i128::from(nearest as i64))
            };
            let clear = doubles.unary_opt::<_, Decimal128Type>(rounded).with_data_type(to.clone());
            if clear.null_count() == doubles.null_count() {
                return Ok(shared(clear));
            }
            let is_clear = arrow::compute::is_not_null(&clear)?;
            let others = by_digits(&arrow::compute::nullif(array, &is_clear)?, to)?;
            Ok(arrow::compute::kernels::zip::zip(&is_clear, &clear, &others)?)
        }
        (from, _) if from.is_floating() && to.is_decimal() => by_digits(array, to),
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

/// Floats as decimals. The shortest digits that name a float are the number that its writer meant.
fn by_digits(floats: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let doubles = arrow_cast(&arrow_cast(floats, &DataType::Utf8)?, &DataType::Float64)?;
    let digits = doubles.as_primitive::<Float64Type>().iter().map(|value| value.map(|v| v.to_string()));
    arrow_cast(&shared(digits.collect::<arrow::array::StringArray>()), to)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_become_the_decimals_that_their_digits_do() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let double = |_| {
            Some((rng.i64(..) >> rng.u32(..64)) as f64 / 10f64.powi(rng.i32(0..12)))
                .filter(|_| rng.u8(..9) > 0)
        };
        let doubles = (0..20_000).map(double).chain([f64::NAN, f64::INFINITY, 1.005, 99.995].map(Some));
        let doubles = shared(doubles.collect::<arrow::array::Float64Array>());
        for to in [(4, 2), (12, 0), (18, 3), (38, 9)]
            .map(|(precision, places)| DataType::Decimal128(precision, places))
        {
            assert_eq!(&convert(&doubles, &to).unwrap(), &by_digits(&doubles, &to).unwrap());
        }
    }
}
