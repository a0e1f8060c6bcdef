//! Finds the build rows that meet one or two inequalities. The rows of each key are sorted by the first, so that those
//! which meet it come first. Among them, the least values of blocks of rows lead to those which meet the second.

use lakebed_format::{Comparison, ErrorKind, Result};
use rayon::prelude::*;

use super::index::{Index, NONE};
use crate::context::Context;
use crate::expr::Expr;
use crate::ordering::Scale;
use crate::vector::{Batch, Vector};

/// The rows of one level in a block of the next.
const BLOCK_ROWS: usize = 8;
/// A key with fewer rows on average is quicker to try row by row.
const MIN_ROWS_PER_KEY: usize = 16;

/// A comparison by `<`, `<=`, `>` or `>=` between the sides of a join.
#[derive(Clone, Debug)]
pub struct Inequality {
    /// The expressions of the left side and of the right, of one flat type.
    pub sides: [Expr; 2],
    /// How the first must compare with the second.
    pub comparison: Comparison,
    /// For each side, whether its NULL makes the pair match.
    pub is_open: [bool; 2],
    /// All that as a condition on pairs. It decides where a side cannot be computed.
    pub condition: Expr,
}

impl Inequality {
    /// The same with the right side first.
    pub(super) fn mirrored(self) -> Self {
        let ([left, right], [is_left_open, is_right_open]) = (self.sides, self.is_open);
        Self {
            sides: [right, left],
            comparison: self.comparison.mirrored(),
            is_open: [is_right_open, is_left_open],
            ..self
        }
    }

    /// The values of a side, unless computing them fails for a row that perhaps no pair has.
    fn values(&self, side: usize, batch: &Batch) -> Result<Option<Vector>> {
        match self.sides[side].evaluate(batch) {
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
            values => values.map(Some),
        }
    }

    /// Integers such that a pair matches where that of side 0 is no more than that of side 1. `is_exact` is cleared
    /// if other pairs may be so too.
    fn words(&self, side: usize, values: &Vector, scale: &Scale, is_exact: &mut bool) -> Result<Vec<i64>> {
        use Comparison::{Greater, GreaterOrEqual, Less};
        let flip = -i64::from(matches!(self.comparison, Greater | GreaterOrEqual));
        let gap = i64::from(side == 1 && matches!(self.comparison, Less | Greater));
        let mut words: Vec<i64> =
            scale.measure(values)?.iter().map(|word| (word ^ flip).saturating_sub(gap)).collect();
        *is_exact &= words.iter().fold(true, |all, &word| all & (word != i64::MIN) & (word != i64::MAX));
        if let Some(nulls) = values.nulls() {
            let of_null = if self.is_open[side] == (side == 0) { i64::MIN } else { i64::MAX };
            (!nulls.inner()).set_indices().for_each(|row| words[row] = of_null);
        }
        Ok(words)
    }
}

/// An index of the build side, which is the first side of its inequalities.
pub(super) struct RangeIndex {
    /// One for each inequality, unless its build side cannot be computed.
    scales: Vec<Option<Scale>>,
    is_exact: bool,
    /// The build rows, by their key and then by their first word.
    pub rows: Vec<u32>,
    /// For the row at the head of each key's chain, the places of that key's rows.
    keys: Vec<[u32; 2]>,
    firsts: Vec<i64>,
    /// The second word of each place, and then the least in blocks of growing size. It is empty if there is none.
    seconds: Vec<Vec<i64>>,
    /// The least second word from the start of the key's rows up to each place.
    least_so_far: Vec<i64>,
}

/// The places that a probe row has still to look at, and the greatest second word that matches it.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub next: u32,
    pub end: u32,
    limit: i64,
}

/// The first place in `words` from which on `holds` does not. It takes the fewer steps, the closer that is to `near`.
#[inline]
fn partition_near(words: &[i64], near: usize, holds: impl Fn(i64) -> bool) -> usize {
    let (mut low, mut high, mut reach) = (near, near, 2);
    while low > 0 && !holds(words[low - 1]) {
        (high, low, reach) = (low, low.saturating_sub(reach), 4 * reach);
    }
    while high < words.len() && holds(words[high]) {
        (low, high, reach) = (high, words.len().min(high + reach), 4 * reach);
    }
    low + words[low..high].partition_point(|&word| holds(word))
}

