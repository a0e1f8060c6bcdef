//! OPTIMIZE, VACUUM, MAINTAIN and EXPORT, which commit by themselves; RESTORE and UNDROP.

use lakebed_catalog::{Catalog, Report};
use lakebed_compaction::{Optimize, Vacuum, maintain, maintain_table};
use lakebed_format::{Error, Predicate, Result};
use lakebed_plan::Planner;
use lakebed_plan::lower::exact_predicate;
use lakebed_syntax::compose::{self, TARGET_HINT};
use lakebed_syntax::{Path, Upkeep};
use lakebed_table::engine::{EngineLake, EngineTable};
use lakebed_table::{Lake, Transaction};
use sqlparser::ast::{Expr, TableVersion};

use crate::output::Output;

pub(crate) fn run(planner: &Planner, lake: &Lake, upkeep: &Upkeep) -> Result<Output> {
    let report = match upkeep {
        Upkeep::Optimize { table, filter, zorder } => {
            let predicate =
                filter.as_ref().map_or(Ok(Predicate::TRUE), |filter| partitions(planner, table, filter))?;
            Optimize::new().partitions_by(predicate).zorder_by(zorder).run(&planner.catalog.own_table(table)?)
        }
        Upkeep::Vacuum { table, is_dry } => {
            let table = table.as_ref().map(|table| planner.catalog.own_table(table)).transpose()?;
            let vacuum = table.as_ref().map_or_else(|| Vacuum::lake(lake), Vacuum::table);
            if *is_dry {
                return Report::of(vacuum.dry_run()?)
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
        Upkeep::Maintain(Some(table)) => maintain_table(&planner.catalog.own_table(table)?),
        Upkeep::Export(table) => {
            let location = planner.catalog.own_table(table)?.export_iceberg()?;
            return Report::of([location]).text("metadata_location", String::clone).finish().map(super::rows);
        }
        Upkeep::Maintain(None) => maintain(lake),
    }?;
    if matches!(upkeep, Upkeep::Maintain(None) | Upkeep::Vacuum { table: None, .. }) {
        lake.transact(lakebed_catalog::volumes::sweep)?;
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
    let name = planner.catalog.own_table(name)?.name();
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
    transaction
        .undrop_table(catalog.name(name, 3))
        .map(|table| Output::done(format!("table {} undropped", table.object().name)))
}
