//! Finds where a key changes in sorted rows, from one batch to the next.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use arrow::row::OwnedRow;
use lakebed_format::Result;
use lakebed_format::sort::{KeyEncoder, SortKey};

use crate::expr::as_i64;

pub(super) struct Changes {
    columns: Vec<usize>,
    encoder: KeyEncoder,
    last: Option<OwnedRow>,
}

impl Changes {
    pub fn new(keys: &[SortKey], types: &[DataType]) -> Result<Self> {
        let encoder = KeyEncoder::new(keys, |column| types[column].clone())?;
        Ok(Self { columns: keys.iter().map(|key| key.column).collect(), encoder, last: None })
    }

    /// For each of so many `rows`, which are not none, whether it differs from the one before.
    pub fn of(&mut self, columns: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        if self.columns.is_empty() {
            return Ok(BooleanBuffer::new_unset(rows));
        }
        let key_at = |row: usize| {
            let values = Vec::from_iter(columns.iter().map(|column| column.slice(row, 1)));
            self.encoder.encode(&values).map(|keys| keys.row(0).owned())
        };
        let (first, last) = (key_at(0)?, key_at(rows - 1)?);
        let starts_anew = self.last.replace(last).is_some_and(|before| before != first);
        let integers =
            |&column: &usize| as_i64(&columns[column]).filter(|_| columns[column].null_count() == 0);
        let Some(integers) = self.columns.iter().map(integers).collect::<Option<Vec<_>>>() else {
            let keys = self.encoder.encode(columns)?;
            let differs =
                |row: usize| if row == 0 { starts_anew } else { keys.row(row - 1) != keys.row(row) };
            return Ok(BooleanBuffer::collect_bool(rows, differs));
        };
        Ok(integers.iter().fold(BooleanBuffer::new_unset(rows), |changes, values| {
            let differs = |row: usize| if row == 0 { starts_anew } else { values[row - 1] != values[row] };
            &changes | &BooleanBuffer::collect_bool(rows, differs)
        }))
    }
}
