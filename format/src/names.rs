//! Names, whose letter case does not matter.

/// Whether two names are the same, letter case aside.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    // Most names that are compared differ, and numbered ones do so at the end.
    if let (Some(x), Some(y)) = (a.as_bytes().last(), b.as_bytes().last())
        && (x | y).is_ascii()
        && !x.eq_ignore_ascii_case(y)
    {
        false
    } else if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}

/// `name` as SQL needs it: in backticks, unless it is a plain word.
pub fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
