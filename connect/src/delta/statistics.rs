//! The statistics of a Delta file, as far as all writers keep them true.

use std::collections::HashMap;

use lakebed_format::{ColumnStats, Datum, Type};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::values::parse;

/// Some writers pass a decimal through a double, which keeps so many digits.
const SAFE_DECIMAL_DIGITS: u8 = 15;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Statistics<'a> {
    /// With the deleted rows.
    pub num_records: Option<u64>,
    #[serde(borrow)]
    min_values: HashMap<String, &'a RawValue>,
    max_values: HashMap<String, &'a RawValue>,
    null_count: HashMap<String, &'a RawValue>,
}

impl<'a> Statistics<'a> {
    /// Statistics that cannot be read rule nothing out.
    pub fn of(json: Option<&'a str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn of_column(&self, physical_name: &str, data_type: &Type) -> Option<ColumnStats> {
        let bound = |values: &HashMap<String, &RawValue>| {
            let json = values.get(physical_name)?.get();
            match data_type {
                Type::Float
                | Type::Double
                | Type::Binary
                | Type::Decimal { precision: SAFE_DECIMAL_DIGITS.., .. } => None,
                _ if json.starts_with('"') => parse(&serde_json::from_str::<String>(json).ok()?, data_type),
                Type::String => None,
                _ => parse(json, data_type),
            }
        };
        // A text may have been cut short, and a time cut to milliseconds.
        let loosened = |bound: Datum, sign: i128| match (bound, data_type) {
            (Datum::Bytes(text), _) if sign > 0 => Datum::bytes([&text[..], &[0xff]].concat()),
            (Datum::Int(micros), Type::Timestamp | Type::TimestampTz) => Datum::Int(micros + sign * 1000),
            (bound, _) => bound,
        };
        let rows = self.num_records?;
        let nulls = self.null_count.get(physical_name).and_then(|count| count.get().parse().ok());
        Some(ColumnStats {
            lower: bound(&self.min_values).map(|lower| loosened(lower, -1)),
            upper: bound(&self.max_values).map(|upper| loosened(upper, 1)),
            inexact: true,
            nulls: nulls.filter(|nulls| [0, rows].contains(nulls) && !data_type.is_nested()),
            nans: (!data_type.is_float()).then_some(0),
            rows,
        })
    }
}
