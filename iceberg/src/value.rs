//! Single values as Iceberg writes them: as bounds, and in JSON.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use lakebed_format::calendar::timestamp_text;
use lakebed_format::convert::convert;
use lakebed_format::{Datum, Error, Result, Transform, Type};
use serde_json::Value;

pub(crate) fn from_big_endian(bytes: &[u8]) -> Option<Datum> {
    let (first, rest) = bytes.split_first().filter(|_| bytes.len() <= 16)?;
    Some(Datum::Int(
        rest.iter().fold((*first as i8).into(), |value: i128, &byte| value << 8 | i128::from(byte)),
    ))
}

/// Our zero stands for both, so as a lower bound it is the negative one.
pub(crate) fn to_bound(value: &Datum, data_type: &Type, is_lower: bool) -> Vec<u8> {
    match (value, data_type) {
        (Datum::Bytes(bytes), _) => bytes.to_vec(),
        (Datum::Float(value), _) => {
            let value = if *value == 0.0 && is_lower { -0.0 } else { *value };
            if data_type == &Type::Float {
                (value as f32).to_le_bytes().into()
            } else {
                value.to_le_bytes().into()
            }
        }
        (Datum::Int(value), Type::Boolean) => vec![*value as u8],
        (Datum::Int(value), Type::Decimal { .. }) => {
            let sign_bits = if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
            value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
        }
        (Datum::Int(value), Type::TinyInt | Type::SmallInt | Type::Int | Type::Date) => {
            (*value as i32).to_le_bytes().into()
        }
        (Datum::Int(value), _) => (*value as i64).to_le_bytes().into(),
    }
}

/// None for a bound that cannot be relied on. It may be from before the type was widened.
pub(crate) fn from_bound(bytes: &[u8], data_type: &Type) -> Option<Datum> {
    let (four, eight) = (bytes.try_into().ok(), bytes.try_into().ok());
    match data_type {
        Type::String | Type::Binary => Some(Datum::bytes(bytes)),
        Type::Boolean => Some(Datum::Int((*bytes.first()? != 0).into())),
        Type::Decimal { .. } => from_big_endian(bytes),
        Type::Float | Type::Double => four
            .map(|bytes| f32::from_le_bytes(bytes).into())
            .or(eight.map(f64::from_le_bytes))
            .map(Datum::float),
        Type::Int | Type::BigInt | Type::Date if four.is_some() => {
            four.map(|bytes| Datum::Int(i32::from_le_bytes(bytes).into()))
        }
        // Java orders UUIDs as signed numbers.
        Type::Uuid => None,
        _ => eight.map(|bytes| Datum::Int(i64::from_le_bytes(bytes).into())),
    }
}

pub(crate) fn to_json(value: &Datum, data_type: &Type) -> Value {
    let instant = |ticks: &i128, per_second, zone| {
        (timestamp_text(*ticks as i64, per_second).replace(' ', "T") + zone).into()
    };
    match (value, data_type) {
        (Datum::Float(value), _) => (*value).into(),
        (Datum::Int(value), Type::Boolean) => (*value != 0).into(),
        (Datum::Int(value), Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt) => {
            (*value as i64).into()
        }
        (Datum::Int(ticks), Type::Timestamp) => instant(ticks, 1_000_000, ""),
        (Datum::Int(ticks), Type::TimestampTz) => instant(ticks, 1_000_000, "+00:00"),
        (Datum::Int(ticks), Type::TimestampNs) => instant(ticks, 1_000_000_000, ""),
        (Datum::Int(ticks), Type::TimestampTzNs) => instant(ticks, 1_000_000_000, "+00:00"),
        _ => Transform::Identity.value_text(data_type, value).into(),
    }
}

pub(crate) fn from_json(json: &Value, data_type: &Type) -> Result<Option<Datum>> {
    let misfit = || Error::unsupported(format!("the default {json} for {data_type}"));
    let text = match json {
        Value::Null => return Ok(None),
        _ if data_type.is_nested() => return Err(misfit()),
        Value::String(text) if data_type == &Type::Binary => {
            return hex::decode(text).map(|bytes| Some(Datum::bytes(bytes))).map_err(|_| misfit());
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let value = convert(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), &data_type.to_arrow())
        .map_err(|_| misfit())?;
    Ok(Datum::from_array(&value, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_bound_is_its_shortest_twos_complement() {
        let decimal = Type::Decimal { precision: 38, scale: 2 };
        for (value, bytes) in
            [(345, "0159"), (-1_234_567, "ed2979"), (0, "00"), (-1, "ff"), (128, "0080"), (-128, "80")]
        {
            assert_eq!(hex::encode(to_bound(&Datum::Int(value), &decimal, true)), bytes);
            assert_eq!(from_bound(&hex::decode(bytes).unwrap(), &decimal), Some(Datum::Int(value)));
        }
    }
}
