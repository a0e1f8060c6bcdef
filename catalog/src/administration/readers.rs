//! The table function `readers`: who can read a table, and why.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use arrow::array::RecordBatch;
use lakebed_format::Result;
use lakebed_syntax::{EntityKind, GrantObject, ObjectKind, Privileges};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::Kind;

use crate::access::{
    ACCOUNT_ADMIN, Attributes, Entity, EntityId, INSTANCE_ADMIN, OF_BUILT_IN_ROLES, Securable, Sources,
    Subject,
};
use crate::catalog::Catalog;
use crate::report::Report;

/// Something that lets its holder read the table.
struct Right {
    holder: EntityId,
    /// The workspace in which it counts. An ownership counts in all.
    counts_in: Option<EntityId>,
    /// The workspace of which the user must be a member.
    needs_membership: EntityId,
    reason: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Reader {
    name: String,
    kind: &'static str,
    /// None stands for every workspace.
    workspace: Option<String>,
    /// The roles that lead from the user to the holder of the right.
    roles: Vec<String>,
    reason: String,
}

/// The id of `user` and of each role that they have in `workspace`, with the shortest chain of roles that leads to it.
fn chains_of_roles(sources: &Sources, user: &EntityId, workspace: &EntityId) -> Vec<(EntityId, Vec<String>)> {
    let (mut chains, mut waiting) = (BTreeMap::new(), VecDeque::from([(user.clone(), Vec::new())]));
    while let Some((holder, chain)) = waiting.pop_front() {
        if chains.contains_key(&holder.0) {
            continue;
        }
        for grant in sources.grants.to(&holder).iter().filter(|grant| grant.workspace == *workspace) {
            if let Securable::Entity(id) = &grant.on
                && let Some(role) = sources.entities.get(id).filter(|role| role.kind() == EntityKind::Role)
            {
                waiting.push_back((id.clone(), [&chain[..], std::slice::from_ref(&role.name)].concat()));
            }
        }
        chains.insert(holder.0.clone(), (holder, chain));
    }
    chains.into_values().collect()
}

impl Catalog {
    /// The grants, ownerships and built-in roles that give SELECT on `subject`.
    fn rights_to_read(&self, sources: &Sources, subject: &Subject) -> Result<Vec<Right>> {
        let home = subject.catalog.and_then(|catalog| sources.entities.workspace_of(catalog));
        let home = home.cloned().map(Securable::Entity);
        let (mut rights, attributes) = (Vec::new(), self.entries::<Attributes>()?);
        for securable in subject.chain.iter().chain(&home) {
            let Some(place) = self.target_of(securable)?.map(|target| target.described()) else { continue };
            let granted = |holder: &EntityId, workspace: &EntityId| Right {
                holder: holder.clone(),
                counts_in: Some(workspace.clone()),
                needs_membership: workspace.clone(),
                reason: format!("SELECT on {place}"),
            };
            let grants = sources.grants.all().filter(|grant| grant.on == *securable);
            let grants = grants.filter(|grant| grant.privilege.contains(Privileges::SELECT));
            rights.extend(grants.map(|grant| granted(&grant.grantee, &grant.workspace)));
            if let Securable::Entity(workspace) = securable {
                let roles =
                    OF_BUILT_IN_ROLES.iter().filter(|(_, held)| held.privileges.contains(Privileges::SELECT));
                rights.extend(roles.map(|(role, _)| granted(&EntityId::of(role), workspace)));
            }
            let owner = attributes.0.get(securable).and_then(|attributes| attributes.owner.as_ref());
            rights.extend(owner.filter(|_| subject.chain.contains(securable)).map(|owner| Right {
                holder: owner.holder.clone(),
                counts_in: None,
                needs_membership: owner.workspace.clone(),
                reason: format!("ownership of {place}"),
            }));
        }
        Ok(rights)
    }

