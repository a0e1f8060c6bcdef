//! The table properties that Lakebed acts on. Any other is kept for its users.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use lakebed_format::{Error, Field, Result};
use lakebed_iceberg::export;
use lakebed_txlog::{Object, TableDefinition};

pub(crate) const SEQUENCE_COLUMN: &str = "sequence_column";
pub(crate) const TTL_COLUMN: &str = "ttl.column";
/// The properties whose value is the name of a column.
pub(crate) const COLUMN_PROPERTIES: [&str; 2] = [SEQUENCE_COLUMN, TTL_COLUMN];

/// The properties that Lakebed acts on.
const KEYS: [&str; 16] = [
    "auto_compaction",
    "data_lifecycle",
    "data_retention_days",
    "engine",
    "iceberg.format_version",
    "iceberg.max_snapshots",
    "max_dynamic_partitions",
    "max_inline_size",
    "max_stream_lag",
    SEQUENCE_COLUMN,
    "target_file_size",
    "tombstone_retention",
    TTL_COLUMN,
    "ttl.duration",
    "vacuum.grace",
    "vacuum.orphan_age",
];
/// Other names that people and other systems have for them.
const SYNONYMS: [(&str, &str); 14] = [
    ("data_retention_hours", "data_retention_days"),
    ("data_retention_period", "data_retention_days"),
    ("data_retention_time", "data_retention_days"),
    ("data_retention_time_in_days", "data_retention_days"),
    ("history_retention_days", "data_retention_days"),
    ("retention", "data_retention_days"),
    ("retention_days", "data_retention_days"),
    ("auto_compact", "auto_compaction"),
    ("lifecycle", "data_lifecycle"),
    ("max_stream_lag_days", "max_stream_lag"),
    ("seq_column", SEQUENCE_COLUMN),
    ("sequence_col", SEQUENCE_COLUMN),
    ("ttl", "ttl.duration"),
    ("ttl_days", "ttl.duration"),
];
const MIN_LETTERS_FOR_ONE_SLIP: usize = 5;

const SECOND_MICROS: u64 = 1_000_000;
const DAY_MICROS: u64 = 86_400 * SECOND_MICROS;

/// The default of `data_retention_days`.
pub const DEFAULT_RETENTION_MICROS: i64 = DAY_MICROS as i64;
/// The default of `vacuum.orphan_age`.
pub const DEFAULT_ORPHAN_MICROS: i64 = DAY_MICROS as i64;
/// The default of `vacuum.grace`.
pub const DEFAULT_GRACE_MICROS: i64 = 3600 * SECOND_MICROS as i64;

