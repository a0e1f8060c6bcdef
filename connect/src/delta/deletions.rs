//! Reads the deletion vector of a Delta file.

use lakebed_format::store::Outside;
use lakebed_format::{Error, Positions, Result};
use roaring::RoaringTreemap;

use super::actions::DeletionVector;
use super::log::resolved;

/// It stands before a bitmap in Roaring's portable form.
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
/// The length of a UUID in Z85.
const UUID_CHARACTERS: usize = 20;

/// The URL of the file with a vector whose name is a folder's and then a UUID.
fn url_by_uuid(root: &str, name: &str) -> Option<String> {
    let (folder, id) = name.split_at_checked(name.len().checked_sub(UUID_CHARACTERS)?)?;
    let id = uuid::Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
    Some(format!("{root}/{folder}{}deletion_vector_{id}.bin", if folder.is_empty() { "" } else { "/" }))
}

/// In a file, a vector has its length before it and its CRC-32 after it.
fn unframed(framed: &[u8]) -> Option<&[u8]> {
    let (length, rest) = framed.split_first_chunk()?;
    let (bytes, checksum) = rest.split_last_chunk()?;
    (u32::from_be_bytes(*length) as usize == bytes.len()
        && crc32fast::hash(bytes) == u32::from_be_bytes(*checksum))
    .then_some(bytes)
}

fn positions(bytes: &[u8], count: u64) -> Option<Positions> {
    let wide = RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok()?;
    let low = wide.bitmaps().find(|(high, _)| *high == 0).map(|(_, low)| low.clone()).unwrap_or_default();
    (wide.len() == count && low.len() == count).then_some(low)
}

pub(super) fn read(outside: &Outside, root: &str, vector: &DeletionVector) -> Result<Positions> {
    let (name, size_bytes) = (&vector.path_or_inline_dv, vector.size_in_bytes);
    let damaged = |place: &str| Error::corrupt(format!("a deletion vector in {place} is damaged"));
    let url = match vector.storage_type.as_str() {
        "i" => {
            let bytes = z85::decode(name).ok();
            let found =
                bytes.and_then(|bytes| positions(bytes.get(..size_bytes as usize)?, vector.cardinality));
            return found.ok_or_else(|| damaged("the log"));
        }
        "u" => url_by_uuid(root, name).ok_or_else(|| damaged("the log"))?,
        "p" => resolved(root, name),
        other => return Err(Error::unsupported(format!("a deletion vector of the kind {other}"))),
    };
    let start = u64::from(vector.offset.unwrap_or(1));
    let framed = outside
        .open(&url)?
        .read(start..start + u64::from(size_bytes) + 8)
        .map_err(|error| error.within(&url))?;
    unframed(&framed).and_then(|bytes| positions(bytes, vector.cardinality)).ok_or_else(|| damaged(&url))
}
