//! `get_json_object` and `from_json`. As in Spark, text that is no JSON gives NULL.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakebed_format::convert::{convert, convert_or_null};
use lakebed_format::{Error, Result, Type, same_name};
use serde_json::Value;

/// Reads JSON text as a value of a type, from a path within it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct FromJson {
    to: DataType,
    signature: Signature,
}

pub(super) fn call(text: Expr, path: Expr, to: DataType) -> Expr {
    ScalarUDF::from(FromJson { to, signature: Signature::string(2, Volatility::Immutable) })
        .call(vec![text, path])
}

/// Follows a path such as `$.a[0]['b c']`.
fn follow<'a>(mut value: Option<&'a Value>, path: &str) -> Result<Option<&'a Value>> {
    let malformed =
        || Error::invalid(format!("'{path}' is no JSON path of names and indexes, such as $.a[0].b"));
    let mut rest = path.strip_prefix('$').filter(|rest| !rest.contains('*')).ok_or_else(malformed)?;
    while !rest.is_empty() {
        let step;
        if let Some(after) = rest.strip_prefix('.') {
            (step, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            value = value.and_then(|value| value.get(step));
        } else if let Some(after) = rest.strip_prefix("['") {
            (step, rest) = after.split_once("']").ok_or_else(malformed)?;
            value = value.and_then(|value| value.get(step));
        } else {
            (step, rest) =
                rest.strip_prefix('[').and_then(|after| after.split_once(']')).ok_or_else(malformed)?;
            let index: usize = step.parse().map_err(|_| malformed())?;
            value = value.and_then(|value| value.get(index));
        }
    }
    Ok(value)
}

/// A value of another shape than the type's is NULL.
fn to_array(values: &[Option<&Value>], to: &DataType) -> Result<ArrayRef> {
    let nulls = |has_shape: fn(&Value) -> bool| {
        Some(values.iter().map(|value| value.is_some_and(has_shape)).collect::<NullBuffer>())
    };
    Ok(match to {
        DataType::List(element) => {
            let lists =
                || values.iter().map(|value| value.and_then(Value::as_array).map_or(&[][..], Vec::as_slice));
            let elements = to_array(&lists().flatten().map(Some).collect::<Vec<_>>(), element.data_type())?;
            Arc::new(ListArray::try_new(
                element.clone(),
                OffsetBuffer::from_lengths(lists().map(<[Value]>::len)),
                elements,
                nulls(Value::is_array),
            )?)
        }
        DataType::Struct(fields) => {
            let column = |field: &arrow::datatypes::FieldRef| {
                let members = values.iter().map(|value| {
                    value.and_then(|value| {
                        value.get(field.name()).or_else(|| {
                            Some(value.as_object()?.iter().find(|(key, _)| same_name(key, field.name()))?.1)
                        })
                    })
                });
                to_array(&members.collect::<Vec<_>>(), field.data_type())
            };
            Arc::new(StructArray::try_new(
                fields.clone(),
                fields.iter().map(column).collect::<Result<_>>()?,
                nulls(Value::is_object),
            )?)
        }
        DataType::Map(entries, _) => {
            let DataType::Struct(parts) = entries.data_type() else {
                return Err(Error::invalid("a map needs a key and a value"));
            };
            let maps = || values.iter().map(|value| value.and_then(Value::as_object));
            let keys: ArrayRef =
                Arc::new(StringViewArray::from_iter_values(maps().flatten().flat_map(|map| map.keys())));
            let items = to_array(
                &maps().flatten().flat_map(|map| map.values().map(Some)).collect::<Vec<_>>(),
                parts[1].data_type(),
            )?;
            let pairs = StructArray::try_new(
                parts.clone(),
                vec![convert(&keys, parts[0].data_type())?, items],
                None,
            )?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                OffsetBuffer::from_lengths(maps().map(|map| map.map_or(0, |map| map.len()))),
                pairs,
                nulls(Value::is_object),
                false,
            )?)
        }
        _ => {
            let text = |value: &Option<&Value>| {
                value
                    .filter(|value| !value.is_null())
                    .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            };
            convert_or_null(
                &(Arc::new(values.iter().map(text).collect::<StringViewArray>()) as ArrayRef),
                to,
            )?
        }
    })
}

impl ScalarUDFImpl for FromJson {
    fn name(&self) -> &str {
        "from_json"
    }

    fn schema_name(&self, arguments: &[Expr]) -> datafusion_common::Result<String> {
        Ok(format!(
            "from_json({}, {}, {})",
            arguments[0].schema_name(),
            arguments[1].schema_name(),
            Type::describe(&self.to)
        ))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.to.clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        super::invoke(&arguments, |arguments| {
            let (texts, paths) =
                (convert(&arguments[0], &DataType::Utf8View)?, convert(&arguments[1], &DataType::Utf8View)?);
            let documents: Vec<Option<Value>> =
                texts.as_string_view().iter().map(|text| serde_json::from_str(text?).ok()).collect();
            let found = documents
                .iter()
                .zip(paths.as_string_view())
                .map(|(document, path)| path.map_or(Ok(None), |path| follow(document.as_ref(), path)));
            to_array(&found.collect::<Result<Vec<_>>>()?, &self.to)
        })
    }
}
