//! Tells a quoted field of several lines from rows that lie between two stray quotes.
//!
//! Both are valid CSV, so only the look of the lines can tell: rows have the file's number of fields, and
//! numbers and dates in the same columns.

use memchr::memchr2;

use super::dialect::Dialect;
use super::is_blank;
use super::sample::is_value;
use crate::files::values::Cell;

/// No more lines of a record are looked at.
const MAX_LINES: usize = 100;
/// Where no column has numbers or dates, fewer lines than this may match by chance.
const MIN_LINES_OF_WORDS: usize = 4;

/// Whether `record`, which has `width` fields, is several rows of that width if quotes mean nothing.
#[inline]
pub(super) fn merges_rows(dialect: Dialect, record: &str, width: usize) -> bool {
    let record = record.trim_end_matches(['\r', '\n']);
    memchr2(b'\n', b'\r', record.as_bytes()).is_some() && looks_like_rows(dialect, record, width)
}

fn looks_like_rows(dialect: Dialect, record: &str, width: usize) -> bool {
    let unquoted = Dialect { quote: None, ..dialect };
    let lines = record.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(MAX_LINES);
    let mut line_count = 0;
    let mut rows = Vec::new();
    for line in lines {
        let mut cells = Vec::new();
        unquoted.split(line, 0, &mut cells);
        line_count += 1;
        if cells.len() == width {
            rows.push(cells);
        }
    }
    let is_nearly_all = |count: usize, of: usize| 10 * count >= 9 * of;
    if rows.len() < 2 || !is_nearly_all(rows.len(), line_count) {
        return false;
    }
    let holds_value = |cell: &Cell<'_>| is_value(&Cell::plain(cell.raw.trim_matches('"')));
    let values_in = |place: usize| rows.iter().filter(|row| holds_value(&row[place])).count();
    if width > 1 && (0..width).any(|place| is_nearly_all(values_in(place), rows.len())) {
        return true;
    }
    // Prose has a space after a comma, or nothing.
    let is_prose = |row: &&Vec<Cell<'_>>| {
        row[1..].iter().any(|cell| cell.raw.starts_with(' ')) || row[1..].iter().all(is_blank)
    };
    rows.len() >= MIN_LINES_OF_WORDS
        && if width == 1 {
            values_in(0) == rows.len()
        } else {
            2 * rows.iter().filter(is_prose).count() < rows.len()
        }
}
