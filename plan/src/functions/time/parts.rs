//! EXTRACT.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{
    DataType, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
};
use lakebed_format::convert::ticks_per_second;
use lakebed_format::{Error, Result, Type};

use super::{Functions, moment, ticks_of, wall_clock};
use crate::logical::{Expr, Routine};
use crate::types::{INTERVAL, TIME, TIMESTAMP, is_interval};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

pub(super) const FIELDS: [&str; 19] = [
    "hour",
    "year",
    "isoyear",
    "quarter",
    "month",
    "week",
    "day",
    "doy",
    "dow",
    "isodow",
    "minute",
    "second",
    "millisecond",
    "microsecond",
    "nanosecond",
    "epoch",
    "decade",
    "century",
    "millennium",
];

/// The main name of the unit or field that answers to `name`, which is in lower case.
pub(super) fn singular(name: &str) -> &str {
    match name {
        "y" | "yy" | "yyyy" | "yr" | "yrs" => "year",
        "q" | "qtr" => "quarter",
        "mm" | "mon" | "mons" => "month",
        "w" | "wk" | "weekiso" | "weekofyear" | "isoweek" => "week",
        "d" | "dd" | "dayofmonth" => "day",
        "dayofyear" => "doy",
        "dayofweek" => "dow",
        "dayofweekiso" | "dayofweek_iso" | "dow_iso" => "isodow",
        "yearofweek" | "yearofweekiso" => "isoyear",
        "epoch_second" => "epoch",
        "h" | "hh" | "hr" | "hrs" => "hour",
        "m" | "mi" | "min" | "mins" => "minute",
        "s" | "sec" | "secs" => "second",
        "ms" | "msec" | "msecs" => "millisecond",
        "us" | "usec" | "usecs" => "microsecond",
        "ns" => "nanosecond",
        "centuries" => "century",
        "millennia" | "millenium" => "millennium",
        _ => name.strip_suffix('s').unwrap_or(name),
    }
}

/// Whether `name`, which is in lower case, is that of a unit or a field.
pub(crate) fn is_unit(name: &str) -> bool {
    FIELDS.contains(&singular(name))
}

/// The nanoseconds in one of the units in which the seconds of a minute can be counted.
fn second_unit(field: &str) -> Option<i64> {
    let position =
        ["nanosecond", "microsecond", "millisecond", "second"].iter().position(|unit| *unit == field)?;
    Some(1000i64.pow(position as u32))
}

/// `EXTRACT(field FROM value)`.
pub(crate) fn extract(functions: &Functions, field: &str, value: Expr) -> Result<Expr> {
    let field = singular(field);
    if field == "year_month" {
        let digits = functions.call("to_char", vec![value, Expr::text("yyyyMM")])?;
        return Ok(digits.cast(&DataType::Int32));
    }
    if let Some(seconds) = [("timezone", 1), ("timezone_minute", 60), ("timezone_hour", 3600)]
        .into_iter()
        .find(|(name, _)| *name == field)
    {
        return offset_of_zone(value.cast(&functions.typing.instant()), seconds.1);
    }
    let unknown = || Error::invalid(format!("{} has no field {field}", Type::describe(value.data_type())));
    let data_type = match field {
        "epoch" => DataType::Float64,
        "nanosecond" => DataType::Int64,
        _ => DataType::Int32,
    };
    let (routine, operand) = if is_interval(value.data_type()) {
        (of_interval(field).ok_or_else(unknown)?, value.cast(&INTERVAL))
    } else if *value.data_type() == TIME {
        let is_of_day = second_unit(field).is_some() || ["hour", "minute", "epoch"].contains(&field);
        (of_moment(field, TimeUnit::Microsecond).filter(|_| is_of_day).ok_or_else(unknown)?, value)
    } else {
        let needs_time = second_unit(field).is_some() || ["hour", "minute", "epoch"].contains(&field);
        let is_text_instant = field == "epoch" && value.data_type().is_string();
        let operand = if is_text_instant {
            value.clone().cast(&functions.typing.instant())
        } else {
            moment(value.clone())?
        };
        let operand = if needs_time && *operand.data_type() == DataType::Date32 {
            operand.cast(&TIMESTAMP)
        } else {
            operand
        };
        let unit = if let DataType::Timestamp(unit, _) = operand.data_type() {
            *unit
        } else {
            TimeUnit::Microsecond
        };
        (
            of_moment(field, unit).ok_or_else(unknown)?,
            if field == "epoch" { operand } else { wall_clock(operand) },
        )
    };
    Ok(Expr::routine(routine.infallible(), vec![operand], data_type))
}

