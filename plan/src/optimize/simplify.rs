//! Brings expressions into the plain forms that other rules and the pruning of files look for.
//! Each keeps its value for every row, and raises no error that it would not have raised.

use std::collections::HashSet;

use arrow::array::Date32Array;
use arrow::datatypes::DataType;
use chrono::NaiveDate;
use lakebed_format::Comparison;

use crate::logical::{Expr, Function, Join, Literal, Operator, Plan, Scan};
use crate::types::{folded, is_moment};

pub(super) fn rewrite(plan: &Plan) -> Plan {
    let mut operator = plan.operator().map_expressions(simplify);
    if let Operator::Filter(conditions)
    | Operator::Join(Join { conditions, .. })
    | Operator::Scan(Scan { filter: conditions, .. }) = &mut operator
    {
        *conditions = conditions
            .iter()
            .flat_map(Expr::conjuncts)
            .map(without_is_true)
            .filter(|part| part.as_truth() != Some(true))
            .cloned()
            .collect();
    }
    // The test of a join keeps its form, which the lowering relies on.
    if let (Operator::Join(join), Operator::Join(original)) = (&mut operator, plan.operator()) {
        join.test.clone_from(&original.test);
    }
    let mut inputs: Vec<Plan> = plan.inputs().iter().map(rewrite).collect();
    match operator {
        Operator::Filter(conditions) => inputs.remove(0).filter(conditions),
        operator => Plan::new(operator, inputs),
    }
}

/// To a filter, NULL is as good as FALSE.
fn without_is_true(condition: &Expr) -> &Expr {
    match condition.as_call() {
        Some((Function::IsNotDistinct, [inner, truth])) if truth.as_truth() == Some(true) => inner,
        _ => condition,
    }
}

fn is_null(value: &Expr) -> bool {
    value.as_literal().is_some_and(Literal::is_null)
}

fn simplify(expression: &Expr) -> Expr {
    match expression.as_call() {
        None => expression.clone(),
        Some((function @ (Function::And | Function::Or), _)) => {
            connect(function, expression.operands_of(function).into_iter().map(simplify).collect())
        }
        Some(_) => simplify_call(folded(expression.map_arguments(simplify))),
    }
}

/// Simplifies a call whose arguments are simple already.
fn simplify_call(call: Expr) -> Expr {
    match call.as_call() {
        Some((Function::Not, [inner])) => negate(inner),
        Some((Function::Compare(_) | Function::Arithmetic(_) | Function::Like, sides))
            if sides.iter().any(is_null) =>
        {
            Expr::null(call.data_type())
        }
        Some((Function::Compare(comparison), [left @ Expr::Literal(_), right]))
            if right.as_literal().is_none() =>
        {
            simplify_call(right.clone().compare(comparison.mirrored(), left.clone()))
        }
        Some((Function::Compare(comparison), [left, right])) => match (comparison, right.as_truth()) {
            (Comparison::Equal, Some(true)) | (Comparison::NotEqual, Some(false)) => left.clone(),
            (Comparison::Equal | Comparison::NotEqual, Some(_)) => negate(left),
            _ => range_of_year(left, *comparison, right).unwrap_or(call),
        },
        Some((Function::IsNotDistinct, [value, null] | [null, value])) if is_null(null) => {
            value.clone().is_null()
        }
        Some((Function::Case, arguments)) => case(arguments),
        _ => call,
    }
}

fn negate(condition: &Expr) -> Expr {
    match condition.as_call() {
        Some((Function::Not, [inner])) => inner.clone(),
        Some((Function::Compare(comparison), [left, right])) => {
            left.clone().compare(comparison.negated(), right.clone())
        }
        Some((Function::And, parts)) => connect(&Function::Or, parts.iter().map(negate).collect()),
        Some((Function::Or, parts)) => connect(&Function::And, parts.iter().map(negate).collect()),
        _ => folded(condition.clone().negated()),
    }
}

fn case(arguments: &[Expr]) -> Expr {
    let mut branches = Vec::new();
    let mut rest = arguments;
    loop {
        rest = match rest {
            [condition, value, ..] if condition.as_truth() == Some(true) => std::slice::from_ref(value),
            [Expr::Literal(_), _, rest @ ..] => rest,
            [condition, value, rest @ ..] => {
                branches.push((condition.clone(), value.clone()));
                rest
            }
            [otherwise] if let Some((Function::Case, inner)) = otherwise.as_call() => inner,
            _ => return Expr::case(branches, rest[0].clone()),
        };
    }
}

