//! The text of a file: decompressed, decoded, and cut into chunks of whole records.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use lakebed_format::store::Source;
use lakebed_format::{Error, Result};

use crate::options::Compression;

/// The longest line or record, and so the longest field. A quote that is never closed must not swallow all memory.
const MAX_RECORD_BYTES: usize = 64 << 20;
const FIRST_BLOCK_BYTES: u64 = 256 << 10;
const MAX_BLOCK_BYTES: u64 = 4 << 20;
/// Stands for bytes that are no character. It is none itself.
pub(super) const DAMAGE: char = '\u{ffff}';

/// Reads a source from its start, in growing blocks.
pub struct Blocks {
    source: Arc<dyn Source>,
    next: u64,
    block: Bytes,
}

impl Blocks {
    /// Reads `source` from its start.
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, next: 0, block: Bytes::new() }
    }
}

impl BufRead for Blocks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let end =
            self.source.size_bytes().min(self.next + self.next.clamp(FIRST_BLOCK_BYTES, MAX_BLOCK_BYTES));
        if self.block.is_empty() && self.next < end {
            (self.block, self.next) = (self.source.read(self.next..end).map_err(io::Error::other)?, end);
        }
        Ok(&self.block)
    }

    fn consume(&mut self, amount: usize) {
        self.block.advance(amount);
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&length| self.consume(length))
    }
}

/// An error of the store, or else of a decompressor.
pub fn read_error(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::invalid(format!("it is truncated or damaged: {cause}")))
}

/// The bytes of a text file, which may be compressed in the `stated` way or in the one that its start shows.
pub fn decompressed(source: Arc<dyn Source>, stated: Option<Compression>) -> Result<Box<dyn Read + Send>> {
    let mut blocks = Blocks::new(source);
    let found = match blocks.fill_buf().map_err(read_error)? {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
        [b'P', b'K', 3, 4, ..] => {
            return Err(Error::unsupported(
                "a ZIP archive or an Excel workbook as text (read_xlsx reads workbooks)",
            ));
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => return Err(Error::unsupported("an Excel workbook")),
        [b'B', b'Z', b'h', _, 0x31, 0x41, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            return Err(Error::unsupported("compression by bzip2 or xz (gzip and zstd are)"));
        }
        [b'P', b'A', b'R', b'1', 0..0x20, ..] => return Err(Error::invalid("it is a Parquet file")),
        _ => Compression::None,
    };
    Ok(match stated.unwrap_or(found) {
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(blocks)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(blocks).map_err(read_error)?),
        Compression::None => Box::new(blocks),
    })
}

enum Decoding {
    /// Nothing is read yet.
    Unread(Option<&'static Encoding>),
    /// All was ASCII so far.
    Open,
    Utf8,
    /// With whether it is a guess.
    Other(Box<Decoder>, bool),
}

/// Whole records.
pub(super) struct Chunk {
    pub text: String,
    pub first_line: u64,
    pub lines: usize,
    /// Whether it may have [`DAMAGE`].
    pub is_damaged: bool,
    pub is_last: bool,
}

pub(super) struct Text {
    name: String,
    input: Box<dyn Read + Send>,
    decoding: Decoding,
    /// Read and not yet decoded.
    bytes: Vec<u8>,
    /// Decoded and not yet taken, from `line` on.
    text: String,
    line: u64,
    is_damaged: bool,
    is_read: bool,
}

pub(super) fn count_lines(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// The characters beyond ASCII that `bytes` have as UTF-8, and the sequences that are none.
fn utf8_census(bytes: &[u8]) -> (usize, usize) {
    bytes.utf8_chunks().fold((0, 0), |(valid, invalid), chunk| {
        let wide = chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        (valid + wide, invalid + usize::from(!chunk.invalid().is_empty()))
    })
}

impl Text {
    pub fn open(
        name: &str,
        source: Arc<dyn Source>,
        compression: Option<Compression>,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            input: decompressed(source, compression).map_err(|error| error.within(name))?,
            decoding: Decoding::Unread(encoding),
            bytes: Vec::new(),
            text: String::new(),
            line: 1,
            is_damaged: false,
            is_read: false,
        })
    }

    /// At least so many of the next bytes, and whether those are all.
    pub fn peek(&mut self, length: usize) -> Result<(&str, bool)> {
        while self.text.len() < length && !self.is_read {
            let wanted = (length - self.text.len()).max(4096);
            self.bytes.reserve(wanted);
            let read =
                self.input.by_ref().take(wanted as u64).read_to_end(&mut self.bytes).map_err(read_error);
            self.is_read = read.map_err(|error| error.within(&self.name))? < wanted;
            self.decode().map_err(|error| error.within(&self.name))?;
        }
        Ok((&self.text, self.is_read))
    }

    /// About `length` bytes, up to where `cut` says that the last whole record of a text ends.
    pub fn chunk(&mut self, mut length: usize, cut: impl Fn(&str) -> usize) -> Result<Option<Chunk>> {
        loop {
            let (text, is_all) = self.peek(length)?;
            match if is_all { text.len() } else { cut(text) } {
                0 if is_all => return Ok(None),
                end @ 1.. => return Ok(Some(self.take(end))),
                _ if text.len() > MAX_RECORD_BYTES => {
                    return Err(Error::invalid(format!(
                        "{}, line {}: the record is longer than the limit of 64 MB; is a quote or a bracket left open?",
                        self.name, self.line
                    )));
                }
                _ => length = (2 * text.len()).min(MAX_RECORD_BYTES + 1),
            }
        }
    }

