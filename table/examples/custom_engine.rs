//! A tiny engine: a coordinator plans a scan, and workers of its own sum the splits.

use std::path::Path;
use std::sync::Arc;

use lakebed_table::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use lakebed_table::arrow::datatypes::Int64Type;
use lakebed_table::{Lake, Result, ScanBuilder, Schema, Split, Table, TableOptions, Transform, col};

fn scan(table: &Table) -> ScanBuilder {
    table.scan().select(["amount"]).filter(col("shop").lt(4))
}

/// It needs only the lake's place and bytes, so it could run on another machine.
fn worker(lake: &Path, split: &[u8]) -> Result<i64> {
    let batches = scan(&Lake::open(lake)?.table("sales")?).read_split(&Split::from_bytes(split)?)?;
    batches.map(|batch| Ok(batch?.column(0).as_primitive::<Int64Type>().iter().flatten().sum::<i64>())).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let column =
        |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..10_000).map(value))) as ArrayRef;
    let sales = RecordBatch::try_from_iter([("shop", column(|row| row % 10)), ("amount", column(|_| 3))])?;
    let folder = tempfile::tempdir()?;
    let options =
        TableOptions::new(Schema::from_arrow(&sales.schema())?).partition_by("shop", Transform::Identity);
    let table = Lake::open(folder.path())?.create_table("sales", options)?.append([sales])?;

    let plan = scan(&table).plan()?;
    let tasks = plan.splits().iter().map(Split::to_bytes).collect::<Result<Vec<_>>>()?;
    let total: Result<i64> = std::thread::scope(|scope| {
        let workers: Vec<_> = tasks.iter().map(|task| scope.spawn(|| worker(folder.path(), task))).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).sum()
    });

    println!("{} splits; {:?}", tasks.len(), plan.metrics());
    assert_eq!((total?, plan.metrics().files_pruned_by_partition), (12_000, 6));
    Ok(())
}
