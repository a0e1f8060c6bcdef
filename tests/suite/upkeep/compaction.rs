//! What OPTIMIZE and the policy make of a table's files.

use lakebed_compaction::{Optimize, maintain};
use lakebed_format::store::Operation;
use lakebed_table::engine::EngineTable;
use lakebed_table::{Lake, col};

use crate::fixture::Fixture;

#[test]
fn a_second_optimize_commits_nothing_whatever_the_sizes() {
    for (layout, zorder) in
        [("", ""), ("SORTED BY (v)", ""), ("", "ZORDER BY (k, v)"), ("SORTED BY (v)", "ZORDER BY (k)")]
    {
        let mut fixture = Fixture::with(Lake::options().memory_limit_bytes(32 << 20));
        fixture.sql(&format!(
            "CREATE TABLE t (k BIGINT PRIMARY KEY, v STRING) {layout} PROPERTIES ('target_file_size' = '1MB')"
        ));
        for (start, end) in [(0, 100), (100, 60_000), (60_000, 65_000), (65_000, 80_000), (80_000, 80_001)] {
            fixture
                .sql(&format!("INSERT INTO t SELECT id, md5(CAST(id AS STRING)) FROM range({start}, {end})"));
        }
        fixture.script(&format!("DELETE FROM t WHERE k % 1000 = 7; OPTIMIZE t {zorder}"));
        let version = fixture.version();
        fixture.script(&format!("OPTIMIZE t {zorder}; OPTIMIZE t"));
        assert_eq!(fixture.version(), version, "{layout} {zorder}");
        assert_eq!(
            fixture.sql("SELECT sum(record_count), sum(deleted_count), count(*) <= 4 FROM t$files"),
            ["79921 0 true"]
        );
        fixture.assert_sound(layout);
    }
}

#[test]
fn a_z_order_lets_a_filter_on_either_column_skip_files() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t PROPERTIES ('target_file_size' = '1MB') AS
        SELECT id * 7919 % 1009 AS a, 'name ' || id * 104729 % 997 AS b, md5(CAST(id AS STRING)) AS pad FROM range(500000) ORDER BY pad",
    );
    let table = fixture.lake.table("t").unwrap();
    let shares_read = || {
        [col("a").eq(100), col("b").eq("name 900")].map(|filter| {
            let table = table.lake().table("t").unwrap();
            let pruned = table.scan().filter(filter).plan().unwrap().metrics().files_pruned_by_statistics;
            1.0 - pruned as f64 / table.totals().unwrap().files as f64
        })
    };
    assert_eq!(shares_read(), [1.0, 1.0]);
    Optimize::new().zorder_by(["a", "b"]).run(&table).unwrap();
    assert!(shares_read().iter().all(|share| *share < 0.7), "{:?}", shares_read());
}

#[test]
fn a_delete_that_races_a_rewrite_takes_its_row_in_either_order() {
    for (outer, inner) in [("OPTIMIZE t", "DELETE FROM t WHERE x = 1"), ("COMMIT", "OPTIMIZE t")] {
        let mut fixture = Fixture::new();
        fixture.script("CREATE TABLE t AS SELECT 1 AS x; INSERT INTO t VALUES (2), (3)");
        if outer == "COMMIT" {
            fixture.script("BEGIN; DELETE FROM t WHERE x = 1");
        }
        let mut rival = fixture.reopened();
        fixture.interrupt(|operation, _| operation == Operation::Put, move || rival.script(inner));
        fixture.sql(outer);
        assert_eq!(
            [fixture.sql("SELECT * FROM t"), fixture.sql("SELECT count(*) FROM t$files")].concat(),
            ["2", "3", "1"]
        );
    }
}

#[test]
fn the_policy_keeps_files_few_and_copies_each_row_a_few_times() {
    let (mut fixture, mut copied, mut most) = (Fixture::new(), 0, 0);
    fixture.sql("CREATE TABLE t (v STRING) PROPERTIES ('max_inline_size' = 0)");
    for step in 0..100 {
        fixture.sql(&format!("INSERT INTO t SELECT md5('{step} ' || id) FROM range(2000)"));
        copied += maintain(&fixture.lake).unwrap().bytes_added;
        most = most.max(fixture.lake.table("t").unwrap().totals().unwrap().files);
    }
    let totals = fixture.lake.table("t").unwrap().totals().unwrap();
    assert!(
        totals.rows == 200_000 && most <= 12 && copied <= 6 * totals.bytes,
        "{most} files, {copied} of {totals:?}"
    );
}

#[test]
fn a_session_compacts_what_it_writes_unless_the_table_says_otherwise() {
    let mut fixture = Fixture::new();
    fixture.sql("SET auto_compaction = true");
    for is_on in [true, false] {
        fixture.sql(&format!(
            "CREATE TABLE t_{is_on} (x INT) PROPERTIES ('max_inline_size' = 0, 'auto_compaction' = '{is_on}')"
        ));
        (0..20).for_each(|x| drop(fixture.sql(&format!("INSERT INTO t_{is_on} VALUES ({x})"))));
    }
    fixture = fixture.reopened();
    assert_eq!(fixture.sql("SELECT count(*) < 5, sum(record_count) FROM t_true$files"), ["true 20"]);
    assert_eq!(fixture.sql("SELECT count(*) FROM t_false$files"), ["20"]);
}

#[test]
fn a_long_run_of_small_writes_leaves_none_inlined_and_a_short_one_adds_no_version() {
    for (writes, expected) in [(10, "10"), (45, "0")] {
        let mut fixture = Fixture::new();
        fixture.script("SET auto_compaction = true; CREATE TABLE t (x INT)");
        (0..writes).for_each(|x| drop(fixture.sql(&format!("INSERT INTO t VALUES ({x})"))));
        fixture = fixture.reopened();
        assert_eq!(fixture.sql("SELECT count(*) FROM t$files WHERE is_inlined"), [expected]);
    }
}
