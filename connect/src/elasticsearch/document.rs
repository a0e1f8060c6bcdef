//! The values of a document, in the types of its columns.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_format::{Datum, Error, Result, Type};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::mapping::{Column, Place};
use crate::properties::unreadable;
use crate::values::{Value, misfit, parse, parse_decimal};

type Members<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

#[derive(Deserialize)]
pub(super) struct Hit<'a> {
    #[serde(rename = "_id")]
    id: Option<String>,
    #[serde(rename = "_source", default, borrow)]
    source: Members<'a>,
    #[serde(default, borrow)]
    fields: Members<'a>,
    /// The fields that have a value which the index has not taken.
    #[serde(rename = "_ignored", default)]
    ignored: Vec<String>,
}

/// The values in `json`. To the server, nested arrays are one array.
fn leaves<'a>(json: &'a RawValue, found: &mut Vec<&'a RawValue>) {
    match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
        Ok(items) => items.into_iter().for_each(|item| leaves(item, found)),
        Err(_) => found.push(json),
    }
}

/// The server takes a number for its text and a text for its number, and cuts the places off an integer.
fn flat_value(json: &RawValue, data_type: &Type) -> Result<Value> {
    let text = serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().to_owned());
    let datum = match data_type {
        _ if json.get() == "null" => return Ok(Value::Null),
        Type::String => Some(Datum::Bytes(text.clone().into())),
        Type::Binary => BASE64_STANDARD.decode(&text).ok().map(|bytes| Datum::Bytes(bytes.into())),
        Type::Boolean if text.is_empty() => Some(Datum::Int(0)),
        _ if text.is_empty() => return Ok(Value::Null),
        whole if whole.exact_scale() == Some(0) => {
            let cut = text
                .split_once('.')
                .filter(|_| !text.contains(['e', 'E']))
                .map_or(&*text, |(whole, _)| whole);
            parse_decimal(cut, 38, 0).and_then(|number| parse(&number.to_string(), whole))
        }
        _ => parse(&text, data_type),
    };
    datum.map(Value::Scalar).ok_or_else(|| misfit(&text, data_type))
}

impl Hit<'_> {
    /// The JSON of an object, with the members that the document has under dotted names.
    fn object(&self, name: &str) -> Option<Box<RawValue>> {
        let start = format!("{name}.");
        let dotted =
            self.source.iter().filter_map(|(key, value)| Some((key.strip_prefix(&start)?.into(), *value)));
        let (mut members, whole) = (Members::from_iter(dotted), self.source.get(name));
        if members.is_empty() {
            return whole.map(|whole| (*whole).to_owned());
        }
        match whole.map(|whole| serde_json::from_str::<Members<'_>>(whole.get())) {
            Some(Ok(own)) => members.extend(own),
            _ => members.extend(whole.map(|whole| ("".into(), *whole))),
        }
        serde_json::value::to_raw_value(&members).ok()
    }

    pub fn value(&self, table: &str, column: &Column) -> Result<Value> {
        let (name, data_type) = (column.field.name.as_str(), &column.field.data_type);
        let object = (column.place == Place::Object).then(|| self.object(name)).flatten();
        let json = match column.place {
            Place::Id => return Ok(self.id.as_ref().map(Datum::bytes).into()),
            Place::Source => self.source.get(name).copied(),
            Place::Object => object.as_deref(),
            Place::Parsed if self.ignored.iter().any(|own| own == name) => {
                return Err(unreadable(table, name, Error::invalid("a value is malformed")));
            }
            Place::Parsed => self.fields.get(name).copied(),
        };
        let Some(json) = json.filter(|json| json.get() != "null") else { return Ok(Value::Null) };
        let mut found = Vec::new();
        leaves(json, &mut found);
        let value = match (data_type, &found[..]) {
            (Type::Array(element), _) => found
                .iter()
                .map(|item| flat_value(item, &element.data_type))
                .collect::<Result<_>>()
                .map(Value::Parts),
            _ if column.place == Place::Object => flat_value(json, data_type),
            (_, []) => Ok(Value::Null),
            (_, [only]) => flat_value(only, data_type),
            _ => {
                return Err(Error::invalid(format!(
                    "column {name}: a document has several values; add {table}.{name} to the catalog's property array_columns"
                )));
            }
        };
        value.map_err(|cause| unreadable(table, name, cause))
    }
}
