//! Entities: the things with names that no schema holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lakebed_format::same_name;
use lakebed_syntax::EntityKind;
use lakebed_txlog::{DEFAULT_NAME, ObjectId};
use serde::{Deserialize, Serialize};

use crate::state::Entry;

pub(crate) const ACCOUNT_ADMIN: &str = "account_admin";
pub(crate) const INSTANCE_ADMIN: &str = "instance_admin";
pub(crate) const WORKSPACE_ADMIN: &str = "workspace_admin";
pub(crate) const WORKSPACE_DEV: &str = "workspace_dev";
pub(crate) const WORKSPACE_ANALYST: &str = "workspace_analyst";
pub(crate) const WORKSPACE_SRE: &str = "workspace_sre";

/// The id of the virtual cluster `default`.
pub(crate) const DEFAULT_VCLUSTER: &str = "default_vcluster";
/// The id and the name of the user whom a server's own token stands for. No statement can name or change it.
pub(crate) const SERVER_USER: [&str; 2] = ["server_user", "lakebed"];

const BUILT_IN_ROLES: [(&str, &str); 6] = [
    (ACCOUNT_ADMIN, "Administers the users and every instance of the account."),
    (INSTANCE_ADMIN, "Administers everything in this instance."),
    (WORKSPACE_ADMIN, "Administers a workspace's members, roles and home catalog."),
    (WORKSPACE_DEV, "Creates objects in the home catalog, and reads and writes all of them."),
    (WORKSPACE_ANALYST, "Reads everything in the home catalog."),
    (WORKSPACE_SRE, "Maintains and refreshes the home catalog's tables, and reads no rows."),
];

/// The identity of an entity, which outlasts its names. That of a built-in one is its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EntityId(pub Arc<str>);

impl EntityId {
    pub(crate) fn of(text: &str) -> Self {
        Self(text.into())
    }

    /// What stands for the workspace in a grant that counts in all of them.
    pub(crate) fn everywhere() -> Self {
        Self::of("*")
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        *self.0 == *text
    }
}

/// Who a session's statements run as.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// None for the administrator, who is whoever has opened the lake's storage.
    pub user: Option<EntityId>,
    /// The workspace whose grants count, and in which new ones are made.
    pub workspace: EntityId,
}

