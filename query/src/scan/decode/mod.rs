//! Our decoder for the common encodings of flat columns: plain, dictionary and deltas. A page of
//! codes stays codes, and a decimal stays in 64 bits. It trusts no byte of its input.

mod packed;
mod plain;
#[cfg(test)]
mod tests;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use bytes::Bytes;
use lakebed_format::read::ParquetFile;
use lakebed_format::{Error, Result};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::kernels::{self, Isa};
use crate::vector::{Coded, Vector, narrow_type, primitive};

/// It decodes a page at once, and a few bytes can claim any number of rows. The library reads longer ones in parts.
const MAX_PAGE_ROWS: usize = 1 << 20;

pub(super) struct ChunkDecoder {
    pages: Box<dyn PageReader>,
    physical: PhysicalType,
    is_optional: bool,
    data_type: DataType,
    /// With a last entry for NULL, if the column is optional.
    dictionary: Option<ArrayRef>,
    next_row: usize,
    rows: usize,
}

fn truncated() -> Error {
    Error::corrupt("a page ends too soon")
}

impl ChunkDecoder {
    #[expect(deprecated, reason = "old writers list BIT_PACKED for the levels that a column does not have")]
    pub fn knows(chunk: &ColumnChunkMetaData, data_type: &DataType) -> bool {
        use Encoding::*;
        let is_known_type = match chunk.column_type() {
            PhysicalType::INT32 => {
                data_type.is_decimal() || matches!(data_type.primitive_width(), Some(1 | 2 | 4))
            }
            PhysicalType::INT64 => narrow_type(data_type).primitive_width() == Some(8),
            PhysicalType::FLOAT | PhysicalType::DOUBLE => data_type.is_floating(),
            PhysicalType::BYTE_ARRAY => matches!(data_type, DataType::Utf8View | DataType::BinaryView),
            _ => false,
        };
        let leaf = chunk.column_descr();
        // DuckDB lists no encoding for the levels.
        let lists = |wanted| chunk.encodings().any(|encoding| encoding == wanted);
        let has_known_levels = leaf.max_def_level() == 0
            || (leaf.max_def_level() == 1 && (lists(RLE) || lists(RLE_DICTIONARY) || !lists(BIT_PACKED)));
        let is_known = |encoding| {
            matches!(
                encoding,
                PLAIN | RLE | BIT_PACKED | PLAIN_DICTIONARY | RLE_DICTIONARY | DELTA_BINARY_PACKED
            )
        };
        is_known_type && has_known_levels && leaf.max_rep_level() == 0 && chunk.encodings().all(is_known)
    }

    pub fn new(file: &ParquetFile, group: usize, leaf: usize, data_type: &DataType) -> Result<Self> {
        let chunk = file.chunk(group, leaf);
        Ok(Self {
            pages: file.pages(group, leaf)?,
            physical: chunk.column_type(),
            is_optional: chunk.column_descr().max_def_level() > 0,
            data_type: narrow_type(data_type),
            dictionary: None,
            next_row: 0,
            rows: file.group_rows(group),
        })
    }

    /// Skips to the page that holds `row`, and returns its first row's number and its rows.
    pub fn page_at(&mut self, row: usize) -> Result<Option<(usize, Vector)>> {
        while let Some(next) = self.pages.peek_next_page()? {
            let promised_rows = next.num_rows.or(next.num_levels).filter(|_| !next.is_dict);
            if let Some(rows) = promised_rows.filter(|&rows| rows <= row - self.next_row) {
                self.pages.skip_next_page()?;
                self.next_row += rows;
                continue;
            }
            let Some(page) = self.pages.get_next_page()? else { break };
            let rows = page.num_values() as usize;
            let (encoding, levels, values) = match page {
                Page::DictionaryPage { buf, .. } => {
                    self.dictionary = Some(self.read_dictionary(&buf, rows)?);
                    continue;
                }
                Page::DataPage { buf, encoding, .. } if !self.is_optional => (encoding, Bytes::new(), buf),
                Page::DataPage { buf, encoding, def_level_encoding: Encoding::RLE, .. } => {
                    let length = u32::from_le_bytes(*buf.first_chunk().ok_or_else(truncated)?);
                    let (levels, values) = split(&buf, 4, length)?;
                    (encoding, levels, values)
                }
                Page::DataPage { def_level_encoding, .. } => {
                    return Err(Error::unsupported(format!("the level encoding {def_level_encoding}")));
                }
                Page::DataPageV2 { buf, encoding, def_levels_byte_len, rep_levels_byte_len, .. } => {
                    let (levels, values) = split(&buf, rep_levels_byte_len, def_levels_byte_len)?;
                    (encoding, levels, values)
                }
            };
            if rows > self.rows - self.next_row || promised_rows.is_some_and(|promised| promised != rows) {
                return Err(Error::corrupt("a page has another number of rows than the footer says"));
            }
            if rows > MAX_PAGE_ROWS {
                return Err(Error::unsupported("so long a page"));
            }
            let nulls = if self.is_optional { packed::validity(&levels, rows)? } else { None };
            self.next_row += rows;
            return Ok(Some((self.next_row - rows, self.read_values(encoding, &values, rows, nulls)?)));
        }
        Ok(None)
    }

