//! Checks the tokens of an OpenID Connect provider against the keys that it publishes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use lakebed_format::{Error, ErrorKind, Result, lock};
use serde::Deserialize;
use serde_json::Value;

use crate::options::Oidc;

/// The keys are fetched again after so long, so that one which was withdrawn stops counting.
const KEY_LIFETIME: Duration = Duration::from_secs(600);
/// A token with an unknown key makes them be fetched earlier, but not more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// The provider's public keys, each with its id.
type Keys = Vec<(Option<String>, DecodingKey)>;

pub(super) struct Provider {
    settings: Oidc,
    /// What the last fetch gave, and when.
    fetched: Mutex<Option<(Instant, Result<Keys>)>>,
}

fn check_url(url: &str) -> Result<()> {
    let uri = url.parse::<ureq::http::Uri>().unwrap_or_default();
    let is_local = matches!(uri.host(), Some("127.0.0.1" | "[::1]" | "localhost"));
    match uri.scheme_str() {
        Some("https") => Ok(()),
        Some("http") if is_local => Ok(()),
        _ => Err(Error::invalid(format!("the OIDC provider's URL {url} must start with https://"))),
    }
}

fn fetch_json(url: &str) -> Result<Value> {
    check_url(url)?;
    let tls = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().timeout_global(Some(FETCH_TIMEOUT)).tls_config(tls);
    let agent = config.https_only(url.starts_with("https")).build().new_agent();
    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Storage, format!("the OIDC provider has not answered at {url}: {cause}"))
    };
    let body = agent.get(url).call().and_then(|mut answer| answer.body_mut().read_to_vec());
    serde_json::from_slice(&body.map_err(|cause| failed(&cause))?).map_err(|cause| failed(&cause))
}

impl Provider {
    pub fn new(settings: Oidc) -> Result<Self> {
        check_url(&settings.issuer).map(|()| Self { settings, fetched: Mutex::default() })
    }

    fn fetch(&self) -> Result<Keys> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let description = fetch_json(&format!("{issuer}/.well-known/openid-configuration"))?;
        let published = fetch_json(description["jwks_uri"].as_str().unwrap_or_default())?;
        let usable = |key: &Value| {
            let key = Jwk::deserialize(key).ok().filter(|_| key["use"] != "enc")?;
            // Whoever reads a published secret could sign with it.
            let public =
                DecodingKey::from_jwk(&key).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((key.common.key_id, public))
        };
        Ok(published["keys"].as_array().into_iter().flatten().filter_map(usable).collect())
    }

    /// The keys that a token with the key id `wanted` may be signed by.
    fn keys(&self, wanted: Option<&str>) -> Result<Keys> {
        let fitting = |keys: &Keys| {
            Keys::from_iter(
                keys.iter().filter(|(id, _)| wanted.is_none() || id.as_deref() == wanted).cloned(),
            )
        };
        let mut fetched = lock(&self.fetched);
        fetched.take_if(|(then, keys)| {
            let has_key = keys.as_ref().is_ok_and(|keys| !fitting(keys).is_empty());
            then.elapsed() > if has_key { KEY_LIFETIME } else { MIN_FETCH_INTERVAL }
        });
        let (_, keys) = fetched.get_or_insert_with(|| {
            let keys = self.fetch();
            (Instant::now(), keys)
        });
        keys.as_ref().map(fitting).map_err(Error::clone)
    }

    /// The name of the user whom `token` is for.
    pub fn user_of(&self, token: &str) -> Result<String> {
        let refused =
            |why: &dyn std::fmt::Display| Error::denied(format!("the OIDC token is not accepted: {why}"));
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused(&"it is malformed"))?;
        let mut claims = Err(refused(&"the provider does not have its key"));
        for (_, key) in self.keys(header.kid.as_deref())? {
            let mut rules = Validation::new_for_family(key.family());
            rules.algorithms.retain(|algorithm| *algorithm == header.alg);
            rules.set_issuer(&[&self.settings.issuer]);
            rules.set_audience(&[&self.settings.audience]);
            rules.set_required_spec_claims(&["exp", "iss", "aud"]);
            rules.validate_nbf = true;
            claims = claims.or_else(|_| {
                jsonwebtoken::decode::<Value>(token, &key, &rules).map_err(|cause| refused(&cause))
            });
        }
        let (claims, claim) = (claims?.claims, &self.settings.claim);
        if claim == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false") {
            return Err(refused(&"its email address is not verified"));
        }
        claims[claim]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| refused(&format!("it lacks the claim {claim}")))
    }
}
