//! Between Arrow and the protocol's values.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use lakebed_format::{Datum, Error, Field, Result};
use serde_json::{Value, json};

pub type Row = Vec<Option<Datum>>;

pub fn to_json(column: &dyn Array, row: usize) -> Value {
    let all = |values: &dyn Array| (0..values.len()).map(|row| to_json(values, row)).collect::<Vec<_>>();
    match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        DataType::List(_) => all(&column.as_list::<i32>().value(row)).into(),
        DataType::Map(..) => {
            let entries = column.as_map().value(row);
            all(entries.column(0)).into_iter().zip(all(entries.column(1))).map(|pair| json!(pair)).collect()
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(column.as_struct().columns());
            members.map(|(field, values)| (field.name().clone(), to_json(values, row))).collect()
        }
        _ => json!(Datum::from_array(column, row)),
    }
}

pub fn to_array(value: Option<&Datum>, field: &Field) -> Result<ArrayRef> {
    let data_type = field.data_type.to_arrow();
    value.map_or_else(|| Ok(new_null_array(&data_type, 1)), |value| value.to_array(&data_type))
}

pub fn to_batch(fields: &[&Field], rows: &[Row]) -> Result<RecordBatch> {
    if rows.iter().any(|row| row.len() != fields.len()) {
        return Err(Error::invalid(format!("a row must have {} values", fields.len())));
    }
    let column = |(place, field): (usize, &&Field)| {
        let values =
            rows.iter().map(|row| to_array(row[place].as_ref(), field)).collect::<Result<Vec<_>>>()?;
        Ok((
            field.name.clone(),
            arrow::compute::concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        ))
    };
    Ok(RecordBatch::try_from_iter(fields.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?)?)
}
