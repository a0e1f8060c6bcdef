//! Functions of dates, times and intervals. They cover all years, follow the session's zone, and have an answer
//! in a gap or an overlap of the clocks: a time in a gap moves on by the gap's length, and one in an overlap is the earlier.

mod binning;
mod distances;
mod parts;
mod patterns;
mod series;
mod shifting;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use chrono::NaiveDate;
use lakebed_format::calendar::{civil_date, days_in_month};
use lakebed_format::convert::{convert, relabel, ticks_per_second};
use lakebed_format::date_pattern::{DatePattern, Family};
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result, Type};
use lakebed_query::Arithmetic;

use super::{Entry, Functions};
use crate::logical::{Expr, Routine};
use crate::types::{TIME, TIMESTAMP, decimal, folded, is_interval, is_moment, number_as_time};

pub(crate) use parts::{extract, is_unit};
pub use shifting::parse_interval;
pub(crate) use shifting::{interval, operate};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["now"], |functions, _, arguments| Ok(arguments.is_empty().then(|| now(functions)))),
    (&["scheduled_time"], |functions, _, arguments| {
        let micros = functions.scheduled_micros.unwrap_or(functions.now_micros);
        Ok(arguments.is_empty().then(|| instant_at(functions, micros)))
    }),
    (&["current_date"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| now(functions).cast(&DataType::Date32)))
    }),
    (&["current_time"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| now(functions).cast(&TIME)))
    }),
    (&["last_day"], |_, name, arguments| {
        let [value] = arguments else { return Ok(None) };
        let routine = Routine::new(name, |dates| {
            let last = |days: i32| {
                let (year, month, day) = civil_date(days.into());
                days.checked_add((days_in_month(year, month) - day) as i32)
                    .ok_or_else(|| out_of_range(&DataType::Date32))
            };
            let dates: &Date32Array = dates[0].as_primitive();
            Ok(Arc::new(dates.try_unary::<_, arrow::datatypes::Date32Type, _>(last)?))
        });
        Ok(Some(Expr::routine(routine, vec![date(value.clone())?], DataType::Date32)))
    }),
    (&["date_part"], |functions, name, arguments| {
        let [field, value] = arguments else { return Ok(None) };
        by_unit(name, field, value, &parts::FIELDS, |field, value| extract(functions, field, value)).map(Some)
    }),
    (&["date_diff", "timestampdiff"], distances::in_units),
    (&["months_between"], distances::months_between),
    (&["age"], distances::age),
    (&["generate_series", "range", "sequence"], series::series),
    (&["to_interval"], |_, _, arguments| {
        let [count, unit] = arguments else { return Ok(None) };
        unit.as_text().map(|unit| interval(count.clone(), Some(&unit.to_lowercase()))).transpose()
    }),
    (&["dateadd"], |functions, _, arguments| {
        let [unit, count, start] = arguments else { return Ok(None) };
        let Some(unit) = unit.as_text().map(str::to_lowercase) else { return Ok(None) };
        let is_text_date = start.as_text().is_some_and(|text| text.len() == "2024-01-01".len());
        let start = match start.data_type() {
            time if *time == TIME => start.clone(),
            _ if is_text_date => folded(date(start.clone())?),
            _ => moment(start.clone())?,
        };
        operate(functions, Arithmetic::Add, start, interval(count.clone(), Some(&unit))?).map(Some)
    }),
    (&["date"], |_, _, arguments| one(arguments).map(date).transpose()),
    (&["datediff"], |functions, _, arguments| {
        let [end, start] = arguments else { return Ok(None) };
        let day = |value: &Expr| Ok::<_, Error>(date(value.clone())?.cast(&DataType::Int32));
        functions.typing.arithmetic(Arithmetic::Subtract, day(end)?, day(start)?).map(Some)
    }),
    (&["date_add", "date_sub"], |functions, name, arguments| {
        if name == "date_sub" && arguments.len() == 3 {
            return distances::in_units(functions, name, arguments);
        }
        let [start, step] = arguments else { return Ok(None) };
        let start = if is_interval(step.data_type()) { moment(start.clone())? } else { date(start.clone())? };
        let step =
            if is_interval(step.data_type()) { step.clone() } else { step.clone().cast(&DataType::Int64) };
        operate(
            functions,
            if name == "date_add" { Arithmetic::Add } else { Arithmetic::Subtract },
            start,
            step,
        )
        .map(Some)
    }),
    (&["add_months"], |functions, _, arguments| {
        let [start, months] = arguments else { return Ok(None) };
        let shifted = shifting::shift(date(start.clone())?, interval(months.clone(), Some("month"))?, 1)?;
        Ok(Some(shifted.cast(&functions.typing.by_edition(TIMESTAMP, DataType::Date32))))
    }),
    (&["date_trunc"], |functions, name, arguments| {
        let [unit, value] = arguments else { return Ok(None) };
        by_unit(name, unit, value, &binning::UNITS, |unit, value| binning::truncate(functions, unit, value))
            .map(Some)
    }),
    (&["date_bin"], binning::bin),
    (&["to_char", "strftime", "time_format"], |functions, name, arguments| match arguments {
        [number, pattern] if name == "to_char" && number.data_type().is_numeric() => {
            super::formatting::number_to_text(number, pattern)
        }
        _ => patterns::format(functions, name, arguments),
    }),
    (&["strptime"], |_, _, arguments| patterns::parse_as(Some(Family::Strftime), arguments, &TIMESTAMP)),
    (&["str_to_date"], |_, _, arguments| {
        let pattern = arguments.get(1).and_then(Expr::as_text);
        let pattern =
            pattern.map(|pattern| DatePattern::preferring(pattern, Some(Family::MySql))).transpose()?;
        let to = if pattern.is_none_or(|pattern| pattern.has_time()) { TIMESTAMP } else { DataType::Date32 };
        Ok(patterns::parse_as(Some(Family::MySql), arguments, &to)?.map(Expr::or_null))
    }),
    (&["to_date"], |_, _, arguments| match arguments {
        [days] if days.data_type().is_integer() => {
            let days = within_calendar(days.clone().cast(&DataType::Int64), 1, "days");
            Ok(Some(days.cast(&DataType::Int32).cast(&DataType::Date32)))
        }
        [value] => date(value.clone()).map(Some),
        _ => patterns::parse(arguments, &DataType::Date32),
    }),
    (&["to_time"], |_, _, arguments| match arguments {
        [value] if !value.data_type().is_numeric() => Ok(Some(value.clone().cast(&TIME))),
        _ => patterns::parse(arguments, &TIME),
    }),
    (
        &[
            "to_timestamp",
            "to_timestamp_seconds",
            "to_timestamp_millis",
            "to_timestamp_micros",
            "to_timestamp_nanos",
        ],
        to_timestamp,
    ),
    (&["from_unixtime"], |functions, _, arguments| match arguments {
        [seconds] => {
            from_epoch(functions, seconds.clone(), TimeUnit::Second, &functions.typing.instant()).map(Some)
        }
        [seconds, zone] if let Some(Ok(zone)) = zone.as_text().map(Zone::named) => {
            let instant = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.name().into()));
            from_epoch(functions, seconds.clone(), TimeUnit::Second, &instant).map(Some)
        }
        [seconds, pattern] => {
            let instant =
                from_epoch(functions, seconds.clone(), TimeUnit::Second, &functions.typing.instant())?;
            patterns::format(functions, "to_char", &[instant, pattern.clone()])
        }
        _ => Ok(None),
    }),
    (&["unix_timestamp"], |functions, _, arguments| {
        let instant = match arguments {
            [] => Some(now(functions)),
            [seconds] if seconds.data_type().is_numeric() => {
                return Ok(Some(functions.call("trunc", vec![seconds.clone()])?.cast(&DataType::Int64)));
            }
            [value] => Some(value.clone().cast(&functions.typing.instant())),
            _ => patterns::parse(arguments, &functions.typing.instant())?,
        };
        let in_seconds = DataType::Timestamp(TimeUnit::Second, Some(functions.typing.time_zone.clone()));
        Ok(instant.map(|instant| instant.cast(&in_seconds).cast(&DataType::Int64)))
    }),
    (&["make_date"], make_date),
    (&["to_local_time"], |_, _, arguments| {
        one(arguments).map(|value| moment(value).map(wall_clock)).transpose()
    }),
    (&["timezone"], |functions, _, arguments| {
        let [zone, value] = arguments else { return Ok(None) };
        at_time_zone(functions, value.clone(), zone.clone()).map(Some)
    }),
];

