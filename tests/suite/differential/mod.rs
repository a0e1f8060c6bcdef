//! Random queries on random tables, against DataFusion's executor.
//!
//! `LAKEBED_SEEDS=first..end` runs other seeds. With `LAKEBED_CASES` set to a folder, the tables,
//! the queries and our results are left there, for `tests/interop` to hold against DuckDB.

mod grouping;
mod large;
mod queries;

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use datafusion::prelude::{SessionConfig, SessionContext};
use fastrand::Rng;
use lakebed_table::{Lake, Schema, TableOptions};

use crate::fixture::{Fixture, cells};
use queries::Generator;

const QUERIES_PER_SEED: usize = 24;
/// Tables of so many rows spill in `TIGHT_BYTES`.
const LARGE_ROWS: usize = 9000;
const TIGHT_BYTES: usize = 3 << 20;

fn random_table(rng: &mut Rng, rows: usize) -> RecordBatch {
    let (stride, strings) = ([1, 1, 100_003][rng.usize(..3)], [4, 4, 5000][rng.usize(..3)]);
    fn column<T, A: FromIterator<Option<T>>>(rng: &mut Rng, rows: usize, value: impl Fn(&mut Rng) -> T) -> A {
        let null_share = [0, 5, 30][rng.usize(..3)];
        (0..rows).map(|_| (rng.u8(..100) >= null_share).then(|| value(rng))).collect()
    }
    let skewed = |rng: &mut Rng| {
        if rng.usize(..=rows) < 12 {
            3
        } else {
            rng.i32(0..=rows as i32) * if rng.bool() { stride } else { 1 }
        }
    };
    let text = |rng: &mut Rng| {
        [
            format!("s{}", rng.u32(..strings)),
            format!("a string of some length {}", rng.u32(..strings)),
            String::new(),
        ][rng.usize(..5) / 2]
            .clone()
    };
    let float = |rng: &mut Rng| if rng.u8(..20) == 0 { f64::NAN } else { f64::from(rng.i8(-8..8)) / 2.0 };
    let columns: [(&str, ArrayRef, bool); 5] = [
        ("k", Arc::new(column::<_, Int32Array>(rng, rows, skewed)), true),
        ("s", Arc::new(column::<_, StringArray>(rng, rows, text)), true),
        ("n", Arc::new(column::<_, Int64Array>(rng, rows, |rng| rng.i64(-1..6))), true),
        (
            "d",
            Arc::new(
                column::<_, Decimal128Array>(rng, rows, |rng| rng.i128(-40..40) * 25)
                    .with_precision_and_scale(9, 2)
                    .unwrap(),
            ),
            true,
        ),
        ("f", Arc::new(column::<_, Float64Array>(rng, rows, float)), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn sorted_lines(batches: impl IntoIterator<Item = RecordBatch>) -> Vec<String> {
    let mut lines: Vec<String> =
        batches.into_iter().flat_map(|batch| cells(&batch).unwrap()).map(|row| row.join("|")).collect();
    lines.sort_unstable();
    lines
}

fn save_table(path: &Path, batch: &RecordBatch) {
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(std::fs::File::create(path).unwrap(), batch.schema(), None)
            .unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

#[test]
fn random_queries_give_what_datafusion_gives() {
    let seeds = std::env::var("LAKEBED_SEEDS").unwrap_or_else(|_| "0..10".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (mut differences, mut compared, mut spilled) = (Vec::new(), 0, 0);
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let (rng, mut parallel) = (&mut Rng::with_seed(seed), Fixture::with(Lake::options().threads(2)));
        let cases = std::env::var_os("LAKEBED_CASES").map(|folder| Path::new(&folder).join(seed.to_string()));
        cases.iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
        let oracle = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        let is_bucketed = seed % 3 == 1;
        for name in ["a", "b", "tiny"] {
            let rows = if name == "tiny" {
                rng.usize(..4)
            } else if seed % 10 == 0 {
                LARGE_ROWS
            } else {
                [0, 9, 60, 60, 300, 300][rng.usize(..6)]
            };
            let (batch, step) = (random_table(rng, rows), rows.div_ceil(rng.usize(1..6)).max(1));
            let options = TableOptions::new(Schema::from_arrow(&batch.schema()).unwrap());
            let table = parallel
                .lake
                .create_table(name, if is_bucketed { options.cluster_by(["k"], 4) } else { options })
                .unwrap();
            (0..rows)
                .step_by(step)
                .for_each(|start| drop(table.append([batch.slice(start, step.min(rows - start))]).unwrap()));
            cases.iter().for_each(|folder| save_table(&folder.join(format!("{name}.parquet")), &batch));
            oracle.register_batch(name, batch).unwrap();
        }
        let tight = |threads| {
            Fixture::on(
                parallel.store.clone(),
                Lake::options().threads(threads).memory_limit_bytes(TIGHT_BYTES),
            )
            .unwrap()
        };
        let (mut serial, mut spilling) = (tight(1), tight(3));
        let mut generator = Generator(rng.fork());
        for number in 0..QUERIES_PER_SEED {
            let sql = generator.query(if seed % 10 == 0 { number % 2 } else { number % 3 });
            let ours = [&mut parallel, &mut serial, &mut spilling].map(|fixture| {
                match fixture.session.execute(&sql)? {
                    lakebed_sql::Output::Rows(batches) => {
                        batches.collect::<Result<Vec<_>, _>>().map(sorted_lines)
                    }
                    other => panic!("{other:?}"),
                }
            });
            let theirs =
                runtime.block_on(async { oracle.sql(&sql).await?.collect().await }).map(sorted_lines);
            // Where DataFusion fails, our runs must still agree with each other and with DuckDB.
            compared += usize::from(theirs.is_ok());
            let expected = theirs.as_ref().ok().or(ours[0].as_ref().ok());
            if let Some((run, found)) =
                ours.iter().enumerate().find(|(_, found)| found.is_err() || found.as_ref().ok() != expected)
            {
                differences.push(format!(
                    "seed {seed}, run {run}: {sql}\n  {:?} rows, not {:?}",
                    found.as_ref().map(Vec::len),
                    theirs.as_ref().map(Vec::len).ok()
                ));
            }
            if let (Some(folder), Ok(lines)) = (&cases, &ours[0]) {
                std::fs::write(
                    folder.join(format!("{number}.txt")),
                    [&[sql.clone()][..], lines].concat().join("\n"),
                )
                .unwrap();
            }
            spilled += usize::from(
                seed % 10 == 0
                    && spilling
                        .try_sql(&format!("EXPLAIN ANALYZE {sql}"))
                        .is_ok_and(|plan| plan.concat().contains("spilled_bytes")),
            );
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(
        compared > 8 * QUERIES_PER_SEED && spilled > 3,
        "{compared} queries were compared, and {spilled} spilled"
    );
}
