//! Runs the SQL scripts in `tests/sql`, each on a new lake. `$FOLDER` stands for `tests/sql/files`, and
//! `$SCRATCH` for an empty folder.

use lakebed_sql::Output;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::fixture::{Fixture, cells};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sql");

struct Script(Fixture, tempfile::TempDir);

impl DB for Script {
    type Error = lakebed_table::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Self::Error> {
        let sql = sql
            .replace("$FOLDER", &format!("{SCRIPTS}/files"))
            .replace("$SCRATCH", self.1.path().to_str().unwrap());
        Ok(match self.0.session.execute(&sql)? {
            Output::Rows(batches) => DBOutput::Rows {
                types: vec![DefaultColumnType::Any; batches.schema().fields().len()],
                rows: batches.map(|batch| cells(&batch?)).collect::<Result<Vec<_>, _>>()?.concat(),
            },
            Output::Done { rows, .. } => DBOutput::StatementComplete(rows),
            other => panic!("{other:?}"),
        })
    }
}

#[test]
fn sql_scripts_give_their_results() {
    let paths = std::fs::read_dir(SCRIPTS).unwrap().map(|entry| entry.unwrap().path());
    let scripts: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "slt")).collect();
    assert!(!scripts.is_empty());
    let mut failures = Vec::new();
    for script in scripts {
        let mut runner = Runner::new(|| async { Ok(Script(Fixture::new(), tempfile::tempdir().unwrap())) });
        for record in sqllogictest::parse_file(script).unwrap() {
            failures.extend(runner.run(record).err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
