//! The interface to transactions and what goes into them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use lakebed_format::key::KeyRun;
use lakebed_format::{Field, FieldId, Filter, Predicate, Result};
use lakebed_iceberg::read::Difference;
use lakebed_txlog::{Action, FileEntry, Kind, Object, ObjectId, Origin, Touch};

use super::{Comparison, NewRows, Partitions, RowSet};
use crate::{Alteration, Lake, Name, Snapshot, Table, TableOptions, TableWriter, Transaction, WrittenFiles};

interface! {
    /// Changes to objects of any kind, to rows by their addresses, and to files.
    EngineTransaction for Transaction {
        /// Takes the steps that `comparison` has found, which must be of all objects and of the version at which the
        /// transaction began. It fails if they have conflicts.
        fn merge_branch(self: &mut Self, comparison: &Comparison) -> Result<()>;

        /// Creates a table whose id has been given out already.
        fn create_table_with_id(
            self: &mut Self,
            name: Name,
            options: TableOptions,
            id: ObjectId,
        ) -> Result<Table>;

        /// The same for a table that may have no name. `before` is as this transaction sees it.
        fn alter(self: &mut Self, before: &Table, alteration: Alteration) -> Result<Table>;

        /// An object that is yet to be created, `levels` deep in the catalog.
        fn new_object(self: &Self, name: &Name, levels: usize, kind: Kind) -> Result<Object>;

        /// A table that is yet to be created.
        fn new_table(self: &Self, name: &Name, options: TableOptions) -> Result<Object>;

        /// Adds an object of any kind to the catalog.
        fn create_object(self: &mut Self, object: Object) -> Result<()>;

        /// Renames or moves an object of any kind.
        fn rename(self: &mut Self, object: &Object, new_name: &Name) -> Result<()>;

        /// Returns the paths of the engine's files that the table does not need.
        fn import(
            self: &mut Self,
            table: &Table,
            difference: Difference,
            origin: Option<Origin>,
        ) -> Result<Vec<String>>;

        /// Says that the caller holds the turn of this transaction's tables, so the commit need not wait for it.
        fn use_turn(self: &mut Self);

        /// The lake with the changes made so far.
        fn snapshot(self: &Self) -> &Snapshot;

        /// The lake as it was when the transaction began.
        fn base(self: &Self) -> &Snapshot;

        /// Its changes to the catalog so far, in order.
        fn actions(self: &Self) -> &[Action];

        /// How many changes to the rows of tables it has made so far.
        fn step_count(self: &Self) -> usize;

        /// The present, or at least a time after every commit that it sees.
        fn time_micros(self: &Self) -> i64;

        /// Makes the commit fail with a conflict if another transaction has changed the table in any
        /// way since this one began.
        fn require_unchanged(self: &mut Self, name: impl Into<Name>) -> Result<()>;

        /// Runs `work`, which may change derived tables.
        fn refreshing<T>(self: &mut Self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T>;

        /// The partitions that it writes, and their tables.
        fn touches(self: &Self) -> impl Iterator<Item = (ObjectId, &Touch)>;

        /// Goes on with the resources of `lake`, which is the same lake.
        fn work_with(self: &mut Self, lake: &Lake);

        /// Names the transaction in the history. Otherwise its first step does.
        fn set_operation(self: &mut Self, operation: &str);

        /// Runs `work`, and takes its steps back if it fails.
        fn atomically<T>(self: &mut Self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T>;

        /// How far it has come.
        fn savepoint(self: &Self) -> super::Savepoint;

        /// Takes back the steps since `savepoint`, which is one of its own.
        fn roll_back_to(self: &mut Self, savepoint: &super::Savepoint);

        /// Adds steps that write no rows.
        fn push(self: &mut Self, operation: &str, actions: Vec<Action>) -> Result<()>;

        /// Notes for the merge of a branch that the rows which it has added to `table` are meant to replace others.
        fn mark_replacement(self: &mut Self, table: &Table) -> Result<()>;

        /// An overwrite of the partitions that a statement has `named`, or else of those that it writes.
        fn overwrite_within(
            self: &mut Self,
            table: &Table,
            files: WrittenFiles,
            named: Option<Partitions>,
        ) -> Result<u64>;

        /// Deletes the rows of `partitions`, and returns their number. They leave no tombstones.
        fn drop_partitions(
            self: &mut Self,
            operation: &str,
            table: &Table,
            partitions: &Partitions,
        ) -> Result<u64>;

        /// Refuses a name that no tag may have.
        fn check_tag_name(tag: &str) -> Result<()>;

        /// Deletes the rows of `table` that pass `filter`, and returns their number.
        fn delete_from(self: &mut Self, table: &Table, filter: Filter) -> Result<u64>;

        /// A writer whose rows travel inside the commit record if they are few. With `has_row_ids`,
        /// batches have a last column from [`kept_ids`](Self::kept_ids).
        fn small_writer(self: &Self, table: &Table, has_row_ids: bool) -> Result<TableWriter>;

        /// `ids` without those of the transaction's own rows, which are not settled until it commits.
        fn kept_ids(self: &Self, table: &Table, ids: &ArrayRef) -> Result<ArrayRef>;

        /// Adds files, whose keys are checked as `rows` says.
        fn add_rows(self: &mut Self, operation: &str, files: WrittenFiles, rows: NewRows) -> Result<()>;

        /// Takes `rows` out of the table, and leaves no tombstones.
        fn remove_set(self: &mut Self, operation: &str, table: &Table, rows: &RowSet) -> Result<()>;

        /// Takes out the rows that have passed their TTL, and returns their number. Their keys stay free.
        fn remove_expired(self: &mut Self, table: &Table) -> Result<u64>;

        /// Deletes `rows`, and returns their number. With a sequence column, each leaves a tombstone.
        fn delete_set(self: &mut Self, operation: &str, table: &Table, rows: &RowSet) -> Result<u64>;

        /// Deletes the files of which `predicate` accepts every row, and returns the number of rows.
        fn delete_covered(self: &mut Self, table: &Table, predicate: &Predicate) -> Result<u64>;

        /// Deletes all rows and tombstones, and returns the number of rows.
        fn truncate(self: &mut Self, table: &Table) -> Result<u64>;

        /// Notes that it inserts rows because a join, other than by key, found none like them.
        fn mark_merge(self: &mut Self, table: &Table) -> Result<()>;

        /// Moves the rows of `entries` to new files.
        fn rewrite(
            self: &mut Self,
            operation: &str,
            table: &Table,
            entries: Vec<Arc<FileEntry>>,
        ) -> Result<()>;

        /// Replaces `entries` by `files`, which a [`Rewriter`] has made of them.
        fn replace_files(
            self: &mut Self,
            operation: &str,
            table: &Table,
            entries: &[Arc<FileEntry>],
            files: Vec<WrittenFiles>,
        ) -> Result<()>;

        /// Replaces `runs` of the index by one without the entries that no longer count.
        fn merge_runs(self: &mut Self, operation: &str, table: &Table, runs: &[Arc<KeyRun>]) -> Result<()>;

        /// Builds the index anew from the files, and reads none of its runs.
        fn rebuild_index(self: &mut Self, operation: &str, table: &Table) -> Result<()>;

        /// Notes that what it deletes from `table` has expired, and is no write to its partitions.
        fn mark_expiry(self: &mut Self, table: &Table) -> Result<()>;

        /// Deletes `entries`, provided that their partitions have not been written after `since_micros`.
        /// Returns the number of rows.
        fn remove_idle(
            self: &mut Self,
            table: &Table,
            entries: &[Arc<FileEntry>],
            since_micros: i64,
        ) -> Result<u64>;

        /// Deletes the rows with these primary keys from a table that may have no name, and returns their number.
        fn delete_keys_from(
            self: &mut Self,
            table: &Table,
            keys: impl Iterator<Item = Result<RecordBatch>>,
        ) -> Result<u64>;

        /// An upsert whose columns `kept` hold only the values for new keys.
        fn upsert_keeping(
            self: &mut Self,
            table: &Table,
            batches: impl Iterator<Item = Result<RecordBatch>>,
            kept: &[FieldId],
        ) -> Result<u64>;
    }
}

interface! {
    /// Alterations that SQL and the Iceberg catalog make.
    EngineAlteration for Alteration {
        /// Changes what no stored value depends on: a comment, a default for writers, or whether NULL is taken.
        fn describe_column(
            path: impl Into<Name>,
            change: impl Fn(&mut Field) + Send + Sync + 'static,
        ) -> Self;

        /// Adds a constraint, after the table's rows have been found to meet it.
        fn add_check(check: lakebed_format::Check) -> Self;

        /// Makes the columns these, which have ids: any number of additions, drops, renames and widenings.
        fn set_columns(fields: Vec<Field>) -> Self;
    }
}

interface! {
    /// Files that compaction has written.
    EngineFiles for WrittenFiles {
        /// How many they are, and their bytes.
        fn size(self: &Self) -> (u64, u64);

        /// Notes that the files of a rewrite are one clustering.
        fn set_clustering(self: &mut Self, clustering: &str);

        /// The same files for one attempt to commit them. They stay while any handle does.
        fn share(self: &Self) -> Self;
    }
}

interface! {
    /// Writing for statements that report their rows.
    EngineWriter for TableWriter {
        /// Adds the rows of `batch`, and returns them with their generated values.
        fn write_returning(self: &mut Self, batch: &RecordBatch) -> Result<RecordBatch>;
    }
}

interface! {
    /// The parts of a new table that only SQL can state.
    EngineTableOptions for crate::TableOptions {
        /// Gives it these constraints.
        fn with_checks(self: Self, checks: Vec<lakebed_format::Check>) -> Self;
    }
}
