//! Rewrites DuckDB's PIVOT and UNPIVOT statements into queries with the standard clauses.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::tokens::{clause_mark, enclosed_length, is_word, outer_tokens, starts_with};

/// The words that start the clauses of the two statements.
const CLAUSES: [&str; 9] =
    ["ON", "IN", "USING", "GROUP BY", "INTO NAME", "VALUE", "ORDER BY", "LIMIT", "OFFSET"];

/// Whether one of the two statements starts at `at`. The clause of the same name has no ON.
fn is_statement(tokens: &[TokenWithSpan], at: usize) -> bool {
    let rest = &tokens[at..];
    if !starts_with(rest, "PIVOT") && !starts_with(rest, "UNPIVOT") {
        return false;
    }
    let follows_with = || {
        let is_query = |token: &Token| ["SELECT", "FROM"].iter().any(|word| is_word(token, word));
        starts_with(tokens, "WITH") && !outer_tokens(&tokens[..at]).any(|(_, token)| is_query(token))
    };
    let may_start_query = match at.checked_sub(1).map(|before| &tokens[before].token) {
        None | Some(Token::LParen) => true,
        Some(Token::RParen) => follows_with(),
        Some(before) => {
            is_word(before, "AS") && starts_with(tokens, "CREATE") && follows_no_select(tokens, at)
        }
    };
    let is_table = matches!(
        rest.get(1).map(|next| &next.token),
        Some(Token::Word(_) | Token::LParen | Token::SingleQuotedString(_))
    );
    let ends_table = |token: &Token| ["ON", "JOIN"].iter().any(|word| is_word(token, word));
    may_start_query
        && is_table
        && outer_tokens(rest)
            .find(|(_, token)| ends_table(token))
            .is_some_and(|(_, token)| is_word(token, "ON"))
}

fn follows_no_select(tokens: &[TokenWithSpan], at: usize) -> bool {
    !tokens[..at].iter().any(|token| is_word(&token.token, "SELECT"))
}

/// The query for `statement`, which starts with PIVOT or UNPIVOT.
fn as_query(statement: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut starts: Vec<(usize, &str)> = Vec::new();
    for (at, _) in outer_tokens(statement) {
        let has_name = starts.last().is_some_and(|(_, last)| *last == "INTO NAME");
        let clause = CLAUSES.iter().find(|words| starts_with(&statement[at..], words));
        starts.extend(clause.filter(|words| **words != "VALUE" || has_name).map(|words| (at, *words)));
    }
    let tail =
        starts.iter().find(|(_, words)| CLAUSES[6..].contains(words)).map_or(statement.len(), |(at, _)| *at);
    let clause = |words: &str| {
        let place = starts.iter().position(|(at, own)| *own == words && *at < tail)?;
        let end = starts.get(place + 1).map_or(statement.len(), |(end, _)| *end);
        Some(statement.get(starts[place].0 + words.split(' ').count()..end)?.to_vec())
    };
    let span = statement[0].span;
    let made =
        |tokens: &[Token]| Vec::from_iter(tokens.iter().map(|token| TokenWithSpan::new(token.clone(), span)));
    let bracketed =
        |inner: Vec<TokenWithSpan>| [made(&[Token::LParen]), inner, made(&[Token::RParen])].concat();
    let word = |word: &str| made(&[Token::make_keyword(word)]);
    let on = clause("ON").unwrap_or_default();
    let inner = if starts_with(statement, "PIVOT") {
        let count = || [word("count"), bracketed(made(&[Token::Mul]))].concat();
        // The keys travel as the arguments of one more aggregate.
        let keys = clause("GROUP BY")
            .map(|keys| [made(&[Token::Comma, clause_mark("GROUP BY")]), bracketed(keys)].concat());
        let values = clause("IN").unwrap_or_else(|| bracketed(word("ANY")));
        let has_several = outer_tokens(&on).any(|(_, token)| *token == Token::Comma);
        let on = if has_several { bracketed(on) } else { on };
        [clause("USING").unwrap_or_else(count), keys.unwrap_or_default(), word("FOR"), on, word("IN"), values]
            .concat()
    } else {
        let value = clause("VALUE").unwrap_or_else(|| word("value"));
        let name = clause("INTO NAME").unwrap_or_else(|| word("name"));
        [value, word("FOR"), name, word("IN"), bracketed(on)].concat()
    };
    let table = statement[1..starts.first().map_or(1, |(at, _)| *at)].to_vec();
    let select = [word("SELECT"), made(&[Token::Mul]), word("FROM")].concat();
    [select, table, statement[..1].to_vec(), bracketed(inner), statement[tail..].to_vec()].concat()
}

pub(super) fn rewrite(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    for at in (0..tokens.len()).rev() {
        if is_statement(&tokens, at) {
            let end = at + enclosed_length(&tokens[at..]);
            let query = as_query(&tokens[at..end]);
            tokens.splice(at..end, query);
        }
    }
    tokens
}
