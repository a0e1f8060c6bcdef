//! Errors as Iceberg's clients expect them. After a status below 500, a client deletes its new files.

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::EngineSnapshot;
use lakebed_table::{Name, Snapshot, Table};
use serde_json::{Value, json};

pub(crate) type Answer<T = Value> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub status: u16,
    kind: &'static str,
    message: String,
}

impl Failure {
    pub fn new(status: u16, kind: &'static str, message: impl ToString) -> Self {
        Self { status, kind, message: message.to_string() }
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
        match error.kind() {
            ErrorKind::AlreadyExists => Self::new(409, "AlreadyExistsException", error),
            ErrorKind::Conflict | ErrorKind::Expired => Self::stale(error),
            ErrorKind::PermissionDenied => Self::new(403, "ForbiddenException", error),
            ErrorKind::OutcomeUnknown => Self::unknown(error),
            ErrorKind::Storage => Self::new(503, "ServiceUnavailableException", error),
            _ => Self::bad(error),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(cause: serde_json::Error) -> Self {
        Self::bad(format!("the request is malformed: {cause}"))
    }
}

pub(crate) fn find_table(snapshot: &Snapshot, name: &Name) -> Answer<Table> {
    let is_table = snapshot.object(name, 3).is_ok_and(|object| object.as_table().is_some());
    if is_table {
        Ok(snapshot.table(name)?)
    } else {
        Err(Failure::new(404, "NoSuchTableException", format!("table {name} does not exist")))
    }
}
