//! The build side of a join, in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use lakebed_format::convert::native_values;
use lakebed_format::memory::Reservation;
use lakebed_format::{Error, ErrorKind, Result};

use super::index::{Index, NONE};
use super::ranges::RangeIndex;
use super::{Joiner, Keep};
use crate::context::Context;
use crate::expr::key_filter::KeyFilter;
use crate::expr::{Expr, evaluate_all};
use crate::kernels;
use crate::ordering::{integers, is_integer_like};
use crate::scatter::Scatter;
use crate::vector::{Batch, Coded, Vector, primitive};

pub(super) struct BuildTable {
    /// Each has one row more, which is NULL. Results refer to them as dictionaries, and so copy
    /// no value until it is used.
    columns: Vec<Option<Coded>>,
    pub rows: usize,
    /// Each set of keys with its index. There are several only for the alternatives of an OR.
    pub indexes: Vec<(Batch, Index)>,
    pub ranges: Option<RangeIndex>,
    /// Of the whole side, where this is a part of it.
    pub has_null_key: bool,
    pub is_whole_side_empty: bool,
    /// For each row, if the join keeps build rows by that.
    matched: Vec<AtomicBool>,
    _reservations: Vec<Reservation>,
}

/// The rows of `parts`, and a NULL.
fn whole(mut parts: Vec<Vector>, data_type: &DataType, scatter: &Scatter<'_>) -> Result<ArrayRef> {
    fn copy<T: ArrowNativeType>(parts: Vec<ArrayRef>, scatter: &Scatter<'_>) -> Result<ArrayRef> {
        let (nulls, stored) = (kernels::concat_nulls(&parts), parts[0].data_type().clone());
        let values = parts.into_iter().map(|part| native_values::<T>(&part)).collect();
        primitive(kernels::concat_values(values, scatter, |_, value| value), nulls, &stored)
    }
    let stored = parts.first().map_or(data_type, |part| part.values().data_type()).clone();
    parts.push(Vector::Flat(new_null_array(&stored, 1)));
    let is_alike = scatter.parts > 1 && parts.iter().all(|part| *part.values().data_type() == stored);
    let flat = |parts: Vec<Vector>| parts.into_iter().map(|part| part.flat()).collect::<Result<Vec<_>>>();
    match stored.primitive_width().filter(|_| is_alike && !matches!(stored, DataType::Interval(_))) {
        Some(4) => copy::<u32>(flat(parts)?, scatter),
        Some(8) => copy::<u64>(flat(parts)?, scatter),
        Some(16) => copy::<i128>(flat(parts)?, scatter),
        _ if is_alike && stored == DataType::Utf8View => {
            let texts = flat(parts)?.into_iter().map(|part| part.as_string_view().clone()).collect();
            Ok(Arc::new(kernels::concat_texts(texts, scatter)))
        }
        _ => Vector::concat(&parts)?.flat(),
    }
}

impl BuildTable {
    pub fn new(
        joiner: &Joiner,
        mut batches: Vec<Batch>,
        mut reservations: Vec<Reservation>,
        context: &Context,
    ) -> Result<Self> {
        let rows: usize = batches.iter().map(|batch| batch.rows).sum();
        if rows >= NONE as usize {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                "a join has too many rows on its smaller side; lower memory_limit, so that it is divided",
            ));
        }
        let (scatter, mut columns) = (context.scatter(rows), Vec::new());
        for (position, data_type) in joiner.build.types.iter().enumerate() {
            let parts = batches
                .iter_mut()
                .map(|batch| std::mem::replace(&mut batch.columns[position], Vector::unused(0)));
            columns.push(
                joiner.build.is_held[position]
                    .then(|| whole(parts.collect(), data_type, &scatter))
                    .transpose()?,
            );
        }
        let column = |column: &Option<ArrayRef>| {
            column.as_ref().map_or(Vector::unused(rows), |array| Vector::Flat(array.slice(0, rows)))
        };
        let whole = Batch { columns: columns.iter().map(column).collect(), rows };
        let mut reservation = context.reserve("the keys of a join");
        let indexed = |expressions: &Vec<Expr>| {
            let keys = evaluate_all(expressions, &whole)?;
            let computed = expressions.iter().zip(&keys.columns).filter(|(key, _)| key.as_column().is_none());
            reservation.grow(computed.map(|(_, values)| values.expanded_bytes()).sum())?;
            Index::new(&keys, joiner.nulls_match, &scatter).map(|index| (keys, index))
        };
        let indexes = joiner.build.key_sets().iter().map(indexed).collect::<Result<Vec<_>>>()?;
        reservations.push(reservation);
        let (keys, index) = &indexes[0];
        let coded = |array: ArrayRef| Coded::of_dictionary(array.clone(), array.logical_null_count() > 1);
        Ok(Self {
            ranges: RangeIndex::new(&joiner.inequalities, &whole, keys, index, context)?,
            has_null_key: keys.columns.iter().any(|key| key.nulls().is_some()),
            matched: (0..if joiner.build.keep == Keep::Nothing { 0 } else { rows })
                .map(|_| AtomicBool::new(false))
                .collect(),
            is_whole_side_empty: rows == 0,
            columns: columns.into_iter().map(|column| column.map(coded)).collect(),
            rows,
            indexes,
            _reservations: reservations,
        })
    }

    pub fn keys(&self) -> &Batch {
        &self.indexes[0].0
    }

    /// The filter of the values of one key, if it is an integer.
    pub fn key_filter(&self, key: usize, context: &Context) -> Result<Option<Arc<KeyFilter>>> {
        let key = &self.keys().columns[key];
        if !is_integer_like(key.values().data_type()) {
            return Ok(None);
        }
        let values = integers(key)?;
        let values = key
            .nulls()
            .map_or_else(|| values.clone(), |nulls| nulls.valid_indices().map(|row| values[row]).collect());
        Ok(Some(Arc::new(KeyFilter::new(&values, &context.scatter(values.len()))?)))
    }

    /// The columns of `rows`, among which `self.rows` stands for none if `has_gaps`.
    pub fn take(&self, rows: &ScalarBuffer<u32>, has_gaps: bool) -> Vec<Vector> {
        let column = |column: &Option<Coded>| match column {
            Some(coded) => Vector::Coded(Coded {
                has_nulls: has_gaps || coded.has_nulls,
                ..coded.with_codes(rows.clone())
            }),
            None => Vector::unused(rows.len()),
        };
        self.columns.iter().map(column).collect()
    }

    pub fn is_matched(&self, row: u32) -> bool {
        self.matched[row as usize].load(Ordering::Relaxed)
    }

    /// Writes only once, so that workers can share the cache line.
    pub fn set_matched(&self, row: u32) {
        if !self.is_matched(row) {
            self.matched[row as usize].store(true, Ordering::Relaxed);
        }
    }
}
