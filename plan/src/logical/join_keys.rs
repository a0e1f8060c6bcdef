//! The equalities and the inequalities among a join's conditions.

use lakebed_format::Comparison;

use super::{Column, ColumnSet, Expr, Function, Plan};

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

/// A comparison by `<`, `<=`, `>` or `>=` between the two sides of a join.
#[derive(Clone)]
pub struct JoinRange {
    /// The expressions of the left side and of the right.
    pub sides: [Expr; 2],
    /// How the first must compare with the second.
    pub comparison: Comparison,
    /// For each side, whether its NULL makes the condition hold, as in `b IS NULL OR a < b`.
    pub is_open: [bool; 2],
}

/// The side of a join that `operand` reads, if it reads just one. `right` has the columns of the right side.
fn side_of(operand: &Expr, right: &ColumnSet) -> Option<usize> {
    let mut sides = operand.columns().into_iter().map(|column| usize::from(right.contains(&column)));
    sides.next().filter(|first| sides.all(|side| side == *first))
}

impl JoinRange {
    /// `condition` as a range, if it is one. `right` has the columns of the right side.
    pub fn of(condition: &Expr, right: &ColumnSet) -> Option<Self> {
        match condition.as_call().filter(|_| !condition.is_volatile())? {
            (Function::Compare(Comparison::Equal | Comparison::NotEqual), _) => None,
            (Function::Compare(comparison), [a, b])
                if !a.data_type().is_nested() && !a.data_type().is_null() =>
            {
                let (sides, comparison) = match (side_of(a, right)?, side_of(b, right)?) {
                    (0, 1) => ([a.clone(), b.clone()], *comparison),
                    (1, 0) => ([b.clone(), a.clone()], comparison.mirrored()),
                    _ => return None,
                };
                Some(Self { sides, comparison, is_open: [false; 2] })
            }
            (Function::Or, [first, second]) => {
                [[first, second], [second, first]].into_iter().find_map(|[null, range]| {
                    let (Function::IsNull, [value]) = null.as_call()? else { return None };
                    let mut range = Self::of(range, right)?;
                    let is_value = |side: &Expr| {
                        side == value
                            || matches!(side.as_call(), Some((Function::Cast, [inner])) if inner == value)
                    };
                    range.is_open[range.sides.iter().position(is_value)?] = true;
                    Some(range)
                })
            }
            _ => None,
        }
    }

    /// Whether the left side must be the lesser.
    pub fn is_left_less(&self) -> bool {
        matches!(self.comparison, Comparison::Less | Comparison::LessOrEqual)
    }
}

impl Plan {
    /// Divides `conditions` on the two inputs of this join into keys and others.
    pub fn join_keys<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> (Vec<JoinKey>, Vec<Expr>) {
        let right = self.inputs()[1].column_set();
        let mut keys = Vec::new();
        let mut others = Vec::new();
        for condition in conditions {
            match JoinKey::of(condition)
                .map(|key| (key.sides.each_ref().map(|side| side_of(side, &right)), key))
            {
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
