//! The operators and paths that reach into JSON. JSON is text, so whether a value is JSON shows in how it is written.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use sqlparser::ast::{
    self, BinaryOperator, FunctionArguments, JsonPath, JsonPathElem, JsonTableColumn,
    JsonTableColumnErrorHandling, JsonTableNamedColumn, SelectItem, SetExpr,
};

use super::generators::Generated;
use super::names::path_of;
use super::{Binder, refuse};
use crate::functions::json::{path_of_key, path_of_keys};
use crate::functions::{nested, reference, text};
use crate::logical::{Expr, LambdaKind};
use crate::types::{TEXT, folded};

/// The functions whose results are JSON.
const JSON_FUNCTIONS: [&str; 11] = [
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

/// Whether `written` gives JSON.
pub(super) fn is_json(written: &ast::Expr) -> bool {
    match written {
        ast::Expr::Nested(inner) => is_json(inner),
        ast::Expr::Cast { data_type, .. } | ast::Expr::TypedString(ast::TypedString { data_type, .. }) => {
            is_json_type(data_type)
        }
        ast::Expr::BinaryOp { op, .. } => is_arrow(op),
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
            AtArrow if left.data_type().is_string() => ("json_contains", [left.clone(), right.clone()]),
            ArrowAt if right.data_type().is_string() => ("json_contains", [right.clone(), left.clone()]),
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
        let is_plain = other.as_text().is_some_and(|text| lakebed_files::values::json::value(text).is_err());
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
