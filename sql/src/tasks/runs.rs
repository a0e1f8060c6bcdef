//! Starts a run. A graph has one run at a time: a start reads the steps of all its tasks, and so conflicts with any other.

use std::collections::HashMap;

use lakebed_catalog::EntityId;
use lakebed_catalog::jobs::{self, Lease, Run, RunTrigger, Step, StepStatus, Tick};
use lakebed_format::{Error, Result};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_txlog::{Object, ObjectId};

use super::calendar::Calendar;
use super::graph::Graphs;
use super::steps::{Ending, LEASE_MICROS, lease_end};

fn new_run(transaction: &Transaction, scheduled_micros: i64, trigger: RunTrigger) -> Run {
    Run {
        id: transaction.snapshot().lake().store().environment().new_id().to_string(),
        scheduled_micros,
        trigger,
    }
}

/// The step with which `task` waits in `run`. `steps` has its last one.
fn waiting(task: ObjectId, run: &Run, steps: &HashMap<ObjectId, Step>, now_micros: i64) -> Step {
    Step {
        task,
        run: run.clone(),
        status: StepStatus::Waiting,
        since_micros: now_micros,
        attempt: 0,
        failures: 0,
        is_named: false,
        is_forced: false,
        failure: steps.get(&task).and_then(|last| last.failure.clone()),
    }
}

/// What has become of a time of a task's schedule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// No time has come, or another runner has dealt with it.
    NotDue,
    /// A run has started.
    Started,
    /// The time was skipped, since the last run was still going.
    Overlapped,
    /// The last run was held up by a runner that had stopped. The new one starts once that has ended.
    Postponed,
    /// The task's condition is still false.
    Unneeded,
}

/// Starts the run of `task` that its schedule has made due, if there is one. `user` owns the task.
pub(crate) fn start_scheduled(
    transaction: &mut Transaction,
    task: &Object,
    user: &Option<EntityId>,
    now_micros: i64,
) -> Result<Start> {
    let snapshot = transaction.snapshot().clone();
    let calendar = task.job_settings().map(Calendar::of).transpose()?.flatten();
    let dealt_with = jobs::get::<Tick>(&snapshot, task.id)?.map(|tick| tick.micros);
    let Some(due_micros) = calendar.and_then(|calendar| calendar.latest_due(dealt_with, now_micros)) else {
        return Ok(Start::NotDue);
    };
    let members = Graphs::of(&snapshot).downstream(task.id);
    let (steps, run) = (
        jobs::get_each::<Step>(&snapshot, &members)?,
        new_run(transaction, due_micros, RunTrigger::Schedule),
    );
    let start = if steps.values().any(|step| step.status.is_open()) {
        let leases = jobs::get_each::<Lease>(&snapshot, &members)?;
        let mut running = steps.values().filter(|step| step.status == StepStatus::Running);
        let is_alive = |step: &Step| lease_end(step, leases.get(&step.task)) > now_micros;
        // A time that is noticed late is skipped only if the last run is known to have been at work then.
        let was_going = match now_micros - due_micros <= LEASE_MICROS {
            true => running.all(is_alive),
            false => running.any(|step| is_alive(step) && step.since_micros <= due_micros),
        };
        if !was_going {
            return Ok(Start::Postponed);
        }
        let skipped = Ending::skipped("the last run was still going");
        jobs::record_runs(
            transaction,
            &[skipped.record(&waiting(task.id, &run, &steps, now_micros), user, now_micros)],
        )?;
        Start::Overlapped
    } else {
        jobs::put(
            transaction,
            &Vec::from_iter(members.iter().map(|id| waiting(*id, &run, &steps, now_micros))),
        )?;
        Start::Started
    };
    jobs::put(transaction, &[Tick { object: task.id, micros: due_micros }]).map(|()| start)
}

/// A run that EXECUTE TASK asks for.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub task: &'a Object,
    pub trigger: RunTrigger,
    /// The time that it is for, if not the present or that of the run which it repeats.
    pub scheduled_micros: Option<i64>,
    /// The tasks that the caller may operate.
    pub operable: &'a [ObjectId],
}

/// Starts the run, unless the graph's last one is still going.
pub(crate) fn start_manual(
    transaction: &mut Transaction,
    request: Request<'_>,
    now_micros: i64,
) -> Result<Option<Run>> {
    let (Request { task, trigger, .. }, graphs) = (request, Graphs::of(transaction.snapshot()));
    graphs.task(task.id).ok_or_else(|| Error::not_found(format!("task {} was dropped", task.name)))?;
    let steps = jobs::get_each::<Step>(transaction.snapshot(), &graphs.graph(task.id))?;
    if steps.values().any(|step| step.status.is_open()) {
        return Ok(None);
    }
    let (mut members, mut scheduled_micros) =
        (graphs.downstream(task.id), request.scheduled_micros.unwrap_or(now_micros));
    if trigger == RunTrigger::Retry {
        let failed = Vec::from_iter(
            members.iter().filter_map(|id| steps.get(id)).filter(|step| step.status.is_failure()),
        );
        let is_held_up = |step: &Step| step.status == StepStatus::UpstreamFailed;
        let last =
            failed.iter().max_by_key(|step| (!is_held_up(step), step.since_micros)).ok_or_else(|| {
                Error::invalid(format!(
                    "nothing has failed in the last run of task {}; leave out RETRY LAST",
                    task.name
                ))
            })?;
        let is_of_that_time = |step: &Step| step.run.scheduled_micros == last.run.scheduled_micros;
        // A later run of another branch may have met the same failure.
        let after_them = failed.iter().filter(|step| is_of_that_time(step));
        let after_them = Vec::from_iter(after_them.flat_map(|step| graphs.downstream(step.task)));
        members = failed
            .iter()
            .filter(|step| is_of_that_time(step) || (is_held_up(step) && after_them.contains(&step.task)))
            .map(|step| step.task)
            .collect();
        scheduled_micros = last.run.scheduled_micros;
    }
    let run = new_run(transaction, scheduled_micros, trigger);
    let step = |id: &ObjectId| Step {
        // A retry must not pass a check that is still failing.
        is_named: *id == task.id
            && (trigger != RunTrigger::Retry || steps[id].status != StepStatus::UpstreamFailed),
        is_forced: request.operable.contains(id),
        ..waiting(*id, &run, &steps, now_micros)
    };
    jobs::put(transaction, &Vec::from_iter(members.iter().map(step))).map(|()| Some(run.clone()))
}
