//! Unity Catalog, whose Delta tables are read with the credentials that it gives out.

use std::sync::Arc;

use lakebed_format::store::{Grant, Outside, VendedCredentials, is_remote_url};
use lakebed_format::{Error, Result};
use serde_json::{Value, json};

use crate::connector::{Connector, Opened};
use crate::http::{Authentication, Call, Client, escaped};
use crate::properties::Properties;

const API: &str = "/api/2.1/unity-catalog";
const MAX_PAGES: usize = 100_000;

struct Unity {
    client: Arc<Client>,
    outside: Arc<Outside>,
    base: String,
    catalog: String,
}

pub(crate) fn open(properties: &Properties, outside: Arc<Outside>) -> Result<Box<dyn Connector>> {
    let token = properties.get("token").map(|token| Authentication::Header(format!("Bearer {token}")));
    Ok(Box::new(Unity {
        client: Arc::new(Client::new(
            outside.home().clone(),
            token.unwrap_or(Authentication::None),
            "Unity Catalog",
        )),
        outside,
        base: properties.require("uri")?.trim_end_matches('/').trim_end_matches(API).to_owned() + API,
        catalog: properties.require("catalog")?.to_owned(),
    }))
}

/// Credentials to read the table with this id, unless the catalog gives this user none.
fn grant(client: &Client, url: &str, table_id: &Value) -> Result<Option<Grant>> {
    let body = json!({"table_id": table_id, "operation": "READ"});
    let answer = match client.call(url, Call { body: Some(&body), ..Call::default() })? {
        reply if matches!(reply.status, 400 | 403 | 404 | 501) => return Ok(None),
        reply => reply.into_json()?,
    };
    let text = |place: &str| answer.pointer(place)?.as_str().map(str::to_owned);
    let tokens = [
        "/aws_temp_credentials/session_token",
        "/azure_user_delegation_sas/sas_token",
        "/gcp_oauth_token/oauth_token",
    ];
    let grant = Grant {
        key: text("/aws_temp_credentials/access_key_id").zip(text("/aws_temp_credentials/secret_access_key")),
        token: tokens.into_iter().find_map(text).filter(|token| !token.is_empty()),
        expiry_micros: answer["expiration_time"].as_i64().and_then(|millis| millis.checked_mul(1000)),
    };
    Ok(Some(grant).filter(|grant| grant.key.is_some() || grant.token.is_some()))
}

impl Unity {
    /// The items on all pages of a list. A page may be empty and still have a next one.
    fn list(&self, member: &str, parameters: &str) -> Result<Vec<Value>> {
        let url = format!("{}/{member}?catalog_name={}{parameters}", self.base, escaped(&self.catalog));
        let (mut items, mut next) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let page = self.client.get(&format!("{url}{next}"))?.into_json()?;
            items.extend(page[member].as_array().into_iter().flatten().cloned());
            match page["next_page_token"].as_str() {
                None | Some("") => return Ok(items),
                Some(token) => next = format!("&page_token={}", escaped(token)),
            }
        }
        Err(Error::invalid(format!("the catalog's list of {member} does not end")))
    }

    fn table_names(&self, database: &str, is_wanted: fn(&Value) -> bool) -> Result<Vec<String>> {
        let tables = self.list("tables", &format!("&schema_name={}", escaped(database)))?;
        Ok(tables.iter().filter(|table| is_wanted(table)).filter_map(name_of).collect())
    }
}

fn name_of(item: &Value) -> Option<String> {
    item["name"].as_str().map(str::to_owned)
}

impl Connector for Unity {
    fn databases(&self) -> Result<Vec<String>> {
        Ok(self
            .list("schemas", "")?
            .iter()
            .filter_map(name_of)
            .filter(|name| name != "information_schema")
            .collect())
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.table_names(database, |_| true)
    }

    fn base_tables(&self, database: &str) -> Result<Vec<String>> {
        self.table_names(database, |table| table["table_type"] != "VIEW")
    }

    fn table(&self, database: &str, name: &str) -> Result<Opened> {
        let full_name = escaped(&format!("{}.{database}.{name}", self.catalog));
        let table = self.client.get(&format!("{}/tables/{full_name}", self.base))?.into_json()?;
        let has_mask =
            table["columns"].as_array().into_iter().flatten().any(|column| column["mask"].is_object());
        // Its files have the rows and the values that the catalog hides.
        if has_mask || table["row_filter"].is_object() {
            return Err(Error::unsupported("a table with a row filter or a column mask"));
        }
        let (Some("DELTA"), Some(location)) =
            (table["data_source_format"].as_str(), table["storage_location"].as_str())
        else {
            let kind =
                table["data_source_format"].as_str().or(table["table_type"].as_str()).unwrap_or("other");
            return Err(Error::unsupported(format!(
                "a table of the kind {kind} in Unity Catalog (DELTA is)"
            )));
        };
        let (client, url, id) = (
            self.client.clone(),
            format!("{}/temporary-table-credentials", self.base),
            table["table_id"].clone(),
        );
        let first = if is_remote_url(location) { grant(&client, &url, &id)? } else { None };
        let renew = move || {
            grant(&client, &url, &id)?
                .ok_or_else(|| Error::invalid(format!("{url} no longer gives credentials")))
        };
        let vended =
            first.map(|first| Arc::new(self.outside.with_vended(VendedCredentials::new(first, renew))));
        crate::delta::open(vended.as_ref().unwrap_or(&self.outside), location).map(Opened::Remote)
    }
}
