//! Every kind of statement, table function and metadata table, with what it needs.
//!
//! A row is the needs, `|`, and a statement. A need is a privilege or one of the words below, `:`, and the letter of an
//! object. `{t}` is a table, and the other letters are objects in its schema `{s}`: the view `v`, the dynamic table `d`,
//! the stream `c` over the table `b`, the volume `o`, the pipe `p`, the function `f` and the model `m`.
//!
//! | word | it needs |
//! |---|---|
//! | `SEE` | any privilege |
//! | `STATISTICS`, `DEFINITION` | what the manual says of sizes and history, or of definitions |
//! | `GRANTING` | SELECT with the grant option |
//! | `OWN` | ownership |
//! | `NEVER` | what no user of the model has |

use lakebed_catalog::{INFORMATION_TABLES, METADATA_TABLES, SYSTEM_TABLES};
use lakebed_plan::reference;

const MATRIX: &str = r#"
SELECT:t | SELECT * FROM {t}
SELECT:t | SELECT count(*) FROM {t} TIMESTAMP AS OF now()
SELECT:t | SELECT 1 WHERE EXISTS (SELECT 1 FROM {t})
SELECT:t | FROM range((SELECT count(*) FROM {t}))
SELECT:t | EXPLAIN ANALYZE SELECT * FROM {t}
SELECT:t | SUMMARIZE SELECT k FROM {t}
SELECT:t | DESCRIBE SELECT * FROM {t}
SELECT:t | FROM {t}$files
SELECT:t | FROM {t}$partitions
SELECT:t | FROM {t}$snapshots
SELECT:t | FROM {t}$history
SELECT:t | FROM table_changes('{t}', 0)
SELECT:t | FROM load_history('{t}')
SELECT:t | SHOW PARTITIONS {t}
SELECT:t | LIST TABLE VOLUME {t}
SELECT:t | CREATE TEMPORARY TABLE mine AS SELECT * FROM {t}
SELECT:v | FROM {v}
SELECT:d | FROM {d}
SELECT:c, SELECT:b | FROM {c}
SEE:t | DESC {t} EXTENDED
SEE:t | SHOW INDEXES ON {t}
SEE:t | FROM lineage('{t}')
SEE:t | FROM readers('{t}')
SEE:t | SHOW GRANTS ON TABLE {t}
SEE:t | REFRESH TABLE {t}
SEE:v | DESC {v} EXTENDED
SEE:d | DESC {d} EXTENDED
SEE:p | DESC PIPE {p}
DEFINITION:p | FROM pipe_lag('{p}')
SEE:s | USE {s}
SEE:s | SHOW TABLES IN {s}
SEE:s | SHOW TABLES HISTORY IN {s}
SEE:s | SHOW STREAMS IN {s}
SEE:s | SHOW MODELS IN {s}
STATISTICS:t | DESC HISTORY {t}
STATISTICS:t | SHOW TAGS ON {t}
STATISTICS:m | SHOW VERSIONS IN MODEL {m}
DEFINITION:t | SHOW CREATE TABLE {t}
DEFINITION:t | SHOW PROPERTIES {t}
DEFINITION:v | SHOW CREATE VIEW {v}
DEFINITION:f | SHOW CREATE FUNCTION {f}
INSERT:t | INSERT INTO {t} (k, x) VALUES (100, 1)
INSERT:t | WITH w AS (SELECT 100, 1) INSERT INTO {t} (k, x) SELECT * FROM w
INSERT:t, SELECT:t | INSERT INTO {t} (k, x) VALUES (100, 1) RETURNING *
INSERT:t, DELETE:t | INSERT OVERWRITE {t} (k, x) VALUES (100, 1)
INSERT:t, UPDATE:t | UPSERT INTO {t} (k, x) VALUES (1, 1)
INSERT:t, UPDATE:t, SELECT:t | INSERT INTO {t} (k, x) VALUES (1, 1) ON CONFLICT (k) DO UPDATE SET x = 2
INSERT:t | COPY INTO {t} (k, x) FROM (SELECT 100, 1)
UPDATE:t | UPDATE {t} SET x = 2
UPDATE:t, SELECT:t | UPDATE {t} SET x = 2 WHERE k = 1
UPDATE:t, SELECT:t | UPDATE {t} SET x = x + 1
DELETE:t | DELETE FROM {t}
DELETE:t, SELECT:t | DELETE FROM {t} WHERE k = 1
DELETE:t | TRUNCATE {t}
DELETE:t, SELECT:t | MERGE INTO {t} a USING (SELECT 1 AS k) b ON a.k = b.k WHEN MATCHED THEN DELETE
ALTER:t | ALTER TABLE {t} ADD COLUMN added INT
ALTER:t | COMMENT ON TABLE {t} IS 'c'
ALTER:t | CREATE BLOOMFILTER INDEX i ON {t} (x)
ALTER:t | DROP INDEX IF EXISTS i ON {t}
ALTER:t, SELECT:t | ALTER TABLE {t} ADD CHECK (x > 0)
ALTER:t, SELECT:t | ALTER TABLE {t} RENAME TO renamed
ALTER:t, SELECT:t, ALTER:d, SELECT:d | ALTER TABLE {t} SWAP WITH {d}
ALTER:t, SELECT:t | ALTER TABLE {t} SET PROPERTIES (engine = 'iceberg')
ALTER:t, DELETE:t | ALTER TABLE {t} SET PROPERTIES (data_lifecycle = 30)
ALTER:t, DELETE:t | ALTER TABLE {t} DROP PARTITION (x = 1)
ALTER:t, INSERT:t, DELETE:t, SELECT:t | RESTORE TABLE {t} TO TIMESTAMP AS OF now()
ALTER:t, SELECT:t | EXPORT {t} TO ICEBERG
OPERATE:t | OPTIMIZE {t}
OPERATE:t | VACUUM {t} DRY RUN
OPERATE:t | MAINTAIN {t}
OPERATE:d | REFRESH DYNAMIC TABLE {d}
OPERATE:d | ALTER DYNAMIC TABLE {d} SUSPEND
OPERATE:p | ALTER PIPE {p} SET PIPE_EXECUTION_PAUSED = true
DROP:t | DROP TABLE {t}
DROP:s | DROP SCHEMA {s} CASCADE
DROP:f | DROP FUNCTION {f}
USE:f | SELECT {f}(1)
READ:o | LIST VOLUME {o}
READ:o | SELECT * FROM VOLUME {o} USING CSV
WRITE:o | COPY INTO VOLUME {o} FILE 'more.csv' FROM (SELECT 1 AS k)
WRITE:o | REMOVE VOLUME {o} REGEXP '.*'
READ:m | GET MODEL {m} TO USER VOLUME
WRITE:m, READ:o | ALTER MODEL {m} ADD VERSION FROM VOLUME {o}
ALTER:m | ALTER MODEL {m} SET ALIAS best = 1
ALTER:m | ALTER MODEL {m} UNSET ALIAS first
DROP:m | ALTER MODEL {m} DROP VERSION 2
CREATE TABLE:s | CREATE TABLE {s}.new (k INT)
CREATE TABLE:s, DROP:t | CREATE OR REPLACE TABLE {t} (k INT)
CREATE TABLE:s, SELECT:t | CREATE TABLE {s}.new CLONE {t}
CREATE TABLE:s, DEFINITION:t | CREATE TABLE {s}.new LIKE {t}
CREATE VIEW:s, SELECT:t | CREATE VIEW {s}.new AS SELECT * FROM {t}
CREATE STREAM:s, SELECT:t | CREATE STREAM {s}.new ON TABLE {t}
CREATE DYNAMIC TABLE:s, SELECT:t | CREATE DYNAMIC TABLE {s}.new AS SELECT k FROM {t}
CREATE VOLUME:s | CREATE VOLUME {s}.new
CREATE PIPE:s, INSERT:t, UPDATE:t, READ:o | CREATE PIPE {s}.new AS COPY INTO {t} FROM VOLUME {o} USING CSV
CREATE FUNCTION:s | CREATE FUNCTION {s}.new(a) AS a
CREATE MODEL:s | CREATE MODEL {s}.new
SELECT:t | CHECK TABLE {t}
CREATE TASK:s | CREATE TASK {s}.new AS SELECT * FROM {t}
CREATE QUALITY RULE:s, SELECT:t, ALTER:t | CREATE QUALITY RULE {s}.new ON TABLE {t} NOT NULL (k)
NEVER | CREATE TASK {s}.new LANGUAGE SHELL AS $$ true $$
NEVER | CREATE ALERT {s}.new ON PIPE {p} NOTIFY CONNECTION unknown
NEVER | EXECUTE TASK {s}.unknown
GRANTING:t | GRANT SELECT ON TABLE {t} TO USER other
GRANTING:t | REVOKE SELECT ON TABLE {t} FROM USER other
OWN:t | ALTER TABLE {t} OWNER TO other
NEVER | UNDROP TABLE {s}.unknown
NEVER | VACUUM
NEVER | MAINTAIN
NEVER | CREATE CATALOG new
NEVER | CREATE CATALOG new PROPERTIES (type = 'lakebed', path = 'elsewhere')
NEVER | CREATE SCHEMA new
NEVER | CREATE SCHEMA new FROM SHARE a.b.c
NEVER | CREATE EXTERNAL TABLE {s}.new USING CSV LOCATION 'elsewhere'
NEVER | CREATE TABLE {s}.new ADOPT FROM 'elsewhere'
NEVER | CREATE SYNC {s}.new FROM CATALOG elsewhere INTO SCHEMA {s}
NEVER | CREATE EXTERNAL VOLUME {s}.new LOCATION 'elsewhere'
NEVER | PUT 'elsewhere.csv' TO USER VOLUME
NEVER | GET USER VOLUME TO 'elsewhere'
NEVER | COPY (SELECT 1) TO 'elsewhere.csv'
NEVER | FROM read_csv('elsewhere')
NEVER | FROM read_json('elsewhere')
NEVER | FROM read_parquet('elsewhere')
NEVER | FROM read_avro('elsewhere')
NEVER | FROM read_xlsx('elsewhere')
NEVER | FROM read_orc('elsewhere')
NEVER | FROM read_delta('elsewhere')
NEVER | FROM read_iceberg('elsewhere')
NEVER | FROM read_kafka('127.0.0.1:1', 'topic')
NEVER | FROM s3("uri" = "s3://bucket/file.csv", "endpoint" = "http://127.0.0.1:1")
NEVER | FROM hdfs("uri" = "hdfs://127.0.0.1:1/file.csv")
NEVER | CREATE USER new
NEVER | CREATE TOKEN new FOR USER other
NEVER | CREATE ROLE new
NEVER | CREATE WORKSPACE new
NEVER | CREATE INSTANCE new LOCATION 'elsewhere'
NEVER | CREATE SHARE new
NEVER | CREATE CONNECTION new TYPE s3
NEVER | ALTER USER other DISABLE
NEVER | DROP USER other
NEVER | DESC USER other
NEVER | GRANT ROLE instance_admin TO USER other
NEVER | SET SESSION AUTHORIZATION other
NEVER | CREATE VCLUSTER new
NEVER | ALTER VCLUSTER default SUSPEND
NEVER | ALTER VCLUSTER default CANCEL ALL JOBS
NEVER | CANCEL JOB 'unknown-1'
NEVER | ALTER ACCOUNT SET CRU_HOUR_PRICE = 1
NEVER | SHOW BILL
| USE WORKSPACE default
| USE VCLUSTER default
NEVER | BACKUP TO 'nowhere'
NEVER | MERGE BRANCH missing
NEVER | FROM branch_diff('missing')
| USE BRANCH main
| SHOW BRANCHES
| SET timezone = 'UTC'
| BEGIN
| COMMIT
| ROLLBACK
| SAVEPOINT a
| ROLLBACK TO a
| RELEASE a
| SHOW JOBS
| SHOW VCLUSTERS
| SHOW SCHEMAS
| SHOW FUNCTIONS LIKE 'f'
| SHOW DATA TYPES
| SHOW SETTINGS
| SHOW USERS
| SHOW GRANTS
| SHOW DYNAMIC TABLE REFRESH HISTORY
| FROM search_catalog('table')
| FROM schedule_times('1 hour')
| FROM information_schema.schemata
| FROM information_schema.tables
| FROM information_schema.views
| FROM information_schema.columns
| FROM information_schema.table_constraints
| FROM information_schema.key_column_usage
| FROM system.access.users
| FROM system.access.grants
| SELECT count(*) FROM system.access.audit
| SELECT count(*) FROM system.compute.jobs
| SELECT count(*) FROM system.compute.usage
| FROM system.tasks.runs
| FROM system.tasks.quality
| FROM system.tasks.alerts
| FROM pg_catalog.pg_class
| FROM pg_catalog.pg_attribute
| FROM pg_catalog.pg_views
| FROM system.catalog.assets
| FROM system.catalog.lineage
"#;

