//! The grammar of the statements that change rows.

use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, TableWithJoins, With};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::IntoOurs;
use crate::tokens::is_word;
use crate::{
    Assignments, Insert, InsertMode, Merge, MergeAction, MergeClause, OnConflict, PartitionClause, Sides,
    Statement, Target, compose,
};

const VERBS: [&str; 11] = [
    "INSERT OVERWRITE",
    "INSERT OR REPLACE",
    "INSERT OR IGNORE",
    "INSERT IGNORE",
    "INSERT",
    "REPLACE",
    "UPSERT",
    "UPDATE",
    "DELETE",
    "MERGE",
    "TRUNCATE",
];

/// The column in MySQL's `VALUES(column)` or `alias.column`, which both name a value of the new row.
fn column_of_new_row(value: &Expr, alias: Option<&str>) -> Option<String> {
    match value {
        Expr::CompoundIdentifier(path) if path.len() == 2 && same_name(&path[0].value, alias?) => {
            Some(path[1].value.clone())
        }
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("values") => match &call.args {
            FunctionArguments::List(list) => match &list.args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(column)))] => {
                    Some(column.value.clone())
                }
                _ => None,
            },
            _ => None,
        },
        _ => None,
    }
}

impl Cursor<'_> {
    pub fn change_of_rows(&mut self) -> Option<Result<Statement>> {
        let verb = self.any(&VERBS)?;
        let statement = match verb {
            "INSERT OVERWRITE" => self.insert(InsertMode::Overwrite, false),
            "INSERT OR REPLACE" | "REPLACE" => self.insert(InsertMode::Replace, false),
            "INSERT OR IGNORE" | "INSERT IGNORE" => self.insert(InsertMode::Append, true),
            "INSERT" => self.insert(InsertMode::Append, false),
            "UPSERT" => self.insert(InsertMode::Upsert, false),
            "UPDATE" => self.update(),
            "DELETE" => self.delete(),
            "MERGE" => self.merge(),
            _ => return Some(self.truncate()),
        };
        Some(statement.and_then(|statement| {
            self.refuse(&format!("{verb} … "), &["ORDER BY", "LIMIT"])?;
            if !self.words("RETURNING") {
                return Ok(statement);
            }
            Ok(Statement::Returning(Box::new(statement), self.part(Parser::parse_projection)?))
        }))
    }

    /// Whether WITH comes, and a change of rows after its queries.
    pub fn sees_change_after_with(&self) -> bool {
        let mut depth = 0;
        let mut tokens = (self.parser.index()..).map(|index| &self.parser.token_at(index).token).peekable();
        while self.sees("WITH")
            && let Some(token) = tokens.next_if(|token| **token != Token::EOF)
        {
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            let next = tokens.peek().copied().unwrap_or(&Token::EOF);
            if depth == 0 && *token == Token::RParen && *next != Token::Comma && !is_word(next, "AS") {
                return VERBS.iter().any(|verb| is_word(next, verb));
            }
        }
        false
    }

    pub fn change_after_with(&mut self) -> Result<Statement> {
        self.require("WITH")?;
        let recursive = self.words("RECURSIVE");
        let cte_tables = self.separated(Token::Comma, |cursor| cursor.part(Parser::parse_cte))?;
        let with = With { with_token: AttachedToken::empty(), recursive, cte_tables };
        let change = self.change_of_rows().unwrap_or_else(|| self.expected("a statement"))?;
        Ok(Statement::With(Box::new(with), Box::new(change)))
    }

    fn insert(&mut self, mode: InsertMode, skips_taken_keys: bool) -> Result<Statement> {
        if !self.words("INTO") && mode != InsertMode::Overwrite {
            return self.expected("INTO");
        }
        self.before_name(&["TABLE"]);
        let table = self.path()?;
        let alias = self.words("AS").then(|| self.parser.parse_identifier().ours()).transpose()?;
        let columns = |cursor: &mut Self| {
            (cursor.sees_symbol(0, Token::LParen) && !cursor.sees_query())
                .then(|| cursor.list(Self::name))
                .transpose()
        };
        let before = columns(self)?;
        let partition =
            self.words("PARTITION").then(|| self.partition_clause()).transpose()?.unwrap_or_default();
        let columns = before.map_or_else(|| columns(self), |before| Ok(Some(before)))?.unwrap_or_default();
        let is_by_name = self.any(&["BY NAME", "BY POSITION"]) == Some("BY NAME");
        let replaced = self.after("REPLACE WHERE")?.map(Box::new);
        let source = (!self.words("DEFAULT VALUES")).then(|| self.query()).transpose()?;
        let on_conflict = if skips_taken_keys { Some(OnConflict::default()) } else { self.on_conflict()? };
        if is_by_name && !columns.is_empty() {
            return Err(Error::invalid("BY NAME leaves no room for a list of columns"));
        }
        let clauses =
            [mode != InsertMode::Append || !partition.is_empty(), replaced.is_some(), on_conflict.is_some()];
        if clauses.into_iter().filter(|is_there| *is_there).count() > 1 {
            return Err(Error::invalid(
                "REPLACE WHERE and ON CONFLICT go only with a plain INSERT INTO, and not together",
            ));
        }
        let on_conflict = on_conflict.map(Box::new);
        Ok(Statement::Insert(Insert {
            mode,
            table,
            partition,
            columns,
            is_by_name,
            replaced,
            source,
            alias,
            on_conflict,
        }))
    }

    /// PostgreSQL's ON CONFLICT or MySQL's ON DUPLICATE KEY UPDATE, if one comes.
    fn on_conflict(&mut self) -> Result<Option<OnConflict>> {
        if self.words("ON CONFLICT") {
            self.refuse("ON CONFLICT ", &["ON CONSTRAINT"])?;
            let key = if self.sees_symbol(0, Token::LParen) { self.list(Self::name)? } else { Vec::new() };
            if self.words("DO NOTHING") {
                return Ok(Some(OnConflict { key, ..OnConflict::default() }));
            }
            self.require("DO UPDATE SET")?;
            return Ok(Some(OnConflict {
                key,
                assignments: Some(self.assignments()?),
                condition: self.after("WHERE")?,
            }));
        }
        let new_row = self.words("AS").then(|| self.name()).transpose()?;
        if new_row.is_none() && !self.sees("ON DUPLICATE") {
            return Ok(None);
        }
        self.require("ON DUPLICATE KEY UPDATE")?;
        let mut assignments = self.assignments()?;
        for (_, value) in &mut assignments {
            compose::for_own_parts(value, |part| {
                if let Some(column) = column_of_new_row(part, new_row.as_deref()) {
                    *part = compose::column(&Ident::new(OnConflict::NEW_ROW), &column);
                }
            });
        }
        Ok(Some(OnConflict { assignments: Some(assignments), ..OnConflict::default() }))
    }

    fn partition_clause(&mut self) -> Result<PartitionClause> {
        self.list(|cursor| {
            Ok((cursor.transform()?, cursor.symbol(Token::Eq).then(|| cursor.value()).transpose()?))
        })
    }

    /// What follows the first of `PARTITION (…), PARTITION (…)`.
    pub fn partition_clauses(&mut self) -> Result<Vec<PartitionClause>> {
        let mut clauses = vec![self.partition_clause()?];
        while self.symbol(Token::Comma) && self.words("PARTITION") {
            clauses.push(self.partition_clause()?);
        }
        Ok(clauses)
    }

    fn truncate(&mut self) -> Result<Statement> {
        self.before_name(&["TABLE"]);
        let table = self.path()?;
        let partitions =
            self.words("PARTITION").then(|| self.partition_clauses()).transpose()?.unwrap_or_default();
        Ok(Statement::Truncate { table, partitions })
    }

    fn value(&mut self) -> Result<Expr> {
        self.part(Parser::parse_expr)
    }

    fn after(&mut self, word: &str) -> Result<Option<Expr>> {
        self.words(word).then(|| self.value()).transpose()
    }

    fn target(&mut self) -> Result<Target> {
        let table = self.path()?;
        self.refuse("a change of rows with ", &["VERSION AS OF", "TIMESTAMP AS OF", "PARTITION"])?;
        let is_next_clause = ["SET", "WHERE", "USING", "RETURNING", "ORDER", "LIMIT", "JOIN"]
            .iter()
            .any(|word| self.sees(word));
        let has_alias = self.words("AS") || !(is_next_clause || self.is_at_end());
        Ok(Target { table, alias: has_alias.then(|| self.parser.parse_identifier().ours()).transpose()? })
    }

    fn tables_after(&mut self, word: &str) -> Result<Vec<TableWithJoins>> {
        let tables = self
            .words(word)
            .then(|| self.separated(Token::Comma, |cursor| cursor.part(Parser::parse_table_and_joins)));
        Ok(tables.transpose()?.unwrap_or_default())
    }

    fn assignments(&mut self) -> Result<Assignments> {
        let assignment = |cursor: &mut Self| {
            let is_row = cursor.sees_symbol(0, Token::LParen);
            let columns = if is_row { cursor.list(Self::path)? } else { vec![cursor.path()?] };
            cursor.parser.expect_token(&Token::Eq).ours()?;
            if is_row && cursor.sees_query() {
                return Err(Error::unsupported("SET (a, b) = (SELECT …)"));
            }
            let values = if is_row { cursor.list(Self::value)? } else { vec![cursor.value()?] };
            if columns.len() != values.len() {
                return Err(Error::invalid(format!(
                    "SET has {} values for {} columns",
                    values.len(),
                    columns.len()
                )));
            }
            Ok(columns.into_iter().zip(values))
        };
        Ok(self.separated(Token::Comma, assignment)?.into_iter().flatten().collect())
    }

    fn update(&mut self) -> Result<Statement> {
        let target = self.target()?;
        self.refuse("UPDATE … ", &["JOIN", "INNER JOIN", "LEFT JOIN"])?;
        self.require("SET")?;
        Ok(Statement::Update {
            target,
            assignments: self.assignments()?,
            from: self.tables_after("FROM")?,
            filter: self.after("WHERE")?,
        })
    }

    fn delete(&mut self) -> Result<Statement> {
        self.require("FROM")?;
        Ok(Statement::Delete {
            target: self.target()?,
            using: self.tables_after("USING")?,
            filter: self.after("WHERE")?,
        })
    }

    fn merge(&mut self) -> Result<Statement> {
        let evolves_schema = self.words("WITH SCHEMA EVOLUTION");
        self.words("INTO");
        let target = self.target()?;
        self.require("USING")?;
        let source = self.part(Parser::parse_table_factor)?;
        self.refuse("MERGE … ", &["USING"])?;
        self.require("ON")?;
        let (on, mut clauses) = (self.value()?, Vec::new());
        self.require("WHEN")?;
        while clauses.is_empty() || self.words("WHEN") {
            clauses.push(self.merge_clause()?);
        }
        let is_unreachable = |(place, clause): (usize, &MergeClause)| {
            clauses[..place]
                .iter()
                .any(|earlier| earlier.sides == clause.sides && earlier.condition.is_none())
        };
        match clauses.iter().enumerate().position(is_unreachable) {
            Some(place) => Err(Error::invalid(format!(
                "no row reaches WHEN clause {}: an earlier one has no condition",
                place + 1
            ))),
            None => Ok(Statement::Merge(Box::new(Merge { target, source, on, clauses, evolves_schema }))),
        }
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        let (sides, verbs): (_, &[&str]) =
            match self.any(&["MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED"]) {
                Some("MATCHED") => (Sides::Both, &["UPDATE SET", "DELETE", "DO NOTHING"]),
                Some("NOT MATCHED BY SOURCE") => (Sides::Target, &["UPDATE SET", "DELETE", "DO NOTHING"]),
                Some(_) => (Sides::Source, &["INSERT", "DO NOTHING"]),
                None => return self.expected("MATCHED or NOT MATCHED"),
            };
        let condition = self.after("AND")?;
        self.require("THEN")?;
        let action = match self.any(verbs) {
            Some("UPDATE SET") if sides == Sides::Both && self.symbol(Token::Mul) => {
                MergeAction::Update(None)
            }
            Some("UPDATE SET") => MergeAction::Update(Some(self.assignments()?)),
            Some("INSERT") if self.symbol(Token::Mul) => MergeAction::Insert(None),
            Some("INSERT") if self.words("BY NAME") => MergeAction::Insert(None),
            Some("INSERT") => {
                self.refuse("INSERT ", &["DEFAULT VALUES"])?;
                let columns = self
                    .sees_symbol(0, Token::LParen)
                    .then(|| self.list(Self::path))
                    .transpose()?
                    .unwrap_or_default();
                self.require("VALUES")?;
                MergeAction::Insert(Some((
                    columns.into_iter().filter_map(|mut path| path.pop()).collect(),
                    self.list(Self::value)?,
                )))
            }
            Some("DELETE") => MergeAction::Delete,
            Some(_) => MergeAction::Nothing,
            None => return self.expected(&verbs.join(" or ")),
        };
        Ok(MergeClause { sides, condition, action })
    }
}
