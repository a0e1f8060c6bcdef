//! The words, names, strings and lists that statements are made of.

use lakebed_format::{Error, Result};
use sqlparser::ast::{Expr, Query, VisitMut};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::LakebedDialect;
use crate::error::IntoOurs;
use crate::tokens::{BucketClause, Offsets, is_word};
use crate::{Path, Properties};

const MAX_PARSER_RECURSION: usize = 250;

pub(super) struct Cursor<'a> {
    pub parser: Parser<'static>,
    sql: &'a str,
    pub bucket_clauses: Vec<BucketClause>,
}

impl<'a> Cursor<'a> {
    pub fn over(sql: &'a str, tokens: Vec<TokenWithSpan>, bucket_clauses: Vec<BucketClause>) -> Self {
        let parser = Parser::new(&LakebedDialect)
            .with_recursion_limit(MAX_PARSER_RECURSION)
            .with_tokens_with_locations(tokens);
        Self { parser, sql, bucket_clauses }
    }

    /// Refuses a value that the text has no place for. The caller meant something by it.
    pub fn check_parameters(&self, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let tokens =
            (0..).map(|index| &self.parser.token_at(index).token).take_while(|token| **token != Token::EOF);
        let number = |token: &Token| match token {
            Token::Placeholder(name) => name.strip_prefix('$')?.parse::<usize>().ok(),
            _ => None,
        };
        let used: std::collections::BTreeSet<usize> = tokens.filter_map(number).collect();
        match (1..=count).find(|number| !used.contains(number)) {
            Some(number) => Err(Error::invalid(format!(
                "a value is given for the parameter ${number}, which the SQL does not use \
                 (parameters are written ?, or $1, $2 and so on)"
            ))),
            None => Ok(()),
        }
    }

    pub fn is_at_end(&self) -> bool {
        matches!(self.parser.peek_token_ref().token, Token::EOF | Token::SemiColon)
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        self.parser.expected_ref(what, self.parser.peek_token_ref()).ours()
    }

