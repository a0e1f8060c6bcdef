//! What a VACUUM has given up. It says so in the log before it deletes anything, and from then on no
//! commit may rely on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::Id;
use serde::{Deserialize, Serialize};

use crate::{Object, ObjectId, Version};

/// The versions of a table, or of the catalog, that can still be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    /// This one and all later ones.
    pub version: Version,
    /// These earlier ones.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pins: BTreeSet<Version>,
    /// A file that was begun before this time may have been deleted, unless a commit had named it.
    pub fence_micros: i64,
}

/// The action of a VACUUM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vacuum {
    /// That of the catalog, and the fence of all tables.
    pub lake: Horizon,
    /// Those of the tables that it works on.
    pub tables: BTreeMap<ObjectId, Horizon>,
    /// Dropped tables that go for good.
    pub purged: BTreeSet<ObjectId>,
    /// How long the parts of a checkpoint stay after they were replaced.
    pub grace_micros: i64,
    /// What the branches give up, by their ids.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub branches: BTreeMap<ObjectId, BranchVacuum>,
}

/// What a VACUUM does to the tables of one branch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchVacuum {
    /// The horizons of the tables that it works on.
    pub tables: BTreeMap<ObjectId, Horizon>,
    /// Dropped tables that go for good.
    pub purged: BTreeSet<ObjectId>,
}

/// A table that was dropped, and is not purged yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropped {
    /// The version that dropped it.
    pub version: Version,
    /// The time of that.
    pub time_micros: i64,
    /// The names of its catalog, its schema and itself.
    pub path: Vec<String>,
    /// Its last state.
    pub object: Arc<Object>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Retention {
    pub lake: Horizon,
    pub tables: BTreeMap<ObjectId, Horizon>,
    pub dropped: BTreeMap<ObjectId, Dropped>,
    /// The versions and times of the last VACUUM and of a few before. Their roots are kept.
    pub vacuums: Vec<(Version, i64)>,
}

impl Horizon {
    /// Whether `version` can be read.
    pub fn retains(&self, version: Version) -> bool {
        version >= self.version || self.pins.contains(&version)
    }

    /// Whether any version from `added` on and before `removed` can be read.
    pub fn keeps(&self, added: Version, removed: Option<Version>) -> bool {
        removed.is_none_or(|removed| {
            removed > self.version || self.pins.range(added..).next().is_some_and(|pin| *pin < removed)
        })
    }

    /// The first version that can be read.
    pub fn oldest(&self) -> Version {
        self.pins.first().map_or(self.version, |pin| self.version.min(*pin))
    }

    /// Whether a file with this id was begun behind the fence.
    pub fn is_behind(&self, file: Id) -> bool {
        file.time_micros().is_some_and(|micros| micros < self.fence_micros)
    }
}
