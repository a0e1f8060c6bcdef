//! What a checkpoint stores of a table, and in memory what has happened since.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::store::Store;
use lakebed_format::{DataFile, FieldId, FileId, Result, Sketch};
use serde::{Deserialize, Serialize};

use super::deletes::Deletes;
use crate::entries::{FileEntry, HistoryEntry, Inlined, RunEntry, Totals};
use crate::parts::PartWriter;
use crate::record::Transaction;
use crate::segment::{Segment, Shelf};
use crate::{Horizon, Mark, ObjectId, RowId, Touch, Version, Write};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The version that created the table, and its time.
    pub created: Option<(Version, i64)>,
    pub next_row_id: RowId,
    pub totals: Totals,
    pub inlined: Inlined,
    pub sketches: BTreeMap<FieldId, Arc<Sketch>>,
    pub live: Shelf<FileEntry>,
    pub dead: Shelf<FileEntry>,
    pub deletes: Deletes,
    pub runs: Vec<Arc<RunEntry>>,
    pub dead_runs: Shelf<RunEntry>,
    /// The versions before this one have no runs.
    pub runs_since: Version,
    pub last_restore: Version,
    pub touches: Shelf<Touch>,
    pub history: Shelf<HistoryEntry>,
    /// Files that are still among the live entries, and the versions that removed them.
    #[serde(skip)]
    pub removals: BTreeSet<(FileId, Version)>,
}

impl Manifest {
    /// The version that removed `entry`. A file that came back has one entry for each stay.
    pub fn removal(&self, entry: &FileEntry) -> Option<Version> {
        let mut later =
            self.removals.range((entry.file.id, entry.added)..=(entry.file.id, Version(u64::MAX)));
        entry.removed.or_else(|| later.next().map(|(_, version)| *version))
    }

    /// The entries of `ids`, but for those in the dead segments that `is_dead_wanted` leaves out.
    pub fn entries_by_id(
        &self,
        store: &dyn Store,
        ids: &BTreeSet<FileId>,
        is_dead_wanted: impl Fn(&Segment<FileEntry>) -> bool,
    ) -> Result<Vec<&Arc<FileEntry>>> {
        let mut entries: Vec<_> =
            self.live.recent.iter().filter(|entry| ids.contains(&entry.file.id)).collect();
        self.live.fetch(store, |segment| segment.may_have_any(ids));
        self.dead.fetch(store, |segment| is_dead_wanted(segment) && segment.may_have_any(ids));
        let dead = self.dead.segments.iter().filter(|segment| is_dead_wanted(segment));
        for segment in self.live.segments.iter().chain(dead) {
            entries.extend(segment.find(store, ids)?);
        }
        Ok(entries)
    }

    pub fn apply(&mut self, id: ObjectId, transaction: &Transaction) {
        let Transaction { version, time_micros, .. } = *transaction;
        self.created.get_or_insert((version, time_micros));
        // The steps of a transaction that is being prepared share its version.
        let so_far = self.history.recent.pop_if(|entry| entry.version == version);
        let mut entry = so_far.map(Arc::unwrap_or_clone).unwrap_or_else(|| HistoryEntry {
            version,
            time_micros,
            user: transaction.user.clone(),
            operation: transaction.operation.clone(),
            added: Totals::default(),
            removed: Totals::default(),
            total: self.totals,
            marks: BTreeSet::new(),
            origin: None,
        });
        for write in transaction.writes().filter(|write| write.table == id) {
            let (added, removed) = (self.add_files(write, version), self.remove_rows(write, version));
            self.replace_runs(write, version);
            write.touches.iter().for_each(|touch| {
                self.touches
                    .push(Touch { time_micros: touch.time_micros.or(Some(time_micros)), ..touch.clone() })
            });
            self.totals = self.totals.changed(added, removed);
            entry.added = entry.added.changed(added, Totals::default());
            entry.removed = entry.removed.changed(removed, Totals::default());
            entry.marks.extend(&write.marks);
            entry.origin = write.origin.clone().or(entry.origin);
            if write.marks.contains(&Mark::Restore) {
                self.last_restore = version;
            }
        }
        self.history.push(HistoryEntry { total: self.totals, ..entry });
    }

    fn add_files(&mut self, write: &Write, version: Version) -> Totals {
        let (mut added, inlined_before) = (Totals::default(), self.inlined.files);
        self.next_row_id =
            write.source.map_or(self.next_row_id, |source| self.next_row_id.max(source.next_row_id));
        let revived = write
            .revive_files
            .iter()
            .map(|revived| (&revived.file, revived.first_row_id, revived.changed, revived.rows));
        let new = write.add_files.iter().map(|file| {
            let next = RowId(self.next_row_id.0.saturating_add(file.rows));
            (file, std::mem::replace(&mut self.next_row_id, next), version, file.rows)
        });
        for (file, first_row_id, changed, rows) in revived.chain(new) {
            self.live.push(FileEntry {
                file: file.clone(),
                first_row_id,
                changed,
                added: version,
                removed: None,
            });
            if !file.is_tombstones() {
                added.add(rows, file.size_bytes);
            }
            if file.location.is_inlined() {
                self.inlined.files += 1;
                self.inlined.bytes = self.inlined.bytes.saturating_add(file.size_bytes);
            }
        }
        for rows in &write.undelete_rows {
            self.deletes.flip(rows.file, version, &rows.positions);
            added.rows += if rows.is_tombstones { 0 } else { rows.positions.len() };
        }
        self.inlined.writes += u64::from(self.inlined.files > inlined_before);
        for (field, sketch) in &write.sketches {
            Arc::make_mut(self.sketches.entry(*field).or_default()).merge(sketch);
        }
        added
    }

