//! What refreshes and pipes need of the session that runs them.

use lakebed_format::Result;
use lakebed_plan::Planner;
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{Lake, Snapshot, Transaction};
use lakebed_txlog::{ObjectId, Touch};

pub(crate) fn touches(transaction: &Transaction) -> Vec<(ObjectId, Touch)> {
    transaction.touches().map(|(table, touch)| (table, touch.clone())).collect()
}

pub(crate) trait Host {
    /// The lake, working with the session's resources.
    fn lake(&self) -> Lake;

    /// The planner of a statement that reads `snapshot`.
    fn planner(&self, snapshot: Snapshot) -> Result<Planner>;

    /// Notes partitions that a commit has written, so that they are compacted in time.
    fn note_written(&self, partitions: Vec<(ObjectId, Touch)>);

    /// The planner of a statement within `transaction`, which has just begun.
    fn planner_in(&self, transaction: &Transaction) -> Result<Planner>;
}
