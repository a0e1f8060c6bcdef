//! OPTIMIZE, VACUUM, MAINTAIN, EXPORT and BACKUP, which are in no transaction; RESTORE and UNDROP.

use lakebed_catalog::{Catalog, Report};
use lakebed_compaction::{Backup, Optimize, Vacuum, maintain, maintain_table};
use lakebed_format::{Error, Predicate, Result};
use lakebed_plan::Planner;
use lakebed_plan::lower::exact_predicate;
use lakebed_syntax::compose::{self, TARGET_HINT};
use lakebed_syntax::{Path, Privileges, Upkeep};
use lakebed_table::engine::{EngineLake, EngineTable};
use lakebed_table::{Lake, Transaction};
use sqlparser::ast::{Expr, TableVersion};

use crate::output::Output;

pub(crate) fn run(planner: &Planner, lake: &Lake, upkeep: &Upkeep) -> Result<Output> {
    let operated = |table: &Path| planner.catalog.own_table(table, Privileges::OPERATE);
    let is_of_lake = matches!(upkeep, Upkeep::Maintain(None) | Upkeep::Vacuum { table: None, .. });
    is_of_lake.then(|| planner.catalog.check_instance_admin("maintain the whole lake")).transpose()?;
    let report = match upkeep {
        Upkeep::Optimize { table, filter, zorder } => {
            let predicate =
                filter.as_ref().map_or(Ok(Predicate::TRUE), |filter| partitions(planner, table, filter))?;
            Optimize::new().partitions_by(predicate).zorder_by(zorder).run(&operated(table)?)
        }
        Upkeep::Vacuum { table, is_dry } => {
            let table = table.as_ref().map(operated).transpose()?;
            let vacuum = table.as_ref().map_or_else(|| Vacuum::lake(lake), Vacuum::table);
            if *is_dry {
                let mut files = vacuum.dry_run()?;
                // The files of the log are those of all tables.
                if let Some(table) = table.as_ref().filter(|_| !planner.catalog.is_unrestricted()) {
                    files.retain(|file| file.path.starts_with(&table.object().folder()));
                }
                return Report::of(files)
                    .text("path", |file| file.path.clone())
                    .text("reason", |file| file.reason.to_owned())
                    .number("bytes", |file| {
                        lake.store().open(&file.path).ok().map(|source| source.size_bytes())
                    })
                    .finish()
                    .map(super::rows);
            }
            vacuum.run()
        }
        Upkeep::Maintain(Some(table)) => maintain_table(&operated(table)?),
        Upkeep::Export(table) => {
            let location = planner
                .catalog
                .own_table(table, Privileges::ALTER.and(Privileges::SELECT))?
                .export_iceberg()?;
            return Report::of([location]).text("metadata_location", String::clone).finish().map(super::rows);
        }
        Upkeep::Backup { target, connection, keep } => {
            let target = planner.catalog.backup_target(target, connection.as_deref())?;
            let copied = keep.iter().copied().fold(Backup::new(lake), Backup::keep).run_into(target)?;
            return Ok(Output::done(format!("backed up {copied}")));
        }
        Upkeep::Maintain(None) => maintain(lake),
    }?;
    if is_of_lake {
        lake.on_trunk().transact(lakebed_catalog::sweep)?;
    }
    Ok(Output::Done { message: report.to_string(), rows: report.rows_expired })
}

fn partitions(planner: &Planner, table: &Path, filter: &Expr) -> Result<Predicate> {
    let from = vec![compose::alone(compose::hinted_table(table, None, TARGET_HINT))];
    let query = planner.bind(&*compose::select(true, Vec::new(), from, Some(filter.clone()))?)?.query;
    exact_predicate(&planner.optimize_into_one_tree(query)?.root)
        .ok_or_else(|| Error::invalid("the WHERE of OPTIMIZE must compare partition columns with constants"))
}

pub(super) fn restore(
    planner: &Planner,
    transaction: &mut Transaction,
    name: &Path,
    version: &TableVersion,
) -> Result<Output> {
    let table =
        planner.catalog.own_table(name, Privileges::ALTER.and(Privileges::INSERT).and(Privileges::DELETE))?;
    planner.catalog.check_not_synced(table.object())?;
    let name = table.name();
    let old = planner.table_as_of(&name, Some(version))?;
    let table = transaction.restore_table(name, old.version())?;
    Ok(Output::done(format!(
        "table {} restored to version {}, with {} rows",
        table.object().name,
        old.version(),
        table.totals()?.rows
    )))
}

pub(super) fn undrop(catalog: &Catalog, transaction: &mut Transaction, name: &Path) -> Result<Output> {
    catalog.check_undrop(&catalog.name(name, 3))?;
    transaction
        .undrop_table(catalog.name(name, 3))
        .map(|table| Output::done(format!("table {} undropped", table.object().name)))
}
