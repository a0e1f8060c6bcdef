//! Makes the clients of an object store from its URL and its settings.

use std::sync::Arc;
use std::time::Duration;

use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use super::http::Connector;
use crate::store::StorageOptions;
use crate::store::outside::unknown_scheme;
use crate::{Error, Result};

/// The settings with one of `prefixes` in the environment, and then `options`, with keys in lower case.
fn settings(prefixes: &[&str], options: &StorageOptions) -> Vec<(String, String, bool)> {
    let text = |(key, value): (std::ffi::OsString, std::ffi::OsString)| {
        key.into_string().ok().zip(value.into_string().ok())
    };
    let ambient = std::env::vars_os()
        .filter_map(text)
        .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)));
    let merged = StorageOptions(ambient.collect()).overridden_by(options);
    let is_given = |key: &str| options.0.keys().any(|given| given.eq_ignore_ascii_case(key));
    let mut settings: Vec<_> =
        merged.0.into_iter().map(|(key, value)| (key.clone(), value, is_given(&key))).collect();
    // A setting has several names, and the last one counts.
    settings.sort_by_key(|(_, _, is_given)| *is_given);
    settings
}

/// A client of the bucket in `url`, which repeats a failed request `max_retries` times.
pub(super) fn client(
    url: &str,
    options: &StorageOptions,
    max_retries: usize,
) -> Result<Arc<dyn ObjectStore>> {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(3),
        base: 2.0,
    };
    let retry = RetryConfig { backoff, max_retries, retry_timeout: Duration::from_secs(120) };
    macro_rules! build {
        ($builder:ty, $settings:expr) => {{
            let mut builder =
                <$builder>::new().with_url(url).with_retry(retry).with_http_connector(Connector);
            for (key, value, is_given) in $settings {
                if key.contains("endpoint") && value.starts_with("http://") {
                    builder = "allow_http"
                        .parse()
                        .into_iter()
                        .fold(builder, |builder, key| builder.with_config(key, "true"));
                }
                match key.parse() {
                    Ok(key) => builder = builder.with_config(key, value),
                    Err(_) if is_given => {
                        return Err(Error::invalid(format!("there is no storage option {key}")));
                    }
                    Err(_) => {}
                }
            }
            Ok(Arc::new(
                builder.build().map_err(|cause| Error::invalid(format!("cannot open {url}: {cause}")))?,
            ))
        }};
    }
    match url.split("://").next() {
        #[cfg(feature = "s3")]
        Some("s3" | "s3a") => {
            build!(object_store::aws::AmazonS3Builder, with_credentials(settings(&["AWS_"], options))?)
        }
        #[cfg(feature = "gcs")]
        Some("gs") => build!(object_store::gcp::GoogleCloudStorageBuilder, settings(&["GOOGLE_"], options)),
        #[cfg(feature = "azure")]
        Some("az" | "abfs" | "abfss") => {
            build!(object_store::azure::MicrosoftAzureBuilder, settings(&["AZURE_"], options))
        }
        _ => Err(unknown_scheme(url)),
    }
}

/// Without credentials the client asks the machine's metadata service, which AWS's variable forbids.
#[cfg(feature = "s3")]
fn with_credentials(settings: Vec<(String, String, bool)>) -> Result<Vec<(String, String, bool)>> {
    let is_off = settings
        .iter()
        .any(|(key, value, _)| key == "aws_ec2_metadata_disabled" && value.eq_ignore_ascii_case("true"));
    let has = |word: &&str| settings.iter().any(|(key, value, _)| key.contains(word) && value != "false");
    if is_off
        && !["access_key_id", "web_identity_token_file", "container_credentials", "skip_signature"]
            .iter()
            .any(has)
    {
        return Err(Error::invalid(
            "there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }
    Ok(settings)
}
