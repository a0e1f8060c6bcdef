//! Asks the token service of an S3 store for credentials that allow less than our own.

use std::time::{Duration, UNIX_EPOCH};

use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use object_store::aws::AwsCredentialProvider;

use super::credentials::explained;
use crate::store::TemporaryCredentials;
use crate::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(20);
/// A request must name a role, and a store without roles takes any.
const ANY_ROLE: &str = "arn:xxx:xxx:xxx:xxxx";

#[derive(Clone)]
pub(super) struct TokenService {
    pub own: AwsCredentialProvider,
    pub region: String,
    /// The store's URL, unless it is Amazon's. Such a store serves tokens there too.
    pub endpoint: Option<String>,
}

impl TokenService {
    pub async fn assume(
        self,
        role: Option<String>,
        policy: String,
        lifetime: Duration,
    ) -> Result<Option<TemporaryCredentials>> {
        let Some(role) = role.or_else(|| self.endpoint.as_ref().map(|_| ANY_ROLE.to_owned())) else {
            return Ok(None);
        };
        let failed = |cause: &(dyn std::error::Error + 'static)| {
            Error::new(
                ErrorKind::Storage,
                format!("the store has given no temporary credentials: {}", explained(cause)),
            )
        };
        let own = self.own.get_credential().await.map_err(|cause| failed(&cause))?;
        let own = Credentials::new(&own.key_id, &own.secret_key, own.token.clone(), None, "lakebed");
        let config = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .credentials_provider(own);
        let config = self.endpoint.iter().fold(config, |config, url| config.endpoint_url(url)).load().await;
        let provider =
            AssumeRoleProvider::builder(role).session_name("lakebed").policy(policy).session_length(lifetime);
        let provider = provider.configure(&config).build().await;
        let given = tokio::time::timeout(PATIENCE, provider.provide_credentials())
            .await
            .map_err(|cause| failed(&cause))?;
        let given = given.map_err(|cause| failed(&cause))?;
        let expiry = given.expiry().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        Ok(Some(TemporaryCredentials {
            key_id: given.access_key_id().to_owned(),
            secret_key: given.secret_access_key().to_owned(),
            session_token: given.session_token().unwrap_or_default().to_owned(),
            expiry_micros: expiry.as_micros() as i64,
            region: self.region,
            endpoint: self.endpoint,
        }))
    }
}
