//! Lowers window functions. Those over the same partitions and order share one sort.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::expr::{WindowFunction as Call, WindowFunctionParams};
use datafusion_expr::{
    Expr, ExprSchemable, Operator, Window, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
    binary_expr, cast, lit, when,
};
use lakebed_format::sort::SortKey;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Arithmetic, Bound, Plan, WindowCall, WindowFunction};

use super::expression::{cast_if_needed, common_type};
use super::{Lowering, listed, project};
use crate::error::IntoOurs;
use crate::functions::{arithmetic, totals::wide_sum_type};

/// The functions of one window, and the columns that they need computed.
struct Builder<'a> {
    lowering: &'a Lowering<'a>,
    schema: &'a DFSchema,
    columns: Vec<query::Expr>,
    calls: Vec<WindowCall>,
}

/// How a function's value follows from the executor's calls.
enum Outcome {
    Call(usize),
    Average { sum: usize, count: usize, data_type: DataType },
}

fn order_of(key: &datafusion_expr::SortExpr) -> SortOptions {
    SortOptions { descending: !key.asc, nulls_first: key.nulls_first }
}

impl Builder<'_> {
    fn lowered_column(&mut self, expression: query::Expr) -> usize {
        if let query::Expr::Column(column) = expression {
            return column;
        }
        self.columns.push(expression);
        self.columns.len() - 1
    }

    fn column(&mut self, expression: &Expr) -> Result<usize> {
        Ok(self.lowered_column(self.lowering.expression(expression, self.schema)?))
    }

    fn bound(&mut self, params: &WindowFunctionParams, bound: &WindowFrameBound) -> Result<Bound> {
        let (offset, is_forward) = match (bound, params.window_frame.units) {
            _ if bound.is_unbounded() => return Ok(Bound::Unbounded),
            (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => return Ok(Bound::Rows(0)),
            (WindowFrameBound::CurrentRow, _) => return Ok(Bound::Peers(0)),
            (WindowFrameBound::Preceding(offset), _) => (offset, false),
            (WindowFrameBound::Following(offset), _) => (offset, true),
        };
        let count = |count: u64| i64::try_from(count).unwrap_or(i64::MAX) * if is_forward { 1 } else { -1 };
        let key = match (params.window_frame.units, offset, &params.order_by[..]) {
            (WindowFrameUnits::Rows, ScalarValue::UInt64(Some(rows)), _) => {
                return Ok(Bound::Rows(count(*rows)));
            }
            (WindowFrameUnits::Groups, ScalarValue::UInt64(Some(groups)), _) => {
                return Ok(Bound::Peers(count(*groups)));
            }
            (_, _, [key]) => key,
            _ => return Err(Error::invalid("a RANGE frame with an offset needs exactly one ORDER BY key")),
        };
        // A limit may lie outside the key's type, so it is computed in a wider one.
        let (key_type, adds) = (key.expr.get_type(self.schema).ours()?, is_forward == key.asc);
        let wide = match &key_type {
            DataType::Date32 => {
                cast(key.expr.clone(), DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, None))
            }
            integer if integer.is_integer() => cast(key.expr.clone(), DataType::Decimal128(20, 0)),
            _ => key.expr.clone(),
        };
        let limit = match key_type.is_numeric() {
            true => arithmetic::call(
                if adds { Arithmetic::Add } else { Arithmetic::Subtract },
                wide.clone(),
                lit(offset.clone()),
            ),
            false => binary_expr(
                wide.clone(),
                if adds { Operator::Plus } else { Operator::Minus },
                lit(offset.clone()),
            ),
        };
        let common = common_type(&wide.get_type(self.schema).ours()?, &limit.get_type(self.schema).ours()?);
        Ok(Bound::Value {
            key: self.column(&cast(wide, common.clone()))?,
            limit: self.column(&cast(limit, common))?,
            order: order_of(key),
        })
    }

    fn add(&mut self, call: &Call, data_type: DataType) -> Result<Outcome> {
        let params = &call.params;
        let frame = [
            self.bound(params, &params.window_frame.start_bound)?,
            self.bound(params, &params.window_frame.end_bound)?,
        ];
        let null = lit(ScalarValue::Null);
        let shift = match (call.fun.name(), params.args.get(1)) {
            // No row lies at a distance of NULL.
            ("lag" | "lead" | "nth_value", Some(Expr::Literal(offset, _))) if offset.is_null() => {
                Some((0, &null, &null))
            }
            _ => offset_of(call).map(|offset| (offset, &params.args[0], params.args.get(2).unwrap_or(&null))),
        };
        if let Some((offset, value, default)) = shift {
            let mut column = |value| {
                self.lowering.typed(value, &data_type, self.schema).map(|value| self.lowered_column(value))
            };
            let arguments = vec![column(value)?, column(default)?];
            self.calls.push(WindowCall {
                function: WindowFunction::Shift(offset),
                arguments,
                frame,
                data_type,
            });
            return Ok(Outcome::Call(self.calls.len() - 1));
        }
        let is_aggregate = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_));
        let native = match (call.fun.name(), params.distinct) {
            ("row_number", _) => Some(WindowFunction::RowNumber),
            ("rank", _) => Some(WindowFunction::Rank),
            ("dense_rank", _) => Some(WindowFunction::DenseRank),
            ("min", _) => Some(WindowFunction::Min),
            ("max", _) => Some(WindowFunction::Max),
            ("count", false) if params.args.len() == 1 => Some(WindowFunction::Count),
            ("sum" | "avg", false) => Some(WindowFunction::Sum),
            (name @ ("sum" | "avg"), true) => {
                return Err(Error::unsupported(format!("{name}(DISTINCT …) as a window function")));
            }
            _ => None,
        };
        let (function, arguments) = match native {
            // These skip NULL, so that is what a row becomes that the filter drops.
            Some(function) if is_aggregate => {
                let filtered = params
                    .filter
                    .as_ref()
                    .map(|filter| when((**filter).clone(), params.args[0].clone()).end())
                    .transpose()
                    .ours()?;
                (function, vec![self.column(filtered.as_ref().unwrap_or(&params.args[0]))?])
            }
            Some(function) => (function, Vec::new()),
            None => {
                let (function, arguments) = self.lowering.foreign_window(call, &data_type, self.schema)?;
                (function, arguments.into_iter().map(|argument| self.lowered_column(argument)).collect())
            }
        };
        let first = self.calls.len();
        if call.fun.name() != "avg" {
            self.calls.push(WindowCall { function, arguments, frame, data_type });
            return Ok(Outcome::Call(first));
        }
        self.calls.push(WindowCall {
            function,
            arguments: arguments.clone(),
            frame,
            data_type: wide_sum_type(&params.args[0].get_type(self.schema).ours()?),
        });
        self.calls.push(WindowCall {
            function: WindowFunction::Count,
            arguments,
            frame,
            data_type: DataType::Int64,
        });
        Ok(Outcome::Average { sum: first, count: first + 1, data_type })
    }
}

