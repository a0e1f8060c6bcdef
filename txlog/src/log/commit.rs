//! Commits by creating the next record, if nobody else has. The transactions of one process that
//! wait at the same time share a record: one of their threads leads, and commits for all.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use lakebed_format::{Cancellation, Error, ErrorKind, Id, Result, contain_panic, lock};

use super::MAX_RACES;
use super::draft::Draft;
use super::proposal::{Committed, Proposal};
use super::turns::LOG_TURN;
use crate::record::Record;
use crate::{Action, Log, Snapshot};

/// A process that has lost this many races asks the others to wait.
const RACES_BEFORE_TURN: u32 = 3;
/// Whoever keeps the turn for longer than this many pauses, a few seconds, has stalled.
const MAX_PAUSES: u32 = 10_000;
const PAUSE: Duration = Duration::from_micros(400);

pub(super) struct Waiter {
    pub id: Id,
    pub proposal: Proposal,
    outcome: OnceLock<Result<Committed>>,
    /// Its outcome has come, or it may lead.
    woken: Condvar,
}

/// What the commit of a group came to.
pub(super) struct Outcomes {
    /// One for each waiter.
    pub results: Vec<Result<Committed>>,
    /// The lake after the record that this process has put, if it is to write the checkpoint that may be due.
    pub checkpoint: Option<Arc<Snapshot>>,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Those who wait, and whether someone leads.
    state: Mutex<(Vec<Arc<Waiter>>, bool)>,
}

impl Log {
    /// Commits durably, after whatever others have committed meanwhile. On an error of any kind
    /// but `OutcomeUnknown`, nothing was committed.
    pub fn commit(&self, proposal: Proposal) -> Result<Committed> {
        let waiter = Arc::new(Waiter {
            id: self.store().environment().new_id(),
            proposal,
            outcome: OnceLock::new(),
            woken: Condvar::new(),
        });
        let mut state = lock(&self.queue.state);
        state.0.push(waiter.clone());
        loop {
            if let Some(outcome) = waiter.outcome.get() {
                return outcome.clone();
            }
            if std::mem::replace(&mut state.1, true) {
                state = waiter.woken.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            let is_last = |waiter: &Arc<Waiter>| {
                waiter.proposal.actions.iter().any(|action| matches!(action, Action::Vacuum(_)))
            };
            let end = state.0.iter().position(is_last).map_or(state.0.len(), |last| last + 1);
            let group: Vec<_> = state.0.drain(..end).collect();
            drop(state);
            // A commit that was cut short would have no known outcome, and others wait for it too.
            Cancellation::default().during(|| self.lead(&group));
            state = lock(&self.queue.state);
            state.1 = false;
            state.0.first().inspect(|next| next.woken.notify_one());
        }
    }

    fn lead(&self, group: &[Arc<Waiter>]) {
        let commit = || {
            if self.store.is_remote() { self.commit_in_bucket(group) } else { self.commit_in_folder(group) }
        };
        let Outcomes { results, checkpoint } = contain_panic(ErrorKind::OutcomeUnknown, commit)
            .unwrap_or_else(|error| Outcomes { results: vec![Err(error); group.len()], checkpoint: None });
        // Under the lock, nobody is between looking for an outcome and waiting for it.
        let state = lock(&self.queue.state);
        group.iter().zip(results).for_each(|(waiter, outcome)| drop(waiter.outcome.set(outcome)));
        drop(state);
        group.iter().for_each(|waiter| waiter.woken.notify_one());
        if let Some(Err(error)) =
            checkpoint.map(|last| contain_panic(ErrorKind::Invalid, || self.checkpoint_if_due(&last)))
        {
            tracing::warn!(%error, "no checkpoint was written; a later commit will try again");
        }
    }

    fn commit_in_folder(&self, group: &[Arc<Waiter>]) -> Result<Outcomes> {
        let (store, mut turn) = (self.store(), None);
        for race in 0..MAX_RACES {
            for _ in 0..MAX_PAUSES {
                if race >= RACES_BEFORE_TURN && turn.is_none() {
                    turn = store.try_lock(LOG_TURN);
                }
                if turn.is_some() || (race < RACES_BEFORE_TURN && !store.is_locked(LOG_TURN)) {
                    break;
                }
                store.environment().sleep_up_to(PAUSE);
            }
            let previous = if race == 0 { self.probably_latest() } else { self.latest() }?;
            previous.features.check_writable()?;
            let mut draft = Draft::after(&previous);
            let mut results: Vec<_> =
                group.iter().map(|waiter| draft.add(waiter.id, &waiter.proposal)).collect();
            let Draft { transactions, last } = draft;
            drop(last);
            // Only a put shows that the version was the newest.
            if transactions.is_empty() && race == 0 {
                continue;
            }
            let Some(last) = results.iter_mut().flatten().rfind(|committed| committed.is_new()) else {
                return Ok(Outcomes { results, checkpoint: None });
            };
            if let Some(anchor) = self.append(&previous, &Record::new(previous.id, transactions))? {
                Arc::make_mut(&mut last.snapshot).anchor = Some(Arc::new(anchor));
                let checkpoint = Some(self.remember(last.snapshot.clone()));
                return Ok(Outcomes { results, checkpoint });
            }
        }
        Err(starved())
    }
}

pub(super) fn starved() -> Error {
    Error::new(ErrorKind::Conflict, format!("other writers came first {MAX_RACES} times; try again"))
}
