//! Over random queries and random histories, an incremental refresh equals a recompute.

use fastrand::Rng;

use super::{last_refresh, sorted};
use crate::changes::seeds;
use crate::fixture::Fixture;

const TABLES: [&str; 3] = ["a", "b", "c"];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// A query with the columns of the tables: `k` and `g` INT, `v` DECIMAL, `f` DOUBLE and `s` STRING.
fn query(rng: &mut Rng, depth: u8, tables: &[&str]) -> String {
    if depth == 0 {
        return format!("SELECT k, g, v, f, s FROM {}", pick(rng, tables));
    }
    let (x, y) = (query(rng, depth - 1, tables), {
        let depth = rng.u8(..depth);
        query(rng, depth, tables)
    });
    let on = pick(
        rng,
        &[
            "x.k = y.k",
            "x.k = y.g",
            "x.g = y.g AND x.s = y.s",
            "x.k = y.k AND x.v < y.v",
            "x.g IS NOT DISTINCT FROM y.k",
            "x.k + 4 < y.g",
        ],
    );
    let not = pick(rng, &["", "NOT"]);
    match rng.u8(..13) {
        0 => format!(
            "SELECT k, g % 2 AS g, v, -f AS f, upper(s) AS s FROM ({x}) WHERE {}",
            pick(rng, &["k > 1", "s <> 'a' OR g IS NULL", "v < 2"])
        ),
        1 => format!(
            "({x}) {} ({y})",
            pick(
                rng,
                &["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT", "EXCEPT ALL", "INTERSECT ALL"]
            )
        ),
        2..5 => format!(
            "SELECT x.k, y.g, coalesce(y.v, x.v) AS v, x.f, y.s FROM ({x}) x {} JOIN ({y}) y ON {on}",
            pick(rng, &["", "LEFT", "RIGHT", "FULL"])
        ),
        5 => format!(
            "SELECT * FROM ({x}) x WHERE {not} EXISTS (SELECT 1 FROM ({y}) y WHERE {on}) {}",
            pick(rng, &["", "OR x.g = 1"])
        ),
        6 => format!(
            "SELECT * FROM ({x}) x WHERE k {not} IN (SELECT g FROM ({y}) y WHERE {})",
            pick(rng, &["v > 2", "k = 1", "y.s = x.s"])
        ),
        7 => format!("SELECT DISTINCT k, g, v, abs(f) AS f, s FROM ({x})"),
        8..11 => {
            let (key, by) = [
                ("k", "GROUP BY k"),
                ("g", "GROUP BY g, s"),
                ("k % 2", "GROUP BY 1 HAVING count(*) > 1"),
                ("1", ""),
            ][rng.usize(..4)];
            let count = pick(
                rng,
                &[
                    "count(*)",
                    "count(v)",
                    "count(DISTINCT g)",
                    "sum(g)",
                    "min(g)",
                    "sum(DISTINCT k) FILTER (WHERE v > 0)",
                    "count(*) FILTER (WHERE s = 'a')",
                    "bit_xor(g)",
                ],
            );
            let amount =
                pick(rng, &["sum(v)", "avg(v)", "max(v)", "min(v)", "avg(DISTINCT v)", "count(DISTINCT s)"]);
            let float =
                pick(rng, &["sum(f + 0)", "max(f + 0)", "floor(avg(k) * 4)", "0e0", "floor(avg(f + 0)) + 0"]);
            format!(
                "SELECT {key} AS k, CAST({count} AS INT) AS g, CAST({amount} AS DECIMAL(18, 2)) AS v, {float} AS f, {} AS s FROM ({x}) {by}",
                pick(rng, &["min(s)", "max(s)", "'z'"])
            )
        }
        11 => format!(
            "SELECT k, g, v, f, s FROM ({x}) QUALIFY row_number() OVER (PARTITION BY {} ORDER BY k, g, v DESC, CAST(f AS STRING), s) <= 2",
            pick(rng, &["k", "g, s", "k % 2"])
        ),
        _ => format!(
            "SELECT k, CAST(rank() OVER ({} ORDER BY v) AS INT) AS g, CAST(sum(v) OVER (PARTITION BY s ORDER BY k) AS DECIMAL(18, 2)) AS v, f, s FROM ({x})",
            pick(rng, &["PARTITION BY g", "PARTITION BY s", ""])
        ),
    }
}

fn values(rng: &mut Rng) -> String {
    let row = |rng: &mut Rng| {
        let [k, g] = [(); 2].map(|()| pick(rng, &["0", "1", "2", "3", "4", "5", "NULL"]));
        let (v, f) = (
            pick(rng, &["-1.50", "0", "1.25", "2", "7.77", "NULL"]),
            pick(rng, &["0.5", "0", "'-0.0'", "4", "-8", "'NaN'", "'inf'", "NULL"]),
        );
        format!(
            "({k}, {g}, {v}, {f}, {})",
            pick(rng, &["'a'", "'b'", "'a string that is not inlined'", "NULL"])
        )
    };
    (0..rng.u8(1..6)).map(|_| row(rng)).collect::<Vec<_>>().join(", ")
}

