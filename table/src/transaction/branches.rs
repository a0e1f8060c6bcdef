//! Creating, merging and dropping branches. Each is one commit on the trunk.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_txlog::{
    Action, BranchAction, BranchDefinition, Kind, Mark, Object, ObjectId, Proposal, Version, Write,
};

use super::revive::{difference, restored};
use crate::branch::{Comparison, OnConflict, TRUNK, forget_sources, is_container};
use crate::{Lake, Name, Snapshot, Table};

const MAX_NAME_BYTES: usize = 255;
/// Each branch costs every checkpoint and every VACUUM a look at its objects.
const MAX_BRANCHES: usize = 1000;
/// A branch from an earlier version starts again so often if the trunk's definitions change meanwhile.
const MAX_ATTEMPTS: usize = 40;

impl Lake {
    /// Creates a branch of the catalog or the schema `scope` (`catalog` or `catalog.schema`), and returns a handle on
    /// it. No data is copied. With `as_of`, its tables are as they were at that version.
    pub fn create_branch(&self, name: &str, scope: impl Into<Name>, as_of: Option<Version>) -> Result<Self> {
        let (scope, snapshot) = (scope.into(), self.on_trunk().snapshot()?);
        let scope = snapshot.object(&scope, scope.parts().len().clamp(1, 2))?.id;
        let (id, owner) = (self.log.new_id(), self.user().map(str::to_owned));
        self.start_branch(&BranchDefinition {
            id,
            name: name.to_owned(),
            scope,
            owner,
            owner_id: None,
            as_of,
        })?;
        Ok(self.on_branch_with_id(Some(id)))
    }

    /// Gives the trunk all that the branch `name` has changed, in one commit, and returns the trunk. The branch then
    /// starts again from there.
    pub fn merge_branch(&self, name: &str, on_conflict: OnConflict) -> Result<Snapshot> {
        let merged = self.on_trunk().transact(|transaction| {
            let id = transaction.snapshot().branch_to_change(name)?;
            transaction.merge_branch(&Comparison::new(transaction.snapshot(), id, on_conflict, &|_| true)?)
        });
        merged.map(|((), after)| after)
    }

    /// Drops the branch `name`, with the changes that were not merged.
    pub fn drop_branch(&self, name: &str) -> Result<()> {
        let dropped = self.on_trunk().transact(|transaction| {
            let id = transaction.snapshot().branch_to_change(name)?;
            transaction.push("DROP BRANCH", vec![Action::Branch(BranchAction::Drop(id))])
        });
        dropped.map(drop)
    }

    pub(crate) fn start_branch(&self, definition: &BranchDefinition) -> Result<()> {
        let name = &definition.name;
        if same_name(name, TRUNK) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("{TRUNK} is the name of the trunk")));
        }
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::invalid(format!("the name of a branch has from 1 to {MAX_NAME_BYTES} bytes")));
        }
        let attempt = || {
            let trunk = self.on_trunk().snapshot()?;
            if trunk.log.branches().count() >= MAX_BRANCHES {
                return Err(Error::invalid(format!("a lake may have {MAX_BRANCHES} branches; drop some")));
            }
            let create = Action::Branch(BranchAction::Create(definition.clone()));
            let mut proposal = Proposal::new(trunk.version(), "CREATE BRANCH", vec![create]);
            if let Some(version) = definition.as_of {
                set_back(&mut proposal, &trunk, definition, version)?;
            }
            self.log.commit(Proposal { user: self.user().map(str::to_owned), ..proposal }).map(drop)
        };
        let has_lost =
            |outcome: &Result<()>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
        (1..MAX_ATTEMPTS).fold(attempt(), |outcome, _| if has_lost(&outcome) { attempt() } else { outcome })
    }
}

impl Snapshot {
    fn branch_to_change(&self, name: &str) -> Result<ObjectId> {
        let branch = self
            .branch_named(name)?
            .ok_or_else(|| Error::invalid(format!("{TRUNK} is the trunk, and no branch")))?;
        Ok(branch.definition.id)
    }
}

