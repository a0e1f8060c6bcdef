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
    let (snapshot, mut report, mut failure) = (lake.snapshot()?, Report::default(), None::<Error>);
    for object in snapshot.log().objects().filter(|object| object.as_table().is_some()) {
        let name = snapshot.log().path(object).join(".");
        match snapshot
            .table_with_id(object.id)
            .and_then(|table| table.as_ref().map_or(Ok(Report::default()), tend))
        {
            Ok(done) => report += done,
            // It was dropped meanwhile.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => failure = failure.or(Some(error.within(format!("table {name}")))),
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

fn tend(table: &Table) -> Result<Report> {
    if table.settings().iceberg.is_continuous {
        // A writer may have stopped between its commit and its export.
        lakebed_iceberg::export::export(table.lake().log(), table.object().id)?;
    }
    let mut report = expiry::expire(table)?;
    report += compact(table, "COMPACT", Aim::Due, &[], Table::all_files)?;
    Ok(report)
}
