//! What the log knows of a scan, for DataFusion's choice of joins and for `count(*)`.

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use lakebed_table::engine::{EngineScanPlan, EngineTable};
use lakebed_table::{Field, Result, ScanPlan, Split, Table};

use crate::request::Request;

/// Planning does not go through the statistics of more files than this.
const MAX_FILES: u64 = 4096;
/// DataFusion's own guess at the share of rows that a filter keeps is a fifth.
const ROWS_PER_MATCH: u64 = 5;
/// A view of a string.
const VARIABLE_WIDTH_BYTES: usize = 16;

pub(crate) fn of(table: &Table, request: &Request, plan: &ScanPlan) -> Result<Statistics> {
    let mut rows = Precision::Exact(table.totals()?.rows as usize);
    if table.has_ttl()? {
        rows = rows.to_inexact();
    }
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

/// None of it is exact, as files count their deleted rows. There are no bounds: DataFusion puts those
/// through a filter's casts, and fails the query if that of a deleted or filtered row does not fit.
fn column(table: &Table, field: &Field, plan: &ScanPlan) -> Result<ColumnStatistics> {
    let nulls = (plan.metrics().files_read <= MAX_FILES).then(|| plan.null_count(field)).flatten();
    let count =
        |count: Option<u64>| count.map_or(Precision::Absent, |count| Precision::Inexact(count as usize));
    let distinct = table.view().distinct_values(field.id)?;
    Ok(ColumnStatistics::new_unknown().with_null_count(count(nulls)).with_distinct_count(count(distinct)))
}
