//! Errors as the HTTP API tells them.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use lakebed_format::{Error, ErrorKind};
use serde_json::{Value, json};

pub(super) type Answer<T = Response> = Result<T, Failure>;

pub(super) struct Failure {
    pub status: StatusCode,
    pub error: Error,
}

pub(super) fn json_response(json: &Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], format!("{json}\n")).into_response()
}

pub(super) fn error_json(error: &Error) -> Value {
    json!({"message": error.to_string(), "kind": format!("{:?}", error.kind()), "sqlstate": error.sqlstate()})
}

impl Failure {
    /// A login has failed with `error`.
    pub fn of_login(error: Error) -> Self {
        match error.kind() {
            ErrorKind::PermissionDenied => Self { status: StatusCode::UNAUTHORIZED, error },
            _ => error.into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            ErrorKind::AlreadyExists
            | ErrorKind::DuplicateKey
            | ErrorKind::Conflict
            | ErrorKind::Cancelled => StatusCode::CONFLICT,
            ErrorKind::Expired => StatusCode::GONE,
            ErrorKind::Storage | ErrorKind::OutOfMemory => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Corrupt | ErrorKind::OutcomeUnknown | ErrorKind::Internal => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, error }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        // A browser that was asked for a password would send it with the requests of any other site too.
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, json_response(&json!({"error": error_json(&self.error)}))).into_response()
    }
}
