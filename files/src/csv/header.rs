//! Decides whether the first record of a CSV file is its header, and refuses to guess where a wrong guess
//! would lose a row or invent one.

use std::collections::HashSet;

use super::sample::{Record, Sample, is_value};
use crate::names::Names;
use crate::values::{Cell, Guess, Spelling, trimmed};

/// Years that name columns are at most so far apart, as those of a census are.
const MAX_YEAR_STEP: i32 = 10;

/// A value that may as well be the name of a column.
#[derive(Clone, Copy)]
enum Period {
    Year(i32),
    Date,
}

impl Period {
    fn of(cell: &Cell<'_>) -> Option<Self> {
        if let Ok(year @ 1800..2200) = cell.raw.trim().parse() {
            return Some(Self::Year(year));
        }
        matches!(Guess::of(*cell, &Spelling::default()), Guess::Moment { .. }).then_some(Self::Date)
    }

    fn is_like(self, cell: &Cell<'_>) -> bool {
        matches!(
            (self, Self::of(cell)),
            (Self::Year(_), Some(Self::Year(_))) | (Self::Date, Some(Self::Date))
        )
    }
}

/// Whether `cell` is a word, and not a sign for a missing value.
fn is_label(cell: &Cell<'_>) -> bool {
    trimmed(cell.raw).is_some_and(|text| !matches!(text, "-" | "?" | "." | "\\N"))
}

impl Record<'_> {
    /// Its values with their places, if all of them are years or dates.
    fn periods(&self) -> Option<Vec<(usize, Period)>> {
        let values = self.filled().filter(|(_, cell)| is_value(cell));
        values.map(|(place, cell)| Some((place, Period::of(cell)?))).collect()
    }

    /// Whether its values are two or more years, each at most `max_step` from the last, upwards or downwards.
    fn has_run_of_years(&self, max_step: i32) -> bool {
        let periods = self.periods().unwrap_or_default();
        let step = |pair: &[(usize, Period)]| match (pair[0].1, pair[1].1) {
            (Period::Year(first), Period::Year(second)) => second - first,
            _ => 0,
        };
        let runs = |direction: i32| {
            periods.windows(2).all(|pair| (1..=max_step).contains(&(direction * step(pair))))
        };
        periods.len() > 1 && (runs(1) || runs(-1))
    }
}

