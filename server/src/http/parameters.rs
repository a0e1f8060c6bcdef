//! The three forms of a request for SQL, and the values of its parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, ListArray, NullArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use lakebed_format::{Error, Result};
use lakebed_syntax::number_parameters;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::arrow_input::read_stream;
use crate::numbers::exact_numbers;

/// In an Arrow stream of parameters, the metadata of the schema has the text under this key.
const SQL_KEY: &str = "sql";

pub(crate) struct SqlRequest {
    pub sql: String,
    /// Each has one value.
    pub parameters: Vec<ArrayRef>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonRequest<'a> {
    sql: String,
    #[serde(borrow)]
    parameters: Option<&'a RawValue>,
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::invalid(format!("the request is malformed: {cause}")))
}

fn all_parsed<'a, T: Deserialize<'a>, C: FromIterator<Option<T>>>(values: &[&'a RawValue]) -> Result<C> {
    values.iter().map(|value| parsed(value.get())).collect()
}

/// `values` in one column. A number keeps all of its digits.
fn column(values: &[&RawValue]) -> Result<ArrayRef> {
    let texts = || values.iter().map(|value| Some(value.get()).filter(|text| *text != "null"));
    let is_number = |text: &str| text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    Ok(match texts().flatten().next() {
        None => Arc::new(NullArray::new(values.len())),
        Some("true" | "false") => Arc::new(all_parsed::<bool, BooleanArray>(values)?),
        Some(first) if first.starts_with('"') => Arc::new(all_parsed::<String, StringViewArray>(values)?),
        Some(_) if texts().flatten().all(is_number) => match all_parsed::<i64, Int64Array>(values) {
            Ok(integers) => Arc::new(integers),
            Err(_) => exact_numbers(Arc::new(StringViewArray::from_iter(texts())))?,
        },
        Some(_) => {
            return Err(Error::invalid(
                "a parameter is null, a boolean, a number, a string, or a list of one of those",
            ));
        }
    })
}

fn parameter(value: &RawValue) -> Result<ArrayRef> {
    if !value.get().starts_with('[') {
        return column(&[value]);
    }
    let elements = column(&parsed::<Vec<_>>(value.get())?)?;
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths([elements.len()]), elements, None)?))
}

fn text_of(body: &[u8]) -> Result<&str> {
    str::from_utf8(body)
        .map(|text| text.trim_start_matches('\u{feff}'))
        .map_err(|_| Error::invalid("the request is not UTF-8 text"))
}

impl SqlRequest {
    pub fn of_text(body: &[u8]) -> Result<Self> {
        Ok(Self { sql: text_of(body)?.to_owned(), parameters: Vec::new() })
    }

    pub fn of_json(body: &[u8]) -> Result<Self> {
        let JsonRequest { sql, parameters } = parsed(text_of(body)?)?;
        let numbered = number_parameters(&sql)?;
        let values: Vec<&RawValue> = match parameters.map(RawValue::get) {
            None => Vec::new(),
            Some(named) if named.starts_with('{') => {
                let mut named: BTreeMap<String, &RawValue> = parsed(named)?;
                let value = |name: &String| {
                    named
                        .remove(name)
                        .ok_or_else(|| Error::invalid(format!("the parameter {name} has no value")))
                };
                let values = numbered.names.iter().map(value).collect::<Result<_>>()?;
                named.keys().next().map_or(Ok(values), |name| {
                    Err(Error::invalid(format!("the statement has no parameter {name}")))
                })?
            }
            Some(listed) => parsed(listed)?,
        };
        if values.len() != numbered.count {
            return Err(Error::invalid(format!(
                "the text has {} parameters, and the request {} values",
                numbered.count,
                values.len()
            )));
        }
        Ok(Self {
            sql: numbered.sql.into_owned(),
            parameters: values.into_iter().map(parameter).collect::<Result<_>>()?,
        })
    }

    pub fn of_arrow(body: &[u8]) -> Result<Self> {
        let upload = read_stream(body)?;
        let sql = upload.schema().metadata().get(SQL_KEY);
        let sql = sql.ok_or_else(|| {
            Error::invalid(format!("the metadata of the schema must have the text under the key {SQL_KEY}"))
        })?;
        Ok(Self { sql: sql.to_string(), parameters: upload.only_row()? })
    }
}
