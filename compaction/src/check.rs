//! Verifies a lake against its checksums and its own rules, and mends what can be.

use std::collections::BTreeSet;

use lakebed_format::key::KeyRun;
use lakebed_format::read::ParquetFile;
use lakebed_format::{DataFile, Error, ErrorKind, Result};
use lakebed_iceberg::export;
use lakebed_table::engine::{
    DEFAULT_GRACE_MICROS, EngineLake, EngineSnapshot, EngineTable, EngineTransaction,
};
use lakebed_table::{Lake, Snapshot, Table};
use lakebed_txlog::{Object, ObjectId};
use rayon::prelude::*;

/// A VACUUM may delete what a check is about to read.
const MAX_ATTEMPTS: usize = 5;

/// Reads every byte of the lake, orphans aside, and returns what is wrong: a file that is missing or
/// damaged, totals or statistics that are wrong, an enforced key with two rows, or an index that disagrees with
/// its table. It changes nothing.
pub fn check(lake: &Lake) -> Result<Vec<Error>> {
    let _span = tracing::info_span!("check").entered();
    let mut problems = Vec::new();
    for _ in 0..MAX_ATTEMPTS {
        let snapshot = match lake.reopened().and_then(|lake| lake.snapshot()) {
            Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(vec![error]),
            snapshot => snapshot?,
        };
        problems = problems_of(snapshot.lake(), &snapshot)?;
        if problems.is_empty()
            || lake.on_trunk().snapshot()?.log().last_vacuum() == snapshot.log().last_vacuum()
        {
            break;
        }
    }
    let mut seen = BTreeSet::new();
    Ok(problems
        .into_iter()
        .map(Error::into_damage)
        .filter(|problem| seen.insert(problem.to_string()))
        .collect())
}

/// Makes anew what is damaged and follows from the rest: checkpoints, key indexes and Iceberg exports.
/// It changes no row, and returns what it did, for people. [`check`] then says what is left.
///
/// Earlier versions of a table whose index is rebuilt are read without one, and an export that is
/// replaced starts its history again.
pub fn repair(lake: &Lake) -> Result<Vec<String>> {
    let lake = &lake.reopened()?;
    let repair_log = || {
        let is_done = lake.log().repair(DEFAULT_GRACE_MICROS)?;
        Ok::<_, Error>(
            is_done.then(|| "a new checkpoint has replaced the damaged files of the log".to_owned()),
        )
    };
    let mut done = Vec::from_iter(repair_log()?);
    for snapshot in on_every_branch(&lake.snapshot()?)? {
        for object in snapshot.log().own_tables() {
            let table = snapshot.table_with_id(object.id);
            let index =
                table.and_then(|table| table.map_or(Ok(false), |table| repair_index(&snapshot, &table)));
            let export =
                snapshot.log().branch().map_or_else(|| export::repair(lake.log(), object.id), |_| Ok(false));
            let name = described(&snapshot, object);
            for (what, outcome) in [("index", index), ("export", export)] {
                done.extend(match outcome {
                    Ok(is_done) => is_done.then(|| format!("the {what} of {name} was repaired")),
                    Err(error) if error.is_unreadable() => None,
                    Err(error) => Some(format!("the {what} of {name} could not be repaired: {error}")),
                });
            }
        }
    }
    // A new index may have made a damaged pack unnecessary.
    done.extend(if done.is_empty() { None } else { repair_log()? });
    Ok(done)
}

fn repair_index(snapshot: &Snapshot, table: &Table) -> Result<bool> {
    let lake = snapshot.lake();
    let runs = table.view().runs_within(&snapshot.log().horizon(Some(table.object().id)))?;
    match runs.iter().try_for_each(|run| verify_run(lake, run)).and_then(|()| table.verify_index()) {
        Err(error) if error.is_unreadable() => {
            lake.transact(|transaction| transaction.rebuild_index("REBUILD INDEX", table)).map(|_| true)
        }
        outcome => outcome.map(|()| false),
    }
}

