//! An aggregate of coarser groups, from those of a view's finer ones.

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{Expr, ExprSchemable, LogicalPlanBuilder, col, lit, when};
use lakebed_query::Arithmetic;

use super::block::express;
use super::view::Known;
use crate::functions::{FUNCTIONS, arithmetic, cast};

/// The aggregates to compute over the view.
#[derive(Default)]
pub(super) struct Rollup(Vec<Expr>);

impl Rollup {
    /// Returns the column of its result.
    pub fn add(&mut self, call: Expr) -> Expr {
        let place = self.0.iter().position(|other| *other == call).unwrap_or(self.0.len());
        self.0.extend((place == self.0.len()).then_some(call));
        col(format!("part{place}"))
    }

    fn merged(&mut self, function: &str, column: Expr) -> Expr {
        self.add(FUNCTIONS.aggregate[function].call(vec![column]))
    }

    /// The result of `call`, which the query has `written` over `input`.
    pub fn coarser(
        &mut self,
        call: &Expr,
        written: &Expr,
        input: &DFSchema,
        view: &DFSchema,
        keys: &Known,
        aggregates: &Known,
    ) -> Option<Expr> {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = call else { return None };
        let held = |function: &str, arguments: &[Expr]| {
            let params =
                datafusion_expr::expr::AggregateFunctionParams { args: arguments.to_vec(), ..params.clone() };
            let call = Expr::AggregateFunction(AggregateFunction {
                func: FUNCTIONS.aggregate[function].clone(),
                params,
            });
            aggregates.iter().find(|(held, _)| *held == call).map(|(_, column)| column.clone())
        };
        match func.name() {
            name @ ("min" | "max") if let Some(column) = held(name, &params.args) => {
                Some(self.merged(name, column))
            }
            // The keys have each value at least once.
            name if params.distinct || ["min", "max"].contains(&name) => {
                express(call, keys).filter(|_| !keys.is_empty()).map(|call| self.add(call))
            }
            "sum" => Some(self.merged("sum", held("sum", &params.args)?)),
            "count" => {
                let total = self.merged("sum", held("count", &params.args)?);
                when(total.clone().is_null(), lit(0i64)).otherwise(total).ok()
            }
            "avg" => {
                let Expr::AggregateFunction(own) = written.clone().unalias_nested().data else { return None };
                let is_never_null = !own.params.args[0].nullable(input).ok()?;
                let count = held("count", &params.args)
                    .or_else(|| held("count", &[lit(1i64)]).filter(|_| is_never_null))?;
                let (sum, wanted) = (held("sum", &params.args)?, written.get_type(input).ok()?);
                let total = match (
                    Arithmetic::Divide.result_type(&sum.get_type(view).ok()?, &DataType::Int64).ok()?,
                    wanted,
                ) {
                    (DataType::Decimal128(_, places), DataType::Decimal128(_, wanted))
                        if places == wanted =>
                    {
                        self.merged("sum", sum)
                    }
                    // A sum of BIGINTs may overflow where their average does not.
                    (_, DataType::Float64) if sum.get_type(view).ok()?.is_integer() => cast::call(
                        self.merged("sum", cast::call(sum, DataType::Decimal128(38, 0), false)),
                        DataType::Float64,
                        false,
                    ),
                    (_, DataType::Float64) => self.merged("sum", sum),
                    _ => return None,
                };
                Some(arithmetic::call(Arithmetic::Divide, total, self.merged("sum", count)))
            }
            _ => None,
        }
    }

    /// Groups `rows` by `keys`. Returns that plan, and the keys and `results` as its columns.
    pub fn finish(
        self,
        rows: LogicalPlanBuilder,
        keys: Vec<Expr>,
        results: Vec<Expr>,
    ) -> Option<(LogicalPlanBuilder, Vec<Expr>)> {
        let named = |expressions: Vec<Expr>, prefix: &str| -> Vec<Expr> {
            expressions
                .into_iter()
                .enumerate()
                .map(|(place, expression)| expression.alias(format!("{prefix}{place}")))
                .collect()
        };
        let columns = (0..keys.len()).map(|place| col(format!("key{place}"))).chain(results).collect();
        Some((rows.aggregate(named(keys, "key"), named(self.0, "part")).ok()?, columns))
    }
}
