//! The one error type of all Lakebed crates.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

const EXPIRED: &str = "version expired: ";

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, by what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or its data is wrong. Correct it.
    Invalid,
    /// The lake, object, version or file does not exist.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// A write would give two rows one primary key.
    DuplicateKey,
    /// Another transaction got in the way, and nothing was committed. Start again.
    Conflict,
    /// The version is no longer retained, or the write began too long ago. Start again on the newest.
    Expired,
    /// This release cannot do it.
    Unsupported,
    /// Stored bytes are damaged. Restore the file that the message names.
    Corrupt,
    /// The store failed, and nothing was committed. Mend the cause and try again.
    Storage,
    /// The commit may or may not have happened. Look before trying again.
    OutcomeUnknown,
    /// The work does not fit the memory budget. Raise it.
    OutOfMemory,
    /// The user lacks a privilege, or is not who they claim to be. Ask for a grant.
    PermissionDenied,
    /// The caller asked to stop.
    Cancelled,
    /// Lakebed has a fault, and nothing was committed. Please report it.
    Internal,
}

/// An error: a [kind](ErrorKind) for programs and a message for people.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

#[doc(hidden)]
impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Something that Lakebed relies on does not hold.
    pub fn internal(what: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {what}"))
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn denied(why: impl Display) -> Self {
        Self::new(ErrorKind::PermissionDenied, format!("permission denied: {why}"))
    }

    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub fn expired(why: impl Display) -> Self {
        Self::new(ErrorKind::Expired, format!("{EXPIRED}{why}"))
    }

    /// For a file that the log names, and the store does not have.
    pub fn gone(path: impl Display) -> Self {
        Self::expired(format!("{path} is missing"))
    }

    /// For a file that is [gone](Self::gone), and that no VACUUM can have taken.
    pub fn into_damage(self) -> Self {
        match self.kind {
            ErrorKind::Expired => Self::corrupt(self.message.replace(EXPIRED, "")),
            _ => self,
        }
    }

    /// Whether stored bytes are wrong or gone, so that it may help to read others.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.kind, ErrorKind::Corrupt | ErrorKind::Expired)
    }

    pub fn unsupported(what: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{what} is not supported"))
    }

    pub fn io(action: &str, path: impl Display, cause: &io::Error) -> Self {
        let missing = cause.kind() == io::ErrorKind::NotFound;
        let kind = if missing { ErrorKind::NotFound } else { ErrorKind::Storage };
        Self::new(kind, format!("cannot {action} {path}: {cause}"))
    }

    /// Puts `place` in front of the message.
    pub fn within(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// Recovers an error of ours that passed through a library.
    fn from_external(cause: &(dyn std::error::Error + 'static), otherwise: ErrorKind) -> Self {
        let inner = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        let ours = cause.downcast_ref::<Self>().or_else(|| inner?.downcast_ref());
        ours.cloned().unwrap_or_else(|| Self::new(otherwise, cause.to_string()))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(cause) => Self::from_external(&*cause, ErrorKind::Invalid),
            ArrowError::DivideByZero => Self::invalid("division by zero"),
            ArrowError::IoError(message, _) => Self::new(ErrorKind::Storage, message),
            ArrowError::ParquetError(message) => Self::corrupt(message),
            other => Self::invalid(other.to_string()),
        }
    }
}

#[doc(hidden)]
impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => Self::from_external(&*cause, ErrorKind::Corrupt),
            ParquetError::NYI(what) => Self::new(ErrorKind::Unsupported, what),
            other => Self::corrupt(other.to_string()),
        }
    }
}

#[doc(hidden)]
impl From<Error> for ParquetError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}