    /// Takes bytes that were [seen](Self::peek).
    pub fn take(&mut self, length: usize) -> Chunk {
        let rest = self.text.split_off(length);
        let (text, first_line) = (std::mem::replace(&mut self.text, rest), self.line);
        self.line += count_lines(&text);
        Chunk {
            text,
            first_line,
            lines: (self.line - first_line) as usize,
            is_damaged: self.is_damaged,
            is_last: self.is_read && self.text.is_empty(),
        }
    }

    fn start(&mut self, stated: Option<&'static Encoding>) -> Result<Decoding> {
        let head = &self.bytes[..self.bytes.len().min(4096)];
        let zeros = [0, 1].map(|side| head.iter().skip(side).step_by(2).filter(|byte| **byte == 0).count());
        let controls = head.iter().filter(|byte| matches!(byte, 4..9 | 14..26)).count();
        let encoding = match (Encoding::for_bom(head), stated) {
            _ if head.starts_with(&[0xff, 0xfe, 0, 0]) || head.starts_with(&[0, 0, 0xfe, 0xff]) => {
                return Err(Error::unsupported("the encoding UTF-32"));
            }
            (Some((encoding, length)), _) => {
                self.bytes.drain(..length);
                encoding
            }
            (None, Some(stated)) => stated,
            _ if zeros[1] > head.len() / 8 + 8 * zeros[0] => UTF_16LE,
            _ if zeros[0] > head.len() / 8 + 8 * zeros[1] => UTF_16BE,
            _ if controls > 2 + head.len() / 50 => return Err(Error::invalid("it is no text file")),
            _ => return Ok(Decoding::Open),
        };
        Ok(if encoding == UTF_8 {
            Decoding::Utf8
        } else {
            Decoding::Other(Box::new(encoding.new_decoder_without_bom_handling()), false)
        })
    }

    fn decode(&mut self) -> Result<()> {
        if let Decoding::Unread(stated) = self.decoding {
            self.decoding = self.start(stated)?;
        }
        // The last character may be only half there.
        let held =
            self.bytes.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80).filter(|_| !self.is_read);
        let held =
            held.map_or(0, |after| after + usize::from(!self.bytes[self.bytes.len() - 1 - after].is_ascii()));
        let bytes = &self.bytes[..self.bytes.len() - held];
        let valid = simdutf8::basic::from_utf8(bytes);
        if matches!(self.decoding, Decoding::Open) && !bytes.is_ascii() {
            self.decoding = if valid.is_ok() {
                Decoding::Utf8
            } else {
                legacy_or_damaged(&self.name, bytes, self.is_read)
            };
        }
        match (&mut self.decoding, valid) {
            (Decoding::Other(decoder, true), Ok(text))
                if text.chars().filter(|character| !character.is_ascii()).nth(3).is_some() =>
            {
                return Err(Error::invalid(format!(
                    "it mixes {} with UTF-8; save it in one, or state its encoding",
                    decoder.encoding().name()
                )));
            }
            (Decoding::Other(decoder, _), _) => {
                let mut rest = bytes;
                loop {
                    self.text.reserve(3 * rest.len() + 16);
                    let (outcome, length) =
                        decoder.decode_to_string_without_replacement(rest, &mut self.text, self.is_read);
                    rest = &rest[length..];
                    match outcome {
                        DecoderResult::InputEmpty => break,
                        DecoderResult::OutputFull => {}
                        DecoderResult::Malformed(..) => {
                            self.is_damaged = true;
                            self.text.push(DAMAGE);
                        }
                    }
                }
            }
            (_, Ok(text)) => self.text.push_str(text),
            (_, Err(_)) => {
                self.is_damaged = true;
                for chunk in bytes.utf8_chunks() {
                    self.text.push_str(chunk.valid());
                    self.text.extend((!chunk.invalid().is_empty()).then_some(DAMAGE));
                }
            }
        }
        self.bytes.drain(..self.bytes.len() - held);
        Ok(())
    }
}

/// The decoding of bytes that are not UTF-8. A few bad bytes among good characters are damage.
fn legacy_or_damaged(name: &str, bytes: &[u8], is_all: bool) -> Decoding {
    let (valid, invalid) = utf8_census(bytes);
    if valid >= invalid {
        return Decoding::Utf8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, is_all);
    // One or two accents or currency signs fit many alphabets. Naming a Western country settles the tie.
    let signs: BTreeSet<&u8> = bytes.iter().filter(|byte| !byte.is_ascii()).collect();
    let encoding = detector.guess((signs.len() < 3).then_some(b"fr"), Utf8Detection::Deny);
    if encoding != WINDOWS_1252 {
        tracing::warn!("{name} is read as {}; the option encoding states another", encoding.name());
    }
    Decoding::Other(Box::new(encoding.new_decoder_without_bom_handling()), true)
}
