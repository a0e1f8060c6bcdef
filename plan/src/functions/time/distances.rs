//! The distance between two times, in units or by the calendar.

use std::sync::Arc;

use arrow::array::IntervalMonthDayNanoArray;
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use lakebed_format::calendar::{DAY_MICROS, civil_date};
use lakebed_format::convert::relabel;
use lakebed_format::{Error, Result};

use super::shifting::add_months;
use super::{Functions, moment, parts, ticks_of, wall_clock};
use crate::functions::rowwise::rowwise;
use crate::logical::{Expr, Routine};
use crate::types::{INTERVAL, TIME, TIMESTAMP, TextAmongNumbers};

const MICROS: [DataType; 2] = [DataType::Int64, DataType::Int64];

/// Two times as microseconds since 1970: as their clock shows them if `is_on_clock`, and else as they have passed.
fn micros(functions: &Functions, times: [&Expr; 2], is_on_clock: bool) -> Result<Vec<Expr>> {
    let time =
        |value: &Expr| if *value.data_type() == TIME { Ok(value.clone()) } else { moment(value.clone()) };
    let times = functions.typing.unify(
        vec![time(times[0])?, time(times[1])?],
        TextAmongNumbers::IsParsed,
        "a difference",
    )?;
    let count = |time: Expr| {
        let time = match time.data_type().clone() {
            DataType::Timestamp(_, zone) if !is_on_clock => {
                time.cast(&DataType::Timestamp(TimeUnit::Microsecond, zone))
            }
            own if own == TIME => time,
            _ => wall_clock(time).cast(&TIMESTAMP),
        };
        let routine = Routine::new("microseconds", |times| relabel(&times[0], &DataType::Int64));
        Expr::routine(routine.infallible(), vec![time], DataType::Int64)
    };
    Ok(times.into_iter().map(count).collect())
}

/// The months from the year 0 to a time, and the microseconds from the start of its month.
fn by_month(micros: i64) -> (i64, i64) {
    let (year, month, day) = civil_date(micros.div_euclid(DAY_MICROS));
    (year * 12 + i64::from(month) - 1, (i64::from(day) - 1) * DAY_MICROS + micros.rem_euclid(DAY_MICROS))
}

fn whole_months(start: i64, end: i64) -> i64 {
    if end < start {
        return -whole_months(end, start);
    }
    let [(first_month, first_rest), (last_month, last_rest)] = [start, end].map(by_month);
    last_month - first_month - i64::from(last_rest < first_rest)
}

/// Like [`whole_months`], but the last day of a shorter month completes one.
fn completed_months(start: i64, end: i64) -> i64 {
    if end < start {
        return -completed_months(end, start);
    }
    let [(first_month, first_rest), (last_month, last_rest)] = [start, end].map(by_month);
    let day = first_rest / DAY_MICROS;
    let missing_days = if day < 28 { 0 } else { (day + 1 - month_length(end)).max(0) };
    last_month - first_month - i64::from(last_rest < first_rest - missing_days * DAY_MICROS)
}

/// `date_diff` counts the starts of units that lie between two times, and `timestampdiff` and `date_sub` whole units.
pub(super) fn in_units(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [unit, start, end] = arguments else { return Ok(None) };
    let Some(unit) = unit.as_text().map(str::to_lowercase) else { return Ok(None) };
    let unit = parts::singular(&unit);
    let (months, length) = match unit {
        "millennium" => (12_000, 0),
        "century" => (1200, 0),
        "decade" => (120, 0),
        "year" => (12, 0),
        "quarter" => (3, 0),
        "month" => (1, 0),
        "week" => (0, 7 * DAY_MICROS),
        "day" => (0, DAY_MICROS),
        "hour" => (0, 3_600_000_000),
        "minute" => (0, 60_000_000),
        "second" => (0, 1_000_000),
        "millisecond" => (0, 1000),
        "microsecond" => (0, 1),
        _ => return Err(Error::invalid(format!("'{unit}' is no unit of time"))),
    };
    let counts_starts = name == "date_diff";
    let count_months = if name == "date_sub" { completed_months } else { whole_months };
    let times = micros(functions, [start, end], months > 0 || length >= DAY_MICROS)?;
    Ok(rowwise(&format!("{name}[{unit}]"), &times, &MICROS, move |row| {
        let [start, end] = [row.integer(0), row.integer(1)];
        Ok(match (counts_starts, months) {
            // DuckDB, whose name this is, counts weeks by their days.
            (true, 0) if length > DAY_MICROS => {
                Some((end.div_euclid(DAY_MICROS) - start.div_euclid(DAY_MICROS)) / 7)
            }
            (true, 0) => end.div_euclid(length).checked_sub(start.div_euclid(length)),
            (true, _) => Some(by_month(end).0.div_euclid(months) - by_month(start).0.div_euclid(months)),
            (false, 0) => end.checked_sub(start).map(|distance| distance / length),
            (false, _) => Some(count_months(start, end) / months),
        })
    }))
}

/// The number of days in the month of a time.
fn month_length(micros: i64) -> i64 {
    let first = (micros - by_month(micros).1).div_euclid(DAY_MICROS);
    add_months(first, 1).map_or(31, |next| next - first)
}

/// As in Spark and Snowflake, what is left of a month counts in months of 31 days, and is rounded to 8 places.
pub(super) fn months_between(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [end, start] = arguments else { return Ok(None) };
    Ok(rowwise(name, &micros(functions, [end, start], true)?, &MICROS, |row| {
        let times = [row.integer(0), row.integer(1)];
        let [(end_month, end_rest), (start_month, start_rest)] = times.map(by_month);
        let is_last_day = |time: &i64| by_month(*time).1 / DAY_MICROS + 1 == month_length(*time);
        let is_whole = end_rest / DAY_MICROS == start_rest / DAY_MICROS || times.iter().all(is_last_day);
        let rest = if is_whole { 0.0 } else { (end_rest - start_rest) as f64 / (31 * DAY_MICROS) as f64 };
        Ok(Some((((end_month - start_month) as f64 + rest) * 1e8).round() / 1e8))
    }))
}

/// As in PostgreSQL, the fields are subtracted, and days are borrowed from the month of the earlier time.
pub(super) fn age(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [end, start] = arguments else { return Ok(None) };
    let routine = Routine::new(name, |times| {
        let age = |end: i64, start: i64| {
            let sign = if end < start { -1 } else { 1 };
            let [early, late] = [start.min(end), start.max(end)];
            let rest = by_month(late).1 - by_month(early).1;
            let rest = if rest < 0 { rest + month_length(early) * DAY_MICROS } else { rest };
            let [months, days] =
                [whole_months(early, late), rest / DAY_MICROS].map(|count| (sign * count) as i32);
            IntervalMonthDayNano::new(months, days, sign * (rest % DAY_MICROS) * 1000)
        };
        let ages: IntervalMonthDayNanoArray =
            arrow::compute::binary(&ticks_of(&times[0])?, &ticks_of(&times[1])?, age)?;
        Ok(Arc::new(ages))
    });
    Ok(Some(Expr::routine(routine, micros(functions, [end, start], true)?, INTERVAL)))
}
