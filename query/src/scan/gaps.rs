//! Drops a few rows of a batch without copying the rest, where the order of the rows does not matter:
//! the last rows move into the gaps.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ArrowNativeType;
use lakebed_format::Result;
use lakebed_format::convert::native_values;

use crate::vector::{Batch, Coded, Mask, Vector, primitive};

/// With a gap in fewer rows than this, copying is as fast.
const MIN_ROWS_PER_GAP: usize = 16;

/// The rows of `batch` that `mask` selects, in any order.
pub(super) fn select_in_any_order(batch: Batch, mask: &Mask) -> Result<Batch> {
    let rows = mask.count();
    let is_plain = |column: &Vector| match column {
        Vector::Flat(array) => {
            array.null_count() == 0 && matches!(array.data_type().primitive_width(), Some(4 | 8))
        }
        _ => true,
    };
    if rows == batch.rows
        || batch.rows - rows > batch.rows / MIN_ROWS_PER_GAP
        || !batch.columns.iter().all(is_plain)
    {
        return batch.select(mask);
    }
    let moves = Moves::new(mask, rows);
    let column = |column: Vector| {
        Ok(match column {
            Vector::Constant(value, _) => Vector::Constant(value, rows),
            Vector::Coded(coded) => Vector::Coded(Coded { codes: moves.apply(coded.codes).into(), ..coded }),
            Vector::Flat(array) if array.data_type().primitive_width() == Some(4) => {
                moves.apply_to::<u32>(array)?
            }
            Vector::Flat(array) => moves.apply_to::<u64>(array)?,
        })
    };
    Ok(Batch { columns: batch.columns.into_iter().map(column).collect::<Result<_>>()?, rows })
}

struct Moves {
    /// A gap among the first `rows`, and the later row that fills it.
    pairs: Vec<(usize, usize)>,
    rows: usize,
}

impl Moves {
    fn new(mask: &Mask, rows: usize) -> Self {
        let mut pairs = Vec::with_capacity(mask.rows - rows);
        let mut later = (rows..mask.rows).filter(|row| mask.words[row / 64] >> (row % 64) & 1 == 1);
        for (place, word) in mask.words.iter().enumerate() {
            let mut gaps = !word;
            // There are just as many later rows as gaps before them.
            while gaps != 0
                && let Some(row) = later.next()
            {
                pairs.push((64 * place + gaps.trailing_zeros() as usize, row));
                gaps &= gaps - 1;
            }
        }
        Self { pairs, rows }
    }

    /// Copies `values` only if they are shared.
    fn apply<T: ArrowNativeType>(&self, values: ScalarBuffer<T>) -> Vec<T> {
        let mut values = Vec::from(values);
        self.pairs.iter().for_each(|&(gap, row)| values[gap] = values[row]);
        values.truncate(self.rows);
        values
    }

    fn apply_to<T: ArrowNativeType>(&self, array: ArrayRef) -> Result<Vector> {
        let (values, data_type) = (native_values::<T>(&array), array.data_type().clone());
        drop(array);
        primitive(self.apply(values), None, &data_type).map(Vector::Flat)
    }
}
