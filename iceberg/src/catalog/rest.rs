//! A client of Iceberg's REST catalog, which only reads.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_format::store::Outside;
use lakebed_format::{Error, ErrorKind, Result, lock};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::Catalog;
use crate::metadata::Metadata;
use crate::read::IcebergTable;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 512 << 20;
const MAX_PAGES: usize = 10_000;
const MAX_NAMESPACE_DEPTH: usize = 4;
const MAX_ATTEMPTS: u32 = 3;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// How to prove who is asking.
pub enum Authentication {
    /// Not at all.
    None,
    /// With a bearer token.
    Token(String),
    /// With a token that is got for client credentials.
    OAuth {
        /// Where, unless that is the catalog.
        url: Option<String>,
        /// The id and the secret with a colon between them, or a secret alone.
        credential: String,
        /// What to ask for.
        scope: String,
    },
}

/// A connection.
pub struct RestCatalog {
    agent: Agent,
    outside: Arc<Outside>,
    /// Up to `/v1`, and the prefix after that.
    base: [String; 2],
    authentication: Authentication,
    token: Mutex<Option<String>>,
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn status_and_json(url: &str, response: Result<Response<Body>, ureq::Error>) -> Result<(u16, Value)> {
    let failed = |cause: ureq::Error| Error::new(ErrorKind::Storage, format!("cannot reach {url}: {cause}"));
    let mut response = response.map_err(failed)?;
    let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec().map_err(failed)?;
    match (response.status().as_u16(), serde_json::from_slice(&body)) {
        (200, Err(_)) => {
            Err(Error::invalid(format!("{url} is no Iceberg REST catalog: it answers with other than JSON")))
        }
        (status, json) => Ok((status, json.unwrap_or_default())),
    }
}

impl RestCatalog {
    /// Asks the catalog at `uri` for its configuration.
    pub fn connect(
        outside: Arc<Outside>,
        uri: &str,
        warehouse: Option<&str>,
        authentication: Authentication,
    ) -> Result<Self> {
        let agent =
            Agent::config_builder().http_status_as_error(false).timeout_global(Some(TIMEOUT)).build().into();
        let token = Mutex::new(if let Authentication::Token(token) = &authentication {
            Some(token.clone())
        } else {
            None
        });
        let base = [format!("{}/v1", uri.trim_end_matches('/').trim_end_matches("/v1")), String::new()];
        let mut catalog = Self { agent, outside, base, authentication, token };
        let config = catalog.get(&format!(
            "config{}",
            warehouse.map(|name| format!("?warehouse={}", escaped(name))).unwrap_or_default()
        ))?;
        let prefix = ["overrides", "defaults"].into_iter().find_map(|part| config[part]["prefix"].as_str());
        catalog.base[1] =
            prefix.filter(|prefix| !prefix.is_empty()).map(|prefix| format!("/{prefix}")).unwrap_or_default();
        Ok(catalog)
    }

    fn token(&self) -> Result<Option<String>> {
        let mut token = lock(&self.token);
        if let (None, Authentication::OAuth { url, credential, scope }) = (&*token, &self.authentication) {
            let (url, (id, secret)) = (
                url.clone().unwrap_or_else(|| format!("{}/oauth/tokens", self.base[0])),
                credential.split_once(':').unwrap_or(("", credential)),
            );
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", secret),
                ("scope", scope),
            ];
            let (status, answer) = status_and_json(
                &url,
                self.agent.post(&url).send_form(form.into_iter().filter(|(_, value)| !value.is_empty())),
            )?;
            let refused =
                || Error::invalid(format!("{url} gives no token for the credential (status {status})"));
            *token = Some(answer["access_token"].as_str().ok_or_else(refused)?.to_owned());
        }
        Ok(token.clone())
    }

