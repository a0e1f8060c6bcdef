//! From an optimized logical plan to the executor's operators.

mod aggregate;
mod apply;
mod buckets;
mod expand;
mod expression;
mod foreign;
mod foreign_window;
mod join;
mod pruning;
mod reads;
mod scan;
mod shift;
mod subplan;
mod window;

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DFSchema};
use datafusion_expr::{Expr, FetchType, LogicalPlan, SkipType, Sort, Values};
use lakebed_format::convert::{convert, value_text};
use lakebed_format::sort::SortKey;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Batch, Plan};

pub(crate) use expression::cast_if_needed;
pub(crate) use join::shape_of;
pub(crate) use scan::exact_predicate;

use crate::bind::Scope;
use crate::error::IntoOurs;

pub(crate) struct Lowering<'a> {
    scope: &'a Scope,
    subplans: subplan::Subplans,
    /// The inputs of the one node that is being lowered, where the caller has them.
    given: Vec<(&'a LogicalPlan, Plan)>,
    /// Whether the rows of a join's input are held for the commit.
    holds_rows: Cell<bool>,
}

pub(crate) fn types_of(schema: &DFSchema) -> Vec<DataType> {
    schema.fields().iter().map(|field| field.data_type().clone()).collect()
}

/// Expressions as EXPLAIN shows them.
fn listed<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> String {
    let spell_out = |part: Expr| {
        Ok(match part {
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            Expr::Literal(value, _) => {
                let text =
                    if value.is_null() { "NULL".to_owned() } else { value_text(&value.to_array()?, 0) };
                Transformed::yes(Expr::Column(Column::new_unqualified(text)))
            }
            Expr::Column(column) => Transformed::yes(Expr::Column(Column::new_unqualified(column.name))),
            other => Transformed::no(other),
        })
    };
    let text = |expression: &Expr| {
        expression
            .clone()
            .transform_up(spell_out)
            .map(|shown| shown.data.schema_name().to_string())
            .unwrap_or_default()
    };
    expressions.into_iter().map(text).collect::<Vec<_>>().join(", ").replace(crate::bind::REPEAT_MARK, "#")
}

/// Projects, unless that would change nothing.
fn project(input: Plan, expressions: Vec<query::Expr>, detail: impl FnOnce() -> String) -> Plan {
    let is_kept = |(position, expression): (usize, &query::Expr)| matches!(expression, query::Expr::Column(column) if *column == position);
    if expressions.len() == input.types().len() && expressions.iter().enumerate().all(is_kept) {
        input
    } else {
        input.project(expressions).described(detail())
    }
}

/// Makes the columns of `plan` exactly of `types`, from which they may differ in nested names.
pub(crate) fn with_types(plan: Plan, types: &[DataType]) -> Plan {
    let column = |(position, (from, to)): (usize, (&DataType, &DataType))| {
        expression::cast_if_needed(query::Expr::Column(position), from, to)
    };
    let columns = plan.types().iter().zip(types).enumerate().map(column).collect();
    project(plan, columns, String::new)
}

