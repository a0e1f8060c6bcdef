//! The input is the body and the attachment of the lake's next record.

use std::sync::LazyLock;

use lakebed_compaction::Vacuum;
use lakebed_format::Result;
use lakebed_table::{Alteration, Field, KeyMode, Lake, Transaction, Transform, Type, Version, col};
use serde_json::Value;

use crate::lake::{BASE, contents, copy, frame, open, options, rows, unframed, use_lake};

static NEXT: LazyLock<String> = LazyLock::new(|| {
    let version = open(&BASE).and_then(|lake| lake.snapshot()).expect("the base lake").version();
    format!("log/{:020}.commit", version.0 + 1)
});

/// The record of `work` on the base lake.
pub(crate) fn record_of(work: impl FnOnce(&Lake) -> Result<()>) -> Vec<u8> {
    let store = copy(&BASE);
    // A VACUUM would take its own record.
    store.inject(|operation, _| {
        (operation == lakebed_format::store::Operation::Delete).then_some(lakebed_format::store::Fault::Fail)
    });
    let _ = open(&store).and_then(|lake| work(&lake));
    unframed(&contents(&store, &NEXT))
}

/// Records of each kind of action.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let steps: [fn(&mut Transaction) -> Result<()>; 9] = [
        |change| change.upsert("t", [rows(5..12, 3)]).map(drop),
        |change| change.delete("t", col("part").eq("a")).map(drop),
        |change| change.restore_table("t", Version(3)).map(drop),
        |change| change.clone_table("c", &change.table("t")?).map(drop),
        |change| change.create_tag("t", "tag", Version(2)),
        |change| change.drop_table("t"),
        |change| {
            change.alter_table("t", Alteration::add_column(Field::new("x", Type::Int), Some(7.into())))?;
            change.alter_table("t", Alteration::add_partition_field("id", Transform::Truncate(4))).map(drop)
        },
        |change| {
            let options = options()?.cluster_by(["id"], 2).sort_by("seq").bloom_filter("b", "id");
            change.create_table("u", options.primary_key(["id", "part"], KeyMode::Unchecked))?;
            change.append("u", [rows(0..3, 0)]).map(drop)
        },
        |change| change.create_schema("s").and_then(|()| change.rename_table("t", "s.t")),
    ];
    let records = steps.map(|step| record_of(|lake| lake.transact(step).map(drop)));
    records.into_iter().chain([record_of(|lake| Vacuum::lake(lake).run().map(drop))]).collect()
});

/// Where the JSON at the start of `input` ends.
pub(crate) fn body_length(input: &[u8]) -> usize {
    let mut values = serde_json::Deserializer::from_slice(input).into_iter::<Value>();
    if values.next().is_some_and(|value| value.is_ok()) { values.byte_offset() } else { input.len() }
}

pub(crate) fn read(input: &[u8]) -> Result<()> {
    let store = copy(&BASE);
    store.overwrite(&NEXT, frame(b'R', input, body_length(input)));
    use_lake(&store, input)
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}
