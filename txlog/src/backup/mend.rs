//! Takes the log's files that a lake has lost, or that are damaged, from a backup.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::store::Store;
use lakebed_format::{Error, ErrorKind, Result};

use super::{CopyKind, CopyTarget, RESTORED, backups_in, first_record, is_of_backup, parts_in, put_whole};
use crate::layout::{self, MARKER, root_path};
use crate::record::{BACKUP, Record, read_record};
use crate::snapshot::checkpoint;
use crate::verify::{read_part, verify_part};
use crate::{Action, Log, Snapshot, Version};

/// Gives the lake in `store` the marker and the checkpoints that it has lost or that are damaged, as far as `backup` has
/// them. Returns their paths. It fails if the backup is of another lake.
pub fn take_log_files(store: &Arc<dyn Store>, backup: &Arc<dyn Store>) -> Result<Vec<String>> {
    let offered = first_record(&**backup)?.ok_or_else(|| layout::missing(&**backup, Version(0)))?;
    let own = match first_record(&**store) {
        Err(error) if error.is_unreadable() => None,
        own => own?,
    };
    let is_same_lake = match &own {
        Some(own) => own.transactions[0].id == offered.transactions[0].id,
        None => store.read(RESTORED)? == backup.read(RESTORED)? && descends_from(store, &offered)?,
    };
    if !is_same_lake {
        let (backup, lake) = (backup.location(), store.location());
        return Err(Error::invalid(format!(
            "{backup} is no backup of the lake at {lake}, so nothing was taken from it"
        )));
    }
    let (first, mut taken) = match own {
        Some(own) => (own, Vec::new()),
        None => (take_marker(store, offered)?, vec![MARKER.to_owned()]),
    };
    taken.extend(take_parts(store, &**backup)?);
    if Log::open(store.clone()).is_err_and(|error| error.is_unreadable()) {
        taken.extend(take_root(store, first, backup)?);
    }
    Ok(taken)
}

/// The newest root of `store` that can be read.
fn newest_root(store: &Arc<dyn Store>) -> Result<Option<Snapshot>> {
    let read = |version| match checkpoint::read(store, version) {
        Err(error) if error.is_unreadable() => None,
        root => root.transpose(),
    };
    backups_in(&**store)?.into_iter().find_map(read).transpose()
}

/// Whether the lake in `store` has begun with the record `first`.
fn descends_from(store: &Arc<dyn Store>, first: &Record) -> Result<bool> {
    let transaction = &first.transactions[0];
    Ok(match (newest_root(store)?, transaction.actions.first()) {
        (Some(root), Some(Action::Create(catalog))) => root.object(catalog.id).is_some(),
        _ => read_record(&**store, Version(1))?.is_some_and(|next| next.follows == transaction.id),
    })
}

/// Makes the marker of `store` from that of another copy of the same lake.
fn take_marker(store: &Arc<dyn Store>, mut first: Record) -> Result<Record> {
    let features = &mut first.transactions[0].features.writer;
    features.remove(BACKUP);
    features.extend(newest_root(store)?.is_some_and(|root| root.is_backup()).then(|| BACKUP.to_owned()));
    put_whole(&**store, MARKER, &first.encode()?).map(|()| first)
}

fn take_parts(store: &Arc<dyn Store>, backup: &dyn Store) -> Result<Vec<String>> {
    let (own, offered, mut taken) = (parts_in(&**store)?, parts_in(backup)?, Vec::new());
    let mut take = |path: &String| match read_part(backup, path) {
        Err(error) if error.is_unreadable() => Ok(()),
        bytes => put_whole(&**store, path, &bytes?).map(|()| taken.push(path.clone())),
    };
    let is_damaged =
        |path: &&String| verify_part(&**store, path).is_err_and(|error| error.kind() == ErrorKind::Corrupt);
    own.intersection(&offered).filter(is_damaged).try_for_each(&mut take)?;
    // A VACUUM may have taken the parts of a root below the floor, while a backup keeps those of all its roots.
    let floor = layout::floor(&**store)?;
    for root in layout::list(&**store)? {
        let mut missing = Vec::from_iter(offered.difference(&own));
        // Which parts are needed shows only as those that name them are read.
        while let Ok(Some(lake)) = checkpoint::read(store, root)
            && (root >= floor || lake.is_backup())
            && let Err(error) = lake.verify_parts()
            && let Some(position) = missing.iter().position(|path| error.to_string().contains(*path))
        {
            take(missing.swap_remove(position))?;
        }
    }
    Ok(taken)
}

/// Gives a lake that does not open the newest root of `backup`, if the lake's records can go on from there.
fn take_root(store: &Arc<dyn Store>, first: Record, backup: &Arc<dyn Store>) -> Result<Option<String>> {
    let floor = layout::floor(&**store)?;
    let root = newest_root(backup)?.filter(|root| root.version() >= floor && !is_of_backup(&first));
    let Some(root) = root else { return Ok(None) };
    let (version, path) = (root.version(), root_path(root.version()));
    let next = read_record(&**store, version.next());
    if checkpoint::read(store, version).is_ok_and(|own| own.is_some())
        || next.is_ok_and(|next| next.is_some_and(|next| next.follows != root.id))
    {
        return Ok(None);
    }
    let target = CopyTarget { store: store.clone(), kind: CopyKind::Restored, first, restored: None };
    let (root, _) = target.copy_parts(&root, &BTreeSet::new())?;
    let mut copy = Snapshot { store: store.clone(), due_root: None, spare: Arc::default(), ..root };
    copy.features.writer.remove(BACKUP);
    store.delete(&path)?;
    checkpoint::put_root(&copy).map(|_| Some(path))
}
