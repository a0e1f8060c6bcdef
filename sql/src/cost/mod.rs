//! Guesses at the sizes of results, from the log's counts and bounds, and the join order that follows.

mod join_order;
mod selectivity;

use std::cell::Cell;

use datafusion_common::{DFSchema, JoinType};
use datafusion_expr::{Expr, Join, LogicalPlan, TableScan};
use lakebed_format::{ColumnStats, Datum};

pub(crate) use join_order::order_joins;

use crate::sources::{Candidates, Relation, Source};

/// The rows of what nothing is known of.
const UNKNOWN_ROWS: f64 = 1000.0;
/// The bounds of a column come from this many of its table's files.
const SAMPLED_FILES: usize = 64;
/// They are picked from about this many.
const LISTED_FILES: u64 = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub rows: f64,
    columns: Vec<Domain>,
}

/// The values that a column draws on. Filters leave it as it is: they thin out the rows that a join
/// finds for each value, which the row count already says.
#[derive(Clone, Copy, Debug)]
struct Domain {
    distinct: f64,
    /// The rows of the table that it comes from.
    table_rows: f64,
    bounds: Option<(f64, f64)>,
}

fn number(value: &Datum) -> Option<f64> {
    match value {
        Datum::Int(value) => Some(*value as f64),
        Datum::Float(value) => Some(*value),
        Datum::Bytes(_) => None,
    }
}

impl Estimate {
    fn unique(rows: f64, columns: usize) -> Self {
        Self {
            rows: rows.max(1.0),
            columns: vec![
                Domain { distinct: rows.max(1.0), table_rows: rows.max(1.0), bounds: None };
                columns
            ],
        }
    }

    /// The domain of an expression is that of its richest column.
    fn domain(&self, expression: &Expr, schema: &DFSchema) -> Domain {
        let columns = expression
            .column_refs()
            .into_iter()
            .filter_map(|column| self.columns.get(schema.maybe_index_of_column(column)?));
        let richest = columns.copied().max_by(|a, b| a.distinct.total_cmp(&b.distinct)).unwrap_or(Domain {
            distinct: 1.0,
            table_rows: 1.0,
            bounds: None,
        });
        Domain { bounds: richest.bounds.filter(|_| matches!(expression, Expr::Column(_))), ..richest }
    }

    fn thinned(self, share: f64) -> Self {
        Self { rows: (self.rows * share).max(1.0), ..self }
    }

    pub fn of(plan: &LogicalPlan) -> Self {
        let width = plan.schema().fields().len();
        let mut estimate = match plan {
            LogicalPlan::TableScan(scan) => Self::of_scan(scan),
            LogicalPlan::Join(join) => Self::of_join(join, Self::of(&join.left), Self::of(&join.right)),
            LogicalPlan::Filter(node) => {
                let input = Self::of(&node.input);
                let share = input.share(&[&node.predicate], node.input.schema());
                input.thinned(share)
            }
            LogicalPlan::Projection(node) => {
                let input = Self::of(&node.input);
                Self {
                    columns: node
                        .expr
                        .iter()
                        .map(|expression| input.domain(expression, node.input.schema()))
                        .collect(),
                    rows: input.rows,
                }
            }
            LogicalPlan::Aggregate(node) => {
                let input = Self::of(&node.input);
                let columns: Vec<Domain> =
                    node.group_expr.iter().map(|key| input.domain(key, node.input.schema())).collect();
                Self {
                    rows: columns.iter().map(|key| key.distinct).product::<f64>().min(input.rows),
                    columns,
                }
            }
            LogicalPlan::Union(node) => {
                let inputs: Vec<Self> = node.inputs.iter().map(|input| Self::of(input)).collect();
                Self { rows: inputs.iter().map(|input| input.rows).sum(), columns: inputs[0].columns.clone() }
            }
            LogicalPlan::Values(node) => Self::unique(node.values.len() as f64, width),
            LogicalPlan::EmptyRelation(_) => Self::unique(1.0, width),
            other => other
                .inputs()
                .last()
                .map_or_else(|| Self::unique(UNKNOWN_ROWS, width), |input| Self::of(input)),
        };
        if let Some(limit) = plan.fetch().ok().flatten() {
            estimate.rows = estimate.rows.min(limit.max(1) as f64);
        }
        estimate.columns.resize(width, Self::unique(estimate.rows, 1).columns[0]);
        estimate
    }

