//! The grammar of entities, which are the things that no schema holds: users, roles, shares and so on.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{IfExists, Properties, Secret, Show, Statement};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntityKind {
    User,
    Token,
    Role,
    Workspace,
    Instance,
    Share,
    Connection,
    Vcluster,
}

impl EntityKind {
    const ALL: [Self; 8] = [
        Self::User,
        Self::Token,
        Self::Role,
        Self::Workspace,
        Self::Instance,
        Self::Share,
        Self::Connection,
        Self::Vcluster,
    ];

    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Token => "token",
            Self::Role => "role",
            Self::Workspace => "workspace",
            Self::Instance => "instance",
            Self::Share => "share",
            Self::Connection => "connection",
            Self::Vcluster => "vcluster",
        }
    }
}

/// An entity as a statement names it.
#[derive(Clone, Debug)]
pub struct EntityName {
    pub kind: EntityKind,
    /// None for the instance that the session is in.
    pub name: Option<String>,
    /// The user of a token, the workspace of a role or the provider of a share, if it is not the session's.
    pub scope: Option<String>,
}

/// CREATE, ALTER or DROP of an entity.
#[derive(Debug)]
pub struct Administration {
    pub entity: EntityName,
    pub action: EntityAction,
}

#[derive(Debug)]
pub enum EntityAction {
    Create { if_exists: IfExists, comment: Option<String>, definition: EntityDefinition },
    Alter { if_exists: bool, change: EntityChange },
    Drop { if_exists: bool },
}

#[derive(Debug)]
pub enum EntityDefinition {
    User { password: Option<Secret<String>> },
    Token { expiry: Option<Expiry> },
    Role,
    Workspace,
    Instance { location: String },
    Share,
    Connection { connection_type: String, options: Secret<Properties> },
    Vcluster { options: Properties },
}

#[derive(Debug)]
pub enum Expiry {
    /// So many microseconds from now.
    After(i64),
    /// The text of an instant.
    At(String),
}

#[derive(Debug)]
pub enum EntityChange {
    Rename(String),
    SetComment(Option<String>),
    SetPassword(Option<Secret<String>>),
    Disable(bool),
    /// Of the users of a workspace, or the instances of a share.
    Members {
        are_added: bool,
        names: Vec<String>,
    },
    SetOptions(Secret<Properties>),
    SetLocation(String),
    Suspend {
        is_forced: bool,
    },
    Resume,
}

