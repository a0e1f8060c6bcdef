//! Short-lived credentials that a catalog gives out for the files of one table.

use std::sync::Mutex;

use crate::{Environment, Result, SystemEnvironment, lock};

const MINUTE_MICROS: i64 = 60_000_000;
/// Credentials are renewed so long before they expire, or after half of a shorter life.
const MARGIN_MICROS: i64 = 5 * MINUTE_MICROS;
/// After a renewal has failed, the next is tried so much later.
const RETRY_MICROS: i64 = 1_000_000;

/// One set of credentials.
#[derive(Clone, Default)]
pub struct Grant {
    /// The id and the secret of a key for S3.
    pub key: Option<(String, String)>,
    /// The session token of that key, a shared access signature for Azure, or an OAuth token for Google.
    pub token: Option<String>,
    /// When they stop working, if the catalog has said so.
    pub expiry_micros: Option<i64>,
}

/// Credentials that are asked for again before they expire.
pub struct VendedCredentials {
    /// The newest grant, and when it is to be renewed.
    held: Mutex<(Grant, i64)>,
    renew: Box<dyn Fn() -> Result<Grant> + Send + Sync>,
}

fn with_renewal_time(grant: Grant) -> (Grant, i64) {
    let now_micros = SystemEnvironment.now_micros();
    let margin = |expiry: i64| expiry - MARGIN_MICROS.min((expiry - now_micros) / 2);
    let renewal_micros = grant.expiry_micros.map_or(now_micros + MINUTE_MICROS, margin);
    (grant, renewal_micros)
}

impl VendedCredentials {
    /// They start as `first`, and `renew` asks the catalog for the next.
    pub fn new(first: Grant, renew: impl Fn() -> Result<Grant> + Send + Sync + 'static) -> Self {
        Self { held: Mutex::new(with_renewal_time(first)), renew: Box::new(renew) }
    }

    /// The credentials for a request that starts now. This may wait for the catalog.
    pub fn current(&self) -> Result<Grant> {
        let (mut held, now_micros) = (lock(&self.held), SystemEnvironment.now_micros());
        if now_micros >= held.1 {
            match (self.renew)() {
                Ok(grant) => *held = with_renewal_time(grant),
                Err(_) if held.0.expiry_micros.is_none_or(|expiry| now_micros < expiry) => {
                    held.1 = now_micros + RETRY_MICROS;
                }
                Err(error) => {
                    return Err(error.within("the table's credentials have expired, and were not renewed"));
                }
            }
        }
        Ok(held.0.clone())
    }
}
