//! The grammar of syncs and of adoption, which both bring other systems' tables into the lake.

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{Change, Create, Definition, Path};

/// What CREATE SYNC says after the name.
#[derive(Debug, Default)]
pub struct SyncClauses {
    /// The external catalog.
    pub catalog: String,
    /// The schema in it, unless its usual one is meant.
    pub schema: Option<String>,
    /// The tables to take, or none for all.
    pub tables: Vec<String>,
    /// The tables to leave out.
    pub except: Vec<String>,
    /// The schema that gets the tables.
    pub target: Path,
    /// The mode, if one is stated.
    pub mode: Option<Following>,
    /// The time between runs, if one is stated.
    pub interval_micros: Option<i64>,
}

/// The mode of a sync.
#[derive(Debug)]
pub enum Following {
    /// FULL.
    Full,
    /// INCREMENTAL, with its column.
    Incremental(String),
    /// CDC.
    Cdc,
}

/// What a new table adopts.
#[derive(Debug)]
pub enum Adopted {
    /// A folder of Parquet files, a Delta table or an Iceberg table.
    Location(String),
    /// A table of an external catalog.
    Table(Path),
}

impl Cursor<'_> {
    pub fn sync(&mut self, create: &mut Create) -> Result<Definition> {
        self.require("FROM CATALOG")?;
        let mut sync = SyncClauses { catalog: self.name()?, ..SyncClauses::default() };
        sync.schema = self.any(&["SCHEMA", "DATABASE"]).map(|_| self.name()).transpose()?;
        match self.any(&["TABLES", "EXCEPT"]) {
            Some("TABLES") => sync.tables = self.list(Self::name)?,
            Some(_) => sync.except = self.list(Self::name)?,
            None => {}
        }
        if self.any(&["INTO SCHEMA", "INTO DATABASE"]).is_none() {
            return self.expected("INTO SCHEMA");
        }
        sync.target = self.path()?;
        loop {
            match self.any(&["MODE", "SCHEDULE"]) {
                Some("MODE") => sync.mode = Some(self.sync_mode()?),
                Some(_) => sync.interval_micros = Some(self.schedule()?),
                None if self.description(create)? => {}
                None if self.sees_symbol(1, Token::Eq) => {
                    let (name, _) = (self.setting()?.to_lowercase(), self.symbol(Token::Eq));
                    create.properties.push((name, self.setting()?));
                }
                None => return Ok(Definition::Sync(sync)),
            }
            self.symbol(Token::Comma);
        }
    }

    fn sync_mode(&mut self) -> Result<Following> {
        self.symbol(Token::Eq);
        match self.any(&["FULL", "INCREMENTAL", "CDC"]) {
            Some("FULL") => Ok(Following::Full),
            Some("CDC") => Ok(Following::Cdc),
            Some(_) => self.in_brackets(Self::name).map(Following::Incremental),
            None => self.expected("FULL, INCREMENTAL (column) or CDC"),
        }
    }

    fn schedule(&mut self) -> Result<i64> {
        self.symbol(Token::Eq);
        self.interval("SCHEDULE")
    }

    /// Parses an ALTER clause of a sync, if one comes.
    pub fn sync_change(&mut self) -> Result<Option<Change>> {
        Ok(match self.any(&["SUSPEND", "PAUSE", "RESUME", "RESTART", "SET SCHEDULE", "SET MODE"]) {
            Some("RESTART") => Some(Change::Restart),
            Some("SET SCHEDULE") => Some(Change::SetInterval(self.schedule()?)),
            Some("SET MODE") => {
                return Err(Error::invalid("CREATE OR REPLACE SYNC changes the mode, and keeps the tables"));
            }
            Some(word) => Some(Change::Suspend(word != "RESUME")),
            None => None,
        })
    }

    /// Parses what follows ADOPT.
    pub fn adopted(&mut self, create: &mut Create) -> Result<Definition> {
        self.before_name(&["FROM"]);
        let is_location = matches!(self.parser.peek_token_ref().token, Token::SingleQuotedString(_));
        let source =
            if is_location { Adopted::Location(self.string()?) } else { Adopted::Table(self.path()?) };
        while self.description(create)? || (is_location && self.connection_clause(create)?) {}
        Ok(Definition::Adopted(source))
    }
}
