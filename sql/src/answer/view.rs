//! One materialized view, and the nodes of a query whose rows follow from its own.

use std::sync::Arc;

use datafusion_common::TableReference;
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Aggregate, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SortExpr};
use lakebed_table::Table;

use super::block::{Block, Leaves, express, leaf_column, over};
use super::implication::implies;
use super::rollup::Rollup;
use crate::bind::Scope;
use crate::functions::cast;
use crate::sources::{Relation, Source};

/// What some columns of the view hold, and those columns.
pub(super) type Known = Vec<(Expr, Expr)>;

pub(super) struct View {
    scan: LogicalPlan,
    leaves: Leaves,
    block: Block,
    known: Known,
    /// The order of a view that ends in ORDER BY and LIMIT.
    order: Vec<SortExpr>,
    groups: Option<Groups>,
}

/// A view that has every group of an aggregate.
struct Groups {
    input: Block,
    keys: Vec<Expr>,
    known_keys: Known,
    known_aggregates: Known,
}

fn keys_and_aggregates(node: &Aggregate, input: &Block) -> Option<[Vec<Expr>; 2]> {
    let all = |expressions: &[Expr]| {
        expressions
            .iter()
            .map(|expression| over(expression, node.input.schema(), &input.columns))
            .collect::<Option<_>>()
    };
    Some([all(&node.group_expr)?, all(&node.aggr_expr)?])
}

impl View {
    /// None if its rows are not just its query's: it converts them, or forgets their order.
    pub fn new(scope: &Scope, table: &Table) -> Option<Self> {
        let (own, plan) = crate::derived::bind(scope, table.object()).ok()?;
        let (plan, mut leaves) = (own.fold(plan).ok()?, Leaves::default());
        let block = Block::of(&plan, &mut leaves, true)?;
        let relation = Relation::Table { table: Box::new(table.clone()), buckets: None, target: None };
        let (name, columns) = (TableReference::bare(relation.identity(scope, "")), relation.columns(scope));
        let scan = LogicalPlanBuilder::scan(name, Arc::new(Source::new(relation, columns)), None)
            .ok()?
            .build()
            .ok()?;
        let mut known = Known::new();
        for (position, (field, given)) in
            table.schema().fields().iter().zip(plan.schema().fields()).enumerate()
        {
            let is_exact = lakebed_format::Field::of_query("", given.data_type()).ok()?.data_type.to_string()
                == field.data_type.to_string();
            let mut column = Expr::Column(scan.schema().columns().swap_remove(position));
            if scan.schema().field(position).data_type() != given.data_type() {
                column = cast::call(column, given.data_type().clone(), false);
            }
            known.extend(is_exact.then(|| (block.columns[position].clone(), column)));
        }
        let (mut order, mut groups) = (Vec::new(), None);
        for &leaf in &block.leaves {
            let node = leaves.0[leaf].clone();
            let columns: Vec<Expr> =
                (0..node.schema().fields().len()).map(|column| leaf_column(leaf, 0, column)).collect();
            match &node {
                LogicalPlan::Limit(limit) if let LogicalPlan::Sort(sort) = &*limit.input => {
                    let key = |key: &SortExpr| {
                        Some(key.with_expr(express(&over(&key.expr, node.schema(), &columns)?, &known)?))
                    };
                    order = sort.expr.iter().map(key).collect::<Option<_>>()?;
                }
                LogicalPlan::Limit(_) | LogicalPlan::Sort(_) | LogicalPlan::Distinct(Distinct::On(_)) => {
                    return None;
                }
                LogicalPlan::Aggregate(aggregate)
                    if block.leaves.len() == 1 && block.conditions.is_empty() =>
                {
                    groups = Groups::new(aggregate, &mut leaves, &columns, &known);
                }
                _ => {}
            }
        }
        Some(Self { scan, leaves, block, known, order, groups })
    }

    /// A plan on the view with the rows and the columns of `node`.
    pub fn answer(&mut self, node: &LogicalPlan) -> Option<LogicalPlan> {
        let (rows, columns) = self.by_rows(node).or_else(|| self.by_aggregate(node))?;
        let named = columns.into_iter().zip(node.schema().iter()).map(|(value, (qualifier, field))| {
            let is_typed =
                value.get_type(rows.schema()).is_ok_and(|data_type| &data_type == field.data_type());
            let value = if is_typed { value } else { cast::call(value, field.data_type().clone(), false) };
            value.alias_qualified(qualifier.cloned(), field.name())
        });
        let named: Vec<Expr> = named.collect();
        rows.project(named).ok()?.build().ok()
    }

