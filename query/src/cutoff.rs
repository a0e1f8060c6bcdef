//! The last row that an ORDER BY … LIMIT still wants. A scan beneath it decodes the other columns of a page
//! only if a row can beat that.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, BooleanArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use lakebed_format::convert::normalize_floats;
use lakebed_format::{Comparison, Result, lock};

use crate::expr::Expr;
use crate::vector::{Batch, Mask, Vector};

/// A column of an operator's output, and the cutoff of its values.
pub(crate) type ColumnCutoff = (usize, Arc<Cutoff>);

/// All workers share it, and it only tightens.
#[derive(Debug)]
pub(crate) struct Cutoff {
    is_descending: bool,
    /// The last value that is wanted.
    last: Mutex<Option<ArrayRef>>,
}

impl Cutoff {
    pub fn new(is_descending: bool) -> Self {
        Self { is_descending, last: Mutex::default() }
    }

    /// Notes that there are enough rows up to the one value of `last`.
    pub fn tighten(&self, last: ArrayRef) -> Result<()> {
        let mut is_tighter = Mask::all(1);
        if last.logical_null_count() == 0 {
            self.narrow(&Vector::Flat(last.clone()), &mut is_tighter)?;
            if is_tighter.count() == 1 {
                *lock(&self.last) = Some(last);
            }
        }
        Ok(())
    }

    /// Clears the bits of the rows that come too late.
    pub fn narrow(&self, values: &Vector, mask: &mut Mask) -> Result<()> {
        let Some(last) = lock(&self.last).clone() else { return Ok(()) };
        let comparison = if self.is_descending { Comparison::Less } else { Comparison::Greater };
        let is_too_late = if last.data_type().is_nested() {
            // A comparison would copy the last value for each row.
            let values = normalize_floats(&values.array()?);
            let order = make_comparator(&values, &normalize_floats(&last), SortOptions::new(false, false))?;
            let bits = BooleanBuffer::collect_bool(values.len(), |row| comparison.holds(order(row, 0)));
            Vector::Flat(Arc::new(BooleanArray::new(bits, values.logical_nulls())))
        } else {
            let batch = Batch { columns: vec![values.clone()], rows: values.rows() };
            Expr::compare(comparison, Expr::Column(0), Expr::Literal(last)).evaluate(&batch)?
        };
        mask.and_not(&Mask::from_truth(&is_too_late)?);
        Ok(())
    }
}
