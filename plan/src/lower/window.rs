//! Lowers window functions.

use lakebed_format::sort::SortKey;
use lakebed_format::{Comparison, Result};
use lakebed_query::{self as query, Bound, Plan as Physical};

use super::{Columns, Layout, Lowering, first_columns, project};
use crate::logical::{Expr, FrameBound, Function, Window, WindowFunction, listed};

fn function_of(function: &WindowFunction) -> query::WindowFunction {
    match function {
        WindowFunction::RowNumber => query::WindowFunction::RowNumber,
        WindowFunction::Rank => query::WindowFunction::Rank,
        WindowFunction::DenseRank => query::WindowFunction::DenseRank,
        WindowFunction::Shift(rows) => query::WindowFunction::Shift(*rows),
        WindowFunction::Count => query::WindowFunction::Count,
        WindowFunction::Sum => query::WindowFunction::Sum,
        WindowFunction::Min => query::WindowFunction::Min,
        WindowFunction::Max => query::WindowFunction::Max,
        WindowFunction::Aggregate(function, _) | WindowFunction::Other(function) => {
            query::WindowFunction::Other(function.implementation.clone())
        }
    }
}

/// Keeping more rows of each partition in order costs more than sorting them all.
const MAX_LEADING_ROWS: i64 = 1000;

/// The greatest rank that `conditions` let through and whether it is dense, if `window` computes nothing but ranks.
fn last_rank(window: &Window, conditions: &[Expr]) -> Option<(usize, bool)> {
    use WindowFunction::{DenseRank, Rank, RowNumber};
    window
        .calls
        .iter()
        .all(|(_, call)| matches!(call.function, RowNumber | Rank | DenseRank))
        .then_some(())?;
    let bound = |condition: &Expr| {
        let (function, [Expr::Column(column), values @ ..]) = condition.as_call()? else { return None };
        let (_, call) = window.calls.iter().find(|(result, _)| result == column)?;
        let greatest = values
            .iter()
            .map(|value| value.as_literal()?.as_integer())
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max()?;
        let last = match function {
            Function::Compare(Comparison::Equal | Comparison::LessOrEqual) | Function::InList => greatest,
            Function::Compare(Comparison::Less) => greatest.saturating_sub(1),
            _ => return None,
        };
        (1..=MAX_LEADING_ROWS).contains(&last).then_some((last as usize, call.function == DenseRank))
    };
    conditions.iter().filter_map(bound).min()
}

impl Lowering<'_> {
    /// It may leave out rows that do not meet `conditions`.
    pub(super) fn window(
        &self,
        window: &Window,
        input: Physical,
        layout: &Layout,
        conditions: &[Expr],
    ) -> Result<Physical> {
        let width = input.types().len();
        let mut columns = Columns::first(width);
        let mut column = |value: &Expr| self.expression(value, layout).map(|value| columns.add(value));
        let partition: Vec<usize> = window.partition.iter().map(&mut column).collect::<Result<_>>()?;
        let mut order = Vec::new();
        for key in &window.order {
            order.push(SortKey { column: column(&key.value)?, options: key.options });
        }
        let mut calls = Vec::new();
        for (_, call) in &window.calls {
            let arguments = call.arguments.iter().map(&mut column).collect::<Result<_>>()?;
            let mut bound = |bound: &FrameBound| -> Result<Bound> {
                Ok(match bound {
                    FrameBound::Unbounded => Bound::Unbounded,
                    FrameBound::Rows(rows) => Bound::Rows(*rows),
                    FrameBound::Peers(groups) => Bound::Peers(*groups),
                    FrameBound::Value(key, limit) => {
                        Bound::Value { key: column(&key.value)?, limit: column(limit)?, order: key.options }
                    }
                })
            };
            let frame = [bound(&call.frame[0])?, bound(&call.frame[1])?];
            let function = function_of(&call.function);
            calls.push(query::WindowCall { function, arguments, frame, data_type: call.data_type.clone() });
        }
        let results = (columns.0.len()..columns.0.len() + calls.len()).map(query::Expr::Column);
        let detail = listed(window.calls.iter().map(|(_, call)| call));
        let mut rows = project(input, columns.0, String::new);
        if let Some(((count, is_dense), &key)) = last_rank(window, conditions).zip(order.first()) {
            rows = rows
                .leading_rows(partition.clone(), key, count, is_dense)
                .described(format!("{count} of each partition"));
        }
        let rows = rows.window(partition, order, calls).described(detail);
        Ok(project(rows, first_columns(width).chain(results).collect(), String::new))
    }
}
