//! LIKE, for patterns whose only wildcard is `%`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::convert::convert;
use memchr::memmem::Finder;

/// Texts that must occur in order: the first at the start, and the last at the end.
#[derive(Debug)]
pub struct Pattern {
    prefix: Vec<u8>,
    middle: Vec<Finder<'static>>,
    suffix: Vec<u8>,
}

impl Pattern {
    /// From the two or more texts around the wildcards.
    pub(super) fn new(parts: &[&str]) -> Self {
        let (prefix, rest) = parts.split_first().unwrap_or((&"", &[]));
        let (suffix, middle) = rest.split_last().unwrap_or((&"", &[]));
        let middle = middle
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| Finder::new(part).into_owned())
            .collect();
        Self { prefix: prefix.as_bytes().to_vec(), middle, suffix: suffix.as_bytes().to_vec() }
    }

    fn accepts(&self, mut text: &[u8]) -> Option<()> {
        if !self.prefix.is_empty() {
            text = text.strip_prefix(&self.prefix[..])?;
        }
        if !self.suffix.is_empty() {
            text = text.strip_suffix(&self.suffix[..])?;
        }
        self.middle
            .iter()
            .try_fold(text, |text, part| Some(&text[part.find(text)? + part.needle().len()..]))
            .map(drop)
    }

    pub(super) fn matches(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let array = convert(array, &DataType::Utf8View)?;
        let texts = array.as_string_view();
        let bits = BooleanBuffer::collect_bool(texts.len(), |row| {
            self.accepts(texts.value(row).as_bytes()).is_some()
        });
        Ok(Arc::new(BooleanArray::new(bits, texts.nulls().cloned())))
    }
}
