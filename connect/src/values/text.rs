//! Values in the plain text that databases print. Nothing is guessed, and nothing is rounded.

use chrono::NaiveDate;
use lakebed_format::calendar::{DAY_MICROS, civil_date, date_text, timestamp_text};
use lakebed_format::{Datum, Error, Type};

const MAX_SHOWN_CHARACTERS: usize = 60;

/// The error for a value, printed as `text`, that `data_type` cannot hold.
pub fn misfit(text: &str, data_type: &Type) -> Error {
    let shown: String = text.chars().take(MAX_SHOWN_CHARACTERS).collect();
    Error::invalid(format!("'{shown}{}' is no {data_type}", if shown.len() < text.len() { "…" } else { "" }))
}

/// The days from 1970 to a date of the Gregorian calendar, if there is such a date.
pub fn civil_days(year: i32, month: u32, day: u32) -> Option<i64> {
    Some((NaiveDate::from_ymd_opt(year, month, day)? - NaiveDate::default()).num_days())
}

fn digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// A number, which may have an exponent, as a whole number of units of `10^-scale`.
pub fn parse_decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = [whole, fraction].concat();
    let significant = all.trim_end_matches('0');
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) + whole.len() as i64
        - significant.len() as i64;
    if significant.is_empty() {
        return (!all.is_empty()).then_some(0);
    }
    let value = digits::<i128>(significant)?.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
    (value < 10_i128.pow(precision.into())).then_some(if mantissa.starts_with('-') { -value } else { value })
}

fn date(text: &str, is_before_christ: bool) -> Option<i64> {
    let mut parts = text.rsplitn(3, '-');
    let (day, month, year) =
        (digits(parts.next()?)?, digits(parts.next()?)?, parts.next()?.parse::<i32>().ok()?);
    civil_days(if is_before_christ { 1 - year } else { year }, month, day)
}

/// `hh:mm`, with or without seconds and their fraction, in nanoseconds since midnight.
fn clock_nanos(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = whole.splitn(3, ':').map(digits::<i64>);
    let (hour, minute, second) = (parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?);
    let nanos: i64 = digits(&format!("{fraction:0<9}")).filter(|_| fraction.len() <= 9)?;
    (hour < 24 && minute < 60 && second < 60)
        .then(|| ((hour * 60 + minute) * 60 + second) * 1_000_000_000 + nanos)
}

