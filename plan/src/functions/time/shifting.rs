//! Intervals, and the arithmetic of times.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray};
use arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
};
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit};
use chrono::{Months, NaiveDate};
use lakebed_format::calendar::DAY_MICROS;
use lakebed_format::convert::{relabel, ticks_per_second};
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result, Type};
use lakebed_query::Arithmetic;
use regex::Regex;

use super::{Functions, out_of_range, parts, ticks_of};
use crate::logical::{Expr, Function, Operand, Routine};
use crate::types::{DURATION, INTERVAL, TIME, TIMESTAMP, TextAmongNumbers, folded, is_interval, is_moment};

const DAY_NANOS: i64 = DAY_MICROS * 1000;

/// The interval that `text` spells. A bare number counts `unit`, or else seconds.
pub fn parse_interval(text: &str, unit: Option<&str>) -> Result<IntervalMonthDayNano> {
    static CLOCK: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"(?:\+|(-))?(\d+):(\d+)(?::([\d.]+))?\s*$"));
    let refusal = || Error::invalid(format!("'{text}' is no interval, such as '1 day 12 hours'"));
    let clock = CLOCK.as_ref().map_err(|_| refusal())?;
    let spelled = clock.replace(text, |time: &regex::Captures<'_>| {
        let sign = time.get(1).map_or("", |sign| sign.as_str());
        format!(
            "{sign}{} hours {sign}{} minutes {sign}{} seconds",
            &time[2],
            &time[3],
            time.get(4).map_or("0", |seconds| seconds.as_str())
        )
    });
    // PostgreSQL lets a sign stand apart from its number, as in '1 month - 1 day'.
    let spelled = spelled.replace("- ", "-").replace("+ ", "");
    let spelled = unit.map_or(spelled.clone(), |unit| format!("{spelled} {unit}"));
    parse_interval_month_day_nano_config(&spelled, IntervalParseConfig::new(IntervalUnit::Second))
        .map_err(|_| refusal())
}

/// `INTERVAL value unit`.
pub(crate) fn interval(value: Expr, unit: Option<&str>) -> Result<Expr> {
    let unit = unit.map(parts::singular);
    if value.data_type().is_string() {
        let unit = unit.map(str::to_owned);
        let routine = Routine::new(&format!("interval[{unit:?}]"), move |texts| {
            let spans = texts[0]
                .as_string_view()
                .iter()
                .map(|text| text.map(|text| parse_interval(text, unit.as_deref())).transpose());
            Ok(Arc::new(spans.collect::<Result<IntervalMonthDayNanoArray>>()?))
        });
        let parsed = Expr::routine(routine, vec![value], INTERVAL);
        return if parsed.is_constant() {
            crate::lower::evaluate(&parsed).map(Expr::Literal)
        } else {
            Ok(parsed)
        };
    }
    if !value.data_type().is_numeric() && !value.data_type().is_null() {
        return Err(Error::invalid(format!(
            "an interval needs a number or text, not {}",
            Type::describe(value.data_type())
        )));
    }
    let one =
        if unit == Some("quarter") { parse_interval("3", Some("month")) } else { parse_interval("1", unit) }?;
    Ok(folded(scale(Expr::literal(IntervalMonthDayNanoArray::from(vec![one])), value, false)))
}