impl RangeIndex {
    /// For `rows`, whose `keys` are in `index`. There is none where it would not pay.
    pub fn new(
        inequalities: &[Inequality],
        rows: &Batch,
        keys: &Batch,
        index: &Index,
        context: &Context,
    ) -> Result<Option<Self>> {
        if inequalities.is_empty() || index.is_unique() {
            return Ok(None);
        }
        let heads = index.first_rows(keys)?;
        let mut lengths = vec![0u32; rows.rows];
        heads.iter().filter(|&&head| head != NONE).for_each(|&head| lengths[head as usize] += 1);
        let pairs: usize = lengths.iter().map(|&length| length as usize * length as usize).sum();
        if pairs < MIN_ROWS_PER_KEY * rows.rows {
            return Ok(None);
        }
        let (mut scales, mut words, mut is_exact) = (Vec::new(), Vec::new(), true);
        for inequality in inequalities {
            let values = inequality.values(0, rows)?;
            let scale = values.as_ref().map(Scale::of).transpose()?;
            words.push(match values.zip(scale.as_ref()) {
                Some((values, scale)) => inequality.words(0, &values, scale, &mut is_exact)?,
                None => vec![i64::MIN; rows.rows],
            });
            scales.push(scale);
        }
        let entries = heads.into_iter().zip(&words[0]).zip(0..).map(|((head, &word), row)| (head, word, row));
        let mut entries: Vec<(u32, i64, u32)> = entries.filter(|(head, ..)| *head != NONE).collect();
        if context.scatter(entries.len()).parts > 1 {
            context.resources.pool.install(|| entries.par_sort_unstable());
        } else {
            entries.sort_unstable();
        }
        let mut index = Self {
            scales,
            is_exact,
            rows: entries.iter().map(|(.., row)| *row).collect(),
            keys: vec![[0; 2]; if keys.columns.is_empty() { 1 } else { rows.rows }],
            firsts: entries.iter().map(|(_, word, _)| *word).collect(),
            seconds: Vec::new(),
            least_so_far: Vec::new(),
        };
        let mut start = 0;
        for entries in entries.chunk_by(|a, b| a.0 == b.0) {
            index.keys[entries[0].0 as usize] = [start, start + entries.len() as u32];
            start += entries.len() as u32;
            let mut least = i64::MAX;
            for words in &words[1..] {
                index.least_so_far.extend(entries.iter().map(|(.., row)| {
                    least = least.min(words[*row as usize]);
                    least
                }));
            }
        }
        let mut level = words.get(1).map(|words| crate::vector::gather(words, &index.rows));
        while let Some(words) = level {
            let least = |block: &[i64]| block.iter().copied().fold(i64::MAX, i64::min);
            level = (words.len() > 1).then(|| words.chunks(BLOCK_ROWS).map(least).collect());
            index.seconds.push(words);
        }
        Ok(Some(index))
    }

    /// A cursor for each row of `batch`, whose keys have `heads`, and whether all that they find meets the inequalities.
    pub fn cursors(
        &self,
        inequalities: &[Inequality],
        batch: &Batch,
        heads: &[u32],
    ) -> Result<(Vec<Cursor>, bool)> {
        let (mut words, mut is_exact) = (Vec::new(), self.is_exact);
        for (inequality, scale) in inequalities.iter().zip(&self.scales) {
            words.push(match inequality.values(1, batch)?.zip(scale.as_ref()) {
                Some((values, scale)) => inequality.words(1, &values, scale, &mut is_exact)?,
                None => {
                    is_exact = false;
                    vec![i64::MAX; batch.rows]
                }
            });
        }
        // Where the probe rows are in order, each search starts where the last one ended.
        let (is_in_order, mut last) = (words[0].is_sorted() || words[0].iter().rev().is_sorted(), (NONE, 0));
        let cursor = |(row, &head): (usize, &u32)| {
            let Some([start, end]) = self.keys.get(head as usize).map(|ends| ends.map(|end| end as usize))
            else {
                return Cursor::default();
            };
            let (firsts, is_within) = (&self.firsts[start..end], |word: i64| word <= words[0][row]);
            let end = start
                + match last {
                    (last_head, near) if is_in_order && last_head == head => {
                        partition_near(firsts, near - start, is_within)
                    }
                    _ => firsts.partition_point(|&word| is_within(word)),
                };
            last = (head, end);
            let Some(limit) = words.get(1).map(|limits| limits[row]) else {
                return Cursor { next: start as u32, end: end as u32, limit: i64::MAX };
            };
            // Most ranges are short, so the first match is sought from the end.
            let next =
                start + partition_near(&self.least_so_far[start..end], end - start, |least| least > limit);
            Cursor { next: next as u32, end: end as u32, limit }
        };
        Ok((heads.iter().enumerate().map(cursor).collect(), is_exact))
    }

    /// Adds the next matches of `cursor` to `found`, but no more than `room`.
    #[inline]
    pub fn advance(&self, cursor: &mut Cursor, room: usize, found: &mut Vec<u32>) {
        let (mut place, end, full) = (cursor.next as usize, cursor.end as usize, found.len() + room);
        let Some((words, blocks)) = self.seconds.split_first() else {
            cursor.next = end.min(place + room) as u32;
            return found.extend_from_slice(&self.rows[place..cursor.next as usize]);
        };
        while place < end && found.len() < full {
            let mut step = 1;
            if words[place] <= cursor.limit {
                found.push(self.rows[place]);
            } else {
                let mut block = place;
                for least in blocks {
                    if block % BLOCK_ROWS != 0 || least[block / BLOCK_ROWS] <= cursor.limit {
                        break;
                    }
                    (block, step) = (block / BLOCK_ROWS, step * BLOCK_ROWS);
                }
            }
            place += step;
        }
        cursor.next = place.min(end) as u32;
    }
}
