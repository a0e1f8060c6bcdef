//! What a principal may see of a branch's changes, what a merge needs of them, and the owners and the lineage that it
//! brings along.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use lakebed_format::{Error, Result, lock};
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::{
    ChangeKind, Comparison, EngineSnapshot, EngineTable, EngineTransaction, Feed, MergeStep, ObjectChange,
};
use lakebed_table::{OnConflict, Transaction};
use lakebed_txlog::{Kind, Object};

use crate::access::{Attributes, Securable, privilege_to_create};
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::lineage;
use crate::ownership::change_attributes;
use crate::report::Report;

impl Catalog {
    /// The changes of the branch `name` to the objects that `is_wanted` picks.
    fn compare(
        &self,
        name: &str,
        on_conflict: OnConflict,
        is_wanted: &dyn Fn(&Object) -> bool,
    ) -> Result<Comparison> {
        Comparison::new(&self.base, self.other_branch(name)?.definition.id, on_conflict, is_wanted)
    }

    /// The rows of `branch_diff(name)`: one for each changed object that the principal sees.
    pub fn branch_changes(&self, name: &str) -> Result<RecordBatch> {
        let on_branch = self.on(Some(self.other_branch(name)?.definition.id))?;
        let comparison =
            self.compare(name, OnConflict::Fail, &|object| on_branch.allows(object, Need::Sight))?;
        let count = |change: &ObjectChange, kind| {
            let has_rows = change.object().as_table().is_some() && change.object().derivation().is_none();
            (has_rows && on_branch.allows(change.object(), Need::Statistics)).then(|| change.rows.count(kind))
        };
        let conflicts = |change: &ObjectChange| match &change.conflicts[..] {
            [] => None,
            // They show keys.
            _ if change.rows.conflict_count > 0 && !on_branch.allows(change.object(), Privileges::SELECT) => {
                Some("there are conflicts, which are shown to those with SELECT on it".to_owned())
            }
            all => Some(Vec::from_iter(all.iter().map(|conflict| conflict.description.as_str())).join("\n")),
        };
        let verb = |change: &ObjectChange| match (&change.before, &change.after) {
            (None, _) => "CREATED",
            (_, None) => "DROPPED",
            _ => "CHANGED",
        };
        let part = |change: &ObjectChange, level: usize| change.path.get(level).cloned();
        Report::of(&comparison.changes)
            .text("catalog", |change| part(change, 0))
            .text("schema", |change| part(change, 1))
            .text("name", |change| part(change, 2))
            .text("kind", |change| change.object().kind.noun().to_uppercase())
            .text("change", |change| verb(change).to_owned())
            .number("rows_inserted", |change| count(change, ChangeKind::Insert))
            .number("rows_updated", |change| count(change, ChangeKind::UpdateAfter))
            .number("rows_deleted", |change| count(change, ChangeKind::Delete))
            .text("details", |change| Some(change.details.join("\n")).filter(|details| !details.is_empty()))
            .text("conflicts", |change| conflicts(change))
            .finish()
    }

    /// The rows of `branch_diff(name, table)`. The table goes by its name on the branch, or else by the one that it had.
    pub fn branch_rows(&self, name: &str, table: &[String]) -> Result<Feed> {
        let branch = self.other_branch(name)?;
        let on_branch = self.on(Some(branch.definition.id))?;
        let at_start = || {
            on_branch.at(&on_branch.snapshot.at_version(branch.start)?).own_table(table, Privileges::SELECT)
        };
        let table =
            on_branch.own_table(table, Privileges::SELECT).or_else(|error| at_start().map_err(|_| error))?;
        let id = table.object().id;
        let comparison = self.compare(name, OnConflict::Fail, &|object| object.id == id)?;
        Ok(comparison
            .changes
            .into_iter()
            .next()
            .map(|change| change.rows)
            .unwrap_or_default()
            .into_feed(table))
    }

