//! The tables of `system.tasks`: the attempts of tasks, the checks of quality rules, and the messages of alerts. Each
//! row is committed with the change of state that it tells of.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, nullif};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Schema, col};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_table::{Snapshot, Table, TableOptions, Transaction, Version};
use lakebed_txlog::{Action, ObjectId};

use super::{CheckStatus, HOLDER, Run, RunTrigger, Step, StepStatus};
use crate::access::EntityId;
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::report::Report;
use crate::{hidden, state};

const RETENTION: &str = "30 days";
const RUNS: &str = "runs";
const QUALITY: &str = "quality";
const ALERTS: &str = "alerts";
/// These columns may quote rows, so they are shown only to those whose rights gave them.
const PRIVATE_COLUMNS: [&str; 3] = ["error", "log", "message"];

/// One attempt of a task, or a step that has ended without one.
pub struct RunRecord {
    /// The task.
    pub task: ObjectId,
    /// Its owner, unless that is the administrator.
    pub user: Option<EntityId>,
    /// The run that it is a part of.
    pub run: Run,
    /// What came of it.
    pub status: StepStatus,
    /// The number of the attempt, which is 0 if there was none.
    pub attempt: u32,
    /// When it began.
    pub start_micros: i64,
    /// When it ended, unless it is still going.
    pub end_micros: Option<i64>,
    /// The rows that its statements have changed.
    pub rows: u64,
    /// Why it has failed.
    pub error: Option<String>,
    /// What its statements or its script have said, or why it was skipped.
    pub log: String,
}

/// One check of one quality rule.
#[derive(Clone)]
pub struct CheckRecord {
    /// The rule.
    pub rule: ObjectId,
    /// Its owner, unless that is the administrator.
    pub user: Option<EntityId>,
    /// The full name of its table.
    pub table: String,
    /// What came of it.
    pub status: CheckStatus,
    /// When it began.
    pub time_micros: i64,
    /// The version of the table, unless it had changes that were not committed.
    pub version: Option<Version>,
    /// The rows of that version.
    pub rows_checked: Option<u64>,
    /// Those of them that fail the rule.
    pub rows_failed: Option<u64>,
    /// The rows that had to be read, which are fewer if the changes were enough.
    pub rows_scanned: u64,
    /// A query that gives the rows which fail.
    pub failed_rows_query: Option<String>,
    /// Why the rule has failed, or could not run.
    pub error: Option<String>,
}

/// Something that an alert has done.
pub struct AlertRecord {
    /// The alert.
    pub alert: ObjectId,
    /// Its owner, unless that is the administrator.
    pub user: Option<EntityId>,
    /// FIRED, RECOVERED, DELIVERED or DELIVERY_FAILED.
    pub event: &'static str,
    /// When that was.
    pub time_micros: i64,
    /// The text of its message.
    pub message: String,
    /// Why the delivery has failed.
    pub error: Option<String>,
}

/// The columns that all three tables have, around those that `own` adds.
fn to_batch<'a, T>(
    snapshot: &Snapshot,
    records: &'a [T],
    identify: impl Fn(&T) -> (ObjectId, &Option<EntityId>),
    own: impl FnOnce(Report<&'a T>) -> Report<&'a T>,
) -> Result<RecordBatch> {
    let log = snapshot.log();
    let part = |record: &T, level: usize| log.path(log.object(identify(record).0)?).into_iter().nth(level);
    let named = Report::of(records).text("name", |record| part(record, 2));
    own(named)
        .text("schema_name", |record| part(record, 1))
        .text("catalog_name", |record| part(record, 0))
        .text("object_id", |record| identify(record).0.0.to_string())
        .text("user_id", |record| identify(record).1.as_ref().map(|user| user.0.to_string()))
        .finish()
}

