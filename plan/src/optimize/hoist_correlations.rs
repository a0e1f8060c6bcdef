//! Turns a dependent join into a plain one by moving the conditions that read its left side up into the join.
//! The right side then runs on rows that no outer row asks for, so nothing that it does to them may fail.

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Result};

use crate::logical::{AggregateCall, Column, ColumnSet, Expr, Join, JoinKey, JoinKind, Operator, Plan};

pub(super) fn rewrite(plan: &Plan) -> Result<Plan> {
    hoist(&plan.try_map_inputs(rewrite)?)
}

/// Rewrites the topmost operator of `plan` as far as it can.
pub(super) fn hoist(plan: &Plan) -> Result<Plan> {
    let (Operator::Join(join), [left, right], true) =
        (plan.operator(), plan.inputs(), plan.is_dependent_join())
    else {
        return Ok(plan.clone());
    };
    let is_inner = join.kind == JoinKind::Inner
        || (join.kind == JoinKind::Left && join.conditions.is_empty() && right.has_one_row(false));
    if is_inner && let Some(peeled) = peel(left, right)? {
        return Ok(peeled.filter(join.conditions.clone()));
    }
    Ok(match pull(right, &left.column_set()) {
        Some((right, pulled)) => {
            let conditions = [pulled, join.conditions.clone()].concat();
            Plan::new(Operator::Join(Join { conditions, ..join.clone() }), vec![left.clone(), right])
        }
        None => plan.clone(),
    })
}

/// The inner join of `left` and `right`, with the topmost operator of `right` above it, if that works row by row.
fn peel(left: &Plan, right: &Plan) -> Result<Option<Plan>> {
    let over = |input: &Plan| match input.operator() {
        Operator::OneRow => Ok(left.clone()),
        _ => hoist(&left.clone().join(input.clone(), JoinKind::Inner, Vec::new())),
    };
    Ok(match right.operator() {
        Operator::Compute(_) | Operator::Filter(_) | Operator::Unnest { .. } | Operator::Expand { .. } => {
            Some(over(right.input())?.then(right.operator().clone()))
        }
        Operator::Aggregate(aggregate) if aggregate.keys.is_empty() => {
            let Some((groups, conditions)) = pull_through(right, &left.column_set()) else { return Ok(None) };
            let Operator::Aggregate(mut grouped) = groups.operator().clone() else { return Ok(None) };
            // The aggregate gives a row for no rows too, which the join must make up for.
            let count = Column::new("count(*)", DataType::Int64);
            let results =
                AggregateCall::for_missing_groups(&mut grouped.calls, &Expr::from(&count).is_null())?;
            grouped.calls.extend((!results.is_empty()).then(|| (count, AggregateCall::count_rows())));
            Some(
                left.clone()
                    .join(
                        groups.input().clone().then(Operator::Aggregate(grouped)),
                        JoinKind::Left,
                        conditions,
                    )
                    .compute(results),
            )
        }
        _ => None,
    })
}

/// A plan that reads none of `outer`, and the conditions under which its rows are those of `plan`.
pub(super) fn pull(plan: &Plan, outer: &ColumnSet) -> Option<(Plan, Vec<Expr>)> {
    match plan.operator() {
        _ if plan.outer_columns().is_disjoint(outer) => Some((plan.clone(), Vec::new())),
        Operator::Aggregate(aggregate) if aggregate.keys.is_empty() => None,
        _ => pull_through(plan, outer),
    }
}

