//! A branch gives no access beyond the trunk's grants, and a merge needs the right to make its changes.

use super::Client;
use crate::fixture::Fixture;

/// The administrator, a user who may write `s.t` and create in `s`, and one who may only read it.
fn clients() -> [Client; 3] {
    let lake = Fixture::new().lake;
    let mut administrator = Client::administrator(&lake);
    administrator.script(
        "CREATE USER writer; CREATE USER reader;
         CREATE SCHEMA s; CREATE SCHEMA locked; CREATE TABLE s.t (k INT PRIMARY KEY, v INT); INSERT INTO s.t VALUES (1, 1);
         CREATE TABLE s.secret AS SELECT 42 AS n; GRANT SELECT ON TABLE s.t TO USER reader;
         GRANT SELECT, INSERT, UPDATE ON TABLE s.t TO USER writer; GRANT CREATE TABLE, CREATE VIEW ON SCHEMA s TO USER writer;
         CREATE BRANCH b",
    );
    [administrator, Client::of(&lake, "writer"), Client::of(&lake, "reader")]
}

#[test]
fn the_grants_on_a_branch_are_those_that_the_trunk_has_now() {
    let [mut administrator, mut writer, mut reader] = clients();
    reader.sql("USE BRANCH b");
    assert_eq!(reader.sql("FROM s.t"), ["1 1"]);
    for sql in ["INSERT INTO s.t VALUES (2, 2)", "FROM s.secret", "FROM branch_diff('b', 's.secret')"] {
        reader.is_denied(sql);
    }
    writer.is_denied("FROM s.secret AT BRANCH b");
    administrator.sql("REVOKE SELECT ON TABLE s.t FROM USER reader");
    reader.is_denied("FROM s.t");
    // They follow the table to where the trunk has it, and to what replaces it there.
    administrator.sql("GRANT SELECT ON SCHEMA s TO USER reader");
    assert_eq!(reader.sql("FROM s.secret"), ["42"]);
    administrator
        .script("ALTER TABLE s.secret RENAME TO locked.secret; CREATE OR REPLACE TABLE s.t AS SELECT 5 AS n");
    reader.is_denied("FROM s.secret");
    assert_eq!(writer.sql("FROM s.t AT BRANCH b"), ["1 1"]);
    administrator.sql("USE BRANCH b");
    administrator.fails("GRANT SELECT ON TABLE s.secret TO USER reader", "only on main");
}

#[test]
fn dropping_and_replacing_on_a_branch_leaves_the_grants_of_the_trunk_until_the_merge() {
    let [mut administrator, _, mut reader] = clients();
    administrator.script("USE BRANCH b; CREATE OR REPLACE TABLE s.t AS SELECT 7 AS n");
    assert_eq!(reader.sql("SELECT (SELECT v FROM s.t), (FROM s.t AT BRANCH b)"), ["1 7"]);
    administrator.sql("MERGE BRANCH b");
    assert_eq!(reader.sql("FROM s.t"), ["7"]);
    administrator.script("DROP TABLE s.t; MERGE BRANCH b; USE BRANCH main");
    assert_eq!(
        administrator
            .sql("SHOW GRANTS TO USER reader")
            .iter()
            .filter(|grant| grant.contains("SELECT"))
            .count(),
        0
    );
}

