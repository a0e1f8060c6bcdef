//! Requests to a REST catalog: who is asking, and what is tried again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_format::store::Store;
use lakebed_format::{Error, ErrorKind, Result, lock};
use serde_json::Value;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 512 << 20;
const MAX_ATTEMPTS: u32 = 4;
const BACKOFF_STEP: Duration = Duration::from_millis(500);
/// A request fails rather than wait longer than this in all for a server that asks it to.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How to prove who is asking.
pub enum Authentication {
    /// Not at all.
    None,
    /// With a bearer token.
    Token(String),
    /// With a token that is got for client credentials.
    OAuth {
        /// Where, unless that is the catalog.
        url: Option<String>,
        /// The id and the secret with a colon between them, or a secret alone.
        credential: String,
        /// What to ask for.
        scope: String,
    },
}

pub(super) struct Client {
    agent: Agent,
    /// The store of the lake, whose environment has the clock.
    home: Arc<dyn Store>,
    authentication: Authentication,
    /// The catalog's own endpoint for tokens.
    token_url: String,
    token: Mutex<Option<String>>,
}

pub(super) struct Reply {
    url: String,
    pub status: u16,
    json: Option<Value>,
    retry_after: Option<String>,
}

impl Reply {
    fn read(url: &str, mut response: Response<Body>) -> Result<Self, ureq::Error> {
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec()?;
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        Ok(Self {
            url: url.to_owned(),
            status: response.status().as_u16(),
            json: serde_json::from_slice(&body).ok(),
            retry_after: retry_after.map(str::to_owned),
        })
    }

    /// Its body, or the error that its status stands for.
    pub fn into_json(self) -> Result<Value> {
        let Self { url, status, json, .. } = self;
        let kind = match status {
            200 => {
                return json.ok_or_else(|| {
                    Error::invalid(format!(
                        "{url} is no Iceberg REST catalog: it answers with other than JSON"
                    ))
                });
            }
            // Its message may quote the token.
            401 | 403 | 419 => {
                return Err(Error::invalid(format!(
                    "{url} refuses access (status {status}); check token_env or credential_env, or the connection's secrets"
                )));
            }
            404 => ErrorKind::NotFound,
            408 | 429 | 500.. => ErrorKind::Storage,
            _ => ErrorKind::Invalid,
        };
        let json = json.unwrap_or_default();
        let reason = json["error"]["message"].as_str().unwrap_or("no reason");
        Err(Error::new(kind, format!("{url} answers {status}: {reason}")))
    }
}

/// Whether a connection broke, as one does when a server restarts or a proxy closes an idle one.
fn is_dropped(cause: &ureq::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(cause, ureq::Error::Io(cause)
        if matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof))
}

impl Client {
    /// It trusts the certificate authorities of the system, or those of `SSL_CERT_FILE`.
    pub fn new(home: Arc<dyn Store>, authentication: Authentication, token_url: String) -> Self {
        let agent = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .build()
            .into();
        let token =
            if let Authentication::Token(token) = &authentication { Some(token.clone()) } else { None };
        Self { agent, home, authentication, token_url, token: Mutex::new(token) }
    }

    /// A redirect is followed without the token.
    pub fn get(&self, url: &str) -> Result<Reply> {
        let ask = || {
            let token = self.token()?;
            self.persist(url, || {
                let with_token = |request: ureq::RequestBuilder<_>, token| {
                    request.header("Authorization", format!("Bearer {token}"))
                };
                token.iter().fold(self.agent.get(url), with_token).call()
            })
        };
        let reply = ask()?;
        if matches!((reply.status, &self.authentication), (401 | 419, Authentication::OAuth { .. })) {
            *lock(&self.token) = None;
            return ask();
        }
        Ok(reply)
    }

    fn token(&self) -> Result<Option<String>> {
        let mut token = lock(&self.token);
        if let (None, Authentication::OAuth { url, credential, scope }) = (&*token, &self.authentication) {
            let url = url.as_ref().unwrap_or(&self.token_url);
            let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", secret),
                ("scope", scope),
            ];
            let Reply { status, json, .. } = self.persist(url, || {
                // The secret goes to the address that the user allowed, and to no other.
                let request = self.agent.post(url).config().max_redirects(0).build();
                request.send_form(form.into_iter().filter(|(_, value)| !value.is_empty()))
            })?;
            let refused =
                || Error::invalid(format!("{url} gives no token for the credential (status {status})"));
            *token = Some(json.unwrap_or_default()["access_token"].as_str().ok_or_else(refused)?.to_owned());
        }
        Ok(token.clone())
    }

    /// Sends a request again while the server is busy or the connection breaks.
    fn persist(&self, url: &str, send: impl Fn() -> Result<Response<Body>, ureq::Error>) -> Result<Reply> {
        let mut waited = Duration::ZERO;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let outcome = send().and_then(|response| Reply::read(url, response));
            let (may_pass, asked) = match &outcome {
                Ok(reply) => (matches!(reply.status, 408 | 429 | 500 | 502..), self.asked_wait(reply)),
                Err(cause) => (is_dropped(cause), Duration::ZERO),
            };
            waited = waited.saturating_add(asked);
            if !may_pass || attempt == MAX_ATTEMPTS || waited > MAX_WAIT {
                return outcome
                    .map_err(|cause| Error::new(ErrorKind::Storage, format!("cannot reach {url}: {cause}")));
            }
            self.home.environment().sleep(asked);
            self.home.environment().sleep_up_to(BACKOFF_STEP * attempt);
        }
    }

    /// `Retry-After` is a number of seconds or a date.
    fn asked_wait(&self, reply: &Reply) -> Duration {
        let Some(text) = reply.retry_after.as_deref().map(str::trim) else { return Duration::ZERO };
        let until_date = || {
            let micros = chrono::DateTime::parse_from_rfc2822(text).ok()?.timestamp_micros();
            u64::try_from(micros - self.home.environment().now_micros()).ok().map(Duration::from_micros)
        };
        text.parse().ok().map(Duration::from_secs).or_else(until_date).unwrap_or_default()
    }
}
