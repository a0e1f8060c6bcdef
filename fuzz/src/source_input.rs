//! The input is what another system sends or has stored. Its first byte says as what: a value of PostgreSQL's COPY,
//! messages of its replication, a file of Hive's text, or a commit of a Delta table. The second picks the type.

use std::sync::{Arc, LazyLock};

use lakebed_connect::{Request, fuzzing, open_delta};
use lakebed_format::store::{MemoryStore, Outside};
use lakebed_format::{Predicate, Result};
use lakebed_query::Context;
use lakebed_table::col;

use crate::RESOURCES;

/// It stands between the messages of a replication.
const SEPARATOR: u8 = 0xfe;

const DELTA_COMMIT: &str = r#"{"protocol":{"minReaderVersion":3,"readerFeatures":["deletionVectors","columnMapping"]}}
{"metaData":{"schemaString":"{\"type\":\"struct\",\"fields\":[{\"name\":\"id\",\"type\":\"long\"},{\"name\":\"day\",\"type\":\"date\"},{\"name\":\"a\",\"type\":{\"type\":\"array\",\"elementType\":\"decimal(5,2)\"}}]}","partitionColumns":["day"],"configuration":{}}}
{"add":{"path":"a%20b.parquet","size":9,"partitionValues":{"day":"2027-01-01"},"stats":"{\"numRecords\":3,\"minValues\":{\"id\":1},\"maxValues\":{\"id\":7},\"nullCount\":{\"id\":0}}"}}
{"remove":{"path":"c.parquet","deletionVector":{"storageType":"i","pathOrInlineDv":"00000","sizeInBytes":4,"cardinality":1}}}"#;

/// A few of each kind.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let replication = |value: &str| {
        let row =
            [&b"\0\x02t\0\0\0\x017t"[..], &(value.len() as u32).to_be_bytes(), value.as_bytes()].concat();
        let relation = b"R\0\0\0\x01public\0t\0d\0\x02\x01id\0\0\0\0\0\0\0\0\0\0c\0\0\0\0\0\0\0\0\0".to_vec();
        let update = [&b"U\0\0\0\x01K"[..], &row, b"N", &row].concat();
        [b"B\0\0\0\0\0\0\0\x09".to_vec(), relation, update].join(&SEPARATOR)
    };
    let samples = [
        (0, b"\0\0\0\0\0\0\0\x07".to_vec()),
        (0, b"\0\x02\0\0\x40\0\0\x02\0\x01\x13\x88".to_vec()),
        (1, replication("{1.5,\"-2e3\",NULL}")),
        (1, replication("0044-03-15 12:00:00.5+01:30 BC")),
        (1, replication("-12.50")),
        (2, b"12.345\x01a\x031\x02b\\\x02\x03\\N\n2027-01-01 10:00:00\x01\n".to_vec()),
        (3, DELTA_COMMIT.into()),
    ];
    let with_each_type = |(kind, bytes): (u8, Vec<u8>)| {
        (0..fuzzing::types().len() as u8).map(move |choice| [&[kind, choice], &bytes[..]].concat())
    };
    samples.into_iter().flat_map(with_each_type).collect()
});

pub(crate) fn read(input: &[u8]) -> Result<()> {
    let [kind, choice, bytes @ ..] = input else { return Ok(()) };
    let types = fuzzing::types();
    let data_type = &types[usize::from(*choice) % types.len()];
    let stored_as = |path: &str| {
        let store = MemoryStore::new(1);
        store.overwrite(path, bytes.to_vec());
        Arc::new(Outside::confined(Arc::new(store)))
    };
    match kind % 4 {
        0 => fuzzing::copied_value(bytes, data_type),
        1 => {
            fuzzing::replication_messages(&Vec::from_iter(bytes.split(|byte| *byte == SEPARATOR)), data_type)
        }
        2 => fuzzing::hive_text(stored_as("file").open("memory/file")?, data_type),
        _ => {
            let table = open_delta(&stored_as("t/_delta_log/00000000000000000000.json"), "memory/t")?;
            let predicate = col("id").lt(5).bind(table.schema()).unwrap_or(Predicate::TRUE);
            let (context, snapshots) = (Context::new(RESOURCES.clone()), Default::default());
            table
                .scan(&Request {
                    columns: &[],
                    predicate: &predicate,
                    limit: None,
                    context: &context,
                    snapshots: &snapshots,
                })
                .map(drop)
        }
    }
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}
