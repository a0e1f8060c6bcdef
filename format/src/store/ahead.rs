//! Fetches the bytes of a sequence of pieces, such as the splits of a scan, before the workers come to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::waiting::{MAX_WAITING_THREADS, new_thread};
use super::{Lease, Source};
use crate::memory::{MemoryBudget, Reservation};
use crate::{ErrorKind, Result, contain_panic, lock};

/// So many pieces are looked at before they are needed, and so many bytes are held for them, at most.
const MAX_PIECES: usize = 256;
const MAX_HELD_BYTES: usize = 256 << 20;

/// The parts of a file that one piece needs.
pub struct Wanted {
    /// The file.
    pub source: Arc<dyn Source>,
    /// The parts, in any order.
    pub ranges: Vec<Range<u64>>,
}

impl Wanted {
    /// Their length.
    pub fn bytes(&self) -> usize {
        self.ranges
            .iter()
            .map(|range| range.end.saturating_sub(range.start) as usize)
            .fold(0, usize::saturating_add)
    }
}

/// Finds out what a piece needs. It may wait for the store, and runs on a thread that computes nothing else.
type Survey = Box<dyn Fn(usize) -> Result<Wanted> + Send + Sync>;

/// The fetching for one sequence. Dropping it cancels the requests of the pieces that were not taken.
pub struct ReadAhead(Arc<Shared>);

struct Shared {
    survey: Survey,
    count: usize,
    max_bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// The piece after the last one that was taken.
    next_taken: usize,
    next_surveyed: usize,
    /// How many pieces after that one may be surveyed. It is 0 until the sequence is woken.
    window: usize,
    first_window: usize,
    surveyors: usize,
    /// Pieces for which there is no room yet.
    surveyed: BTreeMap<usize, Wanted>,
    leased: BTreeMap<usize, Lease>,
    reservation: Reservation,
}

impl ReadAhead {
    /// Reads ahead of `count` pieces, once it is [woken](Self::wake). If `may_stop_early`, it starts with
    /// one piece, and goes further ahead as pieces are taken.
    pub fn new(
        count: usize,
        memory: &MemoryBudget,
        may_stop_early: bool,
        survey: impl Fn(usize) -> Result<Wanted> + Send + Sync + 'static,
    ) -> Self {
        let state = State {
            next_taken: 0,
            next_surveyed: 0,
            window: 0,
            first_window: if may_stop_early { 1 } else { MAX_PIECES },
            surveyors: 0,
            surveyed: BTreeMap::new(),
            leased: BTreeMap::new(),
            reservation: memory.reserve("reading ahead"),
        };
        let max_bytes = Self::max_bytes(memory);
        Self(Arc::new(Shared { survey: Box::new(survey), count, max_bytes, state: Mutex::new(state) }))
    }

    /// The most that is held ahead under `memory`. A piece that needs more is not fetched ahead.
    pub fn max_bytes(memory: &MemoryBudget) -> usize {
        (memory.limit_bytes() / 16).min(MAX_HELD_BYTES)
    }

    /// Says that some bytes had to be fetched, so that more will have to be. Until then it costs nothing.
    pub fn wake(&self) {
        let mut state = lock(&self.0.state);
        state.window = state.window.max(state.first_window);
        self.0.advance(&mut state);
    }

    /// Says that a worker has come to `piece`, and hands it what has been asked for.
    pub fn take(&self, piece: usize) -> Lease {
        let mut state = lock(&self.0.state);
        state.next_taken = state.next_taken.max(piece + 1);
        state.next_surveyed = state.next_surveyed.max(piece + 1);
        if state.window > 0 {
            state.window = MAX_PIECES.min(state.window + 1);
        }
        state.surveyed.remove(&piece);
        let lease = state.leased.remove(&piece).unwrap_or_default();
        self.0.advance(&mut state);
        lease
    }
}

impl Shared {
    /// Asks for the surveyed pieces that there is room for, and has more of them surveyed.
    fn advance(self: &Arc<Self>, state: &mut State) {
        let mut held: usize = state.leased.values().map(Lease::bytes).sum();
        while let Some(first) = state.surveyed.first_entry() {
            let bytes = first.get().bytes();
            if bytes > self.max_bytes {
                first.remove();
                continue;
            }
            if held + bytes > self.max_bytes || state.reservation.resize(held + bytes).is_err() {
                break;
            }
            let (piece, Wanted { source, ranges }) = first.remove_entry();
            let lease = source.prefetch(&ranges);
            held += lease.bytes();
            state.leased.insert(piece, lease);
        }
        // If the leases have turned out larger than the room, the next ones wait.
        let _ = state.reservation.resize(held);
        while state.surveyors < MAX_WAITING_THREADS
            && let Some(piece) = self.next_to_survey(state)
        {
            let shared = Arc::downgrade(self);
            // Without a thread, the worker fetches the piece itself.
            state.surveyors +=
                usize::from(new_thread().spawn(move || Self::survey_from(&shared, piece)).is_ok());
        }
    }

    fn next_to_survey(&self, state: &mut State) -> Option<usize> {
        let piece = state.next_surveyed;
        let is_due = piece < self.count.min(state.next_taken + state.window) && state.surveyed.is_empty();
        state.next_surveyed += usize::from(is_due);
        is_due.then_some(piece)
    }

    fn survey_from(shared: &Weak<Self>, first: usize) {
        let mut next = Some(first);
        while let Some((piece, shared)) = next.zip(shared.upgrade()) {
            // The worker that takes the piece meets the error itself.
            let wanted = contain_panic(ErrorKind::Internal, || (shared.survey)(piece)).ok();
            let mut state = lock(&shared.state);
            if piece >= state.next_taken {
                state.surveyed.extend(wanted.map(|wanted| (piece, wanted)));
            }
            shared.advance(&mut state);
            next = shared.next_to_survey(&mut state);
            state.surveyors -= usize::from(next.is_none());
        }
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        (state.next_taken, state.next_surveyed) = (self.0.count, self.0.count);
        (state.surveyed, state.leased) = Default::default();
        let _ = state.reservation.resize(0);
    }
}
