//! MySQL's types as ours. The values of a query and those of the binlog both pass through [`value`].

use encoding_rs::Encoding;
use lakebed_format::calendar::DAY_MICROS;
use lakebed_format::{Datum, Error, Result, Type};
use mysql::Value as Given;

use crate::changes::{Column, Form};
use crate::values::{Value, civil_days, misfit, parse};

pub(super) const INTEGERS: [&str; 5] = ["tinyint", "smallint", "mediumint", "int", "bigint"];
pub(super) const TEXTS: [&str; 6] = ["char", "varchar", "tinytext", "text", "mediumtext", "longtext"];
pub(super) const BINARIES: [&str; 6] = ["binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"];

/// The numbers in the brackets of a declaration such as `decimal(10,2)`.
pub(super) fn parameters(declaration: &str) -> Vec<usize> {
    let inner = declaration.split(['(', ')']).nth(1).unwrap_or_default();
    inner.split(',').filter_map(|number| number.parse().ok()).collect()
}

pub(super) fn is_unsigned(declaration: &str) -> bool {
    declaration.contains("unsigned")
}

/// Our type for a column, and how its values are read.
pub(super) fn our_type(name: &str, declaration: &str, is_wanted_as_text: bool) -> (Type, Form) {
    let native = match (name, is_unsigned(declaration), &parameters(declaration)[..]) {
        _ if TEXTS.contains(&name) => Type::String,
        _ if is_wanted_as_text => return (Type::String, Form::Text),
        ("enum" | "set" | "json" | "inet4" | "inet6", ..) => Type::String,
        ("tinyint", false, _) => Type::TinyInt,
        ("tinyint" | "year", ..) | ("smallint", false, _) => Type::SmallInt,
        ("smallint" | "mediumint", ..) | ("int", false, _) => Type::Int,
        ("bit", _, [1]) => Type::Boolean,
        ("bigint", true, _) | ("bit", _, [64]) => Type::Decimal { precision: 20, scale: 0 },
        ("int" | "bigint" | "bit", ..) => Type::BigInt,
        ("decimal", _, &[precision @ ..=38, scale]) => {
            Type::Decimal { precision: precision as u8, scale: scale as u8 }
        }
        ("decimal", ..) => return (Type::String, Form::Unsupported),
        ("float", ..) => Type::Float,
        ("double", ..) => Type::Double,
        ("date", ..) => Type::Date,
        ("time", ..) => Type::Time,
        ("datetime", ..) => Type::Timestamp,
        ("timestamp", ..) => Type::TimestampTz,
        ("uuid", ..) => Type::Uuid,
        _ if BINARIES.contains(&name) => Type::Binary,
        _ => return (Type::Binary, Form::Unsupported),
    };
    (native, Form::Native)
}

/// The encoding that gives the same characters as one of MySQL's character sets, if there is one.
pub(super) fn encoding(charset: &str) -> Option<&'static Encoding> {
    Some(match charset {
        "utf8" | "utf8mb3" | "utf8mb4" | "ascii" => encoding_rs::UTF_8,
        "latin1" => encoding_rs::WINDOWS_1252,
        "utf16" | "ucs2" => encoding_rs::UTF_16BE,
        "utf16le" => encoding_rs::UTF_16LE,
        "cp932" => encoding_rs::SHIFT_JIS,
        "cp1250" | "cp1251" | "latin2" | "gbk" | "euckr" => {
            Encoding::for_label(charset.replace("euckr", "euc-kr").as_bytes())?
        }
        _ => return None,
    })
}

/// A value as MySQL prints it. Bytes that are no text come in hexadecimal.
fn printed(column: &Column, given: &Given) -> String {
    let fraction = |micros: &u32| match parameters(&column.declaration)[..] {
        [digits @ 1..=6] => format!(".{micros:06}")[..=digits].to_owned(),
        _ => String::new(),
    };
    match given {
        Given::NULL => String::new(),
        Given::Int(number) => number.to_string(),
        Given::UInt(number) => number.to_string(),
        Given::Float(number) => number.to_string(),
        Given::Double(number) => number.to_string(),
        Given::Date(year, month, day, ..) if column.source_type == "date" => {
            format!("{year:04}-{month:02}-{day:02}")
        }
        Given::Date(year, month, day, hour, minute, second, micros) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
        Given::Time(is_negative, days, hour, minute, second, micros) => {
            let (sign, hours) = (if *is_negative { "-" } else { "" }, days * 24 + u32::from(*hour));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
        Given::Bytes(bytes) => match (column.source_type.as_str(), String::from_utf8_lossy(bytes)) {
            // ZEROFILL pads a query's values, and not those of the log.
            ("decimal", text) => match text.trim_start_matches('0') {
                rest if rest.is_empty() || rest.starts_with('.') => format!("0{rest}"),
                rest => rest.to_owned(),
            },
            ("inet6", text) if let Ok(address) = text.parse::<std::net::Ipv6Addr>() => address.to_string(),
            ("enum" | "set" | "json" | "uuid" | "inet4", text) => text.into_owned(),
            _ => hex::encode(bytes),
        },
    }
}

/// A value of `column`, in the form in which a prepared statement gives it. The zero date becomes NULL.
pub(super) fn value(column: &Column, given: Given) -> Result<Value> {
    let clock = |hour: u8, minute: u8, second: u8, micros: u32| {
        ((i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second)) * 1_000_000 + i64::from(micros)
    };
    let is_printed = column.form != Form::Native || column.source_type == "inet6";
    let datum = match (&column.data_type, given) {
        (_, Given::NULL) => return Ok(Value::Null),
        (Type::String, given) if is_printed => Datum::Bytes(printed(column, &given).into()),
        (Type::String | Type::Binary, Given::Bytes(bytes)) => Datum::Bytes(bytes.into()),
        (_, Given::Bytes(bits)) if column.source_type == "bit" => {
            Datum::Int(bits.iter().take(8).fold(0, |value, byte| value << 8 | i128::from(*byte)))
        }
        (number, Given::Int(value)) if number.exact_scale() == Some(0) => Datum::Int(value.into()),
        (number, Given::UInt(value)) if number.exact_scale() == Some(0) => Datum::Int(value.into()),
        (Type::Float, Given::Float(value)) => Datum::Float(value.into()),
        (Type::Double, Given::Double(value)) => Datum::Float(value),
        (Type::Date | Type::Timestamp | Type::TimestampTz, Given::Date(0, 0, 0, 0, 0, 0, 0)) => {
            return Ok(Value::Null);
        }
        (
            Type::Date | Type::Timestamp | Type::TimestampTz,
            Given::Date(year, month, day, hour, minute, second, micros),
        ) if let Some(days) = civil_days(year.into(), month.into(), day.into()) => {
            let is_date = column.data_type == Type::Date;
            Datum::Int(
                if is_date { days } else { days * DAY_MICROS + clock(hour, minute, second, micros) }.into(),
            )
        }
        (Type::Time, Given::Time(false, 0, hour, minute, second, micros)) => {
            Datum::Int(clock(hour, minute, second, micros).into())
        }
        (Type::Decimal { .. } | Type::Uuid, Given::Bytes(bytes)) => {
            let text = std::str::from_utf8(&bytes).map_err(|_| Error::invalid("a text is not UTF-8"))?;
            parse(text, &column.data_type).ok_or_else(|| misfit(text, &column.data_type))?
        }
        (data_type, given) => return Err(misfit(&printed(column, &given), data_type)),
    };
    Ok(Value::Scalar(datum))
}
