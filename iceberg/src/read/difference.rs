//! What another engine's snapshot changes in an exported table.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_format::store::path_within;
use lakebed_format::{Error, Positions, Result};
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
    /// the two do not share, and nothing outside the table's location.
    pub fn difference(
        &self,
        snapshot: Option<&Snapshot>,
        folder: &Folder,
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
        for (place, entry) in by_place(&new)? {
            match entry.content {
                _ if gone.remove(&place).is_some() => {}
                Content::Equality => return Err(Error::unsupported("a commit with equality deletes")),
                Content::Data if entry.format != "PARQUET" => {
                    return Err(Error::unsupported(format!("a data file in {}", entry.format)));
                }
                Content::Data => {
                    difference.added.push(NewFile { path: own(&entry.path)?, rows: entry.rows as u64 })
                }
                Content::Positions => {
                    spent.insert(own(&entry.path)?);
                    for (url, positions) in self.positions(&entry, context)? {
                        *difference.deleted.entry(in_lake(&url)?).or_default() |= positions;
                    }
                }
            }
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
}
