//! Joins one batch of the probe side with the build table, a batch of pairs at a time.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use lakebed_format::{BATCH_ROWS, Result};

use super::equal::equal_keys;
use super::index::{Index, NONE};
use super::ranges::Cursor;
use super::table::BuildTable;
use super::{Joiner, Keep};
use crate::expr::{Conjuncts, evaluate_all, narrow_mask};
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Mask, Vector};

pub(super) struct Probe {
    joiner: Arc<Joiner>,
    table: Arc<BuildTable>,
    batch: Batch,
    /// The keys for each of the table's indexes so far. The last are in use.
    keys: Vec<Batch>,
    /// For each row, the build row to try next. If the table has ranges, `cursors` serve in their place.
    candidates: Vec<u32>,
    cursors: Vec<Cursor>,
    /// Whether all that the cursors find meets the inequalities.
    are_cursors_exact: bool,
    /// The next row of the pass over the batch.
    row: usize,
    /// The most pairs that a row gets in this pass. Where one match is enough, it starts small.
    quota: usize,
    needs_another_pass: bool,
    is_done: bool,
    matched: Vec<bool>,
}

impl Probe {
    pub fn new(joiner: Arc<Joiner>, table: Arc<BuildTable>, batch: Batch) -> Result<Self> {
        let mut probe = Self {
            keys: Vec::new(),
            candidates: Vec::new(),
            cursors: Vec::new(),
            are_cursors_exact: false,
            row: 0,
            quota: 0,
            needs_another_pass: false,
            is_done: false,
            matched: vec![false; if joiner.probe.keep == Keep::Nothing { 0 } else { batch.rows }],
            joiner,
            table,
            batch,
        };
        probe.start_next_index()?;
        if !probe.joiner.emits_pairs && probe.joiner.condition.is_none() && probe.index().is_exact() {
            probe.match_by_key();
        }
        Ok(probe)
    }

    fn index(&self) -> &Index {
        &self.table.indexes[self.keys.len() - 1].1
    }

    fn stops_at_first_match(&self) -> bool {
        !self.joiner.emits_pairs && self.joiner.build.keep == Keep::Nothing
    }

    fn start_next_index(&mut self) -> Result<()> {
        self.keys.push(evaluate_all(&self.joiner.probe.key_sets()[self.keys.len()], &self.batch)?);
        self.candidates = self.index().first_rows(&self.keys[self.keys.len() - 1])?;
        if let Some(ranges) = &self.table.ranges {
            (self.cursors, self.are_cursors_exact) =
                ranges.cursors(&self.joiner.inequalities, &self.batch, &self.candidates)?;
        }
        (self.row, self.quota) = (0, if self.stops_at_first_match() { 1 } else { usize::MAX });
        Ok(())
    }

    fn condition(&self) -> Option<&Conjuncts> {
        if self.are_cursors_exact { &self.joiner.remaining_condition } else { &self.joiner.condition }
            .as_ref()
    }

    /// Settles which rows match, where that takes no look at pairs.
    fn match_by_key(&mut self) {
        self.matched = self.candidates.iter().map(|&first| first != NONE).collect();
        for &first in self.candidates.iter().filter(|&&first| {
            self.joiner.build.keep != Keep::Nothing && first != NONE && !self.table.is_matched(first)
        }) {
            std::iter::successors(Some(first), |&row| {
                Some(self.index().next_row(row)).filter(|&next| next != NONE)
            })
            .for_each(|row| self.table.set_matched(row));
        }
        self.row = self.batch.rows;
    }

    /// All pairs, where no row has more than one.
    fn single_candidates(&mut self) -> [Vec<u32>; 2] {
        self.row = self.batch.rows;
        let candidates = ScalarBuffer::from(std::mem::take(&mut self.candidates));
        let missing =
            kernels::between_32(Isa::best(), candidates.inner().typed_data(), NONE as i32, NONE as i32);
        let mut found = Mask::all(candidates.len());
        found.and_not(&Mask { words: missing, rows: candidates.len() });
        let rows: Vec<u32> = (0..candidates.len() as u32).collect();
        match found.count() == rows.len() {
            true => [rows, candidates.into()],
            false => [&rows[..], &candidates].map(|rows| kernels::select_32(Isa::best(), rows, &found.words)),
        }
    }

    /// The next pairs that may match.
    fn next_candidates(&mut self) -> [Vec<u32>; 2] {
        if self.index().is_unique() {
            return self.single_candidates();
        }
        let (mut probe_rows, mut build_rows) =
            (Vec::with_capacity(BATCH_ROWS), Vec::with_capacity(BATCH_ROWS));
        let stops_at_first_match = self.stops_at_first_match();
        let index = &self.table.indexes[self.keys.len() - 1].1;
        while self.row < self.batch.rows && build_rows.len() < BATCH_ROWS {
            let room = self.quota.min(BATCH_ROWS - build_rows.len());
            let has_more = match &self.table.ranges {
                _ if stops_at_first_match && self.matched[self.row] => false,
                Some(ranges) => {
                    let cursor = &mut self.cursors[self.row];
                    ranges.advance(cursor, room, &mut build_rows);
                    cursor.next < cursor.end
                }
                // Without keys, each build row follows the one before it.
                None if self.keys[self.keys.len() - 1].columns.is_empty()
                    && self.candidates[self.row] != NONE =>
                {
                    let (first, rows) = (self.candidates[self.row], self.table.rows as u32);
                    let end = rows.min(first.saturating_add(room as u32));
                    build_rows.extend(first..end);
                    self.candidates[self.row] = if end < rows { end } else { NONE };
                    end < rows
                }
                None => {
                    let (candidate, full) = (&mut self.candidates[self.row], build_rows.len() + room);
                    while *candidate != NONE && build_rows.len() < full {
                        build_rows.push(*candidate);
                        *candidate = index.next_row(*candidate);
                    }
                    *candidate != NONE
                }
            };
            probe_rows.resize(build_rows.len(), self.row as u32);
            if !has_more || room == self.quota {
                self.needs_another_pass |= has_more;
                self.row += 1;
            }
        }
        [probe_rows, build_rows]
    }

