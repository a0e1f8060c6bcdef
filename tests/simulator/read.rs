//! Reads the lake, and holds what it gets to the model.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use lakebed_format::Predicate;
use lakebed_iceberg::export::Folder;
use lakebed_iceberg::read::IcebergTable;
use lakebed_query::{Context, Expr, Scan, ScanColumn};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTable};
use lakebed_table::{ErrorKind, Lake, Result, ScanBuilder, Schema, Table, Version, col};

use crate::model::Row;
use crate::process::Process;
use crate::write::KEYS;

pub fn rows_in(columns: &[ArrayRef]) -> Vec<Row> {
    let [keys, stamps] =
        [0, 1].map(|column| columns[column].as_primitive::<Int64Type>().values().iter().copied());
    keys.zip(stamps).collect()
}

pub fn columns(schema: &Schema) -> Vec<ScanColumn> {
    schema
        .fields()
        .iter()
        .map(|field| ScanColumn { data_type: field.data_type.to_arrow(), field: field.clone() })
        .collect()
}

pub fn scanned(scan: ScanBuilder) -> Result<Vec<Row>> {
    let mut rows =
        scan.read()?.map(|batch| Ok(rows_in(batch?.columns()))).collect::<Result<Vec<_>>>()?.concat();
    rows.sort_unstable();
    Ok(rows)
}

fn expected(process: &Process, table: &Table, version: Version) -> Vec<Row> {
    let state = process.world.state();
    let lake = &state.model.versions[version.0 as usize];
    let is_on_branch = table.snapshot().log().branch().is_some_and(|branch| branch.start <= version);
    let tables = if is_on_branch { &lake.branch.as_ref().unwrap().tables } else { &lake.tables };
    tables[&*table.object().name].iter().copied().collect()
}

/// Scans `table`, and looks up one key.
pub fn compare(process: &mut Process, table: &Table) -> Result<()> {
    let (mut rows, key) = (expected(process, table, table.version()), process.rng.i64(0..KEYS));
    assert_eq!(scanned(table.scan())?, rows, "{table:?}");
    assert_eq!(table.totals()?.rows, rows.len() as u64, "{table:?}");
    rows.retain(|row| row.0 == key);
    assert_eq!(scanned(table.scan().filter(col("key").eq(key)))?, rows, "{table:?}, key {key}");
    Ok(())
}

pub fn read(process: &mut Process, lake: &Lake) -> Result<()> {
    let known = process.world.state().model.newest();
    let snapshot = lake.snapshot()?;
    assert!(snapshot.version().0 >= known, "it sees {snapshot:?} after version {known} was committed");
    for name in snapshot.table_names() {
        compare(process, &snapshot.table(name)?)?;
    }
    // Retention goes by the clock, with or without a VACUUM.
    process.deserved = Some(ErrorKind::Expired);
    let version = Version(process.rng.u64(1..=snapshot.version().0));
    let earlier = snapshot.table(process.table())?.at_version(version)?;
    assert_eq!(expected(process, &earlier, earlier.version()), expected(process, &earlier, version));
    compare(process, &earlier)
}

/// Reads the newest export of `table` as another engine would, and returns its version.
pub fn compare_export(process: &Process, table: &Table) -> Result<Option<Version>> {
    let lake = table.lake();
    let Some(export) = Folder::new(lake.store(), table.object()).current()? else { return Ok(None) };
    let (version, mut rows) = (export.version(), Vec::new());
    let exported = IcebergTable::new(&lake.outside(), export.metadata)?;
    let scan = Arc::new(Scan::new(columns(exported.schema()), vec![0, 1], Expr::and([]), Predicate::TRUE));
    let files = exported.plan(&Predicate::TRUE, &Context::new(lake.resources().clone()))?.files;
    for split in files.splits(lake.resources())? {
        for batch in scan.read(&split)? {
            rows.extend(rows_in(&batch?.arrays()?));
        }
    }
    rows.sort_unstable();
    assert_eq!(rows, expected(process, table, version), "the export of {table:?} at version {version}");
    Ok(Some(version))
}

pub fn export(process: &mut Process, lake: &Lake) -> Result<()> {
    let table = lake.table(process.table())?;
    let changed = table.history()?.last().map(|entry| entry.version);
    table.export_iceberg()?;
    assert!(compare_export(process, &table)? >= changed, "the export of {table:?} is behind");
    Ok(())
}
