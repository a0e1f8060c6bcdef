//! The operators that make several rows of one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use lakebed_format::convert::native_values;
use lakebed_format::{BATCH_ROWS, Result};

use crate::context::Context;
use crate::expr::{Expr, compute_all};
use crate::pieces::in_pieces;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Vector};

struct Expand(Vec<Vec<Expr>>);

impl Operator for Expand {
    fn name(&self) -> &'static str {
        "Expand"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        Ok(inputs[0].start(context)?.flat_map(move |batch| {
            let expand = self.clone();
            Ok(Box::new((0..self.0.len()).flat_map(move |projection| {
                let expand = expand.clone();
                in_pieces(batch.clone(), move |piece| compute_all(&expand.0[projection], piece))
            })))
        }))
    }
}

/// A row is written so often at once and then cut to length, which spares short lists a loop that cannot be predicted.
const SHORT_LIST: usize = 8;

struct Unnest {
    lists: Vec<usize>,
    /// Whether NULL, and whether an empty list, gives a row of NULL.
    pads: [bool; 2],
}

impl Unnest {
    fn unnest(self: Arc<Self>, batch: Batch) -> Result<impl Iterator<Item = Result<Batch>> + use<>> {
        let lists = self
            .lists
            .iter()
            .map(|&column| Ok(batch.columns[column].array()?.as_list::<i32>().clone()))
            .collect::<Result<Vec<_>>>()?;
        let rows_of = |list: &ListArray, row| {
            if list.is_valid(row) {
                list.value_length(row).max(self.pads[1].into())
            } else {
                self.pads[0].into()
            }
        };
        let mut lengths = vec![0; batch.rows];
        for list in &lists {
            lengths
                .iter_mut()
                .enumerate()
                .for_each(|(row, length)| *length = rows_of(list, row).max(*length));
        }
        let (mut row, mut place) = (0, 0);
        Ok(std::iter::from_fn(move || {
            let first_place = place;
            let mut rows: Vec<u32> = Vec::with_capacity(BATCH_ROWS + SHORT_LIST);
            while row < lengths.len() && rows.len() < BATCH_ROWS {
                let count = ((lengths[row] - place) as usize).min(BATCH_ROWS - rows.len());
                let end = rows.len() + count;
                rows.extend([row as u32; SHORT_LIST]);
                rows.resize(end, row as u32);
                place += count as i32;
                if place == lengths[row] {
                    (row, place) = (row + 1, 0);
                }
            }
            let rows = Some(ScalarBuffer::from(rows)).filter(|rows| !rows.is_empty())?;
            let column = |(position, column): (usize, &Vector)| match self
                .lists
                .iter()
                .position(|&list| list == position)
            {
                Some(list) => elements(&lists[list], &lengths, &rows, first_place).map(Vector::Flat),
                None => column.repeat(&rows),
            };
            let columns = batch.columns.iter().enumerate().map(column).collect::<Result<_>>();
            Some(columns.map(|columns| Batch { columns, rows: rows.len() }))
        }))
    }
}

/// The next element of each of `rows`, or NULL where its list has ended. The first row goes on from `first_place`,
/// and each is there as often as `lengths` says.
fn elements(lists: &ListArray, lengths: &[i32], rows: &[u32], first_place: i32) -> Result<ArrayRef> {
    let (first, last) = (rows[0] as usize, rows[rows.len() - 1] as usize);
    let offsets = lists.value_offsets();
    let is_unpadded = |row: usize| {
        offsets[row + 1] - offsets[row] == lengths[row] && (lists.is_valid(row) || lengths[row] == 0)
    };
    if (first..=last).all(is_unpadded) {
        return Ok(lists.values().slice((offsets[first] + first_place) as usize, rows.len()));
    }
    let (mut current, mut place) = (first, first_place - 1);
    let element = |&row: &u32| {
        let row = row as usize;
        (current, place) = (row, if row == current { place + 1 } else { 0 });
        (lists.is_valid(row) && place < lists.value_length(row)).then(|| (offsets[row] + place) as u32)
    };
    Ok(arrow::compute::take(lists.values(), &rows.iter().map(element).collect::<UInt32Array>(), None)?)
}

impl Operator for Unnest {
    fn name(&self) -> &'static str {
        "Unnest"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        Ok(inputs[0].start(context)?.flat_map(move |batch| Ok(Box::new(self.clone().unnest(batch)?))))
    }
}

struct Repeat;

impl Operator for Repeat {
    fn name(&self) -> &'static str {
        "Repeat"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        Ok(inputs[0].start(context)?.flat_map(|mut batch| {
            let counts = batch.columns.pop().map(|counts| counts.array()).transpose()?;
            let counts = counts.map(|counts| native_values::<i64>(&counts).to_vec()).unwrap_or_default();
            let mut rows =
                (0u32..).zip(counts).flat_map(|(row, count)| (0..count).map(move |_| row)).peekable();
            Ok(Box::new(std::iter::from_fn(move || {
                rows.peek()?;
                let rows: ScalarBuffer<u32> = rows.by_ref().take(BATCH_ROWS).collect();
                let columns = batch.columns.iter().map(|column| column.repeat(&rows)).collect::<Result<_>>();
                Some(columns.map(|columns| Batch { columns, rows: rows.len() }))
            })))
        }))
    }
}

impl Plan {
    /// Each row without its last column, as often as that says. It is a BIGINT that is never NULL.
    pub fn repeat(self) -> Self {
        let types = self.types()[..self.types().len() - 1].to_vec();
        Self::new(Repeat, vec![self], types)
    }

    /// Each row once for each of `projections`, which give columns of the same types.
    pub fn expand(self, projections: Vec<Vec<Expr>>) -> Self {
        let types = projections[0].iter().map(|expression| expression.data_type(self.types())).collect();
        Self::new(Expand(projections), vec![self], types)
    }

    /// Replaces the `List` columns `lists` by their elements, side by side and padded with NULL.
    /// `pads` says whether NULL, and whether an empty list, gives one row.
    pub fn unnest(self, lists: Vec<usize>, pads: [bool; 2]) -> Self {
        let element = |(position, data_type): (usize, &DataType)| match data_type {
            DataType::List(element) if lists.contains(&position) => element.data_type().clone(),
            other => other.clone(),
        };
        let types = self.types().iter().enumerate().map(element).collect();
        Self::new(Unnest { lists, pads }, vec![self], types)
    }
}
