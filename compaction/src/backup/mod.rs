//! Backups, and the lakes and the files that are restored from them.
//!
//! A copy takes one version, copies the files that its retained history needs, and then publishes it by one put. So a
//! copy that is cut short leaves only files that nothing names, and the next one goes on from those.

mod copied;
mod files;
mod mend;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use lakebed_format::store::{Store, delete_all, path_within, real_path};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineLake, SYSTEM_FOLDER};
use lakebed_table::{Lake, Version};
use lakebed_txlog::backup::{CopyKind, CopyTarget, parts_in};

pub use copied::Copied;
use files::{Copier, needed_files};
pub use mend::repair_from;

/// A backup goes on with a newer version so often if a VACUUM takes a file of its own. What it has copied stays.
const MAX_ATTEMPTS: usize = 40;

/// Copies the newest version of a lake with its retained history, while its writers and VACUUM go on.
///
/// The target opens as a lake that can only be read. A later backup to it copies only what is new, and leaves the
/// earlier ones as they are.
#[derive(Clone, Debug)]
#[must_use]
pub struct Backup {
    lake: Lake,
    keep: Option<NonZeroUsize>,
}

impl Backup {
    /// A backup of all of `lake`, with its branches and its audit.
    pub fn new(lake: &Lake) -> Self {
        Self { lake: lake.on_trunk(), keep: None }
    }

    /// Afterwards gives up all but the newest `count` backups in the target. The default is to keep all.
    pub fn keep(self, count: NonZeroUsize) -> Self {
        Self { keep: Some(count), ..self }
    }

    /// Makes the backup in the folder or at the URL `target`, which is new, empty, or holds backups of the same lake.
    pub fn run(&self, target: impl AsRef<Path>) -> Result<Copied> {
        self.run_into(self.lake.store_at(target.as_ref())?)
    }

    #[doc(hidden)]
    pub fn run_into(&self, target: Arc<dyn Store>) -> Result<Copied> {
        let _span = tracing::info_span!("backup").entered();
        let target = claim(&self.lake, target, CopyKind::Backup)?;
        let store = &**target.store();
        let _turn = store.try_lock("backup").ok_or_else(|| {
            Error::new(ErrorKind::Conflict, format!("another backup to {} is under way", store.location()))
        })?;
        let folders = files::folders_in(store)?;
        folders.iter().try_for_each(|folder| store.delete_drafts(folder))?;
        // A later version cannot need what was there before this one was read, unless this one needs it too. Parts are
        // the exception, for as long as the lake has them.
        let unused = self.keep.map(|_| {
            let (files, parts) = (files::files_in(store, &folders)?, parts_in(store)?);
            Ok::<_, Error>(&files | &(&parts - &parts_in(&**self.lake.store())?))
        });
        let unused = unused.transpose()?;
        let mut copied = self.copy_newest(&target)?;
        if let Some((count, mut unused)) = self.keep.zip(unused) {
            let (kept, parts) = target.keep_newest(count.get())?;
            let needed = kept.iter().map(files::needed_paths).collect::<Result<Vec<_>>>()?;
            unused.retain(|path| !parts.contains(path) && needed.iter().all(|paths| !paths.contains(path)));
            copied.files_deleted = unused.len() as u64;
            delete_all(store, &Vec::from_iter(unused))?;
        }
        if let Some((system, nested)) = self.lake.system_lake(false)?.zip(store.nested(SYSTEM_FOLDER)?) {
            let audit = Self { lake: system, keep: self.keep }
                .run_into(nested)
                .map_err(|error| error.within("the lake of the audit"))?;
            copied.add([audit.files, audit.bytes]);
            copied.files_deleted += audit.files_deleted;
        }
        Ok(copied)
    }

