//! Changes that happen together or not at all.
//!
//! Each step is previewed on the transaction's own snapshot, so that later steps see it. At the commit
//! the steps of a table become one draft, which is rebased on whatever was committed meanwhile.

mod adopt;
mod branches;
mod catalog;
mod draft;
mod import;
mod merge;
mod partitions;
mod reads;
mod rebase;
mod revive;
mod rows;
mod shortcuts;
mod upkeep;
mod upsert;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use lakebed_format::{Error, ErrorKind, Location, Result};
use lakebed_txlog::{Action, Kind, Mark, ObjectId, Proposal, Touch, Write};
use tracing::field::Empty;

use crate::properties::{Settings, check_not_of_tables, check_spelling};
use crate::reads::Reads;
use crate::writer::Staged;
use crate::{CommitMetrics, Lake, Name, Snapshot, Table};
use draft::Draft;

pub use partitions::Partitions;
pub use rows::NewRows;

/// Changes to any tables of a lake, which others see all at once at [`commit`](Self::commit).
/// Dropping it undoes them. A step that fails leaves the others as they were.
///
/// It reads the version at which it began, with its own changes. Its commit fails with
/// [`ErrorKind::Conflict`] if another has meanwhile changed one of its rows, taken one of its keys,
/// altered an object that it alters, or changed what it has read of a table that it writes.
#[must_use = "nothing happens until it is committed"]
pub struct Transaction {
    base: Snapshot,
    /// `base` with the steps so far.
    current: Snapshot,
    operation: String,
    actions: Vec<Action>,
    steps: Vec<(ObjectId, Draft)>,
    /// Tables as a restore or a clone left them, which is what their steps follow.
    revived: Vec<Table>,
    /// Tables that no other transaction may have changed by the time of the commit.
    unchanged: Vec<Table>,
    staged: Vec<Arc<Staged>>,
    attached_bytes: usize,
    /// Its snapshots refer to this weakly, as the plans in it may hold one of them.
    reads: Arc<Mutex<Reads>>,
    /// Whether it may change the rows and the columns of derived tables.
    is_refreshing: bool,
    /// Whether `base` is only presumed to have been the newest version at the start.
    is_presumed: bool,
}

/// How far a transaction had come: its state, and the length of each of its lists.
pub struct Savepoint {
    current: Snapshot,
    operation: String,
    attached_bytes: usize,
    actions: usize,
    steps: usize,
    revived: usize,
    unchanged: usize,
    staged: usize,
}

impl Transaction {
    pub(crate) fn new(base: Snapshot) -> Self {
        let staged = vec![Arc::new(Staged::new(base.lake.store()))];
        let reads = Arc::default();
        Self {
            current: Snapshot { reads: Arc::downgrade(&reads), ..base.clone() },
            reads,
            base,
            operation: String::new(),
            actions: Vec::new(),
            steps: Vec::new(),
            revived: Vec::new(),
            unchanged: Vec::new(),
            staged,
            attached_bytes: 0,
            is_refreshing: false,
            is_presumed: false,
        }
    }

    /// A transaction on a version that may be out of date. Its commit fails unless that has made no difference.
    pub(crate) fn presuming(base: Snapshot) -> Self {
        Self { is_presumed: true, ..Self::new(base) }
    }

    /// A table as the transaction sees it: as it was at the start, with the transaction's changes.
    pub fn table(&self, name: impl Into<Name>) -> Result<Table> {
        self.current.table(name)
    }

    /// Makes this the batch `sequence` of `application`, whose numbers rise. Returns false if that
    /// batch or a later one is committed already. The commit then does nothing, as it does if a
    /// replay of the batch commits first.
    pub fn once(&mut self, application: &str, sequence: u64) -> Result<bool> {
        let is_new = self.base.application_sequence(application) < Some(sequence);
        if self.actions.iter().any(
            |action| matches!(action, Action::Progress { application: other, .. } if other == application),
        ) {
            return Err(Error::invalid(format!("the transaction is a batch of {application} already")));
        }
        self.push("", vec![Action::Progress { application: application.to_owned(), sequence }])
            .map(|()| is_new)
    }

