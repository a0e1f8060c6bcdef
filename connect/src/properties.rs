//! The properties with which a connector is opened.

use std::collections::BTreeMap;

use lakebed_format::{Error, Result, same_name};

/// The properties of an external catalog, with its secrets in the clear.
#[derive(Clone, Default)]
pub struct Properties(pub BTreeMap<String, String>);

/// The columns that a property lists, each as `table.column` or `schema.table.column`. `*` stands for any name.
#[derive(Clone, Default)]
pub(crate) struct ColumnList(Vec<String>);

impl Properties {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(crate) fn require(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| Error::invalid(format!("the catalog needs the property {key}")))
    }

    pub(crate) fn text_columns(&self) -> ColumnList {
        ColumnList::of(self.get("text_columns"))
    }
}

impl ColumnList {
    pub fn of(list: Option<&str>) -> Self {
        Self(list.unwrap_or_default().split(',').map(|name| name.trim().to_owned()).collect())
    }

    pub fn has(&self, database: &str, table: &str, column: &str) -> bool {
        let with_database = |name: String| [format!("{database}.{name}"), name];
        let names =
            [(table, column), (table, "*"), ("*", column)].map(|(table, column)| format!("{table}.{column}"));
        names
            .into_iter()
            .flat_map(with_database)
            .any(|name| self.0.iter().any(|listed| same_name(listed, &name)))
    }
}

/// The error for a value that its column's type cannot hold.
pub(crate) fn unreadable(table: &str, column: &str, cause: Error) -> Error {
    Error::invalid(format!(
        "column {column}: {cause}; to read the column as text, add {table}.{column} to the catalog's property text_columns"
    ))
}

/// The error for a query that reads a column whose type Lakebed lacks.
pub(crate) fn unsupported_column(table: &str, column: &str, declaration: &str) -> Error {
    let message = format!(
        "column {column}: the type {declaration} is not supported; leave the column out, or to read it as text, add \
         {table}.{column} to the catalog's property text_columns"
    );
    Error::new(lakebed_format::ErrorKind::Unsupported, message)
}
