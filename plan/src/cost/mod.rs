//! Estimates of the sizes of results, from the log's counts and bounds.

mod selectivity;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use lakebed_format::{ColumnStats, Datum};
use lakebed_table::Table;
use lakebed_table::engine::EngineTable;

use crate::logical::{Candidates, Column, Definition, Expr, Join, JoinKind, Operator, Plan, Relation, Scan};

pub(crate) use selectivity::UNKNOWN_SHARE;

/// The rows of what nothing is known of.
const UNKNOWN_ROWS: f64 = 1000.0;
/// The bounds of a column come from this many of its table's files.
const SAMPLED_FILES: usize = 64;
/// They are picked from about this many.
const LISTED_FILES: u64 = 4096;

/// What is guessed of the rows of a plan.
#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub rows: f64,
    columns: HashMap<Column, Domain>,
}

/// The values that a column draws on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Domain {
    /// Filters leave this as it is: they thin out the rows that a join finds for each value, which the row count
    /// already says.
    pub distinct: f64,
    /// How many of those values are left after the filters.
    pub remaining: f64,
    /// The rows of the table that it comes from.
    table_rows: f64,
    /// The scan that it comes from, and the rows that that gives.
    origin: Option<(usize, f64)>,
    bounds: Option<(f64, f64)>,
}

/// Estimates the nodes of one query, each once.
pub(crate) struct Estimator<'a> {
    definitions: &'a [Definition],
    /// By the address of the node, which is held so that no other can take that address.
    known: RefCell<HashMap<usize, (Plan, Rc<Estimate>)>>,
}

fn number(value: &Datum) -> Option<f64> {
    match value {
        Datum::Int(value) => Some(*value as f64),
        Datum::Float(value) => Some(*value),
        Datum::Bytes(_) => None,
    }
}

/// How many of so many `values` come up in so many `draws`.
pub(crate) fn distinct_among(draws: f64, values: f64) -> f64 {
    let values = values.min(1e30);
    (values * -(-draws / values).exp_m1()).clamp(1.0, draws.max(1.0))
}

impl Domain {
    fn unique(rows: f64) -> Self {
        let rows = rows.max(1.0);
        Self { distinct: rows, remaining: rows, table_rows: rows, origin: None, bounds: None }
    }

    /// The values among which its rows find those of a join's key whose poorest side has `least` values. A filter on a
    /// table with more values than that, such as a calendar, is taken to keep values that are in use.
    pub fn spread(self, least: f64) -> f64 {
        self.origin.map_or(self.distinct, |(_, rows)| self.distinct.min(rows)).max(least)
    }
}

impl Estimate {
    fn of_rows(rows: f64) -> Self {
        Self { rows: rows.max(1.0), columns: HashMap::new() }
    }

    fn of_column(&self, column: &Column) -> Domain {
        self.columns.get(column).copied().unwrap_or(Domain::unique(self.rows))
    }

    /// The domain of an expression is that of its richest column.
    pub fn domain(&self, expression: &Expr) -> Domain {
        let domains = expression.columns().into_iter().map(|column| self.of_column(&column));
        let richest = domains.max_by(|a, b| a.distinct.total_cmp(&b.distinct)).unwrap_or(Domain::unique(1.0));
        Domain { bounds: richest.bounds.filter(|_| expression.as_column().is_some()), ..richest }
    }

    /// The number of different values of `keys`. Those of one table have no more than it gives rows.
    pub fn groups<'e>(&self, keys: impl IntoIterator<Item = &'e Expr>) -> f64 {
        let mut of_scans = HashMap::<usize, f64>::new();
        let mut combinations = 1.0;
        for domain in keys.into_iter().map(|key| self.domain(key)) {
            match domain.origin {
                Some((scan, rows)) => {
                    let values = of_scans.entry(scan).or_insert(1.0);
                    *values = (*values * domain.remaining).min(rows);
                }
                None => combinations *= domain.remaining,
            }
        }
        let mut of_scans = Vec::from_iter(of_scans.into_values());
        of_scans.sort_by(f64::total_cmp);
        distinct_among(self.rows, of_scans.into_iter().product::<f64>() * combinations)
    }

    /// What is left after `conditions`.
    fn filtered(&self, conditions: &[Expr]) -> Self {
        let mut estimate = self.with_rows(self.rows * self.share(conditions));
        let mut by_column = HashMap::<Column, Vec<Expr>>::new();
        for condition in conditions {
            if let Ok([column]) = <[Column; 1]>::try_from(Vec::from_iter(condition.columns())) {
                by_column.entry(column).or_default().push(condition.clone());
            }
        }
        for (column, own) in by_column {
            if let Some(domain) = estimate.columns.get_mut(&column) {
                domain.remaining = domain.remaining.min(domain.distinct * self.share(&own)).max(1.0);
            }
        }
        estimate
    }

    fn with_rows(&self, rows: f64) -> Self {
        Self { rows: rows.max(1.0), columns: self.columns.clone() }
    }

    fn domains_of(&self, values: &[(Column, Expr)]) -> HashMap<Column, Domain> {
        values.iter().map(|(column, value)| (column.clone(), self.domain(value))).collect()
    }
}