/// `left operator right`, where at least one is a date, a time or an interval.
pub(crate) fn operate(functions: &Functions, operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
    use Arithmetic::{Add, Divide, Multiply, Subtract};
    let [a, b] = [left.data_type().clone(), right.data_type().clone()];
    let is_number = |side: &DataType| side.is_numeric() || side.is_null();
    let is_time = |side: &DataType| is_moment(side) || *side == TIME;
    let sign = if operator == Subtract { -1 } else { 1 };
    match operator {
        Multiply | Divide if is_interval(&a) && is_number(&b) => Ok(scale(left, right, operator == Divide)),
        Multiply if is_number(&a) && is_interval(&b) => Ok(scale(right, left, false)),
        Add | Subtract if a.is_null() || b.is_null() => Ok(Expr::null(if a.is_null() { &b } else { &a })),
        Add if is_time(&b) && !is_time(&a) && !a.is_string() => operate(functions, operator, right, left),
        Add | Subtract if a.is_string() && is_interval(&b) => shift(left.cast(&TIMESTAMP), right, sign),
        Subtract if a.is_string() && is_time(&b) => operate(functions, operator, left.cast(&b), right),
        Subtract if is_time(&a) && b.is_string() => operate(functions, operator, left, right.cast(&a)),
        Add | Subtract if is_interval(&a) && is_interval(&b) => {
            let common = if a == b { a } else { INTERVAL };
            let routine = Routine::new(&operator.to_string(), move |sides| {
                let compute = if sign < 0 {
                    arrow::compute::kernels::numeric::sub
                } else {
                    arrow::compute::kernels::numeric::add
                };
                compute(&sides[0], &sides[1]).map_err(|_| out_of_range(&INTERVAL))
            });
            Ok(Expr::routine(routine, vec![left.cast(&common), right.cast(&common)], common))
        }
        Add | Subtract if a == DataType::Date32 && b.is_integer() => {
            shift(left, interval(right, Some("day"))?, sign)
        }
        // A date stays one only under an interval that is known to be whole days.
        Add | Subtract if a == DataType::Date32 && is_interval(&b) && !is_whole_days(&right) => {
            shift(left.cast(&TIMESTAMP), right, sign)
        }
        Add | Subtract if is_time(&a) && is_interval(&b) => shift(left, right, sign),
        Add if (a == DataType::Date32 && b == TIME) || (a == TIME && b == DataType::Date32) => {
            let (date, time) = if a == TIME { (right, left) } else { (left, right) };
            shift(date.cast(&TIMESTAMP), difference(time, Expr::text("00:00:00").cast(&TIME)), 1)
        }
        Subtract if a == DataType::Date32 && b == DataType::Date32 => {
            let [end, start] = [left, right].map(|date| date.cast(&DataType::Int32).cast(&DataType::Int64));
            functions.typing.arithmetic(Subtract, end, start)
        }
        Subtract if (is_moment(&a) && is_moment(&b)) || (a == TIME && b == TIME) => {
            let common = match functions.typing.common_type_of(
                [&a, &b],
                TextAmongNumbers::IsParsed,
                "a difference",
            )? {
                DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone),
                time => time,
            };
            Ok(difference(left.cast(&common), right.cast(&common)))
        }
        _ => Err(Error::invalid(format!(
            "cannot compute {} {operator} {}",
            Type::describe(&a),
            Type::describe(&b)
        ))),
    }
}

pub(super) fn is_whole_days(span: &Expr) -> bool {
    if let Some((Function::Routine(routine), [span, factor])) = span.as_call() {
        let is_integer =
            matches!(factor.as_call(), Some((Function::Cast, [count])) if count.data_type().is_integer());
        return routine.name() == "multiply_interval" && is_integer && is_whole_days(span);
    }
    let spans = span.as_literal().and_then(|span| span.0.as_primitive_opt::<IntervalMonthDayNanoType>());
    spans.is_some_and(|spans| spans.iter().flatten().all(|span| span.nanoseconds == 0))
}

/// The time from `start` to `end`, which are of one type in microseconds.
fn difference(end: Expr, start: Expr) -> Expr {
    let routine = Routine::new("difference", |sides| {
        let micros = arrow::compute::kernels::numeric::sub(&ticks_of(&sides[0])?, &ticks_of(&sides[1])?);
        relabel(&micros.map_err(|_| out_of_range(&DURATION))?, &DURATION)
    });
    Expr::routine(routine, vec![end, start], DURATION)
}

/// `span` times `factor`, or divided by it. What is left of a month goes into days, and of a day into the time.
fn scale(span: Expr, factor: Expr, is_division: bool) -> Expr {
    let data_type = span.data_type().clone();
    let scaled = move |span: IntervalMonthDayNano, factor: f64| {
        if is_division && factor == 0.0 {
            return Err(Error::invalid("division by zero: an interval / 0"));
        }
        let apply = |value: f64| if is_division { value / factor } else { value * factor };
        let months = apply(span.months.into());
        let days = apply(span.days.into()) + (months.fract() * 30.0 * 1e9).round() / 1e9;
        let own_nanos = match !is_division && factor.fract() == 0.0 {
            true => i128::from(span.nanoseconds).saturating_mul(factor as i128),
            false => (apply(span.nanoseconds as f64 / 1000.0).round() as i128).saturating_mul(1000),
        };
        let nanos = own_nanos.saturating_add((days.fract() * DAY_MICROS as f64).round() as i128 * 1000);
        let whole = |value: f64| i32::try_from(value as i64).ok().filter(|_| value.is_finite());
        let fitting =
            || Some(IntervalMonthDayNano::new(whole(months)?, whole(days)?, nanos.try_into().ok()?));
        fitting().ok_or_else(|| out_of_range(&INTERVAL))
    };
    let routine =
        Routine::new(if is_division { "divide_interval" } else { "multiply_interval" }, move |arguments| {
            let pairs = arguments[0]
                .as_primitive::<IntervalMonthDayNanoType>()
                .iter()
                .zip(arguments[1].as_primitive::<Float64Type>());
            let spans = pairs.map(|(span, factor)| {
                span.zip(factor).map(|(span, factor)| scaled(span, factor)).transpose()
            });
            Ok(Arc::new(spans.collect::<Result<IntervalMonthDayNanoArray>>()?))
        });
    Expr::routine(routine, vec![span.cast(&INTERVAL), factor.cast(&DataType::Float64)], data_type)
}

