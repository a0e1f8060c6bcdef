//! Literals, parameters and casts.

use arrow::array::BinaryViewArray;
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use sqlparser::ast::{self, Value};

use super::{Binder, refuse};
use crate::functions::time;
use crate::logical::{Expr, Function, Literal};
use crate::types::{INTERVAL, number};

fn bytes_of_hex(digits: &str) -> Option<Vec<u8>> {
    let nibbles = digits
        .chars()
        .map(|digit| digit.to_digit(16).map(|nibble| nibble as u8))
        .collect::<Option<Vec<u8>>>()?;
    Some(
        nibbles.rchunks(2).rev().map(|pair| pair.iter().fold(0, |byte, nibble| byte << 4 | nibble)).collect(),
    )
}

/// The literal for the digits of a number.
pub(super) fn number_literal(digits: &str) -> Result<Expr> {
    number(&digits.replace('_', "")).ok_or_else(|| Error::invalid(format!("{digits} is no number")))
}

impl Binder<'_> {
    pub(super) fn literal(&self, value: &Value) -> Result<Expr> {
        Ok(match value {
            Value::Null => Expr::null(&DataType::Null),
            Value::Boolean(truth) => Expr::truth(*truth),
            Value::Number(digits, _) => number_literal(digits)?,
            Value::SingleQuotedString(text)
            | Value::DoubleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::UnicodeStringLiteral(text)
            | Value::NationalStringLiteral(text)
            | Value::DollarQuotedString(ast::DollarQuotedString { value: text, tag: _ }) => Expr::text(text),
            Value::HexStringLiteral(digits) => {
                let bytes = bytes_of_hex(digits)
                    .ok_or_else(|| Error::invalid(format!("{value} has digits that are not hexadecimal")))?;
                Expr::literal(BinaryViewArray::from(vec![&bytes[..]]))
            }
            Value::Placeholder(name) => self.parameter(name)?,
            other => return Err(Error::unsupported(format!("the literal {other}"))),
        })
    }

    /// A parameter with a value is typed like a literal.
    fn parameter(&self, name: &str) -> Result<Expr> {
        let number = name.strip_prefix('$').and_then(|number| number.parse::<u16>().ok());
        let number = number
            .ok_or_else(|| Error::unsupported(format!("the parameter {name} ($1, $2 and so on are)")))?;
        match usize::from(number)
            .checked_sub(1)
            .map(|position| (position, self.planner.parameters.get(position)))
        {
            Some((_, Some(value))) => {
                Ok(Expr::Literal(Literal(value.clone())).cast(&self.typing().normalized(value.data_type())))
            }
            Some((position, None)) if self.options.leaves_parameters_open => {
                Ok(Expr::call(Function::Parameter(position), Vec::new(), DataType::Null))
            }
            _ => Err(Error::invalid(format!("the parameter {name} has no value"))),
        }
    }

    pub(super) fn cast(&self, value: Expr, to: &ast::DataType, is_try: bool) -> Result<Expr> {
        let to = match to {
            ast::DataType::Interval { fields, precision } => {
                refuse([(
                    fields.is_some() || precision.is_some(),
                    "a unit or a precision in the type INTERVAL",
                )])?;
                if value.data_type().is_string() && !is_try {
                    return time::interval(value, None);
                }
                INTERVAL
            }
            _ => self.typing().of_column(&lakebed_syntax::column_type(to)?),
        };
        self.typing().explicit_cast(value, &to, is_try)
    }

    pub(super) fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        refuse([
            (
                leading_precision.is_some() || fractional_seconds_precision.is_some(),
                "a precision in an interval",
            ),
            (last_field.is_some(), "an interval with two units, such as DAY TO HOUR"),
        ])?;
        let unit = leading_field.as_ref().map(|unit| unit.to_string().to_lowercase());
        time::interval(self.expression(value)?, unit.as_deref())
    }
}
