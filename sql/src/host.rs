//! What refreshes, pipes, syncs, quality rules and alerts need of the session that runs them.

use lakebed_catalog::Catalog;
use lakebed_compute::Job;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_syntax::VCLUSTER;
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_table::{Lake, Snapshot, Transaction};
use lakebed_txlog::{Object, ObjectId, Touch};

pub(crate) fn touches(transaction: &Transaction) -> Vec<(ObjectId, Touch)> {
    transaction.touches().map(|(table, touch)| (table, touch.clone())).collect()
}

/// The name of the virtual cluster that a derived table or a pipe asks for.
pub(crate) fn cluster_of(object: &Object) -> Option<&String> {
    [VCLUSTER, "virtual_cluster"].into_iter().find_map(|key| object.properties.get(key))
}

/// `planner` with the threads and the memory of `job`.
pub(crate) fn within_job(planner: &Planner, job: &Job) -> Planner {
    let mut planner = planner.clone();
    planner.context.resources = job.resources().clone();
    planner
}

/// Ends the job of a derived table or a pipe. If the job alone was cancelled, that object has failed, and the session
/// goes on with the others.
pub(crate) fn end_stored_job<T>(session: &dyn Host, job: Job, outcome: Result<T>) -> Result<T> {
    job.finish(outcome.as_ref().err());
    outcome.map_err(|error| as_own_failure(session, error))
}

pub(crate) fn as_own_failure(session: &dyn Host, error: Error) -> Error {
    let is_of_job =
        error.kind() == ErrorKind::Cancelled && session.lake().resources().cancellation.check().is_ok();
    if is_of_job { Error::invalid(error.to_string()) } else { error }
}

pub(crate) trait Host {
    /// The lake, working with the session's resources.
    fn lake(&self) -> Lake;

    /// The planner of a statement that reads `snapshot`.
    fn planner(&self, snapshot: Snapshot) -> Result<Planner>;

    /// Notes partitions that a commit has written, so that they are compacted in time.
    fn note_written(&self, partitions: Vec<(ObjectId, Touch)>);

    /// Records the results of quality rules, in a commit of its own.
    fn record_checks(&self, work: &dyn Fn(&mut Transaction) -> Result<()>) -> Result<()>;

    /// Starts the job that runs a derived table or a pipe, unless no virtual cluster is involved.
    fn start_job_of(&self, catalog: &Catalog, object: &Object, verb: &str) -> Result<Option<Job>>;

    /// The planner of a statement within `transaction`, which has just begun.
    fn planner_in(&self, transaction: &Transaction) -> Result<Planner>;
}
