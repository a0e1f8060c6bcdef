//! The server's certificate, ready for each protocol.

use std::path::Path;
use std::sync::Arc;

use lakebed_format::{Error, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(crate) struct Tls {
    pub for_http: Arc<ServerConfig>,
    pub for_postgres: Arc<ServerConfig>,
    pub for_flight: Arc<ServerConfig>,
    /// SCRAM binds a login to it.
    pub certificate_pem: Vec<u8>,
}

impl Tls {
    pub fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let read =
            |path: &Path| std::fs::read(path).map_err(|cause| Error::io("read", path.display(), &cause));
        let lacks =
            |path: &Path, what: &str| Error::invalid(format!("{} has no {what} in PEM", path.display()));
        let certificate_pem = read(certificate)?;
        let chain = CertificateDer::pem_slice_iter(&certificate_pem).collect::<Result<Vec<_>, _>>();
        let chain =
            chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| lacks(certificate, "certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&read(key)?)
            .map_err(|_| lacks(key, "private key without a passphrase"))?;
        let config =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
                .map_err(|cause| {
                    Error::invalid(format!("the certificate and the key cannot be used together: {cause}"))
                })?;
        let speaking = |protocol: &str| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            Arc::new(config)
        };
        Ok(Self {
            for_http: speaking("http/1.1"),
            for_postgres: speaking("postgresql"),
            for_flight: speaking("h2"),
            certificate_pem,
        })
    }
}
