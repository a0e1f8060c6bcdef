//! Checksums of an export's files, in places where other engines pay them no heed.

use lakebed_format::{Error, Result};

const METADATA_START: &str = "{\"lakebed-crc32\":\"";
/// With the eight digits and the `",` after them.
const METADATA_START_BYTES: usize = METADATA_START.len() + 10;

fn mismatch() -> Error {
    Error::corrupt("checksum mismatch")
}

/// What a file's name has after its id.
pub(super) fn of_file(contents: &[u8]) -> String {
    format!(".{}.{:08x}", contents.len(), crc32fast::hash(contents))
}

/// The length that a file's name states.
pub(super) fn stated_bytes(name: &str) -> Option<usize> {
    name.split('.').nth(1)?.parse().ok()
}

pub(super) fn check_file(name: &str, contents: &[u8]) -> Result<()> {
    if name.contains(&of_file(contents)) { Ok(()) } else { Err(mismatch()) }
}

fn metadata_start(members: &[u8]) -> String {
    format!("{METADATA_START}{:08x}\",", crc32fast::hash(members))
}

/// Gives a JSON object a first member with the checksum of all that follows.
pub(super) fn with_checksum(object: &[u8]) -> Vec<u8> {
    [metadata_start(&object[1..]).as_bytes(), &object[1..]].concat()
}

pub(super) fn check_metadata(json: &[u8]) -> Result<()> {
    match json.split_at_checked(METADATA_START_BYTES) {
        Some((start, members)) if start == metadata_start(members).as_bytes() => Ok(()),
        _ => Err(mismatch()),
    }
}
