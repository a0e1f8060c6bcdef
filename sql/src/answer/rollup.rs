//! An aggregate of coarser groups, from those of a view's finer ones.

use arrow::datatypes::DataType;
use lakebed_plan::logical::{AggregateCall, AggregateFunction, Column, ColumnSet, Expr, Function, Plan};
use lakebed_query::Arithmetic;

use super::block::{Known, express};

/// The aggregates that a view holds, and its columns that hold them.
pub(super) type KnownAggregates = Vec<(AggregateCall, Expr)>;

/// The aggregates to compute over the view.
#[derive(Default)]
pub(super) struct Rollup(Vec<(Column, AggregateCall)>);

/// `call` with what `change` makes of each of its expressions.
pub(super) fn map_call(
    call: &AggregateCall,
    change: impl Fn(&Expr) -> Option<Expr>,
) -> Option<AggregateCall> {
    let mut call = call.clone();
    call.expressions_mut().try_for_each(|value| change(value).map(|changed| *value = changed))?;
    Some(call)
}

fn is_never_null(value: &Expr, never_null: &ColumnSet) -> bool {
    match value {
        Expr::Column(column) => never_null.contains(column),
        Expr::Literal(value) => !value.is_null(),
        _ => {
            matches!(value.as_call(), Some((Function::Arithmetic(_) | Function::Cast, operands)) if operands.iter().all(|operand| is_never_null(operand, never_null)))
        }
    }
}

impl Rollup {
    /// Returns the column of its result.
    pub fn add(&mut self, call: AggregateCall) -> Expr {
        let position = self.0.iter().position(|(_, other)| *other == call).unwrap_or_else(|| {
            self.0.push((Column::new(&call.to_string(), call.data_type.clone()), call));
            self.0.len() - 1
        });
        Expr::from(&self.0[position].0)
    }

    fn merged(&mut self, function: AggregateFunction, column: Expr) -> Expr {
        let data_type = column.data_type().clone();
        self.add(AggregateCall::new(function, vec![column], data_type))
    }

    /// The result of `call`, from the view's `keys` and `aggregates`.
    pub fn coarser(
        &mut self,
        call: &AggregateCall,
        keys: &Known,
        aggregates: &KnownAggregates,
        never_null: &ColumnSet,
    ) -> Option<Expr> {
        use AggregateFunction::{Average, Count, Max, Min, Other, Sum};
        let held = |function: AggregateFunction, arguments: &[Expr]| {
            let is_it = |held: &AggregateCall| {
                held.function == function
                    && held.arguments == arguments
                    && held.filter == call.filter
                    && !held.is_distinct
            };
            aggregates.iter().find(|(held, _)| is_it(held)).map(|(_, column)| column.clone())
        };
        match &call.function {
            extreme @ (Min | Max) if let Some(column) = held(extreme.clone(), &call.arguments) => {
                Some(self.merged(extreme.clone(), column))
            }
            // The keys have each value at least once.
            function if call.is_distinct || matches!(function, Min | Max) => {
                map_call(call, |value| express(value, keys))
                    .filter(|_| !keys.is_empty())
                    .map(|call| self.add(call))
            }
            Sum => Some(self.merged(Sum, held(Sum, &call.arguments)?)),
            Count => Some(self.merged(Sum, held(Count, &call.arguments)?).or_else(Expr::integer(0))),
            Average => {
                let count = held(Count, &call.arguments)
                    .or_else(|| held(Count, &[]).filter(|_| is_never_null(&call.arguments[0], never_null)))?;
                // A sum of BIGINTs may overflow where their average does not.
                let sum = held(Sum, &call.arguments)?
                    .cast(&AggregateCall::wide_sum_type(call.arguments[0].data_type()));
                let total = self.merged(Sum, sum);
                let total =
                    if call.data_type == DataType::Float64 { total.cast(&call.data_type) } else { total };
                Some(Expr::call(
                    Function::Arithmetic(Arithmetic::Divide),
                    vec![total, self.merged(Sum, count)],
                    call.data_type.clone(),
                ))
            }
            Min | Max | Other(_) => None,
        }
    }

    /// Groups `rows` by `keys`. Returns that plan, and the values of the keys and of `results` in it.
    pub fn finish(self, rows: Plan, keys: Vec<Expr>, results: Vec<Expr>) -> (Plan, Vec<Expr>) {
        let keys: Vec<(Column, Expr)> = keys.into_iter().map(|key| (Column::of(&key), key)).collect();
        let values = keys.iter().map(|(column, _)| Expr::from(column)).chain(results).collect();
        (rows.aggregate(keys, self.0), values)
    }
}
