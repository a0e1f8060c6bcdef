//! The state of `mode` and `histogram`: how many rows each value has in each group.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, StructArray, UInt32Array, make_comparator};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field};
use lakebed_format::Result;
use lakebed_format::convert::native_values;

use super::grouper::Grouper;
use super::lists::{by_group, each_group, from_lists, to_lists};
use super::ranked::{comparable, values_at};
use super::{Accumulator, Groups, Outcome};
use crate::vector::{Batch, Vector, nameless};

/// For a value's place in the order, at the end.
const WORK_BYTES_PER_VALUE: usize = 32;

/// The place of a value among the pairs, and its rows.
type Entry = (u32, i64);

pub(super) struct Tally {
    outcome: Outcome,
    /// Its keys are a group and a value.
    pairs: Grouper,
    /// The rows of each of those.
    counts: Vec<i64>,
}

impl Tally {
    pub fn new(outcome: Outcome, data_type: &DataType) -> Result<Self> {
        Ok(Self { outcome, pairs: Grouper::new(&[DataType::UInt32, data_type.clone()])?, counts: Vec::new() })
    }

    fn add(&mut self, ids: Vec<u32>, values: Vector, mut counts: impl Iterator<Item = i64>) -> Result<()> {
        let rows = ids.len();
        for pairs in (Batch { columns: vec![Vector::Flat(Arc::new(UInt32Array::from(ids))), values], rows })
            .into_slices()
        {
            let places = self.pairs.group(&pairs)?;
            self.counts.resize(self.pairs.len(), 0);
            places
                .into_iter()
                .zip(&mut counts)
                .for_each(|(place, count)| self.counts[place as usize] += count);
        }
        Ok(())
    }

    /// The group of each pair, its value, and its rows.
    fn into_columns(self) -> Result<(ScalarBuffer<u32>, Vector, Int64Array)> {
        let mut keys = self.pairs.into_keys()?;
        Ok((native_values(&keys[0].flat()?), keys.swap_remove(1), self.counts.into()))
    }
}

impl Accumulator for Tally {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        self.add(groups.ids.to_vec(), arguments[0].clone(), std::iter::repeat(1))
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (ids, columns) = from_lists(states, groups)?;
        self.add(ids, columns[0].clone(), native_values::<i64>(&columns[1].flat()?).iter().copied())
    }

    fn state(self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        let (ids, values, counts) = self.into_columns()?;
        to_lists(&ids, &[values, Vector::Flat(Arc::new(counts))], groups)
    }

    fn finish(self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        let outcome = self.outcome.clone();
        let (ids, values, counts) = self.into_columns()?;
        let (keys, nulls) = (comparable(&values)?, values.nulls());
        let options = SortOptions { descending: matches!(outcome, Outcome::Mode(true)), nulls_first: false };
        let order = make_comparator(&keys, &keys, options)?;
        let order = |a: &Entry, b: &Entry| order(a.0 as usize, b.0 as usize);
        let is_mode = matches!(outcome, Outcome::Mode(_));
        let has_equal_values = matches!(values.values().data_type(), DataType::Interval(_));
        let (offsets, mut pairs) = by_group(&ids, groups, |pair| (pair as u32, counts.value(pair)));
        let (mut entries, mut lengths, mut modes) = (Vec::new(), Vec::new(), Vec::new());
        for pairs in each_group(&offsets, &mut pairs) {
            let start = entries.len();
            let is_valid =
                |(pair, _): &Entry| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*pair as usize));
            if is_mode && !has_equal_values {
                entries.extend(pairs.iter().copied().filter(is_valid));
            } else {
                pairs.sort_by(order);
                let total = |equal: &[Entry]| (equal[0].0, equal.iter().map(|(_, rows)| rows).sum());
                entries.extend(
                    pairs
                        .chunk_by(|a, b| has_equal_values && order(a, b).is_eq())
                        .map(total)
                        .filter(is_valid),
                );
            }
            lengths.push(entries.len() - start);
            if is_mode {
                modes.push(
                    entries
                        .drain(..)
                        .min_by(|a, b| b.1.cmp(&a.1).then_with(|| order(a, b)))
                        .map(|(pair, _)| pair),
                );
            }
        }
        if is_mode {
            return values_at(&values, modes.into_iter());
        }
        let keys = values_at(&values, entries.iter().map(|(pair, _)| Some(*pair)))?;
        let counts = Arc::new(Int64Array::from_iter_values(entries.iter().map(|(_, rows)| *rows)));
        let entries: ArrayRef = Arc::new(StructArray::from(nameless(vec![keys, counts], entries.len())?));
        let element = Arc::new(Field::new_list_field(entries.data_type().clone(), true));
        let nulls = NullBuffer::from_iter(lengths.iter().map(|length| *length > 0));
        Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::from_lengths(lengths), entries, Some(nulls))?))
    }

    fn size_bytes(&self) -> usize {
        2 * self.pairs.size_bytes() + self.counts.len() * (size_of::<i64>() + WORK_BYTES_PER_VALUE)
    }
}
