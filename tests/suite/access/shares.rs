//! Instances of one account, and shares between them.

use lakebed_table::Lake;
use tempfile::TempDir;

use super::Client;

/// The administrators of the provider `north`, which shares `public.orders` and `public.large`, and of `south`.
fn instances() -> (TempDir, Client, Client) {
    let folder = tempfile::tempdir().unwrap();
    let mut north = Client::administrator(&Lake::open(folder.path().join("north")).unwrap());
    north.script(&format!(
        "CREATE INSTANCE south LOCATION '{}/south'; CREATE SCHEMA public; CREATE TABLE public.orders AS SELECT 1 AS id;
        CREATE TABLE public.margins AS SELECT 100 AS id; CREATE VIEW public.large AS FROM public.margins; CREATE SHARE s;
        GRANT SELECT, READ METADATA ON TABLE public.orders, public.large TO SHARE s; ALTER SHARE s ADD INSTANCE south",
        folder.path().display()
    ));
    let mut south = Client::administrator(&Lake::open(folder.path().join("south")).unwrap());
    south.sql("CREATE SCHEMA shared FROM SHARE north.s.public");
    (folder, north, south)
}

#[test]
fn a_consumer_reads_live_until_it_is_removed() {
    let (_folder, mut north, mut south) = instances();
    assert_eq!([south.sql("FROM shared.orders"), south.sql("FROM shared.large")], [["1"], ["100"]]);
    north.script("INSERT INTO public.orders VALUES (2); ALTER INSTANCE RENAME TO head_office; ALTER SCHEMA public RENAME TO open");
    assert_eq!(south.sql("SELECT sum(id) FROM shared.orders"), ["3"]);
    assert_eq!(south.sql("SELECT name, direction, provider FROM (SHOW SHARES)"), ["s inbound head_office"]);
    assert_eq!(
        south.sql("DESC SHARE head_office.s")[2..],
        ["view default.open.large", "table default.open.orders"]
    );
    south.script("CREATE DYNAMIC TABLE kept AS FROM shared.orders; BEGIN");
    for (removal, mending) in [
        ("ALTER SHARE s REMOVE INSTANCE south", "ALTER SHARE s ADD INSTANCE south"),
        ("REVOKE ALL ON open.orders FROM SHARE s", "GRANT SELECT ON open.orders TO SHARE s"),
    ] {
        north.sql(removal);
        south.is_denied("SELECT sum(id) FROM shared.orders");
        north.sql(mending);
        south.sql("FROM shared.orders");
    }
    north.script("DROP SHARE s; CREATE SHARE s; GRANT SELECT ON open.orders TO SHARE s; ALTER SHARE s ADD INSTANCE south");
    south.sql("COMMIT");
    south.is_denied("REFRESH DYNAMIC TABLE kept");
}

#[test]
fn a_consumer_cannot_write_clone_share_again_or_see_anything_else() {
    let (folder, mut north, mut south) = instances();
    assert_eq!(south.sql("SHOW TABLES IN shared"), ["large", "orders"]);
    assert_eq!(south.sql("SELECT table_name FROM information_schema.columns"), ["large", "orders"]);
    south.script(&format!(
        "CREATE INSTANCE west LOCATION '{}/west'; CREATE SHARE again; ALTER SHARE again ADD INSTANCE west",
        folder.path().display()
    ));
    for sql in [
        "FROM shared.margins",
        "FROM shared.orders VERSION AS OF 3",
        "FROM shared.orders$files",
        "FROM table_changes('shared.orders', 0)",
        "INSERT INTO shared.orders VALUES (9)",
        "DROP TABLE shared.orders",
        "CREATE TABLE shared.own (id INT)",
        "CREATE FUNCTION shared.own() AS 1",
        "CREATE TABLE copy CLONE shared.orders",
        "CREATE STREAM st ON TABLE shared.orders",
        "SHOW CREATE VIEW shared.large",
        "EXPLAIN SELECT * FROM shared.large",
        "GRANT SELECT ON shared.orders TO SHARE again",
        "GRANT SELECT ON SCHEMA shared TO SHARE again",
    ] {
        assert!(!south.is_denied(sql).replace("shared.margins", "").contains("margins"));
    }
    south.script("CREATE VIEW through AS FROM shared.orders; GRANT SELECT ON through TO SHARE again");
    let mut west = Client::administrator(&Lake::open(folder.path().join("west")).unwrap());
    west.sql("CREATE SCHEMA second_hand FROM SHARE south.again.default");
    west.fails("FROM second_hand.through", "its query does not run");
    west.fails("CREATE SCHEMA uninvited FROM SHARE north.s.public", "has no share s for this instance");
    north.fails("GRANT INSERT ON public.orders TO SHARE s", "a share takes only");
}

