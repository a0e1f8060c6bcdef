//! The spellings of parameters. `?`, `:name` and `$name` all become `$1`, `$2` and so on.

use std::borrow::Cow;

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::LakebedDialect;
use crate::tokens::{Offsets, is_key_operator, is_path_colon, scan_as};

/// A text whose parameters all have numbers.
#[derive(Debug, PartialEq)]
pub struct Numbered<'a> {
    /// The text, with `$1`, `$2` and so on in the place of its parameters.
    pub sql: Cow<'a, str>,
    /// The name of each parameter in the order of the numbers, if they were written with names.
    pub names: Vec<String>,
    /// The greatest number that a parameter has.
    pub count: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Number,
    Mark,
    Name,
}

/// Whether a square bracket after `token` takes a part of a value, and starts no array.
fn ends_value(token: &Token) -> bool {
    let before_arrays = ["ARRAY", "SELECT", "IN", "THEN", "ELSE", "WHEN", "WHERE", "AND", "OR", "ON"];
    match token {
        Token::Word(_) => !before_arrays.iter().any(|word| crate::tokens::is_word(token, word)),
        _ => matches!(
            token,
            Token::RParen | Token::RBracket | Token::SingleQuotedString(_) | Token::Placeholder(_)
        ),
    }
}

/// The parameter that starts at the token `at`: how it is written, its name, and how many tokens it has.
fn parameter_at(tokens: &[TokenWithSpan], at: usize, is_in_brackets: bool) -> Option<(Style, &str, usize)> {
    match (&tokens[at].token, tokens.get(at + 1).map(|next| &next.token)) {
        (Token::Placeholder(mark), _) if mark == "?" => {
            (!is_key_operator(tokens, at)).then_some((Style::Mark, "", 1))
        }
        (Token::Placeholder(written), _) => {
            let name = written.strip_prefix('$')?;
            Some((if name.parse::<u32>().is_ok() { Style::Number } else { Style::Name }, name, 1))
        }
        (Token::Colon, Some(Token::Word(name))) if tokens[at].span.end == tokens[at + 1].span.start => {
            // Within square brackets or braces, a colon also marks a slice or the value of a field.
            let starts_value = at > 0 && matches!(tokens[at - 1].token, Token::Comma | Token::Colon);
            let starts_array =
                at > 1 && tokens[at - 1].token == Token::LBracket && !ends_value(&tokens[at - 2].token);
            let is_parameter =
                if is_in_brackets { starts_value || starts_array } else { !is_path_colon(tokens, at) };
            is_parameter.then_some((Style::Name, name.value.as_str(), 2))
        }
        _ => None,
    }
}

/// Gives the parameters of `sql` numbers. Marks count up in the order of the text, and so do new names.
pub fn number_parameters(sql: &str) -> Result<Numbered<'_>> {
    let mut numbered = Numbered { sql: sql.into(), names: Vec::new(), count: 0 };
    if !sql.contains(['?', ':', '$']) {
        return Ok(numbered);
    }
    let tokens = scan_as(&LakebedDialect, sql)?;
    let mut offsets = Offsets::new(sql);
    let mut text = String::new();
    let mut copied = 0;
    let mut marks = 0;
    let mut first_style = None;
    let mut brackets = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => brackets.push(token.token != Token::LParen),
            Token::RParen | Token::RBracket | Token::RBrace => drop(brackets.pop()),
            _ => {}
        }
        let Some((style, name, length)) = parameter_at(&tokens, at, brackets.last() == Some(&true)) else {
            continue;
        };
        if *first_style.get_or_insert(style) != style {
            return Err(Error::invalid("write all parameters in one way: as ?, as $1, or with names"));
        }
        let number = match style {
            Style::Number => name.parse().unwrap_or_default(),
            Style::Mark => {
                marks += 1;
                marks
            }
            Style::Name => {
                let known = numbered.names.iter().position(|known| known == name);
                numbered.names.extend(known.is_none().then(|| name.to_owned()));
                known.map_or(numbered.names.len(), |position| position + 1)
            }
        };
        numbered.count = numbered.count.max(number);
        if style == Style::Number {
            continue;
        }
        text.push_str(&sql[copied..offsets.of(token.span.start)]);
        copied = offsets.of(tokens[at + length - 1].span.end);
        // A `$` after a word would become a part of it, and so would a word after the number.
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let before = if text.ends_with(is_word) { " " } else { "" };
        let after = if sql[copied..].starts_with(is_word) { " " } else { "" };
        text.push_str(&format!("{before}${number}{after}"));
    }
    if copied > 0 {
        numbered.sql = (text + &sql[copied..]).into();
    }
    Ok(numbered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_parameters_get_numbers() {
        for (sql, expected, names) in [
            ("SELECT ?, '?', -- ?\n é = ? LIMIT ?", "SELECT $1, '?', -- ?\n é = $2 LIMIT $3", &[][..]),
            (
                "SELECT :b, $a, :b::INT, j:b, l[:n], {'k': v}",
                "SELECT $1, $2, $1::INT, j:b, l[:n], {'k': v}",
                &["b", "a"],
            ),
            ("SELECT [:a, :b], array[:b]", "SELECT [$1, $2], array[$2]", &["a", "b"]),
            ("SELECT j ? 'key', $2, $1", "SELECT j ? 'key', $2, $1", &[]),
        ] {
            let numbered = number_parameters(sql).unwrap();
            assert_eq!(numbered.sql, expected);
            assert_eq!(numbered.names, names);
        }
        assert!(number_parameters("SELECT ?, $1").is_err());
    }
}
