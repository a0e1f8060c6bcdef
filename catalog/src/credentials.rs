//! Passwords and tokens, of which the lake keeps only what is needed to check them.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lakebed_format::{Error, Result};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hmac, pbkdf2};

/// PostgreSQL's number, which its clients expect to be quick.
const ITERATIONS: u32 = 4096;
/// A stored verifier that asks for more would hold up every login.
const MAX_ITERATIONS: u32 = 1 << 20;
const MAX_PASSWORD_BYTES: usize = 1024;

/// What a server needs to check a password by SCRAM-SHA-256, without learning it.
#[derive(Clone)]
pub struct Verifier {
    /// How often the password is hashed.
    pub iterations: u32,
    /// What it is hashed with.
    pub salt: Vec<u8>,
    /// The StoredKey of RFC 5802.
    pub stored_key: Vec<u8>,
    /// Its ServerKey.
    pub server_key: Vec<u8>,
}

impl Verifier {
    pub(crate) fn parse(stored: &str) -> Option<Self> {
        let [_, iterations, salt, stored_key, server_key] = Vec::from_iter(stored.split(['$', ':']))[..]
        else {
            return None;
        };
        let bytes = |text| BASE64_STANDARD.decode(text).ok();
        Some(Self {
            iterations: iterations.parse().ok().filter(|count| *count <= MAX_ITERATIONS)?,
            salt: bytes(salt)?,
            stored_key: bytes(stored_key)?,
            server_key: bytes(server_key)?,
        })
    }

    /// One that no password matches, for a user who has none. It is the same for the same `seed`, as a real one would be.
    pub fn decoy(seed: &[u8; 32]) -> Self {
        Self {
            iterations: ITERATIONS,
            salt: seed[..16].to_vec(),
            stored_key: vec![0; 32],
            server_key: vec![0; 32],
        }
    }
}

/// Bytes from the operating system. A lake's own randomness may follow from a test's seed.
pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map(|()| bytes).map_err(Error::internal)
}

/// The verifier of RFC 5802 and RFC 7677, written as PostgreSQL stores it.
fn verifier(password: &str, salt: &[u8], iterations: NonZeroU32) -> String {
    // A password that SASLprep refuses is taken as it is, which is what PostgreSQL's clients do.
    let password = stringprep::saslprep(password).unwrap_or(password.into());
    let mut salted = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, salt, password.as_bytes(), &mut salted);
    let key = |label: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salted), label.as_bytes());
    let [salt, stored_key, server_key] =
        [salt, digest(&SHA256, key("Client Key").as_ref()).as_ref(), key("Server Key").as_ref()]
            .map(|bytes| BASE64_STANDARD.encode(bytes));
    format!("SCRAM-SHA-256${iterations}:{salt}${stored_key}:{server_key}")
}

pub(crate) fn new_verifier(password: &str) -> Result<String> {
    if password.is_empty() || password.len() > MAX_PASSWORD_BYTES {
        return Err(Error::invalid(format!(
            "a password has from 1 to {MAX_PASSWORD_BYTES} bytes; PASSWORD NULL removes one"
        )));
    }
    Ok(verifier(password, &random_bytes::<16>()?, NonZeroU32::new(ITERATIONS).unwrap_or(NonZeroU32::MIN)))
}

/// Whether `password` is the one of `stored`. Without a verifier it takes as long, and says no.
pub(crate) fn is_password(stored: Option<&str>, password: &str) -> bool {
    let (iterations, salt) = stored
        .and_then(Verifier::parse)
        .map_or((ITERATIONS, Vec::new()), |parsed| (parsed.iterations, parsed.salt));
    let given = verifier(password, &salt, NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN));
    // Hashes of this crate are compared in constant time.
    stored.is_some_and(|stored| blake3::hash(stored.as_bytes()) == blake3::hash(given.as_bytes()))
}

pub(crate) fn new_token() -> Result<String> {
    Ok(format!("lakebed_{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()?)))
}

pub(crate) fn token_hash(token: &str) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, token.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verifier_gives_the_server_signature_of_rfc_7677() {
        let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let stored = verifier("pencil", &salt, 4096.try_into().unwrap());
        let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let exchange = format!(
            "n=user,r=rOprNGfwEbeRWgbNEkqO,r={nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,r={nonce}"
        );
        let server_key = BASE64_STANDARD.decode(stored.rsplit(':').next().unwrap()).unwrap();
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &server_key), exchange.as_bytes());
        assert_eq!(BASE64_STANDARD.encode(signature), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(is_password(Some(&stored), "pencil"));
        assert!(!is_password(Some(&stored), "Pencil") && !is_password(None, "pencil"));
    }
}
