//! The grammar of models' versions.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::Result;
use sqlparser::ast::TableVersion;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{FileClause, Path, Properties, Statement};

#[derive(Debug)]
pub enum ModelChange {
    AddVersion(Box<NewVersion>),
    DropVersion(u32),
    SetAlias(String, u32),
    UnsetAlias(String),
}

#[derive(Debug)]
pub struct NewVersion {
    pub from: FileClause,
    pub comment: Option<String>,
    pub properties: Properties,
    pub metrics: Properties,
    pub trained_on: Vec<(Path, Option<Box<TableVersion>>)>,
}

#[derive(Debug)]
pub enum ModelVersionName {
    Newest,
    Number(u32),
    Alias(String),
}

impl Cursor<'_> {
    /// Parses a clause of ALTER MODEL that is about versions, if one comes.
    pub fn model_change(&mut self) -> Result<Option<ModelChange>> {
        let phrases = ["ADD VERSION", "DROP VERSION", "SET ALIAS", "UNSET ALIAS", "DROP ALIAS"];
        let Some(phrase) = self.any(&phrases) else { return Ok(None) };
        Ok(Some(match phrase {
            "ADD VERSION" => ModelChange::AddVersion(Box::new(self.new_version()?)),
            "DROP VERSION" => ModelChange::DropVersion(self.count()?),
            "SET ALIAS" => {
                let alias = self.entity_word()?;
                self.symbol(Token::Eq);
                ModelChange::SetAlias(alias, self.count()?)
            }
            _ => ModelChange::UnsetAlias(self.entity_word()?),
        }))
    }

    fn new_version(&mut self) -> Result<NewVersion> {
        self.require("FROM")?;
        let mut version = NewVersion {
            from: self.file_place()?,
            comment: None,
            properties: Vec::new(),
            metrics: Vec::new(),
            trained_on: Vec::new(),
        };
        loop {
            match self.any(&["COMMENT", "PROPERTIES", "METRICS", "TRAINED ON"]) {
                None => return Ok(version),
                Some("COMMENT") => {
                    self.symbol(Token::Eq);
                    version.comment = Some(self.string()?);
                }
                Some("PROPERTIES") => version.properties.extend(self.pairs()?),
                Some("METRICS") => version.metrics.extend(self.pairs()?),
                Some(_) => version
                    .trained_on
                    .extend(self.loose_list(|cursor| Ok((cursor.path()?, cursor.as_of()?)))?),
            }
        }
    }

    /// What follows GET MODEL.
    pub fn get_model(&mut self) -> Result<Statement> {
        let name = self.path()?;
        let is_stated = self.any(&["VERSION", "ALIAS"]).is_some() || self.sees_string();
        let version = match self.parser.peek_token_ref().token {
            _ if !is_stated => ModelVersionName::Newest,
            Token::Number(..) => ModelVersionName::Number(self.count()?),
            _ => ModelVersionName::Alias(self.entity_word()?),
        };
        self.require("TO")?;
        let to = Box::new(self.file_place()?);
        Ok(Statement::GetModel { name, version, to, overwrites: self.overwrite_clause()?.unwrap_or(false) })
    }
}
