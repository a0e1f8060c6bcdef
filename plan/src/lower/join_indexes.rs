//! Finds what besides equal keys lets a join avoid comparing every pair: inequalities, and an OR of equalities.

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Result};
use lakebed_query::{self as query, Arithmetic, Inequality};

use super::{Layout, Lowering};
use crate::logical::{ColumnSet, Expr, Function, JoinRange, Plan};

/// Each alternative takes an index of the build side.
const MAX_ALTERNATIVES: usize = 16;

/// The condition that `condition` is a lenient copy of, or else itself.
fn original(condition: &Expr) -> &Expr {
    if let Some((Function::Lenient, [inner])) = condition.as_call() { inner } else { condition }
}

/// Takes up to two ranges out of `conditions`. Two that bound the left side from both ends are best.
fn take_ranges(plan: &Plan, conditions: &mut Vec<Expr>) -> Vec<(JoinRange, Expr)> {
    let right = plan.inputs()[1].column_set();
    if let Some(ranges) = conditions.iter().find_map(|condition| band(condition, &right)) {
        // The condition stays, and decides.
        return ranges.map(|range| (range, Expr::truth(true))).into();
    }
    let range = |(position, condition)| Some((position, JoinRange::of(original(condition), &right)?));
    let mut ranges: Vec<(usize, JoinRange)> = conditions.iter().enumerate().filter_map(range).collect();
    let pairs = (0..ranges.len()).flat_map(|later| (0..later).map(move |earlier| [earlier, later]));
    let is_band = |&[a, b]: &[usize; 2]| {
        let (a, b) = (&ranges[a].1, &ranges[b].1);
        a.is_left_less() != b.is_left_less() && a.sides[0].data_type() == b.sides[0].data_type()
    };
    if let Some(band) = pairs.into_iter().find(is_band) {
        ranges = band.map(|position| ranges[position].clone()).into();
    }
    ranges.truncate(2);
    let mut taken: Vec<_> =
        ranges.into_iter().rev().map(|(position, range)| (range, conditions.remove(position))).collect();
    taken.reverse();
    taken
}

fn fails_only_by_overflow(value: &Expr) -> bool {
    match value.as_call() {
        Some((
            Function::Arithmetic(Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply),
            operands,
        )) => operands.iter().all(fails_only_by_overflow),
        _ => !value.can_fail(),
    }
}

/// The two ranges that `abs(a - b) < distance` implies for integers. `right` has the columns of the right side.
fn band(condition: &Expr, right: &ColumnSet) -> Option<[JoinRange; 2]> {
    let (Function::Compare(Comparison::Less | Comparison::LessOrEqual), [gap, distance]) =
        original(condition).as_call()?
    else {
        return None;
    };
    let (Function::Routine(routine), [difference]) = gap.as_call()? else { return None };
    let (Function::Arithmetic(Arithmetic::Subtract), [a, b]) = difference.as_call()? else { return None };
    let is_integer = |value: &Expr| value.data_type().is_signed_integer();
    let is_abs = routine.name().split('[').next() == Some("abs");
    (is_abs && distance.as_literal().is_some() && [a, b, distance].into_iter().all(is_integer))
        .then_some(())?;
    let [a, b, distance] = [a, b, distance].map(|value| value.clone().cast(&DataType::Int64));
    let range = |comparison, operator| {
        let limit =
            Expr::call(Function::Arithmetic(operator), vec![b.clone(), distance.clone()], DataType::Int64);
        JoinRange::of(&a.clone().compare(comparison, limit), right)
    };
    Some([
        range(Comparison::LessOrEqual, Arithmetic::Add)?,
        range(Comparison::GreaterOrEqual, Arithmetic::Subtract)?,
    ])
}

/// For each alternative of an OR among `conditions`, its keys on the two sides, if all have some.
fn alternatives(plan: &Plan, conditions: &[Expr]) -> Vec<[Vec<Expr>; 2]> {
    let keys_of = |alternative: &Expr| {
        let keys = plan.join_keys(alternative.conjuncts()).0.into_iter();
        let safe = keys.filter(|key| !key.is_null_safe && key.sides.iter().all(fails_only_by_overflow));
        // A key that overflows equals nothing.
        let sides: (Vec<Expr>, Vec<Expr>) = safe.map(|key| key.sides.map(Expr::or_null).into()).unzip();
        (!sides.0.is_empty()).then(|| sides.into())
    };
    let of_condition = |condition: &Expr| match original(condition).as_call()? {
        (Function::Or, parts) if parts.len() <= MAX_ALTERNATIVES => parts.iter().map(keys_of).collect(),
        _ => None,
    };
    conditions.iter().find_map(of_condition).unwrap_or_default()
}

impl Lowering<'_> {
    /// Gives `join`, which is that of `plan` and has its keys, the other `conditions`, with indexes where they allow any.
    pub(super) fn add_conditions(
        &self,
        plan: &Plan,
        mut conditions: Vec<Expr>,
        uses_indexes: bool,
        join: &mut query::Join,
    ) -> Result<()> {
        let layouts = [0, 1].map(|side| Layout::of(plan.inputs()[side].columns()));
        let pairs = Layout::of(&[plan.input().columns(), plan.inputs()[1].columns()].concat());
        if uses_indexes && join.keys[0].is_empty() {
            for [left, right] in alternatives(plan, &conditions) {
                join.alternatives
                    .push([self.expressions(&left, &layouts[0])?, self.expressions(&right, &layouts[1])?]);
            }
        }
        if uses_indexes && join.alternatives.is_empty() {
            for (JoinRange { sides: [left, right], comparison, is_open }, condition) in
                take_ranges(plan, &mut conditions)
            {
                let sides = [self.expression(&left, &layouts[0])?, self.expression(&right, &layouts[1])?];
                join.inequalities.push(Inequality {
                    sides,
                    comparison,
                    is_open,
                    condition: self.expression(&condition, &pairs)?,
                });
            }
        }
        if !conditions.is_empty() {
            join.condition = Some(query::Expr::and(self.expressions(&conditions, &pairs)?));
        }
        Ok(())
    }
}
