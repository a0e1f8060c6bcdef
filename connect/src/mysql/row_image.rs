//! Reads a row of the binlog, and gives its values in the form in which a query gives them.
//!
//! By default the log has no signs, character sets or labels, so those come from the table's description.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use lakebed_format::calendar::civil_date;
use lakebed_format::{Error, Result};
use mysql::Value as Given;
use mysql_common::binlog::events::TableMapEvent;
use mysql_common::binlog::misc::time_from_packed;
use mysql_common::binlog::value::BinlogValue;
use mysql_common::constants::ColumnType;
use mysql_common::io::ParseBuf;

use super::json;
use super::types::{self, INTEGERS, TEXTS, encoding, is_unsigned, parameters};
use crate::changes::{Column, Description};
use crate::properties::unreadable;
use crate::values::Value;

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("an event of the binlog cannot be read: {cause}"))
}

/// A TIME with one or two places. The driver's decoder gets a negative one wrong.
fn time_in_hundredths(bytes: &mut ParseBuf<'_>) -> io::Result<Given> {
    let stored = i64::from(u32::from_be_bytes(bytes.parse::<[u8; 4]>(())?)) - (1 << 31);
    let packed = (stored.abs() >> 8 << 24) + (stored.abs() & 0xff) * 10_000;
    Ok(time_from_packed(packed * stored.signum()))
}

fn logged<'a>(table: &'a TableMapEvent<'_>, position: usize, bytes: &mut ParseBuf<'a>) -> io::Result<Given> {
    let column_type =
        table.get_column_type(position).map_err(io::Error::other)?.ok_or(io::ErrorKind::InvalidData)?;
    let metadata = table.get_column_metadata(position).unwrap_or_default();
    if column_type == ColumnType::MYSQL_TYPE_TIME2 && matches!(metadata, [1 | 2]) {
        return time_in_hundredths(bytes);
    }
    match bytes.parse::<BinlogValue<'_>>((column_type, metadata, false, false))? {
        BinlogValue::Value(value) => Ok(value),
        BinlogValue::Jsonb(value) => {
            let mut text = String::new();
            json::print(value, &mut text).map(|()| Given::Bytes(text.into_bytes()))
        }
        BinlogValue::JsonDiff(_) => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// The driver gives a TIMESTAMP as the text of its seconds since 1970. Zero is the zero date.
fn timestamp(text: &str) -> Option<Given> {
    let (seconds, micros) = text.split_once('.').unwrap_or((text, "0"));
    let (seconds, micros) = (seconds.parse::<i64>().ok()? as u32, micros.parse().ok()?);
    let (year, month, day) =
        if (seconds, micros) == (0, 0) { (0, 0, 0) } else { civil_date((seconds / 86_400).into()) };
    let [hour, minute, second] =
        [seconds / 3600 % 24, seconds / 60 % 60, seconds % 60].map(|part| part as u8);
    Some(Given::Date(year as u16, month as u8, day as u8, hour, minute, second, micros))
}

/// The log leaves out the zero bytes at the end of a value of fixed length.
fn padded<const N: usize>(mut bytes: Vec<u8>) -> Option<[u8; N]> {
    bytes.resize(bytes.len().max(N), 0);
    bytes.try_into().ok()
}

fn as_queried(column: &Column, logged: Given) -> Option<Given> {
    let text = |text: String| Given::Bytes(text.into_bytes());
    Some(match (column.source_type.as_str(), logged) {
        (name, Given::Int(stored)) if let Some(place) = INTEGERS.iter().position(|own| *own == name) => {
            let unused_bits = 64 - [8, 16, 24, 32, 64][place];
            match is_unsigned(&column.declaration) {
                true => Given::UInt((stored as u64) << unused_bits >> unused_bits),
                false => Given::Int(stored << unused_bits >> unused_bits),
            }
        }
        // The driver adds 1900 to the stored byte, in which 0 stands for the year 0.
        ("year", Given::Bytes(digits)) => Given::Int(
            str::from_utf8(&digits).ok()?.parse().map(|year| if year == 1900 { 0 } else { year }).ok()?,
        ),
        ("timestamp", Given::Bytes(seconds)) => timestamp(str::from_utf8(&seconds).ok()?)?,
        ("timestamp", Given::Int(seconds)) => timestamp(&seconds.to_string())?,
        ("enum", Given::Int(0)) => text(String::new()),
        ("enum", Given::Int(number)) => text(column.labels.get(number as usize - 1)?.clone()),
        ("set", Given::Bytes(bits)) => {
            let has = |place: usize| bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1);
            let members = column.labels.iter().enumerate().filter(|(place, _)| has(*place));
            text(Vec::from_iter(members.map(|(_, label)| label.as_str())).join(","))
        }
        ("binary", Given::Bytes(mut bytes)) => {
            bytes.resize(*parameters(&column.declaration).first()?, 0);
            Given::Bytes(bytes)
        }
        ("uuid", Given::Bytes(bytes)) => text(uuid::Uuid::from_bytes(padded(bytes)?).to_string()),
        ("inet4", Given::Bytes(bytes)) => text(Ipv4Addr::from(padded::<4>(bytes)?).to_string()),
        ("inet6", Given::Bytes(bytes)) => text(Ipv6Addr::from(padded::<16>(bytes)?).to_string()),
        (name, Given::Bytes(bytes)) if TEXTS.contains(&name) => text(
            encoding(&column.text_rules)?
                .decode_without_bom_handling_and_without_replacement(&bytes)?
                .into_owned(),
        ),
        (_, other) => other,
    })
}

/// The next row of `bytes`, which has the first `count` columns of its table.
pub(super) fn read<'a>(
    table: &Description,
    map: &'a TableMapEvent<'_>,
    count: usize,
    bytes: &mut ParseBuf<'a>,
) -> Result<Vec<Value>> {
    let nulls: &[u8] = bytes.parse(count.div_ceil(8)).map_err(malformed)?;
    let value = |position: usize| match nulls[position / 8] >> (position % 8) & 1 {
        1 => Ok(Given::NULL),
        _ => logged(map, position, bytes).map_err(malformed),
    };
    let mut values = (0..count).map(value).collect::<Result<Vec<_>>>()?;
    let ours = |column: &Column| {
        let logged = values
            .get_mut(column.number as usize - 1)
            .ok_or_else(|| malformed("a row has too few columns"))?;
        let given = as_queried(column, std::mem::replace(logged, Given::NULL));
        let given = given.ok_or_else(|| {
            malformed(format_args!("a value of {} is no {}", column.name, column.declaration))
        })?;
        types::value(column, given).map_err(|cause| unreadable(&table.name, &column.name, cause))
    };
    table
        .columns
        .iter()
        .map(ours)
        .collect::<Result<_>>()
        .map_err(|error| error.within(format!("table {}", table.name)))
}
