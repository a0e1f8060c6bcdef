//! What a privilege can be held on, and which privileges each kind of thing has.

use lakebed_syntax::{EntityKind, ObjectKind, Privileges};
use lakebed_txlog::ObjectId;
use serde::{Deserialize, Serialize};

use super::EntityId;

/// Something that a grant names. It goes by ids, so that a rename keeps a grant and a new object of an old name has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Securable {
    Object(ObjectId),
    /// All objects of one kind in a schema or a catalog.
    All(ObjectId, ObjectKind),
    /// A function, by its schema and its name in lower case.
    Function(ObjectId, String),
    /// A schema or a table within an external catalog or a shared schema, by its path from there in lower case.
    Foreign(ObjectId, Vec<String>),
    Entity(EntityId),
}

impl Securable {
    pub fn function(schema: ObjectId, name: &str) -> Self {
        Self::Function(schema, name.to_lowercase())
    }

    pub fn foreign(container: ObjectId, path: &[&str]) -> Self {
        Self::Foreign(container, path.iter().map(|part| part.to_lowercase()).collect())
    }

    /// The object that it is or is within, and with which it goes.
    pub fn object(&self) -> Option<ObjectId> {
        match self {
            Self::Object(id) | Self::All(id, _) | Self::Function(id, _) | Self::Foreign(id, _) => Some(*id),
            Self::Entity(_) => None,
        }
    }

    /// Text that is the same only for the same securable.
    pub fn key(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// The privileges that every kind of thing has.
const OF_ANYTHING: Privileges = Privileges::ALTER.and(Privileges::DROP).and(Privileges::READ_METADATA);
pub(crate) const OF_FUNCTIONS: Privileges = OF_ANYTHING.and(Privileges::USE);
pub(crate) const WRITING_ROWS: Privileges =
    Privileges::INSERT.and(Privileges::UPDATE).and(Privileges::DELETE);
const OF_TABLES: Privileges = OF_ANYTHING.and(Privileges::SELECT).and(WRITING_ROWS).and(Privileges::OPERATE);
const OF_FILES: Privileges = OF_ANYTHING.and(Privileges::READ).and(Privileges::WRITE);
const OF_SCHEMAS: Privileges = OF_TABLES.and(OF_FILES).and(OF_FUNCTIONS).and(Privileges::CREATE_IN_SCHEMA);

/// The privileges that can be held on an object of `kind`. Any other that it inherits means nothing.
pub(crate) fn privileges_of(kind: ObjectKind) -> Privileges {
    match kind {
        ObjectKind::Catalog => OF_SCHEMAS.and(Privileges::CREATE_SCHEMA),
        ObjectKind::Schema => OF_SCHEMAS,
        ObjectKind::Table
        | ObjectKind::View
        | ObjectKind::Stream
        | ObjectKind::DynamicTable
        | ObjectKind::MaterializedView
        | ObjectKind::ExternalTable => OF_TABLES,
        ObjectKind::Volume | ObjectKind::Model => OF_FILES,
        ObjectKind::Pipe
        | ObjectKind::Sync
        | ObjectKind::Task
        | ObjectKind::QualityRule
        | ObjectKind::Alert => OF_ANYTHING.and(Privileges::OPERATE),
    }
}

/// The privileges that can be held on an entity of `kind`.
pub(crate) fn privileges_of_entity(kind: EntityKind) -> Privileges {
    match kind {
        EntityKind::Workspace => Privileges::ALL,
        EntityKind::Share => OF_ANYTHING,
        EntityKind::Connection => OF_FUNCTIONS,
        EntityKind::Vcluster => OF_FUNCTIONS.and(Privileges::OPERATE),
        EntityKind::User | EntityKind::Token | EntityKind::Role | EntityKind::Instance => Privileges::NONE,
    }
}

/// The privilege to create an object of `kind`.
pub(crate) fn privilege_to_create(kind: ObjectKind) -> Privileges {
    match kind {
        ObjectKind::Catalog => Privileges::CREATE_CATALOG,
        ObjectKind::Schema => Privileges::CREATE_SCHEMA,
        ObjectKind::Table | ObjectKind::ExternalTable => Privileges::CREATE_TABLE,
        ObjectKind::View => Privileges::CREATE_VIEW,
        ObjectKind::Stream => Privileges::CREATE_STREAM,
        ObjectKind::DynamicTable => Privileges::CREATE_DYNAMIC_TABLE,
        ObjectKind::MaterializedView => Privileges::CREATE_MATERIALIZED_VIEW,
        ObjectKind::Volume => Privileges::CREATE_VOLUME,
        ObjectKind::Pipe => Privileges::CREATE_PIPE,
        ObjectKind::Model => Privileges::CREATE_MODEL,
        ObjectKind::Sync => Privileges::CREATE_SYNC,
        ObjectKind::Task => Privileges::CREATE_TASK,
        ObjectKind::QualityRule => Privileges::CREATE_QUALITY_RULE,
        ObjectKind::Alert => Privileges::CREATE_ALERT,
    }
}

/// Something that access is asked for, with all that it inherits privileges from.
pub(crate) struct Subject {
    /// The thing itself, and then what holds it.
    pub chain: Vec<Securable>,
    /// The catalog that it is in, which may be a workspace's home.
    pub catalog: Option<ObjectId>,
    pub applicable: Privileges,
    /// Whether its definition tells nothing of anything else: it has no query, no location and no secret.
    pub is_plain: bool,
}

impl Subject {
    /// The subject `inner`, which this one holds.
    pub fn holding(mut self, inner: Securable, applicable: Privileges) -> Self {
        self.chain.insert(0, inner);
        Self { applicable, ..self }
    }
}