fn pull_through(plan: &Plan, outer: &ColumnSet) -> Option<(Plan, Vec<Expr>)> {
    if plan.is_volatile() {
        return None;
    }
    let (input, mut pulled) = pull(plan.inputs().first()?, outer)?;
    match plan.operator().clone() {
        Operator::Filter(conditions) => {
            let kept = lift(conditions, outer, &mut pulled);
            Some((input.filter(kept), pulled))
        }
        Operator::Join(Join { kind: JoinKind::Inner, conditions, .. })
            if !(plan.is_dependent_join() && plan.inputs()[1].can_fail()) =>
        {
            let (right, of_right) = pull(&plan.inputs()[1], outer)?;
            pulled.extend(of_right);
            let kept = lift(conditions, outer, &mut pulled);
            Some((input.join(right, JoinKind::Inner, kept), pulled))
        }
        operator if operator.expressions().iter().any(|value| value.can_fail() || value.reads_any(outer)) => {
            None
        }
        Operator::Join(join) => {
            let right = &plan.inputs()[1];
            let is_safe = join.kind != JoinKind::Full
                && right.outer_columns().is_disjoint(outer)
                && !(plan.is_dependent_join() && right.can_fail());
            is_safe.then(|| (plan.with_inputs(vec![input, right.clone()]), pulled))
        }
        operator @ (Operator::Compute(_)
        | Operator::Sort(_)
        | Operator::Unnest { .. }
        | Operator::Expand { .. }) => Some((input.then(operator), pulled)),
        Operator::Aggregate(mut aggregate) => {
            let regrouped = with_inner_sides(pulled, &input, outer, |inner| {
                let key = Column::of(inner);
                aggregate.keys.push((key.clone(), inner.clone()));
                key.into()
            })?;
            Some((input.then(Operator::Aggregate(aggregate)), regrouped))
        }
        Operator::Window(mut window) => {
            window.partition.extend(inner_sides(&pulled, &input, outer)?);
            Some((input.then(Operator::Window(window)), pulled))
        }
        Operator::Limit { skip, take } => {
            let partition = inner_sides(&pulled, &input, outer)?;
            Some((limit_each(input, partition, skip, take), pulled))
        }
        _ => None,
    }
}

/// Moves those of `conditions` to `pulled` that read `outer`, or that such a one keeps from failing. Returns the rest.
fn lift(conditions: Vec<Expr>, outer: &ColumnSet, pulled: &mut Vec<Expr>) -> Vec<Expr> {
    let mut kept = Vec::new();
    for condition in conditions {
        if condition.reads_any(outer) || (condition.can_fail() && !pulled.is_empty()) {
            pulled.push(condition)
        } else {
            kept.push(condition)
        }
    }
    kept
}

/// `conditions` with what `change` makes of their sides that read `input`. Each must either set such a side equal to
/// one that reads no row of `input`, or read no such row at all.
pub(super) fn with_inner_sides(
    conditions: Vec<Expr>,
    input: &Plan,
    outer: &ColumnSet,
    mut change: impl FnMut(&Expr) -> Expr,
) -> Option<Vec<Expr>> {
    let own = input.column_set();
    let rewrite = |condition: Expr| {
        if !condition.reads_any(&own) {
            return (!condition.can_fail()).then_some(condition);
        }
        let mut key = JoinKey::of(&condition)?;
        let inner =
            (0..2).find(|&side| !key.sides[side].reads_any(outer) && !key.sides[1 - side].reads_any(&own))?;
        key.sides[inner] = change(&key.sides[inner]);
        Some(key.into_condition())
    };
    conditions.into_iter().map(rewrite).collect()
}

pub(super) fn inner_sides(conditions: &[Expr], input: &Plan, outer: &ColumnSet) -> Option<Vec<Expr>> {
    let mut sides = Vec::new();
    with_inner_sides(conditions.to_vec(), input, outer, |inner| {
        sides.push(inner.clone());
        inner.clone()
    })?;
    Some(sides)
}

/// LIMIT and OFFSET within each partition of `rows`.
pub(super) fn limit_each(rows: Plan, partition: Vec<Expr>, skip: usize, take: Option<usize>) -> Plan {
    let order = rows.order().to_vec();
    let rows = if let Operator::Sort(_) = rows.operator() { rows.input().clone() } else { rows };
    let (numbered, number) = rows.numbered(partition, order.clone());
    let bound = |comparison, count: usize| {
        Expr::from(&number).compare(comparison, Expr::integer(i64::try_from(count).unwrap_or(i64::MAX)))
    };
    let first = (skip > 0).then(|| bound(Comparison::Greater, skip));
    let kept = numbered.filter(
        first
            .into_iter()
            .chain(take.map(|take| bound(Comparison::LessOrEqual, skip.saturating_add(take))))
            .collect(),
    );
    // A limit further up may rely on the order.
    if order.is_empty() || take == Some(1) { kept } else { kept.then(Operator::Sort(order)) }
}
