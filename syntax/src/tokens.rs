//! A statement's tokens, and the marks by which clauses that `sqlparser` lacks reach the binder.

use lakebed_format::Result;
use sqlparser::ast::Ident;
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use crate::error::IntoOurs;

/// The name of the table hint in which `BUCKET(…)` reaches the binder.
pub const BUCKET_HINT: &str = "bucket";

/// Starts the string by which `VERSION AS OF 'tag'` reaches the binder, as `TIMESTAMP AS OF`.
pub const TAG_MARK: char = '\u{1}';

/// Starts the string by which `AT BRANCH name` reaches the binder in the same way.
pub const BRANCH_MARK: char = '\u{2}';

/// The table function as which SHOW, DESCRIBE or SUMMARIZE in FROM reaches the binder, with its text.
pub const STATEMENT_FUNCTION: &str = "\u{1}statement";

/// No statement can quote a name with this, so such a name stands for a clause.
const MARK_QUOTE: char = '[';

/// The numbers of a `BUCKET(…)` clause, and where it stood.
pub(super) type BucketClause = (Span, Vec<Token>);

/// The words of the clause that `name` stands for, such as `EXCLUDE TIES`, if it stands for one.
pub fn marked_clause(name: &Ident) -> Option<&str> {
    (name.quote_style == Some(MARK_QUOTE)).then_some(&name.value)
}

pub(super) fn clause_mark(words: &str) -> Token {
    Token::make_word(words, Some(MARK_QUOTE))
}

pub(super) fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// Whether `tokens` start with the words of `phrase`.
pub(super) fn starts_with(tokens: &[TokenWithSpan], phrase: &str) -> bool {
    let mut tokens = tokens.iter();
    phrase.split(' ').all(|word| tokens.next().is_some_and(|token| is_word(&token.token, word)))
}

/// Each of `tokens` that is outside their brackets, with its position, up to the end of the statement or of the
/// bracket that they are in.
pub(super) fn outer_tokens(tokens: &[TokenWithSpan]) -> impl Iterator<Item = (usize, &Token)> {
    let mut depth = 0usize;
    let with_depths = tokens.iter().enumerate().map_while(move |(at, token)| {
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.checked_sub(1)?,
            Token::SemiColon => return None,
            _ => {}
        }
        Some((at, &token.token, depth))
    });
    with_depths.filter(|(.., depth)| *depth == 0).map(|(at, token, _)| (at, token))
}

/// The number of `tokens` before the end of the statement or of the bracket that they are in.
pub(super) fn enclosed_length(tokens: &[TokenWithSpan]) -> usize {
    outer_tokens(tokens).last().map_or(0, |(at, _)| at + 1)
}

/// Whether the `?` at `at` is PostgreSQL's test for a key of JSON. A string never follows a parameter.
pub(super) fn is_key_operator(tokens: &[TokenWithSpan], at: usize) -> bool {
    matches!(tokens.get(at + 1).map(|next| &next.token), Some(Token::SingleQuotedString(_)))
}

/// Whether the colon at `at` starts a path into the JSON before it, as in `payload:user.name`.
pub(super) fn is_path_colon(tokens: &[TokenWithSpan], at: usize) -> bool {
    at > 0
        && tokens[at - 1].span.end == tokens[at].span.start
        && matches!(tokens[at - 1].token, Token::Word(_) | Token::RParen | Token::RBracket)
}

/// The tokens of `sql`, without white space and comments.
pub(super) fn scan_as(dialect: &dyn Dialect, sql: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(dialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(Into::<sqlparser::parser::ParserError>::into).ours()?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// Finds the byte offsets of places in a text, which must be asked for in ascending order.
pub(super) struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    place: Location,
}

impl<'a> Offsets<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, place: Location::new(1, 1) }
    }

    pub fn of(&mut self, wanted: Location) -> usize {
        while self.place < wanted
            && let Some(character) = self.text[self.offset..].chars().next()
        {
            self.offset += character.len_utf8();
            let Location { line, column } = self.place;
            self.place =
                if character == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        self.offset
    }
}