    fn probe_columns(&self, rows: &ScalarBuffer<u32>, is_wanted: &[bool]) -> Result<Vec<Vector>> {
        let is_identity = rows.len() == self.batch.rows
            && rows.iter().zip(0..).fold(true, |all, (&row, place)| all & (row == place));
        let column = |(column, &is_wanted): (&Vector, &bool)| match is_wanted {
            false => Ok(Vector::unused(rows.len())),
            true if is_identity => Ok(column.clone()),
            true => column.repeat(rows),
        };
        self.batch.columns.iter().zip(is_wanted).map(column).collect()
    }

    /// Keeps the pairs whose keys are equal and that meet the condition.
    fn test(&self, pairs: [Vec<u32>; 2]) -> Result<[Vec<u32>; 2]> {
        let [probe_rows, build_rows] = pairs.map(ScalarBuffer::from);
        let rows = probe_rows.len();
        let equal = |position: usize| {
            let keys = [&self.keys[position], &self.table.indexes[position].0];
            equal_keys(keys, [&probe_rows, &build_rows], self.joiner.nulls_match)
        };
        let last = self.keys.len() - 1;
        let mut mask = if self.index().is_exact() { Mask::all(rows) } else { equal(last)? };
        for earlier in 0..last {
            // That index has found these pairs already.
            mask.and_not(&equal(earlier)?);
        }
        if let Some(condition) = self.condition() {
            let pairs = self.joiner.pair(
                self.probe_columns(&probe_rows, &self.joiner.probe.is_tested)?,
                self.table.take(&build_rows, false),
                rows,
            );
            mask = condition.apply(mask, |part, mask| narrow_mask(&condition.parts[part], &pairs, mask))?;
        }
        Ok([probe_rows, build_rows].map(|rows| kernels::select_32(Isa::best(), &rows, &mask.words)))
    }

    fn next_pairs(&mut self) -> Result<Batch> {
        let candidates = self.next_candidates();
        let needs_test = self.condition().is_some() || !self.index().is_exact();
        let [probe_rows, build_rows] =
            if needs_test && !candidates[0].is_empty() { self.test(candidates)? } else { candidates };
        if self.joiner.probe.keep != Keep::Nothing {
            probe_rows.iter().for_each(|&row| self.matched[row as usize] = true);
        }
        if self.joiner.build.keep != Keep::Nothing {
            build_rows.iter().for_each(|&row| self.table.set_matched(row));
        }
        let rows = probe_rows.len();
        if !self.joiner.emits_pairs || rows == 0 {
            return Ok(Batch { columns: Vec::new(), rows: 0 });
        }
        Ok(self.joiner.pair(
            self.probe_columns(&probe_rows.into(), &self.joiner.probe.is_output)?,
            self.table.take(&build_rows.into(), false),
            rows,
        ))
    }

    /// The probe rows that the join keeps for having a match, or none.
    fn kept_rows(&self) -> Result<Batch> {
        let matched = BooleanBuffer::from(&self.matched[..]);
        // For NOT IN, a NULL on either side makes a missing match unknown.
        let known = match self.joiner.is_null_aware && !self.table.is_whole_side_empty {
            true if self.table.has_null_key => Some(NullBuffer::new(matched.clone())),
            true => self.keys[0].columns[0].nulls(),
            false => None,
        };
        let kept = keep(self.joiner.probe.keep, &self.batch, BooleanArray::new(matched, known))?;
        if !self.joiner.emits_pairs {
            return Ok(kept);
        }
        Ok(self.joiner.pair(
            kept.columns,
            self.table.take(&vec![self.table.rows as u32; kept.rows].into(), true),
            kept.rows,
        ))
    }
}

/// The rows of `batch` that `keep` asks for, given whether each is `matched`.
pub(super) fn keep(keep: Keep, batch: &Batch, matched: BooleanArray) -> Result<Batch> {
    let truth = Vector::Flat(Arc::new(if keep == Keep::Unmatched {
        arrow::compute::not(&matched)?
    } else {
        matched
    }));
    match keep {
        Keep::Marked => {
            Ok(Batch { columns: batch.columns.iter().cloned().chain([truth]).collect(), rows: batch.rows })
        }
        _ => batch.select(&Mask::from_truth(&truth)?),
    }
}

impl Iterator for Probe {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        if self.row == self.batch.rows && std::mem::take(&mut self.needs_another_pass) {
            (self.row, self.quota) = (0, self.quota.saturating_mul(4));
        }
        if self.row < self.batch.rows {
            return Some(self.next_pairs());
        }
        if self.keys.len() < self.table.indexes.len() {
            return Some(self.start_next_index().and_then(|()| self.next_pairs()));
        }
        (!std::mem::replace(&mut self.is_done, true) && self.joiner.probe.keep != Keep::Nothing)
            .then(|| self.kept_rows())
    }
}
