//! Keeps passwords and keys out of messages, logs and the shell's history.

use std::fmt;
use std::sync::LazyLock;

use lakebed_format::Error;
use regex::Regex;

/// A value that `Debug` does not show.
#[derive(Clone, Default, PartialEq)]
pub struct Secret<T>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Whether `sql` may have a password or a key in it.
pub fn may_have_secret(sql: &str) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let gap = r"(?s:\s|--[^\n]*\n|/\*.*\*/)+";
        let statement =
            format!(r"\b(create|alter)({gap}(or|replace|catalog|storage))*{gap}(user|role|connection)\b");
        let of_catalog = format!(
            r"(?s:\b(create|alter)({gap}(external|foreign))?{gap}catalog\b.*(password|token|api_key|jdbc_url))"
        );
        Regex::new(&format!(r"(?i){statement}|{of_catalog}|(secret_key|session_token)\W*=")).ok()
    });
    PATTERN.as_ref().is_none_or(|pattern| pattern.is_match(sql))
}

/// `error` without the token that it quotes, if that may be a secret of `sql`. Its position stays.
pub(crate) fn without_secret(sql: &str, error: Error) -> Error {
    let message = error.to_string();
    match message.split_once(", found ").filter(|_| may_have_secret(sql)) {
        Some((expected, found)) => {
            let position = found.rfind(" at line ").map_or("", |start| &found[start..]);
            Error::new(error.kind(), format!("{expected}{position}"))
        }
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_between_keywords_does_not_hide_a_secret() {
        assert!(may_have_secret("CREATE /* a /* b */ */ USER u PASSWORD 'p'"));
        assert!(may_have_secret("ALTER -- c\n CONNECTION c SET password = 'p'"));
        assert!(!may_have_secret("CREATE -- user\n TABLE t (user STRING)"));
    }
}
