//! Rows that are kept to be read again: in memory while they fit, and on disk after that.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed_format::Result;
use lakebed_format::memory::Reservation;
use lakebed_format::spill::Run;

use crate::context::Context;
use crate::pipeline::{Morsel, Pipeline};
use crate::vector::Batch;

pub(crate) struct Buffer {
    /// The first rows.
    held: Vec<Batch>,
    spilled: Run,
    reservation: Reservation,
    context: Context,
    pub rows: usize,
}

impl Buffer {
    pub fn new(context: &Context) -> Self {
        let reservation = context.resources.memory.reserve("a subquery");
        Self {
            held: Vec::new(),
            spilled: Run::new(&context.spill),
            reservation,
            context: context.clone(),
            rows: 0,
        }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        let batch = batch.owned()?;
        let bytes = self.reservation.bytes() + batch.size_bytes() + 128 * batch.columns.len();
        self.rows += batch.rows;
        if self.spilled.is_empty()
            && bytes <= self.context.worker_share_bytes() / 2
            && self.reservation.resize(bytes).is_ok()
        {
            self.held.push(batch);
            return Ok(());
        }
        self.context.metrics.spilled_bytes.fetch_add(batch.size_bytes() as u64, Ordering::Relaxed);
        self.spilled.append(&batch.to_arrow()?)
    }

    /// All rows, in order.
    pub fn read(self: &Arc<Self>) -> Pipeline {
        let buffer = self.clone();
        Pipeline::new(self.held.len() + usize::from(!self.spilled.is_empty()), move |morsel| {
            Ok(match buffer.held.get(morsel) {
                Some(batch) => Box::new(std::iter::once(Ok(batch.clone()))) as Morsel,
                None => Box::new(buffer.spilled.clone().read().map(|batch| batch.map(Batch::from))),
            })
        })
    }
}
