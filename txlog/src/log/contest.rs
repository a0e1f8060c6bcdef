//! Commits in a bucket, where a lost race costs three round trips. A writer that has rivals leaves an
//! [offer](super::offer), and whoever puts the next record commits all open offers in it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lakebed_format::store::for_each;
use lakebed_format::{Error, ErrorKind, Result, lock};

use super::board::Notice;
use super::commit::{Outcomes, Waiter, starved};
use super::draft::Draft;
use super::offer::{Fate, Offer, is_offerable};
use super::proposal::Committed;
use super::turns::{LOG_TURN, Turn};
use super::{MAX_RACES, append};
use crate::record::Record;
use crate::{Log, ObjectId, Snapshot, Version};

/// A writer that has lost so many races, or had so many offers closed, asks the others to wait.
const SETBACKS_BEFORE_TURN: u32 = 3;
/// An owner looks so often whether another has committed its offer, before it tries itself.
const PATIENCE: u32 = 6;
const POLL_PAUSE: Duration = Duration::from_millis(4);
/// A writer expects the same rivals if its last commit was no longer ago.
const LATELY_MICROS: i64 = 1_000_000;
/// Others would spend more on copying a larger offer than the race costs.
const MAX_OFFER_BYTES: usize = 1 << 20;
const MAX_CARRIED_OFFERS: usize = 64;
/// While records are shared, a checkpoint is tried after one in so many, or each leader would write its own.
const RECORDS_BETWEEN_CHECKPOINTS: usize = 8;

/// How the last commit of this process got into the log, and when.
#[derive(Clone, Copy)]
pub(super) struct LastCommit {
    was_carried: bool,
    micros: i64,
}

/// An offer of ours that the store may have, and what each waiter is told if it is committed.
struct Posted {
    offer: Offer,
    results: Vec<Result<Committed>>,
    polls: u32,
}

/// The state of one group's attempts to commit.
struct Contest<'a> {
    log: &'a Log,
    group: &'a [Arc<Waiter>],
    posted: Option<Posted>,
    turn: Option<Turn>,
    setbacks: u32,
    /// Whether `head` was the newest version at some time during this commit.
    has_listed: bool,
    head: Arc<Snapshot>,
}

impl Log {
    pub(super) fn commit_in_bucket(&self, group: &[Arc<Waiter>]) -> Result<Outcomes> {
        let head = self.probably_latest()?;
        let mut contest =
            Contest { log: self, group, posted: None, turn: None, setbacks: 0, has_listed: false, head };
        contest.run().map_err(|error| match &contest.posted {
            Some(Posted { offer, .. }) => {
                // This makes a late commit less likely, but another writer may have read the offer.
                let _ = self.store.delete(&offer.notice().path());
                append::unknown(format_args!("a version after {}", offer.notice().version), &error)
            }
            None => error,
        })
    }
}