/// The table functions that read nothing but their arguments.
const PURE: &str = "explode explode_outer flatten generate_series generate_subscripts generator inline \
    json_array_elements json_array_elements_text json_each json_each_text json_to_record json_to_recordset json_tuple \
    jsonb_object_keys jsonb_path_query posexplode posexplode_outer range regexp_matches regexp_split_to_table \
    split_to_table stack string_to_table strtok_split_to_table unnest";

pub struct Row {
    /// Each privilege or word, with the letter of its object.
    pub needs: Vec<(&'static str, char)>,
    pub sql: &'static str,
}

pub fn rows() -> Vec<Row> {
    let need = |need: &'static str| {
        need.split_once(':').map_or((need, 's'), |(word, letter)| (word, letter.chars().next().unwrap()))
    };
    let row = |line: &'static str| {
        let (needs, sql) = line.split_once("| ").unwrap();
        Row { needs: needs.trim().split(", ").filter(|need| !need.is_empty()).map(need).collect(), sql }
    };
    MATRIX.trim().lines().map(row).collect()
}

/// The names of the variants of the enum `name` in `source`.
fn variants<'a>(source: &'a str, name: &str) -> Vec<&'a str> {
    let body = source.split(&format!("pub enum {name} {{\n")).nth(1).unwrap().split("\n}").next().unwrap();
    let starts = body
        .lines()
        .filter_map(|line| line.strip_prefix("    "))
        .filter(|line| line.starts_with(char::is_uppercase));
    starts.map(|line| line.split(|letter: char| !letter.is_alphanumeric()).next().unwrap()).collect()
}

