//! Scans give text and bytes as views, which much of pyarrow and of Arrow for Java cannot work with.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use lakebed_format::{ErrorKind, Result, contain_panic};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;

/// The same rows with `Utf8` and `Binary`, at any depth.
pub fn without_views(batches: Batches) -> Batches {
    let schema = Arc::new(plain_schema(batches.schema()));
    let to = schema.clone();
    let pieces = move |batch: Result<RecordBatch>| match batch.and_then(|batch| convert(&batch, &to)) {
        Ok(pieces) => pieces.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    };
    Batches::new(schema, Box::new(batches.flat_map(pieces)))
}

/// The columns that [`without_views`] gives.
pub fn plain_schema(schema: &Schema) -> Schema {
    Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>())
}

fn plain(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(element) => DataType::List(plain(element)),
        DataType::Map(entries, is_sorted) => DataType::Map(plain(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

/// A batch whose text passes 2 GB, the reach of plain offsets, becomes several.
fn convert(batch: &RecordBatch, to: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let rows = batch.num_rows();
    let whole = contain_panic(ErrorKind::Invalid, || {
        let columns =
            batch.columns().iter().zip(to.fields()).map(|(column, field)| cast(column, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(to.clone(), columns.collect::<Result<_, _>>()?, &options)?)
    });
    match whole {
        Err(_) if rows > 1 => Ok([
            convert(&batch.slice(0, rows / 2), to)?,
            convert(&batch.slice(rows / 2, rows - rows / 2), to)?,
        ]
        .concat()),
        whole => Ok(vec![whole?]),
    }
}