    fn remove_rows(&mut self, write: &Write, version: Version) -> Totals {
        let mut removed = Totals::default();
        for deletion in &write.delete_rows {
            self.deletes.flip(deletion.file, version, &deletion.positions);
            removed.rows += if deletion.is_tombstones { 0 } else { deletion.positions.len() };
        }
        for file in &write.remove_files {
            self.removals.insert((file.id, version));
            if !file.is_tombstones {
                removed.add(file.rows, file.size_bytes);
            }
            if file.is_inlined {
                let Inlined { files, bytes, writes } = self.inlined;
                self.inlined = Inlined {
                    files: files.saturating_sub(1),
                    bytes: bytes.saturating_sub(file.size_bytes),
                    writes: if write.marks.contains(&Mark::Rewrite) { 0 } else { writes },
                };
            }
        }
        removed
    }

    fn replace_runs(&mut self, write: &Write, version: Version) {
        for entry in self.runs.extract_if(.., |entry| write.remove_runs.contains(&entry.run.id)) {
            self.dead_runs.push(RunEntry { removed: Some(version), ..(*entry).clone() });
        }
        if write.forgets_runs {
            (self.dead_runs, self.runs_since) = (Shelf::default(), version);
        }
        self.runs.extend(
            write
                .add_runs
                .iter()
                .map(|run| Arc::new(RunEntry { run: run.clone(), added: version, removed: None })),
        );
    }

    /// Moves everything that is only in memory into a pack and segments, after dropping what no
    /// version within `horizon` needs. Returns whether it dropped anything.
    pub fn store_recent(&mut self, parts: &PartWriter<'_>, horizon: Option<&Horizon>) -> Result<bool> {
        self.bury_removed(parts.store)?;
        let is_trimmed = horizon.map_or(Ok(false), |horizon| self.trim(parts, horizon))?;
        self.pack_attached(parts)?;
        self.live.store_recent(parts)?;
        self.dead.store_history(parts)?;
        self.deletes.store_recent(parts)?;
        self.dead_runs.store_history(parts)?;
        self.touches.store_history(parts)?;
        self.history.store_history(parts).map(|()| is_trimmed)
    }

    fn trim(&mut self, parts: &PartWriter<'_>, horizon: &Horizon) -> Result<bool> {
        let first = horizon.version;
        let files = self.dead.retain(
            parts,
            |segment| segment.first_version < first,
            |entry| horizon.keeps(entry.added, entry.removed),
        )?;
        let runs = self.dead_runs.retain(
            parts,
            |segment| segment.first_version < first,
            |entry| horizon.keeps(entry.added, entry.removed),
        )?;
        let versions = self.history.retain(
            parts,
            |segment| segment.first_version < first,
            |entry| horizon.retains(entry.version),
        )?;
        if files.is_empty() && runs.is_empty() && versions.is_empty() {
            return Ok(false);
        }
        let mut gone: BTreeSet<FileId> = files.iter().map(|entry| entry.file.id).collect();
        // A file that came back has another entry, and is not gone.
        let describe = |entry: &FileEntry| {
            let DataFile { id, spec, partition, .. } = &*entry.file;
            [(*spec, partition.clone(), gone.get(id).copied())]
        };
        let mut remaining = self.dead.gather(parts.store, describe)?;
        remaining.extend(self.live.read(parts.store, |_| true)?.flat_map(|entry| describe(entry)));
        for id in remaining.iter().filter_map(|(.., id)| id.as_ref()) {
            gone.remove(id);
        }
        // A touch has no bucket, so it is the start of its files' values.
        let has_files = |touch: &Touch| {
            let mut later = remaining.range((touch.spec, touch.partition.clone(), None)..);
            later
                .next()
                .is_some_and(|(spec, values, _)| *spec == touch.spec && values.starts_with(&touch.partition))
        };
        self.touches.retain(parts, |_| true, has_files)?;
        self.deletes.trim(parts, horizon.oldest(), &gone).map(|()| true)
    }

    /// Moves the entries of removed files from the live segments to the dead.
    fn bury_removed(&mut self, store: &dyn Store) -> Result<()> {
        let (ids, mut entries) =
            (self.removals.iter().map(|(id, _)| *id).collect(), std::mem::take(self.live.recent.edit()));
        self.live.fetch(store, |segment| segment.may_have_any(&ids));
        for segment in std::mem::take(&mut self.live.segments) {
            if segment.find(store, &ids)?.is_empty() {
                self.live.segments.push(segment);
            } else {
                entries.extend_from_slice(segment.load(store)?);
            }
        }
        for entry in entries {
            match self.removal(&entry) {
                Some(version) => self.dead.push(FileEntry { removed: Some(version), ..(*entry).clone() }),
                None => self.live.recent.push(entry),
            }
        }
        self.removals.clear();
        Ok(())
    }
}
