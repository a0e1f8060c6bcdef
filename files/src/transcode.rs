//! Writes the rows of a file in another format as Parquet, which scans can read.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lakebed_format::{Resources, Result};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// A row group is held in memory until it has about this size.
const ROW_GROUP_BYTES: usize = 32 << 20;

pub(crate) fn to_parquet(
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    resources: &Resources,
    sink: &mut std::fs::File,
) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(sink, schema, Some(properties))?;
    for batch in batches {
        resources.cancellation.check()?;
        writer.write(&batch?)?;
        if writer.memory_size() > ROW_GROUP_BYTES {
            writer.flush()?;
        }
    }
    Ok(writer.close().map(drop)?)
}