fn run_rows(snapshot: &Snapshot, records: &[RunRecord]) -> Result<RecordBatch> {
    let utc: Arc<str> = "UTC".into();
    let word = |trigger| match trigger {
        RunTrigger::Schedule => "SCHEDULE",
        RunTrigger::Manual => "MANUAL",
        RunTrigger::Retry => "RETRY",
        RunTrigger::Backfill => "BACKFILL",
    };
    to_batch(
        snapshot,
        records,
        |record| (record.task, &record.user),
        |report| {
            report
                .text("state", |record| record.status.word().to_owned())
                .instant("scheduled_time", &utc, |record| record.run.scheduled_micros)
                .instant("start_time", &utc, |record| record.start_micros)
                .instant("end_time", &utc, |record| record.end_micros)
                .number("attempt", |record| u64::from(record.attempt))
                .text("trigger", |record| word(record.run.trigger).to_owned())
                .number("row_count", |record| record.rows)
                .text("error", |record| record.error.clone())
                .text("log", |record| Some(record.log.clone()).filter(|log| !log.is_empty()))
                .text("run_id", |record| record.run.id.clone())
        },
    )
}

fn check_rows(snapshot: &Snapshot, records: &[CheckRecord]) -> Result<RecordBatch> {
    to_batch(
        snapshot,
        records,
        |record| (record.rule, &record.user),
        |report| {
            report
                .text("table_name", |record| record.table.clone())
                .text("state", |record| record.status.word().to_owned())
                .instant("time", &"UTC".into(), |record| record.time_micros)
                .number("rows_checked", |record| record.rows_checked)
                .number("rows_failed", |record| record.rows_failed)
                .number("version", |record| record.version.map(|version| version.0))
                .number("rows_scanned", |record| record.rows_scanned)
                .text("failed_rows_query", |record| record.failed_rows_query.clone())
                .text("error", |record| record.error.clone())
        },
    )
}

fn alert_rows(snapshot: &Snapshot, records: &[AlertRecord]) -> Result<RecordBatch> {
    to_batch(
        snapshot,
        records,
        |record| (record.alert, &record.user),
        |report| {
            report
                .text("event", |record| record.event.to_owned())
                .instant("time", &"UTC".into(), |record| record.time_micros)
                .text("message", |record| record.message.clone())
                .text("error", |record| record.error.clone())
        },
    )
}

pub(super) fn create_tables(transaction: &mut Transaction, holder: ObjectId) -> Result<()> {
    let snapshot = transaction.snapshot().clone();
    let tables = [
        (RUNS, "end_time", run_rows(&snapshot, &[])?),
        (QUALITY, "time", check_rows(&snapshot, &[])?),
        (ALERTS, "time", alert_rows(&snapshot, &[])?),
    ];
    for (name, time_column, empty) in tables {
        let options = TableOptions::new(Schema::from_arrow(&empty.schema())?)
            .property("ttl.column", time_column)
            .property("ttl.duration", RETENTION);
        transaction.push("", vec![Action::Create(hidden::new(transaction, holder, name, options)?)])?;
    }
    Ok(())
}

fn table(snapshot: &Snapshot, name: &str) -> Result<Option<Table>> {
    hidden::holder(snapshot, HOLDER).map_or(Ok(None), |holder| hidden::find(snapshot, holder, name))
}

fn append(transaction: &mut Transaction, name: &str, rows: &RecordBatch) -> Result<()> {
    let table = table(transaction.snapshot(), name)?;
    let table =
        table.ok_or_else(|| Error::corrupt(format!("the hidden table {name} of tasks is missing")))?;
    if rows.num_rows() == 0 { Ok(()) } else { hidden::append(transaction, &table, rows) }
}

/// Adds rows to `system.tasks.runs`.
pub fn record_runs(transaction: &mut Transaction, records: &[RunRecord]) -> Result<()> {
    append(transaction, RUNS, &run_rows(transaction.snapshot(), records)?)
}

/// Adds rows to `system.tasks.quality`.
pub fn record_checks(transaction: &mut Transaction, records: &[CheckRecord]) -> Result<()> {
    append(transaction, QUALITY, &check_rows(transaction.snapshot(), records)?)
}

/// Adds rows to `system.tasks.alerts`.
pub fn record_alerts(transaction: &mut Transaction, records: &[AlertRecord]) -> Result<()> {
    append(transaction, ALERTS, &alert_rows(transaction.snapshot(), records)?)
}