    /// Whether the next words are `phrase`.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase
            .split(' ')
            .enumerate()
            .all(|(ahead, word)| is_word(&self.parser.peek_nth_token_ref(ahead).token, word))
    }

    pub fn sees_symbol(&self, ahead: usize, symbol: Token) -> bool {
        self.parser.peek_nth_token_ref(ahead).token == symbol
    }

    /// Steps over `phrase`, if that is what comes.
    pub fn words(&mut self, phrase: &str) -> bool {
        let is_there = self.sees(phrase);
        phrase.split(' ').filter(|_| is_there).for_each(|_| self.parser.advance_token());
        is_there
    }

    /// Steps over the first of `phrases` that comes, and returns it.
    pub fn any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.words(phrase))
    }

    /// Like [`any`](Self::any), but a lone word that ends the statement or starts a dotted name is a name.
    pub fn before_name(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        let is_name = [Token::EOF, Token::SemiColon, Token::Period]
            .into_iter()
            .any(|symbol| self.sees_symbol(1, symbol));
        if is_name { None } else { self.any(phrases) }
    }

    pub fn require(&mut self, phrase: &str) -> Result<()> {
        if self.words(phrase) { Ok(()) } else { self.expected(phrase) }
    }

    /// Refuses by name the first of `phrases` that comes.
    pub fn refuse(&mut self, before: &str, phrases: &[&'static str]) -> Result<()> {
        self.any(phrases).map_or(Ok(()), |phrase| Err(Error::unsupported(format!("{before}{phrase}"))))
    }

    pub fn symbol(&mut self, symbol: Token) -> bool {
        self.parser.consume_token(&symbol)
    }

    pub fn name(&mut self) -> Result<String> {
        let Token::Word(word) = &self.parser.peek_token_ref().token else { return self.expected("a name") };
        let name = word.value.clone();
        self.parser.advance_token();
        Ok(name)
    }

    pub fn path(&mut self) -> Result<Path> {
        self.separated(Token::Period, Self::name)
    }

    pub fn sees_word_or_string(&self, ahead: usize) -> bool {
        matches!(self.parser.peek_nth_token_ref(ahead).token, Token::Word(_) | Token::SingleQuotedString(_))
    }

    pub fn sees_string(&self) -> bool {
        match &self.parser.peek_token_ref().token {
            Token::Word(word) => word.quote_style == Some('"'),
            other => matches!(other, Token::SingleQuotedString(_) | Token::EscapedStringLiteral(_)),
        }
    }

    /// A string in single or double quotes.
    pub fn string(&mut self) -> Result<String> {
        if !self.sees_string() {
            return self.expected("a string");
        }
        Ok(match self.parser.next_token().token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text,
            Token::Word(word) => word.value,
            other => other.to_string(),
        })
    }

    pub fn count(&mut self) -> Result<u32> {
        let count = if let Token::Number(digits, _) = &self.parser.peek_token_ref().token {
            digits.parse().ok()
        } else {
            None
        };
        count.inspect(|_| self.parser.advance_token()).map_or_else(|| self.expected("a whole number"), Ok)
    }

    /// A string, a dotted name or a number with its unit, as text.
    pub fn setting(&mut self) -> Result<String> {
        let sign = if self.symbol(Token::Minus) { "-" } else { "" };
        match self.parser.peek_token().token {
            Token::Number(digits, _) => {
                self.parser.advance_token();
                Ok(format!("{sign}{digits}{}", self.any(&["KB", "MB", "GB", "TB"]).unwrap_or_default()))
            }
            _ if self.sees_string() => self.string(),
            _ => self.path().map(|path| path.join(".")),
        }
    }

    pub fn separated<T>(
        &mut self,
        separator: Token,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.symbol(separator.clone()) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn in_brackets<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.parser.expect_token(&Token::LParen).ours()?;
        let value = inner(self)?;
        self.parser.expect_token(&Token::RParen).ours().map(|_| value)
    }

    /// `(item, …)`.
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.in_brackets(|cursor| cursor.separated(Token::Comma, item))
    }

    /// `('key' = 'value', …)`, with keys in lower case.
    pub fn properties(&mut self) -> Result<Properties> {
        Ok(self.pairs()?.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect())
    }

    /// Like [`properties`](Self::properties), with the keys as they are written.
    pub fn pairs(&mut self) -> Result<Properties> {
        self.list(|cursor| {
            let key = cursor.setting()?;
            let _ = cursor.symbol(Token::Eq) || cursor.symbol(Token::RArrow);
            Ok((key, cursor.setting()?))
        })
    }

    pub fn sees_query(&self) -> bool {
        let ahead = (0..).find(|&ahead| !self.sees_symbol(ahead, Token::LParen)).unwrap_or(0);
        let next = &self.parser.peek_nth_token_ref(ahead).token;
        let ends_name =
            self.sees_symbol(ahead + 1, Token::Comma) || self.sees_symbol(ahead + 1, Token::RParen);
        // In brackets, `from` may also be the name of a table's first column.
        let is_from = ahead == 0 && is_word(next, "FROM");
        (is_from || ["SELECT", "WITH", "VALUES"].iter().any(|word| is_word(next, word))) && !ends_name
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        self.part(Parser::parse_query)
    }

    /// What `sqlparser` parses of a statement.
    pub fn part<T: VisitMut>(
        &mut self,
        parse: fn(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let mut part = parse(&mut self.parser).ours()?;
        // A later part may own the later clauses.
        let end = self.parser.peek_token_ref().span.start;
        let mut own =
            self.bucket_clauses.extract_if(.., |(span, _)| end.line == 0 || span.start < end).collect();
        super::shape::finish(&mut part, &mut own)?;
        self.bucket_clauses.append(&mut own);
        Ok(part)
    }

    /// An expression, up to the first operator of at most `precedence`.
    pub fn expression(&mut self, precedence: u8) -> Result<Expr> {
        let mut expression = self.parser.parse_subexpr(precedence).ours()?;
        super::shape::finish(&mut expression, &mut Vec::new())?;
        Ok(expression)
    }

    /// Runs `parse`, and also returns the text from its start to the next token.
    pub fn with_text<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let start = self.next_offset();
        let parsed = parse(self)?;
        Ok((parsed, self.text_since(start).to_owned()))
    }

    /// The text from the offset `start` to the next token.
    pub fn text_since(&self, start: usize) -> &'a str {
        self.sql[start..self.next_offset().max(start)].trim_end()
    }

    /// Where the next token starts in the text.
    pub fn next_offset(&self) -> usize {
        let place = self.parser.peek_token_ref().span.start;
        if place.line == 0 { self.sql.len() } else { Offsets::new(self.sql).of(place) }
    }
}