fn change(fixture: &mut Fixture, rng: &mut Rng) {
    let (table, filter) = (pick(rng, &TABLES), format!("{} = {}", pick(rng, &["k", "g"]), rng.u8(..6)));
    let statement = match rng.u8(..16) {
        0..6 => format!("INSERT INTO {table} VALUES {}", values(rng)),
        6..9 => format!("DELETE FROM {table} WHERE {filter}"),
        9..12 => format!(
            "UPDATE {table} SET {} WHERE {filter}",
            pick(rng, &["v = v + 1", "k = g", "g = NULL", "s = 'b', f = -f", "k = k"])
        ),
        12 => format!("INSERT OVERWRITE {table} VALUES {}", values(rng)),
        13 => format!("RESTORE TABLE {table} TO VERSION AS OF {}", rng.u64(6..=fixture.version())),
        14 => format!("OPTIMIZE {}", pick(rng, &[table, "first"])),
        _ => pick(rng, &["VACUUM", "MAINTAIN"]).to_owned(),
    };
    fixture.sql(&statement);
}

#[test]
fn an_incremental_refresh_of_a_chain_equals_a_recompute() {
    let mut incremental = 0;
    for seed in seeds(0..24) {
        let (rng, mut fixture) = (&mut Rng::with_seed(seed), Fixture::new());
        for (table, layout) in
            TABLES.into_iter().zip(["", "PARTITIONED BY (s)", "CLUSTERED BY (k) INTO 4 BUCKETS"])
        {
            fixture.sql(&format!(
                "CREATE TABLE {table} (k INT, g INT, v DECIMAL(18, 2), f DOUBLE, s STRING) {layout}"
            ));
            fixture.sql(&format!("INSERT INTO {table} VALUES {}, {}", values(rng), values(rng)));
        }
        let queries = [
            ("first", query(rng, 1 + seed as u8 % 3, &TABLES)),
            ("second", query(rng, 1, &["first", "first", "a"])),
        ];
        queries
            .iter()
            .for_each(|(name, query)| drop(fixture.sql(&format!("CREATE DYNAMIC TABLE {name} AS {query}"))));
        for step in 0..6 {
            (0..rng.u8(1..5)).for_each(|_| change(&mut fixture, rng));
            fixture.script("REFRESH DYNAMIC TABLE second; REFRESH DYNAMIC TABLE first");
            for (name, query) in &queries {
                let context = format!("seed {seed}, step {step}: {query}");
                assert_eq!(
                    sorted(&mut fixture, &format!("SELECT * FROM {name}")),
                    sorted(&mut fixture, query),
                    "{context}"
                );
            }
        }
        for refresh in fixture.sql("SHOW DYNAMIC TABLE REFRESH HISTORY WHERE refresh_trigger = 'MANUAL'") {
            assert!(
                !refresh.contains("FULL") || refresh.contains("no join"),
                "seed {seed}: {refresh}: {queries:?}"
            );
            incremental += usize::from(refresh.contains("INCREMENTAL"));
        }
        fixture.assert_sound(&format!("seed {seed}"));
    }
    assert!(incremental > 100, "{incremental}");
}

#[test]
fn a_refresh_that_adds_and_subtracts_reads_only_the_changed_rows() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t PARTITIONED BY (truncate(id, 1000)) AS SELECT id, id % 3 AS g FROM range(30000);
        CREATE DYNAMIC TABLE d AS SELECT g, sum(id), avg(id), count(*), min(id), max(id), count(DISTINCT id % 5) FROM t GROUP BY g;
        INSERT INTO t VALUES (40000, 1); DELETE FROM t WHERE id BETWEEN 100 AND 109",
    );
    fixture.sql("REFRESH DYNAMIC TABLE d");
    assert!(fixture.session.monitor().progress().0 < 3000);
    assert_eq!(last_refresh(&mut fixture, "d"), "INCREMENTAL");
}

#[test]
fn a_tie_that_was_broken_one_way_is_taken_back_that_way() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (k INT, v INT); INSERT INTO t VALUES (1, 1); INSERT INTO t VALUES (1, 2);
        CREATE DYNAMIC TABLE d AS SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY k) = 1;
        OPTIMIZE t ZORDER BY (v); DELETE FROM t WHERE v IN (SELECT v FROM d); REFRESH DYNAMIC TABLE d",
    );
    assert_eq!(fixture.sql("SELECT * FROM d"), fixture.sql("SELECT * FROM t"));
    assert_eq!(last_refresh(&mut fixture, "d"), "INCREMENTAL");
}
