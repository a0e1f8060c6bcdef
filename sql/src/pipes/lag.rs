//! The table function `pipe_lag`: what a pipe has yet to load.

use arrow::array::RecordBatch;
use lakebed_catalog::{Need, Report};
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{CopySource, ObjectKind};

use super::{Pipe, files_set_aside};

/// What is waiting at a pipe's source.
pub(super) struct Backlog {
    pub count: u64,
    pub unit: &'static str,
    /// The time of the oldest file or message of those, if it has one.
    pub oldest_micros: Option<i64>,
}

/// It looks at the source with the rights of the pipe's owner, who alone is told why that has failed.
pub(super) fn pipe_lag(planner: &Planner, name: &[String]) -> Result<RecordBatch> {
    let catalog = &planner.catalog;
    let object = catalog.find(ObjectKind::Pipe, name, Need::Definition)?;
    let backlog = Pipe::open(planner, object).and_then(|pipe| match &pipe.copy.source {
        CopySource::Files(clause) => pipe.waiting_files(clause),
        CopySource::Query(_) => pipe.waiting_messages(),
    });
    let (backlog, set_aside) = backlog
        .and_then(|backlog| Ok((backlog, files_set_aside(planner, object)?.len() as u64)))
        .map_err(|error| Error::new(error.kind(), catalog.recorded_error(object, &error.to_string())))?;
    let age_seconds = |micros: i64| catalog.now_micros.saturating_sub(micros).max(0) as f64 / 1e6;
    Report::of([backlog])
        .number("waiting", |backlog| backlog.count)
        .text("unit", |backlog| backlog.unit.to_owned())
        .double("lag_seconds", |backlog| match backlog.count {
            0 => Some(0.0),
            _ => backlog.oldest_micros.map(age_seconds),
        })
        .number("files_set_aside", |_| set_aside)
        .finish()
}
