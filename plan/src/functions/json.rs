//! Functions on JSON text. As in Spark, text that is no JSON gives NULL; in a pipe it is an error, so that
//! the message is set aside.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use lakebed_files::values::{Bytes, Cell, Rules, json};
use lakebed_files::write::Render;
use lakebed_format::convert::convert;
use lakebed_format::{Error, Result, Type};

use super::{Entry, Functions};
use crate::logical::{Expr, Routine};
use crate::types::TEXT;

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["get_json_object", "json_extract_string"], "text, path", |functions, _, arguments| {
        Ok(read(functions, arguments, 1..=1, Reading::As(TEXT)))
    }),
    (&["json_extract"], "text, path", |functions, _, arguments| {
        Ok(read(functions, arguments, 1..=1, Reading::Json))
    }),
    (&["json_array_length"], "text [, path]", |functions, _, arguments| {
        Ok(read(functions, arguments, 0..=1, Reading::Length))
    }),
    (&["json_object_keys"], "text [, path]", |functions, _, arguments| {
        Ok(read(functions, arguments, 0..=1, Reading::Keys))
    }),
    (&["json_valid"], "text", |functions, _, arguments| {
        Ok(read(functions, arguments, 0..=0, Reading::IsValid))
    }),
    (&["from_json"], "text, 'type'", |functions, _, arguments| {
        let Some(written) = arguments.get(1).and_then(Expr::as_text).filter(|_| arguments.len() == 2) else {
            return Ok(None);
        };
        let to = functions.typing.of_column(&lakebed_syntax::parse_type(written)?);
        Ok(read(functions, &arguments[..1], 0..=0, Reading::As(to)))
    }),
    (&["to_json"], "value", |_, name, arguments| {
        let routine = Routine::new(name, |values| {
            let texts = Render::faithful().json(&values[0])?.into_iter();
            Ok(Arc::new(texts.map(|text| (text != "null").then_some(text)).collect::<StringViewArray>()))
        });
        Ok((arguments.len() == 1).then(|| Expr::routine(routine, arguments.to_vec(), TEXT)))
    }),
];

/// What is made of the value at a path.
#[derive(Debug, PartialEq)]
enum Reading {
    As(DataType),
    /// Its JSON, so a string keeps its quotes.
    Json,
    Length,
    Keys,
    IsValid,
}

#[derive(Debug)]
struct FromJson {
    reading: Reading,
    is_strict: bool,
}

/// Reads the first of `arguments`, which so many `paths` may follow.
fn read(
    functions: &Functions,
    arguments: &[Expr],
    paths: std::ops::RangeInclusive<usize>,
    reading: Reading,
) -> Option<Expr> {
    let (text, path) = arguments.split_first().filter(|(_, path)| paths.contains(&path.len()))?;
    let operands =
        [text.clone(), path.first().cloned().unwrap_or(Expr::text("$"))].map(|operand| operand.cast(&TEXT));
    let function = FromJson { reading, is_strict: functions.is_json_strict };
    let data_type = function.data_type();
    let name = format!("from_json[{:?}]", std::mem::discriminant(&function.reading));
    let routine = Routine::new(&name, move |operands| {
        function.read(operands[0].as_string_view(), operands[1].as_string_view())
    });
    Some(Expr::routine(routine, operands.into(), data_type))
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
