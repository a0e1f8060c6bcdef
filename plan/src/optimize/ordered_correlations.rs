//! Turns a subquery that is correlated by one inequality, and otherwise by equalities, into a join that finds one row
//! for each outer row. It must take the first row in the order of the compared value, or sums, counts and extremes,
//! which become running totals in that order. Nothing that it does to its own rows may fail.

use arrow::compute::SortOptions;
use lakebed_format::Result;

use super::hoist_correlations::{inner_sides, pull, with_inner_sides};
use super::partial::Partials;
use crate::cost::Estimator;
use crate::logical::{
    Aggregate, AggregateFunction, Column, ColumnSet, Expr, FrameBound, Join, JoinKind, JoinRange, Operator,
    Plan, Query, SortKey, Window, WindowCall, WindowFunction,
};

/// For fewer outer rows, going through a large input for each is cheaper than sorting it, and needs no memory.
const MIN_OUTER_ROWS: f64 = 16.0;
const LARGE_INPUT_ROWS: f64 = 10_000.0;

pub(super) fn rewrite(query: Query) -> Result<Query> {
    let definitions = query.definitions.clone();
    let estimator = Estimator::new(&definitions);
    query.map_plans(|plan| Ok(visit(plan, &estimator)))
}

fn visit(plan: &Plan, estimator: &Estimator<'_>) -> Plan {
    let is_large = |node: &Plan| node.inputs().is_empty() && estimator.of(node).rows > LARGE_INPUT_ROWS;
    let has_few_outer_rows = plan.is_dependent_join()
        && estimator.of(plan.input()).rows < MIN_OUTER_ROWS
        && plan.inputs()[1].nodes().into_iter().any(is_large);
    let plan = plan.map_inputs(|input| visit(input, estimator));
    if has_few_outer_rows { plan } else { decorrelate(&plan).unwrap_or(plan) }
}

/// The rows of a subquery for all outer rows, and the conditions that pick those for one.
struct Correlated {
    rows: Plan,
    range: JoinRange,
    equalities: Vec<Expr>,
}

impl Correlated {
    fn of(plan: &Plan, outer: &ColumnSet) -> Option<Self> {
        let (rows, mut conditions) = pull(plan, outer)?;
        let own = rows.column_set();
        let (position, range) = conditions
            .iter()
            .enumerate()
            .find_map(|(position, condition)| Some((position, JoinRange::of(condition, &own)?)))?;
        conditions.remove(position);
        let is_safe = range.is_open == [false; 2]
            && !range.sides[1].can_fail()
            && !conditions.iter().any(Expr::can_fail);
        (is_safe && rows.is_closed()).then_some(Self { rows, range, equalities: conditions })
    }
}

/// A column with the value that the row so many `rows` on has.
fn shifted(value: &Expr, rows: i64) -> (Column, WindowCall) {
    let (arguments, data_type) =
        (vec![value.clone(), Expr::null(value.data_type())], value.data_type().clone());
    (
        Column::of(value),
        WindowCall {
            function: WindowFunction::Shift(rows),
            arguments,
            data_type,
            ..WindowCall::row_number()
        },
    )
}

/// The conditions under which `value` meets `range` as its right side, and `neighbour` does not.
fn is_edge(range: &JoinRange, value: Expr, neighbour: &Column) -> [Expr; 2] {
    let outer = || range.sides[0].clone();
    let is_beyond = outer().compare(range.comparison.negated(), neighbour.into());
    [outer().compare(range.comparison, value), Expr::or([Expr::from(neighbour).is_null(), is_beyond])]
}

fn decorrelate(plan: &Plan) -> Option<Plan> {
    let (Operator::Join(join), [left, right], true) =
        (plan.operator(), plan.inputs(), plan.is_dependent_join())
    else {
        return None;
    };
    let outer = left.column_set();
    match right.operator() {
        _ if right.is_volatile() => None,
        Operator::Aggregate(aggregate) if aggregate.keys.is_empty() => {
            let is_inner =
                join.kind == JoinKind::Inner || (join.kind == JoinKind::Left && join.conditions.is_empty());
            let correlated = Correlated::of(right.input(), &outer).filter(|_| is_inner)?;
            Some(running_totals(left, aggregate, correlated)?.filter(join.conditions.clone()))
        }
        _ => {
            let (rows, mut conditions) = first_row(right, &outer)?;
            conditions.extend_from_slice(&join.conditions);
            Some(Plan::new(Operator::Join(Join { conditions, ..join.clone() }), vec![left.clone(), rows]))
        }
    }
}

