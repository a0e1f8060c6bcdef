//! The mappings of an index as columns.

use lakebed_format::{Error, Field, Type, same_name};
use serde_json::Value;

use crate::properties::{ColumnList, unsupported_column};

/// Where the values of a column are found in a hit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// In the document's id.
    Id,
    /// In the document as it was given.
    Source,
    /// The same for an object, whose members may also stand beside it under dotted names.
    Object,
    /// Among the fields that the server has parsed, which it does for a date in any of its formats.
    Parsed,
}

#[derive(Clone)]
pub(super) struct Column {
    pub field: Field,
    pub place: Place,
    /// The field's mapping, if all indexes have the same one, and the index holds just the values that are read.
    pub indexed: Option<Value>,
    pub refusal: Option<Error>,
}

impl Column {
    /// The type of its values, or of their elements if they are arrays.
    pub fn element_type(&self) -> &Type {
        if let Type::Array(element) = &self.field.data_type {
            &element.data_type
        } else {
            &self.field.data_type
        }
    }
}

/// The columns that the user wants in another form.
pub(super) struct Wishes {
    pub as_text: ColumnList,
    pub as_arrays: ColumnList,
}

fn kind(mapping: &Value) -> &str {
    mapping["type"].as_str().unwrap_or("object")
}

fn our_type(mapping: &Value) -> Option<(Type, Place)> {
    let data_type = match kind(mapping) {
        "object" | "nested" | "flattened" | "flat_object" => return Some((Type::String, Place::Object)),
        "date" => return Some((Type::TimestampTz, Place::Parsed)),
        "date_nanos" => return Some((Type::TimestampTzNs, Place::Parsed)),
        "constant_keyword" => return Some((Type::String, Place::Parsed)),
        "boolean" => Type::Boolean,
        "byte" => Type::TinyInt,
        "short" => Type::SmallInt,
        "integer" => Type::Int,
        "long" => Type::BigInt,
        "unsigned_long" => Type::Decimal { precision: 20, scale: 0 },
        // A document keeps all digits of a number, whatever the index keeps of them.
        "half_float" | "float" | "double" | "scaled_float" => Type::Double,
        "keyword" | "text" | "match_only_text" | "wildcard" | "search_as_you_type" | "ip" | "version" => {
            Type::String
        }
        "binary" => Type::Binary,
        _ => return None,
    };
    Some((data_type, Place::Source))
}

/// Whether the mappings of an index say, as Doris or Trino would have it, that a field holds arrays.
fn is_marked_as_array(mappings: &Value, name: &str) -> bool {
    let listed = mappings["_meta"]["doris"]["array_fields"].as_array();
    listed.is_some_and(|names| names.iter().any(|own| own == name))
        || mappings["_meta"]["trino"][name]["isArray"] == true
}

/// Whether the index may leave a field out of the documents that it keeps.
fn is_left_out(mappings: &Value, name: &str) -> bool {
    let patterns =
        |key: &str| mappings["_source"][key].as_array().into_iter().flatten().filter_map(Value::as_str);
    let may_match = |pattern: &str| match pattern.split_once('*') {
        Some((start, _)) => name.starts_with(start) || start.starts_with(&format!("{name}.")),
        None => pattern == name || pattern.starts_with(&format!("{name}.")),
    };
    mappings["_source"]["enabled"] == false
        || patterns("excludes").any(may_match)
        || (patterns("includes").next().is_some() && !patterns("includes").any(may_match))
}

/// The columns of a table over `indexes`, each of which is given by its mappings.
pub(super) fn columns(database: &str, table: &str, indexes: &[&Value], wishes: &Wishes) -> Vec<Column> {
    let mut names = Vec::from_iter(
        indexes.iter().filter_map(|own| own["properties"].as_object()).flat_map(|own| own.keys()),
    );
    names.sort_unstable();
    names.dedup();
    let column = |name: &String| {
        let mappings = Vec::from_iter(indexes.iter().filter_map(|own| own["properties"].get(name)));
        let found = our_type(mappings[0])
            .filter(|first| mappings.iter().all(|own| our_type(own).as_ref() == Some(first)));
        let is_text = wishes.as_text.has(database, table, name);
        let is_array = wishes.as_arrays.has(database, table, name)
            || indexes.iter().any(|own| is_marked_as_array(own, name));
        let (data_type, place) = match found.clone() {
            _ if is_text => (Type::String, Place::Object),
            Some((element, place)) if is_array => (Type::array(element), place),
            other => other.unwrap_or((Type::String, Place::Source)),
        };
        let mut kinds = Vec::from_iter(mappings.iter().map(|own| kind(own)));
        kinds.dedup();
        let refusal = match indexes.iter().any(|own| is_left_out(own, name)) {
            true => Some(
                Error::unsupported("a field that the index leaves out of _source")
                    .within(format!("column {name}")),
            ),
            false => {
                (found.is_none() && !is_text).then(|| unsupported_column(table, name, &kinds.join(" or ")))
            }
        };
        let is_alike = mappings.iter().all(|own| *own == mappings[0]);
        let is_shadowed = indexes.iter().any(|own| own["runtime"].get(name).is_some());
        let indexed = (is_alike && !is_shadowed && !is_text && !is_array).then(|| mappings[0].clone());
        Column { field: Field::new(name, data_type), place, indexed, refusal }
    };
    let id = Column {
        field: Field::new("_id", Type::String).not_null(),
        place: Place::Id,
        indexed: None,
        refusal: None,
    };
    [id].into_iter().chain(names.into_iter().filter(|name| !same_name(name, "_id")).map(column)).collect()
}
