//! Iceberg tables in folders, with no catalog service.

use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::store::Outside;
use lakebed_iceberg::read::IcebergTable;

use crate::connector::{Connector, Opened};

/// A folder with a folder for each namespace, which may end in `.db`, and in that one for each table.
pub(super) struct Warehouse {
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

impl Connector for Warehouse {
    fn databases(&self) -> Result<Vec<String>> {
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

    fn table(&self, namespace: &str, name: &str) -> Result<Opened> {
        IcebergTable::open(&self.outside, &format!("{}/{name}", self.folder(namespace)?))
            .map(Box::new)
            .map(Opened::Iceberg)
    }
}
