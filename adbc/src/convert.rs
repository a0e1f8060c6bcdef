//! Errors and options in ADBC's terms.

use adbc_core::error::{Error, Result, Status};
use adbc_core::options::OptionValue;
use lakebed_format::ErrorKind;

pub(crate) fn failure(error: impl Into<lakebed_format::Error>) -> Error {
    let error = error.into();
    let status = match error.kind() {
        _ if error.sqlstate().starts_with("23") => Status::Integrity,
        ErrorKind::NotFound => Status::NotFound,
        ErrorKind::AlreadyExists => Status::AlreadyExists,
        ErrorKind::Unsupported => Status::NotImplemented,
        ErrorKind::PermissionDenied => Status::Unauthorized,
        ErrorKind::Cancelled => Status::Cancelled,
        ErrorKind::Storage
        | ErrorKind::Corrupt
        | ErrorKind::Conflict
        | ErrorKind::Expired
        | ErrorKind::OutOfMemory => Status::IO,
        ErrorKind::OutcomeUnknown => Status::Unknown,
        ErrorKind::Internal => Status::Internal,
        _ => Status::InvalidArguments,
    };
    // A message for C ends at its first zero.
    let mut converted = Error::with_message_and_status(error.to_string().replace('\0', "\\0"), status);
    converted.sqlstate.iter_mut().zip(error.sqlstate().bytes()).for_each(|(place, byte)| *place = byte as _);
    converted
}

pub(crate) fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(failure(lakebed_format::Error::unsupported(what.to_string())))
}

pub(crate) fn out_of_order(message: &str) -> Error {
    Error::with_message_and_status(message, Status::InvalidState)
}

pub(crate) fn text(value: OptionValue) -> Result<String> {
    match value {
        OptionValue::String(text) => Ok(text),
        OptionValue::Int(number) => Ok(number.to_string()),
        _ => Err(Error::with_message_and_status(
            "the value of an option is a string",
            Status::InvalidArguments,
        )),
    }
}

pub(crate) fn switch(value: OptionValue) -> Result<bool> {
    text(value)?
        .parse()
        .map_err(|_| Error::with_message_and_status("the option is true or false", Status::InvalidArguments))
}

pub(crate) fn no_option<T>(key: impl AsRef<str>) -> Result<T> {
    Err(Error::with_message_and_status(
        format!("the option {} has no value of that type", key.as_ref()),
        Status::NotFound,
    ))
}

/// The getters of `Optionable` for the types that no option of ours has.
macro_rules! only_string_options {
    () => {
        fn get_option_bytes(&self, key: Self::Option) -> adbc_core::error::Result<Vec<u8>> {
            crate::convert::no_option(key)
        }

        fn get_option_int(&self, key: Self::Option) -> adbc_core::error::Result<i64> {
            crate::convert::no_option(key)
        }

        fn get_option_double(&self, key: Self::Option) -> adbc_core::error::Result<f64> {
            crate::convert::no_option(key)
        }
    };
}
pub(crate) use only_string_options;