#[test]
fn a_merge_needs_the_privileges_for_each_of_its_changes() {
    let [mut administrator, mut writer, mut reader] = clients();
    reader.is_denied("CREATE BRANCH mine");
    writer.script("USE BRANCH b; INSERT INTO s.t VALUES (2, 2); UPDATE s.t SET v = 9");
    reader.is_denied("MERGE BRANCH b");
    writer.sql("MERGE BRANCH b");
    administrator.sql("USE BRANCH b");
    for (change, lacking) in [
        ("DELETE FROM s.t WHERE k = 1", "lacks DELETE"),
        ("ALTER TABLE s.t ADD COLUMN w INT", "lacks ALTER"),
        ("DROP TABLE s.t", "lacks DROP"),
        ("CREATE SCHEMA more", "something that branch b has changed"),
        ("UPDATE s.secret SET n = 0", "something that branch b has changed"),
    ] {
        administrator.sql(change);
        writer.fails("MERGE BRANCH b ON CONFLICT KEEP MAIN", lacking);
        assert!(!writer.sql("FROM branch_diff('b')").concat().contains("secret"));
        administrator.script("DROP BRANCH b; CREATE BRANCH b; USE BRANCH b");
        writer.sql("USE BRANCH main");
    }
    writer.is_denied("DROP BRANCH b");
    writer.script("CREATE BRANCH mine OF SCHEMA s; DROP BRANCH mine");
}

#[test]
fn what_a_user_has_created_on_a_branch_stays_theirs_whoever_merges_it() {
    let [mut administrator, mut writer, mut reader] = clients();
    administrator.sql("GRANT SELECT ON TABLE s.secret TO USER writer");
    writer.script("USE BRANCH b; CREATE VIEW s.v AS FROM s.secret; CREATE TABLE s.own AS SELECT v FROM s.t");
    reader.is_denied("FROM s.own AT BRANCH b");
    administrator.script("MERGE BRANCH b; REVOKE SELECT ON TABLE s.secret FROM USER writer; USE BRANCH main");
    writer.script("USE BRANCH main; INSERT INTO s.own VALUES (5)");
    // With the rights of whoever merged it, the view would give the secret.
    writer.is_denied("FROM s.v");
    assert!(administrator.sql("FROM lineage('s.own')").concat().contains("default.s.t"));
}

#[test]
fn a_view_that_the_trunk_has_dropped_keeps_its_owner_on_a_branch() {
    let [mut administrator, mut writer, _] = clients();
    administrator.sql("GRANT SELECT ON TABLE s.secret TO USER writer");
    writer.script("CREATE VIEW s.v AS FROM s.secret; CREATE BRANCH mine; DROP VIEW s.v");
    administrator.script("REVOKE SELECT ON TABLE s.secret FROM USER writer; MAINTAIN");
    writer.is_denied("FROM s.v AT BRANCH mine");
}

#[test]
fn a_view_lends_no_rights_on_a_branch_whose_author_could_get_past_its_filter() {
    let [mut administrator, mut writer, _] = clients();
    administrator.script(
        "CREATE TABLE s.allowed (n INT); CREATE VIEW s.v AS FROM s.secret WHERE n IN (FROM s.allowed);
         CREATE VIEW locked.v AS FROM s.v; GRANT SELECT ON VIEW s.v, locked.v TO USER writer",
    );
    // The branch is older than the table `allowed`, so that name is free on it.
    writer.script("CREATE BRANCH mine OF SCHEMA s VERSION AS OF 8; USE BRANCH mine");
    writer.sql("CREATE TABLE s.allowed AS SELECT 42 AS n");
    for view in ["s.v", "locked.v"] {
        writer.fails(&format!("FROM {view}"), "AT BRANCH main");
        assert_eq!(writer.sql(&format!("SELECT count(*) FROM {view} AT BRANCH main")), ["0"]);
    }
    writer.sql("USE BRANCH main");
    writer.fails("FROM s.v AT BRANCH mine", "AT BRANCH main");
}

#[test]
fn a_merge_needs_more_than_alter_where_the_same_statement_does() {
    let [mut administrator, mut writer, _] = clients();
    administrator.script(
        "CREATE TABLE s.aged AS SELECT DATE '2020-01-01' AS day; GRANT ALTER ON TABLE s.aged TO USER writer; DROP BRANCH b",
    );
    for (change, lacking) in [
        ("SET PROPERTIES ('ttl.column' = 'day', 'ttl.duration' = '1 day')", "lacks DELETE"),
        ("ADD CONSTRAINT c CHECK (day > DATE '2000-01-01')", "lacks SELECT"),
    ] {
        administrator.script(&format!("CREATE BRANCH b; USE BRANCH b; ALTER TABLE s.aged {change}"));
        writer.fails("MERGE BRANCH b", lacking);
        administrator.sql("DROP BRANCH b");
    }
}