impl Cursor<'_> {
    /// Steps over the noun of a kind of entity with this `ending`, if one comes.
    pub fn entity_kind(&mut self, ending: &str) -> Option<EntityKind> {
        let nouns = ["CATALOG", "STORAGE"].map(|class| format!("{class} CONNECTION{ending}"));
        // `CATALOG connection` alone is a catalog with that name.
        let has_name = matches!(self.parser.peek_nth_token_ref(2).token, Token::Word(_));
        if (has_name || !ending.is_empty()) && nouns.iter().any(|noun| self.words(noun)) {
            return Some(EntityKind::Connection);
        }
        EntityKind::ALL.into_iter().find(|kind| self.words(&format!("{}{ending}", kind.noun())))
    }

    /// The name of a user is often an address, and so may be a string too.
    pub fn entity_word(&mut self) -> Result<String> {
        if self.sees_string() { self.string() } else { self.name() }
    }

    /// `FOR USER u` after a token, or `IN WORKSPACE w` after a role.
    pub fn entity_scope(&mut self, kind: EntityKind) -> Result<Option<String>> {
        let is_stated = match kind {
            EntityKind::Token => self.any(&["FOR USER", "FOR"]).is_some(),
            EntityKind::Role => self.words("IN WORKSPACE"),
            _ => false,
        };
        is_stated.then(|| self.entity_word()).transpose()
    }

    pub fn entity_name(&mut self, kind: EntityKind) -> Result<EntityName> {
        Ok(EntityName { kind, name: Some(self.entity_word()?), scope: self.entity_scope(kind)? })
    }

    fn entity_comment(&mut self, comment: &mut Option<String>) -> Result<()> {
        if self.words("COMMENT") {
            self.symbol(Token::Eq);
            *comment = Some(self.string()?);
        }
        Ok(())
    }

    /// A password, or none for NULL.
    fn password(&mut self) -> Result<Option<Secret<String>>> {
        self.symbol(Token::Eq);
        (!self.words("NULL")).then(|| self.string().map(Secret)).transpose()
    }

    /// `name = value …`, perhaps in brackets. A value may be a list, whose items are joined with commas.
    pub fn entity_options(&mut self) -> Result<Secret<Properties>> {
        let is_bracketed = self.symbol(Token::LParen);
        let mut options = Vec::new();
        while self.sees_symbol(1, Token::Eq) && !self.sees("COMMENT") {
            let name = self.setting()?.to_lowercase();
            self.symbol(Token::Eq);
            let is_list = self.symbol(Token::LBracket);
            let value = if is_list {
                self.separated(Token::Comma, Self::setting)?.join(",")
            } else {
                self.setting()?
            };
            if is_list && !self.symbol(Token::RBracket) {
                return self.expected("]");
            }
            options.push((name, value));
            self.symbol(Token::Comma);
        }
        if is_bracketed && !self.symbol(Token::RParen) { self.expected(")") } else { Ok(Secret(options)) }
    }

    fn expiry(&mut self) -> Result<Option<Expiry>> {
        if !self.words("EXPIRES") || self.words("NEVER") {
            return Ok(None);
        }
        self.symbol(Token::Eq);
        let is_instant = self.any(&["AT TIMESTAMP", "AT", "TIMESTAMP"]).is_some();
        self.any(&["IN INTERVAL", "IN", "AFTER", "INTERVAL"]);
        let has_date = matches!(&self.parser.peek_token_ref().token, Token::SingleQuotedString(text) if text.contains('-'));
        Ok(Some(match is_instant || has_date {
            true => Expiry::At(self.string()?),
            false => Expiry::After(self.interval("EXPIRES")?),
        }))
    }

    pub fn create_entity(&mut self, kind: EntityKind, if_exists: IfExists) -> Result<Statement> {
        if if_exists == IfExists::Replace && kind != EntityKind::Connection {
            return Err(Error::unsupported(format!("CREATE OR REPLACE {}", kind.noun().to_uppercase())));
        }
        let (entity, mut comment) = (self.entity_name(kind)?, None);
        self.entity_comment(&mut comment)?;
        let definition = match kind {
            EntityKind::User => {
                let has_password = self.any(&["WITH PASSWORD", "PASSWORD", "IDENTIFIED BY"]).is_some();
                EntityDefinition::User { password: if has_password { self.password()? } else { None } }
            }
            EntityKind::Token => EntityDefinition::Token { expiry: self.expiry()? },
            EntityKind::Role => EntityDefinition::Role,
            EntityKind::Workspace => EntityDefinition::Workspace,
            EntityKind::Instance => {
                self.require("LOCATION")?;
                EntityDefinition::Instance { location: self.string()? }
            }
            EntityKind::Share => EntityDefinition::Share,
            EntityKind::Connection => {
                self.require("TYPE")?;
                self.symbol(Token::Eq);
                let connection_type = self.setting()?.to_lowercase();
                EntityDefinition::Connection { connection_type, options: self.entity_options()? }
            }
            EntityKind::Vcluster => EntityDefinition::Vcluster { options: self.entity_options()?.0 },
        };
        self.entity_comment(&mut comment)?;
        let action = EntityAction::Create { if_exists, comment, definition };
        Ok(Statement::Administer(Administration { entity, action }))
    }

    /// The name after ALTER and a kind, which the session's own instance may leave out.
    pub fn altered_entity(&mut self, kind: EntityKind) -> Result<EntityName> {
        match kind == EntityKind::Instance && (self.sees("RENAME TO") || self.sees("SET COMMENT")) {
            true => Ok(EntityName { kind, name: None, scope: None }),
            false => self.entity_name(kind),
        }
    }

    pub fn alter_entity(&mut self, entity: EntityName, if_exists: bool) -> Result<Statement> {
        let kind = entity.kind;
        let own: &[&'static str] = match kind {
            EntityKind::User => {
                &["SET PASSWORD", "WITH PASSWORD", "PASSWORD", "IDENTIFIED BY", "DISABLE", "ENABLE"]
            }
            EntityKind::Workspace => &["ADD USER", "REMOVE USER"],
            EntityKind::Share => &["ADD INSTANCE", "REMOVE INSTANCE"],
            EntityKind::Instance => &["SET LOCATION"],
            EntityKind::Connection => &["SET"],
            EntityKind::Vcluster => &["SET", "SUSPEND", "RESUME", "CANCEL ALL JOBS"],
            EntityKind::Token | EntityKind::Role => &[],
        };
        let phrases = [&["RENAME TO", "SET COMMENT"], own].concat();
        let change = match self.any(&phrases) {
            None => return self.expected(&phrases.join(", ")),
            Some("RENAME TO") => EntityChange::Rename(self.entity_word()?),
            Some("SET COMMENT") => {
                self.symbol(Token::Eq);
                EntityChange::SetComment(Some(self.string()?))
            }
            Some(word @ ("DISABLE" | "ENABLE")) => EntityChange::Disable(word == "DISABLE"),
            Some("SUSPEND") => EntityChange::Suspend { is_forced: self.words("FORCE") },
            Some("RESUME") => EntityChange::Resume,
            Some("CANCEL ALL JOBS") => return Ok(Statement::CancelAllJobs { cluster: entity, if_exists }),
            Some("SET LOCATION") => EntityChange::SetLocation(self.string()?),
            Some("SET") => EntityChange::SetOptions(self.entity_options()?),
            Some(_) if kind == EntityKind::User => EntityChange::SetPassword(self.password()?),
            Some(phrase) => EntityChange::Members {
                are_added: phrase.starts_with("ADD"),
                names: self.separated(Token::Comma, Self::entity_word)?,
            },
        };
        Ok(Statement::Administer(Administration {
            entity,
            action: EntityAction::Alter { if_exists, change },
        }))
    }

    pub fn drop_entity(&mut self, kind: EntityKind) -> Result<Statement> {
        let action = EntityAction::Drop { if_exists: self.words("IF EXISTS") };
        Ok(Statement::Administer(Administration { entity: self.entity_name(kind)?, action }))
    }

    pub fn comment_on_entity(&mut self, kind: EntityKind) -> Result<Statement> {
        let entity = self.entity_name(kind)?;
        self.require("IS")?;
        let change = EntityChange::SetComment((!self.words("NULL")).then(|| self.string()).transpose()?);
        let action = EntityAction::Alter { if_exists: false, change };
        Ok(Statement::Administer(Administration { entity, action }))
    }

    pub fn show_entities(&mut self, kind: EntityKind) -> Result<Show> {
        let scope = self.entity_scope(kind)?;
        Ok(Show::Entities { kind, scope, like: self.like()? })
    }
}
