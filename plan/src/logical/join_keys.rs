//! The equalities among a join's conditions.

use lakebed_format::Comparison;

use super::{Column, Expr, Function, Plan};

/// An expression of each side of a join, which must be equal.
pub struct JoinKey {
    /// The expressions of the left side and of the right.
    pub sides: [Expr; 2],
    /// Whether NULL equals NULL.
    pub is_null_safe: bool,
}

impl JoinKey {
    /// The operands of `condition`, if it is an equality. They may belong to any side.
    pub fn of(condition: &Expr) -> Option<Self> {
        let (function, [a, b]) = condition.as_call().filter(|_| !condition.is_volatile())? else {
            return None;
        };
        let is_null_safe = *function == Function::IsNotDistinct;
        let is_equality = is_null_safe || *function == Function::Compare(Comparison::Equal);
        is_equality.then(|| Self { sides: [a.clone(), b.clone()], is_null_safe })
    }

    /// The conditions under which each of `left` is not distinct from its partner in `right`.
    pub fn null_safe(left: &[Column], right: &[Column]) -> Vec<Expr> {
        left.iter().zip(right).map(|(a, b)| Expr::from(a).not_distinct_from(b.into())).collect()
    }

    /// The equality as a condition.
    pub fn into_condition(self) -> Expr {
        let [a, b] = self.sides;
        if self.is_null_safe { a.not_distinct_from(b) } else { a.compare(Comparison::Equal, b) }
    }
}

impl Plan {
    /// Divides `conditions` on the two inputs of this join into keys and others.
    pub fn join_keys<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> (Vec<JoinKey>, Vec<Expr>) {
        let right = self.inputs()[1].column_set();
        let side_of = |operand: &Expr| {
            let mut sides = operand.columns().into_iter().map(|column| usize::from(right.contains(&column)));
            sides.next().filter(|first| sides.all(|side| side == *first))
        };
        let mut keys = Vec::new();
        let mut others = Vec::new();
        for condition in conditions {
            match JoinKey::of(condition).map(|key| (key.sides.each_ref().map(side_of), key)) {
                Some(([Some(first), Some(second)], mut key)) if first != second => {
                    key.sides.swap(0, first);
                    keys.push(key);
                }
                _ => others.push(condition.clone()),
            }
        }
        (keys, others)
    }
}
