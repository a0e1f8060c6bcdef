//! Makes the clients of an object store from its URL and its settings.

use std::sync::Arc;
use std::time::Duration;

use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use super::http::Connector;
use crate::store::StorageOptions;
use crate::store::outside::unknown_scheme;
use crate::{Error, Result};

const MAX_RETRIES: usize = 8;
/// A setting whose name starts with one of these is for that kind of store alone.
const PREFIXES: [&str; 6] = ["aws_", "azure_", "cos_", "google_", "hdfs_", "oss_"];

/// The ways to one bucket.
#[derive(Clone)]
pub(super) struct Clients {
    pub usual: Arc<dyn ObjectStore>,
    /// For conditional puts. It repeats nothing, or it would take its own first request for a rival's.
    pub careful: Arc<dyn ObjectStore>,
    /// The header by which each put of that client refuses to overwrite, in a store that lacks `If-None-Match`.
    pub guard_header: Option<&'static str>,
    /// Whether requests go unsigned because no credentials were found.
    pub lacks_credentials: bool,
    #[cfg(feature = "s3")]
    pub token_service: Option<super::sts::TokenService>,
}

/// A setting of a store, with its key in lower case.
#[derive(Clone)]
pub(super) struct Setting {
    pub key: String,
    pub value: String,
    /// Whether it was stated, and not found in the environment.
    pub is_stated: bool,
}

/// The variables of the environment with one of `prefixes`, and then those of `options` that are not for another kind
/// of store than that of the first prefix. A setting has several names, and the last one counts.
pub(super) fn settings(prefixes: &[&str], options: &StorageOptions) -> Vec<Setting> {
    let text = |(key, value): (std::ffi::OsString, std::ffi::OsString)| {
        key.into_string().ok().zip(value.into_string().ok())
    };
    let ambient = std::env::vars_os().filter_map(text).filter(|(key, value)| {
        !value.trim().is_empty() && prefixes.iter().any(|prefix| key.starts_with(&prefix.to_uppercase()))
    });
    let mut options = options.clone();
    options.0.retain(|key, _| {
        PREFIXES.iter().all(|other| *other == prefixes[0] || !key.to_lowercase().starts_with(other))
    });
    let merged = StorageOptions(ambient.collect()).overridden_by(&options);
    let setting = |(key, value): (String, String)| {
        let is_stated = options.0.keys().any(|stated| stated.eq_ignore_ascii_case(&key));
        // A file of variables that was saved on Windows ends each value with a carriage return.
        Setting { key, value: value.trim().to_owned(), is_stated }
    };
    let mut settings: Vec<_> = merged.0.into_iter().map(setting).collect();
    settings.sort_by_key(|setting| setting.is_stated);
    settings
}

impl Setting {
    /// Refuses a value that cannot be a part of a request. The message does not show it, as it may be a secret.
    pub fn check(&self) -> Result<()> {
        let name = if self.is_stated { self.key.clone() } else { self.key.to_uppercase() };
        let refusal = |what: &str| Err(Error::invalid(format!("the setting {name} {what}")));
        let is_url = ["endpoint", "endpoint_url", "endpoint_url_s3", "base_url"]
            .iter()
            .any(|end| self.key.ends_with(end));
        let is_sent = is_url || ["key_id", "token", "region"].iter().any(|end| self.key.ends_with(end));
        let host = ["http://", "https://"].iter().find_map(|scheme| self.value.strip_prefix(scheme));
        match host.and_then(|rest| rest.split('/').next()) {
            _ if is_sent && !self.value.chars().all(|c| c.is_ascii_graphic()) => {
                refusal("has a space, a line break or a letter outside ASCII")
            }
            None | Some("") if is_url && !self.key.ends_with("fabric_endpoint") => {
                refusal("must be a URL that starts with https:// or http://")
            }
            Some(host) if is_url && host.contains('@') => {
                refusal("cannot have a user or a password in its URL")
            }
            _ => Ok(()),
        }
    }
}

/// Which of a bucket's two clients is being made.
pub(super) struct Care {
    pub is_careful: bool,
    pub connector: Connector,
}

impl Care {
    pub fn retries(&self) -> RetryConfig {
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(3),
            base: 2.0,
        };
        RetryConfig {
            backoff,
            max_retries: if self.is_careful { 0 } else { MAX_RETRIES },
            retry_timeout: Duration::from_secs(120),
        }
    }
}

/// Builds a client of `$url` with one of `object_store`'s builders, which share no trait.
macro_rules! build {
    ($builder:expr, $url:expr, $settings:expr, $care:expr) => {{
        let mut builder = $builder.with_retry($care.retries()).with_http_connector($care.connector.clone());
        for setting in $settings {
            if setting.value.starts_with("http://")
                && ["endpoint", "base_url"].iter().any(|word| setting.key.contains(word))
            {
                builder = "allow_http"
                    .parse()
                    .into_iter()
                    .fold(builder, |builder, key| builder.with_config(key, "true"));
            }
            match setting.key.parse() {
                Ok(key) => {
                    setting.check()?;
                    builder = builder.with_config(key, &setting.value);
                }
                Err(_) if setting.is_stated => {
                    return Err(Error::invalid(format!("there is no storage option {}", setting.key)));
                }
                Err(_) => {}
            }
        }
        builder.build().map_err(|cause| Error::invalid(format!("cannot open {}: {cause}", $url)))
    }};
}
pub(super) use build;

impl Clients {
    /// The clients of the bucket in `url`.
    pub fn new(url: &str, options: &StorageOptions) -> Result<Self> {
        match url.split("://").next() {
            #[cfg(feature = "s3")]
            Some("s3" | "s3a") => super::s3::amazon(url, options),
            #[cfg(feature = "s3")]
            Some("oss") => super::s3::compatible(&super::s3::OSS, url, options),
            #[cfg(feature = "s3")]
            Some("cos" | "cosn") => super::s3::compatible(&super::s3::COS, url, options),
            #[cfg(feature = "gcs")]
            Some("gs") => Self::made_by(|care| {
                let builder = object_store::gcp::GoogleCloudStorageBuilder::new().with_url(url);
                build!(builder, url, &settings(&["google_"], options), care)
            }),
            #[cfg(feature = "azure")]
            Some("az" | "abfs" | "abfss") => Self::made_by(|care| {
                let builder = object_store::azure::MicrosoftAzureBuilder::new().with_url(url);
                build!(builder, url, &settings(&["azure_"], options), care)
            }),
            _ => Err(unknown_scheme(url)),
        }
    }

    /// The clients that `make` gives.
    pub fn made_by<S: ObjectStore>(mut make: impl FnMut(&Care) -> Result<S>) -> Result<Self> {
        let connector = Connector::default();
        let mut make = |is_careful| make(&Care { is_careful, connector: connector.clone() });
        Ok(Self {
            usual: Arc::new(make(false)?),
            careful: Arc::new(make(true)?),
            guard_header: None,
            lacks_credentials: false,
            #[cfg(feature = "s3")]
            token_service: None,
        })
    }
}
