//! DuckDB's `COLUMNS(…)`, which repeats the expression around it for each column that it picks.

use std::borrow::Cow;

use lakebed_format::{Error, Result, same_name};
use lakebed_syntax::compose;
use sqlparser::ast::{
    self, ExcludeSelectItem, FunctionArgExpr, Ident, SelectItem, WildcardAdditionalOptions,
};

use super::names::{Names, path_of};

/// The argument of `written`, if that is a call of COLUMNS.
fn argument_of(written: &ast::Expr) -> Option<&FunctionArgExpr> {
    let ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. }) = written
    else {
        return None;
    };
    let [ast::FunctionArg::Unnamed(argument)] = &list.args[..] else { return None };
    same_name(&path_of(name).join("."), "columns").then_some(argument)
}

fn text_of(written: &ast::Expr) -> Option<String> {
    if let ast::Expr::Value(value) = written { value.clone().into_string() } else { None }
}

/// The names of the columns that `argument` picks: all, all but some, those in a list, or those that match a pattern.
fn picked(argument: &FunctionArgExpr, names: &Names) -> Result<Vec<String>> {
    let refusal = || Error::unsupported(format!("COLUMNS({argument})"));
    let mut all = Vec::from_iter(names.columns.iter().map(|named| named.name.clone()));
    match argument {
        FunctionArgExpr::Wildcard => {}
        FunctionArgExpr::WildcardWithOptions(options) => {
            let excluded = match &options.opt_exclude {
                Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
                Some(ExcludeSelectItem::Multiple(names)) => names,
                None => &[],
            };
            if (WildcardAdditionalOptions { opt_exclude: None, ..options.clone() }) != Default::default() {
                return Err(refusal());
            }
            for name in excluded.iter().map(|name| path_of(name).join(".")) {
                let position = all.iter().position(|own| same_name(own, &name));
                all.remove(position.ok_or_else(|| Error::invalid(format!("there is no column {name}")))?);
            }
        }
        FunctionArgExpr::Expr(ast::Expr::Array(listed)) => {
            let listed = listed.elem.iter().map(text_of).collect::<Option<Vec<_>>>().ok_or_else(refusal)?;
            if let Some(name) = listed.iter().find(|name| !all.iter().any(|own| same_name(own, name))) {
                return Err(Error::invalid(format!("there is no column {name}")));
            }
            all.retain(|own| listed.iter().any(|name| same_name(own, name)));
        }
        FunctionArgExpr::Expr(pattern) => {
            let pattern = text_of(pattern).ok_or_else(refusal)?;
            let regex = regex::Regex::new(&pattern).map_err(|cause| Error::invalid(cause.to_string()))?;
            all.retain(|name| regex.is_match(name));
        }
        FunctionArgExpr::QualifiedWildcard(_) => return Err(refusal()),
    }
    if all.is_empty() { Err(Error::invalid(format!("no column matches {argument}"))) } else { Ok(all) }
}

/// `value` for each column that its `COLUMNS(…)` picks, with that column's name. It is `None` without such a call.
pub(super) fn for_each_column(value: &ast::Expr, names: &Names) -> Result<Option<Vec<(ast::Expr, String)>>> {
    let mut argument = None;
    if compose::calls(value, |name| name == "columns") {
        compose::for_own_parts(&mut value.clone(), |part| {
            argument = argument.take().or(argument_of(part).cloned())
        });
    }
    let Some(argument) = argument else { return Ok(None) };
    let copy = |name: String| {
        let mut copy = value.clone();
        compose::for_own_parts(&mut copy, |part| {
            if argument_of(part) == Some(&argument) {
                *part = ast::Expr::Identifier(compose::name(&name));
            }
        });
        (copy, name)
    };
    Ok(Some(picked(&argument, names)?.into_iter().map(copy).collect()))
}

/// `projection` with its `COLUMNS(…)` spelled out. In an alias, `\0` stands for the column's name.
pub(super) fn with_columns_listed<'q>(
    projection: &'q [SelectItem],
    names: &Names,
) -> Result<Cow<'q, [SelectItem]>> {
    let mut items = Cow::Borrowed(projection);
    for (position, item) in projection.iter().enumerate().rev() {
        let (value, alias) = match item {
            SelectItem::UnnamedExpr(value) => (value, "\\0"),
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.as_str()),
            _ => continue,
        };
        if let Some(copies) = for_each_column(value, names)? {
            let item = |(expr, name): (ast::Expr, String)| SelectItem::ExprWithAlias {
                expr,
                alias: Ident::new(alias.replace("\\0", &name)),
            };
            items.to_mut().splice(position..=position, copies.into_iter().map(item));
        }
    }
    Ok(items)
}

/// The condition that `condition` holds for each column that its `COLUMNS(…)` picks.
pub(super) fn for_all_columns<'q>(condition: &'q ast::Expr, names: &Names) -> Result<Cow<'q, ast::Expr>> {
    let copies = for_each_column(condition, names)?.into_iter().flatten().map(|(copy, _)| copy);
    let all = copies.reduce(|all, next| compose::binary(all, ast::BinaryOperator::And, next));
    Ok(all.map_or(Cow::Borrowed(condition), Cow::Owned))
}
