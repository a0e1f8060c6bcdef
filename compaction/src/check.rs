//! Verifies a lake against its checksums and its own rules.

use std::collections::BTreeSet;

use lakebed_format::read::ParquetFile;
use lakebed_format::{DataFile, Error, ErrorKind, Result};
use lakebed_table::{Lake, Snapshot, Table};
use lakebed_txlog::ObjectId;
use rayon::prelude::*;

/// A VACUUM may delete what a check is about to read.
const MAX_ATTEMPTS: usize = 5;

/// Reads every byte that a retained version needs, and returns what is wrong: a file that is missing
/// or damaged, totals that do not add up, an enforced key with two rows, or an index that disagrees
/// with its table. It changes nothing.
pub fn check(lake: &Lake) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    for _ in 0..MAX_ATTEMPTS {
        let snapshot = match lake.reopened().and_then(|lake| lake.snapshot()) {
            Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(vec![error]),
            snapshot => snapshot?,
        };
        problems = problems_of(snapshot.lake(), &snapshot);
        if problems.is_empty() || lake.snapshot()?.log().last_vacuum() == snapshot.log().last_vacuum() {
            break;
        }
    }
    let mut seen = BTreeSet::new();
    let damage = |problem: Error| match problem.kind() {
        ErrorKind::Expired => Error::corrupt(
            problem
                .to_string()
                .replace("version expired: ", "")
                .replace("; if this is the newest version, the lake is damaged", ""),
        ),
        _ => problem,
    };
    Ok(problems.into_iter().map(damage).filter(|problem| seen.insert(problem.to_string())).collect())
}

/// Builds the index of a table's primary key anew from its rows. Earlier versions lose theirs, and
/// are read without.
pub fn rebuild_index(table: &Table) -> Result<()> {
    let rebuild =
        |transaction: &mut lakebed_table::Transaction| transaction.rebuild_index("REBUILD INDEX", table);
    table.lake().transact(rebuild).map(drop)
}

fn problems_of(lake: &Lake, snapshot: &Snapshot) -> Vec<Error> {
    let log = snapshot.log();
    let mut problems: Vec<Error> = match log.parts().and_then(|parts| log.read_history().map(|()| parts)) {
        Ok(parts) => parts.iter().filter_map(|part| log.verify_part(part).err()).collect(),
        Err(error) => vec![error],
    };
    problems.extend(lake.log().verify_floors_and_roots().err());
    for table in log.all_tables() {
        let mut found = damaged_files(lake, snapshot, table.id).unwrap_or_else(|error| vec![error]);
        if found.is_empty() {
            let live = snapshot.table_with_id(table.id);
            found.extend(
                live.and_then(|live| {
                    live.map_or(Ok(()), |table| check_totals(&table).and_then(|()| table.verify_index()))
                })
                .err(),
            );
        }
        problems.extend(
            found.into_iter().map(|problem| problem.within(format!("table {}", log.path(table).join(".")))),
        );
    }
    problems
}

fn damaged_files(lake: &Lake, snapshot: &Snapshot, table: ObjectId) -> Result<Vec<Error>> {
    let (view, horizon, store) =
        (snapshot.log().table(table)?, snapshot.log().horizon(Some(table)), &**lake.store());
    let check_file = |file: &DataFile| {
        file.location.verify(store, file.size_bytes, file.checksums)?;
        match ParquetFile::open(store, file)?.group_starts().last() {
            Some(&rows) if rows == file.rows => Ok(()),
            _ => Err(Error::corrupt(format!(
                "{} does not have the {} rows of its entry",
                file.location, file.rows
            ))),
        }
    };
    let (files, runs) = (view.files_within(&horizon)?, view.runs_within(&horizon)?);
    Ok(lake.resources().pool.install(|| {
        let files = files.par_iter().map(|entry| check_file(&entry.file));
        files
            .chain(runs.par_iter().map(|run| run.location.verify(store, run.size_bytes, run.checksums)))
            .filter_map(Result::err)
            .collect()
    }))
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
