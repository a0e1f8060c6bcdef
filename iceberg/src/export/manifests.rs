//! Takes the manifests of an export from one version to the next, at a cost that follows the change.
//!
//! A manifest's name ends in the first and last address of its files, so only those that may have a
//! changed file are read. Small ones are merged in tiers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use lakebed_format::{Field, Positions, Result, Type};
use lakebed_txlog::{FileEntry, Object, TableDefinition, TableView, Version};

use super::Folder;
use crate::deletes::{self, FILE_PATH};
use crate::manifest::{self, Content, Entry, Header, Manifest, Metrics, Status};
use crate::metadata::{Metadata, Snapshot};
use crate::schema::{exported_fields, result_type};
use crate::value::to_bound;

/// Deleting a row writes one manifest again.
const MAX_ENTRIES: usize = 1024;
const TIER_RATIO: usize = 8;

/// Entries that share a manifest: their spec, and whether they are of deletes.
type Kind = (i32, bool);
/// Entries, each with addresses that its data file's is among.
type Placed = Vec<(RangeInclusive<u64>, Entry)>;

pub(super) struct Manifests<'a> {
    folder: &'a Folder,
    number: u64,
    /// The version that `list` is of.
    version: Option<Version>,
    list: Vec<Manifest>,
}

fn addresses(manifest: &Manifest) -> RangeInclusive<u64> {
    let mut numbers = manifest.path.trim_end_matches(".avro").rsplit('-').map(|number| number.parse().ok());
    let [last, first] = [(); 2].map(|()| numbers.next().flatten());
    first.unwrap_or(0)..=last.unwrap_or(u64::MAX)
}

fn live_files(manifest: &Manifest) -> usize {
    (manifest.files[Status::Added as usize] + manifest.files[Status::Existing as usize]) as usize
}

fn metrics(entry: &FileEntry, field: &Field) -> Option<Metrics> {
    let stats = entry.file.stats.get(&field.id).filter(|_| !field.data_type.is_nested())?;
    // Java orders UUIDs as signed numbers.
    let bound = |(bound, is_lower): (&Option<_>, _)| {
        bound
            .as_ref()
            .filter(|_| field.data_type != Type::Uuid)
            .map(|bound| to_bound(bound, &field.data_type, is_lower))
    };
    Some(Metrics {
        counts: [Some(entry.file.rows), stats.nulls, stats.nans.filter(|_| field.data_type.is_float())]
            .map(|count| count.map(|count| count as i64)),
        bounds: [(&stats.lower, true), (&stats.upper, false)].map(bound),
    })
}

impl<'a> Manifests<'a> {
    pub fn load(folder: &'a Folder, number: u64, snapshot: Option<&Snapshot>) -> Result<Self> {
        let list = snapshot
            .map(|snapshot| {
                manifest::read_list(&snapshot.manifest_list, &folder.read(&snapshot.manifest_list)?)
            })
            .transpose()?;
        Ok(Self {
            folder,
            number,
            version: snapshot.map(|snapshot| Version(snapshot.sequence_number as u64)),
            list: list.unwrap_or_default(),
        })
    }

    fn url_of(&self, entry: &FileEntry) -> String {
        self.folder.url_of(&self.folder.path_of_file(&entry.file))
    }