fn verify_run(lake: &Lake, run: &KeyRun) -> Result<()> {
    run.location.verify(&**lake.store(), run.size_bytes, run.checksums)
}

/// The trunk, and then the lake on each branch.
fn on_every_branch(trunk: &Snapshot) -> Result<Vec<Snapshot>> {
    let branches = trunk.log().branches().map(|branch| trunk.on(Some(branch.definition.id)));
    [Ok(trunk.clone())].into_iter().chain(branches).collect()
}

fn described(snapshot: &Snapshot, table: &Object) -> String {
    let branch = snapshot.log().branch().map(|branch| format!(" on branch {}", branch.definition.name));
    format!("table {}{}", snapshot.log().path(table).join("."), branch.unwrap_or_default())
}

fn problems_of(lake: &Lake, trunk: &Snapshot) -> Result<Vec<Error>> {
    let (mut problems, mut sound) = (lake.log().problems(trunk.log())?, BTreeSet::new());
    for snapshot in on_every_branch(trunk)? {
        let log = snapshot.log();
        for table in log.own_tables() {
            let mut found =
                damaged_files(&snapshot, table.id, &mut sound).unwrap_or_else(|error| vec![error]);
            let verify = |table: Table| {
                check_totals(&table).and_then(|()| table.verify_entries()).and_then(|()| table.verify_index())
            };
            if found.is_empty() {
                found.extend(
                    snapshot.table_with_id(table.id).and_then(|live| live.map_or(Ok(()), verify)).err(),
                );
            }
            if log.branch().is_none() {
                found.extend(export::problems(log, table.id).unwrap_or_else(|error| vec![error]));
            }
            problems.extend(found.into_iter().map(|problem| problem.within(described(&snapshot, table))));
        }
    }
    Ok(problems)
}

/// Reads the files and the runs of `table` whose paths are not among the `sound` ones, and adds them if all are sound.
fn damaged_files(snapshot: &Snapshot, table: ObjectId, sound: &mut BTreeSet<String>) -> Result<Vec<Error>> {
    let lake = snapshot.lake();
    let (view, horizon, store) =
        (snapshot.log().table(table)?, snapshot.log().horizon(Some(table)), &**lake.store());
    let check_file = |file: &DataFile| {
        file.location.verify(store, file.size_bytes, file.checksums)?;
        ParquetFile::open(store, file).map(drop)
    };
    let (mut files, runs) = (view.files_within(&horizon)?, view.runs_within(&horizon)?);
    files.retain(|entry| entry.file.location.own_path().is_none_or(|path| !sound.contains(path)));
    let problems: Vec<_> = lake.resources().pool.install(|| {
        let files = files.par_iter().map(|entry| check_file(&entry.file));
        files.chain(runs.par_iter().map(|run| verify_run(lake, run))).filter_map(Result::err).collect()
    });
    if problems.is_empty() {
        sound.extend(files.iter().filter_map(|entry| entry.file.location.own_path()).map(str::to_owned));
    }
    Ok(problems)
}

fn check_totals(table: &Table) -> Result<()> {
    let files = table.view().files(|_, _| true)?;
    let deleted = table.view().deleted(&files.iter().map(|entry| entry.file.id).collect())?;
    let mut rows = 0;
    for file in files.iter().map(|entry| &entry.file) {
        let (all, within) = deleted
            .get(&file.id)
            .map_or((0, 0), |deleted| (deleted.count(), deleted.within(0..file.rows).len()));
        if all > within {
            return Err(Error::corrupt(format!(
                "rows are deleted from {} that it does not have",
                file.location
            )));
        }
        rows += file.rows - all;
    }
    let (found, totals) =
        ([files.len() as u64, rows, files.iter().map(|entry| entry.file.size_bytes).sum()], table.totals()?);
    match [totals.files, totals.rows, totals.bytes] {
        stated if stated == found => Ok(()),
        stated => Err(Error::corrupt(format!(
            "its files, rows and bytes are {found:?}, and the log says {stated:?}"
        ))),
    }
}
