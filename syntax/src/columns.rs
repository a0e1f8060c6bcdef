//! The grammar of a table's columns and constraints.

use lakebed_format::{Error, Field, Formula, Generated, Identity, Result, Type};
use lakebed_table::KeyMode;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::IntoOurs;
use crate::{CheckClause, TableClauses, column_type};

const LACKING_CONSTRAINTS: [&str; 3] = ["FOREIGN KEY", "UNIQUE", "REFERENCES"];
/// PostgreSQL's names of integers that number their rows.
const SERIALS: [&str; 3] = ["SMALLSERIAL", "SERIAL", "BIGSERIAL"];

/// A column, with the constraints that are written after its type.
pub(crate) struct ColumnDefinition {
    pub field: Field,
    pub key: Option<KeyMode>,
    pub checks: Vec<CheckClause>,
}

/// A constraint that stands apart from the columns.
pub(crate) enum Constraint {
    Key(Vec<String>, KeyMode),
    Check(CheckClause),
}

fn counting_from_one(is_always: bool) -> Identity {
    Identity { start: 1, step: 1, is_always, counter: String::new() }
}

impl Cursor<'_> {
    /// A column, a constraint or an index.
    pub fn table_element(&mut self, table: &mut TableClauses) -> Result<()> {
        match self.constraint()? {
            Some(Constraint::Key(columns, mode)) => return table.set_key(columns, mode),
            Some(Constraint::Check(check)) => {
                table.checks.push(check);
                return Ok(());
            }
            None => {}
        }
        // A column called `index` may have a type with a length.
        if self.sees("INDEX")
            && self.sees_symbol(2, Token::LParen)
            && matches!(self.parser.peek_nth_token_ref(3).token, Token::Word(_))
        {
            self.parser.advance_token();
            table.bloom_filters.push((self.name()?, self.indexed_column()?));
            self.words("USING");
            return self.require("BLOOMFILTER");
        }
        let name = self.name()?;
        self.table_column(name, table)
    }

    pub fn table_column(&mut self, name: String, table: &mut TableClauses) -> Result<()> {
        let ColumnDefinition { field, key, checks } = self.column_definition(name.clone())?;
        table.columns.push(field);
        table.checks.extend(checks);
        key.map_or(Ok(()), |mode| table.set_key(vec![name], mode))
    }

    /// The constraint that starts here, if one does.
    pub fn constraint(&mut self) -> Result<Option<Constraint>> {
        let name = self.words("CONSTRAINT").then(|| self.name()).transpose()?;
        // Without a bracket, these words can be the names of columns.
        let is_certain = name.is_some() || self.sees_symbol(1, Token::LParen);
        self.refuse("", &LACKING_CONSTRAINTS[..if is_certain { 3 } else { 1 }])?;
        if self.words("PRIMARY KEY") {
            return Ok(Some(Constraint::Key(self.list(Self::name)?, self.key_mode()?)));
        }
        if is_certain && self.words("CHECK") {
            return Ok(Some(Constraint::Check(CheckClause { name, sql: self.bracketed_text()? })));
        }
        if name.is_some() { self.expected("PRIMARY KEY or CHECK") } else { Ok(None) }
    }

    pub fn key_mode(&mut self) -> Result<KeyMode> {
        let (switch, validation) = (
            self.any(&["ENABLE", "DISABLE", "ENFORCED", "NOT ENFORCED"]),
            self.any(&["VALIDATE", "NOVALIDATE"]),
        );
        self.any(&["RELY", "NORELY"]);
        match (switch, validation) {
            (None | Some("ENABLE" | "ENFORCED"), None | Some("VALIDATE")) => Ok(KeyMode::Enforced),
            (Some("DISABLE" | "NOT ENFORCED"), None | Some("NOVALIDATE")) => Ok(KeyMode::Unchecked),
            _ => Err(Error::invalid("a primary key is ENABLE VALIDATE RELY or DISABLE NOVALIDATE RELY")),
        }
    }

    pub fn data_type(&mut self, column: &str) -> Result<Type> {
        column_type(&self.parser.parse_data_type().ours()?)
            .map_err(|error| error.within(format!("column {column}")))
    }

    /// The text of the expression after DEFAULT.
    pub fn default(&mut self) -> Result<String> {
        if self.sees_string() {
            return Ok(format!("'{}'", self.string()?.replace('\'', "''")));
        }
        // Stops short of `NOT NULL`, which would read as an operator.
        Ok(self.with_text(|cursor| cursor.expression(20))?.1)
    }

    /// The text of an expression in brackets.
    fn bracketed_text(&mut self) -> Result<String> {
        self.in_brackets(|cursor| Ok(cursor.with_text(|cursor| cursor.expression(0))?.1))
    }

    /// What follows the name of a column.
    pub fn column_definition(&mut self, name: String) -> Result<ColumnDefinition> {
        let serial = self.any(&SERIALS);
        let data_type = match serial {
            Some("SMALLSERIAL") => Type::SmallInt,
            Some("SERIAL") => Type::Int,
            Some(_) => Type::BigInt,
            None => self.data_type(&name)?,
        };
        let mut column =
            ColumnDefinition { field: Field::new(&name, data_type), key: None, checks: Vec::new() };
        let mut generated = Vec::from_iter(serial.map(|_| Generated::Identity(counting_from_one(false))));
        loop {
            let name = self.words("CONSTRAINT").then(|| self.name()).transpose()?;
            self.refuse("", &LACKING_CONSTRAINTS)?;
            self.refuse("", &["COLLATE"])?;
            let field = &mut column.field;
            match self.any(&["NOT NULL", "NULL", "DEFAULT", "COMMENT", "PRIMARY KEY", "CHECK"]) {
                Some("DEFAULT") => field.default = Some(self.default()?),
                Some("COMMENT") => field.comment = Some(self.string()?),
                Some("PRIMARY KEY") => column.key = Some(self.key_mode()?),
                Some("CHECK") => column.checks.push(CheckClause { name, sql: self.bracketed_text()? }),
                Some(nullability) => field.nullable = nullability == "NULL",
                None if name.is_some() => return self.expected("PRIMARY KEY, CHECK or NOT NULL"),
                None => match self.generation()? {
                    Some(generation) => generated.push(generation),
                    None => break,
                },
            }
        }
        if generated.len() + usize::from(column.field.default.is_some()) > 1 {
            return Err(Error::invalid(format!(
                "column {name} can have only one DEFAULT, formula or identity"
            )));
        }
        column.field.generated = generated.pop().map(Box::new);
        Ok(column)
    }

    /// The clause that makes a column a generated one, if one comes.
    fn generation(&mut self) -> Result<Option<Generated>> {
        let identities = [
            "GENERATED ALWAYS AS IDENTITY",
            "GENERATED BY DEFAULT AS IDENTITY",
            "AUTO_INCREMENT",
            "AUTOINCREMENT",
            "IDENTITY",
        ];
        if let Some(phrase) = self.any(&identities) {
            return Ok(Some(Generated::Identity(self.identity(phrase == identities[0])?)));
        }
        if !(self.words("GENERATED ALWAYS AS") || (self.sees_symbol(1, Token::LParen) && self.words("AS"))) {
            return Ok(None);
        }
        let formula = Formula::new(self.bracketed_text()?);
        self.any(&["STORED", "VIRTUAL"]);
        Ok(Some(Generated::Formula(formula)))
    }

    /// `(START WITH 5 INCREMENT BY 2)`, or Snowflake's `(5, 2)` and `START 5 INCREMENT 2`.
    fn identity(&mut self, is_always: bool) -> Result<Identity> {
        let mut identity = counting_from_one(is_always);
        let is_bracketed = self.symbol(Token::LParen);
        if is_bracketed && !matches!(self.parser.peek_token_ref().token, Token::Word(_)) {
            identity.start = self.integer()?;
            if self.symbol(Token::Comma) {
                identity.step = self.integer()?;
            }
        }
        while let Some(phrase) = self.any(&["START WITH", "START", "INCREMENT BY", "INCREMENT"]) {
            *(if phrase.starts_with("START") { &mut identity.start } else { &mut identity.step }) =
                self.integer()?;
        }
        if is_bracketed && !self.symbol(Token::RParen) { self.expected(")") } else { Ok(identity) }
    }

    fn integer(&mut self) -> Result<i64> {
        let sign = if self.symbol(Token::Minus) { -1 } else { 1 };
        let number = i128::from(self.parser.parse_literal_uint().ours()?) * sign;
        i64::try_from(number).map_err(|_| Error::invalid(format!("{number} does not fit a BIGINT")))
    }
}
