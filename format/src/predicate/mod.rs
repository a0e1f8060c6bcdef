//! The one predicate that prunes partitions, files, row groups and pages.
//!
//! A caller writes a [`Filter`] on column names. Binding it to a schema gives a [`Predicate`] on
//! field ids, with values of the columns' own types and every NOT pushed into a condition. From
//! there on a row is accepted or not, and NULL needs no third truth value.

mod bind;
mod derive;
mod filter;

pub use filter::{Column, Filter, Literal, col};

use crate::stats::bytes_above;
use crate::{ColumnStats, Datum, FieldId};

/// How two values are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// Its operator in SQL.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }

    /// The comparison that holds where this one does not.
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    /// The same comparison with its sides exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    /// Whether it holds of two values that are in the order `order`.
    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// A test of one value. NULL passes [`IsNull`](Self::IsNull) alone.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// It is NULL.
    IsNull,
    /// It is not NULL.
    IsNotNull,
    /// It compares so to the datum.
    Compare(Comparison, Datum),
    /// It is one of these, which are sorted.
    In(Vec<Datum>),
    /// It is none of these, which are sorted.
    NotIn(Vec<Datum>),
    /// It starts with these bytes.
    StartsWith(Datum),
    /// It does not start with these bytes.
    NotStartsWith(Datum),
}

impl Condition {
    /// [`In`](Self::In), from values in any order.
    pub fn any_of(values: impl IntoIterator<Item = Datum>) -> Self {
        Self::In(sorted(values))
    }

    /// False only if no row with these statistics passes.
    pub fn may_match(&self, stats: &ColumnStats) -> bool {
        let nan = Datum::Float(f64::NAN);
        let is_float = |value: Option<&Datum>| matches!(value, Some(Datum::Float(_)));
        let may_be_nan = stats.nans != Some(0)
            && stats.nulls != Some(stats.rows)
            && match self {
                Self::Compare(_, value) => is_float(Some(value)),
                Self::In(values) | Self::NotIn(values) => is_float(values.first()),
                _ => true,
            };
        match self {
            Self::IsNull => stats.nulls != Some(0),
            Self::IsNotNull => stats.nulls != Some(stats.rows),
            Self::StartsWith(_) | Self::NotStartsWith(_) => {
                stats.may_have_bounded_values()
                    && self.may_match_between(stats.lower.as_ref(), stats.upper.as_ref())
            }
            _ => {
                (may_be_nan && self.may_match_between(Some(&nan), Some(&nan)))
                    || (stats.may_have_bounded_values()
                        && self.may_match_between(stats.lower.as_ref(), stats.upper.as_ref()))
            }
        }
    }

    fn may_match_between(&self, lower: Option<&Datum>, upper: Option<&Datum>) -> bool {
        use Comparison::*;
        let only = lower.filter(|_| lower == upper);
        let starts_with = |bound: Option<&Datum>, prefix: &Datum| {
            bound
                .and_then(Datum::as_bytes)
                .zip(prefix.as_bytes())
                .is_some_and(|(bound, prefix)| bound.starts_with(prefix))
        };
        match self {
            Self::IsNull => false,
            Self::IsNotNull => true,
            Self::Compare(Equal, value) => {
                lower.is_none_or(|lower| lower <= value) && upper.is_none_or(|upper| value <= upper)
            }
            Self::Compare(NotEqual, value) => only != Some(value),
            Self::Compare(order @ (Less | LessOrEqual), value) => {
                lower.is_none_or(|lower| order.holds(lower.cmp(value)))
            }
            Self::Compare(order, value) => upper.is_none_or(|upper| order.holds(upper.cmp(value))),
            Self::In(values) => {
                let first = values.partition_point(|value| lower.is_some_and(|lower| value < lower));
                values.get(first).is_some_and(|value| upper.is_none_or(|upper| value <= upper))
            }
            Self::NotIn(values) => only.is_none_or(|only| values.binary_search(only).is_err()),
            Self::StartsWith(prefix) => {
                let above = prefix.as_bytes().and_then(bytes_above);
                upper.is_none_or(|upper| prefix <= upper)
                    && lower.zip(above).is_none_or(|(lower, above)| *lower < above)
            }
            Self::NotStartsWith(prefix) => !(starts_with(lower, prefix) && starts_with(upper, prefix)),
        }
    }
}

fn sorted(values: impl IntoIterator<Item = Datum>) -> Vec<Datum> {
    let mut values: Vec<Datum> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// A bound filter.
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    /// All parts accept the row.
    And(Vec<Predicate>),
    /// Some part accepts the row.
    Or(Vec<Predicate>),
    /// The field passes the condition.
    Test(FieldId, Condition),
}

impl Predicate {
    /// Accepts every row.
    pub const TRUE: Self = Self::And(Vec::new());
    /// Accepts no row.
    pub const FALSE: Self = Self::Or(Vec::new());

    /// The flattened conjunction.
    pub fn and(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat: Vec<Self> = parts
            .into_iter()
            .flat_map(|part| if let Self::And(inner) = part { inner } else { vec![part] })
            .collect();
        if flat.contains(&Self::FALSE) {
            Self::FALSE
        } else {
            <[Self; 1]>::try_from(flat).map_or_else(Self::And, |[only]| only)
        }
    }

    /// The flattened disjunction.
    pub fn or(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat: Vec<Self> = parts
            .into_iter()
            .flat_map(|part| if let Self::Or(inner) = part { inner } else { vec![part] })
            .collect();
        if flat.contains(&Self::TRUE) {
            Self::TRUE
        } else {
            <[Self; 1]>::try_from(flat).map_or_else(Self::Or, |[only]| only)
        }
    }

    /// False only if it accepts none of the rows that `stats` describes.
    pub fn may_match<S: std::borrow::Borrow<ColumnStats>>(
        &self,
        stats: &impl Fn(FieldId) -> Option<S>,
    ) -> bool {
        match self {
            Self::And(parts) => parts.iter().all(|part| part.may_match(stats)),
            Self::Or(parts) => parts.iter().any(|part| part.may_match(stats)),
            Self::Test(id, condition) => stats(*id).is_none_or(|stats| condition.may_match(stats.borrow())),
        }
    }

    /// The fields that it tests, each once.
    pub fn fields(&self) -> std::collections::BTreeSet<FieldId> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Test(id, _) => [*id].into(),
        }
    }
}
