//! PostgreSQL's types as ours, and its values in the binary form of COPY and in the text of replication.

use lakebed_format::calendar::DAY_MICROS;
use lakebed_format::{Datum, Error, Result, Type};

use super::message::Fields;
use crate::changes::{Column, Form};
use crate::values::{ColumnBuilder, Value, misfit, parse};

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i64 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS * DAY_MICROS;
/// The dates that both the copy and the log can give lie within so many days of 1970.
const MAX_DAYS: i64 = 90_000_000;
/// The places of a `numeric` that states none, as for a bare NUMERIC of our own.
const DEFAULT_SCALE: i32 = 10;

/// The types whose text is their usual form.
const PRINTED: [&str; 13] = [
    "bit", "char", "cidr", "citext", "inet", "interval", "json", "jsonb", "macaddr", "macaddr8", "timetz",
    "varbit", "xml",
];

/// Our type for the flat type with this name and modifier, and how its values are read.
pub(super) fn flat_type(name: &str, modifier: i32, is_built_in: bool, is_enum: bool) -> (Type, Form) {
    let native = match name {
        _ if is_enum || name == "citext" || (is_built_in && PRINTED.contains(&name)) => {
            return (Type::String, Form::Text);
        }
        _ if !is_built_in => return (Type::String, Form::Unsupported),
        "bool" => Type::Boolean,
        "int2" => Type::SmallInt,
        "int4" => Type::Int,
        "int8" | "oid" => Type::BigInt,
        "float4" => Type::Float,
        "float8" => Type::Double,
        "numeric" => {
            // The modifier has the precision in its upper half, and the scale in 11 bits with a sign.
            let stated =
                (modifier >= 4).then(|| ((modifier - 4) >> 16, (((modifier - 4) & 0x7ff) ^ 1024) - 1024));
            let (precision, scale) = stated.unwrap_or((38, DEFAULT_SCALE));
            let (precision, scale) = ((precision - scale.min(0)).max(scale), scale.max(0));
            if precision > 38 {
                return (Type::String, Form::Unsupported);
            }
            Type::Decimal { precision: precision as u8, scale: scale as u8 }
        }
        "text" | "varchar" | "bpchar" | "name" => Type::String,
        "bytea" => Type::Binary,
        "uuid" => Type::Uuid,
        "date" => Type::Date,
        "time" => Type::Time,
        "timestamp" => Type::Timestamp,
        "timestamptz" => Type::TimestampTz,
        _ => return (Type::String, Form::Unsupported),
    };
    (native, Form::Native)
}

/// Whether the source pads the column's text with spaces, which mean nothing there.
fn is_padded(column: &Column) -> bool {
    column.source_type == "bpchar" && column.form == Form::Native
}

/// Whether COPY is asked for the column's text, and not for its binary form.
pub(super) fn is_copied_as_text(column: &Column) -> bool {
    column.form != Form::Native || column.data_type.is_nested()
}

fn flat_from_text(column: &Column, data_type: &Type, text: &str) -> Result<Datum> {
    let datum = match data_type {
        Type::Binary => text
            .strip_prefix("\\x")
            .and_then(|digits| hex::decode(digits).ok())
            .map(|bytes| Datum::Bytes(bytes.into())),
        _ if is_padded(column) => Some(Datum::bytes(text.trim_end_matches(' '))),
        _ => parse(text, data_type),
    };
    datum.ok_or_else(|| misfit(text, data_type))
}

/// The elements of an array of one dimension that starts at 1.
pub(super) fn elements(text: &str) -> Option<Vec<Option<String>>> {
    let mut letters = text.strip_prefix('{')?.strip_suffix('}')?.chars().peekable();
    let mut elements = Vec::new();
    while let Some(first) = letters.next() {
        let mut element = String::new();
        match first {
            '{' => return None,
            '"' => loop {
                match letters.next()? {
                    '"' => break,
                    '\\' => element.push(letters.next()?),
                    letter => element.push(letter),
                }
            },
            _ => element.extend(
                [first].into_iter().chain(std::iter::from_fn(|| letters.next_if(|letter| *letter != ','))),
            ),
        }
        elements.push((first == '"' || element != "NULL").then_some(element));
        letters.next();
    }
    Some(elements)
}