    fn read_dictionary(&self, page: &Bytes, entries: usize) -> Result<ArrayRef> {
        if entries > page.len() / 4 {
            return Err(truncated());
        }
        let nulls = self.is_optional.then(|| {
            let mut validity = arrow::array::BooleanBufferBuilder::new(entries + 1);
            validity.append_n(entries, true);
            validity.append(false);
            NullBuffer::new(validity.finish())
        });
        self.read_values(Encoding::PLAIN, page, entries + usize::from(self.is_optional), nulls)?.flat()
    }

    fn read_values(
        &self,
        encoding: Encoding,
        page: &Bytes,
        rows: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<Vector> {
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let is_32_bit = matches!(self.physical, PhysicalType::INT32 | PhysicalType::FLOAT);
        Ok(Vector::Flat(match (encoding, self.physical) {
            _ if count == 0 => arrow::array::new_null_array(&self.data_type, rows),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, _) => {
                return self.read_codes(page, count, nulls);
            }
            (Encoding::PLAIN, PhysicalType::BYTE_ARRAY) => {
                plain::strings(page, count, nulls, &self.data_type)?
            }
            (Encoding::PLAIN, _) if is_32_bit => {
                self.array_32(plain::fixed(page, count, i32::from_le_bytes)?, nulls)?
            }
            (Encoding::PLAIN, _) => self.array(plain::fixed(page, count, i64::from_le_bytes)?, nulls)?,
            (Encoding::DELTA_BINARY_PACKED, PhysicalType::INT32) => {
                self.array_32(packed::deltas::<i32>(page, count)?, nulls)?
            }
            (Encoding::DELTA_BINARY_PACKED, PhysicalType::INT64) => {
                self.array(packed::deltas::<i64>(page, count)?, nulls)?
            }
            _ => {
                return Err(Error::corrupt(format!(
                    "a page has the encoding {encoding}, which the footer does not list"
                )));
            }
        }))
    }

    fn read_codes(&self, page: &[u8], count: usize, nulls: Option<NullBuffer>) -> Result<Vector> {
        let dictionary =
            self.dictionary.clone().ok_or_else(|| Error::corrupt("the dictionary page is missing"))?;
        let entries = dictionary.len() - usize::from(self.is_optional);
        let (&width, runs) = page.split_first().ok_or_else(truncated)?;
        let codes = arrow::buffer::ScalarBuffer::from(packed::hybrid(runs, width.into(), count)?);
        let (least, greatest) = kernels::bounds_32(Isa::best(), codes.inner().typed_data());
        if least < 0 || greatest as usize >= entries {
            return Err(Error::corrupt("a code lies outside the dictionary"));
        }
        let codes =
            if nulls.is_some() { spread(codes.into(), nulls.as_ref(), entries as u32).into() } else { codes };
        Ok(Vector::Coded(Coded { codes, dictionary, has_nulls: nulls.is_some() }))
    }

    fn array_32(&self, values: Vec<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        match self.data_type.primitive_width() {
            Some(1) => self.array(values.into_iter().map(|value| value as i8).collect(), nulls),
            Some(2) => self.array(values.into_iter().map(|value| value as i16).collect(), nulls),
            Some(8) => self.array(values.into_iter().map(i64::from).collect(), nulls),
            _ => self.array(values, nulls),
        }
    }

    fn array<T: arrow::datatypes::ArrowNativeType>(
        &self,
        values: Vec<T>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        primitive(spread(values, nulls.as_ref(), T::default()), nulls, &self.data_type)
    }
}

/// The levels, which are `length` bytes from `start` on, and the values after them.
fn split(page: &Bytes, start: u32, length: u32) -> Result<(Bytes, Bytes)> {
    let (start, end) = (start as usize, start as usize + length as usize);
    if end > page.len() { Err(truncated()) } else { Ok((page.slice(start..end), page.slice(end..))) }
}

/// Moves the values to the rows that are not NULL, and puts `filler` in the others.
fn spread<T: Copy>(values: Vec<T>, nulls: Option<&NullBuffer>, filler: T) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut rows = vec![filler; nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| rows[row] = value);
    rows
}
