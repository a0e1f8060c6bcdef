//! What a write from Python does to its rows before the table converts them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema as ArrowSchema};
use lakebed_format::convert::{check_assignable, check_nothing_lost, convert};
use lakebed_format::{Result, Schema};
use lakebed_sql::internal::in_zone;

use crate::exchange::Offered;

/// The columns of a table, and the time zone of a session.
#[derive(Clone)]
pub struct Fit(Schema, Arc<str>);

impl Fit {
    pub fn new(session: &lakebed_sql::Session, name: &[String]) -> Result<Self> {
        Ok(Self(session.table(name, None)?.described().schema().clone(), session.time_zone().into()))
    }

    pub fn batches(&self, rows: Offered) -> Result<Vec<RecordBatch>> {
        rows.batches()?.into_iter().map(|batch| self.batch(batch)).collect()
    }

    pub fn batch(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let (schema, columns, rows) = batch.into_parts();
        let (mut fields, mut fitted) = (Vec::new(), Vec::new());
        for (field, column) in schema.fields().iter().zip(columns) {
            let column = match self.0.field(field.name()) {
                Ok(to) => self.column(column, &to.data_type.to_arrow()),
                Err(_) => Ok(column),
            };
            let column = column.map_err(|error| error.within(format!("column {}", field.name())))?;
            fields.push((**field).clone().with_data_type(column.data_type().clone()));
            fitted.push(column);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::new(ArrowSchema::new(fields)), fitted, &options)?)
    }

    pub fn check_exact(&self, rows: Offered) -> Result<()> {
        for batch in self.batches(rows)? {
            for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                let Ok(to) = self.0.field(field.name()) else { continue };
                check_nothing_lost(column, &to.data_type.to_arrow())
                    .map_err(|error| error.within(format!("column {}", field.name())))?;
            }
        }
        Ok(())
    }

    /// Times are read on the session's clock, as in SQL.
    fn column(&self, column: ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let (column, local) =
            (convert(&column, &in_zone(column.data_type(), &self.1))?, in_zone(to, &self.1));
        if local == *to {
            return Ok(column);
        }
        check_assignable(column.data_type(), &local)?;
        check_nothing_lost(&column, &local)?;
        convert(&column, &local)
    }
}
