//! Reads the records of a CSV file. Unlike a CSV library it tells an empty field, which is NULL,
//! from `""`, which is the empty string.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use lakebed_format::{Error, Result};

/// A quote that is never closed must not swallow all memory.
const MAX_RECORD_BYTES: usize = 256 << 20;

pub(super) struct Records {
    path: PathBuf,
    reader: BufReader<File>,
    separator: u8,
    lines_read: u64,
    raw: Vec<u8>,
    /// The line on which the current record starts.
    pub line: u64,
    /// The current record without its quotes, and its fields in there.
    text: String,
    fields: Vec<Option<Range<usize>>>,
}

impl Records {
    pub fn open(path: &Path, separator: u8) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io("read", path.display(), &cause))?;
        let reader = BufReader::with_capacity(1 << 16, file);
        Ok(Self {
            path: path.to_owned(),
            reader,
            separator,
            lines_read: 0,
            raw: Vec::new(),
            line: 0,
            text: String::new(),
            fields: Vec::new(),
        })
    }

    pub fn fields(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
        self.fields.iter().map(|range| range.clone().map(|range| &self.text[range]))
    }

    pub fn is_blank(&self) -> bool {
        self.fields == [None]
    }

    pub fn error(&self, line: u64, what: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {line}: {what}", self.path.display()))
    }

    /// Adds a line to `raw`. Returns false at the end of the file.
    fn read_line(&mut self) -> Result<bool> {
        let room = (MAX_RECORD_BYTES + 1).saturating_sub(self.raw.len()) as u64;
        let length = std::io::Read::take(&mut self.reader, room)
            .read_until(b'\n', &mut self.raw)
            .map_err(|cause| Error::io("read", self.path.display(), &cause))?;
        self.lines_read += 1;
        if self.raw.len() > MAX_RECORD_BYTES {
            Err(self.error(self.line, "the record is longer than 256 MB; is a quote left open?"))
        } else {
            Ok(length > 0)
        }
    }

    /// Moves to the next record. Returns false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        self.raw.clear();
        self.fields.clear();
        self.line = self.lines_read + 1;
        if !self.read_line()? {
            return Ok(false);
        }
        let mut text = std::mem::take(&mut self.text).into_bytes();
        text.clear();
        let mut at = if self.line == 1 && self.raw.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        loop {
            let (start, is_quoted) = (text.len(), self.raw.get(at) == Some(&b'"'));
            if is_quoted {
                at = self.read_quoted(at + 1, &mut text)?;
            } else {
                let length = self.raw[at..]
                    .iter()
                    .take_while(|&&byte| byte != self.separator && byte != b'\n' && byte != b'\r')
                    .count();
                text.extend_from_slice(&self.raw[at..at + length]);
                at += length;
            }
            self.fields.push((is_quoted || text.len() > start).then_some(start..text.len()));
            // Keeps the halves of a broken character in two fields from passing as one.
            text.push(b',');
            match self.raw[at..] {
                [] | [b'\n'] | [b'\r'] | [b'\r', b'\n'] => break,
                [byte, ..] if byte == self.separator => at += 1,
                [b'\r', ..] => {
                    return Err(self
                        .error(self.line, "a line ends in a lone carriage return, which is not supported"));
                }
                _ => return Err(self.error(self.line, "text follows a closing quote")),
            }
        }
        let text = String::from_utf8(text).ok().filter(|text| self.line > 1 || !text.contains('\0'));
        self.text = text.ok_or_else(|| self.error(self.line, "the file is not UTF-8 text"))?;
        Ok(true)
    }

    /// Copies a quoted field from `at` on, and returns the place after its closing quote.
    fn read_quoted(&mut self, mut at: usize, text: &mut Vec<u8>) -> Result<usize> {
        loop {
            match self.raw[at..] {
                [b'"', b'"', ..] => {
                    text.push(b'"');
                    at += 2;
                }
                [b'"', ..] => return Ok(at + 1),
                [byte, ..] => {
                    text.push(byte);
                    at += 1;
                }
                [] => {
                    if !self.read_line()? {
                        return Err(self.error(self.line, "a quote is never closed"));
                    }
                }
            }
        }
    }
}
