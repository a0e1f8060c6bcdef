//! Prints the binary JSON of the binlog as the server prints it for a query.

use std::fmt::Write;
use std::io;

use mysql_common::binlog::jsonb::{JsonDom, JsonNumber, JsonScalar, ObjectKey, Value};

/// The server writes a number with an exponent if its first digit is further from the point than this.
const MAX_PLAIN_DIGITS: i32 = 15;

fn double(number: f64) -> String {
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let (digits, point) =
        (mantissa.bytes().filter(u8::is_ascii_digit).count() as i32, exponent.parse().unwrap_or(0) + 1);
    match number.to_string() {
        _ if point <= -MAX_PLAIN_DIGITS || (point > MAX_PLAIN_DIGITS && digits <= point) => scientific,
        plain if plain.contains('.') => plain,
        whole => whole + ".0",
    }
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn array<'a>(elements: impl Iterator<Item = io::Result<Value<'a>>>, text: &mut String) -> io::Result<()> {
    text.push('[');
    for (position, element) in elements.enumerate() {
        text.push_str(if position > 0 { ", " } else { "" });
        print(element?, text)?;
    }
    text.push(']');
    Ok(())
}

fn object<'a>(
    members: impl Iterator<Item = io::Result<(ObjectKey<'a>, Value<'a>)>>,
    text: &mut String,
) -> io::Result<()> {
    text.push('{');
    for (position, member) in members.enumerate() {
        let (key, value) = member?;
        let _ = write!(text, "{}{}: ", if position > 0 { ", " } else { "" }, string(&key.value()));
        print(value, text)?;
    }
    text.push('}');
    Ok(())
}

pub(super) fn print(value: Value<'_>, text: &mut String) -> io::Result<()> {
    let scalar = match value {
        Value::SmallArray(elements) => return array(elements.iter(), text),
        Value::LargeArray(elements) => return array(elements.iter(), text),
        Value::SmallObject(members) => return object(members.iter(), text),
        Value::LargeObject(members) => return object(members.iter(), text),
        scalar => scalar.parse()?,
    };
    text.push_str(&match scalar {
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Double(number))) => double(number),
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(number))) => number.to_string(),
        JsonDom::Scalar(JsonScalar::DateTime(time)) => string(&format!("{time:.6}")),
        other => serde_json::Value::from(other).to_string(),
    });
    Ok(())
}