    fn of_scan(scan: &TableScan) -> Self {
        let Ok(schema) = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
        else {
            return Self::unique(UNKNOWN_ROWS, 0);
        };
        let relation = scan.source.downcast_ref::<Source>().map(|source| &source.relation);
        let rows = match relation {
            Some(Relation::Table { target: Some(Candidates::Only(rows)), .. }) => rows.count() as f64,
            Some(Relation::Table { table, .. }) => {
                table.totals().map_or(UNKNOWN_ROWS, |totals| totals.rows as f64)
            }
            Some(Relation::Iceberg(table)) => table.estimated_rows().map_or(UNKNOWN_ROWS, |rows| rows as f64),
            Some(Relation::Parquet(files)) => files.splits().iter().map(|split| split.rows() as f64).sum(),
            Some(Relation::Changes(feed)) => feed.count() as f64,
            Some(Relation::Text(files)) => files.estimated_rows() as f64,
            Some(Relation::Kafka(_, messages)) => {
                messages.as_ref().map_or(UNKNOWN_ROWS, |messages| messages.len() as f64)
            }
            Some(Relation::Range { count, .. }) => *count as f64,
            Some(Relation::Rows(batch)) => batch.num_rows() as f64,
            Some(Relation::Computed { .. }) | None => UNKNOWN_ROWS,
        };
        let mut whole = Self::unique(rows, schema.fields().len());
        if let Some(Relation::Table { table, .. }) = relation {
            let tested: Vec<usize> = scan
                .filters
                .iter()
                .flat_map(Expr::column_refs)
                .filter_map(|column| schema.maybe_index_of_column(column))
                .collect();
            let files = if tested.is_empty() {
                Vec::new()
            } else {
                // Of a table with many segments of files, one in so many is read.
                let (step, seen) =
                    (1 + table.totals().map_or(0, |totals| totals.files / LISTED_FILES), Cell::new(0));
                table.view().files(|_, _| seen.replace(seen.get() + 1) % step == 0).unwrap_or_default()
            };
            for (position, (domain, field)) in
                whole.columns.iter_mut().zip(table.schema().fields()).enumerate()
            {
                domain.distinct = table
                    .view()
                    .distinct_values(field.id)
                    .ok()
                    .flatten()
                    .map_or(rows, |distinct| distinct as f64)
                    .min(rows)
                    .max(1.0);
                let mut stats = ColumnStats::empty();
                for entry in files
                    .iter()
                    .step_by(1 + files.len() / SAMPLED_FILES)
                    .filter(|_| tested.contains(&position))
                {
                    stats.merge(&entry.file.column_stats(field.id).unwrap_or_default());
                }
                domain.bounds =
                    stats.lower.as_ref().and_then(number).zip(stats.upper.as_ref().and_then(number));
            }
        }
        let share = whole.share(&scan.filters.iter().collect::<Vec<_>>(), &schema);
        let columns = scan.projection.as_ref().map_or_else(
            || whole.columns.clone(),
            |kept| kept.iter().map(|&column| whole.columns[column]).collect(),
        );
        Self { columns, ..whole.thinned(share) }
    }

    fn of_join(join: &Join, left: Self, right: Self) -> Self {
        let keys: Vec<_> = join
            .on
            .iter()
            .map(|(a, b)| [left.domain(a, join.left.schema()), right.domain(b, join.right.schema())])
            .collect();
        let pairs = left.rows * right.rows / combinations(&keys)
            * if join.filter.is_some() { selectivity::UNKNOWN_SHARE } else { 1.0 };
        let both =
            |rows: f64| Self { rows: rows.max(1.0), columns: [&left.columns[..], &right.columns].concat() };
        let one = |side: &Self, share: f64| side.clone().thinned(share);
        let matched = |side: &Self| (pairs / side.rows).min(1.0);
        match join.join_type {
            JoinType::Inner => both(pairs),
            JoinType::Left => both(pairs.max(left.rows)),
            JoinType::Right => both(pairs.max(right.rows)),
            JoinType::Full => both(pairs.max(left.rows).max(right.rows)),
            JoinType::LeftSemi => one(&left, matched(&left)),
            JoinType::RightSemi => one(&right, matched(&right)),
            JoinType::LeftAnti => one(&left, 1.0 - matched(&left) / 2.0),
            JoinType::RightAnti => one(&right, 1.0 - matched(&right) / 2.0),
            JoinType::LeftMark => left,
            JoinType::RightMark => right,
        }
    }
}

/// The number of different values of a join's keys, each given by its domain on the two sides.
/// Keys that all come from the same two tables are taken for a foreign key of several columns.
fn combinations(keys: &[[Domain; 2]]) -> f64 {
    let distinct = || keys.iter().map(|[a, b]| a.distinct.max(b.distinct));
    match keys.first() {
        Some([a, b])
            if keys.iter().all(|[c, d]| (a.table_rows, b.table_rows) == (c.table_rows, d.table_rows)) =>
        {
            distinct().product::<f64>().min(distinct().fold(a.table_rows.min(b.table_rows), f64::max))
        }
        _ => distinct().product(),
    }
}