impl<'a> Sample<'a> {
    /// The cells beneath `row` at `place`, without those that stand for a missing value.
    fn below(&self, row: usize, place: usize) -> impl Iterator<Item = &Cell<'a>> {
        let cells = self.records[row + 1..].iter().filter_map(move |record| record.cells.get(place));
        cells.filter(|cell| trimmed(cell.raw).is_some_and(|text| text != "\\N"))
    }

    fn most_below(&self, row: usize, place: usize, test: impl Fn(&Cell<'a>) -> bool) -> bool {
        2 * self.below(row, place).filter(|cell| test(cell)).count() > self.below(row, place).count()
    }

    /// The words of the record at `row` that stand above a column of numbers or dates.
    fn words_above_values(&self, row: usize) -> impl Iterator<Item = (usize, &Cell<'a>)> {
        self.records[row]
            .filled()
            .filter(move |(place, cell)| !is_value(cell) && self.most_below(row, *place, is_value))
    }

    /// Whether a word of the record at `row` stands above a column of numbers or dates.
    pub(super) fn heads_values(&self, row: usize) -> bool {
        self.words_above_values(row).any(|(_, cell)| is_label(cell))
    }

    /// Whether most cells beneath `period` are of another kind.
    fn stands_out(&self, row: usize, (place, period): (usize, Period)) -> bool {
        self.most_below(row, place, |cell| !period.is_like(cell))
    }

    fn recurs(&self, row: usize, place: usize) -> bool {
        self.below(row, place).any(|cell| *cell == self.records[row].cells[place])
    }

    /// Whether the record at `row` is a header, or `None` if it is as likely to be a row.
    pub(super) fn is_header(&self, row: usize, names: Option<&Names>) -> Option<bool> {
        let record = &self.records[row];
        if let Some(names) = names {
            let known = record.known(names);
            return Some(known > 0 && (record.is_words() || 2 * known >= record.filled().count()));
        }
        if record.is_words() {
            let recurring = record.filled().filter(|(place, _)| self.recurs(row, *place)).count();
            return Some(self.heads_values(row) || 2 * recurring <= record.cells.len());
        }
        let may_be_name = |cell: &Cell<'_>| {
            !is_value(cell) || cell.raw.trim().parse::<u16>().is_ok() || Period::of(cell).is_some()
        };
        let has_dates = record.cells.iter().any(|cell| matches!(Period::of(cell), Some(Period::Date)));
        if !has_dates && record.cells.iter().all(may_be_name) && self.heads_values(row) {
            // `Ann,10,unknown` may as well be a row in which a word stands for a missing number.
            let mut leading = record
                .filled()
                .take_while(|(place, cell)| is_value(cell) || !self.most_below(row, *place, is_value));
            let has_number = leading.any(|(_, cell)| is_value(cell) && Period::of(cell).is_none());
            let has_text = record
                .filled()
                .any(|(place, cell)| !is_value(cell) && !self.most_below(row, place, is_value));
            return (!has_number || !has_text).then_some(true);
        }
        self.is_header_of_periods(row)
    }

    /// Decides for a record such as `state,2020,2021`.
    fn is_header_of_periods(&self, row: usize) -> Option<bool> {
        let record = &self.records[row];
        let Some(periods) = record.periods() else { return Some(false) };
        let Some(next) = self.records.get(row + 1) else { return Some(false) };
        let stands_out = |period: &(usize, Period)| self.stands_out(row, *period);
        if record.has_run_of_years(MAX_YEAR_STEP) && !next.has_run_of_years(MAX_YEAR_STEP) {
            return match (periods.iter().any(stands_out), record.has_run_of_years(1)) {
                (true, _) => Some(true),
                (false, true) => (periods.len() > 2).then_some(true),
                (false, false) => Some(false),
            };
        }
        let word_recurs = record.filled().any(|(place, cell)| !is_value(cell) && self.recurs(row, place));
        if word_recurs || !periods.iter().all(stands_out) {
            return Some(false);
        }
        // A year above numbers may itself be one of them.
        let is_no_datum = |&(place, period): &(usize, Period)| {
            matches!(period, Period::Date) || self.most_below(row, place, |cell| !is_value(cell))
        };
        if periods.iter().all(is_no_datum) {
            Some(true)
        } else if is_value(&record.cells[0]) {
            Some(false)
        } else {
            None
        }
    }

    /// Whether the record after the header at `row` is a second row of names or of units.
    pub(super) fn has_second_header(&self, row: usize) -> bool {
        let first = &self.records[row];
        let Some(second) = self.records.get(row + 1) else { return false };
        let is_filled = |record: &Record<'_>, place: usize| record.filled().any(|(other, _)| other == place);
        // A spreadsheet saves a merged cell as a name followed by blanks, and pandas repeats the name.
        let has_groups = second.filled().any(|(place, _)| {
            place > 0
                && place < first.cells.len()
                && (!is_filled(first, place) || first.cells[place] == first.cells[place - 1])
        });
        if !second.is_words() {
            let periods = second.periods().unwrap_or_default();
            return has_groups
                && periods.len() > 1
                && periods.iter().all(|period| self.stands_out(row + 1, *period));
        }
        let is_name = |(place, cell): &(usize, &Cell<'_>)| is_label(cell) && !self.recurs(row + 1, *place);
        let labels: HashSet<&str> =
            self.words_above_values(row + 1).filter(is_name).map(|(_, cell)| cell.raw).collect();
        labels.len() > 1 || (labels.len() == 1 && (has_groups || !is_filled(second, 0)))
    }
}
