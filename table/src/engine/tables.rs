//! The interface to tables and the reading of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use lakebed_format::{DataFile, Field, Predicate, Resources, Result};
use lakebed_query::LakeFile;
use lakebed_txlog::{FileEntry, Object, TableDefinition, TableView, Touch, Version};

use super::{Addresses, Compiled, ExpiryClock, Feed, Pruned, Read, RowSet, Settings};
use crate::{Batches, ChangesBuilder, Lake, ScanBuilder, ScanPlan, Snapshot, Table};

interface! {
    /// A table's files, rows, changes and expiry.
    EngineTable for Table {
        /// What its writers hold new rows to, as far as that can be told without identities and the `kept` columns.
        fn constraints(self: &Self, kept: &[lakebed_format::FieldId]) -> Result<crate::constraints::Constraints>;

        /// Whether VACUUM has left every change after `version`.
        fn has_changes_after(self: &Self, version: Version) -> Result<bool>;

        /// Whether its rows are known to be those that it had at `version`.
        fn is_unchanged_since(self: &Self, version: Version) -> Result<bool>;

        /// Rows to take from those at `from`, and rows to add, for those that it has now. A row that
        /// came, was moved by a rewrite and went is in both.
        fn difference_since(self: &Self, from: Version) -> Result<[RowSet; 2]>;

        /// The same table, whose rows expire by this clock.
        fn with_expiry_clock(self: Self, expiry_clock: ExpiryClock) -> Self;

        /// Whether rows leave it as time passes.
        fn has_ttl(self: &Self) -> Result<bool>;

        /// Deletes the expired rows of the newest version in a commit of their own, and returns their number.
        fn delete_expired(self: &Self) -> Result<u64>;

        /// This table as the refresh of a derived table saw it at `version`, if that is retained.
        fn as_source_at(self: &Self, version: Version) -> Result<Option<Self>>;

        /// Whether one of its stored rows has expired, or was computed from one that has.
        fn has_expired_rows(self: &Self) -> Result<bool>;

        /// Whether a row that it held at `version` has expired, or was computed from one that has.
        fn had_expired_rows_at(self: &Self, version: Version) -> Result<bool>;

        /// Whether it is a derived table whose stored rows were computed from rows that have expired since.
        fn has_outlived_sources(self: &Self) -> Result<bool>;

        /// Refuses to hand out stored rows that follow from expired ones. Only SQL can compute them anew.
        fn check_sources_are_unexpired(self: &Self) -> Result<()>;

        /// The rows with the keys in `columns`, which have the Arrow forms of the key's. NULL finds none.
        fn rows_with_keys(self: &Self, columns: &[ArrayRef]) -> Result<RowSet>;

        /// Fails unless each row and tombstone has its one entry, there are no others, and an enforced key is unique.
        fn verify_index(self: &Self) -> Result<()>;

        /// The files to read for `predicate`, without their expired rows. Where it names whole keys, the
        /// index picks their rows.
        fn prune(self: &Self, predicate: &Predicate, buckets: Option<&[i64]>) -> Result<Pruned>;

        /// The files to read for `rows`, which the index gave.
        fn prune_to(self: &Self, rows: &RowSet) -> Result<Pruned>;

        /// The files of the partitions in which `predicate` may accept a row.
        fn files_in_partitions(self: &Self, predicate: &Predicate) -> Result<Vec<Arc<FileEntry>>>;

        /// The pieces in which `files` are scanned.
        fn splits(self: &Self, files: &[Arc<LakeFile>]) -> Vec<lakebed_query::Split>;

        /// How many entries of one of its key runs no longer count.
        fn dead_entries(self: &Self, run: &lakebed_format::key::KeyRun) -> Result<u64>;

        /// A tombstone counts only if it is of a later time.
        fn tombstone_horizon(self: &Self) -> i64;

        /// Its files of rows and of tombstones, in the order of their addresses.
        fn all_files(self: &Self) -> Result<Vec<Arc<FileEntry>>>;

        /// The rows at `addresses`, which a scan of this version gave.
        fn rows_at(self: &Self, addresses: &Addresses) -> Result<RowSet>;

        /// The row at `address` as messages show it: by its key, or else its first columns.
        fn row_text(self: &Self, address: u64) -> Result<String>;

        /// The same table in another snapshot.
        fn within(self: &Self, snapshot: &Snapshot) -> Result<Self>;

        /// Its entry in the catalog.
        fn object(self: &Self) -> &Object;

        /// Its schema, partitioning, key and order.
        fn definition(self: &Self) -> &TableDefinition;

        /// The rows that it had at a retained `version`, under its present columns and with no key.
        fn with_rows_of(self: &Self, version: Version) -> Self;

        /// Refuses a change of the rows or the columns of a derived table.
        fn check_not_derived(self: &Self) -> Result<()>;

        /// Copies another program's file into its folder, with its pages as they are, if our writer could have made
        /// them. `fields` are the table's columns as that file knows them.
        fn copy_of_file(
            self: &Self,
            file: &lakebed_format::read::ParquetFile,
            fields: &[lakebed_format::Field],
        ) -> Result<Option<crate::WrittenFiles>>;

        /// The same table, worked on with other threads and memory.
        fn with_resources(self: &Self, resources: Resources) -> Self;

        /// The lake that it is in.
        fn lake(self: &Self) -> &Lake;

        /// Its properties, parsed.
        fn settings(self: &Self) -> &Settings;

        /// Its files and its history in the log.
        fn view(self: &Self) -> &TableView;

        /// Tells the transaction that this table is part of, if any, what is read of it.
        fn note_read(self: &Self, read: impl FnOnce() -> Read);

        /// The partition of `file`, without its bucket.
        fn partition_of(self: &Self, file: &DataFile) -> Result<Touch>;

        /// Those of `partitions` that no write after `since_micros` may have changed, under any partitioning.
        fn idle_partitions(
            self: &Self,
            partitions: BTreeSet<Touch>,
            since_micros: i64,
        ) -> Result<BTreeSet<Touch>>;

        /// Fails unless the partition values, the bounds and the counts of each file hold for all of its rows.
        fn verify_entries(self: &Self) -> Result<()>;
    }
}

interface! {
    /// Scans whose filter is SQL.
    EngineScan for ScanBuilder {
        /// Takes the place of the columns and the filters.
        fn compiled(self: Self, compiled: Compiled) -> Self;
    }
}

interface! {
    /// Statistics of a scan.
    EngineScanPlan for ScanPlan {
        /// The NULLs of a column in the files to read, deleted and filtered rows included.
        fn null_count(self: &Self, field: &Field) -> Option<u64>;
    }
}

interface! {
    /// Changes within a plan.
    EngineChanges for ChangesBuilder {
        /// The changes as a part of a plan.
        fn feed(self: &Self) -> Result<Feed>;
    }
}

interface! {
    /// Results that do not come from a scan.
    EngineBatches for Batches {
        /// Batches with this schema.
        fn new(schema: SchemaRef, batches: lakebed_format::spill::Batches<'static>) -> Self;
    }
}
