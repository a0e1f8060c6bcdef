//! The log's side of backups. A backup is a lake without records: each version that was backed up is one root, and the
//! writer feature `backup` keeps everybody from committing to it.

mod mend;
mod rewind;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::store::{Store, delete_all, for_each};
use lakebed_format::{Error, ErrorKind, Id, Result};

use crate::frame::{self, Content};
use crate::layout::{self, CLAIM, FLOORS, MARKER, PARTS, floor_path, numbered, record_path, root_path};
use crate::record::{BACKUP, Record, Transaction, read_record};
use crate::snapshot::checkpoint;
use crate::verify::{read_part, verify_part};
use crate::{Action, Log, Snapshot, Vacuum, Version};
pub use mend::take_log_files;

/// Has the id of a restored lake, in it and in its backups. Without its marker, nothing else tells it from its original.
const RESTORED: &str = "lakebed.restored";

/// What a copy of a lake is to become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyKind {
    /// A backup of it, or one more.
    Backup,
    /// A new lake, from a backup.
    Restored,
}

/// The folder into which a lake is copied. Nothing opens there until [`publish`](Self::publish) has ended.
pub struct CopyTarget {
    store: Arc<dyn Store>,
    kind: CopyKind,
    /// The record of version 0 of the lake that is copied.
    first: Record,
    /// Its file [`RESTORED`], if it has one.
    restored: Option<bytes::Bytes>,
}

fn first_record(store: &dyn Store) -> Result<Option<Record>> {
    read_record(store, Version(0))
}

fn is_of_backup(first: &Record) -> bool {
    first.transactions[0].features.writer.contains(BACKUP)
}

fn put_whole(store: &dyn Store, path: &str, bytes: &[u8]) -> Result<()> {
    let mut upload = store.create_whole(path)?;
    upload.write(bytes)?;
    upload.finish()
}

impl CopyTarget {
    /// Makes sure that `store` is empty, holds an unfinished copy of the same kind of `source`, or holds backups of it.
    pub fn claim(source: &dyn Store, store: Arc<dyn Store>, kind: CopyKind) -> Result<Self> {
        let first = first_record(source)?.ok_or_else(|| layout::missing(source, Version(0)))?;
        let (id, place) = (first.transactions[0].id, store.location());
        let refuse = |why: &str| {
            Err(Error::new(ErrorKind::AlreadyExists, format!("{place} {why}; name a new or empty folder")))
        };
        let claim = format!("{} of {id}\n", if kind == CopyKind::Backup { "backup" } else { "restore" });
        // A racing copy puts its claim before anything else, and deletes it only after it has put the marker.
        let stranger =
            store.list("")?.into_iter().find(|name| !name.ends_with(".draft") && name != "lost+found");
        let claimed = store.read(CLAIM)?;
        match (first_record(&*store)?, claimed) {
            (Some(own), _) if kind == CopyKind::Restored || !is_of_backup(&own) => {
                return refuse("is a lake or a backup already");
            }
            (Some(own), _) if own.transactions[0].id != id => {
                return refuse("holds the backups of another lake");
            }
            (Some(_), _) => {}
            (None, Some(claimed)) if claimed == claim => {}
            (None, Some(_)) => return refuse("holds an unfinished copy of something else"),
            (None, None) if let Some(name) = stranger => {
                return refuse(&format!("is not empty (it holds {name})"));
            }
            (None, None) => {
                let _ = store.put_if_absent(CLAIM, claim.as_bytes())?;
                if store.read(CLAIM)?.is_some_and(|claimed| claimed != claim) {
                    return refuse("has just been taken by another copy");
                }
            }
        }
        Ok(Self { store, kind, first, restored: source.read(RESTORED)? })
    }

    /// Whether no copy has been published there yet.
    pub fn is_unfinished(&self) -> Result<bool> {
        self.store.exists(MARKER).map(|exists| !exists)
    }

