//! Users, passwords, tokens, workspaces, built-in roles and the audit.

use lakebed_format::store::Store;
use lakebed_sql::Session;
use lakebed_table::ErrorKind;

use super::Client;
use crate::fixture::Fixture;

#[test]
fn a_login_takes_the_right_password_or_an_unexpired_token_and_the_lake_keeps_neither() {
    let fixture = Fixture::new();
    let (lake, mut admin) = (&fixture.lake, Client::administrator(&fixture.lake));
    admin.sql("CREATE USER ann PASSWORD 'correct horse'");
    let token = admin.sql("CREATE TOKEN laptop FOR USER ann EXPIRES IN '2 hours'").concat();
    let mut ann = Client(Session::log_in(lake.clone(), "Ann", "correct horse").unwrap());
    assert_eq!(ann.sql("SELECT current_user"), ["ann"]);
    assert_eq!(
        Client(Session::log_in_with_token(lake.clone(), &token).unwrap()).sql("SELECT current_user"),
        ["ann"]
    );
    fixture.pass_hours(3);
    ann.sql("ALTER USER ann SET PASSWORD 'battery staple'");
    let refusals = [
        Session::log_in(lake.clone(), "ann", "correct horse"),
        Session::log_in(lake.clone(), "battery staple", ""),
        Session::log_in_with_token(lake.clone(), &token),
    ];
    let refusals = refusals
        .map(|refusal| refusal.map(drop).map_err(|error| (error.kind(), error.to_string())).unwrap_err());
    assert!(
        refusals.iter().all(|refusal| refusal.0 == ErrorKind::PermissionDenied && *refusal == refusals[0]),
        "{refusals:?}"
    );
    Session::log_in(lake.clone(), "ann", "battery staple").unwrap();
    admin.sql("ALTER USER ann DISABLE");
    Session::log_in(lake.clone(), "ann", "battery staple").unwrap_err();
    let mut told = ["SHOW USERS", "SHOW TOKENS", "DESC USER ann", "FROM system.access.audit"]
        .map(|sql| admin.sql(sql).concat())
        .concat();
    told += &admin.fails("CREATE USER bob PASSWORD 'a' 'battery staple'", "syntax error").to_string();
    told.extend(
        fixture
            .store
            .paths()
            .iter()
            .map(|path| String::from_utf8_lossy(&fixture.store.read(path).unwrap().unwrap()).into_owned()),
    );
    assert!(!["correct horse", "battery staple", &token].iter().any(|secret| told.contains(secret)));
}

#[test]
fn the_audit_has_logins_changes_and_refusals_and_adds_no_version() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    assert_eq!(admin.sql("FROM system.access.audit"), [""; 0]);
    admin.script("CREATE TABLE t (id INT); CREATE USER ann; BEGIN; GRANT DELETE ON t TO ann; ROLLBACK; BEGIN; GRANT INSERT ON t TO ann; COMMIT");
    let version = fixture.version();
    let mut ann = Client::of(&fixture.lake, "ann");
    ann.is_denied("FROM t");
    assert_eq!(fixture.version(), version);
    assert_eq!(
        admin.sql("SELECT user_name, event, detail FROM system.access.audit ORDER BY time"),
        [
            "tester change user ann created",
            "tester change INSERT on table default.default.t granted to user ann in workspace default",
            "ann login SET SESSION AUTHORIZATION by tester",
            "ann refusal permission denied: user ann lacks SELECT on table default.default.t in workspace default",
        ]
    );
    assert_eq!(ann.sql("SELECT event FROM system.access.audit ORDER BY time"), ["login", "refusal"]);
    ann.sql("INSERT INTO t VALUES (1)");
    assert_eq!(admin.sql("SELECT `user` FROM (DESC HISTORY t)"), ["ann", "tester"]);
    fixture.pass_hours(401 * 24);
    admin.sql("MAINTAIN");
    assert_eq!(admin.sql("FROM system.access.audit"), [""; 0]);
    fixture.assert_sound("after the audit has expired");
}

