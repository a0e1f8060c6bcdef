//! The data files and the key runs of a lake, and their way into another store. Every byte is held to its checksum as
//! it is read, and again as it is read back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::store::{Store, for_each};
use lakebed_format::{Checksums, ErrorKind, Location, Resources, Result};
use lakebed_txlog::Snapshot;
use rayon::prelude::*;

use super::copied::Copied;

/// So many files are on their way to or from a bucket at a time. Each may hold some tens of megabytes.
const FILES_AT_ONCE: usize = 16;

/// A file of its own, with what the log knows of it.
pub(super) struct StoredFile {
    pub path: String,
    size_bytes: u64,
    checksums: Checksums,
}

impl StoredFile {
    /// Its path, and that of its checksums if another engine has written it.
    fn paths(&self) -> impl Iterator<Item = String> {
        let is_foreign = self.checksums.tail_offset == self.size_bytes;
        [self.path.clone()].into_iter().chain(is_foreign.then(|| Checksums::tail_path(&self.path)))
    }

    /// Whether `store` has it, with the right bytes.
    pub fn is_sound_in(&self, store: &dyn Store) -> Result<bool> {
        match Location::File(self.path.clone()).verify(store, self.size_bytes, self.checksums) {
            Err(error) if error.is_unreadable() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Puts it into `target` in one step, and verifies it there.
    pub fn copy(&self, source: &dyn Store, target: &dyn Store) -> Result<()> {
        let location = Location::File(self.path.clone());
        location
            .copy(source, target, self.size_bytes, self.checksums)
            .map_err(|error| error.within(source.location()))?;
        location
            .verify(target, self.size_bytes, self.checksums)
            .map_err(|error| error.within(target.location()))
    }
}

/// The files that any retained version of the trunk or of a branch has, in the order of their paths.
pub(super) fn needed_files(lake: &Snapshot) -> Result<Vec<StoredFile>> {
    let mut files = BTreeMap::new();
    for side in lake.on_every_branch() {
        let of_table = |table: &&Arc<lakebed_txlog::Object>| {
            let (view, horizon) = (side.table(table.id)?, side.horizon(Some(table.id)));
            let (entries, runs) = (view.files_within(&horizon)?, view.runs_within(&horizon)?);
            let data = entries
                .iter()
                .map(|entry| (&entry.file.location, entry.file.size_bytes, entry.file.checksums));
            let all = data.chain(runs.iter().map(|run| (&run.location, run.size_bytes, run.checksums)));
            Ok(Vec::from_iter(all.filter_map(|(location, size_bytes, checksums)| {
                Some(StoredFile { path: location.own_path()?.to_owned(), size_bytes, checksums })
            })))
        };
        let found = for_each(&**lake.store(), &Vec::from_iter(side.own_tables()), of_table)?;
        files.extend(found.into_iter().flatten().map(|file| (file.path.clone(), file)));
    }
    Ok(files.into_values().collect())
}

/// The paths of those files.
pub(super) fn needed_paths(lake: &Snapshot) -> Result<BTreeSet<String>> {
    crate::vacuum::paths_within(lake, |side, table| side.horizon(Some(table)))
}

/// The folders of `store` that a copy puts files into.
pub(super) fn folders_in(store: &dyn Store) -> Result<Vec<String>> {
    let tables = crate::vacuum::table_folders(store, true)?;
    Ok(tables
        .iter()
        .flat_map(|(folder, _)| crate::vacuum::folders(folder))
        .chain(["metadata".to_owned()])
        .collect())
}

/// The paths of the data files and the key runs in `folders`.
pub(super) fn files_in(store: &dyn Store, folders: &[String]) -> Result<BTreeSet<String>> {
    let is_of_table =
        |path: &String| [".parquet", ".keys", ".sums"].iter().any(|extension| path.ends_with(extension));
    Ok(listed(store, folders)?.into_iter().filter(is_of_table).collect())
}

fn listed(store: &dyn Store, folders: &[String]) -> Result<BTreeSet<String>> {
    let list = |folder: &String| {
        Ok(Vec::from_iter(store.list(folder)?.iter().map(|name| format!("{folder}/{name}"))))
    };
    Ok(for_each(store, folders, list)?.into_iter().flatten().collect())
}

/// Copies files from a lake to a target, over any number of attempts.
pub(super) struct Copier<'a> {
    resources: &'a Resources,
    source: Arc<dyn Store>,
    target: &'a dyn Store,
    /// The paths of the files that it has verified in the target.
    sound: BTreeSet<String>,
    pub copied: Copied,
}

impl<'a> Copier<'a> {
    pub fn new(source: &Arc<dyn Store>, resources: &'a Resources, target: &'a Arc<dyn Store>) -> Self {
        let source = source.uncached().unwrap_or_else(|| source.clone());
        Self { resources, source, target: &**target, sound: BTreeSet::new(), copied: Copied::default() }
    }

    /// Makes sure that the target has all `files`. One that is `known` to be sound need only be there. If some are gone
    /// from the lake, it copies the others before it fails.
    pub fn copy_missing(&mut self, files: &[StoredFile], known: &BTreeSet<String>) -> Result<()> {
        let folder =
            |file: &StoredFile| file.path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
        let present = listed(self.target, &Vec::from_iter(BTreeSet::from_iter(files.iter().map(folder))))?;
        let is_present = |file: &StoredFile| file.paths().all(|path| present.contains(&path));
        let is_done = |file: &&StoredFile| {
            is_present(file) && (known.contains(&file.path) || self.sound.contains(&file.path))
        };
        let open = Vec::from_iter(files.iter().filter(|file| !is_done(file)));
        // Gives whether it has copied the file, or else the error for one that is gone.
        let settle = |file: &&StoredFile| {
            self.resources.cancellation.check()?;
            if is_present(file) && file.is_sound_in(self.target)? {
                return file.paths().try_for_each(|path| self.target.make_durable(&path)).map(|()| Ok(false));
            }
            match file.copy(&*self.source, self.target) {
                Err(error) if error.kind() == ErrorKind::Expired => Ok(Err(error)),
                outcome => outcome.map(|()| Ok(true)),
            }
        };
        let outcomes: Vec<_> = match [self.target, &*self.source].into_iter().find(|store| store.is_remote())
        {
            Some(bucket) => open
                .chunks(FILES_AT_ONCE)
                .map(|files| for_each(bucket, files, settle))
                .collect::<Result<Vec<_>>>()?
                .concat(),
            None => self.resources.pool.install(|| open.par_iter().map(settle).collect::<Result<_>>())?,
        };
        for (file, outcome) in open.iter().zip(&outcomes) {
            self.sound.extend(outcome.is_ok().then(|| file.path.clone()));
            self.copied.add(if matches!(outcome, Ok(true)) { [1, file.size_bytes] } else { [0, 0] });
        }
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
    }
}
