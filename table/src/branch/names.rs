//! The conflicts of a merge that are about places in the catalog: a name that both sides have given, and a schema that
//! one has dropped while the other has put something into it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_txlog::{Kind, Object, ObjectId};

use super::conflict::{OnConflict, Resolver};
use super::object_change::{MergeStep, ObjectChange, is_container};

/// Adds those conflicts to `changes`, and changes their steps as `on_conflict` says. Returns the objects of `trunk`
/// that must make room for the branch's.
pub(super) fn settle(
    changes: &mut [ObjectChange],
    trunk: &lakebed_txlog::Snapshot,
    on_conflict: OnConflict,
) -> Vec<Arc<Object>> {
    join_schemas(changes, trunk);
    let mut displaced = Vec::new();
    // An object that stays where it is may be in the way of one that has been looked at.
    while let Some((position, obstacle)) = first_obstacle(changes, trunk, &displaced) {
        let (change, mut resolver) = (&mut changes[position], Resolver::new(on_conflict));
        let gives_way = match obstacle {
            Obstacle::Name(other) if other.kind.is_branched() && !is_container(&other) => {
                let description = format!("main has {} of that name", other.kind.described());
                let takes_name = resolver.prefers_branch(description);
                displaced.extend(takes_name.then_some(other));
                !takes_name
            }
            Obstacle::Name(other) => {
                resolver.requires(
                    OnConflict::KeepMain,
                    format_args!("main has {} of that name", other.kind.described()),
                );
                true
            }
            Obstacle::NoParent => {
                resolver.requires(OnConflict::KeepMain, "main has dropped its schema");
                true
            }
            Obstacle::NotEmpty => {
                resolver.requires(
                    OnConflict::KeepMain,
                    "the branch has dropped it, and main keeps something in it",
                );
                true
            }
        };
        change.conflicts.extend(resolver.conflicts);
        if gives_way {
            change.step = match std::mem::replace(&mut change.step, MergeStep::Nothing) {
                MergeStep::Change(old, new) => {
                    let new = Object { parent: old.parent, name: old.name.clone(), ..new };
                    MergeStep::Change(old, new)
                }
                MergeStep::Nothing | MergeStep::Create(_) | MergeStep::Drop(_) => MergeStep::Nothing,
            };
        }
    }
    displaced
}

/// A schema that both sides have created under one name is one schema.
fn join_schemas(changes: &mut [ObjectChange], trunk: &lakebed_txlog::Snapshot) {
    let (leaving, mut joined) = (leaving(changes), BTreeMap::new());
    for change in changes.iter_mut() {
        if let MergeStep::Create(new @ Object { kind: Kind::Schema, .. }) = &change.step
            && let Some(other) =
                trunk.find(new.parent, &new.name).filter(|other| !leaving.contains(&other.id))
        {
            joined.insert(change.object().id, other.id);
            change.step = MergeStep::Nothing;
        }
    }
    for change in changes {
        if let MergeStep::Create(new) | MergeStep::Change(_, new) = &mut change.step {
            new.parent = new.parent.map(|id| joined.get(&id).copied().unwrap_or(id));
        }
    }
}

/// The trunk's objects that the merge drops or renames.
fn leaving(changes: &[ObjectChange]) -> BTreeSet<ObjectId> {
    let id = |change: &ObjectChange| match &change.step {
        MergeStep::Drop(old) => Some(old.id),
        MergeStep::Change(old, _) => change.newly_placed().map(|_| old.id),
        MergeStep::Nothing | MergeStep::Create(_) => None,
    };
    changes.iter().filter_map(id).collect()
}

/// Why a step cannot be taken.
enum Obstacle {
    /// This object of the trunk has the name.
    Name(Arc<Object>),
    NoParent,
    NotEmpty,
}

fn first_obstacle(
    changes: &[ObjectChange],
    trunk: &lakebed_txlog::Snapshot,
    displaced: &[Arc<Object>],
) -> Option<(usize, Obstacle)> {
    let mut leaving = leaving(changes);
    leaving.extend(displaced.iter().map(|object| object.id));
    let placed = || changes.iter().filter_map(ObjectChange::newly_placed);
    let (new_ids, parents): (BTreeSet<_>, BTreeSet<_>) =
        placed().map(|object| (object.id, object.parent)).unzip();
    let moved_out = |child: &Object, parent: ObjectId| {
        leaving.contains(&child.id) && placed().all(|new| new.id != child.id || new.parent != Some(parent))
    };
    let obstacle = |change: &ObjectChange| {
        if let MergeStep::Drop(schema) = &change.step {
            let is_needed = is_container(schema)
                && (parents.contains(&Some(schema.id))
                    || trunk.children(Some(schema.id)).any(|child| !moved_out(child, schema.id)));
            return is_needed.then_some(Obstacle::NotEmpty);
        }
        let new = change.newly_placed()?;
        if new.parent.is_some_and(|id| trunk.object(id).is_none() && !new_ids.contains(&id)) {
            return Some(Obstacle::NoParent);
        }
        trunk
            .find(new.parent, &new.name)
            .filter(|other| !leaving.contains(&other.id))
            .cloned()
            .map(Obstacle::Name)
    };
    changes.iter().enumerate().find_map(|(position, change)| Some((position, obstacle(change)?)))
}
