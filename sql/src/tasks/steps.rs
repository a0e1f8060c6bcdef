//! Claims a step that is ready, and ends an attempt.

use lakebed_catalog::EntityId;
use lakebed_catalog::jobs::{self, Failure, Lease, RunRecord, RunTrigger, Step, StepStatus};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{Snapshot, Transaction};
use lakebed_txlog::{Activity, Language, TaskDefinition};

/// An attempt whose runner has given no sign of life for so long is taken over.
pub const LEASE_MICROS: i64 = 15_000_000;
/// A step is left so long for a runner that suits it better.
const HANDOVER_MICROS: i64 = 5_000_000;
/// A step fails once so many of its runners have died, as it may be what kills them.
const MAX_LOST_ATTEMPTS: u32 = 5;
const FIRST_RETRY_MICROS: i64 = 1_000_000;
const MAX_RETRY_MICROS: i64 = 300_000_000;
const UPSTREAM_FAILURE: &str = "a task before it has failed";

/// A process that looks for steps.
#[derive(Clone, Copy)]
pub struct Claimant {
    /// Whether it may run scripts. Otherwise it takes one only to record that nobody has.
    pub runs_scripts: bool,
    /// Whether it is a scheduler, which leaves the statements of EXECUTE TASK to the session that waits for them.
    pub is_scheduler: bool,
}

/// When the runner of `step` will count as dead.
pub(crate) fn lease_end(step: &Step, lease: Option<&Lease>) -> i64 {
    let renewed = lease.filter(|lease| lease.run == step.run.id && lease.attempt == step.attempt);
    renewed.map_or(step.since_micros, |lease| lease.renewed_micros).saturating_add(LEASE_MICROS)
}

impl Claimant {
    /// When it may claim `step`, unless that has ended or waits for one of `earlier`, the steps of the tasks before it.
    pub fn due_micros(
        self,
        task: &TaskDefinition,
        step: &Step,
        lease: Option<&Lease>,
        earlier: &[&Step],
    ) -> Option<i64> {
        let is_for_another = match task.language {
            Language::Sql => self.is_scheduler && step.run.trigger != RunTrigger::Schedule,
            Language::Python | Language::Shell => !self.runs_scripts,
        };
        let ready_micros = match step.status {
            StepStatus::Running => lease_end(step, lease),
            StepStatus::Waiting if step.failures > 0 => step
                .since_micros
                .saturating_add((FIRST_RETRY_MICROS << (step.failures - 1).min(16)).min(MAX_RETRY_MICROS)),
            StepStatus::Waiting if earlier.iter().any(|earlier| earlier.status.is_open()) => return None,
            StepStatus::Waiting
                if is_for_another && earlier.iter().all(|own| own.status == StepStatus::Succeeded) =>
            {
                earlier.iter().map(|earlier| earlier.since_micros).fold(step.since_micros, i64::max)
            }
            // No clock, however wrong, holds up such a step.
            StepStatus::Waiting => return Some(i64::MIN),
            _ => return None,
        };
        Some(ready_micros.saturating_add(if is_for_another { HANDOVER_MICROS } else { 0 }))
    }
}

/// How an attempt, or a step without one, has ended.
#[derive(Clone)]
pub(crate) struct Ending {
    pub status: StepStatus,
    pub rows: u64,
    pub error: Option<String>,
    pub log: String,
}

impl Ending {
    pub fn succeeded(rows: u64, log: String) -> Self {
        Self { status: StepStatus::Succeeded, rows, error: None, log }
    }

    pub fn skipped(why: &str) -> Self {
        Self { status: StepStatus::Skipped, ..Self::succeeded(0, why.to_owned()) }
    }

    pub fn failed(error: &Error, log: String) -> Self {
        let status =
            if error.kind() == ErrorKind::Cancelled { StepStatus::Cancelled } else { StepStatus::Failed };
        Self { status, rows: 0, error: Some(error.to_string()), log }
    }

    /// Its row of the history. `user` owns the task.
    pub fn record(&self, step: &Step, user: &Option<EntityId>, end_micros: i64) -> RunRecord {
        let is_attempt = step.status == StepStatus::Running;
        RunRecord {
            task: step.task,
            user: user.clone(),
            run: step.run.clone(),
            status: self.status,
            attempt: if is_attempt { step.attempt } else { 0 },
            start_micros: if is_attempt { step.since_micros } else { end_micros },
            end_micros: Some(end_micros),
            rows: self.rows,
            error: self.error.clone(),
            log: self.log.clone(),
        }
    }
}