    pub(crate) fn use_turn(&mut self) {
        self.base.lake.has_turn = true;
    }

    /// Makes the changes durable and visible, and returns the lake with them. A transaction that
    /// changed nothing adds no version.
    ///
    /// On an error of any kind but [`ErrorKind::OutcomeUnknown`], nothing was committed.
    pub fn commit(self) -> Result<Snapshot> {
        let tables = self.tables();
        let Self { base, reads, operation, actions, steps, revived, unchanged, staged, is_presumed, .. } =
            self;
        let reads = lakebed_format::lock(&reads).clone();
        let written = Vec::from_iter(tables.iter().copied());
        let mut drafts = BTreeMap::<ObjectId, Draft>::new();
        for (table, step) in steps {
            drafts.entry(table).or_default().absorb(step);
        }
        let depends_on = revived.is_empty().then(|| dependencies(&drafts, &reads, &unchanged));
        let presumed = is_presumed.then(|| {
            let tables = depends_on.clone().filter(|_| actions.is_empty() && !drafts.is_empty());
            let read = reads.scans.iter().map(|(table, _)| *table);
            tables.map(|tables| BTreeSet::from_iter(tables.into_iter().chain(read))).ok_or_else(out_of_date)
        });
        let presumed = presumed.transpose()?;
        if actions.is_empty() && drafts.is_empty() {
            return Ok(Snapshot { commit: Some(Arc::default()), ..base });
        }
        let (lake, start) = (base.lake.clone(), Instant::now());
        let span = tracing::info_span!(
            "commit",
            operation,
            version = Empty,
            rows_added = Empty,
            rows_removed = Empty
        )
        .entered();
        lake.resources.cancellation.check()?;
        lake.give_way(&tables)?;
        let operation = if operation.is_empty() { "PROGRESS".to_owned() } else { operation };
        let proposal = Proposal { branch: lake.branch, ..Proposal::new(base.version(), &operation, actions) };
        let depends_on = presumed.clone().or(depends_on);
        let base = Snapshot::new(Lake { is_serial: true, ..base.lake }, base.log);
        let writes = Box::new(move |head: &lakebed_txlog::Snapshot| {
            if let Some(tables) = &presumed
                && !head.is_undisturbed_since(base.version(), written.iter().copied(), tables)?
            {
                return Err(out_of_date());
            }
            let head = Snapshot::new(base.lake.clone(), Arc::new(head.clone()));
            let mut required = revived.iter().chain(&unchanged);
            required.try_for_each(|table| revive::check_unchanged(table, &base, &head))?;
            let writes = drafts.iter().map(|(table, draft)| {
                match revived.iter().find(|revived| revived.object().id == *table) {
                    Some(revived) => draft.to_write(*table, Some(revived.view())),
                    None => draft.rebased(*table, &base, &head),
                }
            });
            let writes =
                writes.filter(|write| !write.as_ref().is_ok_and(Write::is_empty)).collect::<Result<_>>()?;
            reads.check(&written, &base, &head)?;
            Ok(writes)
        });
        let committed = lake
            .log
            .commit(Proposal { user: lake.user().map(str::to_owned), writes, depends_on, ..proposal })
            .inspect_err(|error| {
                staged.iter().for_each(|staged| staged.keep(|_| error.kind() == ErrorKind::OutcomeUnknown));
            })?;
        let tails =
            committed.writes().flat_map(|write| &write.add_files).flat_map(|file| file.own_paths().skip(1));
        let named =
            committed.writes().flat_map(Write::locations).filter_map(Location::own_path).map(str::to_owned);
        let named: BTreeSet<String> = named.chain(tails).collect();
        staged.iter().for_each(|staged| staged.keep(|path| named.contains(path)));
        let metrics = CommitMetrics::of(&committed, start.elapsed());
        let after = Snapshot { commit: Some(Arc::new(metrics)), ..lake.shown(committed.snapshot.clone())? };
        span.record("version", after.version().0);
        span.record("rows_added", metrics.rows_added).record("rows_removed", metrics.rows_removed);
        for error in committed.writes().filter_map(|write| after.flush_if_due(write).err()) {
            tracing::warn!(%error, "inlined rows were not flushed; a later commit will try again");
        }
        for error in tables.into_iter().filter_map(|table| after.export_if_due(table).err()) {
            tracing::warn!(%error, "the table was not exported; a later commit or MAINTAIN will try again");
        }
        Ok(after)
    }

