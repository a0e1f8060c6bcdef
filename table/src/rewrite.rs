//! Moves rows to new files, where they keep their ids and versions. Inlined rows reach Parquet files
//! of their own this way.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, Scalar};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp::gt;
use lakebed_format::{Field, PartitionValues, Predicate, Result, Schema, lineage};
use lakebed_query::{LakeFile, Plan};
use lakebed_txlog::{FileEntry, Inlined, Write};

use crate::writer::Purpose;
use crate::{Snapshot, Table, TableWriter, WrittenFiles};

/// Each inlined file costs a scan about as much as ten thousand rows, and a flush about five commits.
const FLUSH_WRITES: u64 = 64;
const FLUSH_FILES: u64 = 4096;
const FLUSH_BYTES: u64 = 32 << 20;

/// Reads some files of a table, all of rows or all of tombstones, and writes new ones.
pub struct Rewriter<'a> {
    table: &'a Table,
    files: Vec<Arc<LakeFile>>,
    purpose: Purpose,
    /// The columns that are read and written.
    pub fields: Vec<Field>,
    partition: Option<PartitionValues>,
}

impl<'a> Rewriter<'a> {
    /// For the live rows of `entries`.
    pub fn new(table: &'a Table, entries: &[Arc<FileEntry>]) -> Result<Self> {
        let is_tombstones = entries.iter().any(|entry| entry.file.is_tombstones());
        let purpose = Purpose {
            is_tombstones,
            is_rewrite: true,
            lineage: &[lineage::ROW_ID, lineage::CHANGED],
            ..Purpose::BULK
        };
        let (spec, first) =
            (table.definition().current_spec()?.id, entries.first().map(|entry| &entry.file.partition));
        let is_one_partition =
            entries.iter().all(|entry| entry.file.spec == spec && Some(&entry.file.partition) == first);
        Ok(Self {
            table,
            files: table.lake_files(entries)?,
            purpose,
            fields: table.file_fields(purpose)?,
            partition: first.filter(|_| is_one_partition).cloned(),
        })
    }

    /// A scan of some of the columns.
    pub fn scan(&self, fields: &[Field]) -> Result<Plan> {
        self.table.plan(&self.files, fields, &Predicate::TRUE)
    }

    /// Writes `batches`, which start with all the columns. Expired tombstones are left out.
    pub fn write(&self, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<WrittenFiles> {
        let mut writer = TableWriter::in_partition(self.table, self.purpose, self.partition.clone())?;
        let (schema, horizon) = (
            Schema::of(self.fields.clone()).to_arrow(),
            Scalar::new(Int64Array::from(vec![self.table.tombstone_horizon()])),
        );
        let deleted_at = self.fields.iter().position(|field| field.id == lineage::DELETED_AT);
        for batch in batches {
            let batch = RecordBatch::try_new(schema.clone(), batch?.columns()[..self.fields.len()].to_vec())?;
            match deleted_at {
                Some(times) => {
                    writer.write(&filter_record_batch(&batch, &gt(batch.column(times), &horizon)?)?)?
                }
                None => writer.write(&batch)?,
            }
        }
        writer.finish()
    }

    /// Writes the rows in the order in which they are read, or in the table's.
    pub fn copy(&self) -> Result<WrittenFiles> {
        self.write(self.table.read(&self.files, &self.fields)?)
    }
}

impl Table {
    pub(crate) fn tombstone_horizon(&self) -> i64 {
        self.snapshot.lake.now_micros().saturating_sub(self.settings.tombstone_micros)
    }
}

impl Snapshot {
    /// Flushes the inlined rows of a table, if `write` has just made them many.
    pub(crate) fn flush_if_due(&self, write: &Write) -> Result<()> {
        if !write.add_files.iter().any(|file| file.location.is_inlined()) {
            return Ok(());
        }
        // Only one of many writers sees a multiple.
        let Inlined { files, bytes, writes } = self.log.table(write.table)?.inlined()?;
        if !(writes % FLUSH_WRITES == 0 && files >= FLUSH_WRITES / 2
            || files >= FLUSH_FILES
            || bytes >= FLUSH_BYTES)
        {
            return Ok(());
        }
        // Any recent version will do, since a rewrite follows the changes that come after its start.
        let mut transaction = self.lake.last_known()?.begin();
        if let Some(table) = transaction.snapshot().table_with_id(write.table)? {
            let entries = table.view().inlined_files()?;
            transaction.rewrite("FLUSH", &table, entries.clone())?;
            entries.iter().for_each(|entry| self.lake.cache.close(&entry.file));
        }
        transaction.commit().map(drop)
    }
}
