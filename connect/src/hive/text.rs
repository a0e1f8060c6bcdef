//! Hive's delimited text, which `LazySimpleSerDe` reads. It has no quotes, and a value that is malformed is NULL.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_files::{decompressed, read_error};
use lakebed_format::spill::Batches;
use lakebed_format::store::Source;
use lakebed_format::{Datum, Error, Field, Result, Type};

use crate::values::{RowBuilder, Value, misfit, parse, parse_decimal};

const MAX_LINE_BYTES: u64 = 64 << 20;
/// Hadoop tells a file's compression by its name. Of those, gzip and Zstandard are read.
const OTHER_CODECS: [&str; 5] = [".snappy", ".deflate", ".lz4", ".lzo", ".lzo_deflate"];

/// How the lines of a table or a partition are written.
pub(crate) struct Dialect {
    /// Between fields, between the items of a field, between a key and its value, and so on down.
    separators: [u8; 8],
    escape: Option<u8>,
    /// Whether `\n` and `\r` stand for the ends of lines.
    escapes_line_ends: bool,
    null: Vec<u8>,
    last_takes_rest: bool,
    header_lines: usize,
    footer_lines: usize,
}

impl Dialect {
    pub fn of(settings: &BTreeMap<String, String>) -> Result<Self> {
        let get = |key: &str| settings.get(key).map(String::as_str);
        // A separator is the number of a byte, or else the character itself.
        let byte = |keys: &[&str]| {
            let text = keys.iter().find_map(|key| get(key))?;
            text.parse::<i8>()
                .ok()
                .map(|number| number as u8)
                .or_else(|| text.chars().next().map(|letter| letter as u8))
        };
        let is_on = |key: &str| get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let count = |key: &str| get(key).and_then(|count| count.parse().ok()).unwrap_or_default();
        let is_utf8 = get("serialization.encoding")
            .is_none_or(|name| name.replace('-', "").eq_ignore_ascii_case("utf8"));
        let unknown = ["timestamp.formats", "textinputformat.record.delimiter"]
            .into_iter()
            .find(|key| get(key).is_some());
        if let Some(key) = unknown.or((!is_utf8).then_some("serialization.encoding")) {
            return Err(Error::unsupported(format!("a table of text with this {key}")));
        }
        let mut separators = [1, 2, 3, 4, 5, 6, 7, 8];
        // Hive 2 had a misspelt key, which its tables keep.
        let keys: [&[&str]; 3] = [
            &["field.delim", "serialization.format"],
            &["collection.delim", "colelction.delim"],
            &["mapkey.delim"],
        ];
        for (separator, keys) in separators.iter_mut().zip(keys) {
            *separator = byte(keys).unwrap_or(*separator);
        }
        Ok(Self {
            separators,
            escape: get("escape.delim").map(|_| byte(&["escape.delim"]).unwrap_or(b'\\')),
            escapes_line_ends: is_on("serialization.escape.crlf"),
            null: get("serialization.null.format").unwrap_or("\\N").into(),
            last_takes_rest: is_on("serialization.last.column.takes.rest"),
            header_lines: count("skip.header.line.count"),
            footer_lines: count("skip.footer.line.count"),
        })
    }

    /// The parts of `text` between the separators of one level, of which the last of `limit` takes the rest.
    fn split<'a>(&self, text: &'a [u8], level: usize, limit: usize) -> Vec<&'a [u8]> {
        let (separator, mut is_escaped) = (self.separators.get(level), false);
        let divides = |byte: &u8| {
            let was_escaped = std::mem::replace(&mut is_escaped, false);
            is_escaped = !was_escaped && Some(*byte) == self.escape;
            !was_escaped && Some(byte) == separator
        };
        text.splitn(limit, divides).collect()
    }

    fn unescaped(&self, text: &[u8]) -> String {
        let (mut bytes, mut plain) = (text.iter().copied(), Vec::with_capacity(text.len()));
        while let Some(byte) = bytes.next() {
            plain.push(match (Some(byte) == self.escape).then(|| bytes.next()).flatten() {
                Some(b'n') if self.escapes_line_ends => b'\n',
                Some(b'r') if self.escapes_line_ends => b'\r',
                escaped => escaped.unwrap_or(byte),
            });
        }
        String::from_utf8_lossy(&plain).into_owned()
    }

    fn value(&self, text: &[u8], data_type: &Type, level: usize) -> Result<Value> {
        let items = || self.split(text, level, if text.is_empty() { 0 } else { usize::MAX }).into_iter();
        let parts: Result<Vec<Value>> = match data_type {
            _ if text == self.null => return Ok(Value::Null),
            Type::Array(element) => {
                items().map(|item| self.value(item, &element.data_type, level + 1)).collect()
            }
            Type::Struct(fields) => {
                let members = self.split(text, level, usize::MAX).into_iter().zip(fields);
                members.map(|(member, field)| self.value(member, &field.data_type, level + 1)).collect()
            }
            Type::Map(key, value) => {
                // An entry without a key is left out, and of two with one key the first counts.
                let mut entries = Vec::<Vec<Value>>::new();
                for item in items() {
                    let pair = self.split(item, level + 1, 2).into_iter().zip([key, value]);
                    let pair = pair
                        .map(|(text, field)| self.value(text, &field.data_type, level + 2))
                        .collect::<Result<Vec<_>>>()?;
                    if pair[0] != Value::Null && entries.iter().all(|other| other[0] != pair[0]) {
                        entries.push(pair);
                    }
                }
                Ok(entries.into_iter().map(Value::Parts).collect())
            }
            _ => return flat_value(&self.unescaped(text), data_type).map(Value::from),
        };
        parts.map(Value::Parts)
    }
}

