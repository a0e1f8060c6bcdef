//! Date patterns in the spellings of Java, PostgreSQL and Snowflake, `strftime` and MySQL.
//!
//! A pattern is read in the one family in which it makes sense: minutes go with hours or seconds, and months
//! with days or years. If two families make sense and differ, that is an error.

mod families;
mod pieces;

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDateTime, Timelike};

use crate::{Error, Result};
use families::{read_java, read_percents, read_postgres};
use pieces::{Computed, Meaning, Piece, makes_sense, meaning, repeats};

/// One of the two families whose fields start with `%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// That of C, Python and DuckDB.
    Strftime,
    /// That of MySQL.
    MySql,
}

/// A pattern that has been understood.
#[derive(Clone, Debug, PartialEq)]
pub struct DatePattern(Vec<Piece>);

/// The value and the digits of the commonest fields, which `chrono` takes ten times as long to write.
fn plain_number(spelling: &str, time: &NaiveDateTime) -> Option<(u32, usize)> {
    Some(match spelling.as_bytes() {
        b"%Y" => (u32::try_from(time.year()).ok().filter(|year| *year <= 9999)?, 4),
        b"%m" => (time.month(), 2),
        b"%d" => (time.day(), 2),
        b"%H" => (time.hour(), 2),
        b"%M" => (time.minute(), 2),
        b"%S" => (time.second(), 2),
        _ => return None,
    })
}

/// The same for the names of days and months.
fn plain_name(spelling: &str, time: &NaiveDateTime) -> Option<&'static str> {
    const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
    let name = match spelling.as_bytes() {
        b"%A" | b"%a" => DAYS[time.weekday() as usize],
        b"%B" | b"%b" => chrono::Month::try_from(time.month() as u8).ok()?.name(),
        _ => return None,
    };
    Some(if spelling.ends_with(char::is_lowercase) { &name[..3] } else { name })
}

/// Reads one of the commonest fields if `text` starts with all of its digits, and returns the rest.
fn read_plain_number<'a>(spelling: &str, text: &'a str, parsed: &mut Parsed) -> Option<&'a str> {
    let (set, length): (fn(&mut Parsed, i64) -> chrono::ParseResult<()>, _) = match spelling.as_bytes() {
        b"%Y" => (Parsed::set_year, 4),
        b"%m" => (Parsed::set_month, 2),
        b"%d" => (Parsed::set_day, 2),
        b"%H" => (Parsed::set_hour, 2),
        b"%M" => (Parsed::set_minute, 2),
        b"%S" => (Parsed::set_second, 2),
        _ => return None,
    };
    let (digits, rest) = text.split_at_checked(length)?;
    let number = digits.chars().try_fold(0, |number, digit| Some(10 * number + digit.to_digit(10)?))?;
    set(parsed, number.into()).ok().map(|()| rest)
}

impl DatePattern {
    /// Understands `pattern`.
    pub fn new(pattern: &str) -> Result<Self> {
        Self::preferring(pattern, None)
    }

    /// Understands `pattern`, and reads it in the family `home` if it makes sense there.
    pub fn preferring(pattern: &str, home: Option<Family>) -> Result<Self> {
        let has_percents = pattern.contains('%');
        let readings = match has_percents {
            true => [read_percents(pattern, false), read_percents(pattern, true)],
            false => [read_java(pattern), read_postgres(pattern)],
        };
        let sensible =
            readings.each_ref().map(|reading| reading.as_ref().ok().filter(|pieces| makes_sense(pieces)));
        let [first, second] = match sensible {
            [Some(only), None] | [None, Some(only)] => return Ok(Self(only.clone())),
            [Some(first), Some(second)] => match home.filter(|_| has_percents) {
                Some(Family::Strftime) => return Ok(Self(first.clone())),
                Some(Family::MySql) => return Ok(Self(second.clone())),
                None => [first, second],
            },
            [None, None] => {
                let minutes =
                    if has_percents { "%M or %i, and months %m" } else { "mm or MI, and months MM" };
                return Err(match readings {
                    [Err(letter), Err(_)] => {
                        Error::unsupported(format!("the field {letter} of the date pattern '{pattern}'"))
                    }
                    [Err(letter @ 'Q'), _] => {
                        Error::unsupported(format!("the field {letter} of the date pattern '{pattern}'"))
                    }
                    _ => Error::invalid(format!(
                        "the date pattern '{pattern}' mixes up its fields; minutes are {minutes}"
                    )),
                });
            }
        };
        let meanings = |pieces: &[Piece]| pieces.iter().filter_map(meaning).collect::<Vec<_>>();
        if first == second || repeats(first) < repeats(second) {
            return Ok(Self(first.clone()));
        }
        // Where the two differ only in the space that `strftime` puts before one digit, there is none.
        if repeats(second) < repeats(first) || (has_percents && meanings(first) == meanings(second)) {
            return Ok(Self(second.clone()));
        }
        let families = if has_percents { "strftime and in MySQL" } else { "Java and in PostgreSQL" };
        Err(Error::invalid(format!(
            "the date pattern '{pattern}' has different meanings in {families}; write MM or MMMM for the month, MI for the minute, HH24 or HH12 for the hour, and EEEE for the weekday"
        )))
    }

