//! Percentiles of groups, and percentiles and the mode of frames that slide.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StructArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_format::Result;
use lakebed_format::convert::{convert, normalize_floats};

use super::lists::{by_group, each_group};
use crate::expr::as_i64;
use crate::ordering::{Scale, coarse_order};
use crate::vector::{Vector, nameless, widen};

/// A place among ordered values.
#[derive(Clone, Copy, Debug)]
pub struct Quantile {
    /// The share of the values that come before it, over the denominator.
    pub numerator: i64,
    /// It is above 0, and no less than the numerator.
    pub denominator: i64,
    /// Whether the greatest value comes first.
    pub is_descending: bool,
    /// Whether the result is the first value up to which the share is reached. Otherwise it is a struct of the values
    /// before and after the place, and of the part of the way from one to the other, over the denominator.
    pub is_discrete: bool,
}

/// The rows before and after a place, and the part of the way between them.
type Neighbours = (u32, u32, i64);

/// `values` as they compare: intervals by their lengths.
pub(super) fn comparable(values: &Vector) -> Result<ArrayRef> {
    match values.flat()? {
        spans if matches!(spans.data_type(), DataType::Interval(_)) => {
            convert(&spans, &DataType::Duration(TimeUnit::Microsecond))
        }
        others => Ok(others),
    }
}

/// For each row, an integer whose order is that of `values`.
fn words(values: &Vector, is_descending: bool) -> Result<Vec<i64>> {
    let (flip, values) = (-i64::from(is_descending), comparable(values)?);
    let words = match as_i64(&values) {
        Some(words) => words,
        None => {
            let values = Vector::Flat(values);
            Scale::of(&values)?.measure(&values)?
        }
    };
    Ok(words.iter().map(|word| word ^ flip).collect())
}

/// The rows that are not NULL, in order.
fn sorted_rows(values: &Vector, is_descending: bool) -> Result<Vec<(i64, u32)>> {
    let nulls = values.nulls();
    let is_valid = |(_, row): &(i64, u32)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row as usize));
    let mut rows: Vec<(i64, u32)> =
        words(values, is_descending)?.into_iter().zip(0..).filter(is_valid).collect();
    rows.sort_unstable();
    Ok(rows)
}

pub(super) fn values_at(values: &Vector, rows: impl Iterator<Item = Option<u32>>) -> Result<ArrayRef> {
    Ok(widen(take(&values.flat()?, &rows.collect::<UInt32Array>(), None)?))
}

/// Moves `covered` on to `frame`, and says which rows come (`true`) and which go.
pub(crate) fn slide(covered: &mut Range<usize>, frame: &Range<usize>, mut change: impl FnMut(usize, bool)) {
    let outside = |rows: &Range<usize>, other: &Range<usize>| {
        (rows.start..rows.end.min(other.start)).chain(rows.start.max(other.end)..rows.end)
    };
    outside(covered, frame).for_each(|row| change(row, false));
    outside(frame, covered).for_each(|row| change(row, true));
    *covered = frame.clone();
}

impl Quantile {
    /// The position at or before the place among so many values, and the part of the way to the next.
    fn place(self, count: usize) -> Option<(usize, i64)> {
        let (last, numerator, denominator) =
            (count.checked_sub(1)? as u128, self.numerator as u128, self.denominator as u128);
        Some(match self.is_discrete {
            true => ((((last + 1) * numerator).div_ceil(denominator) as usize).saturating_sub(1), 0),
            false => ((last * numerator / denominator) as usize, (last * numerator % denominator) as i64),
        })
    }

    fn results(self, values: &Vector, found: &[Option<Neighbours>]) -> Result<ArrayRef> {
        let before = values_at(values, found.iter().map(|rows| rows.map(|rows| rows.0)))?;
        if self.is_discrete {
            return Ok(before);
        }
        let after = values_at(values, found.iter().map(|rows| rows.map(|rows| rows.1)))?;
        let parts = Arc::new(found.iter().map(|rows| rows.map(|rows| rows.2)).collect::<Int64Array>());
        Ok(Arc::new(StructArray::from(nameless(vec![before, after, parts], found.len())?)))
    }

