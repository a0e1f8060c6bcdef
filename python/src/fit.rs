//! What a write from Python does to its rows before the table converts them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema as ArrowSchema, TimeUnit};
use lakebed_format::convert::{check_assignable, check_no_time_lost, convert};
use lakebed_format::{Error, Result, Schema, same_name};
use lakebed_sql::internal::in_zone;

use crate::exchange::Offered;

/// The columns of a table, and the time zone of a session.
#[derive(Clone)]
pub struct Fit(Schema, Arc<str>);

impl Fit {
    pub fn new(session: &lakebed_sql::Session, name: &[String]) -> Result<Self> {
        Ok(Self(session.snapshot()?.table(name.to_vec())?.schema().clone(), session.time_zone().into()))
    }

    pub fn batches(&self, rows: Offered) -> Result<Vec<RecordBatch>> {
        let fitted = |batch: RecordBatch| {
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
        };
        rows.batches()?.into_iter().map(fitted).collect()
    }

    /// Times are read on the session's clock, as in SQL.
    fn column(&self, column: ArrayRef, to: &DataType) -> Result<ArrayRef> {
        check_parts(column.data_type(), to)?;
        // A frame takes the unit of a duration from its values, so two frames may differ in it.
        if let DataType::Duration(unit) = column.data_type() {
            let ticks = convert(&column, &DataType::Int64)?;
            let micros = arrow::compute::cast(&column, &DataType::Duration(TimeUnit::Microsecond))?;
            let again =
                convert(&arrow::compute::cast(&micros, &DataType::Duration(*unit))?, &DataType::Int64)?;
            let lossy = || {
                Error::invalid("a duration is stored in whole microseconds; convert it to a number yourself")
            };
            return if again == ticks { Ok(micros) } else { Err(lossy()) };
        }
        let (column, local) =
            (convert(&column, &in_zone(column.data_type(), &self.1))?, in_zone(to, &self.1));
        if local == *to {
            return Ok(column);
        }
        check_assignable(column.data_type(), &local)?;
        check_no_time_lost(&column, &local)?;
        convert(&column, &local)
    }
}

/// Refuses a struct that has none of the wanted names, which SQL would match by position.
fn check_parts(from: &DataType, to: &DataType) -> Result<()> {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    match (from, to) {
        (Struct(given), Struct(wanted)) => given.iter().try_for_each(|part| {
            let wanted = wanted.iter().find(|wanted| same_name(wanted.name(), part.name()));
            let wanted =
                wanted.ok_or_else(|| Error::invalid(format!("there is no field {}", part.name())))?;
            check_parts(part.data_type(), wanted.data_type())
        }),
        (List(given) | LargeList(given) | FixedSizeList(given, _), List(wanted)) => {
            check_parts(given.data_type(), wanted.data_type())
        }
        (Map(given, _), Map(wanted, _)) => match (given.data_type(), wanted.data_type()) {
            (Struct(given), Struct(wanted)) => given
                .iter()
                .zip(wanted)
                .try_for_each(|(given, wanted)| check_parts(given.data_type(), wanted.data_type())),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
