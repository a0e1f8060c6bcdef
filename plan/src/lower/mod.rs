//! From a logical plan to the executor's operators. Each gives its columns in the order of the logical operator's.

mod aggregate;
mod buckets;
mod expression;
mod extremes;
mod growth;
mod invariants;
mod join;
mod join_indexes;
mod limits;
mod nested;
mod pruning;
mod reads;
mod scan;
mod window;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};
use lakebed_format::sort::SortKey;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Context, Plan as Physical, Scalar, WorkTable};
use lakebed_table::Snapshot;

use crate::cost::Estimator;
use crate::logical::{
    self, Column, Definition, DefinitionId, Expr, Fingerprint, Fingerprints, Operator, Plan, Query, listed,
};

pub use expression::{Layout, cast_if_needed, evaluate};
pub use join::JoinShape;
pub use pruning::exact_predicate;
pub use scan::filtered_scan;

/// Lowers the plans of one query.
pub struct Lowering<'a> {
    context: &'a Context,
    /// The lake as the statement sees it. A transaction's snapshot is told what is read.
    snapshot: &'a Snapshot,
    estimator: Estimator<'a>,
    definitions: HashMap<DefinitionId, (&'a Plan, Physical)>,
    scalars: HashMap<DefinitionId, Arc<Scalar>>,
    work_tables: RefCell<HashMap<DefinitionId, WorkTable>>,
    /// The fingerprints of the nodes that occur more than once, by their addresses.
    repeated: HashMap<usize, Fingerprint>,
    shared: RefCell<HashMap<Fingerprint, Physical>>,
    /// Whether the rows of a join's input are held for the commit.
    holds_rows: Cell<bool>,
    /// The states of other systems that its scans share.
    snapshots: lakebed_connect::Snapshots,
}

/// The types of `columns`.
pub fn types_of(columns: &[Column]) -> Vec<DataType> {
    columns.iter().map(|column| column.data_type().clone()).collect()
}

fn first_columns(count: usize) -> impl Iterator<Item = query::Expr> {
    (0..count).map(query::Expr::Column)
}

/// Projects, unless that would change nothing.
fn project(input: Physical, expressions: Vec<query::Expr>, detail: impl FnOnce() -> String) -> Physical {
    let is_kept = |(position, expression): (usize, &query::Expr)| matches!(expression, query::Expr::Column(column) if *column == position);
    if expressions.len() == input.types().len() && expressions.iter().enumerate().all(is_kept) {
        input
    } else {
        input.project(expressions).described(detail())
    }
}

/// Makes the columns of `plan` exactly of `types`, from which they may differ in zones and nested names.
pub fn with_types(plan: Physical, types: &[DataType]) -> Physical {
    let column = |(position, (from, to))| cast_if_needed(query::Expr::Column(position), from, to);
    let columns = plan.types().iter().zip(types).enumerate().map(column).collect();
    project(plan, columns, String::new)
}

/// `wanted` of the rows of `input`, whose columns are `columns`.
fn select<'c>(
    input: Physical,
    columns: &[Column],
    wanted: impl IntoIterator<Item = &'c Column>,
) -> Result<Physical> {
    let layout = Layout::of(columns);
    let kept = wanted.into_iter().map(|column| layout.position(column).map(query::Expr::Column));
    Ok(project(input, kept.collect::<Result<_>>()?, String::new))
}

