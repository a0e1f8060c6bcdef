//! Gives up the history that no table retains, and deletes the files that nothing names.
//!
//! It commits its horizons and fences first. What it then deletes follows from the lake at that
//! version, and no later commit can name any of it, however long either has stalled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakebed_format::store::{Store, delete_all, for_each};
use lakebed_format::{Id, Result};
use lakebed_iceberg::export::{self, Folder};
use lakebed_table::engine::{EngineLake, EngineTable, Settings};
use lakebed_table::{Lake, Table};
use lakebed_txlog::{Action, Horizon, Object, ObjectId, Proposal, Snapshot, Version, tables_folder};

use crate::horizons::{self, overtaken, retention_cutoff};
use crate::{Report, persevere};

/// Each VACUUM replaces a few parts itself, which alone are no reason for the next.
const MIN_PARTS: usize = 8;
/// Unasked, the log alone is trimmed when it has this many records.
const DUE_RECORDS: usize = 64;

/// Deletes what no retained version, tag or clone needs: data files, key runs, checkpoints, log
/// records, and files that a write left behind. It touches nothing that Lakebed did not write.
#[derive(Clone, Debug)]
#[must_use]
pub struct Vacuum {
    lake: Lake,
    table: Option<ObjectId>,
    min_records: usize,
}

/// A file that a VACUUM would delete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Garbage {
    /// Its path within the lake.
    pub path: String,
    /// `expired`, `orphan`, `export`, `checkpoint` or `log`.
    pub reason: &'static str,
}

/// What is known before the commit.
struct Plan {
    read: Version,
    action: lakebed_txlog::Vacuum,
    /// The files that entries had, whether or not they are retained.
    named: BTreeSet<String>,
    /// The other files of the tables that are behind their fences, and drafts.
    orphans: BTreeSet<String>,
    parts: Vec<(Id, String)>,
    /// The tables that it works on, and since when their exports stay; none do of one that goes.
    exports: Vec<(Arc<Object>, Option<i64>)>,
    /// The folders of the tables that go for good.
    purged_folders: Vec<String>,
    /// The inlined files that exports had copies of before the commit.
    copies: BTreeSet<Id>,
    /// Whether a table gives up a version.
    moves_horizon: bool,
}

/// The subfolders of a table's `folder` that hold the files which the log names.
pub(crate) fn folders(folder: &str) -> [String; 2] {
    ["data", "keys"].map(|kind| format!("{folder}/{kind}"))
}

/// The folder of each table that the store has, committed or not, with the table's id as it is written there.
pub(crate) fn table_folders(store: &dyn Store, has_prefixes: bool) -> Result<Vec<(String, String)>> {
    let catalogs = if has_prefixes { store.list("catalogs")? } else { Vec::new() };
    let prefixes = catalogs.iter().filter_map(|name| name.parse().ok()).map(|id| Some(ObjectId(id)));
    let parents = Vec::from_iter([None].into_iter().chain(prefixes).map(tables_folder));
    let mut found = Vec::new();
    for parent in &parents {
        found.extend(store.list(parent)?.into_iter().map(|name| (format!("{parent}/{name}"), name)));
    }
    Ok(found)
}

/// The files of their own that the tables of the trunk and of all branches have within their horizons.
pub(crate) fn paths_within(
    snapshot: &Snapshot,
    horizon: impl Fn(&Snapshot, ObjectId) -> Horizon + Sync,
) -> Result<BTreeSet<String>> {
    let of_table =
        |&(side, table): &(&Snapshot, ObjectId)| side.table(table)?.paths_within(&horizon(side, table));
    let sides = snapshot.on_every_branch();
    let tables =
        Vec::from_iter(sides.iter().flat_map(|side| side.own_tables().map(move |table| (side, table.id))));
    Ok(for_each(&**snapshot.store(), &tables, of_table)?.into_iter().flatten().collect())
}

impl Vacuum {
    /// For all tables of `lake`, dropped ones too, on the trunk and on every branch.
    pub fn lake(lake: &Lake) -> Self {
        Self { lake: lake.on_trunk(), table: None, min_records: 1 }
    }

    /// For one table, and the log that it shares with the others.
    pub fn table(table: &Table) -> Self {
        Self { table: Some(table.object().id), ..Self::lake(table.lake()) }
    }

    pub(crate) fn if_due(self) -> Self {
        Self { min_records: DUE_RECORDS, ..self }
    }

    /// What [`run`](Self::run) would delete. It changes nothing.
    pub fn dry_run(&self) -> Result<Vec<Garbage>> {
        persevere(|_| {
            let snapshot = self.lake.log().latest()?;
            self.forecast(&self.plan(&snapshot)?, &snapshot)
        })
    }

