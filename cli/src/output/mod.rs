//! Writes result rows, as they come.

mod fitted;
mod table;

use std::io::{self, Write};

use arrow::array::{RecordBatch, StringViewArray};
use arrow::datatypes::Schema;
use lakebed_sql::internal::Render;
use lakebed_table::{Error, Result};

pub use fitted::{Screen, write as write_fitted};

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

fn emit(out: &mut impl Write, text: &str) -> Result<()> {
    out.write_all(text.as_bytes()).map_err(|cause| failed(&cause))
}

fn failed(cause: &io::Error) -> Error {
    // The reader, such as `head`, has all that it wants.
    if cause.kind() == io::ErrorKind::BrokenPipe {
        crate::exit(1);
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
        Format::Json | Format::Jsonl => write_json(format == Format::Jsonl, batches, out),
    }?;
    out.flush().map_err(|cause| failed(&cause))
}

fn write_csv(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let render = Render::default();
    emit(out, &render.csv_header(schema))?;
    Render::in_slices(batches).try_for_each(|batch| emit(out, &render.csv(&batch?)?))
}

fn write_json(
    as_lines: bool,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let [open, between, after] = if as_lines { ["", "", "\n"] } else { ["[", ",\n", ""] };
    let mut is_first = true;
    for batch in Render::in_slices(batches) {
        for object in Render::default().objects(batch?)? {
            emit(
                out,
                &format!("{}{object}{after}", if std::mem::take(&mut is_first) { open } else { between }),
            )?;
        }
    }
    if as_lines { Ok(()) } else { emit(out, if is_first { "[]\n" } else { "]\n" }) }
}

fn cell(column: &StringViewArray, row: usize) -> Option<&str> {
    arrow::array::Array::is_valid(column, row).then(|| column.value(row))
}