    fn get(&self, path: &str) -> Result<Value> {
        let (url, mut attempt) = (format!("{}/{path}", self.base.concat()), 0);
        loop {
            attempt += 1;
            let request = self.token()?.into_iter().fold(self.agent.get(&url), |request, token| {
                request.header("Authorization", format!("Bearer {token}"))
            });
            match status_and_json(&url, request.call())? {
                (200, json) => return Ok(json),
                (401 | 419, _)
                    if attempt == 1 && matches!(self.authentication, Authentication::OAuth { .. }) =>
                {
                    *lock(&self.token) = None
                }
                (429 | 500.., _) if attempt < MAX_ATTEMPTS => {
                    self.outside.home().environment().sleep_up_to(Duration::from_millis(500) * attempt)
                }
                // Its message may quote the token.
                (status @ (401 | 403 | 419), _) => {
                    return Err(Error::invalid(format!(
                        "{url} refuses access (status {status}); check token_env or credential_env"
                    )));
                }
                (status, json) => {
                    let kind = match status {
                        404 => ErrorKind::NotFound,
                        ..500 => ErrorKind::Invalid,
                        _ => ErrorKind::Storage,
                    };
                    return Err(Error::new(
                        kind,
                        format!(
                            "{url} answers {status}: {}",
                            json["error"]["message"].as_str().unwrap_or("no reason")
                        ),
                    ));
                }
            }
        }
    }

    /// The items of `member` on all pages. `path` ends where a parameter may follow.
    fn all(&self, path: &str, member: &str) -> Result<Vec<Value>> {
        let (mut items, mut page) = (Vec::new(), self.get(path.trim_end_matches(['?', '&']))?);
        for _ in 0..MAX_PAGES {
            items.extend(page[member].as_array().into_iter().flatten().cloned());
            let Some(token) = page["next-page-token"].as_str().filter(|token| !token.is_empty()) else {
                return Ok(items);
            };
            page = self.get(&format!("{path}pageToken={}", escaped(token)))?;
        }
        Err(Error::invalid(format!("the catalog's list of {member} does not end")))
    }

    fn namespaces_in(&self, parent: &[&str], found: &mut Vec<String>) -> Result<()> {
        let path = if parent.is_empty() {
            "namespaces?".to_owned()
        } else {
            format!("namespaces?parent={}&", escaped(&parent.join("\x1f")))
        };
        // Some catalogs refuse to look beneath a namespace.
        let children = self.all(&path, "namespaces").or_else(|error| {
            if parent.is_empty() || error.kind() == ErrorKind::Storage { Err(error) } else { Ok(Vec::new()) }
        })?;
        for child in &children {
            let levels: Vec<&str> =
                child.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            if levels.len() == parent.len() + 1
                && levels.starts_with(parent)
                && levels.len() <= MAX_NAMESPACE_DEPTH
            {
                found.push(levels.join("."));
                self.namespaces_in(&levels, found)?;
            }
        }
        Ok(())
    }
}

/// Asks at the path of a namespace's tables. A dot separates levels, or else is part of a name.
fn in_namespace<T>(namespace: &str, ask: impl Fn(String) -> Result<T>) -> Result<T> {
    let ask = |levels: &str| ask(format!("namespaces/{}/tables", escaped(levels)));
    match ask(&namespace.replace('.', "\x1f")) {
        Err(error) if error.kind() == ErrorKind::NotFound && namespace.contains('.') => ask(namespace),
        answer => answer,
    }
}

impl Catalog for RestCatalog {
    fn namespaces(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        self.namespaces_in(&[], &mut found).map(|()| found)
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let identifiers = in_namespace(namespace, |path| self.all(&(path + "?"), "identifiers"))?;
        Ok(identifiers.iter().filter_map(|table| Some(table["name"].as_str()?.to_owned())).collect())
    }

    fn table(&self, namespace: &str, name: &str) -> Result<IcebergTable> {
        let answer = in_namespace(namespace, |path| self.get(&format!("{path}/{}", escaped(name))))?;
        IcebergTable::new(&self.outside, Metadata::from_json(answer["metadata"].clone())?)
    }
}
