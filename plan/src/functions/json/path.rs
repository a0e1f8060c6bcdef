//! Paths into JSON, such as `$.a[0]['b c']`.

use std::borrow::Cow;

use arrow::array::AsArray;
use lakebed_files::values::{Cell, PathStep, Paths, json};
use lakebed_format::{Error, Result};

use crate::functions::rowwise::rowwise;
use crate::logical::Expr;
use crate::types::{TEXT, folded, list_of};

/// What a path leads to.
pub(super) enum Found<'a> {
    One(Cell<'a>),
    /// The JSON array of all that a path with a wildcard leads to.
    Many(String),
}

impl Found<'_> {
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::One(cell) => *cell,
            Self::Many(array) => Cell::json(array),
        }
    }
}

pub(super) enum Step<'p> {
    Key(Cow<'p, str>),
    /// An element, counted from 0, or from the end if negative.
    Index(i64),
    /// A member of an object, or an element of an array if the key is a number.
    KeyOrIndex(&'p str),
    EachElement,
    EachMember,
}

impl Step<'_> {
    /// The member of an object that it leads to.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::KeyOrIndex(key) => Some(key),
            Self::Index(_) | Self::EachElement | Self::EachMember => None,
        }
    }

    /// The element of an array that it leads to.
    pub fn index(&self) -> Option<i64> {
        match self {
            Self::Index(index) => Some(*index),
            Self::KeyOrIndex(key) => key.parse().ok(),
            Self::Key(_) | Self::EachElement | Self::EachMember => None,
        }
    }

    pub fn is_wildcard(&self) -> bool {
        matches!(self, Self::EachElement | Self::EachMember)
    }
}

/// The steps of a path that starts with `$`, unless it is malformed.
pub(super) fn steps_of(path: &str) -> Option<Vec<Step<'_>>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = first_step(rest)?;
        steps.push(step);
    }
    Some(steps)
}

/// The first step of `path`, and the rest.
fn first_step(path: &str) -> Option<(Step<'_>, &str)> {
    if let Some(rest) = path.strip_prefix("[*]").or(path.strip_prefix(".*")) {
        let step = if path.starts_with('[') { Step::EachElement } else { Step::EachMember };
        return (!rest.starts_with('*')).then_some((step, rest));
    }
    if path.starts_with(".\"") || path.starts_with("[\"") {
        let mut keys = serde_json::Deserializer::from_str(&path[1..]).into_iter::<String>();
        let key = keys.next()?.ok()?;
        let rest = &path[1 + keys.byte_offset()..];
        return Some((
            Step::Key(key.into()),
            if path.starts_with('[') { rest.strip_prefix(']')? } else { rest },
        ));
    }
    if let Some(after) = path.strip_prefix('.') {
        let (key, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
        let is_filter = key.contains("? (") || key.contains("?(") || key.ends_with("()");
        return (!key.is_empty() && !key.contains('*') && !is_filter)
            .then_some((Step::Key(key.into()), rest));
    }
    if let Some(after) = path.strip_prefix("['") {
        return after.split_once("']").map(|(key, rest)| (Step::Key(key.into()), rest));
    }
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    let step = match index {
        "last" => Step::Index(-1),
        _ if let Some(key) = index.strip_prefix('?') => Step::KeyOrIndex(key),
        _ => Step::Index(index.trim_start_matches('#').parse().ok()?),
    };
    Some((step, rest))
}

/// Calls `found` for each value that `path` leads to, and returns `None` if it is malformed.
fn walk<'a>(mut value: Cell<'a>, mut path: &str, found: &mut dyn FnMut(Cell<'a>)) -> Option<()> {
    let member = |value: Cell<'a>, name: &str| {
        Some(json::members(value.raw)?.into_iter().rfind(|(key, _)| key == name)?.1)
    };
    let element = |value: Cell<'a>, index: i64| {
        let elements = json::elements(value.raw)?;
        elements
            .get(usize::try_from(if index < 0 { index + elements.len() as i64 } else { index }).ok()?)
            .copied()
    };
    while !path.is_empty() {
        let step;
        (step, path) = first_step(path)?;
        let next = match step {
            Step::Key(key) => member(value, &key),
            Step::Index(index) => element(value, index),
            Step::KeyOrIndex(key) => member(value, key).or_else(|| element(value, key.parse().ok()?)),
            Step::EachElement => {
                return json::elements(value.raw)
                    .into_iter()
                    .flatten()
                    .try_for_each(|part| walk(part, path, found));
            }
            Step::EachMember => {
                return json::members(value.raw)
                    .into_iter()
                    .flatten()
                    .try_for_each(|(_, part)| walk(part, path, found));
            }
        };
        value = next.unwrap_or(Cell::ABSENT);
    }
    found(value);
    Some(())
}

