//! INT96 timestamps, which have nanoseconds and reach any date, while 64 bits hold only one or the other.

use parquet::basic::Type as PhysicalType;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};

use super::footer::key_value;
use super::julian::SPARK_VERSION;
use super::{ParquetFile, StoredColumn};
use crate::calendar::timestamp_text;
use crate::{BATCH_ROWS, Error, Result, Type, lock};

/// The nanoseconds of `value` beyond its whole microseconds.
fn extra_nanos(value: &Int96) -> i64 {
    value.to_nanos().wrapping_sub(value.to_micros().wrapping_mul(1000))
}

/// Whether a type is a timestamp in nanoseconds or has one within it.
pub(super) fn has_nanos(data_type: &Type) -> bool {
    matches!(data_type, Type::TimestampNs | Type::TimestampTzNs)
        || data_type.children().iter().any(|part| has_nanos(&part.data_type))
}

impl ParquetFile {
    fn int96_leaves(&self, column: usize) -> impl Iterator<Item = usize> {
        let schema = self.metadata.parquet_schema();
        self.columns[column]
            .leaves
            .clone()
            .filter(|&leaf| schema.column(leaf).physical_type() == PhysicalType::INT96)
    }

    /// Spark has no nanoseconds, so its files need no look.
    fn may_have_nanos(&self) -> bool {
        self.in_nanos.is_some() && key_value(self.metadata.metadata(), SPARK_VERSION).is_none()
    }

    /// The first value that passes `test` in so many batches of a column chunk.
    fn find_int96(
        &self,
        group: usize,
        leaf: usize,
        batches: usize,
        test: impl Fn(&Int96) -> bool,
    ) -> Result<Option<Int96>> {
        let column = self.metadata.parquet_schema().column(leaf);
        let mut reader = ColumnReaderImpl::<Int96Type>::new(column, self.pages(group, leaf)?);
        for _ in 0..batches {
            let mut values = Vec::new();
            let (rows, ..) =
                reader.read_records(BATCH_ROWS, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values)?;
            let found = values.into_iter().find(&test);
            if found.is_some() || rows == 0 {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Whether the first rows of the column at this position show that it needs nanoseconds.
    pub(super) fn starts_with_nanos(&self, column: usize) -> Result<bool> {
        if self.may_have_nanos() && self.group_starts.len() > 1 {
            for leaf in self.int96_leaves(column) {
                if self.find_int96(0, leaf, 1, |value| extra_nanos(value) != 0)?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Refuses a column chunk that has a value which the unit it is read in cannot hold.
    pub(super) fn check_int96(&self, group: usize, column: StoredColumn) -> Result<()> {
        // A table's type says that its timestamps end at the microsecond.
        let may_lose = column.is_in_nanos || (self.may_have_nanos() && !self.matches_by_id);
        let chunk = (group, column.position, column.is_in_nanos);
        if !may_lose || lock(&self.checked_int96).contains(&chunk) {
            return Ok(());
        }
        let is_misfit = |value: &Int96| match column.is_in_nanos {
            true => value
                .to_micros()
                .checked_mul(1000)
                .and_then(|nanos| nanos.checked_add(extra_nanos(value)))
                .is_none(),
            false => extra_nanos(value) != 0,
        };
        for leaf in self.int96_leaves(column.position) {
            if let Some(value) = self.find_int96(group, leaf, usize::MAX, is_misfit)? {
                return Err(Error::invalid(match column.is_in_nanos {
                    true => format!(
                        "{} is out of range for TIMESTAMP_NS",
                        timestamp_text(value.to_micros(), 1_000_000)
                    ),
                    false => format!(
                        "TIMESTAMP would lose the nanoseconds of {}; the option columns of read_parquet can state TIMESTAMP_NS",
                        timestamp_text(value.to_nanos(), 1_000_000_000)
                    ),
                }));
            }
        }
        lock(&self.checked_int96).insert(chunk);
        Ok(())
    }
}
