//! What transactions do to branches, and when they may not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{Error, ErrorKind, Result};

use super::Branch;
use crate::record::Transaction;
use crate::segment::Shelf;
use crate::snapshot::Catalog;
use crate::{
    Action, BranchAction, BranchDefinition, Kind, Mark, Object, ObjectId, Snapshot, Vacuum, Version,
};

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, format!("{message} by another transaction; try again"))
}

impl Snapshot {
    /// A branch that starts now, with the trunk's objects and contents. It shares them all.
    pub(super) fn forked(&self, definition: BranchDefinition) -> Branch {
        let catalog = Catalog::from_iter(self.catalog.branched_in(definition.scope).into_iter().cloned());
        let is_in_scope = |object: &Object| object.parent.is_some_and(|id| catalog.by_id.contains_key(&id));
        let mut dropped = self.retention.dropped.clone();
        dropped.retain(|_, dropped| is_in_scope(&dropped.object));
        let ids = catalog.by_id.keys().chain(dropped.keys());
        let tables = super::Tables::from_iter(ids.filter_map(|id| Some((*id, self.tables.get(id)?.clone()))));
        let mut horizons = self.retention.tables.clone();
        horizons.retain(|id, _| tables.contains_key(id));
        Branch {
            definition,
            start: self.version(),
            start_micros: self.time_micros(),
            last_commit: self.version(),
            overwritten: BTreeMap::new(),
            catalog,
            retired: Shelf::default(),
            tables,
            horizons,
            dropped,
            applications: self.applications.clone(),
        }
    }

    /// Applies those actions of `transaction` that start or end a branch.
    pub(in crate::snapshot) fn apply_branch_actions(
        &mut self,
        transaction: &Transaction,
        read: Version,
    ) -> Result<()> {
        for action in &transaction.actions {
            let Action::Branch(action) = action else { continue };
            if self.on.is_some() {
                return Err(Error::invalid("branches are created, merged and dropped on the trunk"));
            }
            let definition = match action {
                BranchAction::Create(definition) => {
                    self.check_new_branch(definition).map(|()| definition.clone())?
                }
                BranchAction::Merge(id) => self.end_merged_branch(*id, read)?,
                BranchAction::Drop(id) => {
                    self.take_branch(*id)?;
                    continue;
                }
            };
            self.put_branch(self.forked(definition));
        }
        Ok(())
    }

    fn put_branch(&mut self, branch: Branch) {
        Arc::make_mut(&mut self.branches).insert(branch.definition.id, Arc::new(branch));
    }

    fn take_branch(&mut self, id: ObjectId) -> Result<Arc<Branch>> {
        Arc::make_mut(&mut self.branches)
            .remove(&id)
            .ok_or_else(|| conflict("the branch was dropped".to_owned()))
    }