/// A decimal with its further places rounded, half away from zero.
fn rounded(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let (kept, dropped) = text.split_at_checked(text.find('.')? + 1 + usize::from(scale))?;
    dropped.bytes().all(|byte| byte.is_ascii_digit()).then_some(())?;
    let away = i128::from(dropped >= "5") * if text.starts_with('-') { -1 } else { 1 };
    Some(parse_decimal(kept, precision, scale)? + away)
        .filter(|value| value.abs() < 10_i128.pow(precision.into()))
}

/// The value that Hive reads from `text`, which may also be a partition's.
pub(super) fn flat_value(text: &str, data_type: &Type) -> Result<Option<Datum>> {
    Ok(match data_type {
        Type::Char(_) => Some(Datum::bytes(text.trim_end_matches(' '))),
        Type::Binary => {
            Some(Datum::Bytes(BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into()).into()))
        }
        Type::Boolean if text.len() == 1 => None,
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            parse(whole, data_type).filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))
        }
        Type::Decimal { precision, scale } => parse_decimal(text, *precision, *scale)
            .or_else(|| rounded(text, *precision, *scale))
            .map(Datum::Int),
        Type::Date => parse(text.split([' ', 'T']).next().unwrap_or_default(), data_type),
        Type::Timestamp => match parse(text, data_type) {
            None if parse(text, &Type::TimestampNs).is_some() => return Err(misfit(text, data_type)),
            value => value,
        },
        _ => parse(text, data_type),
    })
}

/// The rows of a file, whose lines have `count` fields. Each of `wanted` is a position among those, and its column.
pub(crate) fn read(
    (name, source): (&str, Arc<dyn Source>),
    dialect: Arc<Dialect>,
    count: usize,
    wanted: Vec<(usize, Field)>,
) -> Result<Batches<'static>> {
    if let Some(codec) = OTHER_CODECS.iter().find(|codec| name.ends_with(*codec)) {
        return Err(Error::unsupported(format!("text that is compressed as {codec} (gzip and zstd are)")));
    }
    let mut input = BufReader::new(decompressed(source, None)?);
    let mut next_line = move || {
        let mut line = Vec::new();
        match input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(read_error)? as u64 {
            0 => Ok(None),
            MAX_LINE_BYTES => Err(Error::invalid(format!("a line is longer than {MAX_LINE_BYTES} bytes"))),
            _ => {
                let _ = (line.pop_if(|last| *last == b'\n'), line.pop_if(|last| *last == b'\r'));
                Ok(Some(line))
            }
        }
    };
    let mut rows = RowBuilder::new(&Vec::from_iter(wanted.iter().map(|(_, field)| field.clone())));
    let (mut held, mut lines_read) = (VecDeque::new(), 0);
    let mut next_batch = move || {
        while let Some(mut line) = next_line()? {
            lines_read += 1;
            if lines_read == 1 && line.starts_with("\u{feff}".as_bytes()) {
                line.drain(..3);
            }
            held.extend((lines_read > dialect.header_lines).then_some(line));
            let Some(line) = (held.len() > dialect.footer_lines).then(|| held.pop_front()).flatten() else {
                continue;
            };
            let cells = dialect.split(&line, 0, count + usize::from(!dialect.last_takes_rest));
            for ((position, field), column) in wanted.iter().zip(&mut rows.columns) {
                let value = cells
                    .get(*position)
                    .map_or(Ok(Value::Null), |cell| dialect.value(cell, &field.data_type, 1));
                column.push(&value.map_err(|error| error.within(format!("column {}", field.name)))?)?;
            }
            if rows.end_row() {
                break;
            }
        }
        rows.take().map(|batch| Some(batch).filter(|batch| batch.num_rows() > 0))
    };
    Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
}
