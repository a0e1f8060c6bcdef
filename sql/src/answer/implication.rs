//! Whether one condition is true wherever another is. In doubt it is not.

use std::cmp::Ordering;

use datafusion_common::ScalarValue;
use datafusion_expr::{BinaryExpr, Expr, Operator};

/// The operands of an OR, or the equalities of an IN.
fn alternatives(condition: &Expr) -> Option<Vec<Expr>> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
            Some(datafusion_expr::utils::split_binary_owned(condition.clone(), Operator::Or))
        }
        Expr::InList(list) if !list.negated => {
            Some(list.list.iter().map(|item| (*list.expr).clone().eq(item.clone())).collect())
        }
        _ => None,
    }
}

/// A value, and the orders to a constant that the condition accepts: less, equal, greater.
fn comparison(condition: &Expr) -> Option<(&Expr, [bool; 3], &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let accepts = match op {
        Operator::Lt => [true, false, false],
        Operator::LtEq => [true, true, false],
        Operator::Eq => [false, true, false],
        Operator::NotEq => [true, false, true],
        Operator::GtEq => [false, true, true],
        Operator::Gt => [false, false, true],
        _ => return None,
    };
    Some((left, accepts, right.as_literal().filter(|constant| !constant.is_null())?))
}

fn order(a: &ScalarValue, b: &ScalarValue) -> Option<Ordering> {
    match (a, b) {
        (ScalarValue::Float64(a), ScalarValue::Float64(b)) => a.partial_cmp(b),
        (ScalarValue::Float32(a), ScalarValue::Float32(b)) => a.partial_cmp(b),
        _ => a.partial_cmp(b).filter(|_| a.data_type() == b.data_type() && !a.data_type().is_nested()),
    }
}

pub(super) fn implies(known: &Expr, wanted: &Expr) -> bool {
    match (known, wanted) {
        _ if known == wanted => true,
        (_, Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right })) => {
            implies(known, left) && implies(known, right)
        }
        _ if let Some(cases) = alternatives(known) => cases.iter().all(|case| implies(case, wanted)),
        _ if alternatives(wanted).is_some_and(|cases| cases.iter().any(|case| implies(known, case))) => true,
        (Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }), _) => {
            implies(left, wanted) || implies(right, wanted)
        }
        (_, Expr::IsNotNull(value)) => comparison(known).is_some_and(|(compared, ..)| compared == &**value),
        _ => comparison(known).zip(comparison(wanted)).is_some_and(
            |((value, [below, at, above], a), (other, wanted, b))| {
                let may_be = match order(a, b) {
                    Some(Ordering::Equal) => [below, at, above],
                    Some(Ordering::Less) => [true, above, above],
                    Some(Ordering::Greater) => [below, below, true],
                    None => return false,
                };
                value == other
                    && may_be.into_iter().zip(wanted).all(|(may_be, is_accepted)| is_accepted || !may_be)
            },
        ),
    }
}
