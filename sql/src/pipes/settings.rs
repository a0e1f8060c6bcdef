//! The options of a pipe, which are its properties.

use std::collections::BTreeMap;

use lakebed_files::Setting;
use lakebed_format::{Error, Result};

/// It is no property, as a pipe also pauses by itself.
pub(crate) const PAUSED: &str = "pipe_execution_paused";

pub(crate) struct Settings {
    pub interval_micros: i64,
    /// How long a local file must have been left alone.
    pub settle_micros: i64,
    pub cdc: Option<Cdc>,
}

#[derive(Clone)]
pub(crate) struct Cdc {
    /// What stands for a large value that has not changed.
    pub placeholder: String,
    /// For events without a schema.
    pub ticks_per_second: Option<i64>,
    pub has_base64_decimals: Option<bool>,
}

impl Settings {
    pub fn of(properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = Self { interval_micros: 500_000, settle_micros: 2_000_000, cdc: None };
        let mut cdc = Cdc {
            placeholder: "__debezium_unavailable_value".to_owned(),
            ticks_per_second: None,
            has_base64_decimals: None,
        };
        for (name, value) in properties {
            let setting = Setting { name: name.to_uppercase(), value };
            let micros = || match value.parse::<f64>() {
                Ok(seconds @ 0.0..=86_400.0) => Ok((seconds * 1e6) as i64),
                _ => setting.refuse("a number of seconds from 0 to 86400"),
            };
            match name.as_str() {
                "batch_interval_in_seconds" => settings.interval_micros = micros()?,
                "file_settle_seconds" => settings.settle_micros = micros()?,
                "vcluster" | "virtual_cluster" => {}
                "cdc_format" => setting.choice(&[("debezium", ())])?,
                "cdc_unavailable_value" if !value.is_empty() => value.clone_into(&mut cdc.placeholder),
                "cdc_time_unit" => {
                    cdc.ticks_per_second =
                        Some(setting.choice(&[("ms", 1000), ("us", 1_000_000), ("ns", 1_000_000_000)])?)
                }
                "cdc_decimal" => {
                    cdc.has_base64_decimals = Some(setting.choice(&[("base64", true), ("string", false)])?)
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "the option {} of a pipe (PIPE_EXECUTION_PAUSED, BATCH_INTERVAL_IN_SECONDS, FILE_SETTLE_SECONDS, CDC_FORMAT, \
                         CDC_UNAVAILABLE_VALUE, CDC_TIME_UNIT, CDC_DECIMAL and VCLUSTER are)",
                        setting.name
                    )));
                }
            }
        }
        Ok(Self { cdc: properties.contains_key("cdc_format").then_some(cdc), ..settings })
    }
}
