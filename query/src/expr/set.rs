//! The values of an IN list.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use foldhash::HashSet;
use lakebed_format::{Datum, Result};

use super::as_i64;

/// Values that are not NULL, kept so that the common types need no [`Datum`] for each row.
#[derive(Debug)]
pub struct Set {
    all: HashSet<Datum>,
    integers: HashSet<i64>,
    strings: HashSet<Vec<u8>>,
}

impl Set {
    pub(super) fn new(values: impl IntoIterator<Item = Datum>) -> Self {
        let all: HashSet<Datum> = values.into_iter().collect();
        Self {
            integers: all.iter().filter_map(|value| value.as_int()?.try_into().ok()).collect(),
            strings: all.iter().filter_map(|value| Some(value.as_bytes()?.to_vec())).collect(),
            all,
        }
    }

    pub(super) fn contains(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let bits = if let Some(values) = as_i64(array) {
            BooleanBuffer::collect_bool(array.len(), |row| self.integers.contains(&values[row]))
        } else if let Some(text) = array.as_string_view_opt() {
            BooleanBuffer::collect_bool(array.len(), |row| self.strings.contains(text.value(row).as_bytes()))
        } else {
            BooleanBuffer::collect_bool(array.len(), |row| {
                Datum::from_array(array, row).is_some_and(|value| self.all.contains(&value))
            })
        };
        Ok(Arc::new(BooleanArray::new(bits, array.nulls().cloned())))
    }
}
