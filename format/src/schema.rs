//! Columns, and the ids by which files and statistics refer to them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{Error, Field, FieldId, Result, Type, same_name};

/// Keeps every recursion over a type shallow, in us and in other readers.
const MAX_TYPE_DEPTH: usize = 24;

/// The columns of a table, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    fields: Vec<Field>,
}

impl Schema {
    /// Checks `fields` and numbers them from 1: first the columns, then their parts.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Result<Self> {
        Self::checked(Self::unchecked(fields).fields)
    }

    /// The schema that holds every row of an Arrow schema.
    pub fn from_arrow(schema: &ArrowSchema) -> Result<Self> {
        Self::new(schema.fields().iter().map(|field| Field::from_arrow(field)).collect::<Result<Vec<_>>>()?)
    }

    /// The schema as scans return it.
    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(ArrowSchema::new(self.fields.iter().map(Field::to_arrow).collect::<Vec<_>>()))
    }

    /// The columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The column called `name`, in any letter case.
    pub fn field(&self, name: &str) -> Result<&Field> {
        self.position(name).map(|position| &self.fields[position])
    }
}

#[doc(hidden)]
impl Schema {
    /// Numbers `fields`, whatever their names: an outside file's may differ in case alone.
    pub fn unchecked(fields: impl IntoIterator<Item = Field>) -> Self {
        let mut fields: Vec<Field> = fields.into_iter().collect();
        number(fields.iter_mut().collect(), &mut 0);
        Self { fields }
    }

    /// Keeps the ids of `fields`.
    pub fn of(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect() }
    }

    /// Checks `fields`, and keeps their ids.
    pub fn checked(fields: Vec<Field>) -> Result<Self> {
        check(&fields.iter().collect::<Vec<_>>(), 0).map(|()| Self { fields })
    }

    /// Gives `field` and its parts the ids after `last`, which moves on.
    pub fn number(field: &mut Field, last: &mut FieldId) {
        number(vec![field], &mut last.0);
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        let exact = self.fields.iter().position(|field| field.name == name);
        exact.or_else(|| self.fields.iter().position(|field| same_name(&field.name, name))).ok_or_else(|| {
            let names: Vec<&str> = self.fields.iter().map(|field| field.name.as_str()).collect();
            Error::invalid(format!("there is no column {name}; the columns are {}", names.join(", ")))
        })
    }

    pub fn position_of(&self, id: FieldId) -> Result<usize> {
        let position = self.fields.iter().position(|field| field.id == id);
        position.ok_or_else(|| Error::corrupt(format!("no column has the field id {}", id.0)))
    }

    pub fn field_of(&self, id: FieldId) -> Result<&Field> {
        self.position_of(id).map(|position| &self.fields[position])
    }

    pub fn last_id(&self) -> FieldId {
        self.fields.iter().map(Field::last_id).max().unwrap_or_default()
    }
}

fn number(mut fields: Vec<&mut Field>, last: &mut u32) {
    for field in &mut fields {
        *last += 1;
        field.id = FieldId(*last);
    }
    for field in fields {
        number(field.data_type.children_mut(), last);
    }
}

fn check(fields: &[&Field], depth: usize) -> Result<()> {
    if fields.is_empty() {
        return Err(Error::invalid("a table or a struct needs at least one column"));
    }
    if depth > MAX_TYPE_DEPTH {
        return Err(Error::invalid(format!("types nest at most {MAX_TYPE_DEPTH} deep")));
    }
    let mut names = HashSet::new();
    for Field { name, data_type, .. } in fields {
        let refuse = |why: &str| Err(Error::invalid(format!("column {name}: {why}")));
        match data_type {
            _ if name.is_empty() => return Err(Error::invalid("a column needs a name")),
            _ if !names.insert(name.to_lowercase()) => return refuse("the name appears twice"),
            Type::Decimal { precision, scale } if !(1..=38).contains(precision) || scale > precision => {
                return refuse("a DECIMAL has 1 to 38 digits, and no more places than digits");
            }
            Type::Varchar(0) | Type::Char(0) => return refuse("the length must be at least 1"),
            Type::Map(key, _) if key.nullable => return refuse("the key of a map cannot be nullable"),
            nested if nested.is_nested() => check(&nested.children(), depth + 1)?,
            _ => {}
        }
    }
    Ok(())
}

/// One column of a table's sort order. NULL is the greatest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortField {
    /// The column.
    pub field: FieldId,
    /// Whether the greatest value comes first.
    pub descending: bool,
}
