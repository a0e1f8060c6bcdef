//! Writing rows to new files of a table.

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use lakebed_format::key::Target;
use lakebed_format::store::Store;
use lakebed_format::write::{Layout, Writer};
use lakebed_format::{
    Check, Error, Field, FieldId, Location, PartitionValues, Result, Schema, SpecId, lineage, lock,
};
use lakebed_txlog::{ObjectId, Version, Write};

use crate::constraints::Constraints;
use crate::{IntoBatch, Table};

/// The keys of fewer rows are read back sooner than a worker wakes.
const MIN_ROWS_INDEXED_BESIDE: usize = 512;

/// What the rows of a write are.
#[derive(Clone, Copy)]
pub(crate) struct Purpose {
    /// Whether few rows may travel inside the commit record.
    pub may_inline: bool,
    pub is_tombstones: bool,
    /// Whether the rows have been in the table, so that no limit on new rows applies.
    pub is_rewrite: bool,
    /// Whether rows may continue others, and so bring the numbers of their identity columns.
    pub keeps_identities: bool,
    /// The columns of lineage that come with the rows.
    pub lineage: &'static [FieldId],
}

impl Purpose {
    pub const BULK: Self = Self {
        may_inline: false,
        is_tombstones: false,
        is_rewrite: false,
        keeps_identities: false,
        lineage: &[],
    };
    pub const SMALL: Self = Self { may_inline: true, ..Self::BULK };
}

/// Writes any number of rows within the lake's memory limit, encoding them on its threads.
///
/// Columns are matched by name, in any order and letter case; one that is left out gets its default,
/// or NULL. A number goes into any numeric column that it fits, with extra places rounded, and text is
/// parsed as the column's type. A struct with none of the column's names is matched by position. Any
/// other mismatch is an error, after which the writer cannot finish. So is a row that breaks a constraint.
/// A generated column that is left out or NULL is computed.
#[must_use]
pub struct TableWriter {
    writer: Writer,
    table: Table,
    /// The files of a rewrite get one run for all its writers.
    is_indexed: bool,
    /// None if nothing is computed for its rows.
    constraints: Option<Constraints>,
    /// Why its constraints have refused a batch.
    refusal: Option<Error>,
}

impl Table {
    /// The columns of the files that are written for `purpose`.
    pub(crate) fn file_fields(&self, purpose: Purpose) -> Result<Vec<Field>> {
        let mut fields =
            if purpose.is_tombstones { self.key_fields()? } else { self.schema().fields().to_vec() };
        fields.iter_mut().for_each(|field| field.generated = None);
        if purpose.is_tombstones {
            fields.extend(self.settings.sequence.clone().map(|mut sequence| {
                (sequence.nullable, sequence.refuses_new_nulls) = (true, false);
                (sequence.initial_default, sequence.generated) = (None, None);
                sequence
            }));
            fields.push(lineage::field(lineage::DELETED_AT));
        }
        fields.extend(purpose.lineage.iter().copied().map(lineage::field));
        Ok(fields)
    }
}

impl TableWriter {
    pub(crate) fn new(table: &Table, purpose: Purpose) -> Result<Self> {
        Self::in_partition(table, purpose, None)
    }

