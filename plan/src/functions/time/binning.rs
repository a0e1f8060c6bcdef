//! `date_trunc` and `date_bin`, which give the start of the period that a time lies in.

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{DataType, IntervalMonthDayNanoType, TimeUnit};
use lakebed_format::calendar::civil_date;
use lakebed_format::convert::{relabel, ticks_per_second};
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result};

use super::shifting::{add_months, interval};
use super::{Functions, moment, out_of_range, parts, ticks_of, wall_clock};
use crate::logical::{Expr, Routine};
use crate::types::{INTERVAL, TIME, TIMESTAMP, constant, folded, is_interval};

const SECOND_NANOS: i128 = 1_000_000_000;
const DAY_NANOS: i128 = 86_400 * SECOND_NANOS;

pub(super) const UNITS: [&str; 13] = [
    "hour",
    "millennium",
    "century",
    "decade",
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "minute",
    "second",
    "millisecond",
    "microsecond",
];

/// The length of a period.
#[derive(Clone, Copy, Debug)]
enum Stride {
    Months(i64),
    /// Nanoseconds on the clock.
    Clock(i128),
    /// Nanoseconds on the clock, of which a repeated hour has its own.
    WithinHour(i128),
    /// Nanoseconds that pass, whatever the clock does.
    Elapsed(i128),
}

/// Divides the values of one type of time into periods.
struct Periods {
    stride: Stride,
    ticks_per_second: i64,
    zone: Option<Zone>,
}

impl Periods {
    /// The start of the period with `ticks` in it. Another period starts when the clock shows `origin`.
    fn start(&self, ticks: i64, origin: i64) -> Option<i64> {
        let second = self.ticks_per_second;
        let to_instant =
            |local: i64| self.zone.as_ref().map_or(Some(local), |zone| zone.to_instant(local, second));
        let local = self.zone.as_ref().map_or(Some(ticks), |zone| zone.to_local(ticks, second))?;
        let past_start = |time: i64, origin: i64, nanos: i128| {
            let length = i64::try_from(nanos / (SECOND_NANOS / i128::from(second))).ok()?.max(1);
            Some(time.checked_sub(origin)?.rem_euclid(length))
        };
        match self.stride {
            Stride::Clock(nanos) => to_instant(local.checked_sub(past_start(local, origin, nanos)?)?),
            Stride::WithinHour(nanos) => ticks.checked_sub(past_start(local, origin, nanos)?),
            Stride::Elapsed(nanos) => ticks.checked_sub(past_start(ticks, to_instant(origin)?, nanos)?),
            Stride::Months(months) => {
                let day = 86_400 * second;
                let month_of = |time: i64| {
                    let (year, month, _) = civil_date(time.div_euclid(day));
                    year * 12 + i64::from(month)
                };
                let start = |period: i64| {
                    add_months(origin.div_euclid(day), period * months)?
                        .checked_mul(day)?
                        .checked_add(origin.rem_euclid(day))
                };
                let period = (month_of(local) - month_of(origin)).div_euclid(months);
                to_instant(start(period).filter(|start| *start <= local).or_else(|| start(period - 1))?)
            }
        }
    }
}

/// The start of the period of each `time`, which is a timestamp or a time of day. `origin` is a reading of its clock.
fn start_of_period(name: &str, stride: Stride, time: Expr, origin: Expr) -> Result<Expr> {
    let data_type = time.data_type().clone();
    let (unit, zone) = match &data_type {
        DataType::Timestamp(unit, zone) => {
            (*unit, zone.as_deref().filter(|zone| *zone != "UTC").map(Zone::named).transpose()?)
        }
        _ => (TimeUnit::Microsecond, None),
    };
    let periods = Periods { stride, ticks_per_second: ticks_per_second(unit), zone };
    let origin = folded(origin.cast(&if data_type == TIME { TIME } else { DataType::Timestamp(unit, None) }));
    let to = data_type.clone();
    let routine = Routine::of_operands(&format!("{name}[{stride:?}]"), move |operands, rows| {
        let times = ticks_of(&operands[0].expanded(rows)?)?;
        let start = |ticks: i64, origin: i64| periods.start(ticks, origin).ok_or_else(|| out_of_range(&to));
        let starts: Int64Array = match &operands[1] {
            crate::logical::Operand::Constant(origin)
                if let Some(Some(origin)) = ticks_of(origin)?.iter().next() =>
            {
                times.try_unary(|ticks| start(ticks, origin))?
            }
            origins => {
                let origins = ticks_of(&origins.expanded(rows)?)?;
                let pairs = times.iter().zip(&origins).map(|(ticks, origin)| ticks.zip(origin));
                pairs
                    .map(|pair| pair.map(|(ticks, origin)| start(ticks, origin)).transpose())
                    .collect::<Result<_>>()?
            }
        };
        relabel(&starts, &to)
    });
    Ok(Expr::routine(routine, vec![time, origin], data_type))
}

