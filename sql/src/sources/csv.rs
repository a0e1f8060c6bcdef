//! CSV files in UTF-8: their header, the types of their columns, and their rows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewBuilder};
use arrow::datatypes::DataType;
use lakebed_format::convert::convert;
use lakebed_format::{BATCH_ROWS, Error, Field, Result, Schema, Type, same_name};
use lakebed_query::Plan;

use super::csv_records::Records;
use crate::bind::Scope;

/// Types are inferred from this many rows. A later value that does not fit is an error.
const SAMPLE_ROWS: usize = 50_000;

#[derive(Clone, Copy, Default)]
pub(crate) struct CsvOptions {
    separator: Option<u8>,
    header: Option<bool>,
    all_text: bool,
}

impl CsvOptions {
    pub fn parse(options: &[(String, String)]) -> Result<Self> {
        let mut parsed = Self::default();
        for (name, value) in options {
            let switch = || {
                value.to_lowercase().parse().map_err(|_| {
                    Error::invalid(format!("the option {name} must be true or false, not '{value}'"))
                })
            };
            match (name.as_str(), value.as_bytes()) {
                ("header", _) => parsed.header = Some(switch()?),
                ("all_varchar", _) => parsed.all_text = switch()?,
                ("delimiter" | "delim" | "sep", b"\\t") => parsed.separator = Some(b'\t'),
                ("delimiter" | "delim" | "sep", &[byte]) if !b"\"\r\n".contains(&byte) => {
                    parsed.separator = Some(byte)
                }
                ("delimiter" | "delim" | "sep", _) => {
                    return Err(Error::invalid(format!(
                        "the option {name} must be one ASCII character, not '{value}'"
                    )));
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "the CSV option {name} (header, delimiter and all_varchar are)"
                    )));
                }
            }
        }
        Ok(parsed)
    }

    /// Opens a file at its first record, if it has one.
    fn open(self, path: &Path) -> Result<Option<Records>> {
        let by_extension = if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"))
        {
            b'\t'
        } else {
            b','
        };
        let mut records = Records::open(path, self.separator.unwrap_or(by_extension))?;
        Ok(records.advance()?.then_some(records))
    }
}

#[derive(Clone)]
pub(crate) struct CsvFiles {
    paths: Vec<PathBuf>,
    options: CsvOptions,
    has_header: bool,
    pub fields: Vec<Field>,
    /// Inferred types must not change a value, as BIGINT would `007`.
    is_inferred: bool,
}

/// Whether a double has all the digits of `text`, whose digits are `mantissa`.
fn is_double(text: &str, mantissa: &str) -> bool {
    let digits = |mantissa: &str| mantissa.replace(['.', '-'], "").trim_matches('0').to_owned();
    text.parse::<f64>().is_ok_and(|value| {
        value.is_finite() && (mantissa.len() <= 16 || digits(&value.to_string()) == digits(mantissa))
    })
}

/// The narrowest type that holds `text` without changing it.
fn type_of(text: &str) -> Type {
    let has_shape = |shape: &str| {
        text.len() >= shape.len()
            && text
                .bytes()
                .zip(shape.bytes())
                .all(|(byte, wanted)| if wanted == b'9' { byte.is_ascii_digit() } else { byte == wanted })
    };
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let mantissa = unsigned.split(['e', 'E']).next().unwrap_or_default();
    let is_number = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && !matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
    match text {
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Type::Boolean,
        _ if is_number && text.parse::<i64>().is_ok() => Type::BigInt,
        _ if is_number
            && is_double(text, mantissa)
            && mantissa.len() < unsigned.len() + usize::from(mantissa.contains('.')) =>
        {
            Type::Double
        }
        "NaN" | "inf" | "-inf" => Type::Double,
        _ if text.len() == 10 && has_shape("9999-99-99") => Type::Date,
        _ if has_shape("9999-99-99 99:99:99") || has_shape("9999-99-99T99:99:99") => match &text[19..] {
            rest if rest.contains(['Z', '+', '-']) => Type::TimestampTz,
            rest if rest.len() > 7 => Type::TimestampNs,
            _ => Type::Timestamp,
        },
        _ => Type::String,
    }
}

fn widest(a: Type, b: Type) -> Type {
    use Type::*;
    match (a, b) {
        (a, b) if a == b => a,
        (BigInt, Double) | (Double, BigInt) => Double,
        (Date, wider @ (Timestamp | TimestampNs)) | (wider @ (Timestamp | TimestampNs), Date) => wider,
        (Timestamp, TimestampNs) | (TimestampNs, Timestamp) => TimestampNs,
        _ => String,
    }
}

impl CsvFiles {
    /// Takes names and types from the files themselves.
    pub fn infer(paths: Vec<PathBuf>, options: CsvOptions) -> Result<Self> {
        let mut first: Option<Vec<Option<String>>> = None;
        let (mut types, mut has_header) = (Vec::<Option<Type>>::new(), false);
        for path in &paths {
            let Some(mut records) = options.open(path)? else { continue };
            if first.is_none() {
                has_header = options
                    .header
                    .unwrap_or_else(|| records.fields().flatten().all(|name| type_of(name) == Type::String));
                types =
                    vec![
                        None;
                        first.insert(records.fields().map(|name| name.map(str::to_owned)).collect()).len()
                    ];
            }
            let mut has_row = !has_header || records.advance()?;
            for _ in 0..(SAMPLE_ROWS / paths.len()).max(100) {
                if !has_row {
                    break;
                }
                for (known, text) in types.iter_mut().zip(records.fields()) {
                    *known = known.take().into_iter().chain(text.map(type_of)).reduce(widest);
                }
                has_row = records.advance()?;
            }
        }
        let first = first.ok_or_else(|| Error::invalid(format!("{} is empty", paths[0].display())))?;
        let field = |(position, (name, data_type)): (usize, (Option<String>, Option<Type>))| {
            Field::new(
                name.filter(|_| has_header).unwrap_or_else(|| format!("column{}", position + 1)),
                data_type.filter(|_| !options.all_text).unwrap_or(Type::String),
            )
        };
        Ok(Self {
            fields: first.into_iter().zip(types).enumerate().map(field).collect(),
            paths,
            options,
            has_header,
            is_inferred: true,
        })
    }

