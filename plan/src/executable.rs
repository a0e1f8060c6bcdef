//! A query that is ready to run.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lakebed_format::convert::convert;
use lakebed_format::{Result, Type};
use lakebed_query::{Context, Plan};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;

/// Operators, and the names of the columns that they give.
pub struct Executable {
    /// The operators.
    pub plan: Plan,
    /// The header of the result.
    pub names: Vec<String>,
}

/// The columns of a result.
pub(crate) fn header(names: &[String], types: &[DataType]) -> SchemaRef {
    let field = |(name, data_type): (&String, &DataType)| match data_type {
        DataType::FixedSizeBinary(16) => lakebed_format::Field::new(name, Type::Uuid).to_arrow(),
        _ => Field::new(name, data_type.clone(), true),
    };
    Arc::new(Schema::new(names.iter().zip(types).map(field).collect::<Vec<_>>()))
}

impl Executable {
    /// Starts the query. Its rows are computed as they are taken.
    pub fn execute(&self, context: &Context) -> Result<Batches> {
        let schema = header(&self.names, self.plan.types());
        let named = schema.clone();
        let name = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let columns = columns
                .iter()
                .zip(named.fields())
                .map(|(column, field)| convert(column, field.data_type()))
                .collect::<Result<_>>()?;
            Ok(RecordBatch::try_new_with_options(
                named.clone(),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?)
        };
        Ok(Batches::new(schema, Box::new(self.plan.execute(context)?.map(name))))
    }
}
