//! Users, grants, shares and the catalog of assets.

mod accounts;
mod assets;
mod branches;
mod lineage;
mod matrix;
mod model;
mod shares;
mod ways_around;

use lakebed_sql::{Output, Session};
use lakebed_table::{Error, Lake, Result};

use crate::fixture::lines;

/// A session, with short ways to say what a statement must give.
pub struct Client(pub Session);

impl Client {
    pub fn administrator(lake: &Lake) -> Self {
        let mut client = Self(Session::new(lake.clone()));
        client.script("SET auto_compaction = false");
        client
    }

    pub fn of(lake: &Lake, user: &str) -> Self {
        let mut client = Self::administrator(lake);
        client.sql(&format!("SET SESSION AUTHORIZATION {user}"));
        client
    }

    /// The rows, or else the message.
    pub fn try_sql(&mut self, sql: &str) -> Result<Vec<String>> {
        match self.0.execute(sql)? {
            Output::Rows(batches) => lines(batches),
            Output::Done { message, .. } => Ok(vec![message]),
            _ => unreachable!(),
        }
    }

    #[track_caller]
    pub fn sql(&mut self, sql: &str) -> Vec<String> {
        match self.try_sql(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}: {error}"),
        }
    }

    #[track_caller]
    pub fn script(&mut self, statements: &str) {
        for statement in statements.split(';') {
            self.sql(statement);
        }
    }

    /// The error of `sql`, which must have `words` in it.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, words: &str) -> Error {
        let error = self.try_sql(sql).expect_err(sql);
        assert!(error.to_string().contains(words), "{sql}: {error}");
        error
    }

    #[track_caller]
    pub fn is_denied(&mut self, sql: &str) -> String {
        self.fails(sql, "permission denied").to_string()
    }
}

/// The seeds of a random test: `quick`, or those in `LAKEBED_SEEDS`.
pub fn seeds(quick: std::ops::Range<u64>) -> std::ops::Range<u64> {
    std::env::var("LAKEBED_SEEDS").map_or(quick, |range| {
        let (first, end) = range.split_once("..").expect("LAKEBED_SEEDS is like 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}
