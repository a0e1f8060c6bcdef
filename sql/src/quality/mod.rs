//! Checks quality rules, and records what it finds.
//!
//! | module | job |
//! |---|---|
//! | `queries` | the SQL of each kind of rule |
//! | `counting` | counts the rows that fail, in as few scans as will do |
//! | `reproduction` | the query that gives the failed rows again |
//! | `pinning` | binds the text of a query to one version of the lake |

mod counting;
mod pinning;
pub(crate) mod queries;
mod reproduction;

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_catalog::Report;
use lakebed_catalog::jobs::{self, Baseline, CheckRecord, CheckStatus, Failure, Tick, Verdict};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{Path, Privileges, duration_text};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Transaction, Version};
use lakebed_txlog::{Object, ObjectId, RuleDefinition, RuleTest, Severity, Threshold};
use sqlparser::ast::TableVersion;

use crate::host::{Host, end_stored_job, within_job};
use crate::output::counted;
use crate::tasks::calendar::Calendar;
use counting::{Count, Subject};

/// The check of one rule.
struct Checked {
    rule: Arc<Object>,
    record: CheckRecord,
    baseline: Option<Baseline>,
    /// Whether it may have seen changes that are not committed, and so says nothing of the lake.
    is_provisional: bool,
}

impl Checked {
    fn failure(&self) -> Option<Failure> {
        self.record.error.clone().map(|message| Failure { message, user: self.record.user.clone() })
    }

    /// Whether it makes CHECK TABLE fail.
    fn is_fatal(&self) -> bool {
        self.record.error.is_some()
            && self.rule.as_rule().is_some_and(|rule| rule.severity == Severity::Error)
    }
}

/// How many rows count as failed, and why the rule fails, if it does.
fn judge(rule: &RuleDefinition, Count { rows, found, .. }: &Count) -> (u64, Option<String>) {
    match &rule.test {
        RuleTest::RowCount([least, most]) => {
            let distance = least.saturating_sub(*rows).max(rows.saturating_sub(*most));
            (
                distance,
                (distance > 0)
                    .then(|| format!("the table has {}, not {least} to {most}", counted(*rows, "row"))),
            )
        }
        RuleTest::Freshness { column, age_micros } if *found == 0 => {
            (*rows, Some(format!("no {column} is within the last {}", duration_text(*age_micros))))
        }
        RuleTest::Freshness { .. } => (0, None),
        test => {
            let is_tolerated = match rule.threshold {
                Threshold::Rows(most) => *found <= most,
                Threshold::PerMillion(most) => {
                    u128::from(*found) * 1_000_000 <= u128::from(*rows) * u128::from(most)
                }
            };
            let why = match test {
                RuleTest::Query(_) => format!("its query gives {}", counted(*found, "row")),
                _ => format!("{found} of {} failed", counted(*rows, "row")),
            };
            (*found, (!is_tolerated).then_some(why))
        }
    }
}

/// Checks `rules`, which are those of `subject` or of a table that is gone.
fn check(planner: &Planner, subject: Option<&Subject>, rules: &[Arc<Object>]) -> Result<Vec<Checked>> {
    let active = Vec::from_iter(
        rules.iter().filter(|rule| rule.job_settings().is_some_and(|own| own.is_active())).cloned(),
    );
    let mut counts =
        subject.map(|subject| counting::count(planner, subject, &active)).transpose()?.unwrap_or_default();
    let mut all = Vec::new();
    for (rule, definition) in rules.iter().filter_map(|rule| Some((rule, rule.as_rule()?))) {
        let mut record = CheckRecord {
            rule: rule.id,
            user: planner.catalog.job_owner(rule)?.identity.user,
            table: subject.map_or(&definition.table.path, |subject| &subject.path).join("."),
            status: CheckStatus::Suspended,
            time_micros: planner.catalog.now_micros,
            version: subject.and_then(|subject| subject.last_change),
            rows_checked: None,
            rows_failed: None,
            rows_scanned: 0,
            failed_rows_query: None,
            error: None,
        };
        let mut baseline = None;
        match counts.remove(&rule.id).unwrap_or_else(|| Err(Error::not_found("its table was dropped"))) {
            _ if !definition.settings.is_active() => {}
            Err(error) => (record.status, record.error) = (CheckStatus::Error, Some(error.to_string())),
            Ok(count) => {
                let (rows_failed, failure) = judge(definition, &count);
                record.status = match (&failure, definition.severity) {
                    (Some(_), Severity::Error) => CheckStatus::Failed,
                    (Some(_), Severity::Warn) => CheckStatus::Warned,
                    (None, _) if count.rows == 0 && !matches!(definition.test, RuleTest::RowCount(_)) => {
                        CheckStatus::NoRows
                    }
                    (None, _) => CheckStatus::Passed,
                };
                (record.rows_checked, record.rows_failed) = (Some(count.rows), Some(rows_failed));
                (record.rows_scanned, record.error, baseline) = (count.scanned, failure, count.baseline);
                // The count stands even if no query can give its rows again.
                record.failed_rows_query = subject.and_then(|subject| {
                    reproduction::failed_rows_query(planner, rule, definition, subject).unwrap_or_default()
                });
            }
        }
        let is_provisional = match counting::reads_other_tables(&definition.test) {
            true => planner.catalog.version() > planner.catalog.committed_version(),
            false => subject.is_some_and(|subject| subject.version.is_none()),
        };
        all.push(Checked { rule: rule.clone(), record, baseline, is_provisional });
    }
    Ok(all)
}

