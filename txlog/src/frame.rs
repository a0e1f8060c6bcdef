//! The frame around every file of the log: a header, a body, an attachment and a CRC-32.

use bytes::Bytes;
use lakebed_format::store::Store;
use lakebed_format::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::anchor::{Anchor, CRC_BYTES};

const MAGIC: &[u8; 4] = b"LKBD";
const FORMAT_VERSION: u16 = 1;
pub(crate) const HEADER_BYTES: usize = 12;
/// A shorter body is read sooner than a decompressor starts.
const MIN_COMPRESSED_BYTES: usize = 16 << 10;
/// A body is at most this many times as long as it is stored, so a small file cannot take much memory.
const MAX_RATIO: usize = 1024;

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(crate) enum Content {
    Record = b'R',
    Checkpoint = b'C',
    Manifest = b'M',
    Segment = b'S',
    Pack = b'P',
    Floor = b'F',
    Offer = b'O',
    Transfer = b'T',
}

pub(crate) fn encode(content: Content, body: &[u8], attachment: &[Bytes]) -> Result<Vec<u8>> {
    let compressed = (body.len() >= MIN_COMPRESSED_BYTES && content != Content::Pack)
        .then(|| zstd::bulk::compress(body, 1).ok())
        .flatten()
        .filter(|stored| body.len() / MAX_RATIO < stored.len());
    let stored = compressed.as_deref().unwrap_or(body);
    let length =
        u32::try_from(stored.len()).map_err(|_| Error::invalid("the transaction is too large; divide it"))?;
    let kinds = [content as u8, compressed.is_some().into()];
    let header = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &kinds, &length.to_le_bytes()].concat();
    let parts = || [&header[..], stored].into_iter().chain(attachment.iter().map(|part| &part[..]));
    let mut frame = Vec::with_capacity(parts().map(<[u8]>::len).sum::<usize>() + CRC_BYTES);
    parts().for_each(|part| frame.extend_from_slice(part));
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    Ok(frame)
}

/// The body and the attachment.
pub(crate) fn decode(content: Content, frame: &Bytes) -> Result<(Bytes, Bytes)> {
    let parts = frame
        .split_last_chunk::<CRC_BYTES>()
        .and_then(|(covered, crc)| Some((covered, covered.first_chunk::<HEADER_BYTES>()?, crc)));
    let Some((covered, header, crc)) = parts.filter(|_| frame.starts_with(MAGIC)) else {
        return Err(Error::corrupt("it is truncated or no Lakebed file"));
    };
    if crc32fast::hash(covered) != u32::from_le_bytes(*crc) {
        return Err(Error::corrupt("checksum mismatch"));
    }
    let [_, _, _, _, low, high, stored_content, codec, length @ ..] = *header;
    let version = u16::from_le_bytes([low, high]);
    if version != FORMAT_VERSION {
        return Err(Error::unsupported(format!("format version {version}, of a newer Lakebed,")));
    }
    let end = HEADER_BYTES + u32::from_le_bytes(length) as usize;
    let body = match codec {
        _ if stored_content != content as u8 || end > covered.len() => {
            Err(Error::corrupt(format!("it is no {content:?} file")))
        }
        0 => Ok(frame.slice(HEADER_BYTES..end)),
        1 => decompress(&frame[HEADER_BYTES..end]),
        _ => Err(Error::unsupported(format!("the codec {codec}"))),
    }?;
    Ok((body, frame.slice(end..covered.len())))
}

fn decompress(stored: &[u8]) -> Result<Bytes> {
    let stated = zstd::zstd_safe::get_frame_content_size(stored).ok().flatten();
    let length = stated
        .filter(|length| length / MAX_RATIO as u64 <= stored.len() as u64)
        .ok_or_else(|| Error::corrupt("its body states no length, or too great a one"))?;
    zstd::bulk::decompress(stored, length as usize)
        .map(Bytes::from)
        .map_err(|cause| Error::corrupt(cause.to_string()))
}

/// Whether a frame that has no attachment is the start of one, as an upload that was cut short leaves it.
pub(crate) fn is_unfinished(frame: &[u8]) -> bool {
    let Some((body, crc)) = frame.get(HEADER_BYTES..).and_then(<[u8]>::split_last_chunk::<CRC_BYTES>) else {
        return true;
    };
    let (kind, stated) = frame[..HEADER_BYTES].split_at(HEADER_BYTES - 4);
    let is_short = stated.try_into().is_ok_and(|stated| body.len() < u32::from_le_bytes(stated) as usize);
    // It is whole if nothing but its length is wrong.
    is_short
        && crc32fast::hash(&[kind, &(body.len() as u32).to_le_bytes(), body].concat()).to_le_bytes() != *crc
}

pub(crate) fn encode_json(content: Content, value: &impl Serialize) -> Result<Vec<u8>> {
    encode(content, to_json(value)?.as_bytes(), &[])
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::invalid(cause.to_string()))
}

pub(crate) fn from_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| Error::corrupt(cause.to_string()))
}

/// Reads the file at `path`, if there is one, and hands its body and attachment to `parse`.
pub(crate) fn read<T>(
    store: &dyn Store,
    path: &str,
    content: Content,
    parse: impl FnOnce(Bytes, Bytes) -> Result<T>,
) -> Result<Option<T>> {
    read_anchored(store, path, content, |body, attachment, _| parse(body, attachment))
}

/// Like [`read`], and hands `parse` the file's anchor too.
pub(crate) fn read_anchored<T>(
    store: &dyn Store,
    path: &str,
    content: Content,
    parse: impl FnOnce(Bytes, Bytes, Anchor) -> Result<T>,
) -> Result<Option<T>> {
    store.read(path)?.map(|frame| decode_anchored(store, path, content, frame, parse)).transpose()
}

/// Hands the parts of `frame`, which was read from `path`, to `parse`.
pub(crate) fn decode_anchored<T>(
    store: &dyn Store,
    path: &str,
    content: Content,
    frame: Bytes,
    parse: impl FnOnce(Bytes, Bytes, Anchor) -> Result<T>,
) -> Result<T> {
    decode(content, &frame)
        .and_then(|(body, attachment)| parse(body, attachment, Anchor::new(path.to_owned(), &frame)))
        .map_err(|error| error.within(format_args!("{}/{path}", store.location())))
}

/// Like [`read`], for a file that the log names.
pub(crate) fn read_named<T>(
    store: &dyn Store,
    path: &str,
    content: Content,
    parse: impl FnOnce(Bytes, Bytes) -> Result<T>,
) -> Result<T> {
    read(store, path, content, parse)?.ok_or_else(|| Error::gone(format_args!("{}/{path}", store.location())))
}
