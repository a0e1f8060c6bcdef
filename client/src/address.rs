//! A server's URL, and the credentials that go with it.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_format::{Error, Result};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

/// How a client logs in. What is left out comes from the URL, and then from the environment.
#[derive(Clone, Default)]
pub struct Credentials {
    /// The name of a user.
    pub user: Option<String>,
    /// Their password.
    pub password: Option<String>,
    /// A token, which needs no user.
    pub token: Option<String>,
    /// Asks a person for the password of the user with this name, if there is no other way to it.
    pub ask_password: Option<fn(&str) -> Result<String>>,
}

/// Whether `location` names a server, and not a folder or a bucket.
pub fn is_server_url(location: &str) -> bool {
    location
        .split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_ascii_lowercase()))
}

/// The file in which a server on this machine keeps a token that it has made itself.
pub fn token_file(port: u16) -> Option<PathBuf> {
    lakebed_sql::internal::settings_folder().map(|folder| folder.join(format!("token-{port}")))
}

pub(crate) struct Address {
    /// The scheme, the host and the port.
    pub origin: String,
    pub is_local: bool,
    /// The value of the header `Authorization`.
    pub authorization: String,
    /// Where the session starts, as the parameters of a URL.
    pub start: String,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Address {
    pub fn new(url: &str, credentials: Credentials) -> Result<Self> {
        // The message must not repeat the URL, which may have a password.
        let malformed = || {
            Error::invalid(
                "a server's URL has the form https://user@host:port/catalog, with %40 for an @ in a name",
            )
        };
        let uri = url.parse::<Uri>().map_err(|_| malformed())?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(malformed)?;
        let (login, host) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let number = authority.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        let is_local = authority.host() == "localhost" || number.is_ok_and(|number| number.is_loopback());
        if scheme != "https" && !is_local {
            return Err(Error::invalid(format!(
                "the credentials would travel to {} unencrypted; use https://",
                authority.host()
            )));
        }
        let decoded = |text: &str| {
            (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
        };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        // The file is for whatever listens on that port of 127.0.0.1, and another address may be another program's.
        let own_token = || {
            let port = uri.port_u16().filter(|_| ["127.0.0.1", "localhost"].contains(&authority.host()));
            std::fs::read_to_string(token_file(port?)?).ok()
        };
        let authorization = match (credentials.token, credentials.user.or_else(|| decoded(user))) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("log in either as a user or with a token, not both"));
            }
            (None, Some(user)) => {
                let known = credentials
                    .password
                    .or_else(|| decoded(password))
                    .or_else(|| variable("LAKEBED_PASSWORD"));
                let password = known.map(Ok).or_else(|| credentials.ask_password.map(|ask| ask(&user)));
                let password = password.ok_or_else(|| {
                    Error::invalid(format!("user {user} needs a password; set LAKEBED_PASSWORD"))
                })??;
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (token, None) => {
                let token = token.or_else(|| variable("LAKEBED_TOKEN")).or_else(own_token);
                let missing =
                    || Error::invalid("a server needs a login: name a user in the URL, or set LAKEBED_TOKEN");
                format!("Bearer {}", token.ok_or_else(missing)?.trim())
            }
        };
        let catalog = decoded(uri.path().trim_matches('/'))
            .map(|name| format!("catalog={}", crate::link::encoded(&name)));
        let start = Vec::from_iter(catalog.into_iter().chain(uri.query().map(str::to_owned))).join("&");
        Ok(Self { origin: format!("{scheme}://{host}"), is_local, authorization, start })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_unencrypted_only_to_loopback() {
        let address = |url| Address::new(url, Credentials::default());
        assert!(
            address("http://ann:secret@lake.example:8181")
                .is_err_and(|error| !error.to_string().contains("secret"))
        );
        assert!(address("http://ann:secret@127.0.0.1.example").is_err());
        let Address { origin, authorization, start, .. } =
            address("https://a%40b:c@lake.example/x%20y?schema=s").unwrap();
        assert_eq!(
            [origin, authorization, start],
            ["https://lake.example", "Basic YUBiOmM=", "catalog=x%20y&schema=s"]
        );
        assert!(address("http://ann:secret@[::1]:8181").unwrap().is_local);
    }
}
