//! ALTER … OWNER TO.

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::{EntityKind, EntityName, GrantObject, Grantee, ObjectKind};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_txlog::Kind;

use super::Outcome;
use super::granting::is_admin_role;
use crate::access::{Owner, Securable};
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::ownership::change_attributes;

impl Catalog {
    /// Runs ALTER … OWNER TO.
    pub fn set_owner(
        &self,
        transaction: &mut Transaction,
        object: &GrantObject,
        if_exists: bool,
        owner: &Grantee,
    ) -> Result<Outcome> {
        let target = match self.target(object, true) {
            Err(error) if if_exists && error.kind() == ErrorKind::NotFound => {
                return Ok(Outcome::unchanged("nothing to alter"));
            }
            target => target?,
        };
        if let Some(privilege) = self.lacking(&target.subject, Need::Ownership) {
            return Err(self.refusal(&privilege, &target.described()));
        }
        let workspace = self.workspace(None)?;
        let holder = self.grantee(owner, &workspace)?;
        let is_ownable = !matches!(target.securable, Securable::Foreign(..))
            && !matches!(
                object,
                GrantObject::Entity(EntityName { kind: EntityKind::Workspace | EntityKind::Role, .. })
            );
        if !is_ownable || holder.kind() == EntityKind::Share || is_admin_role(&holder) {
            return Err(Error::invalid(format!("{} cannot own {}", holder.described(), target.described())));
        }
        if holder.kind() == EntityKind::User && !workspace.has_member(&holder.id) {
            return Err(Error::invalid(format!(
                "{} is no member of {}; add them first",
                holder.described(),
                workspace.described()
            )));
        }
        // Whoever gave such an object away could have it act with the rights of its new owner.
        let object = target.securable.object().and_then(|id| self.snapshot.log().object(id));
        let acts_as_owner = matches!(target.securable, Securable::Object(_))
            && object.is_some_and(|object| {
                !matches!(
                    object.kind,
                    Kind::Catalog | Kind::Schema | Kind::Model(_) | Kind::Volume { location: None }
                ) && ObjectKind::of(object) != ObjectKind::Table
            });
        if acts_as_owner && !self.principal.iter().all(|actor| actor.rights.roles.contains(&holder.id)) {
            self.check_instance_admin("give away an object that acts with its owner's rights")?;
        }
        transaction.set_operation("SET OWNER");
        let owner = Owner { holder: holder.id.clone(), workspace: workspace.id };
        change_attributes(transaction, target.securable.clone(), |attributes| {
            attributes.owner = Some(owner)
        })?;
        Ok(Outcome::changed(format!("{} now owns {}", holder.described(), target.described())))
    }
}
