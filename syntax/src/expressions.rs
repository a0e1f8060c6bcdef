//! The expressions of other dialects that `sqlparser` does not parse by itself.

use sqlparser::ast::{
    BinaryOperator, Expr, Ident, Interval, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, ObjectName,
    OneOrManyWithParens, UnaryOperator,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::nodes::{binary, call};
use crate::tokens::is_word;

type Parsed = Result<Expr, ParserError>;

fn ahead<'p>(parser: &'p Parser, distance: usize) -> &'p Token {
    &parser.token_at(parser.index() + distance).token
}

/// Parses the expression that starts here, if it is one of these.
pub(super) fn prefix(parser: &mut Parser) -> Option<Parsed> {
    let first = ahead(parser, 0);
    if *first == Token::LBracket {
        return is_comprehension(parser).then(|| comprehension(parser));
    }
    if is_word(first, "INTERVAL") {
        return interval(parser);
    }
    // The parser expects a query after these words.
    let name = ["array", "exists"].into_iter().find(|name| is_word(first, name))?;
    let inner = (1..).map(|distance| ahead(parser, distance)).find(|token| **token != Token::LParen)?;
    let has_query = ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| is_word(inner, word));
    (*ahead(parser, 1) == Token::LParen && !has_query).then(|| {
        parser.advance_token();
        parser.parse_function(ObjectName::from(vec![Ident::new(name)]))
    })
}

/// Whether the square bracket that opens here has FOR in it.
fn is_comprehension(parser: &Parser) -> bool {
    let mut depth = 0;
    for token in (0..).map(|distance| ahead(parser, distance)) {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth -= 1,
            _ => {}
        }
        if depth == 0 || *token == Token::EOF || (depth == 1 && *token == Token::Comma) {
            break;
        }
        if depth == 1 && is_word(token, "FOR") {
            return true;
        }
    }
    false
}

/// DuckDB's `[value FOR name IN array IF condition]`.
fn comprehension(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let value = parser.parse_expr()?;
    parser.expect_keyword(Keyword::FOR)?;
    let name = parser.parse_identifier()?;
    parser.expect_keyword(Keyword::IN)?;
    let lambda = |body: Expr| {
        let params =
            OneOrManyWithParens::One(LambdaFunctionParameter { name: name.clone(), data_type: None });
        Expr::Lambda(LambdaFunction { params, body: Box::new(body), syntax: LambdaSyntax::Arrow })
    };
    let mut array = parser.parse_expr()?;
    if parser.parse_keyword(Keyword::IF) {
        array = call("array_filter", vec![array, lambda(parser.parse_expr()?)]);
    }
    parser.expect_token(&Token::RBracket)?;
    Ok(call("array_transform", vec![array, lambda(value)]))
}

/// MySQL's `INTERVAL t.days + 1 DAY`, and Spark's `INTERVAL 1 DAY 2 HOURS`.
fn interval(parser: &mut Parser) -> Option<Parsed> {
    if !matches!(ahead(parser, 1), Token::Word(_) | Token::Number(..))
        || is_word(ahead(parser, 1), "INTERVAL")
    {
        return None;
    }
    let term = |parser: &mut Parser| {
        let value = Box::new(parser.parse_expr()?);
        if !parser.next_token_is_temporal_unit() {
            return parser.expected("a unit of time", parser.peek_token());
        }
        Ok(Expr::Interval(Interval {
            value,
            leading_field: Some(parser.parse_date_time_field()?),
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }))
    };
    let sum = |parser: &mut Parser| {
        parser.advance_token();
        let mut sum = term(parser)?;
        while matches!(ahead(parser, 0), Token::Number(..)) {
            sum = binary(sum, BinaryOperator::Plus, term(parser)?);
        }
        Ok(sum)
    };
    parser.maybe_parse(sum).transpose()
}

/// Whether the colon that comes is outside the brackets of a slice or of a struct's literal.
fn is_path_colon(parser: &Parser) -> bool {
    let mut depth = 0;
    for index in (0..parser.index()).rev() {
        match &parser.token_at(index).token {
            Token::RParen | Token::RBracket | Token::RBrace => depth += 1,
            opening @ (Token::LParen | Token::LBracket | Token::LBrace) if depth == 0 => {
                return *opening == Token::LParen;
            }
            Token::LParen | Token::LBracket | Token::LBrace => depth -= 1,
            _ => {}
        }
    }
    true
}

fn is_power(parser: &Parser) -> bool {
    *ahead(parser, 0) == Token::Mul && *ahead(parser, 1) == Token::Mul
}

fn is_mod(parser: &Parser) -> bool {
    is_word(ahead(parser, 0), "MOD") && matches!(ahead(parser, 1), Token::Number(..))
}

/// How tightly an operator binds.
pub(super) enum Binding {
    /// As a cast does. The operators that reach into JSON do so.
    Tightest,
    /// More tightly than a product.
    Power,
    Product,
    /// More loosely than arithmetic, and more tightly than comparisons.
    Concatenation,
}

/// How tightly the operator that comes binds, where that differs from what the parser holds.
pub(super) fn binding(parser: &Parser) -> Option<Binding> {
    match ahead(parser, 0) {
        Token::StringConcat => Some(Binding::Concatenation),
        Token::LongArrow | Token::HashArrow | Token::HashLongArrow | Token::CustomBinaryOperator(_) => {
            Some(Binding::Tightest)
        }
        Token::Colon if matches!(ahead(parser, 1), Token::Word(_)) && is_path_colon(parser) => {
            Some(Binding::Tightest)
        }
        _ if is_power(parser) => Some(Binding::Power),
        _ => is_mod(parser).then_some(Binding::Product),
    }
}

/// DuckDB's `part IN [list]`, and `part IN whole` for text or an array.
fn membership(part: Expr, whole: Expr, is_list: bool, negated: bool) -> Expr {
    if is_list {
        return Expr::InUnnest { expr: Box::new(part), array_expr: Box::new(whole), negated };
    }
    let test = call("contains", vec![whole, part]);
    if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(test) } } else { test }
}

/// Parses `DIV`, `MOD`, `**` or an IN without round brackets, and its right operand, if one of them comes.
pub(super) fn infix(parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
    let is_negated = is_word(ahead(parser, 0), "NOT");
    let start = usize::from(is_negated);
    let whole = ahead(parser, start + 1);
    if is_word(ahead(parser, start), "IN")
        && matches!(whole, Token::LBracket | Token::Word(_))
        && !is_word(whole, "UNNEST")
    {
        let is_list = *whole == Token::LBracket;
        (0..=start).for_each(|_| parser.advance_token());
        return Some(
            parser
                .parse_subexpr(precedence)
                .map(|whole| membership(left.clone(), whole, is_list, is_negated)),
        );
    }
    let (operator, length) = match ahead(parser, 0) {
        word if is_word(word, "DIV") => (BinaryOperator::MyIntegerDivide, 1),
        _ if is_mod(parser) => (BinaryOperator::Modulo, 1),
        _ if is_power(parser) => (BinaryOperator::Custom("**".to_owned()), 2),
        _ => return None,
    };
    (0..length).for_each(|_| parser.advance_token());
    Some(parser.parse_subexpr(precedence).map(|right| binary(left.clone(), operator, right)))
}