    /// The view's rows that meet the conditions of `wanted`, if it has them all.
    fn filtered(&self, own: &Block, wanted: &Block, known: &Known) -> Option<LogicalPlanBuilder> {
        let is_met = |condition: &Expr| wanted.conditions.iter().any(|given| implies(given, condition));
        if own.leaves != wanted.leaves || !own.conditions.iter().all(is_met) {
            return None;
        }
        let further = wanted
            .conditions
            .iter()
            .filter(|condition| !own.conditions.iter().any(|own| implies(own, condition)));
        let further = further.map(|condition| express(condition, known)).collect::<Option<Vec<_>>>()?;
        conjunction(further)
            .into_iter()
            .try_fold(LogicalPlanBuilder::from(self.scan.clone()), LogicalPlanBuilder::filter)
            .ok()
    }

    fn by_rows(&mut self, node: &LogicalPlan) -> Option<(LogicalPlanBuilder, Vec<Expr>)> {
        let wanted = Block::of(node, &mut self.leaves, false)?;
        let rows = self.filtered(&self.block, &wanted, &self.known)?;
        let rows = if self.order.is_empty() { rows } else { rows.sort(self.order.clone()).ok()? };
        Some((rows, wanted.columns.iter().map(|column| express(column, &self.known)).collect::<Option<_>>()?))
    }

    fn by_aggregate(&mut self, node: &LogicalPlan) -> Option<(LogicalPlanBuilder, Vec<Expr>)> {
        let LogicalPlan::Aggregate(node) = node else { return None };
        let wanted = Block::of(&node.input, &mut self.leaves, false)?;
        let [keys, aggregates] = keys_and_aggregates(node, &wanted)?;
        let all = |expressions: &[Expr], known: &Known| {
            expressions.iter().map(|expression| express(expression, known)).collect::<Option<Vec<_>>>()
        };
        if let Some(rows) = self.filtered(&self.block, &wanted, &self.known).filter(|_| self.order.is_empty())
        {
            let mut rollup = Rollup::default();
            let results = all(&aggregates, &self.known)?.into_iter().map(|call| rollup.add(call)).collect();
            return rollup.finish(rows, all(&keys, &self.known)?, results);
        }
        let Groups { input, keys: own_keys, known_keys, known_aggregates } = self.groups.as_ref()?;
        let rows = self.filtered(input, &wanted, known_keys)?;
        // Without keys, the view has a row even where its input has none.
        if own_keys.is_empty() && (!keys.is_empty() || *rows.plan() != self.scan) {
            return None;
        }
        let held = |call: &Expr| {
            known_aggregates.iter().find(|(held, _)| held == call).map(|(_, column)| column.clone())
        };
        if own_keys.iter().all(|key| keys.contains(key))
            && let Some(results) = aggregates.iter().map(held).collect::<Option<Vec<_>>>()
        {
            return Some((rows, [all(&keys, known_keys)?, results].concat()));
        }
        let mut rollup = Rollup::default();
        let result = |(call, written): (&Expr, &Expr)| {
            rollup.coarser(call, written, node.input.schema(), rows.schema(), known_keys, known_aggregates)
        };
        let results = aggregates.iter().zip(&node.aggr_expr).map(result).collect::<Option<_>>()?;
        rollup.finish(rows, all(&keys, known_keys)?, results)
    }
}

impl Groups {
    fn new(node: &Aggregate, leaves: &mut Leaves, columns: &[Expr], known: &Known) -> Option<Self> {
        let input = Block::of(&node.input, leaves, false)?;
        let [keys, aggregates] = keys_and_aggregates(node, &input)?;
        let held = |values: &[Expr], columns: &[Expr]| {
            values
                .iter()
                .zip(columns)
                .filter_map(|(value, column)| Some((value.clone(), express(column, known)?)))
                .collect()
        };
        Some(Self {
            known_keys: held(&keys, columns),
            known_aggregates: held(&aggregates, &columns[keys.len()..]),
            keys,
            input,
        })
    }
}
