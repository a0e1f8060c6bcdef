//! Groups the rows of one side of an inner join before they are joined, where the estimates say that this leaves far
//! fewer. The aggregates must be sums, counts or extremes of that side, whose arguments cannot fail, and nothing on
//! the way may be volatile.

use std::collections::HashMap;

use lakebed_format::Result;

use super::partial::{Partials, Recipe};
use crate::cost::{Estimator, distinct_among};
use crate::logical::{
    Aggregate, AggregateCall, AggregateFunction, Column, ColumnSet, Expr, Function, JoinKind, Literal,
    Operator, Plan, Query,
};

/// Fewer rows are not worth another operator.
const MIN_ROWS: f64 = 10_000.0;
/// The estimated cost must fall to this share.
const MAX_COST_SHARE: f64 = 0.7;
/// What a row costs in a join, in an aggregate function, and in a key that is text, beside 1 for another key.
const JOIN_COST: f64 = 2.0;
const CALL_COST: f64 = 0.5;
const TEXT_KEY_COST: f64 = 2.0;
/// What a row costs more where the groups do not fit the cache, and what a group costs.
const MISS_COST: f64 = 2.0;
const CACHED_GROUPS: f64 = 30_000.0;
const GROUP_COST: f64 = 12.0;

pub(super) fn rewrite(query: Query) -> Result<Query> {
    let definitions = query.definitions.clone();
    let estimator = Estimator::new(&definitions);
    query.map_plans(|plan| Ok(visit(plan, &estimator)))
}

fn visit(plan: &Plan, estimator: &Estimator<'_>) -> Plan {
    let plan = plan.map_inputs(|input| visit(input, estimator));
    group_early(&plan, estimator).unwrap_or(plan)
}

/// `sum(CASE WHEN c THEN x END)` as `sum(x) FILTER (WHERE c)`, since `c` may be of another side than `x`.
fn with_filter(call: &AggregateCall) -> AggregateCall {
    if let ([argument], false) = (&call.arguments[..], matches!(call.function, AggregateFunction::Other(_)))
        && let Some((Function::Case, [condition, value, otherwise])) = argument.as_call()
        && otherwise.as_literal().is_some_and(Literal::is_null)
        && call.filter.is_none()
    {
        return AggregateCall {
            arguments: vec![value.clone()],
            filter: Some(condition.clone()),
            ..call.clone()
        };
    }
    call.clone()
}

fn row_cost<'a>(keys: impl Iterator<Item = &'a Expr>, calls: usize, groups: f64) -> f64 {
    let keys: f64 = keys.map(|key| if key.data_type().is_string() { TEXT_KEY_COST } else { 1.0 }).sum();
    keys + CALL_COST * calls as f64 + if groups > CACHED_GROUPS { MISS_COST } else { 0.0 }
}

/// A node that could be grouped first.
struct Place {
    /// The input to take at each step down from the aggregate's own.
    path: Vec<usize>,
    /// Its columns that are read on the way up.
    keys: Vec<Column>,
    cost_share: f64,
}

/// Whether a filter can be tested together with the arguments, among `columns`.
fn is_early(filter: &Expr, columns: &ColumnSet) -> bool {
    filter.reads_only(columns) && !filter.can_fail()
}

