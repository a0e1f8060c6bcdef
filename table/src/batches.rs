//! Rows on their way in and out.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use lakebed_format::{Error, Result};

/// What a write takes: a batch, or the outcome of reading one. So a scan's [`Batches`] and any of
/// Arrow's readers can be written as they are. An error among them fails the write.
pub trait IntoBatch {
    /// The batch, or why there is none.
    fn into_batch(self) -> Result<RecordBatch>;
}

impl IntoBatch for RecordBatch {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self)
    }
}

impl<E: Into<Error>> IntoBatch for Result<RecordBatch, E> {
    fn into_batch(self) -> Result<RecordBatch> {
        self.map_err(Into::into)
    }
}

/// Arrow batches of one schema, computed as they are taken.
pub struct Batches {
    schema: SchemaRef,
    batches: lakebed_format::spill::Batches<'static>,
}

impl Batches {
    pub(crate) fn new(schema: SchemaRef, batches: lakebed_format::spill::Batches<'static>) -> Self {
        Self { schema, batches }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The same batches as Arrow's own kind of reader.
    pub fn into_reader(self) -> impl RecordBatchReader + Send {
        arrow::array::RecordBatchIterator::new(
            self.batches.map(|batch| batch.map_err(ArrowError::from)),
            self.schema,
        )
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}

impl std::fmt::Debug for Batches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches").field("schema", &self.schema).finish_non_exhaustive()
    }
}
