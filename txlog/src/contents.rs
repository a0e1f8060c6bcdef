//! The files and the history of one table. Nothing of them is read until the table is used.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use lakebed_format::store::Store;
use lakebed_format::{ColumnStats, DataFile, FieldId, FileId, Result, Sketch, SpecId};
use serde::{Deserialize, Serialize};

use crate::checkpoint::write_part;
use crate::frame::{self, Content};
use crate::record::Transaction;
use crate::segment::{Segment, Shelf};
use crate::{Action, ObjectId, RowId, Version};

/// A file, with the versions in which it belongs to its table.
#[derive(Clone, Debug, PartialEq)]
pub struct FileEntry {
    /// The file.
    pub file: Arc<DataFile>,
    /// The id of its first row. The others follow.
    pub first_row_id: RowId,
    /// The first version that has it.
    pub added: Version,
    /// The first version that no longer has it.
    pub removed: Option<Version>,
}

/// The size of a set of files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// How many they are.
    pub files: u64,
    /// Their rows.
    pub rows: u64,
    /// Their lengths.
    pub bytes: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, rows: u64, bytes: u64) {
        *self = Self {
            files: self.files + 1,
            rows: self.rows.saturating_add(rows),
            bytes: self.bytes.saturating_add(bytes),
        };
    }
}

/// One version that changed a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The version.
    pub version: Version,
    /// When it was committed, in microseconds since 1970.
    pub time_micros: i64,
    /// Who committed it.
    pub user: Option<String>,
    /// What was done, such as `INSERT`.
    pub operation: String,
    /// The files that it added.
    pub added: Totals,
    /// The files that it removed.
    pub removed: Totals,
    /// The table afterwards.
    pub total: Totals,
}

/// What a checkpoint stores of a table, and in memory what has happened since.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Manifest {
    next_row_id: RowId,
    totals: Totals,
    sketches: BTreeMap<FieldId, Arc<Sketch>>,
    live: Shelf<FileEntry>,
    dead: Shelf<FileEntry>,
    history: Shelf<HistoryEntry>,
    /// Files that are still among the live entries, and the versions that removed them.
    #[serde(skip)]
    removals: BTreeMap<FileId, Version>,
}

impl Manifest {
    fn apply(&mut self, id: ObjectId, transaction: &Transaction) {
        let (mut added, mut removed) = (Totals::default(), Totals::default());
        for action in &transaction.actions {
            match action {
                Action::AddFiles { table, files, sketches } if *table == id => {
                    for file in files {
                        self.live.push(FileEntry {
                            file: Arc::new(file.clone()),
                            first_row_id: self.next_row_id,
                            added: transaction.version,
                            removed: None,
                        });
                        self.next_row_id.0 = self.next_row_id.0.saturating_add(file.rows);
                        added.add(file.rows, file.size_bytes);
                    }
                    sketches.iter().for_each(|(field, sketch)| {
                        Arc::make_mut(self.sketches.entry(*field).or_default()).merge(sketch)
                    });
                }
                Action::RemoveFiles { table, files } if *table == id => {
                    self.removals.extend(files.iter().map(|file| (file.id, transaction.version)));
                    files.iter().for_each(|file| removed.add(file.rows, file.size_bytes));
                }
                _ => {}
            }
        }
        let net = |part: fn(Totals) -> u64| {
            part(self.totals).saturating_add(part(added)).saturating_sub(part(removed))
        };
        self.totals = Totals {
            files: net(|totals| totals.files),
            rows: net(|totals| totals.rows),
            bytes: net(|totals| totals.bytes),
        };
        let (user, operation) = (transaction.user.clone(), transaction.operation.clone());
        self.history.push(HistoryEntry {
            version: transaction.version,
            time_micros: transaction.time_micros,
            user,
            operation,
            added,
            removed,
            total: self.totals,
        });
    }