fn one(arguments: &[Expr]) -> Option<Expr> {
    if let [value] = arguments { Some(value.clone()) } else { None }
}

fn now(functions: &Functions) -> Expr {
    instant_at(functions, functions.now_micros)
}

fn instant_at(functions: &Functions, micros: i64) -> Expr {
    Expr::literal(TimestampMicrosecondArray::from(vec![micros]).with_data_type(functions.typing.instant()))
}

/// `value` as a date or a timestamp. Text is read as a timestamp.
fn moment(value: Expr) -> Result<Expr> {
    match value.data_type() {
        DataType::Utf8View | DataType::Null => Ok(value.cast(&TIMESTAMP)),
        other if is_moment(other) => Ok(value),
        other if other.is_numeric() => Err(number_as_time(&TIMESTAMP)),
        other => {
            Err(Error::invalid(format!("a date or a timestamp is needed, not {}", Type::describe(other))))
        }
    }
}

fn date(value: Expr) -> Result<Expr> {
    Ok(moment(value)?.cast(&DataType::Date32))
}

/// An instant as the clock of its zone shows it. Other values stay as they are.
fn wall_clock(value: Expr) -> Expr {
    match value.data_type() {
        &DataType::Timestamp(unit, Some(_)) => value.cast(&DataType::Timestamp(unit, None)),
        _ => value,
    }
}

