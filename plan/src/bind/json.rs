//! The operators and paths that reach into JSON. JSON is text, so whether a value is JSON shows in how it is written.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use sqlparser::ast::{
    self, BinaryOperator, FunctionArguments, JsonPath, JsonPathElem, JsonTableColumn,
    JsonTableColumnErrorHandling, JsonTableNamedColumn, SelectItem, SetExpr,
};

use super::generators::{Extras, Generated};
use super::names::{Names, path_of};
use super::{Binder, Rows, refuse};
use crate::functions::json::{path_of_key, path_of_keys};
use crate::functions::{nested, reference, text};
use crate::logical::{Expr, LambdaKind};
use crate::types::{TEXT, folded};

/// The functions whose results are JSON.
const JSON_FUNCTIONS: [&str; 23] = [
    "to_json",
    "parse_json",
    "json_array",
    "json_object",
    "object_construct",
    "json_extract",
    "json_extract_path",
    "json_agg",
    "json_object_agg",
    "json_quote",
    "try_parse_json",
    "json_set",
    "json_insert",
    "json_replace",
    "json_remove",
    "jsonb_set",
    "object_insert",
    "object_delete",
    "json_concat",
    "json_merge_patch",
    "json_strip_nulls",
    "jsonb_path_query_array",
    "jsonb_path_query_first",
];

pub(super) fn is_json_type(data_type: &ast::DataType) -> bool {
    matches!(data_type, ast::DataType::JSON | ast::DataType::JSONB)
        || ["VARIANT", "OBJECT"].iter().any(|name| data_type.to_string().eq_ignore_ascii_case(name))
}

/// Whether `operator` gives the JSON at a key, and not its text.
fn is_arrow(operator: &BinaryOperator) -> bool {
    matches!(operator, BinaryOperator::Arrow | BinaryOperator::HashArrow)
        || matches!(operator, BinaryOperator::Custom(symbol) if symbol == "->")
}

/// Whether `written` is spelled as PostgreSQL's JSONB, whose operators mean something else than those of text.
fn is_jsonb(written: &ast::Expr) -> bool {
    match written {
        ast::Expr::Nested(inner) => is_jsonb(inner),
        ast::Expr::Cast { data_type, .. } | ast::Expr::TypedString(ast::TypedString { data_type, .. }) => {
            *data_type == ast::DataType::JSONB
        }
        ast::Expr::BinaryOp { left, op, right } => {
            if is_arrow(op) {
                is_jsonb(left)
            } else {
                editor_of(left, op, right).is_some()
            }
        }
        ast::Expr::Function(call) => {
            call.name.to_string().to_lowercase().contains("jsonb") && is_json(written)
        }
        _ => false,
    }
}

/// The function that `-` or `||` stands for, if an operand is JSONB.
pub(super) fn editor_of(
    left: &ast::Expr,
    operator: &BinaryOperator,
    right: &ast::Expr,
) -> Option<&'static str> {
    match operator {
        BinaryOperator::Minus if is_jsonb(left) => Some("object_delete"),
        BinaryOperator::StringConcat if is_jsonb(right) || is_jsonb(left) => Some("json_concat"),
        _ => None,
    }
}

/// Whether `written` gives JSON.
pub(super) fn is_json(written: &ast::Expr) -> bool {
    match written {
        ast::Expr::Nested(inner) => is_json(inner),
        ast::Expr::Cast { data_type, .. } | ast::Expr::TypedString(ast::TypedString { data_type, .. }) => {
            is_json_type(data_type)
        }
        ast::Expr::BinaryOp { left, op, right } => is_arrow(op) || editor_of(left, op, right).is_some(),
        ast::Expr::Case { conditions, .. } => conditions.iter().any(|branch| is_json(&branch.result)),
        ast::Expr::Subquery(query) => matches!(&*query.body, SetExpr::Select(select)
            if matches!(&select.projection[..], [SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. }] if is_json(item))),
        ast::Expr::Function(call) => {
            let written = path_of(&call.name).concat().to_lowercase();
            let name = reference::value_function(&written).map_or(written.as_str(), |entry| entry.name());
            let first = match &call.args {
                FunctionArguments::List(list) => {
                    super::call::plain_arguments(name, &list.args).ok().and_then(|all| all.first().copied())
                }
                _ => None,
            };
            JSON_FUNCTIONS.contains(&name)
                || (matches!(name, "coalesce" | "nvl") && first.is_some_and(is_json))
        }
        _ => false,
    }
}

