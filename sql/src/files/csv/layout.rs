//! Finds out from its first lines how a CSV file is written: its separator, its title and its header.

use lakebed_format::{Field, Result};

use super::dialect::{Dialect, Flaw};
use super::is_blank;
use crate::files::names::Names;
use crate::files::options::Options;
use crate::files::text::{Text, count_lines};
use crate::files::values::{Cell, Guess, Spelling};

const HEAD_BYTES: usize = 128 << 10;
const MAX_HEAD_BYTES: usize = 16 << 20;
const MAX_RECORDS: usize = 200;
const MAX_TITLE_RECORDS: usize = 50;

pub(super) struct Layout {
    pub dialect: Dialect,
    pub header: Option<Vec<String>>,
    /// The line of the header, or of the first row.
    pub first_line: u64,
    /// Where the rows start.
    pub start: usize,
    /// For each field, whether it is a margin: without a name or values, and beside fields that have them.
    pub is_empty: Vec<bool>,
}

struct Record<'a> {
    place: std::ops::Range<usize>,
    cells: Vec<Cell<'a>>,
    flaw: Option<Flaw>,
    follows_empty_row: bool,
}

fn guess(cell: &Cell<'_>) -> Guess {
    Guess::of(*cell, &Spelling::default())
}

/// Whether it is a number, a code of digits, a date or a boolean.
fn is_value(cell: &Cell<'_>) -> bool {
    !guess(cell).to_type().is_text()
        || (!is_blank(cell) && cell.raw.trim().bytes().all(|byte| byte.is_ascii_digit()))
}

impl Record<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }

    fn names(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.text().trim().trim_start_matches('\u{feff}').to_owned()).collect()
    }

    fn is_words(&self) -> bool {
        !self.cells.iter().any(is_value)
    }

    fn known(&self, names: &Names) -> usize {
        names.assign(&self.names()).iter().flatten().count()
    }
}

/// The first records that are not empty, in one dialect.
struct Sample<'a> {
    dialect: Dialect,
    records: Vec<Record<'a>>,
    /// The most frequent number of fields above one.
    width: usize,
    /// The share of the records that have it, and no flaw.
    regularity: f64,
}

