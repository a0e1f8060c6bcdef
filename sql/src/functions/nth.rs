//! The n-th value of a group, taken from the array of all. DataFusion's aggregate for that expects sorted rows.

use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawAggregateExpr, RawFieldAccessExpr};
use datafusion_expr::{Expr, GetFieldAccess};
use datafusion_functions_aggregate::array_agg::array_agg_udaf;
use datafusion_functions_nested::expr_fn::array_element;

#[derive(Debug)]
pub(super) struct NthPlanner;

impl ExprPlanner for NthPlanner {
    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(match (&access.expr, &access.field_access) {
            (Expr::AggregateFunction(call), GetFieldAccess::ListIndex { key })
                if call.func.name() == "array_agg" =>
            {
                PlannerResult::Planned(array_element(access.expr, (**key).clone()))
            }
            _ => PlannerResult::Original(access),
        })
    }

    fn plan_aggregate(&self, call: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        if call.func.name() != "nth_value" {
            return Ok(PlannerResult::Original(call));
        }
        let RawAggregateExpr { args, distinct, filter, order_by, null_treatment, .. } = call;
        let Ok([value, place]) = <[Expr; 2]>::try_from(args) else {
            return plan_err!("nth_value takes a value and its place");
        };
        let all = AggregateFunction::new_udf(
            array_agg_udaf(),
            vec![value],
            distinct,
            filter,
            order_by,
            null_treatment,
        );
        Ok(PlannerResult::Planned(array_element(Expr::AggregateFunction(all), place)))
    }
}
