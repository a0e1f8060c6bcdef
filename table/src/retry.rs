//! Tries a transaction again after a conflict, so that every writer gets through.
//!
//! A writer first backs off for a random time. If it keeps losing, it takes the turns of its tables,
//! and others hold their commits back until it is done.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lakebed_format::store::Turn;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_txlog::ObjectId;

use crate::{Lake, Snapshot, Transaction};

const MAX_ATTEMPTS: u32 = 40;
const ATTEMPTS_BEFORE_TURN: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(200);
/// Whoever keeps a turn for longer than this many pauses, about a minute, is not waited for.
const MAX_PAUSES: u32 = 100_000;
const PAUSE: Duration = Duration::from_millis(1);

impl Lake {
    /// Runs `work` in a transaction and commits it. After a [conflict](ErrorKind::Conflict), or a VACUUM in its way, it
    /// starts again on the newest version, 40 times at most. From the third attempt on, other writers
    /// of the same tables wait for it, so `work` should not itself wait for one.
    pub fn transact<T>(&self, mut work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<(T, Snapshot)> {
        let (mut lake, mut turns, mut attempt) = (self.clone(), Vec::new(), 0);
        loop {
            attempt += 1;
            let mut transaction = lake.begin()?;
            let (began, value) = (transaction.snapshot().log.last_vacuum(), work(&mut transaction));
            let tables = transaction.tables();
            let has_worked = value.is_ok();
            let error = match value.and_then(|value| Ok((value, transaction.commit()?))) {
                Ok((value, mut after)) => {
                    after.commit.iter_mut().for_each(|commit| Arc::make_mut(commit).retries = attempt - 1);
                    return Ok((value, Snapshot { lake: self.clone(), ..after }));
                }
                Err(error) => error,
            };
            match error.kind() {
                // The next attempt sees the object that took a name.
                ErrorKind::Conflict | ErrorKind::AlreadyExists if has_worked => {}
                ErrorKind::Expired if self.log.latest()?.last_vacuum() != began => {}
                _ => return Err(error),
            }
            if attempt == MAX_ATTEMPTS {
                return Err(Error::new(error.kind(), format!("{error} ({attempt} attempts were made)")));
            }
            tracing::debug!(%error, attempt, "the transaction starts again");
            if attempt == ATTEMPTS_BEFORE_TURN {
                turns.extend(self.take_turns(&tables)?);
                lake.has_turn = true;
            } else {
                self.store()
                    .environment()
                    .sleep_up_to((FIRST_BACKOFF * (1 << (attempt / 2))).min(MAX_BACKOFF));
            }
        }
    }

    /// Everyone takes them in the same order.
    fn take_turns(&self, tables: &BTreeSet<ObjectId>) -> Result<Vec<Turn>> {
        let turn = |table: &ObjectId| self.await_some(|| self.store().take_turn(&table.0.to_string()));
        tables.iter().filter_map(|table| turn(table).transpose()).collect()
    }

    /// Lets a writer that has the turn of one of `tables` commit first.
    pub(crate) fn give_way(&self, tables: &BTreeSet<ObjectId>) -> Result<()> {
        let is_free = |table: &ObjectId| self.has_turn || !self.store().is_turn_taken(&table.0.to_string());
        self.await_some(|| tables.iter().all(is_free).then_some(())).map(drop)
    }

    fn await_some<T>(&self, attempt: impl Fn() -> Option<T>) -> Result<Option<T>> {
        for _ in 0..MAX_PAUSES {
            self.resources.cancellation.check()?;
            if let Some(value) = attempt() {
                return Ok(Some(value));
            }
            self.store().environment().sleep_up_to(PAUSE);
        }
        Ok(None)
    }
}
