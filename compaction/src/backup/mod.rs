//! Backups, and the lakes and the files that are restored from them.
//!
//! A copy takes one version, copies the files that its retained history needs, and then publishes it by one put. So a
//! copy that is cut short leaves only files that nothing names, and the next one goes on from those.

mod copied;
mod files;
mod mend;
mod place;
mod restore;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use lakebed_format::store::{Store, delete_all};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineLake, SYSTEM_FOLDER};
use lakebed_table::{Lake, Version};
use lakebed_txlog::backup::{CopyKind, CopyTarget, parts_in};

pub use copied::Copied;
use files::{Copier, needed_files};
pub use mend::repair_from;
pub use restore::{restore, restore_into};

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
        place::check_no_volume_has(&self.lake, &*target)?;
        let target = place::claim(&**self.lake.store(), target, CopyKind::Backup)?;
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
        if let Some((count, unused)) = self.keep.zip(unused) {
            match give_up_old(&target, count, copied.version, unused) {
                // Nothing tells which files a damaged backup needs. They go once it has been given up too.
                Err(error) if error.is_unreadable() => {
                    tracing::warn!("no files were deleted, as an earlier backup is damaged: {error}");
                }
                deleted => copied.files_deleted = deleted?,
            }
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
        let (mut copier, mut failed_after) =
            (Copier::new(self.lake.store(), self.lake.resources(), target.store()), None);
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

/// Gives up all but the newest `count` backups, and deletes those of the `unused` files that none of these needs.
/// Those were listed before `own_version` was read.
fn give_up_old(
    target: &CopyTarget,
    count: NonZeroUsize,
    own_version: Version,
    mut unused: BTreeSet<String>,
) -> Result<u64> {
    let (kept, parts) = target.keep_newest(count.get())?;
    // A racing backup may have given these up for later ones. Only a root from that version on tells what those need.
    if kept.first().is_none_or(|newest| newest.version() < own_version) {
        return Ok(0);
    }
    let needed = kept.iter().map(files::needed_paths).collect::<Result<Vec<_>>>()?;
    unused.retain(|path| !parts.contains(path) && needed.iter().all(|paths| !paths.contains(path)));
    let deleted = unused.len() as u64;
    delete_all(&**target.store(), &Vec::from_iter(unused)).map(|()| deleted)
}
