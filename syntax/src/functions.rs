//! The grammar of CREATE FUNCTION.

use lakebed_format::{Error, Field, Result, Type, same_name};
use sqlparser::ast::{Expr, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::IntoOurs;

/// A function in SQL, from its parameters on.
#[derive(Debug)]
pub struct FunctionDefinition {
    /// The name of each parameter, and its type if it has one.
    pub parameters: Vec<(String, Option<Type>)>,
    /// What the function computes.
    pub body: FunctionBody,
    /// What COMMENT says.
    pub comment: Option<String>,
}

/// What a function computes.
#[derive(Debug)]
pub enum FunctionBody {
    /// A value, and the type that it is converted to if one is stated.
    Value(Box<Expr>, Option<Type>),
    /// Rows, and the names and types of their columns if those are stated.
    Rows(Box<Query>, Vec<Field>),
}

impl Cursor<'_> {
    fn function_parameters(&mut self) -> Result<Vec<(String, Option<Type>)>> {
        if self.sees_symbol(1, Token::RParen) {
            return self.in_brackets(|_| Ok(Vec::new()));
        }
        let parameters = self.list(|cursor| {
            let name = cursor.name()?;
            let has_type = !cursor.sees_symbol(0, Token::Comma) && !cursor.sees_symbol(0, Token::RParen);
            let data_type = has_type.then(|| cursor.data_type(&name)).transpose()?;
            Ok((name, data_type))
        })?;
        for (position, (name, _)) in parameters.iter().enumerate() {
            if parameters[..position].iter().any(|(other, _)| same_name(other, name)) {
                return Err(Error::invalid(format!("the function has the parameter {name} twice")));
            }
        }
        Ok(parameters)
    }

    pub fn function_definition(&mut self) -> Result<FunctionDefinition> {
        let parameters = self.function_parameters()?;
        let mut columns = None;
        let mut data_type = None;
        if self.words("RETURNS TABLE") {
            let column = |cursor: &mut Self| {
                let name = cursor.name()?;
                Ok(Field::new(&name, cursor.data_type(&name)?))
            };
            columns = Some(if self.sees_symbol(0, Token::LParen) { self.list(column)? } else { Vec::new() });
        } else if self.words("RETURNS") {
            data_type = Some(self.data_type("of the result")?);
        }
        let mut comment = None;
        self.function_traits(&mut comment)?;
        if self.any(&["RETURN", "AS"]).is_none() {
            return self.expected("RETURN or AS");
        }
        if self.words("TABLE") {
            columns.get_or_insert_default();
        }
        let body = |cursor: &mut Cursor<'_>| match columns {
            Some(columns) => Ok::<_, Error>(FunctionBody::Rows(cursor.query()?, columns)),
            None if cursor.sees("SELECT") || cursor.sees("WITH") => {
                Ok(FunctionBody::Value(Box::new(Expr::Subquery(cursor.query()?)), data_type))
            }
            None => Ok(FunctionBody::Value(Box::new(cursor.part(Parser::parse_expr)?), data_type)),
        };
        // PostgreSQL and Snowflake have the body in a string.
        let body = match self.parser.peek_token().token {
            Token::DollarQuotedString(text) => {
                self.parser.advance_token();
                let tokens = crate::text::tokenize(&text.value)?.0;
                let mut inner = Cursor::over(&text.value, tokens, Vec::new());
                let body = body(&mut inner)?;
                inner.symbol(Token::SemiColon);
                inner.parser.expect_token(&Token::EOF).ours().map(|_| body)?
            }
            _ => body(self)?,
        };
        self.function_traits(&mut comment)?;
        Ok(FunctionDefinition { parameters, body, comment })
    }

    /// The clauses around the body. Whether a function is deterministic follows from its body, whatever they say.
    fn function_traits(&mut self, comment: &mut Option<String>) -> Result<()> {
        loop {
            if self.words("COMMENT") {
                self.symbol(Token::Eq);
                *comment = Some(self.string()?);
            } else if self
                .any(&["LANGUAGE SQL", "DETERMINISTIC", "IMMUTABLE", "STABLE", "READS SQL DATA"])
                .is_none()
            {
                return self.refuse("a function in another ", &["LANGUAGE"]);
            }
        }
    }
}
