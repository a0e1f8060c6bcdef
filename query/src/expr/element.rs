//! An element of each array, without a copy of arrays that many rows share.

use arrow::array::{Array, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use lakebed_format::Result;

use crate::vector::Vector;

/// `positions` count from 1, or from the end if they are negative. One outside its array gives NULL.
pub(super) fn element(arrays: &Vector, positions: &Vector) -> Result<Vector> {
    let (lists, positions) = (arrays.values().as_list::<i32>(), positions.flat()?);
    let index = |(row, position): (usize, Option<i64>)| {
        let entry = match arrays {
            Vector::Flat(_) => row,
            Vector::Coded(coded) => coded.codes[row] as usize,
            Vector::Constant(..) => 0,
        };
        let [start, end] = [entry, entry + 1].map(|bound| i64::from(lists.value_offsets()[bound]));
        let position = position.filter(|_| lists.is_valid(entry))?;
        let index = if position < 0 { end + position } else { (start - 1).saturating_add(position) };
        (start..end).contains(&index).then_some(index as u32)
    };
    let indices: UInt32Array = positions.as_primitive::<Int64Type>().iter().enumerate().map(index).collect();
    Ok(Vector::Flat(take(lists.values(), &indices, None)?))
}
