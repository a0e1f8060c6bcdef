//! Comparisons. NaN equals itself and is the greatest, and -0.0 equals 0.0.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Datum, Scalar, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;
use lakebed_format::convert::{native_values, normalize_floats};
use lakebed_format::{Comparison, Error, Result};

use crate::kernels::{self, Isa};
use crate::vector::{Mask, Vector, widen};

pub(super) fn compare(comparison: Comparison, left: &Vector, right: &Vector) -> Result<Vector> {
    match (left, right) {
        (_, Vector::Constant(value, _)) if !value.data_type().is_nested() => {
            let value = Scalar::new(normalize_floats(value));
            left.map(|values| {
                flat(
                    comparison,
                    &normalize_floats(&widen(values.clone())),
                    &Scalar::new(widen(value.clone().into_inner())),
                )
            })
        }
        (Vector::Constant(value, _), _) if !value.data_type().is_nested() => {
            compare(comparison.mirrored(), right, left)
        }
        _ => {
            let (mut a, mut b) = (normalize_floats(&left.flat()?), normalize_floats(&right.flat()?));
            if a.data_type() != b.data_type() {
                (a, b) = (widen(a), widen(b));
            }
            if a.data_type().is_nested() { nested(comparison, &a, &b) } else { flat(comparison, &a, &b) }
                .map(Vector::Flat)
        }
    }
}

fn flat(comparison: Comparison, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef> {
    Ok(Arc::new(match comparison {
        Comparison::Equal => cmp::eq(left, right),
        Comparison::NotEqual => cmp::neq(left, right),
        Comparison::Less => cmp::lt(left, right),
        Comparison::LessOrEqual => cmp::lt_eq(left, right),
        Comparison::Greater => cmp::gt(left, right),
        Comparison::GreaterOrEqual => cmp::gt_eq(left, right),
    }?))
}

fn nested(comparison: Comparison, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
    let order = make_comparator(left, right, SortOptions { descending: false, nulls_first: false })?;
    let bits = BooleanBuffer::collect_bool(left.len(), |row| comparison.holds(order(row, row)));
    Ok(Arc::new(BooleanArray::new(bits, NullBuffer::union(left.nulls(), right.nulls()))))
}

/// Whether each stored integer lies in `low..=high`.
pub(super) fn between(array: &ArrayRef, low: i128, high: i128) -> Result<ArrayRef> {
    fn each<T: arrow::datatypes::ArrowNativeType + Into<i128>>(
        array: &ArrayRef,
        low: i128,
        high: i128,
    ) -> BooleanBuffer {
        let values = native_values::<T>(array);
        BooleanBuffer::collect_bool(values.len(), |row| (low..=high).contains(&values[row].into()))
    }
    let (isa, rows) = (Isa::best(), array.len());
    let bits = match array.data_type().primitive_width() {
        Some(1) => each::<i8>(array, low, high),
        Some(2) => each::<i16>(array, low, high),
        Some(4) => {
            let (low, high) = i32::try_from(low.max(i32::MIN.into()))
                .ok()
                .zip(i32::try_from(high.min(i32::MAX.into())).ok())
                .unwrap_or((1, 0));
            Mask { words: kernels::between_32(isa, &native_values(array), low, high), rows }.into_bits()
        }
        Some(8) => {
            let (low, high) = i64::try_from(low.max(i64::MIN.into()))
                .ok()
                .zip(i64::try_from(high.min(i64::MAX.into())).ok())
                .unwrap_or((1, 0));
            Mask { words: kernels::between_64(isa, &native_values(array), low, high), rows }.into_bits()
        }
        Some(16) => each::<i128>(array, low, high),
        _ => return Err(Error::invalid(format!("cannot compare {} with a number", array.data_type()))),
    };
    Ok(Arc::new(BooleanArray::new(bits, array.nulls().cloned())))
}
