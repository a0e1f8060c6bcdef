//! Writes result rows, as they come.

mod json;
mod table;

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Schema};
use lakebed_format::convert::convert;
use lakebed_table::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    Table,
    /// With a header line; NULL is nothing, and the empty string is ""
    Csv,
    /// One array of objects
    Json,
    /// One object on each line
    Jsonl,
}

/// The text of each value. An instant is shown on the clock of its zone, and bytes in hexadecimal.
fn texts(column: &ArrayRef) -> Result<StringViewArray> {
    let column = match column.data_type() {
        DataType::Timestamp(unit, Some(_)) => convert(column, &DataType::Timestamp(*unit, None))?,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let hexadecimal =
                |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
            Arc::new(
                convert(column, &DataType::BinaryView)?
                    .as_binary_view()
                    .iter()
                    .map(|bytes| bytes.map(hexadecimal))
                    .collect::<StringViewArray>(),
            )
        }
        _ => column.clone(),
    };
    Ok(convert(&column, &DataType::Utf8View)?.as_string_view().clone())
}

fn emit(out: &mut impl Write, text: &str) -> Result<()> {
    out.write_all(text.as_bytes()).map_err(|cause| failed(&cause))
}

fn failed(cause: &io::Error) -> Error {
    // The reader, such as `head`, has all that it wants.
    if cause.kind() == io::ErrorKind::BrokenPipe {
        std::process::exit(1);
    }
    Error::io("write to", "standard output", cause)
}

pub fn write(
    format: Format,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    // A query that fails at once prints nothing, not even its header.
    let mut batches = batches.peekable();
    batches.next_if(Result::is_err).transpose()?;
    match format {
        Format::Table => table::write(schema, batches, out),
        Format::Csv => write_csv(schema, batches, out),
        Format::Json | Format::Jsonl => json::write(format == Format::Jsonl, batches, out),
    }?;
    out.flush().map_err(|cause| failed(&cause))
}

fn write_csv(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    fn push_line<'a>(values: impl Iterator<Item = Option<&'a str>>, text: &mut String) {
        for (position, value) in values.enumerate() {
            text.push_str(if position > 0 { "," } else { "" });
            match value {
                Some(value) if value.is_empty() || value.contains([',', '"', '\n', '\r']) => {
                    text.extend(["\"", &value.replace('"', "\"\""), "\""])
                }
                value => text.push_str(value.unwrap_or_default()),
            }
        }
        text.push('\n');
    }
    let mut text = String::new();
    push_line(schema.fields().iter().map(|field| Some(field.name().as_str())), &mut text);
    for batch in batches {
        let batch = batch?;
        let columns = batch.columns().iter().map(texts).collect::<Result<Vec<_>>>()?;
        (0..batch.num_rows())
            .for_each(|row| push_line(columns.iter().map(|column| cell(column, row)), &mut text));
        emit(out, &text)?;
        text.clear();
    }
    emit(out, &text)
}

fn cell(column: &StringViewArray, row: usize) -> Option<&str> {
    arrow::array::Array::is_valid(column, row).then(|| column.value(row))
}
