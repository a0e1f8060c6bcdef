//! Functions that change JSON. The parts that they leave alone keep their text, and so numbers keep their digits.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use lakebed_files::values::json;
use lakebed_format::{Error, Result};

use super::build::{encoded, push_key};
use super::json_text;
use super::path::{Step, path_of_keys, steps_of};
use crate::functions::Entry;
use crate::functions::rowwise::rowwise;
use crate::logical::Expr;
use crate::types::TEXT;

/// Deeper JSON is refused, since these functions recurse into it.
const MAX_DEPTH: usize = 128;

pub(in crate::functions) const EDITORS: &[Entry] = &[
    (&["json_set", "json_insert", "json_replace"], |_, name, arguments| {
        let [document, pairs @ ..] = arguments else { return Ok(None) };
        let change = Change { adds: name != "json_replace", replaces: name != "json_insert" };
        let apply = |document: Expr, pair: &[Expr]| {
            let value = encoded(pair.get(1)?).or_else(Expr::text("null"));
            rowwise(name, &[document, pair[0].clone(), value], &[TEXT, TEXT, TEXT], move |row| {
                at_path(row.text(0), row.text(1), change, Some(row.text(2)))
            })
        };
        Ok(pairs.chunks(2).try_fold(document.clone(), apply))
    }),
    (&["json_remove"], |_, name, arguments| {
        let [document, paths @ ..] = arguments else { return Ok(None) };
        let apply = |document: Expr, path: &Expr| {
            rowwise(name, &[document, path.clone()], &[TEXT, TEXT], |row| {
                at_path(row.text(0), row.text(1), Change { adds: false, replaces: true }, None)
            })
        };
        Ok(paths.iter().try_fold(document.clone(), apply))
    }),
    (&["object_insert"], |_, name, arguments| {
        let [document, key, value, replaces @ ..] = arguments else { return Ok(None) };
        let replaces = if replaces.is_empty() { vec![Expr::truth(false)] } else { replaces.to_vec() };
        let operands =
            [vec![document.clone(), key.clone(), encoded(value).or_else(Expr::text("null"))], replaces]
                .concat();
        Ok(rowwise(name, &operands, &[TEXT, TEXT, TEXT, DataType::Boolean], |row| {
            let Some(mut object) = Container::object(row.text(0)) else { return Ok(None) };
            if object.get(row.text(1)).is_some() && !row.truth(3) {
                return Err(Error::invalid(format!("the object has the key {} already", row.text(1))));
            }
            object.put(row.text(1).into(), Some(row.text(2).into()));
            Ok(Some(object.text()))
        }))
    }),
    (&["json_path"], |_, _, arguments| match arguments {
        [keys] => path_of_keys(keys.clone()).map(Some),
        _ => Ok(None),
    }),
    (&["json_concat"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, TEXT], |row| {
            let refusal = || {
                Error::invalid(
                    "both sides of || must be JSON if one is JSONB; cast that one to TEXT to join texts",
                )
            };
            concatenated(row.text(0), row.text(1)).map(Some).ok_or_else(refusal)
        }))
    }),
    (&["json_merge_patch"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT, TEXT], |row| {
            let is_json = [0, 1].into_iter().all(|position| json::value(row.text(position)).is_some());
            is_json.then(|| patched(row.text(0), row.text(1), 0)).transpose()
        }))
    }),
    (&["json_strip_nulls"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| {
            json::value(row.text(0)).is_some().then(|| without_nulls(row.text(0), 0)).transpose()
        }))
    }),
];

/// The members of an object or the elements of an array, each with its JSON.
struct Container<'a> {
    is_object: bool,
    /// The keys of an array's elements are empty.
    parts: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Container<'a> {
    fn of(text: &'a str) -> Option<Self> {
        if let Some(members) = json::members(text) {
            let parts = members.into_iter().map(|(key, value)| (key, json_text(value).into()));
            return Some(Self { is_object: true, parts: parts.collect() });
        }
        let parts = json::elements(text)?.into_iter().map(|value| (Cow::default(), json_text(value).into()));
        Some(Self { is_object: false, parts: parts.collect() })
    }

    fn object(text: &'a str) -> Option<Self> {
        Self::of(text).filter(|container| container.is_object)
    }

    fn text(&self) -> String {
        let length: usize = self.parts.iter().map(|(key, value)| key.len() + value.len() + 4).sum();
        let mut text = String::with_capacity(length + 2);
        text.push(if self.is_object { '{' } else { '[' });
        for (place, (key, value)) in self.parts.iter().enumerate() {
            text.push_str(if place > 0 { "," } else { "" });
            if self.is_object {
                push_key(&mut text, key);
            }
            text.push_str(value);
        }
        text.push(if self.is_object { '}' } else { ']' });
        text
    }

    /// Gives the member `key` this JSON, or with `None` removes it.
    fn put(&mut self, key: Cow<'a, str>, value: Option<Cow<'a, str>>) {
        let position = self.parts.iter().position(|(own, _)| *own == key).unwrap_or(self.parts.len());
        self.parts.retain(|(own, _)| *own != key);
        self.parts.splice(position..position, value.map(|value| (key, value)));
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.parts.iter().rfind(|(own, _)| own == key).map(|(_, value)| &**value)
    }
}

