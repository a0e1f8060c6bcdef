//! ASOF JOIN. Each row of the right side holds from its own time to that of the next row with its keys.

use arrow::compute::SortOptions;
use lakebed_format::{Comparison, Error, Result};

use crate::logical::{
    Column, Expr, FrameBound, Function, Operator, Plan, SortKey, Window, WindowCall, WindowFunction,
};

/// `right` with the end of each row's span, and the condition under which a row of `left` lies in that span.
pub(super) fn with_spans(left: &Plan, right: Plan, condition: &Expr) -> Result<(Plan, Expr)> {
    let refusal = || {
        Error::invalid(
            "ASOF JOIN needs one comparison by <, <=, > or >= between its two sides, and otherwise only equalities between them",
        )
    };
    let [of_left, of_right] = [left, &right].map(Plan::column_set);
    let is_of = |value: &Expr, side| value.reads_only(side) && value.reads_any(side) && !value.is_volatile();
    let mut partition = Vec::new();
    let mut inequality = None;
    for part in condition.conjuncts().into_iter().filter(|part| part.as_truth() != Some(true)) {
        let (comparison, a, b) = match part.as_call() {
            Some((Function::Compare(comparison), [a, b])) => (*comparison, a, b),
            Some((Function::IsNotDistinct, [a, b])) => (Comparison::Equal, a, b),
            _ => return Err(refusal()),
        };
        let (comparison, time, start) = match () {
            () if is_of(a, &of_left) && is_of(b, &of_right) => (comparison, a, b),
            () if is_of(b, &of_left) && is_of(a, &of_right) => (comparison.mirrored(), b, a),
            () => return Err(refusal()),
        };
        match comparison {
            Comparison::Equal => partition.push(start.clone()),
            _ if comparison == Comparison::NotEqual || inequality.is_some() => return Err(refusal()),
            _ => inequality = Some((comparison, time.clone(), start.clone())),
        }
    }
    let (comparison, time, start) = inequality.ok_or_else(refusal)?;
    let data_type = start.data_type().clone();
    let end = Column::new("next", data_type.clone());
    let next = WindowCall {
        function: WindowFunction::Shift(1),
        arguments: vec![start.clone(), Expr::null(&data_type)],
        frame: [FrameBound::Unbounded, FrameBound::Unbounded],
        data_type,
    };
    let descending = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
    let order = vec![SortKey { value: start, options: SortOptions { descending, nulls_first: true } }];
    let right = right.then(Operator::Window(Window { partition, order, calls: vec![(end.clone(), next)] }));
    let is_before_end =
        Expr::or([Expr::from(&end).is_null(), time.compare(comparison.negated(), end.into())]);
    Ok((right, Expr::and([condition.clone(), is_before_end])))
}
