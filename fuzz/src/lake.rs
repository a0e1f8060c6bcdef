//! A small lake with a bit of everything, and a use of it that reads all of that.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Int32Type;
use lakebed_compaction::{Optimize, Vacuum, check};
use lakebed_format::Result;
use lakebed_format::store::{MemoryStore, Store};
use lakebed_table::engine::{EngineLakeOptions, EngineTransaction};
use lakebed_table::{ChangeMode, KeyMode, Lake, Schema, Table, TableOptions, Transform, Version, col};

use crate::RESOURCES;

/// It has a checkpoint, and records after that.
pub static BASE: LazyLock<MemoryStore> = LazyLock::new(|| build().expect("the base lake"));

pub fn rows(ids: impl Iterator<Item = i64> + Clone, sequence: i64) -> RecordBatch {
    let lists = ids.clone().map(|id| Some([Some(id as i32), None]));
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone())) as ArrayRef),
        ("part", Arc::new(StringArray::from_iter_values(ids.clone().map(|id| ["a", "b"][id as usize % 2])))),
        ("seq", Arc::new(Int64Array::from_iter_values(ids.map(|_| sequence)))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ])
    .expect("columns of one length")
}

pub fn options() -> Result<TableOptions> {
    Ok(TableOptions::new(Schema::from_arrow(&rows(0..0, 0).schema())?)
        .partition_by("part", Transform::Identity))
}

pub fn open(store: &MemoryStore) -> Result<Lake> {
    Lake::options().thread_pool(RESOURCES.pool.clone()).user("u").open_store(Arc::new(store.clone()))
}

fn build() -> Result<MemoryStore> {
    let store = MemoryStore::new(1);
    let lake = open(&store)?;
    let keyed = options()?.primary_key(["id"], KeyMode::Enforced).property("sequence_column", "seq");
    let table = lake.create_table("t", keyed)?.append([rows(0..8, 0)])?.upsert([rows(7..9, 1)])?;
    Optimize::new().run(&table.delete(col("id").eq(2))?)?;
    table.delete(col("id").eq(4))?;
    while !store.paths().iter().any(|path| path.starts_with("checkpoints/")) {
        lake.transact(|transaction| transaction.once("app", transaction.base().version().0))?;
    }
    table.upsert([rows(1..2, 2)]).map(|_| store)
}

/// A store of its own, with the files of `store`.
pub fn copy(store: &MemoryStore) -> MemoryStore {
    let copy = MemoryStore::new(2);
    copy.clock().jump(60_000_000);
    store.paths().iter().for_each(|path| copy.overwrite(path, contents(store, path)));
    copy
}

pub fn contents(store: &MemoryStore, path: &str) -> Vec<u8> {
    store.read(path).ok().flatten().expect("a listed file").to_vec()
}

/// A frame of `kind` whose body is the first `length` of `bytes`.
pub fn frame(kind: u8, bytes: &[u8], length: usize) -> Vec<u8> {
    let frame = [b"LKBD\x01\x00", &[kind, 0][..], &(length as u32).to_le_bytes(), bytes].concat();
    [&frame[..], &crc32fast::hash(&frame).to_le_bytes()].concat()
}

/// The body and the attachment of a frame that is not compressed.
pub fn unframed(frame: &[u8]) -> Vec<u8> {
    frame[12..frame.len() - 4].to_vec()
}

fn drain(mut batches: lakebed_table::Batches) -> Result<()> {
    batches.try_for_each(|batch| batch.map(drop))
}

fn use_table(table: &Table) -> Result<()> {
    let steps = [
        table.scan().with_row_ids().read().and_then(drain),
        table.scan().filter(col("id").eq(7)).read().and_then(drain),
        table.scan().filter(col("part").eq("a").and(col("seq").lt(2))).read().and_then(drain),
        table.history().and_then(|history| {
            let first = history.first().map_or(Version(0), |entry| entry.version);
            drain(table.changes(first).mode(ChangeMode::Original).read()?)?;
            drain(
                table
                    .at_time(history.get(history.len() / 2).map_or(0, |entry| entry.time_micros))?
                    .scan()
                    .read()?,
            )
        }),
        match table.primary_key() {
            Some(_) => table.upsert([rows(3..5, 9)]).map(drop),
            None => table.delete(col("id").eq(3)).map(drop),
        },
    ];
    steps.into_iter().collect()
}

/// Reads, writes and checks the lake, and returns the first error. One input in four gets the slow steps too.
pub fn use_lake(store: &MemoryStore, input: &[u8]) -> Result<()> {
    let (lake, is_thorough) = (open(store)?, crc32fast::hash(input).is_multiple_of(4));
    let mut steps = Vec::new();
    for name in lake.snapshot()?.table_names() {
        let table = lake.table(name)?;
        steps.push(use_table(&table));
        if is_thorough {
            steps.extend([Optimize::new().run(&table).map(drop), table.export_iceberg().map(drop)]);
        }
    }
    if is_thorough {
        steps.push(check(&lake).and_then(|problems| problems.into_iter().next().map_or(Ok(()), Err)));
        store.clock().jump(3 * 86_400_000_000);
        steps.push(Vacuum::lake(&lake).run().map(drop));
    }
    steps.into_iter().collect()
}
