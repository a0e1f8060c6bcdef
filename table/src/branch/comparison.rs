//! What a branch has changed since its start, and what a merge would do about each change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::{Error, Result};
use lakebed_txlog::{Branch, Kind, Object, ObjectId};

use super::columns::Columns;
use super::conflict::{OnConflict, Resolver, Sides};
use super::definitions::{self, essence};
use super::object_change::{MergeStep, ObjectChange, is_container};
use super::rows::RowChanges;
use super::streams::{self, Offsets};
use super::{matching, names, replacing};
use crate::changes::ChangeKind;
use crate::{Snapshot, Table};

/// An error lists so many conflicts.
const MAX_LISTED: usize = 20;

/// A branch, held against its own start and against the trunk.
pub struct Comparison {
    /// The branch.
    pub branch: Arc<Branch>,
    /// The lake on the branch when that started.
    pub base: Snapshot,
    /// The lake on the branch now.
    pub head: Snapshot,
    /// The trunk now.
    pub trunk: Snapshot,
    /// The objects that the branch has created, dropped or changed, by their full names.
    pub changes: Vec<ObjectChange>,
    /// The trunk's objects that the merge drops, as the branch has given their names to others.
    pub displaced: Vec<Arc<Object>>,
    on_conflict: OnConflict,
}

/// The objects of a branch that statements name. The tables in which a derived table keeps its state are not among them.
fn named_objects(snapshot: &Snapshot, scope: ObjectId) -> BTreeMap<ObjectId, &Arc<Object>> {
    let (mut objects, mut waiting) = (BTreeMap::new(), Vec::from_iter(snapshot.log.object(scope)));
    while let Some(object) = waiting.pop() {
        objects.insert(object.id, object);
        if is_container(object) {
            waiting.extend(snapshot.log.children(Some(object.id)).filter(|child| child.kind.is_branched()));
        }
    }
    objects
}

