//! The conflict rules: whether a draft may follow what others have committed since it began.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use lakebed_format::{Error, ErrorKind, FileId, Positions, Result, lineage};
use lakebed_txlog::{Mark, ObjectId, Write};

use super::Draft;
use crate::rows::{Addresses, RowSet, numbers};
use crate::{Snapshot, Table};

/// A table when a transaction began, and now.
struct Meanwhile {
    base: Table,
    head: Table,
}

impl Draft {
    pub(super) fn rebased(&self, table: ObjectId, base: &Snapshot, head: &Snapshot) -> Result<Write> {
        let (base, head) = match (base.table_with_id(table)?, head.table_with_id(table)?) {
            (None, _) => return self.to_write(table, None),
            (Some(base), None) => return Err(conflict(&base, "it was dropped")),
            (Some(base), Some(head)) if base.version() == head.version() => {
                return self.to_write(table, Some(head.view()));
            }
            (Some(base), Some(head)) => (base, head),
        };
        let is_append = self.deleted.is_empty()
            && self.claims.is_empty()
            && self.marks.is_empty()
            && !self.has_indexed_all;
        if base.version() < head.snapshot.log.horizon(Some(table)).version
            && !(is_append && self.received.is_empty() && self.runs.is_empty())
        {
            return Err(Error::expired(format!(
                "table {} is no longer retained at version {}, at which the transaction began",
                base.object().name,
                base.version()
            )));
        }
        let meanwhile = Meanwhile { base, head };
        meanwhile.check_table(self)?;
        meanwhile.check_claims(self)?;
        let draft = if self.marks.contains(&Mark::Rewrite) {
            meanwhile.follow_deletes(self)
        } else {
            meanwhile.follow_rewrites(self)
        }?;
        draft.to_write(table, Some(meanwhile.head.view()))
    }
}

pub(super) fn conflict(table: &Table, what: &str) -> Error {
    let name = &table.object().name;
    Error::new(
        ErrorKind::Conflict,
        format!("conflict on table {name}: {what} by another transaction; try again"),
    )
}

impl Meanwhile {
    fn versions_marked(&self, mark: Mark) -> Result<BTreeSet<lakebed_txlog::Version>> {
        let history = self.head.view().history_after(self.base.version())?;
        Ok(history.iter().filter(|entry| entry.marks.contains(&mark)).map(|entry| entry.version).collect())
    }

    fn check_table(&self, draft: &Draft) -> Result<()> {
        let Self { base, head } = self;
        let rules = |table: &Table| {
            (table.definition().key.clone(), table.settings.sequence.as_ref().map(|field| field.id))
        };
        let refuse_if =
            |has_happened: bool, what| if has_happened { Err(conflict(head, what)) } else { Ok(()) };
        refuse_if(rules(base) != rules(head), "its primary key or sequence column was changed")?;
        let constraints = |table: &Table| {
            let fields = table.schema().fields().iter().filter(|field| field.refuses_new_nulls);
            (table.definition().checks.clone(), Vec::from_iter(fields.map(|field| field.id)))
        };
        refuse_if(
            !draft.files.is_empty()
                && !draft.marks.contains(&Mark::Rewrite)
                && constraints(base) != constraints(head),
            "its constraints were changed",
        )?;
        refuse_if(
            !draft.received.is_empty() && head.view().has_had_any(&draft.received)?,
            "the same files were added",
        )?;
        refuse_if(
            draft.has_indexed_all && !head.view().files_after(base.version())?.is_empty(),
            "rows were written",
        )?;
        refuse_if(
            draft.marks.contains(&Mark::Merge) && !self.versions_marked(Mark::Merge)?.is_empty(),
            "rows were merged into it",
        )?;
        refuse_if(head.view().last_restore()? > base.version(), "it was restored")?;
        if draft.origin.is_some() {
            let history = head.view().history_after(base.version())?;
            refuse_if(history.iter().any(|entry| entry.origin.is_some()), "an Iceberg snapshot was added")?;
        }
        if let Some((idle, since_micros)) = &draft.idle {
            refuse_if(
                head.idle_partitions(idle.clone(), *since_micros)? != *idle,
                "an expiring partition was written",
            )?;
        }
        if !draft.overwritten.is_empty() {
            let overwrites = self.versions_marked(Mark::Overwrite)?;
            for entry in head
                .view()
                .files_after(base.version())?
                .iter()
                .filter(|entry| overwrites.contains(&entry.added))
            {
                let spec = head.definition().spec(entry.file.spec)?;
                let is_hit = draft
                    .overwritten
                    .iter()
                    .any(|partitions| partitions.hold(spec, &entry.file.partition) != Some(false));
                refuse_if(is_hit, "the same partition was overwritten")?;
            }
        }
        Ok(())
    }

