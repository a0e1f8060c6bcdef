//! DataFusion plans each scan of a statement apart. They must still read one version of the lake.

use std::sync::{Arc, Mutex, Weak};

use datafusion::catalog::Session;
use lakebed_format::lock;
use lakebed_table::{Lake, Result, Snapshot};

/// A session, and the nanosecond at which one of its statements began.
pub(crate) type Statement = (String, i64);

pub(crate) fn statement(state: &dyn Session) -> Option<Statement> {
    let start = state.execution_props().query_execution_start_time?.timestamp_nanos_opt()?;
    Some((state.session_id().to_owned(), start))
}

/// The snapshots of the statements that are being planned. A scan holds on to its own until it starts.
#[derive(Debug, Default)]
pub(crate) struct Versions(Mutex<Vec<(Statement, Weak<Snapshot>)>>);

impl Versions {
    /// What the other scans of `statement` read, or else the newest version.
    pub fn snapshot(&self, lake: &Lake, statement: Option<Statement>) -> Result<Arc<Snapshot>> {
        let newest = Arc::new(lake.snapshot()?);
        let Some(statement) = statement else { return Ok(newest) };
        let mut planned = lock(&self.0);
        planned.retain(|(_, snapshot)| snapshot.strong_count() > 0);
        let shared = planned
            .iter()
            .filter(|(other, _)| *other == statement)
            .find_map(|(_, snapshot)| snapshot.upgrade());
        Ok(shared.unwrap_or_else(|| {
            planned.push((statement, Arc::downgrade(&newest)));
            newest
        }))
    }
}
