//! The input is a set of positions. It is held to a plain set, and then deleted from a file of the lake.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use lakebed_format::{DeletionVector, Positions, Result, decode_positions, encode_positions};
use lakebed_table::col;
use serde_json::Value;

use crate::record::{self, body_length, record_of};

const ROWS: std::ops::Range<u32> = 3..70_000;

/// A record that deletes rows, and what its attachment has before their positions.
static RECORD: LazyLock<(Value, Vec<u8>)> = LazyLock::new(|| {
    let record = record_of(|lake| lake.table("t")?.delete(col("id").eq(0)).map(drop));
    let (body, attachment) = record.split_at(body_length(&record));
    let mut body: Value = serde_json::from_slice(body).expect("a record");
    let positions = length_in(&mut body).as_u64().expect("a length") as usize;
    (body, attachment[..attachment.len() - positions].to_vec())
});

fn length_in(record: &mut Value) -> &mut Value {
    &mut record["transactions"][0]["actions"][0]["write"]["delete_rows"][0]["size_bytes"]
}

/// An array, runs and a bitmap.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let mut runs = Positions::from_iter((0..900).chain(65_000..66_000));
    runs.optimize();
    [[0].into(), runs, (0..9000).step_by(2).collect()].iter().map(encode_positions).collect()
});

fn compare(positions: &Positions) {
    assert_eq!(decode_positions(&encode_positions(positions)).ok().as_ref(), Some(positions));
    let changes = Positions::from([0, 5, 65_536]);
    let [ours, theirs] = [positions, &changes].map(|set| set.range(ROWS).collect::<BTreeSet<u32>>());
    let expected = Vec::from_iter(&ours ^ &theirs);
    let vector = DeletionVector { base: Some(Arc::new(positions.clone())), changes: Some(Arc::new(changes)) };
    assert_eq!(Vec::from_iter(vector.within(ROWS.start.into()..ROWS.end.into())), expected);
    let mut words = vec![0; ROWS.len().div_ceil(64)];
    vector.flip(ROWS, &mut words);
    assert_eq!(words.iter().map(|word| word.count_ones() as usize).sum::<usize>(), expected.len());
}

pub(crate) fn read(input: &[u8]) -> Result<()> {
    compare(&decode_positions(input)?);
    let mut body = RECORD.0.clone();
    *length_in(&mut body) = input.len().into();
    let outcome = record::read(&[body.to_string().as_bytes(), &RECORD.1, input].concat());
    // The other seeds delete rows that the file does not have.
    if input == SEEDS[0] { outcome } else { Ok(()) }
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}
