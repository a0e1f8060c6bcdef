//! DROP of an entity, with what goes with it.

use lakebed_format::{Error, Result};
use lakebed_syntax::{EntityKind, Privileges};
use lakebed_table::engine::EngineSnapshot;

use super::Outcome;
use super::editor::Editor;
use super::lookup::is_of_account;
use crate::access::{Attributes, Entity, EntityId, Securable};
use crate::state;

impl Editor<'_> {
    pub fn remove(&mut self, entity: &Entity) -> Result<Outcome> {
        let catalog = self.catalog;
        self.check_management(entity.kind(), entity.scope.as_ref(), Some((entity, Privileges::DROP)))?;
        let mut message = format!("{} dropped", self.described(entity));
        match entity.kind() {
            _ if entity.is_built_in() => {
                return Err(Error::invalid(format!("the {} cannot be dropped", entity.described())));
            }
            EntityKind::User => crate::volumes::remove_user_files(self.transaction, &entity.id.0)?,
            EntityKind::Instance => self.release(entity)?,
            EntityKind::Workspace => message.push_str("; its home catalog stays"),
            EntityKind::Connection => {
                let is_live = |attributes: &&Attributes| {
                    attributes.of.object().is_some_and(|id| catalog.snapshot.log().object(id).is_some())
                };
                let attributes = catalog.own_entries::<Attributes>()?;
                if attributes
                    .0
                    .values()
                    .filter(is_live)
                    .any(|attributes| attributes.connection.as_ref() == Some(&entity.id))
                {
                    return Err(Error::invalid(format!(
                        "a catalog, a table, a volume or an alert uses {}; drop that first",
                        entity.described()
                    )));
                }
            }
            EntityKind::Token | EntityKind::Role | EntityKind::Share | EntityKind::Vcluster => {}
        }
        let scoped =
            [EntityKind::Token, EntityKind::Role].into_iter().flat_map(|kind| self.entities.of_kind(kind));
        let gone =
            Vec::from_iter(scoped.filter(|other| other.scope.as_ref() == Some(&entity.id)).chain([entity]));
        state::remove(self.transaction, gone.iter().copied())?;
        let is_gone = |id: &EntityId| gone.iter().any(|entity| entity.id == *id);
        // Ids are never given out again, so what other instances still say of these allows nothing.
        if !is_of_account(entity.kind()) || catalog.account_lake()?.is_none() {
            catalog
                .end_grants(self.transaction, |grant| is_gone(&grant.grantee) || is_gone(&grant.workspace))?;
            catalog.forget(
                self.transaction,
                |securable| matches!(securable, Securable::Entity(id) if is_gone(id)),
            )?;
        }
        Ok(Outcome::changed(message))
    }
}
