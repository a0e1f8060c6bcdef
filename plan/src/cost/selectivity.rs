//! The share of rows that a condition keeps.

use std::collections::BTreeMap;

use lakebed_format::{Comparison, Datum};

use super::{Estimate, number};
use crate::logical::{Column, Expr, Function};

pub(crate) const UNKNOWN_SHARE: f64 = 0.3;
const PATTERN_SHARE: f64 = 0.05;
/// A computed value, such as the month of a date, is taken to have at most so many values.
const MAX_COMPUTED_VALUES: f64 = 25.0;

impl Estimate {
    /// The share that meets all `conditions`, taken as independent but for the two ends of one column's range.
    pub(super) fn share(&self, conditions: &[Expr]) -> f64 {
        let mut ranges = BTreeMap::<&Column, (f64, f64)>::new();
        let mut share = 1.0;
        for condition in conditions.iter().flat_map(Expr::conjuncts) {
            match self.range(condition) {
                Some((column, (from, to))) => {
                    let range = ranges.entry(column).or_insert((0.0, 1.0));
                    *range = (range.0.max(from), range.1.min(to));
                }
                None => share *= self.share_of_one(condition),
            }
        }
        ranges.values().map(|(from, to)| (to - from).max(0.001)).product::<f64>() * share
    }

    /// For a comparison with a constant, the part of the column's bounds that it keeps.
    fn range<'a>(&self, condition: &'a Expr) -> Option<(&'a Column, (f64, f64))> {
        let (Function::Compare(comparison), [Expr::Column(column), Expr::Literal(value)]) =
            condition.as_call()?
        else {
            return None;
        };
        let value = number(&Datum::from_array(&value.0, 0)?)?;
        let (least, greatest) = self.of_column(column).bounds?;
        let place = Some((value - least) / (greatest - least)).filter(|place| place.is_finite())?;
        match comparison {
            Comparison::Less | Comparison::LessOrEqual => Some((column, (0.0, place))),
            Comparison::Greater | Comparison::GreaterOrEqual => Some((column, (place, 1.0))),
            Comparison::Equal | Comparison::NotEqual => None,
        }
    }

    fn share_of_one(&self, condition: &Expr) -> f64 {
        let one_value = |operand: &Expr| {
            let distinct = self.domain(operand).distinct;
            1.0 / if operand.as_column().is_some() { distinct } else { distinct.min(MAX_COMPUTED_VALUES) }
        };
        let share = |part: &Expr| self.share(std::slice::from_ref(part));
        let share = match condition.as_call() {
            Some((Function::Or, parts)) => 1.0 - parts.iter().map(|part| 1.0 - share(part)).product::<f64>(),
            Some((Function::Compare(Comparison::Equal) | Function::IsNotDistinct, [a, b])) => {
                one_value(a).min(one_value(b))
            }
            Some((Function::Compare(Comparison::NotEqual), [a, b])) => 1.0 - one_value(a).min(one_value(b)),
            Some((Function::InList, [value, list @ ..])) => list.len() as f64 * one_value(value),
            Some((Function::Like, _)) => PATTERN_SHARE,
            Some((Function::Routine(routine), _)) if routine.name() == "starts_with" => PATTERN_SHARE,
            Some((Function::Not, [inner])) if matches!(inner.as_call(), Some((Function::IsNull, _))) => 1.0,
            Some((Function::Not, [inner])) => 1.0 - share(inner),
            Some((Function::Lenient, [inner])) => share(inner),
            _ => UNKNOWN_SHARE,
        };
        share.clamp(1e-9, 1.0)
    }
}