impl Identity {
    /// The administrator, in the workspace `default`.
    pub fn administrator() -> Self {
        Self { user: None, workspace: EntityId::of(DEFAULT_NAME) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entity {
    pub id: EntityId,
    /// Unique among the entities of its kind and scope, letter case aside.
    pub name: String,
    /// The user of a token, or the workspace of a role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<EntityId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    pub details: Details,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Details {
    User(User),
    Token {
        /// The SHA-256 of the token, in base 64.
        hash: String,
        expiry_micros: Option<i64>,
    },
    Role,
    Workspace {
        /// Its home catalog. That of the workspace `default` is the catalog `default`, and is not stored.
        catalog: Option<ObjectId>,
        users: BTreeSet<EntityId>,
    },
    Instance(Instance),
    Share {
        instances: BTreeSet<EntityId>,
    },
    Connection(Connection),
    Vcluster {
        /// The workspace in which it was created, whose roles count for it.
        workspace: EntityId,
        settings: lakebed_compute::Settings,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct User {
    /// The SCRAM verifier of the password.
    pub verifier: Option<String>,
    pub is_disabled: bool,
    pub is_account_admin: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Instance {
    pub location: String,
    /// Whether it is the lake that has this entry.
    pub is_own: bool,
    /// The account's first lake, in the own entry of any other.
    pub account: Option<AccountLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AccountLink {
    pub instance: EntityId,
    pub location: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Connection {
    #[serde(rename = "type")]
    pub connection_type: String,
    /// The options that are no secret. They say where the secrets go.
    pub options: BTreeMap<String, String>,
    /// The names of the other options.
    pub secret_names: BTreeSet<String>,
    /// Those options, encrypted.
    pub sealed: Option<String>,
}

impl Entity {
    pub fn new(id: EntityId, name: &str, details: Details) -> Self {
        Self { id, name: name.to_owned(), scope: None, comment: None, details }
    }

    pub fn kind(&self) -> EntityKind {
        match self.details {
            Details::User(_) => EntityKind::User,
            Details::Token { .. } => EntityKind::Token,
            Details::Role => EntityKind::Role,
            Details::Workspace { .. } => EntityKind::Workspace,
            Details::Instance(_) => EntityKind::Instance,
            Details::Share { .. } => EntityKind::Share,
            Details::Connection(_) => EntityKind::Connection,
            Details::Vcluster { .. } => EntityKind::Vcluster,
        }
    }

    /// Its kind and its name, for a message.
    pub fn described(&self) -> String {
        format!("{} {}", self.kind().noun(), self.name)
    }

    pub fn is_built_in(&self) -> bool {
        self.id.is(DEFAULT_NAME)
            || self.id.is(DEFAULT_VCLUSTER)
            || BUILT_IN_ROLES.iter().any(|(role, _)| self.id.is(role))
    }

    pub fn as_user(&self) -> Option<&User> {
        if let Details::User(user) = &self.details { Some(user) } else { None }
    }

    pub fn as_instance(&self) -> Option<&Instance> {
        if let Details::Instance(instance) = &self.details { Some(instance) } else { None }
    }

    /// Whether `id` is one of a workspace's users, or of a share's instances.
    pub fn has_member(&self, id: &EntityId) -> bool {
        match &self.details {
            Details::Workspace { users, .. } => self.id.is(DEFAULT_NAME) || users.contains(id),
            Details::Share { instances } => instances.contains(id),
            _ => false,
        }
    }
}

impl Entry for Entity {
    const HOLDER: &'static str = super::HOLDER;
    const TABLE: &'static str = super::TABLES[0];
    const SIBLINGS: &'static [&'static str] = &super::TABLES;
    type All = Entities;

    fn key(&self) -> String {
        self.id.0.to_string()
    }
}

/// All entities of one lake, with the built-in ones.
pub(crate) struct Entities {
    by_id: BTreeMap<EntityId, Entity>,
    workspaces_by_home: HashMap<ObjectId, EntityId>,
    own_instance: Option<EntityId>,
}

impl FromIterator<Entity> for Entities {
    fn from_iter<I: IntoIterator<Item = Entity>>(stored: I) -> Self {
        let built_in = |name: &str, details| Entity::new(EntityId::of(name), name, details);
        let roles = BUILT_IN_ROLES.map(|(name, comment)| Entity {
            comment: Some(comment.to_owned()),
            ..built_in(name, Details::Role)
        });
        let workspace = built_in(DEFAULT_NAME, Details::Workspace { catalog: None, users: BTreeSet::new() });
        let settings = lakebed_compute::Settings::of_default_cluster();
        let cluster = Details::Vcluster { workspace: workspace.id.clone(), settings };
        let cluster = Entity::new(EntityId::of(DEFAULT_VCLUSTER), DEFAULT_NAME, cluster);
        let server = Details::User(User { is_account_admin: true, ..User::default() });
        let server = Entity::new(EntityId::of(SERVER_USER[0]), SERVER_USER[1], server);
        let mut by_id = BTreeMap::new();
        by_id.extend(
            roles
                .into_iter()
                .chain([workspace, cluster, server])
                .chain(stored)
                .map(|entity| (entity.id.clone(), entity)),
        );
        let home = |entity: &Entity| match entity.details {
            Details::Workspace { catalog, .. } => Some((catalog?, entity.id.clone())),
            _ => None,
        };
        let own = by_id.values().find(|entity| entity.as_instance().is_some_and(|instance| instance.is_own));
        Self {
            own_instance: own.map(|entity| entity.id.clone()),
            workspaces_by_home: by_id.values().filter_map(home).collect(),
            by_id,
        }
    }
}

impl Entities {
    pub fn get(&self, id: &EntityId) -> Option<&Entity> {
        self.by_id.get(id)
    }

    pub fn of_kind(&self, kind: EntityKind) -> impl Iterator<Item = &Entity> {
        self.by_id.values().filter(move |entity| entity.kind() == kind && !entity.id.is(SERVER_USER[0]))
    }

    pub fn named(&self, kind: EntityKind, scope: Option<&EntityId>, name: &str) -> Option<&Entity> {
        self.of_kind(kind).find(|entity| entity.scope.as_ref() == scope && same_name(&entity.name, name))
    }

    /// The workspace, other than `default`, whose home `catalog` is.
    pub fn workspace_of(&self, catalog: ObjectId) -> Option<&EntityId> {
        self.workspaces_by_home.get(&catalog)
    }

    /// The entry of this lake itself, once it has needed one.
    pub fn own_instance(&self) -> Option<&Entity> {
        self.get(self.own_instance.as_ref()?)
    }

    /// The account's first lake, if that is another.
    pub fn account_link(&self) -> Option<&AccountLink> {
        self.own_instance()?.as_instance()?.account.as_ref()
    }
}
