//! Mends what DataFusion's plans would get wrong or refuse.

use std::sync::Arc;

use datafusion_common::tree_node::Transformed;
use datafusion_common::{Column, JoinType, NullEquality, Result};
use datafusion_expr::expr::WindowFunction;
use datafusion_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Subquery, lit};

use crate::functions::{FUNCTIONS, single_value};
use crate::tree::rewrite_parts;

pub(super) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite_node = |plan: LogicalPlan| match plan {
        // Before subqueries become joins, only INTERSECT and EXCEPT make these.
        LogicalPlan::Join(join)
            if join.null_equality == NullEquality::NullEqualsNull
                && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) =>
        {
            set_operation(join).map(Transformed::yes)
        }
        LogicalPlan::Join(ref join) if let Some(unnested) = super::lateral::unnest_in_place(join)? => {
            Ok(Transformed::yes(unnested))
        }
        other => rewrite_parts(other, aggregate_subquery),
    };
    Ok(plan.transform_up_with_subqueries(rewrite_node)?.data)
}

/// INTERSECT ALL and EXCEPT ALL count duplicates: the n-th copy of a row matches only the n-th.
fn set_operation(mut join: Join) -> Result<LogicalPlan> {
    if matches!(*join.left, LogicalPlan::Distinct(_)) {
        return Ok(LogicalPlan::Join(join));
    }
    let columns = join.left.schema().columns().into_iter().map(Expr::Column);
    let numbered = |side: &Arc<LogicalPlan>, name: &str| {
        let mut number = WindowFunction::new(FUNCTIONS.window["row_number"].clone(), Vec::new());
        number.params.partition_by = side.schema().columns().into_iter().map(Expr::Column).collect();
        LogicalPlanBuilder::from(side.clone()).window([Expr::from(number).alias(name)])?.build().map(Arc::new)
    };
    let [left, right] = ["__left_copy", "__right_copy"];
    join.on.push((Expr::Column(Column::new_unqualified(left)), Expr::Column(Column::new_unqualified(right))));
    let join = Join::try_new(
        numbered(&join.left, left)?,
        numbered(&join.right, right)?,
        join.on,
        None,
        join.join_type,
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    LogicalPlanBuilder::from(LogicalPlan::Join(join)).project(columns)?.build()
}

/// The optimizer turns a correlated scalar subquery into a join only if it is aggregated, so one
/// that is not gets an aggregate that checks for a single row.
fn aggregate_subquery(expression: Expr) -> Result<Transformed<Expr>> {
    match expression {
        Expr::ScalarSubquery(inner)
            if !inner.outer_ref_columns.is_empty()
                && inner.subquery.schema().fields().len() == 1
                && inner.subquery.max_rows().is_none_or(|rows| rows > 1) =>
        {
            let value = Expr::Column(inner.subquery.schema().columns().remove(0));
            let aggregated = |function: &str, argument: Expr| {
                let plan = LogicalPlanBuilder::from(inner.subquery.clone())
                    .aggregate(Vec::<Expr>::new(), [FUNCTIONS.aggregate[function].call(vec![argument])])?;
                Ok::<_, datafusion_common::DataFusionError>(Expr::ScalarSubquery(Subquery {
                    subquery: Arc::new(plan.build()?),
                    ..inner.clone()
                }))
            };
            // The check stays outside, where only the rows that need the value reach it.
            Ok(Transformed::yes(single_value::call(vec![
                aggregated("min", value)?,
                aggregated("count", lit(1i64))?,
            ])))
        }
        other => Ok(Transformed::no(other)),
    }
}
