//! Turns a predicate into a query that finds at least the documents which the predicate accepts.

use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Comparison, Condition, Datum, FieldId, Predicate, Type};
use serde_json::{Value, json};

use super::mapping::{Column, Place};
use crate::values::literal;

/// The server refuses a query with more than about a thousand clauses.
const MAX_CLAUSES: usize = 100;
const MAX_TERMS: usize = 1000;
/// Newer indexes leave out a keyword with more characters, even where the mapping does not say so.
const USUAL_IGNORE_ABOVE: u64 = 8191;
/// The greatest length of a document's id.
const MAX_ID_BYTES: usize = 512;

/// There is none if all documents must be read.
pub(super) fn query<'a>(
    predicate: &Predicate,
    column: &dyn Fn(FieldId) -> Option<&'a Column>,
) -> Option<Value> {
    match predicate {
        Predicate::Test(id, condition) => test(column(*id)?, condition),
        Predicate::Or(parts) if parts.is_empty() => Some(json!({"match_none": {}})),
        Predicate::And(parts) | Predicate::Or(parts) if parts.len() > MAX_CLAUSES => None,
        Predicate::And(parts) => {
            let parts = Vec::from_iter(parts.iter().filter_map(|part| query(part, column)));
            (!parts.is_empty()).then(|| json!({"bool": {"filter": parts}}))
        }
        Predicate::Or(parts) => {
            let parts = parts.iter().map(|part| query(part, column)).collect::<Option<Vec<_>>>()?;
            Some(json!({"bool": {"should": parts, "minimum_should_match": 1}}))
        }
    }
}

fn text(value: &Datum) -> Option<&str> {
    std::str::from_utf8(value.as_bytes()?).ok()
}

fn test(column: &Column, condition: &Condition) -> Option<Value> {
    let (name, data_type) = (column.field.name.as_str(), &column.field.data_type);
    let listed = match condition {
        Condition::Compare(Comparison::Equal, value) => Some(std::slice::from_ref(value)),
        Condition::In(values) if values.len() <= MAX_TERMS => Some(&values[..]),
        _ => None,
    };
    if column.place == Place::Id {
        let ids = listed?.iter().map(|value| text(value).filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())));
        return Some(json!({"ids": {"values": ids.collect::<Option<Vec<_>>>()?}}));
    }
    // What is not indexed cannot be found, and a value that is malformed is not indexed.
    let mapping =
        column.indexed.as_ref().filter(|own| own["index"] != false && own["ignore_malformed"] != true)?;
    let is_keyword = mapping["type"] == "keyword" && mapping.get("normalizer").is_none();
    // The index of a `text` has its words, and not the text.
    let term = |value: &Datum| match data_type {
        Type::String if is_keyword => {
            let limit = mapping["ignore_above"].as_u64().unwrap_or(USUAL_IGNORE_ABOVE);
            text(value).filter(|text| text.len() as u64 <= limit).map(Value::from)
        }
        Type::Boolean => Some((value.as_int()? != 0).into()),
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => {
            i64::try_from(value.as_int()?).ok().map(Value::from)
        }
        _ => None,
    };
    if let Some(terms) = listed.and_then(|values| values.iter().map(term).collect::<Option<Vec<_>>>()) {
        return Some(json!({"terms": {name: terms}}));
    }
    if *condition == Condition::IsNull && *data_type != Type::String && mapping.get("null_value").is_none() {
        return Some(json!({"bool": {"must_not": {"exists": {"field": name}}}}));
    }
    let Condition::Compare(comparison, value) = condition else { return None };
    let bounds: &[(&str, i128)] = match comparison {
        Comparison::Less | Comparison::LessOrEqual => &[("lte", 1)],
        Comparison::Greater | Comparison::GreaterOrEqual => &[("gte", 0)],
        Comparison::Equal => &[("gte", 0), ("lte", 1)],
        Comparison::NotEqual => return None,
    };
    let mut range = serde_json::Map::new();
    for (key, upward) in bounds {
        let bound = match data_type {
            Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => term(value)?,
            // The index has whole milliseconds.
            Type::TimestampTz if literal(value, data_type).is_some() => {
                range.insert("format".to_owned(), "strict_date_optional_time".into());
                let millis = value.as_int()?.div_euclid(1000) + upward;
                format!("{}Z", timestamp_text(millis as i64, 1000).replace(' ', "T")).into()
            }
            _ => return None,
        };
        range.insert((*key).to_owned(), bound);
    }
    Some(json!({"range": {name: range}}))
}
