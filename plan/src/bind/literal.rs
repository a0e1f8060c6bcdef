//! Literals, parameters and casts.

use arrow::array::BinaryViewArray;
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result, lock};
use lakebed_query::Arithmetic;
use sqlparser::ast::{self, Value};

use super::{Binder, refuse};
use crate::functions::{json, nested, time};
use crate::logical::{Expr, Function, Literal};
use crate::types::postgres_text::Reading;
use crate::types::{INTERVAL, is_moment, number};

fn bytes_of_hex(digits: &str) -> Option<Vec<u8>> {
    let nibbles = digits
        .chars()
        .map(|digit| digit.to_digit(16).map(|nibble| nibble as u8))
        .collect::<Option<Vec<u8>>>()?;
    Some(
        nibbles.rchunks(2).rev().map(|pair| pair.iter().fold(0, |byte, nibble| byte << 4 | nibble)).collect(),
    )
}

/// The standard's `'1-6' YEAR TO MONTH` or `'-2 03:04' DAY TO MINUTE`, with each of its units named.
fn spelled_out(text: &str, [first, last]: &[String; 2]) -> Option<String> {
    const UNITS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];
    let place = |unit: &String| UNITS.iter().position(|own| own == unit);
    let units = UNITS.get(place(first)?..=place(last)?)?;
    let sign = if text.trim().starts_with('-') { "-" } else { "" };
    let counts = Vec::from_iter(text.trim().trim_start_matches(['-', '+']).split(['-', ' ', ':']));
    let parts = counts.iter().zip(units).map(|(count, unit)| format!("{sign}{count} {unit}"));
    (counts.len() == units.len()).then(|| Vec::from_iter(parts).join(" "))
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
            | Value::SingleQuotedRawStringLiteral(text)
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
        let number = number.ok_or_else(|| Error::invalid(format!("the parameter {name} has no value")))?;
        match usize::from(number)
            .checked_sub(1)
            .map(|position| (position, self.planner.parameters.get(position)))
        {
            Some((position, Some(value)))
                if let Some(inferred) = &self.planner.inferred
                    && value.data_type().is_null() =>
            {
                Ok(Expr::null(
                    &self.typing().normalized(lock(inferred).get(&position).unwrap_or(&DataType::Null)),
                ))
            }
            Some((_, Some(value))) => {
                Ok(Expr::Literal(Literal(value.clone())).cast(&self.typing().normalized(value.data_type())))
            }
            Some((position, None)) if self.options.leaves_parameters_open => {
                Ok(Expr::call(Function::Parameter(position), Vec::new(), DataType::Null))
            }
            _ => Err(Error::invalid(format!("the parameter {name} has no value"))),
        }
    }

    pub(super) fn cast(&mut self, value: Expr, to: &ast::DataType, is_try: bool) -> Result<Expr> {
        let is_bare_numeric = matches!(
            to,
            ast::DataType::Numeric(ast::ExactNumberInfo::None)
                | ast::DataType::Decimal(ast::ExactNumberInfo::None)
        );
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
            // Snowflake makes a string of text that it casts, and a string in a VARIANT is its text here.
            _ if to.to_string().eq_ignore_ascii_case("VARIANT") && value.data_type().is_string() => {
                return Ok(value);
            }
            _ if super::json::is_json_type(to) => {
                let json = json::parsed(value).ok_or_else(|| Error::internal("a value is missing"))?;
                return Ok(if is_try { json.or_null() } else { json });
            }
            _ => self.typing().of_column(&lakebed_syntax::column_type(to)?),
        };
        // PostgreSQL's NUMERIC without a precision keeps every place of a decimal.
        if is_bare_numeric
            && self.typing().reading == Reading::Postgres
            && let (DataType::Decimal128(_, scale), DataType::Decimal128(_, kept)) = (value.data_type(), &to)
            && scale > kept
        {
            return Ok(value);
        }
        let value = match to {
            DataType::List(_) => nested::or_array_literal(value),
            DataType::Timestamp(..) if value.as_text() == Some("epoch") => Expr::text("1970-01-01 00:00:00Z"),
            _ if to.is_numeric() => self.time_as_number(value, &to)?,
            _ => value,
        };
        self.typing().explicit_cast(value, &to, is_try)
    }

    /// What a cast of `value` to the number `to` starts from. As in Spark, a timestamp gives its seconds since 1970.
    fn time_as_number(&mut self, value: Expr, to: &DataType) -> Result<Expr> {
        if !is_moment(value.data_type()) || !self.typing().is_current_edition() {
            return Ok(value);
        }
        if *value.data_type() == DataType::Date32 {
            return Err(Error::invalid(
                "a date is no number; use unix_date(d) for its days since 1970, or date_format",
            ));
        }
        let micros = self.function("unix_micros", vec![value])?.cast(&DataType::Decimal128(19, 0));
        let seconds = self.arithmetic(Arithmetic::Divide, micros, Expr::integer(1_000_000))?;
        if to.is_integer() { self.function("floor", vec![seconds]) } else { Ok(seconds) }
    }

    pub(super) fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        refuse([(
            leading_precision.is_some() || fractional_seconds_precision.is_some(),
            "a precision in an interval",
        )])?;
        let unit = leading_field.as_ref().map(|unit| unit.to_string().to_lowercase());
        if let Some(last) = last_field {
            let units = [unit.unwrap_or_default(), last.to_string().to_lowercase()];
            let spelled =
                self.constant(value, "INTERVAL")?.as_text().and_then(|text| spelled_out(text, &units));
            let refusal =
                || Error::invalid(format!("{value} is no interval of {} to {}", units[0], units[1]));
            return time::interval(Expr::text(&spelled.ok_or_else(refusal)?), None);
        }
        time::interval(self.expression(value)?, unit.as_deref())
    }
}