    /// Merges the branch `name` in `transaction`, which is on the trunk and has just begun. Returns what it has changed.
    pub fn merge_branch(
        &self,
        transaction: &mut Transaction,
        name: &str,
        on_conflict: OnConflict,
    ) -> Result<Comparison> {
        let branch = self.other_branch(name)?;
        self.scope_of(branch).map(|scope| self.check_changes_within(scope)).transpose()?;
        let (comparison, on_branch) =
            (self.compare(name, on_conflict, &|_| true)?, self.on(Some(branch.definition.id))?);
        for change in &comparison.changes {
            if !on_branch.allows(change.object(), Need::Sight) {
                return Err(self.refusal("a privilege", &format!("something that branch {name} has changed")));
            }
            self.check_merges(change)?;
            self.check_authors(change, &on_branch)?;
        }
        comparison.displaced.iter().try_for_each(|object| self.check(object, Privileges::DROP))?;
        // Taking a name is not enough to get the grants of the object that had it.
        let replaced = |change: &ObjectChange| {
            let MergeStep::Create(new) = &change.step else { return None };
            Some((new.id, on_branch.counterpart_on_trunk(change.object())?.id))
        };
        let replaced = BTreeMap::from_iter(comparison.changes.iter().filter_map(replaced));
        let replaces = |new: &Object, old: &Object| replaced.get(&new.id) == Some(&old.id);
        self.settling_replacements(transaction, &replaces, |transaction| {
            lock(&self.statement.edges).extend(lineage::of_merge(&comparison)?);
            transaction.merge_branch(&comparison)
        })?;
        comparison.changes.iter().try_for_each(|change| self.keep_author(transaction, change, &on_branch))?;
        Ok(comparison)
    }

    /// Fails unless the principal could make `change` on the trunk. That is asked even where the merge gives it up.
    fn check_merges(&self, change: &ObjectChange) -> Result<()> {
        let log = self.snapshot.log();
        let check_place = |object: &Object| {
            let parent = object.parent.and_then(|id| log.object(id));
            parent.map_or(Ok(()), |parent| self.check(parent, privilege_to_create(ObjectKind::of(object))))
        };
        let on_trunk = change.before.as_ref().and_then(|before| log.object(before.id));
        let (trunk, after) = match (on_trunk, &change.after) {
            (None, after) => {
                return after
                    .as_ref()
                    .map_or(Ok(()), |after| check_place(change.newly_placed().unwrap_or(after)));
            }
            (Some(trunk), None) => return self.check(trunk, Privileges::DROP),
            (Some(trunk), Some(after)) => (trunk, after),
        };
        if let Some(new) = change.newly_placed() {
            self.check_renaming(
                trunk,
                &[&self.path(trunk)[..change.path.len() - 1], std::slice::from_ref(&new.name)]
                    .concat()
                    .into(),
            )?;
            if new.parent != trunk.parent {
                self.check(trunk, Need::Ownership).and_then(|()| check_place(new))?;
            }
        }
        let is_consumed = matches!(after.kind, Kind::Stream(_)) && change.details == ["offset changed"];
        let counts = [ChangeKind::Insert, ChangeKind::UpdateAfter, ChangeKind::Delete]
            .map(|kind| change.rows.count(kind) > 0);
        let mut needed = Privileges::NONE
            .and_if(!change.details.is_empty() && !is_consumed, Privileges::ALTER)
            .and_if(is_consumed || change.rows.conflict_count > 0, Privileges::SELECT);
        let writing = [Privileges::INSERT, Privileges::UPDATE, Privileges::DELETE];
        for ((on_branch, on_trunk), privilege) in counts.into_iter().zip(change.rows.effects()).zip(writing) {
            needed = needed.and_if(on_branch || on_trunk > 0, privilege);
        }
        // A rule with another test is its author's.
        needed = needed.and_if(is_redefined(change), Privileges::DROP);
        match trunk.as_table().is_some() && trunk.derivation().is_none() {
            true => {
                let needed = needed.and(privileges_for_definition(change));
                self.check_writing(&self.table_of(trunk, Need::Sight)?, needed)
            }
            false => self.check(trunk, needed),
        }
    }

