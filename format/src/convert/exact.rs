//! The conversions that would change a value: SQL may ask for them, but rows that are loaded never get them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, TimeUnit};

use super::nested::{field_sources, parts_of, visible_elements};
use super::{arrow_cast, convert_or_null, normalize_floats, value_text};
use crate::{Error, Result, Type};

/// What a value of the flat type `from` may lose on its way into `to`.
fn what_is_lost(from: &DataType, to: &DataType) -> Option<&'static str> {
    use DataType::{Date32, Decimal32, Decimal64, Decimal128, Decimal256, Time64, Timestamp};
    use TimeUnit::{Microsecond, Nanosecond};
    match (from, to) {
        (Timestamp(Nanosecond, _), Timestamp(Microsecond, _)) | (Time64(Nanosecond), Time64(Microsecond)) => {
            Some("nanoseconds")
        }
        (Timestamp(..), Date32) => Some("time of day"),
        _ if (from.is_floating() || from.is_decimal()) && to.is_integer() => Some("fraction"),
        (
            Decimal32(_, given) | Decimal64(_, given) | Decimal128(_, given) | Decimal256(_, given),
            Decimal128(_, kept),
        ) => (given > kept).then_some("last digits"),
        (_, Decimal128(..)) if from.is_floating() => Some("last digits"),
        _ if from.is_string() => what_is_lost(&finer_type(to)?, to),
        _ => None,
    }
}

/// The type in which text keeps what `to` has no room for.
fn finer_type(to: &DataType) -> Option<DataType> {
    match to {
        DataType::Date32 => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
        DataType::Timestamp(_, zone) => Some(DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())),
        _ => (to.is_integer() || to.is_decimal()).then_some(DataType::Float64),
    }
}

/// Whether `rounded` differs from `value` by no more than the error of a few operations on doubles, as
/// 0.3 does from `0.1 + 0.2`.
pub fn is_rounding_error(value: f64, rounded: f64) -> bool {
    (value - rounded).abs() <= 4.0 * f64::EPSILON * value.abs()
}

fn element_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType as A;
    match data_type {
        A::List(element)
        | A::LargeList(element)
        | A::FixedSizeList(element, _)
        | A::ListView(element)
        | A::LargeListView(element) => Some(element),
        _ => None,
    }
}

/// `from`, with the type that `to` has in every part that would lose something there. A cast to it rounds.
pub fn rounded_type(from: &DataType, to: &DataType) -> DataType {
    use DataType as A;
    let part = |from: &FieldRef, to: &FieldRef| {
        Arc::new(Field::clone(from).with_data_type(rounded_type(from.data_type(), to.data_type())))
    };
    let unless_same = |rounded: DataType, is_same: bool| if is_same { from.clone() } else { rounded };
    match (from, to) {
        (A::Dictionary(_, values), _) => {
            let rounded = rounded_type(values, to);
            unless_same(rounded.clone(), rounded == **values)
        }
        (A::RunEndEncoded(_, values), _) => {
            let rounded = rounded_type(values.data_type(), to);
            unless_same(rounded.clone(), rounded == *values.data_type())
        }
        (_, A::List(wanted)) if let Some(given) = element_of(from) => {
            let rounded = part(given, wanted);
            unless_same(A::List(rounded.clone()), rounded == *given)
        }
        (A::Map(given, is_sorted), A::Map(wanted, _)) => match (given.data_type(), wanted.data_type()) {
            (A::Struct(given_parts), A::Struct(wanted_parts)) => {
                let parts = given_parts.iter().zip(wanted_parts).map(|(given, wanted)| part(given, wanted));
                A::Map(Arc::new(Field::clone(given).with_data_type(A::Struct(parts.collect()))), *is_sorted)
            }
            _ => from.clone(),
        },
        (A::Struct(given), A::Struct(wanted)) => {
            let sources = field_sources(given, wanted);
            let rounded = |(position, field): (usize, &FieldRef)| {
                let target = sources.iter().position(|source| *source == Some(position));
                target.map_or_else(|| field.clone(), |target| part(field, &wanted[target]))
            };
            A::Struct(given.iter().enumerate().map(rounded).collect())
        }
        _ if what_is_lost(from, to).is_some() => to.clone(),
        _ => from.clone(),
    }
}

/// Refuses a value whose last digits, time of day or nanoseconds `to` has no room for, at any depth.
pub fn check_nothing_lost(column: &ArrayRef, to: &DataType) -> Result<()> {
    use DataType as A;
    let from = column.data_type();
    if from == to || rounded_type(from, to) == *from {
        return Ok(());
    }
    match (from, to) {
        (A::Dictionary(_, values), _) => check_nothing_lost(&arrow_cast(column, values)?, to),
        (A::RunEndEncoded(_, values), _) => check_nothing_lost(&arrow_cast(column, values.data_type())?, to),
        (_, A::List(wanted)) if let Some(given) = element_of(from) => {
            let lists = visible_elements(&arrow_cast(column, &A::List(given.clone()))?)?;
            check_nothing_lost(lists.as_list::<i32>().values(), wanted.data_type())
        }
        (A::Map(..), A::Map(entries, _)) => {
            let A::Struct(wanted) = entries.data_type() else { return Ok(()) };
            let maps = visible_elements(column)?;
            let mut parts = maps.as_map().entries().columns().iter().zip(wanted);
            parts.try_for_each(|(part, wanted)| check_nothing_lost(part, wanted.data_type()))
        }
        (A::Struct(given), A::Struct(wanted)) => {
            let parts = parts_of(column.as_struct())?;
            wanted.iter().zip(field_sources(given, wanted)).try_for_each(|(field, source)| {
                source.map_or(Ok(()), |source| check_nothing_lost(&parts[source], field.data_type()))
            })
        }
        _ => check_flat(column, to),
    }
}

fn check_flat(column: &ArrayRef, to: &DataType) -> Result<()> {
    let from = column.data_type();
    if let Some(finer) = finer_type(to).filter(|_| from.is_string()) {
        return check_flat(&convert_or_null(column, &finer)?, to);
    }
    // The way back must not pass through another time zone, where an hour may be missing or doubled.
    let narrow = match (from, to) {
        (DataType::Timestamp(_, zone), DataType::Timestamp(unit, _)) => {
            DataType::Timestamp(*unit, zone.clone())
        }
        _ => to.clone(),
    };
    let again = convert_or_null(&convert_or_null(column, &narrow)?, from)?;
    // A value that does not fit at all is refused by the conversion itself.
    let differs = arrow::compute::kernels::cmp::neq(&normalize_floats(column), &normalize_floats(&again))?;
    let doubles = column.as_primitive_opt::<Float64Type>().zip(again.as_primitive_opt::<Float64Type>());
    let is_lost = |row: &usize| {
        let is_noise =
            doubles.is_some_and(|(given, kept)| is_rounding_error(given.value(*row), kept.value(*row)));
        differs.is_valid(*row) && !(is_noise && to.is_decimal())
    };
    match (differs.values().set_indices().find(is_lost), what_is_lost(from, to)) {
        (Some(row), Some(lost)) => Err(Error::invalid(format!(
            "{} would lose the {lost} of {}",
            Type::describe(to),
            value_text(column, row)
        ))),
        _ => Ok(()),
    }
}
