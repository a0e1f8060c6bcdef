//! Whether one JSON value is contained in another.

use lakebed_files::values::{Cell, Form, json};
use lakebed_format::Result;

use super::edit::deeper;

/// Whether each member or element of `part` is contained in one of `whole`, or the two are equal. Of two members with one
/// key, the last counts. In MySQL an array also contains what one of its elements does. If `is_structural`, as in PostgreSQL,
/// that holds only for a whole document that is a scalar.
pub(super) fn contains(whole: Cell<'_>, part: Cell<'_>, is_structural: bool, depth: usize) -> Result<bool> {
    if let Some(elements) = json::elements(whole.raw) {
        let may_be_element = !is_structural || (depth == 0 && !part.raw.starts_with('{'));
        let Some(wanted) = json::elements(part.raw).or_else(|| may_be_element.then(|| vec![part])) else {
            return Ok(false);
        };
        let depth = deeper(depth)?;
        let is_missing =
            |part| Ok(!any(&elements, |element| contains(*element, part, is_structural, depth))?);
        return Ok(!any(wanted, is_missing)?);
    }
    let (Some(mut members), Some(mut wanted)) = (json::members(whole.raw), json::members(part.raw)) else {
        return Ok(is_equal(whole, part));
    };
    let depth = deeper(depth)?;
    for members in [&mut members, &mut wanted] {
        members.reverse();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members.dedup_by(|a, b| a.0 == b.0);
    }
    let is_missing = any(wanted, |(key, value)| match members.binary_search_by(|own| own.0.cmp(&key)) {
        Ok(place) => Ok(!contains(members[place].1, value, is_structural, depth)?),
        Err(_) => Ok(true),
    });
    Ok(!is_missing?)
}

fn any<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    items.into_iter().map(test).find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false))
}

/// Integers are compared exactly, and other numbers as doubles.
fn is_equal(a: Cell<'_>, b: Cell<'_>) -> bool {
    match (a.form, b.form) {
        (Form::String, Form::String) => a.text() == b.text(),
        (Form::Json, Form::Json) if let (Ok(a), Ok(b)) = (a.raw.parse::<i128>(), b.raw.parse::<i128>()) => {
            a == b
        }
        (Form::Json, Form::Json) if let (Ok(a), Ok(b)) = (a.raw.parse::<f64>(), b.raw.parse::<f64>()) => {
            a == b
        }
        _ => a == b,
    }
}
