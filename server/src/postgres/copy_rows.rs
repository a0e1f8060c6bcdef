//! The rows of COPY in its three formats, in and out.

use bytes::{Buf, BufMut, BytesMut};
use lakebed_format::{Error, Result};
use lakebed_syntax::postgres::{CopyFormat, CopyOptions};

use super::decode::next_value;

/// What the binary format starts with: its signature, no flags and no extension.
pub(super) const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const SIGNATURE_BYTES: usize = 11;
const MAX_ROW_BYTES: usize = 64 << 20;
/// The letters that stand for control characters after a backslash, in the text format.
const ESCAPES: [(u8, u8); 6] =
    [(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'v', 11)];

/// The values of one row, each none for NULL.
pub(crate) type Row = Vec<Option<Vec<u8>>>;

/// Cuts what a client sends into rows, wherever its messages end.
pub(crate) struct RowReader {
    options: CopyOptions,
    input: BytesMut,
    /// How much of the input is known to have no end of a line, and whether that ends within quotes.
    scanned: usize,
    is_in_quotes: bool,
    /// Whether the last line has ended with a carriage return, which a line feed may follow.
    follows_return: bool,
    /// Whether a line has ended with a line feed, and whether one has with a carriage return alone.
    has_endings: [bool; 2],
    has_begun: bool,
    has_ended: bool,
}

fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let mut value = Vec::with_capacity(text.len());
    // It takes up to so many digits, and gives the byte that they stand for.
    let number = |text: &mut &[u8], radix: u32, most: usize| {
        let digits =
            Vec::from_iter(text.iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix)));
        text.advance(digits.len());
        digits.into_iter().fold(0, |number, digit| number * radix + digit) as u8
    };
    while let Some(&byte) = text.split_off_first() {
        value.push(match text {
            _ if byte != b'\\' => byte,
            [b'0'..=b'7', ..] => number(&mut text, 8, 3),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                text.advance(1);
                number(&mut text, 16, 2)
            }
            [] => byte,
            _ => {
                let letter = text.get_u8();
                ESCAPES.into_iter().find(|(own, _)| *own == letter).map_or(letter, |(_, control)| control)
            }
        });
    }
    value
}