    /// The objects that it creates, writes, alters or drops.
    pub(crate) fn tables(&self) -> BTreeSet<ObjectId> {
        let altered = self.actions.iter().filter_map(|action| match action {
            Action::Create(object) | Action::Alter(object) | Action::Undrop(object) => Some(object.id),
            Action::Drop(id) => Some(*id),
            _ => None,
        });
        self.steps.iter().map(|(table, _)| *table).chain(altered).collect()
    }

    fn check_writable(&self, table: &Table) -> Result<()> {
        if self.is_refreshing { Ok(()) } else { table.check_not_derived() }
    }

    /// Takes one step on `table`, and returns the table afterwards.
    fn step(&mut self, operation: &str, table: &Table, step: Draft) -> Result<Table> {
        let (id, table) = (table.object().id, table.within(&self.current)?);
        let write = step.to_write(id, Some(table.view()))?;
        // A rewrite's first step has the mark, and its second adds the files.
        let rewrites = |step: &Draft| step.marks.contains(&Mark::Rewrite);
        if !(step.files.is_empty() && step.deleted.is_empty()
            || rewrites(&step)
            || self.steps.iter().any(|(table, step)| *table == id && rewrites(step)))
        {
            self.check_writable(&table)?;
        }
        if !write.is_empty() {
            self.attached_bytes += write
                .add_files
                .iter()
                .filter(|file| file.location.is_inlined())
                .map(|file| file.size_bytes as usize)
                .sum::<usize>();
            self.preview(operation, vec![Action::Write(Box::new(write))])?;
        }
        self.steps.extend((!step.is_empty()).then_some((id, step)));
        table.within(&self.current)
    }

    fn preview(&mut self, operation: &str, actions: Vec<Action>) -> Result<()> {
        self.current.log = Arc::new(self.current.log.preview(operation, actions)?);
        if self.operation.is_empty() {
            self.set_operation(operation);
        }
        Ok(())
    }
}

