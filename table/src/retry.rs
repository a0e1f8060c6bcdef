//! Tries a transaction again after a conflict, so that every writer gets through.
//!
//! A writer first backs off for a random time. If it keeps losing, it takes the turns of its tables,
//! and others hold their commits back until it is done.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_txlog::{ObjectId, Turn};

use crate::{Lake, Snapshot, Transaction};

const MAX_ATTEMPTS: u32 = 40;
const ATTEMPTS_BEFORE_TURN: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(200);

impl Lake {
    /// Runs `work` in a transaction and commits it. After a [conflict](ErrorKind::Conflict), or a VACUUM in its way, it
    /// starts again on the newest version, 40 times at most. From the third attempt on, other writers
    /// of the same tables wait for it, so `work` should not itself wait for one.
    pub fn transact<T>(&self, mut work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<(T, Snapshot)> {
        let (mut lake, mut turns, mut attempt) = (self.clone(), Vec::new(), 0);
        loop {
            attempt += 1;
            turns.iter_mut().for_each(|turn| self.log.keep_turn(turn));
            let mut transaction = lake.begin()?;
            let start_micros = self.now_micros();
            let (began, value) = (transaction.snapshot().log.last_vacuum(), work(&mut transaction));
            let (tables, work_micros) = (transaction.tables(), self.now_micros() - start_micros);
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
                turns.extend(self.take_turns(&tables, Duration::from_micros(work_micros.max(0) as u64))?);
                lake.has_turn = true;
            } else {
                self.store()
                    .environment()
                    .sleep_up_to((FIRST_BACKOFF * (1 << (attempt / 2))).min(MAX_BACKOFF));
            }
        }
    }

    /// Like [`transact`](Self::transact), for `work` that depends on no table but those that it writes. In a bucket it
    /// first runs on the last known version, which spares a round trip. That commit counts only if nothing that
    /// others have committed since could have made a difference to it.
    pub(crate) fn transact_blindly<T>(
        &self,
        mut work: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<(T, Snapshot)> {
        if self.store().is_remote() && self.branch.is_none() && self.log.is_probably_current() {
            let mut transaction = Transaction::presuming(Snapshot::new(self.clone(), self.log.last_known()));
            match work(&mut transaction).and_then(|value| Ok((value, transaction.commit()?))) {
                Err(error) if !matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::Cancelled) => {}
                outcome => return outcome,
            }
        }
        self.transact(work)
    }

    /// Everyone takes them in the same order. An attempt has taken `attempt`.
    fn take_turns(&self, tables: &BTreeSet<ObjectId>, attempt: Duration) -> Result<Vec<Turn>> {
        let turn =
            |name: &String| self.log.await_turn(name, attempt, &self.resources.cancellation).transpose();
        turn_names(tables).iter().filter_map(turn).collect()
    }

    /// Lets a writer that has the turn of one of `tables` commit first.
    pub(crate) fn give_way(&self, tables: &BTreeSet<ObjectId>) -> Result<()> {
        if self.has_turn {
            Ok(())
        } else {
            self.log.give_way(&turn_names(tables), &self.resources.cancellation)
        }
    }
}

fn turn_names(tables: &BTreeSet<ObjectId>) -> Vec<String> {
    tables.iter().map(|table| table.0.to_string()).collect()
}
