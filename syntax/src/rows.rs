//! The grammar of the statements that change rows.

use lakebed_format::{Error, Result};
use sqlparser::ast::{Expr, TableWithJoins};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::IntoOurs;
use crate::{
    Assignments, Insert, InsertMode, Merge, MergeAction, MergeClause, PartitionClause, Sides, Statement,
    Target,
};

impl Cursor<'_> {
    pub fn change_of_rows(&mut self) -> Option<Result<Statement>> {
        let verb =
            self.any(&["INSERT OVERWRITE", "INSERT", "UPSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE"])?;
        let statement = match verb {
            "INSERT OVERWRITE" => self.insert(InsertMode::Overwrite),
            "INSERT" => self.insert(InsertMode::Append),
            "UPSERT" => self.insert(InsertMode::Upsert),
            "UPDATE" => self.update(),
            "DELETE" => self.delete(),
            "MERGE" => self.merge(),
            _ => self.truncate(),
        };
        let lacking = ["ON CONFLICT", "ON DUPLICATE KEY", "RETURNING", "ORDER BY", "LIMIT"];
        Some(statement.and_then(|statement| self.refuse(&format!("{verb} … "), &lacking).map(|()| statement)))
    }

    fn insert(&mut self, mode: InsertMode) -> Result<Statement> {
        self.refuse("INSERT ", &["OR REPLACE", "OR IGNORE", "IGNORE"])?;
        if !self.words("INTO") && mode != InsertMode::Overwrite {
            return self.expected("INTO");
        }
        self.before_name(&["TABLE"]);
        let table = self.path()?;
        let columns = |cursor: &mut Self| {
            (cursor.sees_symbol(0, Token::LParen) && !cursor.sees_query())
                .then(|| cursor.list(Self::name))
                .transpose()
        };
        let before = columns(self)?;
        let partition =
            self.words("PARTITION").then(|| self.partition_clause()).transpose()?.unwrap_or_default();
        let columns = before.map_or_else(|| columns(self), |before| Ok(Some(before)))?.unwrap_or_default();
        self.refuse("INSERT … ", &["BY NAME", "DEFAULT VALUES"])?;
        Ok(Statement::Insert(Insert { mode, table, partition, columns, source: self.query()? }))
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
        self.separated(Token::Comma, |cursor| {
            if cursor.sees_symbol(0, Token::LParen) {
                return Err(Error::unsupported("SET (a, b) = …"));
            }
            let column = cursor.path()?;
            cursor.parser.expect_token(&Token::Eq).ours()?;
            Ok((column, cursor.value()?))
        })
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
            None => Ok(Statement::Merge(Box::new(Merge { target, source, on, clauses }))),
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
            Some("INSERT") => {
                self.refuse("INSERT ", &["DEFAULT VALUES", "BY NAME"])?;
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
