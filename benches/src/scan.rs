//! Query 6 as an engine would run it: its own threads over the splits, and its own sum.

use lakebed_table::arrow::array::AsArray;
use lakebed_table::arrow::datatypes::Decimal128Type;
use lakebed_table::{Lake, Split, col};
use rayon::prelude::*;

use crate::{Outcome, timed};

pub fn query_6(lake: &Lake, threads: usize, rounds: usize) -> Outcome {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    for _ in 0..rounds {
        let (seconds, revenue) = timed(|| pool.install(|| revenue(lake)))?;
        println!("{seconds} {revenue}e-4");
    }
    Ok(())
}

fn revenue(lake: &Lake) -> Outcome<i128> {
    let plan = lake
        .table("lineitem")?
        .scan()
        .select(["l_extendedprice", "l_discount"])
        .filter(col("l_shipdate").gt_eq("1994-01-01").and(col("l_shipdate").lt("1995-01-01")))
        .filter(col("l_discount").between("0.05", "0.07"))
        .filter(col("l_quantity").lt(24))
        .plan()?;
    let sum = |split: &Split| {
        plan.read_split(split)?.try_fold(0, |sum, batch| {
            let batch = batch?;
            let [prices, discounts] =
                [0, 1].map(|at| batch.column(at).as_primitive::<Decimal128Type>().values());
            Ok(sum + prices.iter().zip(discounts).map(|(price, discount)| price * discount).sum::<i128>())
        })
    };
    plan.splits().par_iter().with_max_len(1).map(sum).sum()
}