impl RowReader {
    pub fn new(options: CopyOptions) -> Self {
        let input = BytesMut::new();
        Self {
            options,
            input,
            scanned: 0,
            is_in_quotes: false,
            follows_return: false,
            has_endings: [false; 2],
            has_begun: false,
            has_ended: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.input.len() > MAX_ROW_BYTES {
            return Err(Error::invalid(format!(
                "a row may have {MAX_ROW_BYTES} bytes; is a quote left open?"
            )));
        }
        self.input.extend_from_slice(bytes);
        Ok(())
    }

    /// The next row, if all of it has come. With `is_last`, nothing more will.
    pub fn next(&mut self, is_last: bool) -> Result<Option<Row>> {
        if self.options.format == CopyFormat::Binary {
            return self.binary_row(is_last);
        }
        while let Some(line) = self.line(is_last)? {
            let is_first = !std::mem::replace(&mut self.has_begun, true);
            let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(&line);
            match line {
                [] if self.has_ended => {}
                _ if self.has_ended => {
                    return Err(Error::invalid(
                        "rows follow the mark \\. for their end; put such a value in quotes",
                    ));
                }
                b"\\." => self.has_ended = true,
                _ if is_first && self.options.has_header => {}
                _ if self.options.format == CopyFormat::Csv => return Ok(Some(self.csv_row(line))),
                _ => return Ok(Some(self.text_row(line))),
            }
        }
        Ok(None)
    }

    fn line(&mut self, is_last: bool) -> Result<Option<BytesMut>> {
        let CopyOptions { quote, escape, format, .. } = self.options;
        if !self.input.is_empty() && std::mem::take(&mut self.follows_return) {
            let is_alone = self.input[0] != b'\n';
            self.input.advance(usize::from(!is_alone));
            self.has_endings[usize::from(is_alone)] = true;
        }
        if self.has_endings == [true; 2] {
            return Err(Error::invalid(
                "a carriage return stands within a line; write it as \\r, or in CSV put its value in quotes",
            ));
        }
        while let Some(&byte) = self.input.get(self.scanned) {
            let is_escape = if format == CopyFormat::Csv {
                self.is_in_quotes && byte == escape && escape != quote
            } else {
                byte == b'\\'
            };
            match self.input.get(self.scanned + 1) {
                None if is_escape && !is_last => return Ok(None),
                Some(next) if is_escape && (format == CopyFormat::Text || [quote, escape].contains(next)) => {
                    self.scanned += 1
                }
                _ if format == CopyFormat::Csv && byte == quote => self.is_in_quotes ^= true,
                _ if !self.is_in_quotes && b"\r\n".contains(&byte) => {
                    let line = self.input.split_to(std::mem::take(&mut self.scanned));
                    self.follows_return = self.input.get_u8() == b'\r';
                    self.has_endings[0] |= !self.follows_return;
                    return Ok(Some(line));
                }
                _ => {}
            }
            self.scanned += 1;
        }
        if is_last && self.is_in_quotes {
            return Err(Error::invalid("a quote is left open"));
        }
        Ok((is_last && !self.input.is_empty())
            .then(|| self.input.split_to(std::mem::take(&mut self.scanned))))
    }

    fn text_row(&self, line: &[u8]) -> Row {
        let mut is_escaped = false;
        let is_delimiter = |byte: &u8| {
            let follows_backslash = std::mem::take(&mut is_escaped);
            is_escaped = !follows_backslash && *byte == b'\\';
            !follows_backslash && *byte == self.options.delimiter
        };
        line.split(is_delimiter)
            .map(|raw| (raw != self.options.null.as_bytes()).then(|| unescaped(raw)))
            .collect()
    }

    /// A value in quotes is never NULL.
    fn csv_row(&self, mut line: &[u8]) -> Row {
        let CopyOptions { quote, escape, delimiter, ref null, .. } = self.options;
        let (mut row, mut value, mut is_in_quotes, mut has_quotes) = (Row::new(), Vec::new(), false, false);
        loop {
            match (line.split_off_first().copied(), line.first()) {
                (Some(byte), Some(next))
                    if is_in_quotes && byte == escape && [quote, escape].contains(next) =>
                {
                    value.push(line.get_u8())
                }
                (Some(byte), _) if byte == quote => (is_in_quotes, has_quotes) = (!is_in_quotes, true),
                (Some(byte), _) if is_in_quotes || byte != delimiter => value.push(byte),
                (end, _) => {
                    let is_quoted = std::mem::take(&mut has_quotes);
                    row.push(
                        Some(std::mem::take(&mut value))
                            .filter(|value| is_quoted || value != null.as_bytes()),
                    );
                    if end.is_none() {
                        return row;
                    }
                }
            }
        }
    }

    fn binary_row(&mut self, is_last: bool) -> Result<Option<Row>> {
        if !self.has_begun && self.input.len() >= BINARY_HEADER.len() {
            if self.input.split_to(BINARY_HEADER.len()) != BINARY_HEADER {
                return Err(Error::invalid("the rows do not start as the binary format of COPY does"));
            }
            self.has_begun = true;
        }
        let mut rest = &self.input[..];
        let values = match rest.try_get_i16().ok().filter(|_| self.has_begun && !self.has_ended) {
            Some(-1) => {
                self.has_ended = true;
                self.input.advance(2);
                None
            }
            Some(count) => (0..count)
                .map(|_| next_value(&mut rest))
                .collect::<Option<Vec<_>>>()
                .map(|values| (values, rest.len())),
            None => None,
        };
        let Some((values, left)) = values else {
            return match is_last && !self.input.is_empty() {
                true if self.input.len() >= SIGNATURE_BYTES || self.has_begun => {
                    Err(Error::invalid("the rows end in the middle of one"))
                }
                true => Err(Error::invalid("the rows do not start as the binary format of COPY does")),
                false => Ok(None),
            };
        };
        let row = values.into_iter().map(|value| value.map(<[u8]>::to_vec)).collect();
        self.input.advance(self.input.len() - left);
        Ok(Some(row))
    }
}

/// Writes one value that is not NULL, in the text format or as CSV.
pub(super) fn put_field(output: &mut BytesMut, value: &[u8], options: &CopyOptions) {
    let CopyOptions { quote, escape, delimiter, .. } = *options;
    if options.format == CopyFormat::Text {
        for &byte in value {
            match ESCAPES.into_iter().find(|(_, control)| *control == byte) {
                Some((letter, _)) => output.put_slice(&[b'\\', letter]),
                None if byte == b'\\' || byte == delimiter => output.put_slice(&[b'\\', byte]),
                None => output.put_u8(byte),
            }
        }
    } else if options.forces_quotes
        || value == options.null.as_bytes()
        || value == b"\\."
        || value.starts_with("\u{feff}".as_bytes())
        || value.iter().any(|byte| [quote, delimiter, b'\r', b'\n'].contains(byte))
    {
        let escaped = value
            .iter()
            .flat_map(|byte| [quote, escape].contains(byte).then_some(escape).into_iter().chain([*byte]));
        output.extend([quote].into_iter().chain(escaped).chain([quote]));
    } else {
        output.put_slice(value);
    }
}
