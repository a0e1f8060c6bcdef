//! The first records of a CSV file, in the dialect that suits them best.

use std::ops::Range;

use super::dialect::{Dialect, Flaw};
use super::is_blank;
use crate::names::Names;
use crate::options::Options;
use crate::values::{Cell, Guess, Spelling};

const MAX_RECORDS: usize = 200;

pub(super) struct Record<'a> {
    pub place: Range<usize>,
    pub cells: Vec<Cell<'a>>,
    pub flaw: Option<Flaw>,
    pub follows_empty_row: bool,
}

/// The records that are not empty.
pub(super) struct Sample<'a> {
    pub dialect: Dialect,
    pub records: Vec<Record<'a>>,
    /// The most frequent number of fields above one.
    pub width: usize,
    /// The share of the records that have it, and no flaw.
    pub regularity: f64,
}

/// The start of a file's text.
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub text: &'a str,
    /// Where the records start.
    pub start: usize,
    pub is_all: bool,
}

/// Whether it is a number, a code of digits, a date or a boolean.
pub(super) fn is_value(cell: &Cell<'_>) -> bool {
    let is_code = !is_blank(cell) && cell.raw.trim().bytes().all(|byte| byte.is_ascii_digit());
    is_code || !Guess::of(*cell, &Spelling::default()).to_type().is_text()
}

/// The name of a column, from its cell in the header.
pub(super) fn name_of(cell: Cell<'_>) -> String {
    cell.text().trim().trim_start_matches('\u{feff}').to_owned()
}

impl<'a> Record<'a> {
    /// The cells that have text, with their places.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &Cell<'a>)> {
        self.cells.iter().enumerate().filter(|(_, cell)| !is_blank(cell))
    }

    pub fn is_words(&self) -> bool {
        !self.cells.iter().any(is_value)
    }

    /// How many of `names` it has.
    pub fn known(&self, names: &Names) -> usize {
        let written: Vec<String> = self.cells.iter().copied().map(name_of).collect();
        names.assign(&written).iter().flatten().count()
    }

    /// Whether a space follows each separator.
    pub fn is_spaced(&self) -> bool {
        self.filled().count() > 1
            && self.cells[1..].iter().all(|cell| cell.raw.is_empty() || cell.raw.starts_with(' '))
    }
}

impl<'a> Sample<'a> {
    pub fn new(dialect: Dialect, head: Head<'a>) -> Self {
        let (mut records, mut follows_empty_row, mut at) = (Vec::new(), false, head.start);
        while at < head.text.len() && records.len() < MAX_RECORDS {
            let mut cells = Vec::new();
            let (next, flaw) = dialect.split(head.text, at, &mut cells);
            let record = Record { place: at..next, cells, flaw, follows_empty_row };
            (at, follows_empty_row) = (next, record.filled().count() == 0 && flaw.is_none());
            let is_cut_short = !head.is_all && next == head.text.len() && !records.is_empty();
            records.extend((!follows_empty_row && !is_cut_short).then_some(record));
        }
        let count = |width: usize| {
            records.iter().filter(|record| record.cells.len() == width && record.flaw.is_none()).count()
        };
        let widths = records.iter().rev().map(|record| record.cells.len()).filter(|width| *width > 1);
        let width = widths.max_by_key(|width| count(*width)).unwrap_or(1);
        Self { dialect, regularity: count(width) as f64 / records.len().max(1) as f64, width, records }
    }

    /// In the best of the dialects that the options leave. Of equals, the more usual wins.
    pub fn best(options: &Options, separator: Option<u8>, head: Head<'a>) -> Self {
        let quote = options.quote.unwrap_or(Some(b'"'));
        let usual = |separator| Dialect {
            separator: Some(separator),
            quote,
            escape: options.escape.or(quote).unwrap_or(0),
            is_padded: false,
        };
        let occurs = |byte: &u8| head.text.as_bytes().contains(byte);
        let variations = |separator: u8| {
            let escaped = (options.escape.is_none() && occurs(&b'\\'))
                .then_some(Dialect { escape: b'\\', ..usual(separator) });
            let may_be_bare = options.quote.is_none() && b"\t|".contains(&separator) && occurs(&b'"');
            [
                Some(usual(separator)),
                escaped,
                may_be_bare.then_some(Dialect { quote: None, ..usual(separator) }),
            ]
            .into_iter()
            .flatten()
        };
        let separators = separator
            .map_or_else(|| b",\t;|".iter().copied().filter(occurs).collect(), |separator| vec![separator]);
        let samples =
            separators.into_iter().flat_map(variations).map(|dialect| Self::perhaps_padded(dialect, head));
        let best = samples
            .map(|sample| (sample.score(), sample))
            .reduce(|best, next| if next.0 > best.0 { next } else { best });
        best.map_or_else(|| Self::new(usual(b','), head), |(_, sample)| sample)
    }

    fn perhaps_padded(dialect: Dialect, head: Head<'a>) -> Self {
        let plain = Self::new(dialect, head);
        let is_padded = dialect.separator != Some(b' ')
            && plain.records.first().is_some_and(Record::is_spaced)
            && 2 * plain.records.iter().filter(|record| record.is_spaced()).count() > plain.records.len();
        if is_padded { Self::new(Dialect { is_padded, ..dialect }, head) } else { plain }
    }

    /// Of two regular dialects, the right one has more numbers and dates, and no commas that only divide
    /// digits or words: `Lee, Ann;1,5`.
    fn score(&self) -> (bool, f64, bool, f64) {
        let first = || self.records.iter().take(20);
        let is_incidental = |pair: &[Cell<'_>]| {
            let is_digit = |character: char| character.is_ascii_digit();
            pair[1].raw.starts_with(' ')
                || (pair[0].raw.ends_with(is_digit) && pair[1].raw.starts_with(is_digit))
        };
        let has_mere_commas = self.dialect.separator == Some(b',')
            && (self.dialect.is_padded || first().all(|record| record.cells.windows(2).all(is_incidental)));
        let cells = || first().flat_map(|record| &record.cells).take(1000);
        let values = cells().filter(|cell| is_value(cell)).count() as f64 / cells().count().max(1) as f64;
        (self.width > 1, self.regularity, !has_mere_commas, values)
    }
}
