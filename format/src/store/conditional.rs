//! Turns an object store's answers to a conditional put into one outcome.

use std::time::Duration;

use super::Put;
use crate::{Environment, Error, ErrorKind, Result};

const MAX_ATTEMPTS: u32 = 9;
/// The log repeats a put whose outcome is unknown, so fewer attempts are spent on one here.
const MAX_ATTEMPTS_IN_DOUBT: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(3);

/// What one request with `If-None-Match: *` came to.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The store has created the object, or has found the name taken.
    Settled(Put),
    /// The request had no effect, and a later one may succeed.
    Busy(Error),
    /// The request had no effect, and a later one would fare no better.
    Refused(Error),
    /// The request may have had its effect, or may yet have it.
    Unknown(Error),
}

impl Answer {
    /// The meaning of a reply with the HTTP `status`. The message of `failure` has the reply's body.
    pub fn of_failure(status: u16, failure: Error) -> Self {
        let has_code = |code: &str| failure.to_string().contains(&format!("<Code>{code}</Code>"));
        match status {
            304 | 412 => Self::Settled(Put::Exists),
            // Azure says the first of a name that is taken, and OSS and COS the second.
            409 if has_code("BlobAlreadyExists") || has_code("FileAlreadyExists") => {
                Self::Settled(Put::Exists)
            }
            // S3's 409 says that another write of the name is under way. That write may be our own
            // earlier request, and it may fail, so the name is not known to be taken.
            408 | 409 | 429 => Self::Busy(failure),
            400 if has_code("RequestTimeout") => Self::Busy(failure),
            300..=499 | 501 => Self::Refused(failure),
            // A gateway may answer so while the store behind it carries on.
            _ => Self::Unknown(failure),
        }
    }
}

/// Repeats `request` until its outcome is certain, as [`put_if_absent`](super::Store::put_if_absent)
/// promises it. `is_ours` says whether the object that is there has the bytes that we sent.
pub fn put_conditionally(
    environment: &dyn Environment,
    mut request: impl FnMut() -> Answer,
    is_ours: impl FnOnce() -> bool,
) -> Result<Put> {
    let mut doubt: Option<Error> = None;
    let mut attempts = 0;
    loop {
        attempts += 1;
        let (failure, is_final) = match request() {
            Answer::Settled(Put::Created) => return Ok(Put::Created),
            Answer::Settled(Put::Exists) => {
                return match doubt {
                    None => Ok(Put::Exists),
                    Some(_) if is_ours() => Ok(Put::Created),
                    // Ours may have been there, and been deleted since.
                    Some(doubt) => Err(doubt),
                };
            }
            Answer::Busy(failure) => (failure, false),
            Answer::Refused(failure) => (failure, true),
            Answer::Unknown(failure) => {
                doubt.get_or_insert_with(|| Error::new(ErrorKind::OutcomeUnknown, failure.to_string()));
                (failure, false)
            }
        };
        let max_attempts = if doubt.is_some() { MAX_ATTEMPTS_IN_DOUBT } else { MAX_ATTEMPTS };
        if is_final || attempts >= max_attempts {
            return Err(doubt.unwrap_or_else(|| Error::new(ErrorKind::Storage, failure.to_string())));
        }
        environment.sleep_up_to(MAX_BACKOFF.min(FIRST_BACKOFF * (1 << (attempts - 1))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SeededEnvironment;

    /// The outcome when the store gives these statuses, and then the last one for ever.
    fn outcome(statuses: &[u16], is_ours: bool) -> Result<Put, ErrorKind> {
        let mut statuses = statuses.iter().chain(std::iter::repeat(&statuses[statuses.len() - 1]));
        let request = || match *statuses.next().unwrap() {
            200 => Answer::Settled(Put::Created),
            status => Answer::of_failure(status, Error::invalid("no")),
        };
        put_conditionally(&SeededEnvironment::new(1), request, || is_ours).map_err(|error| error.kind())
    }

    #[test]
    fn a_conflict_does_not_say_that_the_name_is_taken() {
        assert_eq!(outcome(&[409, 409, 200], false), Ok(Put::Created));
        assert_eq!(outcome(&[409, 412], false), Ok(Put::Exists));
        assert_eq!(outcome(&[409], false), Err(ErrorKind::Storage));
        assert_eq!(outcome(&[504, 409, 412], true), Ok(Put::Created));
        assert_eq!(outcome(&[504, 409], false), Err(ErrorKind::OutcomeUnknown));
    }

    #[test]
    fn a_refusal_is_certain_unless_an_earlier_request_is_in_doubt() {
        for status in [301, 400, 403, 404, 501] {
            assert_eq!(outcome(&[status, 200], false), Err(ErrorKind::Storage));
            assert_eq!(outcome(&[500, status], false), Err(ErrorKind::OutcomeUnknown));
        }
    }
}