/// The settings of a table, with their defaults filled in.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is the property of that name")]
pub struct Settings {
    pub target_file_bytes: u64,
    pub max_partitions: usize,
    pub max_inlined_bytes: usize,
    pub sequence: Option<Field>,
    pub tombstone_micros: i64,
    pub retention_micros: i64,
    pub lifecycle_micros: Option<i64>,
    pub ttl: Option<(Field, i64)>,
    pub grace_micros: i64,
    pub orphan_micros: i64,
    pub stream_lag_micros: i64,
    pub auto_compaction: bool,
    pub iceberg: export::Settings,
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
        let is_misspelled = |key: &&String| {
            (key.starts_with("ttl.") || key.starts_with("vacuum."))
                && ![TTL_COLUMN, "ttl.duration", "vacuum.grace", "vacuum.orphan_age"].contains(&key.as_str())
        };
        if let Some(key) = properties.keys().find(is_misspelled) {
            check_spelling(key)?;
            return Err(Error::invalid(format!(
                "there is no property {key}; there are ttl.column, ttl.duration, vacuum.grace and vacuum.orphan_age"
            )));
        }
        if properties.contains_key("function_column.sequence_col") {
            return Err(Error::invalid(format!(
                "the property function_column.sequence_col is called {SEQUENCE_COLUMN} here"
            )));
        }
        let (reader, whole) = (Reader(properties), |text: &str| text.parse().ok());
        let duration = |key, least: u64| {
            let allowed = match least {
                0 => "a number of days from 0 and up to 36500, or a time such as '36 hours'",
                _ => "a number of days above 0 and up to 36500, or a time such as '36 hours'",
            };
            Ok::<_, Error>(
                reader
                    .number(key, parse_micros, least..=36_500 * DAY_MICROS, allowed)?
                    .map(|micros| micros as i64),
            )
        };
        let ttl = match (properties.get(TTL_COLUMN), duration("ttl.duration", 1)?) {
            (Some(name), Some(micros)) => Some((
                ttl_column(name, table)
                    .map_err(|error| error.within(format!("the property {TTL_COLUMN}")))?,
                micros,
            )),
            (None, None) => None,
            _ => {
                properties
                    .keys()
                    .filter(|key| key.contains("ttl"))
                    .try_for_each(|key| check_spelling(key))?;
                return Err(Error::invalid("the properties ttl.column and ttl.duration go together"));
            }
        };
        if table.derivation.is_some() && (ttl.is_some() || properties.contains_key("data_lifecycle")) {
            return Err(Error::invalid(
                "rows of a query's result cannot expire; put the condition in the query",
            ));
        }
        let iceberg = export::Settings::of(properties)?;
        let switch = |text: &str| {
            ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)).map(|on| on as u64)
        };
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
            tombstone_micros: duration("tombstone_retention", 0)?.unwrap_or(7 * DAY_MICROS as i64),
            retention_micros: reader
                .number("data_retention_days", whole, 0..=90, "a number of days from 0 to 90")?
                .map_or(DEFAULT_RETENTION_MICROS, |days| (days * DAY_MICROS) as i64),
            lifecycle_micros: duration("data_lifecycle", 1)?,
            ttl,
            grace_micros: duration("vacuum.grace", 0)?.unwrap_or(DEFAULT_GRACE_MICROS),
            orphan_micros: duration("vacuum.orphan_age", 0)?.unwrap_or(DEFAULT_ORPHAN_MICROS),
            stream_lag_micros: duration("max_stream_lag", 0)?.unwrap_or(14 * DAY_MICROS as i64),
            iceberg,
            auto_compaction: reader.number("auto_compaction", switch, 0..=1, "true or false")? != Some(0),
        })
    }

    /// The settings of a table, dropped or not.
    pub fn of_object(object: &Object) -> Result<Self> {
        let not_a_table =
            || Error::invalid(format!("{} is {}, not a table", object.name, object.kind.described()));
        Self::of(&object.properties, object.as_table().ok_or_else(not_a_table)?)
    }
}

/// Refuses a new property whose key is nearly one of ours. It would be stored and have no effect.
pub(crate) fn check_spelling(key: &str) -> Result<()> {
    if KEYS.contains(&key) {
        return Ok(());
    }
    let letters = |key: &str| key.replace(|letter: char| !letter.is_alphanumeric(), "");
    let words = |key: &'_ str| -> BTreeSet<String> {
        key.split(|letter: char| !letter.is_alphanumeric()).map(str::to_owned).collect()
    };
    let given = key.strip_prefix("lakebed.").unwrap_or(key);
    let is_near = |(name, _): &(&str, &str)| {
        let allowed = (name.len() / MIN_LETTERS_FOR_ONE_SLIP).min(2);
        // A long key is often given without one of its words, or with them in another order.
        let is_shortened = words(given).len() >= 2 && words(given).is_subset(&words(name));
        is_shortened || strsim::damerau_levenshtein(&letters(given), &letters(name)) <= allowed
    };
    let names = KEYS.into_iter().map(|key| (key, key)).chain(SYNONYMS);
    match names.filter(is_near).min_by_key(|(name, _)| strsim::levenshtein(given, name)) {
        Some((_, known)) => Err(Error::invalid(format!("there is no property {key}; did you mean {known}?"))),
        None => Ok(()),
    }
}

/// Refuses a table's property for a schema or a catalog, from which no table would take it.
pub(crate) fn check_not_of_tables(key: &str) -> Result<()> {
    // A single word such as `engine` may well be the user's own.
    if KEYS.contains(&key) && key.contains(['_', '.']) {
        return Err(Error::invalid(format!(
            "{key} is a property of tables, which do not inherit it; set it on each"
        )));
    }
    Ok(())
}

fn ttl_column(name: &str, table: &TableDefinition) -> Result<Field> {
    match table.schema.field(name)? {
        field if field.data_type.ticks_per_day().is_some() => Ok(field.clone()),
        field => Err(Error::invalid(format!(
            "column {name} is {}, and must be a date or a timestamp",
            field.data_type
        ))),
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
