//! Rewrites the tokens of other dialects' spellings that `sqlparser` does not know into forms that it does.

use lakebed_format::{Error, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};

use crate::tokens::{
    Offsets, STATEMENT_FUNCTION, clause_mark, enclosed_length, is_key_operator, is_word, outer_tokens,
    starts_with,
};

/// A function takes a lambda if its name has one of these in it.
const LAMBDA_TAKERS: [&str; 11] = [
    "transform",
    "filter",
    "apply",
    "exists",
    "forall",
    "any_match",
    "first",
    "aggregate",
    "reduce",
    "zip_with",
    "sort",
];
const NAMES_OF_SESSION: [&str; 4] = ["CURRENT_USER", "SESSION_USER", "USER", "CURRENT_CATALOG"];
const EXCLUSIONS: [&str; 4] = ["EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES", "EXCLUDE NO OTHERS"];
/// The words that can follow a name in an expression, and so start no type.
const OPERATOR_WORDS: [&str; 14] = [
    "AS", "AND", "OR", "IS", "IN", "NOT", "LIKE", "ILIKE", "RLIKE", "REGEXP", "BETWEEN", "DIV", "AT", "WHEN",
];

/// What is known of the statement, or of one pair of brackets, up to the token at hand.
#[derive(Default)]
struct Bracket {
    /// The position of its first token in the output.
    start: usize,
    has_select: bool,
    /// Whether a second table has come since FROM.
    has_join: bool,
    takes_lambda: bool,
    /// Whether an arrow here would be that of a lambda.
    awaits_lambda: bool,
    /// Whether it holds the fields of a type, as in `STRUCT(a INT)`.
    is_struct_type: bool,
}

struct Rewriter<'a> {
    tokens: &'a [TokenWithSpan],
    offsets: Offsets<'a>,
    sql: &'a str,
    output: Vec<TokenWithSpan>,
    bracket: Bracket,
    outer_brackets: Vec<Bracket>,
}

pub(super) fn rewrite(sql: &str, tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let mut rewriter = Rewriter {
        tokens,
        offsets: Offsets::new(sql),
        sql,
        output: Vec::with_capacity(tokens.len()),
        bracket: Bracket::default(),
        outer_brackets: Vec::new(),
    };
    let mut at = 0;
    while at < tokens.len() {
        at += rewriter.step(at)?;
    }
    Ok(rewriter.output)
}

/// Whether `tokens` start with a field's name and its type.
fn is_typed_field(tokens: &[TokenWithSpan]) -> bool {
    let [name, data_type, ..] = tokens else { return false };
    let starts_expression = ["NOT", "CASE", "INTERVAL"].iter().any(|word| is_word(&name.token, word));
    matches!((&name.token, &data_type.token), (Token::Word(_), Token::Word(_)))
        && !starts_expression
        && !OPERATOR_WORDS.iter().any(|word| is_word(&data_type.token, word))
}

/// Whether the query that starts with the FROM of `tokens` has no SELECT after its tables.
fn lacks_select(tokens: &[TokenWithSpan]) -> bool {
    let words = ["SELECT", "UNION", "INTERSECT", "EXCEPT"];
    let mut own = outer_tokens(&tokens[..enclosed_length(tokens)]).map(|(_, token)| token);
    own.find(|token| words.iter().any(|word| is_word(token, word)))
        .is_none_or(|token| !is_word(token, "SELECT"))
}

/// Whether `tokens` end with UNION ALL, UNION BY NAME or their like.
fn follows_set_operator(tokens: &[TokenWithSpan]) -> bool {
    let mut words = tokens.iter().rev().map(|token| &token.token);
    let operator = words.find(|token| !["ALL", "BY", "NAME"].iter().any(|word| is_word(token, word)));
    operator.is_some_and(|token| ["UNION", "INTERSECT", "EXCEPT"].iter().any(|word| is_word(token, word)))
}