    pub(crate) fn in_partition(
        table: &Table,
        purpose: Purpose,
        partition: Option<PartitionValues>,
    ) -> Result<Self> {
        let (lake, definition, settings) = (&table.snapshot.lake, table.definition(), &table.settings);
        let spec = if purpose.is_tombstones {
            definition.spec(SpecId::TOMBSTONES)
        } else {
            definition.current_spec()
        };
        let layout = Layout {
            folder: table.object().folder() + if purpose.is_tombstones { "/keys" } else { "/data" },
            fence_micros: table.fence_micros(),
            schema: Schema::of(table.file_fields(purpose)?),
            spec: spec?.clone(),
            partition,
            sort: if purpose.is_tombstones { Vec::new() } else { definition.sort.clone() },
            target_file_bytes: settings.target_file_bytes,
            max_partitions: if purpose.is_rewrite { usize::MAX } else { settings.max_partitions },
            bloom_filters: definition.bloom_filters.iter().map(|filter| filter.field).collect(),
            max_inlined_bytes: if purpose.may_inline && !settings.iceberg.is_continuous {
                settings.max_inlined_bytes
            } else {
                0
            },
        };
        let more = purpose.lineage.iter().copied().map(lineage::field);
        let constraints = (table.computes_values() && !purpose.is_rewrite && !purpose.is_tombstones)
            .then(|| Constraints::new(table, more, purpose.keeps_identities));
        Ok(Self {
            constraints: constraints
                .transpose()
                .map_err(|error| error.within(format!("table {}", table.object().name)))?,
            refusal: None,
            writer: Writer::new(lake.store().clone(), layout, lake.resources.clone())?,
            table: table.clone(),
            is_indexed: !purpose.is_rewrite,
        })
    }

    /// Adds the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_returning(batch).map(drop)
    }

    pub(crate) fn write_returning(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = match &mut self.constraints {
            Some(constraints) => {
                constraints.complete(batch).inspect_err(|error| self.refusal = Some(error.clone()))
            }
            None => Ok(batch.clone()),
        };
        rows.and_then(|rows| self.writer.write(&rows).map(|()| rows))
            .map_err(|error| error.within(format!("table {}", self.table.object().name)))
    }

    /// Writes `batch` as all the rows. Where they will be one file in their order, its run is made of
    /// `entries` meanwhile, and no key is read back. They ascend by key, and name file 0.
    pub(crate) fn finish_with<'a>(
        mut self,
        batch: &RecordBatch,
        entries: impl Iterator<Item = (&'a [u8], Target)> + Send,
    ) -> Result<WrittenFiles> {
        if !self.writer.keeps_order() || batch.num_rows() < MIN_ROWS_INDEXED_BESIDE {
            return self.write(batch).and_then(|()| self.finish());
        }
        let table = self.table.clone();
        self.is_indexed = false;
        let (mut files, mut run) =
            table.index_beside(entries, || self.write(batch).and_then(|()| self.finish()))?;
        // The transaction indexes files that come without a run.
        if let [file] = &files.write.add_files[..] {
            run.file_number(file.id);
            files.write.add_runs.extend(table.finish_run(run, &files.staged[0])?);
            files.key = table.definition().key.as_ref().map(|key| key.fields.clone());
        }
        Ok(files)
    }

    /// Makes the files durable. Hand them to [`Transaction::add_files`](crate::Transaction::add_files).
    pub fn finish(self) -> Result<WrittenFiles> {
        let Self { writer, table, is_indexed, refusal, .. } = self;
        let written = refusal
            .map_or_else(|| writer.finish(), Err)
            .map_err(|error| error.within(format!("table {}", table.object().name)))?;
        let staged = Staged::new(table.snapshot.lake.store());
        written.files.iter().for_each(|file| staged.add(&file.location));
        let add_files: Vec<_> = written.files.into_iter().map(Arc::new).collect();
        let key = table.definition().key.as_ref().filter(|_| is_indexed).map(|key| key.fields.clone());
        let run = key.as_ref().map(|_| table.index_new_files(&add_files, &staged)).transpose()?.flatten();
        let write = Write {
            add_files,
            sketches: written.sketches,
            add_runs: run.into_iter().collect(),
            ..Write::new(table.object().id)
        };
        Ok(WrittenFiles {
            write,
            branch: table.branch_start(),
            key,
            checks: table.definition().checks.clone(),
            staged: vec![Arc::new(staged)],
        })
    }
}

impl std::fmt::Debug for TableWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TableWriter").field("table", &self.table).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for WrittenFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WrittenFiles").field("rows", &self.rows()).finish_non_exhaustive()
    }
}

/// The id of a branch, and the version at which it last started. Ids of fields have one meaning only within that.
pub(crate) type BranchStart = (ObjectId, Version);

