//! The window functions that the executor knows itself. Each takes time linear in the rows.

use std::fmt::Debug;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, UInt32Array, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use lakebed_format::convert::{convert, native_values, normalize_floats};
use lakebed_format::{Error, Result, Type};

use super::Layout;
use super::places::values_at;
use crate::context::Context;
use crate::expr::as_i64;
use crate::vector::{Vector, narrow_type, primitive};

/// A window function besides those of [`WindowFunction`].
pub trait ForeignWindowFunction: Debug + Send + Sync {
    /// One value for each row of `layout`, given each row's frame.
    fn evaluate(
        &self,
        arguments: &[ArrayRef],
        layout: &Layout,
        frames: &[Range<usize>],
        context: &Context,
    ) -> Result<Vector>;

    /// Whether it looks at [`Layout::peers`], which are found only if some function does.
    fn reads_peers(&self) -> bool {
        true
    }

    /// Whether it looks at the frames. If not, it is given none.
    fn reads_frames(&self) -> bool {
        true
    }
}

/// What a window computes.
#[derive(Clone, Debug)]
pub enum WindowFunction {
    /// `row_number()`.
    RowNumber,
    /// `rank()`.
    Rank,
    /// `dense_rank()`.
    DenseRank,
    /// The first argument of the row so far on, or where the partition has none, the second.
    Shift(i64),
    /// The values in the frame that are not NULL.
    Count,
    /// Their sum.
    Sum,
    /// The least of them.
    Min,
    /// The greatest of them.
    Max,
    /// Another function.
    Other(Arc<dyn ForeignWindowFunction>),
}

/// Combines the values in each of `frames`, which mostly move forward. The rows of the frame are a
/// queue in two halves: the older half has the total from each row to its end, and the newer one total.
fn slide<T: Copy>(
    frames: &[Range<usize>],
    nothing: T,
    value: impl Fn(usize) -> T,
    combine: impl Fn(T, T) -> T,
) -> impl Iterator<Item = T> {
    let (mut older, mut middle, mut newer, mut end) = (vec![nothing], 0, nothing, 0);
    frames.iter().map(move |frame| {
        if frame.start > middle || frame.start + older.len() <= middle || frame.end < end {
            older.truncate(1);
            (middle, end, newer) = (frame.end, frame.end, nothing);
            for row in frame.clone().rev() {
                older.push(combine(value(row), older[older.len() - 1]));
            }
        }
        newer = (end..frame.end).map(&value).fold(newer, &combine);
        end = frame.end;
        combine(older[middle - frame.start], newer)
    })
}

/// [`slide`] for values that may be NULL.
fn slide_optional<T: Copy>(
    frames: &[Range<usize>],
    value: impl Fn(usize) -> Option<T>,
    combine: impl Fn(T, T) -> T,
) -> impl Iterator<Item = Option<T>> {
    slide(frames, None, value, move |a, b| a.zip(b).map(|(a, b)| combine(a, b)).or(a).or(b))
}

/// The sum of the values before each row, and of all, if the difference of any two of those fits 64 bits.
fn running_sums(values: impl ExactSizeIterator<Item = i64>) -> Option<Vec<i64>> {
    let (mut sums, mut sum) = (Vec::with_capacity(values.len() + 1), 0i64);
    sums.push(0);
    for value in values {
        sum = sum.checked_add(value).filter(|sum| sum.unsigned_abs() < 1 << 62)?;
        sums.push(sum);
    }
    Some(sums)
}

/// The [running sums](running_sums) of integers or decimals, where NULL counts as 0.
fn narrow_sums(array: &ArrayRef) -> Option<Vec<i64>> {
    let (values, nulls) = (as_i64(array)?, array.nulls());
    running_sums(
        (0..values.len())
            .map(|row| if nulls.is_some_and(|nulls| nulls.is_null(row)) { 0 } else { values[row] }),
    )
}

