//! A column, or a part of a nested one.

use arrow::datatypes::{DataType, Field as ArrowField};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use crate::{Datum, Generated, Result, Type};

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
    /// Whether it became NOT NULL after it was made. It stays nullable, as earlier versions may have NULL in it.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refuses_new_nulls: bool,
    /// How writers compute it.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<Box<Generated>>,
}

impl Field {
    /// The position in each struct on the way down to the field `id`. It is empty if that is this field.
    #[doc(hidden)]
    pub fn path_to(&self, id: FieldId) -> Option<Vec<usize>> {
        match &self.data_type {
            _ if self.id == id => Some(Vec::new()),
            Type::Struct(fields) => fields
                .iter()
                .enumerate()
                .find_map(|(position, field)| Some([vec![position], field.path_to(id)?].concat())),
            _ => None,
        }
    }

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
            refuses_new_nulls: false,
            generated: None,
        }
    }

    /// Forbids NULL.
    pub fn not_null(self) -> Self {
        Self { nullable: false, ..self }
    }

    /// Whether a new row may have NULL in it.
    pub fn takes_null(&self) -> bool {
        self.nullable && !self.refuses_new_nulls
    }

    /// Whether it is GENERATED ALWAYS AS IDENTITY.
    #[doc(hidden)]
    pub fn is_always_identity(&self) -> bool {
        matches!(self.generated.as_deref(), Some(Generated::Identity(identity)) if identity.is_always)
    }

    /// Whether it is computed from the other columns.
    #[doc(hidden)]
    pub fn is_computed(&self) -> bool {
        matches!(self.generated.as_deref(), Some(Generated::Formula(_)))
    }

    /// The field for rows whose generated values have been computed.
    #[doc(hidden)]
    pub fn as_stored(&self) -> Self {
        Self { generated: None, ..self.clone() }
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

    pub(crate) fn last_id(&self) -> FieldId {
        self.data_type.children().into_iter().map(Self::last_id).fold(self.id, FieldId::max)
    }
}

const EXTENSION_KEY: &str = "ARROW:extension:name";

const UUID_EXTENSION: &str = "arrow.uuid";
