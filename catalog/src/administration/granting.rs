//! GRANT and REVOKE.

use lakebed_format::{Error, Result};
use lakebed_syntax::{self as syntax, EntityKind, GrantObject, Granted, Grantee, ObjectKind, Privileges};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_txlog::Kind;

use super::Outcome;
use super::targets::Target;
use crate::access::{
    ACCOUNT_ADMIN, Details, Entity, EntityId, Grant, Held, INSTANCE_ADMIN, Securable, WITHIN_THE_LAKE,
};
use crate::catalog::Catalog;
use crate::state::{self, Entry};

const SHAREABLE: Privileges = Privileges::SELECT.and(Privileges::READ_METADATA);

pub(super) fn is_admin_role(entity: &Entity) -> bool {
    entity.id.is(ACCOUNT_ADMIN) || entity.id.is(INSTANCE_ADMIN)
}

/// One GRANT or REVOKE.
struct Granting<'a> {
    /// With the principal's rights in `workspace`.
    catalog: Catalog,
    transaction: &'a mut Transaction,
    statement: &'a syntax::Grant,
    workspace: Entity,
    /// What has been done, a clause for each object and grantee.
    done: Vec<String>,
    is_change: bool,
}

impl Catalog {
    /// Runs GRANT or REVOKE. A statement that `is_alone` in its transaction may change the account's first lake.
    pub fn grant(
        &self,
        transaction: &mut Transaction,
        statement: &syntax::Grant,
        is_alone: bool,
    ) -> Result<Outcome> {
        let workspace = self.workspace(statement.workspace.as_deref())?;
        transaction.set_operation(if statement.is_revoke { "REVOKE" } else { "GRANT" });
        let catalog = self.in_workspace(&workspace.id)?;
        let mut granting =
            Granting { catalog, transaction, statement, workspace, done: Vec::new(), is_change: false };
        for grantee in &statement.grantees {
            match &statement.granted {
                Granted::Roles(roles) => {
                    roles.iter().try_for_each(|role| granting.role(role, grantee, is_alone))
                }
                Granted::Privileges { named, implied, objects } => objects
                    .iter()
                    .try_for_each(|object| granting.privileges(*named, *implied, object, grantee)),
            }?;
        }
        Ok(Outcome { message: granting.done.join("; "), is_change: granting.is_change, token: None })
    }
}

