//! Unary and binary operators, and ANY and ALL.

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Error, Result, Type};
use lakebed_query::Arithmetic;
use sqlparser::ast::{self, BinaryOperator, UnaryOperator, Value};

use super::Binder;
use super::level::Clause;
use super::literal::number_literal;
use crate::functions::{BitOperator, bitwise, nested, text, time};
use crate::logical::{Expr, LambdaKind};
use crate::types::{is_interval, number};

pub(super) fn comparison_of(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

impl Binder<'_> {
    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &ast::Expr) -> Result<Expr> {
        match (operator, operand) {
            // The least BIGINT has no positive counterpart.
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }),
            ) => number_literal(&format!("-{digits}")),
            (UnaryOperator::Minus | UnaryOperator::Plus, _) => {
                let value = self.expression(operand)?;
                match value.data_type() {
                    other if operator == UnaryOperator::Plus && other.is_temporal() => Ok(value),
                    other if !other.is_numeric() && !other.is_null() && !is_interval(other) => {
                        Err(Error::invalid(format!(
                            "the sign {operator} needs a number or an interval, not {}",
                            Type::describe(other)
                        )))
                    }
                    other if operator == UnaryOperator::Plus || other.is_null() => Ok(value),
                    other if is_interval(other) => {
                        self.arithmetic(Arithmetic::Multiply, value, Expr::integer(-1))
                    }
                    _ => self.typing().negative(value),
                }
            }
            (UnaryOperator::Not, _) => Ok(self.condition(operand, "NOT")?.negated()),
            (UnaryOperator::BitwiseNot, _) => {
                let value = self.expression(operand)?;
                bitwise(&self.functions, BitOperator::Xor, value, Expr::integer(-1).cast(&DataType::Int8))
            }
            _ => Err(Error::unsupported(format!("the operator {operator}"))),
        }
    }

    pub(super) fn arithmetic(&self, operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        if left.data_type().is_temporal() || right.data_type().is_temporal() {
            time::operate(&self.functions, operator, left, right)
        } else {
            // As in MySQL, a truth value counts as 1 or 0.
            let [left, right] = [left, right].map(|side| match side.data_type() {
                DataType::Boolean => side.cast(&DataType::Int32),
                _ => side,
            });
            // As in MySQL, Spark and Snowflake, text beside a number is read as one.
            let as_number = |side: &Expr, other: &Expr| match side.data_type().is_string()
                && other.data_type().is_numeric()
            {
                true => {
                    side.as_text().and_then(number).unwrap_or_else(|| side.clone().cast(&DataType::Float64))
                }
                false => side.clone(),
            };
            self.typing().arithmetic(operator, as_number(&left, &right), as_number(&right, &left))
        }
    }

    /// `value LIKE pattern`, or with ANY or ALL before several patterns.
    pub(super) fn like(
        &mut self,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::Expr>,
        ignores_case: bool,
        is_negated: bool,
        is_any: bool,
    ) -> Result<Expr> {
        let value = self.expression(value)?;
        let is_spelled_out = value.data_type().is_numeric() || value.data_type().is_temporal();
        let value = if is_spelled_out { value.cast(&crate::types::TEXT) } else { value };
        let escape = escape.map(|escape| self.expression(escape)).transpose()?;
        let listed = match pattern {
            ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
                if name.to_string().eq_ignore_ascii_case("all") =>
            {
                super::call::plain_arguments("ALL", &list.args)?
            }
            ast::Expr::Tuple(patterns) if is_any => patterns.iter().collect(),
            _ if is_any => vec![pattern],
            _ => {
                return Ok(text::like(value, self.expression(pattern)?, escape, ignores_case)?
                    .negated_if(is_negated));
            }
        };
        let patterns = match <[Expr; 1]>::try_from(self.expressions(listed)?) {
            Ok([list]) if list.data_type().is_nested() => list,
            other => nested::array(&self.functions, other.map_or_else(|patterns| patterns, Vec::from))?,
        };
        // It holds for all if its opposite holds for none.
        let level = self.lambdas.len() + 1;
        let [element, _] = nested::lambda_parameters(&patterns, level)?;
        let any = |value: Vec<Expr>| {
            let test =
                text::like(value[0].clone(), element, escape, ignores_case)?.negated_if(is_negated == is_any);
            Ok::<_, Error>(nested::any_is_true(nested::lambda(LambdaKind::Transform, level, patterns, test)))
        };
        Ok(Expr::with_each_once(vec![value], any)?.negated_if(!is_any))
    }

    pub(super) fn binary(
        &mut self,
        written_left: &ast::Expr,
        operator: &BinaryOperator,
        right: &ast::Expr,
    ) -> Result<Expr> {
        use BinaryOperator::*;
        if let (ast::Expr::Tuple(first), Overlaps, ast::Expr::Tuple(second)) = (written_left, operator, right)
        {
            let bounds = self.expressions(first.iter().chain(second))?;
            return self.function("overlaps", bounds);
        }
        if let Some(name) = super::json::editor_of(written_left, operator, right) {
            let operands = self.expressions([written_left, right])?;
            return self.function(name, operands);
        }
        let mut left = self.expression(written_left)?;
        let level = self.level();
        let outer_guards = level.guards.len();
        // The operands of a filter's own AND become filters one after the other, and need no guard.
        let is_guard =
            *operator == Or || (*operator == And && (outer_guards > 0 || level.clause == Clause::Select));
        if is_guard && *left.data_type() == DataType::Boolean {
            level.guards.push(left.clone().not_distinct_from(Expr::truth(*operator == Or)).negated());
        }
        let mut right = self.expression(right)?;
        self.level().guards.truncate(outer_guards);
        if let Some(value) = self.json_operator(operator, &left, &right)? {
            return Ok(value);
        }
        if comparison_of(operator).is_some() {
            left = self.beside_string(written_left, left, &right)?;
            if matches!(left.data_type(), DataType::List(_)) && right.as_text().is_some() {
                right = nested::or_array_literal(right).cast(left.data_type());
            }
        }
        if matches!(operator, PGOverlap | AtArrow | ArrowAt) {
            let right = if right.data_type().is_string() {
                nested::or_array_literal(right).cast(left.data_type())
            } else {
                right
            };
            let operands = if *operator == ArrowAt { vec![right, left] } else { vec![left, right] };
            return self
                .function(if *operator == PGOverlap { "array_has_any" } else { "array_has_all" }, operands);
        }
        let functions = &self.functions;
        let truths = |left, right| {
            [left, right]
                .into_iter()
                .map(|side| self.typing().condition(side, &operator.to_string()))
                .collect::<Result<Vec<_>>>()
        };
        match operator {
            _ if let Some(comparison) = comparison_of(operator) => {
                self.typing().compare(comparison, left, right)
            }
            Spaceship => self.typing().not_distinct(left, right),
            And => truths(left, right).map(Expr::and),
            Or => truths(left, right).map(Expr::or),
            Xor => truths(left, right)
                .map(|mut sides| sides.remove(0).compare(Comparison::NotEqual, sides.remove(0))),
            Plus => self.arithmetic(Arithmetic::Add, left, right),
            Minus => self.arithmetic(Arithmetic::Subtract, left, right),
            Multiply => self.arithmetic(Arithmetic::Multiply, left, right),
            Divide => self.arithmetic(Arithmetic::Divide, left, right),
            MyIntegerDivide | DuckIntegerDivide => self.arithmetic(Arithmetic::WholeDivide, left, right),
            Modulo => self.arithmetic(Arithmetic::Remainder, left, right),
            StringConcat => text::concatenate(functions, left, right),
            BitwiseAnd => bitwise(functions, BitOperator::And, left, right),
            BitwiseOr => bitwise(functions, BitOperator::Or, left, right),
            BitwiseXor | PGBitwiseXor => bitwise(functions, BitOperator::Xor, left, right),
            PGBitwiseShiftLeft => bitwise(functions, BitOperator::ShiftLeft, left, right),
            PGBitwiseShiftRight => bitwise(functions, BitOperator::ShiftRight, left, right),
            PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => {
                let matches = text::matches_regex(
                    functions,
                    left,
                    right,
                    matches!(operator, PGRegexIMatch | PGRegexNotIMatch),
                )?;
                Ok(matches.negated_if(matches!(operator, PGRegexNotMatch | PGRegexNotIMatch)))
            }
            PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch => {
                let matches =
                    text::like(left, right, None, matches!(operator, PGILikeMatch | PGNotILikeMatch))?;
                Ok(matches.negated_if(matches!(operator, PGNotLikeMatch | PGNotILikeMatch)))
            }
            PGStartsWith => functions.call("starts_with", vec![left, right]),
            Custom(symbol) if symbol == "**" => functions.call("power", vec![left, right]),
            _ => Err(Error::unsupported(format!("the operator {operator}"))),
        }
    }

    /// `left operator ANY (right)`, or with `is_all` ALL, of a query or an array.
    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: &BinaryOperator,
        right: &ast::Expr,
        is_all: bool,
    ) -> Result<Expr> {
        let comparison = comparison_of(operator)
            .ok_or_else(|| Error::unsupported(format!("the operator {operator} before ANY or ALL")))?;
        // A comparison holds for all if its opposite holds for none.
        let comparison = if is_all { comparison.negated() } else { comparison };
        let any = match right {
            ast::Expr::Subquery(query) => self.any_row(left, comparison, query)?,
            _ => {
                let [value, list] = [self.expression(left)?, self.expression(right)?];
                nested::any_element(&self.functions, comparison, value, list, self.lambdas.len() + 1)?
            }
        };
        Ok(any.negated_if(is_all))
    }
}
