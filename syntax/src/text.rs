//! From the text of a statement to a cursor over its tokens.

use lakebed_format::{Error, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::cursor::Cursor;
use crate::dialect::LakebedDialect;
use crate::error::too_deep;
use crate::tokens::{BRANCH_MARK, BucketClause, TAG_MARK, is_word, scan_as};

/// The parser backtracks, so the depth of brackets is bounded before it starts.
const MAX_BRACKET_DEPTH: usize = 100;

/// Each of these makes the plan one level deeper.
const MAX_JOINS_AND_SET_OPERATIONS: usize = 1000;

/// The tokens without white space and without the `BUCKET(…)` clauses, which the parser does not know.
pub(crate) fn tokenize(sql: &str) -> Result<(Vec<TokenWithSpan>, Vec<BucketClause>)> {
    let tokens = scan_as(&LakebedDialect, sql)?;
    check_depth(&tokens)?;
    let tokens = crate::spellings::rewrite(sql, &crate::pivot::rewrite(tokens))?;
    let tokens = crate::sources::rewrite(sql, tokens)?;
    let (mut kept, mut clauses) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), Vec::new());
    let mut rest = tokens.into_iter();
    while let Some(mut token) = rest.next() {
        let ahead = rest.as_slice();
        let follows = |words: &[&str]| {
            words.len() <= ahead.len()
                && words.iter().zip(ahead).all(|(word, token)| is_word(&token.token, word))
        };
        if is_word(&token.token, "bucket")
            && let Some(length) = number_list_length(ahead)
        {
            clauses.push((
                token.span,
                rest.by_ref()
                    .take(length)
                    .map(|token| token.token)
                    .filter(|token| matches!(token, Token::Number(..) | Token::Minus))
                    .collect(),
            ));
            continue;
        }
        // Only a hint: a CTE is computed once wherever that matters or pays.
        let hint_length = if is_word(&token.token, "as") {
            [&["materialized"][..], &["not", "materialized"]]
                .into_iter()
                .find(|words| follows(words))
                .map_or(0, <[&str]>::len)
        } else {
            0
        };
        if hint_length > 0 && ahead.get(hint_length).is_some_and(|next| next.token == Token::LParen) {
            rest.nth(hint_length - 1);
            kept.push(token);
            continue;
        }
        if is_word(&token.token, "at")
            && follows(&["branch"])
            && let Some(name) = ahead.get(1)
            && let Token::Word(Word { value, .. }) | Token::SingleQuotedString(value) = &name.token
            && ends_with_table_name(&kept)
        {
            let words = ["TIMESTAMP", "AS", "OF"]
                .map(Token::make_keyword)
                .map(|word| TokenWithSpan::new(word, token.span));
            kept.extend(words);
            kept.push(TokenWithSpan::new(
                Token::SingleQuotedString(format!("{BRANCH_MARK}{value}")),
                name.span,
            ));
            rest.nth(1);
            continue;
        }
        if is_word(&token.token, "for")
            && (follows(&["version", "as", "of"]) || follows(&["timestamp", "as", "of"]))
        {
            continue;
        }
        if let (Token::SingleQuotedString(text), [.., version, _, of]) = (&token.token, &mut kept[..])
            && is_word(&version.token, "version")
            && is_word(&of.token, "of")
        {
            token.token = if text.parse::<u64>().is_ok() {
                Token::Number(text.clone(), false)
            } else {
                version.token = Token::make_keyword("TIMESTAMP");
                Token::SingleQuotedString(format!("{TAG_MARK}{text}"))
            };
        }
        kept.push(token);
    }
    Ok((kept, clauses))
}

/// Whether `tokens` end with a name, so that `at branch` after them is no column `at` with an alias.
fn ends_with_table_name(tokens: &[TokenWithSpan]) -> bool {
    let is_clause = |token: &Token| {
        ["SELECT", "DISTINCT", "ALL", "FROM", "JOIN", "RETURNING"].iter().any(|word| is_word(token, word))
    };
    tokens.last().is_some_and(|last| matches!(last.token, Token::Word(_)) && !is_clause(&last.token))
}

impl<'a> Cursor<'a> {
    pub fn parse_all<T>(sql: &'a str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (tokens, bucket_clauses) = tokenize(sql)?;
        let mut cursor = Self::over(sql, tokens, bucket_clauses);
        let parsed = parse(&mut cursor)?;
        while cursor.symbol(Token::SemiColon) {}
        if !cursor.is_at_end() {
            return cursor.expected("the end of the statement");
        }
        match cursor.bucket_clauses.first() {
            Some((span, _)) => Err(Error::invalid(format!(
                "BUCKET(…) must follow the name of a table (line {}, column {})",
                span.start.line, span.start.column
            ))),
            None => Ok(parsed),
        }
    }
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut depth, mut levels, mut run, mut cases) = (0usize, 0, 0, 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.saturating_sub(1),
            Token::Word(word) => {
                levels += usize::from(matches!(
                    word.keyword,
                    Keyword::JOIN
                        | Keyword::UNION
                        | Keyword::INTERSECT
                        | Keyword::EXCEPT
                        | Keyword::MINUS
                        | Keyword::PIVOT
                        | Keyword::UNPIVOT
                ))
            }
            _ => {}
        }
        // A run of these nests without brackets.
        let nests = matches!(token.token, Token::LBracket | Token::RBracket) || is_word(&token.token, "not");
        run = if nests { run + 1 } else { 0 };
        cases = if is_word(&token.token, "end") {
            cases.max(1) - 1
        } else {
            cases + usize::from(is_word(&token.token, "case"))
        };
        if depth.max(run).max(cases) > MAX_BRACKET_DEPTH || levels > MAX_JOINS_AND_SET_OPERATIONS {
            return Err(too_deep());
        }
    }
    Ok(())
}

/// The length of `(1, 2)` at the start of `tokens`.
fn number_list_length(tokens: &[TokenWithSpan]) -> Option<usize> {
    let inside = tokens
        .get(1..)?
        .iter()
        .take_while(|token| matches!(token.token, Token::Number(..) | Token::Comma | Token::Minus))
        .count();
    (inside > 0 && tokens[0].token == Token::LParen && tokens.get(inside + 1)?.token == Token::RParen)
        .then_some(inside + 2)
}