impl<'a> Lowering<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope, subplans: Default::default(), given: Vec::new(), holds_rows: Cell::new(false) }
    }

    pub fn query(scope: &'a Scope, root: &LogicalPlan) -> Result<Plan> {
        Self { subplans: subplan::Subplans::of(root), ..Self::new(scope) }.plan(root)
    }

    /// One node without subqueries, over other rows than its inputs'.
    pub fn over(scope: &'a Scope, node: &'a LogicalPlan, inputs: Vec<Plan>) -> Result<Plan> {
        let lowering = Self { given: node.inputs().into_iter().zip(inputs).collect(), ..Self::new(scope) };
        Ok(with_types(lowering.node(node, None)?, &types_of(node.schema())))
    }

    fn plan(&self, logical: &LogicalPlan) -> Result<Plan> {
        self.read_by(logical, None)
    }

    /// `reader` is the projection that takes the rows, if one does.
    fn read_by(&self, logical: &LogicalPlan, reader: Option<&[Expr]>) -> Result<Plan> {
        if let Some((_, plan)) = self.given.iter().find(|(input, _)| std::ptr::eq(*input, logical)) {
            return Ok(plan.clone());
        }
        if self.subplans.is_repeated(logical) { self.shared(logical) } else { self.unshared(logical, reader) }
    }

    fn unshared(&self, logical: &LogicalPlan, reader: Option<&[Expr]>) -> Result<Plan> {
        let outer_scalars = self.subplans.scalars.take();
        let mut plan = with_types(self.node(logical, reader)?, &types_of(logical.schema()));
        // With fewer buckets than workers, some workers would be idle.
        if matches!(logical, LogicalPlan::Join(_) | LogicalPlan::Aggregate(_))
            && !self.holds_rows.get()
            && let Some(buckets) = buckets::Bucketing::of(logical, &|plan| self.subplans.is_repeated(plan))
            && buckets.count as usize >= 2 * self.scope.context.threads()
        {
            plan = plan.by_bucket(buckets.count).described(format!("{} buckets", buckets.count));
        }
        let scalars = self.subplans.scalars.replace(outer_scalars);
        Ok(if scalars.is_empty() { plan } else { plan.with_scalars(scalars) })
    }

    fn node(&self, logical: &LogicalPlan, reader: Option<&[Expr]>) -> Result<Plan> {
        Ok(match logical {
            LogicalPlan::TableScan(scan) => self.scan(scan)?,
            LogicalPlan::SubqueryAlias(alias) => self.plan(&alias.input)?,
            LogicalPlan::Projection(node) => project(
                self.read_by(&node.input, Some(&node.expr))?,
                self.expressions(&node.expr, node.input.schema())?,
                || listed(&node.expr),
            ),
            LogicalPlan::Filter(node) => {
                let input = self.plan(&node.input)?;
                let plan = input.filter(self.expression(&node.predicate, node.input.schema())?);
                self.note_filter(logical, &plan);
                plan.described(listed([&node.predicate]))
            }
            LogicalPlan::Aggregate(node) => self.aggregate(node)?,
            LogicalPlan::Sort(node) => self.sort(node)?,
            LogicalPlan::Limit(node) => match (node.get_skip_type().ours()?, node.get_fetch_type().ours()?) {
                (SkipType::Literal(skip), FetchType::Literal(take)) => {
                    self.plan(&node.input)?.limit(skip, take.unwrap_or(usize::MAX))
                }
                _ => return Err(Error::unsupported("a LIMIT or OFFSET that is no constant")),
            },
            LogicalPlan::Union(node) => {
                let mut inputs = node
                    .inputs
                    .iter()
                    .map(|input| Ok(with_types(self.plan(input)?, &types_of(&node.schema))))
                    .collect::<Result<Vec<_>>>()?;
                inputs.remove(0).union(inputs)
            }
            LogicalPlan::Values(node) => self.values(node)?,
            LogicalPlan::EmptyRelation(node) => {
                let rows = usize::from(node.produce_one_row);
                rows_plan(
                    types_of(&node.schema)
                        .iter()
                        .map(|data_type| arrow::array::new_null_array(data_type, rows))
                        .collect(),
                    rows,
                )?
            }
            LogicalPlan::Join(node) => self.join(node, reader)?,
            LogicalPlan::Window(node) => self.window(node)?,
            LogicalPlan::Unnest(node) => self.unnest(node)?,
            LogicalPlan::RecursiveQuery(node) => self.recursion(node)?,
            LogicalPlan::MaterializedCte(node) => self.materialized(node)?,
            LogicalPlan::Subquery(node) if node.outer_ref_columns.is_empty() => self.plan(&node.subquery)?,
            LogicalPlan::Subquery(_) => return Err(Error::unsupported("a LATERAL subquery of this form")),
            LogicalPlan::AsOfJoin(_) => return Err(Error::unsupported("ASOF JOIN")),
            other => return Err(Error::unsupported(other.display())),
        })
    }

    fn sort(&self, node: &Sort) -> Result<Plan> {
        let input = self.plan(&node.input)?;
        let width = input.types().len();
        let mut columns: Vec<query::Expr> = (0..width).map(query::Expr::Column).collect();
        let mut keys = Vec::new();
        for key in &node.expr {
            let column = match self.expression(&key.expr, node.input.schema())? {
                query::Expr::Column(column) => column,
                computed => {
                    columns.push(computed);
                    columns.len() - 1
                }
            };
            keys.push(SortKey {
                column,
                options: SortOptions { descending: !key.asc, nulls_first: key.nulls_first },
            });
        }
        let detail = node
            .expr
            .iter()
            .map(|key| format!("{}{}", listed([&key.expr]), if key.asc { "" } else { " DESC" }))
            .collect::<Vec<_>>()
            .join(", ");
        let sorted = project(input, columns, String::new).sort(keys, node.fetch).described(detail);
        Ok(project(sorted, (0..width).map(query::Expr::Column).collect(), String::new))
    }

    fn values(&self, node: &Values) -> Result<Plan> {
        let one_row = Batch { columns: Vec::new(), rows: 1 };
        let column = |(position, data_type): (usize, DataType)| {
            let cell = |row: &Vec<Expr>| {
                convert(
                    &self.expression(&row[position], &DFSchema::empty())?.evaluate(&one_row)?.array()?,
                    &data_type,
                )
            };
            let cells = node.values.iter().map(cell).collect::<Result<Vec<_>>>()?;
            Ok(arrow::compute::concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        };
        rows_plan(
            types_of(&node.schema).into_iter().enumerate().map(column).collect::<Result<_>>()?,
            node.values.len(),
        )
    }
}

fn rows_plan(columns: Vec<arrow::array::ArrayRef>, rows: usize) -> Result<Plan> {
    batch_of(columns, rows).map(Plan::values)
}

/// A batch whose columns are named by their positions.
fn batch_of(columns: Vec<arrow::array::ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields: Vec<Field> = columns
        .iter()
        .enumerate()
        .map(|(position, column)| Field::new(position.to_string(), column.data_type().clone(), true))
        .collect();
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}
