//! Makes a new lake from a backup. It needs only the backup that it restores, so damage to a later one does not stop it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use lakebed_format::store::Store;
use lakebed_format::{Error, ErrorKind, Resources, Result};
use lakebed_table::engine::{EngineLakeOptions, SYSTEM_FOLDER};
use lakebed_table::{LakeOptions, Version};
use lakebed_txlog::backup::{CopyKind, backed_up_at, backups_in};

use super::files::{Copier, folders_in};
use super::{Copied, copy, place};

/// Makes a new lake in the folder or at the URL `target` from `backup`, as it was at `version` or else at its newest.
/// The new lake's first own version is the next one. After an interruption, the same call goes on from there.
///
/// `options` has the threads, and the storage options of both places.
pub fn restore(
    options: &LakeOptions,
    backup: impl AsRef<Path>,
    target: impl AsRef<Path>,
    version: Option<Version>,
) -> Result<Copied> {
    let (backup, target) = (options.store_at(backup.as_ref())?, options.store_at(target.as_ref())?);
    restore_into(&options.resources()?, &backup, target, version)
}

#[doc(hidden)]
pub fn restore_into(
    resources: &Resources,
    backup: &Arc<dyn Store>,
    target: Arc<dyn Store>,
    version: Option<Version>,
) -> Result<Copied> {
    let _span = tracing::info_span!("restore").entered();
    let lake = backed_up_at(backup, version)?;
    let target = place::claim(&**backup, target, CopyKind::Restored)?;
    let (store, mut copier) = (&**target.store(), Copier::new(backup, resources, target.store()));
    let _turn = store.try_lock("restore").ok_or_else(|| {
        Error::new(ErrorKind::Conflict, format!("another restore to {} is under way", store.location()))
    })?;
    folders_in(store)?.iter().try_for_each(|folder| store.delete_drafts(folder))?;
    // The audit comes first, as nothing is copied once the lake opens.
    if let Some((system, nested)) = backup.nested(SYSTEM_FOLDER)?.zip(store.nested(SYSTEM_FOLDER)?) {
        let audit = restore_audit(resources, &system, &nested)?;
        copier.copied.add([audit.files, audit.bytes]);
    }
    copy(&mut copier, &target, &lake, &BTreeSet::new()).map_err(Error::into_damage)?;
    Ok(Copied { version: lake.version(), ..copier.copied })
}

/// Restores the newest backup of the audit that is whole.
fn restore_audit(resources: &Resources, backup: &Arc<dyn Store>, target: &Arc<dyn Store>) -> Result<Copied> {
    let mut outcome = restore_into(resources, backup, target.clone(), None);
    for version in backups_in(&**backup)?.into_iter().skip(1) {
        let Some(error) = outcome.as_ref().err().filter(|error| error.is_unreadable()) else { break };
        tracing::warn!("the audit is restored from an earlier backup of it: {error}");
        outcome = restore_into(resources, backup, target.clone(), Some(version));
    }
    match outcome {
        // The backup has no audit, or an earlier attempt has restored it.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => {
            Ok(Copied::default())
        }
        Err(error) if error.is_unreadable() => Err(Error::corrupt(format!(
            "the audit is damaged: {error}; to do without it, remove the folder {SYSTEM_FOLDER} from the backup and from the target"
        ))),
        outcome => outcome,
    }
}