    /// A row that has a claimed key now must have had it then. New entries are all in new runs.
    fn check_claims(&self, draft: &Draft) -> Result<()> {
        if draft.claims.is_empty() {
            return Ok(());
        }
        let (old_runs, mut new_runs) = (self.base.view().runs()?, self.head.view().runs()?);
        new_runs.retain(|run| old_runs.iter().all(|old| old.id != run.id));
        for claim in draft.claims.iter().filter(|_| !new_runs.is_empty()) {
            self.head.visit_keys(claim, |keys, _| {
                let now = self.head.find_at_least(&new_runs, keys)?;
                let same_key: Vec<_> = now.chunk_by(|a, b| a.key == b.key).collect();
                let keys: Vec<&[u8]> = same_key.iter().map(|hits| keys[hits[0].key]).collect();
                let then: BTreeSet<_> =
                    self.base.find(&keys)?.iter().map(|hit| (hit.key, hit.row_id)).collect();
                match (0..keys.len())
                    .find(|&key| same_key[key].iter().any(|hit| !then.contains(&(key, hit.row_id))))
                {
                    Some(key) => Err(conflict(
                        &self.head,
                        &format!("the key {} was written", self.head.key_text(keys[key])),
                    )),
                    None => Ok(()),
                }
            })?;
        }
        Ok(())
    }

    /// Of the rows that `draft` deletes from older files: those that were deleted meanwhile, and
    /// those whose files are gone.
    fn lost_rows(&self, draft: &Draft) -> Result<(RowSet, RowSet)> {
        let ids: BTreeSet<FileId> = draft.deleted.keys().copied().collect();
        let (live, deleted) = (self.head.view().files_by_id(&ids)?, self.head.view().deleted(&ids)?);
        let (mut lost, mut gone) = (RowSet::default(), RowSet::default());
        for (id, entry) in self.base.view().files_by_id(&ids)? {
            match deleted.get(&id) {
                _ if !live.contains_key(&id) => *gone.of_file(&entry) = draft.deleted[&id].clone(),
                Some(deleted) => *lost.of_file(&entry) = deleted.among(&draft.deleted[&id]),
                None => {}
            }
        }
        Ok((lost, gone))
    }

    /// The ids that `rows` had at the start, and how many of them are not tombstones'.
    fn ids_of(&self, rows: &RowSet) -> Result<(Addresses, u64)> {
        let mut ids = Addresses::new();
        for batch in self.base.read(&rows.lake_files(), &[lineage::field(lineage::ROW_ID)])? {
            ids.extend(numbers(batch?.column(0)).iter().copied());
        }
        Ok((ids, count_rows(rows)))
    }

    /// A writer's draft, with the rows that rewrites have moved deleted where they are now.
    fn follow_rewrites<'a>(&self, draft: &'a Draft) -> Result<Cow<'a, Draft>> {
        let changed = || conflict(&self.head, "one of the rows was changed or deleted");
        let (lost, gone) = self.lost_rows(draft)?;
        if lost.count() > 0 {
            return Err(changed());
        }
        if gone.count() == 0 {
            return Ok(Cow::Borrowed(draft));
        }
        let (rewrites, mut entries) =
            (self.versions_marked(Mark::Rewrite)?, self.head.view().files_after(self.base.version())?);
        entries.retain(|entry| rewrites.contains(&entry.added));
        if entries.is_empty() && count_rows(&gone) > 0 {
            return Err(changed());
        }
        // A tombstone may have expired. If a writer replaced it, the claims have shown that.
        let (ids, rows) = self.ids_of(&gone)?;
        let moved = self.head.rows_with_ids(&entries, &ids, self.base.version().0)?;
        if count_rows(&moved) != rows {
            return Err(changed());
        }
        let mut draft = draft.clone();
        gone.files().for_each(|(entry, _)| drop(draft.deleted.remove(&entry.file.id)));
        draft.deleted.extend(moved.by_id());
        Ok(Cow::Owned(draft))
    }

    /// A rewrite's draft, with the rows that writers have deleted meanwhile deleted from its new files.
    fn follow_deletes<'a>(&self, draft: &'a Draft) -> Result<Cow<'a, Draft>> {
        let (mut lost, gone) = self.lost_rows(draft)?;
        let removals =
            self.head.view().removals_after(self.base.version(), &gone.by_id().into_keys().collect())?;
        if !removals.is_empty() && !removals.is_disjoint(&self.versions_marked(Mark::Rewrite)?) {
            return Err(conflict(&self.head, "the same files were rewritten"));
        }
        lost.extend(&gone);
        if lost.count() == 0 {
            return Ok(Cow::Borrowed(draft));
        }
        let (ids, mut draft) = (self.ids_of(&lost)?.0, draft.clone());
        for (entry, positions) in lost.files() {
            draft.deleted.entry(entry.file.id).and_modify(|deleted| *deleted -= positions);
        }
        draft.deleted.retain(|_, positions| !positions.is_empty());
        let moved = self.positions_of(&draft, &ids)?;
        draft.deleted.extend(moved);
        Ok(Cow::Owned(draft))
    }

    /// Where the rows with `ids` are in the new files of `draft`.
    fn positions_of(&self, draft: &Draft, ids: &Addresses) -> Result<BTreeMap<FileId, Positions>> {
        let mut found = BTreeMap::<FileId, Positions>::new();
        for file in crate::rows::new_lake_files(&draft.files) {
            let mut positions = 0..;
            for batch in self.head.read(std::slice::from_ref(&file), &[lineage::field(lineage::ROW_ID)])? {
                for (_, position) in
                    numbers(batch?.column(0)).iter().zip(&mut positions).filter(|(id, _)| ids.contains(**id))
                {
                    found.entry(file.file.id).or_default().insert(position);
                }
            }
        }
        Ok(found)
    }
}

fn count_rows(rows: &RowSet) -> u64 {
    rows.files().filter(|(entry, _)| !entry.file.is_tombstones()).map(|(_, positions)| positions.len()).sum()
}
