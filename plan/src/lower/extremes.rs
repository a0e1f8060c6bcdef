//! Takes the least and the greatest values of a whole table from the statistics in the log.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use lakebed_format::{Datum, FieldId, Predicate, Result};
use lakebed_query::{LakeFile, Plan as Physical};
use lakebed_table::engine::{EngineTable, Read};

use super::batch_of;
use crate::logical::{Aggregate, AggregateCall, AggregateFunction, Operator, Plan, Relation, listed};

/// The least or the greatest value of a column, if the statistics of all `files` have theirs exactly.
fn extreme(
    files: &[Arc<LakeFile>],
    field: FieldId,
    is_greatest: bool,
    data_type: &DataType,
) -> Option<ArrayRef> {
    let mut bounds = Vec::new();
    for file in files {
        let stats = file.file.stats.get(&field)?;
        if stats.nulls != Some(file.file.rows) {
            let is_exact = !stats.inexact && (!data_type.is_floating() || stats.nans == Some(0));
            bounds.push(if is_greatest { &stats.upper } else { &stats.lower }.as_ref().filter(|_| is_exact)?);
        }
    }
    let bound = if is_greatest { bounds.into_iter().max() } else { bounds.into_iter().min() };
    // A bound does not keep the sign of zero.
    bound.filter(|bound| !matches!(bound, Datum::Float(0.0)))?.to_array(data_type).ok()
}

/// The row of `aggregate` over `input`, if that is a table without deleted rows whose statistics give it.
pub(super) fn from_statistics(aggregate: &Aggregate, input: &Plan) -> Result<Option<Physical>> {
    let Operator::Scan(scan) = input.operator() else { return Ok(None) };
    let Relation::Table { table, buckets: None, target: None } = &scan.source.relation else {
        return Ok(None);
    };
    let field_of = |call: &AggregateCall| {
        let is_extreme = matches!(call.function, AggregateFunction::Min | AggregateFunction::Max);
        let read = call.arguments.first()?.as_column().filter(|_| is_extreme && call.filter.is_none())?;
        let (_, position) = scan.columns.iter().find(|(column, _)| column == read)?;
        table
            .schema()
            .fields()
            .get(*position)
            .filter(|field| !field.data_type.is_nested())
            .map(|field| field.id)
    };
    let calls = || aggregate.calls.iter().map(|(_, call)| call);
    let is_fit = aggregate.keys.is_empty()
        && scan.filter.is_empty()
        && calls().any(|call| field_of(call).is_some())
        && calls().all(|call| field_of(call).is_some() || *call == AggregateCall::count_rows());
    if !is_fit || table.has_ttl()? {
        return Ok(None);
    }
    let files = table.prune(&Predicate::TRUE, None)?.files;
    let rows: u64 = files.iter().map(|file| file.file.rows).sum();
    if rows != table.totals()?.rows {
        return Ok(None);
    }
    let value = |call: &AggregateCall| match field_of(call) {
        Some(field) => extreme(&files, field, call.function == AggregateFunction::Max, &call.data_type),
        None => Some(Arc::new(Int64Array::from(vec![rows as i64])) as ArrayRef),
    };
    let Some(values) = calls().map(value).collect() else { return Ok(None) };
    table.note_read(|| Read::Where(Predicate::TRUE));
    let detail = format!("{} of {}; from the log", listed(calls()), scan.source.identity);
    Ok(Some(Physical::values(batch_of(values, 1)?).described(detail)))
}
