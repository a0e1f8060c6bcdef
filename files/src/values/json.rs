//! The parts of one JSON value, each as the text that it has in the document.

use std::borrow::Cow;

use lakebed_format::Result;
use serde::de::{Deserializer, IgnoredAny, Visitor};

use super::Cell;
use super::locate::{each_part, whole};

/// The keys and the values of an object, in the order of its text.
pub type Members<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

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

/// The members of `text`, if it is an object.
pub fn members(text: &str) -> Option<Members<'_>> {
    let mut members = Vec::with_capacity(if text.starts_with('{') { 16 } else { 0 });
    each_part(text, *b"{}", |key, value| members.push((Cell::json(key).text(), value))).map(|()| members)
}

/// The elements of `text`, if it is an array.
pub fn elements(text: &str) -> Option<Vec<Cell<'_>>> {
    let mut elements = Vec::new();
    each_part(text, *b"[]", |_, value| elements.push(value)).map(|()| elements)
}

/// The one value that `text` is, if it is JSON.
pub fn value(text: &str) -> Option<Cell<'_>> {
    whole(text)
}

/// Why `text` is no JSON, or else no object.
pub fn flaw(text: &str) -> String {
    let shown = Cell::plain(text).shown().replace(['\r', '\n'], " ");
    let Err(cause) = serde_json::from_str::<IgnoredAny>(text) else {
        return format!("{shown} is no JSON object");
    };
    let cause = cause.to_string();
    format!("{shown} is not valid JSON: {}", cause.rsplit_once(" at line ").map_or(&*cause, |(what, _)| what))
}
