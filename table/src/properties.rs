//! The table properties that Lakebed acts on. Any other is kept for its users.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lakebed_format::{Error, Field, Result};
use lakebed_txlog::TableDefinition;

pub(crate) const SEQUENCE_COLUMN: &str = "sequence_column";

/// Properties of features that this release lacks. Keeping one would promise what does not happen.
const UNSUPPORTED: [&str; 3] = ["data_lifecycle", "ttl.column", "ttl.duration"];

const SECOND_MICROS: u64 = 1_000_000;
const DAY_MICROS: u64 = 86_400 * SECOND_MICROS;

/// The settings of a table, with their defaults filled in.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub target_file_bytes: u64,
    pub max_partitions: usize,
    pub max_inlined_bytes: usize,
    pub sequence: Option<Field>,
    pub tombstone_micros: i64,
}

struct Reader<'a>(&'a BTreeMap<String, String>);

impl Reader<'_> {
    fn number(
        &self,
        key: &str,
        parse: fn(&str) -> Option<u64>,
        range: RangeInclusive<u64>,
        allowed: &str,
    ) -> Result<Option<u64>> {
        let checked = |text: &String| {
            let value = parse(text.trim()).filter(|value| range.contains(value));
            value.ok_or_else(|| Error::invalid(format!("the property {key} must be {allowed}, not '{text}'")))
        };
        self.0.get(key).map(checked).transpose()
    }
}

impl Settings {
    /// Refuses a property that would not do what it says. Keys are in lower case.
    pub fn of(properties: &BTreeMap<String, String>, table: &TableDefinition) -> Result<Self> {
        if let Some(key) = UNSUPPORTED.iter().find(|&&key| properties.contains_key(key)) {
            return Err(Error::unsupported(format!("the property {key}")));
        }
        if properties.contains_key("function_column.sequence_col") {
            return Err(Error::invalid(format!(
                "the property function_column.sequence_col is called {SEQUENCE_COLUMN} here"
            )));
        }
        let (reader, whole) = (Reader(properties), |text: &str| text.parse().ok());
        let duration = |key| {
            reader.number(
                key,
                parse_micros,
                0..=36_500 * DAY_MICROS,
                "a number of days up to 36500, or a time such as '36 hours'",
            )
        };
        reader.number("data_retention_days", whole, 0..=90, "a number of days from 0 to 90")?;
        Ok(Self {
            target_file_bytes: reader
                .number("target_file_size", parse_bytes, 16 << 10..=16 << 30, "a size from 16KB to 16GB")?
                .unwrap_or(128 << 20),
            max_partitions: reader
                .number("max_dynamic_partitions", whole, 1..=1_000_000, "a number from 1 to 1000000")?
                .unwrap_or(2048) as usize,
            max_inlined_bytes: reader
                .number("max_inline_size", parse_bytes, 0..=16 << 20, "a size from 0 to 16MB")?
                .unwrap_or(4 << 20) as usize,
            sequence: properties
                .get(SEQUENCE_COLUMN)
                .map(|name| {
                    sequence_column(name, table)
                        .map_err(|error| error.within(format!("the property {SEQUENCE_COLUMN}")))
                })
                .transpose()?,
            tombstone_micros: duration("tombstone_retention")?.unwrap_or(7 * DAY_MICROS) as i64,
        })
    }
}

fn sequence_column(name: &str, table: &TableDefinition) -> Result<Field> {
    let field = table.schema.field(name)?;
    match &table.key {
        None => Err(Error::invalid("the table needs a primary key")),
        Some(key) if key.fields.contains(&field.id) => {
            Err(Error::invalid(format!("column {name} is part of the primary key")))
        }
        _ if field.data_type.is_nested() => {
            Err(Error::invalid(format!("column {name}: {} has no order", field.data_type)))
        }
        _ => Ok(field.clone()),
    }
}

/// A number and its unit, multiplied out.
fn parse_amount(text: &str, unit: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, name) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * unit(name)? as f64) as u64)
}

/// A size such as `1048576`, `64MB` or `1.5 GiB`. Units are powers of 1024.
pub fn parse_bytes(text: &str) -> Option<u64> {
    parse_amount(text, |unit| match unit {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    })
}

/// A number of days, or a time such as `36 hours`.
fn parse_micros(text: &str) -> Option<u64> {
    parse_amount(text, |unit| match unit {
        "s" | "second" | "seconds" => Some(SECOND_MICROS),
        "min" | "minute" | "minutes" => Some(60 * SECOND_MICROS),
        "h" | "hour" | "hours" => Some(3600 * SECOND_MICROS),
        "" | "d" | "day" | "days" => Some(DAY_MICROS),
        "week" | "weeks" => Some(7 * DAY_MICROS),
        _ => None,
    })
}
