//! The URL of a database server, in JDBC's form or in that of the server's own tools.

use lakebed_format::{Error, Result};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::properties::Properties;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum System {
    Postgres,
    Mysql,
}

/// Whether a connection is encrypted, and whether the server must prove who it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tls {
    Disabled,
    Preferred,
    Required,
    Verified,
}

#[derive(Clone)]
pub(crate) struct Address {
    pub system: System,
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub user: String,
    pub password: Option<String>,
    pub tls: Tls,
}

fn parsed(url: &str) -> Result<Url> {
    Url::parse(url.trim().trim_start_matches("jdbc:")).map_err(|cause| {
        Error::invalid(format!(
            "jdbc_url must have the form jdbc:postgresql://host:port/database, with one host ({cause})"
        ))
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// A database's URL without the user and the password that it may have, and those two as properties.
pub fn without_login(url: &str) -> Result<(String, Vec<(String, String)>)> {
    let mut own = parsed(url)?;
    let mut login = Vec::new();
    login.extend(
        Some(own.username()).filter(|user| !user.is_empty()).map(|user| ("user".to_owned(), decoded(user))),
    );
    login.extend(own.password().map(|password| ("password".to_owned(), decoded(password))));
    let (stated, others): (Vec<_>, Vec<_>) = own
        .query_pairs()
        .into_owned()
        .partition(|(key, _)| ["user", "password"].contains(&key.to_lowercase().as_str()));
    login.extend(stated.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
    if login.is_empty() {
        return Ok((url.to_owned(), login));
    }
    let _ = (own.set_password(None), own.set_username(""), own.set_query(None));
    if !others.is_empty() {
        own.query_pairs_mut().extend_pairs(others);
    }
    Ok((format!("jdbc:{own}"), login))
}

impl Address {
    /// Parameters that do not bear on encryption tune a JDBC driver, and are passed over.
    pub fn parse(url: &str) -> Result<Self> {
        let url = parsed(url)?;
        let (system, port, user) = match url.scheme() {
            "postgresql" | "postgres" => (System::Postgres, 5432, "postgres"),
            "mysql" | "mariadb" => (System::Mysql, 3306, "root"),
            other => {
                return Err(Error::unsupported(format!(
                    "jdbc:{other} (postgresql, mysql, mariadb and sqlite are)"
                )));
            }
        };
        let mut modes = Vec::new();
        for (key, value) in url.query_pairs() {
            let (key, value) =
                (key.to_lowercase().replace(['-', '_'], ""), value.to_lowercase().replace('_', "-"));
            modes.push(match (key.as_str(), value.as_str()) {
                ("sslmode", "disable" | "disabled") | ("ssl" | "usessl", "false") => Tls::Disabled,
                ("sslmode", "allow" | "prefer" | "preferred") => Tls::Preferred,
                ("sslmode", "require" | "required" | "trust") | ("usessl" | "requiressl", "true") => Tls::Required,
                ("sslmode", "verify-ca" | "verify-full" | "verify-identity")
                | ("ssl" | "verifyservercertificate", "true" | "") => Tls::Verified,
                ("requiressl" | "verifyservercertificate", "false") | ("channelbinding", _) => continue,
                _ if key.contains("ssl") || key.contains("keystore") || key.contains("password") => {
                    return Err(Error::unsupported(format!(
                        "this parameter {key} of jdbc_url (sslmode is, and SSL_CERT_FILE names the authorities to trust)"
                    )));
                }
                _ => continue,
            });
        }
        let host = url.host_str().filter(|host| !host.is_empty() && !host.contains(','));
        let host = host.ok_or_else(|| {
            Error::invalid("jdbc_url needs one host, as in jdbc:mysql://host:3306/database")
        })?;
        Ok(Self {
            system,
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(port),
            database: Some(decoded(url.path().trim_start_matches('/'))).filter(|name| !name.is_empty()),
            user: user.to_owned(),
            password: None,
            tls: modes.into_iter().max_by_key(|mode| *mode as u8).unwrap_or(Tls::Preferred),
        })
    }

    pub fn with_login(self, properties: &Properties) -> Self {
        let user = properties.get("user").map_or(self.user, str::to_owned);
        Self { user, password: properties.get("password").map(str::to_owned), ..self }
    }

    /// Whether the server is on this machine.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let system = if self.system == System::Postgres { "PostgreSQL" } else { "MySQL" };
        write!(f, "{system} at {}:{}", self.host, self.port)
    }
}