impl<'a> Sample<'a> {
    fn new(dialect: Dialect, head: &'a str, mut at: usize, is_all: bool) -> Self {
        let (mut records, mut follows_empty_row) = (Vec::<Record<'a>>::new(), false);
        while at < head.len() && records.len() < MAX_RECORDS {
            let mut cells = Vec::new();
            let (next, flaw) = dialect.split(head, at, &mut cells);
            let record = Record { place: at..next, cells, flaw, follows_empty_row };
            (at, follows_empty_row) = (next, record.filled() == 0 && flaw.is_none());
            records.extend(
                (!follows_empty_row && (is_all || next < head.len() || records.is_empty())).then_some(record),
            );
        }
        let count = |width: usize| {
            records.iter().filter(|record| record.cells.len() == width && record.flaw.is_none()).count()
        };
        let widths = records.iter().rev().map(|record| record.cells.len()).filter(|width| *width > 1);
        let width = widths.max_by_key(|width| count(*width)).unwrap_or(1);
        Self { dialect, regularity: count(width) as f64 / records.len().max(1) as f64, width, records }
    }

    /// Of two regular dialects, the right one cuts no number in two: `1,5;2,5`.
    fn score(&self) -> (bool, f64, f64) {
        let cells = || self.records.iter().take(20).flat_map(|record| &record.cells).take(1000);
        (
            self.width > 1,
            self.regularity,
            cells().filter(|cell| is_value(cell)).count() as f64 / cells().count().max(1) as f64,
        )
    }

    /// Whether a word of the record at `row` stands above a column of numbers or dates.
    fn heads_values(&self, row: usize) -> bool {
        self.records[row].cells.iter().enumerate().any(|(place, cell)| {
            let below = || {
                self.records[row + 1..]
                    .iter()
                    .filter_map(|record| record.cells.get(place))
                    .filter(|cell| guess(cell) != Guess::Nothing)
            };
            guess(cell) != Guess::Nothing
                && !is_value(cell)
                && 2 * below().filter(|cell| is_value(cell)).count() > below().count()
        })
    }

    /// The first record that is no title.
    fn top(&self, names: Option<&Names>) -> usize {
        let is_full = |record: &Record<'_>| {
            record.cells.len() == self.width
                && record.filled() > (self.width / 2).max(1)
                && !record.cells[0].raw.trim_end().ends_with(':')
        };
        let candidates = || self.records.iter().take(MAX_TITLE_RECORDS).enumerate();
        let Some((row, record)) = candidates().find(|(_, record)| is_full(record)) else { return 0 };
        let is_named =
            |record: &Record<'_>| names.is_some_and(|names| 2 * record.known(names) > record.filled());
        if let Some((named, _)) = candidates()
            .take(row + 1)
            .filter(|(_, record)| is_named(record))
            .max_by_key(|(_, record)| record.filled())
        {
            return named;
        }
        let above = &self.records[..row];
        let is_line =
            |record: &Record<'_>| record.filled() == 1 && !is_blank(&record.cells[0]) && record.is_words();
        let is_phrase = |record: &Record<'_>| {
            is_line(record) && record.cells[0].raw.trim().contains([' ', ':', '#', '`'])
        };
        let is_comment =
            |record: &Record<'_>| record.cells.len() < self.width && record.cells[0].raw.starts_with('#');
        let has_gap = self.records[1.min(row)..=row].iter().any(|record| record.follows_empty_row);
        let is_spaced = record.cells.iter().any(|cell| cell.raw.starts_with(' '));
        let is_header = record.is_words()
            && above.iter().all(|record| {
                !record.cells.iter().find(|cell| !is_blank(cell)).is_some_and(is_value)
                    || record.cells.len() == 1
            })
            && names.is_none_or(|names| {
                record.known(names) > 0 || above.iter().all(|record| record.cells.len() < self.width)
            })
            && (self.heads_values(row)
                || (has_gap
                    && above.iter().all(|record| record.cells.len() < self.width || is_line(record)))
                || (!is_spaced && above.iter().all(is_phrase)));
        let is_set_apart = has_gap && above.iter().all(|record| record.cells.len() == 1 && is_phrase(record));
        if is_header || is_set_apart || above.iter().all(is_comment) { row } else { 0 }
    }

    fn is_header(&self, row: usize, names: Option<&Names>) -> bool {
        let record = &self.records[row];
        if let Some(names) = names {
            return record.known(names) > 0
                && (record.is_words() || 2 * record.known(names) >= record.filled());
        }
        let recurs = |(place, cell): (usize, &Cell<'_>)| {
            !is_blank(cell)
                && self.records[row + 1..].iter().any(|other| other.cells.get(place) == Some(cell))
        };
        // Years may name columns, but no date or fraction does.
        let is_name = |cell: &Cell<'_>| !is_value(cell) || cell.raw.trim().parse::<u16>().is_ok();
        let is_year =
            |cell: &Cell<'_>| cell.raw.trim().parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
        let is_by_year = |below: &Record<'_>| {
            !is_value(&record.cells[0])
                && record.cells.len() > 2
                && record.cells[1..].iter().all(is_year)
                && !below.cells.iter().skip(1).all(is_year)
        };
        match record.is_words() {
            true => {
                self.heads_values(row)
                    || !record.cells.iter().enumerate().all(recurs)
                        && record.cells.iter().enumerate().filter(|cell| recurs(*cell)).count() * 2
                            <= record.cells.len()
            }
            false => {
                record.cells.iter().all(is_name)
                    && (self.heads_values(row) || self.records.get(row + 1).is_some_and(is_by_year))
            }
        }
    }
}

/// The dialects that the options leave, the more usual first.
fn dialects(options: &Options, separator: Option<u8>) -> Vec<Dialect> {
    let separators = separator.map_or_else(|| b",\t;|".to_vec(), |separator| vec![separator]);
    let quote = options.quote.unwrap_or(Some(b'"'));
    let usual = |separator| Dialect {
        separator: Some(separator),
        quote,
        escape: options.escape.or(quote).unwrap_or(0),
        is_padded: false,
    };
    let variations = |separator: u8| {
        let escaped = options.escape.is_none().then_some(Dialect { escape: b'\\', ..usual(separator) });
        let bare = (options.quote.is_none() && b"\t|".contains(&separator))
            .then_some(Dialect { quote: None, ..usual(separator) });
        [Some(usual(separator)), escaped, bare].into_iter().flatten()
    };
    separators.into_iter().flat_map(variations).collect()
}

