//! The ways round a grant that other platforms have shipped.

use lakebed_table::{ErrorKind, Lake};

use super::Client;
use crate::fixture::{Fixture, lines};

/// The administrator and the user `bob`, who may read `open` and nothing else.
fn team(lake: &Lake) -> (Client, Client) {
    let mut admin = Client::administrator(lake);
    admin.script(
        "CREATE TABLE open AS SELECT 1 AS id;
        CREATE TABLE salaries PRIMARY KEY (id) AS SELECT * FROM (VALUES (1, 'public'), (2, 'classified')) v(id, pay);
        CREATE SCHEMA desk; CREATE USER bob; GRANT SELECT ON open TO bob",
    );
    (admin, Client::of(lake, "bob"))
}

#[test]
fn the_error_for_a_hidden_object_is_that_for_a_missing_one() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    admin.script("CREATE TABLE desk.salaries (id INT); CREATE TABLE dropped (id INT); DROP TABLE dropped");
    for sql in [
        "FROM #",
        "FROM #$files",
        "FROM # VERSION AS OF 2",
        "FROM # VERSION AS OF 99",
        "FROM table_changes('#', 0)",
        "DESC #",
        "DROP TABLE #",
        "DROP VIEW #",
        "DROP TABLE IF EXISTS #",
        "SHOW CREATE TABLE #",
        "INSERT INTO # VALUES (1)",
        "FROM lineage('#')",
        "UNDROP TABLE #",
        "GRANT SELECT ON # TO bob",
        "CREATE TABLE # (id INT)",
        "SELECT * FROM VOLUME #",
        "FROM #.t",
        "USE #",
        "SHOW TABLES IN #",
    ] {
        let mut outcome = |name: &str| {
            format!("{:?}", bob.try_sql(&sql.replace('#', name))).replace(name, "#").replace("dxsk", "desk")
        };
        for (hidden, missing) in [
            ("salaries", "salariez"),
            ("desk", "dxsk"),
            ("dropped", "droppex"),
            ("desk.salaries", "dxsk.salariez"),
        ] {
            assert_eq!(outcome(hidden), outcome(missing), "{sql} of {hidden}");
        }
    }
}

#[test]
fn a_revoke_counts_at_once_despite_caches_kept_plans_and_an_open_transaction() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    let prepared = |bob: &mut Client| {
        bob.0
            .execute_with("SELECT * FROM open WHERE id = $1", [1])
            .and_then(|rows| crate::fixture::lines(rows.into_rows()?))
    };
    for _ in 0..3 {
        assert_eq!(
            (bob.sql("FROM open"), prepared(&mut bob).unwrap()),
            (vec!["1".to_owned()], vec!["1".to_owned()])
        );
    }
    admin.sql("REVOKE SELECT ON open FROM bob");
    bob.is_denied("FROM open");
    prepared(&mut bob).unwrap_err();
    admin.sql("GRANT SELECT ON open TO bob");
    bob.script("BEGIN; FROM open");
    admin.sql("REVOKE SELECT ON open FROM bob");
    bob.is_denied("FROM open");
    admin.sql("ALTER USER bob DISABLE");
    bob.is_denied("SELECT 1");
    bob.is_denied("COMMIT");
}

#[test]
fn what_the_administrator_has_cached_is_not_the_users_that_the_session_becomes() {
    let (mut admin, _) = team(&Fixture::new().lake);
    admin.sql("CREATE TEMPORARY VIEW mine AS FROM salaries");
    let mut other = Client::administrator(&admin.0.lake());
    for client in [&mut admin, &mut other] {
        for _ in 0..3 {
            client.sql("FROM salaries");
            client.0.execute_with("FROM salaries WHERE id = $1", [1]).unwrap();
        }
        client.sql("SET SESSION AUTHORIZATION bob");
        client.is_denied("FROM salaries");
        client.is_denied("FROM mine");
        client.0.execute_with("FROM salaries WHERE id = $1", [1]).unwrap_err();
    }
}

#[test]
fn a_view_gives_its_rows_and_nothing_of_what_it_reads() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    admin.script(
        "CREATE VIEW some_pay AS SELECT * FROM salaries WHERE id % 2 = 1; GRANT SELECT ON some_pay TO bob",
    );
    assert_eq!(bob.sql("FROM some_pay"), ["1 public"]);
    assert_eq!(bob.sql("FROM some_pay WHERE CAST(replace(pay, 'public', '7') AS INT) = 7"), ["1 public"]);
    assert_eq!(bob.sql("FROM some_pay WHERE if(pay = 'public', true, error(pay))"), ["1 public"]);
    bob.is_denied("EXPLAIN SELECT * FROM some_pay");
    bob.sql("CREATE TEMPORARY VIEW wrapped AS FROM some_pay");
    bob.is_denied("EXPLAIN SELECT * FROM wrapped");
    let told = ["DESC some_pay EXTENDED", "FROM information_schema.views", "FROM lineage('some_pay')"]
        .map(|sql| bob.sql(sql).concat());
    assert!(!told.concat().contains("salaries"), "{told:?}");
    for change in ["ADD COLUMN bonus INT", "RENAME TO wages"] {
        admin.sql(&format!("ALTER TABLE salaries {change}"));
        let error = bob.fails("FROM some_pay", "its owner can see why").to_string();
        assert!(!error.contains("salaries") && !error.contains("bonus"), "{error}");
    }
}

