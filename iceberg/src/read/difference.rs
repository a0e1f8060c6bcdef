//! What another engine's snapshot changes in an exported table.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use lakebed_format::memory::columns_bytes;
use lakebed_format::store::path_within;
use lakebed_format::{Error, Field, FieldId, Positions, Result};
use lakebed_query::Context;

use super::IcebergTable;
use crate::export::Folder;
use crate::manifest::{Content, Entry, Manifest};
use crate::metadata::Snapshot;

/// The changes, with paths within the lake.
#[derive(Debug, Default)]
pub struct Difference {
    /// Data files that come.
    pub added: Vec<NewFile>,
    /// Data files that go.
    pub removed: BTreeSet<String>,
    /// The positions in its new files of deletes, which may repeat older ones.
    pub deleted: BTreeMap<String, Positions>,
    /// The keys, in the key's own order of columns, whose rows its equality deletes take from the table as it was.
    pub deleted_keys: Vec<RecordBatch>,
    /// The engine's list, manifests and files of deletes, which are of no use once this is imported.
    pub spent: BTreeSet<String>,
}

/// A data file of another engine.
#[derive(Debug)]
pub struct NewFile {
    /// Its place within the lake.
    pub path: String,
    /// The rows that its manifest claims.
    pub rows: u64,
}

impl IcebergTable {
    /// How `snapshot`, or none for no rows, differs from the table's. It reads only the manifests that
    /// the two do not share, and nothing outside the table's location. `key` has the columns of the table's primary key.
    pub fn difference(
        &self,
        snapshot: Option<&Snapshot>,
        folder: &Folder,
        key: &[Field],
        context: &Context,
    ) -> Result<Difference> {
        let in_lake = |url: &str| {
            folder
                .path_in_lake(url)
                .map(str::to_owned)
                .ok_or_else(|| Error::invalid(format!("{url} is no file of the table")))
        };
        let own = |url: &str| match path_within(&folder.location, url) {
            Some(_) => in_lake(url).and_then(|path| self.outside.home().check_plain(&path).map(|()| path)),
            None => Err(Error::invalid(format!(
                "a commit may name only files under {}, and not {url}",
                folder.location
            ))),
        };
        let mut spent: BTreeSet<String> =
            snapshot.map(|snapshot| own(&snapshot.manifest_list)).into_iter().collect::<Result<_>>()?;
        let (old, new) = (self.manifests(self.snapshot.as_ref())?, self.manifests(snapshot)?);
        let only = |these: &[Manifest], others: &[Manifest]| {
            let others: BTreeSet<&str> = others.iter().map(|manifest| manifest.path.as_str()).collect();
            these
                .iter()
                .filter(|manifest| !others.contains(manifest.path.as_str()))
                .cloned()
                .collect::<Vec<_>>()
        };
        let (old, new) = (only(&old, &new), only(&new, &old));
        spent.extend(new.iter().map(|manifest| own(&manifest.path)).collect::<Result<Vec<_>>>()?);
        let by_place = |manifests| {
            let entries = self.entries(manifests, |_| true, context)?.0.into_iter();
            Ok::<BTreeMap<_, Entry>, Error>(
                entries.map(|entry| ((entry.path.clone(), entry.blob), entry)).collect(),
            )
        };
        let (mut gone, mut difference) = (by_place(&old)?, Difference::default());
        let (mut new_data, mut equalities) = (Vec::new(), Vec::new());
        for (place, entry) in by_place(&new)? {
            match entry.content {
                _ if gone.remove(&place).is_some() => {}
                Content::Equality => {
                    spent.insert(own(&entry.path)?);
                    self.check_deletes_by_key(&entry, key)?;
                    equalities.push(entry);
                }
                Content::Data if entry.format != "PARQUET" => {
                    return Err(Error::unsupported(format!("a data file in {}", entry.format)));
                }
                Content::Data => {
                    difference.added.push(NewFile { path: own(&entry.path)?, rows: entry.rows as u64 });
                    new_data.push(entry);
                }
                Content::Positions => {
                    spent.insert(own(&entry.path)?);
                    for (url, positions) in self.positions(&entry, context)? {
                        *difference.deleted.entry(in_lake(&url)?).or_default() |= positions;
                    }
                }
            }
        }
        let mut room = context.resources.memory.reserve("equality deletes");
        for entry in &equalities {
            for keys in self.read(entry, key, context)? {
                let keys = keys?;
                room.grow(columns_bytes(keys.columns()))?;
                difference.deleted_keys.push(keys);
            }
        }
        // Among several snapshots of one commit, the deletes of a later one reach the rows of an earlier one.
        new_data.retain(|data| equalities.iter().any(|delete| delete.sequence > data.sequence));
        for (entry, positions) in new_data.iter().zip(self.deleted_rows(&new_data, &equalities, context)?) {
            *difference.deleted.entry(own(&entry.path)?).or_default() |= positions;
        }
        for entry in gone.values().filter(|entry| entry.content == Content::Data) {
            difference.removed.insert(in_lake(&entry.path)?);
        }
        for entry in gone.values().filter(|entry| entry.content != Content::Data) {
            let path = in_lake(entry.referenced.as_deref().unwrap_or_default())?;
            if !difference.removed.contains(&path)
                && difference.deleted.get(&path).is_none_or(|now| now.len() < entry.rows as u64)
            {
                return Err(Error::unsupported("a commit that brings deleted rows back"));
            }
        }
        spent.retain(|path| !Folder::is_ours(path));
        Ok(Difference { spent, ..difference })
    }

    /// Refuses equality deletes unless they mean just this: the rows that have these keys now are deleted.
    fn check_deletes_by_key(&self, delete: &Entry, key: &[Field]) -> Result<()> {
        let key = BTreeSet::from_iter(key.iter().map(|field| field.id));
        let mut partitions =
            self.metadata.spec(delete.spec_id)?.fields.iter().filter(|field| field.transform != "void");
        let refused = if key.is_empty() {
            "on a table without a primary key"
        } else if BTreeSet::from_iter(delete.equality_ids.iter().copied()) != key {
            "by other columns than those of the primary key"
        } else if partitions.any(|field| !key.contains(&FieldId(field.source_id))) {
            "on a table that is partitioned by a column outside its primary key"
        } else if self.snapshot.as_ref().is_some_and(|current| delete.sequence <= current.sequence_number) {
            "from before the table's current snapshot"
        } else if delete.format != "PARQUET" {
            "in another format than Parquet"
        } else {
            return Ok(());
        };
        Err(Error::unsupported(format!("a commit with equality deletes {refused}")))
    }
}
