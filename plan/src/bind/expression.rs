//! Expressions. One whose operands are all constants is computed at once, so that it is typed like a literal.

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Error, Result};
use sqlparser::ast::{
    self, CastKind, CeilFloorKind, DateTimeField, JsonPredicateType, Spanned, TrimWhereField,
};

use super::names::located;
use super::{Binder, refuse};
use crate::functions::regexes::single_backslashes;
use crate::functions::{nested, text, time};
use crate::logical::Expr;
use crate::types::{TextAmongNumbers, folded};

impl Binder<'_> {
    pub(super) fn expression(&mut self, written: &ast::Expr) -> Result<Expr> {
        self.planner.context.resources.cancellation.check()?;
        if self.planner.inferred.is_some() {
            self.infer_parameters(written);
        }
        self.unfolded(written).map(folded).map_err(|error| located(error, || written.span()))
    }

    pub(super) fn expressions<'e>(
        &mut self,
        written: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Expr>> {
        written.into_iter().map(|value| self.expression(value)).collect()
    }

    /// An expression that `place` needs to be a truth value.
    pub(super) fn condition(&mut self, written: &ast::Expr, place: &str) -> Result<Expr> {
        let value = self.expression(written)?;
        self.typing().condition(value, place)
    }

    pub(super) fn optional(&mut self, written: Option<&ast::Expr>) -> Result<Option<Expr>> {
        written.map(|value| self.expression(value)).transpose()
    }

    fn function_of<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Expr> {
        let arguments = self.expressions(arguments)?;
        self.function(name, arguments)
    }

    fn unfolded(&mut self, written: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Written;
        Ok(match written {
            Written::Identifier(name) => self.named_value(std::slice::from_ref(name))?.0,
            Written::CompoundIdentifier(path) => self.named_value(path)?.0,
            Written::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Written::Nested(inner) => self.expression(inner)?,
            Written::Value(value) => self.literal(&value.value)?,
            Written::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                let value = self.literal(&value.value)?;
                self.cast(value, data_type, false)?
            }
            Written::Interval(interval) => self.interval(interval)?,
            Written::UnaryOp { op, expr } => self.unary(*op, expr)?,
            Written::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Written::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, right, false)?
            }
            Written::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true)?,
            Written::IsNull(value) => self.expression(value)?.is_null(),
            Written::IsNotNull(value) => self.expression(value)?.is_null().negated(),
            Written::IsUnknown(value) => self.condition(value, "IS UNKNOWN")?.is_null(),
            Written::IsNotUnknown(value) => self.condition(value, "IS UNKNOWN")?.is_null().negated(),
            Written::IsTrue(value) => self.is(value, true)?,
            Written::IsNotTrue(value) => self.is(value, true)?.negated(),
            Written::IsFalse(value) => self.is(value, false)?,
            Written::IsNotFalse(value) => self.is(value, false)?.negated(),
            Written::IsNotDistinctFrom(left, right) => {
                self.binary(left, &ast::BinaryOperator::Spaceship, right)?
            }
            Written::IsDistinctFrom(left, right) => {
                self.binary(left, &ast::BinaryOperator::Spaceship, right)?.negated()
            }
            Written::InList { expr, list, negated } => {
                let value = self.expression(expr)?;
                let list = self.expressions(list)?;
                self.typing().in_list(value, list)?.negated_if(*negated)
            }
            Written::InSubquery { expr, subquery, negated } => {
                self.any_row(expr, Comparison::Equal, subquery)?.negated_if(*negated)
            }
            Written::InUnnest { expr, array_expr, negated } => {
                self.quantified(expr, &ast::BinaryOperator::Eq, array_expr, false)?.negated_if(*negated)
            }
            Written::Exists { subquery, negated } => self.exists(subquery)?.negated_if(*negated),
            Written::Subquery(query) => self.scalar_subquery(query)?,
            Written::Between { expr, negated, low, high } => {
                self.between(expr, low, high)?.negated_if(*negated)
            }
            Written::Like { negated, any, expr, pattern, escape_char }
            | Written::ILike { negated, any, expr, pattern, escape_char } => {
                let ignores_case = matches!(written, Written::ILike { .. });
                self.like(expr, pattern, escape_char.as_deref(), ignores_case, *negated, *any)?
            }
            Written::SimilarTo { negated, expr, pattern, escape_char } => {
                let [value, pattern] = [self.expression(expr)?, self.expression(pattern)?];
                let escape = self.optional(escape_char.as_deref())?;
                text::similar_to(&self.functions, value, pattern, escape)?.negated_if(*negated)
            }
            Written::RLike { negated, expr, pattern, regexp: _ } => {
                let [value, pattern] = [self.expression(expr)?, self.expression(pattern)?];
                text::matches_regex(&self.functions, value, single_backslashes(pattern), false)?
                    .negated_if(*negated)
            }
            Written::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Written::Cast { kind, expr, data_type, format } => {
                refuse([(format.is_some(), "FORMAT in a CAST")])?;
                if let Some(value) = self.postgres_cast(expr, data_type)? {
                    return Ok(value);
                }
                let value = self.expression(expr)?;
                self.cast(value, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
            }
            Written::AtTimeZone { timestamp, time_zone } => {
                self.function_of("timezone", [&**time_zone, timestamp])?
            }
            Written::Extract { field, syntax: _, expr } => {
                let value = self.expression(expr)?;
                time::extract(
                    &self.functions,
                    &field.to_string().trim_matches(['\'', '"']).to_lowercase(),
                    value,
                )?
            }
            Written::Ceil { expr, field } | Written::Floor { expr, field } => {
                let mut arguments = vec![self.expression(expr)?];
                match field {
                    CeilFloorKind::Scale(places) => arguments.push(self.literal(&places.value)?),
                    CeilFloorKind::DateTimeField(unit) => {
                        refuse([(*unit != DateTimeField::NoDateTime, "FLOOR or CEIL with a unit")])?
                    }
                }
                self.function(
                    if matches!(written, Written::Ceil { .. }) { "ceil" } else { "floor" },
                    arguments,
                )?
            }
            Written::Position { expr, r#in } => self.function_of("strpos", [&**r#in, expr])?,
            Written::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                if substring_from.is_none() && substring_for.is_none() {
                    return Err(Error::invalid("substring needs a start or a length"));
                }
                let mut arguments = vec![
                    self.expression(expr)?,
                    self.optional(substring_from.as_deref())?.unwrap_or(Expr::integer(1)),
                ];
                arguments.extend(self.optional(substring_for.as_deref())?);
                self.function("substr", arguments)?
            }
            Written::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                self.function_of(
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )?
            }
            Written::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.function_of(
                "overlay",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
            )?,
            Written::Function(call) => self.call(call)?,
            Written::Tuple(values) => self.structure(values, &[])?,
            Written::Struct { values, fields } => self.structure(values, fields)?,
            Written::Dictionary(fields) => {
                let field = |ast::DictionaryField { key, value }: &ast::DictionaryField| {
                    Ok((Some(key.value.clone()), self.expression(value)?))
                };
                nested::structure(fields.iter().map(field).collect::<Result<_>>()?)?
            }
            Written::Map(ast::Map { entries }) => {
                let entry = |ast::MapEntry { key, value }: &ast::MapEntry| {
                    Ok((self.expression(key)?, self.expression(value)?))
                };
                let entries = entries.iter().map(entry).collect::<Result<_>>()?;
                nested::map(&self.functions, entries)?
            }
            Written::Array(ast::Array { elem, named: _ }) => self.function_of("make_array", elem)?,
            Written::Collate { expr, collation } => {
                // These name the order that text always has here.
                let name = super::names::path_of(collation).concat().to_lowercase();
                let is_binary = ["c", "posix", "binary", "ucs_basic", "utf8_binary"].contains(&name.as_str())
                    || name.ends_with("_bin");
                refuse([(!is_binary, "a COLLATE other than \"C\" (use lower() or ILIKE)")])?;
                self.expression(expr)?
            }
            Written::Convert { is_try: false, expr, data_type: None, charset: Some(charset), .. }
                if charset.to_string().to_lowercase().starts_with("utf8") =>
            {
                self.expression(expr)?.cast(&crate::types::TEXT)
            }
            Written::Lambda(_) => {
                return Err(Error::invalid(format!(
                    "the lambda {written} can only be an argument of a function such as array_transform"
                )));
            }
            Written::GroupingSets(_)
            | Written::Cube(_)
            | Written::Rollup(_)
            | Written::Wildcard(_)
            | Written::QualifiedWildcard(..)
            | Written::Named { .. } => {
                return Err(Error::invalid(format!("{written} is no value")));
            }
            Written::JsonAccess { value, path } => self.json_access(value, path)?,
            Written::IsJson { expr, kind, unique_keys: None, negated } => {
                let name = match kind {
                    None | Some(JsonPredicateType::Value) => "json_valid",
                    Some(JsonPredicateType::Scalar) => return Err(Error::unsupported("IS JSON SCALAR")),
                    Some(JsonPredicateType::Array) => "is_array",
                    Some(JsonPredicateType::Object) => "is_object",
                };
                self.function_of(name, [&**expr])?.negated_if(*negated)
            }
            Written::MemberOf(ast::MemberOf { value, array }) => {
                let value = self.function_of("json_array", [&**value])?;
                let array = self.expression(array)?;
                self.function("json_contains", vec![array, value])?
            }
            Written::Convert {
                is_try,
                expr,
                data_type: Some(to),
                charset: None,
                target_before_value: _,
                styles,
            } if styles.is_empty() => {
                let value = self.expression(expr)?;
                self.cast(value, to, *is_try)?
            }
            Written::IsJson { .. }
            | Written::IsNormalized { .. }
            | Written::Convert { .. }
            | Written::Prefixed { .. }
            | Written::MatchAgainst { .. }
            | Written::OuterJoin(_)
            | Written::Prior(_) => {
                return Err(Error::unsupported(format!("the expression {written}")));
            }
        })
    }

    /// `value IS TRUE` or `value IS FALSE`.
    fn is(&mut self, value: &ast::Expr, truth: bool) -> Result<Expr> {
        Ok(self
            .condition(value, if truth { "IS TRUE" } else { "IS FALSE" })?
            .not_distinct_from(Expr::truth(truth)))
    }

    fn between(&mut self, value: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Expr> {
        let [value, low, high] = [self.expression(value)?, self.expression(low)?, self.expression(high)?];
        Expr::with_each_once(vec![value], |value| {
            let compare = |comparison, bound| self.typing().compare(comparison, value[0].clone(), bound);
            Ok(Expr::and([
                compare(Comparison::GreaterOrEqual, low)?,
                compare(Comparison::LessOrEqual, high)?,
            ]))
        })
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let operand = self.optional(operand)?;
        let outer_guards = self.level().guards.len();
        let mut tests = Vec::new();
        let mut results = Vec::new();
        for ast::CaseWhen { condition, result } in branches {
            let test = self.expression(condition)?;
            let holds = self.branch_condition(operand.as_ref(), test.clone())?;
            self.level().guards.push(holds.clone());
            results.push(self.expression(result)?);
            let guards = &mut self.level().guards;
            guards.pop();
            guards.push(holds.not_distinct_from(Expr::truth(true)).negated());
            tests.push(test);
        }
        results.push(self.optional(otherwise)?.unwrap_or(Expr::null(&DataType::Null)));
        self.level().guards.truncate(outer_guards);
        let mut results = self.typing().unify(results, TextAmongNumbers::Stays, "CASE")?;
        let otherwise = results.remove(tests.len());
        Expr::with_each_once(Vec::from_iter(operand), |operand| {
            let conditions = tests
                .into_iter()
                .map(|test| self.branch_condition(operand.first(), test))
                .collect::<Result<Vec<_>>>()?;
            Ok(Expr::case(conditions.into_iter().zip(results), otherwise))
        })
    }

    fn branch_condition(&self, operand: Option<&Expr>, test: Expr) -> Result<Expr> {
        match operand {
            Some(operand) => self.typing().compare(Comparison::Equal, operand.clone(), test),
            None => self.typing().explicit_cast(test, &DataType::Boolean, false),
        }
    }
}
