//! Runs the steps of one sync, each as a commit, and decides what a failure means.

use std::sync::Arc;
use std::time::Duration;

use lakebed_compute::Job;
use lakebed_format::store::Lock;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_txlog::{Action, Kind, Object, ObjectId, SyncDefinition, SyncMode};

use super::Outcome;
use super::definition::{Settings, definition_of, for_runner, log_of};
use super::follow::Follower;
use super::state::States;
use super::step::Step;
use crate::host::{Host, cluster_of, end_stored_job, touches, within_job};

/// The time between runs, where no SCHEDULE is stated.
const FULL_MICROS: i64 = 3_600_000_000;
const INCREMENTAL_MICROS: i64 = 60_000_000;
const CDC_MICROS: i64 = 200_000;
const MAX_BACKOFF_MICROS: i64 = 30_000_000;
/// So many conflicts in a row are told of. Fewer are the usual cost of DDL at the source, or of another runner.
const QUIET_CONFLICTS: u32 = 8;
const CONFLICT_PAUSE: Duration = Duration::from_millis(100);
/// A call that must bring a sync up to date waits so long for another runner to get on with it.
const MAX_WAIT_MICROS: i64 = 120_000_000;

/// What one process remembers of a sync. None of it is needed to be right.
#[derive(Default)]
pub(super) struct Runner {
    /// The sync and its catalog, as they were after this runner's last step.
    known: Option<(Object, Option<Arc<Object>>)>,
    states: States,
    follower: Option<Follower>,
    /// It spares the runners on one machine from doing the same work, and losing it at the commit.
    lock: Option<Lock>,
    due_micros: i64,
    failures: u32,
}

/// Whether the cause of an error may go away by itself.
fn may_pass(error: &Error) -> bool {
    use ErrorKind::{AlreadyExists, DuplicateKey, Invalid, NotFound, PermissionDenied, Unsupported};
    !matches!(
        error.kind(),
        AlreadyExists | DuplicateKey | Invalid | NotFound | PermissionDenied | Unsupported
    )
}

fn with_definition(sync: &Object, definition: SyncDefinition) -> Object {
    Object { kind: Kind::Sync(Box::new(definition)), ..sync.clone() }
}

fn paused(name: &str, error: &Error) -> Error {
    let way_out = format!(
        "after that, ALTER SYNC {name} RESUME goes on, and ALTER SYNC {name} RESTART copies all tables again"
    );
    Error::new(error.kind(), format!("{error}; {way_out}"))
}

/// Notes why a sync has failed, unless it has changed since the attempt began. It returns whether it did.
fn note_failure(transaction: &mut Transaction, sync: &Object, error: &Error, pauses: bool) -> Result<bool> {
    let is_unchanged = transaction.snapshot().log().object(sync.id).is_some_and(|now| **now == *sync);
    let Some(definition) = definition_of(sync).filter(|_| is_unchanged) else { return Ok(false) };
    let failed = SyncDefinition { is_paused: pauses, error: Some(error.to_string()), ..definition.clone() };
    if failed != *definition {
        transaction.push("SYNC", vec![Action::Alter(with_definition(sync, failed))])?;
    }
    Ok(true)
}

impl Runner {
    /// When it is time for a step. With `is_asked`, only a SCHEDULE can put that off.
    pub fn next_step_micros(&self, sync: &Object, is_asked: bool) -> i64 {
        let Some(definition) = definition_of(sync) else { return i64::MAX };
        let usual_micros = match definition.mode {
            _ if is_asked => 0,
            SyncMode::Full => FULL_MICROS,
            SyncMode::Incremental(_) => INCREMENTAL_MICROS,
            SyncMode::Cdc(_) => 0,
        };
        let progress = &definition.progress;
        let last_micros =
            progress.synced_micros.filter(|_| progress.pending_tables == 0 && self.follower.is_none());
        let scheduled_micros = last_micros
            .map_or(i64::MIN, |last| last.saturating_add(definition.interval_micros.unwrap_or(usual_micros)));
        if is_asked { scheduled_micros } else { scheduled_micros.max(self.due_micros) }
    }

    fn disconnect(&mut self) {
        (self.known, self.follower, self.lock) = (None, None, None);
    }

    /// Frees the slot of a sync that has been dropped, in case this runner has made it since.
    pub fn retire(mut self, session: &dyn Host) {
        let (Some((sync, _)), Some(follower)) = (self.known.take(), self.follower.take()) else { return };
        let mode = |sync: &Object| definition_of(sync).map(|definition| definition.mode.clone());
        let now = session.lake().snapshot().map(|now| now.log().object(sync.id).and_then(|now| mode(now)));
        if now.is_ok_and(|now| now != mode(&sync)) {
            let _ = follower.into_source().release();
        }
    }

