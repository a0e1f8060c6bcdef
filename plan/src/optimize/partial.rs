//! Aggregates that can be computed in two steps: for parts of their rows first, and then from those results.

use arrow::datatypes::DataType;

use crate::logical::{AggregateCall, AggregateFunction, Column, Expr};

/// The sums of parts of decimals with at most so many digits cannot overflow in practice.
const MAX_SUMMED_DIGITS: u8 = 28;

/// The sums, counts and extremes that some aggregates are made of.
#[derive(Default)]
pub(super) struct Partials(pub Vec<(Column, AggregateCall)>);

/// How an aggregate follows from its partial results, which are known by their positions.
#[derive(Clone, Copy)]
pub(super) enum Recipe {
    Count(usize),
    /// A sum or an extreme.
    Value(usize),
    /// A sum and a count.
    Average(usize, usize),
}

impl Partials {
    fn position(&mut self, call: AggregateCall) -> usize {
        self.0.iter().position(|(_, known)| *known == call).unwrap_or_else(|| {
            self.0.push((Column::new(&call.to_string(), call.data_type.clone()), call));
            self.0.len() - 1
        })
    }

    /// Adds what `call` is made of, unless it cannot be computed in steps.
    pub fn add(&mut self, call: &AggregateCall) -> Option<Recipe> {
        if call.is_distinct || call.arguments.iter().chain(&call.filter).any(Expr::is_volatile) {
            return None;
        }
        let part = |function, data_type| AggregateCall { function, data_type, ..call.clone() };
        let sum = || match call.arguments[0].data_type() {
            DataType::Decimal128(digits, _) if *digits > MAX_SUMMED_DIGITS => None,
            summed => Some(part(AggregateFunction::Sum, AggregateCall::wide_sum_type(summed))),
        };
        Some(match call.function {
            AggregateFunction::Count => Recipe::Count(self.position(call.clone())),
            AggregateFunction::Min | AggregateFunction::Max => Recipe::Value(self.position(call.clone())),
            AggregateFunction::Sum => Recipe::Value(self.position(sum()?)),
            AggregateFunction::Average => Recipe::Average(
                self.position(sum()?),
                self.position(part(AggregateFunction::Count, DataType::Int64)),
            ),
            AggregateFunction::Other(_) => return None,
        })
    }

    /// The columns of the partial results.
    pub fn columns(&self) -> Vec<Column> {
        self.0.iter().map(|(column, _)| column.clone()).collect()
    }

    /// The call that combines the values which `input` has of the partial result at `position`.
    pub fn combined(&self, position: usize, input: &Column) -> AggregateCall {
        let function = match &self.0[position].1.function {
            AggregateFunction::Count => AggregateFunction::Sum,
            same => same.clone(),
        };
        AggregateCall::new(function, vec![input.into()], input.data_type().clone())
    }
}

impl Recipe {
    /// The result of `data_type`, from the `total` of each partial result. A total of no parts is NULL.
    pub fn result(self, data_type: &DataType, mut total: impl FnMut(usize) -> Expr) -> Expr {
        match self {
            Self::Count(count) => total(count).or_else(Expr::integer(0)),
            Self::Value(value) => total(value).cast(data_type),
            Self::Average(sum, count) => AggregateCall::average(total(sum), total(count), data_type),
        }
    }
}
