//! Threads that read from a server, and hand their batches to a scan.
//!
//! A driver blocks while it waits for its server, so it gets a thread of its own and not one of the pool's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use lakebed_format::spill::Batches;
use lakebed_format::{Cancellation, Error, ErrorKind, Result, contain_panic, lock};
use lakebed_query::{Context, Plan};

use crate::values::RowBuilder;

/// One scan opens at most so many connections, however many threads it has.
const MAX_PRODUCERS: usize = 8;
/// A scan that waits for its server looks so often whether it has been cancelled.
const POLL: Duration = Duration::from_millis(100);

/// Reads some of the rows of a scan.
pub(crate) type Producer = Box<dyn FnOnce(&Sink) -> Result<()> + Send>;

/// Where a producer leaves its batches.
pub(crate) struct Sink {
    sender: SyncSender<Result<RecordBatch>>,
    is_abandoned: Arc<AtomicBool>,
    cancellation: Cancellation,
}

/// The batches of all producers of one scan, in the order in which they come.
struct Merged {
    receiver: Mutex<Receiver<Result<RecordBatch>>>,
    is_abandoned: Arc<AtomicBool>,
    is_complete: AtomicBool,
    cancellation: Cancellation,
    /// Stops the server's work, if the scan ends before its producers do.
    abort: Option<Box<dyn FnOnce() + Send + Sync>>,
}

/// How many producers a large scan should have.
pub(crate) fn parallelism(context: &Context) -> usize {
    context.resources.threads().clamp(1, MAX_PRODUCERS)
}

fn abandoned() -> Error {
    Error::new(ErrorKind::Cancelled, "the scan has ended")
}

impl Sink {
    /// Fails once no more rows are wanted.
    pub fn check(&self) -> Result<()> {
        if self.is_abandoned.load(Ordering::Relaxed) { Err(abandoned()) } else { self.cancellation.check() }
    }

    /// Ends the scan with `error`.
    pub fn fail(&self, error: Error) {
        let _ = self.sender.send(Err(error));
    }

    /// Ends a row, and hands the rows over once they fill a batch.
    pub fn end_row(&self, rows: &mut RowBuilder) -> Result<()> {
        if rows.end_row() { self.flush(rows) } else { Ok(()) }
    }

    /// Hands over the rows so far. It waits while the scan has enough.
    pub fn flush(&self, rows: &mut RowBuilder) -> Result<()> {
        self.send(rows.take()?)
    }

    /// Hands over `batch`. It waits while the scan has enough.
    pub fn send(&self, batch: RecordBatch) -> Result<()> {
        self.check()?;
        if batch.num_rows() == 0 { Ok(()) } else { self.sender.send(Ok(batch)).map_err(|_| abandoned()) }
    }
}

impl Merged {
    fn next(&self) -> Option<Result<RecordBatch>> {
        loop {
            let received = lock(&self.receiver).recv_timeout(POLL);
            match (received, self.cancellation.check()) {
                (_, Err(error)) => return Some(Err(error)),
                (Ok(batch), _) => return Some(batch),
                (Err(RecvTimeoutError::Timeout), _) => {}
                (Err(RecvTimeoutError::Disconnected), _) => {
                    self.is_complete.store(true, Ordering::Relaxed);
                    return None;
                }
            }
        }
    }
}

impl Drop for Merged {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        if let Some(abort) = self.abort.take().filter(|_| !*self.is_complete.get_mut()) {
            abort();
        }
    }
}

/// Starts `producers`, and returns the operator that gives their rows. It can run once.
pub(crate) fn start(
    types: Vec<DataType>,
    producers: Vec<Producer>,
    abort: impl FnOnce() + Send + Sync + 'static,
    context: &Context,
) -> Result<Plan> {
    let (count, cancellation) = (producers.len(), &context.resources.cancellation);
    let (sender, receiver) = sync_channel(count);
    let merged = Arc::new(Merged {
        receiver: Mutex::new(receiver),
        is_abandoned: Arc::default(),
        is_complete: AtomicBool::new(false),
        cancellation: cancellation.clone(),
        abort: Some(Box::new(abort)),
    });
    for producer in producers {
        let (sender, is_abandoned) = (sender.clone(), merged.is_abandoned.clone());
        let sink = Sink { sender, is_abandoned, cancellation: cancellation.clone() };
        let run = move || {
            if let Err(error) = contain_panic(ErrorKind::Invalid, || producer(&sink)) {
                sink.fail(error);
            }
        };
        let thread = std::thread::Builder::new().name("lakebed-source".to_owned()).spawn(run);
        thread.map_err(|cause| Error::io("start", "a thread", &cause))?;
    }
    // A reader of ordered results takes from its first morsel until all rows are read. The others would only hold rows.
    let morsels = if context.is_order_free() { count } else { 1 };
    Ok(Plan::source("Scan", types, morsels, move |_| {
        let merged = merged.clone();
        Ok(Box::new(std::iter::from_fn(move || merged.next())) as Batches<'static>)
    }))
}