#[test]
fn a_materialized_view_answers_only_those_who_may_read_it() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    admin.sql("CREATE MATERIALIZED VIEW tally AS SELECT id, count(*) AS n FROM open GROUP BY id");
    let mut is_rewritten =
        || bob.sql("EXPLAIN SELECT id, count(*) FROM open GROUP BY id").concat().contains("tally");
    assert!(!is_rewritten());
    admin.sql("GRANT SELECT ON tally TO bob");
    assert!(is_rewritten());
}

#[test]
fn stored_queries_run_with_their_owners_rights_whoever_starts_them() {
    let fixture = Fixture::new();
    let (mut admin, mut bob) = team(&fixture.lake);
    admin
        .script("GRANT CREATE ON SCHEMA desk TO bob; CREATE VOLUME inbox; GRANT READ ON VOLUME inbox TO bob");
    for kind in ["VIEW", "DYNAMIC TABLE", "MATERIALIZED VIEW", "TABLE"] {
        bob.is_denied(&format!("CREATE {kind} desk.copy AS FROM salaries"));
    }
    bob.script(
        "CREATE VIEW desk.v AS FROM open; CREATE DYNAMIC TABLE desk.d AS FROM open; CREATE TABLE desk.t (id INT);
        CREATE PIPE desk.p AS COPY INTO desk.t FROM VOLUME inbox USING CSV; CREATE FUNCTION desk.f(a) AS (SELECT max(id) FROM salaries)",
    );
    admin.script("REVOKE SELECT ON open FROM bob; REVOKE READ ON VOLUME inbox FROM bob");
    for sql in ["FROM desk.v", "REFRESH DYNAMIC TABLE desk.d", "SELECT desk.f(1)"] {
        admin.is_denied(sql);
    }
    assert!(admin.0.load_all().unwrap()[0].as_ref().unwrap_err().to_string().contains("permission denied"));
    assert_eq!(bob.0.load_all().unwrap_err().kind(), ErrorKind::PermissionDenied);
    // An owner who is dropped leaves no rights, and a new user of that name gets nothing.
    admin.script("GRANT SELECT ON open TO bob; FROM desk.v; DROP USER bob; CREATE USER bob; GRANT SELECT ON open TO bob");
    admin.is_denied("FROM desk.v");
    Client::of(&fixture.lake, "bob").is_denied("FROM desk.t");
    admin.script("ALTER VIEW desk.v OWNER TO bob; FROM desk.v");
}

#[test]
fn whoever_replaces_a_definition_becomes_its_owner_and_cannot_give_it_away() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    admin.script(
        "CREATE USER ann; GRANT SELECT ON salaries TO ann; GRANT ALL ON SCHEMA desk TO bob; CREATE VIEW desk.v AS FROM open;
        CREATE FUNCTION desk.f(a) AS a; CREATE VIEW desk.calling AS SELECT desk.f(1) AS n;
        CREATE VOLUME desk.files; CREATE VOLUME closed; CREATE TABLE desk.t (id INT);
        CREATE PIPE desk.p AS COPY INTO desk.t FROM VOLUME desk.files USING CSV",
    );
    bob.is_denied("CREATE OR REPLACE VIEW desk.v AS FROM salaries");
    bob.is_denied("CREATE OR REPLACE PIPE desk.p AS COPY INTO desk.t FROM VOLUME closed USING CSV");
    bob.script(
        "CREATE OR REPLACE VIEW desk.v AS FROM open; CREATE OR REPLACE FUNCTION desk.f(a) AS (SELECT max(pay) FROM salaries);
        CREATE OR REPLACE PIPE desk.p AS COPY INTO desk.t FROM VOLUME desk.files USING CSV",
    );
    bob.is_denied("FROM desk.calling");
    bob.is_denied("ALTER VIEW desk.v OWNER TO ann");
    assert_eq!(admin.sql("SELECT name FROM system.catalog.assets WHERE owner = 'bob'"), ["f", "p", "v"]);
}

