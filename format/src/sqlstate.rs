//! The SQLSTATE of an error, by which the drivers of databases tell errors apart. The codes are PostgreSQL's.

use crate::{Error, ErrorKind};

/// Codes that are narrower than that of a kind, each with the words by which the message is known.
const OF_INVALID: [(&str, &[&str]); 13] = [
    ("42601", &["syntax error", "expected "]),
    ("42703", &["there is no column"]),
    ("42702", &["is ambiguous"]),
    ("42883", &["there is no function", "there is no table function", "; the function is "]),
    ("42704", &["there is no setting"]),
    ("23502", &["NULL in a NOT NULL column", "NULL in the primary key"]),
    ("23514", &["breaks the constraint"]),
    ("22012", &["division by zero"]),
    ("22P02", &["cannot convert '"]),
    ("22001", &["characters"]),
    ("22003", &["overflow", "does not fit", "would lose"]),
    ("25001", &["end the transaction first", "a transaction is open already"]),
    ("25P01", &["no transaction is open"]),
];
const OF_NOT_FOUND: [(&str, &[&str]); 5] = [
    ("42P01", &["table ", "view ", "stream "]),
    ("3F000", &["schema "]),
    ("3D000", &["catalog "]),
    ("42883", &["function "]),
    ("3B001", &["savepoint "]),
];
const OF_ALREADY_EXISTS: [(&str, &[&str]); 4] = [
    ("42P07", &["table ", "view ", "stream "]),
    ("42P06", &["schema "]),
    ("42P04", &["catalog "]),
    ("42701", &["column "]),
];

impl Error {
    /// The five characters by which PostgreSQL knows such an error, such as `42P01` for a missing table.
    pub fn sqlstate(&self) -> &'static str {
        let message = self.to_string();
        let narrower = |codes: &[(&'static str, &[&str])]| {
            let found = codes.iter().find(|(_, phrases)| phrases.iter().any(|words| message.contains(words)));
            found.map(|(code, _)| *code)
        };
        match self.kind() {
            ErrorKind::Invalid => narrower(&OF_INVALID).unwrap_or("22023"),
            ErrorKind::NotFound => narrower(&OF_NOT_FOUND).unwrap_or("42704"),
            ErrorKind::AlreadyExists => narrower(&OF_ALREADY_EXISTS).unwrap_or("42710"),
            ErrorKind::DuplicateKey => "23505",
            ErrorKind::Conflict => "40001",
            ErrorKind::Expired => "72000",
            ErrorKind::Unsupported => "0A000",
            ErrorKind::Corrupt => "XX001",
            ErrorKind::Storage => "58030",
            ErrorKind::OutcomeUnknown => "08007",
            ErrorKind::OutOfMemory => "53200",
            ErrorKind::PermissionDenied => "42501",
            ErrorKind::Cancelled => "57014",
            ErrorKind::Internal => "XX000",
        }
    }
}