    /// Moves the entries of removed files from the live segments to the dead.
    fn bury_removed(&mut self, store: &dyn Store) -> Result<()> {
        let removals = std::mem::take(&mut self.removals);
        if removals.is_empty() {
            return Ok(());
        }
        let mut entries = std::mem::take(&mut self.live.recent);
        for segment in std::mem::take(&mut self.live.segments) {
            match segment.load(store)? {
                loaded if loaded.iter().any(|entry| removals.contains_key(&entry.file.id)) => {
                    entries.extend_from_slice(loaded)
                }
                _ => self.live.segments.push(segment),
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

/// A table's last manifest, and the transactions that have touched the table since.
#[derive(Debug)]
pub(crate) struct Contents {
    id: ObjectId,
    path: Option<String>,
    changes: Vec<Arc<Transaction>>,
    loaded: OnceLock<Manifest>,
}

impl Contents {
    pub fn new(id: ObjectId, path: Option<String>) -> Self {
        Self { id, path, changes: Vec::new(), loaded: OnceLock::new() }
    }

    pub fn after(&self, transaction: &Arc<Transaction>) -> Self {
        let loaded = self.loaded.get().cloned().map_or_else(OnceLock::new, |mut manifest| {
            manifest.apply(self.id, transaction);
            manifest.into()
        });
        Self {
            id: self.id,
            path: self.path.clone(),
            changes: self.changes.iter().chain([transaction]).cloned().collect(),
            loaded,
        }
    }

    fn load(&self, store: &dyn Store) -> Result<&Manifest> {
        if let Some(manifest) = self.loaded.get() {
            return Ok(manifest);
        }
        let stored = self
            .path
            .as_ref()
            .map(|path| frame::read_named(store, path, Content::Manifest, |body| frame::from_json(&body)));
        let mut manifest: Manifest = stored.transpose()?.unwrap_or_default();
        self.changes.iter().for_each(|transaction| manifest.apply(self.id, transaction));
        Ok(self.loaded.get_or_init(|| manifest))
    }

    /// The same contents with a manifest that has all changes, and its path.
    pub fn stored(self: &Arc<Self>, store: &dyn Store) -> Result<(Arc<Self>, String)> {
        if let (Some(path), []) = (&self.path, &self.changes[..]) {
            return Ok((self.clone(), path.clone()));
        }
        let mut manifest = self.load(store)?.clone();
        manifest.bury_removed(store)?;
        manifest.live.store_recent(store)?;
        manifest.dead.store_recent(store)?;
        manifest.history.store_recent(store)?;
        let path = write_part(store, "manifest", &frame::encode_json(Content::Manifest, &manifest)?)?;
        Ok((Arc::new(Self { loaded: manifest.into(), ..Self::new(self.id, Some(path.clone())) }), path))
    }
}

/// The files and the history of a table, as of one version.
#[derive(Clone)]
pub struct TableView {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) version: Version,
}

impl TableView {
    fn manifest(&self) -> Result<&Manifest> {
        self.contents.load(&*self.store)
    }

    /// Its files in the order in which they were added, but for segments that `may_hold` rules out
    /// by their spec and the bounds of each of its fields.
    pub fn files(&self, may_hold: impl Fn(SpecId, &[ColumnStats]) -> bool) -> Result<Vec<Arc<FileEntry>>> {
        let manifest = self.manifest()?;
        let is_wanted = |segment: &Segment<FileEntry>| {
            segment.first_version <= self.version
                && segment.partitions.as_ref().is_none_or(|partitions| {
                    let with_rows =
                        |bounds: &ColumnStats| ColumnStats { rows: segment.entries as u64, ..bounds.clone() };
                    may_hold(partitions.spec, &partitions.bounds.iter().map(with_rows).collect::<Vec<_>>())
                })
        };
        let dead = manifest
            .dead
            .read(&*self.store, |segment| segment.last_version > self.version && is_wanted(segment))?;
        let is_visible = |entry: &&Arc<FileEntry>| {
            let removed = entry.removed.or_else(|| manifest.removals.get(&entry.file.id).copied());
            entry.added <= self.version && removed.is_none_or(|removed| removed > self.version)
        };
        let mut files: Vec<_> =
            manifest.live.read(&*self.store, is_wanted)?.chain(dead).filter(is_visible).cloned().collect();
        files.sort_by_key(|entry| entry.first_row_id);
        Ok(files)
    }

    /// The versions that changed it, oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        let entries =
            self.manifest()?.history.read(&*self.store, |segment| segment.first_version <= self.version)?;
        Ok(entries.filter(|entry| entry.version <= self.version).map(|entry| (**entry).clone()).collect())
    }

    /// Its size.
    pub fn totals(&self) -> Result<Totals> {
        let manifest = self.manifest()?;
        let last_stored = manifest.history.segments.last().map(|segment| segment.last_version);
        if manifest.history.recent.last().map(|entry| entry.version).or(last_stored) <= Some(self.version) {
            return Ok(manifest.totals);
        }
        Ok(manifest
            .history
            .last_where(&*self.store, |entry| entry.version <= self.version)?
            .map(|entry| entry.total)
            .unwrap_or_default())
    }

    /// About how many distinct values a column has ever had, if that is known.
    pub fn distinct_values(&self, field: FieldId) -> Result<Option<u64>> {
        Ok(self.manifest()?.sketches.get(&field).map(|sketch| sketch.estimate()))
    }
}
