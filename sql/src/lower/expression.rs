//! Lowers expressions. What the executor does not know itself goes to [`foreign`](super::foreign).

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::expr::{InList, ScalarFunction};
use datafusion_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator};
use lakebed_format::convert::convert;
use lakebed_format::{Comparison, Datum, Error, Result, Type};
use lakebed_query::Expr as Lowered;

use super::Lowering;
use crate::error::IntoOurs;
use crate::functions::apply::{ApplyFunction, needs_join};
use crate::functions::arithmetic::ArithmeticFunction;
use crate::functions::cast::CastFunction;

pub(super) fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

pub(crate) fn cast_if_needed(input: Lowered, from: &DataType, to: &DataType) -> Lowered {
    if from == to { input } else { Lowered::Cast(Box::new(input), to.clone()) }
}

/// The planner has made the types of compared values alike, but for NULL and names in nested types.
pub(super) fn common_type(a: &DataType, b: &DataType) -> DataType {
    datafusion_expr::binary::comparison_coercion(a, b).unwrap_or_else(|| a.clone())
}

/// The texts around the wildcards of a pattern that has `%` and no other special character.
fn pattern_parts(like: &datafusion_expr::Like) -> Option<Vec<&str>> {
    let pattern = like.pattern.as_literal()?.try_as_str()??;
    (pattern.contains('%')
        && !pattern.contains(['_', '\\'])
        && !like.case_insensitive
        && like.escape_char.is_none())
    .then(|| pattern.split('%').collect())
}

fn not(inner: Lowered) -> Lowered {
    Lowered::Not(Box::new(inner))
}

fn unless(negated: bool, inner: Lowered) -> Lowered {
    if negated { not(inner) } else { inner }
}

fn literal(value: &ScalarValue) -> Result<Lowered> {
    value.to_array().map(Lowered::Literal).ours()
}

