//! The branches of a lake. A branch keeps its own objects and table contents under the trunk's ids. A snapshot *on* a
//! branch shows those in place of the trunk's, so the code above the log works on either without knowing which.

mod apply;
pub(super) mod stored;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use lakebed_format::{Error, Result, same_name};

use super::{Catalog, MAX_DEPTH, Tables};
use crate::entries::ObjectEntry;
use crate::retention::Retention;
use crate::segment::Shelf;
use crate::{BranchDefinition, Dropped, Horizon, Object, ObjectId, Snapshot, Touch, Version};

/// A branch at one version of the lake.
#[derive(Clone, Debug)]
pub struct Branch {
    /// Its name, its scope and its owner.
    pub definition: BranchDefinition,
    /// The version that created it or last merged it. Its changes are those after that version.
    pub start: Version,
    /// When that was committed, in microseconds since 1970.
    pub start_micros: i64,
    /// The last version that was committed on it, or else `start`.
    pub last_commit: Version,
    /// By table, the partitions in which it has replaced rows since `start`. A merge needs them after the history is gone.
    pub overwritten: BTreeMap<ObjectId, BTreeSet<Touch>>,
    pub(crate) catalog: Catalog,
    /// The states of its objects that it has replaced since `start`.
    pub(crate) retired: Shelf<ObjectEntry>,
    /// Of dropped tables too.
    pub(crate) tables: Tables,
    pub(crate) horizons: BTreeMap<ObjectId, Horizon>,
    pub(crate) dropped: BTreeMap<ObjectId, Dropped>,
    pub(crate) applications: Arc<BTreeMap<String, u64>>,
}

/// What a snapshot on a branch was put together from.
pub(crate) struct OnBranch {
    pub branch: Arc<Branch>,
    pub trunk: Snapshot,
}

impl Branch {
    /// The version of the trunk whose rows it began with.
    pub fn base(&self) -> Version {
        self.definition.as_of.unwrap_or(self.start)
    }

    /// Whether it has an object with this id, or a dropped table that is not purged yet.
    pub fn has(&self, id: ObjectId) -> bool {
        self.catalog.by_id.contains_key(&id) || self.tables.contains_key(&id)
    }
}

impl Catalog {
    /// The object `id` and all beneath it that `is_followed` leads to, each after its parent.
    fn tree(&self, id: ObjectId, is_followed: impl Fn(&Object) -> bool) -> Vec<&Arc<ObjectEntry>> {
        let mut entries = Vec::from_iter(self.by_id.get(&id));
        let mut position = 0;
        while let Some(entry) = entries.get(position) {
            entries.extend(self.children(Some(entry.object.id)).filter(|child| is_followed(&child.object)));
            position += 1;
        }
        entries
    }

    /// The objects of which a branch of `scope` has its own state.
    fn branched_in(&self, scope: ObjectId) -> Vec<&Arc<ObjectEntry>> {
        self.tree(scope, |object| object.kind.is_branched())
    }

    fn has_same(&self, entry: &Arc<ObjectEntry>) -> bool {
        self.by_id.get(&entry.object.id).is_some_and(|own| Arc::ptr_eq(own, entry))
    }

    fn remove_tree(&mut self, id: ObjectId) {
        let ids = Vec::from_iter(self.tree(id, |_| true).iter().map(|entry| entry.object.id));
        ids.into_iter().for_each(|id| drop(self.remove(id)));
    }

    /// The trunk's catalog, with the objects `own` of `branch` in place of those that it has in the branch's scope.
    fn with_branch(&self, branch: &Branch, own: &Self) -> Self {
        let (scope, mut shown) = (branch.definition.scope, self.clone());
        let replaced = self.branched_in(scope);
        let in_scope = HashSet::<ObjectId>::from_iter(replaced.iter().map(|entry| entry.object.id));
        for id in replaced.iter().filter(|entry| !own.has_same(entry)).map(|entry| entry.object.id) {
            shown.remove(id);
            // The trunk's volumes and pipes show only in a schema that the branch has too.
            if !own.by_id.contains_key(&id) {
                let others = self.children(Some(id)).filter(|child| !child.object.kind.is_branched());
                others.for_each(|child| shown.remove_tree(child.object.id));
            }
        }
        // The trunk may have moved an object out of the scope, even a table that the branch has dropped.
        let ids = own.by_id.keys().chain(branch.tables.keys());
        ids.filter(|id| !in_scope.contains(id)).for_each(|id| shown.remove_tree(*id));
        for entry in own.by_id.values() {
            if shown.has_same(entry) {
                continue;
            }
            let entry = match self.by_id.get(&scope).filter(|_| entry.object.id == scope) {
                Some(trunk) => in_place_of(entry, &trunk.object),
                None => entry.clone(),
            };
            if let Some(other) = shown.find(entry.object.parent, &entry.object.name) {
                shown.remove_tree(other);
            }
            shown.insert(entry);
        }
        shown
    }
}

