//! Window functions that follow from the places of rows alone.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use lakebed_format::Result;
use lakebed_format::memory::has_varying_size;

use super::{ForeignWindowFunction, Layout};
use crate::context::Context;
use crate::vector::{Coded, Vector};

/// One large value may be the result of all rows, so such values are not copied.
pub(super) fn values_at(values: &ArrayRef, rows: &UInt32Array) -> Result<Vector> {
    if !has_varying_size(values.data_type()) {
        return Ok(Vector::Flat(take(values, rows, None)?));
    }
    let entries = concat(&[values, &new_null_array(values.data_type(), 1)])?;
    let codes = rows.iter().map(|row| row.unwrap_or(values.len() as u32)).collect();
    Ok(Vector::Coded(Coded::new(codes, entries, true)))
}

/// `first_value`, `last_value` and `nth_value`.
#[derive(Debug)]
pub struct NthValue {
    /// How many rows of the frame are passed over.
    pub skipped: usize,
    /// Whether they are counted from its end.
    pub is_from_end: bool,
    /// Whether the rows where the argument is NULL do not count.
    pub ignores_nulls: bool,
}

impl ForeignWindowFunction for NthValue {
    fn evaluate(
        &self,
        arguments: &[ArrayRef],
        _: &Layout,
        frames: &[Range<usize>],
        _: &Context,
    ) -> Result<Vector> {
        let values = &arguments[0];
        let nth = |mut rows: Range<usize>| {
            if self.is_from_end { rows.nth_back(self.skipped) } else { rows.nth(self.skipped) }
        };
        let rows: UInt32Array = match values.logical_nulls().filter(|_| self.ignores_nulls) {
            None => frames.iter().map(|frame| nth(frame.clone()).map(|row| row as u32)).collect(),
            Some(nulls) => {
                let (counted, mut earlier) = (Vec::from_iter(nulls.inner().set_indices_u32()), vec![0]);
                nulls
                    .iter()
                    .enumerate()
                    .for_each(|(row, counts)| earlier.push(earlier[row] + usize::from(counts)));
                frames
                    .iter()
                    .map(|frame| nth(earlier[frame.start]..earlier[frame.end]).map(|place| counted[place]))
                    .collect()
            }
        };
        values_at(values, &rows)
    }

    fn reads_peers(&self) -> bool {
        false
    }
}

/// `ntile` with this many tiles, which is not 0. The first tiles get the rows that are left over.
#[derive(Debug)]
pub struct Tiles(pub usize);

impl ForeignWindowFunction for Tiles {
    fn evaluate(&self, _: &[ArrayRef], layout: &Layout, _: &[Range<usize>], _: &Context) -> Result<Vector> {
        let mut tiles = Vec::with_capacity(layout.rows());
        for rows in layout.partitions.iter().map(Range::len) {
            for tile in 0..self.0.min(rows) {
                tiles
                    .resize(tiles.len() + rows / self.0 + usize::from(tile < rows % self.0), tile as i64 + 1);
            }
        }
        Ok(Vector::Flat(Arc::new(Int64Array::from(tiles))))
    }

    fn reads_peers(&self) -> bool {
        false
    }

    fn reads_frames(&self) -> bool {
        false
    }
}
