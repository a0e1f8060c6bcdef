//! Keeps batches within [`BATCH_BYTES`]: by cutting those that are too large, and by working on fewer rows where a
//! result would be.

use std::collections::HashMap;

use lakebed_format::memory::{BATCH_BYTES, array_bytes, has_varying_size, value_bytes};
use lakebed_format::{BATCH_ROWS, Error, ErrorKind, Result};

use crate::vector::{Batch, Vector};

/// Fails where several rows would take more than a batch may. [`in_pieces`] then tries fewer.
pub(crate) fn check_batch_bytes(rows: usize, bytes: usize) -> Result<()> {
    if rows > 1 && bytes > BATCH_BYTES {
        return Err(Error::new(ErrorKind::OutOfMemory, "the values of a batch are too large"));
    }
    Ok(())
}

/// What `work` gives for `batch`, or where it runs out of memory, for smaller pieces of it in order.
pub(crate) fn in_pieces<T>(
    batch: Batch,
    mut work: impl FnMut(&Batch) -> Result<T>,
) -> impl Iterator<Item = Result<T>> {
    let (mut start, mut step, mut is_over) = (0, batch.rows, false);
    std::iter::from_fn(move || {
        while !is_over {
            let rows = step.min(batch.rows - start);
            match if rows == batch.rows { work(&batch) } else { work(&batch.slice(start, rows)) } {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && rows > 1 => {
                    step = rows.div_ceil(4).min(BATCH_ROWS)
                }
                outcome => {
                    start += rows;
                    // One large value must not leave the rest of the batch in single rows.
                    step += step.div_ceil(8);
                    is_over = outcome.is_err() || start == batch.rows;
                    return Some(outcome);
                }
            }
        }
        None
    })
}

impl Batch {
    /// What the values of each row take, apart from those of a fixed size.
    fn row_bytes(&self) -> Vec<usize> {
        let mut sums = vec![0; self.rows];
        for column in self.columns.iter().filter(|column| has_varying_size(column.values().data_type())) {
            let each = match column {
                Vector::Flat(array) => value_bytes(array),
                Vector::Constant(value, rows) => vec![array_bytes(value); *rows],
                Vector::Coded(coded) => {
                    let mut known = HashMap::new();
                    let entry = |code: u32| array_bytes(&coded.dictionary.slice(code as usize, 1));
                    coded
                        .codes
                        .iter()
                        .map(|&code| *known.entry(code).or_insert_with(|| entry(code)))
                        .collect()
                }
            };
            sums.iter_mut().zip(each).for_each(|(sum, bytes)| *sum += bytes);
        }
        sums
    }

    /// What its values take once each row has its own copy. It is exact where that is more than a batch may take.
    pub(crate) fn weight_bytes(&self) -> usize {
        match self.expanded_bytes() {
            bytes @ ..=BATCH_BYTES => bytes,
            _ => self.row_bytes().into_iter().sum(),
        }
    }

    /// The same rows in slices that are within the bound or have one row, each with the bytes of its values.
    pub(crate) fn into_bounded(self) -> Vec<(Self, usize)> {
        let bytes = self.expanded_bytes();
        if bytes <= BATCH_BYTES {
            return vec![(self, bytes)];
        }
        let (mut slices, mut start, mut sum) = (Vec::new(), 0, 0);
        for (row, bytes) in self.row_bytes().into_iter().enumerate() {
            if row > start && sum + bytes > BATCH_BYTES {
                slices.push((self.slice(start, row - start), sum));
                (start, sum) = (row, 0);
            }
            sum += bytes;
        }
        slices.push((self.slice(start, self.rows - start), sum));
        slices
    }
}
