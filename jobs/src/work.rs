//! What each kind of job does, and when it wants to run again.

use std::sync::Arc;

use lakebed_compaction::maintain;
use lakebed_format::Result;
use lakebed_sql::Session;
use lakebed_sql::internal::{Calendar, Start, TaskRunner};
use lakebed_table::Lake;
use lakebed_table::engine::EngineLake;
use lakebed_txlog::Object;

use crate::agenda::Job;
use crate::alerts;

const SECOND_MICROS: i64 = 1_000_000;
/// Maintenance reads the whole retained history and lists the folder of every table. So after each time it pauses for so
/// many times as long as it took, and for longer still while the lake gets no commit.
const BUSY_PAUSE_FACTOR: i64 = 20;
const IDLE_PAUSE_FACTOR: i64 = 1000;
const MIN_PAUSE_MICROS: i64 = 2 * SECOND_MICROS;
const MAX_BUSY_PAUSE_MICROS: i64 = 600 * SECOND_MICROS;
/// Each request to a bucket costs money, however quick it is.
const MIN_IDLE_PAUSE_IN_BUCKET_MICROS: i64 = 600 * SECOND_MICROS;
const MAX_IDLE_PAUSE_MICROS: i64 = 86_400 * SECOND_MICROS;

/// What a job has done. Times are in microseconds since 1970.
pub(crate) struct Done {
    /// The lines for the runner's output.
    pub reports: Vec<Result<String>>,
    /// It need not run again before this time, unless its inputs change.
    pub next_micros: i64,
    /// It must not run again before this time, even if they do.
    pub earliest_micros: i64,
}

impl Done {
    pub fn until(next_micros: i64, reports: Vec<Result<String>>) -> Self {
        Self { reports, next_micros, earliest_micros: i64::MIN }
    }
}

fn maintenance(lake: &Lake) -> Done {
    let start_micros = lake.now_micros();
    let outcome = maintain(lake);
    let swept = lake.transact(lakebed_catalog::sweep);
    let end_micros = lake.now_micros();
    let pause =
        |factor: i64, least, most| (end_micros - start_micros).saturating_mul(factor).clamp(least, most);
    let least_idle =
        if lake.store().is_remote() { MIN_IDLE_PAUSE_IN_BUCKET_MICROS } else { MIN_PAUSE_MICROS };
    // A table that cannot be maintained stays so for a while, and the others should not suffer from that.
    let least_busy = if outcome.is_ok() { MIN_PAUSE_MICROS } else { 30 * SECOND_MICROS };
    let report = outcome.map(|report| (!report.is_empty()).then(|| report.to_string())).transpose();
    Done {
        reports: report.into_iter().chain(swept.err().map(Err)).collect(),
        next_micros: end_micros + pause(IDLE_PAUSE_FACTOR, least_idle.max(least_busy), MAX_IDLE_PAUSE_MICROS),
        earliest_micros: end_micros + pause(BUSY_PAUSE_FACTOR, least_busy, MAX_BUSY_PAUSE_MICROS),
    }
}

fn start(tasks: &TaskRunner, task: &Object, lake: &Lake) -> Result<Done> {
    let now_micros = lake.now_micros();
    Ok(match tasks.start_if_due(task.id, lake.resources())? {
        Start::NotDue | Start::Started => Done::until(i64::MIN, Vec::new()),
        Start::Overlapped => Done::until(
            i64::MIN,
            vec![Ok(format!("task {} is skipped: its last run is still going", task.name))],
        ),
        Start::Postponed => Done::until(now_micros + SECOND_MICROS, Vec::new()),
        Start::Unneeded => {
            let calendar = task.job_settings().map(Calendar::of).transpose()?.flatten();
            Done::until(
                calendar.and_then(|calendar| calendar.next_after(now_micros)).unwrap_or(i64::MAX),
                Vec::new(),
            )
        }
    })
}

/// Runs `job`, whose inputs have `objects`. It fails if it could not even record what went wrong.
pub(crate) fn perform(
    job: Job,
    objects: &[Arc<Object>],
    session: &mut Session,
    tasks: &TaskRunner,
) -> Result<Done> {
    // The agenda of the version that such a job commits says when it is due again.
    let recorded = |reports| Done::until(i64::MIN, reports);
    let stepped = |(reports, next_micros)| Done::until(next_micros, reports);
    match job {
        Job::Step(task) => {
            tasks.run_step(task, session.lake().resources()).map(|report| recorded(Vec::from_iter(report)))
        }
        Job::Start(_) => start(tasks, &objects[0], &session.lake()),
        Job::Alert(_) => alerts::tend(session, &objects[0])
            .map(stepped)
            .map_err(|error| error.within(format!("alert {}", objects[0].name))),
        Job::Pipe(pipe) => session.step_pipe(pipe).map(stepped),
        Job::Sync(sync) => session.step_sync(sync).map(stepped),
        Job::Refresh(table) => {
            let reports = session.refresh_if_due(table)?;
            // A failure that could not be recorded leaves the table due.
            let has_failed = reports.iter().any(Result::is_err);
            Ok(Done::until(
                if has_failed { session.lake().now_micros() + SECOND_MICROS } else { i64::MIN },
                reports,
            ))
        }
        Job::Check(_) => {
            session.check_if_due(&Vec::from_iter(objects.iter().map(|rule| rule.id))).map(recorded)
        }
        Job::Maintenance => Ok(maintenance(&session.lake())),
    }
}
