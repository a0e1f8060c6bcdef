//! EXECUTE TASK, which starts a run and works on it until it has ended. It needs no scheduler, and any that there is
//! finishes the run if this process dies.

use std::collections::BTreeSet;
use std::sync::mpsc::channel;
use std::time::Duration;

use arrow::array::Array;
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_catalog::jobs::{self, Run, RunTrigger, Step, StepStatus};
use lakebed_catalog::{Catalog, Need};
use lakebed_format::calendar::timestamp_text;
use lakebed_format::convert::{convert, native_values};
use lakebed_format::{Error, ErrorKind, Result, contain_panic};
use lakebed_plan::Planner;
use lakebed_syntax::{Execution, ObjectKind, Path, Privileges};
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_txlog::{Object, ObjectId};
use sqlparser::ast::Expr;

use super::Session;
use super::task_runner::TaskRunner;
use crate::output::{Output, counted};
use crate::tasks::calendar::times_between;
use crate::tasks::graph::Graphs;
use crate::tasks::runs::{Request, start_manual};

const MAX_BACKFILL_RUNS: usize = 10_000;
const MAX_PARALLEL_STEPS: usize = 16;
/// How long it waits before it looks at the steps again, in a folder and in a bucket.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

fn instant(planner: &Planner, time: &Expr) -> Result<i64> {
    let value = planner.constant(time)?;
    if value.data_type().is_numeric() || value.logical_null_count() > 0 {
        return Err(Error::invalid(format!(
            "a backfill goes from one date or timestamp to another, and {time} is none"
        )));
    }
    let instant =
        convert(&value, &DataType::Timestamp(TimeUnit::Microsecond, Some(planner.time_zone.clone())))?;
    Ok(native_values::<i64>(&instant)[0])
}

fn backfill_times(
    planner: &Planner,
    graphs: &Graphs,
    task: &Object,
    [first, last]: &[Expr; 2],
) -> Result<Vec<i64>> {
    let settings = graphs.roots(task.id).first().and_then(|root| root.job_settings());
    let (schedule, time_zone) =
        settings.and_then(|own| Some((own.schedule.as_ref()?, &own.time_zone))).ok_or_else(|| {
            Error::invalid(format!(
                "a backfill follows a SCHEDULE, and the graph of task {} has none",
                task.name
            ))
        })?;
    let range = [instant(planner, first)?, instant(planner, last)?];
    let times = Vec::from_iter(times_between(schedule, time_zone, range)?.take(MAX_BACKFILL_RUNS + 1));
    match times.len() {
        0 => Err(Error::invalid(format!("the schedule has no time from {first} to {last}"))),
        1..=MAX_BACKFILL_RUNS => Ok(times),
        _ => {
            Err(Error::invalid(format!("a backfill may have {MAX_BACKFILL_RUNS} runs; take a shorter range")))
        }
    }
}

/// How many steps have succeeded, and how many were skipped.
#[derive(Default)]
struct Tally {
    succeeded: u64,
    skipped: u64,
}

