//! The 22 TPC-H queries at a small scale, against DataFusion's executor on rows in memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use lakebed_table::{Schema, TableOptions};
use tpchgen::generators::*;
use tpchgen_arrow::*;

use crate::fixture::{Fixture, cells, lines};
use crate::provider::Engine;

const SCALE: f64 = 0.01;

fn tables() -> [(&'static str, Vec<RecordBatch>); 8] {
    macro_rules! rows {
        ($arrow:ident, $generator:ident) => {
            $arrow::new($generator::new(SCALE, 1, 1)).map(Result::unwrap).collect()
        };
    }
    [
        ("region", rows!(RegionArrow, RegionGenerator)),
        ("nation", rows!(NationArrow, NationGenerator)),
        ("supplier", rows!(SupplierArrow, SupplierGenerator)),
        ("customer", rows!(CustomerArrow, CustomerGenerator)),
        ("part", rows!(PartArrow, PartGenerator)),
        ("partsupp", rows!(PartSuppArrow, PartSuppGenerator)),
        ("orders", rows!(OrderArrow, OrderGenerator)),
        ("lineitem", rows!(LineItemArrow, LineItemGenerator)),
    ]
}

/// Quotients differ in their last place: DataFusion cuts it off, and we round.
fn is_same(ours: &str, theirs: &str) -> bool {
    ours == theirs
        || ours.parse::<f64>().ok().zip(theirs.parse::<f64>().ok()).is_some_and(|(a, b)| (a - b).abs() < 2e-6)
}

#[test]
fn the_queries_give_what_datafusion_gives() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let config = SessionConfig::new()
        .with_target_partitions(1)
        .set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
    let (mut fixture, oracle) =
        (Fixture::with(lakebed_table::Lake::options().threads(2)), SessionContext::new_with_config(config));
    for (name, batches) in tables() {
        let options = TableOptions::new(Schema::from_arrow(&batches[0].schema()).unwrap());
        let options = if ["orders", "lineitem"].contains(&name) {
            options.cluster_by([format!("{}_orderkey", &name[..1])], 4)
        } else {
            options
        };
        fixture.lake.create_table(name, options).unwrap().append(batches.clone()).unwrap();
        oracle
            .register_table(name, Arc::new(MemTable::try_new(batches[0].schema(), vec![batches]).unwrap()))
            .unwrap();
    }
    let query = |number| lakebed_benches::tpch_query(number, SCALE).unwrap();
    let provided = Engine::on(&fixture.lake);
    for number in 1..=22 {
        let lakebed_sql::Output::Rows(ours) = fixture.session.execute(&query(number)).unwrap() else {
            panic!()
        };
        let theirs = runtime.block_on(async { oracle.sql(&query(number)).await?.collect().await }).unwrap();
        assert_eq!(
            provided.sql(&query(number)),
            lines(theirs.iter().cloned().map(Ok)).unwrap(),
            "query {number}"
        );
        let ours: Vec<String> = ours.flat_map(|batch| cells(&batch.unwrap()).unwrap().concat()).collect();
        let theirs: Vec<String> = theirs.iter().flat_map(|batch| cells(batch).unwrap().concat()).collect();
        assert!(
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| is_same(a, b)),
            "query {number}: {ours:?}\n{theirs:?}"
        );
    }
    let mut plan = |number| fixture.sql(&format!("EXPLAIN {}", query(number))).join("\n");
    assert!(
        plan(12).contains("ByBucket") && plan(15).contains("Shared") && !plan(8).contains("NestedLoopJoin")
    );
}
