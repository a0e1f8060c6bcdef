//! The grammar of history and upkeep.

use std::num::NonZeroUsize;

use lakebed_format::{Error, Result};
use sqlparser::ast::TableVersion;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{Path, Statement, TableChange, Upkeep};

impl Cursor<'_> {
    pub fn upkeep(&mut self) -> Result<Option<Statement>> {
        if self.words("BACKUP") {
            return self.backup().map(Statement::Upkeep).map(Some);
        }
        let Some(verb) = self.any(&["OPTIMIZE", "VACUUM", "MAINTAIN", "EXPORT", "RESTORE", "UNDROP"]) else {
            return Ok(None);
        };
        self.refuse(
            &format!("{verb} "),
            &["SCHEMA", "DATABASE", "CATALOG", "VIEW"][..if verb == "UNDROP" { 4 } else { 0 }],
        )?;
        self.before_name(&["TABLE", "DYNAMIC TABLE", "MATERIALIZED VIEW"]);
        let statement = match verb {
            "OPTIMIZE" => {
                let (table, filter) = (
                    self.path()?,
                    self.words("WHERE").then(|| self.expression(0).map(Box::new)).transpose()?,
                );
                let zorder = self
                    .words("ZORDER BY")
                    .then(|| self.loose_list(Self::name))
                    .transpose()?
                    .unwrap_or_default();
                Statement::Upkeep(Upkeep::Optimize { table, filter, zorder })
            }
            "VACUUM" => {
                let table = self.optional_table()?;
                self.refuse("VACUUM … ", &["RETAIN"])
                    .map_err(|error| error.within("set the property data_retention_days"))?;
                Statement::Upkeep(Upkeep::Vacuum { table, is_dry: self.words("DRY RUN") })
            }
            "MAINTAIN" => Statement::Upkeep(Upkeep::Maintain(self.optional_table()?)),
            "EXPORT" => {
                let table = self.path()?;
                self.require("TO ICEBERG")?;
                Statement::Upkeep(Upkeep::Export(table))
            }
            "RESTORE" => {
                let (table, _) = (self.path()?, self.words("TO"));
                Statement::Restore {
                    table,
                    version: self
                        .as_of()?
                        .map_or_else(|| self.expected("VERSION AS OF or TIMESTAMP AS OF"), Ok)?,
                }
            }
            _ => Statement::Undrop(self.path()?),
        };
        Ok(Some(statement))
    }

    fn backup(&mut self) -> Result<Upkeep> {
        self.require("TO")?;
        let target = self.string()?;
        let connection =
            self.any(&["USING CONNECTION", "CONNECTION"]).map(|_| self.entity_word()).transpose()?;
        let keep = self.words("KEEP").then(|| self.count()).transpose()?;
        let at_least_one = |count: u32| {
            NonZeroUsize::new(count as usize).ok_or_else(|| Error::invalid("KEEP needs at least 1"))
        };
        Ok(Upkeep::Backup { target, connection, keep: keep.map(at_least_one).transpose()? })
    }

    fn optional_table(&mut self) -> Result<Option<Path>> {
        (!self.is_at_end() && !self.sees("DRY RUN")).then(|| self.path()).transpose()
    }

    pub fn as_of(&mut self) -> Result<Option<Box<TableVersion>>> {
        let phrases = ["VERSION AS OF", "TIMESTAMP AS OF", "AS OF VERSION", "AS OF TIMESTAMP", "AS OF"];
        let Some(phrase) = self.any(&phrases) else { return Ok(None) };
        let is_version = phrase.contains("VERSION")
            || (phrase == "AS OF" && matches!(self.parser.peek_token_ref().token, Token::Number(..)));
        let value = self.expression(0)?;
        Ok(Some(Box::new(if is_version {
            TableVersion::VersionAsOf(value)
        } else {
            TableVersion::TimestampAsOf(value)
        })))
    }

    /// What follows CREATE TAG or DROP TAG.
    pub fn tag(&mut self, is_create: bool) -> Result<TableChange> {
        let is_lenient = self.words(if is_create { "IF NOT EXISTS" } else { "IF EXISTS" });
        let name = if self.sees_string() { self.string() } else { self.name() }?;
        if !is_create {
            return Ok(TableChange::DropTag { name, if_exists: is_lenient });
        }
        let version = self.as_of()?;
        self.refuse("CREATE TAG … ", &["RETAIN"]).map(|()| TableChange::CreateTag {
            name,
            version,
            if_not_exists: is_lenient,
        })
    }
}
