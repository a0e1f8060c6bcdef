//! Moves the rows that a writer holds into row groups or spilled runs.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::row::Rows;

use super::{Partition, Shared};
use crate::sort::{KeyEncoder, Merge, gather, sort_rows};
use crate::spill::{Batches, Run, SpillFile};
use crate::{BATCH_ROWS, ROW_GROUP_ROWS, Result};

/// A partition with fewer rows than this waits for more.
const MIN_ROW_GROUP_ROWS: usize = ROW_GROUP_ROWS / 4;
/// A partition with less than this share of the held rows spills, which bounds the open files.
const MAX_OPEN_FILES: usize = 64;

/// One emptying of the held rows.
pub(super) struct Flush<'a> {
    pub shared: &'a Shared,
    pub order: Option<&'a KeyEncoder>,
    pub held: &'a [RecordBatch],
    pub held_rows: usize,
    pub keys: Vec<Rows>,
    pub spill: &'a SpillFile,
    /// The most runs that are merged at once.
    pub fan_in: usize,
}

impl Flush<'_> {
    pub fn write(&self, partition: &mut Partition, is_last: bool) -> Result<()> {
        let Partition { roller, runs, held } = partition;
        let mut rows = std::mem::take(held);
        if self.order.is_some() {
            sort_rows(&self.keys, &mut rows, &self.shared.resources.pool);
        }
        let mut batches = rows.chunks(BATCH_ROWS).map(|rows| {
            self.shared.resources.cancellation.check()?;
            gather(&self.shared.arrow, self.held, rows)
        });
        let is_many = rows.len()
            >= (self.held_rows / MAX_OPEN_FILES).max(MIN_ROW_GROUP_ROWS).min(self.held_rows / 2 + 1);
        if runs.is_empty() && (is_last || (is_many && self.order.is_none())) {
            roller.expect_rows(rows.len());
            batches.try_for_each(|batch| roller.push(self.shared, batch?))?;
            return if is_last {
                roller.close_file(self.shared)
            } else {
                roller.close_row_group(self.shared)
            };
        }
        roller.close_file(self.shared)?;
        roller.expect_rows(ROW_GROUP_ROWS);
        if !is_last {
            let mut run = Run::new(self.spill);
            batches.try_for_each(|batch| run.append(&batch?))?;
            runs.extend((!run.is_empty()).then_some(run));
            return Ok(());
        }
        let mut runs = VecDeque::from(std::mem::take(runs));
        while let Some(order) = self.order.filter(|_| runs.len() >= self.fan_in.max(2)) {
            let mut merged = Run::new(self.spill);
            Merge::new(order, runs.drain(..self.fan_in.max(2)).map(Run::read))?
                .try_for_each(|batch| merged.append(&batch?))?;
            runs.push_back(merged);
        }
        let sources =
            runs.into_iter().map(|run| -> Batches<'_> { run.read() }).chain([Box::new(batches) as _]);
        match self.order {
            Some(order) => {
                Merge::new(order, sources)?.try_for_each(|batch| roller.push(self.shared, batch?))?
            }
            None => sources.flatten().try_for_each(|batch| roller.push(self.shared, batch?))?,
        }
        roller.close_file(self.shared)
    }
}
