//! The log's own files that may go, and the floor that must be raised before any record does.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::store::for_each;
use lakebed_format::{Error, Id, Result};

use crate::contents::Contents;
use crate::frame::{self, Content};
use crate::layout::{self, FLOORS, PARTS, RECORDS, ROOTS, floor_path, numbered};
use crate::snapshot::checkpoint;
use crate::{Log, Snapshot, Version};

/// The id in the name of a file that Lakebed wrote.
fn id_in(name: &str, extensions: &[&str]) -> Option<Id> {
    let (id, extension) = name.rsplit_once('.')?;
    id.parse::<Id>().ok().filter(|parsed| {
        extensions.contains(&extension) && parsed.to_string() == id && parsed.time_micros().is_some()
    })
}

impl Snapshot {
    /// The manifests, segments and packs of the checkpoint that it is built on. All are read.
    pub fn parts(&self) -> Result<BTreeSet<String>> {
        let mut parts: BTreeSet<String> = self.retired.paths().chain(self.timeline.paths()).collect();
        parts.extend(self.branches.values().flat_map(|branch| branch.retired.paths()));
        let of_table = |contents: &&Arc<Contents>| {
            let mut parts = BTreeSet::new();
            contents.add_parts(&*self.store, &mut parts).map(|()| parts)
        };
        parts.extend(for_each(&*self.store, &self.all_contents(), of_table)?.into_iter().flatten());
        Ok(parts)
    }

    /// The contents of the tables of the trunk and of all branches. Those that several share come once.
    pub(crate) fn all_contents(&self) -> Vec<&Arc<Contents>> {
        let on_branches = self.branches.values().flat_map(|branch| branch.tables.values());
        let mut seen = BTreeSet::new();
        self.tables
            .values()
            .chain(on_branches)
            .filter(|contents| seen.insert(Arc::as_ptr(contents)))
            .collect()
    }
}

impl Log {
    /// The ids and paths of the files in `folder` that Lakebed wrote with one of `extensions`.
    pub fn own_files(&self, folder: &str, extensions: &[&str]) -> Result<Vec<(Id, String)>> {
        let names = self.store().list(folder)?;
        Ok(names
            .iter()
            .filter_map(|name| Some((id_in(name, extensions)?, format!("{folder}/{name}"))))
            .collect())
    }

    /// The parts of all checkpoints. A VACUUM lists them before it commits: no checkpoint that comes
    /// after its own can then have one of these, unless its own has it.
    pub fn list_parts(&self) -> Result<Vec<(Id, String)>> {
        self.own_files(PARTS, &["manifest", "segment", "pack"])
    }

    /// Those of `listed` that neither `root` has, nor any checkpoint that was the newest after `since_micros`.
    pub fn unused_parts(
        &self,
        listed: &[(Id, String)],
        root: &Snapshot,
        since_micros: i64,
    ) -> Result<Vec<String>> {
        let mut kept = match root.parts() {
            // What a damaged part names is not known.
            Err(error) if error.is_unreadable() => return Ok(Vec::new()),
            parts => parts?,
        };
        let mut kept_from = i64::MAX;
        if root.time_micros() > since_micros {
            let roots = layout::list(&**self.store())?
                .into_iter()
                .map(|version| checkpoint::read(self.store(), version));
            let mut roots = roots.filter_map(Result::transpose);
            let Some(older) =
                roots.find(|older| older.as_ref().map_or(true, |older| older.time_micros() <= since_micros))
            else {
                return Ok(Vec::new());
            };
            match older.and_then(|older| Ok((older.parts()?, older.time_micros()))) {
                Ok((parts, micros)) => (kept_from, ()) = (micros, kept.extend(parts)),
                // A VACUUM with a shorter grace period has been at it, or it is damaged.
                Err(error) if error.is_unreadable() => return Ok(Vec::new()),
                Err(error) => return Err(error),
            }
        }
        let is_unused =
            |(id, path): &&(Id, String)| id.time_micros() < Some(kept_from) && !kept.contains(path);
        Ok(listed.iter().filter(is_unused).map(|(_, path)| path.clone()).collect())
    }

    /// The records up to `version` that may go once the floor is there, the oldest first. In a bucket the last of them
    /// stays, so that a listing alone tells a reader that it has missed nothing.
    pub fn records_up_to(&self, version: Version) -> Result<Vec<String>> {
        let versions = numbered(&**self.store(), RECORDS, ".commit")?;
        let trimmed = versions.into_iter().filter(|first| (Version(1)..=version).contains(first));
        let mut paths: Vec<_> =
            trimmed.skip(self.store().is_remote().into()).map(layout::record_path).collect();
        paths.reverse();
        Ok(paths)
    }

    /// The drafts of puts that were begun before `micros`, and never ended.
    pub fn old_drafts(&self, micros: i64) -> Result<Vec<String>> {
        let is_old = |name: &String| {
            name.strip_prefix('.')
                .and_then(|name| id_in(name, &["draft"]))
                .is_some_and(|id| id.time_micros() < Some(micros))
        };
        let in_folder = |folder: &&str| {
            Ok(Vec::from_iter(
                self.store().list(folder)?.into_iter().filter(is_old).map(|name| format!("{folder}/{name}")),
            ))
        };
        Ok(for_each(&**self.store(), &[RECORDS, ROOTS, FLOORS], in_folder)?.concat())
    }

    /// Makes the records up to that of a VACUUM unnecessary, and returns the lake as its root has it.
    /// There is none if a later VACUUM has committed, which takes over.
    pub fn raise_floor(&self, vacuum: Version) -> Result<Option<Snapshot>> {
        let store = &**self.store();
        self.checkpoint_if_due(&self.latest()?)?;
        let root = checkpoint::read(self.store(), vacuum)?;
        // The root of the last VACUUM is never deleted, so it is the one that all later ones build on.
        if self.latest()?.last_vacuum().map(|(version, _)| version) != Some(vacuum) {
            return Ok(None);
        }
        let root =
            root.ok_or_else(|| Error::corrupt(format!("the checkpoint of version {vacuum} is missing")))?;
        let _ = store.put_if_absent(&floor_path(vacuum), &frame::encode(Content::Floor, &[], &[])?)?;
        // The one before stays, for a reader that is listing the folder just now.
        numbered(store, FLOORS, ".floor")?
            .into_iter()
            .skip(2)
            .try_for_each(|old| store.delete(&floor_path(old)))?;
        Ok(Some(root))
    }
}