/// The schemas of the catalog `scope`, or that schema, and then the tables in them.
fn schemas_and_tables(
    log: &lakebed_txlog::Snapshot,
    scope: ObjectId,
) -> (Vec<&Arc<Object>>, Vec<&Arc<Object>>) {
    let schemas = match log.object(scope) {
        Some(schema) if schema.kind == Kind::Schema => vec![schema],
        _ => log.children(Some(scope)).collect(),
    };
    let tables = schemas.iter().flat_map(|schema| log.children(Some(schema.id)));
    let tables = tables.filter(|object| object.as_table().is_some()).collect();
    (schemas, tables)
}

/// Makes `proposal`, which creates a branch, also give that the tables which `trunk` had at `version`.
fn set_back(
    proposal: &mut Proposal,
    trunk: &Snapshot,
    branch: &BranchDefinition,
    version: Version,
) -> Result<()> {
    let (then, scope) = (trunk.at_version(version)?, branch.scope);
    if then.log.object(scope).is_none() {
        return Err(Error::not_found(format!(
            "what branch {} is of did not exist at version {version}",
            branch.name
        )));
    }
    let ((schemas, tables), (old_schemas, old_tables)) =
        (schemas_and_tables(&trunk.log, scope), schemas_and_tables(&then.log, scope));
    let actions = &mut proposal.actions;
    // All tables are dropped and brought back, so their names may have been exchanged in any way.
    let mut kept = Vec::new();
    for old in old_tables {
        let is_in_scope =
            |now: &Table| now.object().parent.is_some_and(|id| schemas.iter().any(|schema| schema.id == id));
        let now = trunk.table_even_if_dropped(old.id)?.filter(is_in_scope);
        let now = now.ok_or_else(|| {
            let name = then.log.path(old).join(".");
            Error::expired(format!(
                "table {name} has since been moved out of the branch's reach or removed for good"
            ))
        })?;
        kept.push((trunk.state_at(&now, version)?, now));
    }
    let is_as_before =
        |table: &Object| table.derivation().is_none() && kept.iter().any(|(old, _)| old.object() == table);
    for table in tables.iter().filter(|table| !is_as_before(table)) {
        actions
            .extend(trunk.log.children(Some(table.id)).chain([*table]).map(|object| Action::Drop(object.id)));
    }
    for old in old_schemas.into_iter().filter(|old| is_container(old) && old.id != scope) {
        let renamed = trunk.log.object(old.id).filter(|now| now.name != old.name);
        actions
            .extend(renamed.map(|now| Action::Alter(Object { name: old.name.clone(), ..(**now).clone() })));
    }
    for (old, now) in
        kept.iter().filter(|(old, _)| trunk.log.object(old.object().id).is_none_or(|now| !is_as_before(now)))
    {
        let mut object =
            Object { parent: old.object().parent, name: old.object().name.clone(), ..restored(now, old)? };
        object.derivation_mut().into_iter().for_each(forget_sources);
        actions.push(Action::Undrop(object));
    }
    let (known, lake) = (
        BTreeSet::from_iter(tables.iter().map(|table| table.id)),
        Lake { is_serial: true, ..trunk.lake.clone() },
    );
    proposal.branch = Some(branch.id);
    // The differences are taken from the newest version, so that the trunk's writers are in nobody's way.
    proposal.writes = Box::new(move |head| {
        if schemas_and_tables(head, scope).1.iter().any(|table| !known.contains(&table.id)) {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a table was created by another transaction; try again",
            ));
        }
        let head = Snapshot::new(lake.clone(), Arc::new(head.clone()));
        kept.iter().filter_map(|(old, _)| write_back(&head, old).transpose()).collect()
    });
    Ok(())
}

/// The write that gives a table of `head` the rows of `old`, unless it has them.
fn write_back(head: &Snapshot, old: &Table) -> Result<Option<Write>> {
    let gone = || {
        Error::expired(format!(
            "table {} is no longer retained at version {}",
            old.object().name,
            old.version()
        ))
    };
    let now = head.table_even_if_dropped(old.object().id)?.ok_or_else(gone)?;
    if now.view().last_change(|_| true)?.is_some_and(|change| change.version <= old.version()) {
        return Ok(None);
    }
    if old.definition().key.is_some() && !old.view().has_runs()? {
        return Err(gone());
    }
    Ok(Some(Write { marks: [Mark::Restore].into(), ..difference(Some(&now), old, old.object().id)? }))
}