impl Lowering<'_> {
    pub fn expressions<'e>(
        &self,
        expressions: impl IntoIterator<Item = &'e Expr>,
        schema: &DFSchema,
    ) -> Result<Vec<Lowered>> {
        expressions.into_iter().map(|expression| self.expression(expression, schema)).collect()
    }

    /// Lowers `expression`, and casts it if its type is not exactly `to`.
    pub(super) fn typed(&self, expression: &Expr, to: &DataType, schema: &DFSchema) -> Result<Lowered> {
        Ok(cast_if_needed(self.expression(expression, schema)?, &expression.get_type(schema).ours()?, to))
    }

    pub fn expression(&self, expression: &Expr, schema: &DFSchema) -> Result<Lowered> {
        let boxed = |inner: &Expr| self.expression(inner, schema).map(Box::new);
        Ok(match expression {
            Expr::Alias(alias) => self.expression(&alias.expr, schema)?,
            Expr::Column(column) => Lowered::Column(schema.index_of_column(column).ours()?),
            Expr::Literal(value, _) => literal(value)?,
            Expr::Not(inner) => Lowered::Not(boxed(inner)?),
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => Lowered::IsNull(boxed(inner)?),
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => not(Lowered::IsNull(boxed(inner)?)),
            Expr::Cast(cast) => self.typed(&cast.expr, cast.field.data_type(), schema)?,
            Expr::TryCast(cast) => Lowered::TryCast(boxed(&cast.expr)?, cast.field.data_type().clone()),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                Lowered::and(self.expressions([&**left, &**right], schema)?)
            }
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => Lowered::Or(
                self.expressions(datafusion_expr::utils::split_binary(expression, Operator::Or), schema)?,
            ),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match comparison(*op) {
                Some(comparison) => self.compare(comparison, left, right, schema)?,
                None => self
                    .shift(left, *op, right, schema)?
                    .map_or_else(|| self.foreign(expression, schema), Ok)?,
            },
            Expr::Between(between) => {
                let low = self.compare(Comparison::GreaterOrEqual, &between.expr, &between.low, schema)?;
                let within = Lowered::and([
                    low,
                    self.compare(Comparison::LessOrEqual, &between.expr, &between.high, schema)?,
                ]);
                unless(between.negated, within)
            }
            Expr::InList(list) => unless(list.negated, self.in_list(list, schema)?),
            Expr::Case(case) => self.case(case, &expression.get_type(schema).ours()?, schema)?,
            Expr::ScalarFunction(ScalarFunction { func, args }) => {
                if let Some(function) = func.inner().downcast_ref::<ArithmeticFunction>() {
                    Lowered::Arithmetic(
                        function.operator,
                        Box::new([*boxed(&args[0])?, *boxed(&args[1])?]),
                        expression.get_type(schema).ours()?,
                    )
                } else if let Some(function) = func.inner().downcast_ref::<ApplyFunction>() {
                    self.apply(function, args, schema)?
                } else if let Some(cast) = func.inner().downcast_ref::<CastFunction>() {
                    (if cast.is_try { Lowered::TryCast } else { Lowered::Cast })(
                        boxed(&args[0])?,
                        cast.to.clone(),
                    )
                } else {
                    self.foreign(expression, schema)?
                }
            }
            Expr::Like(like) => match pattern_parts(like)
                .map(|parts| boxed(&like.expr).map(|text| Lowered::like(*text, &parts)))
                .transpose()?
            {
                Some(fits) => unless(like.negated, fits),
                None => self.foreign(expression, schema)?,
            },
            Expr::ScalarSubquery(subquery) if subquery.outer_ref_columns.is_empty() => {
                self.scalar(subquery)?
            }
            _ if needs_join(expression) || matches!(expression, Expr::OuterReferenceColumn(..)) => {
                return Err(Error::unsupported(format!("{expression} in this place")));
            }
            _ => self.foreign(expression, schema)?,
        })
    }

    fn compare(
        &self,
        comparison: Comparison,
        left: &Expr,
        right: &Expr,
        schema: &DFSchema,
    ) -> Result<Lowered> {
        let common = common_type(&left.get_type(schema).ours()?, &right.get_type(schema).ours()?);
        Ok(Lowered::compare(
            comparison,
            self.typed(left, &common, schema)?,
            self.typed(right, &common, schema)?,
        ))
    }

    fn in_list(&self, list: &InList, schema: &DFSchema) -> Result<Lowered> {
        let data_type = list.expr.get_type(schema).ours()?;
        let constants: Option<Vec<&ScalarValue>> = list.list.iter().map(Expr::as_literal).collect();
        let stored = Type::from_arrow(&data_type)
            .ok()
            .filter(|stored| !stored.is_nested() && (stored.is_text() || stored.to_arrow() == data_type));
        let (Some(constants), Some(stored)) = (constants, stored.map(|stored| stored.to_arrow())) else {
            return list
                .list
                .iter()
                .map(|item| self.compare(Comparison::Equal, &list.expr, item, schema))
                .collect::<Result<_>>()
                .map(Lowered::Or);
        };
        let datum =
            |value: &&ScalarValue| Ok(Datum::from_array(&convert(&value.to_array().ours()?, &stored)?, 0));
        let values = constants.iter().map(datum).collect::<Result<Vec<_>>>()?;
        let found =
            Lowered::is_in(self.typed(&list.expr, &stored, schema)?, values.iter().flatten().cloned());
        Ok(if values.contains(&None) {
            Lowered::Or(vec![found, literal(&ScalarValue::Boolean(None))?])
        } else {
            found
        })
    }

    fn case(&self, case: &Case, data_type: &DataType, schema: &DFSchema) -> Result<Lowered> {
        let branch = |(when, then): &(Box<Expr>, Box<Expr>)| {
            let condition = match &case.expr {
                Some(operand) => self.compare(Comparison::Equal, operand, when, schema),
                None => self.expression(when, schema),
            };
            Ok([condition?, self.typed(then, data_type, schema)?])
        };
        let otherwise = match &case.else_expr {
            Some(otherwise) => self.typed(otherwise, data_type, schema)?,
            None => Lowered::Literal(arrow::array::new_null_array(data_type, 1)),
        };
        Ok(Lowered::Case(case.when_then_expr.iter().map(branch).collect::<Result<_>>()?, Box::new(otherwise)))
    }
}
