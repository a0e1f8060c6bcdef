//! Sorting of rows by byte-comparable keys, and merging of sorted runs.

mod order;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{SortOptions, interleave, is_null};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{Row, RowConverter, Rows, SortField};

use crate::convert::normalize_floats;
use crate::memory::columns_bytes;
use crate::spill::{Batches, PIECE_BYTES};
use crate::{BATCH_ROWS, Result};

pub use order::{SORT_BYTES_PER_ROW, sort_rows};

/// A batch among several, and a row in it.
pub type RowRef = (u32, u32);

/// One column of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// Its position.
    pub column: usize,
    /// Its direction, and the place of NULL.
    pub options: SortOptions,
}

/// Turns rows into bytes that compare as the rows do. Within an array or a struct NULL is the greatest value, as it is
/// in a comparison, wherever the order puts a value that is NULL as a whole.
#[derive(Debug)]
pub struct KeyEncoder {
    /// The column of each part of a key, and whether that part only says if the column is NULL.
    parts: Vec<(usize, bool)>,
    converter: RowConverter,
}

impl KeyEncoder {
    /// For rows whose columns have the types that `type_of` gives.
    pub fn new(keys: &[SortKey], type_of: impl Fn(usize) -> DataType) -> Result<Self> {
        let (mut parts, mut fields) = (Vec::new(), Vec::new());
        for &SortKey { column, mut options } in keys {
            let data_type = type_of(column);
            if data_type.is_nested() && options.nulls_first != options.descending {
                parts.push((column, true));
                fields.push(SortField::new_with_options(
                    DataType::Boolean,
                    SortOptions::new(options.nulls_first, false),
                ));
                options.nulls_first = options.descending;
            }
            parts.push((column, false));
            fields.push(SortField::new_with_options(data_type, options));
        }
        Ok(Self { parts, converter: RowConverter::new(fields)? })
    }

    /// The key of each row.
    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let part = |&(column, is_mark): &(usize, bool)| match is_mark {
            true => Ok(Arc::new(is_null(&columns[column])?) as ArrayRef),
            false => Ok(normalize_floats(&columns[column])),
        };
        Ok(self.converter.convert_columns(&self.parts.iter().map(part).collect::<Result<Vec<_>>>()?)?)
    }
}

/// The `rows` of `batches`, as one batch.
pub fn gather(schema: &SchemaRef, batches: &[RecordBatch], rows: &[RowRef]) -> Result<RecordBatch> {
    // Arrow looks at every array that it is given, so it gets only those that are used.
    let mut used: Vec<&RecordBatch> = Vec::new();
    let mut places = vec![usize::MAX; batches.len()];
    let place = |&(batch, row): &RowRef| {
        let place = &mut places[batch as usize];
        if *place == usize::MAX {
            *place = used.len();
            used.push(&batches[batch as usize]);
        }
        (*place, row as usize)
    };
    let indices: Vec<(usize, usize)> = rows.iter().map(place).collect();
    if used.is_empty() {
        return Ok(RecordBatch::new_empty(schema.clone()));
    }
    let column = |position| {
        let arrays: Vec<&dyn Array> = used.iter().map(|batch| batch.column(position).as_ref()).collect();
        interleave(&arrays, &indices)
    };
    let columns = (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows.len())),
    )?)
}

/// The rows of several sorted runs, in order. Of equal rows, those of earlier runs come first.
pub struct Merge<'a, E> {
    encoder: E,
    /// A binary heap, with the least row on top.
    cursors: Vec<Cursor<'a>>,
}

struct Cursor<'a> {
    run: usize,
    rest: Batches<'a>,
    batch: RecordBatch,
    keys: Rows,
    row: usize,
    row_bytes: usize,
    /// Where `batch` is among those that the next output draws on.
    place: u32,
}

impl<'a> Cursor<'a> {
    fn start(run: usize, mut rest: Batches<'a>, encoder: &KeyEncoder) -> Result<Option<Self>> {
        let Some(batch) =
            rest.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)).transpose()?
        else {
            return Ok(None);
        };
        let (keys, row_bytes) =
            (encoder.encode(batch.columns())?, columns_bytes(batch.columns()) / batch.num_rows());
        Ok(Some(Self { run, rest, batch, keys, row: 0, row_bytes, place: 0 }))
    }

    fn key(&self) -> (Row<'_>, usize) {
        (self.keys.row(self.row), self.run)
    }
}

impl<'a, E: std::borrow::Borrow<KeyEncoder>> Merge<'a, E> {
    /// Reads the first batch of each run.
    pub fn new(encoder: E, runs: impl IntoIterator<Item = Batches<'a>>) -> Result<Self> {
        let started =
            runs.into_iter().enumerate().map(|(run, batches)| Cursor::start(run, batches, encoder.borrow()));
        let mut cursors = started.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
        cursors.sort_by(|a, b| a.key().cmp(&b.key()));
        Ok(Self { encoder, cursors })
    }

    fn sift_down(&mut self) {
        let mut parent = 0;
        while let Some(child) =
            (2 * parent + 1..self.cursors.len()).take(2).min_by_key(|&child| self.cursors[child].key())
            && self.cursors[child].key() < self.cursors[parent].key()
        {
            self.cursors.swap(parent, child);
            parent = child;
        }
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        let mut batches: Vec<RecordBatch> = self.cursors.iter().map(|cursor| cursor.batch.clone()).collect();
        self.cursors.iter_mut().zip(0..).for_each(|(cursor, place)| cursor.place = place);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(least) = self.cursors.first_mut()
            && rows.len() < BATCH_ROWS
            && bytes < 4 * PIECE_BYTES
        {
            rows.push((least.place, least.row as u32));
            (least.row, bytes) = (least.row + 1, bytes + least.row_bytes);
            if least.row == least.batch.num_rows() {
                let spent = self.cursors.swap_remove(0);
                if let Some(cursor) = Cursor::start(spent.run, spent.rest, self.encoder.borrow())? {
                    batches.push(cursor.batch.clone());
                    self.cursors.push(Cursor { place: batches.len() as u32 - 1, ..cursor });
                    let last = self.cursors.len() - 1;
                    self.cursors.swap(0, last);
                }
            }
            self.sift_down();
        }
        gather(batches[0].schema_ref(), &batches, &rows)
    }
}

impl<E: std::borrow::Borrow<KeyEncoder>> Iterator for Merge<'_, E> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.cursors.is_empty()).then(|| self.next_batch())
    }
}
