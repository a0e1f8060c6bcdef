//! A thread that compacts what one writer writes, and now and then vacuums. It never expires rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use lakebed_format::{Cancellation, ErrorKind, Resources, Result};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable, Partitions};
use lakebed_table::{Lake, Table};
use lakebed_txlog::{FileEntry, ObjectId, Touch};

use crate::Vacuum;
use crate::optimize::compact;
use crate::select::{Aim, FLUSH_WRITES, groups, worn_runs};

/// Commits that follow each other are looked at together.
const PAUSE: Duration = Duration::from_millis(50);
/// So long without a commit ends a run of them.
const QUIET: Duration = Duration::from_secs(1);
/// Of a table with more files, only the written partitions are looked at.
const MAX_LISTED_FILES: u64 = 4096;
/// A VACUUM lists the folders of all tables and reads the entries of all files, so it waits for this many commits,
/// four for every object, one for every sixteen current files and one for every four past files that the last VACUUM
/// had to keep, or else for a day. Its cost for each commit then does not grow with the history.
const VACUUM_VERSIONS: u64 = 256;
const VACUUM_MICROS: i64 = 86_400_000_000;

type Written = (Lake, Vec<(ObjectId, Touch)>);

/// Its thread starts with the first write. Dropping it waits for what is due.
#[derive(Default)]
pub struct Background(Option<(Sender<Written>, Sender<()>, JoinHandle<()>)>);

impl Background {
    /// Notes that these partitions were written, and that `lake` has the resources to use.
    pub fn note(&mut self, lake: &Lake, written: Vec<(ObjectId, Touch)>) {
        if self.0.is_none() && !written.is_empty() {
            let ((notes, noted), (stop, stopped)) = (channel(), channel());
            let thread = std::thread::Builder::new()
                .name("lakebed-upkeep".to_owned())
                .spawn(move || work(&noted, &stopped));
            self.0 = thread.ok().map(|thread| (notes, stop, thread));
        }
        if let Some((notes, ..)) = self.0.as_ref().filter(|_| !written.is_empty()) {
            // Cancelling a statement is not meant for this.
            let resources = Resources { cancellation: Cancellation::default(), ..lake.resources().clone() };
            let _ = notes.send((lake.with_resources(resources), written));
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((notes, stop, thread)) = self.0.take() {
            drop((notes, stop));
            let _ = thread.join();
        }
    }
}

/// The written partitions of each table, on the trunk and on each branch.
type Partitioned = BTreeMap<Option<ObjectId>, BTreeMap<ObjectId, BTreeSet<Touch>>>;

fn work(noted: &Receiver<Written>, stopped: &Receiver<()>) {
    // The commits are counted by branch and table.
    let (mut last_lake, mut commits) = (None::<Lake>, BTreeMap::<(Option<ObjectId>, ObjectId), u64>::new());
    loop {
        let first = if last_lake.is_some() { noted.recv_timeout(QUIET).ok() } else { noted.recv().ok() };
        let mut branches = Partitioned::new();
        let (lake, aim) = match (first, last_lake.take()) {
            (None, None) => return,
            (None, Some(lake)) => {
                for ((branch, table), _) in
                    std::mem::take(&mut commits).into_iter().filter(|(_, commits)| *commits >= FLUSH_WRITES)
                {
                    branches.entry(branch).or_default().insert(table, BTreeSet::new());
                }
                (lake, Aim::Quiet)
            }
            (Some(first), _) => {
                let _: Result<(), RecvTimeoutError> = stopped.recv_timeout(PAUSE);
                let lake = last_lake.insert(first.0.clone());
                for (newest, written) in [first].into_iter().chain(noted.try_iter()) {
                    let branch = newest.branch_id();
                    for table in BTreeSet::from_iter(written.iter().map(|(table, _)| *table)) {
                        *commits.entry((branch, table)).or_default() += 1;
                    }
                    for (table, touch) in written {
                        branches.entry(branch).or_default().entry(table).or_default().insert(touch);
                    }
                    *lake = newest;
                }
                (lake.clone(), Aim::Due)
            }
        };
        for (branch, tables) in &branches {
            if let Err(error) = tend(&lake.on_branch_with_id(*branch), tables, aim) {
                tracing::warn!(%error, "upkeep failed; a later write will try again");
            }
        }
    }
}

fn tend(lake: &Lake, tables: &BTreeMap<ObjectId, BTreeSet<Touch>>, aim: Aim<'_>) -> Result<()> {
    // In a bucket, a look at the log after each commit would double the requests. Work that is due begins with one.
    let is_remote = lake.store().is_remote();
    let snapshot = match if is_remote { lake.last_known() } else { lake.snapshot() } {
        // Its branch has been dropped.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        snapshot => snapshot?,
    };
    let (log, mut commits_for_files) = (snapshot.log(), None);
    let last_vacuum = log.last_vacuum().map(|(version, _)| version).unwrap_or_default();
    for (id, touches) in tables {
        if let Some(table) = snapshot.table_with_id(*id)?.filter(|table| table.settings().auto_compaction) {
            let is_due = || -> Result<bool> {
                Ok(!groups(&table, files_of(&table, touches)?, aim)?.is_empty()
                    || worn_runs(&table, aim)?.is_some())
            };
            if !is_remote || is_due()? {
                compact(&table, "COMPACT", aim, &[], |table| files_of(table, touches))?;
            }
            *commits_for_files.get_or_insert(0) +=
                table.totals()?.files / 16 + table.view().past_files(last_vacuum)? / 4;
        }
    }
    let Some(commits_for_files) = commits_for_files else { return Ok(()) };
    let (version, micros) = log
        .last_vacuum()
        .map_or_else(|| log.at(Default::default()).map(|first| (first.version(), first.time_micros())), Ok)?;
    if log.version().0 - version.0 >= VACUUM_VERSIONS + 4 * log.object_count() as u64 + commits_for_files
        || lake.now_micros() - micros >= VACUUM_MICROS
    {
        Vacuum::lake(lake).if_due().run()?;
    }
    Ok(())
}

fn files_of(table: &Table, touches: &BTreeSet<Touch>) -> Result<Vec<Arc<FileEntry>>> {
    if table.totals()?.files <= MAX_LISTED_FILES {
        return table.all_files();
    }
    let spec = table.definition().current_spec()?;
    let values =
        touches.iter().filter(|touch| touch.spec == spec.id).map(|touch| touch.partition.clone()).collect();
    let mut files = [
        Partitions { fields: spec.fields.clone(), values }.files(table)?,
        table.view().tombstone_files()?,
        table.view().inlined_files()?,
    ]
    .concat();
    files.sort_by_key(|entry| entry.first_row_id);
    files.dedup_by_key(|entry| entry.first_row_id);
    Ok(files)
}
