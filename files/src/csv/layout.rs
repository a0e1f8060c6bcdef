//! Finds out from its first lines how a CSV file is laid out: its title, its header and its margins.

use lakebed_format::{Error, Field, Result};

use super::dialect::Dialect;
use super::sample::{Head, Record, Sample, is_value, name_of};
use super::{is_blank, without_formula_escape};
use crate::names::Names;
use crate::options::Options;
use crate::text::{Text, count_lines};

const HEAD_BYTES: usize = 128 << 10;
const MAX_HEAD_BYTES: usize = 16 << 20;
const MAX_TITLE_RECORDS: usize = 50;
const LINES: Dialect = Dialect { separator: None, quote: None, escape: 0, is_padded: false };

pub(super) struct Layout {
    pub dialect: Dialect,
    pub header: Option<Vec<String>>,
    pub has_title: bool,
    /// The line of the header, or of the first row.
    pub first_line: u64,
    /// Where the rows start.
    pub start: usize,
    /// For each field, whether it is a margin: without a name or values, and beside fields that have them.
    pub is_empty: Vec<bool>,
}

impl Record<'_> {
    fn first_text(&self) -> &str {
        self.filled().next().map_or("", |(_, cell)| cell.raw.trim())
    }

    /// Whether it is written like no row: `Sales report`, `# by hand`.
    fn is_phrase(&self) -> bool {
        self.filled().count() == 1 && self.is_words() && self.first_text().contains([' ', ':', '#', '`'])
    }

    /// `Exported:,2024-01-01`.
    fn is_labelled(&self) -> bool {
        self.first_text().ends_with(':') && !self.filled().all(|(_, cell)| cell.raw.trim().ends_with(':'))
    }
}

impl Sample<'_> {
    fn is_comment(&self, record: &Record<'_>) -> bool {
        record.cells.len() != self.width && record.first_text().starts_with('#')
    }

    /// Whether an empty row lies between two records.
    fn has_gap(&self, above: usize, row: usize) -> bool {
        self.records[above + 1..=row].iter().any(|record| record.follows_empty_row)
    }

    /// Whether the records above `row` can be a title. One of several cells must be set apart from the table.
    fn may_follow_title(&self, row: usize, is_named: bool) -> bool {
        let header = &self.records[row];
        let is_title = |(above, record): (usize, &Record<'_>)| {
            let is_unlike =
                record.cells.len() != header.cells.len() || record.filled().count() < header.filled().count();
            let is_line = record.filled().count() == 1 && self.width > 1;
            is_line
                || record.is_labelled()
                || self.is_comment(record)
                || (self.has_gap(above, row) && (is_unlike || is_named || self.records[0].is_phrase()))
        };
        let first = &self.records[0];
        // `,score` is a header whose first column has no name.
        let is_half_named =
            first.cells.len() == 2 && is_blank(&first.cells[0]) && !is_blank(&header.cells[0]);
        let is_row =
            first.cells.len() == self.width && first.filled().next().is_some_and(|(_, cell)| is_value(cell));
        !is_half_named && !is_row && self.records[..row].iter().enumerate().all(is_title)
    }

    /// Whether the record at `row`, which may follow a title, is the header of a table below.
    fn starts_table(&self, row: usize) -> bool {
        let (header, below) = (&self.records[row], &self.records[row + 1..]);
        let is_regular =
            2 * below.iter().filter(|record| record.cells.len() == header.cells.len()).count() > below.len();
        let is_sparse = header.filled().count() < 2;
        if !header.is_words() || header.is_labelled() || header.cells.len() != self.width {
            false
        } else if self.width == 1 {
            self.records[0].is_phrase() && header.follows_empty_row && self.heads_values(row)
        } else if is_sparse {
            is_blank(&header.cells[0])
                && self.records[..row].iter().all(|record| record.cells.len() < self.width)
                && self.heads_values(row)
        } else if self.heads_values(row) || self.has_gap(0, row) {
            is_regular || (below.is_empty() && self.width > 2)
        } else {
            // Over nothing but words, only one line is taken for a title.
            let is_title = row == 1 && (self.records[0].is_phrase() || self.records[0].cells.len() == 1);
            is_title && is_regular && below.len() + self.width > 3 && !header.is_spaced()
        }
    }

    /// The first record that is no title. With `names`, only a header that has them follows one.
    fn top(&self, names: Option<&Names>) -> usize {
        let mut rows = 0..self.records.len().min(MAX_TITLE_RECORDS);
        let after_comments = self.records.iter().position(|record| !self.is_comment(record)).unwrap_or(0);
        let header = match names {
            Some(names) => {
                let is_named = |record: &Record<'_>| {
                    record.cells.len() >= self.width && 2 * record.known(names) > record.filled().count()
                };
                rows.find(|&row| is_named(&self.records[row]))
                    .filter(|&row| row == 0 || self.may_follow_title(row, true))
            }
            None => rows.skip(1).find(|&row| self.may_follow_title(row, false) && self.starts_table(row)),
        };
        header.unwrap_or(after_comments)
    }
}

