//! Slips in a statement that would change or lose rows if they were let through.

use crate::fixture::Fixture;

#[test]
fn a_parameter_that_the_statement_does_not_use_is_refused() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t AS SELECT * FROM range(3)");
    for (statement, unused) in [
        ("UPDATE t SET id = $1", "$2"),
        ("UPDATE t SET id = $2", "$1"),
        ("DELETE FROM t", "$1"),
        ("DELETE FROM t WHERE id < $1 -- AND id > $2", "$2"),
        ("SELECT $1, '$2'", "$2"),
        ("DROP TABLE t", "$1"),
    ] {
        let error = fixture.session.execute_with(statement, [7, 1]).unwrap_err();
        assert!(error.to_string().contains(unused), "{statement}: {error}");
    }
    fixture.session.execute_with("UPDATE t SET id = $1 + $1 WHERE id = $2", [7, 1]).unwrap();
    assert_eq!(fixture.sql("SELECT id FROM t ORDER BY id"), ["0", "2", "14"]);
}

#[test]
fn a_near_miss_of_a_property_is_refused_with_the_right_spelling() {
    let mut fixture = Fixture::new();
    fixture.sql("CREATE TABLE t (a INT)");
    for (key, meant) in [
        ("data_retension_days", "data_retention_days"),
        ("data-retention-days", "data_retention_days"),
        ("data_retention_day", "data_retention_days"),
        ("retension_days", "data_retention_days"),
        ("data_retention_time_in_days", "data_retention_days"),
        ("ttl", "ttl.duration"),
        ("vacuum_grace", "vacuum.grace"),
        ("ttl.duraton", "ttl.duration"),
    ] {
        for statement in [
            format!("CREATE TABLE u (a INT) PROPERTIES ('{key}' = '30')"),
            format!("ALTER TABLE t SET PROPERTIES ('{key}' = '30')"),
        ] {
            let error = fixture.try_sql(&statement).unwrap_err();
            assert!(error.to_string().contains(meant), "{statement}: {error}");
        }
    }
    let error = fixture.try_sql("CREATE SCHEMA s PROPERTIES ('data_retention_days' = 30)").unwrap_err();
    assert!(error.to_string().contains("property of tables"), "{error}");
    fixture.sql("ALTER TABLE t SET PROPERTIES ('owner' = 'ann', 'etl' = 'nightly', 'data_owner' = 'sales')");
    assert!(fixture.sql("SHOW CREATE TABLE t")[0].contains("data_owner"));
}

#[test]
fn the_fields_of_a_struct_are_matched_by_name() {
    let mut fixture = Fixture::new();
    fixture.script(
        "CREATE TABLE t (p STRUCT<lat: INT, lon: INT>, route ARRAY<STRUCT<lat: INT, lon: INT>>);
        INSERT INTO t SELECT named_struct('lon', 10, 'lat', 59), [named_struct('LON', 11, 'LAT', 60)]",
    );
    assert_eq!(fixture.sql("SELECT * FROM t"), ["{lat: 59, lon: 10} [{lat: 60, lon: 11}]"]);
    for statement in [
        "INSERT INTO t (p) SELECT named_struct('longitude', 10, 'latitude', 59)",
        "INSERT INTO t (route) SELECT [named_struct('lat', 59, 'longitude', 10)]",
        "UPDATE t SET p = named_struct('lat', 59, 'lon', 10, 'longitude', 10)",
    ] {
        let error = fixture.try_sql(statement).unwrap_err();
        assert!(error.to_string().contains("longitude"), "{statement}: {error}");
    }
}