impl Transaction {
    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.current
    }

    pub(crate) fn base(&self) -> &Snapshot {
        &self.base
    }

    pub(crate) fn actions(&self) -> &[Action] {
        &self.actions
    }

    pub(crate) fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn time_micros(&self) -> i64 {
        self.base.lake.now_micros().max(self.base.time_micros() + 1)
    }

    pub(crate) fn require_unchanged(&mut self, name: impl Into<Name>) -> Result<()> {
        self.unchanged.push(self.table(name)?);
        Ok(())
    }

    pub(crate) fn refreshing<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let was_refreshing = std::mem::replace(&mut self.is_refreshing, true);
        let outcome = self.atomically(work);
        self.is_refreshing = was_refreshing;
        outcome
    }

    pub(crate) fn touches(&self) -> impl Iterator<Item = (ObjectId, &Touch)> {
        self.steps.iter().flat_map(|(table, step)| step.touches.iter().map(|touch| (*table, touch)))
    }

    pub(crate) fn work_with(&mut self, lake: &Lake) {
        self.base.lake.resources = lake.resources.clone();
        self.current.lake.resources = lake.resources.clone();
    }

    pub(crate) fn set_operation(&mut self, operation: &str) {
        self.operation = operation.to_owned();
    }

    pub(crate) fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let savepoint = self.savepoint();
        lakebed_format::contain_panic(ErrorKind::Invalid, || work(self))
            .inspect_err(|_| self.roll_back_to(&savepoint))
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        Savepoint {
            current: self.current.clone(),
            operation: self.operation.clone(),
            attached_bytes: self.attached_bytes,
            actions: self.actions.len(),
            steps: self.steps.len(),
            revived: self.revived.len(),
            unchanged: self.unchanged.len(),
            staged: self.staged.len(),
        }
    }

    pub(crate) fn roll_back_to(&mut self, savepoint: &Savepoint) {
        self.current = savepoint.current.clone();
        self.operation.clone_from(&savepoint.operation);
        self.attached_bytes = savepoint.attached_bytes;
        self.actions.truncate(savepoint.actions);
        self.steps.truncate(savepoint.steps);
        self.revived.truncate(savepoint.revived);
        self.unchanged.truncate(savepoint.unchanged);
        self.staged.truncate(savepoint.staged);
    }

    pub(crate) fn push(&mut self, operation: &str, mut actions: Vec<Action>) -> Result<()> {
        let log = self.current.log.clone();
        let dropped = actions
            .iter()
            .filter_map(|action| if let Action::Drop(id) = action { log.object(*id) } else { None });
        let states =
            dropped.filter(|object| object.kind.holds_state()).flat_map(|table| log.children(Some(table.id)));
        let states: Vec<_> =
            states.map(|state| Action::Drop(state.id)).filter(|drop| !actions.contains(drop)).collect();
        actions.splice(0..0, states);
        let mut expired = Vec::new();
        for action in &actions {
            if let Action::Create(object) | Action::Alter(object) | Action::Undrop(object) = action {
                self.check_asset_type(object)?;
            }
            if let Action::Alter(table) = action
                && table.derivation().is_some()
                && let Some(old) = self.current.table_with_id(table.id)?
                && table.as_table().is_some_and(|table| table.schema != *old.schema())
            {
                self.check_writable(&old)?;
            }
            if let Action::Create(object) | Action::Alter(object) = action {
                if matches!(object.kind, Kind::Catalog | Kind::Schema) {
                    let old = self.current.log.object(object.id);
                    let is_new = |key: &&String| old.is_none_or(|old| !old.properties.contains_key(*key));
                    object.properties.keys().filter(is_new).try_for_each(|key| check_not_of_tables(key))?;
                }
                let Some(definition) = object.as_table() else { continue };
                let settings = Settings::of(&object.properties, definition)?;
                let old = self.current.table_with_id(object.id)?;
                let is_new =
                    |key: &&String| old.as_ref().is_none_or(|old| !old.properties().contains_key(*key));
                object.properties.keys().filter(is_new).try_for_each(|key| check_spelling(key))?;
                if settings.iceberg.is_continuous {
                    lakebed_iceberg::export::check(object, self.current.log.table(object.id).ok().as_ref())?;
                }
                // A longer TTL does not bring back rows that no DELETE or UPDATE could see any more.
                let ttl =
                    |settings: &Settings| settings.ttl.as_ref().map(|(field, micros)| (field.id, *micros));
                if let Some(old) = old.filter(|old| ttl(&old.settings) != ttl(&settings)) {
                    expired.push((old.expired_rows()?, old));
                }
            }
        }
        if !actions.is_empty() {
            self.preview(operation, actions.clone())?;
            self.actions.extend(actions);
        }
        expired.iter().try_for_each(|(rows, table)| self.remove_set(operation, table, rows))
    }
}

/// The tables to which another's write could change what the commit of `drafts` does, or make it fail.
fn dependencies(
    drafts: &BTreeMap<ObjectId, Draft>,
    reads: &Reads,
    unchanged: &[Table],
) -> BTreeSet<ObjectId> {
    let is_read = |table: &ObjectId| reads.scans.iter().any(|(read, _)| read == table);
    let written = drafts.iter().filter(|(table, draft)| !draft.is_plain_append() || is_read(table));
    written.map(|(table, _)| *table).chain(unchanged.iter().map(|table| table.object().id)).collect()
}

fn out_of_date() -> Error {
    Error::new(ErrorKind::Conflict, "the transaction began on a version that was out of date; try again")
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").field("base", &self.base).finish_non_exhaustive()
    }
}
