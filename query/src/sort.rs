//! ORDER BY, of all rows or of the first few. Workers collect rows, and spill a sorted run when
//! they hold their share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use lakebed_format::memory::{Reservation, columns_bytes, compact};
use lakebed_format::sort::{KeyEncoder, Merge, RowRef, SORT_BYTES_PER_ROW, SortKey, gather, sort_rows};
use lakebed_format::spill::{Batches, PIECE_BYTES, Run};
use lakebed_format::{BATCH_ROWS, Result};

use crate::context::Context;
use crate::cutoff::{ColumnCutoff, Cutoff};
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Mask, nameless};

/// A sorted batch that consists of so few runs of neighbouring rows is copied run by run.
const MAX_COPIED_RUNS: usize = 16;

struct Sort {
    keys: Vec<SortKey>,
    /// Rows after this many may be left out.
    wanted: usize,
}

/// Rows in memory, with their keys.
#[derive(Default)]
struct Held {
    morsels: Vec<usize>,
    batches: Vec<RecordBatch>,
    keys: Vec<Rows>,
    rows: usize,
    bytes: usize,
}

impl Held {
    fn push(&mut self, morsel: usize, batch: &RecordBatch, encoder: &KeyEncoder) -> Result<()> {
        let batch = nameless(batch.columns().iter().map(compact).collect(), batch.num_rows())?;
        let keys = encoder.encode(batch.columns())?;
        self.rows += batch.num_rows();
        self.bytes += columns_bytes(batch.columns())
            + keys.size()
            + batch.num_rows() * (SORT_BYTES_PER_ROW + size_of::<RowRef>());
        self.morsels.push(morsel);
        self.batches.push(batch);
        self.keys.push(keys);
        Ok(())
    }

    /// The first `wanted` rows in order.
    fn sorted(self, wanted: usize, context: &Context) -> Sorted {
        let mut order: Vec<RowRef> = (0..)
            .zip(&self.batches)
            .flat_map(|(batch, rows)| (0..rows.num_rows() as u32).map(move |row| (batch, row)))
            .collect();
        sort_rows(&self.keys, &mut order, &context.resources.pool);
        order.truncate(wanted);
        Sorted { batches: self.batches, order }
    }
}

struct Sorted {
    batches: Vec<RecordBatch>,
    order: Vec<RowRef>,
}

impl Sorted {
    fn len(&self) -> usize {
        self.order.len().div_ceil(BATCH_ROWS)
    }

    fn batch(&self, position: usize) -> Result<RecordBatch> {
        let rows = &self.order[position * BATCH_ROWS..];
        let (schema, rows) = (self.batches[0].schema_ref(), &rows[..rows.len().min(BATCH_ROWS)]);
        let runs = Vec::from_iter(rows.chunk_by(|a, b| (a.0, a.1 + 1) == *b).take(MAX_COPIED_RUNS + 1));
        if runs.len() > MAX_COPIED_RUNS {
            return gather(schema, &self.batches, rows);
        }
        let slice = |run: &[RowRef]| self.batches[run[0].0 as usize].slice(run[0].1 as usize, run.len());
        Ok(arrow::compute::concat_batches(schema, &Vec::from_iter(runs.into_iter().map(slice)))?)
    }

    fn into_batches(self) -> Batches<'static> {
        Box::new((0..self.len()).map(move |position| self.batch(position)))
    }
}

struct Worker {
    held: Held,
    runs: Vec<Run>,
    reservation: Reservation,
}

impl Sort {
    fn push(
        &self,
        worker: &mut Worker,
        morsel: usize,
        mut batch: Batch,
        encoder: &KeyEncoder,
        cutoff: Option<&ColumnCutoff>,
        context: &Context,
    ) -> Result<()> {
        if let Some((column, cutoff)) = cutoff {
            let mut mask = Mask::all(batch.rows);
            cutoff.narrow(&batch.columns[*column], &mut mask)?;
            if mask.count() == 0 {
                return Ok(());
            }
            batch = batch.select(&mask)?;
        }
        worker.held.push(morsel, &batch.to_arrow()?, encoder)?;
        if worker.held.rows / 2 > self.wanted {
            let morsels = std::mem::take(&mut worker.held.morsels);
            let Sorted { batches, mut order } = std::mem::take(&mut worker.held).sorted(self.wanted, context);
            if let Some(((column, cutoff), &(batch, row))) = cutoff.zip(order.last()) {
                cutoff.tighten(compact(&batches[batch as usize].column(*column).slice(row as usize, 1)))?;
            }
            // The best stay with their morsels, by which ties are broken in the end.
            order.sort_unstable();
            let morsel = |(batch, _): &RowRef| morsels[*batch as usize];
            for best in order.chunk_by(|a, b| morsel(a) == morsel(b)).flat_map(|rows| rows.chunks(BATCH_ROWS))
            {
                worker.held.push(
                    morsel(&best[0]),
                    &gather(batches[0].schema_ref(), &batches, best)?,
                    encoder,
                )?;
            }
        }
        if worker.held.bytes > context.worker_share_bytes()
            || worker.reservation.resize(worker.held.bytes).is_err()
        {
            worker.runs.push(spill(
                std::mem::take(&mut worker.held).sorted(self.wanted, context).into_batches(),
                context,
            )?);
            worker.reservation.resize(0)?;
        }
        Ok(())
    }
}

