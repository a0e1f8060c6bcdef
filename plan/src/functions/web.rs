//! The parts of URLs, and their escapes.

use std::sync::LazyLock;

use lakebed_format::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use super::Entry;
use super::rowwise::rowwise;
use crate::types::TEXT;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) const FUNCTIONS: &[Entry] = &[
    (&["parse_url"], |_, name, arguments| {
        let whole = rowwise(name, arguments, &[TEXT, TEXT], |row| {
            Ok(part_of(row.text(0), row.text(1))?.map(str::to_owned))
        });
        Ok(whole.or_else(|| {
            rowwise(name, arguments, &[TEXT, TEXT, TEXT], |row| {
                let query =
                    part_of(row.text(0), row.text(1))?.filter(|_| row.text(1).eq_ignore_ascii_case("query"));
                let mut pairs = query
                    .into_iter()
                    .flat_map(|query| query.split('&'))
                    .filter_map(|pair| pair.split_once('='));
                Ok(pairs.find(|(key, _)| *key == row.text(2)).map(|(_, value)| value.to_owned()))
            })
        }))
    }),
    (&["url_encode"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| {
            Ok(Some(utf8_percent_encode(row.text(0), RESERVED).to_string()))
        }))
    }),
    (&["url_decode"], |_, name, arguments| {
        Ok(rowwise(name, arguments, &[TEXT], |row| {
            let refusal = |_| Error::invalid(format!("the escapes of '{}' are not UTF-8", row.text(0)));
            Ok(Some(percent_decode_str(row.text(0)).decode_utf8().map_err(refusal)?.into_owned()))
        }))
    }),
];

/// One part of `url` as it is written. A library for URLs would add slashes and escapes.
fn part_of<'a>(url: &'a str, part: &str) -> Result<Option<&'a str>> {
    static PARTS: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?s)^(?:(?<protocol>[^:/?#]+):)?",
            r"(?://(?<authority>(?:(?<userinfo>[^/?#]*)@)?(?<host>\[[^\]]*\]|[^:/?#]*)(?::(?<port>[^/?#]*))?))?",
            r"(?<file>(?<path>[^?#]*)(?:\?(?<query>[^#]*))?)(?:#(?<ref>.*))?$",
        ))
    });
    let parts = PARTS.as_ref().map_err(Error::internal)?;
    let name = part.to_lowercase();
    if !parts.capture_names().flatten().any(|known| known == name) {
        let known = Vec::from_iter(parts.capture_names().flatten()).join(", ").to_uppercase();
        return Err(Error::invalid(format!("a URL has no part '{part}'; it has {known}")));
    }
    Ok(parts.captures(url).and_then(|found| found.name(&name)).map(|found| found.as_str()))
}
