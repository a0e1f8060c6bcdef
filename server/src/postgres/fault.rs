//! Errors as the protocol tells them.

use lakebed_format::Error;
use pgwire::error::PgWireError;

pub(super) type Outcome<T = ()> = Result<T, Fault>;

/// The message for a prepared statement whose columns are no longer those that the client was told.
pub(super) const STALE_STATEMENT: &str = "cached plan must not change result type";

#[derive(Debug)]
pub(super) struct Fault {
    pub sqlstate: &'static str,
    pub message: String,
    /// Whether the connection ends with it.
    pub is_fatal: bool,
}

impl Fault {
    pub fn new(sqlstate: &'static str, message: impl Into<String>) -> Self {
        Self { sqlstate, message: message.into(), is_fatal: false }
    }

    pub fn fatal(sqlstate: &'static str, message: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new(sqlstate, message) }
    }

    /// The client has broken the protocol.
    pub fn violation(message: impl Into<String>) -> Self {
        Self::fatal("08P01", message)
    }

    /// The fields of its ErrorResponse, or with another `severity` of a NoticeResponse.
    pub fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        // libpq drops the connection at a message of more than 30,000 bytes.
        let message = &self.message[..self.message.floor_char_boundary(8000)];
        // Drivers prepare a statement again after an error from this routine of PostgreSQL's.
        let routine = (self.message == STALE_STATEMENT).then_some((b'R', "RevalidateCachedQuery"));
        let fields = [(b'S', severity), (b'V', severity), (b'C', self.sqlstate), (b'M', message)]
            .into_iter()
            .chain(routine);
        fields.map(|(code, text)| (code, text.replace('\0', "\\0"))).collect()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.sqlstate(), error.to_string())
    }
}

impl From<std::io::Error> for Fault {
    fn from(cause: std::io::Error) -> Self {
        Self::fatal("08006", format!("the connection has failed: {cause}"))
    }
}

impl From<PgWireError> for Fault {
    fn from(cause: PgWireError) -> Self {
        Self::violation(cause.to_string())
    }
}
