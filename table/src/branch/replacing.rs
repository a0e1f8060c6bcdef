//! Finds the partitions that both sides have filled anew, as INSERT OVERWRITE does. Without a key their new rows match
//! nothing, so the merge would have both sets of them.

use std::collections::BTreeSet;

use lakebed_format::{Result, lineage};
use lakebed_txlog::{Branch, Touch, Version};

use super::conflict::{Resolver, Sides};
use super::matching::has_common_key;
use super::rows::RowChanges;
use crate::Table;
use crate::changes::ChangeKind;
use crate::rows::{Addresses, RowSet, numbers};

/// The rows of one partition of `table`, or with `None` all its rows.
fn rows_in(table: &Table, partition: Option<&Touch>) -> Result<RowSet> {
    let mut files = table.view().files(|spec, _| partition.is_none_or(|partition| spec == partition.spec))?;
    files.retain(|entry| {
        partition.is_none_or(|partition| table.partition_of(&entry.file).is_ok_and(|own| own == *partition))
    });
    table.rows_of(&files)
}

/// Whether one of `rows` was last changed by a version that `is_wanted` picks.
fn has_row_from(table: &Table, rows: &RowSet, is_wanted: impl Fn(Version) -> bool) -> Result<bool> {
    for batch in table.read(&rows.lake_files(), &[lineage::field(lineage::CHANGED)])? {
        if numbers(batch?.column(0)).iter().any(|changed| is_wanted(Version(*changed))) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The trunk's and the branch's rows of a partition, if each side has some, and has written them all since the two parted.
fn rows_if_all_new(
    tables: Sides<&Table>,
    branch: &Branch,
    partition: Option<&Touch>,
) -> Result<Option<(RowSet, RowSet)>> {
    let (trunk, own) = (rows_in(tables.trunk, partition)?, rows_in(tables.branch, partition)?);
    let are_all_new = trunk.count() > 0
        && own.count() > 0
        && !has_row_from(tables.branch, &own, |changed| changed <= branch.start)?
        && !has_row_from(tables.trunk, &trunk, |changed| changed <= branch.base())?;
    Ok(are_all_new.then_some((trunk, own)))
}

/// Notes a conflict if both sides have replaced the same partitions, and makes `changes` keep one side's new rows there.
pub(super) fn settle(
    tables: Sides<&Table>,
    branch: &Branch,
    changes: &mut RowChanges,
    resolver: &mut Resolver,
) -> Result<()> {
    let overwritten = branch.overwritten.get(&tables.branch.object().id).cloned().unwrap_or_default();
    let partitions = |rows: &RowSet| tables.branch.touches(rows.files().map(|(entry, _)| &*entry.file));
    let (inserted, emptied) =
        (partitions(&changes.by_kind[ChangeKind::Insert as usize])?, partitions(&changes.deleted_by_both)?);
    if has_common_key(tables) || inserted.is_empty() || (overwritten.is_empty() && emptied.is_empty()) {
        return Ok(());
    }
    // Each place is a partition or the whole table. Its flag says that both sides have deleted rows that the branch replaces.
    let mut places = Vec::new();
    if tables.trunk.definition().specs == tables.branch.definition().specs {
        let are_both_truncated = !emptied.is_empty() && rows_if_all_new(tables, branch, None)?.is_some();
        for partition in &inserted {
            let (is_overwritten, is_emptied) = (overwritten.contains(partition), emptied.contains(partition));
            if is_overwritten || is_emptied || are_both_truncated {
                places.push((Some(partition), is_overwritten && is_emptied));
            }
        }
    } else {
        places.push((None, !overwritten.is_empty() && !emptied.is_empty()));
    }
    let mut replaced = Vec::new();
    for (partition, have_both_deleted) in places {
        if let Some(rows) = rows_if_all_new(tables, branch, partition)? {
            replaced.push(rows);
        } else if have_both_deleted
            && has_row_from(tables.trunk, &rows_in(tables.trunk, partition)?, |changed| {
                changed > branch.base()
            })?
        {
            resolver.refuse(
                "the branch has replaced rows that main has deleted too, and without a key nothing tells which of main's new rows replace them",
            );
            return Ok(());
        }
    }
    if !replaced.is_empty() {
        keep_one_side(replaced, changes, resolver);
    }
    Ok(())
}

/// `replaced` has the trunk's and the branch's rows of each partition.
fn keep_one_side(replaced: Vec<(RowSet, RowSet)>, changes: &mut RowChanges, resolver: &mut Resolver) {
    let keeps_branch = resolver.prefers_branch(
        "both sides have replaced the same rows by others, and it has no key to match those by",
    );
    let inserted = Addresses::from_iter(changes.by_kind[ChangeKind::Insert as usize].addresses());
    let successors = BTreeSet::from_iter(changes.successors.iter().map(|successor| successor.address));
    let updated = Addresses::from_iter(changes.replaced.addresses());
    for (mut trunk, own) in replaced {
        let is_new = |address: &u64| inserted.contains(*address) && !successors.contains(address);
        let own = Addresses::from_iter(own.addresses().filter(is_new));
        if keeps_branch {
            trunk.take_all(&updated);
            changes.deleted.extend(&trunk);
        } else {
            changes.written.take_all(&own);
        }
        changes.conflicting |= own;
    }
}
