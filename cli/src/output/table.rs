//! Rows as aligned columns. The first rows set the widths, so that any number can stream through.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lakebed_sql::internal::Render;
use lakebed_table::Result;
use unicode_width::UnicodeWidthStr;

use super::{cell, emit};

const MEASURED_ROWS: usize = 10_000;
const MEASURED_BYTES: usize = 16 << 20;

/// Keeps line breaks, and no other control character that a terminal would act on.
pub(super) fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|character| {
            if character.is_control() && character != '\n' {
                character.escape_default().collect()
            } else {
                vec![character]
            }
        })
        .collect()
}

pub(super) fn rows_of(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let columns =
        batch.columns().iter().map(|column| Render::default().texts(column)).collect::<Result<Vec<_>>>()?;
    Ok((0..batch.num_rows())
        .map(|row| columns.iter().map(|column| printable(cell(column, row).unwrap_or("NULL"))).collect())
        .collect())
}

pub(super) fn write(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let mut batches = Render::in_slices(batches);
    let mut rows = vec![schema.fields().iter().map(|field| printable(field.name())).collect::<Vec<_>>()];
    let bytes = |rows: &[Vec<String>]| {
        rows.iter().flatten().map(|cell| size_of::<String>() + cell.len()).sum::<usize>()
    };
    let mut held_bytes = 0;
    while rows.len() < MEASURED_ROWS
        && held_bytes < MEASURED_BYTES
        && let Some(batch) = batches.next()
    {
        let more = rows_of(&batch?)?;
        held_bytes += bytes(&more);
        rows.extend(more);
    }
    let layout =
        Layout::of(&rows, schema.fields().iter().map(|field| field.data_type().is_numeric()).collect());
    let rule = layout.rule();
    emit(out, &format!("{rule}{}{rule}", layout.render(&rows[0])))?;
    rows[1..].iter().try_for_each(|row| emit(out, &layout.render(row)))?;
    for batch in batches {
        rows_of(&batch?)?.iter().try_for_each(|row| emit(out, &layout.render(row)))?;
    }
    emit(out, if rows.len() > 1 { &rule } else { "" })
}

/// The width of each column, and whether it is aligned to the right.
pub(super) struct Layout {
    pub widths: Vec<usize>,
    is_numeric: Vec<bool>,
}

impl Layout {
    pub fn of(rows: &[Vec<String>], is_numeric: Vec<bool>) -> Self {
        let width = |column: usize| {
            rows.iter().flat_map(|row| row[column].lines()).map(UnicodeWidthStr::width).max().unwrap_or(0)
        };
        Self { widths: (0..is_numeric.len()).map(width).collect(), is_numeric }
    }

    pub fn rule(&self) -> String {
        self.widths.iter().map(|width| format!("+{}", "-".repeat(width + 2))).collect::<String>() + "+\n"
    }

    pub fn render(&self, row: &[String]) -> String {
        let mut text = String::new();
        for line in 0..row.iter().map(|cell| cell.lines().count()).max().unwrap_or(0).max(1) {
            for ((cell, width), is_numeric) in row.iter().zip(&self.widths).zip(&self.is_numeric) {
                let part = cell.lines().nth(line).unwrap_or_default();
                let padding = " ".repeat(width.saturating_sub(part.width()));
                text.extend(if *is_numeric {
                    ["| ", &padding, part, " "]
                } else {
                    ["| ", part, &padding, " "]
                });
            }
            text.push_str("|\n");
        }
        text
    }
}
