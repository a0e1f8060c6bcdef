//! Lowers window functions.

use lakebed_format::Result;
use lakebed_format::sort::SortKey;
use lakebed_query::{self as query, Bound, Plan as Physical};

use super::{Columns, Layout, Lowering, first_columns, project};
use crate::logical::{Expr, FrameBound, Window, WindowFunction, listed};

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
        WindowFunction::Other(function) => query::WindowFunction::Other(function.implementation.clone()),
    }
}

impl Lowering<'_> {
    pub(super) fn window(&self, window: &Window, input: Physical, layout: &Layout) -> Result<Physical> {
        let width = input.types().len();
        let mut columns = Columns::first(width);
        let mut column = |value: &Expr| self.expression(value, layout).map(|value| columns.add(value));
        let partition = window.partition.iter().map(&mut column).collect::<Result<_>>()?;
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
        let rows = project(input, columns.0, String::new).window(partition, order, calls).described(detail);
        Ok(project(rows, first_columns(width).chain(results).collect(), String::new))
    }
}
