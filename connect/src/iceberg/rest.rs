//! A client of Iceberg's REST catalog, which only reads.

use std::sync::Arc;

use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_iceberg::metadata::Metadata;
use lakebed_iceberg::read::IcebergTable;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::credentials::{self, ask_with_delegation};
use crate::connector::{Connector, Opened};
use crate::http::{Authentication, Client, Reply, escaped};

const MAX_PAGES: usize = 10_000;
const MAX_NAMESPACE_DEPTH: usize = 32;
const PLANNING_MODE: &str = "scan-planning-mode";

/// A connection.
pub(super) struct RestCatalog {
    client: Arc<Client>,
    outside: Arc<Outside>,
    /// Up to `/v1` and the prefix after that.
    base: String,
    /// What stands between the levels of a namespace.
    separator: String,
    /// Whether the catalog wants to plan the scans of its tables itself, unless a table says otherwise.
    plans_scans: bool,
}

impl RestCatalog {
    /// Asks the catalog at `root`, which ends in `/v1`, for its configuration.
    pub fn connect(
        outside: Arc<Outside>,
        root: String,
        warehouse: Option<&str>,
        authentication: Authentication,
    ) -> Result<Self> {
        let client = Arc::new(Client::new(outside.home().clone(), authentication, "Iceberg REST catalog"));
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

impl Connector for RestCatalog {
    fn databases(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        self.namespaces_in(&[], &|_| true, &mut found).map(|()| found)
    }

    fn databases_near(&self, name: &str) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let is_above = |other: &str| name.to_lowercase().starts_with(&format!("{}.", other.to_lowercase()));
        self.namespaces_in(&[], &is_above, &mut found).map(|()| found)
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let list = |path: String| self.all(&format!("{path}?"), self.get(&path)?, "identifiers");
        let identifiers = self.in_namespace(namespace, list)?;
        Ok(identifiers.iter().filter_map(|table| Some(table["name"].as_str()?.to_owned())).collect())
    }

    fn table(&self, namespace: &str, name: &str) -> Result<Opened> {
        let load = |path: String| {
            let url = format!("{}/{path}/{}", self.base, escaped(name));
            Ok((ask_with_delegation(&self.client, &url)?, url))
        };
        let (mut answer, url) = self.in_namespace(namespace, load)?;
        // Such a catalog may hide rows or columns that the files have.
        if answer["config"][PLANNING_MODE].as_str().map_or(self.plans_scans, |mode| mode == "server") {
            return Err(Error::unsupported(format!("a table whose {PLANNING_MODE} is server")));
        }
        let metadata = Metadata::from_json(answer.get_mut("metadata").map(Value::take).unwrap_or_default())?;
        let outside = credentials::outside(&self.outside, &answer, &metadata, (self.client.clone(), url));
        IcebergTable::new(&outside, metadata).map(Box::new).map(Opened::Iceberg)
    }

    fn takes_any_name(&self) -> bool {
        true
    }
}