impl Contest<'_> {
    fn run(&mut self) -> Result<Outcomes> {
        for _ in 0..MAX_RACES {
            let expired = match self.round() {
                Ok(Some(outcomes)) => return Ok(outcomes),
                Ok(None) => None,
                Err(error) if error.kind() == ErrorKind::Expired => Some(error),
                Err(error) => return Err(error),
            };
            let newest = self.log.latest()?;
            // A VACUUM may have taken the checkpoint that `head` rests on. Its own has what an offer's fate follows from.
            if let Some(error) = expired.filter(|_| newest.base == self.head.base) {
                return Err(error);
            }
            (self.head, self.has_listed) = (newest, true);
        }
        Err(starved())
    }

    fn now_micros(&self) -> i64 {
        self.log.store.environment().now_micros()
    }

    /// Takes the next step on `head`. Without an outcome, another round follows on the newest version.
    fn round(&mut self) -> Result<Option<Outcomes>> {
        if let Some(Posted { offer, .. }) = &self.posted {
            match offer.fate(&self.head)? {
                Fate::Committed(first) => {
                    let results = self.results_of_offer(&self.head, first)?;
                    self.note_commit(true);
                    return Ok(Some(Outcomes { results, checkpoint: None }));
                }
                Fate::Closed => {
                    self.log.discard([offer.notice()]);
                    (self.posted, self.setbacks) = (None, self.setbacks + 1);
                }
                Fate::Open => {}
            }
        }
        self.head.features.check_writable()?;
        match &mut self.turn {
            Some(turn) => self.log.keep_turn(turn),
            None if self.setbacks >= SETBACKS_BEFORE_TURN => {
                self.turn = self.log.ask_for_turn(LOG_TURN, Duration::ZERO);
                return Ok(None);
            }
            None => {}
        }
        let waiting = self.waiting_offers();
        let writers_ahead = self.log.writers_ahead(LOG_TURN, self.turn.as_ref());
        if self.posted.is_none()
            && self.turn.is_none()
            && (writers_ahead > 0 || self.has_rivals(&waiting))
            && self.post()?
        {
            return Ok(None);
        }
        if writers_ahead > 0 {
            self.log.pause_behind(writers_ahead);
            return Ok(None);
        }
        if let (Some(posted), None) = (&mut self.posted, &self.turn)
            && posted.polls < PATIENCE
            && waiting.first().is_some_and(|oldest| *oldest < posted.offer.notice())
        {
            posted.polls += 1;
            self.log.store.environment().sleep_up_to(POLL_PAUSE);
            return Ok(None);
        }
        self.lead(waiting)
    }

    /// The offers of others that are not known to be committed, the oldest first.
    fn waiting_offers(&self) -> Vec<Notice> {
        let (own, now_micros) = (self.posted.as_ref().map(|posted| posted.offer.notice()), self.now_micros());
        let mut notices: Vec<_> = lock(&self.log.board).current(now_micros).cloned().collect();
        notices.retain(|notice| {
            notice.turn.is_none() && Some(notice) != own.as_ref() && self.head.awaits(notice)
        });
        notices
    }

    /// Whether a record of ours would probably lose. Whoever put the last one has the newest listing, and goes on.
    fn has_rivals(&self, waiting: &[Notice]) -> bool {
        let (last, now_micros) = (*lock(&self.log.last_commit), self.now_micros());
        let last = last.filter(|last| (0..LATELY_MICROS).contains(&now_micros.saturating_sub(last.micros)));
        self.setbacks > 0 || last.map_or(!waiting.is_empty(), |last| last.was_carried)
    }

    fn note_commit(&self, was_carried: bool) {
        let micros = self.now_micros();
        *lock(&self.log.last_commit) = Some(LastCommit { was_carried, micros });
    }

    /// The tables that an offer of the group takes as unchanged, if the group can be offered.
    fn terms(&self) -> Option<BTreeSet<ObjectId>> {
        let mut unchanged = BTreeSet::new();
        for Waiter { proposal, .. } in self.group.iter().map(Arc::as_ref) {
            let can_be_offered = proposal.branch.is_none() && proposal.actions.iter().all(is_offerable);
            unchanged.extend(proposal.depends_on.as_ref().filter(|_| can_be_offered)?);
        }
        Some(unchanged)
    }

    /// Leaves an offer, and says whether the group came to one.
    fn post(&mut self) -> Result<bool> {
        let Some(unchanged) = self.terms() else { return Ok(false) };
        let mut draft = Draft::after(&self.head);
        let results: Vec<_> =
            self.group.iter().map(|waiter| draft.add(waiter.id, &waiter.proposal)).collect();
        let offer = Offer { record: Record::new(self.head.id, draft.transactions), unchanged };
        // A refusal must rest on the newest version.
        if offer.record.transactions.is_empty() || (results.iter().any(Result::is_err) && !self.has_listed) {
            return Ok(false);
        }
        let (notice, bytes) = (offer.notice(), offer.encode()?);
        if bytes.len() > MAX_OFFER_BYTES {
            return Ok(false);
        }
        // After a failure the store may have it all the same. If it has not, this writer will lead.
        self.posted = Some(Posted { offer, results, polls: 0 });
        let _ = self.log.post(&notice, &bytes);
        Ok(true)
    }

    /// Puts a record with the group's transactions and the open ones of `waiting`.
    fn lead(&mut self, mut waiting: Vec<Notice>) -> Result<Option<Outcomes>> {
        let now_micros = self.now_micros();
        waiting.truncate(if lock(&self.log.board).knows_ages(now_micros) { MAX_CARRIED_OFFERS } else { 0 });
        let (store, head) = (&*self.log.store, &self.head);
        // An offer that cannot be read is left to its owner.
        let offers = for_each(store, &waiting, |notice| Ok(Offer::read(store, notice).ok().flatten()))?;
        let mut draft = Draft::after(head);
        self.posted.iter().try_for_each(|posted| draft.carry(&posted.offer))?;
        let mut served = Vec::new();
        for offer in offers.into_iter().flatten() {
            if matches!(offer.fate(&draft.last), Ok(Fate::Open)) && draft.carry(&offer).is_ok() {
                served.push(offer.notice());
            }
        }
        // Our own transactions can be rebased on anything, and a VACUUM ends its record, so they come last.
        let own = self.group.iter().filter(|_| self.posted.is_none());
        let mut results: Vec<_> = own.map(|waiter| draft.add(waiter.id, &waiter.proposal)).collect();
        if draft.transactions.is_empty() {
            let outcomes = Outcomes { results, checkpoint: None };
            return Ok(self.has_listed.then_some(outcomes));
        }
        let Some(anchor) = self.log.append(head, &Record::new(head.id, draft.transactions))? else {
            self.setbacks += 1;
            // An offer on the old version is probably open still, so it need not wait for the new one.
            if self.setbacks == 1 && self.posted.is_none() {
                self.post()?;
            }
            return Ok(None);
        };
        Arc::make_mut(&mut draft.last).anchor = Some(Arc::new(anchor));
        let last = self.log.remember(draft.last);
        if let Some(posted) = &self.posted {
            results = self.results_of_offer(&last, self.head.version().next())?;
            served.push(posted.offer.notice());
        }
        self.note_commit(false);
        let may_checkpoint = served.is_empty()
            || last.due_root.is_some()
            || last.tail.records.is_multiple_of(RECORDS_BETWEEN_CHECKPOINTS);
        self.log.discard(served);
        Ok(Some(Outcomes { results, checkpoint: may_checkpoint.then_some(last) }))
    }

    /// What each waiter is told, now that `lake` has the posted transactions from the version `first` on.
    fn results_of_offer(&self, lake: &Snapshot, first: Version) -> Result<Vec<Result<Committed>>> {
        let Some(Posted { offer, results, .. }) = &self.posted else {
            return Err(Error::internal("no offer was posted"));
        };
        let moved = |result: &Result<Committed>| {
            let committed = match result {
                Ok(committed) => committed,
                Err(refusal) => return Ok(Err(refusal.clone())),
            };
            let place = committed.snapshot.version().0 - offer.notice().version.0;
            let snapshot = Arc::new(lake.as_committed(Version(first.0 + place - 1))?);
            Ok(Ok(Committed { snapshot, transaction: committed.transaction.clone() }))
        };
        results.iter().map(moved).collect()
    }
}
