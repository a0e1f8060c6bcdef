//! The connection through which Studio's agent reaches a language model.

use lakebed_format::{Error, Result};
use lakebed_syntax::Secret;
use url::{Host, Url};

use super::{Options, Purpose, all_options, check_purpose};
use crate::access::{Connection, EntityId};

/// A model behind an endpoint that is compatible with OpenAI's.
pub struct LanguageModel {
    /// The URL before `/chat/completions`.
    pub base_url: String,
    /// The model's name at the endpoint.
    pub name: String,
    /// It is sent as a bearer token.
    pub api_key: Option<Secret<String>>,
}

pub(super) fn check(options: &Options, secrets: &Options) -> Result<()> {
    let url = options.get("base_url").and_then(|url| Url::parse(url).ok());
    let Some(url) = url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none())
    else {
        return Err(Error::invalid(
            "a connection of TYPE openai needs a base_url without a query, such as 'http://localhost:11434/v1'",
        ));
    };
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if secrets.contains_key("api_key") && url.scheme() == "http" && !is_loopback {
        return Err(Error::invalid("an api_key does not travel unencrypted beyond loopback; use https://"));
    }
    Ok(())
}

/// The model behind a connection that may be used.
pub(crate) fn model_of(id: &EntityId, connection: &Connection) -> Result<LanguageModel> {
    check_purpose(connection, Purpose::Agent)?;
    // The seal shows that somebody with this process's key has chosen where the rows of a conversation go.
    connection.sealed.as_ref().ok_or_else(|| Error::corrupt("the connection of the agent is not sealed"))?;
    let Secret(mut options) = all_options(id, connection)?;
    Ok(LanguageModel {
        base_url: options.remove("base_url").unwrap_or_default(),
        name: options.remove("model").unwrap_or_default(),
        api_key: options.remove("api_key").filter(|key| !key.is_empty()).map(Secret),
    })
}
