//! Small tables about the lake, built column by column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use lakebed_format::Result;

/// One row for each of some items.
pub struct Report<T> {
    items: Vec<T>,
    columns: Vec<(&'static str, ArrayRef, bool)>,
}

impl<T> Report<T> {
    /// A report with a row for each of `items`, and no columns yet.
    pub fn of(items: impl IntoIterator<Item = T>) -> Self {
        Self { items: items.into_iter().collect(), columns: Vec::new() }
    }

    /// Adds a column of any type.
    pub fn column<A: Array + 'static>(mut self, name: &'static str, values: impl FnOnce(&[T]) -> A) -> Self {
        self.columns.push((name, Arc::new(values(&self.items)), true));
        self
    }

    /// Adds a column of text.
    pub fn text<V: Into<Option<String>>>(self, name: &'static str, value: impl Fn(&T) -> V) -> Self {
        self.column(name, |items| items.iter().map(|item| value(item).into()).collect::<StringViewArray>())
    }

    /// Adds a column of whole numbers.
    pub fn number<V: Into<Option<u64>>>(self, name: &'static str, value: impl Fn(&T) -> V) -> Self {
        self.column(name, |items| {
            items.iter().map(|item| value(item).into().map(|number| number as i64)).collect::<Int64Array>()
        })
    }

    /// Adds a column of whole numbers that may be negative.
    pub fn integer<V: Into<Option<i64>>>(self, name: &'static str, value: impl Fn(&T) -> V) -> Self {
        self.column(name, |items| items.iter().map(|item| value(item).into()).collect::<Int64Array>())
    }

    /// Adds a column of doubles.
    pub fn double<V: Into<Option<f64>>>(self, name: &'static str, value: impl Fn(&T) -> V) -> Self {
        self.column(name, |items| items.iter().map(|item| value(item).into()).collect::<Float64Array>())
    }

    /// Adds a column of truth values.
    pub fn flag(self, name: &'static str, value: impl Fn(&T) -> bool) -> Self {
        self.column(name, |items| items.iter().map(|item| Some(value(item))).collect::<BooleanArray>())
    }

    /// Adds a column of instants on the clock of `zone`.
    pub fn instant<V: Into<Option<i64>>>(
        self,
        name: &'static str,
        zone: &Arc<str>,
        micros: impl Fn(&T) -> V,
    ) -> Self {
        self.column(name, |items| {
            items
                .iter()
                .map(|item| micros(item).into())
                .collect::<TimestampMicrosecondArray>()
                .with_timezone(zone.clone())
        })
    }

    /// Its rows.
    pub fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns)?)
    }
}
