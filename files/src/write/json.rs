//! Writes the values of an array as JSON, one at a time.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use lakebed_format::Result;

/// An array whose leaves have been turned into text.
pub(super) struct JsonValues {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    /// Each member's key with its colon, and its values.
    Struct(Vec<(String, JsonValues)>),
    /// The offsets, counted from the first, the keys if it is a map, and the elements.
    Sequence(OffsetBuffer<i32>, Option<StringViewArray>, Box<JsonValues>),
    Leaf(StringViewArray, DataType),
}

fn push_string(text: &str, json: &mut String) {
    if text.bytes().fold(false, |any, byte| any | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.push('"');
        json.push_str(text);
        json.push('"');
    }
}

fn may_not_fit_a_double(text: &str, data_type: &DataType) -> bool {
    const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
    match data_type.is_integer() {
        true => text.trim_start_matches('-').parse().is_ok_and(|magnitude: u64| magnitude > MAX_SAFE_INTEGER),
        false => data_type.is_numeric() && !data_type.is_floating(),
    }
}

impl JsonValues {
    /// `texts` gives the text of keys and of values that are no struct, array or map.
    pub fn new(array: &ArrayRef, texts: &dyn Fn(&ArrayRef) -> Result<StringViewArray>) -> Result<Self> {
        let sequence =
            |offsets: &OffsetBuffer<i32>, keys: Option<&ArrayRef>, elements: &ArrayRef| -> Result<Shape> {
                let used = |all: &ArrayRef| {
                    all.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize)
                };
                let keys = keys.map(|keys| texts(&used(keys))).transpose()?;
                Ok(Shape::Sequence(offsets.clone(), keys, Box::new(Self::new(&used(elements), texts)?)))
            };
        let shape = match array.data_type() {
            DataType::Struct(fields) => {
                let member = |(field, column): (&arrow::datatypes::FieldRef, &ArrayRef)| {
                    Ok((
                        format!("{}:", serde_json::Value::from(field.name().as_str())),
                        Self::new(column, texts)?,
                    ))
                };
                Shape::Struct(
                    fields.iter().zip(array.as_struct().columns()).map(member).collect::<Result<_>>()?,
                )
            }
            DataType::List(_) => sequence(array.as_list().offsets(), None, array.as_list::<i32>().values())?,
            DataType::Map(..) => {
                sequence(array.as_map().offsets(), Some(array.as_map().keys()), array.as_map().values())?
            }
            other => Shape::Leaf(texts(array)?, other.clone()),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    /// With `quotes_inexact`, the numbers that a double may not hold are strings.
    pub fn write(&self, row: usize, quotes_inexact: bool, json: &mut String) {
        match &self.shape {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => json.push_str("null"),
            Shape::Struct(members) => {
                json.push('{');
                for (position, (key, values)) in members.iter().enumerate() {
                    json.extend((position > 0).then_some(','));
                    json.push_str(key);
                    values.write(row, quotes_inexact, json);
                }
                json.push('}');
            }
            Shape::Sequence(offsets, keys, elements) => {
                let [start, end] = [row, row + 1].map(|place| (offsets[place] - offsets[0]) as usize);
                json.push(if keys.is_some() { '{' } else { '[' });
                for place in start..end {
                    json.extend((place > start).then_some(','));
                    if let Some(keys) = keys {
                        push_string(if keys.is_valid(place) { keys.value(place) } else { "" }, json);
                        json.push(':');
                    }
                    elements.write(place, quotes_inexact, json);
                }
                json.push(if keys.is_some() { '}' } else { ']' });
            }
            Shape::Leaf(texts, data_type) => match if texts.is_valid(row) { texts.value(row) } else { "" } {
                text if *data_type == DataType::Boolean => json.push_str(text),
                text if quotes_inexact && may_not_fit_a_double(text, data_type) => push_string(text, json),
                // NaN and the infinities are strings.
                text if data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()) => {
                    json.push_str(text)
                }
                text => push_string(text, json),
            },
        }
    }
}
