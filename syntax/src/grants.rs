//! The grammar of GRANT, REVOKE, SHOW GRANTS and OWNER TO.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::privileges::NAMES;
use crate::{EntityKind, EntityName, ObjectKind, Path, Privileges, Show, Statement};

/// GRANT or REVOKE.
#[derive(Debug)]
pub struct Grant {
    pub is_revoke: bool,
    pub granted: Granted,
    pub grantees: Vec<Grantee>,
    /// WITH GRANT OPTION, or in REVOKE, GRANT OPTION FOR.
    pub has_option: bool,
    pub workspace: Option<String>,
}

#[derive(Debug)]
pub enum Granted {
    Roles(Vec<String>),
    Privileges {
        named: Privileges,
        /// What ALL or a bare CREATE stands for, as far as the kind of each object has it.
        implied: Privileges,
        objects: Vec<GrantObject>,
    },
}

#[derive(Debug)]
pub enum GrantObject {
    Object(ObjectKind, Path),
    /// All objects of the first kind, present and future, in a schema or a catalog.
    All(ObjectKind, ObjectKind, Path),
    Function(Path),
    Entity(EntityName),
}

#[derive(Debug)]
pub struct Grantee {
    /// None for a user, or failing that a role.
    pub kind: Option<EntityKind>,
    pub name: String,
}

/// Which grants SHOW GRANTS lists.
#[derive(Debug)]
pub enum GrantFilter {
    Visible,
    To(Grantee),
    On(GrantObject),
}

/// Other products' names for privileges, and ours.
const SYNONYMS: [(&str, Privileges); 6] = [
    ("CREATE TABLE STREAM", Privileges::CREATE_STREAM),
    ("CREATE DATABASE", Privileges::CREATE_SCHEMA),
    ("READ VOLUME", Privileges::READ),
    ("WRITE VOLUME", Privileges::WRITE),
    ("USAGE", Privileges::USE),
    ("EXECUTE", Privileges::USE),
];

impl Cursor<'_> {
    fn grantee(&mut self) -> Result<Grantee> {
        let kind = self.before_name(&["USER", "ROLE", "SHARE"]).map(|word| match word {
            "USER" => EntityKind::User,
            "ROLE" => EntityKind::Role,
            _ => EntityKind::Share,
        });
        Ok(Grantee { kind, name: self.entity_word()? })
    }

    /// Parses OWNER TO, if that comes.
    pub fn new_owner(&mut self) -> Result<Option<Grantee>> {
        self.any(&["OWNER TO", "SET OWNER TO"]).map(|_| self.grantee()).transpose()
    }

    /// One item of the list of privileges: what it names, and what it implies.
    fn privilege(&mut self) -> Result<(Privileges, Privileges)> {
        if self.any(&["ALL PRIVILEGES", "ALL"]).is_some() {
            return Ok((Privileges::NONE, Privileges::ALL));
        }
        let synonym = SYNONYMS.into_iter().find(|(name, _)| self.words(name)).map(|(_, privilege)| privilege);
        if let Some(named) = synonym.or_else(|| self.any(&NAMES).map(|name| name.to_owned().into())) {
            // Singdata writes SELECT TABLE.
            self.words("TABLE");
            return Ok((named, Privileges::NONE));
        }
        match self.words("CREATE") {
            true => Ok((Privileges::NONE, Privileges::CREATE_IN_SCHEMA.and(Privileges::CREATE_SCHEMA))),
            false => self.expected("a privilege such as SELECT, or ROLE"),
        }
    }

    /// What follows ON. Without a kind, the names are those of tables.
    fn grant_objects(&mut self) -> Result<Vec<GrantObject>> {
        if let Some(phrase) = self.any(&["ALL TABLES IN", "ALL VIEWS IN", "ALL VOLUMES IN", "ALL MODELS IN"])
        {
            let kind = crate::statement::kind_of(&phrase["ALL ".len()..phrase.len() - "S IN".len()]);
            let Some(container) = self.any(&["SCHEMA", "DATABASE", "CATALOG"]) else {
                return self.expected("SCHEMA or CATALOG");
            };
            let container = crate::statement::kind_of(container);
            return self
                .separated(Token::Comma, |cursor| Ok(GrantObject::All(kind, container, cursor.path()?)));
        }
        let has_kind = match &self.parser.peek_nth_token_ref(1).token {
            Token::Word(word) => {
                word.quote_style.is_some() || !["TO", "FROM", "IN"].contains(&&*word.value.to_uppercase())
            }
            token => matches!(token, Token::SingleQuotedString(_)),
        };
        if has_kind && self.words("FUNCTION") {
            return self.separated(Token::Comma, |cursor| cursor.path().map(GrantObject::Function));
        }
        if has_kind && let Some(kind) = self.entity_kind("") {
            return self.separated(Token::Comma, |cursor| cursor.entity_name(kind).map(GrantObject::Entity));
        }
        let kind = if has_kind { self.kind("a grant on a ")? } else { ObjectKind::Table };
        self.separated(Token::Comma, |cursor| Ok(GrantObject::Object(kind, cursor.path()?)))
    }

    fn in_workspace(&mut self) -> Result<Option<String>> {
        self.words("IN WORKSPACE").then(|| self.entity_word()).transpose()
    }

    /// What follows GRANT or REVOKE.
    pub fn grant(&mut self, is_revoke: bool) -> Result<Statement> {
        let mut has_option = is_revoke && self.words("GRANT OPTION FOR");
        let preposition = if is_revoke { "FROM" } else { "TO" };
        let is_bare_role = crate::tokens::is_word(&self.parser.peek_nth_token_ref(1).token, preposition);
        let granted = if is_bare_role || self.words("ROLE") {
            Granted::Roles(self.separated(Token::Comma, Self::entity_word)?)
        } else {
            let listed = self.separated(Token::Comma, Self::privilege)?;
            if self.sees_symbol(0, Token::LParen) {
                return Err(Error::unsupported("a grant on some columns (grant a view that has just those)"));
            }
            self.require("ON")?;
            let (named, implied) =
                listed.into_iter().fold(Default::default(), |all: (Privileges, Privileges), one| {
                    (all.0.and(one.0), all.1.and(one.1))
                });
            Granted::Privileges { named, implied, objects: self.grant_objects()? }
        };
        self.require(preposition)?;
        let mut grantees = self.separated(Token::Comma, Self::grantee)?;
        for position in 1..grantees.len() {
            grantees[position].kind = grantees[position].kind.or(grantees[position - 1].kind);
        }
        let workspace = self.in_workspace()?;
        has_option |= !is_revoke && self.words("WITH GRANT OPTION");
        let workspace = workspace.map_or_else(|| self.in_workspace(), |name| Ok(Some(name)))?;
        self.refuse("REVOKE … ", &["CASCADE"])?;
        Ok(Statement::Grant(Grant { is_revoke, granted, grantees, has_option, workspace }))
    }

    /// What follows SHOW GRANTS.
    pub fn show_grants(&mut self) -> Result<Show> {
        let filter = match self.any(&["TO", "FOR", "ON"]) {
            None => GrantFilter::Visible,
            Some("ON") => match <[GrantObject; 1]>::try_from(self.grant_objects()?) {
                Ok([object]) => GrantFilter::On(object),
                Err(_) => return Err(Error::invalid("SHOW GRANTS ON takes one object")),
            },
            Some(_) => GrantFilter::To(self.grantee()?),
        };
        Ok(Show::Grants { filter, workspace: self.in_workspace()? })
    }
}