#[test]
fn built_in_roles_count_on_the_home_catalog_of_their_workspace() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    admin.script("CREATE WORKSPACE sales; CREATE WORKSPACE legal; CREATE TABLE legal.default.t (id INT); USE WORKSPACE sales; CREATE TABLE t (id INT)");
    let statements = [
        "FROM t",
        "INSERT INTO t VALUES (1)",
        "CREATE OR REPLACE TABLE own (id INT)",
        "OPTIMIZE t",
        "CREATE ROLE IF NOT EXISTS r",
        "FROM legal.default.t",
        "CREATE USER IF NOT EXISTS u",
    ];
    for (role, expected) in [
        ("workspace_analyst", "y------"),
        ("workspace_sre", "---y---"),
        ("workspace_dev", "yyy----"),
        ("workspace_admin", "yyyyy--"),
        ("instance_admin", "yyyyyy-"),
        ("account_admin", "yyyyyyy"),
    ] {
        admin.script(&format!("CREATE USER a_{role}; ALTER WORKSPACE sales ADD USER a_{role}; GRANT ROLE {role} TO USER a_{role}"));
        let mut user = Client::of(&fixture.lake, &format!("a_{role}"));
        assert_eq!(
            user.try_sql("FROM sales.default.t").is_ok(),
            !role.starts_with("workspace"),
            "{role} in default"
        );
        user.sql("USE WORKSPACE sales");
        assert_eq!(
            String::from_iter(statements.map(|sql| if user.try_sql(sql).is_ok() { 'y' } else { '-' })),
            expected,
            "{role}"
        );
    }
    let mut lead = Client::of(&fixture.lake, "a_workspace_admin");
    lead.sql("USE WORKSPACE sales");
    for sql in [
        "GRANT ROLE instance_admin TO a_workspace_admin",
        "USE WORKSPACE legal",
        "GRANT CREATE CONNECTION ON WORKSPACE sales TO u",
        "CREATE CATALOG system",
    ] {
        lead.is_denied(sql);
    }
    admin.fails("GRANT ROLE instance_admin TO ROLE r", "cannot have");
    admin.script("CREATE ROLE s; GRANT ROLE r TO ROLE s");
    admin.fails("GRANT ROLE s TO ROLE r", "each other");
}

#[test]
fn each_user_has_a_volume_of_their_own() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    admin.script(
        "CREATE USER ann; CREATE USER tester; COPY INTO USER VOLUME FILE 'admin.csv' FROM (SELECT 1)",
    );
    Client::of(&fixture.lake, "ann").sql("COPY INTO USER VOLUME FILE 'ann.csv' FROM (SELECT 1)");
    let files = |user| Client::of(&fixture.lake, user).sql("SELECT file FROM USER VOLUME").concat();
    assert_eq!([files("ann"), files("tester")], ["ann.csv", ""]);
    admin.script("DROP USER ann; CREATE USER ann");
    assert_eq!([files("ann"), admin.sql("SELECT file FROM USER VOLUME").concat()], ["", "admin.csv"]);
}

#[test]
fn a_grant_commits_with_the_table_beside_it_and_racing_creations_of_a_name_leave_one() {
    let fixture = Fixture::new();
    let [mut first, mut second] = [(); 2].map(|()| Client::administrator(&fixture.lake));
    first.script("CREATE USER ann; BEGIN; CREATE TABLE t (id INT); GRANT SELECT ON t TO ann; CREATE ROLE r");
    second.sql("CREATE ROLE R");
    assert_eq!(first.fails("COMMIT", "try again").kind(), ErrorKind::Conflict);
    assert_eq!([second.sql("SHOW GRANTS"), second.sql("SHOW TABLES")].concat(), [""; 0]);
}

#[test]
fn a_lake_with_its_own_catalog_called_system_keeps_it() {
    let mut admin = Client::administrator(&Fixture::new().lake);
    assert_eq!(admin.sql("SHOW CATALOGS"), ["default"]);
    admin.script("CREATE CATALOG system; CREATE SCHEMA system.access; CREATE TABLE system.access.users AS SELECT 7 AS n; CREATE USER ann");
    assert_eq!(
        [admin.sql("FROM system.access.users"), admin.sql("SELECT name FROM lakebed_system.access.users")],
        [["7"], ["ann"]]
    );
    assert_eq!(admin.sql("SHOW CATALOGS"), ["default", "lakebed_system", "system"]);
    admin.fails("CREATE TABLE lakebed_system.access.t (id INT)", "read-only");
}
