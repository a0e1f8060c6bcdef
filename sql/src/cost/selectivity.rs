//! The share of rows that a condition keeps.

use std::collections::HashMap;

use datafusion_common::{Column, DFSchema};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{BinaryExpr, Expr, Operator};
use lakebed_format::Datum;

use super::{Estimate, number};

pub(super) const UNKNOWN_SHARE: f64 = 0.3;
const PATTERN_SHARE: f64 = 0.05;

impl Estimate {
    /// Of all `conditions`, taken as independent but for the two ends of one column's range.
    pub(super) fn share(&self, conditions: &[&Expr], schema: &DFSchema) -> f64 {
        let mut ranges = HashMap::<&Column, (f64, f64)>::new();
        let mut share = 1.0;
        for condition in conditions.iter().flat_map(|condition| split_conjunction(condition)) {
            match self.range(condition, schema) {
                Some((column, (from, to))) => {
                    let range = ranges.entry(column).or_insert((0.0, 1.0));
                    *range = (range.0.max(from), range.1.min(to));
                }
                None => share *= self.share_of_one(condition, schema),
            }
        }
        ranges.values().map(|(from, to)| (to - from).max(0.001)).product::<f64>() * share
    }

    /// For a comparison with a constant, the part of the column's bounds that it keeps.
    fn range<'a>(&self, condition: &'a Expr, schema: &DFSchema) -> Option<(&'a Column, (f64, f64))> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (column, value) =
            (left.try_as_col()?, number(&Datum::from_array(&right.as_literal()?.to_array().ok()?, 0)?)?);
        let (least, greatest) = self.domain(left, schema).bounds?;
        let place = Some((value - least) / (greatest - least)).filter(|place| place.is_finite())?;
        match op {
            Operator::Lt | Operator::LtEq => Some((column, (0.0, place))),
            Operator::Gt | Operator::GtEq => Some((column, (place, 1.0))),
            _ => None,
        }
    }

    fn share_of_one(&self, condition: &Expr, schema: &DFSchema) -> f64 {
        let one_value = |operand: &Expr| {
            1.0 / if operand.try_as_col().is_some() {
                self.domain(operand, schema).distinct
            } else {
                self.domain(operand, schema).distinct.min(25.0)
            }
        };
        let unless = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                1.0 - (1.0 - self.share(&[left], schema)) * (1.0 - self.share(&[right], schema))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right }) => {
                unless(*op == Operator::NotEq, one_value(left).min(one_value(right)))
            }
            Expr::InList(list) => {
                unless(list.negated, (list.list.len() as f64 * one_value(&list.expr)).min(1.0))
            }
            Expr::Like(like) => unless(like.negated, PATTERN_SHARE),
            Expr::ScalarFunction(call) if call.name() == "starts_with" => PATTERN_SHARE,
            Expr::Not(inner) => 1.0 - self.share(&[inner], schema),
            Expr::IsNotNull(_) => 1.0,
            _ => UNKNOWN_SHARE,
        }
        .clamp(1e-9, 1.0)
    }
}
