//! What the parser accepts in queries and types.

use std::any::TypeId;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::expressions::{self, Binding};

#[derive(Debug)]
pub(super) struct LakebedDialect;

macro_rules! supports {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool { true })*
    };
}

/// The keyword after the query in brackets that starts at the token `start`, if one starts there.
fn word_after_query(parser: &Parser, start: usize) -> Option<Keyword> {
    let keyword = |token: &Token| if let Token::Word(word) = token { Some(word.keyword) } else { None };
    let mut tokens = (start..).map(|index| &parser.token_at(index).token);
    let mut depth = 0;
    let first_word = tokens.find(|token| {
        depth += usize::from(**token == Token::LParen);
        **token != Token::LParen
    })?;
    if depth == 0 || !matches!(keyword(first_word)?, Keyword::SELECT | Keyword::WITH | Keyword::VALUES) {
        return None;
    }
    while depth > 0 {
        match tokens.next()? {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::EOF => return None,
            _ => {}
        }
    }
    keyword(tokens.next()?)
}

impl Dialect for LakebedDialect {
    /// The parser opens many doors to the generic dialect by its type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        matches!(character, '"' | '`')
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match expressions::binding(parser)? {
            Binding::Tightest => self.prec_value(Precedence::DoubleColon),
            Binding::Power => self.prec_value(Precedence::MulDivModOp) + 1,
            Binding::Product => self.prec_value(Precedence::MulDivModOp),
            Binding::Concatenation => self.prec_value(Precedence::PlusMinus) - 1,
        }))
    }

    /// The parser takes a query that starts with a query in brackets for an expression.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if parser.peek_token_ref().token != Token::LParen {
            return expressions::prefix(parser);
        }
        let start = parser.index();
        let behind = |distance| start.checked_sub(distance).map(|index| &parser.token_at(index).token);
        let is_operator = |word| matches!(word, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT);
        let continues_query = |word| {
            is_operator(word)
                || matches!(word, Keyword::ORDER | Keyword::LIMIT | Keyword::OFFSET | Keyword::FETCH)
        };
        // ANY and ALL have taken their own bracket already. After that of a call, ORDER BY is the call's.
        let is_quantified = matches!(behind(2), Some(Token::Word(word)) if matches!(word.keyword, Keyword::ANY | Keyword::ALL | Keyword::SOME));
        let is_own = |word| is_operator(word) || (is_quantified && continues_query(word));
        if behind(1) == Some(&Token::LParen) && word_after_query(parser, start).is_some_and(is_own) {
            return Some(parser.parse_query().map(Expr::Subquery));
        }
        let starts_with_from = crate::tokens::is_word(&parser.token_at(start + 1).token, "FROM");
        (starts_with_from || word_after_query(parser, start + 1).is_some_and(continues_query)).then(|| {
            parser.advance_token();
            let query = parser.parse_query()?;
            parser.expect_token(&Token::RParen).map(|_| Expr::Subquery(query))
        })
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        expressions::infix(parser, left, precedence)
    }

    /// The parser keeps these words for clauses that no query of ours has in that place.
    fn is_column_alias(&self, word: &Keyword, _: &mut Parser) -> bool {
        matches!(word, Keyword::TOP | Keyword::VIEW | Keyword::ANALYZE | Keyword::EXPLAIN)
            || !RESERVED_FOR_COLUMN_ALIAS.contains(word)
    }

    supports!(
        allow_extract_custom,
        allow_extract_single_quotes,
        support_map_literal_syntax,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_data_type_signed_suffix,
        supports_dictionary_syntax,
        supports_extract_comma_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_in_empty_list,
        supports_lambda_functions,
        supports_left_associative_joins_without_parens,
        supports_limit_comma,
        supports_map_literal_with_angle_brackets,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_numeric_literal_underscores,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_select_expr_star,
        supports_select_item_multi_column_alias,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_ilike,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_struct_literal,
        supports_table_versioning,
        supports_unicode_string_literal,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );
}
