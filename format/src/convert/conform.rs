//! Brings incoming rows into the shape of a table, and holds them to its constraints.

use arrow::array::*;
use arrow::datatypes::{DataType, SchemaRef};

use super::nested::{field_sources, parts_of};
use super::{check_nothing_lost, convert, mismatch, shared, value_text};
use crate::calendar::DAY_MICROS;
use crate::{Datum, Error, Field, Result, Schema, Type};

/// Matches the columns of batches to a table's by name, and converts them.
pub struct Conformer {
    schema: Schema,
    arrow: SchemaRef,
}

impl Conformer {
    /// For a table with `schema`.
    pub fn new(schema: &Schema) -> Self {
        // In a generated column, NULL stands for the value that the table's writer will compute.
        let open = |field: &Field| match field.generated {
            Some(_) => Field { nullable: true, refuses_new_nulls: false, ..field.clone() },
            None => field.clone(),
        };
        let schema = Schema::of(schema.fields().iter().map(open));
        Self { arrow: schema.to_arrow(), schema }
    }

    /// The rows of `batch` with the table's columns, in their Arrow forms.
    pub fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut given: Vec<Option<&ArrayRef>> = vec![None; self.schema.fields().len()];
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if given[self.schema.position(field.name())?].replace(column).is_some() {
                return Err(Error::invalid(format!("column {} is given twice", field.name())));
            }
        }
        let columns = self.schema.fields().iter().zip(self.arrow.fields()).zip(given).map(
            |((field, arrow), column)| {
                conform_column(field, arrow.data_type(), column, batch.num_rows())
                    .map_err(|error| error.within(format!("column {}", field.name)))
            },
        );
        Ok(RecordBatch::try_new(self.arrow.clone(), columns.collect::<Result<_>>()?)?)
    }
}

fn conform_column(field: &Field, to: &DataType, column: Option<&ArrayRef>, rows: usize) -> Result<ArrayRef> {
    let column = match column {
        Some(column) => {
            check_assignable(column.data_type(), to)?;
            check_nothing_lost(column, to)?;
            with_defaults(&field.data_type, column.data_type(), convert(column, to)?)?
        }
        None if field.default.is_some() && field.write_default.is_none() => {
            return Err(Error::invalid("it is missing, and only SQL computes its DEFAULT"));
        }
        None => Datum::repeated(field.write_default.as_ref(), to, rows)?,
    };
    if !field.takes_null() && column.null_count() > 0 {
        return Err(Error::invalid("NULL in a NOT NULL column"));
    }
    check_values(&field.data_type, &column)?;
    Ok(column)
}

/// Puts their defaults into the fields of structs that a value of type `given` left out.
pub fn with_defaults(data_type: &Type, given: &DataType, column: ArrayRef) -> Result<ArrayRef> {
    fn has_any(data_type: &Type) -> bool {
        data_type.children().iter().any(|part| part.write_default.is_some() || has_any(&part.data_type))
    }
    Ok(match (data_type, given) {
        _ if !has_any(data_type) => column,
        (Type::Array(element), DataType::List(given) | DataType::LargeList(given)) => {
            let (field, offsets, values, nulls) = column.as_list::<i32>().clone().into_parts();
            shared(ListArray::try_new(
                field,
                offsets,
                with_defaults(&element.data_type, given.data_type(), values)?,
                nulls,
            )?)
        }
        (Type::Map(key, value), DataType::Map(given, _)) => {
            let (field, offsets, pairs, nulls, is_sorted) = column.as_map().clone().into_parts();
            let DataType::Struct(given) = given.data_type() else { return Ok(column) };
            let (arrow, parts, _) = pairs.into_parts();
            let parts = [key, value].into_iter().zip(given).zip(parts);
            let parts =
                parts.map(|((field, given), part)| with_defaults(&field.data_type, given.data_type(), part));
            let pairs = StructArray::try_new(arrow, parts.collect::<Result<_>>()?, None)?;
            shared(MapArray::try_new(field, offsets, pairs, nulls, is_sorted)?)
        }
        (Type::Struct(fields), DataType::Struct(given)) => {
            let (arrow, parts, nulls) = column.as_struct().clone().into_parts();
            let part = |((field, part), source): ((&Field, ArrayRef), Option<usize>)| match source {
                Some(source) => with_defaults(&field.data_type, given[source].data_type(), part),
                None => Datum::repeated(field.write_default.as_ref(), part.data_type(), part.len()),
            };
            let parts = fields.iter().zip(parts).zip(field_sources(given, &arrow)).map(part);
            shared(StructArray::try_new(arrow.clone(), parts.collect::<Result<_>>()?, nulls)?)
        }
        _ => column,
    })
}

