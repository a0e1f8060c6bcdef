//! What a branch has done to the rows of one table.

use lakebed_format::Result;

use crate::Table;
use crate::changes::{ChangeKind, Feed};
use crate::rows::{Addresses, RowSet};

/// What a branch has done to the rows of one table, and what a merge does to the trunk's.
#[derive(Default)]
pub struct RowChanges {
    /// The rows of each [`ChangeKind`], in its order. The first two are as they were when the branch started.
    pub(super) by_kind: [RowSet; 4],
    /// Those of them that the trunk has changed in another way.
    pub(super) conflicting: Addresses,
    /// The number of keys or ids that those have.
    pub conflict_count: u64,
    /// The first of those, for people.
    pub(super) examples: Vec<String>,
    /// The trunk's rows that the merge deletes.
    pub(crate) deleted: RowSet,
    /// The trunk's rows that it replaces.
    pub(crate) replaced: RowSet,
    /// The branch's rows that it writes.
    pub(crate) written: RowSet,
    /// Those of them that replace a row, by their addresses.
    pub(crate) successors: Vec<Successor>,
    /// Without a key, the rows that both sides have deleted.
    pub(super) deleted_by_both: RowSet,
}

/// A row of the branch, and the trunk's row whose id it takes.
pub(crate) struct Successor {
    pub address: u64,
    pub trunk_address: u64,
    pub trunk_id: u64,
}

impl RowChanges {
    /// How many rows the branch has changed in this way.
    pub fn count(&self, kind: ChangeKind) -> u64 {
        self.by_kind[kind as usize].count()
    }

    /// Whether the branch has the rows that it started with.
    pub fn is_empty(&self) -> bool {
        self.by_kind.iter().all(|rows| rows.count() == 0)
    }

    /// How many of the trunk's rows the merge inserts, updates and deletes.
    pub fn effects(&self) -> [u64; 3] {
        let updated = self.successors.len() as u64;
        [self.written.count() - updated, updated, self.deleted.count() + self.replaced.count() - updated]
    }

    /// The changes of a table that has all its rows `inserted`, or else all deleted.
    pub(super) fn of_whole(table: &Table, kind: ChangeKind) -> Result<Self> {
        let mut changes = Self::default();
        changes.by_kind[kind as usize] = live_rows(table)?;
        Ok(changes)
    }

    /// The changed rows, under the columns of `table`.
    pub fn into_feed(self, table: Table) -> Feed {
        let kinds =
            [ChangeKind::Delete, ChangeKind::UpdateBefore, ChangeKind::UpdateAfter, ChangeKind::Insert];
        let parts = kinds.into_iter().zip(self.by_kind).flat_map(|(kind, mut rows)| {
            let conflicting = rows.take_all(&self.conflicting);
            [(kind, rows, false), (kind, conflicting, true)]
        });
        Feed::of_branch(table, parts)
    }
}

/// The rows of `table` that have not expired.
pub(super) fn live_rows(table: &Table) -> Result<RowSet> {
    let mut rows = table.rows_of(&table.view().files(|_, _| true)?)?;
    table.take_expired(&mut rows).map(|_| rows)
}