/// A batch whose columns are named by their positions.
pub(crate) fn batch_of(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let field = |(position, column): (usize, &ArrayRef)| {
        Field::new(position.to_string(), column.data_type().clone(), true)
    };
    let schema = Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>());
    Ok(RecordBatch::try_new_with_options(
        Arc::new(schema),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// The nodes that occur more than once in `query`, and whose rows are likely cheaper to hold than to make again.
fn repeated_nodes(query: &Query) -> HashMap<usize, Fingerprint> {
    let is_costly = |plan: &Plan| {
        let is_work = matches!(
            plan.operator(),
            Operator::Aggregate(_) | Operator::Join(_) | Operator::Window(_) | Operator::Recursion { .. }
        );
        is_work && plan.is_closed() && !plan.is_volatile()
    };
    let mut fingerprints = Fingerprints::new(&query.definitions);
    let mut seen = HashSet::new();
    let mut repeated = HashSet::new();
    let mut waiting: Vec<&Plan> = query.plans().collect();
    while let Some(plan) = waiting.pop() {
        // What lies beneath a repeat is not computed again, and so does not count.
        match is_costly(plan).then(|| fingerprints.of(plan)) {
            Some(fingerprint) if !seen.insert(fingerprint) => repeated.extend([fingerprint]),
            _ => waiting.extend(plan.inputs()),
        }
    }
    let costly = query.plans().flat_map(Plan::nodes).filter(|node| is_costly(node));
    costly
        .map(|node| (node.address(), fingerprints.of(node)))
        .filter(|(_, fingerprint)| repeated.contains(fingerprint))
        .collect()
}

impl<'a> Lowering<'a> {
    /// For plans that use no definitions.
    pub fn new(context: &'a Context, snapshot: &'a Snapshot) -> Self {
        Self {
            context,
            snapshot,
            estimator: Estimator::new(&[]),
            definitions: HashMap::new(),
            scalars: HashMap::new(),
            work_tables: RefCell::default(),
            repeated: HashMap::new(),
            shared: RefCell::default(),
            holds_rows: Cell::new(false),
            snapshots: Default::default(),
        }
    }

    /// The operators that give the result of `query`, which has no dependent joins.
    pub fn query(mut self, query: &'a Query) -> Result<Physical> {
        self.estimator = Estimator::new(&query.definitions);
        self.repeated = repeated_nodes(query);
        let mut scalars = Vec::new();
        for Definition { id, label, plan, scalar, .. } in &query.definitions {
            let rows = self.plan(plan)?;
            match scalar {
                Some(value) => {
                    let scalar = Scalar::new(value.data_type().clone());
                    scalars.push((scalar.clone(), select(rows, plan.columns(), [value])?));
                    self.scalars.insert(*id, scalar);
                }
                None => drop(self.definitions.insert(*id, (plan, rows.shared().described(label.clone())))),
            }
        }
        let rows = self.kept(&query.root, &query.outputs)?;
        Ok(if scalars.is_empty() { rows } else { rows.with_scalars(scalars) })
    }

    /// The operators of `plan`.
    pub fn plan(&self, plan: &Plan) -> Result<Physical> {
        let Some(fingerprint) = self.repeated.get(&plan.address()) else {
            return self.unshared(plan, plan.columns());
        };
        if let Some(rows) = self.shared.borrow().get(fingerprint) {
            return Ok(rows.clone());
        }
        let rows = self.unshared(plan, plan.columns())?.shared();
        self.shared.borrow_mut().insert(*fingerprint, rows.clone());
        Ok(rows)
    }

    /// The columns `wanted` of `plan`. A projection or a join then spares itself the others.
    fn kept(&self, plan: &Plan, wanted: &[Column]) -> Result<Physical> {
        match plan.operator() {
            _ if self.repeated.contains_key(&plan.address()) => {
                select(self.plan(plan)?, plan.columns(), wanted)
            }
            Operator::Keep(_) => self.kept(plan.input(), wanted),
            Operator::Compute(values) => {
                self.computed(plan.input(), self.plan(plan.input())?, values, wanted)
            }
            _ => select(self.unshared(plan, wanted)?, plan.columns(), wanted),
        }
    }

    /// Of the columns of `plan`, only those that are `read` need their values.
    fn unshared(&self, plan: &Plan, read: &[Column]) -> Result<Physical> {
        self.context.resources.cancellation.check()?;
        let rows = match plan.operator() {
            Operator::Keep(columns) => self.kept(plan.input(), columns)?,
            Operator::Join(_) => self.join(plan, read)?,
            Operator::Aggregate(aggregate)
                if let Some(row) = extremes::from_statistics(aggregate, plan.input())? =>
            {
                row
            }
            Operator::Limit { skip, take } => self.limit(plan.input(), *skip, *take)?,
            Operator::Filter(conditions)
                if let Operator::Window(window) = plan.input().operator()
                    && !self.repeated.contains_key(&plan.input().address()) =>
            {
                let ranked = plan.input().input();
                let rows =
                    self.window(window, self.plan(ranked)?, &Layout::of(ranked.columns()), conditions)?;
                self.over(plan, vec![rows])?
            }
            Operator::Unnest { lists, keeps_empty } => {
                self.unnest(plan.input(), self.plan(plan.input())?, lists, *keeps_empty, read)?
            }
            Operator::Recursion { id, .. } => {
                self.work_tables.borrow_mut().insert(*id, WorkTable::default());
                self.over(plan, vec![self.plan(plan.input())?, self.plan(&plan.inputs()[1])?])?
            }
            _ => {
                self.over(plan, plan.inputs().iter().map(|input| self.plan(input)).collect::<Result<_>>()?)?
            }
        };
        Ok(self.by_bucket(plan, rows))
    }

    /// The topmost operator of `plan`, over `inputs` in place of its own.
    pub fn over(&self, plan: &Plan, mut inputs: Vec<Physical>) -> Result<Physical> {
        let layout = || Layout::of(plan.input().columns());
        let in_order = |inputs: Vec<Physical>, sources: &[Vec<Column>]| {
            let rows = inputs.into_iter().zip(plan.inputs()).zip(sources);
            rows.map(|((rows, input), source)| select(rows, input.columns(), source))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match plan.operator() {
            Operator::Scan(scan) => self.scan(scan)?,
            Operator::OneRow => Physical::values(batch_of(Vec::new(), 1)?),
            Operator::Empty(columns) => Physical::values(batch_of(
                types_of(columns).iter().map(arrow::array::new_empty_array).collect(),
                0,
            )?),
            Operator::Reference(id, columns) => {
                let (definition, rows) =
                    self.definitions.get(id).ok_or_else(|| Error::internal("a definition is missing"))?;
                select(rows.clone(), definition.columns(), columns.iter().map(|(_, read)| read))?
            }
            Operator::WorkTable(id, columns) => {
                Physical::work_table(&self.work_table(*id)?, types_of(columns))
            }
            Operator::Compute(values) => {
                self.computed(plan.input(), inputs.remove(0), values, plan.columns())?
            }
            Operator::Keep(columns) => select(inputs.remove(0), plan.input().columns(), columns)?,
            Operator::Filter(conditions) => {
                let rows =
                    inputs.remove(0).filter(query::Expr::and(self.expressions(conditions, &layout())?));
                self.note_filter(plan, &rows);
                rows.described(listed(conditions))
            }
            Operator::Join(join) => {
                let sides = [inputs.remove(0), inputs.remove(0)];
                self.join_of(plan, JoinShape::of(&join.kind), sides, self.build_side(plan), None)?
            }
            Operator::Aggregate(aggregate) => self.aggregate(aggregate, inputs.remove(0), &layout())?,
            Operator::Window(window) => self.window(window, inputs.remove(0), &layout(), &[])?,
            Operator::Sort(keys) => self.sort(plan.input(), inputs.remove(0), keys, None)?,
            Operator::Limit { skip, take } => inputs.remove(0).limit(*skip, take.unwrap_or(usize::MAX)),
            Operator::Union { sources, .. } => {
                let mut inputs = in_order(inputs, sources)?;
                inputs.remove(0).union(inputs)
            }
            Operator::Expand { rows, .. } => self.expand(plan, inputs.remove(0), rows)?,
            Operator::Unnest { lists, keeps_empty } => {
                self.unnest(plan.input(), inputs.remove(0), lists, *keeps_empty, plan.columns())?
            }
            Operator::Recursion { id, sources, is_distinct, .. } => {
                let mut inputs = in_order(inputs, sources)?;
                inputs.remove(0).recursion(inputs.remove(0), self.work_table(*id)?, *is_distinct)
            }
        })
    }

    /// The columns of `input` that are not `read` are NULL, which is cheap to repeat.
    fn unnest(
        &self,
        input: &Plan,
        rows: Physical,
        lists: &[(Column, Expr)],
        keeps_empty: bool,
        read: &[Column],
    ) -> Result<Physical> {
        let (width, read) = (input.columns().len(), HashSet::<&Column>::from_iter(read));
        let kept = |column: &Column| {
            if read.contains(column) { column.into() } else { Expr::null(column.data_type()) }
        };
        let values = Vec::from_iter(
            input.columns().iter().map(kept).chain(lists.iter().map(|(_, list)| list.clone())),
        );
        let rows = project(rows, self.expressions(&values, &Layout::of(input.columns()))?, String::new);
        Ok(rows.unnest((width..values.len()).collect(), [keeps_empty; 2]))
    }

    fn work_table(&self, id: DefinitionId) -> Result<WorkTable> {
        self.work_tables.borrow().get(&id).cloned().ok_or_else(|| Error::internal("a work table is missing"))
    }

    /// The columns `wanted`, which are among `values` and the columns of `input`.
    fn computed(
        &self,
        input: &Plan,
        rows: Physical,
        values: &[(Column, Expr)],
        wanted: &[Column],
    ) -> Result<Physical> {
        let layout = Layout::of(input.columns());
        let by_column: HashMap<&Column, &Expr> =
            values.iter().map(|(column, value)| (column, value)).collect();
        // A value that is wanted twice must be computed once, as it may be volatile.
        let mut distinct = wanted.to_vec();
        let mut seen = HashSet::new();
        distinct.retain(|column| seen.insert(column.clone()));
        let lower = |column: &Column| match by_column.get(column) {
            Some(value) => self.expression(value, &layout),
            None => layout.position(column).map(query::Expr::Column),
        };
        let detail = || listed(values.iter().map(|(_, value)| value));
        select(project(rows, distinct.iter().map(lower).collect::<Result<_>>()?, detail), &distinct, wanted)
    }

    fn sort(
        &self,
        input: &Plan,
        rows: Physical,
        keys: &[logical::SortKey],
        limit: Option<usize>,
    ) -> Result<Physical> {
        let layout = Layout::of(input.columns());
        let mut columns = Columns::first(input.columns().len());
        let lower = |key: &logical::SortKey| {
            Ok(SortKey { column: columns.add(self.expression(&key.value, &layout)?), options: key.options })
        };
        let lowered = keys.iter().map(lower).collect::<Result<_>>()?;
        let direction = |key: &logical::SortKey| if key.options.descending { " DESC" } else { "" };
        let detail = listed(keys.iter().map(|key| format!("{}{}", key.value, direction(key))));
        let sorted = project(rows, columns.0, String::new).sort(lowered, limit).described(detail);
        Ok(project(sorted, first_columns(input.columns().len()).collect(), String::new))
    }

    fn expand(&self, plan: &Plan, input: Physical, rows: &[Vec<Expr>]) -> Result<Physical> {
        let is_literal = |value: &Expr| value.as_literal().is_some();
        if matches!(plan.input().operator(), Operator::OneRow) && rows.iter().flatten().all(is_literal) {
            let column = |position: usize| {
                let cells: Vec<_> =
                    rows.iter().filter_map(|row| row[position].as_literal()).map(|cell| &*cell.0).collect();
                Ok(lakebed_format::memory::compact(&arrow::compute::concat(&cells)?))
            };
            let columns = (0..plan.columns().len()).map(column).collect::<Result<_>>()?;
            return batch_of(columns, rows.len()).map(Physical::values);
        }
        let layout = Layout::of(plan.input().columns());
        let width = input.types().len();
        let row =
            |values: &Vec<Expr>| Ok(first_columns(width).chain(self.expressions(values, &layout)?).collect());
        Ok(input.expand(rows.iter().map(row).collect::<Result<_>>()?))
    }
}

/// The columns that an operator needs from a projection beneath it.
struct Columns(Vec<query::Expr>);

impl Columns {
    fn first(count: usize) -> Self {
        Self(first_columns(count).collect())
    }

    /// The position of the column that holds `value`.
    fn add(&mut self, value: query::Expr) -> usize {
        if let query::Expr::Column(column) = value {
            return column;
        }
        self.0.push(value);
        self.0.len() - 1
    }
}