/// Refuses a type that only an explicit cast may turn into `to`, such as a number for a date.
pub fn check_assignable(from: &DataType, to: &DataType) -> Result<()> {
    use DataType as A;
    let is_moment = |data_type: &A| matches!(data_type, A::Date32 | A::Date64 | A::Timestamp(..));
    let is_assignable = match from {
        A::Dictionary(_, values) => return check_assignable(values, to),
        A::RunEndEncoded(_, values) => return check_assignable(values.data_type(), to),
        A::Null => true,
        A::Duration(_) => to == &A::Int64,
        A::Time32(_) | A::Time64(_) => matches!(to, A::Time64(_)),
        _ if from.is_string() => !to.is_nested(),
        _ if from.is_numeric() => to.is_numeric(),
        _ if from.is_binary() => to.is_binary() || to.is_string(),
        _ if from.is_nested() => to.is_nested(),
        _ => from == to || (is_moment(from) && is_moment(to)),
    };
    if is_assignable { Ok(()) } else { Err(mismatch(from, to)) }
}

/// Checks what Arrow's types do not: lengths of text, digits of decimals, times of day.
fn check_values(data_type: &Type, column: &ArrayRef) -> Result<()> {
    let misfit = match data_type {
        Type::Varchar(limit) | Type::Char(limit) => {
            let is_long = |text: &str| text.len() > *limit as usize && text.chars().count() > *limit as usize;
            column.as_string_view().iter().position(|text| text.is_some_and(is_long))
        }
        Type::Decimal { precision, .. } => {
            let limit = 10u128.pow(u32::from(*precision));
            let values = column.as_primitive::<arrow::datatypes::Decimal128Type>().values();
            // No magnitude has a higher bit than these. That nearly always settles it, without a branch.
            let bits = values.iter().fold(0, |bits, value| bits | (value ^ (value >> 127))) as u128;
            let rows = if bits < limit - 1 { 0 } else { values.len() };
            (0..rows).find(|&row| values[row].unsigned_abs() >= limit && column.is_valid(row))
        }
        Type::Time => super::time::ticks(column)?
            .iter()
            .position(|time| time.is_some_and(|t| !(0..DAY_MICROS).contains(&t))),
        Type::Array(element) => return check_values(&element.data_type, column.as_list::<i32>().values()),
        Type::Map(..) | Type::Struct(_) => {
            let parts = parts_of(column.as_map_opt().map_or_else(|| column.as_struct(), MapArray::entries))?;
            return data_type
                .children()
                .iter()
                .zip(&parts)
                .try_for_each(|(field, part)| check_values(&field.data_type, part));
        }
        _ => None,
    };
    match misfit {
        Some(_) if data_type == &Type::Time => Err(Error::invalid("a TIME must lie within one day")),
        Some(row) if data_type.is_text() => {
            Err(Error::invalid(format!("{} is too long for {data_type}", value_text(column, row))))
        }
        Some(row) => {
            Err(Error::invalid(format!("{} is out of range for {data_type}", value_text(column, row))))
        }
        None => Ok(()),
    }
}
