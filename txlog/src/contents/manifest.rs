//! What a checkpoint stores of a table, and in memory what has happened since.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::store::Store;
use lakebed_format::{FieldId, FileId, Result, Sketch};
use serde::{Deserialize, Serialize};

use super::deletes::Deletes;
use super::{FileEntry, HistoryEntry, Inlined, RunEntry, Totals};
use crate::record::Transaction;
use crate::segment::Shelf;
use crate::{Mark, ObjectId, RowId, Version, Write};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub next_row_id: RowId,
    pub totals: Totals,
    pub inlined: Inlined,
    pub sketches: BTreeMap<FieldId, Arc<Sketch>>,
    pub live: Shelf<FileEntry>,
    pub dead: Shelf<FileEntry>,
    pub deletes: Deletes,
    pub runs: Vec<Arc<RunEntry>>,
    pub dead_runs: Shelf<RunEntry>,
    pub history: Shelf<HistoryEntry>,
    /// Files that are still among the live entries, and the versions that removed them.
    #[serde(skip)]
    pub removals: BTreeMap<FileId, Version>,
}

impl Manifest {
    pub fn apply(&mut self, id: ObjectId, transaction: &Transaction) {
        let Transaction { version, time_micros, .. } = *transaction;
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
        });
        for write in transaction.writes().filter(|write| write.table == id) {
            let (added, removed) = (self.add_files(write, version), self.remove_rows(write, version));
            self.replace_runs(write, version);
            self.totals = self.totals.changed(added, removed);
            entry.added = entry.added.changed(added, Totals::default());
            entry.removed = entry.removed.changed(removed, Totals::default());
            entry.marks.extend(&write.marks);
        }
        self.history.push(HistoryEntry { total: self.totals, ..entry });
    }

    fn add_files(&mut self, write: &Write, version: Version) -> Totals {
        let (mut added, inlined_before) = (Totals::default(), self.inlined.files);
        for file in &write.add_files {
            self.live.push(FileEntry {
                file: file.clone(),
                first_row_id: self.next_row_id,
                added: version,
                removed: None,
            });
            self.next_row_id.0 = self.next_row_id.0.saturating_add(file.rows);
            if !file.is_tombstones() {
                added.add(file.rows, file.size_bytes);
            }
            if file.location.is_inlined() {
                self.inlined.files += 1;
                self.inlined.bytes = self.inlined.bytes.saturating_add(file.size_bytes);
            }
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
            self.removals.insert(file.id, version);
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
        self.runs.extend(
            write
                .add_runs
                .iter()
                .map(|run| Arc::new(RunEntry { run: run.clone(), added: version, removed: None })),
        );
    }

    /// Moves everything that is only in memory into a pack and segments.
    pub fn store_recent(&mut self, store: &dyn Store) -> Result<()> {
        self.pack_attached(store)?;
        self.bury_removed(store)?;
        self.live.store_recent(store)?;
        self.dead.store_recent(store)?;
        self.deletes.store_recent(store)?;
        self.dead_runs.store_recent(store)?;
        self.history.store_recent(store)
    }

    /// Moves the entries of removed files from the live segments to the dead.
    fn bury_removed(&mut self, store: &dyn Store) -> Result<()> {
        let removals = std::mem::take(&mut self.removals);
        let (ids, mut entries) = (removals.keys().copied().collect(), std::mem::take(&mut self.live.recent));
        for segment in std::mem::take(&mut self.live.segments) {
            if segment.find(store, &ids)?.is_empty() {
                self.live.segments.push(segment);
            } else {
                entries.extend_from_slice(segment.load(store)?);
            }
        }
        for entry in entries {
            match removals.get(&entry.file.id) {
                Some(&version) => self.dead.push(FileEntry { removed: Some(version), ..(*entry).clone() }),
                None => self.live.recent.push(entry),
            }
        }
        Ok(())
    }
}