    /// Gets ready for a step of `sync`, as `planner` has it.
    fn connect(
        &mut self,
        session: &dyn Host,
        planner: &Planner,
        sync: &Object,
        definition: &SyncDefinition,
    ) -> Result<()> {
        let snapshot = planner.catalog.unguarded();
        let now = (sync.clone(), snapshot.log().object(definition.catalog).cloned());
        if self.known.as_ref() == Some(&now) {
            return Ok(());
        }
        let (lock, failures) = (self.lock.take(), self.failures);
        std::mem::replace(self, Self { lock, failures, ..Self::default() }).retire(session);
        self.states = States::load(snapshot, sync.id)?;
        self.follower = log_of(planner, definition)?.map(Follower::new);
        // This opens the catalog, and with it the secrets that this process may lack.
        super::step::source_of(planner, definition)?.tables(&definition.schema).map(drop)?;
        self.known = Some(now);
        Ok(())
    }

    /// Makes one commit, if there is anything to commit. An error comes with whether it calls for the user.
    fn commit(
        &mut self,
        session: &dyn Host,
        (sync, mut transaction): (&Object, Transaction),
        job: Option<&Job>,
        is_urgent: bool,
    ) -> Result<(Outcome, Vec<String>), (Error, bool)> {
        let passing = |error| (error, false);
        let definition =
            definition_of(sync).ok_or_else(|| passing(Error::internal("an object is no sync")))?;
        job.iter()
            .for_each(|job| transaction.work_with(&session.lake().with_resources(job.resources().clone())));
        let planner = session
            .planner_in(&transaction)
            .and_then(|planner| for_runner(&planner, sync))
            .map_err(passing)?;
        let planner = job.iter().fold(planner, |planner, job| within_job(&planner, job));
        self.connect(session, &planner, sync, definition).map_err(passing)?;
        transaction.set_operation("SYNC");
        let (states, transaction_so_far) = (&mut self.states, &mut transaction);
        let mut step = Step {
            planner,
            object: sync,
            definition: definition.clone(),
            states,
            transaction: transaction_so_far,
            notes: Vec::new(),
        };
        let outcome = Settings::of(&sync.properties).and_then(|settings| match &mut self.follower {
            Some(follower) => follower.step(&mut step, &settings, is_urgent),
            None => step.copy_by_queries(),
        });
        let outcome = outcome.map_err(|error| (error.clone(), !may_pass(&error)))?;
        let Step { definition: mut next, notes, .. } = step;
        next.is_paused = matches!(outcome, Outcome::Blocked(_));
        next.error = match &outcome {
            Outcome::Blocked(obstacle) => Some(paused(&sync.name, obstacle).to_string()),
            // Connecting is not yet the end of a failure.
            Outcome::HasMore if next.progress == definition.progress => next.error,
            _ => None,
        };
        next.progress.pending_tables =
            self.states.all().values().filter(|state| state.phase.is_pending()).count() as u32;
        if next == *definition && !self.states.has_changed() && transaction.step_count() == 0 {
            return Ok((outcome, notes));
        }
        // Each commit alters the sync, so of two runners that began at one version, the second fails.
        next.progress.commits += 1;
        let (position, altered) = (next.progress.position.clone(), with_definition(sync, next));
        self.states.store(&mut transaction, sync.id).map_err(passing)?;
        transaction.push("", vec![Action::Alter(altered.clone())]).map_err(passing)?;
        let written = touches(&transaction);
        transaction.commit().map_err(passing)?;
        session.note_written(written);
        self.known.iter_mut().for_each(|(known, _)| known.clone_from(&altered));
        if self
            .follower
            .as_mut()
            .zip(position)
            .is_some_and(|(follower, position)| follower.acknowledge(&position).is_err())
        {
            self.disconnect();
        }
        Ok((outcome, notes))
    }

    /// A follower looks for work several times a second, which would keep any cluster awake. So only a sync that names
    /// a cluster is a job.
    fn commit_as_job(
        &mut self,
        session: &dyn Host,
        (sync, transaction): (&Object, Transaction),
        is_urgent: bool,
    ) -> Result<(Outcome, Vec<String>), (Error, bool)> {
        let start = |_| session.start_job_of(&session.planner_in(&transaction)?.catalog, sync, "RUN");
        let Some(job) = cluster_of(sync).map(start).transpose().map_err(|error| (error, false))?.flatten()
        else {
            return self.commit(session, (sync, transaction), None, is_urgent);
        };
        match self.commit(session, (sync, transaction), Some(&job), is_urgent) {
            Ok((outcome, notes)) if notes.is_empty() => {
                job.discard();
                Ok((outcome, notes))
            }
            Ok(done) => end_stored_job(session, job, Ok(done)).map_err(|error| (error, false)),
            Err((error, pauses)) => end_stored_job(session, job, Err(error)).map_err(|error| (error, pauses)),
        }
    }

