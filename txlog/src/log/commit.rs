//! Commits by creating the next record, if nobody else has. The transactions of one process that
//! wait at the same time share a record: one of their threads leads, and commits for all.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Id, Result, contain_panic, lock};

use super::MAX_RACES;
use crate::record::{Record, Transaction};
use crate::{Action, Log, Snapshot, Version, Write};

/// A process that has lost this many races asks the others to wait.
const RACES_BEFORE_TURN: u32 = 3;
const TURN: &str = "log";
/// Whoever keeps the turn for longer than this many pauses, a few seconds, has stalled.
const MAX_PAUSES: u32 = 10_000;
const PAUSE: Duration = Duration::from_micros(400);

/// Gives a transaction's writes as they must be to follow a snapshot, or says why they cannot. It
/// runs on the thread that leads, and must wait for no other thread.
pub type Rebase = Box<dyn Fn(&Snapshot) -> Result<Vec<Write>> + Send + Sync>;

/// A transaction that is yet to be committed.
pub struct Proposal {
    /// The version at which it was prepared.
    pub read: Version,
    /// What it does, for people.
    pub operation: String,
    /// On whose behalf.
    pub user: Option<String>,
    /// Its first steps. All steps happen or none does.
    pub actions: Vec<Action>,
    /// Its other steps.
    pub writes: Rebase,
}

/// The outcome of a commit.
#[derive(Clone)]
pub struct Committed {
    /// The lake with the transaction.
    pub snapshot: Arc<Snapshot>,
    /// None if it came to nothing, or was void because its application had committed it before.
    transaction: Option<Arc<Transaction>>,
}

impl Proposal {
    /// A proposal of `actions` alone, with no user.
    pub fn new(read: Version, operation: &str, actions: Vec<Action>) -> Self {
        Self {
            read,
            operation: operation.to_owned(),
            user: None,
            actions,
            writes: Box::new(|_| Ok(Vec::new())),
        }
    }
}

impl Committed {
    /// Whether it added a version.
    pub fn is_new(&self) -> bool {
        self.transaction.is_some()
    }

    /// The writes, as they were committed.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.transaction.iter().flat_map(|transaction| transaction.writes())
    }
}

struct Waiter {
    id: Id,
    proposal: Proposal,
    outcome: OnceLock<Result<Committed>>,
    /// Its outcome has come, or it may lead.
    woken: Condvar,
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
            self.lead(&group);
            state = lock(&self.queue.state);
            state.1 = false;
            state.0.first().inspect(|next| next.woken.notify_one());
        }
    }

    fn lead(&self, group: &[Arc<Waiter>]) {
        let outcomes = contain_panic(ErrorKind::OutcomeUnknown, || self.commit_group(group))
            .unwrap_or_else(|error| vec![Err(error); group.len()]);
        let last = outcomes.iter().flatten().rfind(|committed| committed.transaction.is_some());
        let last = last.map(|committed| self.remember(committed.snapshot.clone()));
        // Under the lock, nobody is between looking for an outcome and waiting for it.
        let state = lock(&self.queue.state);
        group.iter().zip(outcomes).for_each(|(waiter, outcome)| drop(waiter.outcome.set(outcome)));
        drop(state);
        group.iter().for_each(|waiter| waiter.woken.notify_one());
        if let Some(Err(error)) =
            last.map(|last| contain_panic(ErrorKind::Invalid, || self.checkpoint_if_due(&last)))
        {
            tracing::warn!(%error, "no checkpoint was written; a later commit will try again");
        }
    }

    fn commit_group(&self, group: &[Arc<Waiter>]) -> Result<Vec<Result<Committed>>> {
        let (store, mut turn) = (self.store(), None);
        for race in 0..MAX_RACES {
            for _ in 0..MAX_PAUSES {
                if race >= RACES_BEFORE_TURN && turn.is_none() {
                    turn = store.take_turn(TURN);
                }
                if turn.is_some() || (race < RACES_BEFORE_TURN && !store.is_turn_taken(TURN)) {
                    break;
                }
                store.environment().sleep_up_to(PAUSE);
            }
            let previous = if race == 0 { self.probably_latest() } else { self.latest() }?;
            let mut last = previous.clone();
            let mut transactions = Vec::new();
            last.features.check_writable()?;
            let follow = |waiter: &Arc<Waiter>| {
                let committed = self.follow(&last, waiter, transactions.is_empty())?;
                transactions.extend(committed.transaction.as_deref().cloned());
                last = committed.snapshot.clone();
                Ok(committed)
            };
            let mut outcomes: Vec<_> = group.iter().map(follow).collect();
            drop(last);
            // Only a put shows that the version was the newest.
            if transactions.is_empty() && race == 0 {
                continue;
            }
            let Some(last) = outcomes.iter_mut().flatten().rfind(|committed| committed.transaction.is_some())
            else {
                return Ok(outcomes);
            };
            if let Some(anchor) = self.append(&previous, &Record::new(previous.id, transactions))? {
                Arc::make_mut(&mut last.snapshot).anchor = Some(Arc::new(anchor));
                return Ok(outcomes);
            }
        }
        Err(Error::new(ErrorKind::Conflict, format!("other writers came first {MAX_RACES} times; try again")))
    }

    /// What the lake would be if the transaction of `waiter` came right after `last`.
    fn follow(&self, last: &Arc<Snapshot>, waiter: &Waiter, starts_record: bool) -> Result<Committed> {
        let Proposal { read, operation, user, actions, writes } = &waiter.proposal;
        let is_replayed = |action: &Action| matches!(action, Action::Progress { application, sequence } if last.application_sequence(application) >= Some(*sequence));
        let actions: Vec<Action> = match actions.iter().any(is_replayed) {
            true => Vec::new(),
            false => actions
                .iter()
                .cloned()
                .chain(writes(last)?.into_iter().map(|write| Action::Write(Box::new(write))))
                .collect(),
        };
        if actions.is_empty() {
            return Ok(Committed { snapshot: last.clone(), transaction: None });
        }
        let time_micros = self.store().environment().now_micros().max(last.time_micros().saturating_add(1));
        let transaction = Arc::new(Transaction {
            user: user.clone(),
            ..Transaction::new(waiter.id, last.version().next(), time_micros, operation, actions)
        });
        let mut next = (**last).clone();
        next.tail.records += usize::from(starts_record);
        next.apply(&transaction, *read)?;
        Ok(Committed { snapshot: Arc::new(next), transaction: Some(transaction) })
    }
}
