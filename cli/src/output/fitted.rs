//! A table that is shortened to fit a terminal, with its full size beneath it.

use std::collections::VecDeque;
use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lakebed_table::Result;

use super::emit;
use super::table::{Layout, printable, rows_of};

/// Text is cut to no fewer characters than this. If that is not enough, columns are left out.
const MIN_TEXT_WIDTH: usize = 20;
/// What each column needs beside its text.
const MARGIN: usize = 3;
const GAP: &str = "…";

/// The room for one result.
#[derive(Clone, Copy)]
pub struct Screen {
    pub rows: usize,
    pub width: usize,
}

/// The first and the last of the rows, with a row of gaps between them if any are left out, and their whole number.
fn ends(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    limit: usize,
) -> Result<(Vec<Vec<String>>, usize)> {
    let mut head = Vec::new();
    let mut tail = VecDeque::new();
    let mut count = 0;
    for batch in batches {
        let batch = batch?;
        count += batch.num_rows();
        let first = (limit.div_ceil(2) - head.len()).min(batch.num_rows());
        head.extend(rows_of(&batch.slice(0, first))?);
        let last = (limit / 2).min(batch.num_rows() - first);
        tail.extend(rows_of(&batch.slice(batch.num_rows() - last, last))?);
        tail.drain(..tail.len().saturating_sub(limit / 2));
    }
    head.extend(head.first().filter(|_| count > limit).map(|row| vec![GAP.to_owned(); row.len()]));
    head.extend(tail);
    Ok((head, count))
}

fn counted(count: usize, noun: &str, shown: usize) -> String {
    let part = if shown < count { format!(" ({shown} shown)") } else { String::new() };
    format!("{count} {noun}{}{part}", if count == 1 { "" } else { "s" })
}

pub fn write(
    screen: Screen,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let (mut rows, count) = ends(batches, screen.rows)?;
    rows.insert(0, schema.fields().iter().map(|field| printable(field.name())).collect());
    let mut is_numeric: Vec<bool> =
        schema.fields().iter().map(|field| field.data_type().is_numeric()).collect();
    let natural = Layout::of(&rows, is_numeric.clone()).widths;
    // A number or a time is never cut, since a part of it would read as another value.
    let is_whole = |column: usize| is_numeric[column] || schema.field(column).data_type().is_temporal();
    let widths = |cap: usize| {
        (0..natural.len())
            .map(|column| if is_whole(column) { natural[column] } else { natural[column].min(cap) })
            .collect::<Vec<_>>()
    };
    let total = |widths: &[usize]| widths.iter().map(|width| width + MARGIN).sum::<usize>() + 1;
    let cap = (MIN_TEXT_WIDTH..=screen.width)
        .rev()
        .find(|cap| total(&widths(*cap)) <= screen.width)
        .unwrap_or(MIN_TEXT_WIDTH);
    let widths = widths(cap);
    let fits = |shown: &usize| {
        total(&widths[..*shown]) + if *shown < widths.len() { MARGIN + 1 } else { 0 } <= screen.width
    };
    let shown = (1..=widths.len()).rev().find(fits).unwrap_or(1);
    let is_cut = widths[..shown] != natural[..shown];
    for row in &mut rows {
        row.truncate(shown);
        for (cell, width) in row.iter_mut().zip(&widths).filter(|_| is_cut) {
            let cut = |line| {
                if console::measure_text_width(line) > *width {
                    console::truncate_str(line, *width, GAP)
                } else {
                    line.into()
                }
            };
            *cell = Vec::from_iter(cell.lines().map(cut)).join("\n");
        }
        row.extend((shown < widths.len()).then(|| GAP.to_owned()));
    }
    is_numeric.truncate(rows[0].len());
    let layout = Layout::of(&rows, is_numeric);
    let rule = layout.rule();
    let body: String =
        rows[1..].iter().map(|row| layout.render(row)).chain((count > 0).then(|| rule.clone())).collect();
    let advice =
        if is_cut || shown < widths.len() || count > screen.rows { "; .maxrows 0 shows all" } else { "" };
    let size = [counted(count, "row", screen.rows), counted(widths.len(), "column", shown)].join(", ");
    emit(out, &format!("{rule}{}{rule}{body}{size}{advice}\n", layout.render(&rows[0])))?;
    out.flush().map_err(|cause| super::failed(&cause))
}