impl Tally {
    /// Counts the steps of `run`, and fails with what the principal may know of the first that has failed.
    fn add(&mut self, catalog: &Catalog, run: &Run) -> Result<()> {
        let mut steps = jobs::steps_of_run(catalog.unguarded(), &run.id)?;
        if steps.is_empty() {
            return Err(Error::not_found("the task was dropped before its run had ended"));
        }
        steps.sort_by_key(|(_, word, _)| *word == StepStatus::UpstreamFailed.word());
        for (task, word, failure) in steps {
            let task =
                catalog.unguarded().log().object(task).filter(|task| catalog.allows(task, Need::Sight));
            let described = task.map_or("a later task".to_owned(), |task| format!("task {}", task.name));
            match word {
                _ if word == StepStatus::Succeeded.word() => self.succeeded += 1,
                _ if word == StepStatus::Skipped.word() => self.skipped += 1,
                _ => {
                    return Err(Error::invalid(format!(
                        "{described} has failed: {}",
                        catalog.failure_text(&failure)
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Session {
    pub(super) fn execute_task(&self, name: &Path, execution: &Execution) -> Result<Output> {
        if self.is_in_transaction() {
            return Err(Error::invalid("EXECUTE TASK commits by itself; end the transaction first"));
        }
        if self.task.is_some() {
            return Err(Error::invalid("a task cannot run EXECUTE TASK; use AFTER"));
        }
        let planner = self.own_planner()?;
        let task = planner.catalog.find(ObjectKind::Task, name, Privileges::OPERATE)?;
        let graphs = Graphs::of(planner.catalog.unguarded());
        let mut operable = graphs.downstream(task.id);
        operable.retain(|id| {
            graphs.task(*id).is_some_and(|own| planner.catalog.allows(own, Privileges::OPERATE))
        });
        let (trigger, times) = match execution {
            Execution::Once => (RunTrigger::Manual, vec![None]),
            Execution::RetryLast => (RunTrigger::Retry, vec![None]),
            Execution::Backfill(range) => (
                RunTrigger::Backfill,
                backfill_times(&planner, &graphs, task, range)?.into_iter().map(Some).collect(),
            ),
        };
        let mut bookkeeper = self.fork();
        bookkeeper.borrow_threads(&self.resources_with_new_pool(1)?);
        let (runner, mut tally) = (TaskRunner::new(&bookkeeper, false), Tally::default());
        for scheduled_micros in &times {
            let request = Request { task, trigger, scheduled_micros: *scheduled_micros, operable: &operable };
            let outcome = self.drive(&runner, request).and_then(|run| tally.add(&self.catalog()?, &run));
            outcome.map_err(|error| match scheduled_micros {
                Some(micros) => error.within(format!(
                    "the backfill has stopped at {} UTC",
                    timestamp_text(*micros, 1_000_000)
                )),
                None => error,
            })?;
        }
        let runs = if trigger == RunTrigger::Backfill {
            format!(" in {}", counted(times.len() as u64, "run"))
        } else {
            String::new()
        };
        let skipped = if tally.skipped > 0 { format!(", {} skipped", tally.skipped) } else { String::new() };
        Ok(Output::done(format!("{} succeeded{skipped}{runs}", counted(tally.succeeded, "task"))))
    }

    /// Starts the run once the graph's last one has ended, and works on the steps of both until it has ended too.
    fn drive(&self, runner: &TaskRunner, request: Request<'_>) -> Result<Run> {
        let (pause, (ended, ends)) = (PAUSES[usize::from(self.lake.store().is_remote())], channel());
        let (mut run, mut graph) = (None::<Run>, Vec::new());
        std::thread::scope(|scope| {
            let mut running = BTreeSet::<ObjectId>::new();
            let mut advance = || -> Result<Option<Run>> {
                self.monitor.cancellation.check()?;
                self.interrupt.iter().try_for_each(|interrupt| interrupt())?;
                if run.is_none() {
                    run = runner.transact(|_, transaction, now_micros| {
                        start_manual(transaction, request, now_micros)
                    })?;
                }
                let catalog = runner.session.catalog()?;
                graph = Graphs::of(catalog.unguarded()).graph(request.task.id);
                let is_open = |step: &Step| step.status.is_open() && Some(&step.run) == run.as_ref();
                if run.is_some()
                    && running.is_empty()
                    && !catalog.job_states::<Step>()?.0.values().any(is_open)
                {
                    return Ok(run.clone());
                }
                let steps = catalog.job_states::<Step>()?;
                for (task, due_micros) in runner.due_steps(&catalog)? {
                    let (id, ended) = (task.id, ended.clone());
                    let is_wanted = if run.is_some() {
                        steps.0.get(&id).is_some_and(is_open)
                    } else {
                        graph.contains(&id)
                    };
                    let has_room = running.len() < MAX_PARALLEL_STEPS;
                    if is_wanted && has_room && due_micros <= self.lake.now_micros() && running.insert(id) {
                        let resources = self.resources_with_new_pool(self.settings.resources.threads())?;
                        let work = move || {
                            ended.send((
                                id,
                                contain_panic(ErrorKind::Internal, || runner.run_step(id, &resources)),
                            ))
                        };
                        let thread = std::thread::Builder::new().name("lakebed-task".to_owned());
                        thread
                            .spawn_scoped(scope, work)
                            .map_err(|cause| Error::io("start", "a thread", &cause))?;
                    }
                }
                runner.supervise()?;
                if running.is_empty() {
                    self.lake.store().environment().sleep(pause);
                } else if let Ok((id, outcome)) = ends.recv_timeout(pause) {
                    running.remove(&id);
                    outcome?;
                }
                Ok(None)
            };
            let outcome = std::iter::repeat_with(&mut advance).find_map(Result::transpose);
            let outcome = outcome.unwrap_or_else(|| Err(Error::internal("a run has no end")));
            // Where the store fails, so does this, and the leases end instead.
            outcome.inspect_err(|_| drop(runner.cancel(run.as_ref(), &graph)))
        })
    }
}
