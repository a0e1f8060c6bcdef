//! Brings a stored nested column into the shape that its table has now.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Int64Type};
use parquet::basic::Type as PhysicalType;

use super::leaves::id_of;
use super::{ParquetFile, StoredColumn};
use crate::convert::{check_nothing_lost, convert};
use crate::{Datum, Error, Field, Result, Type};

impl ParquetFile {
    /// What [`arrow_reader`](Self::arrow_reader) gave for `field`, as `to`. In a table's file, the
    /// fields of structs are matched by id.
    pub fn adapt(
        &self,
        column: StoredColumn,
        stored: &ArrayRef,
        field: &Field,
        to: &DataType,
    ) -> Result<ArrayRef> {
        let stored = &if self.calendar.is_gregorian() {
            stored.clone()
        } else {
            let leaves =
                &self.metadata.parquet_schema().columns()[self.columns[column.position].leaves.clone()];
            let mut is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
            self.calendar.to_gregorian(stored, &mut is_int96)?
        };
        if self.matches_by_id {
            // An INT96 has no zone, and is in UTC.
            let in_utc = matches!(stored.data_type(), DataType::Timestamp(_, None))
                .then(|| convert(stored, &field.data_type.to_arrow()));
            let reshaped = reshape(self, stored, &field.data_type)?;
            check_nothing_lost(&reshaped, to)?;
            convert(&in_utc.unwrap_or(Ok(reshaped))?, to)
        } else {
            check_nothing_lost(stored, to)?;
            convert(stored, to)
                .and_then(|converted| check_no_digit_lost(stored, &converted).map(|()| converted))
        }
    }
}

/// Where one file has a column as BIGINT and another as DOUBLE, long numbers must not round.
fn check_no_digit_lost(stored: &ArrayRef, converted: &ArrayRef) -> Result<()> {
    let (Some(numbers), true) = (stored.as_primitive_opt::<Int64Type>(), converted.data_type().is_floating())
    else {
        return Ok(());
    };
    let is_rounded = |number: &i64| *number as f64 as i128 != i128::from(*number);
    numbers
        .iter()
        .flatten()
        .find(is_rounded)
        .map_or(Ok(()), |number| Err(Error::invalid(format!("a DOUBLE would lose digits of {number}"))))
}

fn holding(field: &FieldRef, values: &dyn Array) -> FieldRef {
    Arc::new((**field).clone().with_data_type(values.data_type().clone()))
}

/// Gives each struct within `stored` the fields of `wanted`. Leaves keep their stored types.
fn reshape(file: &ParquetFile, stored: &ArrayRef, wanted: &Type) -> Result<ArrayRef> {
    Ok(match (stored.data_type(), wanted) {
        (DataType::List(_), Type::Array(element)) => {
            let (field, offsets, values, nulls) = stored.as_list::<i32>().clone().into_parts();
            let values = reshape(file, &values, &element.data_type)?;
            Arc::new(ListArray::try_new(holding(&field, &values), offsets, values, nulls)?)
        }
        (DataType::Map(..), Type::Map(key, value)) => {
            let (field, offsets, pairs, nulls, is_sorted) = stored.as_map().clone().into_parts();
            let part = |((field, column), wanted): ((&FieldRef, &ArrayRef), &Field)| {
                reshape(file, column, &wanted.data_type).map(|column| (holding(field, &column), column))
            };
            let parts = pairs.fields().iter().zip(pairs.columns()).zip([&**key, &**value]).map(part);
            let (fields, columns): (Vec<_>, _) = parts.collect::<Result<_>>()?;
            let pairs = StructArray::try_new(fields.into(), columns, None)?;
            Arc::new(MapArray::try_new(holding(&field, &pairs), offsets, pairs, nulls, is_sorted)?)
        }
        (DataType::Struct(members), Type::Struct(fields)) => {
            let member = |field: &Field| {
                let column = match members
                    .iter()
                    .position(|member| file.is_field(id_of(member), member.name(), field))
                {
                    Some(position) => reshape(file, stored.as_struct().column(position), &field.data_type)?,
                    None => Datum::repeated(
                        field.initial_default.as_ref(),
                        &field.data_type.to_arrow(),
                        stored.len(),
                    )?,
                };
                Ok((ArrowField::new(&field.name, column.data_type().clone(), true), column))
            };
            let (fields, columns): (Vec<_>, _) = fields.iter().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.into(), columns, stored.nulls().cloned())?)
        }
        _ => stored.clone(),
    })
}
