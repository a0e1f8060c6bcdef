//! What `check` finds in a damaged lake, and what it mends.

use lakebed_compaction::{check, repair};
use lakebed_format::store::Store;
use lakebed_table::ErrorKind;
use lakebed_table::engine::{EngineLake, EngineTable};
use lakebed_txlog::{Action, Kind, Object, Proposal, Write};

use crate::fixture::Fixture;

fn problems(fixture: &Fixture) -> String {
    let problems = check(&fixture.lake).unwrap();
    assert!(problems.iter().all(|problem| problem.kind() == ErrorKind::Corrupt), "{problems:?}");
    problems.iter().map(ToString::to_string).collect()
}

#[test]
fn a_lost_index_is_found_and_rebuilt() {
    for loses_file in [true, false] {
        let mut fixture = Fixture::new();
        fixture.script("CREATE TABLE t PRIMARY KEY (id) PROPERTIES ('max_inline_size' = 0) AS SELECT id, 0 AS v FROM range(50); UPSERT INTO t VALUES (1, 1)");
        let table = fixture.lake.table("t").unwrap();
        let run = table.view().runs().unwrap().into_iter().max_by_key(|run| run.entries).unwrap();
        if loses_file {
            fixture.store.delete(run.location.path().unwrap()).unwrap();
        } else {
            let write = Write { remove_runs: vec![run.id], ..Write::new(table.object().id) };
            fixture
                .lake
                .log()
                .commit(Proposal::new(table.version(), "test", vec![Action::Write(Box::new(write))]))
                .unwrap();
        }
        let mut fixture = fixture.reopened();
        assert!(problems(&fixture).contains(if loses_file { "is missing" } else { "the index lacks a row" }));
        assert_eq!(repair(&fixture.lake).unwrap(), ["the index of table default.default.t was repaired"]);
        assert_eq!(problems(&fixture), "");
        assert_eq!(fixture.sql("SELECT * FROM t VERSION AS OF 1 WHERE id = 1"), ["1 0"]);
        fixture.script("RESTORE TABLE t TO VERSION AS OF 1; UPSERT INTO t VALUES (2, 2)");
        assert_eq!(
            (fixture.sql("SELECT count(*), sum(v) FROM t"), problems(&fixture)),
            (vec!["50 2".to_owned()], String::new())
        );
    }
}

#[test]
fn a_doubled_key_is_a_problem_only_where_it_is_enforced() {
    let mut fixture = Fixture::new();
    fixture
        .script("CREATE TABLE t (id INT PRIMARY KEY DISABLE NOVALIDATE RELY); INSERT INTO t VALUES (7), (7)");
    assert_eq!(problems(&fixture), "");
    let table = fixture.lake.table("t").unwrap();
    let mut definition = table.definition().clone();
    definition.key.iter_mut().for_each(|key| key.is_enforced = true);
    let enforced = Object { kind: Kind::Table(definition), ..table.object().clone() };
    fixture.lake.log().commit(Proposal::new(table.version(), "test", vec![Action::Alter(enforced)])).unwrap();
    assert!(problems(&fixture).contains("several rows have the key"), "{}", problems(&fixture));
}
