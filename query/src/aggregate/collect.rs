//! The aggregates that keep the rows of each group until the end: arrays, joined text and percentiles.
//! The mode and histograms need all values too, but keep a [tally](Tally) of them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewBuilder, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field};
use lakebed_format::sort::{KeyEncoder, SortKey};
use lakebed_format::{Error, ErrorKind, Result};

use super::lists::{by_group, each_group, from_lists, to_lists};
use super::ranked::{self, Quantile};
use super::tally::Tally;
use super::{Accumulator, AggregateFunction, Groups};
use crate::buffer::Dictionaries;
use crate::kernels::{self, Isa};
use crate::ordering::{coarse_order, prefix};
use crate::vector::{Batch, Mask, Vector, gather};

/// At the end the rows are held as they came, as one column, and in the result.
const COPIES: usize = 3;
/// For a row's group, and its place in the order.
const WORK_BYTES_PER_ROW: usize = 24;
/// So many rows may gather before those that come too late are dropped.
const SPARE_ROWS: usize = 4096;

/// What becomes of the values of a group.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// An array.
    Array,
    /// An array of at most so many, the first in their order.
    First(usize),
    /// Their texts, with this between them.
    Joined(String),
    /// The values around a place in their order.
    Quantile(Quantile),
    /// The most frequent value. Of several, it is the least, or with `true` the greatest.
    Mode(bool),
    /// An array of each distinct value, in order, beside the number of its rows.
    Histogram,
}

/// An aggregate of all values of its first argument. A group without values gives NULL.
#[derive(Clone, Debug)]
pub struct Collect {
    /// The types of the arguments.
    pub types: Vec<DataType>,
    /// The order of the values, by the arguments.
    pub order: Vec<SortKey>,
    /// Whether NULL counts as a value.
    pub keeps_nulls: bool,
    /// What is made of them.
    pub outcome: Outcome,
}

impl AggregateFunction for Collect {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        if matches!(self.outcome, Outcome::Mode(_) | Outcome::Histogram) {
            return Ok(Box::new(Tally::new(self.outcome.clone(), &self.types[0])?));
        }
        let dictionaries = Dictionaries::default();
        Ok(Box::new(Rows {
            function: self.clone(),
            ids: Vec::new(),
            batches: Vec::new(),
            bytes: 0,
            limits: Vec::new(),
            kept_rows: 0,
            dictionaries,
        }))
    }

    fn keeps_rows(&self) -> bool {
        true
    }

    fn slide(&self, arguments: &[Vector], frames: &[Range<usize>]) -> Result<Option<ArrayRef>> {
        match self.outcome {
            Outcome::Array | Outcome::First(_) | Outcome::Joined(_) | Outcome::Histogram => Ok(None),
            Outcome::Quantile(quantile) => quantile.of_frames(&arguments[0], frames).map(Some),
            Outcome::Mode(is_descending) => {
                ranked::modes_of_frames(&arguments[0], frames, is_descending).map(Some)
            }
        }
    }
}

struct Rows {
    function: Collect,
    /// The group of each row of `batches`.
    ids: Vec<u32>,
    batches: Vec<Batch>,
    bytes: usize,
    dictionaries: Dictionaries,
    /// For each group that has its first values, the [coarse order](coarse_order) of the last of them.
    limits: Vec<i64>,
    /// The rows that were left when the late ones were last dropped.
    kept_rows: usize,
}

fn too_long() -> Error {
    Error::new(
        ErrorKind::OutOfMemory,
        "an aggregate would give more than 2 GB of text, or two billion elements",
    )
}

impl Rows {
    /// Takes in the rows that `mask` selects, unless they come too late for the result.
    fn add(&mut self, ids: &[u32], columns: Vec<Vector>, mut mask: Mask, groups: usize) -> Result<()> {
        if let Some(key) = self.function.order.first().filter(|_| !self.limits.is_empty()) {
            let words = coarse_order(&columns[key.column], key.options)?;
            let is_in_time =
                |row: usize| self.limits.get(ids[row] as usize).is_none_or(|limit| words[row] <= *limit);
            mask.and(&Mask::from_bits(&BooleanBuffer::collect_bool(ids.len(), is_in_time)));
        }
        let rows = Batch { columns, rows: ids.len() }.select(&mask)?;
        if rows.rows > 0 {
            self.push(&kernels::select_32(Isa::best(), ids, &mask.words), rows.columns)?;
        }
        if matches!(self.function.outcome, Outcome::First(_))
            && self.ids.len() > 2 * self.kept_rows + groups + SPARE_ROWS
        {
            self.drop_late_rows(groups)?;
        }
        Ok(())
    }

    fn drop_late_rows(&mut self, groups: usize) -> Result<()> {
        let all = Batch { columns: self.take_columns()?, rows: self.ids.len() };
        let (offsets, rows) = self.arrange(all.columns.clone(), groups)?;
        let kept = all.take(&rows)?.owned()?;
        if let (Some(key), Outcome::First(count)) = (self.function.order.first(), &self.function.outcome) {
            let words = coarse_order(&kept.columns[key.column], key.options)?;
            let limit = |ends: &[i64]| match (ends[1] - ends[0]) as usize == *count {
                true => words[ends[1] as usize - 1],
                false => i64::MAX,
            };
            self.limits = offsets.windows(2).map(limit).collect();
        }
        let ids = gather(&std::mem::take(&mut self.ids), &rows);
        (self.bytes, self.kept_rows, self.dictionaries) = (0, ids.len(), Dictionaries::default());
        self.push(&ids, kept.columns)
    }

