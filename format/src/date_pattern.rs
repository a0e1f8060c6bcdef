//! The patterns of `date_format` and `to_char`, in the spellings of other products.

use crate::{Error, Result};

/// Java's and PostgreSQL's fields, longer ones first, with their `strftime` forms.
const FIELDS: [(&str, &str); 22] = [
    ("yyyy", "%Y"),
    ("YYYY", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("MI", "%M"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("DD", "%d"),
    ("d", "%-d"),
    ("HH24", "%H"),
    ("HH", "%H"),
    ("hh", "%I"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSSSSS", "%6f"),
    ("SSS", "%3f"),
    ("SS", "%S"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("a", "%p"),
];

/// A pattern with a `%` is `strftime`'s already, or MySQL's if it has that one's `%i` for minutes.
pub fn to_strftime(pattern: &str) -> Result<String> {
    if pattern.contains('%') {
        return Ok(if pattern.contains("%i") {
            pattern.replace("%M", "%B").replace("%i", "%M").replace("%s", "%S")
        } else {
            pattern.to_owned()
        });
    }
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let quoted = rest.strip_prefix('\'').and_then(|after| after.split_once('\''));
        let field = FIELDS.iter().find_map(|(field, form)| Some((*form, rest.strip_prefix(field)?)));
        let plain = (!first.is_ascii_alphabetic()).then(|| rest.split_at(first.len_utf8()));
        let unknown = || Error::unsupported(format!("the field {first} of the date pattern '{pattern}'"));
        let text;
        (text, rest) = quoted.or(field).or(plain).ok_or_else(unknown)?;
        translated.push_str(text);
    }
    Ok(translated)
}
