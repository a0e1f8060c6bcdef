//! The named columns of a segment.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use lakebed_format::{Error, Result, limits};

/// Builds columns from entries. All are nullable, and hold 64-bit integers, text or bytes.
pub(super) struct Builder<'a, T> {
    entries: &'a [Arc<T>],
    columns: Vec<(String, ArrayRef, bool)>,
}

impl<'a, T> Builder<'a, T> {
    pub fn new(entries: &'a [Arc<T>]) -> Self {
        Self { entries, columns: Vec::new() }
    }

    pub fn number<N: Into<Option<u64>>>(&mut self, name: &str, value: impl Fn(&'a T) -> N) -> &mut Self {
        let column: Int64Array =
            self.entries.iter().map(|entry| value(entry).into().map(|value| value as i64)).collect();
        self.columns.push((name.to_owned(), Arc::new(column), true));
        self
    }

    pub fn text<S: ToString>(&mut self, name: &str, value: impl Fn(&'a T) -> Option<S>) -> &mut Self {
        let column: StringArray =
            self.entries.iter().map(|entry| value(entry).map(|value| value.to_string())).collect();
        self.columns.push((name.to_owned(), Arc::new(column), true));
        self
    }

    pub fn bytes(&mut self, name: &str, value: impl Fn(&'a T) -> &'a [u8]) -> &mut Self {
        let column = BinaryArray::from_iter_values(self.entries.iter().map(|entry| value(entry)));
        self.columns.push((name.to_owned(), Arc::new(column), true));
        self
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(std::mem::take(&mut self.columns))?)
    }
}

/// One column of a stored segment.
pub(super) struct Column<'a> {
    name: String,
    array: Option<&'a ArrayRef>,
}

impl<'a> Column<'a> {
    /// A column that is missing is all NULL.
    pub fn of(columns: &'a RecordBatch, name: &str) -> Self {
        Self { name: name.to_owned(), array: columns.column_by_name(name) }
    }

    fn malformed(&self) -> Error {
        Error::corrupt(format!("its column {} is malformed", self.name))
    }

    fn valid(&self, row: usize) -> Option<&'a ArrayRef> {
        self.array.filter(|array| array.is_valid(row))
    }

    pub fn optional_number(&self, row: usize) -> Result<Option<u64>> {
        let value = |array: &ArrayRef| {
            Ok(array.as_primitive_opt::<Int64Type>().ok_or_else(|| self.malformed())?.value(row) as u64)
        };
        self.valid(row).map(value).transpose()
    }

    pub fn number(&self, row: usize) -> Result<u64> {
        self.optional_number(row)?.ok_or_else(|| self.malformed())
    }

    /// A version, an address or a total.
    pub fn count(&self, row: usize) -> Result<u64> {
        limits::check(self.number(row)?, limits::COUNT)
    }

    pub fn bytes(&self, row: usize) -> Result<&'a [u8]> {
        self.valid(row)
            .and_then(|array| Some(array.as_binary_opt::<i32>()?.value(row)))
            .ok_or_else(|| self.malformed())
    }

    pub fn optional_text<T: FromStr>(&self, row: usize) -> Result<Option<T>> {
        let value = |array: &ArrayRef| {
            array
                .as_string_opt::<i32>()
                .and_then(|text| text.value(row).parse().ok())
                .ok_or_else(|| self.malformed())
        };
        self.valid(row).map(value).transpose()
    }

    pub fn text<T: FromStr>(&self, row: usize) -> Result<T> {
        self.optional_text(row)?.ok_or_else(|| self.malformed())
    }
}

/// One entry for each row.
pub(super) fn each_row<T>(columns: &RecordBatch, entry: impl Fn(usize) -> Result<T>) -> Result<Vec<Arc<T>>> {
    (0..columns.num_rows()).map(|row| entry(row).map(Arc::new)).collect()
}
