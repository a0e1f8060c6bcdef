//! A tree of scans, filters, projections and inner joins, as a product of leaves, conditions and columns.

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, DFSchema, JoinType, NullEquality};
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

/// The nodes that are taken whole. Equal ones have one number, in the view and in the query.
#[derive(Default)]
pub(super) struct Leaves(pub Vec<LogicalPlan>);

/// Its expressions read columns that are named for their leaves, and have no qualifier.
#[derive(Default)]
pub(super) struct Block {
    /// In order of their numbers.
    pub leaves: Vec<usize>,
    pub conditions: Vec<Expr>,
    pub columns: Vec<Expr>,
}

/// A column of the `copy`-th use of a leaf.
pub(super) fn leaf_column(leaf: usize, copy: usize, column: usize) -> Expr {
    Expr::Column(Column::new_unqualified(format!("{leaf}.{copy}.{column}")))
}

/// `expression`, which reads `schema`, in terms of what its `columns` are.
pub(super) fn over(expression: &Expr, schema: &DFSchema, columns: &[Expr]) -> Option<Expr> {
    let replace = |part: Expr| {
        Ok(Transformed::yes(match part {
            Expr::Column(column) => columns[schema.index_of_column(&column)?].clone(),
            Expr::Alias(alias) => *alias.expr,
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                if right.try_as_col().zip(left.try_as_col()).is_some_and(|(b, a)| b < a) =>
            {
                (*right).eq(*left)
            }
            other => other,
        }))
    };
    is_plain(expression)
        .then(|| expression.clone().transform_up(replace).ok())
        .flatten()
        .map(|replaced| replaced.data)
}

/// Whether it may be copied and moved.
fn is_plain(expression: &Expr) -> bool {
    let is_bound = |part: &Expr| {
        Ok(matches!(
            part,
            Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::GroupingSet(_)
                | Expr::Lambda(_)
        ))
    };
    !expression.is_volatile() && matches!(expression.exists(is_bound), Ok(false))
}

/// `expression` in terms of a view's columns, of which `known` says what they hold.
pub(super) fn express(expression: &Expr, known: &[(Expr, Expr)]) -> Option<Expr> {
    let replace = |part: Expr| {
        Ok(match known.iter().find(|(held, _)| *held == part && held.any_column_refs()) {
            Some((_, column)) => Transformed::new(column.clone(), true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    };
    let expressed = expression.clone().transform_down(replace).ok()?.data;
    expressed.column_refs().iter().all(|column| column.relation.is_some()).then_some(expressed.clone())
}

impl Block {
    /// With `ignores_order`, it looks through ORDER BY.
    pub fn of(plan: &LogicalPlan, leaves: &mut Leaves, ignores_order: bool) -> Option<Self> {
        let mut block = Self::default();
        block.columns = block.add(plan, leaves, ignores_order)?;
        block.leaves.sort_unstable();
        Some(block)
    }

    /// Returns the columns of `plan`.
    fn add(&mut self, plan: &LogicalPlan, leaves: &mut Leaves, ignores_order: bool) -> Option<Vec<Expr>> {
        let is_open = plan.expressions().iter().all(is_plain);
        let mut add = |input: &LogicalPlan| self.add(input, leaves, ignores_order);
        let (columns, conditions) = match plan {
            LogicalPlan::SubqueryAlias(node) => return add(&node.input),
            LogicalPlan::Sort(node) if ignores_order && node.fetch.is_none() => return add(&node.input),
            LogicalPlan::Projection(node) if is_open => {
                let columns = add(&node.input)?;
                return node
                    .expr
                    .iter()
                    .map(|expression| over(expression, node.input.schema(), &columns))
                    .collect();
            }
            LogicalPlan::Filter(node) if is_open => (add(&node.input)?, vec![node.predicate.clone()]),
            LogicalPlan::Join(node)
                if is_open
                    && node.join_type == JoinType::Inner
                    && node.null_equality == NullEquality::NullEqualsNothing =>
            {
                let equalities = node.on.iter().map(|(a, b)| a.clone().eq(b.clone()));
                (
                    [add(&node.left)?, add(&node.right)?].concat(),
                    equalities.chain(node.filter.clone()).collect(),
                )
            }
            _ => {
                let leaf = leaves.0.iter().position(|other| other == plan).unwrap_or(leaves.0.len());
                leaves.0.extend((leaf == leaves.0.len()).then(|| plan.clone()));
                let copy = self.leaves.iter().filter(|other| **other == leaf).count();
                self.leaves.push(leaf);
                return Some(
                    (0..plan.schema().fields().len()).map(|column| leaf_column(leaf, copy, column)).collect(),
                );
            }
        };
        for condition in conditions {
            self.conditions.extend(split_conjunction_owned(over(&condition, plan.schema(), &columns)?));
        }
        Some(columns)
    }
}
