//! SHOW GRANTS, and `system.access.grants`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{ErrorKind, Result};
use lakebed_syntax::{EntityKind, GrantFilter, Privileges};

use super::targets::Target;
use crate::access::{ACCOUNT_ADMIN, Attributes, Entity, EntityId, Grant, Securable, Sources};
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::report::Report;

/// A grant, an ownership or the having of a role.
struct Row {
    grant: Grant,
    privilege: String,
    grantee: Entity,
    target: Target,
    workspace: Option<String>,
}

impl Catalog {
    /// The grants, with ownerships and the role `account_admin` written as grants too, each with the name of its privilege.
    fn all_grants(&self, sources: &Sources) -> Result<Vec<(Grant, Option<&'static str>)>> {
        let implied = |grantee: &EntityId, workspace: EntityId, on: Securable, is_grantable| Grant {
            grantee: grantee.clone(),
            workspace,
            privilege: Privileges::USE,
            on,
            is_grantable,
            grantor: None,
            grantor_id: None,
            time_micros: 0,
        };
        let mut all = Vec::from_iter(sources.grants.all().map(|grant| (grant.clone(), None)));
        for attributes in self.entries::<Attributes>()?.0.values() {
            let owned = attributes
                .owner
                .as_ref()
                .map(|owner| implied(&owner.holder, owner.workspace.clone(), attributes.of.clone(), true));
            all.extend(owned.map(|grant| (grant, Some("OWNERSHIP"))));
        }
        let admins = sources
            .account
            .of_kind(EntityKind::User)
            .filter(|user| user.as_user().is_some_and(|user| user.is_account_admin));
        let role = Securable::Entity(EntityId::of(ACCOUNT_ADMIN));
        all.extend(admins.map(|user| (implied(&user.id, EntityId::everywhere(), role.clone(), false), None)));
        Ok(all)
    }

    /// Whether the principal may know of a grant: it counts for them, or they could revoke it.
    fn sees_grant(&self, grant: &Grant, target: &Target, sources: &Sources) -> bool {
        self.principal.iter().all(|actor| {
            let rights = &actor.rights;
            let counts_there =
                rights.is_member_of(&grant.workspace) || grant.workspace == EntityId::everywhere();
            let is_here = grant.workspace == rights.workspace || grant.workspace == EntityId::everywhere();
            let manages_it = match target.subject.applicable.is_empty() {
                true => rights.is_workspace_admin(),
                false => !actor.held(&target.subject).grantable.among(target.subject.applicable).is_empty(),
            };
            rights.is_instance_admin
                || (is_here && manages_it)
                || (counts_there && sources.roles(&rights.holder, &grant.workspace).contains(&grant.grantee))
        })
    }

    /// The rows of SHOW GRANTS. Those to a user or a role have the grants of their roles too.
    pub fn show_grants(
        &self,
        filter: &GrantFilter,
        workspace: Option<&str>,
        time_zone: &Arc<str>,
    ) -> Result<RecordBatch> {
        let (sources, place) = (self.sources()?, self.workspace(workspace)?);
        let (mut holder, mut on) = (None, None);
        match filter {
            GrantFilter::Visible => {}
            GrantFilter::To(grantee) => {
                let sees_all_users = self.check_workspace_admin(&place.id, "list users").is_ok();
                holder = Some(match self.grantee(grantee, &place) {
                    // A user who does not exist has as few visible grants as one who is hidden.
                    Err(error) if error.kind() == ErrorKind::NotFound && !sees_all_users => EntityId::of(""),
                    found => found?.id,
                });
            }
            GrantFilter::On(object) => on = Some(self.target(object, false)?),
        }
        let mut rows = Vec::new();
        for (grant, privilege) in self.all_grants(&sources)? {
            let is_wanted = on.as_ref().is_none_or(|on| on.subject.chain.contains(&grant.on))
                && (workspace.is_none() || [&place.id, &EntityId::everywhere()].contains(&&grant.workspace))
                && holder
                    .as_ref()
                    .is_none_or(|holder| sources.roles(holder, &grant.workspace).contains(&grant.grantee));
            let Some((grantee, target)) =
                sources.holder(&grant.grantee).filter(|_| is_wanted).zip(self.target_of(&grant.on)?)
            else {
                continue;
            };
            // A grant on what holds the object counts only as far as the object has such a privilege.
            let is_inherited = on.as_ref().is_none_or(|on| {
                on.securable == grant.on
                    || privilege.is_some()
                    || on.subject.applicable.contains(grant.privilege)
            });
            if is_inherited && self.sees_grant(&grant, &target, &sources) {
                let privilege = privilege.map_or_else(|| grant.privilege.to_string(), str::to_owned);
                let workspace =
                    sources.entities.get(&grant.workspace).map(|workspace| workspace.name.clone());
                rows.push(Row { grant, privilege, grantee: grantee.clone(), target, workspace });
            }
        }
        rows.sort_by_cached_key(|row| {
            (
                row.grantee.name.to_lowercase(),
                row.workspace.clone(),
                row.target.described(),
                row.privilege.clone(),
            )
        });
        Report::of(rows)
            .text("grantee", |row| row.grantee.name.clone())
            .text("grantee_type", |row| row.grantee.kind().noun().to_owned())
            .text("privilege", |row| row.privilege.clone())
            .text("object_type", |row| row.target.noun.clone())
            .text("object_name", |row| row.target.name.clone())
            .text("workspace", |row| row.workspace.clone())
            .flag("is_grantable", |row| row.grant.is_grantable)
            .text("granted_by", |row| row.grant.grantor.clone())
            .instant("granted_at", time_zone, |row| Some(row.grant.time_micros).filter(|micros| *micros > 0))
            .finish()
    }

    /// The kind and the name of each table and view that the principal sees, and that `share` has SELECT on.
    pub(super) fn contents_of_share(&self, share: &EntityId) -> Result<Vec<(String, String)>> {
        let actor = self.actor(share, &EntityId::everywhere())?;
        let mut objects = self.objects();
        objects.retain(|object| object.kind.is_table_or_view() && self.allows(object, Need::Sight));
        objects.retain(|object| actor.held(&self.subject(object)).privileges.contains(Privileges::SELECT));
        Ok(objects
            .into_iter()
            .map(|object| (object.kind.noun().to_owned(), self.path(object).join(".")))
            .collect())
    }
}
