//! Hands a pipeline's batches to one consumer, in order, while workers run a few morsels ahead.
//!
//! A worker never waits for the consumer: it fills a bounded chunk and returns the rest of its
//! morsel with it. So the consumer may use the same pool, and an abandoned stream just stops.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};

use lakebed_format::{Error, ErrorKind, Result, contain_panic};

use crate::context::Context;
use crate::pipeline::{Morsel, Pipeline};
use crate::vector::Batch;

/// Enough for a whole row group of an ordinary table.
const MAX_CHUNK_BYTES: usize = 32 << 20;

/// Some finished batches, and the morsel if it has more.
type Chunk<T> = (Vec<Result<T>>, Option<Morsel>);

pub(crate) struct InOrder<T> {
    pipeline: Pipeline,
    context: Context,
    finish: fn(Batch) -> Result<T>,
    next_morsel: usize,
    running: VecDeque<Receiver<Chunk<T>>>,
    ready: std::vec::IntoIter<Result<T>>,
    /// The morsel that the consumer's own thread is reading.
    inline: Option<Morsel>,
    is_over: Arc<AtomicBool>,
}

/// The batches of `pipeline`, each put through `finish` by the worker that made it.
pub(crate) fn in_order<T>(
    pipeline: Pipeline,
    context: &Context,
    finish: fn(Batch) -> Result<T>,
) -> InOrder<T> {
    let (running, ready) = (VecDeque::new(), Vec::new().into_iter());
    InOrder {
        pipeline,
        context: context.clone(),
        finish,
        next_morsel: 0,
        running,
        ready,
        inline: None,
        is_over: Arc::default(),
    }
}

impl<T: Send + 'static> InOrder<T> {
    /// With `is_eager` the chunk ends at its first batch, which may be all that is wanted.
    fn spawn(&self, is_eager: bool, open: impl FnOnce() -> Morsel + Send + 'static) -> Receiver<Chunk<T>> {
        let (sender, receiver) = sync_channel(1);
        let (finish, is_over) = (self.finish, self.is_over.clone());
        let max_bytes =
            if is_eager { 1 } else { (self.context.worker_share_bytes() / 8).clamp(1, MAX_CHUNK_BYTES) };
        let fill = move || {
            let (mut morsel, mut chunk, mut bytes) = (open(), Vec::new(), 0);
            while bytes < max_bytes && !is_over.load(Ordering::Relaxed) {
                let Some(batch) = morsel.next() else { return Ok((chunk, None)) };
                // A vector may grow to 16 bytes a row when it is finished.
                bytes += batch.as_ref().map_or(max_bytes, |batch| {
                    batch
                        .weight_bytes()
                        .max(batch.size_bytes())
                        .max(batch.rows * (1 + 12 * batch.columns.len()))
                });
                chunk.push(batch.and_then(finish));
            }
            Ok((chunk, Some(morsel)))
        };
        self.context.resources.pool.spawn_fifo(move || {
            let _ = sender.send(
                contain_panic(ErrorKind::Invalid, fill).unwrap_or_else(|error| (vec![Err(error)], None)),
            );
        });
        receiver
    }

    fn next_batch(&mut self) -> Option<Result<T>> {
        // A worker that waited for other workers could wait for itself.
        let is_inline = self.pipeline.morsels == 1
            || self.context.is_serial
            || self.context.resources.pool.current_thread_index().is_some();
        loop {
            if let Some(batch) = self
                .ready
                .next()
                .or_else(|| self.inline.as_mut()?.next().map(|batch| batch.and_then(self.finish)))
            {
                return Some(batch);
            }
            self.inline = None;
            if is_inline && self.running.is_empty() {
                let morsel = Some(self.next_morsel).filter(|&morsel| morsel < self.pipeline.morsels)?;
                (self.inline, self.next_morsel) = (Some(self.pipeline.open(morsel)), morsel + 1);
                continue;
            }
            let is_first = self.next_morsel == 0;
            let ahead = if is_first { 1 } else { self.context.resources.threads() + 1 };
            while self.running.len() < ahead && self.next_morsel < self.pipeline.morsels {
                let (pipeline, morsel) = (self.pipeline.clone(), self.next_morsel);
                self.running.push_back(self.spawn(is_first, move || pipeline.open(morsel)));
                self.next_morsel += 1;
            }
            let lost = |_| (vec![Err(Error::invalid("a worker was lost"))], None);
            let (batches, rest) = self.running.pop_front()?.recv().unwrap_or_else(lost);
            if let Some(rest) = rest {
                self.running.push_front(self.spawn(false, move || rest));
            }
            self.ready = batches.into_iter();
        }
    }
}

impl<T: Send + 'static> Iterator for InOrder<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if self.is_over.load(Ordering::Relaxed) {
            return None;
        }
        let batch = contain_panic(ErrorKind::Invalid, || self.next_batch().transpose()).transpose();
        self.is_over.store(!matches!(batch, Some(Ok(_))), Ordering::Relaxed);
        batch
    }
}

impl<T> Drop for InOrder<T> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
