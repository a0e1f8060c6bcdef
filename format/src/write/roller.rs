//! Cuts the rows of one partition into row groups, and those into files of the target size.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow::array::RecordBatch;

use super::encode::EncodedColumn;
use super::file::FileWriter;
use super::{Shared, batch_bytes};
use crate::memory::Reservation;
use crate::{DataFile, Error, ErrorKind, PartitionValues, ROW_GROUP_ROWS, Result, contain_panic};

/// Positions have 32 bits.
const MAX_FILE_ROWS: u64 = 1 << 31;

/// A row group that workers are encoding.
struct Running {
    columns: Receiver<Result<Vec<EncodedColumn>>>,
    bytes: usize,
    _reservation: Option<Reservation>,
}

pub(super) struct Roller {
    partition: PartitionValues,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    reservation: Option<Reservation>,
    running: VecDeque<Running>,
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
            running: VecDeque::new(),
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

    pub fn push(&mut self, shared: &Shared, batch: RecordBatch) -> Result<()> {
        let bytes = batch_bytes(&batch);
        self.push_measured(shared, batch, bytes)
    }

    pub fn push_measured(&mut self, shared: &Shared, mut batch: RecordBatch, mut bytes: usize) -> Result<()> {
        while batch.num_rows() > 0 {
            // Where a file ends is decided by what it holds, not by a guess.
            while self.file_room(shared) < shared.row_group_bytes && self.append_oldest(shared)? {}
            let room_bytes =
                shared.row_group_bytes.min(self.file_room(shared)).saturating_sub(self.pending_bytes);
            let all = batch.num_rows();
            let fitting = if bytes <= room_bytes { all } else { (all * room_bytes / bytes).max(1) };
            let rows = fitting.min(self.group_rows - self.pending_rows);
            self.pending.push(batch.slice(0, rows));
            self.pending_rows += rows;
            self.pending_bytes += bytes * rows / all;
            // Encoding needs about as much again. Where the budget is short, the group ends early.
            let mut is_short = self.reserve(shared).is_err();
            while is_short && self.append_oldest(shared)? {
                is_short = self.reserve(shared).is_err();
            }
            if is_short && self.pending_bytes > shared.row_group_bytes / 4 {
                self.close_row_group(shared)?;
            } else if rows < all || self.pending_rows == self.group_rows {
                self.start_row_group(shared)?;
            }
            if rows == all {
                break;
            }
            batch = batch.slice(rows, all - rows);
            bytes = batch_bytes(&batch);
        }
        Ok(())
    }

    fn reserve(&mut self, shared: &Shared) -> Result<()> {
        self.reservation
            .get_or_insert_with(|| shared.resources.memory.reserve("a write"))
            .resize(2 * self.pending_bytes)
    }

    /// About how many more bytes of rows in memory fit the file.
    fn file_room(&self, shared: &Shared) -> usize {
        let written = self.open.as_ref().map_or(0, |file| file.size_bytes());
        let room = shared.layout.target_file_bytes.saturating_sub(written) as f64 * self.expansion;
        (room as usize).saturating_sub(self.running.iter().map(|group| group.bytes).sum())
    }

    /// Leaves the pending rows to the workers, so that the caller can go on and fetch more.
    fn start_row_group(&mut self, shared: &Shared) -> Result<()> {
        let pool = shared.resources.pool.clone();
        // A worker that waited for other workers could wait for itself.
        if pool.current_thread_index().is_some() {
            return self.close_row_group(shared);
        }
        shared.resources.cancellation.check()?;
        let (encoder, batches, (sender, columns)) =
            (shared.encoder.clone(), std::mem::take(&mut self.pending), sync_channel(1));
        shared.resources.pool.spawn_fifo(move || {
            let columns = contain_panic(ErrorKind::Invalid, || encoder.encode(&batches, true, &pool));
            drop((batches, pool));
            // A write that has failed no longer listens.
            let _ = sender.send(columns);
        });
        self.running.push_back(Running {
            columns,
            bytes: self.pending_bytes,
            _reservation: self.reservation.take(),
        });
        (self.pending_rows, self.pending_bytes) = (0, 0);
        // The columns and pages of one row group keep several workers busy.
        if self.running.len() > shared.resources.threads().div_ceil(4) {
            self.append_oldest(shared)?;
        }
        Ok(())
    }

    /// Returns whether any row group was running.
    fn append_oldest(&mut self, shared: &Shared) -> Result<bool> {
        let Some(group) = self.running.pop_front() else { return Ok(false) };
        let columns = group.columns.recv().map_err(|_| Error::invalid("a worker was lost"))??;
        self.append(shared, columns, group.bytes).map(|()| true)
    }

    fn append(&mut self, shared: &Shared, columns: Vec<EncodedColumn>, bytes: usize) -> Result<()> {
        let open = self.open.take().map_or_else(|| FileWriter::create(shared).map(Box::new), Ok)?;
        let file = self.open.insert(open);
        let before = file.size_bytes();
        file.append_row_group(shared, columns)?;
        self.expansion = bytes as f64 / (file.size_bytes() - before).max(1) as f64;
        if file.size_bytes() >= shared.layout.target_file_bytes / 16 * 15 || file.rows() >= MAX_FILE_ROWS {
            self.finish_file(shared)?;
        }
        Ok(())
    }

    pub fn close_row_group(&mut self, shared: &Shared) -> Result<()> {
        let batches = std::mem::take(&mut self.pending);
        let encode = || {
            shared.resources.cancellation.check()?;
            // Inlined rows are soon rewritten, and their writer waits for them.
            shared.encoder.encode(&batches, !shared.is_inlining, &shared.resources.pool)
        };
        let columns = (!batches.is_empty()).then(encode).transpose()?;
        drop(batches);
        while self.append_oldest(shared)? {}
        columns.into_iter().try_for_each(|columns| self.append(shared, columns, self.pending_bytes))?;
        (self.pending_rows, self.pending_bytes, self.reservation) = (0, 0, None);
        Ok(())
    }

    pub fn close_file(&mut self, shared: &Shared) -> Result<()> {
        self.close_row_group(shared)?;
        self.finish_file(shared)
    }

    fn finish_file(&mut self, shared: &Shared) -> Result<()> {
        if let Some(file) = self.open.take() {
            self.closed.push(file.finish(shared, self.partition.clone())?);
        }
        Ok(())
    }

    pub fn into_files(self) -> Vec<DataFile> {
        self.closed
    }
}
