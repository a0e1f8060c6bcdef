//! Blocking work for asynchronous requests, and results on their way out. A thread is taken only while a piece is being
//! computed, so a slow client holds none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::Stream;
use lakebed_format::{Error, ErrorKind, Result};
use tokio::sync::mpsc;

use crate::state::{State, cancelled};

/// So many pieces are computed ahead of the client.
const PIECES_AHEAD: usize = 2;

/// Runs `work` on a thread that may wait.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let lost = |cause| {
        Err(Error::new(ErrorKind::OutcomeUnknown, format!("the thread of the request was lost: {cause}")))
    };
    tokio::task::spawn_blocking(work).await.unwrap_or_else(lost)
}

/// Holds a value that may have to wait when it is dropped, and drops it on a thread that may.
pub(crate) struct DroppedAside<T: Send + 'static>(pub Option<T>);

impl<T: Send + 'static> Drop for DroppedAside<T> {
    fn drop(&mut self) {
        if let Some((value, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

/// Stands for a client that still wants the answer to its request. Dropping it cancels the request's job.
#[derive(Default)]
pub(crate) struct Interest(Arc<AtomicBool>);

impl Interest {
    /// Says whether the job may go on.
    pub fn interrupt(&self, state: &Arc<State>) -> lakebed_compute::Interrupt {
        let (is_lost, state) = (self.0.clone(), state.clone());
        Arc::new(move || match is_lost.load(Ordering::Relaxed) {
            true => Err(cancelled("the client has gone")),
            false => state.check_not_aborting(),
        })
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The items of `pieces`, up to their first error. `kept` is dropped with the stream. If the client takes none for too
/// long, the rest are given up, and the stream ends with an error.
pub(crate) fn stream<T: Send + 'static>(
    state: &State,
    pieces: impl Iterator<Item = Result<T>> + Send + 'static,
    kept: impl Send + 'static,
) -> impl Stream<Item = Result<T>> + Send + 'static {
    let ((sender, receiver), patience) = (mpsc::channel(PIECES_AHEAD), state.limits.result_timeout);
    tokio::spawn(async move {
        let mut pieces = DroppedAside(Some(pieces));
        while let Ok((piece, rest)) =
            blocking(move || Ok((pieces.0.as_mut().and_then(Iterator::next), pieces))).await
        {
            let is_last = !matches!(piece, Some(Ok(_)));
            if sender.send_timeout(piece, patience).await.is_err() || is_last {
                break;
            }
            pieces = rest;
        }
    });
    futures_util::stream::unfold(Some((receiver, kept)), async |open| {
        let (mut receiver, kept) = open?;
        let piece = receiver
            .recv()
            .await
            .unwrap_or_else(|| Some(Err(cancelled("the result was not fetched in time"))))?;
        let goes_on = piece.is_ok();
        Some((piece, goes_on.then_some((receiver, kept))))
    })
}