fn best_place(
    plan: &Plan,
    aggregate: &Aggregate,
    calls: &[AggregateCall],
    estimator: &Estimator<'_>,
) -> Option<Place> {
    let arguments: ColumnSet =
        calls.iter().flat_map(|call| &call.arguments).flat_map(Expr::columns).collect();
    let mut read: ColumnSet = aggregate.keys.iter().flat_map(|(_, key)| key.columns()).collect();
    let rows = estimator.of(plan.input()).rows;
    let mut late_cost =
        row_cost(aggregate.keys.iter().map(|(_, key)| key), calls.len(), estimator.of(plan).rows);
    let (mut node, mut path, mut best) = (plan.input(), Vec::new(), None::<Place>);
    let mut is_beneath_join = false;
    loop {
        let has_arguments = |side: &usize| arguments.is_subset(&node.inputs()[*side].column_set());
        let side = match node.operator() {
            Operator::Join(join) if join.kind == JoinKind::Inner => {
                (late_cost, is_beneath_join) = (late_cost + JOIN_COST, true);
                let rows = |side: &usize| estimator.of(&node.inputs()[*side]).rows;
                (0..2).filter(has_arguments).max_by(|a, b| rows(a).total_cmp(&rows(b)))
            }
            Operator::Compute(_) | Operator::Filter(_) => Some(0).filter(has_arguments),
            _ => None,
        };
        let expressions = node.operator().expressions();
        let Some(side) = side.filter(|_| !expressions.iter().any(Expr::is_volatile)) else { return best };
        read.extend(expressions.iter().flat_map(Expr::columns));
        path.push(side);
        node = &node.inputs()[side];

        let (own, estimate) = (node.column_set(), estimator.of(node));
        let late_filters =
            calls.iter().filter_map(|call| call.filter.as_ref()).filter(|filter| !is_early(filter, &own));
        let all_read: ColumnSet = late_filters.flat_map(Expr::columns).chain(read.iter().cloned()).collect();
        let keys: Vec<Column> = own.intersection(&all_read).cloned().collect();
        let values: Vec<Expr> = keys.iter().map(Expr::from).collect();
        // The filters that the joins hand down drop most of the rows that have no match, and their groups.
        let kept_rows = estimate.rows.min(rows);
        let groups = distinct_among(kept_rows, estimate.groups(&values) * (kept_rows / estimate.rows).sqrt());
        let cost = kept_rows * row_cost(values.iter(), calls.len(), groups)
            + groups * (GROUP_COST + late_cost * rows / kept_rows);
        let cost_share = cost / (rows * late_cost);
        // Equal values of these types can still be told apart, as 0.0 and -0.0 can.
        let are_exact = keys.iter().all(|key| !key.data_type().is_floating() && !key.data_type().is_nested());
        let is_cheapest = cost_share < best.as_ref().map_or(MAX_COST_SHARE, |best| best.cost_share);
        if is_beneath_join && !keys.is_empty() && are_exact && rows >= MIN_ROWS && is_cheapest {
            best = Some(Place { path: path.clone(), keys, cost_share });
        }
    }
}

/// `plan` with `grouped` at the end of `path`, and with the operators on the way reading the columns of `renamed`.
fn replaced(plan: &Plan, path: &[usize], grouped: Plan, renamed: &HashMap<Column, Expr>) -> Plan {
    let Some((&side, rest)) = path.split_first() else { return grouped };
    let mut inputs = plan.inputs().to_vec();
    inputs[side] = replaced(&inputs[side], rest, grouped, renamed);
    Plan::new(plan.operator().map_expressions(|expression| expression.substitute(renamed)), inputs)
}

fn group_early(plan: &Plan, estimator: &Estimator<'_>) -> Option<Plan> {
    let Operator::Aggregate(aggregate) = plan.operator() else { return None };
    let calls: Vec<AggregateCall> = aggregate.calls.iter().map(|(_, call)| with_filter(call)).collect();
    let is_safe = |call: &AggregateCall| {
        !call.arguments.iter().any(Expr::can_fail) && Partials::default().add(call).is_some()
    };
    let has_join = plan.input().nodes().iter().any(|node| matches!(node.operator(), Operator::Join(_)));
    if !has_join || !calls.iter().all(is_safe) || aggregate.keys.iter().any(|(_, key)| key.is_volatile()) {
        return None;
    }
    let Place { path, keys, .. } = best_place(plan, aggregate, &calls, estimator)?;
    let side = path.iter().fold(plan.input(), |node, &side| &node.inputs()[side]);
    let keys: Vec<(Column, Expr)> = keys.iter().map(|key| (key.twin(), key.into())).collect();
    let renamed =
        keys.iter().filter_map(|(twin, key)| Some((key.as_column()?.clone(), twin.into()))).collect();

    let (own, mut partials) = (side.column_set(), Partials::default());
    let mut recipes: Vec<(Recipe, Option<Expr>)> = Vec::new();
    for mut call in calls {
        let late_filter = call.filter.take_if(|filter| !is_early(filter, &own));
        recipes.push((partials.add(&call)?, late_filter.map(|filter| filter.substitute(&renamed))));
    }
    let (parts, mut totals, mut results) = (partials.columns(), Vec::new(), Vec::new());
    for ((column, _), (recipe, filter)) in aggregate.calls.iter().zip(recipes) {
        let total = |position: usize| {
            let total = parts[position].twin();
            let call =
                AggregateCall { filter: filter.clone(), ..partials.combined(position, &parts[position]) };
            totals.push((total.clone(), call));
            total.into()
        };
        results.push((column.clone(), recipe.result(column.data_type(), total)));
    }
    let grouped = side.clone().aggregate(keys, partials.0);
    let grouped = group_early(&grouped, estimator).unwrap_or(grouped);
    let keys =
        aggregate.keys.iter().map(|(column, key)| (column.clone(), key.substitute(&renamed))).collect();
    Some(replaced(plan.input(), &path, grouped, &renamed).aggregate(keys, totals).compute(results))
}