fn spill(mut batches: Batches<'_>, context: &Context) -> Result<Run> {
    let mut run = Run::new(&context.spill);
    batches
        .try_for_each(|batch| context.resources.cancellation.check().and_then(|()| run.append(&batch?)))?;
    context.metrics.spilled_bytes.fetch_add(run.size_bytes(), Ordering::Relaxed);
    Ok(run)
}

impl Operator for Sort {
    fn name(&self) -> &'static str {
        if self.wanted == usize::MAX { "Sort" } else { "TopK" }
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let first = self.keys.first().filter(|_| self.wanted < usize::MAX);
        let cutoff = first.map(|key| (key.column, Arc::new(Cutoff::new(key.options.descending))));
        let filters = if self.wanted == usize::MAX { context.key_filters.clone() } else { Vec::new() };
        self.run(
            &inputs[0].start_cut(context, filters, cutoff.clone())?,
            inputs[0].types(),
            cutoff.as_ref(),
            context,
        )
    }
}

/// The rows of `input`, whose columns have `types`, in the order of `keys`.
pub(crate) fn sorted(
    input: &Pipeline,
    types: &[DataType],
    keys: Vec<SortKey>,
    context: &Context,
) -> Result<Pipeline> {
    Sort { keys, wanted: usize::MAX }.run(input, types, None, context)
}

impl Sort {
    fn run(
        &self,
        input: &Pipeline,
        types: &[DataType],
        cutoff: Option<&ColumnCutoff>,
        context: &Context,
    ) -> Result<Pipeline> {
        let encoder = Arc::new(KeyEncoder::new(&self.keys, |column| types[column].clone())?);
        let new_worker = || {
            Ok(Worker {
                held: Held::default(),
                runs: Vec::new(),
                reservation: context.resources.memory.reserve("a sort"),
            })
        };
        let workers = input.fold(context, new_worker, |worker, morsel, batch| {
            self.push(worker, morsel, batch, &encoder, cutoff, context)
        })?;
        let (mut parts, mut runs, mut reservations) = (Vec::new(), Vec::new(), Vec::new());
        for worker in workers {
            parts.extend(
                worker.held.morsels.into_iter().zip(worker.held.batches.into_iter().zip(worker.held.keys)),
            );
            runs.extend(worker.runs);
            reservations.push(worker.reservation);
        }
        // Equal rows keep the order of the input, whichever worker read them.
        parts.sort_by_key(|(morsel, _)| *morsel);
        let (batches, keys) = parts.into_iter().map(|(_, part)| part).unzip();
        let sorted =
            context.metrics.time(|| Held { batches, keys, ..Held::default() }.sorted(self.wanted, context));
        if runs.is_empty() {
            return Ok(Pipeline::new(sorted.len(), move |morsel| {
                let _held_until_the_end = &reservations;
                Ok(Box::new(std::iter::once(sorted.batch(morsel).map(Batch::from))))
            }));
        }
        runs.push(spill(sorted.into_batches(), context)?);
        drop(reservations);
        let fan_in = (context.worker_share_bytes() / PIECE_BYTES).max(4);
        while runs.len() > fan_in {
            let merged =
                spill(Box::new(Merge::new(&*encoder, runs.drain(..fan_in).map(Run::read))?), context)?;
            runs.push(merged);
        }
        Ok(Pipeline::from_parts(vec![runs], move |runs| {
            Ok(Box::new(
                Merge::new(encoder.clone(), runs.into_iter().map(Run::read))?
                    .map(|batch| batch.map(Batch::from)),
            ))
        }))
    }
}

impl Plan {
    /// The rows in the order of `keys`; with `limit`, only so many.
    pub fn sort(self, keys: Vec<SortKey>, limit: Option<usize>) -> Self {
        let types = self.types().to_vec();
        let sorted = Self::new(Sort { keys, wanted: limit.unwrap_or(usize::MAX) }, vec![self], types);
        match limit {
            Some(limit) => sorted.limit(0, limit),
            None => sorted,
        }
    }
}