/// The value that PostgreSQL prints as `text`.
pub(super) fn from_text(column: &Column, text: &[u8]) -> Result<Value> {
    let text = std::str::from_utf8(text).map_err(|_| Error::invalid("a text is not UTF-8"))?;
    let Type::Array(element) = &column.data_type else {
        return flat_from_text(column, &column.data_type, text).map(Value::Scalar);
    };
    let value = |text: Option<String>| {
        text.map(|text| flat_from_text(column, &element.data_type, &text)).transpose().map(Value::from)
    };
    let elements = elements(text).ok_or_else(|| misfit(text, &column.data_type))?;
    elements.into_iter().map(value).collect::<Result<_>>().map(Value::Parts)
}

/// A `numeric` has digits in base 10,000, of which the first stands for `10000^weight`.
#[inline]
fn numeric(bytes: &[u8], precision: u8, scale: u8) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut exponent) = ([1; 39], 1);
        while exponent < 39 {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    let mut fields = Fields(bytes);
    let (_, weight, sign, _) =
        (fields.i16().ok()?, fields.i16().ok()?, fields.i16().ok()?, fields.i16().ok()?);
    let mut value = 0_i128;
    for (place, digit) in fields.0.as_chunks::<2>().0.iter().enumerate() {
        let (digit, exponent) =
            (u16::from_be_bytes(*digit), 4 * (i32::from(weight) - place as i32) + i32::from(scale));
        let part = match exponent {
            0..=34 => i128::from(digit) * POWERS[exponent as usize],
            35.. => i128::from(digit).checked_mul(*POWERS.get(exponent as usize)?)?,
            -3..0 if digit % POWERS[-exponent as usize] as u16 == 0 => {
                (digit / POWERS[-exponent as usize] as u16).into()
            }
            _ => return None,
        };
        value = value.checked_add(part)?;
    }
    match sign {
        _ if value >= POWERS[usize::from(precision)] => None,
        0 => Some(value),
        0x4000 => Some(-value),
        // NaN and the infinities.
        _ => None,
    }
}

/// Adds a value of a binary COPY.
#[inline]
pub(crate) fn push_copied(column: &Column, bytes: &[u8], into: &mut ColumnBuilder) -> Result<()> {
    let integer = || match bytes.len() {
        1 => Some(i64::from(bytes[0])),
        2 => Some(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        4 if matches!(column.data_type, Type::BigInt) => {
            Some(u32::from_be_bytes(bytes.try_into().ok()?).into())
        }
        4 => Some(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        _ => Some(i64::from_be_bytes(bytes.try_into().ok()?)),
    };
    let shifted = |epoch: i64, limit: i64| {
        integer()?.checked_add(epoch).filter(|value| value.unsigned_abs() < limit as u64)
    };
    let whole = |value: Option<i64>| value.map(|value| Datum::Int(value.into()));
    let datum = match &column.data_type {
        Type::Array(_) => return into.push(&from_text(column, bytes)?),
        Type::String if is_padded(column) => {
            return into.push_bytes(
                &bytes[..bytes.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)],
            );
        }
        Type::String | Type::Binary | Type::Uuid => return into.push_bytes(bytes),
        Type::Float => bytes.try_into().ok().map(|bytes| Datum::Float(f32::from_be_bytes(bytes).into())),
        Type::Double => bytes.try_into().ok().map(|bytes| Datum::Float(f64::from_be_bytes(bytes))),
        Type::Decimal { precision, scale } => numeric(bytes, *precision, *scale).map(Datum::Int),
        Type::Date => whole(shifted(EPOCH_DAYS, MAX_DAYS)),
        Type::Time => whole(shifted(0, DAY_MICROS)),
        Type::Timestamp | Type::TimestampTz => whole(shifted(EPOCH_MICROS, MAX_DAYS * DAY_MICROS)),
        _ => whole(integer()),
    };
    match datum {
        Some(datum) => into.push_datum(&datum),
        None => {
            let cause = match column.data_type {
                Type::Decimal { .. } => "NaN, infinite, or has more digits or places than",
                _ => "infinite, or outside the range of",
            };
            Err(Error::invalid(format!("a value is {cause} {}", column.data_type)))
        }
    }
}
