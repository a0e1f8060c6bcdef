//! Encrypts the secrets of connections, under a key that is kept outside the lake.

use std::io::{ErrorKind, Write};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakebed_format::{Error, Result};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};

use super::Options;
use crate::access::{Connection, EntityId};
use crate::consent::settings_folder;
use crate::credentials::random_bytes;
use crate::state::encoded;

/// It holds the key in place of the file, where several machines serve one lake.
const VARIABLE: &str = "LAKEBED_SECRET_KEY";
const FILE: &str = "secret-key";
const MIN_KEY_LENGTH: usize = 32;

/// Puts a new key at `path`, readable by this user alone, unless another process does so first.
fn create_key_file(folder: &Path, path: &Path) -> Result<()> {
    let key = BASE64_STANDARD.encode(random_bytes::<32>()?) + "\n";
    let write = || {
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(key.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).map(drop).map_err(|failed| failed.error)
    };
    match write() {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
            Err(Error::io("create", path.display(), &cause))
        }
        _ => Ok(()),
    }
}

fn key(creates: bool) -> Result<LessSafeKey> {
    let text = match std::env::var(VARIABLE) {
        Ok(text) => text,
        Err(_) => {
            let folder = settings_folder().ok_or_else(|| {
                Error::invalid(format!("there is no home folder for the key of secrets; set {VARIABLE}"))
            })?;
            let path = folder.join(FILE);
            if creates && !path.exists() {
                create_key_file(&folder, &path)?;
            }
            std::fs::read_to_string(&path).map_err(|cause| {
                Error::invalid(format!(
                    "cannot read the key of the connection's secrets from {} ({cause}); copy that file from where the \
                     connection was created, or put its line into {VARIABLE}",
                    path.display()
                ))
            })?
        }
    };
    if text.trim().len() < MIN_KEY_LENGTH {
        return Err(Error::invalid(format!(
            "the key of secrets must have at least {MIN_KEY_LENGTH} characters"
        )));
    }
    let key = UnboundKey::new(&CHACHA20_POLY1305, digest(&SHA256, text.trim().as_bytes()).as_ref());
    key.map(LessSafeKey::new).map_err(Error::internal)
}

/// What the secrets are bound to. Whoever edits the stored host cannot have them sent there.
fn destination(id: &EntityId, connection: &Connection) -> Result<Aad<String>> {
    encoded(&(id, &connection.connection_type, &connection.options)).map(Aad::from)
}

/// A nonce, the encrypted `secrets` and their tag, in base 64.
pub(crate) fn seal(id: &EntityId, connection: &Connection, secrets: &Options) -> Result<String> {
    let (nonce, mut bytes) = (random_bytes::<NONCE_LEN>()?, encoded(secrets)?.into_bytes());
    key(true)?
        .seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            destination(id, connection)?,
            &mut bytes,
        )
        .map_err(Error::internal)?;
    Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
}

pub(crate) fn unseal(id: &EntityId, connection: &Connection) -> Result<Options> {
    let Some(sealed) = &connection.sealed else { return Ok(Options::new()) };
    let (key, destination) = (key(false)?, destination(id, connection)?);
    let open = || {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        serde_json::from_slice(
            key.open_in_place(Nonce::assume_unique_for_key(*nonce), destination, rest).ok()?,
        )
        .ok()
    };
    open().ok_or_else(|| {
        Error::invalid(format!(
            "the connection's secrets were stored under another key, or for another destination; set {VARIABLE} to \
             that key, or state them again with ALTER CONNECTION or ALTER CATALOG"
        ))
    })
}
