//! Writes the rows of an INSERT, as one commit.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::sink::DataSink;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures_util::TryStreamExt;
use lakebed_table::engine::{EngineFiles, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Table, Transaction, WrittenFiles};

use crate::blocking;

#[derive(Debug)]
pub(crate) struct Sink {
    pub table: Table,
    pub schema: SchemaRef,
    pub operation: InsertOp,
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LakebedSink: table={}", self.table.name())
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, mut batches: SendableRecordBatchStream, _: &Arc<TaskContext>) -> Result<u64> {
        let (table, operation) = (self.table.clone(), self.operation);
        if operation == InsertOp::Replace {
            let batches: Vec<RecordBatch> = batches.try_collect().await?;
            return blocking(move || {
                at_its_version(&table, |transaction| transaction.upsert(table.name(), batches))
            })
            .await;
        }
        let mut writer = blocking(move || table.lake().begin()?.small_writer(&table, false)).await?;
        while let Some(batch) = batches.try_next().await? {
            writer = blocking(move || writer.write(&batch).map(|()| writer)).await?;
        }
        let table = self.table.clone();
        blocking(move || commit(&table, writer.finish()?, operation)).await
    }
}

fn commit(table: &Table, files: WrittenFiles, operation: InsertOp) -> lakebed_table::Result<u64> {
    let rows = files.rows();
    if operation == InsertOp::Overwrite {
        at_its_version(table, |transaction| transaction.overwrite(table.name(), files))?;
    } else {
        table.lake().transact(|transaction| transaction.add_files(files.share()))?;
    }
    Ok(rows)
}

/// The new rows may follow from those that the statement read. So it conflicts with what has changed
/// since, and is not tried again.
fn at_its_version(
    table: &Table,
    write: impl FnOnce(&mut Transaction) -> lakebed_table::Result<u64>,
) -> lakebed_table::Result<u64> {
    let mut transaction = table.snapshot().begin();
    let rows = write(&mut transaction)?;
    transaction.commit().map(|_| rows)
}
