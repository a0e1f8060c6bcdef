//! A client of Iceberg's REST catalog, which only reads.

use std::sync::Arc;

use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::Catalog;
use super::http::{Authentication, Client, Reply};
use crate::metadata::Metadata;
use crate::read::IcebergTable;

const MAX_PAGES: usize = 10_000;
const MAX_NAMESPACE_DEPTH: usize = 32;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
const PLANNING_MODE: &str = "scan-planning-mode";

/// A connection.
pub struct RestCatalog {
    client: Client,
    outside: Arc<Outside>,
    /// Up to `/v1` and the prefix after that.
    base: String,
    /// What stands between the levels of a namespace.
    separator: String,
    /// Whether the catalog wants to plan the scans of its tables itself, unless a table says otherwise.
    plans_scans: bool,
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl RestCatalog {
    /// Asks the catalog at `uri` for its configuration.
    pub fn connect(
        outside: Arc<Outside>,
        uri: &str,
        warehouse: Option<&str>,
        authentication: Authentication,
    ) -> Result<Self> {
        let root = format!("{}/v1", uri.trim_end_matches('/').trim_end_matches("/v1"));
        let client = Client::new(outside.home().clone(), authentication, format!("{root}/oauth/tokens"));
        let query = warehouse.map(|name| format!("?warehouse={}", escaped(name))).unwrap_or_default();
        let config = client.get(&format!("{root}/config{query}"))?.into_json()?;
        // An override of `uri` is not followed, since the token may go only where the user has allowed.
        let setting = |key: &str| {
            let value = ["overrides", "defaults"].into_iter().find_map(|part| config[part][key].as_str());
            value.filter(|value| !value.is_empty())
        };
        Ok(Self {
            client,
            outside,
            base: setting("prefix").map_or_else(|| root.clone(), |prefix| format!("{root}/{prefix}")),
            separator: percent_decode_str(setting("namespace-separator").unwrap_or("%1F"))
                .decode_utf8_lossy()
                .into(),
            plans_scans: setting(PLANNING_MODE) == Some("server"),
        })
    }

    fn get(&self, path: &str) -> Result<Reply> {
        self.client.get(&format!("{}/{path}", self.base))
    }

    /// The items of `member` on all pages, from the `first` on. `path` ends where a parameter may follow.
    fn all(&self, path: &str, first: Reply, member: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        let mut page = first.into_json()?;
        for _ in 0..MAX_PAGES {
            items.extend(page[member].as_array().into_iter().flatten().cloned());
            let Some(token) = page["next-page-token"].as_str().filter(|token| !token.is_empty()) else {
                return Ok(items);
            };
            page = self.get(&format!("{path}pageToken={}", escaped(token)))?.into_json()?;
        }
        Err(Error::invalid(format!("the catalog's list of {member} does not end")))
    }

    /// Adds the namespaces beneath `parent` to `found`. It looks into those for which `descends` holds.
    fn namespaces_in(
        &self,
        parent: &[&str],
        descends: &dyn Fn(&str) -> bool,
        found: &mut Vec<String>,
    ) -> Result<()> {
        if parent.len() > MAX_NAMESPACE_DEPTH {
            return Err(Error::unsupported(format!("a namespace of more than {MAX_NAMESPACE_DEPTH} levels")));
        }
        let path = match parent {
            [] => "namespaces?".to_owned(),
            _ => format!("namespaces?parent={}&", escaped(&parent.join(&self.separator))),
        };
        let first = self.get(path.trim_end_matches(['?', '&']))?;
        match first.status {
            // The catalog has only one level, or the namespace is gone.
            400 | 404 | 405 | 406 | 501 if !parent.is_empty() => return Ok(()),
            403 if !parent.is_empty() => {
                tracing::warn!(
                    "the catalog does not let this user list what is beneath {}",
                    parent.join(".")
                );
                return Ok(());
            }
            _ => {}
        }
        for child in &self.all(&path, first, "namespaces")? {
            let levels: Vec<&str> =
                child.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            if levels.len() == parent.len() + 1 && levels.starts_with(parent) {
                let name = levels.join(".");
                found.push(name.clone());
                if descends(&name) {
                    self.namespaces_in(&levels, descends, found)?;
                }
            }
        }
        Ok(())
    }

    /// Asks at the path of a namespace's tables. A dot separates levels, or else is part of a name.
    fn in_namespace<T>(&self, namespace: &str, ask: impl Fn(String) -> Result<T>) -> Result<T> {
        let ask = |levels: &str| ask(format!("namespaces/{}/tables", escaped(levels)));
        match ask(&namespace.replace('.', &self.separator)) {
            Err(error) if error.kind() == ErrorKind::NotFound && namespace.contains('.') => ask(namespace),
            answer => answer,
        }
    }
}

impl Catalog for RestCatalog {
    fn namespaces(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        self.namespaces_in(&[], &|_| true, &mut found).map(|()| found)
    }

    fn namespaces_near(&self, name: &str) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let is_above = |other: &str| name.to_lowercase().starts_with(&format!("{}.", other.to_lowercase()));
        self.namespaces_in(&[], &is_above, &mut found).map(|()| found)
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let list = |path: String| self.all(&format!("{path}?"), self.get(&path)?, "identifiers");
        let identifiers = self.in_namespace(namespace, list)?;
        Ok(identifiers.iter().filter_map(|table| Some(table["name"].as_str()?.to_owned())).collect())
    }

    fn table(&self, namespace: &str, name: &str) -> Result<IcebergTable> {
        let load = |path: String| self.get(&format!("{path}/{}", escaped(name)))?.into_json();
        let mut answer = self.in_namespace(namespace, load)?;
        // Such a catalog may hide rows or columns that the files have.
        if answer["config"][PLANNING_MODE].as_str().map_or(self.plans_scans, |mode| mode == "server") {
            return Err(Error::unsupported(format!("a table whose {PLANNING_MODE} is server")));
        }
        let metadata = answer.get_mut("metadata").map(Value::take).unwrap_or_default();
        IcebergTable::new(&self.outside, Metadata::from_json(metadata)?)
    }

    fn takes_any_name(&self) -> bool {
        true
    }
}