/// What happens at the end of a path.
#[derive(Clone, Copy)]
struct Change {
    /// Whether a value that is missing is added.
    adds: bool,
    /// Whether a value that is there gives way.
    replaces: bool,
}

pub(super) fn deeper(depth: usize) -> Result<usize> {
    (depth < MAX_DEPTH).then_some(depth + 1).ok_or_else(|| {
        Error::invalid(format!("JSON that is changed or compared can nest at most {MAX_DEPTH} deep"))
    })
}

fn at_path(document: &str, path: &str, change: Change, value: Option<&str>) -> Result<Option<String>> {
    let steps = steps_of(path).filter(|steps| !steps.is_empty() && !steps.iter().any(Step::is_wildcard));
    let steps = steps
        .ok_or_else(|| Error::invalid(format!("'{path}' is no path to one part of JSON, such as $.a[0]")))?;
    deeper(steps.len())?;
    Ok(json::value(document)
        .is_some()
        .then(|| edited(document, &steps, change, value).unwrap_or_else(|| document.to_owned())))
}

/// `document` with `value` at the end of `steps`, or `None` if nothing changes.
fn edited(document: &str, steps: &[Step<'_>], change: Change, value: Option<&str>) -> Option<String> {
    let (step, rest) = steps.split_first()?;
    let mut container = Container::of(document)?;
    let next = |old: Option<&str>| match old {
        Some(old) if !rest.is_empty() => edited(old, rest, change, value).map(Some),
        Some(_) => change.replaces.then(|| value.map(str::to_owned)),
        None => (rest.is_empty() && change.adds).then(|| value.map(str::to_owned)),
    };
    if container.is_object {
        let key = step.key()?;
        let new = next(container.get(key))?;
        container.put(key.into(), new.map(Cow::from));
    } else {
        let length = container.parts.len();
        let index = step.index()?;
        let index = if index < 0 { index + length as i64 } else { index };
        // An index beyond either end stands for a new element there.
        let [start, end] =
            [index, index.saturating_add(1)].map(|bound| bound.clamp(0, length as i64) as usize);
        let new = next(container.parts[start..end].first().map(|(_, old)| &**old))?;
        container.parts.splice(start..end, new.map(|new| (Cow::default(), new.into())));
    }
    Some(container.text())
}

/// Two objects give one with the members of both. Anything else gives an array.
fn concatenated(left: &str, right: &str) -> Option<String> {
    if let (Some(mut all), Some(more)) = (Container::object(left), Container::object(right)) {
        more.parts.into_iter().for_each(|(key, value)| all.put(key, Some(value)));
        return Some(all.text());
    }
    let elements = |text| match Container::of(text) {
        Some(array) if !array.is_object => Some(array.parts),
        _ => Some(vec![(Cow::default(), json_text(json::value(text)?).into())]),
    };
    Some(Container { is_object: false, parts: [elements(left)?, elements(right)?].concat() }.text())
}

/// The merge of RFC 7396.
fn patched(target: &str, patch: &str, depth: usize) -> Result<String> {
    let Some(changes) = Container::object(patch) else { return Ok(patch.trim().to_owned()) };
    let mut result = Container::object(target).unwrap_or(Container { is_object: true, parts: Vec::new() });
    for (key, value) in changes.parts {
        let new =
            (value != "null").then(|| patched(result.get(&key).unwrap_or("null"), &value, deeper(depth)?));
        result.put(key, new.transpose()?.map(Cow::from));
    }
    Ok(result.text())
}

fn without_nulls(document: &str, depth: usize) -> Result<String> {
    let Some(mut container) = Container::of(document) else { return Ok(document.trim().to_owned()) };
    container.parts.retain(|(_, value)| !container.is_object || value != "null");
    for (_, value) in &mut container.parts {
        *value = without_nulls(value, deeper(depth)?)?.into();
    }
    Ok(container.text())
}
