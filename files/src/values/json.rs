//! The parts of one JSON value, each as the text that it has in the document.

use std::borrow::Cow;

use lakebed_format::Result;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Cell;

/// The keys and the values of an object, in the order of its text.
pub type Members<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

struct Object;

impl<'a> Visitor<'a> for Object {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Members<'a>, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            members.push((Cell::json(key.get()).text(), Cell::json(value.get())));
        }
        Ok(members)
    }
}

struct Characters;

impl Visitor<'_> for Characters {
    type Value = String;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    /// Half of a surrogate pair arrives as three bytes that are not UTF-8, the first of which is 0xed.
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().starts_with(&[0xed]).then_some(char::REPLACEMENT_CHARACTER));
        }
        Ok(text)
    }
}

/// The text of a valid JSON string. Half of a surrogate pair is no character, and becomes U+FFFD.
pub(crate) fn string(json: &str) -> String {
    serde_json::Deserializer::from_str(json).deserialize_bytes(Characters).unwrap_or_else(|_| json.to_owned())
}

/// The members of the object that `text` is.
pub fn members(text: &str) -> serde_json::Result<Members<'_>> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.deserialize_map(Object).and_then(|members| reader.end().map(|()| members))
}

/// The elements of the array that `text` is.
pub fn elements(text: &str) -> serde_json::Result<Vec<Cell<'_>>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(text)?
        .into_iter()
        .map(|value| Cell::json(value.get()))
        .collect())
}

/// The one value that `text` is.
pub fn value(text: &str) -> serde_json::Result<Cell<'_>> {
    serde_json::from_str::<&RawValue>(text).map(|value| Cell::json(value.get()))
}

/// Why `text` is not the JSON that was wanted.
pub fn flaw(text: &str, cause: &serde_json::Error) -> String {
    let cause = cause.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(what, _)| what);
    format!("{} is not valid JSON: {cause}", Cell::plain(text).shown().replace(['\r', '\n'], " "))
}
