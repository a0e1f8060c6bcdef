//! Finds credentials for S3 as AWS's own tools do, and renews them while they are in use.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;

use super::network;
use crate::{Environment, Error, ErrorKind, Result, SystemEnvironment, lock};

const MINUTE_MICROS: i64 = 60_000_000;
/// Credentials are renewed so long before they expire, or after half of a shorter life.
const MARGIN_MICROS: i64 = 5 * MINUTE_MICROS;
/// After a renewal has failed, the next is tried so much later.
const RETRY_MICROS: i64 = 5_000_000;
/// A profile's own program may ask the user for a code.
const PATIENCE: Duration = Duration::from_secs(120);

/// A profile with one of these settings has credentials of its own.
const SOURCES: [&str; 6] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "credential_process",
    "role_arn",
    "sso_account_id",
    "sso_role_name",
];

/// Who a profile, or the machine, says that we are.
#[derive(Clone)]
pub(super) struct Identity {
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub credentials: Option<Arc<Renewing>>,
}

/// Credentials that are fetched again before they expire.
pub(super) struct Renewing {
    origin: Origin,
    held: tokio::sync::Mutex<Held>,
}

/// What the search for credentials starts from.
#[derive(Debug)]
struct Origin {
    profile: Option<String>,
    region: Option<String>,
    /// Whether the profile says where its credentials are. No others are then taken in their place.
    is_in_profile: bool,
}

struct Held {
    credential: Arc<AwsCredential>,
    renew_micros: i64,
    expiry_micros: i64,
}

fn now_micros() -> i64 {
    SystemEnvironment.now_micros()
}

/// The message of an error, and of all its causes.
pub(super) fn explained(error: &(dyn std::error::Error + 'static)) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string))
        .join(": ")
}

impl Identity {
    /// The identity of `profile`, or the default one. Looking for it can take seconds, so what was found serves the
    /// whole process for a minute.
    pub fn find(profile: Option<String>) -> Result<Self> {
        type Found = BTreeMap<(u32, Option<String>), (Identity, i64)>;
        static FOUND: Mutex<Found> = Mutex::new(BTreeMap::new());
        let key = (std::process::id(), profile.clone());
        let known = lock(&FOUND).get(&key).cloned();
        if let Some((identity, _)) =
            known.filter(|(_, then)| (0..MINUTE_MICROS).contains(&(now_micros() - then)))
        {
            return Ok(identity);
        }
        let identity = network::wait(Self::look_up(profile))??;
        lock(&FOUND).insert(key, (identity.clone(), now_micros()));
        Ok(identity)
    }

    async fn look_up(profile: Option<String>) -> Result<Self> {
        let (files, variables, paths) = Default::default();
        let profiles = aws_config::profile::load(&files, &variables, &paths, profile.clone().map(Into::into));
        let profiles = profiles.await.map_err(|cause| Error::invalid(explained(&cause)))?;
        if let Some(name) =
            profile.as_ref().filter(|name| *name != "default" && profiles.get_profile(name).is_none())
        {
            return Err(Error::invalid(format!("there is no AWS profile {name}")));
        }
        let [region, endpoint] = ["region", "endpoint_url"].map(|key| profiles.get(key).map(str::to_owned));
        let stated =
            ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(|name| std::env::var(name).ok());
        let is_in_profile = SOURCES.iter().any(|key| profiles.get(key).is_some());
        let name = profile.clone().unwrap_or_else(|| "default".to_owned());
        let may_be_anonymous = !is_in_profile && name == "default";
        let origin = Origin { profile, region: stated.or_else(|| region.clone()), is_in_profile };
        let credentials = match origin.fetch().await {
            Ok(held) => Some(Arc::new(Renewing { origin, held: held.into() })),
            Err(CredentialsError::CredentialsNotLoaded(_)) if may_be_anonymous => None,
            Err(cause) => {
                return Err(Error::new(
                    ErrorKind::Storage,
                    format!("no credentials for the AWS profile {name}: {}", explained(&cause)),
                ));
            }
        };
        Ok(Self { region, endpoint, credentials })
    }
}

impl Origin {
    /// The providers are made anew each time, as another program may have rewritten the files that they read.
    async fn fetch(&self) -> Result<Held, CredentialsError> {
        let region = Region::new(self.region.clone().unwrap_or_else(|| "us-east-1".to_owned()));
        let config = ProviderConfig::without_region().with_behavior_version(Some(BehaviorVersion::latest()));
        let config = config.with_region(Some(region));
        let in_files = ProfileFileCredentialsProvider::builder().configure(&config);
        let in_files = self.profile.iter().fold(in_files, |builder, name| builder.profile_name(name));
        let mut chain = CredentialsProviderChain::first_try("profile", in_files.build());
        if !self.is_in_profile {
            chain = chain
                .or_else(
                    "web identity",
                    WebIdentityTokenCredentialsProvider::builder().configure(&config).build(),
                )
                .or_else("container", EcsCredentialsProvider::builder().configure(&config).build())
                .or_else("machine", ImdsCredentialsProvider::builder().configure(&config).build());
        }
        let found = tokio::time::timeout(PATIENCE, chain.provide_credentials()).await;
        let found = found.map_err(|_| CredentialsError::provider_timed_out(PATIENCE))??;
        let sent = [found.access_key_id(), found.session_token().unwrap_or_default()];
        if !sent.concat().chars().all(|c| c.is_ascii_graphic()) {
            return Err(CredentialsError::invalid_configuration(
                "its key's id or its token has a space or a line break",
            ));
        }
        let expiry = found.expiry().map(|time| time.duration_since(UNIX_EPOCH).unwrap_or_default());
        let (now_micros, expiry_micros) = (now_micros(), expiry.map(|since| since.as_micros() as i64));
        let renew_micros = match (expiry_micros, found.session_token()) {
            (Some(expiry), _) => expiry - MARGIN_MICROS.min((expiry - now_micros) / 2),
            // Such a session ends at a time that only the program which writes it into the file knows.
            (None, Some(_)) => now_micros + MINUTE_MICROS,
            (None, None) => now_micros + 15 * MINUTE_MICROS,
        };
        let credential = Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        });
        Ok(Held { credential, renew_micros, expiry_micros: expiry_micros.unwrap_or(i64::MAX) })
    }
}

impl std::fmt::Debug for Renewing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.origin.fmt(f)
    }
}

#[async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        if now_micros() >= held.renew_micros {
            match self.origin.fetch().await {
                Ok(fresh) => *held = fresh,
                Err(_) if now_micros() < held.expiry_micros => {
                    held.renew_micros = held.expiry_micros.min(now_micros() + RETRY_MICROS);
                }
                Err(cause) => {
                    let message =
                        format!("the credentials have expired, and were not renewed: {}", explained(&cause));
                    return Err(object_store::Error::Generic { store: "S3", source: message.into() });
                }
            }
        }
        Ok(held.credential.clone())
    }
}
