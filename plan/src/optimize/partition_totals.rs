//! Computes aggregates of whole partitions by a grouping and a join, which need no sort. The window must
//! have no other functions, and its rows must be closed, not volatile, and many for each partition.

use super::sharing::Sharing;
use crate::cost::Estimator;
use crate::logical::{
    AggregateCall, AggregateFunction, Column, Expr, FrameBound, JoinKey, JoinKind, Operator, Plan, Query,
    WindowCall, WindowFunction,
};

const MIN_ROWS: f64 = 10_000.0;
const MIN_ROWS_PER_PARTITION: f64 = 4.0;

pub(super) fn rewrite(query: Query) -> Query {
    let definitions = query.definitions.clone();
    let estimator = Estimator::new(&definitions);
    Sharing::rewrite(query, |sharing, plan| by_join(sharing, plan, &estimator))
}

fn function_of(call: &WindowCall, is_ordered: bool) -> Option<AggregateFunction> {
    // An array or a text shows the order of the rows, which a grouping does not keep.
    let may_heed_order = is_ordered || call.data_type.is_nested() || call.data_type.is_string();
    match &call.function {
        _ if call.frame != [FrameBound::Unbounded, FrameBound::Unbounded] => None,
        WindowFunction::Count => Some(AggregateFunction::Count),
        WindowFunction::Sum => Some(AggregateFunction::Sum),
        WindowFunction::Min => Some(AggregateFunction::Min),
        WindowFunction::Max => Some(AggregateFunction::Max),
        WindowFunction::Aggregate(_, function) if !may_heed_order => {
            Some(AggregateFunction::Other(function.clone()))
        }
        _ => None,
    }
}

fn by_join(sharing: &mut Sharing, plan: &Plan, estimator: &Estimator<'_>) -> Option<Plan> {
    let Operator::Window(window) = plan.operator() else { return None };
    let functions: Vec<AggregateFunction> = window
        .calls
        .iter()
        .map(|(_, call)| function_of(call, !window.order.is_empty()))
        .collect::<Option<_>>()?;
    (!window.partition.is_empty() && plan.is_closed() && !plan.is_volatile()).then_some(())?;
    let estimate = estimator.of(plan.input());
    (estimate.rows >= MIN_ROWS.max(MIN_ROWS_PER_PARTITION * estimate.groups(&window.partition)))
        .then_some(())?;

    let (rows, partition) = plan.input().clone().with_columns(window.partition.iter().cloned());
    let columns = rows.columns().to_vec();
    let definition = sharing.define("partitions", rows);
    let (again, twins) = definition.reference(&columns);
    let twins = columns.iter().cloned().zip(twins.into_iter().map(Expr::from)).collect();
    let keys: Vec<Column> = partition.iter().map(Column::twin).collect();
    let total = |((column, call), function): (&(Column, WindowCall), AggregateFunction)| {
        let mut arguments = Vec::from_iter(call.arguments.iter().map(|argument| argument.substitute(&twins)));
        let filter = arguments.pop_if(|_| matches!(function, AggregateFunction::Other(_)));
        let filter = filter.filter(|filter| filter.as_truth() != Some(true));
        (
            column.clone(),
            AggregateCall { filter, ..AggregateCall::new(function, arguments, call.data_type.clone()) },
        )
    };
    let totals = again.aggregate(
        keys.iter().cloned().zip(partition.iter().map(|key| Expr::from(key).substitute(&twins))).collect(),
        window.calls.iter().zip(functions).map(total).collect(),
    );
    let rows = Plan::leaf(Operator::Reference(
        definition.id,
        columns.iter().map(|column| (column.clone(), column.clone())).collect(),
    ));
    Some(rows.join(totals, JoinKind::Inner, JoinKey::null_safe(&partition, &keys)))
}
