//! Lowers GROUP BY. An average is a sum and a count, and what two aggregates share is computed once.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_query::{self as query, Arithmetic, Function, Plan as Physical};

use super::{Layout, Lowering, cast_if_needed, first_columns, project};
use crate::logical::{Aggregate, AggregateCall, AggregateFunction, Expr, listed};

impl Lowering<'_> {
    pub(super) fn aggregate(&self, node: &Aggregate, input: Physical, layout: &Layout) -> Result<Physical> {
        let keys = || node.keys.iter().map(|(_, key)| key);
        let (parts, results) = self.aggregate_parts(node, layout)?;
        let by = if node.keys.is_empty() { String::new() } else { format!(" by {}", listed(keys())) };
        let detail =
            format!("{}{by}", listed(node.calls.iter().map(|(_, call)| call))).trim_start().to_owned();
        let groups = input.aggregate(self.expressions(keys(), layout)?, parts).described(detail);
        Ok(project(groups, first_columns(node.keys.len()).chain(results).collect(), String::new))
    }

    /// What the executor computes for the aggregates of `node`, and their results from the keys and that.
    pub fn aggregate_parts(
        &self,
        node: &Aggregate,
        layout: &Layout,
    ) -> Result<(Vec<query::Aggregate>, Vec<query::Expr>)> {
        let mut parts = Vec::new();
        let mut positions = HashMap::<AggregateCall, usize>::new();
        let mut part = |call: AggregateCall, function: Function| -> Result<query::Expr> {
            let is_volatile = call.arguments.iter().chain(&call.filter).any(Expr::is_volatile);
            if let Some(&position) = positions.get(&call).filter(|_| !is_volatile) {
                return Ok(query::Expr::Column(position));
            }
            let position = node.keys.len() + parts.len();
            parts.push(query::Aggregate {
                function,
                arguments: self.expressions(&call.arguments, layout)?,
                data_type: call.data_type.clone(),
                is_distinct: call.is_distinct,
                filter: call.filter.as_ref().map(|filter| self.expression(filter, layout)).transpose()?,
            });
            positions.insert(call, position);
            Ok(query::Expr::Column(position))
        };
        let mut results = Vec::new();
        for (_, call) in &node.calls {
            let function = match &call.function {
                AggregateFunction::Count => Function::Count,
                AggregateFunction::Sum => Function::Sum,
                AggregateFunction::Min => Function::Min,
                AggregateFunction::Max => Function::Max,
                AggregateFunction::Other(function) => Function::Other(function.implementation.clone()),
                AggregateFunction::Average => {
                    let as_other =
                        |function, data_type| AggregateCall { function, data_type, ..call.clone() };
                    let sum_type = AggregateCall::wide_sum_type(call.arguments[0].data_type());
                    let sum = part(as_other(AggregateFunction::Sum, sum_type.clone()), Function::Sum)?;
                    let count = part(as_other(AggregateFunction::Count, DataType::Int64), Function::Count)?;
                    let sum = if call.data_type.is_decimal() {
                        sum
                    } else {
                        cast_if_needed(sum, &sum_type, &call.data_type)
                    };
                    results.push(query::Expr::Arithmetic(
                        Arithmetic::Divide,
                        Box::new([sum, count]),
                        call.data_type.clone(),
                    ));
                    continue;
                }
            };
            results.push(part(call.clone(), function)?);
        }
        Ok((parts, results))
    }
}
