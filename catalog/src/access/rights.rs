//! What one user, role or share holds in one workspace. It is worked out once, and again only when a grant or an
//! entity changes, so a check is a few look-ups however many grants there are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakebed_syntax::{EntityKind, Privileges};
use lakebed_txlog::ObjectId;

use super::{
    AllAttributes, Entities, Entity, EntityId, Grants, INSTANCE_ADMIN, Owner, Securable, Subject,
    WORKSPACE_ADMIN, WORKSPACE_ANALYST, WORKSPACE_DEV, WORKSPACE_SRE, WRITING_ROWS,
};

const READING: Privileges =
    Privileges::SELECT.and(Privileges::READ).and(Privileges::USE).and(Privileges::READ_METADATA);
const DEVELOPING: Privileges = READING
    .and(WRITING_ROWS)
    .and(Privileges::WRITE)
    .and(Privileges::CREATE_IN_SCHEMA)
    .and(Privileges::CREATE_SCHEMA);
/// Connections and scripts lead out of the lake, so the privileges for them are only ever given by their names.
pub(crate) const WITHIN_THE_LAKE: Privileges =
    Privileges::ALL.without(Privileges::CREATE_CONNECTION).without(Privileges::RUN_SCRIPTS);

/// What each built-in role holds on the workspace in which it is granted, and so on the home catalog.
pub(crate) const OF_BUILT_IN_ROLES: [(&str, Held); 4] = [
    (WORKSPACE_ADMIN, Held { privileges: WITHIN_THE_LAKE, grantable: WITHIN_THE_LAKE, is_owner: false }),
    (WORKSPACE_DEV, Held::of(DEVELOPING)),
    (WORKSPACE_ANALYST, Held::of(READING)),
    (WORKSPACE_SRE, Held::of(Privileges::READ_METADATA.and(Privileges::OPERATE))),
];

/// What somebody holds on one thing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Held {
    pub privileges: Privileges,
    /// Those that they may grant to others.
    pub grantable: Privileges,
    pub is_owner: bool,
}

impl Held {
    pub const EVERYTHING: Self =
        Self { privileges: Privileges::ALL, grantable: Privileges::ALL, is_owner: true };

    const fn of(privileges: Privileges) -> Self {
        Self { privileges, grantable: Privileges::NONE, is_owner: false }
    }

    fn add(&mut self, other: Self) {
        self.privileges = self.privileges.and(other.privileges);
        self.grantable = self.grantable.and(other.grantable);
        self.is_owner |= other.is_owner;
    }

    /// What both hold.
    pub fn among(self, other: Self) -> Self {
        Self {
            privileges: self.privileges.among(other.privileges),
            grantable: self.grantable.among(other.grantable),
            is_owner: self.is_owner && other.is_owner,
        }
    }
}

/// The state that rights follow from.
#[derive(Clone)]
pub(crate) struct Sources {
    pub entities: Arc<Entities>,
    /// Those of the account's first lake, which has the users.
    pub account: Arc<Entities>,
    pub grants: Arc<Grants>,
}

impl Sources {
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.entities, &other.entities)
            && Arc::ptr_eq(&self.account, &other.account)
            && Arc::ptr_eq(&self.grants, &other.grants)
    }

    /// The user, the role or the share with this id.
    pub fn holder(&self, id: &EntityId) -> Option<&Entity> {
        let is_user = |entity: &&Entity| entity.kind() == EntityKind::User;
        self.account
            .get(id)
            .filter(is_user)
            .or_else(|| self.entities.get(id).filter(|entity| !is_user(entity)))
    }

    /// `holder`, and the roles that it has in `workspace`, through any number of others.
    pub fn roles(&self, holder: &EntityId, workspace: &EntityId) -> HashSet<EntityId> {
        let (mut roles, mut waiting) = (HashSet::from([holder.clone()]), vec![holder]);
        while let Some(grantee) = waiting.pop() {
            for grant in self.grants.to(grantee).iter().filter(|grant| grant.workspace == *workspace) {
                if let Securable::Entity(id) = &grant.on
                    && self.entities.get(id).is_some_and(|role| role.kind() == EntityKind::Role)
                    && roles.insert(id.clone())
                {
                    waiting.push(id);
                }
            }
        }
        roles
    }
}

pub(crate) struct Rights {
    pub sources: Sources,
    pub holder: EntityId,
    pub workspace: EntityId,
    /// The holder and its roles. A holder that was dropped, or is no member of the workspace, has no roles.
    pub roles: HashSet<EntityId>,
    pub is_account_admin: bool,
    pub is_instance_admin: bool,
    held: HashMap<Securable, Held>,
}