    /// Commits, and then deletes. With nothing to give up it does neither.
    pub fn run(&self) -> Result<Report> {
        let _span = tracing::info_span!("vacuum").entered();
        let log = self.lake.log();
        log.last_known().check_writable()?;
        persevere(|_| self.advance_old_exports())?;
        let committed = persevere(|_| {
            let snapshot = log.latest()?;
            let plan = self.plan(&snapshot)?;
            let garbage = self.forecast(&plan, &snapshot)?;
            let count = |reason| garbage.iter().filter(|file| file.reason == reason).count();
            let is_worthwhile =
                count("expired") + count("orphan") + count("export") + plan.action.purged.len() > 0
                    || plan.action.branches.values().any(|branch| !branch.purged.is_empty())
                    || count("checkpoint") > MIN_PARTS
                    || count("log") >= self.min_records
                    || (plan.moves_horizon && self.min_records == 1);
            let proposal = Proposal::new(plan.read, "VACUUM", vec![Action::Vacuum(plan.action.clone())]);
            self.lake.resources().cancellation.check()?;
            is_worthwhile
                .then(|| log.commit(proposal).map(|committed| (plan, committed.snapshot)))
                .transpose()
        })?;
        let Some((plan, snapshot)) = committed else { return Ok(Report::default()) };
        // No export names what is about to go, not even one that was made since the plan.
        for_each(&**log.store(), &Vec::from_iter(plan.action.tables.keys()), |table| {
            export::trim(log, **table)
        })?;
        let mut garbage = self.files(&plan, &snapshot).or_else(overtaken)?;
        if let Some(root) = log.raise_floor(snapshot.version())? {
            garbage.extend(self.log_files(&plan, &root).or_else(overtaken)?);
        }
        delete_all(&**self.lake.store(), &Vec::from_iter(garbage.iter().map(|file| file.path.clone())))?;
        for folder in &plan.purged_folders {
            let emptied = folders(folder).into_iter().chain([format!("{folder}/metadata"), folder.clone()]);
            emptied.for_each(|folder| self.lake.store().delete_folder(&folder));
        }
        Ok(Report { files_deleted: garbage.len() as u64, ..Report::default() })
    }

    fn forecast(&self, plan: &Plan, snapshot: &Snapshot) -> Result<Vec<Garbage>> {
        let after = snapshot.preview("", vec![Action::Vacuum(plan.action.clone())])?;
        Ok([self.files(plan, &after)?, self.log_files(plan, snapshot)?].concat())
    }

    /// The files of tables that `after`, which has the action, no longer needs.
    fn files(&self, plan: &Plan, after: &Snapshot) -> Result<Vec<Garbage>> {
        let kept = paths_within(after, |side, table| side.horizon(Some(table)))?;
        let garbage = |paths: &BTreeSet<String>, reason| {
            paths.difference(&kept).map(|path| Garbage { path: path.clone(), reason }).collect::<Vec<_>>()
        };
        let mut exported = Vec::new();
        for (table, since_micros) in &plan.exports {
            let horizon = after.horizon(Some(table.id));
            let ids = match since_micros {
                Some(_) => after.table(table.id)?.gather_files_within(&horizon, |file| [file.id.0])?,
                None => BTreeSet::new(),
            };
            // A copy of an inlined file that is newer than the VACUUM is not its to judge.
            let is_kept = |id| ids.contains(&id) || (since_micros.is_some() && !plan.copies.contains(&id));
            exported.extend(
                export::garbage(&Folder::new(self.lake.store(), table), *since_micros, is_kept)
                    .or_else(overtaken)?,
            );
        }
        let exported = exported
            .into_iter()
            .filter(|path| !kept.contains(path))
            .map(|path| Garbage { path, reason: "export" });
        Ok([garbage(&plan.named, "expired"), garbage(&plan.orphans, "orphan"), exported.collect()].concat())
    }

