//! SUMMARIZE, which gives a row of statistics for each column of a query, from one pass over its rows.

use arrow::array::RecordBatch;
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::DataType;
use lakebed_format::{Result, Type};
use lakebed_plan::Planner;
use lakebed_syntax::{compose, parse_expression};
use sqlparser::ast::{Query, TableAliasColumnDef, TableFactor};

/// Each statistic, and how it is computed for a column `{c}` of numbers, of other flat values, and of nested ones.
const STATISTICS: [(&str, [&str; 3]); 10] = [
    ("min", ["CAST(min({c}) AS STRING)", "CAST(min({c}) AS STRING)", NO_TEXT]),
    ("max", ["CAST(max({c}) AS STRING)", "CAST(max({c}) AS STRING)", NO_TEXT]),
    ("approx_unique", [DISTINCT, DISTINCT, DISTINCT]),
    ("avg", ["avg(CAST({c} AS DOUBLE))", NO_NUMBER, NO_NUMBER]),
    ("std", ["stddev(CAST({c} AS DOUBLE))", NO_NUMBER, NO_NUMBER]),
    ("q25", ["approx_percentile_cont(CAST({c} AS DOUBLE), 0.25e0)", NO_NUMBER, NO_NUMBER]),
    ("q50", ["approx_percentile_cont(CAST({c} AS DOUBLE), 0.5e0)", NO_NUMBER, NO_NUMBER]),
    ("q75", ["approx_percentile_cont(CAST({c} AS DOUBLE), 0.75e0)", NO_NUMBER, NO_NUMBER]),
    ("count", ["count(*)"; 3]),
    ("null_percentage", ["CAST(100 * (count(*) - count({c})) / nullif(count(*), 0) AS DECIMAL(5, 2))"; 3]),
];
const DISTINCT: &str = "approx_distinct(CASE WHEN {c} IS NOT NULL THEN xxhash64({c}) END)";
const NO_TEXT: &str = "CAST(NULL AS STRING)";
const NO_NUMBER: &str = "CAST(NULL AS DOUBLE)";

pub(crate) fn summarize(planner: &Planner, query: &Query) -> Result<RecordBatch> {
    let bound = planner.bind(query)?;
    let types = bound.types();
    // The columns get numbers, since two may have one name.
    let mut rows = compose::subquery(Box::new(query.clone()), compose::name("rows"));
    if let TableFactor::Derived { alias: Some(alias), .. } = &mut rows {
        alias.columns =
            (0..types.len()).map(|position| TableAliasColumnDef::from_name(format!("c{position}"))).collect();
    }
    let mut values = Vec::new();
    for (_, formulas) in STATISTICS {
        for (position, data_type) in types.iter().enumerate() {
            let formula = formulas[if data_type.is_numeric() {
                0
            } else {
                1 + usize::from(data_type.is_nested() || *data_type == DataType::BinaryView)
            }];
            values.push(parse_expression(&formula.replace("{c}", &format!("c{position}")))?);
        }
    }
    let batches = planner
        .query(&*compose::select(false, values, vec![compose::alone(rows)], None)?)?
        .execute(&planner.context)?;
    let schema = batches.schema().clone();
    let row = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?;
    let described = lakebed_catalog::Report::of(bound.names.iter().zip(&types))
        .text("column_name", |(name, _)| (*name).clone())
        .text("column_type", |(_, data_type)| Type::describe(data_type))
        .finish()?;
    let mut columns =
        Vec::from_iter(["column_name", "column_type"].into_iter().zip(described.columns().iter().cloned()));
    for ((name, _), values) in STATISTICS.into_iter().zip(row.columns().chunks(types.len())) {
        columns.push((name, concat(&Vec::from_iter(values.iter().map(AsRef::as_ref)))?));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, values)| (name, values, true)),
    )?)
}
