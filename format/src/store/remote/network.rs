//! The threads that requests run on, and the bounds on what they have under way.

use std::sync::Mutex;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::{Cancellation, Error, Result, lock};

/// One thread moves a few gigabits a second over TLS, so there is one for every four cores, within these bounds.
const THREADS: (usize, usize) = (2, 8);
/// A thread that has waited so long for a request looks whether its work has been cancelled.
pub(super) const STALL: Duration = Duration::from_millis(500);
const MAX_EARLY_READS: usize = 64;
/// An upload that nobody waits for takes one permit for every so many bytes.
pub(super) const LATE_WRITE_UNIT_BYTES: usize = 512 << 10;
const MAX_LATE_WRITE_UNITS: usize = 32;

/// What all stores of a process share.
pub(super) struct Network {
    runtime: Runtime,
    /// For the reads of bytes that are not needed yet.
    pub early_reads: Semaphore,
    /// For the uploads that their writers do not wait for.
    pub late_writes: Semaphore,
}

/// A forked process has none of its parent's threads, and starts its own.
pub(super) fn network() -> Result<&'static Network> {
    static NETWORK: Mutex<Option<(u32, &Network)>> = Mutex::new(None);
    let (mut known, process) = (lock(&NETWORK), std::process::id());
    if let Some((_, network)) = known.filter(|(owner, _)| *owner == process) {
        return Ok(network);
    }
    let threads =
        (std::thread::available_parallelism().map_or(1, usize::from) / 4).clamp(THREADS.0, THREADS.1);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(threads).thread_name("lakebed-network").enable_all().build();
    let network = Network {
        runtime: runtime.map_err(|cause| Error::io("start", "the network threads", &cause))?,
        early_reads: Semaphore::new(MAX_EARLY_READS),
        late_writes: Semaphore::new(MAX_LATE_WRITE_UNITS),
    };
    Ok(known.insert((process, Box::leak(Box::new(network)))).1)
}

/// Starts `work`, and returns a function that waits for it. That is safe within anybody's async runtime.
pub(super) fn begin<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<impl FnOnce() -> Result<T> + Send + 'static> {
    let (reply, replied) = std::sync::mpsc::channel();
    network()?.runtime.spawn(async move { drop(reply.send(work.await)) });
    Ok(move || {
        loop {
            match replied.recv_timeout(STALL) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Timeout) => Cancellation::of_thread().check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("a request to the store was lost"));
                }
            }
        }
    })
}

/// Runs `work`, and waits for it.
pub(super) fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    begin(work)?()
}

/// Starts `work`, and returns the handle that cancels it. Without threads there is none, and it is dropped.
pub(super) fn start<F>(work: impl FnOnce(&'static Network) -> F) -> Option<AbortHandle>
where
    F: Future<Output = ()> + Send + 'static,
{
    network().ok().map(|network| network.runtime.spawn(work(network)).abort_handle())
}

/// Runs `job` on a thread that may wait, unless there is no such thread to be had.
pub(super) fn in_background(job: impl FnOnce() + Send + 'static) {
    let _ = network().map(|network| network.runtime.spawn_blocking(job));
}
