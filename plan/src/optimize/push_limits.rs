//! Moves a limit beneath the computation of columns, which keeps the rows and their order. There it may meet a
//! sort, which then holds only the first rows.

use crate::logical::{Operator, Plan};

pub(super) fn rewrite(plan: &Plan) -> Plan {
    match plan.operator() {
        limit @ Operator::Limit { .. } if let Operator::Compute(values) = plan.input().operator() => {
            rewrite(&plan.input().input().clone().then(limit.clone())).compute(values.clone())
        }
        _ => plan.map_inputs(rewrite),
    }
}
