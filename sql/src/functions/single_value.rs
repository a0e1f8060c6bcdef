//! The check that a correlated scalar subquery gave at most one row.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::Result;
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakebed_format::Error;

#[derive(Debug, PartialEq, Eq, Hash)]
struct SingleValue(Signature);

/// Takes the value and the number of rows.
pub(crate) fn call(arguments: Vec<Expr>) -> Expr {
    ScalarUDF::from(SingleValue(Signature::any(2, Volatility::Immutable))).call(arguments)
}

impl ScalarUDFImpl for SingleValue {
    fn name(&self) -> &str {
        "single_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        super::invoke(&arguments, |arguments| {
            match arguments[1].as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1) {
                true => Err(Error::invalid("a scalar subquery gives more than one row")),
                false => Ok(arguments[0].clone()),
            }
        })
    }
}
