//! The types of `sum` and `avg`. The executor computes them, exactly.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use lakebed_format::{Error, Type};
use lakebed_query::Arithmetic;

use crate::error::external;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Total {
    is_average: bool,
    signature: Signature,
}

pub(super) fn functions() -> Vec<Arc<AggregateUDF>> {
    [false, true]
        .map(|is_average| {
            Arc::new(Total { is_average, signature: Signature::any(1, Volatility::Immutable) }.into())
        })
        .to_vec()
}

/// The type in which the sum behind an average is kept, so that it cannot overflow in practice.
pub(crate) fn wide_sum_type(input: &DataType) -> DataType {
    match input {
        DataType::Decimal128(_, scale) => DataType::Decimal128(38, *scale),
        _ if input.is_integer() => DataType::Decimal128(38, 0),
        _ => DataType::Float64,
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        if self.is_average { "avg" } else { "sum" }
    }

    fn aliases(&self) -> &[String] {
        static MEAN: LazyLock<[String; 1]> = LazyLock::new(|| ["mean".to_owned()]);
        &MEAN[..usize::from(self.is_average)]
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match &types[0] {
            input @ DataType::Decimal128(..) if self.is_average => {
                Arithmetic::Divide.result_type(input, &DataType::Int64).map_err(external)
            }
            input if input.is_integer() => {
                Ok(if self.is_average { DataType::Float64 } else { DataType::Int64 })
            }
            input if input.is_floating() || input.is_null() || matches!(input, DataType::Decimal128(..)) => {
                Ok(wide_sum_type(input))
            }
            other => Err(external(Error::invalid(format!(
                "{} needs numbers, not {}",
                self.name(),
                Type::describe(other)
            )))),
        }
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Err(external(Error::unsupported(format!("{} in this place", self.name()))))
    }
}
