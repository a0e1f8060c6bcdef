//! Rewrites a call of an aggregate that the [reference](crate::functions::reference) defines by others.

use std::ops::ControlFlow;

use lakebed_format::{Error, Result, same_name};
use lakebed_syntax::compose::{binary, call, case, for_own_parts};
use sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments,
};

use crate::functions::aggregates::{is_aggregate, is_percentile};
use crate::functions::reference::Entry;

fn list_of(function: &mut ast::Function) -> Option<&mut FunctionArgumentList> {
    if let FunctionArguments::List(list) = &mut function.args { Some(list) } else { None }
}

fn unnamed(value: ast::Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
}

fn values_of(arguments: &[FunctionArg]) -> Option<Vec<ast::Expr>> {
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    arguments.iter().map(value).collect()
}

/// The elements of an array that is written out.
fn elements(value: &ast::Expr) -> Option<Vec<ast::Expr>> {
    match value {
        ast::Expr::Array(array) => Some(array.elem.clone()),
        ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. })
            if name.to_string().eq_ignore_ascii_case("array") =>
        {
            values_of(&list.args)
        }
        _ => None,
    }
}

/// MySQL's `group_concat(a, b SEPARATOR s)` as `string_agg(a || b, s)`.
fn without_separator_clause(function: &ast::Function) -> Option<ast::Expr> {
    let mut function = function.clone();
    let list = list_of(&mut function)?;
    let mut values = values_of(&list.args)?;
    let is_separator =
        |clause: &mut FunctionArgumentClause| matches!(clause, FunctionArgumentClause::Separator(_));
    let separator = match list.clauses.extract_if(.., is_separator).next() {
        Some(FunctionArgumentClause::Separator(text)) => ast::Expr::Value(text),
        _ if values.len() < 2 || matches!(&values[..], [_, ast::Expr::Value(_)]) => return None,
        _ => ast::Expr::value(ast::Value::SingleQuotedString(",".to_owned())),
    };
    let joined = values.drain(..).reduce(|left, right| binary(left, BinaryOperator::StringConcat, right))?;
    list.args = vec![unnamed(joined), unnamed(separator)];
    Some(ast::Expr::Function(function))
}

/// A percentile of several fractions as an array of calls.
fn for_each_fraction(function: &ast::Function) -> Option<ast::Expr> {
    let position = usize::from(function.within_group.is_empty());
    let mut function = function.clone();
    let fractions = elements(values_of(&list_of(&mut function)?.args)?.get(position)?)?;
    let with = |fraction: ast::Expr| {
        list_of(&mut function)?.args[position] = unnamed(fraction);
        Some(ast::Expr::Function(function.clone()))
    };
    let percentiles: Vec<ast::Expr> = fractions.into_iter().map(with).collect::<Option<_>>()?;
    let has_values = ast::Expr::IsNotNull(Box::new(call("coalesce", percentiles.clone())));
    Some(case([(has_values, call("make_array", percentiles))]))
}

/// Gives `inner`, an aggregate of a definition, the clauses of the call `outer`.
fn inherit(
    inner: &mut ast::Function,
    outer: &ast::Function,
    own: &FunctionArgumentList,
    replaces_order: bool,
) {
    inner.filter = match (inner.filter.take(), outer.filter.clone()) {
        (Some(first), Some(second)) => {
            Some(Box::new(binary(ast::Expr::Nested(second), BinaryOperator::And, *first)))
        }
        (first, second) => first.or(second),
    };
    inner.over.clone_from(&outer.over);
    inner.null_treatment = inner.null_treatment.or(outer.null_treatment);
    let Some(list) = list_of(inner) else { return };
    list.duplicate_treatment = list.duplicate_treatment.or(own.duplicate_treatment);
    let mut order = Vec::new();
    let mut clauses = Vec::new();
    for clause in std::mem::take(&mut list.clauses).into_iter().chain(own.clauses.iter().cloned()) {
        match clause {
            FunctionArgumentClause::OrderBy(keys) => order.extend(keys),
            other => clauses.push(other),
        }
    }
    if replaces_order && !order.is_empty() {
        order.clear();
        order.extend(outer.within_group.iter().cloned());
    } else if !replaces_order {
        order.extend(outer.within_group.iter().cloned());
    }
    clauses.extend((!order.is_empty()).then_some(FunctionArgumentClause::OrderBy(order)));
    list.clauses = clauses;
}

/// What `function`, a call of `entry`, stands for, unless it is native as it is written.
pub(super) fn rewritten(entry: &Entry, function: &ast::Function) -> Result<Option<ast::Expr>> {
    let FunctionArguments::List(list) = &function.args else { return Ok(None) };
    let name = entry.name();
    let other_form = match name {
        "string_agg" => without_separator_clause(function),
        _ if name.contains("percentile") => for_each_fraction(function),
        _ => None,
    };
    if other_form.is_some() || entry.forms.iter().all(|form| form.is_native()) {
        return Ok(other_form);
    }
    let refusal =
        || Error::invalid(format!("wrong arguments; the function is {}", entry.signatures().join(" or ")));
    let mut values = values_of(&list.args).ok_or_else(refusal)?;
    // The key of WITHIN GROUP is the value of such a function.
    let takes_key = is_percentile(name) && !function.within_group.is_empty();
    if takes_key {
        let [key] = &function.within_group[..] else { return Err(refusal()) };
        values.insert(0, key.expr.clone());
    }
    let form = entry.forms.iter().find(|form| form.takes(values.len())).ok_or_else(refusal)?;
    let Some(mut body) = form.body()?.cloned() else { return Ok(None) };
    let _ = ast::visit_expressions_mut(&mut body, |part| {
        // The places in the definition mean nothing to the user.
        match part {
            ast::Expr::Identifier(name) => name.span = sqlparser::tokenizer::Span::empty(),
            ast::Expr::Value(value) => value.span = sqlparser::tokenizer::Span::empty(),
            ast::Expr::Function(inner) => inner.name = super::names::respelled(&inner.name, &function.name),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    for_own_parts(&mut body, |part| match part {
        ast::Expr::Identifier(name) => {
            let position = form.parameters.iter().position(|(own, _)| same_name(own, &name.value));
            if let Some(value) = position.and_then(|position| values.get(position)) {
                *part = value.clone();
            }
        }
        ast::Expr::Function(inner) if is_aggregate(&inner.name.to_string()) => {
            inherit(inner, function, list, takes_key)
        }
        _ => {}
    });
    Ok(Some(body))
}
