//! Conversions between dates, times and timestamps. Coarser units round down.

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};

use super::{arrow_cast, relabel, shared};
use crate::Result;
use crate::zone::Zone;

/// How many of `unit` make a second.
pub fn ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

pub(super) fn ticks(array: &ArrayRef) -> Result<Int64Array> {
    Ok(arrow_cast(array, &DataType::Int64)?.as_primitive().clone())
}

/// Durations as numbers, which are microseconds whatever their unit was. One that has no such number is NULL.
pub(super) fn microseconds(durations: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let micros = |ticks: i64| match unit {
        TimeUnit::Nanosecond => (ticks % 1000 == 0).then_some(ticks / 1000),
        _ => ticks.checked_mul(1_000_000 / ticks_per_second(unit)),
    };
    Ok(shared(ticks(durations)?.unary_opt::<_, Int64Type>(micros)))
}

/// The units in a day, and the zone if the type is an instant.
fn scale(data_type: &DataType) -> Option<(i64, Option<&str>)> {
    match data_type {
        DataType::Date32 => Some((1, None)),
        DataType::Date64 => Some((86_400_000, None)),
        DataType::Timestamp(unit, zone) => Some((86_400 * ticks_per_second(*unit), zone.as_deref())),
        _ => None,
    }
}

pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if let (DataType::Interval(_), DataType::Duration(unit)) = (array.data_type(), to) {
        // As in other databases, a day is 24 hours here and a month 30 days.
        let intervals = arrow_cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        let length = |span: IntervalMonthDayNano| {
            let nanos = (i128::from(span.months) * 30 + i128::from(span.days)) * 86_400_000_000_000
                + i128::from(span.nanoseconds);
            i64::try_from(nanos.div_euclid((1_000_000_000 / ticks_per_second(*unit)).into())).ok()
        };
        return relabel(
            &intervals.as_primitive::<IntervalMonthDayNanoType>().unary_opt::<_, Int64Type>(length),
            to,
        );
    }
    match (array.data_type(), to) {
        (DataType::Duration(unit), DataType::Interval(IntervalUnit::MonthDayNano)) => {
            return intervals(array, *unit);
        }
        (DataType::Timestamp(unit, Some(_)), DataType::Time32(_) | DataType::Time64(_)) => {
            return arrow_cast(&convert(array, &DataType::Timestamp(*unit, None))?, to);
        }
        _ => {}
    }
    let (Some((from_day, from_zone)), Some((to_day, to_zone))) = (scale(array.data_type()), scale(to)) else {
        return arrow_cast(array, to);
    };
    let mut values = ticks(array)?;
    if let (Some(zone), None) = (from_zone, to_zone) {
        let zone = Zone::named(zone)?;
        values = values.unary_opt(|utc| zone.to_local(utc, from_day / 86_400));
    }
    if from_day > to_day {
        values = values.unary(|value| value.div_euclid(from_day / to_day));
    } else if from_day < to_day {
        values = values.unary_opt(|value| value.checked_mul(to_day / from_day));
    }
    if let (None, Some(zone)) = (from_zone, to_zone) {
        let zone = Zone::named(zone)?;
        values = values.unary_opt(|local| zone.to_instant(local, to_day / 86_400));
    }
    match to {
        DataType::Date32 => relabel(&arrow_cast(&shared(values), &DataType::Int32)?, to),
        _ => relabel(&values, to),
    }
}

/// Lengths of time as intervals of days and the rest.
fn intervals(durations: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let day = 86_400 * ticks_per_second(unit);
    let span = |ticks: i64| {
        Some(IntervalMonthDayNano::new(
            0,
            (ticks / day).try_into().ok()?,
            ticks % day * (1_000_000_000 / ticks_per_second(unit)),
        ))
    };
    Ok(shared(ticks(durations)?.unary_opt::<_, IntervalMonthDayNanoType>(span)))
}