impl Binder<'_> {
    /// `left operator right`, if the operator is one of JSON's.
    pub(super) fn json_operator(
        &mut self,
        operator: &BinaryOperator,
        left: &Expr,
        right: &Expr,
    ) -> Result<Option<Expr>> {
        use BinaryOperator::{ArrowAt, AtArrow, HashArrow, HashLongArrow, LongArrow, Question};
        let reader = if is_arrow(operator) { "json_extract" } else { "get_json_object" };
        let (name, arguments) = match operator {
            HashArrow | HashLongArrow => (reader, [left.clone(), path_of_keys(right.clone())?]),
            _ if is_arrow(operator) || *operator == LongArrow => {
                (reader, [left.clone(), path_of_key(right.clone())?])
            }
            AtArrow if left.data_type().is_string() => ("jsonb_contains", [left.clone(), right.clone()]),
            ArrowAt if right.data_type().is_string() && left.data_type().is_string() => {
                ("jsonb_contains", [right.clone(), left.clone()])
            }
            Question => ("json_has_key", [left.clone(), right.clone()]),
            _ => return Ok(None),
        };
        if arguments[0].data_type().is_nested() {
            return Err(Error::invalid(format!(
                "{operator} needs JSON text; use a dot for a field, or [] for an element"
            )));
        }
        self.function(name, arguments.into()).map(Some)
    }

    /// `value`, without its quotes if it is JSON and `other` is a string that is none. MySQL compares them so.
    pub(super) fn beside_string(&mut self, written: &ast::Expr, value: Expr, other: &Expr) -> Result<Expr> {
        let is_plain = other.as_text().is_some_and(|text| lakebed_files::values::json::value(text).is_none());
        if is_plain && is_json(written) { self.function("json_unquote", vec![value]) } else { Ok(value) }
    }

    /// `value:a.b[0]`, which gives the text at that path.
    pub(super) fn json_access(&mut self, value: &ast::Expr, JsonPath { path }: &JsonPath) -> Result<Expr> {
        let mut value = self.expression(value)?;
        if value.data_type().is_nested() {
            value = self.function("to_json", vec![value])?;
        }
        let mut steps = Expr::text("$");
        for step in path {
            let key = match step {
                JsonPathElem::Dot { key, quoted: _ } => Expr::text(key),
                JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => self.expression(key)?,
            };
            let step = self.functions.call("substr", vec![path_of_key(key)?, Expr::integer(2)])?;
            steps = folded(text::concatenate(&self.functions, steps, step)?);
        }
        self.functions.call("get_json_object", vec![value, steps])
    }

    /// The rows of `json_to_record` or `json_to_recordset`, and their alias without its types.
    pub(super) fn json_records(
        &mut self,
        name: &str,
        arguments: &[ast::FunctionArg],
        alias: Option<&ast::TableAlias>,
        preceding: Names,
        extras: Extras,
    ) -> Result<(Rows, ast::TableAlias)> {
        let misuse = || Error::invalid(format!("the function is {name}(json) AS alias(column type, …)"));
        let [json] = super::call::plain_arguments(name, arguments)?[..] else { return Err(misuse()) };
        let mut alias = alias.filter(|alias| !alias.columns.is_empty()).ok_or_else(misuse)?.clone();
        let columns = alias
            .columns
            .iter_mut()
            .map(|column| Some((column.name.value.clone(), column.data_type.take()?)));
        let columns = columns.collect::<Option<Vec<_>>>().ok_or_else(misuse)?;
        let rows = self.unnest_in_from(preceding, extras, |binder| {
            let json = binder.expression(json)?;
            let list = binder.function(
                if name == "json_to_record" { "make_array" } else { "json_elements" },
                vec![json],
            )?;
            let level = binder.lambdas.len() + 1;
            let [object, _] = nested::lambda_parameters(&list, level)?;
            let field = |(key, data_type): &(String, ast::DataType)| {
                let reader = if is_json_type(data_type) { "json_extract" } else { "get_json_object" };
                let value =
                    binder.functions.call(reader, vec![object.clone(), path_of_key(Expr::text(key))?])?;
                Ok((Some(key.clone()), binder.cast(value, data_type, false)?))
            };
            let row = nested::structure(columns.iter().map(field).collect::<Result<_>>()?)?;
            Ok(vec![Generated {
                list: nested::lambda(LambdaKind::Transform, level, list, row),
                column: None,
            }])
        })?;
        Ok((rows, alias))
    }

    /// The rows of `JSON_TABLE(json, path COLUMNS (…))`.
    pub(super) fn json_table(
        &mut self,
        json: &ast::Expr,
        path: &ast::Value,
        columns: &[JsonTableColumn],
    ) -> Result<Generated> {
        let [json, path] = [self.expression(json)?, self.literal(path)?];
        let has_wildcard = path.as_text().is_some_and(|path| path.contains('*'));
        let found = self.functions.call("json_extract", vec![json, path])?;
        let list =
            self.functions.call(if has_wildcard { "json_elements" } else { "make_array" }, vec![found])?;
        let level = self.lambdas.len() + 1;
        let [element, position] = nested::lambda_parameters(&list, level)?;
        let field = |column: &JsonTableColumn| match column {
            JsonTableColumn::ForOrdinality(name) => Ok((Some(name.value.clone()), position.clone())),
            JsonTableColumn::Nested(_) => Err(Error::unsupported("NESTED PATH in JSON_TABLE")),
            JsonTableColumn::Named(JsonTableNamedColumn {
                name,
                r#type,
                path,
                exists,
                on_empty,
                on_error,
            }) => {
                let is_null = |handling: &Option<_>| {
                    matches!(handling, None | Some(JsonTableColumnErrorHandling::Null))
                };
                refuse([(!is_null(on_error), "ERROR or DEFAULT ON ERROR in JSON_TABLE")])?;
                let reader = if is_json_type(r#type) { "json_extract" } else { "get_json_object" };
                let value = self.functions.call(reader, vec![element.clone(), self.literal(&path.value)?])?;
                let value = match on_empty {
                    _ if *exists => value.is_null().negated().cast(&DataType::Int32),
                    Some(JsonTableColumnErrorHandling::Default(text)) => {
                        value.or_else(self.literal(&text.value)?.cast(&TEXT))
                    }
                    other => refuse([(!is_null(other), "ERROR ON EMPTY in JSON_TABLE")]).map(|()| value)?,
                };
                Ok((Some(name.value.clone()), self.cast(value, r#type, true)?))
            }
        };
        let row = nested::structure(columns.iter().map(field).collect::<Result<_>>()?)?;
        Ok(Generated { list: nested::lambda(LambdaKind::Transform, level, list, row), column: None })
    }
}
