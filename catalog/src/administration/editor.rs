//! What CREATE, ALTER and DROP of entities have in common: which lake they change, and who may run them.

use lakebed_format::{Error, Result};
use lakebed_syntax::{EntityKind, Privileges};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;

use super::lookup::is_of_account;
use crate::access::{Entities, Entity, EntityId};
use crate::catalog::Catalog;
use crate::state;

const MAX_NAME_BYTES: usize = 255;

/// Changes the entities of one lake. It has read them all, so it conflicts with any other change of them.
pub(crate) struct Editor<'a> {
    pub catalog: &'a Catalog,
    pub transaction: &'a mut Transaction,
    pub entities: Entities,
}

impl Catalog {
    /// Runs `work` on the lake that has the entities of `kind`. If that is another lake it commits there at once,
    /// which a statement may do only if it `is_alone` in its transaction.
    pub(crate) fn edit<T>(
        &self,
        transaction: &mut Transaction,
        kind: EntityKind,
        is_alone: bool,
        work: impl Fn(&mut Editor<'_>) -> Result<T>,
    ) -> Result<T> {
        let run = |transaction: &mut Transaction| {
            let entities = state::scan::<Entity>(transaction.snapshot(), "")?.into_iter().collect();
            work(&mut Editor { catalog: self, transaction, entities })
        };
        let account =
            if is_of_account(kind) { self.account().and_then(|_| self.account_lake())? } else { None };
        match account {
            _ if !is_alone && (account.is_some() || kind == EntityKind::Instance) => {
                Err(Error::invalid(format!(
                    "a change of this {} commits in another lake; end the transaction first",
                    kind.noun()
                )))
            }
            Some(account) => {
                self.check_is_no_copy().and_then(|()| account.transact(run)).map(|(value, _)| value)
            }
            None => run(transaction),
        }
    }
}

impl Editor<'_> {
    pub fn store(&mut self, entity: &Entity) -> Result<()> {
        state::put(self.transaction, std::slice::from_ref(entity))
    }

    /// The entity that would have the same name as one of `kind` in `scope` called `name`.
    pub fn holder_of_name(
        &self,
        kind: EntityKind,
        scope: Option<&EntityId>,
        name: &str,
    ) -> Result<Option<Entity>> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "the name of a {} has from 1 to {MAX_NAME_BYTES} bytes, and no control character",
                kind.noun()
            )));
        }
        let this = (kind == EntityKind::Instance).then(|| self.catalog.this_instance()).transpose()?;
        let stored = self.entities.named(kind, scope, name).or_else(|| self.entities.named(kind, None, name));
        Ok(stored.cloned().or(this.filter(|this| lakebed_format::same_name(&this.name, name))))
    }

    /// Fails unless the principal manages the entities of `kind` in `scope`. `privilege` counts for those that have owners.
    pub fn check_management(
        &self,
        kind: EntityKind,
        scope: Option<&EntityId>,
        existing: Option<(&Entity, Privileges)>,
    ) -> Result<()> {
        let (catalog, deed) = (self.catalog, format!("manage this {}", kind.noun()));
        match (kind, existing) {
            (EntityKind::Token, _) if scope == catalog.identity().user.as_ref() => Ok(()),
            (EntityKind::User | EntityKind::Token | EntityKind::Instance, _) => {
                catalog.check_account_admin(&deed)
            }
            (EntityKind::Role, _) => match scope {
                Some(workspace) => catalog.check_workspace_admin(workspace, &deed),
                None => Err(Error::invalid("a built-in role cannot be changed")),
            },
            (EntityKind::Workspace, _) => catalog.check_instance_admin(&deed),
            (
                EntityKind::Share | EntityKind::Connection | EntityKind::Vcluster,
                Some((entity, privilege)),
            ) => catalog.check_on_entity(entity, privilege.into()),
            (EntityKind::Share, None) => catalog.check_on_workspace(Privileges::CREATE_SHARE),
            (EntityKind::Connection, None) => catalog.check_on_workspace(Privileges::CREATE_CONNECTION),
            (EntityKind::Vcluster, None) => catalog.check_on_workspace(Privileges::CREATE_VCLUSTER),
        }
    }

    /// The kind and the name of an entity, with the user of a token.
    pub fn described(&self, entity: &Entity) -> String {
        let user = entity
            .scope
            .as_ref()
            .and_then(|id| self.entities.get(id))
            .filter(|_| entity.kind() == EntityKind::Token);
        entity.described() + &user.map_or_else(String::new, |user| format!(" of {}", user.described()))
    }
}
