//! Whether one condition is true wherever another is. In doubt it is not.

use std::cmp::Ordering;

use lakebed_format::{Comparison, Datum};
use lakebed_plan::logical::{Expr, Function, Literal};

/// The operands of an OR, or the equalities of an IN.
fn alternatives(condition: &Expr) -> Option<Vec<Expr>> {
    match condition.as_call()? {
        (Function::Or, parts) => Some(parts.to_vec()),
        (Function::InList, [value, list @ ..]) => {
            Some(list.iter().map(|item| value.clone().compare(Comparison::Equal, item.clone())).collect())
        }
        _ => None,
    }
}

/// A value, and the orders to a constant that the condition accepts: less, equal, greater.
fn comparison(condition: &Expr) -> Option<(&Expr, [bool; 3], &Literal)> {
    let (Function::Compare(comparison), [value, Expr::Literal(constant)]) = condition.as_call()? else {
        return None;
    };
    let accepts = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|order| comparison.holds(order));
    (!constant.is_null()).then_some((value, accepts, constant))
}

/// The order of two constants of one type.
fn order(a: &Literal, b: &Literal) -> Option<Ordering> {
    match (Datum::from_array(&a.0, 0)?, Datum::from_array(&b.0, 0)?) {
        (Datum::Int(a), Datum::Int(b)) => Some(a.cmp(&b)),
        (Datum::Float(a), Datum::Float(b)) => a.partial_cmp(&b),
        (Datum::Bytes(a), Datum::Bytes(b)) => Some(a.cmp(&b)),
        _ => None,
    }
}

fn comparison_implies(known: &Expr, wanted: &Expr) -> Option<bool> {
    let (value, [below, at, above], a) = comparison(known)?;
    let (other, accepted, b) = comparison(wanted).filter(|(other, ..)| *other == value)?;
    let may_be = match order(a, b).filter(|_| !other.data_type().is_nested())? {
        Ordering::Equal => [below, at, above],
        Ordering::Less => [true, above, above],
        Ordering::Greater => [below, below, true],
    };
    Some(may_be.into_iter().zip(accepted).all(|(may_be, is_accepted)| is_accepted || !may_be))
}

pub(super) fn implies(known: &Expr, wanted: &Expr) -> bool {
    match (known.as_call(), wanted.as_call()) {
        _ if known == wanted => true,
        (_, Some((Function::And, parts))) => parts.iter().all(|part| implies(known, part)),
        _ if let Some(cases) = alternatives(known) => cases.iter().all(|case| implies(case, wanted)),
        _ if alternatives(wanted).is_some_and(|cases| cases.iter().any(|case| implies(known, case))) => true,
        (Some((Function::And, parts)), _) => parts.iter().any(|part| implies(part, wanted)),
        (_, Some((Function::Not, [inner]))) if let Some((Function::IsNull, [value])) = inner.as_call() => {
            comparison(known).is_some_and(|(compared, ..)| compared == value)
        }
        _ => comparison_implies(known, wanted).unwrap_or(false),
    }
}
