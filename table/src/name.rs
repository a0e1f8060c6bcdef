//! The names of tables.

use std::fmt;

use lakebed_format::{Error, Result, same_name};
use lakebed_txlog::DEFAULT_NAME;

/// The schema that every catalog has, and that no lake stores.
pub const INFORMATION_SCHEMA: &str = "information_schema";
/// What other products call the default catalog.
const DEFAULT_CATALOG_ALIASES: [&str; 2] = ["internal", "default_catalog"];

/// `catalog.schema.table`, where missing leading parts are `default`. Letter case does not matter.
///
/// A string is split at its dots; for a part that has a dot in it, give an array of the parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(Vec<String>);

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.split('.').map(str::to_owned).collect())
    }
}

impl From<String> for Name {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<&String> for Name {
    fn from(name: &String) -> Self {
        name.as_str().into()
    }
}

impl From<&Name> for Name {
    fn from(name: &Name) -> Self {
        name.clone()
    }
}

impl<S: Into<String>, const N: usize> From<[S; N]> for Name {
    fn from(parts: [S; N]) -> Self {
        Self(parts.into_iter().map(Into::into).collect())
    }
}

impl From<Vec<String>> for Name {
    fn from(parts: Vec<String>) -> Self {
        Self(parts)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

impl Name {
    /// Its parts, as they were given.
    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// All `levels` parts of the name: 1 of a catalog, 2 of a schema, 3 of a table.
    pub(crate) fn completed(&self, levels: usize) -> Result<Vec<&str>> {
        let missing = levels
            .checked_sub(self.0.len())
            .filter(|_| !self.0.is_empty() && self.0.iter().all(|part| !part.is_empty()));
        let missing = missing.ok_or_else(|| {
            Error::invalid(format!("'{self}' is no name of a {}", ["catalog", "schema", "table"][levels - 1]))
        })?;
        let mut parts: Vec<&str> =
            std::iter::repeat_n(DEFAULT_NAME, missing).chain(self.0.iter().map(String::as_str)).collect();
        if DEFAULT_CATALOG_ALIASES.iter().any(|alias| same_name(alias, parts[0])) {
            parts[0] = DEFAULT_NAME;
        }
        Ok(parts)
    }
}