    /// Whether it has a field of the time of day.
    pub fn has_time(&self) -> bool {
        let is_clock =
            |piece: &Piece| matches!(piece, Piece::Field(spelling) if spelling.ends_with(['T', 'R', 'r']));
        self.0.iter().any(|piece| {
            is_clock(piece)
                || matches!(
                    meaning(piece),
                    Some(Meaning::Hour | Meaning::Minute | Meaning::Second | Meaning::Whole)
                )
        })
    }

    /// The pattern in the spelling of `chrono`'s `strftime`.
    pub fn to_strftime(&self) -> String {
        let spelling = |piece: &Piece| match piece {
            Piece::Text(text) => text.replace('%', "%%"),
            Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => spelling.clone(),
            Piece::Fraction(digits) => format!("%{}f", digits.next_multiple_of(3)),
            // No text fits this, as `chrono` knows no such field.
            Piece::Computed(_) => "%!".to_owned(),
        };
        self.0
            .iter()
            .map(spelling)
            .collect::<String>()
            .replace(".%3f", "%.f")
            .replace(".%6f", "%.f")
            .replace(".%9f", "%.f")
    }

    /// `time` as text.
    pub fn format(&self, time: &DateTime<FixedOffset>) -> Result<String> {
        let mut text = String::new();
        self.write(time, &mut text).map(|()| text)
    }

    /// Adds that text to `text`.
    pub fn write(&self, time: &DateTime<FixedOffset>, text: &mut String) -> Result<()> {
        let is_utc = time.offset().local_minus_utc() == 0;
        let local =
            if is_utc { Some(time.naive_utc()) } else { time.naive_utc().checked_add_offset(*time.offset()) };
        for piece in &self.0 {
            let start = text.len();
            let written = match piece {
                Piece::Text(own) => own.chars().try_for_each(|character| text.write_char(character)),
                Piece::Field(spelling)
                    if let Some((number, digits)) =
                        local.and_then(|local| plain_number(spelling, &local)) =>
                {
                    let digit = |value| char::from(b'0' + (value % 10) as u8);
                    let all = [number / 1000, number / 100, number / 10, number].map(digit);
                    all[all.len() - digits..].iter().for_each(|&digit| text.push(digit));
                    Ok(())
                }
                Piece::Field(spelling)
                    if let Some(name) = local.and_then(|local| plain_name(spelling, &local)) =>
                {
                    text.write_str(name)
                }
                Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => {
                    write!(text, "{}", time.format(spelling))
                }
                Piece::Computed(computed) => text.write_str(&computed.text(time.date_naive())),
                Piece::Fraction(digits) => {
                    text.write_str(&format!("{:09}", time.nanosecond())[..*digits as usize])
                }
            };
            written.map_err(|_| {
                Error::invalid(format!("the date pattern '{}' cannot be written", self.to_strftime()))
            })?;
            match piece {
                Piece::Capitals(_) => text[start..].make_ascii_uppercase(),
                Piece::Small(_) => text[start..].make_ascii_lowercase(),
                Piece::Text(_) | Piece::Field(_) | Piece::Fraction(_) | Piece::Computed(_) => {}
            }
        }
        Ok(())
    }

    /// The time that `text` spells, and its offset in seconds if it has one. Missing fields are those of 1970-01-01 00:00.
    pub fn parse(&self, text: &str) -> Option<(NaiveDateTime, Option<i32>)> {
        let mut parsed = Parsed::new();
        let mut rest = text.trim();
        for piece in &self.0 {
            rest = match piece {
                Piece::Text(own) if own.trim().is_empty() => rest.trim_start(),
                Piece::Text(own) => rest.strip_prefix(own.as_str())?,
                Piece::Field(spelling)
                    if let Some(after) = read_plain_number(spelling, rest, &mut parsed) =>
                {
                    after
                }
                Piece::Field(spelling) | Piece::Capitals(spelling) | Piece::Small(spelling) => {
                    parse_and_remainder(&mut parsed, rest, StrftimeItems::new(spelling)).ok()?
                }
                Piece::Computed(Computed::DaySuffix) => rest.get(2..)?,
                Piece::Computed(_) => return None,
                Piece::Fraction(_) => {
                    let (digits, after) =
                        rest.split_at(rest.bytes().take(9).take_while(u8::is_ascii_digit).count());
                    parsed
                        .set_nanosecond(digits.parse::<i64>().ok()? * 10i64.pow(9 - digits.len() as u32))
                        .ok()?;
                    after
                }
            };
        }
        let offset = parsed.offset().or(parsed.timestamp().map(|_| 0));
        if parsed.timestamp().is_none() {
            fill_in(&mut parsed);
        }
        Some((
            parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok().filter(|_| rest.is_empty())?,
            offset,
        ))
    }
}

/// Sets the fields that are missing. Setting one that was read fails and changes nothing.
fn fill_in(parsed: &mut Parsed) {
    if parsed.year_mod_100().is_none() && parsed.isoyear().is_none() {
        let _ = parsed.set_year(1970);
    }
    if parsed.to_naive_date().is_err() && parsed.ordinal().is_none() {
        let _ = parsed.set_month(1);
        let _ = parsed.set_day(1);
    }
    let _ = parsed.set_ampm(false);
    let _ = parsed.set_hour12(12);
    let _ = parsed.set_minute(0);
    let _ = parsed.set_second(0);
}
