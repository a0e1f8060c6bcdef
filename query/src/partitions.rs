//! Rows divided by the hash of their keys, in memory while they fit and on disk after that.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed_format::memory::Reservation;
use lakebed_format::spill::Run;
use lakebed_format::{Error, ErrorKind, Result};

use crate::context::Context;
use crate::hashing::hash_rows;
use crate::pipeline::Morsel;
use crate::vector::Batch;

/// For rows that may spill. With many workers there are more, so that each has two.
const SPILLING_PARTITIONS: usize = 32;
const MAX_PARTITIONS: usize = 256;
/// The hash table of so many rows stays in the cache.
const CACHED_ROWS: usize = 1 << 14;
/// Fewer are not worth another worker.
const MIN_ROWS: usize = 1 << 11;
/// Keys that this many divisions have not parted are equal.
const MAX_DEPTH: u32 = 8;

/// One worker's partitions.
pub(crate) struct Partitions {
    /// How often these rows were divided before. Each depth has its own hash.
    depth: u32,
    held: Vec<Vec<Batch>>,
    held_bytes: usize,
    spilled: Vec<Run>,
    reservation: Reservation,
    context: Context,
}

impl Partitions {
    pub fn new(depth: u32, context: &Context) -> Self {
        Self::for_rows(None, depth, context)
    }

    /// With the `rows` of all workers, which fit the memory, the partitions are made to fit the cache.
    pub fn for_rows(rows: Option<usize>, depth: u32, context: &Context) -> Self {
        let count = match rows {
            Some(rows) => {
                (rows / MIN_ROWS).min(4 * context.threads()).max(rows / CACHED_ROWS).clamp(2, MAX_PARTITIONS)
            }
            None => (2 * context.threads()).max(SPILLING_PARTITIONS),
        }
        .next_power_of_two();
        Self {
            depth,
            held: vec![Vec::new(); count],
            held_bytes: 0,
            spilled: vec![Run::new(&context.spill); count],
            reservation: context.resources.memory.reserve("partitioning"),
            context: context.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.iter().all(Vec::is_empty) && self.spilled.iter().all(Run::is_empty)
    }

    /// Adds the rows of `batch`, whose keys are `keys`.
    pub fn push(&mut self, batch: &Batch, keys: &Batch) -> Result<()> {
        self.divide(batch, keys, |part| part.owned())
    }

    /// The same for a batch that is all that its buffers hold, so that no text needs to be copied.
    pub fn push_whole(&mut self, batch: &Batch, keys: &Batch) -> Result<()> {
        self.held_bytes += batch.dictionary_bytes();
        self.divide(batch, keys, Ok)
    }

    fn divide(&mut self, batch: &Batch, keys: &Batch, keep: fn(Batch) -> Result<Batch>) -> Result<()> {
        if self.depth > MAX_DEPTH {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                "the rows of one key need more than the memory limit; raise memory_limit",
            ));
        }
        let mut rows = Vec::new();
        rows.resize_with(self.held.len(), || Vec::with_capacity(batch.rows * 9 / 8 / self.held.len()));
        for (row, hash) in (0..).zip(hash_rows(keys, u64::from(self.depth) + 1)?) {
            rows[(hash >> (64 - self.held.len().ilog2())) as usize].push(row);
        }
        for (held, rows) in self.held.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let part = keep(batch.take(&rows.into())?)?;
            self.held_bytes += part.size_bytes() + 256 * part.columns.len();
            held.push(part);
        }
        if self.held_bytes > self.context.worker_share_bytes() / 2
            || self.reservation.resize(self.held_bytes).is_err()
        {
            self.spill()?;
        }
        Ok(())
    }

    pub fn spill(&mut self) -> Result<()> {
        for (held, run) in self.held.iter_mut().zip(&mut self.spilled) {
            let before = run.size_bytes();
            Batch::coalesce(std::mem::take(held)).try_for_each(|batch| run.append(&batch?.to_arrow()?))?;
            self.context.metrics.spilled_bytes.fetch_add(run.size_bytes() - before, Ordering::Relaxed);
        }
        self.held_bytes = 0;
        self.reservation.resize(0)
    }

    /// The rows of each partition, from all `workers`.
    pub fn combine(workers: Vec<Self>) -> Vec<Morsel> {
        let mut partitions: Vec<Vec<Morsel>> =
            workers.iter().take(1).flat_map(|worker| &worker.held).map(|_| Vec::new()).collect();
        for worker in workers {
            let reservation = Arc::new(worker.reservation);
            for ((parts, held), run) in partitions.iter_mut().zip(worker.held).zip(worker.spilled) {
                let reservation = reservation.clone();
                parts.push(Box::new(Batch::coalesce(held).inspect(move |_| _ = &reservation)));
                parts.push(Box::new(run.read().map(|batch| batch.map(Batch::from))));
            }
        }
        partitions.into_iter().map(|parts| Box::new(parts.into_iter().flatten()) as Morsel).collect()
    }
}
