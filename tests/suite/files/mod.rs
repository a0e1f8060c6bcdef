//! Files in and out, volumes, and pipes from them.

mod copy;
mod debezium;
mod misleading;
mod output;
mod pipes;
mod saved;

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use lakebed_sql::Output;
use tempfile::TempDir;

use crate::fixture::Fixture;

/// A lake and a folder, for which `$DIR` stands in statements.
struct Desk {
    fixture: Fixture,
    folder: TempDir,
}

impl Desk {
    fn new() -> Self {
        Self { fixture: Fixture::new(), folder: TempDir::new().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn filled(&self, sql: &str) -> String {
        sql.replace("$DIR", self.folder.path().to_str().unwrap())
    }

    /// The rows of the last statement.
    #[track_caller]
    fn rows(&mut self, script: &str) -> Vec<String> {
        self.filled(script).split(";\n").map(|sql| self.fixture.sql(sql)).last().unwrap()
    }

    #[track_caller]
    fn message(&mut self, sql: &str) -> String {
        let sql = self.filled(sql);
        match self.session.execute(&sql) {
            Ok(Output::Done { message, .. }) => message,
            other => panic!("{sql}: {other:?}"),
        }
    }

    #[track_caller]
    fn assert_refused(&mut self, sql: &str, parts: &[&str]) {
        let sql = self.filled(sql);
        let error = self.try_sql(&sql).expect_err(&sql).to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "{sql}: {error}");
    }

    /// Runs the pipes dry, and returns why any failed.
    fn load(&mut self) -> Vec<String> {
        self.session
            .load_all()
            .unwrap()
            .into_iter()
            .filter_map(Result::err)
            .map(|error| error.to_string())
            .collect()
    }
}

impl Deref for Desk {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl DerefMut for Desk {
    fn deref_mut(&mut self) -> &mut Fixture {
        &mut self.fixture
    }
}