/// The distance of an instant's clock from UTC in units of so many `seconds`. Minutes count within the hour.
fn offset_of_zone(instant: Expr, seconds: i64) -> Result<Expr> {
    let routine = Routine::new(&format!("timezone[{seconds}]"), move |times| {
        let offset = |local: i64, utc: i64| {
            (local - utc) / 1_000_000 / seconds % if seconds == 60 { 60 } else { i64::MAX }
        };
        Ok(Arc::new(arrow::compute::binary::<_, _, _, Int64Type>(
            &ticks_of(&times[0])?,
            &ticks_of(&times[1])?,
            offset,
        )?))
    });
    Expr::with_each_once(vec![instant], |instant| {
        Ok(Expr::routine(routine, vec![wall_clock(instant[0].clone()), instant[0].clone()], DataType::Int32))
    })
}

fn of_moment(field: &str, unit: TimeUnit) -> Option<Routine> {
    let second = ticks_per_second(unit);
    if let Some(nanos) = second_unit(field) {
        let within_minute =
            move |ticks: i64| ticks.rem_euclid(60 * second) * (NANOS_PER_SECOND / second) / nanos;
        return Some(Routine::new(field, move |times| {
            Ok(Arc::new(ticks_of(&times[0])?.unary::<_, Int64Type>(within_minute)))
        }));
    }
    let same: fn(i32) -> i32 = |value| value;
    let (part, adjust): (DatePart, fn(i32) -> i32) = match field {
        "epoch" => {
            let seconds = move |ticks: i64| {
                ticks.div_euclid(second) as f64 + ticks.rem_euclid(second) as f64 / second as f64
            };
            return Some(Routine::new(field, move |times| {
                Ok(Arc::new(ticks_of(&times[0])?.unary::<_, Float64Type>(seconds)))
            }));
        }
        "year" => (DatePart::Year, same),
        "isoyear" => (DatePart::YearISO, same),
        "quarter" => (DatePart::Quarter, same),
        "month" => (DatePart::Month, same),
        "week" => (DatePart::WeekISO, same),
        "day" => (DatePart::Day, same),
        "doy" => (DatePart::DayOfYear, same),
        "dow" => (DatePart::DayOfWeekSunday0, same),
        "isodow" => (DatePart::DayOfWeekMonday0, |day| day + 1),
        "hour" => (DatePart::Hour, same),
        "minute" => (DatePart::Minute, same),
        "decade" => (DatePart::Year, |year| year.div_euclid(10)),
        "century" => (DatePart::Year, |year| (year + 99).div_euclid(100)),
        "millennium" => (DatePart::Year, |year| (year + 999).div_euclid(1000)),
        _ => return None,
    };
    Some(Routine::new(field, move |times| {
        Ok(Arc::new(date_part(&times[0], part)?.as_primitive::<Int32Type>().unary::<_, Int32Type>(adjust)))
    }))
}

fn of_interval(field: &str) -> Option<Routine> {
    let spans = |spans: &[ArrayRef]| spans[0].as_primitive::<IntervalMonthDayNanoType>().clone();
    if field == "epoch" {
        // As in PostgreSQL, a year is 365.25 days here and a month 30.
        let seconds = |span: IntervalMonthDayNano| {
            let days = f64::from(span.months / 12) * 365.25
                + f64::from(span.months % 12) * 30.0
                + f64::from(span.days);
            days * 86_400.0 + span.nanoseconds as f64 / 1e9
        };
        return Some(Routine::new(field, move |given| {
            Ok(Arc::new(spans(given).unary(seconds) as Float64Array))
        }));
    }
    let unit = second_unit(field);
    let part: fn(IntervalMonthDayNano) -> i64 = match field {
        _ if unit.is_some() => |span| span.nanoseconds % (60 * NANOS_PER_SECOND),
        "year" => |span| (span.months / 12).into(),
        "quarter" => |span| (span.months % 12 / 3 + 1).into(),
        "month" => |span| (span.months % 12).into(),
        "week" => |span| (span.days / 7).into(),
        "day" => |span| span.days.into(),
        "hour" => |span| span.nanoseconds / (3600 * NANOS_PER_SECOND),
        "minute" => |span| span.nanoseconds / (60 * NANOS_PER_SECOND) % 60,
        _ => return None,
    };
    Some(Routine::new(field, move |given| {
        Ok(Arc::new(spans(given).unary(|span| part(span) / unit.unwrap_or(1)) as Int64Array))
    }))
}