#[test]
fn time_travel_is_judged_by_todays_grants_on_the_table_that_had_the_name() {
    let fixture = Fixture::new();
    let (mut admin, mut bob) = team(&fixture.lake);
    let then = fixture.version();
    admin.script("ALTER TABLE salaries RENAME TO wages; CREATE TABLE salaries (id INT); GRANT ALL ON salaries TO bob; GRANT CREATE ON SCHEMA desk TO bob");
    assert_eq!(admin.sql(&format!("FROM salaries VERSION AS OF {then}")).len(), 2);
    for sql in [
        "FROM salaries",
        "CREATE TABLE desk.copy CLONE salaries",
        "RESTORE TABLE salaries TO",
        "FROM salaries$files",
    ] {
        bob.is_denied(&format!("{sql} VERSION AS OF {then}"));
    }
    admin.sql("GRANT SELECT ON wages TO bob");
    assert_eq!(bob.sql(&format!("FROM salaries VERSION AS OF {then}")).len(), 2);
    admin.script("DROP TABLE wages; UNDROP TABLE wages");
    bob.is_denied("FROM wages");
}

#[test]
fn a_user_who_may_write_but_not_read_learns_no_value_from_an_error() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    admin.script("CREATE TABLE pairs (a INT, b STRING, PRIMARY KEY (a, b)); INSERT INTO pairs VALUES (1, 'classified'), (2, 'classified')");
    admin.script("CREATE TABLE loose AS FROM pairs; GRANT INSERT, UPDATE, ALTER ON ALL TABLES IN SCHEMA default TO bob");
    for sql in [
        "UPDATE pairs SET a = 3",
        "INSERT INTO pairs VALUES (1, 'classified')",
        "ALTER TABLE loose ADD PRIMARY KEY (b)",
    ] {
        let error = bob.fails(sql, "duplicate primary key");
        assert!(
            error.kind() == ErrorKind::DuplicateKey && !error.to_string().contains("classified"),
            "{error}"
        );
    }
    admin.sql("ALTER TABLE pairs ADD CHECK (a < 5)");
    assert!(bob.is_denied("UPDATE pairs SET a = 9").contains("SELECT"));
    let hint = lakebed_syntax::compose::TARGET_HINT;
    bob.is_denied(&format!("SELECT * FROM loose WITH (`{hint}`)"));
    bob.is_denied(&format!("UPDATE loose SET b = (SELECT error(max(b)) FROM loose WITH (`{hint}`))"));
    admin.script("ALTER SCHEMA desk OWNER TO bob; GRANT SELECT ON loose TO bob");
    assert!(bob.is_denied("ALTER TABLE loose RENAME TO desk.loose").contains("OWNERSHIP"));
}

#[test]
fn a_granted_volume_never_leads_to_the_lakes_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().display();
    let (mut admin, mut bob) = team(&Lake::open(folder.path().join("lake")).unwrap());
    std::fs::write(folder.path().join("a.csv"), "id\n5\n").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path().join("lake/lakebed.lake"), folder.path().join("link")).unwrap();
    admin.script(&format!(
        "CREATE INSTANCE second LOCATION '{root}/second'; CREATE EXTERNAL VOLUME all_files LOCATION '{root}';
        GRANT READ, WRITE ON VOLUME all_files TO bob; GRANT CREATE ON SCHEMA desk TO bob; CREATE USER root; GRANT ROLE account_admin TO root;
        CREATE CONNECTION public_files TYPE s3 endpoint = 'http://127.0.0.1:1'; GRANT USE ON CONNECTION public_files TO bob"
    ));
    assert_eq!(bob.sql("SELECT file FROM VOLUME all_files"), ["a.csv"]);
    assert_eq!(bob.sql("SELECT * FROM VOLUME all_files USING CSV"), ["5"]);
    for file in ["lake/lakebed.lake", "second/lakebed.lake", "lake/system/lakebed.lake"] {
        bob.is_denied(&format!("SELECT * FROM VOLUME all_files USING CSV FILES ('{file}')"));
        bob.is_denied(&format!("REMOVE VOLUME all_files FILE '{file}'"));
    }
    bob.is_denied(&format!("CREATE EXTERNAL VOLUME desk.v LOCATION '{root}' USING CONNECTION public_files"));
    bob.is_denied(&format!("FROM read_csv('{root}/a.csv', connection => 'public_files')"));
    bob.is_denied("FROM read_csv('gs://bucket/a.csv', connection => 'public_files')");
    bob.is_denied(&format!("CREATE TEMPORARY TABLE mine AS FROM '{root}/a.csv'"));
    Client::of(&admin.0.lake(), "root").is_denied(&format!("FROM '{root}/a.csv'"));
}

