//! Lets a writer that keeps losing ask the others to wait. A turn is a lock in a folder, and a notice in a bucket.
//! Turns only make writers fair, and no commit is safe because of one.

use std::sync::Arc;
use std::time::Duration;

use lakebed_format::store::{Lock, Store};
use lakebed_format::{Cancellation, Result, lock};

use super::board::{MAX_SECONDS, Notice};
use crate::Log;

/// The turn of a writer that keeps losing the put, and not a conflict on a table.
pub(super) const LOG_TURN: &str = "log";

/// Whoever keeps a lock for longer than this many pauses, about a minute, is not waited for.
const MAX_PAUSES: u32 = 100_000;
const PAUSE: Duration = Duration::from_millis(1);
/// Each of these pauses is followed by a listing.
const MAX_BUCKET_PAUSES: u32 = 2000;
const BUCKET_PAUSE: Duration = Duration::from_millis(20);
/// A notice counts for so long, and for three times what its writer needs for an attempt.
const MIN_SECONDS: u32 = 3;

/// A place in the queue for a turn. It is given up when it is dropped, and soon after its process has died.
pub struct Turn(Hold);

enum Hold {
    Locked { _lock: Lock },
    Posted { store: Arc<dyn Store>, notice: Notice, posted_micros: i64 },
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Hold::Posted { store, notice, .. } = &self.0 {
            // One that stays behind lapses.
            let _ = store.delete(&notice.path());
        }
    }
}

impl Log {
    /// Asks for the turn called `name` without waiting, for attempts that each take about `attempt`. There is none if
    /// somebody has its lock. In a bucket, those who asked earlier go first.
    pub fn ask_for_turn(&self, name: &str, attempt: Duration) -> Option<Turn> {
        if !self.store.is_remote() {
            return self.store.try_lock(name).map(|lock| Turn(Hold::Locked { _lock: lock }));
        }
        let seconds =
            (3 * attempt).as_secs().saturating_add(MIN_SECONDS.into()).min(MAX_SECONDS.into()) as u32;
        let (version, id) = (lock(&self.newest).version(), self.store.environment().new_id());
        let notice = Notice { version, id, seconds, turn: Some(name.to_owned()) };
        let mut turn = Turn(Hold::Posted { store: self.store.clone(), notice, posted_micros: i64::MIN });
        self.keep_turn(&mut turn);
        Some(turn)
    }

    /// Keeps `turn` from lapsing during the next attempt.
    pub fn keep_turn(&self, turn: &mut Turn) {
        let Hold::Posted { notice, posted_micros, .. } = &mut turn.0 else { return };
        let now_micros = self.store.environment().now_micros();
        let is_young =
            (0..i64::from(notice.seconds) * 300_000).contains(&now_micros.saturating_sub(*posted_micros));
        if !is_young && self.post(notice, &[]).is_ok() {
            *posted_micros = now_micros;
        }
    }

    /// Waits until the turn called `name` is ours, or for about a minute.
    pub fn await_turn(
        &self,
        name: &str,
        attempt: Duration,
        cancellation: &Cancellation,
    ) -> Result<Option<Turn>> {
        let mut turn = self.ask_for_turn(name, attempt);
        if self.store.is_remote() {
            self.latest()?;
        }
        self.wait(cancellation, || {
            match &mut turn {
                Some(turn) => self.keep_turn(turn),
                None => turn = self.ask_for_turn(name, attempt),
            }
            if turn.is_some() { self.writers_ahead(name, turn.as_ref()) } else { 1 }
        })?;
        Ok(turn)
    }

    /// Waits until nobody has one of the turns called `names`, or for about a minute.
    pub fn give_way(&self, names: &[String], cancellation: &Cancellation) -> Result<()> {
        self.wait(cancellation, || names.iter().map(|name| self.writers_ahead(name, None)).sum())
    }

    /// How many writers have the turn called `name`, or will have it, before the one that holds `own`.
    pub(super) fn writers_ahead(&self, name: &str, own: Option<&Turn>) -> usize {
        let own = match own {
            Some(Turn(Hold::Locked { .. })) => return 0,
            Some(Turn(Hold::Posted { notice, .. })) => Some(notice),
            None if self.store.is_remote() => None,
            None => return self.store.is_locked(name).into(),
        };
        let now_micros = self.store.environment().now_micros();
        let is_ahead =
            |other: &&Notice| other.turn.as_deref() == Some(name) && own.is_none_or(|own| *other < own);
        lock(&self.board).current(now_micros).filter(is_ahead).count()
    }

    /// The pause of a writer in a bucket before it looks again. The further back it is, the less often it asks.
    pub(super) fn pause_behind(&self, writers: usize) {
        self.store.environment().sleep_up_to(BUCKET_PAUSE * writers.min(50) as u32);
    }

    fn wait(&self, cancellation: &Cancellation, mut writers_ahead: impl FnMut() -> usize) -> Result<()> {
        let is_remote = self.store.is_remote();
        for _ in 0..if is_remote { MAX_BUCKET_PAUSES } else { MAX_PAUSES } {
            cancellation.check()?;
            match writers_ahead() {
                0 => break,
                writers if is_remote => {
                    self.pause_behind(writers);
                    self.latest()?;
                }
                _ => self.store.environment().sleep_up_to(PAUSE),
            }
        }
        Ok(())
    }
}
