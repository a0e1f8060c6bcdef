//! What a commit did.

use std::time::Duration;

use lakebed_txlog::Committed;

/// What a commit did, over all its tables. See [`Snapshot::commit_metrics`](crate::Snapshot::commit_metrics).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitMetrics {
    /// Newly written data files, those inside the commit record too.
    pub files_added: u64,
    /// Their bytes.
    pub bytes_added: u64,
    /// Their rows.
    pub rows_added: u64,
    /// Data files that went whole.
    pub files_removed: u64,
    /// Rows that were deleted, replaced or moved.
    pub rows_removed: u64,
    /// How often [`Lake::transact`](crate::Lake::transact) started again.
    pub retries: u32,
    /// From the last call of `commit` until it was durable.
    pub duration: Duration,
}

impl CommitMetrics {
    pub(crate) fn of(committed: &Committed, duration: Duration) -> Self {
        let added =
            || committed.writes().flat_map(|write| &write.add_files).filter(|file| !file.is_tombstones());
        let removed =
            || committed.writes().flat_map(|write| &write.remove_files).filter(|file| !file.is_tombstones);
        let deleted =
            committed.writes().flat_map(|write| &write.delete_rows).filter(|rows| !rows.is_tombstones);
        Self {
            files_added: added().count() as u64,
            bytes_added: added().map(|file| file.size_bytes).sum(),
            rows_added: added().map(|file| file.rows).sum(),
            files_removed: removed().count() as u64,
            rows_removed: removed()
                .map(|file| file.rows)
                .chain(deleted.map(|rows| rows.positions.len()))
                .sum(),
            retries: 0,
            duration,
        }
    }
}