    /// None of `values` is NULL.
    pub(super) fn of_groups(self, values: &Vector, ids: &[u32], groups: usize) -> Result<ArrayRef> {
        let (keys, options) = (comparable(values)?, SortOptions::new(self.is_descending, false));
        let words = coarse_order(&Vector::Flat(keys.clone()), options)?;
        // Integers and floats are told apart by their words alone.
        let is_coarse = as_i64(&keys).is_none() && !keys.data_type().is_floating();
        let keys = normalize_floats(&keys);
        let exact = is_coarse.then(|| make_comparator(&keys, &keys, options)).transpose()?;
        let order = |a: &(i64, u32), b: &(i64, u32)| {
            a.0.cmp(&b.0).then_with(|| {
                exact.as_ref().map_or(Ordering::Equal, |exact| exact(a.1 as usize, b.1 as usize))
            })
        };
        let (offsets, mut rows) = by_group(ids, groups, |row| (words[row], row as u32));
        let find = |rows: &mut [(i64, u32)]| {
            let (position, part) = self.place(rows.len())?;
            let (_, before, later) = rows.select_nth_unstable_by(position, order);
            let after = if part > 0 { later.iter().min_by(|a, b| order(a, b))? } else { &*before };
            Some((before.1, after.1, part))
        };
        self.results(values, &each_group(&offsets, &mut rows).map(find).collect::<Vec<_>>())
    }

    pub(super) fn of_frames(self, values: &Vector, frames: &[Range<usize>]) -> Result<ArrayRef> {
        let sorted = sorted_rows(values, self.is_descending)?;
        let mut ranks = vec![None; values.rows()];
        (0u32..).zip(&sorted).for_each(|(rank, (_, row))| ranks[*row as usize] = Some(rank));
        let (mut present, mut covered) = (RankSet::new(sorted.len()), 0..0);
        let find = |frame: &Range<usize>| {
            slide(&mut covered, frame, |row, comes| {
                ranks[row].into_iter().for_each(|rank| present.change(rank as usize, comes))
            });
            let (position, part) = self.place(present.count)?;
            let before = sorted[present.nth(position)].1;
            Some((before, if part > 0 { sorted[present.nth(position + 1)].1 } else { before }, part))
        };
        self.results(values, &frames.iter().map(find).collect::<Vec<_>>())
    }
}

/// A set of integers that finds its n-th least, as a Fenwick tree.
struct RankSet {
    /// Counted from 1, each has the members among as many integers as its lowest bit says, up to its own.
    sums: Vec<u32>,
    count: usize,
}

impl RankSet {
    fn new(ranks: usize) -> Self {
        Self { sums: vec![0; (ranks + 1).next_power_of_two()], count: 0 }
    }

    fn change(&mut self, rank: usize, comes: bool) {
        let (mut node, step) = (rank + 1, if comes { 1 } else { -1 });
        self.count = self.count.wrapping_add_signed(step as isize);
        while let Some(sum) = self.sums.get_mut(node) {
            *sum = sum.wrapping_add_signed(step);
            node += 1 << node.trailing_zeros();
        }
    }

    fn nth(&self, position: usize) -> usize {
        let (mut rank, mut left) = (0, position as u32);
        for bit in (0..self.sums.len().ilog2()).rev() {
            let sum = self.sums[rank | 1 << bit];
            (rank, left) = std::hint::select_unpredictable(
                sum <= left,
                (rank | 1 << bit, left.wrapping_sub(sum)),
                (rank, left),
            );
        }
        rank
    }
}

pub(super) fn modes_of_frames(
    values: &Vector,
    frames: &[Range<usize>],
    is_descending: bool,
) -> Result<ArrayRef> {
    let sorted = sorted_rows(values, is_descending)?;
    let (mut ranks, mut examples) = (vec![None; values.rows()], Vec::new());
    for (rank, equal) in (0u32..).zip(sorted.chunk_by(|a, b| a.0 == b.0)) {
        equal.iter().for_each(|(_, row)| ranks[*row as usize] = Some(rank));
        examples.push(equal[0].1);
    }
    let (mut counts, mut by_count, mut covered) = (vec![0u32; examples.len()], BTreeSet::new(), 0..0);
    let mode = |frame: &Range<usize>| {
        slide(&mut covered, frame, |row, comes| {
            let Some(rank) = ranks[row] else { return };
            let count = &mut counts[rank as usize];
            by_count.remove(&(Reverse(*count), rank));
            *count = if comes { *count + 1 } else { *count - 1 };
            by_count.extend((*count > 0).then_some((Reverse(*count), rank)));
        });
        by_count.first().map(|(_, rank)| examples[*rank as usize])
    };
    values_at(values, frames.iter().map(mode))
}
