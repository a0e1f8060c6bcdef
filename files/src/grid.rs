//! The records of one chunk, as cells by column.

use lakebed_format::Error;

use crate::text::{Chunk, DAMAGE, count_lines};
use crate::values::Cell;

/// Why a record cannot be read.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The line on which the record starts.
    pub line: u64,
    /// What is wrong with it.
    pub why: String,
    /// Whether skipping the record would not help.
    pub is_fatal: bool,
}

impl Fault {
    /// The fault as an error that names `file` and the line.
    pub fn error(&self, file: &str) -> Error {
        Error::invalid(format!("{file}, line {}: {}", self.line, self.why))
    }
}

pub(super) struct Grid<'a> {
    chunk: &'a Chunk,
    /// For each column that is wanted, a cell of each record.
    pub columns: Vec<Option<Vec<Cell<'a>>>>,
    /// The line on which each record starts.
    pub lines: Vec<u64>,
    pub faults: Vec<Fault>,
    /// A place in the text, and its line.
    counted: (usize, u64),
}

impl<'a> Grid<'a> {
    pub fn new(chunk: &'a Chunk, wanted: &[bool]) -> Self {
        let rows = chunk.lines.min(chunk.text.len() / wanted.len().max(1)) + 1;
        let columns = wanted.iter().map(|is_wanted| is_wanted.then(|| Vec::with_capacity(rows))).collect();
        Self { chunk, columns, lines: Vec::new(), faults: Vec::new(), counted: (0, chunk.first_line) }
    }

    fn line_at(&mut self, place: usize) -> u64 {
        if place > self.counted.0 {
            self.counted = (place, self.counted.1 + count_lines(&self.chunk.text[self.counted.0..place]));
        }
        self.counted.1
    }

    /// Saves counting the lines of the record that was just added.
    pub fn note_one_line(&mut self, place: std::ops::Range<usize>) {
        self.counted = (place.end, self.line_at(place.start) + 1);
    }

    pub fn refuse(&mut self, start: usize, why: impl Into<String>, is_fatal: bool) {
        let line = self.line_at(start);
        self.faults.push(Fault { line, why: why.into(), is_fatal });
    }

    /// Adds the record at `place` in the text, with the cell that `cell_of` gives for each column.
    #[inline]
    pub fn push(&mut self, place: std::ops::Range<usize>, cell_of: impl Fn(usize) -> Cell<'a>) {
        if self.chunk.is_damaged && self.chunk.text[place.clone()].contains(DAMAGE) {
            return self.refuse(
                place.start,
                "it has bytes that are no text in the file's encoding, which can be stated",
                false,
            );
        }
        let line = self.line_at(place.start);
        self.lines.push(line);
        for (position, column) in self.columns.iter_mut().enumerate() {
            if let Some(column) = column {
                column.push(cell_of(position));
            }
        }
    }
}
