//! The parser's errors, in Lakebed's words.

use lakebed_format::{Error, Result};
use sqlparser::parser::ParserError;

/// Turns the parser's result into ours.
pub(crate) trait IntoOurs<T> {
    fn ours(self) -> Result<T>;
}

impl<T> IntoOurs<T> for Result<T, ParserError> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Error::invalid(format!(
                    "syntax error: {}",
                    message
                        .replace("Expected:", "expected")
                        .replace("found:", "found")
                        .replace("Line:", "line")
                        .replace("Column:", "column")
                ))
            }
        })
    }
}

/// The error for a statement that is past the limits of nesting.
pub fn too_deep() -> Error {
    Error::invalid("the statement is nested too deeply; simplify it")
}
