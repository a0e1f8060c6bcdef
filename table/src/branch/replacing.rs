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

/// The rows of one partition of `table`, or with `None` all its rows, if it has some and all were written after `since`.
fn rows_if_all_new(table: &Table, partition: Option<&Touch>, since: Version) -> Result<Option<RowSet>> {
    let mut files = table.view().files(|spec, _| partition.is_none_or(|partition| spec == partition.spec))?;
    files.retain(|entry| {
        partition.is_none_or(|partition| table.partition_of(&entry.file).is_ok_and(|own| own == *partition))
    });
    let rows = table.rows_of(&files)?;
    for batch in table.read(&rows.lake_files(), &[lineage::field(lineage::CHANGED)])? {
        if numbers(batch?.column(0)).iter().any(|changed| *changed <= since.0) {
            return Ok(None);
        }
    }
    Ok((rows.count() > 0).then_some(rows))
}

/// Notes a conflict if both sides have replaced the same partitions, and makes `changes` keep one side's new rows there.
pub(super) fn settle(
    tables: Sides<&Table>,
    branch: &Branch,
    changes: &mut RowChanges,
    resolver: &mut Resolver,
) -> Result<()> {
    let has_overwritten = branch.overwritten.contains(&tables.branch.object().id);
    let have_both_deleted = changes.deleted_by_both.count() > 0;
    let inserted = &changes.by_kind[ChangeKind::Insert as usize];
    if has_common_key(tables) || inserted.count() == 0 || !(has_overwritten || have_both_deleted) {
        return Ok(());
    }
    let new_rows = |partition: Option<&Touch>| match rows_if_all_new(tables.branch, partition, branch.start)?
    {
        Some(own) => Ok(rows_if_all_new(tables.trunk, partition, branch.base())?.map(|trunk| (trunk, own))),
        None => Result::<_>::Ok(None),
    };
    let mut replaced = Vec::new();
    if tables.trunk.definition().specs == tables.branch.definition().specs {
        let partitions = |rows: &RowSet| tables.branch.touches(rows.files().map(|(entry, _)| &*entry.file));
        let emptied = partitions(&changes.deleted_by_both)?;
        let are_both_truncated = have_both_deleted && new_rows(None)?.is_some();
        for partition in partitions(inserted)? {
            if has_overwritten || are_both_truncated || emptied.contains(&partition) {
                replaced.extend(new_rows(Some(&partition))?);
            }
        }
    } else {
        replaced.extend(new_rows(None)?);
        if replaced.is_empty() && has_overwritten && have_both_deleted {
            resolver.refuse("the branch has replaced rows that main has deleted too, and the two partition it differently");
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