    /// Fails if `change` would let a text run with the rights of somebody who has not put it on the trunk, or would put
    /// objects into the hands of somebody who has only taken a name there.
    fn check_authors(&self, change: &ObjectChange, on_branch: &Self) -> Result<()> {
        let (object, log) = (change.object(), self.snapshot.log());
        let described = || format!("{} {}", object.kind.noun(), change.path.join("."));
        let owner_on = |side: &Self, object: &Object| {
            side.attributes(Securable::Object(object.id)).map(|own| own.owner.map(|owner| owner.holder))
        };
        let test = |object: &Object| Some(object.as_rule()?.test.clone());
        let problem = match (&change.step, &change.before) {
            // The trunk has dropped or replaced it, and it comes back.
            (MergeStep::Create(_), Some(_)) if ObjectKind::of(object) == ObjectKind::Table => {
                return on_branch.check(object, Privileges::DROP);
            }
            (MergeStep::Create(_), Some(_))
                if !self.is_unrestricted() && owner_on(on_branch, object)? != self.identity().user =>
            {
                "main has dropped or replaced it, so only its owner can bring it back"
            }
            (MergeStep::Change(old, new), _) if test(old) != test(new) && !is_redefined(change) => {
                "main has given it another test; keep main's, or replace it on the branch"
            }
            (MergeStep::Nothing, None) if object.kind == Kind::Schema => {
                match log.find(object.parent, &object.name) {
                    Some(other)
                        if other.kind == Kind::Schema
                            && owner_on(self, other)? != owner_on(on_branch, object)? =>
                    {
                        "main has a schema of that name with another owner, who would get all that is in it; rename one of them"
                    }
                    _ => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        Err(Error::denied(format!("{} cannot be merged: {problem}", described())))
    }

    /// A stored query runs with its owner's rights, so that stays whoever has written it, and not whoever merges it.
    fn keep_author(
        &self,
        transaction: &mut Transaction,
        change: &ObjectChange,
        on_branch: &Self,
    ) -> Result<()> {
        let merged = match &change.step {
            MergeStep::Create(new) => new,
            MergeStep::Change(old, new) if is_redefined(change) && old.kind != new.kind => new,
            MergeStep::Change(..) | MergeStep::Drop(_) | MergeStep::Nothing => return Ok(()),
        };
        // A plain table that takes the place of another has got that one's owner.
        let replaces_table = on_branch.counterpart_on_trunk(change.object()).is_some_and(|old| {
            self.snapshot.log().object(old.id).is_some()
                && transaction.snapshot().log().object(old.id).is_none()
        });
        if replaces_table && ObjectKind::of(merged) == ObjectKind::Table {
            return Ok(());
        }
        let of = Securable::Object(merged.id);
        let authored = Attributes {
            of: of.clone(),
            successor: None,
            ..on_branch.attributes(Securable::Object(change.object().id))?
        };
        change_attributes(transaction, of, |attributes| *attributes = authored)
    }
}

/// What the merge of a table needs for its properties and its formulas.
fn privileges_for_definition(change: &ObjectChange) -> Privileges {
    let MergeStep::Change(trunk, merged) = &change.step else { return Privileges::NONE };
    let is_set = |(key, value): &(&String, &String)| trunk.properties.get(*key) != Some(*value);
    let keys = Vec::from_iter(merged.properties.iter().filter(is_set).map(|(key, _)| key.as_str()));
    // The error of a formula shows the values of a row that somebody else has written.
    let has_formulas = merged.as_table().is_some_and(|table| {
        !table.checks.is_empty() || table.schema.fields().iter().any(|field| field.is_computed())
    });
    Privileges::NONE
        .and_if(!keys.is_empty(), Privileges::to_set_table_properties(keys.iter().copied()))
        .and_if(has_formulas, Privileges::SELECT)
}

/// Whether the branch has given a quality rule another test, which keeps the rule's id.
fn is_redefined(change: &ObjectChange) -> bool {
    let test = |object: &Option<std::sync::Arc<Object>>| Some(object.as_ref()?.as_rule()?.test.clone());
    test(&change.before) != test(&change.after)
}