/// The AND or the OR of `parts`, without constants and repeats.
fn connect(function: &Function, parts: Vec<Expr>) -> Expr {
    let neutral = *function == Function::And;
    let mut parts: Vec<&Expr> = parts.iter().flat_map(|part| part.operands_of(function)).collect();
    if parts.iter().any(|part| part.as_truth() == Some(!neutral)) {
        return Expr::truth(!neutral);
    }
    let mut seen = HashSet::new();
    parts.retain(|part| part.as_truth().is_none() && (part.is_volatile() || seen.insert(*part)));
    if neutral { Expr::and(parts.into_iter().cloned()) } else { factored(as_lists(parts)) }
}

/// Gathers the equalities of one value with literals into one IN.
fn as_lists(alternatives: Vec<&Expr>) -> Vec<Expr> {
    let mut lists: Vec<(usize, Vec<Expr>)> = Vec::new();
    let mut gathered = Vec::new();
    for alternative in alternatives {
        match alternative.as_call() {
            Some((
                Function::Compare(Comparison::Equal) | Function::InList,
                arguments @ [value, Expr::Literal(_), ..],
            )) if !value.is_volatile() => {
                if let Some((_, list)) = lists.iter_mut().find(|(_, list)| list[0] == *value) {
                    list.extend_from_slice(&arguments[1..]);
                    continue;
                }
                lists.push((gathered.len(), arguments.to_vec()));
            }
            _ => {}
        }
        gathered.push(alternative.clone());
    }
    for (position, list) in lists.into_iter().filter(|(_, list)| list.len() > 2) {
        gathered[position] = Expr::condition(Function::InList, list);
    }
    gathered
}

/// Takes out what all `alternatives` demand, such as the key of a join, unless computing it first could fail.
fn factored(alternatives: Vec<Expr>) -> Expr {
    let parts: Vec<Vec<&Expr>> = alternatives.iter().map(Expr::conjuncts).collect();
    let [first, others @ ..] = &parts[..] else { return Expr::truth(false) };
    let is_common = |part: &&Expr| {
        !part.can_fail() && !part.is_volatile() && others.iter().all(|other| other.contains(part))
    };
    let common: Vec<&Expr> = first.iter().copied().filter(is_common).collect();
    if others.is_empty() || common.is_empty() {
        return Expr::or(alternatives);
    }
    let rest = |own: &Vec<&Expr>| {
        Expr::and(own.iter().filter(|part| !common.contains(part)).map(|part| (*part).clone()))
    };
    let rest = connect(&Function::Or, parts.iter().map(rest).collect());
    connect(&Function::And, common.into_iter().cloned().chain([rest]).collect())
}

/// A comparison of a column's year as one of the column itself, by which files can be pruned.
fn range_of_year(left: &Expr, comparison: Comparison, right: &Expr) -> Option<Expr> {
    let (Function::Routine(routine), [time]) = left.as_call()? else { return None };
    let column = match time.as_call() {
        // That is how an instant is read on the clock of its zone.
        Some((Function::Cast, [instant])) if matches!((instant.data_type(), time.data_type()), (DataType::Timestamp(a, Some(_)), DataType::Timestamp(b, None)) if a == b) => {
            instant
        }
        _ => time,
    };
    if routine.name() != "year" || column.as_column().is_none() || !is_moment(column.data_type()) {
        return None;
    }
    let year =
        i32::try_from(right.as_literal()?.as_integer()?).ok().filter(|year| (1..=9998).contains(year))?;
    let start = |year| {
        let day =
            Expr::literal(Date32Array::from(vec![NaiveDate::from_ymd_opt(year, 1, 1)?.to_epoch_days()]));
        Some(day.cast(column.data_type())).filter(|start| start.as_literal().is_some())
    };
    let from = |year| Some(column.clone().compare(Comparison::GreaterOrEqual, start(year)?));
    let before = |year| Some(column.clone().compare(Comparison::Less, start(year)?));
    match comparison {
        Comparison::Equal => Some(Expr::and([from(year)?, before(year + 1)?])),
        Comparison::NotEqual => Some(Expr::or([before(year)?, from(year + 1)?])),
        Comparison::Less => before(year),
        Comparison::LessOrEqual => before(year + 1),
        Comparison::Greater => from(year + 1),
        Comparison::GreaterOrEqual => from(year),
    }
}
