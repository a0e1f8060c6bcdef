//! Tells a quoted field of several lines from rows that lie between two stray quotes.
//!
//! Both are valid CSV, so only the look of the lines can tell: rows have the file's number of fields, and
//! numbers and dates in the same columns.

use memchr::memchr2;

use super::dialect::Dialect;
use super::is_blank;
use super::sample::is_value;
use crate::values::Cell;

/// No more lines of a record are looked at.
const MAX_LINES: usize = 100;
/// Fewer lines than this may match by chance, if they read like prose or no column has numbers or dates.
const MIN_LINES_OF_WORDS: usize = 4;
/// So many lines are rows whatever they hold, unless they are laid out like a document.
const MIN_LINES_OF_ANY_KIND: usize = 50;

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
    if line_count >= MIN_LINES_OF_ANY_KIND
        && 3 * rows.len() >= 2 * line_count
        && !is_document(dialect, record)
    {
        return true;
    }
    let is_nearly_all = |count: usize, of: usize| 10 * count >= 9 * of;
    if rows.len() < 2 || !is_nearly_all(rows.len(), line_count) {
        return false;
    }
    let holds_value = |cell: &Cell<'_>| is_value(&Cell::plain(cell.raw.trim_matches('"')));
    let values_in = |place: usize| rows.iter().filter(|row| holds_value(&row[place])).count();
    let has_values = width > 1 && (0..width).any(|place| is_nearly_all(values_in(place), rows.len()));
    // Prose has a space after a comma, or nothing.
    let is_spaced = |row: &Vec<Cell<'_>>| row[1..].iter().any(|cell| cell.raw.starts_with(' '));
    let is_prose = |row: &&Vec<Cell<'_>>| is_spaced(row) || row[1..].iter().all(is_blank);
    if rows.len() < MIN_LINES_OF_WORDS {
        has_values && !rows.iter().any(is_spaced)
    } else if width == 1 {
        values_in(0) == rows.len()
    } else {
        has_values || 2 * rows.iter().filter(is_prose).count() < rows.len()
    }
}

/// Whether `record` has paragraphs, indented lines or escaped quotes, as letters and programs do.
fn is_document(dialect: Dialect, record: &str) -> bool {
    let escaped_quote = dialect.quote.map(|quote| [dialect.escape, quote]);
    let lines = || record.lines().take(MAX_LINES);
    let quotes =
        |line: &&str| line.as_bytes().windows(2).any(|pair| escaped_quote.is_some_and(|quote| quote == pair));
    let is_set_off = |line: &&str| line.chars().next().is_none_or(char::is_whitespace);
    lines().filter(|line| quotes(line) || is_set_off(line)).count() > 2
}