impl Comparison {
    /// Compares those objects of the branch `id` that `is_wanted` picks with the trunk of `snapshot`.
    pub fn new(
        snapshot: &Snapshot,
        id: ObjectId,
        on_conflict: OnConflict,
        is_wanted: &dyn Fn(&Object) -> bool,
    ) -> Result<Self> {
        let (trunk, head) = (snapshot.on(None)?, snapshot.on(Some(id))?);
        let branch =
            head.log.branch().cloned().ok_or_else(|| Error::internal("the snapshot shows no branch"))?;
        let base = head.at_version(branch.start)?;
        let comparison =
            Self { branch, base, head, trunk, changes: Vec::new(), displaced: Vec::new(), on_conflict };
        let scope = comparison.branch.definition.scope;
        let [before, after] =
            [&comparison.base, &comparison.head].map(|snapshot| named_objects(snapshot, scope));
        let mut changes = Vec::new();
        for id in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            snapshot.lake.resources.cancellation.check()?;
            let (before, after) = (before.get(id).copied(), after.get(id).copied());
            if after.or(before).is_some_and(|object| is_wanted(object)) {
                changes.extend(comparison.compare(before, after)?);
            }
        }
        changes.sort_by_cached_key(|change| (change.path.join(".").to_lowercase(), change.after.is_some()));
        let displaced = names::settle(&mut changes, &comparison.trunk.log, on_conflict);
        streams::keep_unwritten_changes(&mut changes, on_conflict);
        Ok(Self { changes, displaced, ..comparison })
    }

    /// The id that an object of the branch has on the trunk after the merge.
    pub fn id_on_trunk(&self, id: ObjectId) -> ObjectId {
        let change = self.changes.iter().find(|change| change.object().id == id);
        change.and_then(ObjectChange::newly_placed).map_or(id, |new| new.id)
    }

    /// Fails, with a list of them, if there are conflicts that the merge's choice does not decide.
    pub fn check_conflicts(&self) -> Result<()> {
        let listed = |change: &ObjectChange| {
            let open = change.conflicts.iter().filter(|conflict| !conflict.is_resolved);
            let object = format!("{} {}", change.object().kind.noun(), change.path.join("."));
            Vec::from_iter(open.map(|conflict| format!("{object}: {}", conflict.description)))
        };
        let mut conflicts = Vec::from_iter(self.changes.iter().flat_map(listed));
        if conflicts.is_empty() {
            return Ok(());
        }
        let more = conflicts.drain(MAX_LISTED.min(conflicts.len())..).count();
        conflicts.extend((more > 0).then(|| format!("and {more} more")));
        let advice = match self.on_conflict {
            OnConflict::Fail => {
                "branch_diff shows them; change one side, or add ON CONFLICT KEEP MAIN or KEEP BRANCH"
            }
            OnConflict::KeepMain | OnConflict::KeepBranch => {
                "this ON CONFLICT cannot decide them; change one side"
            }
        };
        let name = &self.branch.definition.name;
        let message = format!(
            "branch {name} has conflicts with main, and nothing was merged ({advice}):\n  {}",
            conflicts.join("\n  ")
        );
        Err(Error::invalid(message))
    }

    fn table_in(snapshot: &Snapshot, object: &Object) -> Result<Option<Table>> {
        // The rows of a derived table follow from its query, on the trunk as on the branch.
        let has_own_rows = object.as_table().is_some() && object.derivation().is_none();
        has_own_rows.then(|| Table::new(snapshot, &Arc::new(object.clone()))).transpose()
    }

    /// None if the branch has left the object as it was.
    fn compare(
        &self,
        before: Option<&Arc<Object>>,
        after: Option<&Arc<Object>>,
    ) -> Result<Option<ObjectChange>> {
        let mut change = ObjectChange {
            before: before.cloned(),
            after: after.cloned(),
            path: Vec::new(),
            details: Vec::new(),
            rows: RowChanges::default(),
            conflicts: Vec::new(),
            step: MergeStep::Nothing,
            columns: None,
        };
        change.path = (if after.is_some() { &self.head } else { &self.base }).log.path(change.object());
        let mut resolver = Resolver::new(self.on_conflict);
        match (before, after) {
            (Some(before), Some(after)) => {
                if !self.compare_changed(before, after, &mut change, &mut resolver)? {
                    return Ok(None);
                }
            }
            (Some(before), None) => {
                if let Some(table) = Self::table_in(&self.base, before)? {
                    change.rows = RowChanges::of_whole(&table, ChangeKind::Delete)?;
                }
                change.step = self.dropping(before, &mut resolver)?;
            }
            (None, Some(after)) => {
                if let Some(table) = Self::table_in(&self.head, after)? {
                    change.rows = RowChanges::of_whole(&table, ChangeKind::Insert)?;
                }
                change.step = MergeStep::Create(self.created(after, &mut resolver)?);
            }
            (None, None) => return Ok(None),
        }
        Ok(Some(ObjectChange { conflicts: resolver.conflicts, ..change }))
    }

    /// The step for an object that the branch has dropped.
    fn dropping(&self, before: &Object, resolver: &mut Resolver) -> Result<MergeStep> {
        let Some(trunk) = self.trunk.log.object(before.id) else { return Ok(MergeStep::Nothing) };
        let tables = Self::table_in(&self.base, before)?.zip(Self::table_in(&self.trunk, trunk)?);
        let is_unchanged = (matches!(trunk.kind, Kind::Stream(_)) || essence(before) == essence(trunk))
            && tables.map_or(Ok(true), |(base, trunk)| {
                matching::has_same_rows(&base, &trunk, self.branch.base())
            })?;
        let drops =
            is_unchanged || resolver.prefers_branch("the branch has dropped it, and main has changed it");
        Ok(if drops { MergeStep::Drop(trunk.clone()) } else { MergeStep::Nothing })
    }

    /// The trunk's form of an object that only the branch has.
    fn created(&self, object: &Object, resolver: &mut Resolver) -> Result<Object> {
        let mut object = object.clone();
        // The trunk may have the id too, for a table that it has dropped or brought back by itself.
        if self.trunk.log.object_even_if_dropped(object.id).is_some() {
            object.id = self.trunk.lake.log.new_id();
        }
        match &mut object.kind {
            Kind::Table(table) => {
                table.tags.clear();
                table.derivation.iter_mut().for_each(|derivation| definitions::forget_sources(derivation));
            }
            Kind::Stream(stream) => stream.offset = self.offsets().of_new(stream, resolver)?,
            _ => {}
        }
        Ok(object)
    }

    /// Fills in the `change` of an object that the branch has kept, and returns whether there is any.
    fn compare_changed(
        &self,
        before: &Object,
        after: &Object,
        change: &mut ObjectChange,
        resolver: &mut Resolver,
    ) -> Result<bool> {
        let trunk = self.trunk.log.object(before.id);
        // The scope has the trunk's name on the branch too.
        let is_moved = (before.parent, &before.name) != (after.parent, &after.name)
            && before.id != self.branch.definition.scope;
        change
            .details
            .extend(is_moved.then(|| format!("renamed from {}", self.base.log.path(before).join("."))));
        change.details.extend(definitions::describe(before, after));
        let tables = Self::table_in(&self.base, before)?.zip(Self::table_in(&self.head, after)?);
        let is_written = tables
            .as_ref()
            .map_or(Ok(false), |(_, head)| head.is_unchanged_since(self.branch.start).map(|is| !is))?;
        if change.details.is_empty() && !is_written {
            return Ok(false);
        }
        let (mut merged, columns) = definitions::merged(
            Sides { base: before, trunk: trunk.map_or(before, |trunk| trunk), branch: after },
            resolver,
        );
        if let Some(((base, head), columns)) = tables.as_ref().zip(columns) {
            let on_trunk = trunk.map(|trunk| Table::new(&self.trunk, trunk)).transpose()?;
            change.columns = Some(columns);
            self.compare_rows(base, on_trunk.as_ref(), head, change, resolver)?;
        }
        if change.details.is_empty() && change.rows.is_empty() {
            return Ok(false);
        }
        if let (Kind::Stream(base), Kind::Stream(trunk), Kind::Stream(branch)) =
            (&before.kind, &mut merged.kind, &after.kind)
        {
            self.offsets().advance(base, trunk, branch, resolver)?;
        }
        change.step = match trunk {
            Some(trunk) => MergeStep::Change(trunk.clone(), merged),
            None if resolver.prefers_branch("main has dropped it, and the branch has changed it") => {
                if let Some((_, head)) = &tables {
                    change.rows = RowChanges::of_whole(head, ChangeKind::Insert)?;
                }
                MergeStep::Create(self.created(after, resolver)?)
            }
            None => MergeStep::Nothing,
        };
        Ok(true)
    }

    fn compare_rows(
        &self,
        base: &Table,
        trunk: Option<&Table>,
        head: &Table,
        change: &mut ObjectChange,
        resolver: &mut Resolver,
    ) -> Result<()> {
        let comparable = trunk.zip(change.columns.as_ref()).filter(|_| !resolver.has_refused);
        let Some((trunk, columns)) = comparable else {
            // The branch's own changes are still of interest.
            let tables = Sides { base, trunk: base, branch: head };
            let columns = Columns::new(tables.map(Table::definition), &mut Resolver::new(OnConflict::Fail));
            change.rows = matching::compare(tables, &columns, OnConflict::Fail)?;
            return Ok(());
        };
        let tables = Sides { base, trunk, branch: head };
        let mut rows = matching::compare(tables, columns, self.on_conflict)?;
        if rows.conflict_count > 0 {
            let more = if rows.conflict_count > rows.examples.len() as u64 { "; …" } else { "" };
            let noun = if rows.conflict_count == 1 { "row" } else { "rows" };
            let (count, examples) = (rows.conflict_count, rows.examples.join("; "));
            resolver
                .prefers_branch(format_args!("both sides have changed {count} {noun} ({examples}{more})"));
        }
        replacing::settle(tables, &self.branch, &mut rows, resolver)?;
        change.rows = rows;
        Ok(())
    }

    fn offsets(&self) -> Offsets<'_> {
        Offsets { branch: &self.branch, head: &self.head, trunk: &self.trunk }
    }
}
