//! What the log stores of a branch, and the actions that start and end one.

use serde::{Deserialize, Serialize};

use crate::{Kind, Object, ObjectId, Version};

/// A catalog or a schema whose objects change apart from the trunk's, under the same ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchDefinition {
    /// Its identity.
    pub id: ObjectId,
    /// Unique within the lake, letter case aside.
    pub name: String,
    /// The catalog or the schema that it is of.
    pub scope: ObjectId,
    /// The name of the user who created it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The id of that user, unless it was the administrator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_id: Option<String>,
    /// The earlier version of the trunk to which its first transaction has set its tables back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Version>,
}

/// A step that starts or ends a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchAction {
    /// Starts a branch from the trunk as the transaction leaves it.
    Create(BranchDefinition),
    /// Says that the transaction's other actions are the branch's changes. The branch starts again from the result.
    Merge(ObjectId),
    /// Ends a branch.
    Drop(ObjectId),
}

impl BranchDefinition {
    /// The name of a hidden volume that only this branch has. `prefix` starts with `$`.
    pub fn holder_name(&self, prefix: &str) -> String {
        format!("{prefix} {}", self.id.0)
    }

    /// Whether `object` has such a name.
    pub(crate) fn is_own_holder(&self, object: &Object) -> bool {
        matches!(object.kind, Kind::Volume { .. })
            && object.name.starts_with('$')
            && object.name.ends_with(&self.id.0.to_string())
    }
}

impl Kind {
    /// Whether a branch has its own state of such an object. It sees the others as the trunk has them.
    pub fn is_branched(&self) -> bool {
        match self {
            Self::Catalog
            | Self::Schema
            | Self::Table(_)
            | Self::View(_)
            | Self::Stream(_)
            | Self::ExternalTable(_)
            | Self::QualityRule(_) => true,
            Self::ExternalCatalog
            | Self::Volume { .. }
            | Self::Pipe(_)
            | Self::Model(_)
            | Self::Sync(_)
            | Self::Task(_)
            | Self::Alert(_) => false,
        }
    }
}