/// Adds `checks` to the history. Those that are of the lake at `version`, and not of its past, become the verdicts.
fn record(transaction: &mut Transaction, checks: &[&Checked], version: Option<Version>) -> Result<()> {
    // A rule may have been dropped or replaced meanwhile, or be one that an open transaction has created.
    let is_current = |check: &&&Checked| {
        let now = transaction.snapshot().log().object(check.rule.id);
        now.is_some_and(|now| now.kind == check.rule.kind) && check.record.status != CheckStatus::Suspended
    };
    let checks = Vec::from_iter(checks.iter().filter(is_current));
    if checks.is_empty() {
        return Ok(());
    }
    let mut last = jobs::get_each::<Verdict>(
        transaction.snapshot(),
        &Vec::from_iter(checks.iter().map(|own| own.rule.id)),
    )?;
    let verdict = |check: &&&Checked| {
        let last = last.remove(&check.rule.id);
        let version = version.filter(|version| {
            !check.is_provisional && last.as_ref().is_none_or(|last| last.version <= *version)
        })?;
        Some(Verdict {
            rule: check.rule.id,
            version,
            time_micros: check.record.time_micros,
            status: check.record.status,
            failure: check.failure(),
            baseline: check.baseline.clone().or(last.and_then(|last| last.baseline)),
        })
    };
    jobs::put(transaction, &Vec::from_iter(checks.iter().filter_map(verdict)))?;
    jobs::record_checks(transaction, &Vec::from_iter(checks.iter().map(|check| check.record.clone())))
}

fn rows_of(checks: &[Checked]) -> Result<RecordBatch> {
    Report::of(checks)
        .text("rule", |check| check.rule.name.clone())
        .text("state", |check| check.record.status.word().to_owned())
        .number("rows_checked", |check| check.record.rows_checked)
        .number("rows_failed", |check| check.record.rows_failed)
        .number("version", |check| check.record.version.map(|version| version.0))
        .finish()
}

/// The columns of CHECK TABLE.
pub(crate) fn no_checks() -> Result<RecordBatch> {
    rows_of(&[])
}

