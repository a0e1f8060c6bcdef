//! What is due: expiry, then compaction, then a VACUUM.

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable};
use lakebed_table::{Lake, Table};

use crate::optimize::compact;
use crate::select::Aim;
use crate::{Report, Vacuum, expiry};

/// Does whatever is due in all tables of `lake`: expiry, compaction and vacuum. A table that fails
/// holds up no other, and its error is returned at the end.
///
/// Compaction is due where it pays: a row's file at least doubles each time that it is merged, and
/// is otherwise rewritten only once a sixteenth of it is deleted.
pub fn maintain(lake: &Lake) -> Result<Report> {
    let (newest, mut report, mut failure) = (lake.snapshot()?, Report::default(), None::<Error>);
    newest.log().check_writable()?;
    // Expired rows must leave the branches too.
    let branches = newest.log().branches().map(|branch| Some(branch.definition.id));
    for branch in [None].into_iter().chain(branches) {
        let snapshot = newest.on(branch)?;
        let log = snapshot.log();
        for object in log.objects().filter(|object| object.as_table().is_some() && log.is_own(object)) {
            let table = snapshot.table_with_id(object.id);
            match table.and_then(|table| table.as_ref().map_or(Ok(Report::default()), tend_unless_shared)) {
                Ok(done) => report += done,
                // It was dropped meanwhile.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    failure = failure.or(Some(error.within(format!("table {}", log.path(object).join(".")))))
                }
            }
        }
    }
    report += Vacuum::lake(lake).if_due().run()?;
    if let Some(system) = lake.system_lake(false)? {
        report += maintain(&system).map_err(|error| error.within("the lake of the audit"))?;
    }
    failure.map_or(Ok(report), Err)
}

/// [`maintain`] for one table.
pub fn maintain_table(table: &Table) -> Result<Report> {
    let mut report = tend(table)?;
    report += Vacuum::table(table).if_due().run()?;
    Ok(report)
}

/// A branch that has not written a table shares all its files with the trunk, and a compaction would copy them.
fn tend_unless_shared(table: &Table) -> Result<Report> {
    match table.snapshot().log().branch() {
        Some(branch) if table.is_unchanged_since(branch.start)? => expiry::expire(table),
        _ => tend(table),
    }
}

fn tend(table: &Table) -> Result<Report> {
    if table.settings().iceberg.is_continuous && table.lake().branch_id().is_none() {
        // A writer may have stopped between its commit and its export.
        lakebed_iceberg::export::export(table.lake().log(), table.object().id)?;
    }
    let mut report = expiry::expire(table)?;
    report += compact(table, "COMPACT", Aim::Due, &[], Table::all_files)?;
    Ok(report)
}