impl Rewriter<'_> {
    fn emit(&mut self, span: Span, tokens: impl IntoIterator<Item = Token>) {
        self.output.extend(tokens.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }

    fn follows(&self, words: &[&str]) -> bool {
        self.output.last().is_some_and(|last| words.iter().any(|word| is_word(&last.token, word)))
    }

    /// Rewrites what starts at the token `at`, and returns the number of tokens that it has taken.
    fn step(&mut self, at: usize) -> Result<usize> {
        let TokenWithSpan { token, span } = &self.tokens[at];
        let rest = &self.tokens[at..];
        let next = rest.get(1).map_or(&Token::EOF, |next| &next.token);
        let rewritten = match token {
            Token::LParen if self.is_report(rest) => return Ok(self.report(rest)),
            Token::LParen | Token::LBracket | Token::LBrace => self.open(rest),
            Token::RParen | Token::RBracket | Token::RBrace => {
                let closed =
                    std::mem::replace(&mut self.bracket, self.outer_brackets.pop().unwrap_or_default());
                if closed.is_struct_type { Token::Gt } else { token.clone() }
            }
            Token::Comma if self.is_trailing_comma(rest) => return Ok(1),
            Token::Comma => {
                self.bracket.awaits_lambda = self.bracket.takes_lambda;
                self.bracket.has_join = true;
                Token::Comma
            }
            Token::Arrow if std::mem::take(&mut self.bracket.awaits_lambda) => Token::Arrow,
            // The parser would take `payload -> 'key'` for a lambda.
            Token::Arrow if !matches!(next, Token::Word(_) | Token::LParen) => {
                Token::CustomBinaryOperator("->".to_owned())
            }
            Token::Placeholder(mark) if mark == "?" && is_key_operator(self.tokens, at) => Token::Question,
            // The parser takes no brackets after these names.
            Token::Word(_)
                if NAMES_OF_SESSION.iter().any(|name| is_word(token, name))
                    && *next == Token::LParen
                    && rest.get(2).is_some_and(|last| last.token == Token::RParen) =>
            {
                self.emit(span.union(&rest[2].span), [token.clone()]);
                return Ok(3);
            }
            Token::Word(_) => return self.word(rest),
            _ => token.clone(),
        };
        self.emit(*span, [rewritten]);
        Ok(1)
    }

    fn open(&mut self, rest: &[TokenWithSpan]) -> Token {
        let function = match self.output.last().map(|last| &last.token) {
            Some(Token::Word(name)) if rest[0].token == Token::LParen => name.value.to_lowercase(),
            _ => String::new(),
        };
        let takes_lambda = LAMBDA_TAKERS.iter().any(|part| function.contains(part));
        let is_method = self.output.len() > 1 && self.output[self.output.len() - 2].token == Token::Period;
        let inner = Bracket {
            start: self.output.len() + 1,
            takes_lambda,
            awaits_lambda: takes_lambda && is_method,
            is_struct_type: function == "struct" && is_typed_field(&rest[1..]),
            ..Bracket::default()
        };
        self.outer_brackets.push(std::mem::replace(&mut self.bracket, inner));
        if self.bracket.is_struct_type { Token::Lt } else { rest[0].token.clone() }
    }

    fn is_trailing_comma(&self, rest: &[TokenWithSpan]) -> bool {
        let follows_item = self.output.len() > self.bracket.start
            && self.output.last().is_some_and(|last| last.token != Token::Comma);
        let ends_clause =
            ["FROM", "HAVING", "GROUP BY", "ORDER BY"].iter().any(|words| starts_with(&rest[1..], words));
        follows_item
            && match rest.get(1).map(|next| &next.token) {
                Some(Token::RParen | Token::RBracket | Token::RBrace) => true,
                Some(Token::SemiColon) | None => self.bracket.has_select,
                Some(_) => self.bracket.has_select && ends_clause,
            }
    }

    /// Whether a SHOW, a DESCRIBE or a SUMMARIZE in brackets stands in the place of a subquery.
    fn is_report(&self, rest: &[TokenWithSpan]) -> bool {
        self.follows(&["FROM", "JOIN", "AS"])
            && ["SHOW", "DESC", "DESCRIBE", "SUMMARIZE"].iter().any(|word| starts_with(&rest[1..], word))
            && rest
                .get(2)
                .is_some_and(|next| matches!(next.token, Token::Word(_) | Token::SingleQuotedString(_)))
    }

    fn report(&mut self, rest: &[TokenWithSpan]) -> usize {
        let length = enclosed_length(&rest[1..]);
        let start = self.offsets.of(rest[1].span.start);
        let text = self.sql[start..self.offsets.of(rest[length].span.end)].to_owned();
        let function = Token::make_word(STATEMENT_FUNCTION, Some('"'));
        self.outer_brackets.push(std::mem::take(&mut self.bracket));
        self.emit(
            rest[0].span,
            [Token::LParen, Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")],
        );
        self.emit(rest[0].span, [function, Token::LParen, Token::SingleQuotedString(text), Token::RParen]);
        length + 1
    }

    fn word(&mut self, rest: &[TokenWithSpan]) -> Result<usize> {
        let TokenWithSpan { token, span } = &rest[0];
        let is_at = |at: usize, symbol: Token| rest.get(at).is_some_and(|other| other.token == symbol);
        let is_join = |verb: &str| {
            ["JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "INNER JOIN"]
                .iter()
                .any(|join| is_word(token, verb) && starts_with(&rest[1..], join))
        };
        if is_join("GLOBAL") {
            return Err(Error::unsupported("GLOBAL JOIN"));
        }
        if is_join("POSITIONAL") {
            return Err(Error::unsupported("POSITIONAL JOIN"));
        }
        let before = self.output.last();
        // Spark's `0D` and `1.5BD`, which the parser would take for numbers with aliases.
        if before.is_some_and(|last| matches!(last.token, Token::Number(..)) && last.span.end == span.start)
            && (is_word(token, "D") || is_word(token, "BD"))
        {
            self.emit(
                *span,
                [Token::DoubleColon, Token::make_keyword("DOUBLE")]
                    .into_iter()
                    .filter(|_| is_word(token, "D")),
            );
            return Ok(1);
        }
        // PostgreSQL's `x ISNULL` and `x NOTNULL`, which it would take for aliases too.
        let follows_value = before.is_some_and(|last| match &last.token {
            Token::Word(word) => {
                !["AS", "SELECT", "BY", "WHERE", "AND", "OR", "NOT", "WHEN", "THEN", "ELSE", "ON", "DISTINCT"]
                    .iter()
                    .any(|own| word.value.eq_ignore_ascii_case(own))
            }
            other => matches!(other, Token::RParen | Token::RBracket),
        });
        if self.bracket.has_select
            && follows_value
            && !is_at(1, Token::LParen)
            && (is_word(token, "ISNULL") || is_word(token, "NOTNULL"))
        {
            let words = if is_word(token, "ISNULL") { "IS NULL" } else { "IS NOT NULL" };
            self.emit(*span, words.split(' ').map(Token::make_keyword));
            return Ok(1);
        }
        // The parser knows only Snowflake's ASOF JOIN. DuckDB's reaches the binder as a GLOBAL JOIN.
        if is_join("ASOF") {
            let conditions = ["ON", "USING", "MATCH_CONDITION"];
            let first =
                outer_tokens(rest).find(|(_, token)| conditions.iter().any(|word| is_word(token, word)));
            if first.is_none_or(|(_, token)| !is_word(token, "MATCH_CONDITION")) {
                self.emit(*span, [Token::make_keyword("GLOBAL")]);
                return Ok(1);
            }
        }
        if let Some(clause) = EXCLUSIONS.iter().find(|words| starts_with(rest, words))
            && is_at(clause.split(' ').count(), Token::RParen)
            && self.mark_exclusion(clause)
        {
            return Ok(clause.split(' ').count());
        }
        if starts_with(rest, "USING SAMPLE")
            && matches!(rest.get(2).map(|next| &next.token), Some(Token::Number(..)))
        {
            return self.sample(rest);
        }
        let follows_call = self.output.last().is_some_and(|last| last.token == Token::RParen);
        if follows_call
            && is_word(token, "FILTER")
            && is_at(1, Token::LParen)
            && !starts_with(&rest[2..], "WHERE")
        {
            self.emit(*span, [token.clone(), Token::LParen, Token::make_keyword("WHERE")]);
            self.outer_brackets.push(std::mem::take(&mut self.bracket));
            return Ok(2);
        }
        if is_word(token, "FROM") && self.starts_query() && lacks_select(rest) {
            self.emit(*span, [Token::make_keyword("SELECT"), Token::Mul]);
            self.bracket.has_select = true;
        }
        // After a dot, as in `name.trim()`, a word has no grammar of its own.
        if let Token::Word(word) = token
            && is_at(1, Token::LParen)
            && self.output.last().is_some_and(|last| last.token == Token::Period)
        {
            self.emit(*span, [Token::Word(Word { keyword: Keyword::NoKeyword, ..word.clone() })]);
            return Ok(1);
        }
        self.bracket.has_select |= is_word(token, "SELECT");
        self.bracket.has_join = (self.bracket.has_join || is_word(token, "JOIN")) && !is_word(token, "FROM");
        self.output.push(rest[0].clone());
        Ok(1)
    }

    /// Whether a query can start here with FROM.
    fn starts_query(&self) -> bool {
        let before = &self.output[self.bracket.start..];
        let is_statement = |word: &str| outer_tokens(before).any(|(_, token)| is_word(token, word));
        let follows_bracket = before.last().is_some_and(|last| last.token == Token::RParen);
        let is_in_call = self.bracket.start > 1
            && ["TRIM", "SUBSTRING"]
                .iter()
                .any(|word| is_word(&self.output[self.bracket.start - 2].token, word));
        (before.is_empty() && !is_in_call)
            || self.follows(&["UNION", "INTERSECT", "EXCEPT"])
            || (!self.bracket.has_select && self.follows(&["AS", "EXPLAIN", "SUMMARIZE", "DESCRIBE"]))
            || (!self.bracket.has_select
                && (starts_with(before, "INSERT") || (starts_with(before, "WITH") && follows_bracket))
                && !["UPDATE", "DELETE", "MERGE", "FROM", "VALUES"].into_iter().any(is_statement))
            || (self.follows(&["ALL", "NAME"]) && follows_set_operator(before))
    }

    /// Makes `clause` the last key of its window's order. Returns false if no frame stands before it.
    fn mark_exclusion(&mut self, clause: &str) -> bool {
        let window = &self.output[self.bracket.start..];
        let is_unit = |token: &Token| ["ROWS", "RANGE", "GROUPS"].iter().any(|word| is_word(token, word));
        let Some((frame, _)) = outer_tokens(window).filter(|(_, token)| is_unit(token)).last() else {
            return false;
        };
        let has_order = outer_tokens(window).any(|(at, _)| starts_with(&window[at..], "ORDER BY"));
        let mut key =
            if has_order { vec![Token::Comma] } else { ["ORDER", "BY"].map(Token::make_keyword).into() };
        key.push(clause_mark(clause));
        let span = window[frame].span;
        let at = self.bracket.start + frame;
        self.output.splice(at..at, key.into_iter().map(|token| TokenWithSpan::new(token, span)));
        true
    }

    /// DuckDB's `USING SAMPLE 10%`, `10 PERCENT`, `10 ROWS` or `10`.
    fn sample(&mut self, rest: &[TokenWithSpan]) -> Result<usize> {
        if self.bracket.has_join {
            return Err(Error::unsupported("USING SAMPLE after a join (put the join into a subquery)"));
        }
        let unit = rest.get(3).map_or(&Token::EOF, |unit| &unit.token);
        let is_share = *unit == Token::Mod || is_word(unit, "PERCENT");
        let words = ["TABLESAMPLE", if is_share { "PERCENT" } else { "ROWS" }].map(Token::make_keyword);
        let [verb, own_unit] = words;
        self.emit(rest[0].span, [verb, Token::LParen, rest[2].token.clone(), own_unit, Token::RParen]);
        Ok(3 + usize::from(is_share || is_word(unit, "ROWS")))
    }
}