impl<'a> Estimator<'a> {
    pub fn new(definitions: &'a [Definition]) -> Self {
        Self { definitions, known: RefCell::default() }
    }

    pub fn of(&self, plan: &Plan) -> Rc<Estimate> {
        if let Some((_, estimate)) = self.known.borrow().get(&plan.address()) {
            return estimate.clone();
        }
        let mut estimate = self.compute(plan);
        for column in plan.operator().created_columns() {
            estimate.columns.entry(column).or_insert(Domain::unique(estimate.rows));
        }
        let estimate = Rc::new(estimate);
        self.known.borrow_mut().insert(plan.address(), (plan.clone(), estimate.clone()));
        estimate
    }

    fn compute(&self, plan: &Plan) -> Estimate {
        let inputs: Vec<Rc<Estimate>> = plan.inputs().iter().map(|input| self.of(input)).collect();
        match plan.operator() {
            Operator::Scan(scan) => of_scan(scan, plan.address()),
            Operator::OneRow | Operator::Empty(_) => Estimate::of_rows(1.0),
            Operator::WorkTable(..) => Estimate::of_rows(UNKNOWN_ROWS),
            Operator::Reference(id, columns) => {
                let definition = self.definitions.iter().find(|definition| definition.id == *id);
                let Some(read) = definition.map(|definition| self.of(&definition.plan)) else {
                    return Estimate::of_rows(UNKNOWN_ROWS);
                };
                let columns = columns.iter().map(|(own, column)| (own.clone(), read.of_column(column)));
                Estimate { rows: read.rows, columns: columns.collect() }
            }
            Operator::Filter(conditions) => inputs[0].filtered(conditions),
            Operator::Compute(values) => {
                let mut estimate = (*inputs[0]).clone();
                estimate.columns.extend(inputs[0].domains_of(values));
                estimate
            }
            Operator::Join(join) => of_join(plan, join, &inputs[0], &inputs[1]),
            Operator::Aggregate(aggregate) => {
                let rows = inputs[0].groups(aggregate.keys.iter().map(|(_, key)| key));
                Estimate { rows, columns: inputs[0].domains_of(&aggregate.keys) }
            }
            Operator::Union { columns, sources } => {
                let domain = |position: usize| {
                    let each =
                        inputs.iter().zip(sources).map(|(input, source)| input.of_column(&source[position]));
                    let richest = each.max_by(|a, b| a.distinct.total_cmp(&b.distinct));
                    Domain { origin: None, ..richest.unwrap_or(Domain::unique(1.0)) }
                };
                let domains = (0..columns.len()).map(domain);
                Estimate {
                    rows: inputs.iter().map(|input| input.rows).sum(),
                    columns: columns.iter().cloned().zip(domains).collect(),
                }
            }
            Operator::Expand { rows, .. } => inputs[0].with_rows(inputs[0].rows * rows.len() as f64),
            Operator::Limit { take: Some(take), .. } => inputs[0].with_rows(inputs[0].rows.min(*take as f64)),
            Operator::Recursion { .. } => Estimate::of_rows(inputs[1].rows),
            Operator::Keep(_)
            | Operator::Window(_)
            | Operator::Sort(_)
            | Operator::Limit { .. }
            | Operator::Unnest { .. } => (*inputs[0]).clone(),
        }
    }
}

