//! Rows as JSON objects. Decimals keep all their digits, and NaN and the infinities are strings.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::DataType;
use lakebed_table::Result;

use super::{emit, texts};

pub(super) fn write(
    as_lines: bool,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: &mut impl Write,
) -> Result<()> {
    let mut is_first = true;
    for batch in batches {
        for object in values(&(std::sync::Arc::new(StructArray::from(batch?)) as ArrayRef))? {
            let (before, after) = if as_lines {
                ("", "\n")
            } else if is_first {
                ("[", "")
            } else {
                (",\n", "")
            };
            emit(out, &format!("{before}{object}{after}"))?;
            is_first = false;
        }
    }
    emit(
        out,
        if as_lines {
            ""
        } else if is_first {
            "[]\n"
        } else {
            "]\n"
        },
    )
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The JSON of each row.
fn values(array: &ArrayRef) -> Result<Vec<String>> {
    let spans = |offsets: &[i32], parts: Vec<String>, [open, close]: [&str; 2]| {
        offsets
            .windows(2)
            .map(|span| format!("{open}{}{close}", parts[span[0] as usize..span[1] as usize].join(",")))
            .collect()
    };
    let mut rows: Vec<String> = match array.data_type() {
        DataType::Struct(fields) => {
            let names: Vec<String> = fields.iter().map(|field| string(field.name())).collect();
            let columns = array.as_struct().columns().iter().map(values).collect::<Result<Vec<_>>>()?;
            let members = |row: usize| {
                names
                    .iter()
                    .zip(&columns)
                    .map(|(name, column)| format!("{name}:{}", column[row]))
                    .collect::<Vec<_>>()
                    .join(",")
            };
            (0..array.len()).map(|row| format!("{{{}}}", members(row))).collect()
        }
        DataType::List(_) => spans(
            array.as_list::<i32>().value_offsets(),
            values(array.as_list::<i32>().values())?,
            ["[", "]"],
        ),
        DataType::Map(..) => {
            let map = array.as_map();
            let keys = texts(map.keys())?;
            let pairs = keys
                .iter()
                .zip(values(map.values())?)
                .map(|(key, value)| format!("{}:{value}", string(key.unwrap_or_default())));
            spans(map.value_offsets(), pairs.collect(), ["{", "}"])
        }
        data_type => {
            let is_bare = |text: &str| {
                data_type == &DataType::Boolean
                    || (data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()))
            };
            texts(array)?
                .iter()
                .map(Option::unwrap_or_default)
                .map(|text| if is_bare(text) { text.to_owned() } else { string(text) })
                .collect()
        }
    };
    if let Some(nulls) = array.logical_nulls() {
        (!nulls.inner()).set_indices().for_each(|row| rows[row] = "null".to_owned());
    }
    Ok(rows)
}
