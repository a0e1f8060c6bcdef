//! Requests to one server, and their errors.

use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A request that runs no statement gets so long.
const SHORT_TIMEOUT: Duration = Duration::from_secs(20);
const KINDS: [ErrorKind; 13] = [
    ErrorKind::Invalid,
    ErrorKind::NotFound,
    ErrorKind::AlreadyExists,
    ErrorKind::DuplicateKey,
    ErrorKind::Conflict,
    ErrorKind::Expired,
    ErrorKind::Unsupported,
    ErrorKind::Corrupt,
    ErrorKind::Storage,
    ErrorKind::OutOfMemory,
    ErrorKind::PermissionDenied,
    ErrorKind::Cancelled,
    ErrorKind::Internal,
];

pub(crate) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The error that the server has described, if `json` is such a description.
pub(crate) fn error_of(json: &Value) -> Option<Error> {
    let kind = KINDS.into_iter().find(|kind| json["kind"] == format!("{kind:?}"));
    Some(Error::new(kind.unwrap_or(ErrorKind::OutcomeUnknown), json["message"].as_str()?))
}

pub(crate) struct Link {
    agent: Agent,
    origin: String,
    authorization: String,
}

impl Link {
    pub fn new(origin: String, is_local: bool, authorization: String) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Self {
            agent: if is_local { config.proxy(None) } else { config }.build().new_agent(),
            origin,
            authorization,
        }
    }

    /// The answer to a request for `path` beneath `/api/v1`, whatever its status. Only one with a `content_type` may take long.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        content_type: Option<&str>,
        body: impl AsSendBody,
    ) -> Result<Response<Body>> {
        let request = Request::builder().method(method).uri(format!("{}/api/v1/{path}", self.origin));
        let request =
            content_type.iter().fold(request, |request, kind| request.header("content-type", *kind));
        let request = request.header("authorization", &self.authorization).body(body);
        let request = request
            .map_err(|_| Error::invalid("the token or the URL has a character that HTTP cannot carry"))?;
        let request = self
            .agent
            .configure_request(request)
            .timeout_recv_response(content_type.is_none().then_some(SHORT_TIMEOUT));
        self.agent.run(request.build()).map_err(|cause| match &cause {
            ureq::Error::Io(io)
                if io.kind() != std::io::ErrorKind::ConnectionRefused && content_type.is_some() =>
            {
                self.broken(&cause)
            }
            ureq::Error::Protocol(_) if content_type.is_some() => self.broken(&cause),
            _ => {
                Error::new(ErrorKind::Storage, format!("cannot reach the server at {}: {cause}", self.origin))
            }
        })
    }

    /// The error for a request that the server may have carried out.
    pub fn broken(&self, cause: &dyn std::fmt::Display) -> Error {
        let message = format!(
            "the connection to {} has broken, and the statement may or may not have run: {cause}",
            self.origin
        );
        Error::new(ErrorKind::OutcomeUnknown, message)
    }

    /// `answer`, or the error that it tells.
    pub fn checked(&self, answer: Response<Body>) -> Result<Response<Body>> {
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        let kind = if status.is_server_error() { ErrorKind::OutcomeUnknown } else { ErrorKind::Invalid };
        let told = self.json(answer).ok().and_then(|json| error_of(&json["error"]));
        Err(told.unwrap_or_else(|| {
            Error::new(
                kind,
                format!("{} has answered {status}, and not as a Lakebed server does", self.origin),
            )
        }))
    }

    /// The JSON of `answer`, which is NULL if it has no body.
    pub fn json(&self, mut answer: Response<Body>) -> Result<Value> {
        match answer.status().as_u16() {
            204 => Ok(Value::Null),
            _ => serde_json::from_reader(std::io::BufReader::new(answer.body_mut().as_reader()))
                .map_err(|cause| self.broken(&cause)),
        }
    }

    /// Makes a request without a body.
    pub fn call(&self, method: &str, path: &str) -> Result<Value> {
        let answer = if method == "POST" {
            self.send(method, path, None, "")
        } else {
            self.send(method, path, None, ())
        };
        self.json(self.checked(answer?)?)
    }
}
