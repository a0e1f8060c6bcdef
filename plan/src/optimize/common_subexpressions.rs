//! Computes once what occurs several times among the expressions of a projection or of an aggregation.
//! It must not be volatile, and only the places that every row reaches count.

use std::collections::HashMap;

use crate::logical::{Column, Expr, Function, Operator, Plan};

/// Counts `value` and its parts. The parts of a repeat were counted at its first occurrence.
fn count<'a>(value: &'a Expr, counts: &mut HashMap<&'a Expr, usize>, repeated: &mut Vec<&'a Expr>) {
    let Some((function, arguments)) = value.as_call() else { return };
    if !value.is_volatile() && !arguments.is_empty() {
        let occurrences = counts.entry(value).or_default();
        *occurrences += 1;
        repeated.extend((*occurrences == 2).then_some(value));
        if *occurrences > 1 {
            return;
        }
    }
    let always_computed = match function {
        Function::Case | Function::And | Function::Or | Function::Lambda(..) => &arguments[..1],
        Function::Let(_) => &arguments[..arguments.len() - 1],
        Function::Lenient | Function::Try => &[],
        _ => arguments,
    };
    always_computed.iter().for_each(|argument| count(argument, counts, repeated));
}

pub(super) fn rewrite(plan: &Plan) -> Plan {
    let plan = plan.map_inputs(rewrite);
    let values: Vec<&Expr> = match plan.operator() {
        Operator::Compute(values) => values.iter().map(|(_, value)| value).collect(),
        Operator::Aggregate(aggregate) => {
            let unfiltered = aggregate
                .calls
                .iter()
                .filter(|(_, call)| call.filter.is_none())
                .flat_map(|(_, call)| &call.arguments);
            aggregate.keys.iter().map(|(_, key)| key).chain(unfiltered).collect()
        }
        _ => return plan,
    };
    let mut counts = HashMap::new();
    let mut repeated = Vec::new();
    values.into_iter().for_each(|value| count(value, &mut counts, &mut repeated));
    if repeated.is_empty() {
        return plan.clone();
    }
    let shared: Vec<(Column, Expr)> =
        repeated.iter().map(|value| (Column::of(value), (*value).clone())).collect();
    let columns: HashMap<&Expr, &Column> = shared.iter().map(|(column, value)| (value, column)).collect();
    let operator = plan.operator().map_expressions(|value| {
        value.replace(&mut |part| columns.get(part).map(|column| Expr::from(*column)))
    });
    plan.input().clone().compute(shared.clone()).then(operator)
}
