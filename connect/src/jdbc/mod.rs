//! What the connectors of SQL databases share.

mod address;
mod condition;
mod pool;

use std::collections::BTreeMap;

use lakebed_format::{Error, Field, FieldId, Result, Schema};

pub use address::without_login;
pub(crate) use address::{Address, System, Tls};
pub(crate) use condition::{Clause, comparison};
pub(crate) use pool::{Pool, Pooled};

use crate::changes::{Column, Description, Form};
use crate::connector::Request;
use crate::properties::unsupported_column;

/// A table of a SQL database, as queries see it.
pub(crate) struct Shape {
    pub description: Description,
    pub schema: Schema,
    pub refusals: BTreeMap<FieldId, Error>,
}

/// What one scan asks of a SQL database.
#[derive(Clone)]
pub(crate) struct Selection {
    pub columns: Vec<Column>,
    pub filter: Clause,
    pub limit: Option<usize>,
}

impl Shape {
    pub fn new(description: Description) -> Self {
        let schema = Schema::unchecked(description.columns.iter().map(Column::field));
        let columns = description.columns.iter().zip(schema.fields());
        let refusals = columns
            .filter(|(column, _)| column.form == Form::Unsupported)
            .map(|(column, field)| {
                (field.id, unsupported_column(&description.name, &column.name, &column.declaration))
            })
            .collect();
        Self { description, schema, refusals }
    }

    pub fn primary_key(&self) -> Vec<String> {
        self.description.key.iter().map(|position| self.description.columns[*position].name.clone()).collect()
    }

    /// What to ask for. `translate` gives the SQL of a condition, if the database would judge it as we do.
    pub fn selection(
        &self,
        request: &Request<'_>,
        translate: &dyn Fn(&Column, &lakebed_format::Condition) -> Option<Clause>,
    ) -> Selection {
        let columns = &self.description.columns;
        let filter = Clause::of(request.predicate, &|id, condition| {
            let column = &columns[self.schema.position_of(id).ok()?];
            translate(column, condition).filter(|_| column.form != Form::Unsupported)
        });
        Selection {
            columns: request.columns.iter().map(|position| columns[*position].clone()).collect(),
            limit: request.limit.filter(|_| filter.is_exact).map(|limit| limit.min(i64::MAX as usize)),
            filter,
        }
    }
}

impl Selection {
    /// All rows and columns of a table.
    pub fn whole(table: &Description) -> Self {
        Self { columns: table.columns.clone(), filter: Clause::ALL, limit: None }
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(Column::field).collect()
    }

    /// The query for the rows that also meet the condition `part`. `selected` gives the expression of a column.
    pub fn sql(&self, table: &str, selected: impl Fn(&Column) -> String, part: Option<&str>) -> String {
        let list = Vec::from_iter(self.columns.iter().map(selected)).join(", ");
        let conditions = Vec::from_iter(self.filter.sql.as_deref().into_iter().chain(part)).join(" AND ");
        let mut sql = format!("SELECT {} FROM {table}", if list.is_empty() { "1" } else { &list });
        sql.extend((!conditions.is_empty()).then(|| format!(" WHERE {conditions}")));
        sql.extend(self.limit.map(|limit| format!(" LIMIT {limit}")));
        sql
    }
}

/// Conditions that divide all values of the integer `operand` into ranges, which are even from `least` to `greatest`.
pub(crate) fn integer_ranges(operand: &str, least: i128, greatest: i128, count: usize) -> Vec<String> {
    let step = ((greatest - least) / count as i128).max(0) + 1;
    let cuts =
        Vec::from_iter((1..count as i128).map(|index| least + index * step).filter(|cut| *cut <= greatest));
    let (Some(first), Some(last)) = (cuts.first(), cuts.last()) else { return vec!["1 = 1".to_owned()] };
    let middle = cuts.windows(2).map(|pair| format!("{operand} >= {} AND {operand} < {}", pair[0], pair[1]));
    [format!("{operand} < {first}")]
        .into_iter()
        .chain(middle)
        .chain([format!("{operand} >= {last}")])
        .collect()
}

/// A name in the quotes `mark`, which it may contain.
pub(crate) fn quoted(name: &str, mark: char) -> String {
    format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}")))
}

/// The error for a table whose columns are no longer those that it was opened with.
pub(crate) fn redefined(table: &str) -> Error {
    let message =
        format!("table {table} was altered or rewritten while it was read; REFRESH it, and try again");
    Error::new(lakebed_format::ErrorKind::Conflict, message)
}

/// The only description in `found`, which is that of the table `name`.
pub(crate) fn only<T>(found: Vec<T>, name: &str) -> Result<T> {
    found.into_iter().next().ok_or_else(|| Error::not_found(format!("the source has no table {name}")))
}
