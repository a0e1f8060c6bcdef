//! CAST and TRY_CAST, as functions that the optimizer folds by Lakebed's rules.

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakebed_format::Type;
use lakebed_format::convert::{convert, convert_or_null};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CastFunction {
    pub to: DataType,
    pub is_try: bool,
    signature: Signature,
}

pub(crate) fn call(input: Expr, to: DataType, is_try: bool) -> Expr {
    ScalarUDF::from(CastFunction { to, is_try, signature: Signature::any(1, Volatility::Immutable) })
        .call(vec![input])
}

/// Whether every value of `from` is the same value in `to`.
pub(crate) fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let digits = |data_type: &DataType| match data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((i32::from(*precision) - i32::from(*scale), *scale)),
        _ => None,
    };
    let holds_digits =
        digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1);
    from == to
        || from.is_null()
        || (from.is_string() && to.is_string())
        || (holds_digits && (from.is_integer() || to.is_decimal()))
}

impl ScalarUDFImpl for CastFunction {
    fn name(&self) -> &str {
        if self.is_try { "try_cast" } else { "cast" }
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(format!("{}({} AS {})", self.name(), arguments[0].schema_name(), Type::describe(&self.to)))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        super::invoke(&arguments, |input| {
            if self.is_try { convert_or_null(&input[0], &self.to) } else { convert(&input[0], &self.to) }
        })
    }
}
