//! What one thread reads in a second: from plain memory, through each kernel, and through each decoder.
//! Each line is a name and two rates, apart by tabs.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use lakebed_benches::kernels::{self, ROWS};
use lakebed_query::kernels::Isa;
use lakebed_table::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use lakebed_table::{Lake, Schema, TableOptions};

use crate::{Outcome, timed};

fn best(mut work: impl FnMut() -> Outcome) -> Outcome<f64> {
    (0..3).try_fold(f64::INFINITY, |best, _| Ok(timed(&mut work)?.0.min(best)))
}

/// The rates of bytes over all `batches`, and over one that stays in the cache.
fn stream(name: &str, bits: usize, batches: usize, mut read: impl FnMut(usize)) -> Outcome {
    let mut rate = |step: usize| {
        let pass = || {
            (0..batches).for_each(|batch| read(black_box(batch * step)));
            Ok(())
        };
        best(pass).map(|seconds| (batches * ROWS * bits / 8) as f64 / seconds)
    };
    println!("{name}\t{}\t{}", rate(1)?, rate(0)?);
    Ok(())
}

pub fn of_kernels(batches: usize) -> Outcome {
    let words: Vec<u64> = (0..(batches * ROWS) as u64).collect();
    stream("plain reading", 64, batches, |batch| {
        black_box(words[batch * ROWS..][..ROWS].iter().fold(0, |all, word| all ^ word));
    })?;
    drop(words);
    let mut outcomes = Vec::new();
    kernels::visit(batches, |name, bits, kernel| {
        outcomes.push(stream(name, bits, batches, |batch| kernel(Isa::best(), batch)));
    });
    outcomes.into_iter().collect()
}

/// The rates of stored bytes and of values, in a scan of a column whose values suit one encoding.
pub fn of_decoders(folder: &Path, batches: usize) -> Outcome {
    fn numbers(value: impl FnMut(usize) -> i64) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(value)))
    }
    fn texts(value: impl FnMut(usize) -> String) -> ArrayRef {
        Arc::new(StringViewArray::from_iter_values((0..ROWS).map(value)))
    }
    type Column = fn(&mut fastrand::Rng) -> ArrayRef;
    let columns: [(&str, Column); 6] = [
        ("plain numbers", |random| numbers(|_| random.i64(..))),
        ("deltas of 24 bits", |random| numbers(|_| random.i64(0..1 << 23))),
        ("a dictionary of 1,000 numbers", |random| numbers(|_| random.i64(0..1000) << 20)),
        ("a dictionary of 1,000 strings", |random| texts(|_| format!("value {}", random.u32(..1000)))),
        ("plain strings", |random| texts(|_| (0..8).map(|_| char::from(random.u8(..128))).collect())),
        ("strings under zstd", |random| texts(|_| format!("a line of text about {}", random.u32(..)))),
    ];
    let (mut random, writer) = (fastrand::Rng::with_seed(1), Lake::open(folder)?);
    let reader = Lake::options().threads(1).open(folder)?;
    for (number, (name, column)) in columns.into_iter().enumerate() {
        let (mut batch, table) =
            (|| RecordBatch::try_from_iter([("c", column(&mut random))]), format!("t{number}"));
        let options = TableOptions::new(Schema::from_arrow(&batch()?.schema())?);
        writer.create_table(&*table, options)?.append((0..batches).map(|_| batch()))?;
        let (table, mut decoded) = (reader.table(&*table)?, 0);
        let plan = table.scan().plan()?;
        let seconds = best(|| {
            decoded = 0;
            for split in plan.splits() {
                table
                    .scan()
                    .read_split(split)?
                    .try_for_each(|batch| batch.map(|batch| decoded += batch.num_rows()))?;
            }
            Ok(())
        })?;
        if decoded != batches * ROWS {
            return Err(format!("{name}: {decoded} rows were read").into());
        }
        println!("{name}\t{}\t{}", table.totals()?.bytes as f64 / seconds, decoded as f64 / seconds);
    }
    Ok(())
}
