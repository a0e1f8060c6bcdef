//! Finds the damaged ones among the log's own files, and replaces those that can be.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use lakebed_format::store::{Store, delete_all, for_each};
use lakebed_format::{Error, ErrorKind, Result};

use crate::frame::{self, Content};
use crate::layout::{self, FLOORS, RECORDS, floor_path, missing, numbered, record_path};
use crate::record::read_record;
use crate::snapshot::checkpoint;
use crate::snapshot::spare::stored_at;
use crate::{Action, Log, Proposal, Snapshot, Vacuum};

/// Paths, and what is wrong there.
type Damage = Vec<(String, Error)>;

/// The whole file of a part of a checkpoint, if that is sound.
pub(crate) fn read_part(store: &dyn Store, path: &str) -> Result<Bytes> {
    let content = match path.rsplit('.').next() {
        Some("pack") => Content::Pack,
        Some("manifest") => Content::Manifest,
        _ => Content::Segment,
    };
    let bytes = store.read(path)?.ok_or_else(|| Error::gone(format_args!("{}/{path}", store.location())))?;
    frame::decode_anchored(store, path, content, bytes.clone(), |_, _, _| Ok(bytes))
}

pub(crate) fn verify_part(store: &dyn Store, path: &str) -> Result<()> {
    read_part(store, path).map(drop)
}

/// Those of `files` that `read` finds damaged. One that is gone by then is none of them.
fn damaged<F: Sync, T>(
    store: &dyn Store,
    files: Vec<F>,
    path: impl Fn(&F) -> String + Sync,
    read: impl Fn(&F) -> Result<T> + Sync,
) -> Result<Damage> {
    let verify = |file: &F| match read(file).err()? {
        error if error.kind() == ErrorKind::Corrupt => Some(Ok((path(file), error))),
        error => (error.kind() != ErrorKind::Expired).then_some(Err(error)),
    };
    Ok(for_each(store, &files, |file| verify(file).transpose())?.into_iter().flatten().collect())
}

impl Snapshot {
    /// Fails unless each part of the checkpoint that it is built on is there and sound.
    pub(crate) fn verify_parts(&self) -> Result<()> {
        // A sound copy in a cache says nothing of the store's.
        let store = self.store.uncached().unwrap_or_else(|| self.store.clone());
        for_each(&*store, &Vec::from_iter(self.parts()?), |path| verify_part(&*store, path))?;
        self.retired.gather(&*self.store, |_| None::<()>)?;
        for branch in self.branches.values() {
            branch.retired.gather(&*self.store, |_| None::<()>)?;
        }
        self.timeline.gather(&*self.store, |_| None::<()>).map(drop)
    }
}

impl Log {
    /// What is wrong with the records, the floors and the checkpoints, whether or not `lake` needs them.
    pub fn problems(&self, lake: &Snapshot) -> Result<Vec<Error>> {
        let store = &**self.store();
        let records = numbered(store, RECORDS, ".commit")?;
        let mut problems: Vec<_> = self.check_reaches(records.first().copied()).err().into_iter().collect();
        problems.extend(lake.verify_parts().err());
        problems.extend(self.damaged_files()?.into_iter().map(|(_, error)| error));
        problems.extend(self.verify_spare(lake).err());
        Ok(problems)
    }

    /// Fails unless the log could stand in for the checkpoint of `lake`.
    fn verify_spare(&self, lake: &Snapshot) -> Result<()> {
        let (store, start) = (self.store(), lake.spare.start);
        let walk = || {
            let first = stored_at(store, start)?;
            first.verify_parts()?;
            let (mut id, mut version) = (first.id, start);
            while version < lake.base {
                let next = version.next();
                let record = read_record(&**store, next)?.ok_or_else(|| missing(&**store, next))?;
                if record.follows != id {
                    return Err(Error::corrupt(format!(
                        "{} follows another record than the one before",
                        record_path(next)
                    )));
                }
                record.transactions.iter().for_each(|last| (id, version) = (last.id, last.version));
            }
            Ok(())
        };
        // A VACUUM may have moved the start.
        walk().or_else(|error: Error| if self.latest()?.spare.start == start { Err(error) } else { Ok(()) })
    }

    fn damaged_files(&self) -> Result<Damage> {
        let (store, path) = (&**self.store(), |version: &_| record_path(*version));
        let records = damaged(store, numbered(store, RECORDS, ".commit")?, path, |version| {
            read_record(store, *version)
        })?;
        Ok([records, self.damaged_floors()?, self.damaged_roots()?, self.damaged_parts()?].concat())
    }

    fn damaged_floors(&self) -> Result<Damage> {
        let (store, path) = (&**self.store(), |version: &_| floor_path(*version));
        let read = |version: &_| frame::read(store, &path(version), Content::Floor, |_, _| Ok(()));
        damaged(store, numbered(store, FLOORS, ".floor")?, path, read)
    }

    fn damaged_roots(&self) -> Result<Damage> {
        let path = |version: &_| layout::root_path(*version);
        damaged(&**self.store(), layout::list(&**self.store())?, path, |version| {
            checkpoint::read(self.store(), *version)
        })
    }

    fn damaged_parts(&self) -> Result<Damage> {
        let store = &**self.store();
        let read = |(_, path): &(_, String)| match store.read(path)? {
            Some(bytes) if !frame::is_unfinished(&bytes) => verify_part(store, path),
            _ => Ok(()),
        };
        damaged(store, self.list_parts()?, |(_, path)| path.clone(), read)
    }

    /// If anything is wrong, commits a VACUUM that gives up no version. Its checkpoint is sound, and
    /// makes the damaged files unnecessary. Returns whether it did; it does nothing if that cannot be.
    pub fn repair(&self, grace_micros: i64) -> Result<bool> {
        let (store, lake) = (&**self.store(), self.latest()?);
        if lake.is_backup() || self.problems(&lake)?.is_empty() {
            return Ok(false);
        }
        match lake.read(Snapshot::verify_parts) {
            Err(error) if error.is_unreadable() => return Ok(false),
            outcome => outcome?,
        }
        // The lake has opened without these, and one may be in the way of the root that is due.
        self.damaged_roots()?.iter().try_for_each(|(path, _)| store.delete(path))?;
        let (damaged, horizon) = (self.damaged_files()?, lake.horizon(None));
        let vacuum = Vacuum {
            lake: horizon,
            tables: BTreeMap::new(),
            purged: BTreeSet::new(),
            grace_micros,
            branches: BTreeMap::new(),
        };
        let version = self
            .commit(Proposal::new(lake.version(), "REPAIR", vec![Action::Vacuum(vacuum)]))?
            .snapshot
            .version();
        if let Some(root) = self.raise_floor(version)? {
            root.verify_parts()?;
            let paths =
                self.records_up_to(version)?.into_iter().chain(damaged.into_iter().map(|(path, _)| path));
            delete_all(store, &Vec::from_iter(paths))?;
        }
        Ok(true)
    }
}