    /// Where it is.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The newest backup there that can be read, if any. It fails unless `lake` is that state or a later one.
    pub fn previous(&self, lake: &Snapshot) -> Result<Option<Snapshot>> {
        let newest = backups_in(&*self.store)?.into_iter().next().filter(|_| self.kind == CopyKind::Backup);
        let previous = match newest.map(|version| checkpoint::read(&self.store, version)).transpose() {
            Err(error) if error.is_unreadable() => None,
            previous => previous?.flatten(),
        };
        let Some(previous) = previous else { return Ok(None) };
        let then = lake.last_moment(|moment| moment.version <= previous.version())?;
        let is_forked =
            then.is_some_and(|then| then.version == previous.version() && then.id != previous.id.tail());
        if is_forked || previous.version() > lake.version() {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!(
                    "{} has a backup of version {}, which the lake at version {} does not continue; name a new or empty folder",
                    self.store.location(),
                    previous.version(),
                    lake.version()
                ),
            ));
        }
        Ok(Some(previous))
    }

    /// Copies the parts of the checkpoint of `lake`, but for those that are `sound` there.
    /// Returns the lake as it is built on them, and the numbers of files and of bytes that were copied.
    pub fn copy_parts(&self, lake: &Snapshot, sound: &BTreeSet<String>) -> Result<(Snapshot, [u64; 2])> {
        let (source, target) = (lake.store.uncached().unwrap_or_else(|| lake.store.clone()), &*self.store);
        let present =
            BTreeSet::from_iter(target.list(PARTS)?.into_iter().map(|name| format!("{PARTS}/{name}")));
        let copy = |path: &&String| {
            if present.contains(*path) && (sound.contains(*path) || verify_part(target, path).is_ok()) {
                return Ok(None);
            }
            let bytes = read_part(&*source, path)?;
            put_whole(target, path, &bytes)?;
            verify_part(target, path).map(|()| Some(bytes.len() as u64))
        };
        lake.read(|lake| {
            let parts = lake.parts()?;
            let copied =
                for_each(if target.is_remote() { target } else { &*source }, &Vec::from_iter(&parts), copy)?;
            let lengths = Vec::from_iter(copied.into_iter().flatten());
            Ok((lake.clone(), [lengths.len() as u64, lengths.iter().sum()]))
        })
    }

    /// Makes `lake`, whose files and parts are all there, the newest backup or the restored lake. Returns the version
    /// that the folder then has.
    pub fn publish(&self, lake: &Snapshot) -> Result<Version> {
        let store = &*self.store;
        let mut copy =
            Snapshot { store: self.store.clone(), due_root: None, spare: Arc::default(), ..lake.clone() };
        let mut first = self.first.transactions[0].clone();
        match self.kind {
            CopyKind::Backup => [&mut copy.features, &mut first.features]
                .into_iter()
                .for_each(|features| _ = features.writer.insert(BACKUP.to_owned())),
            CopyKind::Restored => {
                [&mut copy.features, &mut first.features]
                    .into_iter()
                    .for_each(|features| _ = features.writer.remove(BACKUP));
                // It is another lake from here on, whose backups must not mix with those of the original.
                first.id = store.environment().new_id();
                self.start_history(&mut copy)?;
            }
        }
        let version = copy.version();
        if version > Version(0) && self.put_root(&copy)? {
            let _ = store.put_if_absent(&floor_path(version), &frame::encode(Content::Floor, &[], &[])?)?;
            // The one before stays, for a reader that is listing the folder just now.
            let old = numbered(store, FLOORS, ".floor")?.into_iter().skip(2);
            delete_all(store, &Vec::from_iter(old.map(floor_path)))?;
        }
        if self.is_unfinished()? {
            let restored = match self.kind {
                CopyKind::Backup => self.restored.clone(),
                CopyKind::Restored => Some(format!("{}\n", first.id).into()),
            };
            restored.map(|text| put_whole(store, RESTORED, &text)).transpose()?;
            let _ = store.put_if_absent(MARKER, &Record::new(Id::default(), vec![first]).encode()?)?;
        }
        store.delete(CLAIM)?;
        Ok(backups_in(store)?.first().copied().unwrap_or_default())
    }

    /// Commits a VACUUM that gives up nothing to `lake`. Its root is one that later checkpoints can be rebuilt from.
    fn start_history(&self, lake: &mut Snapshot) -> Result<()> {
        let store = &*self.store;
        if store.exists(MARKER)? {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} has become a lake meanwhile", store.location()),
            ));
        }
        // An earlier attempt may have been at another version.
        let stale = layout::list(store)?.into_iter().map(root_path);
        let stale = stale.chain(numbered(store, FLOORS, ".floor")?.into_iter().map(floor_path));
        let stale = stale.chain(numbered(store, layout::RECORDS, ".commit")?.into_iter().map(record_path));
        delete_all(store, &Vec::from_iter(stale))?;
        for folder in [layout::ROOTS, FLOORS, layout::RECORDS]
            .into_iter()
            .filter(|folder| store.list(folder).is_ok_and(|names| !names.is_empty()))
        {
            store.sync_folder(folder)?;
        }
        let (tables, purged, branches) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
        let vacuum = Vacuum { lake: lake.horizon(None), tables, purged, grace_micros: 0, branches };
        let (read, environment) = (lake.version(), store.environment());
        let time_micros = environment.now_micros().max(lake.time_micros() + 1);
        let transaction = Transaction::new(
            environment.new_id(),
            read.next(),
            time_micros,
            "RESTORE LAKE",
            vec![Action::Vacuum(vacuum)],
        );
        let record = Record::new(lake.id, vec![transaction.clone()]);
        lake.apply(&Arc::new(transaction), read)?;
        lake.due_root = None;
        put_whole(store, &record_path(lake.version()), &record.encode()?)
    }

    /// Stores the root of `lake`, unless that or a later one is there, and verifies it. Returns whether it is the newest.
    fn put_root(&self, lake: &Snapshot) -> Result<bool> {
        let (store, version) = (&*self.store, lake.version());
        let is_overtaken =
            || Ok::<_, Error>(layout::list(store)?.first().is_some_and(|newest| *newest > version));
        if is_overtaken()? {
            return Ok(false);
        }
        let copied = lake.parts()?;
        // Gives whether there is a root. One that is absent must not be deleted, as a racing backup may just be putting it.
        let verify = || {
            let Some(root) = checkpoint::read(&self.store, version)? else { return Ok(false) };
            let parts = root.parts()?;
            for_each(store, &Vec::from_iter(parts.difference(&copied)), |path| verify_part(store, path))
                .map(|_| true)
        };
        match verify() {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) if error.is_unreadable() => store.delete(&root_path(version))?,
            Err(error) => return Err(error),
        }
        // A later backup that has come meanwhile may have deleted what only this one needs.
        match checkpoint::put_root(lake).and_then(|_| verify()) {
            _ if is_overtaken()? => store.delete(&root_path(version)).map(|()| false),
            Ok(true) => Ok(true),
            Ok(false) => Err(Error::gone(root_path(version))),
            Err(error) if error.is_unreadable() && verify().is_err_and(|error| error.is_unreadable()) => {
                store.delete(&root_path(version)).and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    /// Deletes the roots of all backups but the newest `count`. Returns the lake at each that stays and is still there,
    /// the newest first, and the paths of all their parts.
    pub fn keep_newest(&self, count: usize) -> Result<(Vec<Snapshot>, BTreeSet<String>)> {
        let mut versions = backups_in(&*self.store)?;
        let old = Vec::from_iter(versions.drain(count.min(versions.len())..).map(root_path));
        if !old.is_empty() {
            delete_all(&*self.store, &old)?;
            // No root may come back after a crash, once its files are gone.
            self.store.sync_folder(layout::ROOTS)?;
        }
        let kept =
            versions.into_iter().filter_map(|version| checkpoint::read(&self.store, version).transpose());
        let kept = kept.collect::<Result<Vec<_>>>()?;
        let parts = kept.iter().map(Snapshot::parts).collect::<Result<Vec<_>>>()?;
        Ok((kept, parts.into_iter().flatten().collect()))
    }
}

/// The versions that have been backed up to `store`, the newest first.
pub fn backups_in(store: &dyn Store) -> Result<Vec<Version>> {
    layout::list(store)
}

/// The paths of all manifests, segments and packs in `store`.
pub fn parts_in(store: &dyn Store) -> Result<BTreeSet<String>> {
    let is_part =
        |name: &String| [".manifest", ".segment", ".pack"].iter().any(|extension| name.ends_with(extension));
    Ok(store.list(PARTS)?.into_iter().filter(is_part).map(|name| format!("{PARTS}/{name}")).collect())
}

/// The lake that the backups in `store` have at `version`, or else the newest. The version need not be one that was backed
/// up, and the lake has nothing that came later.
pub fn backed_up_at(store: &Arc<dyn Store>, version: Option<Version>) -> Result<Snapshot> {
    let place = store.location();
    let first = first_record(&**store).map_err(|error| match error.is_unreadable() {
        true => {
            Error::corrupt(format!("{error}; `lakebed check {place} --repair --from` its lake mends that"))
        }
        false => error,
    })?;
    if first.is_some_and(|first| !is_of_backup(&first)) {
        return Err(Error::invalid(format!("{place} is a lake, and no backup; `lakebed backup` makes one")));
    }
    let versions = backups_in(&**store)?;
    let listed = Vec::from_iter(versions.iter().rev().map(Version::to_string)).join(", ");
    let with_versions = |error: Error| match error.is_unreadable() && !versions.is_empty() {
        true => Error::new(error.kind(), format!("{error}; the versions that were backed up are {listed}")),
        false => error,
    };
    let newest = versions.first().copied().unwrap_or_default();
    let Some(version) = version.filter(|version| *version != newest) else {
        let lake = Log::open(store.clone()).and_then(|log| log.latest()).map_err(with_versions)?;
        return Ok((*lake).clone());
    };
    // A horizon never goes back, so the first backup from that version on retains the most of it.
    let later = versions.iter().rfind(|own| **own >= version).map(|own| checkpoint::read(store, *own));
    let Some(later) = later.transpose().map_err(with_versions)?.flatten() else {
        return Err(Error::not_found(format!("{place} has no version {version}; its newest is {newest}")));
    };
    if later.version() == version {
        return Ok(later);
    }
    let earlier = versions.iter().find(|own| **own < version).map(|own| checkpoint::read(store, *own));
    let earlier = earlier.transpose().map_err(with_versions)?.flatten();
    later.rewound(version, earlier.as_ref()).map_err(with_versions)
}
