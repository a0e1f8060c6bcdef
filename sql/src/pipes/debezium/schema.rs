//! The types of Kafka Connect and of Debezium, and their encoded values as plain JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::i256;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_files::values::{Cell, Form, json};
use lakebed_format::calendar::{date_text, timestamp_text};
use lakebed_format::{Error, Field, Result, Type};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::pipes::settings::Cdc;

#[derive(Deserialize)]
pub(super) struct Schema {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    field: Option<String>,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
    #[serde(default)]
    fields: Vec<Arc<Schema>>,
    items: Option<Arc<Schema>>,
    values: Option<Arc<Schema>>,
    default: Option<Box<RawValue>>,
}

/// What a number or some bytes stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Decimal,
    ScaledDecimal,
    Days,
    /// With the ticks in a second.
    Time(i64),
    Timestamp(i64),
}

impl Schema {
    pub fn field(&self, name: &str) -> Option<&Arc<Self>> {
        self.fields.iter().find(|field| field.field.as_deref() == Some(name))
    }

    /// Debezium gives a default such as `now()` or a random UUID as zero.
    pub fn constant_default(&self) -> Option<Cell<'_>> {
        let default = Cell::json(self.default.as_ref()?.get());
        let is_zero = default.raw == "0"
            || ["\"1970-01-01T00:00:00", "\"1970-01-01Z", "\"00:00:00Z", "\"00000000-0000-"]
                .iter()
                .any(|start| default.raw.starts_with(start));
        let may_vary =
            self.to_type().ticks_per_day().is_some() || matches!(self.to_type(), Type::Time | Type::Uuid);
        Some(default).filter(|default| !(default.is_null() || is_zero && may_vary))
    }

    fn parameter(&self, name: &str) -> Option<i32> {
        self.parameters.get(name)?.to_string().trim_matches('"').parse().ok()
    }

    fn logical_name(&self) -> &str {
        let own = self
            .name
            .as_deref()
            .filter(|name| name.starts_with("io.debezium.") || name.starts_with("org.apache.kafka.connect."));
        own.and_then(|name| name.rsplit('.').next()).unwrap_or_default()
    }

    fn meaning(&self) -> Option<Meaning> {
        Some(match self.logical_name() {
            "Decimal" => Meaning::Decimal,
            "VariableScaleDecimal" => Meaning::ScaledDecimal,
            "Date" => Meaning::Days,
            "Time" => Meaning::Time(1000),
            "MicroTime" => Meaning::Time(1_000_000),
            "NanoTime" => Meaning::Time(1_000_000_000),
            "Timestamp" => Meaning::Timestamp(1000),
            "MicroTimestamp" => Meaning::Timestamp(1_000_000),
            "NanoTimestamp" => Meaning::Timestamp(1_000_000_000),
            _ => return None,
        })
    }

    /// The type of a new column. Text holds a decimal that no DECIMAL is sure to.
    pub fn to_type(&self) -> Type {
        let part = |part: &Option<Arc<Self>>| part.as_ref().map_or(Type::String, |part| part.to_type());
        match (self.meaning(), self.logical_name(), self.kind.as_str()) {
            (Some(Meaning::Decimal), ..) => match (
                self.parameter("connect.decimal.precision").unwrap_or(38),
                self.parameter("scale").unwrap_or(0),
            ) {
                (precision @ 1..=38, scale) if (0..=precision).contains(&scale) => {
                    Type::Decimal { precision: precision as u8, scale: scale as u8 }
                }
                _ => Type::String,
            },
            (Some(Meaning::ScaledDecimal), ..) => Type::String,
            (Some(Meaning::Days), ..) => Type::Date,
            (Some(Meaning::Time(_)), ..) => Type::Time,
            (Some(Meaning::Timestamp(1_000_000_000)), ..) => Type::TimestampNs,
            (Some(Meaning::Timestamp(_)), ..) => Type::Timestamp,
            (_, "ZonedTimestamp", _) => Type::TimestampTz,
            (_, "IsoDate", _) => Type::Date,
            (_, "IsoTime", _) => Type::Time,
            (_, "IsoTimestamp", _) => Type::Timestamp,
            (_, "Uuid", _) => Type::Uuid,
            (.., "boolean") => Type::Boolean,
            (.., "int8" | "int16") => Type::SmallInt,
            (.., "int32") => Type::Int,
            (.., "int64") => Type::BigInt,
            (.., "float" | "float32") => Type::Float,
            (.., "double" | "float64") => Type::Double,
            (.., "bytes") => Type::Binary,
            (.., "array") => Type::array(part(&self.items)),
            (.., "map") => Type::map(Type::String, part(&self.values)),
            (.., "struct") if !self.fields.is_empty() => Type::Struct(
                self.fields
                    .iter()
                    .map(|field| Field::new(field.field.clone().unwrap_or_default(), field.to_type()))
                    .collect(),
            ),
            _ => Type::String,
        }
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Bytes in two's complement, the highest first.
fn decimal(encoded: &str, scale: i32) -> Option<String> {
    let bytes = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .filter(|bytes| (1..=32).contains(&bytes.len()) && scale.abs() <= 1000)?;
    let mut whole = [if bytes[0] >= 0x80 { 0xff } else { 0 }; 32];
    whole[32 - bytes.len()..].copy_from_slice(&bytes);
    let text = i256::from_be_bytes(whole).to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let Ok(places @ 1..) = usize::try_from(scale) else {
        return Some(text.clone() + &"0".repeat(scale.unsigned_abs() as usize));
    };
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (before, after) = digits.split_at(digits.len() - places);
    Some(format!("{sign}{before}.{after}"))
}

impl Cdc {
    /// Whether `value` stands for a large one that has not changed, in any of the forms that a column's type gives that.
    pub(super) fn is_placeholder(&self, value: Cell<'_>) -> bool {
        let is_word = |text: &str| {
            text == self.placeholder
                || (text.len() == self.placeholder.len().div_ceil(3) * 4
                    && text == BASE64_STANDARD.encode(&self.placeholder))
        };
        let is_map = |text: &str| {
            text.len() < 8 * self.placeholder.len() + 16
                && json::members(text)
                    .is_some_and(|members| matches!(&members[..], [(key, _)] if is_word(key)))
        };
        match value.raw.as_bytes().first() {
            Some(b'"') => is_word(&value.text()) || (value.raw.starts_with("\"{") && is_map(&value.text())),
            Some(b'{') => is_map(value.raw),
            Some(b'[') if value.raw.len() < 16 * self.placeholder.len() + 64 => json::elements(value.raw)
                .is_some_and(|elements| match &elements[..] {
                    // The second is the UUID that is made from the default placeholder.
                    [only] => is_word(&only.text()) || only.text() == "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
                    bytes => {
                        bytes.iter().map(|byte| byte.raw.parse().ok()).eq(self.placeholder.bytes().map(Some))
                    }
                }),
            _ => false,
        }
    }

    /// Without a schema, the type of the column tells what a value stands for.
    fn meaning(&self, value: Cell<'_>, to: &Type) -> Result<Option<Meaning>> {
        let unit = |by_size: Option<i64>| {
            self.ticks_per_second.or(by_size).ok_or_else(|| {
                Error::invalid(format!(
                    "the unit of {} is unknown without a schema; set CDC_TIME_UNIT to 'ms', 'us' or 'ns'",
                    value.raw
                ))
            })
        };
        // Only a time in the first seven weeks of 1970 looks like one from 1990 to 2100 in a coarser unit.
        let is_recent = |ticks: i64| {
            move |unit: &i64| ticks == 0 || (631_152_000..4_102_444_800).contains(&(ticks / unit))
        };
        Ok(match (value.raw.parse::<i64>(), to) {
            (Ok(_), Type::Date) => Some(Meaning::Days),
            (Ok(_), Type::Time) => Some(Meaning::Time(unit(
                (value.raw == "0" || (9..=11).contains(&value.raw.len())).then_some(1_000_000),
            )?)),
            (Ok(ticks), _) if to.ticks_per_day().is_some() => Some(Meaning::Timestamp(unit(
                [1000, 1_000_000, 1_000_000_000].into_iter().find(is_recent(ticks)),
            )?)),
            (_, Type::Decimal { .. } | Type::Double) if value.raw.starts_with('{') => {
                Some(Meaning::ScaledDecimal)
            }
            (_, Type::Decimal { .. }) if value.form == Form::String => {
                let text = value.text();
                let readings = [text.parse::<f64>().is_ok(), decimal(&text, 0).is_some()];
                match self.has_base64_decimals {
                    None if readings == [true; 2] => {
                        return Err(Error::invalid(format!(
                            "{} may be digits or base64; set CDC_DECIMAL to 'string' or 'base64'",
                            value.shown()
                        )));
                    }
                    stated => stated.unwrap_or(readings[1]).then_some(Meaning::Decimal),
                }
            }
            _ => None,
        })
    }

    /// `value` as JSON that a column of type `to` reads rightly.
    pub(super) fn decoded(&self, value: Cell<'_>, schema: Option<&Schema>, to: &Type) -> Result<String> {
        if value.is_null() {
            return Ok("null".to_owned());
        }
        let malformed = || Error::invalid(format!("{} is not encoded as its type says", value.shown()));
        let ticks = || value.raw.parse::<i64>().map_err(|_| malformed());
        let meaning = schema.map_or_else(|| self.meaning(value, to), |schema| Ok(schema.meaning()))?;
        let text = match meaning {
            Some(Meaning::Decimal) if value.form == Form::String => {
                let scale =
                    schema.map_or(to.exact_scale().map(i32::from), |schema| schema.parameter("scale"));
                scale.and_then(|scale| decimal(&value.text(), scale)).ok_or_else(malformed)?
            }
            Some(Meaning::ScaledDecimal) => {
                let members = json::members(value.raw).ok_or_else(malformed)?;
                let part =
                    |name: &str| members.iter().find(|(key, _)| key == name).map(|(_, part)| part.text());
                part("scale")
                    .and_then(|scale| decimal(&part("value")?, scale.parse().ok()?))
                    .ok_or_else(malformed)?
            }
            _ if to.exact_scale().is_some() => return Ok(value.raw.to_owned()),
            Some(Meaning::Days) => date_text(ticks()?.clamp(i32::MIN.into(), i32::MAX.into())),
            Some(Meaning::Time(unit)) => {
                let text = timestamp_text(ticks()?, unit);
                text.strip_prefix("1970-01-01 ")
                    .ok_or_else(|| Error::invalid(format!("{} is no time of day", value.raw)))?
                    .to_owned()
            }
            Some(Meaning::Timestamp(unit)) => timestamp_text(ticks()?, unit),
            // Debezium ends an ISO string with Z, even where the source's type has no zone.
            None if value.form == Form::String
                && matches!(to, Type::Date | Type::Time | Type::Timestamp | Type::TimestampNs) =>
            {
                value.text().trim_end_matches('Z').to_owned()
            }
            None if *to == Type::Binary && schema.is_some_and(|schema| schema.kind != "bytes") => {
                return Err(Error::invalid(
                    "a BINARY column needs the connector's binary.handling.mode to be bytes",
                ));
            }
            _ => return self.decoded_parts(value, schema, to),
        };
        Ok(quoted(&text))
    }

    fn decoded_parts(&self, value: Cell<'_>, schema: Option<&Schema>, to: &Type) -> Result<String> {
        let part_type = |name: &str| {
            to.children()
                .into_iter()
                .rfind(|part| !matches!(to, Type::Struct(_)) || lakebed_format::same_name(&part.name, name))
                .map_or(&Type::String, |part| &part.data_type)
        };
        let has_types = schema.is_some() || to.is_nested();
        if let (Some(elements), true) = (json::elements(value.raw), has_types) {
            let items = schema.and_then(|schema| schema.items.as_deref());
            let elements = elements.into_iter().map(|element| self.decoded(element, items, part_type("")));
            return Ok(format!("[{}]", elements.collect::<Result<Vec<_>>>()?.join(",")));
        }
        let (Some(members), true) = (json::members(value.raw), has_types) else {
            return Ok(value.raw.to_owned());
        };
        let member = |(key, value): &(std::borrow::Cow<'_, str>, Cell<'_>)| {
            let schema = schema.and_then(|schema| schema.values.as_ref().or(schema.field(key)));
            Ok(format!(
                "{}:{}",
                quoted(key),
                self.decoded(*value, schema.map(|schema| &**schema), part_type(key))?
            ))
        };
        Ok(format!("{{{}}}", members.iter().map(member).collect::<Result<Vec<_>>>()?.join(",")))
    }
}