    /// One file, with the types of `table`. Its first line is a header if it names a column.
    pub fn for_table(path: PathBuf, options: CsvOptions, table: &Schema) -> Result<Self> {
        let mut files = Self {
            paths: vec![path],
            options,
            has_header: false,
            fields: table.fields().to_vec(),
            is_inferred: false,
        };
        let Some(records) = options.open(&files.paths[0])? else { return Ok(files) };
        let names = records.fields().map(|name| name.unwrap_or_default().trim());
        let known = names.clone().filter(|name| table.field(name).is_ok()).count();
        files.has_header = options.header.unwrap_or(2 * known >= names.len() && known > 0);
        if files.has_header && (known > 0 || options.header.is_none()) {
            let hint = |error: Error| {
                records.error(1, format!("{error} (if this line is no header, add OPTIONS (header = false))"))
            };
            files.fields =
                names.map(|name| table.field(name).cloned().map_err(hint)).collect::<Result<_>>()?;
        }
        Ok(files)
    }

    pub fn estimated_rows(&self) -> u64 {
        let bytes: u64 =
            self.paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        bytes / (8 * self.fields.len() as u64)
    }

    pub fn plan(&self, scope: &Scope) -> Plan {
        let types: Vec<DataType> =
            self.fields.iter().map(|field| scope.arrow_type(&field.data_type)).collect();
        let files = Arc::new(self.clone());
        Plan::source("Csv", types.clone(), self.paths.len(), move |position| {
            let (files, types) = (files.clone(), types.clone());
            let mut records = files.options.open(&files.paths[position])?;
            if let Some(header) = records.as_mut().filter(|_| files.has_header) {
                files.check_header(header)?;
                if !header.advance()? {
                    records = None;
                }
            }
            Ok(Box::new(std::iter::from_fn(move || {
                let batch = files.read_batch(records.as_mut()?, &types);
                if !matches!(batch, Ok((_, true))) {
                    records = None;
                }
                Some(batch.map(|(batch, _)| batch))
            })))
        })
    }

    fn check_header(&self, header: &Records) -> Result<()> {
        let is_same = header
            .fields()
            .zip(&self.fields)
            .all(|(name, field)| name.is_none_or(|name| same_name(name, &field.name)));
        if is_same || !self.is_inferred {
            Ok(())
        } else {
            Err(header.error(1, format!("the header differs from that of {}", self.paths[0].display())))
        }
    }

    /// Reads from the current record on. Also returns whether there are more.
    fn read_batch(&self, records: &mut Records, types: &[DataType]) -> Result<(RecordBatch, bool)> {
        let mut builders: Vec<StringViewBuilder> =
            self.fields.iter().map(|_| StringViewBuilder::new()).collect();
        let (mut lines, mut has_more) = (Vec::new(), true);
        while has_more && lines.len() < BATCH_ROWS {
            if records.fields().len() == self.fields.len() {
                for ((builder, field), text) in builders.iter_mut().zip(&self.fields).zip(records.fields()) {
                    self.check_value(field, text).map_err(|what| {
                        records.error(records.line, format!("column {}: {what}", field.name))
                    })?;
                    builder.append_option(text);
                }
                lines.push(records.line);
            } else if !records.is_blank() {
                return Err(records.error(
                    records.line,
                    format!("it has {} fields, not {}", records.fields().len(), self.fields.len()),
                ));
            }
            has_more = records.advance()?;
        }
        let column = |((mut builder, field), data_type): ((StringViewBuilder, &Field), &DataType)| {
            let text: ArrayRef = Arc::new(builder.finish());
            let converted = convert(&text, data_type).map_err(|error| {
                let row = (0..lines.len()).find(|&row| convert(&text.slice(row, 1), data_type).is_err());
                records.error(
                    row.map_or(records.line, |row| lines[row]),
                    format!("column {}: {error}", field.name),
                )
            });
            Ok(("", converted?, true))
        };
        let columns =
            builders.into_iter().zip(&self.fields).zip(types).map(column).collect::<Result<Vec<_>>>()?;
        Ok((RecordBatch::try_from_iter_with_nullable(columns)?, has_more))
    }

    fn check_value(&self, field: &Field, text: Option<&str>) -> Result<(), String> {
        match text {
            None if !field.nullable => Err("NULL in a NOT NULL column".to_owned()),
            Some(text)
                if self.is_inferred
                    && field.data_type != Type::String
                    && widest(field.data_type.clone(), type_of(text)) != field.data_type =>
            {
                Err(format!(
                    "'{text}' is no {}, as the rows before it are; add all_varchar => true",
                    field.data_type
                ))
            }
            _ => Ok(()),
        }
    }
}
