//! What is done to a statement's tokens before they are parsed.

use sqlparser::tokenizer::{Span, Token};

/// The name of the table hint in which `BUCKET(…)` reaches the binder.
pub const BUCKET_HINT: &str = "bucket";

/// Starts the string by which `VERSION AS OF 'tag'` reaches the binder, as `TIMESTAMP AS OF`.
pub const TAG_MARK: char = '\u{1}';

/// The numbers of a `BUCKET(…)` clause, and where it stood.
pub(super) type BucketClause = (Span, Vec<Token>);

pub(super) fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}
