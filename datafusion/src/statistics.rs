//! What the log knows of a scan, for DataFusion's choice of joins and for `count(*)`.

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use lakebed_format::Datum;
use lakebed_table::{Field, Result, ScanPlan, Split, Table};

use crate::scan::Request;

/// Planning does not go through the bounds of more files than this.
const MAX_FILES: u64 = 4096;
/// DataFusion's own guess at the share of rows that a filter keeps is a fifth.
const ROWS_PER_MATCH: u64 = 5;
/// A view of a string.
const VARIABLE_WIDTH_BYTES: usize = 16;

pub(crate) fn of(table: &Table, request: &Request, plan: &ScanPlan) -> Result<Statistics> {
    let mut rows = Precision::Exact(table.totals()?.rows as usize);
    if !request.filters.is_empty() {
        let read: u64 = plan.splits().iter().map(Split::estimated_rows).sum();
        let is_filtered = plan.exact_filters().contains(&true);
        rows = Precision::Inexact(if is_filtered { read.div_ceil(ROWS_PER_MATCH) } else { read } as usize);
    }
    if let Some(limit) = request.limit {
        rows = rows.min(&Precision::Inexact(limit));
    }
    let width = |field: &Field| field.data_type.to_arrow().primitive_width().unwrap_or(VARIABLE_WIDTH_BYTES);
    Ok(Statistics {
        num_rows: rows,
        total_byte_size: rows.multiply(&Precision::Inexact(request.fields.iter().map(width).sum())),
        column_statistics: request
            .fields
            .iter()
            .map(|field| column(table, field, plan))
            .collect::<Result<_>>()?,
    })
}

/// None of it is exact, as files count their deleted rows.
fn column(table: &Table, field: &Field, plan: &ScanPlan) -> Result<ColumnStatistics> {
    let known = (plan.metrics().files_read <= MAX_FILES)
        .then(|| plan.column_stats(field))
        .flatten()
        .unwrap_or_default();
    let count =
        |count: Option<u64>| count.map_or(Precision::Absent, |count| Precision::Inexact(count as usize));
    let bound = |bound: Option<Datum>| {
        let array = bound
            .filter(|_| !field.data_type.is_float())
            .and_then(|bound| bound.to_array(&field.data_type.to_arrow()).ok());
        array
            .and_then(|array| ScalarValue::try_from_array(&array, 0).ok())
            .map_or(Precision::Absent, Precision::Inexact)
    };
    Ok(ColumnStatistics::new_unknown()
        .with_null_count(count(known.nulls))
        .with_distinct_count(count(table.view().distinct_values(field.id)?))
        .with_min_value(bound(known.lower))
        .with_max_value(bound(known.upper)))
}
