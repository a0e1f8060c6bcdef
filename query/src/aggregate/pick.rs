//! `first` and `last`, in the order of the rows or of some keys.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use lakebed_format::memory::{columns_bytes, compact};
use lakebed_format::sort::{KeyEncoder, RowRef, SortKey};
use lakebed_format::{BATCH_ROWS, Result};

use super::{Accumulator, AggregateFunction, Groups};
use crate::ordering::prefix;
use crate::vector::{Batch, Mask, Vector};

/// The place of a group that has no row yet. The first batch is one row of NULLs.
const NONE: RowRef = (0, 0);

/// The first argument of the row that comes first, or last.
#[derive(Clone, Debug)]
pub struct Pick {
    /// The types of the arguments.
    pub types: Vec<DataType>,
    /// The order of the rows, by the arguments. Equal rows are in the order in which they come.
    pub order: Vec<SortKey>,
    /// Whether it is the last.
    pub is_last: bool,
    /// Whether a row counts whose first argument is NULL.
    pub keeps_nulls: bool,
}

impl AggregateFunction for Pick {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        let encoder = (!self.order.is_empty())
            .then(|| KeyEncoder::new(&self.order, |column| self.types[column].clone()));
        let nulls = self.types.iter().map(|data_type| new_null_array(data_type, 1)).collect();
        Ok(Box::new(Winners {
            function: self.clone(),
            encoder: encoder.transpose()?,
            best: Vec::new(),
            batches: vec![(nulls, None)],
            held_rows: 0,
            held_bytes: 0,
            compacted_bytes: 0,
        }))
    }
}

struct Winners {
    function: Pick,
    encoder: Option<KeyEncoder>,
    /// For each group, the start of the key of its best row, and the place of that.
    best: Vec<([u64; 2], RowRef)>,
    /// The batches that had a best row, with their keys.
    batches: Vec<(Vec<ArrayRef>, Option<Rows>)>,
    held_rows: usize,
    held_bytes: usize,
    /// What was held after the losers were last dropped.
    compacted_bytes: usize,
}

impl Winners {
    fn offer(&mut self, arguments: &[Vector], groups: &Groups<'_>, counted: Mask) -> Result<()> {
        self.best.resize(groups.count, ([0; 2], NONE));
        let columns = Batch { columns: arguments.to_vec(), rows: counted.rows }.arrays()?;
        let keys = self.encoder.as_ref().map(|encoder| encoder.encode(&columns)).transpose()?;
        let (batch, mut has_winner) = (self.batches.len() as u32, false);
        for row in counted.into_bits().set_indices() {
            let key = key_of(&keys, row);
            let start = [(prefix(key) >> 64) as u64, prefix(key) as u64];
            let (best_start, place) = &mut self.best[groups.ids[row] as usize];
            let rest = || {
                let known = self.batches.get(place.0 as usize).map_or(&keys, |(_, keys)| keys);
                if key.len() <= size_of::<u128>() {
                    Ordering::Equal
                } else {
                    key.cmp(key_of(known, place.1 as usize))
                }
            };
            if *place == NONE || start.cmp(best_start).then_with(rest).is_lt() != self.function.is_last {
                (*best_start, *place, has_winner) = (start, (batch, row as u32), true);
            }
        }
        if has_winner {
            self.hold(columns, keys);
        }
        let is_mostly_losers = self.held_rows > 4 * groups.count + BATCH_ROWS;
        if is_mostly_losers || self.held_bytes > 4 * self.compacted_bytes + (8 << 20) {
            self.drop_losers()?;
        }
        Ok(())
    }

    fn hold(&mut self, columns: Vec<ArrayRef>, keys: Option<Rows>) {
        let columns: Vec<ArrayRef> = columns.iter().map(compact).collect();
        self.held_rows += columns[0].len();
        self.held_bytes += columns_bytes(&columns) + keys.as_ref().map_or(0, Rows::size);
        self.batches.push((columns, keys));
    }

    fn drop_losers(&mut self) -> Result<()> {
        let columns = self.columns(self.function.types.len(), self.best.len())?;
        let keys = self.encoder.as_ref().map(|encoder| encoder.encode(&columns)).transpose()?;
        self.batches.truncate(1);
        (self.held_rows, self.held_bytes) = (0, 0);
        self.hold(columns, keys);
        self.compacted_bytes = self.held_bytes;
        (0..)
            .zip(&mut self.best)
            .filter(|(_, best)| best.1 != NONE)
            .for_each(|(group, best)| best.1 = (1, group));
        Ok(())
    }

    /// The first `count` arguments of the best row of each group.
    fn columns(&mut self, count: usize, groups: usize) -> Result<Vec<ArrayRef>> {
        self.best.resize(groups, ([0; 2], NONE));
        let places: Vec<(usize, usize)> =
            self.best.iter().map(|(_, (batch, row))| (*batch as usize, *row as usize)).collect();
        let column = |position: usize| {
            let arrays: Vec<&dyn Array> =
                self.batches.iter().map(|(columns, _)| columns[position].as_ref()).collect();
            Ok(compact(&interleave(&arrays, &places)?))
        };
        (0..count).map(column).collect()
    }
}

fn key_of(keys: &Option<Rows>, row: usize) -> &[u8] {
    keys.as_ref().map_or(&[], |keys| keys.row(row).data())
}

impl Accumulator for Winners {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let nulls = arguments[0].nulls().filter(|_| !self.function.keeps_nulls);
        self.offer(
            arguments,
            groups,
            nulls.map_or_else(|| Mask::all(groups.ids.len()), |nulls| Mask::from_bits(nulls.inner())),
        )
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (arguments, has_row) = states.split_at(states.len() - 1);
        self.offer(arguments, groups, Mask::from_truth(&has_row[0])?)
    }

    /// The arguments, and whether there is a row.
    fn state(mut self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        let mut columns = self.columns(self.function.types.len(), groups)?;
        columns
            .push(Arc::new(BooleanArray::new(self.best.iter().map(|best| best.1 != NONE).collect(), None)));
        Ok(columns)
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        Ok(self.columns(1, groups)?.swap_remove(0))
    }

    fn size_bytes(&self) -> usize {
        size_of::<([u64; 2], RowRef)>() * self.best.capacity() + self.held_bytes
    }
}
