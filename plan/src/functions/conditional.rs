//! Functions that choose among their arguments.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Error, Result};

use super::{Entry, Functions};
use crate::logical::{Expr, Routine};
use crate::types::TextAmongNumbers::{IsParsed, Stays};
use crate::types::{TEXT, interval_length, is_interval};

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["coalesce"], |functions, name, arguments| {
        Ok(first_not_null(functions.typing.unify(arguments.to_vec(), IsParsed, name)?))
    }),
    (&["nvl"], |functions, name, arguments| {
        Ok(first_not_null(functions.typing.unify(arguments.to_vec(), Stays, name)?)
            .filter(|_| arguments.len() == 2))
    }),
    (&["nvl2"], |functions, name, arguments| {
        let [value, results @ ..] = arguments else { return Ok(None) };
        choose(functions, name, value.clone().is_null().negated(), results)
    }),
    (&["if"], |functions, name, arguments| {
        let [condition, results @ ..] = arguments else { return Ok(None) };
        // As in MySQL, an integer is true unless it is 0.
        let condition = if condition.data_type().is_integer() {
            condition.clone().cast(&DataType::Boolean)
        } else {
            condition.clone()
        };
        choose(functions, name, functions.typing.condition(condition, name)?, results)
    }),
    (&["num_nulls", "num_nonnulls"], |functions, name, arguments| {
        let count =
            |value: &Expr| value.clone().is_null().negated_if(name == "num_nonnulls").cast(&DataType::Int64);
        let add = |sum, next| functions.typing.arithmetic(lakebed_query::Arithmetic::Add, sum, next);
        arguments.iter().map(count).try_fold(Expr::integer(0), add).map(Some)
    }),
    (&["decode"], decode),
    (&["field"], |functions, _, arguments| {
        let [value, choices @ ..] = arguments else { return Ok(None) };
        let find = |value: Vec<Expr>| {
            let branch = |(choice, position): (&Expr, i64)| {
                Ok((
                    functions.typing.compare(Comparison::Equal, value[0].clone(), choice.clone())?,
                    Expr::integer(position),
                ))
            };
            Ok(Expr::case(choices.iter().zip(1..).map(branch).collect::<Result<Vec<_>>>()?, Expr::integer(0)))
        };
        Expr::with_each_once(vec![value.clone()], find).map(Some)
    }),
    (&["elt"], |functions, _, arguments| {
        let [position, choices @ ..] = arguments else { return Ok(None) };
        let position =
            functions.library("greatest", vec![position.clone().cast(&DataType::Int64), Expr::integer(0)])?;
        functions
            .library("array_element", vec![super::nested::array(functions, choices.to_vec())?, position])
            .map(Some)
    }),
    (&["error"], |_, name, arguments| {
        // It is volatile so that nothing computes it ahead of the rows that reach it.
        let routine = Routine::new(name, |messages| {
            Err(Error::invalid(
                messages[0].as_string_view().iter().flatten().next().unwrap_or("error() was called"),
            ))
        });
        let [message] = arguments else { return Ok(None) };
        let routine = Routine { is_volatile: true, ..routine };
        Ok(Some(Expr::routine(routine, vec![message.clone().cast(&TEXT)], DataType::Null)))
    }),
    (&["nullif"], nullif),
    (&["greatest", "least"], extreme),
];

fn first_not_null(values: Vec<Expr>) -> Option<Expr> {
    values.into_iter().rev().reduce(|rest, value| value.or_else(rest))
}

fn choose(functions: &Functions, name: &str, condition: Expr, results: &[Expr]) -> Result<Option<Expr>> {
    let results = <[Expr; 2]>::try_from(functions.typing.unify(results.to_vec(), Stays, name)?).ok();
    Ok(results.map(|[then, otherwise]| Expr::case([(condition, then)], otherwise)))
}

/// With two arguments it is the inverse of `encode`. With more it is a CASE in which NULL equals NULL.
fn decode(functions: &Functions, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let [value, rest @ ..] = arguments else { return Ok(None) };
    if rest.len() < 2 {
        return functions.library(name, arguments.to_vec()).map(Some);
    }
    let (pairs, otherwise) = rest.as_chunks::<2>();
    let otherwise = otherwise.first().cloned().unwrap_or(Expr::null(&DataType::Null));
    let results = pairs.iter().map(|[_, result]| result.clone()).chain([otherwise]).collect();
    let mut results = functions.typing.unify(results, Stays, name)?;
    let otherwise = results.remove(pairs.len());
    let choose = |value: Vec<Expr>| {
        let tests =
            pairs.iter().map(|[search, _]| functions.typing.not_distinct(value[0].clone(), search.clone()));
        Ok(Expr::case(tests.collect::<Result<Vec<_>>>()?.into_iter().zip(results), otherwise))
    };
    Expr::with_each_once(vec![value.clone()], choose).map(Some)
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