fn of_scan(scan: &Scan, address: usize) -> Estimate {
    let rows = match &scan.source.relation {
        Relation::Table { target: Some(Candidates::Only(rows)), .. } => Some(rows.count()),
        Relation::Table { table, .. } => table.totals().ok().map(|totals| totals.rows),
        Relation::Iceberg(table) => table.estimated_rows(),
        Relation::Remote(table) => table.estimated_rows(),
        Relation::Parquet(files) => Some(files.splits().iter().map(|split| split.rows()).sum()),
        Relation::Changes(feed) => Some(feed.count()),
        Relation::Text(files) => Some(files.estimated_rows()),
        Relation::Other(source) => source.rows(),
        Relation::Range { count, .. } => Some(*count),
        Relation::Rows(batch) => Some(batch.num_rows() as u64),
    };
    let mut whole = Estimate::of_rows(rows.map_or(UNKNOWN_ROWS, |rows| rows as f64));
    whole.columns = match scan.source.table() {
        Some(table) => table_domains(scan, table, whole.rows),
        None => scan.columns.iter().map(|(column, _)| (column.clone(), Domain::unique(whole.rows))).collect(),
    };
    let mut estimate = whole.filtered(&scan.filter);
    for domain in estimate.columns.values_mut() {
        domain.origin = Some((address, estimate.rows));
        domain.remaining = domain.remaining.min(estimate.rows);
    }
    estimate
}

/// Only the columns that the filter tests get bounds, as those cost a look at the files' statistics.
fn table_domains(scan: &Scan, table: &Table, rows: f64) -> HashMap<Column, Domain> {
    let tested: HashSet<Column> = scan.filter.iter().flat_map(Expr::columns).collect();
    let mut files = Vec::new();
    if !tested.is_empty() {
        // Of a table with many segments of files, one in so many is read.
        let step = 1 + table.totals().map_or(0, |totals| totals.files / LISTED_FILES);
        let seen = Cell::new(0u64);
        files =
            table.view().files(|_, _| seen.replace(seen.get() + 1).is_multiple_of(step)).unwrap_or_default();
    }
    let domain = |(column, position): &(Column, usize)| {
        let field = table.schema().fields().get(*position)?;
        let distinct =
            table.view().distinct_values(field.id).ok().flatten().map_or(rows, |count| count as f64);
        let mut stats = ColumnStats::empty();
        for entry in files.iter().step_by(1 + files.len() / SAMPLED_FILES).filter(|_| tested.contains(column))
        {
            stats.merge(&entry.file.column_stats(field.id).unwrap_or_default());
        }
        let bounds = stats.lower.as_ref().and_then(number).zip(stats.upper.as_ref().and_then(number));
        Some((column.clone(), Domain { table_rows: rows, bounds, ..Domain::unique(distinct.min(rows)) }))
    };
    scan.columns.iter().filter_map(domain).collect()
}

fn of_join(plan: &Plan, join: &Join, left: &Estimate, right: &Estimate) -> Estimate {
    let tests = join.test.iter().flat_map(Expr::conjuncts);
    let (keys, others) = plan.join_keys(join.conditions.iter().chain(tests));
    let domains: Vec<_> =
        keys.iter().map(|key| [left.domain(&key.sides[0]), right.domain(&key.sides[1])]).collect();
    let pairs =
        left.rows * right.rows / combinations(&domains) * if others.is_empty() { 1.0 } else { UNKNOWN_SHARE };
    let both = |rows: f64| {
        let mut estimate = left.with_rows(rows.min(f64::MAX));
        estimate.columns.extend(right.columns.clone());
        estimate
    };
    let matched_share = (pairs / left.rows).min(1.0);
    match join.kind {
        JoinKind::Inner => {
            let mut estimate = both(pairs);
            for (key, [a, b]) in keys.iter().zip(&domains) {
                for column in key.sides.iter().filter_map(Expr::as_column) {
                    estimate
                        .columns
                        .entry(column.clone())
                        .and_modify(|own| own.remaining = a.remaining.min(b.remaining));
                }
            }
            estimate
        }
        JoinKind::Left => both(pairs.max(left.rows)),
        JoinKind::Full => both(pairs.max(left.rows).max(right.rows)),
        JoinKind::Semi => left.with_rows(left.rows * matched_share),
        JoinKind::Anti => left.with_rows(left.rows * (1.0 - matched_share / 2.0)),
        JoinKind::Mark(_) => left.clone(),
    }
}

/// The number of different values of a join's keys, each given by its domain on the two sides.
/// Keys that all come from the same two tables are taken for a foreign key of several columns.
pub(crate) fn combinations(keys: &[[Domain; 2]]) -> f64 {
    let distinct = || {
        keys.iter().map(|[a, b]| {
            let least = a.distinct.min(b.distinct);
            a.spread(least).max(b.spread(least))
        })
    };
    match keys.first() {
        Some([a, b])
            if keys.iter().all(|[c, d]| (a.table_rows, b.table_rows) == (c.table_rows, d.table_rows)) =>
        {
            distinct().product::<f64>().min(distinct().fold(a.table_rows.min(b.table_rows), f64::max))
        }
        _ => distinct().product(),
    }
}