/// The last record of each task of a run that has ended, in the order of their ends: the task, the word for its status,
/// and its error or else its log. The steps themselves may be of a later run by now.
pub fn steps_of_run(snapshot: &Snapshot, run: &str) -> Result<Vec<(ObjectId, &'static str, super::Failure)>> {
    use StepStatus::{Cancelled, Failed, Skipped, Succeeded, UpstreamFailed};
    let mut found = Vec::new();
    let scans = table(snapshot, RUNS)?.map(|table| table.scan().filter(col("run_id").eq(run)).read());
    for batch in scans.transpose()?.into_iter().flatten() {
        for row in hidden::rows(&batch?) {
            let words = [Succeeded, Skipped, Failed, Cancelled, UpstreamFailed].map(StepStatus::word);
            let word = words.into_iter().find(|word| *word == row.text("state"));
            let (Some(word), Ok(task)) = (word, row.text("object_id").parse()) else { continue };
            let user = Some(row.text("user_id")).filter(|id| !id.is_empty()).map(|id| EntityId::of(&id));
            let message =
                Some(row.text("error")).filter(|error| !error.is_empty()).unwrap_or(row.text("log"));
            // A record without an attempt of its own ends the step, after all its attempts.
            let order = Some(row.number("attempt")).filter(|attempt| *attempt > 0).unwrap_or(i64::MAX);
            found.push((
                order,
                row.number("end_time"),
                (ObjectId(task), word, super::Failure { message, user }),
            ));
        }
    }
    found.sort_by_key(|(order, ..)| std::cmp::Reverse(*order));
    let mut seen = HashSet::new();
    found.retain(|(.., (task, ..))| seen.insert(*task));
    found.sort_by_key(|(_, end_micros, _)| *end_micros);
    Ok(found.into_iter().map(|(.., step)| step).collect())
}

impl Catalog {
    /// The steps that have not ended, as rows of the history.
    fn open_steps(&self) -> Result<Vec<RunRecord>> {
        let steps = self.job_states::<Step>()?;
        let open = steps.0.values().filter(|step| step.status.is_open());
        let record = |step: &Step| {
            let task =
                self.snapshot.log().object(step.task).filter(|task| self.allows(task, Need::Definition))?;
            Some(RunRecord {
                task: task.id,
                user: self.job_owner(task).ok()?.identity.user,
                run: step.run.clone(),
                status: step.status,
                attempt: step.attempt,
                start_micros: step.since_micros,
                end_micros: None,
                rows: 0,
                error: None,
                log: String::new(),
            })
        };
        Ok(open.filter_map(record).collect())
    }

    /// The table `name` of `system.tasks`: some rows, and then all rows of a table if there is one. A user gets the rows
    /// of the objects whose definitions they may see.
    pub(crate) fn job_history(&self, name: &str) -> Result<(RecordBatch, Option<Table>)> {
        let snapshot = state::unobserved(&self.snapshot);
        let live = match name {
            RUNS => run_rows(&snapshot, &self.open_steps()?),
            QUALITY => check_rows(&snapshot, &[]),
            _ => alert_rows(&snapshot, &[]),
        }?;
        let stored = table(&snapshot, name)?;
        let Some(table) = stored.as_ref().filter(|_| !self.is_unrestricted()) else {
            return Ok((live, stored));
        };
        let objects = self.objects().into_iter();
        let seen =
            objects.filter(|object| object.job_settings().is_some() && self.allows(object, Need::Definition));
        let ids = Vec::from_iter(seen.map(|object| object.id.0.to_string()));
        let (schema, mut batches) = (live.schema(), vec![live]);
        for batch in table.scan().filter(col("object_id").is_in(ids)).read()? {
            let batch = batch?;
            let is_hidden = |row: hidden::Row<'_>| Some(!self.may_read_records_of(&row.text("user_id")));
            let are_hidden = BooleanArray::from_iter(hidden::rows(&batch).map(is_hidden));
            let shown = |(field, column): (&Arc<arrow::datatypes::Field>, &ArrayRef)| {
                let column = convert(column, field.data_type())?;
                Ok(if PRIVATE_COLUMNS.contains(&field.name().as_str()) {
                    nullif(&column, &are_hidden)?
                } else {
                    column
                })
            };
            let columns = schema.fields().iter().zip(batch.columns()).map(shown).collect::<Result<_>>()?;
            batches.push(RecordBatch::try_new(schema.clone(), columns)?);
        }
        Ok((concat_batches(&schema, &batches)?, None))
    }
}