/// The rows that meet the inequality are neighbours in the order, so the first is the one whose predecessor does not.
fn first_row(plan: &Plan, outer: &ColumnSet) -> Option<(Plan, Vec<Expr>)> {
    match plan.operator() {
        Operator::Compute(values)
            if values.iter().all(|(_, value)| !value.can_fail() && !value.reads_any(outer)) =>
        {
            first_row(plan.input(), outer)
                .map(|(rows, conditions)| (rows.compute(values.clone()), conditions))
        }
        Operator::Limit { skip: 0, take: Some(1) } => {
            let Correlated { rows, range, equalities } = Correlated::of(plan.input(), outer)?;
            let (order, value) = (rows.order().to_vec(), range.sides[1].clone());
            (order.first()?.value == value).then_some(())?;
            let partition = inner_sides(&equalities, &rows, outer)?;
            let rows = if let Operator::Sort(_) = rows.operator() { rows.input().clone() } else { rows };
            let (previous, call) = shifted(&value, -1);
            let rows = rows.then(Operator::Window(Window {
                partition,
                order,
                calls: vec![(previous.clone(), call)],
            }));
            Some((rows, [&equalities[..], &is_edge(&range, value, &previous)].concat()))
        }
        _ => None,
    }
}

fn running_totals(
    left: &Plan,
    aggregate: &Aggregate,
    Correlated { rows, range, equalities }: Correlated,
) -> Option<Plan> {
    let (own, mut partials) = (rows.column_set(), Partials::default());
    let recipes: Vec<_> =
        aggregate.calls.iter().map(|(_, call)| partials.add(call)).collect::<Option<_>>()?;
    let mut arguments =
        aggregate.calls.iter().flat_map(|(_, call)| call.arguments.iter().chain(&call.filter));
    arguments.all(|argument| argument.reads_only(&own) && !argument.can_fail()).then_some(())?;

    let mut keys = Vec::new();
    let mut key_for = |value: &Expr| {
        keys.push((Column::of(value), value.clone()));
        Expr::from(&keys[keys.len() - 1].0)
    };
    let value = key_for(&range.sides[1]);
    let mut conditions = with_inner_sides(equalities, &rows, &left.column_set(), key_for)?;
    let partition = keys[1..].iter().map(|(key, _)| key.into()).collect();
    let total = |(position, part): (usize, &Column)| {
        let function = match partials.combined(position, part).function {
            AggregateFunction::Min => WindowFunction::Min,
            AggregateFunction::Max => WindowFunction::Max,
            _ => WindowFunction::Sum,
        };
        let frame = [FrameBound::Unbounded, FrameBound::Rows(0)];
        (
            part.twin(),
            WindowCall { function, arguments: vec![part.into()], frame, data_type: part.data_type().clone() },
        )
    };
    let mut calls: Vec<_> = partials.columns().iter().enumerate().map(total).collect();
    let result = |((column, _), recipe): (&(Column, _), super::partial::Recipe)| {
        (column.clone(), recipe.result(column.data_type(), |position| (&calls[position].0).into()))
    };
    let results = aggregate.calls.iter().zip(recipes).map(result).collect();
    let (next, call) = shifted(&value, 1);
    calls.push((next.clone(), call));
    conditions.extend(is_edge(&range, value.clone(), &next));
    // The values that meet the inequality come first, and NULL, which meets none, last.
    let order = vec![SortKey {
        value,
        options: SortOptions { descending: range.is_left_less(), nulls_first: false },
    }];
    let totals = rows.aggregate(keys, partials.0).then(Operator::Window(Window { partition, order, calls }));
    Some(left.clone().join(totals, JoinKind::Left, conditions).compute(results))
}