    fn copy_newest(&self, target: &CopyTarget) -> Result<Copied> {
        let (mut copier, mut failed_after) = (Copier::new(&self.lake, target.store()), None);
        for _ in 0..MAX_ATTEMPTS {
            let lake = self.lake.log().latest()?;
            let mut attempt = || {
                // The files of the backup before were verified when it was made.
                let previous = target.previous(&lake)?;
                let known = previous
                    .map(|previous| Ok::<_, Error>(&files::needed_paths(&previous)? | &previous.parts()?));
                let known = known.and_then(Result::ok).unwrap_or_default();
                copy(&mut copier, target, &lake, &known)
            };
            match attempt() {
                // Another backup may have come first with a later version.
                Err(error)
                    if error.kind() == ErrorKind::Conflict
                        && self.lake.log().latest()?.version() > lake.version() => {}
                // Without a new VACUUM, nothing explains a missing file.
                Err(error) if error.kind() == ErrorKind::Expired => {
                    if failed_after.replace(lake.last_vacuum()) == Some(lake.last_vacuum())
                        && self.lake.log().latest()?.last_vacuum() == lake.last_vacuum()
                    {
                        return Err(error.into_damage());
                    }
                }
                outcome => return outcome.map(|version| Copied { version, ..copier.copied }),
            }
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!(
                "the lake has changed under {MAX_ATTEMPTS} attempts; give its tables a longer vacuum.grace, or name a new folder"
            ),
        ))
    }
}

/// Copies and publishes `lake`. The files that are `known` to be sound need only be there.
fn copy(
    copier: &mut Copier<'_>,
    target: &CopyTarget,
    lake: &lakebed_txlog::Snapshot,
    known: &BTreeSet<String>,
) -> Result<Version> {
    let (lake, parts) = target.copy_parts(lake, known)?;
    copier.copied.add(parts);
    copier.copy_missing(&needed_files(&lake)?, known)?;
    target.publish(&lake)
}

fn claim(lake: &Lake, target: Arc<dyn Store>, kind: CopyKind) -> Result<CopyTarget> {
    let [own, other] = [lake.store().url(), target.url()]
        .map(|url| real_path(&url).map_or(url, |path| path.to_string_lossy().into_owned()));
    if path_within(&own, &other).or(path_within(&other, &own)).is_some() {
        return Err(Error::invalid(format!(
            "{} and {} are within each other; name a folder elsewhere",
            lake.store().location(),
            target.location()
        )));
    }
    // A copy in a cache says nothing of what the store has.
    CopyTarget::claim(&**lake.store(), target.uncached().unwrap_or(target), kind)
}

/// Makes a new lake in the folder or at the URL `target` from `backup`, as it was at `version` or else at its newest.
/// The new lake's first own version is the next one. After an interruption, the same call goes on from there.
pub fn restore(backup: &Lake, target: impl AsRef<Path>, version: Option<Version>) -> Result<Copied> {
    restore_into(backup, backup.store_at(target.as_ref())?, version)
}

#[doc(hidden)]
pub fn restore_into(backup: &Lake, target: Arc<dyn Store>, version: Option<Version>) -> Result<Copied> {
    let _span = tracing::info_span!("restore").entered();
    let newest = backup.log().latest()?;
    if !newest.is_backup() {
        return Err(Error::invalid(format!(
            "{} is a lake, and no backup; `lakebed backup` makes one",
            backup.store().location()
        )));
    }
    let lake = match version.filter(|version| *version != newest.version()) {
        Some(version) => newest.backed_up_at(version)?,
        None => (*newest).clone(),
    };
    let target = claim(backup, target, CopyKind::Restored)?;
    let (store, mut copier) = (&**target.store(), Copier::new(backup, target.store()));
    let _turn = store.try_lock("restore").ok_or_else(|| {
        Error::new(ErrorKind::Conflict, format!("another restore to {} is under way", store.location()))
    })?;
    files::folders_in(store)?.iter().try_for_each(|folder| store.delete_drafts(folder))?;
    // The audit comes first, as nothing is copied once the lake opens.
    if let Some((system, nested)) = backup.system_lake(false)?.zip(store.nested(SYSTEM_FOLDER)?) {
        match restore_into(&system, nested, None) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            audit => audit.map(|audit| copier.copied.add([audit.files, audit.bytes]))?,
        }
    }
    copy(&mut copier, &target, &lake, &BTreeSet::new()).map_err(Error::into_damage)?;
    Ok(Copied { version: lake.version(), ..copier.copied })
}
