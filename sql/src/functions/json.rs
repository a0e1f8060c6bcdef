//! Functions on JSON text. As in Spark, text that is no JSON gives NULL; in a pipe it is an error, so that
//! the message is set aside.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Type};

use lakebed_files::json;
use lakebed_files::values::{Bytes, Cell, Rules};
use lakebed_files::write::Render;

/// What is made of the value at a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    As(DataType),
    /// Its JSON, so a string keeps its quotes.
    Json,
    Length,
    Keys,
    IsValid,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FromJson {
    reading: Reading,
    is_strict: bool,
    signature: Signature,
}

pub(super) fn call(text: Expr, path: Expr, reading: Reading, is_strict: bool) -> Expr {
    ScalarUDF::from(FromJson { reading, is_strict, signature: Signature::any(2, Volatility::Immutable) })
        .call(vec![text, path])
}

/// Follows a path such as `$.a[0]['b c']`.
fn follow<'a>(mut value: Cell<'a>, path: &str) -> Result<Cell<'a>> {
    let malformed =
        || Error::invalid(format!("'{path}' is no JSON path of names and indexes, such as $.a[0].b"));
    let member = |value: Cell<'a>, name: &str| {
        Some(json::members(value.raw).ok()?.into_iter().rfind(|(key, _)| key == name)?.1)
    };
    let mut rest = path.strip_prefix('$').filter(|rest| !rest.contains('*')).ok_or_else(malformed)?;
    while !rest.is_empty() {
        let step;
        let next = if let Some(after) = rest.strip_prefix('.') {
            (step, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            member(value, step)
        } else if let Some(after) = rest.strip_prefix("['") {
            (step, rest) = after.split_once("']").ok_or_else(malformed)?;
            member(value, step)
        } else {
            (step, rest) =
                rest.strip_prefix('[').and_then(|after| after.split_once(']')).ok_or_else(malformed)?;
            let index: usize = step.parse().map_err(|_| malformed())?;
            json::elements(value.raw).ok().and_then(|elements| elements.get(index).copied())
        };
        value = next.unwrap_or(Cell::NULL);
    }
    Ok(value)
}

impl FromJson {
    fn data_type(&self) -> DataType {
        match &self.reading {
            Reading::As(to) => to.clone(),
            Reading::Json => DataType::Utf8View,
            Reading::Length => DataType::Int64,
            Reading::Keys => Type::array(Type::String).to_arrow(),
            Reading::IsValid => DataType::Boolean,
        }
    }

    fn read(&self, texts: &StringViewArray, paths: &StringViewArray) -> Result<ArrayRef> {
        if self.reading == Reading::IsValid {
            return Ok(Arc::new(
                texts.iter().map(|text| Some(json::value(text?).is_ok())).collect::<BooleanArray>(),
            ));
        }
        let find = |(text, path): (_, _)| {
            let (Some(text), Some(path)) = (text, path) else { return Ok(Cell::NULL) };
            match json::value(text) {
                Err(cause) if self.is_strict => Err(Error::invalid(json::flaw(text, &cause))),
                document => follow(document.unwrap_or(Cell::NULL), path),
            }
        };
        let cells = texts.iter().zip(paths).map(find).collect::<Result<Vec<_>>>()?;
        let values: ArrayRef = match &self.reading {
            Reading::Length => Arc::new(
                cells
                    .iter()
                    .map(|cell| Some(json::elements(cell.raw).ok()?.len() as i64))
                    .collect::<Int64Array>(),
            ),
            Reading::Keys => {
                let mut lists = ListBuilder::new(StringViewBuilder::new());
                lists.extend(
                    cells.iter().map(|cell| {
                        Some(json::members(cell.raw).ok()?.into_iter().map(|(key, _)| Some(key)))
                    }),
                );
                Arc::new(lists.finish())
            }
            Reading::As(to) => {
                let (rules, mut misfits) =
                    (Rules { ignores_extra_keys: true, bytes: Bytes::Utf8, ..Rules::default() }, Vec::new());
                let values = rules.column(&cells, to, &mut misfits)?;
                misfits
                    .pop()
                    .filter(|_| self.is_strict)
                    .map_or(Ok(values), |misfit| Err(Error::invalid(misfit.why)))?
            }
            _ => Arc::new(
                cells.iter().map(|cell| (!cell.is_null()).then_some(cell.raw)).collect::<StringViewArray>(),
            ),
        };
        convert(&values, &self.data_type())
    }
}

impl ScalarUDFImpl for FromJson {
    fn name(&self) -> &str {
        "from_json"
    }

    fn schema_name(&self, arguments: &[Expr]) -> datafusion_common::Result<String> {
        let reading = if let Reading::As(to) = &self.reading {
            Type::describe(to)
        } else {
            format!("{:?}", self.reading)
        };
        Ok(format!("from_json({}, {}, {reading})", arguments[0].schema_name(), arguments[1].schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.data_type())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        super::invoke(&arguments, |arguments| {
            let (texts, paths) =
                (convert(&arguments[0], &DataType::Utf8View)?, convert(&arguments[1], &DataType::Utf8View)?);
            self.read(texts.as_string_view(), paths.as_string_view())
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToJson(Signature);

pub(super) fn to_json(value: Expr) -> Expr {
    ScalarUDF::from(ToJson(Signature::any(1, Volatility::Immutable))).call(vec![value])
}

impl ScalarUDFImpl for ToJson {
    fn name(&self) -> &str {
        "to_json"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        super::invoke(&arguments, |arguments| {
            let texts = Render::faithful().json(&arguments[0])?.into_iter();
            Ok(Arc::new(texts.map(|text| (text != "null").then_some(text)).collect::<StringViewArray>()))
        })
    }
}
