//! Refreshes tables after those that they read, all from one snapshot, and each in a commit of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lakebed_catalog::Need;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Lake, Table};
use lakebed_txlog::{Derivation, Object, ObjectId, Outcome, Refresh, Trigger};

use super::refresh::{record, refresh};
use crate::host::{Host, end_stored_job, touches, within_job};

/// How often it starts again because another process has changed one of the tables.
const MAX_ATTEMPTS: u32 = 40;
const MAX_BACKOFF: Duration = Duration::from_millis(100);

/// For each table that was tried: what was done and to how many rows, or why it failed.
type Outcomes = Vec<(ObjectId, Result<(String, u64)>)>;

pub(crate) struct Refresher<'a> {
    session: &'a dyn Host,
    trigger: Trigger,
    outcomes: Outcomes,
    /// The tables that were tried from the present snapshot, as they are afterwards.
    tried: BTreeMap<ObjectId, Result<Table>>,
}

/// The derived tables that the last of `path` reads. Each of `path` reads the next.
fn sources(planner: &Planner, path: &[Arc<Object>]) -> Result<Vec<Arc<Object>>> {
    let Some(last) = path.last() else { return Ok(Vec::new()) };
    let tables = planner.bind_derived(last, &Default::default())?.1.reads.tables;
    if let Some(first) = path.iter().position(|object| tables.contains_key(&object.id)) {
        let names: Vec<&str> =
            path[first..].iter().chain([&path[first]]).map(|object| object.name.as_str()).collect();
        return Err(Error::invalid(format!(
            "there is a cycle, as {}; give one of them another query with CREATE OR REPLACE",
            names.join(" reads ")
        )));
    }
    Ok(tables
        .keys()
        .filter_map(|id| planner.catalog.unguarded().log().object(*id))
        .filter(|object| object.derivation().is_some())
        .cloned()
        .collect())
}

/// Refuses a new table whose query leads back to it.
pub(crate) fn check_acyclic(planner: &Planner, id: ObjectId) -> Result<()> {
    fn visit(planner: &Planner, path: &[Arc<Object>], seen: &mut Vec<ObjectId>) -> Result<()> {
        // A source whose own query no longer runs still has its rows.
        let is_binding = path.len() == 1
            || path.last().is_some_and(|last| planner.bind_derived(last, &Default::default()).is_ok());
        for source in if is_binding { sources(planner, path)? } else { Vec::new() } {
            if !seen.contains(&source.id) {
                seen.push(source.id);
                visit(planner, &[path, &[source]].concat(), seen)?;
            }
        }
        Ok(())
    }
    visit(planner, &Vec::from_iter(planner.catalog.unguarded().log().object(id).cloned()), &mut Vec::new())
}

/// When the next scheduled refresh of a table is due, in microseconds since 1970. One that failed is tried again at once,
/// and then after 1, 3, 7 seconds and so on, up to the interval.
pub fn next_refresh_micros(derivation: &Derivation) -> Option<i64> {
    let pause_micros = match derivation.refresh.outcome {
        Outcome::Failed { attempts, .. } => ((1 << (attempts.clamp(1, 32) - 1)) - 1) * 1_000_000,
        _ => i64::MAX,
    };
    let interval = derivation.interval_micros.filter(|_| !derivation.is_suspended);
    interval.map(|micros| derivation.refresh.start_micros.saturating_add(micros.min(pause_micros)))
}

impl<'a> Refresher<'a> {
    pub fn new(session: &'a dyn Host, trigger: Trigger) -> Self {
        Self { session, trigger, outcomes: Vec::new(), tried: BTreeMap::new() }
    }

    pub fn run(self, tables: &[ObjectId]) -> Result<Outcomes> {
        self.run_for(|object, _| tables.contains(&object.id))
    }

    /// Refreshes all tables that are due, or `only` one of them.
    pub fn run_due(self, only: Option<ObjectId>) -> Result<Outcomes> {
        self.run_for(|object, now_micros| {
            only.is_none_or(|only| only == object.id)
                && object.derivation().and_then(next_refresh_micros).is_some_and(|due| due <= now_micros)
        })
    }

    fn run_for(mut self, is_wanted: impl Fn(&Object, i64) -> bool) -> Result<Outcomes> {
        let (lake, mut attempt) = (self.session.lake(), 0);
        // A refresh follows the log, so it learns of expired rows once they are deleted.
        let before = lake.snapshot()?;
        let expiring = before.tables_with_ttl()?;
        if !expiring.is_empty() && before.log().objects().any(|object| is_wanted(object, lake.now_micros())) {
            expiring.iter().try_for_each(|table| table.delete_expired().map(drop))?;
        }
        loop {
            let planner = self.session.planner(lake.snapshot()?)?;
            let is_left = |object: &&Arc<Object>| {
                is_wanted(object, planner.catalog.now_micros)
                    && self.outcomes.iter().all(|(id, _)| *id != object.id)
            };
            let mut wanted: Vec<_> =
                planner.catalog.unguarded().log().objects().filter(is_left).cloned().collect();
            wanted
                .sort_by_key(|object| object.derivation().map(|derivation| derivation.refresh.start_micros));
            self.tried.clear();
            attempt += 1;
            match wanted.into_iter().try_for_each(|object| self.visit(&planner, &[object])) {
                Err(error) if error.kind() != ErrorKind::Cancelled && attempt < MAX_ATTEMPTS => {
                    lake.store().environment().sleep_up_to(MAX_BACKOFF)
                }
                outcome => return outcome.map(|()| self.outcomes),
            }
        }
    }