#[test]
fn every_kind_of_statement_table_function_and_metadata_table_has_a_row() {
    let texts = Vec::from_iter(rows().iter().map(|row| row.sql.replace(['{', '}'], "")));
    let parsed =
        Vec::from_iter(texts.iter().map(|sql| format!("^{:?} ", lakebed_syntax::parse(sql, 0).expect(sql))));
    let statements = include_str!("../../../syntax/src/ast.rs");
    let enums = [
        (statements, "Statement", "^"),
        (statements, "Show", "^Show("),
        (statements, "Upkeep", "^Upkeep("),
        (statements, "Definition", "definition: "),
        (include_str!("../../../syntax/src/models.rs"), "ModelChange", "change: "),
        (include_str!("../../../syntax/src/entities.rs"), "EntityAction", "action: "),
        (include_str!("../../../syntax/src/entities.rs"), "EntityDefinition", "definition: "),
    ];
    let mut missing = Vec::new();
    for (source, name, before) in enums {
        let all = variants(source, name);
        assert!(all.len() > 2, "{name} has {all:?}");
        let has_row = |variant: &&str| {
            parsed.iter().any(|tree| {
                [" ", "(", ")"].iter().any(|after| tree.contains(&format!("{before}{variant}{after}")))
            })
        };
        missing.extend(
            all.into_iter().filter(|variant| !has_row(variant)).map(|variant| format!("{name}::{variant}")),
        );
    }
    let functions = reference::entries()
        .iter()
        .filter(|entry| entry.kind == reference::Kind::Table)
        .map(|entry| entry.name());
    let mut names = Vec::from_iter(
        functions.filter(|name| !PURE.split(' ').any(|pure| pure == *name)).map(|name| format!(" {name}(")),
    );
    names.extend(METADATA_TABLES.map(|name| format!("${name}")));
    names.extend(INFORMATION_TABLES.map(|name| format!("information_schema.{name}")));
    names.extend(SYSTEM_TABLES.map(|name| format!("system.{}", name.join("."))));
    missing.extend(names.into_iter().filter(|name| !texts.iter().any(|sql| sql.contains(name))));
    assert!(missing.is_empty(), "the matrix of access has no row for {missing:?}");
}
