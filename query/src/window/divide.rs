//! Divides a window's input by the hash of its PARTITION BY, so that workers sort and evaluate the parts apart.

use std::sync::Arc;

use arrow::array::Int64Array;
use lakebed_format::Result;
use lakebed_format::sort::SortKey;
use rayon::prelude::*;

use crate::context::Context;
use crate::partitions::Partitions;
use crate::pipeline::Pipeline;
use crate::vector::{Batch, Vector};

/// A worker holds this much before it begins to divide.
const MAX_UNDIVIDED_BYTES: usize = 256 << 10;

struct Worker {
    /// The place of the next row in the input: its morsel, and the rows of that before it.
    next: i64,
    held: Vec<Batch>,
    held_bytes: usize,
    partitions: Partitions,
}

impl Worker {
    fn divide(&mut self, keys: &[SortKey]) -> Result<()> {
        self.held.drain(..).try_for_each(|batch| {
            let columns = keys.iter().map(|key| batch.columns[key.column].clone()).collect();
            self.partitions.push(&batch, &Batch { columns, rows: batch.rows })
        })
    }
}

/// One morsel for each part; a small input stays in one. A last column numbers the rows in the order
/// of the input, so that ties are broken alike whichever worker read them.
pub(super) fn divide(input: &Pipeline, keys: &[SortKey], context: &Context) -> Result<Pipeline> {
    let new_worker =
        || Ok(Worker { next: 0, held: Vec::new(), held_bytes: 0, partitions: Partitions::new(0, context) });
    let mut workers = input.fold(context, new_worker, |worker, morsel, mut batch| {
        let first = worker.next.max((morsel as i64) << 36);
        worker.next = first + batch.rows as i64;
        batch.columns.push(Vector::Flat(Arc::new(Int64Array::from_iter_values(first..worker.next))));
        worker.held_bytes += batch.size_bytes() + batch.dictionary_bytes();
        worker.held.push(batch);
        if worker.held_bytes > MAX_UNDIVIDED_BYTES { worker.divide(keys) } else { Ok(()) }
    })?;
    if workers.iter().all(|worker| worker.partitions.is_empty()) {
        let held: Vec<Batch> = workers.into_iter().flat_map(|worker| worker.held).collect();
        return Ok(Pipeline::from_parts(vec![held], |held| Ok(Box::new(held.into_iter().map(Ok)))));
    }
    context.resources.pool.install(|| workers.par_iter_mut().try_for_each(|worker| worker.divide(keys)))?;
    Ok(Pipeline::from_parts(
        Partitions::combine(workers.into_iter().map(|worker| worker.partitions).collect()),
        Ok,
    ))
}