#[test]
fn tables_of_one_name_and_version_in_two_instances_are_not_taken_for_each_other() {
    let (_folder, mut north, mut south) = instances();
    south.script("CREATE SCHEMA public; CREATE TABLE public.orders AS SELECT 50 AS id");
    let version = |client: &Client| client.0.lake().snapshot().unwrap().version();
    while version(&north) != version(&south) {
        if version(&north) < version(&south) { &mut north } else { &mut south }
            .sql("CREATE OR REPLACE TABLE filler (id INT)");
    }
    let sql = "SELECT * FROM (SELECT id, count(*) FROM shared.orders GROUP BY id) a, (SELECT id, count(*) FROM public.orders GROUP BY id) b";
    assert_eq!(south.sql(sql), ["1 1 50 1"]);
}

#[test]
fn users_are_the_accounts_and_grants_are_each_instances() {
    let (folder, mut north, mut south) = instances();
    south.script("CREATE USER ann; CREATE TABLE own AS SELECT 5 AS id");
    north.script("GRANT ROLE instance_admin TO ann; CREATE USER root; GRANT ROLE account_admin TO root");
    let [mut ann, mut root] = ["ann", "root"].map(|user| Client::of(&south.0.lake(), user));
    ann.is_denied("FROM own");
    ann.is_denied("FROM shared.orders");
    root.sql("GRANT SELECT ON shared.orders TO ann");
    assert_eq!(
        [ann.sql("FROM shared.orders"), ann.sql("SHOW TABLES IN shared"), root.sql("FROM own")],
        [["1"], ["orders"], ["5"]]
    );
    north.script("ALTER USER ann DISABLE; REVOKE ROLE account_admin FROM root");
    ann.is_denied("FROM shared.orders");
    root.is_denied("FROM own");

    let path = |name: &str| folder.path().join(name);
    std::fs::rename(path("north"), path("moved")).unwrap();
    Client::administrator(&Lake::open(path("moved")).unwrap())
        .sql(&format!("ALTER INSTANCE north SET LOCATION '{}'", path("moved").display()));
    assert_eq!(south.sql("FROM shared.orders"), ["1"]);
}

#[test]
fn an_existing_lake_joins_with_its_users_and_leaves_whole() {
    let (folder, mut north, _) = instances();
    let lake = Lake::open(folder.path().join("old")).unwrap();
    Client::administrator(&lake).script("CREATE TABLE t AS SELECT 1 AS id; CREATE USER eve; GRANT SELECT ON t TO eve; GRANT ROLE account_admin TO eve");
    let joining = |name: &str, place: &str| {
        format!("CREATE INSTANCE {name} LOCATION '{}'", folder.path().join(place).display())
    };
    north.sql(&joining("old", "old"));
    north.fails(&joining("twice", "old"), "is an instance of this account");
    north.fails(&joining("inside", "north/inner"), "is an instance of this account");
    assert_eq!(Client::of(&lake, "eve").sql("FROM t"), ["1"]);
    Client::of(&north.0.lake(), "eve").is_denied("FROM public.orders");
    north.sql("DROP INSTANCE old");
    assert_eq!(north.sql("SELECT name FROM (SHOW INSTANCES)"), ["north", "south"]);
    assert_eq!(Client::of(&lake, "eve").sql("FROM t"), ["1"]);
}

#[test]
fn a_copy_of_an_account_changes_nothing_in_its_original() {
    let (folder, mut north, mut south) = instances();
    let copies = tempfile::tempdir().unwrap();
    let copying =
        std::process::Command::new("cp").arg("-r").args([folder.path(), &copies.path().join("all")]).status();
    assert!(copying.unwrap().success());
    let path = |name: &str| copies.path().join("all").join(name);
    let [mut north_copy, mut south_copy] =
        ["north", "south"].map(|name| Client::administrator(&Lake::open(path(name)).unwrap()));
    south_copy.fails("CREATE USER stray", "is a copy of instance south");
    for name in ["north", "south"] {
        north_copy.sql(&format!("ALTER INSTANCE {name} SET LOCATION '{}'", path(name).display()));
    }
    north_copy.sql("INSERT INTO public.orders VALUES (2)");
    south_copy.sql("CREATE USER own");
    assert_eq!(
        [south.sql("SELECT sum(id) FROM shared.orders"), south_copy.sql("SELECT sum(id) FROM shared.orders")],
        [["1"], ["3"]]
    );
    assert_eq!(north.sql("SHOW USERS"), [""; 0]);
}