    /// Moves on to `view`, and completes its `snapshot`.
    pub fn advance(
        &mut self,
        metadata: &Metadata,
        object: &Object,
        view: &TableView,
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        let Some(table) = object.as_table() else { return Ok(()) };
        let rows = |entries: Vec<Arc<FileEntry>>| {
            entries
                .into_iter()
                .filter(|entry| !entry.file.is_tombstones())
                .map(|entry| (entry.file.id, entry))
        };
        let (mut added, mut removed, mut flipped): (BTreeMap<_, _>, BTreeMap<_, _>, BTreeMap<_, _>) =
            match self.version {
                None => (rows(view.files(|_, _| true)?).collect(), BTreeMap::new(), BTreeMap::new()),
                Some(since) => (
                    rows(view.files_after(since)?).collect(),
                    rows(view.files_removed_after(since)?).collect(),
                    rows(view.files_by_id(&view.flipped_after(since)?)?.into_values().collect()).collect(),
                ),
            };
        // A file that went and came back may have other deleted rows, and is otherwise as it was.
        flipped.extend(added.extract_if(.., |id, _| removed.remove(id).is_some()));
        flipped.retain(|id, _| !added.contains_key(id));
        let mut pending = self.take_out(
            &removed.values().collect::<Vec<_>>(),
            &flipped.values().collect::<Vec<_>>(),
            snapshot,
        )?;
        let deleted = view.deleted(&added.keys().chain(flipped.keys()).copied().collect())?;
        for (entry, is_new) in
            added.values().map(|entry| (entry, true)).chain(flipped.values().map(|entry| (entry, false)))
        {
            let data = self.data_entry(table, entry, snapshot)?;
            let positions = deleted
                .get(&entry.file.id)
                .map(|deleted| deleted.within(0..entry.file.rows))
                .filter(|positions| !positions.is_empty());
            let deletes = positions
                .map(|positions| self.delete_entry(&data, &positions, metadata.format_version))
                .transpose()?;
            if is_new && entry.file.location.is_inlined() {
                let (file, store) = (&entry.file, &*self.folder.store);
                let _ = store.put_if_absent(
                    &self.folder.path_of_file(file),
                    &file.location.read(store, file.size_bytes, file.checksums)?,
                )?;
            }
            for new in deletes.into_iter().chain(is_new.then_some(data)) {
                pending
                    .entry((new.spec_id, new.content != Content::Data))
                    .or_default()
                    .push((entry.first_row_id.0..=entry.first_row_id.0, new));
            }
        }
        let next_address = added.values().map(|entry| entry.last_address().0 as i64 + 1).max();
        snapshot.added_rows = snapshot.first_row_id.map(|first| (next_address.unwrap_or(0) - first).max(0));
        let changes: Vec<_> =
            pending.values().flatten().map(|(_, entry)| (entry.content, entry.status, entry.rows)).collect();
        self.list.retain(|manifest| live_files(manifest) > 0);
        pending
            .into_iter()
            .try_for_each(|(kind, entries)| self.put_in(metadata, table, kind, entries, snapshot))?;
        self.summarize(&changes, snapshot);
        self.version = Some(Version(snapshot.sequence_number as u64));
        snapshot.manifest_list = self.folder.add(
            self.number,
            ".list.avro",
            &manifest::write_list(snapshot, &self.list, metadata.format_version)?,
        )?;
        Ok(())
    }

    fn carried(&self, manifest: &Manifest) -> Result<Placed> {
        let entries = manifest::read_entries(manifest, &self.folder.read(&manifest.path)?)?.into_iter();
        let live = entries.filter(|entry| entry.status != Status::Deleted);
        Ok(live.map(|entry| (addresses(manifest), Entry { status: Status::Existing, ..entry })).collect())
    }

    /// Takes the manifests with `removed` files, or with the deletes of those and of `flipped` ones, off
    /// the list. Returns their entries, with those marked as deleted.
    fn take_out(
        &mut self,
        removed: &[&Arc<FileEntry>],
        flipped: &[&Arc<FileEntry>],
        snapshot: &Snapshot,
    ) -> Result<BTreeMap<Kind, Placed>> {
        let sought = [removed.to_vec(), [removed, flipped].concat()].map(|entries| {
            let addresses: BTreeSet<_> =
                entries.iter().map(|entry| (entry.file.spec.0 as i32, entry.first_row_id.0)).collect();
            (addresses, entries.iter().map(|entry| self.url_of(entry)).collect::<BTreeSet<_>>())
        });
        let mut pending = BTreeMap::<Kind, Placed>::new();
        for manifest in std::mem::take(&mut self.list) {
            let ((places, urls), range) = (&sought[usize::from(manifest.has_deletes)], addresses(&manifest));
            let may_have = places
                .range((manifest.spec_id, *range.start())..=(manifest.spec_id, *range.end()))
                .next()
                .is_some();
            let mut entries = if may_have { self.carried(&manifest)? } else { Vec::new() };
            let mut is_changed = false;
            for (_, entry) in entries
                .iter_mut()
                .filter(|(_, entry)| urls.contains(entry.referenced.as_ref().unwrap_or(&entry.path)))
            {
                (entry.status, entry.snapshot_id, is_changed) = (Status::Deleted, snapshot.snapshot_id, true);
            }
            if is_changed {
                pending.entry((manifest.spec_id, manifest.has_deletes)).or_default().extend(entries);
            } else {
                self.list.push(manifest);
            }
        }
        Ok(pending)
    }

    fn data_entry(&self, table: &TableDefinition, entry: &FileEntry, snapshot: &Snapshot) -> Result<Entry> {
        let file = &entry.file;
        Ok(Entry {
            snapshot_id: snapshot.snapshot_id,
            sequence: snapshot.sequence_number,
            path: self.url_of(entry),
            format: "PARQUET".to_owned(),
            spec_id: file.spec.0 as i32,
            partition: exported_fields(table.spec(file.spec)?, &table.schema)
                .map(|(position, ..)| file.partition[position].clone())
                .collect(),
            rows: file.rows as i64,
            size_bytes: file.size_bytes as i64,
            metrics: table
                .schema
                .fields()
                .iter()
                .filter_map(|field| Some((field.id, metrics(entry, field)?)))
                .collect(),
            first_row_id: snapshot.first_row_id.map(|_| entry.first_row_id.0 as i64),
            ..Entry::default()
        })
    }

