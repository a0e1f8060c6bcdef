//! The arithmetic operators, as functions that the optimizer folds by Lakebed's rules.

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakebed_query::{Arithmetic, Vector};

use crate::error::external;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArithmeticFunction {
    pub operator: Arithmetic,
    signature: Signature,
}

pub(crate) fn call(operator: Arithmetic, left: Expr, right: Expr) -> Expr {
    ScalarUDF::from(ArithmeticFunction { operator, signature: Signature::any(2, Volatility::Immutable) })
        .call(vec![left, right])
}

impl ScalarUDFImpl for ArithmeticFunction {
    fn name(&self) -> &str {
        ["add", "subtract", "multiply", "divide", "div", "remainder"][self.operator as usize]
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(format!("({} {} {})", arguments[0].schema_name(), self.operator, arguments[1].schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.operator.result_type(&types[0], &types[1]).map_err(external)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        super::invoke(&arguments, |sides| {
            self.operator
                .apply(
                    &Vector::Flat(sides[0].clone()),
                    &Vector::Flat(sides[1].clone()),
                    arguments.return_type(),
                )?
                .array()
        })
    }
}
