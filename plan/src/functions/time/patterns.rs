//! Times to text and back, by the patterns of any [family](lakebed_format::date_pattern).

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, StringViewBuilder};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, FixedOffset, Timelike};
use lakebed_format::convert::{convert, relabel, ticks_per_second};
use lakebed_format::date_pattern::{DatePattern, Family};
use lakebed_format::zone::Zone;
use lakebed_format::{Error, Result};

use super::{Functions, moment, out_of_range, ticks_of};
use crate::logical::{Expr, Routine};
use crate::types::{TEXT, TIME, TIMESTAMP};

/// The patterns that a batch has used, and the family that settles a doubt.
struct Patterns<'a> {
    known: Vec<(&'a str, DatePattern)>,
    places: HashMap<&'a str, usize>,
    family: Option<Family>,
}

impl<'a> Patterns<'a> {
    fn new(family: Option<Family>) -> Self {
        Self { known: Vec::new(), places: HashMap::new(), family }
    }

    fn get(&mut self, text: &'a str) -> Result<&DatePattern> {
        // Mostly there is one pattern, which needs no hash.
        let is_first = self.known.first().is_some_and(|(first, _)| *first == text);
        let place = if is_first { 0 } else { *self.places.entry(text).or_insert(self.known.len()) };
        if place == self.known.len() {
            self.known.push((text, DatePattern::preferring(text, self.family)?));
        }
        Ok(&self.known[place].1)
    }
}

/// `written` as text. One that is a constant is checked at once.
fn pattern(written: &Expr, family: Option<Family>) -> Result<Expr> {
    written.as_text().map(|text| DatePattern::preferring(text, family)).transpose()?;
    Ok(written.clone().cast(&TEXT))
}

fn clock_of(data_type: &DataType) -> Result<(i64, Option<Zone>)> {
    Ok(match data_type {
        DataType::Timestamp(unit, zone) => {
            (ticks_per_second(*unit), zone.as_deref().map(Zone::named).transpose()?)
        }
        _ => (ticks_per_second(TimeUnit::Microsecond), None),
    })
}

pub(super) fn format(_: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [value, written] = arguments else { return Ok(None) };
    let family = match name {
        "strftime" => Some(Family::Strftime),
        "time_format" => Some(Family::MySql),
        _ => None,
    };
    let time = match value.data_type() {
        DataType::Date32 => value.clone().cast(&TIMESTAMP),
        time if *time == TIME => value.clone(),
        _ => moment(value.clone())?,
    };
    let (second, zone) = clock_of(time.data_type())?;
    let routine = Routine::new(name, move |arguments| {
        let mut patterns = Patterns::new(family);
        let mut texts = StringViewBuilder::with_capacity(arguments[0].len());
        let mut text = String::new();
        for (ticks, pattern) in ticks_of(&arguments[0])?.iter().zip(arguments[1].as_string_view()) {
            let Some((ticks, written)) = ticks.zip(pattern) else {
                texts.append_null();
                continue;
            };
            let seconds = ticks.div_euclid(second);
            let nanos = ticks.rem_euclid(second) * (1_000_000_000 / second);
            let offset =
                FixedOffset::east_opt(zone.as_ref().map_or(0, |zone| zone.offset_at(seconds)) as i32);
            let time = DateTime::from_timestamp(seconds, nanos as u32)
                .zip(offset)
                .ok_or_else(|| out_of_range(&TIMESTAMP))?;
            text.clear();
            patterns.get(written)?.write(&time.0.with_timezone(&time.1), &mut text)?;
            texts.append_value(&text);
        }
        Ok(Arc::new(texts.finish()))
    });
    Ok(Some(Expr::routine(routine, vec![time, pattern(written, family)?], TEXT)))
}

/// The first argument as a value of `to`, read by the first of the other arguments that fits it.
pub(super) fn parse(arguments: &[Expr], to: &DataType) -> Result<Option<Expr>> {
    parse_as(None, arguments, to)
}

/// Like [`parse`], for a function that comes from one `family` of patterns.
pub(super) fn parse_as(family: Option<Family>, arguments: &[Expr], to: &DataType) -> Result<Option<Expr>> {
    let [text, written @ ..] = arguments else { return Ok(None) };
    if written.is_empty()
        || !(text.data_type().is_string() || text.data_type().is_null() || text.data_type().is_integer())
    {
        return Ok(None);
    }
    let (second, zone) = clock_of(to)?;
    let read_as = if matches!(to, DataType::Timestamp(..)) { to.clone() } else { TIMESTAMP };
    let data_type = to.clone();
    let routine = Routine::forgiving(&format!("parse_time[{family:?}]"), move |arguments, forgives| {
        let mut patterns = Patterns::new(family);
        let mut read = |row: usize, text: &str| {
            let mut tried = None;
            for pattern in arguments[1..].iter().filter(|patterns| patterns.is_valid(row)) {
                let pattern = *tried.insert(pattern.as_string_view().value(row));
                let Some((local, offset)) = patterns.get(pattern)?.parse(text) else { continue };
                let fraction = i64::from(local.nanosecond()) / (1_000_000_000 / second);
                let ticks = local
                    .and_utc()
                    .timestamp()
                    .checked_mul(second)
                    .and_then(|ticks| ticks.checked_add(fraction));
                let instant = ticks.and_then(|ticks| match (&zone, offset) {
                    (None, _) => Some(ticks),
                    (Some(_), Some(offset)) => ticks.checked_sub(i64::from(offset) * second),
                    (Some(zone), None) => zone.to_instant(ticks, second),
                });
                return instant.map(Some).ok_or_else(|| out_of_range(&data_type));
            }
            tried.filter(|_| !forgives).map_or(Ok(None), |pattern| {
                Err(Error::invalid(format!("'{text}' does not fit the date pattern '{pattern}'")))
            })
        };
        let texts = arguments[0].as_string_view().iter().enumerate();
        let ticks = texts
            .map(|(row, text)| text.map_or(Ok(None), |text| read(row, text)))
            .collect::<Result<Int64Array>>()?;
        convert(&relabel(&ticks, &read_as)?, &data_type)
    });
    let operands = [Ok(text.clone().cast(&TEXT))]
        .into_iter()
        .chain(written.iter().map(|written| pattern(written, family)))
        .collect::<Result<_>>()?;
    Ok(Some(Expr::routine(routine, operands, to.clone())))
}