/// `Z`, or a sign with hours, minutes and seconds, in seconds east of Greenwich.
fn offset_seconds(text: &str) -> Option<i64> {
    let Some(unsigned) = text.strip_prefix(['+', '-']) else { return ["", "Z"].contains(&text).then_some(0) };
    let packed: i64 =
        digits(&format!("{:0<6}", unsigned.replace(':', ""))).filter(|packed| *packed < 240_000)?;
    let seconds = packed / 10_000 * 3600 + packed / 100 % 100 * 60 + packed % 100;
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

/// A date with or without a time and an offset, in nanoseconds since 1970.
fn timestamp_nanos(text: &str, is_before_christ: bool) -> Option<i128> {
    let (day, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let (clock, offset) = time.split_at(time.find(['+', '-', 'Z']).unwrap_or(time.len()));
    let within_day = clock_nanos(clock.trim_end())? - offset_seconds(offset)? * 1_000_000_000;
    Some(i128::from(date(day, is_before_christ)?) * i128::from(DAY_MICROS) * 1000 + i128::from(within_day))
}

/// The value of a flat type that `text` stands for, unless the type cannot hold it exactly.
pub fn parse(text: &str, data_type: &Type) -> Option<Datum> {
    let (moment, is_before_christ) = text.strip_suffix(" BC").map_or((text, false), |rest| (rest, true));
    let whole_micros = |nanos: i128| (nanos % 1000 == 0).then_some(nanos / 1000);
    let within_64_bits = |ticks: i128| i64::try_from(ticks).ok().map(i128::from);
    Some(Datum::Int(match data_type {
        Type::String | Type::Varchar(_) | Type::Char(_) | Type::Binary => return Some(Datum::bytes(text)),
        Type::Uuid => return Some(Datum::bytes(uuid::Uuid::try_parse(text).ok()?.as_bytes())),
        Type::Float => return Some(Datum::Float(text.parse::<f32>().ok()?.into())),
        Type::Double => return Some(Datum::Float(text.parse().ok()?)),
        Type::Boolean => {
            ["f", "t", "false", "true", "0", "1"].iter().position(|word| text.eq_ignore_ascii_case(word))?
                as i128
                % 2
        }
        Type::TinyInt => text.parse::<i8>().ok()?.into(),
        Type::SmallInt => text.parse::<i16>().ok()?.into(),
        Type::Int => text.parse::<i32>().ok()?.into(),
        Type::BigInt => text.parse::<i64>().ok()?.into(),
        Type::Decimal { precision, scale } => parse_decimal(text, *precision, *scale)?,
        Type::Date => date(moment, is_before_christ)?.into(),
        Type::Time => whole_micros(clock_nanos(text)?.into())?,
        Type::Timestamp | Type::TimestampTz => {
            within_64_bits(whole_micros(timestamp_nanos(moment, is_before_christ)?)?)?
        }
        Type::TimestampNs | Type::TimestampTzNs => {
            within_64_bits(timestamp_nanos(moment, is_before_christ)?)?
        }
        _ => return None,
    }))
}

/// A number, a date or a time as SQL writes it, without quotes. There is none for a year that some systems lack.
pub fn literal(datum: &Datum, data_type: &Type) -> Option<String> {
    let value = datum.as_int()?;
    let is_usual = |days: i128| (1000..=9999).contains(&civil_date(days as i64).0);
    let timestamp = || timestamp_text(value as i64, 1_000_000);
    match data_type {
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt | Type::Decimal { scale: 0, .. } => {
            Some(value.to_string())
        }
        Type::Decimal { scale, .. } => {
            let (unit, sign, places) =
                (10_u128.pow((*scale).into()), if value < 0 { "-" } else { "" }, usize::from(*scale));
            Some(format!("{sign}{}.{:0places$}", value.unsigned_abs() / unit, value.unsigned_abs() % unit))
        }
        Type::Date => is_usual(value).then(|| date_text(value as i64)),
        Type::Timestamp | Type::TimestampTz => is_usual(value.div_euclid(DAY_MICROS.into())).then(timestamp),
        Type::Time if (0..DAY_MICROS.into()).contains(&value) => {
            Some(timestamp().split_once(' ')?.1.to_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_refused() {
        let cases = [
            ("-12.50", Some(-1250)),
            ("12.5000", Some(1250)),
            ("1E+2", Some(10_000)),
            ("125e-2", Some(125)),
            ("0.000", Some(0)),
            (".5", Some(50)),
            ("999.99", Some(99_999)),
            ("1000", None),
            ("0.001", None),
            ("1e999999", None),
            ("NaN", None),
            ("--1", None),
            ("", None),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_decimal(text, 5, 2), expected, "{text}");
        }
    }

    #[test]
    fn times_are_read_with_their_offsets_and_eras() {
        let micros = |text| parse(text, &Type::TimestampTz).and_then(|datum| datum.as_int());
        assert_eq!(micros("1970-01-01T05:30:00.25+05:30"), Some(250_000));
        assert_eq!(micros("1969-12-31 23:00:00-01"), Some(0));
        assert_eq!(micros("0001-01-01 00:00:00+00 BC"), Some(-62_167_219_200_000_000));
        for refused in ["infinity", "2020-02-30", "2020-01-01 24:00:00", "2020-01-01 00:00:00.0000001"] {
            assert_eq!(micros(refused), None, "{refused}");
        }
    }
}
