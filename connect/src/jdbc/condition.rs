//! Turns a predicate into a WHERE clause that leaves out no row which the predicate accepts.

use lakebed_format::{Condition, Datum, FieldId, Predicate};

/// A longer list of values is not sent. Some databases refuse it, and others then read the whole table anyway.
const MAX_LISTED_VALUES: usize = 1000;
/// SQLite refuses an expression that is deeper than 1000, and it nests a chain of conditions.
const MAX_CONDITIONS: usize = 200;

/// A condition in the SQL of a source.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Clause {
    /// There is none if all rows pass.
    pub sql: Option<String>,
    /// Whether it passes only the rows that the predicate accepts.
    pub is_exact: bool,
}

impl Clause {
    pub const ALL: Self = Self { sql: None, is_exact: true };
    const UNKNOWN: Self = Self { sql: None, is_exact: false };

    pub fn new(sql: String, is_exact: bool) -> Self {
        Self { sql: Some(sql), is_exact }
    }

    /// A predicate has no NOT above its conditions, so one that is left out can only let more rows pass.
    pub fn of(predicate: &Predicate, translate: &dyn Fn(FieldId, &Condition) -> Option<Self>) -> Self {
        let (parts, word) = match predicate {
            Predicate::Test(id, condition) => return translate(*id, condition).unwrap_or(Self::UNKNOWN),
            Predicate::Or(parts) if parts.is_empty() => return Self::new("1 = 0".to_owned(), true),
            Predicate::And(parts) | Predicate::Or(parts) if parts.len() > MAX_CONDITIONS => {
                return Self::UNKNOWN;
            }
            Predicate::And(parts) => (parts, " AND "),
            Predicate::Or(parts) => (parts, " OR "),
        };
        let parts = Vec::from_iter(parts.iter().map(|part| Self::of(part, translate)));
        let texts = Vec::from_iter(parts.iter().filter_map(|part| part.sql.as_deref()));
        let sql = match predicate {
            Predicate::Or(_) => (texts.len() == parts.len()).then(|| format!("({})", texts.join(word))),
            _ => (!texts.is_empty()).then(|| texts.join(word)),
        };
        Self { sql, is_exact: parts.iter().all(|part| part.is_exact) }
    }
}

/// `condition` on `operand` in standard SQL, unless it tests a prefix or `literal` cannot write one of its values.
pub(crate) fn comparison(
    operand: &str,
    condition: &Condition,
    literal: impl Fn(&Datum) -> Option<String>,
) -> Option<String> {
    let list = |values: &[Datum]| {
        (1..=MAX_LISTED_VALUES).contains(&values.len()).then_some(())?;
        Some(values.iter().map(&literal).collect::<Option<Vec<_>>>()?.join(", "))
    };
    Some(match condition {
        Condition::IsNull => format!("{operand} IS NULL"),
        Condition::IsNotNull => format!("{operand} IS NOT NULL"),
        Condition::In(values) => format!("{operand} IN ({})", list(values)?),
        Condition::NotIn(values) => format!("{operand} NOT IN ({})", list(values)?),
        Condition::Compare(comparison, value) => {
            format!("{operand} {} {}", comparison.symbol(), literal(value)?)
        }
        Condition::StartsWith(_) | Condition::NotStartsWith(_) => return None,
    })
}
