//! Requests to a server that answers in JSON: who is asking, and what is tried again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_format::store::Store;
use lakebed_format::{Error, ErrorKind, Result, lock};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 512 << 20;
const MAX_ATTEMPTS: u32 = 4;
const BACKOFF_STEP: Duration = Duration::from_millis(500);
/// A request fails rather than wait longer than this in all for a server that asks it to.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How to prove who is asking.
pub(crate) enum Authentication {
    /// Not at all.
    None,
    /// With this value of the header `Authorization`.
    Header(String),
    /// With a token that is got for client credentials.
    OAuth {
        /// Where.
        url: String,
        /// The id and the secret with a colon between them, or a secret alone.
        credential: String,
        /// What to ask for.
        scope: String,
    },
}

pub(crate) struct Client {
    agent: Agent,
    /// The store of the lake, whose environment has the clock.
    home: Arc<dyn Store>,
    authentication: Authentication,
    /// What the server is expected to be, for messages.
    system: &'static str,
    /// The value of the header `Authorization`.
    authorization: Mutex<Option<String>>,
}

pub(crate) struct Reply {
    url: String,
    system: &'static str,
    pub status: u16,
    body: Vec<u8>,
    retry_after: Option<String>,
}

/// A request beside its URL.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call<'a> {
    /// Without a body the method is GET, and with one POST, unless another is stated.
    pub method: Option<&'a str>,
    pub body: Option<&'a Value>,
    pub header: Option<(&'a str, &'a str)>,
    /// Whether the server moves on with each request, so that one whose answer was lost must not be sent again.
    pub is_unrepeatable: bool,
}

/// `text` as one part of a path, or as the value of a parameter.
pub(crate) fn escaped(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Reply {
    fn read(url: &str, system: &'static str, mut response: Response<Body>) -> Result<Self, ureq::Error> {
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec()?;
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        let (status, retry_after) = (response.status().as_u16(), retry_after.map(str::to_owned));
        Ok(Self { url: url.to_owned(), system, status, body, retry_after })
    }

    /// Its body, or the error that its status stands for.
    pub fn into_json(self) -> Result<Value> {
        self.parse()
    }

    /// The same, in any form that may borrow from the body.
    pub fn parse<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T> {
        let Self { url, system, status, body, .. } = self;
        let kind = match status {
            200 => {
                let other = |cause| {
                    format!("{url} is no {system}: it answers with other than JSON of that form ({cause})")
                };
                return serde_json::from_slice(body).map_err(|cause| Error::invalid(other(cause)));
            }
            // Its message may quote the token.
            401 | 403 | 419 => {
                return Err(Error::invalid(format!(
                    "{url} refuses access (status {status}); check the catalog's password or token (token_env, \
                     credential_env), or the connection's secrets"
                )));
            }
            404 => ErrorKind::NotFound,
            408 | 429 | 500.. => ErrorKind::Storage,
            _ => ErrorKind::Invalid,
        };
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let places = [
            "/error/message",
            "/error/root_cause/0/reason",
            "/error/caused_by/reason",
            "/error/reason",
            "/message",
        ];
        let reason = places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or("no reason");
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
    pub fn new(home: Arc<dyn Store>, authentication: Authentication, system: &'static str) -> Self {
        let agent = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .build()
            .into();
        let header =
            if let Authentication::Header(header) = &authentication { Some(header.clone()) } else { None };
        Self { agent, home, authentication, system, authorization: Mutex::new(header) }
    }

    pub fn get(&self, url: &str) -> Result<Reply> {
        self.call(url, Call::default())
    }

    /// A redirect is followed without the credentials.
    pub fn call(&self, url: &str, call: Call<'_>) -> Result<Reply> {
        let method = call.method.unwrap_or(if call.body.is_some() { "POST" } else { "GET" });
        let ask = || {
            let authorization = self.authorization()?;
            self.persist(url, if call.is_unrepeatable { 1 } else { MAX_ATTEMPTS }, || {
                let headers =
                    authorization.iter().map(|value| ("Authorization", value.as_str())).chain(call.header);
                let request = Request::builder().method(method).uri(url);
                let request = headers.fold(request, |request, (name, value)| request.header(name, value));
                match call.body {
                    Some(body) => self
                        .agent
                        .run(request.header("Content-Type", "application/json").body(body.to_string())?),
                    None => self.agent.run(request.body(())?),
                }
            })
        };
        let reply = ask()?;
        if matches!((reply.status, &self.authentication), (401 | 419, Authentication::OAuth { .. })) {
            *lock(&self.authorization) = None;
            return ask();
        }
        Ok(reply)
    }

    fn authorization(&self) -> Result<Option<String>> {
        let mut header = lock(&self.authorization);
        if let (None, Authentication::OAuth { url, credential, scope }) = (&*header, &self.authentication) {
            let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", secret),
                ("scope", scope),
            ];
            let Reply { status, body, .. } = self.persist(url, MAX_ATTEMPTS, || {
                // The secret goes to the address that the user allowed, and to no other.
                let request = self.agent.post(url).config().max_redirects(0).build();
                request.send_form(form.into_iter().filter(|(_, value)| !value.is_empty()))
            })?;
            let refused =
                || Error::invalid(format!("{url} gives no token for the credential (status {status})"));
            let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
            *header = Some(format!("Bearer {}", answer["access_token"].as_str().ok_or_else(refused)?));
        }
        Ok(header.clone())
    }

    /// Sends a request again while the server is busy or the connection breaks.
    fn persist(
        &self,
        url: &str,
        max_attempts: u32,
        send: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Reply> {
        let mut waited = Duration::ZERO;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let outcome = send().and_then(|response| Reply::read(url, self.system, response));
            let (may_pass, asked) = match &outcome {
                Ok(reply) => (matches!(reply.status, 408 | 429 | 500 | 502..), self.asked_wait(reply)),
                Err(cause) => (is_dropped(cause), Duration::ZERO),
            };
            waited = waited.saturating_add(asked);
            if !may_pass || attempt == max_attempts || waited > MAX_WAIT {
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
