//! What is known of the values of one column in a page, a row group, a file or a set of files.

use arrow::array::{Array, AsArray};
use serde::{Deserialize, Serialize};

use crate::{Datum, Sketch, hash_bytes};

/// Longer bounds are cut short, and marked as not exact.
const MAX_BOUND_BYTES: usize = 64;

/// Statistics, each of them true or absent. Bounds leave out NULL and NaN.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnStats {
    /// No value is less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lower: Option<Datum>,
    /// No value is greater.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upper: Option<Datum>,
    /// The bounds may not be among the values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inexact: bool,
    /// The number of NULLs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nulls: Option<u64>,
    /// The number of NaNs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nans: Option<u64>,
    /// The number of rows, NULL or not.
    #[serde(skip)]
    pub rows: u64,
}

impl ColumnStats {
    /// The statistics of no rows.
    pub fn empty() -> Self {
        Self { nulls: Some(0), nans: Some(0), ..Self::default() }
    }

    /// The statistics of one row.
    pub fn of_value(value: Option<&Datum>) -> Self {
        let is_nan = value.is_some_and(Datum::is_nan);
        let bound = value.filter(|_| !is_nan).cloned();
        let (nulls, nans) = (Some(value.is_none().into()), Some(is_nan.into()));
        Self { lower: bound.clone(), upper: bound, inexact: false, nulls, nans, rows: 1 }
    }

    /// The statistics of a column in its Arrow form, whose values `sketch` counts too.
    pub fn of_column(column: &dyn Array, sketch: &mut Sketch) -> Self {
        let mut stats =
            Self { nulls: Some(column.null_count() as u64), rows: column.len() as u64, ..Self::empty() };
        if let Some(uuids) = column.as_fixed_size_binary_opt() {
            let values = || uuids.iter().flatten();
            let number = |value: &&[u8]| value.first_chunk().map(|bytes| u128::from_be_bytes(*bytes));
            if uuids.value_length() == 16 {
                values().for_each(|value| sketch.insert(hash_bytes(value)));
                stats.lower = values().min_by_key(number).map(Datum::bytes);
                stats.upper = values().max_by_key(number).map(Datum::bytes);
                return stats;
            }
        }
        for value in (0..column.len()).filter_map(|row| Datum::from_array(column, row)) {
            sketch.insert_datum(&value);
            if value.is_nan() {
                stats.nans = stats.nans.map(|nans| nans + 1);
                continue;
            }
            if stats.lower.as_ref().is_none_or(|lower| value < *lower) {
                stats.lower = Some(value.clone());
            }
            if stats.upper.as_ref().is_none_or(|upper| value > *upper) {
                stats.upper = Some(value);
            }
        }
        stats
    }

    /// Whether any row may be neither NULL nor NaN.
    pub fn may_have_bounded_values(&self) -> bool {
        self.nulls.unwrap_or(0).saturating_add(self.nans.unwrap_or(0)) < self.rows
    }

    /// Widens these statistics to cover `other`'s rows too. What either does not know is unknown.
    pub fn merge(&mut self, other: &Self) {
        if !self.may_have_bounded_values() {
            (self.lower, self.upper, self.inexact) =
                (other.lower.clone(), other.upper.clone(), other.inexact);
        } else if other.may_have_bounded_values() {
            self.lower =
                self.lower.take().zip(other.lower.as_ref()).map(|(a, b)| if *b < a { b.clone() } else { a });
            self.upper =
                self.upper.take().zip(other.upper.as_ref()).map(|(a, b)| if *b > a { b.clone() } else { a });
            self.inexact |= other.inexact;
        }
        self.nulls = self.nulls.zip(other.nulls).and_then(|(a, b)| a.checked_add(b));
        self.nans = self.nans.zip(other.nans).and_then(|(a, b)| a.checked_add(b));
        self.rows += other.rows;
    }

    /// Cuts long bounds short, between characters if `is_text`, so that they still hold.
    pub fn shortened(mut self, is_text: bool) -> Self {
        let long = |bound: &Option<Datum>| {
            bound.as_ref()?.as_bytes().filter(|b| b.len() > MAX_BOUND_BYTES).map(<[u8]>::to_vec)
        };
        if let Some(lower) = long(&self.lower) {
            self.lower = Some(if is_text {
                Datum::bytes(text_prefix(&lower))
            } else {
                Datum::bytes(&lower[..MAX_BOUND_BYTES])
            });
            self.inexact = true;
        }
        if let Some(upper) = long(&self.upper) {
            self.upper = if is_text {
                text_above(text_prefix(&upper))
            } else {
                bytes_above(&upper[..MAX_BOUND_BYTES])
            };
            self.inexact = true;
        }
        self
    }
}

fn text_prefix(text: &[u8]) -> &str {
    text[..MAX_BOUND_BYTES].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A string above all that start with `prefix`.
fn text_above(prefix: &str) -> Option<Datum> {
    prefix.char_indices().rev().find_map(|(start, last)| {
        let next = (last..=char::MAX).nth(1)?;
        Some(Datum::bytes(format!("{}{next}", &prefix[..start])))
    })
}

/// The least bytes above all that start with `prefix`.
pub(crate) fn bytes_above(prefix: &[u8]) -> Option<Datum> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some(Datum::bytes([&prefix[..last], &[prefix[last] + 1]].concat()))
}