fn best<'a>(dialects: Vec<Dialect>, head: &'a str, at: usize, is_all: bool) -> Option<Sample<'a>> {
    let has_chance = |(place, dialect): &(usize, Dialect)| {
        let occurs = |byte: u8| head.as_bytes().contains(&byte);
        *place == 0
            || (dialect.separator.is_some_and(occurs)
                && (dialect.quote == Some(dialect.escape) || occurs(b'"') || dialect.escape != b'\\'))
    };
    let sample = |(_, dialect): (usize, Dialect)| {
        let plain = Sample::new(dialect, head, at, is_all);
        let is_spaced = |record: &Record<'_>| {
            record.cells.iter().skip(1).all(|cell| cell.raw.starts_with(' ') || cell.raw.is_empty())
        };
        let spaced = plain
            .records
            .iter()
            .filter(|record| record.cells.len() > 1 && record.filled() > 1 && is_spaced(record))
            .count();
        let is_padded = dialect.separator != Some(b' ')
            && plain.records.first().is_some_and(|first| first.cells.len() > 1 && is_spaced(first))
            && 2 * spaced > plain.records.len();
        if is_padded { Sample::new(Dialect { is_padded, ..dialect }, head, at, is_all) } else { plain }
    };
    let scored = dialects
        .into_iter()
        .enumerate()
        .filter(has_chance)
        .map(sample)
        .map(|sample| (sample.score(), sample));
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, sample)| sample)
}

pub(super) fn find(text: &mut Text, options: &Options, fields: Option<&[Field]>) -> Result<Layout> {
    let (skip, mut length) = (options.skip.unwrap_or(0), HEAD_BYTES);
    while length < MAX_HEAD_BYTES
        && text.peek(length).map(|(head, is_all)| !is_all && count_lines(head) < skip as u64 + 5)?
    {
        length *= 2;
    }
    let (head, is_all) = text.peek(length)?;
    let lines = Dialect { separator: None, quote: None, escape: 0, is_padded: false };
    let next_line = |at: usize| lines.split(head, at, &mut Vec::new()).0;
    let mut at = (0..skip.min(head.len())).fold(0, |at, _| next_line(at));
    let mut separator = options.separator;
    // Excel's hint.
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', hinted @ 0..128] =
        head[at..next_line(at)].trim_matches(['\r', '\n', '"']).as_bytes()
    {
        (separator, at) = (separator.or(Some(*hinted)), next_line(at));
    }
    let names = fields.map(|fields| Names::new(fields.iter().map(|field| &field.name)));
    let mut sample = best(dialects(options, separator), head, at, is_all)
        .unwrap_or_else(|| Sample::new(lines, head, at, is_all));
    let top =
        if options.skip.is_some() || options.header == Some(false) { 0 } else { sample.top(names.as_ref()) };
    let is_narrow = sample.records.get(top).is_some_and(|first| first.cells.len() == 1);
    let may_be_one = fields.map_or(sample.width == 2 || sample.regularity < 0.5, |fields| fields.len() == 1);
    if separator.is_none() && is_narrow && sample.width > 1 && may_be_one {
        sample = Sample::new(Dialect { separator: None, ..sample.dialect }, head, at, is_all);
    }
    let Some(first) = sample.records.get(top) else {
        return Ok(Layout {
            dialect: sample.dialect,
            header: None,
            first_line: 1,
            start: at,
            is_empty: Vec::new(),
        });
    };
    let has_header =
        first.flaw.is_none() && options.header.unwrap_or_else(|| sample.is_header(top, names.as_ref()));
    let is_unused = |place: usize| {
        let is_margin =
            has_header || (place + 1 == first.cells.len() && sample.dialect.separator == Some(b'|'));
        is_margin && sample.records[top..].iter().all(|record| record.cells.get(place).is_none_or(is_blank))
    };
    Ok(Layout {
        dialect: sample.dialect,
        header: has_header.then(|| first.names()),
        first_line: 1 + count_lines(&head[..first.place.start]),
        start: if has_header {
            first.place.end
        } else if top == 0 {
            at
        } else {
            first.place.start
        },
        is_empty: (0..first.cells.len().max(1)).map(is_unused).collect(),
    })
}
