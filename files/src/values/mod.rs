//! From the text of CSV fields and JSON values to typed columns. A value is read exactly, or reported.

mod column;
mod guess;
pub mod json;
mod locate;
mod moment;
mod number;
mod spelling;

use std::borrow::Cow;

pub use column::{Bytes, Rules};
pub use guess::Guess;
pub use locate::{PathStep, Paths};
pub use spelling::{Evidence, Spelling};

/// One value as a file has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell<'a> {
    /// Its text in the file.
    pub raw: &'a str,
    /// How that text is to be read.
    pub form: Form,
}

/// How the text of a cell is to be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// The record lacks the column.
    Absent,
    /// It is NULL.
    Null,
    /// A CSV field without quotes.
    Plain,
    /// What is within the quotes of a CSV field, and the character that escapes, if it occurs.
    Quoted(Option<(u8, u8)>),
    /// A JSON string, with its quotes.
    String,
    /// Any other JSON.
    Json,
}

impl<'a> Cell<'a> {
    /// A cell that its record lacks.
    pub const ABSENT: Self = Self { raw: "", form: Form::Absent };
    /// A cell that is NULL.
    pub const NULL: Self = Self { raw: "", form: Form::Null };

    /// A cell whose text has no quotes and no escapes.
    pub fn plain(raw: &'a str) -> Self {
        Self { raw, form: Form::Plain }
    }

    /// `raw` is one valid JSON value.
    pub fn json(raw: &'a str) -> Self {
        match raw {
            "null" => Self::NULL,
            _ => Self { raw, form: if raw.starts_with('"') { Form::String } else { Form::Json } },
        }
    }

    /// Whether it has no value.
    pub fn is_null(self) -> bool {
        matches!(self.form, Form::Absent | Form::Null)
    }

    /// Its text, with quotes and escapes resolved.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self.form {
            Form::Quoted(Some((quote, escape))) => unescaped(self.raw, quote.into(), escape.into()).into(),
            Form::String => {
                let inner = &self.raw[1..self.raw.len() - 1];
                if inner.contains('\\') { json::string(self.raw).into() } else { inner.into() }
            }
            _ => self.raw.into(),
        }
    }

    /// The text as a message shows it.
    pub fn shown(self) -> String {
        const CHARACTERS: usize = 80;
        let text = self.text();
        let end = text.char_indices().nth(CHARACTERS).map_or(text.len(), |(end, _)| end);
        format!("'{}{}'", &text[..end], if end < text.len() { "…" } else { "" })
    }
}

fn unescaped(raw: &str, quote: char, escape: char) -> String {
    let (mut text, mut characters) = (String::with_capacity(raw.len()), raw.chars().peekable());
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|&next| character == escape && (next == quote || next == escape));
        text.push(escaped.unwrap_or(character));
    }
    text
}

/// `text` without the spaces around it, unless it means no value in a column that is not text.
#[inline]
pub(super) fn trimmed(text: &str) -> Option<&str> {
    let is_tight = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    let is_tight = is_tight(text.as_bytes().first()) && is_tight(text.as_bytes().last());
    Some(if is_tight { text } else { text.trim() }).filter(|text| !is_missing(text))
}

/// Whether `text` is what databases, R, pandas, Excel or people write for a missing value.
#[inline]
fn is_missing(text: &str) -> bool {
    const MARKERS: [&str; 9] = ["NULL", "NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "None", "NaT"];
    match text.as_bytes().first() {
        None => true,
        Some(b'N' | b'n' | b'#' | b'<') => MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text)),
        Some(_) => false,
    }
}
