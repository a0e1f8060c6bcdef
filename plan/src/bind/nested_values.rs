//! Structs that are written out, and the fields, elements and slices of nested values.

use super::generators::items_of_struct;
use super::{Binder, refuse};
use crate::functions::nested;
use crate::logical::Expr;
use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{self, AccessExpr, Subscript};
use sqlparser::ast::{FunctionArg, FunctionArgExpr};

impl Binder<'_> {
    /// `struct_pack(name := value, …)`, or `struct_insert` with a struct before those.
    pub(super) fn named_fields(&mut self, name: &str, arguments: &[FunctionArg]) -> Result<Expr> {
        let mut fields = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let refusal = || Error::invalid(format!("{name} takes name := value, not {argument}"));
            match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                    fields.push((Some(name.value.clone()), self.expression(value)?));
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
                    if name == "struct_insert" && position == 0 =>
                {
                    let known = items_of_struct(&self.expression(value)?).ok_or_else(refusal)?;
                    fields.extend(known.into_iter().map(|item| (Some(item.name), item.value)));
                }
                _ => return Err(refusal()),
            }
        }
        nested::structure(fields)
    }

    /// An argument of an aggregate or of `to_json`. If it is `struct(a, b)`, its fields are named after the columns, as in
    /// Spark. Elsewhere they are not, since a struct without names is compared and stored by position.
    pub(super) fn with_named_fields(&mut self, written: &ast::Expr) -> Result<Expr> {
        let values = match written {
            ast::Expr::Struct { values, fields } if fields.is_empty() => values,
            _ => return self.expression(written),
        };
        let name_of = |value: &ast::Expr| match value {
            ast::Expr::Identifier(name) | ast::Expr::Named { name, .. } => Some(name.clone()),
            ast::Expr::CompoundIdentifier(path) => path.last().cloned(),
            _ => None,
        };
        let names = Vec::from_iter(values.iter().filter_map(name_of));
        let is_own = |name: &ast::Ident| {
            names.iter().filter(|other| same_name(&other.value, &name.value)).count() == 1
        };
        let named = |value: &ast::Expr| match name_of(value).filter(is_own) {
            Some(name) if !matches!(value, ast::Expr::Named { .. }) && self.typing().is_current_edition() => {
                ast::Expr::Named { expr: Box::new(value.clone()), name }
            }
            _ => value.clone(),
        };
        let values = Vec::from_iter(values.iter().map(named));
        self.expression(&ast::Expr::Struct { values, fields: Vec::new() })
    }

    /// A struct of `values`, which may have names of their own, or get names and types from `fields`.
    pub(super) fn structure<'e>(
        &mut self,
        values: impl IntoIterator<Item = &'e ast::Expr>,
        fields: &[ast::StructField],
    ) -> Result<Expr> {
        let field = |value: &ast::Expr| match value {
            ast::Expr::Named { expr, name } => Ok((Some(name.value.clone()), self.expression(expr)?)),
            _ => Ok((None, self.expression(value)?)),
        };
        let mut bound = values.into_iter().map(field).collect::<Result<Vec<_>>>()?;
        if !fields.is_empty() && fields.len() != bound.len() {
            return Err(Error::invalid(format!(
                "a struct of {} fields is given {} values",
                fields.len(),
                bound.len()
            )));
        }
        for ((name, value), ast::StructField { field_name, field_type, options }) in
            bound.iter_mut().zip(fields)
        {
            refuse([(options.is_some(), "OPTIONS in a struct")])?;
            *name = field_name.as_ref().map(|name| name.value.clone()).or(name.take());
            *value = self.cast(value.clone(), field_type, false)?;
        }
        nested::structure(bound)
    }

    /// Fields, elements and slices of `root`.
    pub(super) fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Expr> {
        if let [before @ .., AccessExpr::Dot(ast::Expr::Function(method))] = chain {
            let first = ast::Expr::CompoundFieldAccess {
                root: Box::new(root.clone()),
                access_chain: before.to_vec(),
            };
            return self.method(first, method);
        }
        let mut path = match root {
            ast::Expr::Identifier(name) => vec![name.clone()],
            ast::Expr::CompoundIdentifier(path) => path.clone(),
            _ => Vec::new(),
        };
        let mut chain = chain;
        while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = chain
            && !path.is_empty()
        {
            path.push(name.clone());
            chain = rest;
        }
        let mut value = if path.is_empty() { self.expression(root)? } else { self.named_value(&path)?.0 };
        let mut is_json = super::json::is_json(root) || matches!(root, ast::Expr::JsonAccess { .. });
        for step in chain {
            let is_text = value.data_type().is_string();
            value = match step {
                AccessExpr::Subscript(Subscript::Index { index }) if is_text && is_json => {
                    let path = crate::functions::json::path_of_key(self.expression(index)?)?;
                    self.function("get_json_object", vec![value, path])?
                }
                AccessExpr::Dot(ast::Expr::Identifier(name)) if is_text && is_json => {
                    nested::subscript(&self.functions, value, Expr::text(&name.value))?
                }
                AccessExpr::Dot(ast::Expr::Identifier(name)) => {
                    nested::field(&self.functions, value, &name.value)?.0
                }
                AccessExpr::Dot(index @ ast::Expr::Value(_))
                | AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expression(index)?;
                    nested::subscript(&self.functions, value, index)?
                }
                AccessExpr::Dot(other) => return Err(Error::unsupported(format!("{other} after a dot"))),
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let first = self.optional(lower_bound.as_ref())?.unwrap_or(Expr::integer(1));
                    let last = self.optional(upper_bound.as_ref())?.unwrap_or(Expr::integer(i32::MAX.into()));
                    let arguments =
                        [value, first, last].into_iter().chain(self.optional(stride.as_ref())?).collect();
                    self.function("array_slice", arguments)?
                }
            };
            // Only a key reaches into text, which is JSON from there on.
            is_json = is_text && !matches!(step, AccessExpr::Subscript(Subscript::Slice { .. }));
        }
        Ok(value)
    }
}
