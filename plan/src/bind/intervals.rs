//! Makes groupings and set operations compare intervals by their lengths, as `=` does.

use lakebed_format::Result;

use crate::functions::Functions;
use crate::functions::aggregates::Written;
use crate::logical::{Column, Expr, Function, Operator, Plan};
use crate::types::{INTERVAL, interval_length};

fn is_interval(value: &Expr) -> bool {
    *value.data_type() == INTERVAL
}

pub(super) fn compared_by_length(plan: &Plan, functions: &Functions) -> Result<Plan> {
    let plan = plan.try_map_inputs(|input| compared_by_length(input, functions))?;
    if !plan.inputs().iter().flat_map(Plan::columns).any(|column| *column.data_type() == INTERVAL)
        && !plan.operator().expressions().iter().any(is_interval)
    {
        return Ok(plan);
    }
    let mut operator = plan.operator().clone();
    let by_length = |value: &mut Expr| *value = interval_length(value.clone());
    match &mut operator {
        Operator::Aggregate(aggregate) => {
            // A group shows the first of its intervals.
            for (column, key) in aggregate.keys.iter_mut().filter(|(_, key)| is_interval(key)) {
                let first = Written {
                    name: "first_value".to_owned(),
                    arguments: vec![key.clone()],
                    ..Written::default()
                };
                by_length(key);
                aggregate
                    .calls
                    .push((std::mem::replace(column, Column::of(key)), functions.aggregate(first)?));
            }
        }
        Operator::Window(window) => window.partition.iter_mut().for_each(by_length),
        Operator::Join(join) => {
            let keys = join
                .conditions
                .iter_mut()
                .filter(|condition| matches!(condition.as_call(), Some((Function::IsNotDistinct, _))));
            keys.for_each(|key| *key = key.map_arguments(|side| interval_length(side.clone())));
        }
        _ => {}
    }
    Ok(Plan::new(operator, plan.inputs().to_vec()))
}
