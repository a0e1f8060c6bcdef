//! Finds others' tables by name.

#[cfg(feature = "rest")]
mod http;
#[cfg(feature = "rest")]
mod rest;

use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::store::Outside;

#[cfg(feature = "rest")]
pub use {http::Authentication, rest::RestCatalog};

use crate::read::IcebergTable;

/// Namespaces with tables in them. The levels of a nested namespace are joined by dots.
pub trait Catalog: Send + Sync {
    /// Their names.
    fn namespaces(&self) -> Result<Vec<String>>;
    /// Some of their names, among which are all that equal `name` but for letter case.
    fn namespaces_near(&self, _name: &str) -> Result<Vec<String>> {
        self.namespaces()
    }
    /// The names of the tables in one.
    fn tables(&self, namespace: &str) -> Result<Vec<String>>;
    /// A table as it is now.
    fn table(&self, namespace: &str, name: &str) -> Result<IcebergTable>;
    /// Whether [`table`](Self::table) may be asked for names that no listing gave.
    fn takes_any_name(&self) -> bool {
        false
    }
}

/// A folder with a folder for each namespace, which may end in `.db`, and in that one for each table.
pub struct Warehouse {
    /// How it is read.
    pub outside: Arc<Outside>,
    /// Its path or URL.
    pub location: String,
}

impl Warehouse {
    fn folder(&self, namespace: &str) -> Result<String> {
        let is_plain = self.outside.list(&self.location)?.iter().any(|name| name == namespace);
        Ok(format!("{}/{namespace}{}", self.location, if is_plain { "" } else { ".db" }))
    }
}

impl Catalog for Warehouse {
    fn namespaces(&self) -> Result<Vec<String>> {
        let names = self.outside.list(&self.location)?.into_iter().filter(|name| !name.starts_with('.'));
        let folders = names.filter(|name| self.outside.is_folder(&format!("{}/{name}", self.location)));
        Ok(folders.map(|name| name.trim_end_matches(".db").to_owned()).collect())
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let folder = self.folder(namespace)?;
        Ok(self
            .outside
            .list(&folder)?
            .into_iter()
            .filter(|name| self.outside.is_folder(&format!("{folder}/{name}/metadata")))
            .collect())
    }

    fn table(&self, namespace: &str, name: &str) -> Result<IcebergTable> {
        IcebergTable::open(&self.outside, &format!("{}/{name}", self.folder(namespace)?))
    }
}
