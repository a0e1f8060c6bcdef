//! Finds the damaged ones among the log's own files, and replaces those that can be.

use lakebed_format::store::Store;
use lakebed_format::{Error, ErrorKind, Result};

use crate::frame::{self, Content};
use crate::log::{RECORDS, read_record, record_path};
use crate::sweep::{FLOORS, floor_path, numbered};
use crate::{Log, Proposal, Snapshot, checkpoint};

/// Paths, and what is wrong there.
type Damage = Vec<(String, Error)>;

fn verify_part(store: &dyn Store, path: &str) -> Result<()> {
    let content = match path.rsplit('.').next() {
        Some("pack") => Content::Pack,
        Some("manifest") => Content::Manifest,
        _ => Content::Segment,
    };
    frame::read_named(store, path, content, |_, _| Ok(()))
}

/// Those of `files` that `read` finds damaged. One that is gone by then is none of them.
fn damaged<F, T>(
    files: Vec<F>,
    path: impl Fn(&F) -> String,
    read: impl Fn(&F) -> Result<T>,
) -> Result<Damage> {
    let verify = |file: &F| match read(file).err()? {
        error if error.kind() == ErrorKind::Corrupt => Some(Ok((path(file), error))),
        error => (error.kind() != ErrorKind::Expired).then_some(Err(error)),
    };
    files.iter().filter_map(verify).collect()
}

impl Snapshot {
    /// Fails unless each part of the checkpoint that it is built on is there and sound.
    pub(crate) fn verify_parts(&self) -> Result<()> {
        self.parts()?.iter().try_for_each(|path| verify_part(&*self.store, path))?;
        self.retired.read(&*self.store, |_| true).map(drop)?;
        self.timeline.read(&*self.store, |_| true).map(drop)
    }
}

impl Log {
    /// What is wrong with the records, the floors and the checkpoints, whether or not `lake` needs them.
    pub fn problems(&self, lake: &Snapshot) -> Result<Vec<Error>> {
        let store = &**self.store();
        let records = numbered(store, RECORDS, ".commit")?;
        let mut problems: Vec<_> = self.check_reaches(records.first().copied()).err().into_iter().collect();
        let records =
            damaged(records, |version| record_path(*version), |version| read_record(store, *version))?;
        let unneeded = |(_, error)| {
            Error::corrupt(format!("{error}; a checkpoint stands in for it, and VACUUM removes it"))
        };
        problems.extend(records.into_iter().map(unneeded).chain(lake.verify_parts().err()));
        let others = [self.damaged_floors()?, self.damaged_roots()?, self.damaged_parts()?];
        problems.extend(others.into_iter().flatten().map(|(_, error)| error));
        Ok(problems)
    }

    fn damaged_floors(&self) -> Result<Damage> {
        let (store, path) = (&**self.store(), |version: &_| floor_path(*version));
        let read = |version: &_| frame::read(store, &path(version), Content::Floor, |_, _| Ok(()));
        damaged(numbered(store, FLOORS, ".floor")?, path, read)
    }

    fn damaged_roots(&self) -> Result<Damage> {
        let path = |version: &_| checkpoint::root_path(*version);
        damaged(checkpoint::list(&**self.store())?, path, |version| checkpoint::read(self.store(), *version))
    }

    fn damaged_parts(&self) -> Result<Damage> {
        let store = &**self.store();
        let read = |(_, path): &(_, String)| match store.read(path)? {
            Some(bytes) if !frame::is_unfinished(&bytes) => verify_part(store, path),
            _ => Ok(()),
        };
        damaged(self.list_parts()?, |(_, path)| path.clone(), read)
    }

    /// Writes a sound checkpoint if the newest is not, and removes the damaged files that nothing
    /// needs then. Returns whether there was anything to do.
    pub fn repair(&self) -> Result<bool> {
        let store = &**self.store();
        let (floors, roots, parts) = (self.damaged_floors()?, self.damaged_roots()?, self.damaged_parts()?);
        // The lake has opened without these.
        roots.iter().try_for_each(|(path, _)| store.delete(path))?;
        floors
            .iter()
            .try_for_each(|(path, _)| store.replace(path, &frame::encode(Content::Floor, &[], &[])?))?;
        let mut lake = self.latest()?;
        let is_damaged = lake.verify_parts().is_err();
        if is_damaged || !roots.is_empty() {
            // A version has one root, so the new one needs a version of its own.
            let proposal =
                Proposal { is_forced: true, ..Proposal::new(lake.version(), "REPAIR", Vec::new()) };
            self.commit(proposal)?;
            self.checkpoint_if_due(&self.latest()?)?;
            lake = self.latest()?;
            if lake.due_root.is_none() {
                lake = self.remember(checkpoint::write_checked(&lake, true)?.into());
            }
        }
        if lake.verify_parts().is_ok() {
            parts.iter().try_for_each(|(path, _)| store.delete(path))?;
        }
        Ok(is_damaged || floors.len() + roots.len() + parts.len() > 0)
    }
}
