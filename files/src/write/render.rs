//! Values as the text of CSV and of JSON. Decimals keep all their digits, and NaN and the infinities are strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Schema};
use lakebed_format::Result;
use lakebed_format::convert::convert;
use lakebed_format::memory::{BATCH_BYTES, added_text_bytes};

use super::json::JsonValues;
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
    /// Whether decimals, and integers beyond 2^53, are strings in JSON.
    pub(super) quotes_inexact: bool,
}

impl Default for Render {
    fn default() -> Self {
        Self {
            is_faithful: false,
            separator: ',',
            null: String::new(),
            escapes_formulas: true,
            quotes_inexact: false,
        }
    }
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
                return Ok(nullif(&self.json(column)?, &is_null(column)?)?.as_string_view().clone());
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
        let objects = self.json(&(Arc::new(StructArray::from(batch)) as ArrayRef))?;
        Ok(objects.iter().flatten().map(str::to_owned).collect())
    }

    /// Each value of `array` as JSON, in which NULL is `null`.
    pub fn json(&self, array: &ArrayRef) -> Result<StringViewArray> {
        let texts = |leaves: &ArrayRef| {
            // Without this, a nested value of a rare kind would be JSON in terms of itself.
            let is_rare = leaves.data_type().is_nested()
                && !matches!(leaves.data_type(), DataType::Struct(_) | DataType::List(_) | DataType::Map(..));
            Self { is_faithful: self.is_faithful && !is_rare, ..Self::default() }.texts(leaves)
        };
        let (values, mut json) = (JsonValues::new(array, &texts)?, String::new());
        let mut results = StringViewBuilder::with_capacity(array.len());
        for row in 0..array.len() {
            json.clear();
            values.write(row, self.quotes_inexact, &mut json);
            results.append_value(&json);
        }
        Ok(results.finish())
    }

    /// The rows of `batches` in slices whose text is of a bounded size.
    pub fn in_slices(
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        fn halved(batch: RecordBatch) -> Vec<Result<RecordBatch>> {
            let (rows, bytes) =
                (batch.num_rows(), batch.columns().iter().map(|column| added_text_bytes(column)));
            if rows <= 1 || bytes.sum::<usize>() <= BATCH_BYTES {
                return vec![Ok(batch)];
            }
            [batch.slice(0, rows / 2), batch.slice(rows / 2, rows - rows / 2)]
                .into_iter()
                .flat_map(halved)
                .collect()
        }
        batches.flat_map(|batch| batch.map_or_else(|error| vec![Err(error)], halved))
    }

    /// Like [`faithful`](Self::faithful), also for a reader of JSON that takes every number as a double.
    pub fn for_any_json_reader() -> Self {
        Self { quotes_inexact: true, ..Self::faithful() }
    }

    /// Writes values so that reading them gives the same values.
    pub fn faithful() -> Self {
        Self { is_faithful: true, ..Self::default() }
    }
}
