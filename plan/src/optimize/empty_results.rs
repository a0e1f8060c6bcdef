//! Drops the parts of a plan that can give no rows, because a condition is never true or an input is empty.

use crate::logical::{Expr, JoinKind, Operator, Plan};

fn is_empty(plan: &Plan) -> bool {
    matches!(plan.operator(), Operator::Empty(_))
}

fn never_hold(conditions: &[Expr]) -> bool {
    conditions.iter().any(|condition| condition.as_literal().is_some() && condition.as_truth() != Some(true))
}

pub(super) fn rewrite(plan: &Plan) -> Plan {
    let plan = plan.map_inputs(rewrite);
    let has_no_rows = match plan.operator() {
        Operator::Scan(scan) => never_hold(&scan.filter),
        Operator::Filter(conditions) if never_hold(conditions) => true,
        Operator::Limit { take: Some(0), .. } => true,
        Operator::Aggregate(aggregate) if aggregate.keys.is_empty() => false,
        Operator::Join(join) => {
            let has_no_match = is_empty(&plan.inputs()[1]) || never_hold(&join.conditions);
            match join.kind {
                JoinKind::Inner | JoinKind::Semi => is_empty(plan.input()) || has_no_match,
                JoinKind::Anti if has_no_match => return plan.input().clone(),
                JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) => is_empty(plan.input()),
                JoinKind::Full => plan.inputs().iter().all(is_empty),
            }
        }
        Operator::Union { columns, sources } if !plan.inputs().iter().all(is_empty) => {
            let inputs = plan
                .inputs()
                .iter()
                .cloned()
                .zip(sources.iter().cloned())
                .filter(|(input, _)| !is_empty(input));
            return Plan::union(inputs.collect(), columns.clone());
        }
        _ => plan.inputs().first().is_some_and(is_empty),
    };
    if has_no_rows { Plan::leaf(Operator::Empty(plan.columns().to_vec())) } else { plan }
}
