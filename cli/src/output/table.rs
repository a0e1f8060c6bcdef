//! Rows as aligned columns. The first rows set the widths, so that any number can stream through.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lakebed_sql::internal::Render;
use lakebed_table::Result;
use unicode_width::UnicodeWidthStr;

use super::{cell, emit};

const MEASURED_ROWS: usize = 10_000;

/// Keeps line breaks, and no other control character that a terminal would act on.
fn printable(text: &str) -> String {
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

fn rows_of(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let columns =
        batch.columns().iter().map(|column| Render::default().texts(column)).collect::<Result<Vec<_>>>()?;
    Ok((0..batch.num_rows())
        .map(|row| columns.iter().map(|column| printable(cell(column, row).unwrap_or("NULL"))).collect())
        .collect())
}

pub(super) fn write(
    schema: &Schema,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let mut rows = vec![schema.fields().iter().map(|field| printable(field.name())).collect::<Vec<_>>()];
    while rows.len() < MEASURED_ROWS
        && let Some(batch) = batches.next()
    {
        rows.extend(rows_of(&batch?)?);
    }
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| {
            rows.iter().flat_map(|row| row[column].lines()).map(UnicodeWidthStr::width).max().unwrap_or(0)
        })
        .collect();
    let rule = widths.iter().map(|width| format!("+{}", "-".repeat(width + 2))).collect::<String>() + "+\n";
    let render = |row: &[String]| {
        let mut text = String::new();
        for line in 0..row.iter().map(|cell| cell.lines().count()).max().unwrap_or(0).max(1) {
            for ((cell, width), field) in row.iter().zip(&widths).zip(schema.fields()) {
                let part = cell.lines().nth(line).unwrap_or_default();
                let padding = " ".repeat(width.saturating_sub(part.width()));
                text.extend(if field.data_type().is_numeric() {
                    ["| ", &padding, part, " "]
                } else {
                    ["| ", part, &padding, " "]
                });
            }
            text.push_str("|\n");
        }
        text
    };
    emit(out, &format!("{rule}{}{rule}", render(&rows[0])))?;
    rows[1..].iter().try_for_each(|row| emit(out, &render(row)))?;
    for batch in batches {
        rows_of(&batch?)?.iter().try_for_each(|row| emit(out, &render(row)))?;
    }
    emit(out, if rows.len() > 1 { &rule } else { "" })
}