    /// A row for each way in which `user` can read the table that `rights` lead to.
    fn ways_of(&self, sources: &Sources, user: &Entity, rights: &[Right]) -> Vec<Reader> {
        let reader = |workspace, roles, reason: &str| Reader {
            name: user.name.clone(),
            kind: "user",
            workspace,
            roles,
            reason: reason.to_owned(),
        };
        let sees = |workspace: &EntityId| {
            self.principal.iter().all(|actor| actor.rights.holder == user.id)
                || self.check_workspace_admin(workspace, "list readers").is_ok()
        };
        let is_member = |workspace: &EntityId| {
            sources.entities.get(workspace).is_some_and(|own| own.has_member(&user.id))
        };
        let mut ways = Vec::new();
        let everywhere = EntityId::everywhere();
        let administrations = [
            (ACCOUNT_ADMIN, user.as_user().is_some_and(|user| user.is_account_admin)),
            (INSTANCE_ADMIN, sources.roles(&user.id, &everywhere).contains(&EntityId::of(INSTANCE_ADMIN))),
        ];
        for (role, _) in administrations.into_iter().filter(|(_, has_it)| *has_it && sees(&everywhere)) {
            ways.push(reader(None, vec![role.to_owned()], "administration of the lake"));
        }
        for workspace in
            sources.entities.of_kind(EntityKind::Workspace).filter(|own| is_member(&own.id) && sees(&own.id))
        {
            for (holder, chain) in chains_of_roles(sources, &user.id, &workspace.id) {
                let counts = |right: &&Right| {
                    right.holder == holder
                        && right.counts_in.as_ref().is_none_or(|own| *own == workspace.id)
                        && is_member(&right.needs_membership)
                };
                let way = |right: &Right| reader(Some(workspace.name.clone()), chain.clone(), &right.reason);
                ways.extend(rights.iter().filter(counts).map(way));
            }
        }
        ways
    }

    fn readers_of(&self, subject: &Subject) -> Result<BTreeSet<Reader>> {
        let sources = self.sources()?;
        let rights = self.rights_to_read(&sources, subject)?;
        let mut readers = BTreeSet::new();
        for user in sources.account.of_kind(EntityKind::User) {
            if user.as_user().is_some_and(|user| !user.is_disabled) {
                readers.extend(self.ways_of(&sources, user, &rights));
            }
        }
        for right in rights.iter().filter(|_| self.is_unrestricted()) {
            let share = sources.entities.get(&right.holder).filter(|own| own.kind() == EntityKind::Share);
            readers.extend(share.map(|share| Reader {
                name: share.name.clone(),
                kind: "share",
                workspace: None,
                roles: Vec::new(),
                reason: right.reason.clone(),
            }));
        }
        Ok(readers)
    }

    /// The rows of `readers(path)`. The principal sees its own, and those of the workspaces that it administers.
    pub fn readers(&self, path: &[String]) -> Result<RecordBatch> {
        let target = self.target(&GrantObject::Object(ObjectKind::Table, path.to_vec()), true)?;
        let mut readers = self.readers_of(&target.subject)?;
        let log = self.snapshot.log();
        // Reading a stream needs SELECT on its table too.
        if let Some(Kind::Stream(stream)) =
            target.securable.object().and_then(|id| Some(&log.object(id)?.kind))
        {
            let of_table = log.object(stream.table).map(|table| self.readers_of(&self.subject(table)));
            let of_table = of_table.transpose()?.unwrap_or_default();
            readers.retain(|reader| {
                of_table.iter().any(|other| {
                    (other.kind, &other.name) == (reader.kind, &reader.name)
                        && (other.workspace.is_none() || other.workspace == reader.workspace)
                })
            });
        }
        Report::of(readers)
            .text("reader", |reader| reader.name.clone())
            .text("reader_type", |reader| reader.kind.to_owned())
            .text("workspace", |reader| reader.workspace.clone())
            .text("roles", |reader| (!reader.roles.is_empty()).then(|| reader.roles.join(" > ")))
            .text("reason", |reader| reader.reason.clone())
            .finish()
    }
}