/// The stored integers of an array of timestamps or times.
fn ticks_of(array: &ArrayRef) -> Result<Int64Array> {
    Ok(relabel(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn out_of_range(data_type: &DataType) -> Error {
    Error::invalid(format!("overflow: the result is out of range for {}", Type::describe(data_type)))
}

/// What `bind` makes of `value` for the `unit` that is named. A unit that differs from row to row picks among all `units`.
fn by_unit(
    name: &str,
    unit: &Expr,
    value: &Expr,
    units: &[&str],
    bind: impl Fn(&str, Expr) -> Result<Expr>,
) -> Result<Expr> {
    if let Some(unit) = unit.as_text() {
        return bind(&unit.to_lowercase(), value.clone());
    }
    if !unit.data_type().is_string() && !unit.data_type().is_null() {
        return Err(Error::invalid(format!("{name} needs the name of a unit, such as 'day'")));
    }
    Expr::with_each_once(vec![unit.clone().cast(&crate::types::TEXT), value.clone()], |operands| {
        let choices: Vec<(&str, Expr)> =
            units.iter().filter_map(|unit| Some((*unit, bind(unit, operands[1].clone()).ok()?))).collect();
        let has_fraction = choices.iter().any(|(_, choice)| choice.data_type().is_floating());
        let data_type = if has_fraction {
            DataType::Float64
        } else {
            bind(units[0], operands[1].clone())?.data_type().clone()
        };
        let names: Vec<String> = choices.iter().map(|(unit, _)| (*unit).to_owned()).collect();
        let position = Routine::new(&format!("unit[{names:?}]"), move |units| {
            let find = |unit: &str| {
                let position = names.iter().position(|name| *name == parts::singular(&unit.to_lowercase()));
                position
                    .map(|position| position as i64)
                    .ok_or_else(|| Error::invalid(format!("'{unit}' is no unit of time")))
            };
            Ok(Arc::new(
                units[0]
                    .as_string_view()
                    .iter()
                    .map(|unit| unit.map(find).transpose())
                    .collect::<Result<Int64Array>>()?,
            ))
        });
        let position = Expr::routine(position, vec![operands[0].clone()], DataType::Int64);
        let branch = |(number, (_, choice)): (i64, (&str, Expr))| {
            (
                position.clone().compare(lakebed_format::Comparison::Equal, Expr::integer(number)),
                choice.cast(&data_type),
            )
        };
        Ok(Expr::case((0..).zip(choices).map(branch), Expr::null(&data_type)))
    })
}

/// `count`, which fails unless so many ticks after 1970 lie in the years 1 to 9999.
fn within_calendar(count: Expr, ticks_per_day: i64, unit: &'static str) -> Expr {
    const DAYS: std::ops::RangeInclusive<i64> = -719_163..=2_932_897;
    let routine = Routine::new(&format!("within_calendar[{ticks_per_day}]"), move |counts| {
        match counts[0]
            .as_primitive::<Int64Type>()
            .iter()
            .flatten()
            .all(|count| DAYS.contains(&count.div_euclid(ticks_per_day)))
        {
            true => Ok(counts[0].clone()),
            false => Err(Error::invalid(format!(
                "a number of {unit} since 1970 lies outside the years 1 to 9999; it may be in another unit, or need a pattern"
            ))),
        }
    });
    Expr::routine(routine, vec![count], DataType::Int64)
}

/// The instant of type `to` that lies so many of `unit` after 1970.
fn from_epoch(functions: &Functions, count: Expr, unit: TimeUnit, to: &DataType) -> Result<Expr> {
    let DataType::Timestamp(finest, _) = to else { return Err(Error::internal("an instant is needed")) };
    let count = if count.data_type().is_integer() { count } else { count.cast(&decimal(19, 9)) };
    let factor = Expr::integer(ticks_per_second(*finest) / ticks_per_second(unit));
    let ticks = functions.typing.arithmetic(Arithmetic::Multiply, count, factor)?.cast(&DataType::Int64);
    let ticks = within_calendar(ticks, 86_400 * ticks_per_second(*finest), "seconds or smaller units");
    Ok(relabelled(ticks, to.clone()))
}

/// A BIGINT of ticks as the timestamp or the duration that has so many.
pub(crate) fn relabelled(ticks: Expr, to: DataType) -> Expr {
    let data_type = to.clone();
    Expr::routine(
        Routine::new("instant", move |ticks| relabel(&ticks[0], &data_type)).infallible(),
        vec![ticks],
        to,
    )
}

fn to_timestamp(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let instant = |unit| DataType::Timestamp(unit, Some(functions.typing.time_zone.clone()));
    let (unit, to) = match name.trim_start_matches("to_timestamp") {
        "_seconds" => (TimeUnit::Second, functions.typing.instant()),
        "_millis" => (TimeUnit::Millisecond, functions.typing.instant()),
        "_micros" => (TimeUnit::Microsecond, functions.typing.instant()),
        "_nanos" => (TimeUnit::Nanosecond, instant(TimeUnit::Nanosecond)),
        _ => (
            TimeUnit::Second,
            functions.typing.by_edition(instant(TimeUnit::Nanosecond), functions.typing.instant()),
        ),
    };
    let value = match arguments {
        [count] if count.data_type().is_numeric() => {
            return from_epoch(functions, count.clone(), unit, &to).map(Some);
        }
        [value] => Some(functions.typing.explicit_cast(value.clone(), &to, false)?),
        _ => patterns::parse(arguments, &to)?,
    };
    Ok(value.map(|value| if name == "to_timestamp" { value } else { value.cast(&instant(unit)).cast(&to) }))
}

fn make_date(_: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let routine = Routine::new(name, |parts| {
        let [years, months, days] = [0, 1, 2].map(|part| parts[part].as_primitive::<Int64Type>());
        let date = |((year, month), day): ((Option<i64>, Option<i64>), Option<i64>)| {
            let (Some(year), Some(month), Some(day)) = (year, month, day) else { return Ok(None) };
            let date = || {
                NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)
            };
            date()
                .map(|date| Some(date.to_epoch_days()))
                .ok_or_else(|| Error::invalid(format!("{year}-{month}-{day} is no date")))
        };
        Ok(Arc::new(years.iter().zip(months).zip(days).map(date).collect::<Result<Date32Array>>()?))
    });
    let parts = arguments.iter().map(|part| part.clone().cast(&DataType::Int64)).collect();
    Ok((arguments.len() == 3).then(|| Expr::routine(routine, parts, DataType::Date32)))
}

/// `value AT TIME ZONE zone`: an instant as that zone's clock shows it, or the instant at which that clock shows a time.
pub(crate) fn at_time_zone(functions: &Functions, value: Expr, zone: Expr) -> Result<Expr> {
    let value = if *value.data_type() == DataType::Date32 { value.cast(&TIMESTAMP) } else { moment(value)? };
    let DataType::Timestamp(unit, own_zone) = value.data_type().clone() else {
        return Err(Error::internal("a timestamp is needed"));
    };
    let is_instant = own_zone.is_some();
    let data_type = DataType::Timestamp(unit, (!is_instant).then(|| functions.typing.time_zone.clone()));
    let zone = folded(zone.cast(&crate::types::TEXT));
    zone.as_text().map(Zone::named).transpose()?;
    let to = data_type.clone();
    let routine = Routine::new("at_time_zone", move |arguments| {
        let mut last: Option<(&str, Zone)> = None;
        let mut results = Vec::with_capacity(arguments[0].len());
        for (ticks, name) in ticks_of(&arguments[0])?.iter().zip(arguments[1].as_string_view()) {
            let Some((ticks, name)) = ticks.zip(name) else {
                results.push(None);
                continue;
            };
            let known = last
                .take()
                .filter(|(known, _)| *known == name)
                .map_or_else(|| Zone::named(name), |(_, zone)| Ok(zone))?;
            let (_, zone) = last.insert((name, known));
            let second = ticks_per_second(unit);
            let moved =
                if is_instant { zone.to_local(ticks, second) } else { zone.to_instant(ticks, second) };
            results.push(Some(moved.ok_or_else(|| out_of_range(&to))?));
        }
        convert(&relabel(&Int64Array::from(results), &to)?, &to)
    });
    Ok(Expr::routine(routine, vec![value, zone], data_type))
}
