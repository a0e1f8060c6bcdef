//! A result as JSON, in which every number keeps its digits whatever reads it.

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use lakebed_files::write::Render;
use lakebed_format::{Field, Result};
use serde_json::{Value, json};

/// The name and the type of each column.
pub(crate) fn columns(schema: &Schema) -> Value {
    let column = |field: &FieldRef| {
        let own = Field::of_query(field.name(), field.data_type()).map(|own| own.data_type.to_string());
        json!({"name": field.name(), "type": own.unwrap_or_else(|_| "INTERVAL".to_owned())})
    };
    schema.fields().iter().map(column).collect()
}

/// The text before the first row.
pub(crate) fn start(schema: &Schema) -> String {
    format!("{{\"columns\":{},\"rows\":[", columns(schema))
}

/// The text of the rows of `batch`, which come after `rows_before` others.
pub(crate) fn rows(batch: &RecordBatch, rows_before: usize) -> Result<String> {
    let render = Render::for_any_json_reader();
    let columns = batch.columns().iter().map(|column| render.json(column)).collect::<Result<Vec<_>>>()?;
    let mut json = String::new();
    for row in 0..batch.num_rows() {
        json.push_str(if rows_before + row == 0 { "\n[" } else { ",\n[" });
        for (position, column) in columns.iter().enumerate() {
            json.extend([if position == 0 { "" } else { "," }, column.value(row)]);
        }
        json.push(']');
    }
    Ok(json)
}
