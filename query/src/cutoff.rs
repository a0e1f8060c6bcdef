//! The last row that an ORDER BY … LIMIT still wants. A scan beneath it decodes the other columns of a page
//! only if a row can beat that.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use lakebed_format::{Comparison, Result, lock};

use crate::expr::Expr;
use crate::vector::{Batch, Mask, Vector};

/// A column of an operator's output, and the cutoff of its values.
pub(crate) type ColumnCutoff = (usize, Arc<Cutoff>);

/// All workers share it, and it only tightens.
#[derive(Debug)]
pub(crate) struct Cutoff {
    is_descending: bool,
    /// True for values that come after the last wanted one.
    is_too_late: Mutex<Option<Expr>>,
}

impl Cutoff {
    pub fn new(is_descending: bool) -> Self {
        Self { is_descending, is_too_late: Mutex::default() }
    }

    /// Notes that there are enough rows up to the one value of `last`.
    pub fn tighten(&self, last: ArrayRef) -> Result<()> {
        let mut is_tighter = Mask::all(1);
        if last.logical_null_count() == 0 && !last.data_type().is_nested() {
            self.narrow(&Vector::Flat(last.clone()), &mut is_tighter)?;
            let comparison = if self.is_descending { Comparison::Less } else { Comparison::Greater };
            if is_tighter.count() == 1 {
                *lock(&self.is_too_late) =
                    Some(Expr::compare(comparison, Expr::Column(0), Expr::Literal(last)));
            }
        }
        Ok(())
    }

    /// Clears the bits of the rows that come too late.
    pub fn narrow(&self, values: &Vector, mask: &mut Mask) -> Result<()> {
        let Some(is_too_late) = lock(&self.is_too_late).clone() else { return Ok(()) };
        let batch = Batch { columns: vec![values.clone()], rows: values.rows() };
        mask.and_not(&Mask::from_truth(&is_too_late.evaluate(&batch)?)?);
        Ok(())
    }
}
