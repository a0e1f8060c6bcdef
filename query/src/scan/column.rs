//! Reads ascending ranges of the rows of one column chunk: with our decoder where it knows the
//! encodings, and with the `parquet` crate's Arrow reader elsewhere.

use std::ops::Range;
use std::sync::Arc;

use lakebed_format::read::{ParquetFile, StoredColumn};
use lakebed_format::{BATCH_ROWS, Datum, Error, ErrorKind, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::ScanColumn;
use super::decode::ChunkDecoder;
use crate::vector::Vector;

/// The Arrow reader is started anew to jump further than this.
const MAX_DISCARDED_ROWS: usize = 4 * BATCH_ROWS;

pub(super) struct ColumnReader {
    /// None if the file lacks the column.
    stored: Option<Stored>,
    /// The rows that were decoded last, and the number of the first of them.
    current: Vector,
    start: usize,
}

struct Stored {
    file: Arc<ParquetFile>,
    group: usize,
    column: StoredColumn,
    wanted: ScanColumn,
    ours: Option<ChunkDecoder>,
    library: Option<Box<ParquetRecordBatchReader>>,
}

impl ColumnReader {
    pub fn open(file: &Arc<ParquetFile>, group: usize, wanted: &ScanColumn) -> Result<Self> {
        let Some(column) = file.column(&wanted.field) else {
            let one = Datum::repeated(file.absent_value(&wanted.field), &wanted.data_type, 1)?;
            return Ok(Self {
                stored: None,
                current: Vector::Constant(one, file.group_rows(group)),
                start: 0,
            });
        };
        let known =
            column.leaf.filter(|&leaf| ChunkDecoder::knows(file.chunk(group, leaf), &wanted.data_type));
        let ours = known.map(|leaf| ChunkDecoder::new(file, group, leaf, &wanted.data_type)).transpose()?;
        let stored =
            Stored { file: file.clone(), group, column, wanted: wanted.clone(), ours, library: None };
        Ok(Self { stored: Some(stored), current: Vector::unused(0), start: 0 })
    }

    pub fn read(&mut self, mut rows: Range<usize>) -> Result<Vector> {
        let mut parts = Vec::new();
        while !rows.is_empty() {
            let end = self.start + self.current.rows();
            if rows.start >= end {
                (self.start, self.current) = self
                    .advance(end, rows.start)?
                    .ok_or_else(|| Error::corrupt("it has fewer rows than the footer says"))?;
                continue;
            }
            let length = rows.end.min(end) - rows.start;
            parts.push(self.current.slice(rows.start - self.start, length));
            rows.start += length;
            if rows.start == end {
                // Whoever has the only reference may change the values in place.
                (self.start, self.current) = (end, Vector::unused(0));
            }
        }
        Vector::concat(&parts)
    }

    /// Decodes some rows, from `next` or a later row up to `wanted`, and says which is their first.
    fn advance(&mut self, mut next: usize, wanted: usize) -> Result<Option<(usize, Vector)>> {
        let Some(Stored { file, group, column, wanted: target, ours, library }) = &mut self.stored else {
            return Ok(None);
        };
        match ours.as_mut().map(|decoder| decoder.page_at(wanted)) {
            Some(Err(error)) if error.kind() == ErrorKind::Unsupported => *ours = None,
            Some(page) => return page,
            None => {}
        }
        if library.is_none() || wanted - next > MAX_DISCARDED_ROWS {
            (*library, next) = (Some(Box::new(file.arrow_reader(*group, *column, wanted)?)), wanted);
        }
        let Some(batch) = library.as_mut().and_then(Iterator::next).transpose()? else { return Ok(None) };
        Ok(Some((
            next,
            Vector::Flat(file.adapt(*column, batch.column(0), &target.field, &target.data_type)?),
        )))
    }
}
