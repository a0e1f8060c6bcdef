//! Where a stream of a branch stands on the trunk after a merge. All the branch's changes reach the trunk in the merge's
//! one version, so no offset there lies between two of them.

use lakebed_format::Result;
use lakebed_txlog::{Branch, Kind, StreamDefinition, Version};

use super::conflict::{OnConflict, Resolver};
use super::object_change::{MergeStep, ObjectChange};
use crate::Snapshot;

/// Translates the offsets of one branch's streams.
pub(super) struct Offsets<'a> {
    pub branch: &'a Branch,
    /// The lake on the branch now.
    pub head: &'a Snapshot,
    pub trunk: &'a Snapshot,
}

impl Offsets<'_> {
    /// Whether the branch has changed the stream's table before the stream's offset.
    fn is_past_own_changes(&self, stream: &StreamDefinition) -> Result<bool> {
        let table = self.head.table_even_if_dropped(stream.table)?;
        let Some(table) =
            table.filter(|_| self.branch.has(stream.table) && stream.offset > self.branch.start)
        else {
            return Ok(false);
        };
        Ok(!table.with_rows_of(stream.offset).is_unchanged_since(self.branch.start)?)
    }

    /// The trunk's offset of a stream that only the branch has.
    pub fn of_new(&self, stream: &StreamDefinition, resolver: &mut Resolver) -> Result<Version> {
        if !self.branch.has(stream.table) {
            return Ok(stream.offset);
        }
        // It has given nothing yet, and will give all rows.
        if stream.has_initial_rows {
            return Ok(self.trunk.version());
        }
        let on_trunk = self.trunk.table_with_id(stream.table)?;
        let is_past_merged_rows = match (&on_trunk, self.head.table_even_if_dropped(stream.table)?) {
            // The merge brings all rows of such a table.
            (None, Some(table)) => table.with_rows_of(stream.offset).view().totals()?.rows > 0,
            _ => self.is_past_own_changes(stream)?,
        };
        if is_past_merged_rows {
            resolver.refuse(
                "it is past changes that the merge brings to main, and would give those again; drop it, and create it after the merge",
            );
        }
        let offset = stream.offset.min(self.branch.base());
        match on_trunk {
            Some(table) if !table.is_unchanged_since(offset)? => {
                if !table.has_changes_after(offset)? {
                    resolver.refuse(
                        "main no longer retains the changes that it has yet to give; drop it, and create it after the merge",
                    );
                }
                Ok(offset)
            }
            _ => Ok(self.trunk.version()),
        }
    }

    /// Moves the trunk's offset of a stream past the changes that the branch has consumed.
    pub fn advance(
        &self,
        base: &StreamDefinition,
        trunk: &mut StreamDefinition,
        branch: &StreamDefinition,
        resolver: &mut Resolver,
    ) -> Result<()> {
        if branch == base {
            return Ok(());
        }
        if trunk != base {
            resolver.requires(
                OnConflict::KeepMain,
                "both sides have consumed it, so what they have written from it may be merged twice",
            );
        } else if self.is_past_own_changes(branch)? {
            resolver.requires(
                OnConflict::KeepMain,
                "the branch has consumed its own changes from it, which main's stream would give again",
            );
        } else if self.branch.has(branch.table)
            && self.branch.definition.as_of.is_some_and(|then| then < base.offset)
        {
            resolver.requires(
                OnConflict::KeepMain,
                "the branch has consumed it from a state of its table that is earlier than the stream's offset",
            );
        } else {
            let offset = match self.branch.has(branch.table) {
                true => branch.offset.min(self.branch.base()).max(base.offset),
                false => branch.offset,
            };
            *trunk = StreamDefinition { offset, ..branch.clone() };
        }
        Ok(())
    }
}

/// Refuses to move a stream on if the merge gives up changes of the branch, which may have been written from that stream.
pub(super) fn keep_unwritten_changes(changes: &mut [ObjectChange], on_conflict: OnConflict) {
    let loses_rows = |change: &ObjectChange| !change.conflicts.is_empty() && !change.rows.is_empty();
    if on_conflict != OnConflict::KeepMain || !changes.iter().any(loses_rows) {
        return;
    }
    for change in changes {
        if let MergeStep::Change(old, new) = &change.step
            && matches!(old.kind, Kind::Stream(_))
            && old.kind != new.kind
        {
            let mut resolver = Resolver::new(on_conflict);
            resolver
                .refuse("the branch has consumed it, and KEEP MAIN gives up rows that may have come from it");
            change.conflicts.extend(resolver.conflicts);
        }
    }
}
