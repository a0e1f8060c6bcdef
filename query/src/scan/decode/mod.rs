//! Our decoder for flat columns, the fields of structs and arrays of flat values, in the common encodings: plain,
//! dictionary and deltas. A page of codes stays codes, and a decimal stays in 64 bits. It trusts no byte of its input.

mod lists;
mod packed;
mod plain;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, FieldRef};
use bytes::Bytes;
use lakebed_format::read::{ParquetFile, StoredArray};
use lakebed_format::{Error, Result};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::kernels::{self, Isa};
use crate::vector::{Coded, Mask, Vector, narrow_type, primitive};
use lists::Lists;

/// It decodes a page at once, and a few bytes can claim any number of rows. The library reads longer ones in parts.
const MAX_PAGE_ROWS: usize = 1 << 20;

pub(super) struct ChunkDecoder {
    pages: Box<dyn PageReader>,
    physical: PhysicalType,
    /// The definition level of a value that is not NULL.
    max_level: u32,
    /// For the elements of arrays, their field and the definition level of an empty array.
    array: Option<(FieldRef, u32)>,
    data_type: DataType,
    /// With a last entry for NULL, if the column is optional.
    dictionary: Option<Coded>,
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
        let (data_type, repetition_level) = match data_type {
            DataType::List(element) => (element.data_type(), 1),
            flat => (flat, 0),
        };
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
        let has_known_levels =
            leaf.max_def_level() == 0 || lists(RLE) || lists(RLE_DICTIONARY) || !lists(BIT_PACKED);
        let is_known = |encoding| {
            matches!(
                encoding,
                PLAIN | RLE | BIT_PACKED | PLAIN_DICTIONARY | RLE_DICTIONARY | DELTA_BINARY_PACKED
            )
        };
        is_known_type
            && has_known_levels
            && leaf.max_rep_level() == repetition_level
            && chunk.encodings().all(is_known)
    }

    pub fn new(file: &ParquetFile, group: usize, leaf: usize, data_type: &DataType) -> Result<Self> {
        let chunk = file.chunk(group, leaf);
        Ok(Self {
            pages: file.pages(group, leaf)?,
            physical: chunk.column_type(),
            max_level: chunk.column_descr().max_def_level() as u32,
            array: None,
            data_type: narrow_type(data_type),
            dictionary: None,
            next_row: 0,
            rows: file.group_rows(group),
        })
    }

    pub fn of_arrays(
        file: &ParquetFile,
        group: usize,
        stored: StoredArray,
        element: &FieldRef,
    ) -> Result<Self> {
        let array = Some((element.clone(), stored.is_optional.into()));
        Ok(Self { array, ..Self::new(file, group, stored.leaf, element.data_type())? })
    }

    fn is_optional(&self) -> bool {
        self.max_level > 0
    }

    /// Skips to the page that holds `row`, and returns its first row's number and its rows.
    pub fn page_at(&mut self, row: usize) -> Result<Option<(usize, Vector)>> {
        while let Some(next) = self.pages.peek_next_page()? {
            let promised_rows =
                next.num_rows.or(next.num_levels.filter(|_| self.array.is_none())).filter(|_| !next.is_dict);
            if let Some(rows) = promised_rows.filter(|&rows| rows <= row - self.next_row) {
                self.pages.skip_next_page()?;
                self.next_row += rows;
                continue;
            }
            let Some(page) = self.pages.get_next_page()? else { break };
            let count = page.num_values() as usize;
            let (encoding, levels, values) = match page {
                Page::DictionaryPage { buf, .. } => {
                    self.dictionary = Some(Coded::of_dictionary(self.read_dictionary(&buf, count)?, false));
                    continue;
                }
                Page::DataPage { buf, encoding, def_level_encoding, rep_level_encoding, .. } => {
                    let (repetitions, rest) = leading_levels(buf, rep_level_encoding, self.array.is_some())?;
                    let (definitions, values) = leading_levels(rest, def_level_encoding, self.is_optional())?;
                    (encoding, [repetitions, definitions], values)
                }
                Page::DataPageV2 { buf, encoding, def_levels_byte_len, rep_levels_byte_len, .. } => {
                    let (repetitions, rest) = split(&buf, 0, rep_levels_byte_len)?;
                    let (definitions, values) = split(&rest, 0, def_levels_byte_len)?;
                    (encoding, [repetitions, definitions], values)
                }
            };
            if count > MAX_PAGE_ROWS {
                return Err(Error::unsupported("so long a page"));
            }
            let page = self.read_page(encoding, [&levels[0], &levels[1]], &values, count)?;
            let rows = page.rows();
            if rows > self.rows - self.next_row || promised_rows.is_some_and(|promised| promised != rows) {
                return Err(Error::corrupt("a page has another number of rows than the footer says"));
            }
            self.next_row += rows;
            return Ok(Some((self.next_row - rows, page)));
        }
        Ok(None)
    }

    /// The rows of a page with `count` of each of its `levels`.
    fn read_page(
        &self,
        encoding: Encoding,
        levels: [&[u8]; 2],
        values: &Bytes,
        count: usize,
    ) -> Result<Vector> {
        let Some((field, empty_level)) = &self.array else {
            return self.read_values(
                encoding,
                values,
                count,
                packed::validity(levels[1], count, self.max_level)?,
            );
        };
        let Lists { offsets, nulls, elements, element_nulls } =
            Lists::read(levels, count, *empty_level, self.max_level)?;
        let elements = self.read_values(encoding, values, elements, element_nulls)?.array()?;
        Ok(Vector::Flat(Arc::new(ListArray::try_new(field.clone(), offsets, elements, nulls)?)))
    }

    fn read_dictionary(&self, page: &Bytes, entries: usize) -> Result<ArrayRef> {
        if entries > page.len() / 4 {
            return Err(truncated());
        }
        let nulls = self.is_optional().then(|| {
            let mut validity = arrow::array::BooleanBufferBuilder::new(entries + 1);
            validity.append_n(entries, true);
            validity.append(false);
            NullBuffer::new(validity.finish())
        });
        self.read_values(Encoding::PLAIN, page, entries + usize::from(self.is_optional()), nulls)?.flat()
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
            self.dictionary.as_ref().ok_or_else(|| Error::corrupt("the dictionary page is missing"))?;
        let entries = dictionary.dictionary.len() - usize::from(self.is_optional());
        let (&width, runs) = page.split_first().ok_or_else(truncated)?;
        let codes = arrow::buffer::ScalarBuffer::from(packed::hybrid(runs, width.into(), count)?);
        let (least, greatest) = kernels::bounds_32(Isa::best(), codes.inner().typed_data());
        if least < 0 || greatest as usize >= entries {
            return Err(Error::corrupt("a code lies outside the dictionary"));
        }
        let codes = nulls.as_ref().map_or(codes.clone(), |nulls| {
            let valid = Mask::from_bits(nulls.inner());
            kernels::spread_32(Isa::best(), &codes, &valid.words, valid.rows, entries as u32).into()
        });
        Ok(Vector::Coded(Coded { has_nulls: nulls.is_some(), ..dictionary.with_codes(codes) }))
    }

    fn array_32(&self, values: Vec<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        match self.data_type.primitive_width() {
            Some(1) => self.array(values.into_iter().map(|value| value as i8).collect(), nulls),
            Some(2) => self.array(values.into_iter().map(|value| value as i16).collect(), nulls),
            Some(8) => self.array(values.into_iter().map(i64::from).collect(), nulls),
            _ => self.array(values, nulls),
        }
    }

    /// Moves the values to the rows that are not NULL.
    fn array<T: ArrowNativeType>(&self, values: Vec<T>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let Some(Mask { words, rows }) = nulls.as_ref().map(|nulls| Mask::from_bits(nulls.inner())) else {
            return primitive(values, None, &self.data_type);
        };
        let (isa, values) = (Isa::best(), Buffer::from_vec(values));
        match size_of::<T>() {
            4 => primitive(
                kernels::spread_32(isa, values.typed_data(), &words, rows, 0),
                nulls,
                &self.data_type,
            ),
            8 => primitive(
                kernels::spread_64(isa, values.typed_data(), &words, rows, 0),
                nulls,
                &self.data_type,
            ),
            _ => primitive(
                kernels::spread(values.typed_data(), &words, rows, T::default()),
                nulls,
                &self.data_type,
            ),
        }
    }
}

/// The levels that start `page`, after their length, and the rest of it. It has none unless they are `needed`.
fn leading_levels(page: Bytes, encoding: Encoding, needed: bool) -> Result<(Bytes, Bytes)> {
    match encoding {
        _ if !needed => Ok((Bytes::new(), page)),
        Encoding::RLE => split(&page, 4, u32::from_le_bytes(*page.first_chunk().ok_or_else(truncated)?)),
        _ => Err(Error::unsupported(format!("the level encoding {encoding}"))),
    }
}

/// The levels, which are `length` bytes from `start` on, and the values after them.
fn split(page: &Bytes, start: u32, length: u32) -> Result<(Bytes, Bytes)> {
    let (start, end) = (start as usize, start as usize + length as usize);
    if end > page.len() { Err(truncated()) } else { Ok((page.slice(start..end), page.slice(end..))) }
}