/// How far on a plain `lead` or `lag` looks.
fn offset_of(call: &Call) -> Option<i64> {
    let sign = [("lead", 1), ("lag", -1)].into_iter().find(|(name, _)| *name == call.fun.name())?.1;
    let WindowFunctionParams { args, null_treatment: None, filter: None, distinct: false, .. } = &call.params
    else {
        return None;
    };
    match &args[..] {
        [_] => Some(sign),
        [_, Expr::Literal(ScalarValue::Int64(Some(offset)), _), ..] => offset.checked_mul(sign),
        _ => None,
    }
}

fn call_of(expression: &Expr) -> Result<&Call> {
    match expression {
        Expr::Alias(alias) => call_of(&alias.expr),
        Expr::WindowFunction(call) => Ok(call),
        other => Err(Error::unsupported(format!("{other} as a window function"))),
    }
}

impl Lowering<'_> {
    pub(super) fn window(&self, node: &Window) -> Result<Plan> {
        let (schema, mut plan) = (node.input.schema(), self.plan(&node.input)?);
        let width = schema.fields().len();
        let calls = node.window_expr.iter().map(call_of).collect::<Result<Vec<_>>>()?;
        for run in calls.chunk_by(|a, b| {
            a.params.partition_by == b.params.partition_by && a.params.order_by == b.params.order_by
        }) {
            let done = plan.types().len();
            let mut builder = Builder {
                lowering: self,
                schema,
                columns: (0..done).map(query::Expr::Column).collect(),
                calls: Vec::new(),
            };
            let partition =
                run[0].params.partition_by.iter().map(|key| builder.column(key)).collect::<Result<_>>()?;
            let order = run[0]
                .params
                .order_by
                .iter()
                .map(|key| Ok(SortKey { column: builder.column(&key.expr)?, options: order_of(key) }))
                .collect::<Result<_>>()?;
            let outcomes = (done..)
                .zip(run)
                .map(|(column, call)| builder.add(call, node.schema.field(column).data_type().clone()))
                .collect::<Result<Vec<_>>>()?;
            let Builder { columns, calls, .. } = builder;
            let first = columns.len();
            plan = project(plan, columns, String::new)
                .window(partition, order, calls)
                .described(listed(&node.window_expr[done - width..][..run.len()]));
            let value = |outcome| match outcome {
                Outcome::Call(call) => query::Expr::Column(first + call),
                Outcome::Average { sum, count, data_type } => {
                    let (sum_type, sum) = (&plan.types()[first + sum], query::Expr::Column(first + sum));
                    let sum =
                        if data_type.is_decimal() { sum } else { cast_if_needed(sum, sum_type, &data_type) };
                    query::Expr::Arithmetic(
                        Arithmetic::Divide,
                        Box::new([sum, query::Expr::Column(first + count)]),
                        data_type,
                    )
                }
            };
            let kept = (0..done).map(query::Expr::Column).chain(outcomes.into_iter().map(value)).collect();
            plan = project(plan, kept, String::new);
        }
        Ok(plan)
    }
}
