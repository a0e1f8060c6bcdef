//! Divides CSV text into records and fields.

use memchr::{memchr, memchr2, memrchr2};

use crate::values::{Cell, Form};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    /// None in a file of one column.
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    /// What comes before a quote within quotes. Usually that is another.
    pub escape: u8,
    /// Whether spaces after a separator belong to it.
    pub is_padded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    Unclosed,
    TextAfterQuote,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Unclosed => {
                "a quote is never closed; if quotes are ordinary characters here, state quote as ''"
            }
            Self::TextAfterQuote => {
                "text follows a closing quote; the options quote and escape say how the file quotes"
            }
        })
    }
}

/// The bytes before a separator or a line end. It looks at eight at once, as most fields are short.
#[inline(always)]
fn field_length(bytes: &[u8], separator: u8) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let (words, rest) = bytes.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        // The lowest bit that is set marks the first equal byte.
        let marks = |byte: u8| {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences & (ONES << 7)
        };
        if let marks @ 1.. = marks(separator) | marks(b'\n') | marks(b'\r') {
            return 8 * number + marks.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len()
        + rest.iter().position(|byte| [separator, b'\n', b'\r'].contains(byte)).unwrap_or(rest.len())
}

impl Dialect {
    /// The place of the quote that closes a field whose text starts at `at`, and whether it has escapes.
    #[inline]
    fn closing(&self, bytes: &[u8], mut at: usize, quote: u8) -> Option<(usize, bool)> {
        let mut has_escapes = false;
        loop {
            at += memchr2(quote, self.escape, bytes.get(at..)?)?;
            match bytes.get(at + 1) {
                Some(&next) if bytes[at] == self.escape && (next == quote || next == self.escape) => {
                    (at, has_escapes) = (at + 2, true)
                }
                _ if bytes[at] == quote => return Some((at, has_escapes)),
                _ => at += 1,
            }
        }
    }

    /// Puts the fields of the record at `at` into `cells`, and returns where the next starts.
    #[inline]
    pub(super) fn split<'a>(
        &self,
        text: &'a str,
        mut at: usize,
        cells: &mut Vec<Cell<'a>>,
    ) -> (usize, Option<Flaw>) {
        let (bytes, separator, mut flaw) = (text.as_bytes(), self.separator.unwrap_or(b'\n'), None);
        let field_end = |at: usize| at + field_length(&bytes[at..], separator);
        cells.clear();
        loop {
            while self.is_padded && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
            let end = match self.quote.filter(|quote| bytes.get(at) == Some(quote)) {
                Some(quote) => {
                    let Some((close, has_escapes)) = self.closing(bytes, at + 1, quote) else {
                        return (bytes.len(), Some(Flaw::Unclosed));
                    };
                    let form = Form::Quoted(has_escapes.then_some((quote, self.escape)));
                    cells.push(Cell { raw: &text[at + 1..close], form });
                    let end = field_end(close + 1);
                    flaw = flaw.or(bytes[close + 1..end]
                        .iter()
                        .any(|byte| *byte != b' ')
                        .then_some(Flaw::TextAfterQuote));
                    end
                }
                None => {
                    let end = field_end(at);
                    cells.push(Cell::plain(&text[at..end]));
                    end
                }
            };
            match bytes[end..] {
                [] => return (end, flaw),
                [b'\r', b'\n', ..] => return (end + 2, flaw),
                [b'\r' | b'\n', ..] => return (end + 1, flaw),
                _ => at = end + 1,
            }
        }
    }

    /// Where the last whole record ends. It goes from quote to quote, and agrees with [`split`](Self::split).
    pub fn cut(&self, text: &str) -> usize {
        // A line feed may follow in the next block.
        let bytes = text.strip_suffix('\r').unwrap_or(text).as_bytes();
        let (mut at, mut end) = (0, 0);
        loop {
            let found = self.quote.and_then(|quote| Some((quote, at + memchr(quote, &bytes[at..])?)));
            let outside = &bytes[at..found.map_or(bytes.len(), |(_, place)| place)];
            end = memrchr2(b'\n', b'\r', outside).map_or(end, |place| at + place + 1);
            let Some((quote, place)) = found else { return end };
            let before = bytes[..place].iter().rfind(|byte| !(self.is_padded && **byte == b' '));
            at = place + 1;
            if before.is_none_or(|byte| Some(*byte) == self.separator || b"\r\n".contains(byte)) {
                let Some((close, _)) = self.closing(bytes, at, quote) else { return end };
                at = close + 1;
            }
        }
    }
}
