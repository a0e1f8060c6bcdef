//! Functions that choose among their arguments.

use lakebed_format::{Comparison, Result};

use super::{Entry, Functions};
use crate::logical::Expr;
use crate::types::TextAmongNumbers::{IsParsed, Stays};
use crate::types::{interval_length, is_interval};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["coalesce"], "value, …", |functions, name, arguments| {
        Ok(first_not_null(functions.typing.unify(arguments.to_vec(), IsParsed, name)?))
    }),
    (&["nvl", "ifnull"], "value, otherwise", |functions, name, arguments| {
        Ok(first_not_null(functions.typing.unify(arguments.to_vec(), Stays, name)?)
            .filter(|_| arguments.len() == 2))
    }),
    (&["nvl2"], "value, if not null, if null", |functions, name, arguments| {
        let [value, results @ ..] = arguments else { return Ok(None) };
        choose(functions, name, value.clone().is_null().negated(), results)
    }),
    (&["if"], "condition, then, otherwise", |functions, name, arguments| {
        let [condition, results @ ..] = arguments else { return Ok(None) };
        choose(functions, name, functions.typing.condition(condition.clone(), name)?, results)
    }),
    (&["nullif"], "value, unwanted", nullif),
    (&["greatest", "least"], "value, …", extreme),
];

fn first_not_null(values: Vec<Expr>) -> Option<Expr> {
    values.into_iter().rev().reduce(|rest, value| value.or_else(rest))
}

fn choose(functions: &Functions, name: &str, condition: Expr, results: &[Expr]) -> Result<Option<Expr>> {
    let results = <[Expr; 2]>::try_from(functions.typing.unify(results.to_vec(), Stays, name)?).ok();
    Ok(results.map(|[then, otherwise]| Expr::case([(condition, then)], otherwise)))
}

fn nullif(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [value, unwanted] = arguments else { return Ok(None) };
    let typing = &functions.typing;
    let common = |text| typing.common_type_of([value.data_type(), unwanted.data_type()], text, name);
    let data_type = common(IsParsed).map(|common| {
        if value.data_type().is_string() && common.is_numeric() {
            typing.by_edition(common, value.data_type().clone())
        } else {
            common
        }
    });
    let unless_equal = |value: Vec<Expr>| {
        let is_equal = typing.compare(Comparison::Equal, value[0].clone(), unwanted.clone())?;
        let data_type = data_type?;
        Ok(Expr::case([(is_equal, Expr::null(&data_type))], value[0].clone().cast(&data_type)))
    };
    Expr::with_each_once(vec![value.clone()], unless_equal).map(Some)
}

fn extreme(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let mut values = functions.typing.unify(arguments.to_vec(), IsParsed, name)?;
    let Some(data_type) = values.first().map(|value| value.data_type().clone()) else { return Ok(None) };
    if data_type.is_null() {
        return Ok(values.pop());
    }
    if !is_interval(&data_type) {
        return Ok(Some(functions.library(name, values)?.cast(&data_type)));
    }
    // The result is one of the intervals, and not its length.
    let pick = |values: Vec<Expr>| {
        let lengths: Vec<Expr> = values.iter().cloned().map(interval_length).collect();
        let best = functions.library(name, lengths.clone())?;
        let is_best = lengths.into_iter().map(|length| length.compare(Comparison::Equal, best.clone()));
        Ok(Expr::case(is_best.zip(values), Expr::null(&data_type)))
    };
    Expr::with_each_once(values, pick).map(Some)
}
