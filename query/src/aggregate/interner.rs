//! Numbers the distinct values of one column, NULL too, in the order in which they appear.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use lakebed_format::convert::normalize_floats;
use lakebed_format::{Error, ErrorKind, Result};

use super::slots::{PREFETCH_ROWS, Slots};
use crate::kernels::{self, WINDOW_BYTES};
use crate::vector::{Vector, gather};

const UNKNOWN: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;
/// A record is a number, a length and the bytes of a value. It starts at a multiple of this.
const HEAD_BYTES: usize = 8;
/// The table makes room for so many new values at a time.
const STEP_ROWS: usize = 512;
/// A dictionary with more entries than this for each row is not indexed until it comes again.
const MAX_ENTRIES_PER_ROW: usize = 8;

pub(super) struct Interner {
    /// Turns values that are not text into bytes.
    converter: Option<RowConverter>,
    /// They lead straight to a record, so that a value costs two misses of the cache, both prefetched.
    slots: Slots,
    records: Vec<u8>,
    /// The record of each number, in steps of [`HEAD_BYTES`].
    starts: Vec<u32>,
    null: Option<u32>,
    /// The numbers of the entries of the last dictionary, as far as they were used.
    dictionary: Option<(ArrayRef, Vec<u32>)>,
}

/// The number and the value of a record.
#[inline(always)]
fn record(records: &[u8], start: u32) -> (u32, &[u8]) {
    let (head, rest) = records[start as usize * HEAD_BYTES..].split_at(HEAD_BYTES);
    let [number, length] = [0, 1].map(|word| u32::from_le_bytes(head.as_chunks().0[word]));
    (number, &rest[..length as usize])
}

fn hash(value: &[u8]) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    hasher.write(value);
    hasher.finish()
}

impl Interner {
    pub fn new(data_type: &DataType) -> Result<Self> {
        let converter = (data_type != &DataType::Utf8View)
            .then(|| RowConverter::new(vec![SortField::new(data_type.clone())]))
            .transpose()?;
        Ok(Self {
            converter,
            slots: Slots::default(),
            records: Vec::new(),
            starts: Vec::new(),
            null: None,
            dictionary: None,
        })
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.slots.size_bytes() + self.records.len() + 4 * self.starts.capacity()
    }

    /// The number of each row's value.
    pub fn number(&mut self, column: &Vector) -> Result<Vec<u32>> {
        if let Some(converter) = &self.converter {
            let rows = converter.convert_columns(&[normalize_floats(&column.array()?)])?;
            return self.intern(&rows.iter().map(|row| Some(row.data())).collect::<Vec<_>>());
        }
        let Vector::Coded(coded) = column else { return self.number_each(column) };
        let known =
            self.dictionary.take().filter(|(dictionary, _)| Arc::ptr_eq(dictionary, &coded.dictionary));
        if known.is_none() && coded.dictionary.len() > MAX_ENTRIES_PER_ROW * coded.codes.len() {
            self.dictionary = Some((coded.dictionary.clone(), Vec::new()));
            return self.number_each(column);
        }
        let mut numbers = known.map(|(_, numbers)| numbers).unwrap_or_default();
        numbers.resize(coded.dictionary.len(), UNKNOWN);
        let is_new = |&code: &usize| {
            numbers[code] == UNKNOWN && std::mem::replace(&mut numbers[code], PENDING) == UNKNOWN
        };
        let new: Vec<usize> = coded.codes.iter().map(|&code| code as usize).filter(is_new).collect();
        let entries = coded.dictionary.as_string_view();
        let entry = |&code: &usize| entries.is_valid(code).then(|| entries.value(code).as_bytes());
        let interned = self.intern(&new.iter().map(entry).collect::<Vec<_>>())?;
        new.into_iter().zip(interned).for_each(|(code, number)| numbers[code] = number);
        Ok(gather(&self.dictionary.insert((coded.dictionary.clone(), numbers)).1, &coded.codes))
    }

    fn number_each(&mut self, text: &Vector) -> Result<Vec<u32>> {
        self.intern(
            &text.flat()?.as_string_view().iter().map(|text| text.map(str::as_bytes)).collect::<Vec<_>>(),
        )
    }

    fn intern(&mut self, values: &[Option<&[u8]>]) -> Result<Vec<u32>> {
        let hash_at = |row: usize| {
            if let Some(Some(ahead)) = values.get(row + PREFETCH_ROWS) {
                kernels::prefetch(ahead, 0);
                kernels::prefetch(ahead, ahead.len().saturating_sub(1));
            }
            values[row].map_or(0, hash)
        };
        let hashes: Vec<u64> = (0..values.len()).map(hash_at).collect();
        let mut numbers = Vec::with_capacity(values.len());
        for (row, &value) in values.iter().enumerate() {
            if row % STEP_ROWS == 0 {
                self.slots.make_room(self.len() + STEP_ROWS.min(values.len() - row));
            }
            if let Some(start) = self.slots.look_ahead(&hashes, row) {
                let start = start as usize * HEAD_BYTES;
                let length = values[row + PREFETCH_ROWS].map_or(0, <[u8]>::len);
                kernels::prefetch(&self.records, start);
                kernels::prefetch(&self.records, start + length + HEAD_BYTES - 1);
            }
            numbers.push(match (value, self.null) {
                (None, Some(number)) => number,
                (None, None) => {
                    let number = self.add(&[])?;
                    *self.null.insert(number)
                }
                (Some(value), _) => {
                    match self.slots.find(hashes[row], |start| record(&self.records, start).1 == value) {
                        Ok(start) => record(&self.records, start).0,
                        Err(place) => {
                            let number = self.add(value)?;
                            self.slots.insert(place, hashes[row], self.starts[number as usize]);
                            number
                        }
                    }
                }
            });
        }
        Ok(numbers)
    }

    #[inline]
    fn add(&mut self, value: &[u8]) -> Result<u32> {
        let (number, start) = (self.starts.len() as u32, self.records.len() / HEAD_BYTES);
        if start >= PENDING as usize || value.len() > WINDOW_BYTES {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                "the distinct values of one group take more than 32 GB, or one of them 1 GB",
            ));
        }
        // Growing copies the records, while room that is never written costs nothing.
        if self.records.capacity() - self.records.len() < value.len() + 2 * HEAD_BYTES {
            self.records
                .reserve_exact((3 * self.records.len()).min(WINDOW_BYTES) + value.len() + 2 * HEAD_BYTES);
        }
        self.starts.push(start as u32);
        self.records.extend_from_slice(&(u64::from(number) | (value.len() as u64) << 32).to_le_bytes());
        self.records.extend_from_slice(value);
        let end = self.records.len().next_multiple_of(HEAD_BYTES);
        self.records.extend_from_slice(&[0; HEAD_BYTES]);
        self.records.truncate(end);
        Ok(number)
    }

    /// The values, in the order of their numbers.
    pub fn into_values(self) -> Result<ArrayRef> {
        let Self { converter, records, starts, null, .. } = self;
        if let Some(converter) = converter {
            let parser = converter.parser();
            let rows = starts.iter().map(|&start| parser.parse(record(&records, start).1));
            return Ok(converter.convert_rows(rows)?.swap_remove(0));
        }
        let nulls = null
            .map(|null| BooleanBuffer::collect_bool(starts.len(), |number| number != null as usize).into());
        let lengths = starts.iter().map(|&start| start as usize * HEAD_BYTES + size_of::<u32>());
        kernels::text_array(Buffer::from_vec(records), lengths, nulls)
    }
}
