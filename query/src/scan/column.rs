//! Reads ascending ranges of the rows of one column chunk: with our decoder where it knows the
//! encodings, and with the `parquet` crate's Arrow reader elsewhere.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use lakebed_format::convert::{convert, parts_of};
use lakebed_format::read::{ParquetFile, StoredColumn};
use lakebed_format::{Datum, Error, ErrorKind, Field, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::ScanColumn;
use super::decode::ChunkDecoder;
use crate::vector::Vector;

/// The Arrow reader is started anew to jump further than this.
const MAX_DISCARDED_BATCHES: usize = 4;

pub(super) struct ColumnReader {
    /// None if the file lacks the column.
    stored: Option<Stored>,
    /// The rows that were decoded last, and the number of the first of them.
    current: Vector,
    start: usize,
    /// The most that the pages of one range may take.
    max_bytes: usize,
}

struct Stored {
    file: Arc<ParquetFile>,
    group: usize,
    column: StoredColumn,
    /// The top-level column, and the type to read it in.
    whole: ScanColumn,
    /// The way down its structs to the field that is wanted, and the type of that.
    member: Option<(Vec<usize>, DataType)>,
    batch_rows: usize,
    ours: Option<ChunkDecoder>,
    library: Option<Box<ParquetRecordBatchReader>>,
}

/// Our decoder for `wanted`, which is `whole` or lies within it, if it knows the encodings.
fn our_decoder(
    file: &ParquetFile,
    group: usize,
    wanted: &ScanColumn,
    whole: &Field,
) -> Result<Option<ChunkDecoder>> {
    let knows = |leaf: usize| ChunkDecoder::knows(file.chunk(group, leaf), &wanted.data_type);
    if let DataType::List(element) = &wanted.data_type {
        let stored = file.array_of(group, whole).filter(|stored| knows(stored.leaf));
        return stored.map(|stored| ChunkDecoder::of_arrays(file, group, stored, element)).transpose();
    }
    let leaf = file.leaf_of(wanted.field.id, std::slice::from_ref(whole)).filter(|(_, leaf)| knows(*leaf));
    leaf.map(|(_, leaf)| ChunkDecoder::new(file, group, leaf, &wanted.data_type)).transpose()
}

impl ColumnReader {
    /// Reads `wanted`, which is the column `whole` or a field within its structs, about `batch_rows` at a time.
    pub fn open(
        file: &Arc<ParquetFile>,
        group: usize,
        wanted: &ScanColumn,
        whole: &Field,
        batch_rows: usize,
        max_bytes: usize,
    ) -> Result<Self> {
        let path = whole.path_to(wanted.field.id).filter(|path| !path.is_empty());
        let Some(column) = file.column(whole) else {
            let one =
                Datum::repeated(file.absent_value(whole).filter(|_| path.is_none()), &wanted.data_type, 1)?;
            return Ok(Self {
                stored: None,
                current: Vector::Constant(one, file.group_rows(group)),
                start: 0,
                max_bytes,
            });
        };
        let data_type = if path.is_some() { whole.data_type.to_arrow() } else { wanted.data_type.clone() };
        let stored = Stored {
            file: file.clone(),
            group,
            column,
            whole: ScanColumn { field: whole.clone(), data_type },
            member: path.map(|path| (path, wanted.data_type.clone())),
            batch_rows,
            ours: our_decoder(file, group, wanted, whole)?,
            library: None,
        };
        Ok(Self { stored: Some(stored), current: Vector::unused(0), start: 0, max_bytes })
    }

    pub fn read(&mut self, mut rows: Range<usize>) -> Result<Vector> {
        let (mut parts, mut bytes) = (Vec::<Vector>::new(), 0);
        while !rows.is_empty() {
            let end = self.start + self.current.rows();
            if rows.start >= end {
                // The size of a range follows from the row group's average, which long values in one place belie.
                bytes += parts.last().map_or(0, Vector::size_bytes);
                if bytes > self.max_bytes {
                    let message = "reading neighbouring long values needs more than the memory limit allows; raise memory_limit";
                    return Err(Error::new(ErrorKind::OutOfMemory, message));
                }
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
        let Some(Stored { file, group, column, whole, member, batch_rows, ours, library }) = &mut self.stored
        else {
            return Ok(None);
        };
        match ours.as_mut().map(|decoder| decoder.page_at(wanted)) {
            Some(Err(error)) if error.kind() == ErrorKind::Unsupported => *ours = None,
            Some(page) => return page,
            None => {}
        }
        if library.is_none() || wanted - next > MAX_DISCARDED_BATCHES * *batch_rows {
            (*library, next) =
                (Some(Box::new(file.arrow_reader(*group, *column, wanted, *batch_rows)?)), wanted);
        }
        let Some(batch) = library.as_mut().and_then(Iterator::next).transpose()? else { return Ok(None) };
        let mut values = file.adapt(*column, batch.column(0), &whole.field, &whole.data_type)?;
        if let Some((path, data_type)) = member {
            for &position in path.iter() {
                values = parts_of(values.as_struct())?.swap_remove(position);
            }
            values = convert(&values, data_type)?;
        }
        Ok(Some((next, Vector::Flat(values))))
    }
}