/// `entry` with the name and the parent of `other`. The scope of a branch is where the trunk has it.
fn in_place_of(entry: &ObjectEntry, other: &Object) -> Arc<ObjectEntry> {
    let object = Object { parent: other.parent, name: other.name.clone(), ..(*entry.object).clone() };
    Arc::new(ObjectEntry { object: Arc::new(object), ..entry.clone() })
}

impl Snapshot {
    /// The lake's branches, the oldest first.
    pub fn branches(&self) -> impl Iterator<Item = &Arc<Branch>> {
        self.trunk().branches.values()
    }

    /// The branch called `name`, in any letter case.
    pub fn find_branch(&self, name: &str) -> Option<&Arc<Branch>> {
        self.branches().find(|branch| same_name(&branch.definition.name, name))
    }

    /// Whether the trunk or any branch has an object with this id, or a dropped table that is not purged yet.
    pub fn has_on_any_branch(&self, id: ObjectId) -> bool {
        self.object_even_if_dropped(id).is_some() || self.branches().any(|branch| branch.has(id))
    }

    /// The branch that it shows, unless that is the trunk.
    pub fn branch(&self) -> Option<&Arc<Branch>> {
        self.on.as_ref().map(|on| &on.branch)
    }

    /// The trunk at the same version, without what an open transaction has done on a branch.
    pub fn trunk(&self) -> &Self {
        self.on.as_ref().map_or(self, |on| &on.trunk)
    }

    /// The lake as the branch `id` has it.
    pub fn on_branch(&self, id: ObjectId) -> Result<Self> {
        let trunk = self.trunk();
        let branch =
            trunk.branches.get(&id).ok_or_else(|| Error::not_found("the branch has been dropped"))?;
        Ok(trunk.showing(branch))
    }

    /// The trunk, and then the lake on each branch.
    pub fn on_every_branch(&self) -> Vec<Self> {
        let trunk = self.trunk();
        [trunk.clone()].into_iter().chain(self.branches().map(|branch| trunk.showing(branch))).collect()
    }

    fn showing(&self, branch: &Arc<Branch>) -> Self {
        let mut tables = self.tables.clone();
        for (id, contents) in &branch.tables {
            if !tables.get(id).is_some_and(|own| Arc::ptr_eq(own, contents)) {
                tables.insert_mut(*id, contents.clone());
            }
        }
        let mut horizons = self.retention.tables.clone();
        horizons.retain(|id, _| !branch.tables.contains_key(id));
        horizons.extend(branch.horizons.clone());
        let retention = Retention {
            lake: self.retention.lake.clone(),
            tables: horizons,
            dropped: branch.dropped.clone(),
            vacuums: self.retention.vacuums.clone(),
        };
        Self {
            catalog: self.catalog.with_branch(branch, &branch.catalog),
            retired: branch.retired.clone(),
            tables,
            applications: branch.applications.clone(),
            retention: Arc::new(retention),
            due_root: None,
            branches: Arc::default(),
            on: Some(Arc::new(OnBranch { branch: branch.clone(), trunk: self.clone() })),
            ..self.clone()
        }
    }

    /// Whether a transaction on this snapshot may change `object`, which is live or about to be. On a branch that
    /// holds for the branch's own objects alone.
    pub fn is_own(&self, object: &Object) -> bool {
        let Some(Branch { definition, .. }) = self.branch().map(|branch| &**branch) else { return true };
        let lineage = || self.lineage(object).take(MAX_DEPTH);
        lineage().any(|holder| definition.is_own_holder(holder))
            || lineage()
                .take_while(|holder| holder.kind.is_branched())
                .any(|holder| holder.id == definition.scope)
    }

    /// The tables that a transaction on this snapshot may change, and the dropped ones.
    pub fn own_tables(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.all_tables().filter(|table| self.object(table.id).is_none() || self.is_own(table))
    }

    /// The objects of the branch `on` at an earlier version. Before its start, they are the trunk's.
    pub(super) fn branch_catalog_at(&self, on: &OnBranch, version: Version) -> Result<Catalog> {
        let trunk = on.trunk.catalog_at(version)?;
        if version < on.branch.start {
            return Ok(trunk);
        }
        let live = self.catalog.by_id.values().filter(|entry| self.is_own(&entry.object));
        let own = self.entries_at(version, &Vec::from_iter(live))?;
        Ok(trunk.with_branch(&on.branch, &own))
    }
}