    /// Takes one step, and adds what it has done to `notes`. It returns none if another runner is in the way.
    pub fn step(
        &mut self,
        session: &dyn Host,
        id: ObjectId,
        is_urgent: bool,
        notes: &mut Vec<String>,
    ) -> Result<Option<Outcome>> {
        let lake = session.lake();
        self.lock = self.lock.take().or_else(|| lake.store().try_lock(&format!("sync-{}", id.0)));
        if self.lock.is_none() {
            return Ok(None);
        }
        let transaction = lake.begin()?;
        let sync = transaction.snapshot().log().object(id).cloned();
        let Some((sync, definition)) =
            sync.as_ref().and_then(|sync| Some((sync, definition_of(sync).filter(|own| !own.is_paused)?)))
        else {
            return Ok(Some(Outcome::Done));
        };
        let attempt = self.commit_as_job(session, (sync, transaction), is_urgent);
        let is_standing = self.follower.is_some() && definition.interval_micros.is_none();
        let (error, pauses) = match attempt {
            Ok((Outcome::Blocked(obstacle), _)) => {
                self.disconnect();
                return Err(paused(&sync.name, &obstacle).within("it is paused"));
            }
            Ok((outcome, done)) => {
                notes.extend(done);
                (self.failures, self.due_micros) = (0, 0);
                match outcome {
                    Outcome::Done if is_standing => self.due_micros = lake.now_micros() + CDC_MICROS,
                    Outcome::Done => {
                        self.due_micros = lake.now_micros()
                            + definition
                                .interval_micros
                                .unwrap_or(INCREMENTAL_MICROS)
                                .min(INCREMENTAL_MICROS)
                                / 2;
                        self.disconnect();
                    }
                    _ => {}
                }
                return Ok(Some(outcome));
            }
            Err(failure) => failure,
        };
        let failures = self.failures + 1;
        std::mem::replace(self, Self { failures, ..Self::default() }).retire(session);
        let is_conflict = error.kind() == ErrorKind::Conflict;
        if is_conflict && failures < QUIET_CONFLICTS {
            return Ok(None);
        }
        self.due_micros = lake.now_micros() + (500_000 << failures.min(6)).min(MAX_BACKOFF_MICROS);
        if is_conflict || error.kind() == ErrorKind::Cancelled {
            return Err(error);
        }
        let error = if pauses { paused(&sync.name, &error) } else { error };
        // Where the store fails, so does this.
        match lake.transact(|transaction| note_failure(transaction, sync, &error, pauses)) {
            Ok((false, _)) => Ok(None),
            Ok(_) if pauses => Err(error.within("it is paused")),
            _ => Err(error),
        }
    }

    /// Takes steps until the tables have all that the source had committed at the call, or another runner has got them there.
    pub fn catch_up(&mut self, session: &dyn Host, id: ObjectId, notes: &mut Vec<String>) -> Result<()> {
        let (lake, mut goal, mut last_progress) = (session.lake(), None, None);
        let (start_micros, mut waiting_since) = (lake.now_micros(), lake.now_micros());
        loop {
            let snapshot = lake.snapshot()?;
            let Some((sync, definition)) =
                snapshot.log().object(id).and_then(|sync| Some((sync, definition_of(sync)?)))
            else {
                return Ok(());
            };
            if definition.is_paused {
                let reason = definition
                    .error
                    .clone()
                    .unwrap_or_else(|| format!("ALTER SYNC {} RESUME goes on", sync.name));
                return Err(Error::invalid(reason).within("it is paused"));
            }
            let progress = &definition.progress;
            let is_first = last_progress.is_none();
            if is_first
                && let Ok(Some(mut log)) =
                    log_of(&for_runner(&session.planner(snapshot.clone())?, sync)?, definition)
            {
                goal = log.head().ok();
            }
            if last_progress.replace(progress.commits) != Some(progress.commits) {
                waiting_since = lake.now_micros();
            }
            let is_reached = progress.pending_tables == 0
                && match (goal, &progress.position) {
                    (Some(goal), Some(position)) => {
                        position.offset >= goal && progress.synced_micros.is_some()
                    }
                    _ => progress.synced_micros >= Some(start_micros),
                };
            // The first step looks at the definitions and at the tables of this lake, which may have changed by themselves.
            if is_reached && !is_first {
                return Ok(());
            }
            match self.step(session, id, true, notes)? {
                Some(Outcome::Done) => return Ok(()),
                Some(_) => {}
                None if lake.now_micros() - waiting_since > MAX_WAIT_MICROS => {
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        "another process runs it, and has not caught up yet",
                    ));
                }
                None => {
                    lake.resources().cancellation.check()?;
                    lake.store().environment().sleep(CONFLICT_PAUSE);
                }
            }
        }
    }
}
