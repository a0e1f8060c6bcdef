//! What can be chosen of a server.

use std::path::PathBuf;
use std::time::Duration;

use lakebed_format::{Error, Result};

/// Where a server listens, and whom it trusts. An address is a host with a port, or a port of the loopback address.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The address of the HTTP API and of the Iceberg catalog.
    pub listen: String,
    /// The address of PostgreSQL's protocol, if that is served.
    pub pg_listen: Option<String>,
    /// The address of Arrow Flight SQL, if that is served.
    pub flight_listen: Option<String>,
    /// The token that gives all rights. Without one the server makes its own.
    pub token: Option<String>,
    /// The PEM files of the certificate chain and of its private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whether a proxy encrypts the connections, so that an address beyond loopback needs no certificate.
    pub is_behind_tls_proxy: bool,
    /// The provider of identities whose tokens are accepted.
    pub oidc: Option<Oidc>,
    /// The role whose short-lived credentials the Iceberg catalog gives out, for a lake in Amazon S3.
    pub sts_role: Option<String>,
    /// Whether Python and shell tasks may run programs on this machine.
    pub allows_scripts: bool,
    /// What clients may take up.
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8181".to_owned(),
            pg_listen: None,
            flight_listen: None,
            token: None,
            tls: None,
            is_behind_tls_proxy: false,
            oidc: None,
            sts_role: None,
            allows_scripts: false,
            limits: Limits::default(),
        }
    }
}

/// An OpenID Connect provider.
#[derive(Clone, Debug)]
pub struct Oidc {
    /// Its URL, exactly as its tokens have it.
    pub issuer: String,
    /// The audience that a token must be for.
    pub audience: String,
    /// The claim that has the name of the lake's user.
    pub claim: String,
}

/// What clients may take up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The connections of each protocol. A user may also keep so many sessions, prepared statements and results.
    pub max_connections: usize,
    /// The bytes of one COPY, bulk load, batch of ingestion or file.
    pub max_upload_bytes: u64,
    /// A transaction in which the client does nothing for so long is rolled back.
    pub idle_transaction_timeout: Duration,
    /// A result of which the client takes nothing for so long is given up, and so is an upload that stalls.
    pub result_timeout: Duration,
    /// Running statements have so long to end once the server is told to stop.
    pub shutdown_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 512,
            max_upload_bytes: 16 << 30,
            idle_transaction_timeout: Duration::from_secs(600),
            result_timeout: Duration::from_secs(300),
            shutdown_timeout: Duration::from_secs(60),
        }
    }
}

impl Limits {
    pub(crate) fn check_upload(&self, bytes: u64) -> Result<()> {
        match bytes > self.max_upload_bytes {
            true => Err(Error::invalid(format!("an upload may have {} bytes", self.max_upload_bytes))),
            false => Ok(()),
        }
    }
}
