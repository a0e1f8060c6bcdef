//! Columns, and the ids by which files and statistics refer to them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use crate::{Datum, Error, Result, Type};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";

/// Keeps every recursion over a type shallow, in us and in other readers.
const MAX_TYPE_DEPTH: usize = 24;

/// The identity of a column, or of a part of a nested one, within its table. It is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId(pub u32);

/// A column, or a part of a nested one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Given by [`Schema::new`].
    pub id: FieldId,
    /// Compared without regard to case.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type")]
    pub data_type: Type,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// A description for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// The SQL expression that fills the column when a statement leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// The value of `default`, if that is a constant.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_default: Option<Datum>,
    /// The value in the rows that are older than the field.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial_default: Option<Datum>,
}

impl Field {
    /// A nullable field.
    pub fn new(name: impl Into<String>, data_type: Type) -> Self {
        let name = name.into();
        Self {
            id: FieldId::default(),
            name,
            data_type,
            nullable: true,
            comment: None,
            default: None,
            write_default: None,
            initial_default: None,
        }
    }

    /// Forbids NULL.
    pub fn not_null(self) -> Self {
        Self { nullable: false, ..self }
    }

    /// The field as scans return it.
    pub fn to_arrow(&self) -> ArrowField {
        self.to_arrow_with(&Self::to_arrow)
    }

    /// The field that holds every value of an Arrow field.
    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        let is_uuid = field.extension_type_name() == Some(UUID_EXTENSION)
            && field.data_type() == &DataType::FixedSizeBinary(16);
        let data_type = if is_uuid { Ok(Type::Uuid) } else { Type::from_arrow(field.data_type()) };
        let data_type = data_type.map_err(|error| error.within(format!("column {}", field.name())))?;
        Ok(Self {
            nullable: field.is_nullable() || field.data_type().is_null(),
            ..Self::new(field.name(), data_type)
        })
    }

    /// The column of a table that holds a query's column. In queries, sixteen fixed bytes are a UUID.
    #[doc(hidden)]
    pub fn of_query(name: &str, data_type: &DataType) -> Result<Self> {
        match data_type {
            DataType::FixedSizeBinary(16) => Ok(Self::new(name, Type::Uuid)),
            _ => Self::from_arrow(&ArrowField::new(name, data_type.clone(), true)),
        }
    }

    fn to_arrow_with(&self, child: &dyn Fn(&Field) -> ArrowField) -> ArrowField {
        let mut field = ArrowField::new(&self.name, self.data_type.to_arrow_with(child), self.nullable);
        if self.data_type == Type::Uuid {
            field.metadata_mut().insert(EXTENSION_KEY.to_owned(), UUID_EXTENSION.to_owned());
        }
        field
    }

    /// The Arrow field from which the Parquet schema is made: every level carries its id.
    pub(crate) fn to_arrow_with_ids(&self) -> ArrowField {
        let mut field = self.to_arrow_with(&Self::to_arrow_with_ids);
        field.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.to_owned(), self.id.0.to_string());
        field
    }

    fn last_id(&self) -> FieldId {
        self.data_type.children().into_iter().map(Self::last_id).fold(self.id, FieldId::max)
    }
}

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

/// Whether two names are the same, letter case aside.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}

/// `name` as SQL needs it: in backticks, unless it is a plain word.
pub fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
