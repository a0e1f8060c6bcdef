//! The part of a WHERE clause that statistics can answer.

use arrow::array::Scalar;
use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use lakebed_format::{Column, Comparison, Filter, Literal, Predicate, Schema, col};

use super::expression::comparison;
use crate::functions::cast::{CastFunction, is_widening};

/// Translates conditions on the columns of `table`, which the planner knows as `planned`.
pub(super) struct Pruning<'a> {
    pub table: &'a Schema,
    pub planned: &'a DFSchema,
}

fn literal(expression: &Expr) -> Option<Literal> {
    Some(Scalar::new(expression.as_literal()?.to_array().ok()?).into())
}

fn text(expression: &Expr) -> Option<&str> {
    expression.as_literal()?.try_as_str()?
}

fn cast_parts(expression: &Expr) -> Option<(&Expr, &DataType)> {
    match expression {
        Expr::Cast(cast) => Some((&cast.expr, cast.field.data_type())),
        Expr::ScalarFunction(call) => call
            .func
            .inner()
            .downcast_ref::<CastFunction>()
            .filter(|cast| !cast.is_try)
            .map(|cast| (&call.args[0], &cast.to)),
        _ => None,
    }
}

impl Pruning<'_> {
    /// Accepts at least the rows for which all `conditions` are true.
    pub fn predicate(&self, conditions: &[Expr]) -> Predicate {
        Predicate::and(conditions.iter().filter_map(|condition| self.filter(condition).bind(self.table).ok()))
    }

    /// Accepts just those rows, if there is such a predicate.
    pub fn exact_predicate(&self, conditions: &[Expr]) -> Option<Predicate> {
        let exact = |condition| Some(self.filter(condition)).filter(Filter::is_exact)?.bind(self.table).ok();
        conditions.iter().map(exact).collect::<Option<Vec<_>>>().map(Predicate::and)
    }

    fn filter(&self, condition: &Expr) -> Filter {
        self.translate(condition).unwrap_or_else(Filter::opaque)
    }

    /// The column whose values `expression` has, through casts that change none of them.
    fn column(&self, expression: &Expr) -> Option<Column> {
        use DataType::*;
        if let Expr::Column(column) = expression {
            return Some(col(&self.table.fields().get(self.planned.index_of_column(column).ok()?)?.name));
        }
        let (input, to) = cast_parts(expression)?;
        let keeps_values = match (&input.get_type(self.planned).ok()?, to) {
            (Float32, Float64) => true,
            (Timestamp(from_unit, Some(_)), Timestamp(unit, Some(_))) => from_unit <= unit,
            // A wall clock and an instant agree in UTC alone.
            (Timestamp(from_unit, None), Timestamp(unit, zone)) => {
                from_unit <= unit && zone.as_deref().is_none_or(|zone| zone == "UTC")
            }
            (Date32, Timestamp(_, zone)) => zone.as_deref().is_none_or(|zone| zone == "UTC"),
            (from, _) => is_widening(from, to),
        };
        keeps_values.then(|| self.column(input)).flatten()
    }

    fn translate(&self, condition: &Expr) -> Option<Filter> {
        let negated_if = |negated: bool, filter: Filter| if negated { !filter } else { filter };
        Some(match condition {
            Expr::Alias(alias) => self.filter(&alias.expr),
            Expr::Not(inner) => !self.filter(inner),
            Expr::Column(_) => self.column(condition)?.eq(true),
            Expr::IsNull(inner) => self.column(inner)?.is_null(),
            Expr::IsNotNull(inner) => self.column(inner)?.is_not_null(),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                self.filter(left).and(self.filter(right))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                self.filter(left).or(self.filter(right))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if left.as_literal().is_some() => {
                self.compare(right, comparison(*op)?.mirrored(), left)?
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.compare(left, comparison(*op)?, right)?
            }
            Expr::Between(between) => negated_if(
                between.negated,
                self.column(&between.expr)?.between(literal(&between.low)?, literal(&between.high)?),
            ),
            Expr::InList(list) => negated_if(
                list.negated,
                self.column(&list.expr)?.is_in(list.list.iter().map(literal).collect::<Option<Vec<_>>>()?),
            ),
            Expr::Like(like) if !like.case_insensitive && like.escape_char.is_none() => {
                let pattern = text(&like.pattern)?;
                let (prefix, rest) = pattern.split_at(pattern.find(['%', '_', '\\'])?);
                let starts = self.column(&like.expr)?.starts_with(prefix);
                negated_if(like.negated, if rest == "%" { starts } else { starts.and(Filter::opaque()) })
            }
            Expr::ScalarFunction(ScalarFunction { func, args }) if func.name() == "starts_with" => {
                self.column(&args[0])?.starts_with(text(&args[1])?)
            }
            _ => return None,
        })
    }

    fn compare(&self, operand: &Expr, comparison: Comparison, value: &Expr) -> Option<Filter> {
        if let Some(column) = self.column(operand) {
            return Some(column.compare(comparison, literal(value)?));
        }
        // `CAST(created_at AS DATE) = day` bounds `created_at`, give or take a zone's offset.
        let (input, _) = cast_parts(operand)
            .filter(|(input, _)| matches!(input.get_type(self.planned), Ok(DataType::Timestamp(..))))?;
        let (column, &ScalarValue::Date32(Some(day))) = (self.column(input)?, value.as_literal()?) else {
            return None;
        };
        let slack = i32::from(
            matches!(input.get_type(self.planned), Ok(DataType::Timestamp(_, Some(zone))) if &*zone != "UTC"),
        );
        let midnight = |day: i32| Scalar::new(arrow::array::Date32Array::from(vec![day]));
        let (from, until) = (
            column.clone().gt_eq(midnight(day.checked_sub(slack)?)),
            column.lt(midnight(day.checked_add(1 + slack)?)),
        );
        let bounds = match comparison {
            Comparison::Equal => from.and(until),
            Comparison::Less | Comparison::LessOrEqual => until,
            Comparison::Greater | Comparison::GreaterOrEqual => from,
            Comparison::NotEqual => return None,
        };
        Some(bounds.and(Filter::opaque()))
    }
}