/// The day that lies so many months after `day`, or the last of that month if it is too short.
pub(super) fn add_months(day: i64, months: i64) -> Option<i64> {
    let date = NaiveDate::from_epoch_days(day.try_into().ok()?)?;
    let step = Months::new(months.unsigned_abs().try_into().ok()?);
    Some(
        if months < 0 { date.checked_sub_months(step) } else { date.checked_add_months(step) }?
            .to_epoch_days()
            .into(),
    )
}

/// How the values of one type of time move.
pub(super) struct Mover {
    ticks_per_day: i64,
    zone: Option<Zone>,
    is_time_of_day: bool,
}

impl Mover {
    pub fn of(data_type: &DataType) -> Result<Self> {
        Ok(match data_type {
            DataType::Timestamp(unit, zone) => Self {
                ticks_per_day: 86_400 * ticks_per_second(*unit),
                zone: zone.as_deref().map(Zone::named).transpose()?,
                is_time_of_day: false,
            },
            DataType::Date32 => Self { ticks_per_day: 1, zone: None, is_time_of_day: false },
            _ => Self { ticks_per_day: DAY_MICROS, zone: None, is_time_of_day: true },
        })
    }

    /// Months and days move the calendar and keep the clock. The rest is time that passes.
    pub fn moved(&self, ticks: i64, months: i64, days: i64, nanos: i128) -> Option<i64> {
        let passed = i64::try_from(nanos / i128::from(DAY_NANOS / self.ticks_per_day)).ok()?;
        if self.is_time_of_day {
            return Some((ticks + passed % self.ticks_per_day).rem_euclid(self.ticks_per_day));
        }
        let second = self.ticks_per_day / 86_400;
        let zone = self.zone.as_ref().filter(|_| months != 0 || days != 0);
        let mut local = zone.map_or(Some(ticks), |zone| zone.to_local(ticks, second))?;
        if months != 0 {
            let day = add_months(local.div_euclid(self.ticks_per_day), months)?;
            local = day.checked_mul(self.ticks_per_day)?.checked_add(local.rem_euclid(self.ticks_per_day))?;
        }
        local = local.checked_add(days.checked_mul(self.ticks_per_day)?)?;
        let moved = zone.map_or(Some(local), |zone| zone.to_instant(local, second))?.checked_add(passed)?;
        let calendar = i64::from(NaiveDate::MIN.to_epoch_days())..i64::from(NaiveDate::MAX.to_epoch_days());
        (calendar.start.saturating_mul(self.ticks_per_day)..calendar.end.saturating_mul(self.ticks_per_day))
            .contains(&moved)
            .then_some(moved)
    }
}

/// `time` plus `sign` times `span`.
pub(super) fn shift(time: Expr, span: Expr, sign: i64) -> Result<Expr> {
    let data_type = time.data_type().clone();
    let mover = Mover::of(&data_type)?;
    let to = data_type.clone();
    let routine = Routine::of_operands(if sign < 0 { "minus" } else { "plus" }, move |operands, rows| {
        let times = operands[0].expanded(rows)?;
        let times = ticks_of(&if to == DataType::Date32 {
            arrow::compute::cast(&times, &DataType::Int64)?
        } else {
            times
        })?;
        let (Operand::Constant(spans) | Operand::Values(spans)) = &operands[1];
        let spans = parts_of_spans(spans, sign)?;
        let moved = |ticks: i64, (months, days, nanos): (i64, i64, i128)| {
            mover.moved(ticks, months, days, nanos).ok_or_else(|| out_of_range(&to))
        };
        let results: Int64Array = match &spans[..] {
            [Some(span)] => times.try_unary(|ticks| moved(ticks, *span))?,
            _ => {
                let pairs = times.iter().zip(spans.iter().cycle());
                pairs
                    .map(|(ticks, span)| ticks.zip(*span).map(|(ticks, span)| moved(ticks, span)).transpose())
                    .collect::<Result<_>>()?
            }
        };
        if to == DataType::Date32 {
            relabel(&arrow::compute::cast(&results, &DataType::Int32)?, &to)
        } else {
            relabel(&results, &to)
        }
    });
    Ok(Expr::routine(routine, vec![time, span], data_type))
}

/// The months, days and nanoseconds of each span, times `sign`. A difference of timestamps is time that has passed.
pub(super) fn parts_of_spans(spans: &ArrayRef, sign: i64) -> Result<Vec<Option<(i64, i64, i128)>>> {
    let nanos = |count: i64, each: i128| i128::from(count) * i128::from(sign) * each;
    let parts = |span: IntervalMonthDayNano| {
        (sign * i64::from(span.months), sign * i64::from(span.days), nanos(span.nanoseconds, 1))
    };
    Ok(match spans.as_primitive_opt::<IntervalMonthDayNanoType>() {
        Some(spans) => spans.iter().map(|span| span.map(parts)).collect(),
        None => ticks_of(spans)?.iter().map(|micros| Some((0, 0, nanos(micros?, 1000)))).collect(),
    })
}
