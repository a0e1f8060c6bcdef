//! Cuts the rows of one partition into row groups, and those into files of the target size.

use arrow::array::RecordBatch;

use super::file::FileWriter;
use super::{Shared, batch_bytes};
use crate::memory::Reservation;
use crate::{DataFile, PartitionValues, ROW_GROUP_ROWS, Result};

/// Positions have 32 bits.
const MAX_FILE_ROWS: u64 = 1 << 31;

pub(super) struct Roller {
    partition: PartitionValues,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    reservation: Option<Reservation>,
    group_rows: usize,
    /// Bytes in memory for each byte on disk, as seen in the last row group.
    expansion: f64,
    open: Option<Box<FileWriter>>,
    closed: Vec<DataFile>,
}

impl Roller {
    pub fn new(partition: PartitionValues) -> Self {
        Self {
            partition,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            reservation: None,
            group_rows: ROW_GROUP_ROWS,
            expansion: 1.0,
            open: None,
            closed: Vec::new(),
        }
    }

    /// Makes the row groups of the next `rows` rows alike in size, with no small last one.
    pub fn expect_rows(&mut self, rows: usize) {
        if rows > 0 {
            self.group_rows = rows.div_ceil(rows.div_ceil(ROW_GROUP_ROWS));
        }
    }

    pub fn push(&mut self, shared: &Shared, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let written = self.open.as_ref().map_or(0, |file| file.size_bytes());
            let file_room = shared.layout.target_file_bytes.saturating_sub(written) as f64 * self.expansion;
            let room_bytes =
                shared.row_group_bytes.min(file_room as usize).saturating_sub(self.pending_bytes);
            let (bytes, all) = (batch_bytes(&batch), batch.num_rows());
            let fitting = if bytes <= room_bytes { all } else { (all * room_bytes / bytes).max(1) };
            let rows = fitting.min(self.group_rows - self.pending_rows);
            self.pending.push(batch.slice(0, rows));
            self.pending_rows += rows;
            self.pending_bytes += bytes * rows / all;
            // Encoding needs about as much again. Where the budget is short, the group ends early.
            let reservation =
                self.reservation.get_or_insert_with(|| shared.resources.memory.reserve("a write"));
            let is_short = reservation.resize(2 * self.pending_bytes).is_err()
                && self.pending_bytes > shared.row_group_bytes / 4;
            if rows < all || self.pending_rows == self.group_rows || is_short {
                self.close_row_group(shared)?;
            }
            batch = batch.slice(rows, all - rows);
        }
        Ok(())
    }

    pub fn close_row_group(&mut self, shared: &Shared) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        shared.resources.cancellation.check()?;
        let open = self.open.take().map_or_else(|| FileWriter::create(shared).map(Box::new), Ok)?;
        let file = self.open.insert(open);
        let before = file.size_bytes();
        file.write_row_group(shared, &std::mem::take(&mut self.pending))?;
        self.expansion = self.pending_bytes as f64 / (file.size_bytes() - before).max(1) as f64;
        (self.pending_rows, self.pending_bytes, self.reservation) = (0, 0, None);
        if file.size_bytes() >= shared.layout.target_file_bytes / 16 * 15 || file.rows() >= MAX_FILE_ROWS {
            self.close_file(shared)?;
        }
        Ok(())
    }

    pub fn close_file(&mut self, shared: &Shared) -> Result<()> {
        self.close_row_group(shared)?;
        if let Some(file) = self.open.take() {
            self.closed.push(file.finish(shared, self.partition.clone())?);
        }
        Ok(())
    }

    pub fn into_files(self) -> Vec<DataFile> {
        self.closed
    }
}
