//! What follows from a predicate: its opposite, and the values that it pins columns to.

use crate::{Comparison, Condition, Datum, FieldId, Predicate};

impl Predicate {
    /// Accepts exactly the rows that this one does not.
    pub fn complement(&self) -> Self {
        let (id, condition) = match self {
            Self::And(parts) => return Self::or(parts.iter().map(Self::complement)),
            Self::Or(parts) => return Self::and(parts.iter().map(Self::complement)),
            Self::Test(id, condition) => (*id, condition.clone()),
        };
        let opposite = match condition {
            Condition::IsNull => return Self::Test(id, Condition::IsNotNull),
            Condition::IsNotNull => return Self::Test(id, Condition::IsNull),
            Condition::Compare(comparison, value) => Condition::Compare(comparison.negated(), value),
            Condition::In(values) => Condition::NotIn(values),
            Condition::NotIn(values) => Condition::In(values),
            Condition::StartsWith(prefix) => Condition::NotStartsWith(prefix),
            Condition::NotStartsWith(prefix) => Condition::StartsWith(prefix),
        };
        Self::Or(vec![Self::Test(id, opposite), Self::Test(id, Condition::IsNull)])
    }

    /// A list of at most `limit` tuples that has the values of `columns` in every accepted row.
    pub fn pinned(&self, columns: &[FieldId], limit: usize) -> Option<Vec<Vec<Option<Datum>>>> {
        let tuples = match (self, columns) {
            (Self::Or(parts), _) => {
                parts.iter().map(|part| part.pinned(columns, limit)).collect::<Option<Vec<_>>>()?.concat()
            }
            (Self::And(parts), _) => {
                let by_one_part =
                    parts.iter().filter_map(|part| part.pinned(columns, limit)).min_by_key(Vec::len);
                by_one_part.or_else(|| {
                    let (first, rest) = columns.split_at_checked(1).filter(|(_, rest)| !rest.is_empty())?;
                    let (heads, tails) = (self.pinned(first, limit)?, self.pinned(rest, limit)?);
                    let pairs = heads
                        .iter()
                        .flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
                    (heads.len().saturating_mul(tails.len()) <= limit).then(|| pairs.collect())
                })?
            }
            (Self::Test(id, condition), [column]) if id == column => match condition {
                Condition::IsNull => vec![vec![None]],
                Condition::Compare(Comparison::Equal, value) => vec![vec![Some(value.clone())]],
                Condition::In(values) => values.iter().map(|value| vec![Some(value.clone())]).collect(),
                _ => return None,
            },
            _ => return None,
        };
        (tuples.len() <= limit).then_some(tuples)
    }
}
