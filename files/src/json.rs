//! JSON files: an object on each line, objects one after the other, or arrays of them.
//! Numbers stay text until their column's type is known, so that none passes through a double.

use std::borrow::Cow;
use std::ops::Range;

use lakebed_format::Result;
use memchr::{memchr2, memmem, memrchr2};

use crate::grid::Grid;
use crate::names::Names;
use crate::text::{Chunk, Text};
use crate::values::Cell;
use crate::values::json::{Members, flaw, members};
use crate::{File, Options};

const MAX_DEPTH: usize = 500;
const LOT_BYTES: usize = 16 << 20;
const HEAD_BYTES: usize = 256 << 10;

/// The place after the string whose text starts at `at`.
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// Quotes the NaN and the Infinity that Python writes.
pub(super) fn quote_non_finite(text: &mut String) {
    const WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
    if WORDS[..2].iter().all(|word| memmem::find(text.as_bytes(), word.as_bytes()).is_none()) {
        return;
    }
    let mut mended = String::with_capacity(text.len());
    // No string spans lines, so a broken one harms no other line.
    for line in text.split_inclusive(['\n', '\r']) {
        let (bytes, mut at, mut copied) = (line.as_bytes(), 0, 0);
        while at < bytes.len() {
            if bytes[at] == b'"' {
                at = string_end(bytes, at + 1).unwrap_or(bytes.len());
            } else if let Some(word) = WORDS.iter().find(|word| bytes[at..].starts_with(word.as_bytes())) {
                mended.extend([&line[copied..at], "\"", word, "\""]);
                (at, copied) = (at + word.len(), at + word.len());
            } else {
                at += 1;
            }
        }
        mended.push_str(&line[copied..]);
    }
    *text = mended;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Json {
    /// A bad line harms no other.
    Lines,
    Objects,
    Array,
}

#[derive(PartialEq)]
enum Ending {
    Whole,
    Open,
    TooDeep,
}

impl Json {
    pub fn open(text: &mut Text) -> Result<Self> {
        let head = text.peek(HEAD_BYTES)?.0.trim_start();
        let is_object = |line: &str| {
            line.starts_with('{')
                && Self::Lines.record(line.as_bytes(), 0).is_some_and(|(_, end)| end == Ending::Whole)
        };
        let mut lines = head.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        let is_lines = lines.next().is_some_and(is_object)
            && lines.clone().next().is_some_and(|second| second.trim() != "{");
        // The elements of an array within one document may each have a line of their own.
        let spans_lines = || {
            let is_valid = |text: &str| match serde_json::from_str::<serde::de::IgnoredAny>(text) {
                Ok(_) => true,
                Err(cause) => cause.is_eof(),
            };
            let first = Self::Objects.record(head.as_bytes(), 0).map_or("", |(place, _)| &head[place]);
            first.trim_end().lines().nth(1).is_some() && is_valid(first)
        };
        Ok(match head.as_bytes().first() {
            Some(b'[') => Self::Array,
            Some(b'{') if spans_lines() => Self::Objects,
            Some(b'{') if !is_lines && !lines.next().is_some_and(is_object) => Self::Objects,
            _ => Self::Lines,
        })
    }

    /// The next record from `at` on.
    fn record(self, bytes: &[u8], at: usize) -> Option<(Range<usize>, Ending)> {
        let is_between = |byte: &u8| {
            byte.is_ascii_whitespace() || *byte == b',' || (self == Self::Array && b"[]".contains(byte))
        };
        let start = at + bytes[at..].iter().position(|byte| !is_between(byte))?;
        let line_end = || memchr2(b'\n', b'\r', &bytes[start..]).map(|length| start + length);
        if bytes[start] != b'{' {
            return Some(
                line_end().map_or((start..bytes.len(), Ending::Open), |end| (start..end, Ending::Whole)),
            );
        }
        let bytes =
            &bytes[..if self == Self::Lines { line_end().unwrap_or(bytes.len()) } else { bytes.len() }];
        let (mut at, mut depth) = (start, 0);
        while let Some(byte) = bytes.get(at) {
            at += 1;
            match byte {
                b'"' => at = string_end(bytes, at).unwrap_or(bytes.len()),
                b'{' | b'[' if depth == MAX_DEPTH => return Some((start..bytes.len(), Ending::TooDeep)),
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some((start..at, Ending::Whole)),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
        Some((start..bytes.len(), Ending::Open))
    }

    fn records(self, text: &str) -> impl Iterator<Item = (Range<usize>, Ending)> {
        std::iter::successors(self.record(text.as_bytes(), 0), move |(last, _)| {
            self.record(text.as_bytes(), last.end)
        })
    }

    /// Where the last whole record ends.
    pub fn cut(self, text: &str) -> usize {
        if self == Self::Lines {
            return memrchr2(b'\n', b'\r', text.strip_suffix('\r').unwrap_or(text).as_bytes())
                .map_or(0, |place| place + 1);
        }
        self.records(text)
            .filter(|(_, ending)| *ending != Ending::Open)
            .last()
            .map_or(0, |(last, _)| last.end)
    }

    /// Calls `take` with the place and the members of each object.
    pub fn each<'a>(
        self,
        chunk: &'a Chunk,
        grid: &mut Grid<'a>,
        mut take: impl FnMut(&mut Grid<'a>, Range<usize>, Members<'a>),
    ) {
        let mut end = 0;
        for (place, ending) in self.records(&chunk.text) {
            let (text, is_lost) =
                (&chunk.text[place.clone()], self != Self::Lines && ending != Ending::Whole);
            end = place.end;
            match (ending, members(text)) {
                (Ending::TooDeep, _) => grid.refuse(
                    place.start,
                    format!("JSON nests deeper than the limit of {MAX_DEPTH}"),
                    is_lost,
                ),
                (_, Some(members)) => take(grid, place, members),
                _ if !text.starts_with('{') => grid.refuse(
                    place.start,
                    format!("{} is no JSON object", Cell::plain(text).shown()),
                    self != Self::Lines,
                ),
                (_, None) => grid.refuse(place.start, flaw(text), is_lost),
            }
        }
        self.check_end(chunk, end, grid);
    }

    fn check_end(self, chunk: &Chunk, end: usize, grid: &mut Grid<'_>) {
        if self == Self::Array && chunk.is_last && !chunk.text.trim_end().ends_with(']') {
            grid.refuse(end, "the file ends within its array; is it truncated?", true);
        }
    }

    pub fn fill<'a>(self, chunk: &'a Chunk, names: &Names, extra: Option<&str>, grid: &mut Grid<'a>) {
        let (mut keys, mut places, mut cells) =
            (Vec::<Cow<'a, str>>::new(), Vec::new(), vec![Cell::ABSENT; grid.columns.len()]);
        self.each(chunk, grid, |grid, place, members| {
            // Most objects have the keys of the one before.
            if !members.iter().map(|(key, _)| key).eq(&keys) {
                keys = members.iter().map(|(key, _)| key.clone()).collect();
                places = names.assign(&keys);
            }
            cells.fill(Cell::ABSENT);
            for ((key, value), column) in members.iter().zip(&places) {
                match (column, extra) {
                    (Some(column), _) => cells[*column] = *value,
                    _ if keys.iter().filter(|other| *other == key).count() > 1 => {
                        return grid.refuse(place.start, format!("the key {key} appears twice"), false);
                    }
                    (None, Some(advice)) if !value.is_null() => {
                        return grid.refuse(
                            place.start,
                            format!("there is no column {key}, for {}; {advice}", value.shown()),
                            false,
                        );
                    }
                    _ => {}
                }
            }
            grid.push(place, |column| cells[column]);
        });
    }
}

/// The text and the line of each record of a file, in lots.
pub fn documents(file: &File, options: &Options) -> Result<impl Iterator<Item = Result<Vec<(u64, String)>>>> {
    let mut text = Text::open(&file.name, file.open()?, options.compression, options.encoding)?;
    let (syntax, name) = (Json::open(&mut text)?, file.name.clone());
    let divide = move |chunk: Chunk| {
        let (mut grid, mut texts) = (Grid::new(&chunk, &[]), Vec::new());
        for (place, _) in syntax.records(&chunk.text) {
            texts.push(chunk.text[place.clone()].to_owned());
            grid.push(place, |_| Cell::ABSENT);
        }
        syntax.check_end(&chunk, chunk.text.len(), &mut grid);
        grid.faults.first().map_or_else(
            || Ok(grid.lines.iter().copied().zip(texts).collect()),
            |fault| Err(fault.error(&name)),
        )
    };
    Ok(std::iter::from_fn(move || text.chunk(LOT_BYTES, |text| syntax.cut(text)).transpose())
        .map(move |chunk| divide(chunk?)))
}