    /// Refreshes the last of `path`, and records a failure. It fails itself if it is to start again, or is cancelled.
    fn visit(&mut self, planner: &Planner, path: &[Arc<Object>]) -> Result<()> {
        let Some(object) = path.last().filter(|object| !self.tried.contains_key(&object.id)) else {
            return Ok(());
        };
        let mut ready = sources(planner, path);
        for source in ready
            .clone()
            .into_iter()
            .flatten()
            .filter(|source| source.derivation().is_some_and(|source| !source.is_suspended))
        {
            self.visit(planner, &[path, std::slice::from_ref(&source)].concat())?;
            if let Some(Err(error)) = self.tried.get(&source.id) {
                let reader = planner.catalog.as_owner_of(object)?;
                ready = Err(match reader.allows(&source, Need::Definition) {
                    true => Error::new(error.kind(), format!("it reads {error}")),
                    false => Error::invalid("it reads a table whose own refresh has failed"),
                });
            }
        }
        let (start_micros, described) =
            (self.session.lake().now_micros(), format!("{} {}", object.kind.noun(), object.name));
        let outcome = match ready.and_then(|_| self.commit_as_job(planner, object)) {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Cancelled) => {
                return Err(error);
            }
            Err(error) => {
                // Where the store fails, so does this.
                let _ = self.record_failure(object.id, start_micros, &error);
                Err(error.within(&described))
            }
            done => done,
        };
        let report = |(_, refresh): (Table, Refresh)| {
            let Refresh { rows_inserted, rows_deleted, .. } = refresh;
            let how = match refresh.outcome {
                Outcome::NoData => return (format!("{described} is up to date"), 0),
                Outcome::Full { reason } => format!("in full ({reason})"),
                _ => "incrementally".to_owned(),
            };
            (
                format!("{described} refreshed {how}: {rows_inserted} rows inserted, {rows_deleted} deleted"),
                rows_inserted + rows_deleted,
            )
        };
        self.outcomes.push((object.id, outcome.clone().map(report)));
        self.tried.insert(object.id, outcome.map(|(table, _)| table));
        Ok(())
    }

    fn commit_as_job(&mut self, planner: &Planner, object: &Arc<Object>) -> Result<(Table, Refresh)> {
        let Some(job) = self.session.start_job_of(&planner.catalog, object, "REFRESH")? else {
            return self.commit(planner, self.session.lake(), object);
        };
        let lake = self.session.lake().with_resources(job.resources().clone());
        let outcome = self.commit(&within_job(planner, &job), lake, object);
        outcome.iter().for_each(|(_, refresh)| job.add_rows(refresh.rows_inserted + refresh.rows_deleted));
        end_stored_job(self.session, job, outcome)
    }

    fn commit(&mut self, planner: &Planner, lake: Lake, object: &Arc<Object>) -> Result<(Table, Refresh)> {
        let raced = || {
            Error::new(
                ErrorKind::Conflict,
                format!(
                    "{} {} was changed by another transaction; try again",
                    object.kind.noun(),
                    object.name
                ),
            )
        };
        let mut transaction = lake.begin()?;
        if transaction.base().log().object(object.id) != Some(object) {
            return Err(raced());
        }
        let pinned = self.tried.iter().filter_map(|(id, table)| Some((*id, table.clone().ok()?))).collect();
        let refreshed =
            refresh(planner, &mut transaction, object.id, &pinned, self.trigger).and_then(|refresh| {
                transaction.set_operation("REFRESH");
                let written = touches(&transaction);
                let table = transaction.commit()?.table_with_id(object.id)?.ok_or_else(raced)?;
                self.session.note_written(written);
                Ok((table, refresh))
            });
        match refreshed {
            Err(error)
                if error.kind() == ErrorKind::Expired
                    && lake.log().latest()?.last_vacuum()
                        != planner.catalog.unguarded().log().last_vacuum() =>
            {
                Err(raced())
            }
            outcome => outcome,
        }
    }

    fn record_failure(&self, id: ObjectId, start_micros: i64, error: &Error) -> Result<()> {
        let note = |transaction: &mut lakebed_table::Transaction| {
            let end_micros = transaction.time_micros().max(start_micros);
            record(transaction, id, |derivation| {
                let attempts = if let Outcome::Failed { attempts, .. } = derivation.refresh.outcome {
                    attempts.saturating_add(1)
                } else {
                    1
                };
                let outcome = Outcome::Failed { message: error.to_string(), attempts };
                derivation.refresh = Refresh {
                    start_micros,
                    end_micros,
                    trigger: self.trigger,
                    outcome,
                    ..Refresh::default()
                };
            })
        };
        self.session.lake().transact(note).map(drop)
    }
}