    /// Brings up to date each export that shows a version from before the retention. The files of that
    /// version then go like any others, once readers have had the grace period to finish.
    fn advance_old_exports(&self) -> Result<()> {
        let (snapshot, now_micros) = (self.lake.log().latest()?, self.lake.now_micros());
        let is_wanted =
            |id: ObjectId| self.table.is_none_or(|wanted| wanted == id) && snapshot.object(id).is_some();
        let tables: Vec<_> = snapshot.all_tables().filter(|table| is_wanted(table.id)).collect();
        let is_old = |table: &&Arc<Object>| {
            let cutoff_micros = retention_cutoff(&Settings::of_object(table)?, now_micros);
            let view = snapshot.table(table.id)?;
            let Some(first_kept) = view.last_change(|entry| entry.time_micros <= cutoff_micros)? else {
                return Ok(false);
            };
            Ok(export::is_behind(&Folder::new(self.lake.store(), table), first_kept.version)?
                && export::check(table, Some(&view)).is_ok())
        };
        let are_old = for_each(&**snapshot.store(), &tables, is_old)?;
        for (table, _) in tables.into_iter().zip(are_old).filter(|(_, is_old)| *is_old) {
            match export::export(self.lake.log(), table.id) {
                // It was dropped meanwhile.
                Err(error) if error.kind() == lakebed_format::ErrorKind::NotFound => {}
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    fn log_files(&self, plan: &Plan, root: &Snapshot) -> Result<Vec<Garbage>> {
        let (log, since_micros) =
            (self.lake.log(), self.lake.now_micros().max(root.time_micros()) - plan.action.grace_micros);
        let parts = log
            .unused_parts(&plan.parts, root, since_micros)?
            .into_iter()
            .map(|path| Garbage { path, reason: "checkpoint" });
        Ok(log
            .records_up_to(root.version())?
            .into_iter()
            .map(|path| Garbage { path, reason: "log" })
            .chain(parts)
            .collect())
    }

    fn plan(&self, snapshot: &Snapshot) -> Result<Plan> {
        let now_micros = self.lake.now_micros();
        let (action, moves_horizon) = horizons::plan(snapshot, self.table, now_micros)?;
        let (log, named) = (self.lake.log(), paths_within(snapshot, |_, _| Horizon::default())?);
        let mut orphans: BTreeSet<String> = log.old_drafts(action.lake.fence_micros)?.into_iter().collect();
        let known: BTreeMap<String, ObjectId> =
            snapshot.all_tables().map(|table| (table.id.0.to_string(), table.id)).collect();
        let (store, mut swept) = (&**self.lake.store(), Vec::new());
        for (folder, name) in table_folders(store, snapshot.has_catalog_prefixes())? {
            let is_on_a_branch = |table: &ObjectId| snapshot.branches().any(|branch| branch.has(*table));
            let horizon = match known.get(&name) {
                // Only the lake's fence holds for the writers of all branches.
                Some(table) if is_on_a_branch(table) && self.table.is_none_or(|wanted| wanted == *table) => {
                    action.lake.clone()
                }
                Some(table) if is_on_a_branch(table) => continue,
                Some(table) if action.purged.contains(table) => {
                    Horizon { fence_micros: i64::MAX, ..Horizon::default() }
                }
                Some(table) if action.tables.contains_key(table) => action.tables[table].clone(),
                // A table that only a branch has, that was never committed, or whose purge was cut short.
                None if self.table.is_none() && name.parse::<Id>().is_ok_and(|id| id.to_string() == name) => {
                    action.lake.clone()
                }
                _ => continue,
            };
            swept.extend(folders(&folder).map(|folder| (folder, horizon.clone())));
        }
        let orphans_in = |(folder, horizon): &(String, Horizon)| {
            let mut files = log.own_files(folder, &["parquet", "keys"])?;
            files.retain(|(id, path)| horizon.is_behind(*id) && !named.contains(path));
            Ok(files)
        };
        orphans.extend(for_each(store, &swept, orphans_in)?.into_iter().flatten().map(|(_, path)| path));
        let (mut exports, mut copies) = (Vec::new(), BTreeSet::new());
        let is_touched = |id: &ObjectId| action.tables.contains_key(id) || action.purged.contains(id);
        let tables: Vec<_> = snapshot.all_tables().filter(|table| is_touched(&table.id)).collect();
        let exported =
            for_each(store, &tables, |table| export::copies(&Folder::new(self.lake.store(), table)))?;
        for (table, found) in tables.into_iter().zip(exported) {
            if let Some(found) = found {
                let since_micros = action
                    .tables
                    .contains_key(&table.id)
                    .then_some(now_micros - Settings::of_object(table)?.grace_micros);
                exports.push((table.clone(), since_micros));
                copies.extend(found);
            }
        }
        let purged = snapshot.all_tables().filter(|table| {
            action.purged.contains(&table.id) && snapshot.branches().all(|branch| !branch.has(table.id))
        });
        Ok(Plan {
            read: snapshot.version(),
            purged_folders: purged.map(|table| table.folder()).collect(),
            action,
            named,
            orphans,
            parts: log.list_parts()?,
            exports,
            copies,
            moves_horizon,
        })
    }
}