#[test]
fn only_its_owner_brings_back_a_view_that_the_trunk_has_replaced() {
    let [mut administrator, mut writer, _] = clients();
    administrator.script(
        "CREATE SCHEMA w; GRANT ALL ON SCHEMA w TO USER writer; CREATE VIEW w.v AS FROM s.secret; CREATE BRANCH mine;
         CREATE OR REPLACE VIEW w.v AS FROM s.secret WHERE n < 0",
    );
    writer.script("USE BRANCH mine; COMMENT ON VIEW w.v IS 'touched'; USE BRANCH main");
    writer.fails("MERGE BRANCH mine ON CONFLICT KEEP BRANCH", "only its owner");
    assert_eq!(writer.sql("SELECT count(*) FROM w.v"), ["0"]);
}

#[test]
fn a_rule_does_not_get_its_old_test_back_under_its_new_owner() {
    let [mut administrator, mut writer, _] = clients();
    administrator.script("CREATE SCHEMA w; GRANT ALL ON SCHEMA w TO USER writer");
    writer.script(
        "CREATE TABLE w.t (n INT); CREATE QUALITY RULE w.r ON TABLE w.t AS FROM s.t; CREATE BRANCH mine OF SCHEMA w;
         USE BRANCH mine; ALTER QUALITY RULE w.r SET THRESHOLD = 100",
    );
    administrator.sql("CREATE OR REPLACE QUALITY RULE w.r ON TABLE w.t NOT NULL (n)");
    for client in [&mut writer, &mut administrator] {
        client.fails("MERGE BRANCH mine ON CONFLICT KEEP BRANCH", "another test");
    }
}

#[test]
fn whoever_takes_a_name_on_the_trunk_does_not_get_what_a_branch_has_under_it() {
    let [mut administrator, mut writer, _] = clients();
    administrator.script(
        "GRANT CREATE SCHEMA ON CATALOG default TO USER writer; USE BRANCH b;
         CREATE SCHEMA hr; CREATE TABLE hr.pay AS SELECT 1 AS n; CREATE TABLE s.pay AS SELECT 1 AS n",
    );
    writer.script("CREATE SCHEMA hr; CREATE TABLE s.pay (n INT)");
    administrator.fails("MERGE BRANCH b ON CONFLICT KEEP BRANCH", "another owner");
    writer.sql("DROP SCHEMA hr");
    administrator.sql("MERGE BRANCH b ON CONFLICT KEEP BRANCH");
    writer.is_denied("FROM s.pay");
}

#[test]
fn grants_end_with_a_drop_on_a_branch_and_follow_a_replacement_and_a_rename() {
    let [mut administrator, _, mut reader] = clients();
    administrator.script(
        "CREATE TABLE s.u (n INT); CREATE VIEW s.v AS SELECT 1 AS n; GRANT SELECT ON TABLE s.u TO USER reader;
         GRANT SELECT ON VIEW s.v TO USER reader; MERGE BRANCH b; USE BRANCH b;
         DROP TABLE s.u; CREATE TABLE s.u AS FROM s.secret; CREATE OR REPLACE VIEW s.v AS SELECT 2 AS n;
         CREATE OR REPLACE TABLE s.t AS SELECT 7 AS n; ALTER TABLE s.t RENAME TO s.moved; CREATE TABLE s.t AS FROM s.secret",
    );
    for branch in ["b", "main"] {
        reader.sql(&format!("USE BRANCH {branch}"));
        assert_eq!(reader.sql("SELECT (FROM s.moved), (FROM s.v)"), ["7 2"]);
        reader.is_denied("FROM s.t");
        reader.is_denied("FROM s.u");
        administrator.sql("MERGE BRANCH b");
    }
}
