//! Joins one batch of the probe side with the build table, a batch of pairs at a time.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use lakebed_format::{BATCH_ROWS, Comparison, Result};

use super::index::NONE;
use super::table::BuildTable;
use super::{Joiner, Keep};
use crate::expr::{Expr, evaluate_all, narrow_mask};
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Mask, Vector};

pub(super) struct Probe {
    joiner: Arc<Joiner>,
    table: Arc<BuildTable>,
    batch: Batch,
    keys: Batch,
    /// For each row, the build row to try next.
    candidates: Vec<u32>,
    /// The rows before this have no more candidates. Past the last, the batch is done.
    row: usize,
    matched: Vec<bool>,
}

impl Probe {
    pub fn new(joiner: Arc<Joiner>, table: Arc<BuildTable>, batch: Batch) -> Result<Self> {
        let keys = evaluate_all(&joiner.probe.keys, &batch)?;
        Ok(Self {
            candidates: table.index.first_rows(&keys)?,
            matched: vec![false; batch.rows],
            row: 0,
            joiner,
            table,
            batch,
            keys,
        })
    }

    fn needs_test(&self) -> bool {
        self.joiner.condition.is_some() || !self.table.index.is_exact()
    }

    /// Settles which rows match, where that takes no look at pairs.
    fn match_by_key(&mut self) {
        self.matched = self.candidates.iter().map(|&first| first != NONE).collect();
        for &first in self.candidates.iter().filter(|&&first| {
            self.joiner.build.keep != Keep::Nothing && first != NONE && !self.table.is_matched(first)
        }) {
            std::iter::successors(Some(first), |&row| {
                Some(self.table.index.next_row(row)).filter(|&next| next != NONE)
            })
            .for_each(|row| self.table.set_matched(row));
        }
        self.row = self.batch.rows;
    }

    /// The next pairs whose keys may be equal.
    fn next_candidates(&mut self) -> [Vec<u32>; 2] {
        let (mut probe_rows, mut build_rows) =
            (Vec::with_capacity(self.batch.rows), Vec::with_capacity(self.batch.rows));
        let stops_at_first = !self.joiner.emits_pairs && self.joiner.build.keep == Keep::Nothing;
        while self.row < self.batch.rows {
            let mut candidate =
                if stops_at_first && self.matched[self.row] { NONE } else { self.candidates[self.row] };
            while candidate != NONE {
                if probe_rows.len() == BATCH_ROWS {
                    self.candidates[self.row] = candidate;
                    return [probe_rows, build_rows];
                }
                probe_rows.push(self.row as u32);
                build_rows.push(candidate);
                candidate = self.table.index.next_row(candidate);
            }
            self.row += 1;
        }
        [probe_rows, build_rows]
    }

    fn probe_columns(&self, rows: &ScalarBuffer<u32>, is_wanted: &[bool]) -> Result<Vec<Vector>> {
        let is_identity = rows.len() == self.batch.rows
            && rows.iter().zip(0..).fold(true, |all, (&row, place)| all & (row == place));
        let column = |(column, &is_wanted): (&Vector, &bool)| match is_wanted {
            false => Ok(Vector::unused(rows.len())),
            true if is_identity => Ok(column.clone()),
            true => column.take(rows),
        };
        self.batch.columns.iter().zip(is_wanted).map(column).collect()
    }

    /// Keeps the pairs whose keys are equal and that meet the condition.
    fn test(&self, pairs: [Vec<u32>; 2]) -> Result<[Vec<u32>; 2]> {
        let [probe_rows, build_rows] = pairs.map(ScalarBuffer::from);
        let rows = probe_rows.len();
        let mut mask = Mask::all(rows);
        for (probe, build) in
            self.keys.columns.iter().zip(&self.table.keys.columns).filter(|_| !self.table.index.is_exact())
        {
            let sides = Batch { columns: vec![probe.take(&probe_rows)?, build.take(&build_rows)?], rows };
            let both_null = Expr::And([0, 1].map(|side| Expr::IsNull(Box::new(Expr::Column(side)))).to_vec());
            let equal = Expr::Compare(Comparison::Equal, Box::new([Expr::Column(0), Expr::Column(1)]));
            narrow_mask(
                &if self.joiner.nulls_match { Expr::Or(vec![equal, both_null]) } else { equal },
                &sides,
                &mut mask,
            )?;
        }
        if let Some(condition) = &self.joiner.condition {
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
        let [probe_rows, build_rows] =
            if self.needs_test() && !candidates[0].is_empty() { self.test(candidates)? } else { candidates };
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
            true => self.keys.columns[0].nulls(),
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
        if self.row == 0 && !self.joiner.emits_pairs && !self.needs_test() {
            self.match_by_key();
        }
        if self.row < self.batch.rows {
            return Some(self.next_pairs());
        }
        self.row += 1;
        (self.row == self.batch.rows + 1 && self.joiner.probe.keep != Keep::Nothing).then(|| self.kept_rows())
    }
}
