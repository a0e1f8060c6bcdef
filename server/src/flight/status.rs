//! Errors as gRPC tells them, and those of requests that cannot be read.

use arrow_flight::sql::{Any, Command};
use bytes::Bytes;
use lakebed_format::{Error, ErrorKind, Result};
use prost::Message;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

/// The message travels in a header, and clients limit those to 8 KiB. A byte may take three there.
const MAX_MESSAGE_BYTES: usize = 2000;

pub(super) fn status(error: Error) -> Status {
    let code = match error.kind() {
        ErrorKind::NotFound | ErrorKind::Expired => Code::NotFound,
        ErrorKind::AlreadyExists | ErrorKind::DuplicateKey => Code::AlreadyExists,
        ErrorKind::PermissionDenied => Code::PermissionDenied,
        ErrorKind::Conflict => Code::Aborted,
        ErrorKind::Cancelled => Code::Cancelled,
        ErrorKind::Unsupported => Code::Unimplemented,
        ErrorKind::OutOfMemory => Code::ResourceExhausted,
        ErrorKind::Storage => Code::Unavailable,
        ErrorKind::Corrupt => Code::DataLoss,
        ErrorKind::OutcomeUnknown => Code::Unknown,
        ErrorKind::Internal => Code::Internal,
        _ => Code::InvalidArgument,
    };
    let message = error.to_string();
    let mut status = Status::new(code, &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]);
    status.metadata_mut().insert("sqlstate", MetadataValue::from_static(error.sqlstate()));
    status
}

pub(super) fn of_login(error: Error) -> Status {
    if error.kind() == ErrorKind::PermissionDenied {
        Status::unauthenticated(error.to_string())
    } else {
        status(error)
    }
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the request is malformed: {cause}"))
}

/// The command in a descriptor or a ticket.
pub(super) fn command_of(bytes: &Bytes) -> Result<Command> {
    Command::try_from(Any::decode(bytes.clone()).map_err(malformed)?).map_err(malformed)
}
