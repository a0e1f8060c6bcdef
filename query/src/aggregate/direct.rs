//! Finds groups without hashing, where all keys are dictionary codes or integers in a small range.
//! The keys of a row then index an array that remembers what the hash table said.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use lakebed_format::Result;

use super::grouper::Grouper;
use crate::expr::as_i64;
use crate::kernels::{self, Isa};
use crate::vector::{Batch, Vector, gather};

const MAX_CELLS: usize = 1 << 21;
/// Cells that each row pays for, so that clearing the array never costs more than hashing would.
const CELLS_PER_ROW: usize = 4;
const UNKNOWN: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;

#[derive(Default)]
pub(crate) struct DirectIndex {
    axes: Vec<Axis>,
    cells: Vec<u32>,
    credit_cells: usize,
}

enum Axis {
    Codes(ArrayRef),
    Range { least: i64, length: usize },
}

enum Coordinates<'a> {
    Codes(&'a ArrayRef, &'a [u32]),
    Integers(ScalarBuffer<i64>, (i64, i64)),
}

impl<'a> Coordinates<'a> {
    fn of(key: &'a Vector) -> Option<Self> {
        match key {
            // Integers keep their cells from one dictionary to the next.
            Vector::Coded(coded)
                if coded.has_nulls
                    || coded.dictionary.len() <= 256
                    || !coded.dictionary.data_type().is_integer() =>
            {
                Some(Self::Codes(&coded.dictionary, &coded.codes))
            }
            _ => {
                key.values().data_type().is_primitive().then_some(())?;
                let values = as_i64(&key.flat().ok().filter(|array| array.null_count() == 0)?)?;
                let bounds = kernels::bounds_64(Isa::best(), &values);
                Some(Self::Integers(values, bounds))
            }
        }
    }

    fn lies_on(&self, axis: &Axis) -> bool {
        match (self, axis) {
            (Self::Codes(dictionary, _), Axis::Codes(known)) => Arc::ptr_eq(dictionary, known),
            (Self::Integers(_, (low, high)), Axis::Range { least, length }) => {
                least <= low && high.abs_diff(*least) < *length as u64
            }
            _ => false,
        }
    }

    /// An axis for these rows, with some room for the next ones.
    fn axis(&self) -> Axis {
        match self {
            Self::Codes(dictionary, _) => Axis::Codes((*dictionary).clone()),
            Self::Integers(_, (low, high)) => {
                let span = high.abs_diff(*low).min(MAX_CELLS as u64) as usize;
                Axis::Range { least: low.saturating_sub(span as i64 / 16), length: span + 1 + span / 8 }
            }
        }
    }
}

impl Axis {
    fn len(&self) -> usize {
        match self {
            Self::Codes(dictionary) => dictionary.len(),
            Self::Range { length, .. } => *length,
        }
    }
}

impl DirectIndex {
    pub fn size_bytes(&self) -> usize {
        4 * self.cells.capacity()
    }

    /// The group of each row.
    pub fn group(&mut self, keys: &Batch, grouper: &mut Grouper) -> Result<Vec<u32>> {
        let Some(cells) = self.cells_of(keys) else { return grouper.group(keys) };
        let groups = gather(&self.cells, &cells);
        if groups.iter().fold(0, |bits, group| bits | group) != UNKNOWN {
            return Ok(groups);
        }
        let is_first_of_new_cell = |&row: &u32| {
            let cell = &mut self.cells[cells[row as usize] as usize];
            *cell == UNKNOWN && std::mem::replace(cell, PENDING) == UNKNOWN
        };
        let new: ScalarBuffer<u32> = (0..keys.rows as u32).filter(is_first_of_new_cell).collect();
        for (&row, group) in new.iter().zip(grouper.group(&keys.take(&new)?)?) {
            self.cells[cells[row as usize] as usize] = group;
        }
        Ok(gather(&self.cells, &cells))
    }

    fn cells_of(&mut self, keys: &Batch) -> Option<Vec<u32>> {
        self.credit_cells = (self.credit_cells + CELLS_PER_ROW * keys.rows).min(2 * MAX_CELLS);
        let coordinates: Vec<Coordinates<'_>> =
            keys.columns.iter().map(Coordinates::of).collect::<Option<_>>()?;
        if self.axes.is_empty()
            || !coordinates.iter().zip(&self.axes).all(|(coordinates, axis)| coordinates.lies_on(axis))
        {
            let axes: Vec<Axis> = coordinates.iter().map(Coordinates::axis).collect();
            let size = axes
                .iter()
                .try_fold(1usize, |size, axis| size.checked_mul(axis.len()))
                .filter(|&size| size <= MAX_CELLS)?;
            self.credit_cells = self.credit_cells.checked_sub(size)?;
            self.cells.clear();
            self.cells.resize(size, UNKNOWN);
            self.axes = axes;
        }
        let mut cells = vec![0u32; keys.rows];
        for (coordinates, axis) in coordinates.iter().zip(&self.axes) {
            let length = axis.len() as u32;
            match (coordinates, axis) {
                (Coordinates::Integers(values, _), Axis::Range { least, .. }) => {
                    cells
                        .iter_mut()
                        .zip(values.iter())
                        .for_each(|(cell, value)| *cell = *cell * length + value.wrapping_sub(*least) as u32);
                }
                (Coordinates::Codes(_, codes), _) => {
                    cells.iter_mut().zip(*codes).for_each(|(cell, code)| *cell = *cell * length + code)
                }
                _ => return None,
            }
        }
        Some(cells)
    }
}
