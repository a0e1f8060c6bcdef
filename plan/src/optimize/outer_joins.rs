//! Makes an outer join an inner one, where a condition above it drops every row that it pads with NULL.

use crate::logical::{ColumnSet, Expr, Function, JoinKind, Operator, Plan};

pub(super) fn rewrite(plan: &Plan) -> Plan {
    narrow(plan, ColumnSet::new())
}

/// The columns whose NULL makes `value` NULL.
fn strict_in(value: &Expr) -> ColumnSet {
    use Function::{Arithmetic, Cast, Compare, InList, Like, Not, TryCast};
    match value.as_call() {
        Some((Arithmetic(_) | Compare(_) | Cast | TryCast | Not | Like | InList, arguments)) => {
            arguments.iter().flat_map(strict_in).collect()
        }
        _ => value.as_column().into_iter().cloned().collect(),
    }
}

/// The columns whose NULL keeps `condition` from being true.
fn rejected_by(condition: &Expr) -> ColumnSet {
    match condition.as_call() {
        Some((Function::And, parts)) => parts.iter().flat_map(rejected_by).collect(),
        Some((Function::Or, parts)) => {
            parts.iter().map(rejected_by).reduce(|a, b| &a & &b).unwrap_or_default()
        }
        Some((Function::Not, [inner])) if let Some((Function::IsNull, [value])) = inner.as_call() => {
            strict_in(value)
        }
        _ => strict_in(condition),
    }
}

/// Rewrites `plan`, of whose rows those with a NULL in one of `rejected` do not matter.
fn narrow(plan: &Plan, mut rejected: ColumnSet) -> Plan {
    match plan.operator() {
        Operator::Filter(conditions) => rejected.extend(conditions.iter().flat_map(rejected_by)),
        Operator::Compute(values) => {
            let through: ColumnSet = values
                .iter()
                .filter(|(column, _)| rejected.contains(column))
                .flat_map(|(_, value)| strict_in(value))
                .collect();
            rejected.extend(through);
        }
        Operator::Aggregate(aggregate) => {
            rejected = aggregate
                .keys
                .iter()
                .filter(|(column, _)| rejected.contains(column))
                .flat_map(|(_, key)| strict_in(key))
                .collect();
        }
        Operator::Sort(_) | Operator::Keep(_) => {}
        Operator::Join(join) => {
            let mut inputs = plan.inputs().to_vec();
            let mut join = join.clone();
            let [has_left, has_right] =
                [0, 1].map(|side| inputs[side].columns().iter().any(|column| rejected.contains(column)));
            join.kind = match (join.kind, has_left, has_right) {
                (JoinKind::Left, _, true) | (JoinKind::Full, true, true) => JoinKind::Inner,
                (JoinKind::Full, true, false) => JoinKind::Left,
                (JoinKind::Full, false, true) => {
                    inputs.reverse();
                    JoinKind::Left
                }
                (kind, ..) => kind,
            };
            let unmatched: ColumnSet = join.conditions.iter().flat_map(rejected_by).collect();
            let drops_unmatched =
                [matches!(join.kind, JoinKind::Inner | JoinKind::Semi), join.kind != JoinKind::Full];
            let side = |(input, drops_unmatched): (&Plan, bool)| {
                let is_rejected = |column: &&_| {
                    rejected.contains(*column) || (drops_unmatched && unmatched.contains(*column))
                };
                narrow(input, input.columns().iter().filter(is_rejected).cloned().collect())
            };
            let inputs = inputs.iter().zip(drops_unmatched).map(side).collect();
            return Plan::new(Operator::Join(join), inputs);
        }
        _ => rejected.clear(),
    }
    plan.map_inputs(|input| narrow(input, rejected.clone()))
}
