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

impl Syncs {
    /// Takes a step of each sync that is due. With `drains`, it goes on until each is up to date.
    pub fn run(&mut self, session: &dyn Host, drains: bool) -> Result<Vec<Result<String>>> {
        let (lake, mut outcomes) = (session.lake(), Vec::new());
        let snapshot = lake.snapshot()?;
        let is_running =
            |object: &Object| definition_of(object).is_some_and(|definition| !definition.is_paused);
        let ended =
            self.0.extract_if(.., |id, _| !snapshot.log().object(*id).is_some_and(|sync| is_running(sync)));
        ended.for_each(|(_, runner)| runner.retire(session));
        for sync in snapshot.log().objects().filter(|object| is_running(object)) {
            let (runner, mut notes) = (self.0.entry(sync.id).or_default(), Vec::new());
            let outcome = match runner.is_due(sync, lake.now_micros(), drains) {
                false => continue,
                true if drains => std::mem::take(runner).catch_up(session, sync.id, &mut notes),
                true => runner.step(session, sync.id, false, &mut notes).map(drop),
            };
            outcomes.extend(notes.into_iter().map(|note| Ok(format!("sync {}: {note}", sync.name))));
            match outcome {
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                outcome => outcomes
                    .extend(outcome.err().map(|error| Err(error.within(format!("sync {}", sync.name))))),
            }
        }
        Ok(outcomes)
    }

    /// Brings one sync up to date, whatever its schedule, and returns what was done.
    pub fn refresh(&mut self, session: &dyn Host, sync: ObjectId) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        self.0.remove(&sync).unwrap_or_default().catch_up(session, sync, &mut notes).map(|()| notes)
    }
}
