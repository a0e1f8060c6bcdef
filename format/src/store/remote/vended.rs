//! The clients of a bucket whose credentials come from a catalog.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;

use super::connect::{Clients, Setting, build, settings};
use crate::store::{Grant, StorageOptions, VendedCredentials};
use crate::{Error, Result};

/// Gives each request the current grant, in the form `T` of one kind of store.
struct Provider<T> {
    vended: Arc<VendedCredentials>,
    convert: fn(Grant) -> Option<T>,
}

impl<T> std::fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the credentials of a catalog")
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let (vended, convert) = (self.vended.clone(), self.convert);
        let fetch = move || {
            let grant = vended.current()?;
            let sent = grant.key.iter().map(|(id, _)| id).chain(&grant.token).flat_map(|text| text.chars());
            let is_text = { sent }.all(|letter| letter.is_ascii_graphic());
            let credential = convert(grant).filter(|_| is_text);
            credential
                .ok_or_else(|| Error::invalid("the catalog's credentials do not suit the table's store"))
        };
        let outcome = tokio::task::spawn_blocking(fetch).await?;
        outcome
            .map(Arc::new)
            .map_err(|error| object_store::Error::Generic { store: "catalog", source: error.into() })
    }
}

pub(super) fn clients(
    url: &str,
    options: &StorageOptions,
    vended: &Arc<VendedCredentials>,
) -> Result<Clients> {
    let settings = |prefix: &str| -> Vec<Setting> {
        let mut found = settings(&[prefix], options);
        found.retain(|setting| !StorageOptions::is_credential(&setting.key));
        found
    };
    macro_rules! clients {
        ($builder:ty, $prefix:expr, $convert:expr) => {
            Clients::made_by(|care| {
                let provider = Arc::new(Provider { vended: vended.clone(), convert: $convert });
                build!(
                    <$builder>::new().with_url(url).with_credentials(provider),
                    url,
                    &settings($prefix),
                    care
                )
            })
        };
    }
    match url.split("://").next() {
        #[cfg(feature = "s3")]
        Some("s3" | "s3a") => clients!(object_store::aws::AmazonS3Builder, "aws_", |grant| {
            let (key_id, secret_key) = grant.key?;
            Some(object_store::aws::AwsCredential { key_id, secret_key, token: grant.token })
        }),
        #[cfg(feature = "gcs")]
        Some("gs") => clients!(object_store::gcp::GoogleCloudStorageBuilder, "google_", |grant| {
            Some(object_store::gcp::GcpCredential { bearer: grant.token? })
        }),
        #[cfg(feature = "azure")]
        Some("az" | "abfs" | "abfss") => {
            clients!(object_store::azure::MicrosoftAzureBuilder, "azure_", |grant| {
                let pairs = object_store::azure::split_sas(&grant.token?).ok()?;
                Some(object_store::azure::AzureCredential::SASToken(pairs))
            })
        }
        _ => Clients::new(url, options),
    }
}