impl Rights {
    pub fn new(sources: Sources, holder: &EntityId, workspace: &EntityId) -> Self {
        let user = sources.holder(holder).and_then(Entity::as_user);
        let is_account_admin = user.is_some_and(|user| user.is_account_admin);
        let is_instance_admin = is_account_admin
            || (user.is_some()
                && sources.roles(holder, &EntityId::everywhere()).contains(&EntityId::of(INSTANCE_ADMIN)));
        let mut rights = Self {
            sources,
            holder: holder.clone(),
            workspace: workspace.clone(),
            roles: HashSet::from([holder.clone()]),
            is_account_admin,
            is_instance_admin,
            held: HashMap::new(),
        };
        if rights.is_member_of(workspace) {
            rights.roles = rights.sources.roles(holder, workspace);
            let grants = rights.roles.iter().flat_map(|grantee| rights.sources.grants.to(grantee));
            for grant in grants.filter(|grant| grant.workspace == *workspace) {
                let grantable = Privileges::NONE.and_if(grant.is_grantable, grant.privilege);
                rights
                    .held
                    .entry(grant.on.clone())
                    .or_default()
                    .add(Held { grantable, ..Held::of(grant.privilege) });
            }
            for (_, held) in
                OF_BUILT_IN_ROLES.iter().filter(|(role, _)| rights.roles.contains(&EntityId::of(role)))
            {
                rights.held.entry(Securable::Entity(workspace.clone())).or_default().add(*held);
            }
        }
        rights
    }

    /// Whether the holder's grants in `workspace` count.
    pub fn is_member_of(&self, workspace: &EntityId) -> bool {
        let workspace = self.sources.entities.get(workspace);
        match self.sources.holder(&self.holder).map(Entity::kind) {
            Some(EntityKind::User) => workspace.is_some_and(|workspace| workspace.has_member(&self.holder)),
            Some(EntityKind::Role) => workspace.is_some(),
            kind => kind == Some(EntityKind::Share),
        }
    }

    pub fn is_workspace_admin(&self) -> bool {
        self.is_instance_admin || self.roles.contains(&EntityId::of(WORKSPACE_ADMIN))
    }
}

/// Rights, with the owners of the objects that one statement sees.
#[derive(Clone)]
pub(crate) struct Actor {
    pub rights: Arc<Rights>,
    /// Those of the newest version, and then those of the statement's own, which may be in an older transaction.
    /// Those of its branch come last.
    pub attributes: [Arc<AllAttributes>; 3],
}

impl Actor {
    fn is(&self, owner: &Owner) -> bool {
        self.rights.roles.contains(&owner.holder) && self.rights.is_member_of(&owner.workspace)
    }

    fn owns(&self, securable: &Securable) -> bool {
        let attributes = self.attributes.iter().find_map(|all| all.0.get(securable));
        attributes.and_then(|attributes| attributes.owner.as_ref()).is_some_and(|owner| self.is(owner))
    }

    pub fn held(&self, subject: &Subject) -> Held {
        if self.rights.is_instance_admin || subject.chain.iter().any(|securable| self.owns(securable)) {
            return Held::EVERYTHING;
        }
        let home = subject.catalog.and_then(|catalog| self.rights.sources.entities.workspace_of(catalog));
        let home = home.map(|workspace| Securable::Entity(workspace.clone()));
        let mut held = Held::default();
        for securable in subject.chain.iter().chain(&home) {
            held.add(self.rights.held.get(securable).copied().unwrap_or_default());
        }
        held.privileges =
            held.privileges.and_if(held.privileges.contains(Privileges::ALTER), Privileges::OPERATE);
        held
    }

    /// Whether they hold or own a function, a class of objects or something foreign in `container`, beneath `path`.
    pub fn holds_anything_in(&self, container: ObjectId, path: &[String]) -> bool {
        let is_within = |securable: &&Securable| match securable {
            Securable::Foreign(id, own) => *id == container && own.starts_with(path),
            Securable::All(id, _) | Securable::Function(id, _) => *id == container,
            Securable::Object(_) | Securable::Entity(_) => false,
        };
        let mut described = self.attributes.iter().flat_map(|all| all.0.keys()).filter(is_within);
        self.rights.held.keys().any(|securable| is_within(&securable))
            || described.any(|securable| self.owns(securable))
    }
}
