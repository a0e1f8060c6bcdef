//! Moves rows to new files, where they keep their ids and versions. Inlined rows reach Parquet files
//! of their own this way.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, Scalar};
use lakebed_format::{Result, Schema, lineage};
use lakebed_txlog::{FileEntry, Inlined, Write};

use crate::writer::Purpose;
use crate::{Snapshot, Table, TableWriter, WrittenFiles};

/// Each inlined file costs a scan about as much as ten thousand rows, and a flush about five commits.
const FLUSH_WRITES: u64 = 64;
const FLUSH_FILES: u64 = 4096;
const FLUSH_BYTES: u64 = 32 << 20;

impl Table {
    /// New files with the live rows of `entries`, which hold either rows or tombstones.
    pub(crate) fn rewrite(&self, entries: &[Arc<FileEntry>]) -> Result<WrittenFiles> {
        let is_tombstones = entries.iter().any(|entry| entry.file.is_tombstones());
        let purpose = Purpose {
            is_tombstones,
            is_rewrite: true,
            lineage: &[lineage::ROW_ID, lineage::CHANGED],
            ..Purpose::BULK
        };
        let (fields, mut writer) = (self.file_fields(purpose)?, TableWriter::new(self, purpose)?);
        let (schema, horizon) = (
            Schema::of(fields.clone()).to_arrow(),
            Scalar::new(Int64Array::from(vec![self.tombstone_horizon()])),
        );
        for batch in self.read(&self.lake_files(entries)?, &fields)? {
            let mut batch = RecordBatch::try_new(schema.clone(), batch?.into_parts().1)?;
            if let Some(times) = batch.column_by_name(&lineage::field(lineage::DELETED_AT).name) {
                batch = arrow::compute::filter_record_batch(
                    &batch,
                    &arrow::compute::kernels::cmp::gt(times, &horizon)?,
                )?;
            }
            writer.write(&batch)?;
        }
        writer.finish()
    }

    /// A tombstone counts only if it is of a later time.
    pub(crate) fn tombstone_horizon(&self) -> i64 {
        self.snapshot.lake.store().environment().now_micros().saturating_sub(self.settings.tombstone_micros)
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
        let mut transaction = self.lake.begin()?;
        if let Some(table) = transaction.snapshot().table_with_id(write.table)? {
            transaction.rewrite("FLUSH", &table, table.view().inlined_files()?)?;
        }
        transaction.commit().map(drop)
    }
}
