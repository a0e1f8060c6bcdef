//! Input that is clustered by an integer key, as most is by time or by id. A table that is emptied whenever
//! the key moves on stays in the cache, and a group outside the ranges of all other tables needs no merging.

use arrow::buffer::ScalarBuffer;
use lakebed_format::{Error, Result};

use crate::expr::as_i64;
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Mask, Vector};

/// The ranges of fewer rows may be apart by chance.
const MIN_SAMPLE_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Span {
    least: i64,
    greatest: i64,
}

impl Span {
    const ALL: Self = Self { least: i64::MIN, greatest: i64::MAX };
    const EMPTY: Self = Self { least: i64::MAX, greatest: i64::MIN };

    fn of(key: &Vector) -> Self {
        integers(key).map_or(Self::ALL, |values| {
            let (least, greatest) = kernels::bounds_64(Isa::best(), &values);
            Self { least, greatest }
        })
    }

    fn meets(self, other: Self) -> bool {
        self.least.max(other.least) <= self.greatest.min(other.greatest)
    }
}

/// The values of a key, if all are integers.
fn integers(key: &Vector) -> Option<ScalarBuffer<i64>> {
    (key.values().data_type().is_primitive() && key.nulls().is_none()).then_some(())?;
    as_i64(&key.flat().ok()?)
}

/// What some rows have in each key.
pub(super) struct Ranges {
    spans: Vec<Span>,
    rows: usize,
}

impl Ranges {
    pub fn of(keys: &Batch) -> Self {
        let span = |key| if keys.rows == 0 { Span::EMPTY } else { Span::of(key) };
        Self { spans: keys.columns.iter().map(span).collect(), rows: keys.rows }
    }

    /// For states among which a group may come twice, so that all must be merged.
    pub fn of_repeating(keys: &Batch) -> Self {
        Self { spans: vec![Span::ALL; keys.columns.len()], rows: keys.rows }
    }
}

/// Guesses from the first rows of one worker's morsels whether a key moves on. A wrong guess costs only time.
#[derive(Default)]
pub(super) struct Trend {
    sample: Option<(usize, Ranges)>,
    /// The key that is followed, its span in the last table, and around all tables before that.
    past: Option<(usize, Span, Span)>,
    has_turned_back: bool,
}

impl Trend {
    /// A key whose values at the start of `morsel` are apart from those at the start of the one before.
    pub fn moved_key(&mut self, morsel: usize, keys: &Batch) -> Option<usize> {
        if self.has_turned_back
            || keys.rows < MIN_SAMPLE_ROWS
            || self.sample.as_ref().is_some_and(|(sampled, _)| *sampled == morsel)
        {
            return None;
        }
        let (_, before) = self.sample.replace((morsel, Ranges::of(keys)))?;
        let (_, now) = self.sample.as_ref()?;
        (0..keys.columns.len())
            .filter(|&key| self.past.is_none_or(|(followed, ..)| followed == key))
            .find(|&key| !before.spans[key].meets(now.spans[key]))
    }

    /// Notes the table that was emptied because `key` moved. Values that come round again end the trend, as
    /// their groups would be held once for each round.
    pub fn follow(&mut self, key: usize, table: &Ranges) {
        let (_, last, earlier) = self.past.unwrap_or((key, Span::EMPTY, Span::EMPTY));
        self.has_turned_back = table.spans[key].meets(earlier);
        let earlier =
            Span { least: earlier.least.min(last.least), greatest: earlier.greatest.max(last.greatest) };
        self.past = Some((key, table.spans[key], earlier));
    }
}

/// The values of a key that only one table can have.
#[derive(Clone, Copy)]
pub(super) struct Sole {
    key: usize,
    span: Span,
}

impl Sole {
    /// For each of `tables`, by the key that parts the most groups. None where it is less than half the table.
    pub fn of_all(tables: &[&Ranges]) -> Vec<Option<Self>> {
        let groups = |soles: &Vec<Option<Self>>| -> usize {
            soles.iter().zip(tables).filter(|(sole, _)| sole.is_some()).map(|(_, table)| table.rows).sum()
        };
        (0..tables[0].spans.len())
            .map(|key| Self::by_key(tables, key))
            .max_by_key(groups)
            .unwrap_or_else(|| vec![None; tables.len()])
    }

    fn by_key(tables: &[&Ranges], key: usize) -> Vec<Option<Self>> {
        let mut spans: Vec<(usize, Span)> = (0..tables.len())
            .filter(|&table| tables[table].rows > 0)
            .map(|table| (table, tables[table].spans[key]))
            .collect();
        spans.sort_unstable_by_key(|(_, span)| span.least);
        let (mut soles, mut reached) = (vec![None; tables.len()], i128::MIN);
        for (place, &(table, own)) in spans.iter().enumerate() {
            let next = spans.get(place + 1).map_or(i128::MAX, |(_, span)| span.least.into());
            let (least, greatest) =
                ((reached + 1).max(own.least.into()), (next - 1).min(own.greatest.into()));
            let is_most = 2 * (greatest - least + 1) > i128::from(own.greatest.abs_diff(own.least));
            if is_most && own != Span::ALL {
                soles[table] =
                    Some(Self { key, span: Span { least: least as i64, greatest: greatest as i64 } });
            }
            reached = reached.max(own.greatest.into());
        }
        soles
    }

    /// Which of the table's `states` lie within.
    pub fn within(self, states: &Batch) -> Result<Mask> {
        let values =
            integers(&states.columns[self.key]).ok_or_else(|| Error::invalid("a key has lost its range"))?;
        let words = kernels::between_64(Isa::best(), &values, self.span.least, self.span.greatest);
        Ok(Mask { words, rows: states.rows })
    }

    pub fn without(self, states: &Batch) -> Result<Mask> {
        let mut others = Mask::all(states.rows);
        others.and_not(&self.within(states)?);
        Ok(others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_table_has_a_sole_value() {
        let (mut rng, mut found) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let first = [i64::MIN, -20, i64::MAX - 49][rng.usize(..3)];
            let mut table = || {
                let least = first + rng.i64(0..40);
                match rng.u8(..20) {
                    0 => Ranges { spans: vec![Span::ALL], rows: 1 },
                    1 => Ranges { spans: vec![Span::EMPTY], rows: 0 },
                    _ => Ranges { spans: vec![Span { least, greatest: least + rng.i64(0..=10) }], rows: 1 },
                }
            };
            let tables: Vec<Ranges> = (0..4).map(|_| table()).collect();
            for (own, sole) in Sole::of_all(&tables.iter().collect::<Vec<_>>()).into_iter().enumerate() {
                let Some(Sole { span, .. }) = sole else { continue };
                let meeting: Vec<usize> =
                    (0..4).filter(|&other| tables[other].spans[0].meets(span)).collect();
                assert_eq!(meeting, [own]);
                found += 1;
            }
        }
        assert!(found > 1000, "{found}");
    }
}
