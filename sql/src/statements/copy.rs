//! COPY into a table, with all its files in one commit.

use lakebed_catalog::{Flow, volumes};
use lakebed_files::File;
use lakebed_format::{Error, Field, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{CopyIn, CopySource, Privileges};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTable, EngineTransaction};

use crate::loading::evolution::evolve;
use crate::loading::files::{Load, Loaded, check_options, skipped};
use crate::loading::rows::{Loader, query_targets};
use crate::output::{Output, rows_written};

pub(super) fn copy_in(
    planner: &Planner,
    transaction: &mut Transaction,
    copy: &CopyIn,
    purges: &mut Vec<File>,
) -> Result<Output> {
    let table = planner
        .catalog
        .writable_table(&copy.table, Privileges::INSERT.and_if(copy.evolves_schema, Privileges::ALTER))?;
    transaction.set_operation("COPY");
    let clause = match &copy.source {
        CopySource::Files(clause) => clause,
        CopySource::Query(_) if copy.purges || copy.continues => {
            return Err(Error::unsupported("PURGE or ON_ERROR=CONTINUE with a query"));
        }
        CopySource::Query(query) => {
            let (query, flow) = planner.traced(query)?;
            let columns = query
                .names
                .iter()
                .zip(query.plan.types())
                .map(|(name, data_type)| Field::of_query(name, data_type));
            let table = if copy.evolves_schema {
                evolve(transaction, &table, &columns.collect::<Result<Vec<_>>>()?)?
            } else {
                table
            };
            let mut loader = Loader::new(planner, &table)?;
            let targets = query_targets(&table, &copy.columns, &query.names)?;
            loader.load(query.plan, &targets)?;
            planner.catalog.note_flow(
                table.object(),
                &Vec::from_iter(targets.iter().map(|field| &field.name)),
                &flow,
                "COPY",
            );
            return Ok(rows_written(loader.finish(transaction)?, "inserted"));
        }
    };
    check_options(clause)?;
    let (volume, mut files) = volumes::data_files(&planner.catalog, clause, copy.purges)?;
    planner.catalog.note_flow(
        table.object(),
        &[""; 0],
        &Flow::of(planner.catalog.asset_of_files(clause)?),
        "COPY",
    );
    let mut loaded = vec![Loaded::default(); files.len()];
    Load { planner, table: &table, copy, clause, is_pipe: false, upserts: false, small_bytes: 0 }.run(
        transaction,
        &files,
        &mut loaded,
    )?;
    let mut output = rows_written(loaded.iter().map(|file| file.rows).sum(), "inserted");
    if let Output::Done { message, .. } = &mut output {
        message.push_str(&if files.is_empty() {
            ", as the volume has no such files".to_owned()
        } else {
            skipped(&loaded)
        });
    }
    // A file with rows that were left out stays.
    let mut is_whole = loaded.iter().map(|file| copy.purges && file.skipped == 0 && file.failure.is_none());
    files.retain(|_| is_whole.next() == Some(true));
    match volume {
        Some(volume) if volume.is_inside() => volume.remove(transaction, &files)?,
        _ => purges.extend(files),
    }
    Ok(output)
}
