//! Errors as Iceberg's clients expect them. After a status below 500, a client deletes its new files.

use std::sync::Arc;

use lakebed_catalog::{Catalog, Need, is_refusal};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::ObjectKind;
use lakebed_table::{Name, Table};
use lakebed_txlog::Object;
use serde_json::{Value, json};

pub(crate) type Answer<T = Value> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub status: u16,
    kind: &'static str,
    message: String,
    /// What the audit is told, if the user lacks a privilege.
    pub refusal: Option<Error>,
}

impl Failure {
    pub fn new(status: u16, kind: &'static str, message: impl ToString) -> Self {
        Self { status, kind, message: message.to_string(), refusal: None }
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(400, "BadRequestException", message)
    }

    pub fn stale(message: impl ToString) -> Self {
        Self::new(409, "CommitFailedException", message)
    }

    /// For whatever goes wrong once a commit may have happened.
    pub fn unknown(message: impl ToString) -> Self {
        Self::new(500, "CommitStateUnknownException", message)
    }

    pub fn to_json(&self) -> Value {
        json!({"error": {"message": self.message, "type": self.kind, "code": self.status}})
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let refusal = is_refusal(&error).then(|| error.clone());
        let failure = match error.kind() {
            ErrorKind::AlreadyExists => Self::new(409, "AlreadyExistsException", error),
            ErrorKind::Conflict | ErrorKind::Expired => Self::stale(error),
            ErrorKind::PermissionDenied => Self::new(403, "ForbiddenException", error),
            ErrorKind::OutcomeUnknown => Self::unknown(error),
            ErrorKind::Storage => Self::new(503, "ServiceUnavailableException", error),
            _ => Self::bad(error),
        };
        Self { refusal, ..failure }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(cause: serde_json::Error) -> Self {
        Self::bad(format!("the request is malformed: {cause}"))
    }
}

/// `error` as the failure `kind`, if it says that something is missing or hidden.
fn missing(kind: &'static str, error: Error) -> Failure {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::Invalid => {
            Failure { refusal: Failure::from(error.clone()).refusal, ..Failure::new(404, kind, error) }
        }
        _ => error.into(),
    }
}

pub(crate) fn find_table(catalog: &Catalog, name: &Name, need: impl Into<Need>) -> Answer<Table> {
    catalog.own_table(name.parts(), need).map_err(|error| missing("NoSuchTableException", error))
}

pub(crate) fn find_schema(catalog: &Catalog, path: &[String], need: impl Into<Need>) -> Answer<Arc<Object>> {
    catalog
        .find(ObjectKind::Schema, path, need)
        .cloned()
        .map_err(|error| missing("NoSuchNamespaceException", error))
}
