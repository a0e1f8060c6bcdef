//! Values as the text of CSV and of JSON. Decimals keep all their digits, and NaN and the infinities are strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, StructArray};
use arrow::datatypes::{DataType, Schema};
use lakebed_format::Result;
use lakebed_format::convert::convert;

use crate::formula::needs_escape;

/// How values are written.
#[derive(Clone, Debug)]
pub struct Render {
    /// Whether all can be read back: instants have their offsets, and nested values in CSV are JSON.
    pub(super) is_faithful: bool,
    pub(super) separator: char,
    pub(super) null: String,
    /// Whether text that a spreadsheet would run gets a `'` before it.
    pub(super) escapes_formulas: bool,
}

impl Default for Render {
    fn default() -> Self {
        Self { is_faithful: false, separator: ',', null: String::new(), escapes_formulas: true }
    }
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Render {
    /// The text of each value. An instant is on the clock of its zone, and bytes are hexadecimal.
    pub fn texts(&self, column: &ArrayRef) -> Result<StringViewArray> {
        let column = match column.data_type() {
            DataType::Timestamp(unit, Some(_)) if !self.is_faithful => {
                convert(column, &DataType::Timestamp(*unit, None))?
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                return Ok(convert(column, &DataType::BinaryView)?
                    .as_binary_view()
                    .iter()
                    .map(|bytes| bytes.map(hex::encode))
                    .collect());
            }
            nested if nested.is_nested() && self.is_faithful => {
                let values = self.json(column)?.into_iter().enumerate();
                return Ok(values.map(|(row, json)| column.is_valid(row).then_some(json)).collect());
            }
            _ => column.clone(),
        };
        Ok(convert(&column, &DataType::Utf8View)?.as_string_view().clone())
    }

    fn push_field(&self, value: &str, is_text: bool, line: &mut String) {
        let guard = if self.escapes_formulas && is_text && needs_escape(value) { "'" } else { "" };
        let is_mistakable =
            || value == self.null || value == "\\N" || value.starts_with([' ', '\t', '\u{feff}']);
        // Most values have no byte that a mark could start with.
        let lead = self.separator.encode_utf8(&mut [0; 4]).as_bytes()[0];
        let is_suspect = |byte: u8| (byte == lead) | (byte == b'"') | (byte <= b'\r');
        if value.is_empty()
            || (value.bytes().fold(false, |any, byte| any | is_suspect(byte))
                && value.contains([self.separator, '"', '\n', '\r']))
            || (self.is_faithful && is_mistakable())
        {
            line.extend(["\"", guard, &value.replace('"', "\"\""), "\""]);
        } else {
            line.extend([guard, value]);
        }
    }

    /// The line of the names.
    pub fn csv_header(&self, schema: &Schema) -> String {
        let mut line = String::new();
        for (position, field) in schema.fields().iter().enumerate() {
            line.extend((position > 0).then_some(self.separator));
            self.push_field(field.name(), true, &mut line);
        }
        line + "\n"
    }

    /// A line for each row.
    pub fn csv(&self, batch: &RecordBatch) -> Result<String> {
        let columns = batch.columns().iter().map(|column| self.texts(column)).collect::<Result<Vec<_>>>()?;
        let types = || batch.columns().iter().map(|column| column.data_type());
        let is_text: Vec<bool> =
            types().map(|data_type| !data_type.is_numeric() && !data_type.is_temporal()).collect();
        // Readers skip an empty row, so one of nothing but NULL needs a mark that they take for NULL.
        let typed = types().position(|data_type| !data_type.is_string() && !data_type.is_binary());
        let mark = typed.map_or((0, "\\N"), |position| (position, "\"\""));
        let mut lines = String::new();
        for row in 0..batch.num_rows() {
            let is_empty =
                self.is_faithful && self.null.is_empty() && columns.iter().all(|column| column.is_null(row));
            for (position, column) in columns.iter().enumerate() {
                lines.extend((position > 0).then_some(self.separator));
                match column.is_valid(row) {
                    true => self.push_field(column.value(row), is_text[position], &mut lines),
                    false => lines.push_str(if is_empty && position == mark.0 { mark.1 } else { &self.null }),
                }
            }
            lines.push('\n');
        }
        Ok(lines)
    }

    /// An object for each row.
    pub fn objects(&self, batch: RecordBatch) -> Result<Vec<String>> {
        self.json(&(Arc::new(StructArray::from(batch)) as ArrayRef))
    }

    /// Each value of `array` as JSON.
    pub fn json(&self, array: &ArrayRef) -> Result<Vec<String>> {
        let spans = |offsets: &[i32], parts: Vec<String>, [open, close]: [&str; 2]| {
            offsets
                .windows(2)
                .map(|span| format!("{open}{}{close}", parts[span[0] as usize..span[1] as usize].join(",")))
                .collect()
        };
        let mut rows: Vec<String> = match array.data_type() {
            DataType::Struct(fields) => {
                let names: Vec<String> = fields.iter().map(|field| string(field.name())).collect();
                let columns = array
                    .as_struct()
                    .columns()
                    .iter()
                    .map(|column| self.json(column))
                    .collect::<Result<Vec<_>>>()?;
                let members = |row: usize| {
                    names
                        .iter()
                        .zip(&columns)
                        .map(|(name, column)| format!("{name}:{}", column[row]))
                        .collect::<Vec<_>>()
                        .join(",")
                };
                (0..array.len()).map(|row| format!("{{{}}}", members(row))).collect()
            }
            DataType::List(_) => spans(
                array.as_list::<i32>().value_offsets(),
                self.json(array.as_list::<i32>().values())?,
                ["[", "]"],
            ),
            DataType::Map(..) => {
                let map = array.as_map();
                let keys = self.texts(map.keys())?;
                let pairs = keys
                    .iter()
                    .zip(self.json(map.values())?)
                    .map(|(key, value)| format!("{}:{value}", string(key.unwrap_or_default())));
                spans(map.value_offsets(), pairs.collect(), ["{", "}"])
            }
            data_type => {
                let is_bare = |text: &str| {
                    data_type == &DataType::Boolean
                        || (data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()))
                };
                // Without this, a nested value of a rare kind would be JSON in terms of itself.
                let flat =
                    Self { is_faithful: self.is_faithful && !data_type.is_nested(), ..Self::default() };
                flat.texts(array)?
                    .iter()
                    .map(Option::unwrap_or_default)
                    .map(|text| if is_bare(text) { text.to_owned() } else { string(text) })
                    .collect()
            }
        };
        if let Some(nulls) = array.logical_nulls() {
            (!nulls.inner()).set_indices().for_each(|row| rows[row] = "null".to_owned());
        }
        Ok(rows)
    }

    /// Writes values so that reading them gives the same values.
    pub fn faithful() -> Self {
        Self { is_faithful: true, ..Self::default() }
    }
}
