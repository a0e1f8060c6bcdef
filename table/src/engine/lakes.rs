//! The interface to lakes and their snapshots.

use std::sync::Arc;

use lakebed_format::store::{Outside, Store};
use lakebed_format::{Resources, Result};
use lakebed_query::Plan;
use lakebed_txlog::{BranchDefinition, Dropped, Log, Object, ObjectId, Version};

use crate::{Lake, LakeOptions, Name, Snapshot, Table, Transaction};

interface! {
    /// The parts of a lake.
    EngineLake for Lake {
        /// Its threads and its memory.
        fn resources(self: &Self) -> &Resources;

        /// The same lake, worked on with other threads and memory.
        fn with_resources(self: &Self, resources: Resources) -> Self;

        /// Lets the writers of this lake and of its clones compute CHECK constraints and generated columns.
        fn compile_formulas_with(self: &Self, compiler: crate::lake::FormulaCompiler);

        /// Who its commits are noted for.
        fn user(self: &Self) -> Option<&str>;

        /// The name of whoever opened it, even if it acts for another user.
        fn process_user(self: &Self) -> Option<&str>;

        /// The same lake, whose commits are noted for `user`.
        fn acting_for(self: &Self, user: &str) -> Self;

        /// Its transaction log.
        fn log(self: &Self) -> &Log;

        /// The time on its clock, in microseconds since 1970.
        fn now_micros(self: &Self) -> i64;

        /// The same lake with nothing remembered or open.
        fn reopened(self: &Self) -> Result<Self>;

        /// Another lake, which must exist, with the resources and the options of this one.
        fn other(self: &Self, location: &str) -> Result<Self>;

        /// Like [`other`](Self::other), but a missing or empty folder becomes a lake.
        fn other_or_new(self: &Self, location: &str) -> Result<Self>;

        /// The store at a folder or a URL, with the options of this lake.
        fn store_at(self: &Self, location: &std::path::Path) -> Result<Arc<dyn Store>>;

        /// The lake nested in this one, which has the audit. Unless it `creates` that, there may be none.
        fn system_lake(self: &Self, creates: bool) -> Result<Option<Self>>;

        /// The way to files that are not in it.
        fn outside(self: &Self) -> Arc<Outside>;

        /// Like [`Lake::transact`], for `work` that depends on no table but those that it writes.
        fn transact_blindly<T>(
            self: &Self,
            work: impl FnMut(&mut Transaction) -> Result<T>,
        ) -> Result<(T, Snapshot)>;

        /// The newest version that this process has read or written. Others may have committed since.
        fn last_known(self: &Self) -> Result<Snapshot>;

        /// The id of the branch that it is on, unless that is the trunk.
        fn branch_id(self: &Self) -> Option<ObjectId>;

        /// The same lake on the trunk.
        fn on_trunk(self: &Self) -> Self;

        /// The same lake on a branch, which need not exist, or with `None` on the trunk.
        fn on_branch_with_id(self: &Self, branch: Option<ObjectId>) -> Self;

        /// Creates a branch.
        fn start_branch(self: &Self, definition: &BranchDefinition) -> Result<()>;

        /// Where its files are.
        fn store(self: &Self) -> &Arc<dyn Store>;
    }
}

interface! {
    /// Opening a lake in any store.
    EngineLakeOptions for LakeOptions {
        /// Opens the lake in `store`.
        fn open_store(self: Self, store: Arc<dyn Store>) -> Result<Lake>;

        /// The store at a folder's path or at a URL, with these storage options.
        fn store_at(self: &Self, location: &std::path::Path) -> Result<Arc<dyn Store>>;

        /// The threads and the memory that a lake would get.
        fn resources(self: &Self) -> Result<Resources>;
    }
}

interface! {
    /// Objects of any kind, dropped ones, and the reads of a transaction.
    EngineSnapshot for Snapshot {
        /// The lake in one state of its log.
        fn new(lake: Lake, log: Arc<lakebed_txlog::Snapshot>) -> Self;

        /// The tables whose rows expire.
        fn tables_with_ttl(self: &Self) -> Result<Vec<Table>>;

        /// Whether the rows of any table expire, be it a dropped one.
        fn has_any_ttl(self: &Self) -> bool;

        /// The table `id`, as it was dropped if it was and is still retained.
        fn table_even_if_dropped(self: &Self, id: ObjectId) -> Result<Option<Table>>;

        /// The dropped tables that can be read and brought back, the newest first.
        fn dropped(self: &Self) -> Vec<&Dropped>;

        /// The name of a dropped table, which follows its schema for as long as there is one.
        fn path_of(self: &Self, dropped: &Dropped) -> Vec<String>;

        /// The table that had `name` at a version, or else at an instant, and has lost it since.
        fn former_table(
            self: &Self,
            name: &Name,
            version: Option<Version>,
            time_micros: i64,
        ) -> Result<Table>;

        /// The same version of the trunk, or of a branch. No transaction is told what is read through it.
        fn on(self: &Self, branch: Option<ObjectId>) -> Result<Self>;

        /// The lake that it is of.
        fn lake(self: &Self) -> &Lake;

        /// The log at its version.
        fn log(self: &Self) -> &lakebed_txlog::Snapshot;

        /// The catalog (1 level), schema (2) or object in a schema (3) with this name.
        fn object(self: &Self, name: &Name, levels: usize) -> Result<&Arc<Object>>;

        /// The table with this id, if there is one.
        fn table_with_id(self: &Self, id: ObjectId) -> Result<Option<Table>>;

        /// Whether it belongs to a transaction, whose commit checks what was read.
        fn notes_reads(self: &Self) -> bool;

        /// Tells the transaction that a row of a scan in `join` matters only if it adds to that plan's result.
        /// The commit may run the plan again, so it must give the same rows each time.
        fn note_join(self: &Self, join: Plan);

        /// A transaction that began at this version.
        fn begin(self: &Self) -> Transaction;
    }
}
