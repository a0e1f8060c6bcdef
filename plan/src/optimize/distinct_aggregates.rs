//! Finds the distinct values of aggregates by a grouping of their own, which workers share out and which can spill.
//! All aggregates must be DISTINCT over the same arguments, without a FILTER.

use crate::logical::{AggregateCall, Column, Expr, Operator, Plan};

pub(super) fn rewrite(plan: &Plan) -> Plan {
    let plan = plan.map_inputs(rewrite);
    let Operator::Aggregate(aggregate) = plan.operator() else { return plan };
    let Some((_, first)) = aggregate.calls.first() else { return plan };
    let is_alike = |(_, call): &(Column, AggregateCall)| {
        call.is_distinct && call.filter.is_none() && call.arguments == first.arguments
    };
    if !aggregate.calls.iter().all(is_alike) || first.arguments.iter().any(Expr::is_volatile) {
        return plan;
    }
    let values = aggregate.keys.iter().map(|(_, key)| key).chain(&first.arguments);
    let inner: Vec<(Column, Expr)> = values.map(|value| (Column::of(value), value.clone())).collect();
    let mut keys: Vec<Expr> = inner.iter().map(|(column, _)| column.into()).collect();
    let arguments = keys.split_off(aggregate.keys.len());
    let plain = |(column, call): &(Column, AggregateCall)| {
        (column.clone(), AggregateCall { arguments: arguments.clone(), is_distinct: false, ..call.clone() })
    };
    let keys = aggregate.keys.iter().map(|(column, _)| column.clone()).zip(keys).collect();
    plan.input()
        .clone()
        .aggregate(inner, Vec::new())
        .aggregate(keys, aggregate.calls.iter().map(plain).collect())
}