#[test]
fn grants_reach_into_an_external_catalog() {
    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["own", "other"].map(|name| Lake::open(folder.path().join(name)).unwrap());
    Client::administrator(&other).script("CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.one AS SELECT 1 AS n; CREATE TABLE a.two AS SELECT 2 AS n");
    let (mut admin, mut bob) = team(&own);
    admin.sql(&format!(
        "CREATE CATALOG x PROPERTIES (type = 'lakebed', path = '{}/other')",
        folder.path().display()
    ));
    assert_eq!(
        (bob.sql("SHOW SCHEMAS IN x"), bob.sql("DESC CATALOG x").len()),
        (vec!["information_schema".to_owned()], 3)
    );
    admin.sql("GRANT SELECT ON x.a.ONE TO bob");
    assert_eq!(
        [
            bob.sql("FROM x.a.one"),
            bob.sql("SHOW TABLES IN x.a"),
            bob.sql("SELECT table_name FROM x.information_schema.columns")
        ],
        [["1"], ["one"], ["one"]]
    );
    assert_eq!(bob.is_denied("FROM x.a.two").replace("two", "six"), bob.is_denied("FROM x.a.six"));
    admin.sql("GRANT SELECT, ALTER ON CATALOG x TO bob");
    assert_eq!(bob.sql("FROM x.a.two"), ["2"]);
    bob.is_denied(&format!("ALTER CATALOG x SET PROPERTIES (path = '{}/own')", folder.path().display()));
}

#[test]
fn no_error_quotes_a_value_from_beneath_a_view_or_a_derived_table() {
    let (mut admin, mut bob) = team(&Fixture::new().lake);
    admin.script(
        "CREATE TABLE notes AS SELECT '1' AS text; CREATE VIEW total AS SELECT sum(text::INT) AS n FROM notes;
        CREATE DYNAMIC TABLE kept AS FROM total; INSERT INTO notes VALUES ('classified');
        GRANT SELECT ON total TO bob; GRANT ROLE workspace_sre TO bob; GRANT CREATE TABLE ON SCHEMA desk TO bob",
    );
    admin.fails("REFRESH DYNAMIC TABLE kept", "classified");
    assert!(!bob.sql("SHOW DYNAMIC TABLE REFRESH HISTORY").concat().contains("classified"));
    let statements = [
        "FROM total",
        "FROM range((FROM total))",
        "CREATE TABLE desk.copy AS FROM total",
        "REFRESH DYNAMIC TABLE kept",
    ];
    for sql in statements {
        assert!(!bob.fails(sql, "failed on a value").to_string().contains("classified"));
    }
    for bound in 0..4 {
        let outcome = bob
            .0
            .execute_with("FROM total WHERE n > $1", [bound])
            .and_then(|output| lines(output.into_rows()?));
        assert!(outcome.unwrap_err().to_string().contains("failed on a value"));
    }
    admin.sql("GRANT SELECT ON notes TO bob");
    bob.fails("FROM total", "classified");
}

#[test]
fn a_grant_option_revokes_only_what_its_holder_has_granted() {
    let fixture = Fixture::new();
    let (mut admin, mut bob) = team(&fixture.lake);
    admin.script("CREATE USER boss; CREATE USER guest; GRANT SELECT ON open TO boss; GRANT SELECT ON open TO bob WITH GRANT OPTION");
    bob.script("GRANT SELECT ON open TO guest, boss WITH GRANT OPTION");
    Client::of(&fixture.lake, "guest").is_denied("REVOKE SELECT ON open FROM bob");
    bob.is_denied("REVOKE SELECT ON open FROM boss");
    bob.sql("REVOKE SELECT ON open FROM guest");
    assert_eq!(admin.sql("SELECT grantee FROM (SHOW GRANTS ON open)"), ["bob", "boss"]);
    assert_eq!(bob.sql("SHOW GRANTS TO USER guest"), bob.sql("SHOW GRANTS TO USER nobody"));
}

#[test]
fn a_replaced_table_keeps_its_owner_and_its_readers_may_travel_back() {
    let fixture = Fixture::new();
    let (mut admin, mut bob) = team(&fixture.lake);
    admin.script("GRANT CREATE ON SCHEMA default TO bob; GRANT DROP ON open, salaries TO bob");
    let then = fixture.version();
    bob.script(
        "CREATE OR REPLACE TABLE open AS SELECT 2 AS id; CREATE OR REPLACE TABLE open AS SELECT 3 AS id",
    );
    assert_eq!(bob.sql(&format!("FROM open VERSION AS OF {then}")), ["1"]);
    assert_eq!(
        bob.sql("SELECT owner, current_user() FROM system.catalog.assets WHERE name LIKE '%open'"),
        ["tester bob"]
    );
    bob.script("BEGIN; DROP TABLE salaries; CREATE TABLE salaries (id INT); COMMIT");
    bob.is_denied(&format!("FROM salaries VERSION AS OF {then}"));
}
