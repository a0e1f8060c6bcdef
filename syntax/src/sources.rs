//! Puts what stands in FROM, and what `sqlparser` does not know, into forms that it does.

use std::borrow::Cow;
use std::sync::LazyLock;

use lakebed_format::{Error, Result};
use regex::Regex;
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::cursor::Cursor;
use crate::files::ends_name;
use crate::tokens::is_word;
use crate::{FileClause, FilePlace, VolumeName};

/// The table function as which a volume reaches the binder, with its clause in JSON.
const VOLUME_FUNCTION: &str = "\u{1}volume";

/// The clause of a volume, if this is the call that stands for one.
pub fn volume_clause(function: &[String], arguments: &[FunctionArg]) -> Option<FileClause> {
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(json)))] = arguments else { return None };
    serde_json::from_str(&json.clone().into_string().filter(|_| function == [VOLUME_FUNCTION])?).ok()
}

/// PUT and GET take `file:///a.csv` without quotes.
pub(super) fn with_quoted_urls(sql: &str) -> Cow<'_, str> {
    static URL: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"((?i:\bPUT|\bTO)\s+|,\s*)(file://[^\s,;']+)").ok());
    static START: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^(\s|--.*\n|/\*(?s:.*?)\*/)*(?i:PUT|GET)\s").ok());
    match sql.contains("file://").then(|| START.as_ref().zip(URL.as_ref())).flatten() {
        Some((start, url)) if start.is_match(sql) => url.replace_all(sql, "$1'$2'"),
        _ => sql.into(),
    }
}

/// Rewrites volumes, and the arguments of `s3`, in which double quotes make strings.
pub(super) fn rewrite(sql: &str, mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let is_at = |tokens: &[TokenWithSpan], at: usize, word: &str| {
        tokens.get(at).is_some_and(|token| is_word(&token.token, word))
    };
    let (mut at, mut has_listing, mut has_select) = (1, false, false);
    while at + 1 < tokens.len() {
        has_select |= is_at(&tokens, at - 1, "select");
        let is_other_from = at > 1 && ["distinct", "delete"].iter().any(|word| is_at(&tokens, at - 2, word));
        let is_table =
            ["from", "join", "using"].iter().any(|word| is_at(&tokens, at - 1, word)) && !is_other_from;
        let may_be_table = is_table || tokens[at - 1].token == Token::Comma;
        if may_be_table
            && ["s3", "hdfs"].iter().any(|name| is_at(&tokens, at, name))
            && tokens[at + 1].token == Token::LParen
        {
            quote_pairs(&mut tokens[at + 2..]);
        }
        let is_in_query =
            has_select || ["merge", "update", "delete"].iter().any(|word| is_at(&tokens, 0, word));
        if may_be_table && is_in_query && (is_at(&tokens, at, "volume") || is_at(&tokens, at + 1, "volume")) {
            let mut cursor = Cursor::over(sql, tokens[at..].to_vec(), Vec::new());
            match cursor.sees_volume().then(|| cursor.volume_source()) {
                // After a comma, `volume v` may be a column with an alias.
                Some(Ok(clause)) if is_table || clause.format.is_some() => {
                    let (span, next) = (tokens[at].span, cursor.parser.peek_token().token);
                    has_listing |= clause.format.is_none();
                    tokens.splice(
                        at..at + cursor.parser.index(),
                        call(&clause, &next)?.into_iter().map(|token| TokenWithSpan::new(token, span)),
                    );
                }
                Some(Err(error)) if is_table => return Err(error),
                _ => {}
            }
        }
        at += 1;
    }
    for at in (0..tokens.len()).filter(|_| has_listing) {
        let like = at + 1 + usize::from(is_at(&tokens, at + 1, "not"));
        if is_at(&tokens, at, "file")
            && (is_at(&tokens, like, "like") || is_at(&tokens, like, "ilike"))
            && let Some(Token::SingleQuotedString(pattern)) =
                tokens.get_mut(like + 1).map(|token| &mut token.token)
        {
            *pattern = pattern.replace('*', "%");
        }
    }
    Ok(tokens)
}

/// Without another alias, a volume goes by its name.
fn call(clause: &FileClause, next: &Token) -> Result<Vec<Token>> {
    let json = serde_json::to_string(clause).map_err(|cause| Error::invalid(cause.to_string()))?;
    let mut call = vec![
        Token::make_word(VOLUME_FUNCTION, Some('"')),
        Token::LParen,
        Token::SingleQuotedString(json),
        Token::RParen,
    ];
    let name =
        if let FilePlace::Volume(VolumeName::Named(path)) = &clause.place { path.last() } else { None };
    if ends_name(next) && !is_word(next, "as") {
        call.extend([
            Token::make_keyword("AS"),
            Token::make_word(name.map_or("volume", String::as_str), Some('"')),
        ]);
    }
    Ok(call)
}

fn quote_pairs(tokens: &mut [TokenWithSpan]) {
    for at in 1..tokens.iter().position(|token| token.token == Token::RParen).unwrap_or(0) {
        if !matches!(tokens[at].token, Token::Eq | Token::RArrow) {
            continue;
        }
        if let Token::SingleQuotedString(key) = &tokens[at - 1].token {
            tokens[at - 1].token = Token::make_word(key, Some('"'));
        }
        if let Token::Word(word) = &tokens[at + 1].token
            && word.quote_style == Some('"')
        {
            tokens[at + 1].token = Token::SingleQuotedString(word.value.clone());
        }
    }
}