impl Table {
    pub(crate) fn branch_start(&self) -> Option<BranchStart> {
        self.snapshot.log.branch().map(|branch| (branch.definition.id, branch.start))
    }
}

/// Files that are not yet part of their table. Dropping this removes them.
#[must_use = "the rows are lost unless a transaction adds the files"]
pub struct WrittenFiles {
    pub(crate) write: Write,
    /// The branch that they were written on, unless that is the trunk.
    pub(crate) branch: Option<BranchStart>,
    /// The key that the run is of.
    pub(crate) key: Option<Vec<FieldId>>,
    /// The constraints that the rows are known to meet.
    pub(crate) checks: Vec<Check>,
    /// Empty if they came as bytes, of which there may be a copy that is committed.
    pub(crate) staged: Vec<Arc<Staged>>,
}

impl WrittenFiles {
    /// The rows in them.
    pub fn rows(&self) -> u64 {
        self.write.add_files.iter().map(|file| file.rows).sum()
    }

    /// Their description for a process with the same release, which hands it to
    /// [`Table::written_files`]. From here on, dropping does not remove them.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let bytes = self.write.to_transfer(&(&self.key, self.branch))?;
        self.staged.iter().for_each(|staged| staged.keep(|_| true));
        Ok(bytes)
    }

    pub(crate) fn from_bytes(table: &Table, bytes: &[u8]) -> Result<Self> {
        let (write, (key, branch)) = Write::from_transfer(bytes)
            .map_err(|_| Error::invalid("the bytes are no written files, or are damaged"))?;
        if write.table != table.object().id {
            return Err(Error::invalid(format!(
                "the files were not written for table {}",
                table.object().name
            )));
        }
        Ok(Self { write, branch, key, checks: Vec::new(), staged: Vec::new() })
    }

    pub(crate) fn size(&self) -> (u64, u64) {
        (self.write.add_files.len() as u64, self.write.add_files.iter().map(|file| file.size_bytes).sum())
    }

    pub(crate) fn set_clustering(&mut self, clustering: &str) {
        self.write
            .add_files
            .iter_mut()
            .for_each(|file| Arc::make_mut(file).clustering = Some(clustering.to_owned()));
    }

    pub(crate) fn share(&self) -> Self {
        Self {
            write: self.write.clone(),
            branch: self.branch,
            key: self.key.clone(),
            checks: self.checks.clone(),
            staged: self.staged.clone(),
        }
    }
}

/// Files that are removed when this is dropped, unless a commit has named them.
pub(crate) struct Staged {
    store: Arc<dyn Store>,
    paths: Mutex<Vec<String>>,
}

impl Staged {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self { store: store.clone(), paths: Mutex::default() }
    }

    pub fn add(&self, location: &Location) {
        lock(&self.paths).extend(location.own_path().map(str::to_owned));
    }

    pub fn add_path(&self, path: String) {
        lock(&self.paths).push(path);
    }

    pub fn keep(&self, is_named: impl Fn(&str) -> bool) {
        lock(&self.paths).retain(|path| !is_named(path));
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        for path in lock(&self.paths).iter() {
            // A file that stays behind is an orphan, which no reader sees.
            let _ = self.store.delete(path);
        }
    }
}

impl Table {
    /// Starts a write that takes its batches one by one. Several may run at once, and be committed together.
    pub fn writer(&self) -> Result<TableWriter> {
        TableWriter::new(self, Purpose::BULK)
    }

    /// The inverse of [`WrittenFiles::into_bytes`].
    pub fn written_files(&self, bytes: &[u8]) -> Result<WrittenFiles> {
        WrittenFiles::from_bytes(self, bytes)
    }

    pub(crate) fn write_all(
        &self,
        batches: impl IntoIterator<Item = impl IntoBatch>,
        purpose: Purpose,
    ) -> Result<WrittenFiles> {
        let _span = tracing::debug_span!("write", table = self.object().name).entered();
        let mut writer = TableWriter::new(self, purpose)?;
        batches.into_iter().try_for_each(|batch| writer.write(&batch.into_batch()?))?;
        writer.finish()
    }
}
