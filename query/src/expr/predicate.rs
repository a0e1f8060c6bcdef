//! The expression that applies a pruning predicate row by row.

use arrow::datatypes::DataType;
use lakebed_format::{Condition, Datum, FieldId, Predicate, Result};

use super::Expr;

impl Expr {
    /// True for just the rows that `predicate` accepts. `column` gives a field's position and type.
    pub fn from_predicate(
        predicate: &Predicate,
        column: &dyn Fn(FieldId) -> Result<(usize, DataType)>,
    ) -> Result<Self> {
        let each = |parts: &[Predicate]| {
            parts.iter().map(|part| Self::from_predicate(part, column)).collect::<Result<Vec<_>>>()
        };
        let (field, condition) = match predicate {
            Predicate::And(parts) => return Ok(Self::and(each(parts)?)),
            Predicate::Or(parts) => return Ok(Self::Or(each(parts)?)),
            Predicate::Test(field, condition) => (*field, condition),
        };
        let (position, data_type) = column(field)?;
        let input = Self::Column(position);
        let not = |inner| Self::Not(Box::new(inner));
        let text =
            |prefix: &Datum| String::from_utf8_lossy(prefix.as_bytes().unwrap_or_default()).into_owned();
        Ok(match condition {
            Condition::IsNull => Self::IsNull(Box::new(input)),
            Condition::IsNotNull => not(Self::IsNull(Box::new(input))),
            Condition::Compare(comparison, value) => {
                Self::compare(*comparison, input, Self::Literal(value.to_array(&data_type)?))
            }
            Condition::In(values) => Self::is_in(input, values.iter().cloned()),
            Condition::NotIn(values) => not(Self::is_in(input, values.iter().cloned())),
            Condition::StartsWith(prefix) => Self::like(input, &[&text(prefix), ""]),
            Condition::NotStartsWith(prefix) => not(Self::like(input, &[&text(prefix), ""])),
        })
    }
}
