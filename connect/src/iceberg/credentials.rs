//! The credentials that a REST catalog gives out with a table.

use std::sync::Arc;

use lakebed_format::store::{Grant, Outside, VendedCredentials};
use lakebed_format::{Error, Result};
use lakebed_iceberg::metadata::Metadata;
use serde_json::{Map, Value};

use crate::http::{Call, Client};

/// The table at `url`, with credentials if the catalog gives this user any.
pub(super) fn ask_with_delegation(client: &Client, url: &str) -> Result<Value> {
    let header = Some(("X-Iceberg-Access-Delegation", "vended-credentials"));
    match client.call(url, Call { header, ..Call::default() })? {
        // Some catalogs refuse the whole request if they cannot give credentials.
        reply if matches!(reply.status, 400 | 403 | 422 | 501) => client.get(url)?.into_json(),
        reply => reply.into_json(),
    }
}

/// The settings for the files at `location`. Those of the longest prefix go before the table's general ones.
fn settings(answer: &Value, location: &str) -> Map<String, Value> {
    let prefix = |entry: &Value| entry["prefix"].as_str().unwrap_or_default().replacen("s3a:", "s3:", 1);
    let location = format!("{}/", location.replacen("s3a:", "s3:", 1));
    let entries = answer["storage-credentials"].as_array().into_iter().flatten();
    let best =
        entries.filter(|entry| location.starts_with(&prefix(entry))).max_by_key(|entry| prefix(entry).len());
    let configs = [&answer["config"]].into_iter().chain(best.map(|entry| &entry["config"]));
    configs.filter_map(Value::as_object).flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn grant(settings: &Map<String, Value>, location: &str) -> Option<Grant> {
    let text = |key: &str| settings.get(key).and_then(Value::as_str).map(str::to_owned);
    let expiry = |key: &str| text(key)?.parse::<i64>().ok()?.checked_mul(1000);
    let (scheme, rest) = location.split_once("://")?;
    Some(match scheme {
        "s3" | "s3a" => Grant {
            key: Some((text("s3.access-key-id")?, text("s3.secret-access-key")?)),
            token: text("s3.session-token"),
            expiry_micros: expiry("s3.session-token-expires-at-ms"),
        },
        "gs" => Grant {
            key: None,
            token: Some(text("gcs.oauth2.token")?),
            expiry_micros: expiry("gcs.oauth2.token-expires-at"),
        },
        _ => {
            // The key ends in the host of the storage account, or in the account's name alone.
            let host = rest.split('/').next()?.rsplit('@').next()?;
            let names = [host, host.split('.').next()?];
            let (name, token) =
                names.iter().find_map(|name| Some((name, text(&format!("adls.sas-token.{name}"))?)))?;
            let expiry_micros = expiry(&format!("adls.sas-token-expires-at-ms.{name}"));
            Grant { key: None, token: Some(token), expiry_micros }
        }
    })
}

/// The way to the files of the table that `answer` describes. To renew its credentials, the table is asked for again.
pub(super) fn outside(
    usual: &Arc<Outside>,
    answer: &Value,
    table: &Metadata,
    (client, url): (Arc<Client>, String),
) -> Arc<Outside> {
    let (location, given) = (table.location.clone(), settings(answer, &table.location));
    let Some(first) = grant(&given, &location) else { return usual.clone() };
    // The catalog's endpoint gets only the catalog's own credentials.
    let names =
        [("s3.endpoint", "aws_endpoint"), ("client.region", "aws_region"), ("s3.region", "aws_region")];
    let options = names
        .iter()
        .filter_map(|(key, own)| Some(((*own).to_owned(), given.get(*key)?.as_str()?.to_owned())));
    let renew = move || {
        let given = settings(&ask_with_delegation(&client, &url)?, &location);
        grant(&given, &location).ok_or_else(|| Error::invalid(format!("{url} no longer gives credentials")))
    };
    Arc::new(usual.with_options(options).with_vended(VendedCredentials::new(first, renew)))
}