    fn check_new_branch(&self, definition: &BranchDefinition) -> Result<()> {
        let name = &definition.name;
        if self.find_branch(name).is_some() || self.branches.contains_key(&definition.id) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("branch {name} already exists")));
        }
        match self.object(definition.scope).map(|scope| &scope.kind) {
            Some(Kind::Catalog | Kind::Schema) => Ok(()),
            Some(_) => {
                Err(Error::invalid(format!("branch {name} must be of a catalog or a schema of this lake")))
            }
            None => Err(conflict(format!("what branch {name} is of was dropped"))),
        }
    }

    /// Takes the branch `id` out, and returns the definition with which it starts again.
    fn end_merged_branch(&mut self, id: ObjectId, read: Version) -> Result<BranchDefinition> {
        let branch = self.take_branch(id)?;
        if branch.last_commit > read {
            return Err(conflict(format!("branch {} was changed", branch.definition.name)));
        }
        // The batches that the branch has taken are now the trunk's too.
        for (application, sequence) in branch.applications.iter() {
            if self.application_sequence(application) < Some(*sequence) {
                Arc::make_mut(&mut self.applications).insert(application.clone(), *sequence);
            }
        }
        Ok(BranchDefinition { as_of: None, ..branch.definition.clone() })
    }

    /// Applies the actions of `transaction`, which was prepared at `read`, to the branch `id`.
    pub(in crate::snapshot) fn apply_on_branch(
        &mut self,
        id: ObjectId,
        transaction: &Arc<Transaction>,
        read: Version,
    ) -> Result<()> {
        let mut shown = self.on_branch(id)?;
        let mut branch = Arc::unwrap_or_clone(self.take_branch(id)?);
        if read < branch.start && branch.start < self.version() {
            return Err(conflict(format!("branch {} was merged", branch.definition.name)));
        }
        let touched = shown.apply_actions(transaction, read)?;
        self.tail = shown.tail;
        branch.last_commit = self.version();
        for write in transaction.writes().filter(|write| write.marks.contains(&Mark::Overwrite)) {
            branch.overwritten.entry(write.table).or_default().extend(write.touches.iter().cloned());
        }
        branch.take_from(shown, &touched);
        self.put_branch(branch);
        Ok(())
    }

    /// Gives each branch the horizons that `vacuum`, which was planned at `read`, has for it.
    pub(in crate::snapshot) fn vacuum_branches(&mut self, vacuum: &Vacuum, read: Version) -> Result<()> {
        for branch in self.branches.clone().values() {
            if branch.start > read {
                return Err(conflict(format!(
                    "during the VACUUM, branch {} was started",
                    branch.definition.name
                )));
            }
            // Its streams and derived tables may follow tables of the trunk.
            let unseen = branch.catalog.by_id.values().filter(|entry| entry.added > read);
            let offsets =
                unseen.flat_map(|entry| entry.object.offsets()).filter(|(table, _)| !branch.has(*table));
            self.check_not_overtaken(offsets, &vacuum.tables)?;
            let mut shown = self.showing(branch);
            let own = vacuum.branches.get(&branch.definition.id).cloned().unwrap_or_default();
            if !own.tables.keys().chain(&own.purged).all(|table| branch.tables.contains_key(table)) {
                return Err(Error::invalid("a VACUUM names a table that its branch does not have"));
            }
            Arc::make_mut(&mut shown.retention).lake = vacuum.lake.clone();
            shown.give_up_history(&own.tables, &own.purged, read)?;
            let mut branch = (**branch).clone();
            branch.take_from(shown, &own.tables.keys().chain(&own.purged).copied().collect());
            self.put_branch(branch);
        }
        Ok(())
    }

    /// Refuses an action on a branch that would change something of the trunk, and one on the trunk that would leave
    /// a branch without its scope.
    pub(in crate::snapshot) fn check_branch_allows(&self, action: &Action) -> Result<()> {
        let Some(branch) = self.branch() else {
            let loses_scope = |branch: &&Arc<Branch>| *action == Action::Drop(branch.definition.scope);
            return self.branches().find(loses_scope).map_or(Ok(()), |branch| {
                let name = &branch.definition.name;
                Err(Error::invalid(format!(
                    "branch {name} is of this catalog or schema; drop the branch first"
                )))
            });
        };
        let scope = branch.definition.scope;
        let live = |id: ObjectId| self.object(id).map(|object| &**object);
        let (old, new) = match action {
            Action::Create(object) | Action::Undrop(object) => (None, Some(object)),
            Action::Alter(object) => (live(object.id), Some(object)),
            Action::Drop(id) => (live(*id), None),
            Action::Write(write) => return live(write.table).map_or(Ok(()), |table| self.check_own(table)),
            Action::Vacuum(_) => return Err(Error::invalid("a VACUUM is committed on the trunk")),
            Action::Progress { .. } | Action::Branch(_) => (None, None),
        };
        let stays = |old: &Object| new.is_some_and(|new| (new.parent, &new.name) == (old.parent, &old.name));
        if let Some(old) = old.filter(|old| old.id == scope && !stays(old)) {
            return Err(Error::invalid(format!(
                "branch {} is of the {} {}, and cannot drop or rename it",
                branch.definition.name,
                old.kind.noun(),
                old.name
            )));
        }
        // A parent that is missing has its own error.
        let mut placed =
            old.into_iter().chain(new.filter(|new| new.parent.is_none_or(|id| live(id).is_some())));
        placed.try_for_each(|object| self.check_own(object))
    }

    /// Fails unless a transaction on this snapshot [may change](Self::is_own) `object`.
    pub fn check_own(&self, object: &Object) -> Result<()> {
        let Some(branch) = self.branch().filter(|_| !self.is_own(object)) else { return Ok(()) };
        let name = &branch.definition.name;
        let reason =
            match self.lineage(object).take(super::MAX_DEPTH).find(|holder| !holder.kind.is_branched()) {
                Some(holder) if holder.name.starts_with('$') => {
                    "what this changes is the same for all branches".to_owned()
                }
                Some(holder) => format!("{} is the same for all branches", holder.kind.described()),
                None => {
                    format!("{} {} is outside the branch", object.kind.noun(), self.path(object).join("."))
                }
            };
        Err(Error::invalid(format!("{reason}, so branch {name} cannot change it; USE BRANCH main first")))
    }
}

impl Branch {
    /// Takes over the state of the objects `touched` from the snapshot on this branch in which they were changed.
    fn take_from(&mut self, shown: Snapshot, touched: &BTreeSet<ObjectId>) {
        touched.iter().for_each(|id| drop(self.catalog.remove(*id)));
        for id in touched {
            shown.catalog.by_id.get(id).into_iter().for_each(|entry| self.catalog.insert(entry.clone()));
            match shown.tables.get(id) {
                Some(contents) => self.tables.insert_mut(*id, contents.clone()),
                None => _ = self.tables.remove_mut(id),
            }
            self.horizons.remove(id);
            self.horizons.extend(shown.retention.tables.get(id).map(|horizon| (*id, horizon.clone())));
        }
        self.dropped = shown.retention.dropped.clone();
        (self.retired, self.applications) = (shown.retired, shown.applications);
    }
}