/// Whether the last failure of `step` was that of an earlier task, and none of those is failing any longer.
fn is_mended_upstream(snapshot: &Snapshot, step: &Step) -> Result<bool> {
    let is_inherited = step.failure.as_ref().is_some_and(|failure| failure.message == UPSTREAM_FAILURE);
    match snapshot.log().object(step.task).and_then(|object| object.as_task()) {
        Some(task) if is_inherited => {
            Ok(jobs::get_each::<Step>(snapshot, &task.after)?.values().all(|own| own.failure.is_none()))
        }
        _ => Ok(false),
    }
}

/// Ends the attempt `step`, or the step itself if it was waiting, and returns the step afterwards. A failed attempt is
/// followed by another if there have been at most `retries`. It returns `None` if the step is no longer as it was.
pub(crate) fn end(
    transaction: &mut Transaction,
    step: &Step,
    (user, retries): (&Option<EntityId>, u32),
    ending: &Ending,
    now_micros: i64,
) -> Result<Option<Step>> {
    if jobs::get::<Step>(transaction.snapshot(), step.task)?.as_ref() != Some(step) {
        return Ok(None);
    }
    let mut ended = Step { status: ending.status, since_micros: now_micros, ..step.clone() };
    ended.failures += u32::from(ending.status == StepStatus::Failed);
    match &ending.error {
        _ if ending.status == StepStatus::Failed && ended.failures <= retries => {
            ended.status = StepStatus::Waiting
        }
        Some(message) => ended.failure = Some(Failure { message: message.clone(), user: user.clone() }),
        None if ending.status == StepStatus::Succeeded => ended.failure = None,
        None if is_mended_upstream(transaction.snapshot(), step)? => ended.failure = None,
        None => {}
    }
    jobs::put(transaction, std::slice::from_ref(&ended))?;
    jobs::record_runs(transaction, &[ending.record(step, user, now_micros.max(step.since_micros))])?;
    Ok(Some(ended))
}

/// What a claim has come to.
pub(crate) enum Claim {
    /// The step is not ready, or another runner has it.
    Nothing,
    /// The step has ended without an attempt.
    Ended(Step, Ending),
    /// The caller is to make this attempt.
    Started(Step),
}

/// Why a step that is ready does not run, if it does not. `earlier` has the steps of the tasks before it.
fn obstacle(task: &TaskDefinition, step: &Step, earlier: &[&Step]) -> Option<Ending> {
    let is_switched_on = match task.settings.activity {
        Activity::Resumed(_) => true,
        Activity::New => step.is_forced,
        Activity::Suspended => step.is_named,
    };
    let has_all_it_needs = earlier.len() == task.after.len()
        && earlier.iter().all(|earlier| earlier.status == StepStatus::Succeeded);
    if !is_switched_on {
        Some(Ending::skipped("it is suspended"))
    } else if step.is_named || has_all_it_needs {
        None
    } else if earlier.iter().any(|earlier| earlier.status.is_failure()) {
        let error = Some(UPSTREAM_FAILURE.to_owned());
        Some(Ending { status: StepStatus::UpstreamFailed, rows: 0, error, log: String::new() })
    } else {
        Some(Ending::skipped("a task before it has not run"))
    }
}

/// Starts the next attempt of `step`, if that is due. `user` owns its task.
pub(crate) fn claim(
    transaction: &mut Transaction,
    claimant: Claimant,
    (task, step): (&TaskDefinition, Step),
    user: &Option<EntityId>,
    now_micros: i64,
) -> Result<Claim> {
    let lease = jobs::get::<Lease>(transaction.snapshot(), step.task)?;
    let earlier = jobs::get_each::<Step>(transaction.snapshot(), &task.after)?;
    let earlier = Vec::from_iter(earlier.values());
    if claimant.due_micros(task, &step, lease.as_ref(), &earlier).is_none_or(|due| due > now_micros) {
        return Ok(Claim::Nothing);
    }
    let lost = (step.status == StepStatus::Running)
        .then(|| Ending::failed(&Error::invalid("its runner has stopped answering"), String::new()));
    let is_given_up = lost.is_some() && step.attempt - step.failures.min(step.attempt) >= MAX_LOST_ATTEMPTS;
    if let Some(ending) = if is_given_up { lost.clone() } else { obstacle(task, &step, &earlier) } {
        let ended = end(transaction, &step, (user, 0), &ending, now_micros)?;
        return Ok(ended.map_or(Claim::Nothing, |ended| Claim::Ended(ended, ending)));
    }
    jobs::record_runs(transaction, &Vec::from_iter(lost.map(|lost| lost.record(&step, user, now_micros))))?;
    let attempt = step.attempt.saturating_add(1);
    let started = Step { status: StepStatus::Running, since_micros: now_micros, attempt, ..step };
    jobs::put(transaction, std::slice::from_ref(&started)).map(|()| Claim::Started(started))
}
