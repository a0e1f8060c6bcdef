//! How rows get into a table. Statements, pipes and derived tables share it.

pub(crate) mod defaults;
pub(crate) mod evolution;
pub(crate) mod files;
pub(crate) mod formulas;
pub(crate) mod rows;

use arrow::array::RecordBatch;
use lakebed_format::spill::Batches;
use lakebed_format::{Field, Result};

/// `rows` under the names of `fields`.
pub(crate) fn named(rows: Batches<'static>, fields: &[Field]) -> impl Iterator<Item = Result<RecordBatch>> {
    rows.map(|batch| {
        let columns =
            fields.iter().zip(batch?.into_parts().1).map(|(field, column)| (&field.name, column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    })
}
