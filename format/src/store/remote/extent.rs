//! A stretch of an object that one request fetches. It lives for as long as somebody holds it, and its request ends
//! when nobody does.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak};

use bytes::Bytes;
use tokio::task::AbortHandle;

use super::network::STALL;
use crate::{Cancellation, Error, ErrorKind, Result, lock};

/// So many bytes that nobody has leased stay in memory, for the whole process.
const MAX_RECENT_BYTES: u64 = 32 << 20;

pub(super) struct Extent {
    pub range: Range<u64>,
    /// Whether a lease asked for it. Its holder knows what comes next, so nothing is read ahead of it.
    pub is_leased: bool,
    outcome: Mutex<Option<Result<Bytes>>>,
    has_ended: Condvar,
    request: OnceLock<AbortHandle>,
    /// The process whose threads fetch it. A forked one would wait for ever.
    process: u32,
}

/// Gives an extent its outcome, and an error if it is dropped without one.
pub(super) struct Filler(Weak<Extent>);

impl Extent {
    pub fn new(range: Range<u64>, is_leased: bool) -> (Arc<Self>, Filler) {
        let (outcome, has_ended, request) = Default::default();
        let extent =
            Arc::new(Self { range, is_leased, outcome, has_ended, request, process: std::process::id() });
        let filler = Filler(Arc::downgrade(&extent));
        (extent, filler)
    }

    pub fn set_request(&self, request: AbortHandle) {
        self.request.get_or_init(|| request);
    }

    pub fn size_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether its bytes have come, or still may.
    pub fn is_sound(&self) -> bool {
        lock(&self.outcome).as_ref().map_or_else(|| self.process == std::process::id(), Result::is_ok)
    }

    /// Its bytes, once they have come.
    pub fn wait(&self) -> Result<Bytes> {
        loop {
            let waited =
                self.has_ended.wait_timeout_while(lock(&self.outcome), STALL, |outcome| outcome.is_none());
            if let Some(outcome) = &*waited.unwrap_or_else(PoisonError::into_inner).0 {
                return outcome.clone();
            }
            Cancellation::of_thread().check()?;
        }
    }

    /// Keeps it until newer ones take its place.
    pub fn linger(self: &Arc<Self>) {
        static RECENT: Mutex<(VecDeque<Arc<Extent>>, u64)> = Mutex::new((VecDeque::new(), 0));
        let (extents, bytes) = &mut *lock(&RECENT);
        extents.push_back(self.clone());
        // Tiny ones count for more, or there could be millions.
        let weight = |extent: &Self| extent.size_bytes().max(4 << 10);
        *bytes += weight(self);
        while *bytes > MAX_RECENT_BYTES
            && let Some(oldest) = extents.pop_front()
        {
            *bytes -= weight(&oldest);
        }
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        if let Some(request) = self.request.get().filter(|_| self.process == std::process::id()) {
            request.abort();
        }
    }
}

fn lost() -> Error {
    Error::new(ErrorKind::Storage, "a request to the store was lost")
}

impl Filler {
    pub fn fill(&self, outcome: Result<Bytes>) {
        if let Some(extent) = self.0.upgrade() {
            lock(&extent.outcome).get_or_insert(outcome);
            extent.has_ended.notify_all();
        }
    }
}

impl Drop for Filler {
    fn drop(&mut self) {
        self.fill(Err(lost()));
    }
}