    fn delete_entry(&self, data: &Entry, positions: &Positions, format_version: u8) -> Result<Entry> {
        let (format, bytes, blob) = if format_version >= 3 {
            let (bytes, length) = deletes::puffin_file(&data.path, positions);
            ("PUFFIN", bytes, Some((deletes::VECTOR_OFFSET, length)))
        } else {
            ("PARQUET", deletes::position_file(&data.path, positions)?, None)
        };
        // Some readers find the data file only by these bounds.
        let path =
            Metrics { bounds: [(); 2].map(|()| Some(data.path.clone().into_bytes())), ..Metrics::default() };
        Ok(Entry {
            content: Content::Positions,
            path: self.folder.add(self.number, &format!(".deletes.{}", format.to_lowercase()), &bytes)?,
            format: format.to_owned(),
            rows: positions.len() as i64,
            size_bytes: bytes.len() as i64,
            metrics: [(FILE_PATH, path)].into(),
            first_row_id: None,
            referenced: Some(data.path.clone()),
            blob,
            ..data.clone()
        })
    }

    /// Writes `entries`, together with the manifests of any tier that they would fill.
    fn put_in(
        &mut self,
        metadata: &Metadata,
        table: &TableDefinition,
        kind: Kind,
        mut entries: Placed,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let tier = |files: usize| files.max(1).ilog(TIER_RATIO);
        loop {
            let highest = tier(entries.len());
            let is_small = |manifest: &Manifest| {
                (manifest.spec_id, manifest.has_deletes) == kind
                    && tier(live_files(manifest)) <= highest
                    && live_files(manifest) < MAX_ENTRIES / 2
            };
            if self.list.iter().filter(|manifest| is_small(manifest)).count() + 1 < TIER_RATIO {
                break;
            }
            for manifest in self.list.extract_if(.., |manifest| is_small(manifest)).collect::<Vec<_>>() {
                entries.extend(self.carried(&manifest)?);
            }
        }
        entries.sort_by_key(|(addresses, _)| *addresses.start());
        let fields = exported_fields(table.spec(lakebed_format::SpecId(kind.0 as u32))?, &table.schema);
        let types: Vec<Type> =
            fields.map(|(_, field, source)| result_type(field.transform, &source.data_type)).collect();
        let (schema, spec) = (metadata.schema_with_id(metadata.current_schema_id)?, metadata.spec(kind.0)?);
        let header = Header { format_version: metadata.format_version, schema, spec, types: &types };
        for chunk in entries.chunks(entries.len().div_ceil(entries.len().div_ceil(MAX_ENTRIES))) {
            let (first, last) = (
                chunk[0].0.start(),
                chunk.iter().map(|(addresses, _)| *addresses.end()).max().unwrap_or(u64::MAX),
            );
            let mut manifest = Manifest {
                sequence: snapshot.sequence_number,
                snapshot_id: snapshot.snapshot_id,
                ..Manifest::default()
            };
            let bytes = manifest::write_entries(
                &header,
                &chunk.iter().map(|(_, entry)| entry.clone()).collect::<Vec<_>>(),
                &mut manifest,
            )?;
            self.list.push(Manifest {
                path: self.folder.add(self.number, &format!("-{first}-{last}.avro"), &bytes)?,
                ..manifest
            });
        }
        Ok(())
    }

    /// `changes` are the contents, statuses and rows of the entries that `snapshot` has written.
    fn summarize(&self, changes: &[(Content, Status, i64)], snapshot: &mut Snapshot) {
        let changed = |content, status| {
            changes
                .iter()
                .filter(|change| (change.0, change.1) == (content, status))
                .fold([0, 0], |[files, rows], change| [files + 1, rows + change.2])
        };
        let total = |has_deletes| {
            let manifests = self.list.iter().filter(|manifest| manifest.has_deletes == has_deletes);
            manifests.fold([0, 0], |[files, rows], manifest| {
                [files + live_files(manifest) as i64, rows + manifest.rows[0] + manifest.rows[1]]
            })
        };
        let has_deleted = changes.iter().any(|(content, status, _)| {
            *status == Status::Deleted || (*content, *status) == (Content::Positions, Status::Added)
        });
        let operation = match changed(Content::Data, Status::Added) {
            _ if !has_deleted => "append",
            [0, _] => "delete",
            _ => "overwrite",
        };
        snapshot.summary.entry("operation".to_owned()).or_insert_with(|| operation.to_owned());
        for (names, counts) in [
            (["added-data-files", "added-records"], changed(Content::Data, Status::Added)),
            (["deleted-data-files", "deleted-records"], changed(Content::Data, Status::Deleted)),
            (["added-delete-files", "added-position-deletes"], changed(Content::Positions, Status::Added)),
            (["total-data-files", "total-records"], total(false)),
            (["total-delete-files", "total-position-deletes"], total(true)),
        ] {
            snapshot
                .summary
                .extend(names.map(str::to_owned).into_iter().zip(counts.map(|count| count.to_string())));
        }
        snapshot.summary.insert("total-equality-deletes".to_owned(), "0".to_owned());
    }
}
