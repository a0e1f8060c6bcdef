//! Reads the fields of a message from PostgreSQL.

use lakebed_format::{Error, ErrorKind, Result};

/// The part of a message that is still to be read.
pub(crate) struct Fields<'a>(pub &'a [u8]);

pub(super) fn malformed() -> Error {
    Error::new(ErrorKind::Storage, "PostgreSQL sent a malformed message")
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn i16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Bytes after their length, or none for NULL.
    #[inline]
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        let Ok(length) = usize::try_from(i32::from_be_bytes(self.array()?)) else { return Ok(None) };
        self.0.split_off(..length).map(Some).ok_or_else(malformed)
    }

    /// Text up to a zero byte.
    pub fn text(&mut self) -> Result<String> {
        let end = self.0.iter().position(|byte| *byte == 0).ok_or_else(malformed)?;
        let text = String::from_utf8_lossy(&self.0[..end]).into_owned();
        self.0 = &self.0[end + 1..];
        Ok(text)
    }
}

/// The error that an `ErrorResponse` tells of. Its kind says whether trying again may help.
pub(super) fn server_error(body: &[u8]) -> Error {
    let (mut fields, mut state, mut parts) = (Fields(body), String::new(), Vec::new());
    while let (Ok(code), Ok(text)) = (fields.byte(), fields.text()) {
        match code {
            b'C' => state = text,
            b'M' | b'D' | b'H' => parts.push(text),
            _ => {}
        }
    }
    let kind = match (state.get(..2).unwrap_or_default(), state.as_str()) {
        ("40", _) | (_, "55006" | "55P03") => ErrorKind::Conflict,
        ("08" | "53" | "57" | "58" | "XX", _) => ErrorKind::Storage,
        (_, "42P01" | "3F000") => ErrorKind::NotFound,
        _ => ErrorKind::Invalid,
    };
    Error::new(kind, format!("PostgreSQL says: {}", parts.join("; ")))
}
