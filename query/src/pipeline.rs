//! Pipelines: morsels of a source with the operators that need no more than a batch at a time.
//! Workers take morsels in turn, and push their batches into a state of their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use lakebed_format::memory::BATCH_BYTES;
use lakebed_format::{Cancellation, Result};
use rayon::prelude::*;

use crate::context::Context;
use crate::pieces::in_pieces;
use crate::vector::Batch;

/// The batches of one morsel, made as they are taken.
pub(crate) type Morsel = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// The morsel, or one that gives the error.
pub(crate) fn or_error(morsel: Result<Morsel>) -> Morsel {
    morsel.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub morsels: usize,
    open: Arc<dyn Fn(usize) -> Result<Morsel> + Send + Sync>,
}

impl Pipeline {
    pub fn new(morsels: usize, open: impl Fn(usize) -> Result<Morsel> + Send + Sync + 'static) -> Self {
        Self { morsels, open: Arc::new(open) }
    }

    /// One morsel for each of `parts`, which is handed over when the morsel is opened.
    pub fn from_parts<T: Send + 'static>(
        parts: Vec<T>,
        open: impl Fn(T) -> Result<Morsel> + Send + Sync + 'static,
    ) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|part| std::sync::Mutex::new(Some(part))).collect();
        Self::new(parts.len(), move |morsel| {
            let part = lakebed_format::lock(&parts[morsel]).take();
            part.map_or_else(|| Ok(Box::new(std::iter::empty()) as Morsel), &open)
        })
    }

    /// One morsel for each of `batches`.
    pub fn from_batches(batches: Vec<Batch>) -> Self {
        Self::from_parts(batches, |batch| Ok(Box::new(std::iter::once(Ok(batch)))))
    }

    /// The morsels of each of `pipelines`, one after the other.
    pub fn chain(pipelines: Vec<Self>) -> Self {
        let starts: Vec<usize> = pipelines
            .iter()
            .scan(0, |next, pipeline| Some(std::mem::replace(next, *next + pipeline.morsels)))
            .collect();
        Self::new(pipelines.iter().map(|pipeline| pipeline.morsels).sum(), move |morsel| {
            let position = starts.partition_point(|&start| start <= morsel) - 1;
            Ok(pipelines[position].open(morsel - starts[position]))
        })
    }

    pub fn open(&self, morsel: usize) -> Morsel {
        or_error((self.open)(morsel))
    }

    /// Adds a step that makes one batch of each.
    pub fn map(self, step: impl Fn(Batch) -> Result<Batch> + Send + Sync + 'static) -> Self {
        let step = Arc::new(step);
        Self::new(self.morsels, move |morsel| {
            let step = step.clone();
            Ok(Box::new(self.open(morsel).map(move |batch| step(batch?))))
        })
    }

    /// Adds a step that makes any number of batches of each.
    pub fn flat_map(self, step: impl Fn(Batch) -> Result<Morsel> + Send + Sync + 'static) -> Self {
        let step = Arc::new(step);
        Self::new(self.morsels, move |morsel| {
            let step = step.clone();
            Ok(Box::new(self.open(morsel).flat_map(move |batch| or_error(batch.and_then(&*step)))))
        })
    }

    /// Lets `cancellation` end a long wait for a store.
    pub fn interrupted_by(self, cancellation: &Cancellation) -> Self {
        let cancellation = cancellation.clone();
        Self::new(self.morsels, move |morsel| {
            let (mut batches, cancellation) =
                (cancellation.during(|| self.open(morsel)), cancellation.clone());
            Ok(Box::new(std::iter::from_fn(move || cancellation.during(|| batches.next()))))
        })
    }

    /// Gives no more batches once `is_over` is set.
    pub fn until(self, is_over: Arc<AtomicBool>) -> Self {
        Self::new(self.morsels, move |morsel| {
            let (pipeline, is_over, mut batches) = (self.clone(), is_over.clone(), None);
            Ok(Box::new(std::iter::from_fn(move || match is_over.load(Ordering::Relaxed) {
                true => None,
                false => batches.get_or_insert_with(|| pipeline.open(morsel)).next(),
            })))
        })
    }

    /// All morsels, one after the other.
    pub fn into_morsel(self) -> Morsel {
        Box::new((0..self.morsels).flat_map(move |morsel| self.open(morsel)))
    }

    /// Adds a step that makes one batch of each, or of each [piece](in_pieces) of it.
    pub fn map_pieces(self, step: impl Fn(&Batch) -> Result<Batch> + Send + Sync + 'static) -> Self {
        let step = Arc::new(step);
        self.flat_map(move |batch| {
            let step = step.clone();
            Ok(Box::new(in_pieces(batch, move |piece| step(piece))))
        })
    }

    /// Counts and times for the operator of `context`, drops empty batches, cuts large ones, and heeds cancellation.
    pub fn measured(self, context: Context) -> Self {
        Self::new(self.morsels, move |morsel| {
            let (metrics, cancellation) = (context.metrics.clone(), context.resources.cancellation.clone());
            let mut batches = metrics.time(|| self.open(morsel));
            let mut slices = Vec::new().into_iter();
            let mut large_row = context.reserve("one row");
            let mut next = move || loop {
                cancellation.check()?;
                if let Some((batch, bytes)) = slices.next() {
                    large_row.resize(if bytes > BATCH_BYTES { bytes } else { 0 })?;
                    return Ok(Some(batch));
                }
                large_row.resize(0)?;
                let Some(batch) = metrics.time(|| batches.next()).transpose()? else { return Ok(None) };
                if batch.rows > 0 {
                    metrics.rows.fetch_add(batch.rows as u64, Ordering::Relaxed);
                    slices = batch.into_bounded().into_iter();
                }
            };
            Ok(Box::new(std::iter::from_fn(move || next().transpose())))
        })
    }

    /// Runs to the end, and returns the state of each worker. `push` is told the batch's morsel.
    pub fn fold<S: Send>(
        &self,
        context: &Context,
        new_state: impl Fn() -> Result<S> + Sync,
        push: impl Fn(&mut S, usize, Batch) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let next = AtomicUsize::new(0);
        let has_failed = AtomicBool::new(false);
        let work = || {
            let mut state = new_state()?;
            for morsel in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&morsel| morsel < self.morsels)
            {
                for batch in self.open(morsel) {
                    if has_failed.load(Ordering::Relaxed) {
                        return Ok(state);
                    }
                    context.metrics.time(|| push(&mut state, morsel, batch?))?;
                }
            }
            Ok(state)
        };
        let worker = |_| work().inspect_err(|_| has_failed.store(true, Ordering::Relaxed));
        match if context.is_serial { 1 } else { context.resources.threads().min(self.morsels) } {
            // Handing over to a worker would only add its wake-up.
            0 | 1 => Ok(vec![worker(0)?]),
            workers => context
                .resources
                .pool
                .install(|| (0..workers).into_par_iter().with_max_len(1).map(worker).collect()),
        }
    }
}
