//! Holds what the log says of a file to its rows, since scans skip files on its word.

use arrow::array::{ArrayRef, RecordBatch, Scalar};
use arrow::compute::kernels::cmp::{gt, lt};
use lakebed_format::{ColumnStats, DataFile, Datum, Error, Field, PartitionField, Result};
use lakebed_query::Selection;

use crate::Table;
use crate::rows::lake_file;

/// Whether a value of `column` is outside the bounds, and how many are NaN.
fn exceeds(column: &ArrayRef, stats: &ColumnStats) -> Result<(bool, u64)> {
    if column.data_type().is_floating() {
        let values = || (0..column.len()).filter_map(|row| Datum::from_array(column, row));
        let is_outside = |value: Datum| {
            stats.lower.as_ref().is_some_and(|lower| value < *lower)
                || stats.upper.as_ref().is_some_and(|upper| value > *upper)
        };
        let nans = values().filter(Datum::is_nan).count() as u64;
        return Ok((values().filter(|value| !value.is_nan()).any(is_outside), nans));
    }
    let scalar = |bound: &Option<Datum>| {
        let array = bound.as_ref().map(|bound| bound.to_array(column.data_type())).transpose();
        array.map(|array| array.map(Scalar::new)).map_err(|error| Error::corrupt(format!("a bound: {error}")))
    };
    let below = scalar(&stats.lower)?.map(|lower| lt(column, &lower)).transpose()?;
    let above = scalar(&stats.upper)?.map(|upper| gt(column, &upper)).transpose()?;
    Ok((below.iter().chain(&above).any(|rows| rows.true_count() > 0), 0))
}

/// Whether a row of `batch` has another value than `stated`. A field of a dropped column has none.
fn strays(field: &PartitionField, stated: &Option<Datum>, fields: &[Field], batch: &RecordBatch) -> bool {
    let places = field.sources.iter().map(|id| fields.iter().position(|field| field.id == *id));
    let Some(places) = places.collect::<Option<Vec<_>>>() else { return false };
    (0..batch.num_rows()).any(|row| {
        let source =
            |place: &usize| (&fields[*place].data_type, Datum::from_array(batch.column(*place), row));
        field.value(places.iter().map(source)) != *stated
    })
}

impl Table {
    pub(crate) fn verify_entries(&self) -> Result<()> {
        let mut fields = self.schema().fields().to_vec();
        fields.retain(|field| !field.data_type.to_arrow().is_nested());
        for entry in self.view().files(|_, _| true)?.iter().filter(|_| !fields.is_empty()) {
            let batches = self.read(&[lake_file(entry, Selection::AllBut(Default::default()))], &fields)?;
            if let Some(what) = self.false_claim(&entry.file, &fields, batches)? {
                return Err(Error::corrupt(format!("the log has {what} for {}", entry.file.location)));
            }
        }
        Ok(())
    }

    fn false_claim(
        &self,
        file: &DataFile,
        fields: &[Field],
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Option<String>> {
        let (spec, mut counts) = (self.definition().spec(file.spec)?, vec![[0; 2]; fields.len()]);
        for batch in batches {
            let batch = batch?;
            if spec
                .all_fields()
                .zip(&file.partition)
                .any(|(field, stated)| strays(field, stated, fields, &batch))
            {
                return Ok(Some("a wrong partition value".to_owned()));
            }
            for ((field, column), [nulls, nans]) in fields.iter().zip(batch.columns()).zip(&mut counts) {
                let Some(stats) = file.stats.get(&field.id) else { continue };
                let (is_outside, more_nans) = exceeds(column, stats)?;
                if is_outside {
                    return Ok(Some(format!("a wrong bound of the column {}", field.name)));
                }
                (*nulls, *nans) = (*nulls + column.null_count() as u64, *nans + more_nans);
            }
        }
        let is_miscounted = |(field, counts): &(&Field, [u64; 2])| {
            let stated = file.stats.get(&field.id).map_or([None; 2], |stats| [stats.nulls, stats.nans]);
            stated.iter().zip(counts).any(|(stated, found)| stated.is_some_and(|stated| stated != *found))
        };
        let miscounted = fields.iter().zip(counts).find(is_miscounted);
        Ok(miscounted.map(|(field, _)| format!("a wrong count of the column {}", field.name)))
    }
}
