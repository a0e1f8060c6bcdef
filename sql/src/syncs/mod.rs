//! Syncs, which keep tables equal to those of an external catalog. A sync's position is committed with its rows, so
//! each change arrives once, whenever a runner is killed and however many there are.

mod changes;
mod definition;
mod follow;
mod query;
mod reconcile;
mod runner;
mod state;
mod step;

use std::collections::BTreeMap;

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_txlog::{Object, ObjectId};

use crate::host::Host;
pub(crate) use definition::{FACT_NAMES, Settings, check, clauses, definition_of, facts, held_log};
use runner::Runner;

/// A sync that another runner is working on is looked at again after so long.
const WAITING_MICROS: i64 = 200_000;

/// How a step has ended.
enum Outcome {
    /// The tables have all that the source had when the step began.
    Done,
    HasMore,
    /// The sync must pause, for this reason.
    Blocked(Error),
}

/// The syncs that a session runs.
#[derive(Default)]
pub(crate) struct Syncs(BTreeMap<ObjectId, Runner>);

fn is_running(object: &Object) -> bool {
    definition_of(object).is_some_and(|definition| !definition.is_paused)
}

impl Syncs {
    /// Takes a step of each sync that is due. With `drains`, it goes on until each is up to date.
    pub fn run(&mut self, session: &dyn Host, drains: bool) -> Result<Vec<Result<String>>> {
        let (snapshot, mut outcomes) = (session.lake().snapshot()?, Vec::new());
        let ended =
            self.0.extract_if(.., |id, _| !snapshot.log().object(*id).is_some_and(|sync| is_running(sync)));
        ended.for_each(|(_, runner)| runner.retire(session));
        for sync in snapshot.log().objects().filter(|object| is_running(object)) {
            self.step(session, sync, drains, &mut outcomes)?;
        }
        Ok(outcomes)
    }

    /// Takes a step of one sync if that is due, and returns also when the next one is.
    pub fn step_if_due(&mut self, session: &dyn Host, id: ObjectId) -> Result<(Vec<Result<String>>, i64)> {
        let (lake, mut outcomes) = (session.lake(), Vec::new());
        let current = || lake.log().last_known().object(id).filter(|sync| is_running(sync)).cloned();
        let is_at_work = current().map(|sync| self.step(session, &sync, false, &mut outcomes)).transpose()?;
        let Some(sync) = current() else {
            self.0.remove(&id).into_iter().for_each(|runner| runner.retire(session));
            return Ok((outcomes, i64::MAX));
        };
        let earliest_micros =
            if is_at_work == Some(true) { i64::MIN } else { lake.now_micros() + WAITING_MICROS };
        Ok((outcomes, self.0.entry(id).or_default().next_step_micros(&sync, false).max(earliest_micros)))
    }

    /// Returns whether a step was taken. It fails only if it is cancelled.
    fn step(
        &mut self,
        session: &dyn Host,
        sync: &Object,
        drains: bool,
        outcomes: &mut Vec<Result<String>>,
    ) -> Result<bool> {
        let (runner, mut notes) = (self.0.entry(sync.id).or_default(), Vec::new());
        let outcome = match runner.next_step_micros(sync, drains) <= session.lake().now_micros() {
            false => return Ok(false),
            true if drains => std::mem::take(runner).catch_up(session, sync.id, &mut notes).map(|()| true),
            true => runner.step(session, sync.id, false, &mut notes).map(|outcome| outcome.is_some()),
        };
        outcomes.extend(notes.into_iter().map(|note| Ok(format!("sync {}: {note}", sync.name))));
        match outcome {
            Err(error) if error.kind() != ErrorKind::Cancelled => {
                outcomes.push(Err(error.within(format!("sync {}", sync.name))));
                Ok(false)
            }
            outcome => outcome,
        }
    }

    /// Brings one sync up to date, whatever its schedule, and returns what was done.
    pub fn refresh(&mut self, session: &dyn Host, sync: ObjectId) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        self.0.remove(&sync).unwrap_or_default().catch_up(session, sync, &mut notes).map(|()| notes)
    }
}