/// `path` without its `$`. As in DuckDB, a plain word is the key of a member, and `/a/0` is a JSON pointer.
fn steps_text(path: &str) -> Option<Cow<'_, str>> {
    Some(match path.strip_prefix('$') {
        Some(steps) => Cow::from(steps),
        None if path.chars().all(|letter| letter.is_alphanumeric() || letter == '_') => {
            format!(".{path}").into()
        }
        None => {
            let keys = path.strip_prefix('/')?.split('/');
            keys.map(|key| key_or_index_step(&key.replace("~1", "/").replace("~0", "~"))).collect()
        }
    })
}

/// The tree of `paths`, if each leads to one value and counts no element from the end.
pub(super) fn plain_paths(paths: &[&str]) -> Option<Paths> {
    let plain_step = |step: &Step<'_>| {
        let index = step.index().map(usize::try_from).transpose().ok()?;
        (!step.is_wildcard()).then(|| PathStep { key: step.key().map(str::to_owned), index })
    };
    let plain = |path: &&str| {
        let steps = steps_text(path).filter(|steps| !has_wildcard(steps))?;
        steps_of(&format!("${steps}"))?.iter().map(plain_step).collect()
    };
    Paths::new(&paths.iter().map(plain).collect::<Option<Vec<_>>>()?)
}

fn has_wildcard(steps: &str) -> bool {
    steps.contains("[*]") || steps.contains(".*")
}

/// Follows `path`.
pub(super) fn follow<'a>(value: Cell<'a>, path: &str) -> Result<Found<'a>> {
    let malformed =
        || Error::invalid(format!("'{path}' is no JSON path of names and indexes, such as $.a[0].b"));
    let steps = steps_text(path).ok_or_else(malformed)?;
    if !has_wildcard(&steps) {
        let mut last = Cell::NULL;
        return walk(value, &steps, &mut |found| last = found)
            .map(|()| Found::One(last))
            .ok_or_else(malformed);
    }
    let mut texts = Vec::new();
    let mut keep = |found: Cell<'a>| texts.extend((found != Cell::ABSENT).then(|| super::json_text(found)));
    walk(value, &steps, &mut keep).ok_or_else(malformed)?;
    Ok(if texts.is_empty() {
        Found::One(Cell::ABSENT)
    } else {
        Found::Many(format!("[{}]", texts.join(",")))
    })
}

fn member_step(key: &str) -> String {
    format!(".{}", serde_json::Value::from(key)).replace('*', "\\u002a")
}

fn key_or_index_step(key: &str) -> String {
    if key.parse::<i64>().is_ok() { format!("[?{key}]") } else { member_step(key) }
}

/// The path for the right side of `->`, which is a path, the key of a member, or the index of an element.
pub(crate) fn path_of_key(key: Expr) -> Result<Expr> {
    let is_index = key.data_type().is_integer();
    let path = rowwise(&format!("json_path[{is_index}]"), &[key], &[TEXT], move |row| {
        Ok(Some(match row.text(0) {
            index if is_index => format!("$[{index}]"),
            path if path == "$" || path.starts_with("$.") || path.starts_with("$[") => path.to_owned(),
            key => format!("${}", member_step(key)),
        }))
    });
    path.map(folded).ok_or_else(|| Error::internal("a key is missing"))
}

/// The path through an array of keys and indexes, which may be written as PostgreSQL's `'{a,0}'`.
pub(crate) fn path_of_keys(keys: Expr) -> Result<Expr> {
    let step = key_or_index_step;
    let keys = crate::functions::nested::or_array_literal(keys);
    let path = rowwise("json_path", &[keys], &[list_of(&TEXT)], move |row| {
        let steps: Option<String> =
            row.elements(0).as_string_view().iter().map(|key| key.map(step)).collect();
        Ok(steps.map(|steps| format!("${steps}")))
    });
    path.map(folded).ok_or_else(|| Error::internal("a key is missing"))
}