impl Granting<'_> {
    /// Stores or removes the grant of each of `privileges`, and returns whether that changes anything. Unless the
    /// principal `is_owner` or administers the workspace, they revoke only what they have granted.
    fn apply(
        &mut self,
        privileges: Privileges,
        on: &[Securable],
        grantee: &Entity,
        workspace: &EntityId,
        is_owner: bool,
    ) -> Result<bool> {
        let revokes_any =
            is_owner || self.catalog.principal.iter().all(|actor| actor.rights.is_workspace_admin());
        let syntax::Grant { is_revoke, has_option, .. } = *self.statement;
        let (mut stored, mut removed) = (Vec::new(), Vec::new());
        for (privilege, on) in
            privileges.each().flat_map(|privilege| on.iter().map(move |on| (privilege, on)))
        {
            let grant = Grant {
                grantee: grantee.id.clone(),
                workspace: workspace.clone(),
                privilege,
                on: on.clone(),
                is_grantable: has_option && !is_revoke,
                grantor: self.catalog.lake().user().map(str::to_owned),
                grantor_id: self.catalog.identity().user.clone(),
                time_micros: self.catalog.now_micros,
            };
            match state::get::<Grant>(self.transaction.snapshot(), &grant.key())? {
                Some(old) if is_revoke && !revokes_any && old.grantor_id != grant.grantor_id => {
                    return Err(Error::denied(format!(
                        "{} has {privilege} from somebody else, so revoking it needs OWNERSHIP",
                        grantee.described()
                    )));
                }
                Some(old) if is_revoke && !has_option => removed.push(old),
                Some(old) if has_option && old.is_grantable == is_revoke => {
                    stored.push(Grant { is_grantable: !is_revoke, ..old })
                }
                None if !is_revoke => stored.push(grant),
                _ => {}
            }
        }
        state::put(self.transaction, &stored)?;
        state::remove(self.transaction, &removed)?;
        Ok(!(stored.is_empty() && removed.is_empty()))
    }

    fn report(&mut self, what: &str, grantee: &Entity, workspace: &EntityId, is_change: bool) {
        let verb = match (self.statement.is_revoke, is_change) {
            (false, _) => "granted to",
            (true, true) => "revoked from",
            (true, false) => "was not granted to",
        };
        let mut clause = format!("{what} {verb} {}", grantee.described());
        if *workspace == self.workspace.id {
            clause += &format!(" in {}", self.workspace.described());
            if grantee.kind() == EntityKind::User
                && !self.statement.is_revoke
                && !self.workspace.has_member(&grantee.id)
            {
                clause += ", of which they are not yet a member";
            }
        }
        self.is_change |= is_change;
        self.done.push(clause);
    }

    fn role(&mut self, name: &str, grantee: &Grantee, is_alone: bool) -> Result<()> {
        let catalog = self.catalog.clone();
        let role = catalog
            .grantee(&Grantee { kind: Some(EntityKind::Role), name: name.to_owned() }, &self.workspace)?;
        let deed = format!("grant or revoke {}", role.described());
        match &*role.id.0 {
            ACCOUNT_ADMIN => catalog.check_account_admin(&deed),
            INSTANCE_ADMIN => catalog.check_instance_admin(&deed),
            _ => catalog.check_workspace_admin(&self.workspace.id, &deed),
        }?;
        let grantee = catalog.grantee(grantee, &self.workspace)?;
        if self.statement.has_option {
            return Err(Error::unsupported("GRANT OPTION for a role (a workspace_admin grants roles)"));
        }
        let may_have_it = grantee.kind() == EntityKind::User
            || (grantee.kind() == EntityKind::Role && !is_admin_role(&role) && !grantee.is_built_in());
        if !may_have_it {
            return Err(Error::invalid(format!("{} cannot have {}", grantee.described(), role.described())));
        }
        let is_circle = !self.statement.is_revoke
            && grantee.kind() == EntityKind::Role
            && catalog
                .at(self.transaction.snapshot())
                .sources()?
                .roles(&role.id, &self.workspace.id)
                .contains(&grantee.id);
        if is_circle {
            return Err(Error::invalid(format!(
                "{} has {} already, so they would have each other",
                role.described(),
                grantee.described()
            )));
        }
        let workspace = if is_admin_role(&role) { EntityId::everywhere() } else { self.workspace.id.clone() };
        let is_admin = !self.statement.is_revoke;
        let is_change = match role.id.is(ACCOUNT_ADMIN) {
            false => self.apply(
                Privileges::USE,
                &[Securable::Entity(role.id.clone())],
                &grantee,
                &workspace,
                true,
            )?,
            true => catalog.edit(self.transaction, EntityKind::User, is_alone, |editor| {
                let Some(mut entity) = editor.entities.get(&grantee.id).cloned() else { return Ok(false) };
                let Details::User(user) = &mut entity.details else { return Ok(false) };
                let is_change = std::mem::replace(&mut user.is_account_admin, is_admin) != is_admin;
                editor.transaction.set_operation(if is_admin { "GRANT" } else { "REVOKE" });
                editor.store(&entity).map(|()| is_change)
            })?,
        };
        self.report(&role.described(), &grantee, &workspace, is_change);
        Ok(())
    }

    /// Fails unless the principal may put `target` into `share`.
    fn check_sharing(&self, privileges: Privileges, target: &Target, share: &Entity) -> Result<()> {
        self.catalog.check_on_entity(share, Privileges::ALTER.into())?;
        let object = target.securable.object().and_then(|id| self.catalog.snapshot.log().object(id));
        let is_own = match object {
            Some(object) if !matches!(target.securable, Securable::Foreign(..)) => {
                object.kind != Kind::ExternalCatalog
                    && self.catalog.attributes(Securable::Object(object.id))?.share.is_none()
            }
            _ => false,
        };
        if !is_own && object.is_some() {
            return Err(Error::denied(format!(
                "{} is from a share or an external catalog, and cannot be shared again",
                target.described()
            )));
        }
        let has_rows = object.is_some_and(|object| {
            object.kind.is_table_or_view() || matches!(object.kind, Kind::Catalog | Kind::Schema)
        });
        if !has_rows || !SHAREABLE.contains(privileges) || self.statement.has_option {
            return Err(Error::invalid(format!(
                "a share takes only {SHAREABLE}, on tables and views, and with no GRANT OPTION"
            )));
        }
        Ok(())
    }

    fn privileges(
        &mut self,
        named: Privileges,
        implied: Privileges,
        object: &GrantObject,
        grantee: &Grantee,
    ) -> Result<()> {
        let (catalog, is_revoke) = (self.catalog.clone(), self.statement.is_revoke);
        let target = catalog.target(object, !is_revoke)?;
        let applicable = target.subject.applicable;
        if !applicable.contains(named) || named.and(implied).among(applicable).is_empty() {
            return Err(Error::invalid(match applicable.is_empty() {
                true => format!("{} has no privileges; use GRANT ROLE", target.described()),
                false => format!("{} has only the privileges {applicable}", target.described()),
            }));
        }
        let Held { grantable, is_owner, .. } = catalog.held(&target.subject);
        let implied = implied.among(if is_revoke { Privileges::ALL } else { WITHIN_THE_LAKE });
        let implied =
            if grantee.kind == Some(EntityKind::Share) { implied.among(SHAREABLE) } else { implied };
        let privileges = named.and(implied.among(grantable));
        if privileges.is_empty() || !grantable.contains(privileges) {
            let lacking =
                if privileges.is_empty() { implied.among(applicable) } else { privileges.without(grantable) };
            return Err(catalog.refusal(&format!("{lacking} WITH GRANT OPTION"), &target.described()));
        }
        let grantee = catalog.grantee(grantee, &self.workspace)?;
        // A grant to oneself would outlast the revocation of the one that allowed it.
        if !is_revoke && !catalog.is_unrestricted() && Some(&grantee.id) == catalog.identity().user.as_ref() {
            return Err(Error::invalid("you hold that already; a user does not grant to themselves"));
        }
        let is_share = grantee.kind() == EntityKind::Share;
        is_share.then(|| self.check_sharing(privileges, &target, &grantee)).transpose()?;
        let workspace = if is_share { EntityId::everywhere() } else { self.workspace.id.clone() };
        let mut on = vec![target.securable.clone()];
        if is_revoke && matches!(object, GrantObject::All(..)) {
            on.extend(self.granted_within(&target, &grantee)?);
        }
        if let (true, GrantObject::Object(kind, _), Securable::Object(id)) =
            (is_revoke, object, &target.securable)
            && kind.levels() < 3
        {
            // A grant ON ALL TABLES of a schema is one on that schema too.
            let classes = [ObjectKind::Table, ObjectKind::View, ObjectKind::Volume, ObjectKind::Model];
            on.extend(classes.map(|class| Securable::All(*id, class)));
        }
        let is_change = self.apply(privileges, &on, &grantee, &workspace, is_owner)?;
        let option = match (self.statement.has_option, is_revoke) {
            (true, true) => "the grant option for ",
            (true, false) => "grantable ",
            (false, _) => "",
        };
        self.report(
            &format!("{option}{privileges} on {}", target.described()),
            &grantee,
            &workspace,
            is_change,
        );
        if is_revoke && !self.statement.has_option {
            let after = catalog.at(self.transaction.snapshot()).actor(&grantee.id, &workspace)?;
            let kept = after.held(&target.subject).privileges.among(privileges);
            self.done.extend(
                (!kept.is_empty()).then(|| {
                    format!("they still hold {kept} as an owner, through a role, or on what holds it")
                }),
            );
        }
        Ok(())
    }

    /// The objects within `all` on which `grantee` has grants of their own, which REVOKE … ON ALL ends too.
    fn granted_within(&self, all: &Target, grantee: &Entity) -> Result<Vec<Securable>> {
        let mut within = Vec::new();
        for grant in self.catalog.own_entries::<Grant>()?.to(&grantee.id) {
            let is_within = self
                .catalog
                .target_of(&grant.on)?
                .is_some_and(|target| target.subject.chain[1..].contains(&all.securable));
            within.extend((is_within && !within.contains(&grant.on)).then(|| grant.on.clone()));
        }
        Ok(within)
    }
}