/// `value` as a timestamp, unless it is a time of day.
fn timestamp(value: Expr) -> Result<Expr> {
    match value.data_type() {
        DataType::Date32 => Ok(value.cast(&TIMESTAMP)),
        time if *time == TIME => Ok(value),
        _ => moment(value),
    }
}

/// `result` in nanoseconds if the first edition `had_nanos` for it.
fn by_edition(functions: &Functions, result: Expr, had_nanos: bool) -> Expr {
    let DataType::Timestamp(_, zone) = result.data_type().clone() else { return result };
    let first =
        if had_nanos { DataType::Timestamp(TimeUnit::Nanosecond, zone) } else { result.data_type().clone() };
    let data_type = functions.typing.by_edition(first, result.data_type().clone());
    result.cast(&data_type)
}

pub(super) fn truncate(functions: &Functions, unit: &str, value: Expr) -> Result<Expr> {
    let (stride, origin) = match parts::singular(unit) {
        "millennium" => (Stride::Months(12_000), "2001-01-01"),
        "century" => (Stride::Months(1200), "2001-01-01"),
        "decade" => (Stride::Months(120), "2000-01-01"),
        "year" => (Stride::Months(12), "1970-01-01"),
        "quarter" => (Stride::Months(3), "1970-01-01"),
        "month" => (Stride::Months(1), "1970-01-01"),
        "week" => (Stride::Clock(7 * DAY_NANOS), "1970-01-05"),
        "day" => (Stride::Clock(DAY_NANOS), "1970-01-01"),
        "hour" => (Stride::WithinHour(3600 * SECOND_NANOS), "1970-01-01"),
        "minute" => (Stride::WithinHour(60 * SECOND_NANOS), "1970-01-01"),
        "second" => (Stride::WithinHour(SECOND_NANOS), "1970-01-01"),
        "millisecond" => (Stride::WithinHour(1_000_000), "1970-01-01"),
        "microsecond" => (Stride::WithinHour(1000), "1970-01-01"),
        _ => {
            return Err(Error::invalid(format!(
                "date_trunc has no unit '{unit}'; it has {}",
                UNITS.join(", ")
            )));
        }
    };
    if *value.data_type() == TIME && !matches!(stride, Stride::WithinHour(_)) {
        return Err(Error::invalid(format!("a TIME has no {unit}")));
    }
    let had_nanos = !matches!(value.data_type(), DataType::Timestamp(..));
    let start =
        start_of_period("date_trunc", stride, timestamp(value)?, Expr::text(origin).cast(&TIMESTAMP))?;
    Ok(by_edition(functions, start, had_nanos))
}

pub(super) fn bin(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [span, value, origin @ ..] = arguments else { return Ok(None) };
    let span = if is_interval(span.data_type()) {
        span.clone().cast(&INTERVAL)
    } else {
        interval(span.clone(), None)?
    };
    let time = timestamp(value.clone())?;
    let Some(span) = constant(&span, "the interval of date_bin")?
        .0
        .as_primitive::<IntervalMonthDayNanoType>()
        .iter()
        .flatten()
        .next()
    else {
        return Ok(Some(Expr::null(time.data_type())));
    };
    let nanos = i128::from(span.days) * DAY_NANOS + i128::from(span.nanoseconds);
    let stride = match (span.months, nanos) {
        (1.., 0) => Stride::Months(span.months.into()),
        (0, 1..) if span.nanoseconds == 0 => Stride::Clock(nanos),
        (0, 1..) => Stride::Elapsed(nanos),
        _ => {
            return Err(Error::invalid(
                "the interval of date_bin must be positive, and be either months or a fixed time",
            ));
        }
    };
    let had_nanos = *value.data_type() != TIMESTAMP || !origin.is_empty();
    let origin = match origin {
        [] => Expr::text("1970-01-01").cast(&TIMESTAMP),
        [origin] if origin.data_type().is_string() => wall_clock(origin.clone().cast(time.data_type())),
        [origin] => wall_clock(timestamp(origin.clone())?),
        _ => return Ok(None),
    };
    Ok(Some(by_edition(functions, start_of_period(name, stride, time, origin)?, had_nanos)))
}
