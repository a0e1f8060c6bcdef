//! Finds out which user a session is for.

use lakebed_format::{Error, Result};
use lakebed_syntax::{EntityKind, EntityName};

use crate::access::{Details, Entity, EntityId, SERVER_USER};
use crate::catalog::Catalog;
use crate::credentials::{Verifier, is_password, token_hash};
use crate::gate::Need;

/// How somebody shows who they are.
#[derive(Clone, Copy)]
pub enum Credential<'a> {
    /// The name of a user, and their password.
    Password(&'a str, &'a str),
    /// A token from CREATE TOKEN.
    Token(&'a str),
    /// The name of a user, for whom the caller has checked a proof of its own.
    Proven(&'a str),
    /// The server's own token, which the caller has checked.
    OfServer,
}

impl Credential<'_> {
    /// The error for any that is wrong.
    pub fn refusal() -> Error {
        Error::denied("the user, the password or the token is wrong, or no longer valid")
    }
}

impl Catalog {
    /// The id and the name of the user whom `credential` proves. The error is the same whatever was wrong.
    pub fn authenticate(&self, credential: Credential<'_>) -> Result<(EntityId, String)> {
        let account = self.account()?;
        let user = match credential {
            Credential::Password(name, password) => {
                let user = account.named(EntityKind::User, None, name);
                let is_right =
                    is_password(user.and_then(|user| user.as_user()?.verifier.as_deref()), password);
                user.filter(|_| is_right)
            }
            Credential::Proven(name) => {
                account.named(EntityKind::User, None, name).filter(|user| !user.id.is(SERVER_USER[0]))
            }
            Credential::OfServer => account.get(&EntityId::of(SERVER_USER[0])),
            Credential::Token(token) => {
                let given = token_hash(token);
                let is_valid = |token: &&Entity| {
                    matches!(&token.details, Details::Token { hash, expiry_micros }
                        if *hash == given && expiry_micros.is_none_or(|expiry| self.now_micros < expiry))
                };
                account
                    .of_kind(EntityKind::Token)
                    .find(is_valid)
                    .and_then(|token| account.get(token.scope.as_ref()?))
            }
        };
        let user = user.filter(|user| user.as_user().is_some_and(|user| !user.is_disabled));
        let user = user.ok_or_else(Credential::refusal)?;
        Ok((user.id.clone(), user.name.clone()))
    }

    /// The verifier of the password of the user `name`. Only the administrator gets it.
    pub fn verifier(&self, name: &str) -> Result<Option<Verifier>> {
        let account = self.account()?;
        let user = account.named(EntityKind::User, None, name).filter(|_| self.principal.is_empty());
        Ok(user.and_then(|user| Verifier::parse(user.as_user()?.verifier.as_deref()?)))
    }

    /// The name of the workspace whose home is the catalog `name`, if the principal may work there.
    pub fn workspace_at_home_in(&self, name: &str) -> Result<Option<String>> {
        let entities = self.entries::<Entity>()?;
        let catalog = self.visible(&[name].into(), 1);
        let workspace = catalog.and_then(|catalog| entities.get(entities.workspace_of(catalog.id)?));
        Ok(workspace.filter(|workspace| self.sees_entity(workspace)).map(|workspace| workspace.name.clone()))
    }

    /// Whether the account has a user of this name, as far as the principal may know.
    pub fn has_user(&self, name: &str) -> bool {
        self.entity(&EntityName { kind: EntityKind::User, name: Some(name.to_owned()), scope: None }).is_ok()
    }

    /// The id and the name of the user that SET SESSION AUTHORIZATION names. Only the administrator may become another.
    pub fn user_to_become(&self, name: &str) -> Result<(EntityId, String)> {
        let account = self.account()?;
        let user = account.named(EntityKind::User, None, name);
        if self.identity().user.as_ref().is_some_and(|own| user.is_none_or(|user| user.id != *own)) {
            return Err(Error::denied(format!(
                "the session is that of {} until it ends",
                self.principal_name()
            )));
        }
        match user.ok_or_else(|| Error::not_found(format!("user {name} does not exist")))? {
            user if user.as_user().is_some_and(|user| user.is_disabled) => {
                Err(Error::denied(format!("user {name} is disabled")))
            }
            user => Ok((user.id.clone(), user.name.clone())),
        }
    }

    /// The id of the workspace that USE WORKSPACE names, and the name of its home catalog if it still has one.
    pub fn workspace_to_use(&self, name: &str) -> Result<(EntityId, Option<String>)> {
        let workspace = self.entity(&EntityName {
            kind: EntityKind::Workspace,
            name: Some(name.to_owned()),
            scope: None,
        })?;
        let home = self.home_of(&workspace).filter(|catalog| self.allows(catalog, Need::Sight));
        Ok((workspace.id.clone(), home.map(|catalog| catalog.name.clone())))
    }
}
