//! Backups into a folder of the same failing store. Whatever cuts one short, the newest that opens must be whole.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bytes::Bytes;
use lakebed_compaction::{Backup, check, restore_into};
use lakebed_format::store::{MemoryStore, Put, Source, Store, Upload};
use lakebed_format::{Environment, Result};
use lakebed_table::engine::{EngineLake, EngineLakeOptions};
use lakebed_table::{ErrorKind, Lake, Snapshot, Version};

use crate::process::Process;
use crate::read::{self, scanned};
use crate::store::View;

/// The files of a process's view beneath `backup/`. It has no locks, as a bucket has none.
struct Target(View);

fn within(path: &str) -> String {
    format!("backup/{path}").trim_end_matches('/').to_owned()
}

impl Store for Target {
    fn location(&self) -> String {
        "backup".to_owned()
    }

    fn environment(&self) -> &dyn Environment {
        &self.0
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.0.read(&within(path))
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        self.0.open(&within(path))
    }

    fn make_durable(&self, path: &str) -> Result<()> {
        self.0.sync_folder(within(path).rsplit_once('/').unwrap().0)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        self.0.replace(&within(path), contents)
    }

    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put> {
        self.0.put_if_absent(&within(path), contents)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.0.create(&within(path))
    }

    fn create_whole(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.0.create_whole(&within(path))
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        self.0.sync_folder(&within(folder))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.0.list(&within(folder))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.0.delete(&within(path))
    }
}

pub fn back_up(process: &mut Process, lake: &Lake) -> Result<()> {
    let (known, keep) = (process.world.state().model.newest(), NonZeroUsize::new(process.rng.usize(..3)));
    let backup = keep.into_iter().fold(Backup::new(lake), Backup::keep);
    let version = match backup.run_into(Arc::new(Target(process.view()))) {
        // This store shows an unfinished upload and has no lock, so a racing backup may delete that as unused. A bucket
        // shows none, and a folder has a lock.
        Err(error) if error.to_string().ends_with("the file is gone") => return Ok(()),
        outcome => outcome?.version.0,
    };
    assert!(version >= known, "the backup has version {version}, after {known} was committed");
    let model = &mut process.world.state().model;
    model.backed_up = model.backed_up.max(Some(version));
    Ok(())
}

/// The backup, if one has been finished, after its tables were held to the model.
fn opened(process: &mut Process) -> Result<Option<Lake>> {
    let acknowledged = process.world.state().model.backed_up;
    let backup = match process.options().create(false).open_store(Arc::new(Target(process.view()))) {
        Err(error) if error.kind() == ErrorKind::NotFound && acknowledged.is_none() => return Ok(None),
        backup => backup?,
    };
    let snapshot = backup.snapshot()?;
    assert!(
        Some(snapshot.version().0) >= acknowledged,
        "the backup has gone back to {snapshot:?} from {acknowledged:?}"
    );
    snapshot.table_names().into_iter().try_for_each(|name| read::compare(process, &snapshot.table(name)?))?;
    Ok(Some(backup))
}

pub fn read(process: &mut Process, _: &Lake) -> Result<()> {
    // A later backup may give up the one that is being read.
    process.deserved = Some(ErrorKind::Expired);
    opened(process).map(drop)
}

/// Restores what the history has left, at its newest and at an earlier version, and makes one more backup.
pub fn audit(
    process: &mut Process,
    lake: &Lake,
    compare_branch: fn(&mut Process, &Snapshot) -> Result<()>,
) -> Result<()> {
    if let Some(backup) = opened(process)? {
        let newest = backup.snapshot()?;
        compare_branch(process, &newest)?;
        let earlier = Version(newest.version().0.saturating_sub(process.rng.u64(1..8)).max(1));
        for (version, what) in [(newest.version(), "restored"), (earlier, "restored earlier")] {
            let store = Arc::new(MemoryStore::new(version.0));
            match restore_into(backup.resources(), backup.store(), store.clone(), Some(version)) {
                Err(error) if version < newest.version() && error.is_unreadable() => continue,
                outcome => assert_eq!(outcome?.version, version),
            }
            compare_restored(process, &process.options().open_store(store)?, version)?;
            process.world.state().count(what);
        }
    }
    back_up(process, lake)?;
    assert_eq!(opened(process)?.unwrap().snapshot()?.version(), lake.snapshot()?.version());
    Ok(())
}

fn compare_restored(process: &Process, restored: &Lake, version: Version) -> Result<()> {
    let problems = check(restored)?;
    assert!(problems.is_empty(), "the lake that was restored at {version}: {problems:?}");
    let expected = process.world.state().model.versions[version.0 as usize].clone();
    let mut sides = vec![(restored.clone(), expected.tables)];
    if let [name] = &restored.snapshot()?.branch_names()[..] {
        sides.push((restored.on_branch(name)?, expected.branch.unwrap().tables));
    }
    for (lake, tables) in sides {
        for (name, rows) in tables {
            assert_eq!(
                scanned(lake.table(name)?.scan())?,
                Vec::from_iter(rows),
                "{name}, restored at {version}"
            );
        }
    }
    Ok(())
}