/// The text from after the lines to skip, and the separator that Excel's `sep=;` there gives.
fn head(text: &mut Text, skip: usize) -> Result<(Head<'_>, Option<u8>)> {
    let mut length = HEAD_BYTES;
    while length < MAX_HEAD_BYTES
        && text.peek(length).map(|(head, is_all)| !is_all && count_lines(head) < skip as u64 + 5)?
    {
        length *= 2;
    }
    let (text, is_all) = text.peek(length)?;
    let next_line = |at: usize| LINES.split(text, at, &mut Vec::new()).0;
    let start = (0..skip).fold(0, |at, _| next_line(at));
    Ok(match text[start..next_line(start)].trim_matches(['\r', '\n', '"']).to_ascii_lowercase().as_bytes() {
        [b's', b'e', b'p', b'=', separator] => {
            (Head { text, start: next_line(start), is_all }, Some(*separator))
        }
        _ => (Head { text, start, is_all }, None),
    })
}

pub(super) fn find(
    name: &str,
    text: &mut Text,
    options: &Options,
    fields: Option<&[Field]>,
) -> Result<Layout> {
    let (head, hint) = head(text, options.skip.unwrap_or(0))?;
    let (separator, names) =
        (options.separator.or(hint), fields.map(|fields| Names::new(fields.iter().map(|field| &field.name))));
    let top_of = |sample: &Sample<'_>| {
        let has_names = |names: &&Names| {
            sample.records.iter().take(MAX_TITLE_RECORDS).any(|record| record.known(names) > 0)
        };
        match (options.skip, options.header) {
            (Some(_), _) | (_, Some(false)) => 0,
            (_, Some(true)) => sample.top(names.as_ref().filter(has_names)),
            (_, None) => sample.top(names.as_ref()),
        }
    };
    let mut sample = Sample::best(options, separator, head);
    // In a file of one column, what looks like a separator is part of a value.
    let may_be_one = fields.map_or(sample.width == 2 || sample.regularity < 0.5, |fields| fields.len() == 1);
    if separator.is_none()
        && may_be_one
        && sample.width > 1
        && sample.records[top_of(&sample)].cells.len() == 1
    {
        sample = Sample::new(Dialect { separator: None, ..sample.dialect }, head);
    }
    let (top, dialect) = (top_of(&sample), sample.dialect);
    let Some(first) = sample.records.get(top) else {
        return Ok(Layout {
            dialect,
            header: None,
            has_title: false,
            first_line: 1,
            start: head.start,
            is_empty: Vec::new(),
        });
    };
    let first_line = 1 + count_lines(&head.text[..first.place.start]);
    let has_header = first.flaw.is_none()
        && options.header.or_else(|| sample.is_header(top, names.as_ref())).ok_or_else(|| {
            Error::invalid(format!(
                "{name}, line {first_line}: it may be a header with a year in it, or a row; state header as true or false"
            ))
        })?;
    if has_header && names.is_none() && options.skip.is_none() && sample.has_second_header(top) {
        return Err(Error::invalid(format!(
            "{name}, line {first_line}: the header seems to have two rows; state skip as {first_line} to take \
             the names from the second, or as {} to read the second as data",
            first_line - 1
        )));
    }
    let is_unused = |place: usize| {
        let is_margin = has_header || (place + 1 == first.cells.len() && dialect.separator == Some(b'|'));
        is_margin && sample.records[top..].iter().all(|record| record.cells.get(place).is_none_or(is_blank))
    };
    let first_row = if top == 0 { head.start } else { first.place.start };
    Ok(Layout {
        dialect,
        header: has_header.then(|| {
            first.cells.iter().map(|cell| name_of(without_formula_escape(*cell, options))).collect()
        }),
        has_title: top > 0,
        first_line,
        start: if has_header { first.place.end } else { first_row },
        is_empty: (0..first.cells.len().max(1)).map(is_unused).collect(),
    })
}