impl WindowFunction {
    pub(super) fn evaluate(
        &self,
        arguments: &[ArrayRef],
        layout: &Layout,
        frames: impl FnOnce() -> Result<Rc<Vec<Range<usize>>>>,
        result: &DataType,
        context: &Context,
    ) -> Result<Vector> {
        let ranks = |rank: fn(usize, usize, usize) -> usize| {
            let mut ranks = Vec::with_capacity(layout.rows());
            for (rows, peers) in layout.each_partition() {
                for (place, run) in peers.iter().enumerate() {
                    ranks.extend(
                        run.clone()
                            .map(|row| rank(row - rows.start, run.start - rows.start, place) as i64 + 1),
                    );
                }
            }
            Arc::new(Int64Array::from(ranks)) as ArrayRef
        };
        let nulls = arguments.first().and_then(|argument| argument.logical_nulls());
        let valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(row);
        let values: ArrayRef = match self {
            Self::RowNumber => ranks(|row, _, _| row),
            Self::Rank => ranks(|_, first_peer, _| first_peer),
            Self::DenseRank => ranks(|_, _, run| run),
            Self::Shift(offset) => {
                let source = |rows: &Range<usize>, row: usize| {
                    row.checked_add_signed(*offset as isize)
                        .filter(|other| rows.contains(other))
                        .map_or((1, row), |other| (0, other))
                };
                let sources =
                    layout.partitions.iter().flat_map(|rows| rows.clone().map(move |row| source(rows, row)));
                arrow::compute::interleave(&[&arguments[0], &arguments[1]], &sources.collect::<Vec<_>>())?
            }
            Self::Count if nulls.is_none() => {
                Arc::new(Int64Array::from_iter_values(frames()?.iter().map(|frame| frame.len() as i64)))
            }
            Self::Count => {
                let counts = running_sums((0..layout.rows()).map(|row| valid(row).is_some().into()))
                    .unwrap_or_default();
                Arc::new(Int64Array::from_iter_values(
                    frames()?.iter().map(|frame| counts[frame.end] - counts[frame.start]),
                ))
            }
            Self::Sum
                if !result.is_floating()
                    && let Some(sums) = narrow_sums(&arguments[0]) =>
            {
                let frames = frames()?;
                let counts = running_sums((0..layout.rows()).map(|row| valid(row).is_some().into()))
                    .unwrap_or_default();
                let nulls = frames.iter().map(|frame| counts[frame.end] > counts[frame.start]).collect();
                let sums = frames.iter().map(|frame| sums[frame.end] - sums[frame.start]).collect();
                return primitive(sums, Some(nulls), &narrow_type(result)).map(Vector::Flat);
            }
            Self::Sum if result.is_floating() && nulls.is_none() => {
                let (values, frames) =
                    (native_values::<f64>(&convert(&arguments[0], &DataType::Float64)?), frames()?);
                // Adding -0.0 changes no number.
                let sums = slide(&frames, -0.0, |row| values[row], |a, b| a + b).collect();
                let is_filled = BooleanBuffer::collect_bool(frames.len(), |row| !frames[row].is_empty());
                Arc::new(Float64Array::new(sums, Some(is_filled.into())))
            }
            Self::Sum if result.is_floating() => {
                let values =
                    convert(&arguments[0], &DataType::Float64)?.as_primitive::<Float64Type>().clone();
                Arc::new(
                    slide_optional(&frames()?, |row| valid(row).map(|row| values.value(row)), |a, b| a + b)
                        .collect::<Float64Array>(),
                )
            }
            Self::Sum => {
                let wide = if result.is_decimal() { result.clone() } else { DataType::Decimal128(38, 0) };
                let values = convert(&arguments[0], &wide)?.as_primitive::<Decimal128Type>().clone();
                let overflow = || {
                    Error::invalid(format!(
                        "overflow: the sum is out of range for {}",
                        Type::describe(result)
                    ))
                };
                let narrow = |sum: i256| {
                    sum.to_i128().filter(|sum| sum.unsigned_abs() < 10u128.pow(38)).ok_or_else(overflow)
                };
                let frames = frames()?;
                let sums = slide_optional(
                    &frames,
                    |row| valid(row).map(|row| i256::from_i128(values.value(row))),
                    i256::wrapping_add,
                );
                Arc::new(
                    sums.map(|sum| sum.map(narrow).transpose())
                        .collect::<Result<Decimal128Array>>()?
                        .with_data_type(wide),
                )
            }
            Self::Min | Self::Max => {
                let (values, is_max) = (normalize_floats(&arguments[0]), matches!(self, Self::Max));
                let compare = make_comparator(
                    &values,
                    &values,
                    SortOptions { descending: is_max, nulls_first: is_max },
                )?;
                let best =
                    slide_optional(&frames()?, valid, |a, b| if compare(a, b).is_le() { a } else { b })
                        .map(|row| Some(row? as u32))
                        .collect::<UInt32Array>();
                return values_at(&convert(&values, result)?, &best);
            }
            Self::Other(function) => {
                let frames = if function.reads_frames() { frames()? } else { Rc::default() };
                return match function.evaluate(arguments, layout, &frames, context)? {
                    values if values.values().data_type() == result => Ok(values),
                    values => values.map(|values| convert(values, result)),
                };
            }
        };
        convert(&values, result).map(Vector::Flat)
    }
}
