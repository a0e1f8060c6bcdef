//! COPY INTO a table. All files go in one commit.

use std::path::PathBuf;
use std::sync::Arc;

use lakebed_format::{Error, Field, Predicate, Result};
use lakebed_query::{Expr, Plan, Scan, ScanColumn};
use lakebed_table::{Table, Transaction};

use super::insert::{Loader, targets, writable_table};
use crate::bind::Scope;
use crate::session::Output;
use crate::sources::{CsvFiles, CsvOptions, ParquetFiles, find_files};
use crate::syntax::{Path, Properties};

pub(super) fn copy(
    scope: &Scope,
    transaction: &mut Transaction,
    name: &Path,
    pattern: &str,
    format: Option<&str>,
    options: &Properties,
) -> Result<Output> {
    let table = writable_table(scope, name)?;
    let mut loader = Loader::new(scope, &table)?;
    for path in find_files(pattern)? {
        let (plan, fields) = open(scope, &table, path.clone(), format, options)?;
        let names: Vec<String> = fields.into_iter().map(|field| field.name).collect();
        let file = path.display().to_string();
        let loaded = targets(&table, &names).and_then(|targets| loader.load(plan, &targets));
        loaded.map_err(|error| {
            if error.to_string().contains(&file) {
                error
            } else {
                error.within(format!("while loading {file}"))
            }
        })?;
    }
    transaction.set_operation("COPY");
    Ok(super::rows_written(loader.finish(transaction)?, "inserted"))
}

fn open(
    scope: &Scope,
    table: &Table,
    path: PathBuf,
    format: Option<&str>,
    options: &Properties,
) -> Result<(Plan, Vec<Field>)> {
    let extension = path.extension().map(|extension| extension.to_string_lossy().into_owned());
    match format.or(extension.as_deref()).unwrap_or_default().to_lowercase().as_str() {
        "parquet" | "parq" | "pq" => {
            if let Some((option, _)) = options.first() {
                return Err(Error::unsupported(format!("the Parquet option {option}")));
            }
            let files = ParquetFiles::open(&[path])?;
            let fields = files.schema.fields().to_vec();
            let columns = fields
                .iter()
                .map(|field| ScanColumn {
                    field: field.clone(),
                    data_type: scope.arrow_type(&field.data_type),
                })
                .collect();
            Ok((
                Plan::scan(
                    Arc::new(Scan::new(columns, (0..fields.len()).collect(), Expr::and([]), Predicate::TRUE)),
                    files.splits(),
                ),
                fields,
            ))
        }
        "csv" | "tsv" | "txt" => CsvFiles::for_table(path, CsvOptions::parse(options)?, table.schema())
            .map(|files| (files.plan(scope), files.fields)),
        other if format.is_some() || ["json", "jsonl", "gz", "zst"].contains(&other) => {
            Err(Error::unsupported(format!("COPY from {other} files")))
        }
        _ => Err(Error::invalid(format!(
            "the name of {} does not tell its format; add USING CSV or USING PARQUET",
            path.display()
        ))),
    }
}
