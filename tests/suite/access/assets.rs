//! Typed catalogs and their prefixes, models, and search.

use lakebed_table::Lake;

use super::Client;
use crate::fixture::Fixture;

#[test]
fn a_new_catalog_keeps_all_files_of_its_tables_under_its_prefix_until_they_are_vacuumed() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    admin.script(
        "CREATE CATALOG c TYPE TABLE; USE c;
        CREATE TABLE t PRIMARY KEY (id) PROPERTIES (data_retention_days = 0, max_inline_size = 0) AS FROM range(200);
        EXPORT t TO ICEBERG",
    );
    let described = admin.sql("SELECT value FROM (DESC CATALOG c) WHERE name = 'storage prefix'").concat();
    let prefix = described.strip_prefix("memory/").unwrap();
    let of_tables =
        || Vec::from_iter(fixture.store.paths().into_iter().filter(|path| path.contains("tables/")));
    assert!(
        ["/data/", "/keys/", "/metadata/"]
            .iter()
            .all(|kind| of_tables().iter().any(|path| path.contains(kind)))
    );
    assert!(of_tables().iter().all(|path| path.starts_with(prefix)), "{:?}", of_tables());
    fixture.assert_sound("with a prefix");
    admin.script("BEGIN; CREATE TABLE never AS FROM t; ROLLBACK; DROP TABLE t");
    fixture.pass_hours(24 * 30);
    admin.sql("VACUUM");
    assert_eq!(of_tables(), [""; 0]);
}

#[test]
fn a_typed_catalog_holds_one_kind_of_asset_however_another_comes() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    admin.script("CREATE CATALOG files TYPE VOLUME; CREATE VOLUME files.default.v; CREATE SCHEMA s; CREATE TABLE s.t (id INT)");
    for sql in [
        "CREATE TABLE files.default.t (id INT)",
        "CREATE MODEL files.default.m",
        "CREATE FUNCTION files.default.f(a) AS a",
        "ALTER TABLE s.t RENAME TO files.default.t",
        "ALTER SCHEMA s RENAME TO files.s",
    ] {
        admin.fails(sql, "is of TYPE VOLUME");
    }
    fixture.lake.transact(|transaction| transaction.rename_table("s.t", "files.default.t")).unwrap_err();
    assert_eq!(admin.sql("SHOW CREATE CATALOG files"), ["CREATE CATALOG files\nTYPE VOLUME"]);
}

#[test]
fn a_version_of_a_model_keeps_its_files_metrics_and_training_tables() {
    let folder = tempfile::tempdir().unwrap();
    let (root, path) = (folder.path().display(), |name: &str| folder.path().join(name));
    std::fs::create_dir_all(path("net/code")).unwrap();
    std::fs::write(path("net/code/__init__.py"), "").unwrap();
    let mut admin = Client::administrator(&Lake::open(path("lake")).unwrap());
    admin.script("CREATE TABLE samples AS SELECT 1 AS x; CREATE MODEL m");
    for (weights, accuracy) in [("old", 0.5), ("new", 0.75)] {
        std::fs::write(path("net/weights.bin"), weights).unwrap();
        admin.sql(&format!(
            "ALTER MODEL m ADD VERSION FROM '{root}/net' METRICS (accuracy = {accuracy}) TRAINED ON samples"
        ));
    }
    admin.script("ALTER MODEL m SET ALIAS Champion = 1; ALTER MODEL m RENAME TO churn; ALTER TABLE samples RENAME TO training");
    assert_eq!(
        admin.sql("SELECT version, aliases, files, metrics['accuracy'], trained_on FROM (SHOW VERSIONS IN MODEL churn)"),
        ["1 champion 2 0.5 default.default.training VERSION AS OF 1", "2 NULL 2 0.75 default.default.training VERSION AS OF 1"]
    );
    for (version, target, weights) in
        [("", "a", "new"), ("'champion'", "b", "old"), ("VERSION 2", "c", "new")]
    {
        admin.sql(&format!("GET MODEL churn {version} TO '{root}/{target}'"));
        assert_eq!(std::fs::read_to_string(path(target).join("weights.bin")).unwrap(), weights);
        assert!(path(target).join("code/__init__.py").exists());
    }
    admin.fails(&format!("GET MODEL churn TO '{root}/b'"), "exists already");
    admin.fails("ALTER MODEL churn DROP VERSION 1", "has the alias champion");
    admin.sql("ALTER MODEL churn DROP VERSION 2");
    assert_eq!(
        admin.sql(&format!("ALTER MODEL churn ADD VERSION FROM '{root}/net/weights.bin'")),
        ["model churn: version 3 added"]
    );
    assert_eq!(admin.sql("SELECT source FROM lineage('churn')"), ["default.default.training"]);
    admin.script("DROP MODEL churn; CREATE MODEL churn");
    admin.fails(&format!("GET MODEL churn TO '{root}/d'"), "has no version");
}

#[test]
fn search_finds_names_comments_and_properties_with_the_best_first() {
    let mut admin = Client::administrator(&Fixture::new().lake);
    admin.script(
        "CREATE TABLE orders (total INT COMMENT 'Revenue in cents') PROPERTIES (team = 'Finance'); CREATE VIEW revenue AS FROM orders;
        CREATE MODEL forecast COMMENT 'Next month’s revenue'; CREATE FUNCTION net_revenue(a) AS a",
    );
    let mut found = |words: &str| {
        admin.sql(&format!(
            "SELECT split_part(name, '.', 3), column_name, matched FROM search_catalog('{words}')"
        ))
    };
    assert_eq!(
        found("REVENUE"),
        ["revenue NULL name", "net_revenue NULL name", "forecast NULL comment", "orders total comment"]
    );
    assert_eq!(
        [found("finance"), found("orders cents"), found("orders")],
        [["orders NULL property"], ["orders total comment"], ["orders NULL name"]]
    );
    assert_eq!(found("%"), [""; 0]);
}

#[test]
fn a_version_has_the_files_that_links_lead_to_and_is_not_mixed_with_another() {
    let folder = tempfile::tempdir().unwrap();
    let (root, path) = (folder.path().display(), |name: &str| folder.path().join(name));
    std::fs::create_dir(path("snapshot")).unwrap();
    std::fs::write(path("blob"), "weights").unwrap();
    std::os::unix::fs::symlink("../blob", path("snapshot/model.bin")).unwrap();
    let mut admin = Client::administrator(&Lake::open(path("lake")).unwrap());
    let adding = format!("ALTER MODEL m ADD VERSION FROM '{root}/snapshot'");
    admin.script(&format!("CREATE MODEL m; {adding}; GET MODEL m TO '{root}/serving'"));
    assert_eq!(std::fs::read_to_string(path("serving/model.bin")).unwrap(), "weights");
    std::fs::rename(path("snapshot/model.bin"), path("snapshot/renamed.bin")).unwrap();
    admin.sql(&adding);
    admin.fails(
        &format!("GET MODEL m TO '{root}/serving' OVERWRITE = TRUE"),
        "model.bin exists already; version 2 has no such file",
    );
    std::os::unix::fs::symlink("../serving", path("snapshot/more")).unwrap();
    admin.fails(&adding, "is a link to a folder");
}
