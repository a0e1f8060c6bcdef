//! The table properties that Lakebed acts on. Any other is kept for its users.

use std::collections::BTreeMap;

use lakebed_format::{Error, Result};

const TARGET_FILE_SIZE: &str = "target_file_size";
const MAX_DYNAMIC_PARTITIONS: &str = "max_dynamic_partitions";
const DATA_RETENTION_DAYS: &str = "data_retention_days";

/// Properties of features that this release lacks. Keeping one would promise what does not happen.
const UNSUPPORTED: [&str; 4] = ["data_lifecycle", "ttl.column", "ttl.duration", "sequence_column"];

/// The settings of a table, with their defaults filled in.
pub(crate) struct Settings {
    pub target_file_bytes: u64,
    pub max_partitions: usize,
}

impl Settings {
    pub fn of(properties: &BTreeMap<String, String>) -> Result<Self> {
        let number = |key: &str, default: u64, range: std::ops::RangeInclusive<u64>, allowed: &str| {
            let Some(text) = properties.get(key) else { return Ok(default) };
            let value = if key == TARGET_FILE_SIZE { parse_bytes(text) } else { text.trim().parse().ok() };
            value
                .filter(|value| range.contains(value))
                .ok_or_else(|| Error::invalid(format!("the property {key} must be {allowed}, not '{text}'")))
        };
        number(DATA_RETENTION_DAYS, 1, 0..=90, "a number of days from 0 to 90")?;
        Ok(Self {
            target_file_bytes: number(
                TARGET_FILE_SIZE,
                128 << 20,
                16 << 10..=16 << 30,
                "a size from 16KB to 16GB",
            )?,
            max_partitions: number(MAX_DYNAMIC_PARTITIONS, 2048, 1..=1_000_000, "a number from 1 to 1000000")?
                as usize,
        })
    }
}

/// Refuses a property that would not do what it says. Keys are in lower case.
pub fn check_properties(properties: &BTreeMap<String, String>) -> Result<()> {
    match UNSUPPORTED.iter().find(|&&key| properties.contains_key(key)) {
        Some(key) => Err(Error::unsupported(format!("the property {key}"))),
        None => Settings::of(properties).map(drop),
    }
}

/// A size such as `1048576`, `64MB` or `1.5 GiB`. Units are powers of 1024.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let shift = match unit {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|number| *number >= 0.0)
        .map(|number| (number * (1u64 << shift) as f64) as u64)
}