    fn push(&mut self, ids: &[u32], columns: Vec<Vector>) -> Result<()> {
        let (batch, dictionary_bytes) = self.dictionaries.hold(&Batch { columns, rows: ids.len() })?;
        self.bytes +=
            dictionary_bytes + batch.weight_bytes().max(batch.size_bytes()) + 128 * batch.columns.len();
        self.ids.extend_from_slice(ids);
        self.batches.push(batch);
        Ok(())
    }

    fn take_columns(&mut self) -> Result<Vec<Vector>> {
        if self.ids.len() > i32::MAX as usize {
            return Err(too_long());
        }
        match &std::mem::take(&mut self.batches)[..] {
            [] => Ok(self.function.types.iter().map(new_empty_array).map(Vector::Flat).collect()),
            batches => Ok(Batch::concat(batches)?.columns),
        }
    }

    /// Where each group starts, and the rows of each that the result has, in order.
    fn arrange(&self, columns: Vec<Vector>, groups: usize) -> Result<(OffsetBuffer<i64>, ScalarBuffer<u32>)> {
        let (offsets, rows) = self.sort(columns, groups)?;
        let Outcome::First(count) = self.function.outcome else { return Ok((offsets, rows)) };
        let first =
            offsets.windows(2).flat_map(|ends| rows[ends[0] as usize..ends[1] as usize].iter().take(count));
        Ok((
            OffsetBuffer::from_lengths(offsets.lengths().map(|length| length.min(count))),
            first.copied().collect(),
        ))
    }

    /// Where each group starts, and all rows of each in order. Equal rows stay as they came.
    fn sort(&self, columns: Vec<Vector>, groups: usize) -> Result<(OffsetBuffer<i64>, ScalarBuffer<u32>)> {
        let Collect { types, order, .. } = &self.function;
        if order.is_empty() {
            let (offsets, rows) = by_group(&self.ids, groups, |row| row as u32);
            return Ok((offsets, rows.into()));
        }
        let encoder = KeyEncoder::new(order, |column| types[column].clone())?;
        let keys = encoder.encode(&Batch { columns, rows: self.ids.len() }.arrays()?)?;
        let key = |word: &u128| keys.row(*word as u32 as usize).data();
        // A word has the first twelve bytes of a key, and then its row.
        let (offsets, mut words) =
            by_group(&self.ids, groups, |row| prefix(keys.row(row).data()) >> 32 << 32 | row as u128);
        for words in each_group(&offsets, &mut words) {
            words.sort_unstable();
            words.chunk_by_mut(|a, b| a >> 32 == b >> 32).for_each(|tied| tied.sort_by_key(key));
        }
        Ok((offsets, words.into_iter().map(|word| word as u32).collect()))
    }
}

impl Accumulator for Rows {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let nulls = arguments[0].nulls().filter(|_| !self.function.keeps_nulls);
        let mask = nulls.map_or_else(|| Mask::all(groups.ids.len()), |nulls| Mask::from_bits(nulls.inner()));
        self.add(groups.ids, arguments.to_vec(), mask, groups.count)
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (ids, columns) = from_lists(states, groups)?;
        self.add(&ids, columns, Mask::all(ids.len()), groups.count)
    }

    fn state(mut self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        let columns = self.take_columns()?;
        to_lists(&self.ids, &columns, groups)
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        let columns = self.take_columns()?;
        let values = columns[0].clone();
        let separator = match &self.function.outcome {
            Outcome::Quantile(quantile) => return quantile.of_groups(&values, &self.ids, groups),
            Outcome::Joined(separator) => Some(separator),
            _ => None,
        };
        let (offsets, rows) = self.arrange(columns, groups)?;
        let values = values.take(&rows)?.array()?;
        match separator {
            Some(separator) => joined(&values, &offsets, separator),
            None => {
                let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
                let nulls = NullBuffer::from_iter(offsets.lengths().map(|length| length > 0));
                Ok(Arc::new(ListArray::try_new(
                    element,
                    OffsetBuffer::from_lengths(offsets.lengths()),
                    values,
                    Some(nulls),
                )?))
            }
        }
    }

    fn size_bytes(&self) -> usize {
        let separator_bytes =
            if let Outcome::Joined(separator) = &self.function.outcome { separator.len() } else { 0 };
        COPIES * self.bytes
            + 8 * self.limits.len()
            + self.ids.len() * (WORK_BYTES_PER_ROW + 2 * separator_bytes)
    }
}

fn joined(values: &ArrayRef, offsets: &OffsetBuffer<i64>, separator: &str) -> Result<ArrayRef> {
    let (values, mut results) = (values.as_string_view(), StringViewBuilder::with_capacity(offsets.len()));
    let mut text = String::new();
    for rows in offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
        text.clear();
        for row in rows.clone() {
            text.push_str(if row > rows.start { separator } else { "" });
            text.push_str(values.value(row));
        }
        if text.len() > i32::MAX as usize {
            return Err(too_long());
        }
        results.append_option((!rows.is_empty()).then_some(&text));
    }
    Ok(Arc::new(results.finish()))
}
