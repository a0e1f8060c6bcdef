//! A branch in the root of a checkpoint. Only what differs from the trunk is stored, so an idle branch takes little room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Branch;
use crate::contents::Contents;
use crate::entries::ObjectEntry;
use crate::segment::Shelf;
use crate::{BranchDefinition, Dropped, Horizon, ObjectId, Snapshot, Touch, Version};

#[derive(Serialize, Deserialize)]
pub(in crate::snapshot) struct StoredBranch {
    definition: BranchDefinition,
    start: Version,
    start_micros: i64,
    last_commit: Version,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    overwritten: BTreeMap<ObjectId, BTreeSet<Touch>>,
    /// The trunk's objects in the scope that the branch does not have in the same state.
    lacks: BTreeSet<ObjectId>,
    /// Its other objects.
    objects: Vec<Arc<ObjectEntry>>,
    retired: Shelf<ObjectEntry>,
    /// Those of its tables whose manifest is not the trunk's.
    manifests: BTreeMap<ObjectId, String>,
    horizons: BTreeMap<ObjectId, Horizon>,
    dropped: BTreeMap<ObjectId, Dropped>,
    applications: Arc<BTreeMap<String, u64>>,
}

impl StoredBranch {
    /// The contents of `branch` and of `trunk` must all have their manifests.
    pub fn new(branch: &Branch, trunk: &Snapshot) -> Self {
        let in_scope = trunk.catalog.branched_in(branch.definition.scope);
        let (shared, lacking): (Vec<_>, Vec<_>) =
            in_scope.into_iter().partition(|entry| branch.catalog.has_same(entry));
        let shared = BTreeSet::from_iter(shared.iter().map(|entry| entry.object.id));
        let own_manifest = |(id, contents): (&ObjectId, &Arc<Contents>)| {
            let is_shared = trunk.tables.get(id).is_some_and(|other| other.path == contents.path);
            Some((*id, contents.path.clone().filter(|_| !is_shared)?))
        };
        Self {
            definition: branch.definition.clone(),
            start: branch.start,
            start_micros: branch.start_micros,
            last_commit: branch.last_commit,
            overwritten: branch.overwritten.clone(),
            lacks: lacking.iter().map(|entry| entry.object.id).collect(),
            objects: branch
                .catalog
                .by_id
                .values()
                .filter(|entry| !shared.contains(&entry.object.id))
                .cloned()
                .collect(),
            retired: branch.retired.clone(),
            manifests: branch.tables.iter().filter_map(own_manifest).collect(),
            horizons: branch.horizons.clone(),
            dropped: branch.dropped.clone(),
            applications: branch.applications.clone(),
        }
    }

    /// The branch, beside the `trunk` of the same root.
    pub fn into_branch(self, trunk: &Snapshot) -> Result<Arc<Branch>> {
        let id = self.definition.id;
        let damaged = || Error::corrupt(format!("branch {} lacks a part", self.definition.name));
        let shared = trunk.catalog.branched_in(self.definition.scope).into_iter();
        let shared = shared.filter(|entry| !self.lacks.contains(&entry.object.id));
        let catalog = super::Catalog::from_iter(shared.cloned().chain(self.objects));
        let contents = |table: &ObjectId| match self.manifests.get(table) {
            Some(path) => Ok((*table, Arc::new(Contents::stored_at(*table, path.clone(), Some(id))))),
            None => Ok((*table, trunk.tables.get(table).ok_or_else(damaged)?.clone())),
        };
        let live = catalog.by_id.iter().filter(|(_, entry)| entry.object.as_table().is_some());
        let tables =
            live.map(|(id, _)| id).chain(self.dropped.keys()).map(contents).collect::<Result<_>>()?;
        if !catalog.by_id.contains_key(&self.definition.scope)
            || trunk.object(self.definition.scope).is_none()
        {
            return Err(damaged());
        }
        Ok(Arc::new(Branch {
            definition: self.definition,
            start: self.start,
            start_micros: self.start_micros,
            last_commit: self.last_commit,
            overwritten: self.overwritten,
            catalog,
            retired: self.retired,
            tables,
            horizons: self.horizons,
            dropped: self.dropped,
            applications: self.applications,
        }))
    }
}

impl Snapshot {
    /// Holds the stored catalogs of the branches to the rules that their actions had to follow.
    pub(in crate::snapshot) fn check_branch_catalogs(&self) -> Result<()> {
        for branch in self.branches() {
            // A circle among the parents would have no end when the branch is shown.
            let parent = |entry: &&Arc<ObjectEntry>| branch.catalog.by_id.get(&entry.object.parent?);
            let is_circular =
                |entry| std::iter::successors(Some(entry), parent).nth(super::MAX_DEPTH).is_some();
            if branch.catalog.by_id.values().any(is_circular) {
                return Err(Error::corrupt(format!(
                    "the objects of branch {} hold each other",
                    branch.definition.name
                )));
            }
            self.showing(branch).check_catalog()?;
        }
        Ok(())
    }
}
