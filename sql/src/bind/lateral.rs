//! `FROM t, UNNEST(t.list)`. The planner makes a join with a subquery over one empty row, which it
//! cannot decorrelate. Here the left side takes the place of that row.

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{JoinType, NullHandling, Result};
use datafusion_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, lit};

/// The plan of `join` without a join, if its right side is an UNNEST of its left side's columns.
pub(super) fn unnest_in_place(join: &Join) -> Result<Option<LogicalPlan>> {
    let is_outer =
        join.join_type == JoinType::Left && join.filter.as_ref().is_none_or(|filter| *filter == lit(true));
    let has = |test: fn(&LogicalPlan) -> bool| join.right.exists(|node| Ok(test(node)));
    let is_lateral_unnest = has(|node| matches!(node, LogicalPlan::Unnest(_)))?
        && has(|node| matches!(node, LogicalPlan::Subquery(_)))?;
    if !is_lateral_unnest || !join.on.is_empty() || !(is_outer || join.join_type == JoinType::Inner) {
        return Ok(None);
    }
    let Some(plan) = graft(&join.right, &join.left, is_outer)? else { return Ok(None) };
    join.filter.iter().try_fold(plan, |plan, filter| plan.filter(filter.clone()))?.build().map(Some)
}

/// The columns of `left`, then those of `right` computed for each of its rows.
fn graft(right: &LogicalPlan, left: &LogicalPlan, is_outer: bool) -> Result<Option<LogicalPlanBuilder>> {
    let input = match (right, &right.inputs()[..]) {
        (LogicalPlan::EmptyRelation(row), _) if row.produce_one_row => return Ok(Some(left.clone().into())),
        (_, [input]) => graft(input, left, is_outer)?,
        _ => None,
    };
    let Some(input) = input else { return Ok(None) };
    let kept = left.schema().columns().into_iter().map(Expr::Column);
    let bind = |part: Expr| match part {
        Expr::OuterReferenceColumn(_, column) if left.schema().has_column(&column) => {
            Ok(Transformed::yes(Expr::Column(column)))
        }
        other => Ok(Transformed::no(other)),
    };
    let named = |expressions: Vec<Expr>| {
        let name = |(expression, column): (Expr, datafusion_common::Column)| {
            expression.unalias().alias_qualified(column.relation, column.name)
        };
        kept.chain(expressions.into_iter().zip(right.schema().columns()).map(name))
    };
    Ok(Some(match right {
        LogicalPlan::Subquery(_) => input,
        LogicalPlan::Projection(node) => input.project(named(
            node.expr
                .iter()
                .map(|expression| Ok(expression.clone().transform_up(bind)?.data))
                .collect::<Result<_>>()?,
        ))?,
        LogicalPlan::SubqueryAlias(node) => {
            input.project(named(node.input.schema().columns().into_iter().map(Expr::Column).collect()))?
        }
        LogicalPlan::Unnest(node) => {
            let mut options = node.options.clone();
            options.null_handling =
                if is_outer { NullHandling::PreserveAndExpandEmpty } else { options.null_handling };
            input.unnest_columns_with_options(node.exec_columns.clone(), options)?
        }
        _ => return Ok(None),
    }))
}
