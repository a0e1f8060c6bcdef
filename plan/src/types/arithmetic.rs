//! The types of arithmetic on numbers.

use arrow::datatypes::DataType;
use lakebed_format::{Datum, Result};
use lakebed_query::Arithmetic;

use super::{MAX_DIGITS, Typing, decimal, digits};
use crate::logical::{Expr, Function};

/// A quotient has at most this many places, unless its dividend has more.
const MAX_QUOTIENT_PLACES: i32 = 18;
/// A product with more than 38 digits is rounded to this many places, unless a factor has more.
const MAX_PRODUCT_PLACES: i32 = 20;

/// The digits that the value of `operand` may have before its point.
fn whole_digits(operand: &Expr) -> i32 {
    let (whole, places) = digits(operand.data_type()).unwrap_or_default();
    let unscaled = operand.as_literal().and_then(|value| Datum::from_array(&value.0, 0)?.as_int());
    unscaled.map_or(whole, |value| value.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1 - places)
}

impl Typing {
    /// `left operator right`, for two numbers.
    pub fn arithmetic(&self, operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        let typed = |side: Expr, other: &DataType| {
            if side.data_type().is_null() && other.is_numeric() { side.cast(other) } else { side }
        };
        let left = typed(left, right.data_type());
        let right = typed(right, left.data_type());
        let first = operator.result_type(left.data_type(), right.data_type());
        let exact = digits(left.data_type()).zip(digits(right.data_type()));
        let has_decimal = left.data_type().is_decimal() || right.data_type().is_decimal();
        let data_type = match (operator, exact.filter(|_| has_decimal)) {
            // Each further digit of the divisor could put one more zero after the point.
            (Arithmetic::Divide, Some(((_, dividend_places), _))) => {
                let first = first?;
                let (_, first_places) = digits(&first).unwrap_or_default();
                let wanted = dividend_places + 3 + whole_digits(&right);
                let places = wanted.min(MAX_QUOTIENT_PLACES).max(first_places);
                let whole = digits(&first).map_or(0, |(whole, _)| whole);
                self.by_edition(first, decimal(whole, places))
            }
            (Arithmetic::Multiply, Some(((left_whole, left_places), (right_whole, right_places))))
                if left_places + right_places > MAX_PRODUCT_PLACES.max(left_places).max(right_places)
                    && left_whole + right_whole + left_places + right_places > MAX_DIGITS =>
            {
                let current = decimal(MAX_DIGITS, MAX_PRODUCT_PLACES.max(left_places).max(right_places));
                self.by_edition(first.unwrap_or(current.clone()), current)
            }
            _ => first?,
        };
        Ok(Expr::call(Function::Arithmetic(operator), vec![left, right], data_type))
    }

    /// Minus a number.
    pub fn negative(&self, value: Expr) -> Result<Expr> {
        let minus_one = Expr::integer(-1).cast(if value.data_type().is_floating() {
            value.data_type()
        } else {
            &DataType::Int8
        });
        self.arithmetic(Arithmetic::Multiply, value, minus_one)
    }
}
