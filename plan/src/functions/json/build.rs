//! Functions that make JSON text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use lakebed_files::values::json;
use lakebed_files::write::Render;
use lakebed_format::{Error, Result};

use crate::functions::Entry;
use crate::functions::rowwise::rowwise;
use crate::logical::{Expr, Function, Routine};
use crate::types::TEXT;

/// The name of the routine that says that its text is JSON already.
const MARK: &str = "json";

pub(in crate::functions) const BUILDERS: &[Entry] = &[
    (&["to_json"], |_, _, arguments| Ok(if let [value] = arguments { Some(encoded(value)) } else { None })),
    (&["parse_json"], |_, _, arguments| Ok(if let [text] = arguments { parsed(text.clone()) } else { None })),
    (&["json_array"], |_, name, arguments| {
        let routine = Routine::of_operands(name, |operands, rows| {
            let columns =
                operands.iter().map(|operand| operand.expanded(rows)).collect::<Result<Vec<_>>>()?;
            let (mut arrays, mut text) = (StringViewBuilder::with_capacity(rows), String::new());
            for row in 0..rows {
                text.replace_range(.., "[");
                for (place, column) in columns.iter().enumerate() {
                    text.extend([if place > 0 { "," } else { "" }, text_at(column, row).unwrap_or("null")]);
                }
                text.push(']');
                arrays.append_value(&text);
            }
            Ok(Arc::new(arrays.finish()))
        });
        Ok(Some(Expr::routine(routine, arguments.iter().map(encoded).collect(), TEXT)))
    }),
    (&["json_object", "object_construct"], |_, name, arguments| {
        let keeps_nulls = name == "json_object";
        let routine = Routine::of_operands(name, move |operands, rows| {
            let columns =
                operands.iter().map(|operand| operand.expanded(rows)).collect::<Result<Vec<_>>>()?;
            let (mut objects, mut text) = (StringViewBuilder::with_capacity(rows), String::new());
            for row in 0..rows {
                text.replace_range(.., "{");
                for pair in columns.chunks(2) {
                    let key = text_at(&pair[0], row)
                        .ok_or_else(|| Error::invalid("the key of a JSON object cannot be NULL"))?;
                    if let Some(value) = text_at(&pair[1], row).or(keeps_nulls.then_some("null")) {
                        text.push_str(if text.len() > 1 { "," } else { "" });
                        push_key(&mut text, key);
                        text.push_str(value);
                    }
                }
                text.push('}');
                objects.append_value(&text);
            }
            Ok(Arc::new(objects.finish()))
        });
        let member = |pair: &[Expr]| Some([pair[0].clone().cast(&TEXT), encoded(pair.get(1)?)]);
        let members = arguments.chunks(2).map(member).collect::<Option<Vec<_>>>();
        Ok(members.map(|members| Expr::routine(routine, members.concat(), TEXT)))
    }),
];

fn text_at(column: &ArrayRef, row: usize) -> Option<&str> {
    column.is_valid(row).then(|| column.as_string_view().value(row))
}

/// Adds the key of a member, with its quotes and its colon.
pub(super) fn push_key(json: &mut String, key: &str) {
    if key.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        json.extend([&serde_json::Value::from(key).to_string(), ":"]);
    } else {
        json.extend(["\"", key, "\":"]);
    }
}

/// `text`, which the functions here then take as JSON and not as a string.
pub(crate) fn marked(text: Expr) -> Expr {
    Expr::routine(Routine::new(MARK, |texts| Ok(texts[0].clone())).infallible(), vec![text], TEXT)
}

/// `value` as JSON. NULL stays NULL.
pub(super) fn encoded(value: &Expr) -> Expr {
    if let Some((Function::Routine(routine), [text])) = value.as_call()
        && routine.name() == MARK
    {
        return text.clone();
    }
    let routine = Routine::new("to_json", |values| {
        let texts = Render::faithful().json(&values[0])?;
        Ok(arrow::compute::nullif(&texts, &arrow::compute::is_null(&values[0])?)?)
    });
    Expr::routine(routine, vec![value.clone()], TEXT)
}

/// `CAST(value AS JSON)`. Text stays as it is if it is JSON, and is an error if it is not.
pub(crate) fn parsed(value: Expr) -> Option<Expr> {
    if !value.data_type().is_string() {
        return Some(encoded(&value));
    }
    rowwise("parse_json", &[value], &[TEXT], |row| match json::value(row.text(0)) {
        Some(_) => Ok(Some(row.text(0).to_owned())),
        None => Err(Error::invalid(json::flaw(row.text(0)))),
    })
}