/// Runs CHECK TABLE. Its results are committed apart from an open transaction, so a rollback keeps them.
pub(crate) fn check_table(
    session: &dyn Host,
    planner: &Planner,
    name: &Path,
    as_of: Option<&TableVersion>,
) -> Result<RecordBatch> {
    if planner.is_temporary(name) || planner.temporaries.frame(name).is_some() {
        return Err(Error::unsupported("CHECK TABLE of a temporary table"));
    }
    let table = planner.catalog.own_table(name, Privileges::SELECT)?;
    let past = as_of.map(|as_of| planner.table_as_of(&table.name(), Some(as_of))).transpose()?;
    let rules = planner.catalog.rules_of(table.object());
    if rules.is_empty() {
        tracing::warn!("table {} has no quality rule, so nothing was checked", table.object().name);
        return no_checks();
    }
    let checks = check(planner, Some(&Subject::new(&planner.catalog, &table, past)?), &rules)?;
    let version = as_of.is_none().then(|| planner.catalog.committed_version());
    // The history and the alerts are about the trunk's rows.
    let is_on_trunk = planner.catalog.branch_id().is_none();
    let recorded = is_on_trunk.then(|| {
        session.record_checks(&|transaction| record(transaction, &Vec::from_iter(&checks), version))
    });
    // Whoever can only read the lake's storage still gets the answer.
    if let Some(Err(error)) = recorded {
        tracing::warn!(%error, "the results of CHECK TABLE were not recorded");
    }
    let explained = |check: &Checked| {
        let failure = check.failure()?;
        // A count tells no more than the rows of CHECK TABLE do.
        let why = if check.record.status == CheckStatus::Error {
            planner.catalog.failure_text(&failure)
        } else {
            failure.message
        };
        Some(format!("{} ({why})", check.rule.name))
    };
    match Vec::from_iter(checks.iter().filter(|check| check.is_fatal()).filter_map(explained)) {
        failed if failed.is_empty() => rows_of(&checks),
        failed => Err(Error::invalid(format!(
            "table {} fails {}: {}{}",
            table.object().name,
            counted(failed.len() as u64, "quality rule"),
            failed.join(", "),
            if is_on_trunk { "; system.tasks.quality has the details" } else { "" }
        ))),
    }
}

/// Checks those of `rules` whose schedules say so, and says what came of each. They are of one table and one cluster.
pub(crate) fn check_due(session: &dyn Host, rules: &[ObjectId]) -> Result<Vec<Result<String>>> {
    let planner = session.planner(session.lake().snapshot()?)?;
    let (snapshot, ticks) = (planner.catalog.unguarded(), planner.catalog.job_states::<Tick>()?);
    let (mut due, mut times) = (Vec::<Arc<Object>>::new(), Vec::new());
    let table_of = |rule: &Object| jobs::checked_table(snapshot, rule).map(|table| table.id);
    for rule in rules.iter().filter_map(|id| snapshot.log().object(*id)) {
        let calendar = rule.job_settings().map(Calendar::of).transpose()?.flatten();
        let dealt_with = ticks.0.get(&rule.id).map(|tick| tick.micros);
        if let Some(micros) =
            calendar.and_then(|calendar| calendar.latest_due(dealt_with, session.lake().now_micros()))
            && due.first().is_none_or(|first| table_of(first) == table_of(rule))
        {
            due.push(rule.clone());
            times.push(Tick { object: rule.id, micros });
        }
    }
    let Some(first) = due.first() else { return Ok(Vec::new()) };
    let table = table_of(first).map(|id| snapshot.table_with_id(id)).transpose()?.flatten();
    let subject = table.map(|table| Subject::new(&planner.catalog, &table, None)).transpose()?;
    let checked = session.start_job_of(&planner.catalog, first, "CHECK").and_then(|job| match job {
        Some(job) => {
            let checks = check(&within_job(&planner, &job), subject.as_ref(), &due);
            end_stored_job(session, job, checks)
        }
        None => check(&planner, subject.as_ref(), &due),
    });
    let checks = match checked {
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        // A cluster that was dropped, or that stops the job, must show as the failure of the rules.
        Err(error) => Vec::from_iter(check(&planner, None, &due)?.into_iter().map(|mut check| {
            check.record.error = Some(error.to_string());
            check
        })),
        Ok(checks) => checks,
    };
    session.record_checks(&|transaction| {
        let ticks = jobs::get_each::<Tick>(transaction.snapshot(), rules)?;
        let is_new = |time: &Tick| ticks.get(&time.object).is_none_or(|tick| tick.micros < time.micros);
        let (new, times): (Vec<_>, Vec<_>) =
            checks.iter().zip(times.iter().cloned()).filter(|(_, time)| is_new(time)).unzip();
        jobs::put(transaction, &times)?;
        record(transaction, &new, Some(planner.catalog.version()))
    })?;
    let report = |check: &Checked| match &check.record.error {
        Some(why) if check.is_fatal() => {
            Err(Error::invalid(format!("quality rule {}: {why}", check.rule.name)))
        }
        Some(why) => Ok(format!("quality rule {} warns: {why}", check.rule.name)),
        None if check.record.status == CheckStatus::NoRows => {
            Ok(format!("quality rule {} has no rows to check", check.rule.name))
        }
        None => Ok(format!("quality rule {} has passed", check.rule.name)),
    };
    Ok(checks.iter().map(report).collect())
}
