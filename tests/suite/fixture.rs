//! A lake in memory with a session on it.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_format::Environment;
use lakebed_format::convert::convert;
use lakebed_format::store::{MemoryStore, Operation, Store};
use lakebed_sql::{Output, Session};
use lakebed_table::engine::EngineLakeOptions;
use lakebed_table::{ErrorKind, Lake, LakeOptions, Result};

pub struct Fixture {
    pub store: MemoryStore,
    pub lake: Lake,
    pub session: Session,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(Lake::options())
    }

    pub fn with(options: LakeOptions) -> Self {
        Self::on(MemoryStore::new(1), options).unwrap()
    }

    pub fn on(store: MemoryStore, options: LakeOptions) -> Result<Self> {
        let lake = options.user("tester").open_store(Arc::new(store.clone()))?;
        // Versions and the store's operations must follow from the test alone.
        let mut session = Session::new(lake.clone());
        session.execute("SET auto_compaction = false")?;
        Ok(Self { store, session, lake })
    }

    /// The same lake, as another process sees it.
    pub fn reopened(&self) -> Self {
        Self::on(self.store.clone(), Lake::options()).unwrap()
    }

    /// A lake of its own with the same files, and a clock that has gone on.
    pub fn copied(&self) -> Self {
        let store = MemoryStore::new(self.store.clock().now_micros() as u64);
        store.clock().jump(self.store.clock().now_micros() - store.clock().now_micros());
        for path in self.store.paths() {
            store.overwrite(&path, self.store.read(&path).unwrap().unwrap().to_vec());
        }
        Self::on(store, Lake::options().threads(1)).unwrap()
    }

    pub fn pass_hours(&self, hours: i64) {
        self.store.clock().jump(hours * 3_600_000_000);
    }

    /// Runs `rival` once, just before the first operation on the store that `is_time` picks.
    pub fn interrupt(
        &self,
        is_time: impl Fn(Operation, &str) -> bool + Send + Sync + 'static,
        rival: impl FnOnce() + Send + 'static,
    ) {
        let rival = Mutex::new(Some(rival));
        self.store.inject(move |operation, path| {
            let due = rival.lock().unwrap().take_if(|_| is_time(operation, path));
            due.into_iter().for_each(|rival| rival());
            None
        });
    }

    #[track_caller]
    pub fn assert_sound(&self, context: &str) {
        let problems = lakebed_compaction::check(&self.lake).unwrap();
        assert!(problems.is_empty(), "{context}: {problems:?}");
    }

    #[track_caller]
    pub fn script(&mut self, statements: &str) {
        statements.split(';').for_each(|statement| drop(self.sql(statement)));
    }

    #[track_caller]
    pub fn failure(&mut self, sql: &str) -> ErrorKind {
        self.try_sql(sql).expect_err(sql).kind()
    }

    pub fn version(&self) -> u64 {
        self.lake.snapshot().unwrap().version().0
    }

    pub fn try_sql(&mut self, sql: &str) -> Result<Vec<String>> {
        match self.session.execute(sql)? {
            Output::Rows(batches) => lines(batches),
            _ => Ok(Vec::new()),
        }
    }

    #[track_caller]
    pub fn sql(&mut self, sql: &str) -> Vec<String> {
        self.try_sql(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub fn data_files(&self) -> Vec<String> {
        self.store.paths().into_iter().filter(|path| path.ends_with(".parquet")).collect()
    }
}

/// The text of each value.
pub fn cells(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let columns =
        batch.columns().iter().map(|column| convert(column, &DataType::Utf8)).collect::<Result<Vec<_>>>()?;
    let cell =
        |column: &dyn Array, row| match column.is_valid(row).then(|| column.as_string::<i32>().value(row)) {
            None => "NULL".to_owned(),
            Some("") => "(empty)".to_owned(),
            Some(text) => text.to_owned(),
        };
    Ok((0..batch.num_rows()).map(|row| columns.iter().map(|column| cell(column, row)).collect()).collect())
}

/// Each row as its values with spaces between them.
pub fn lines(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Result<Vec<String>> {
    let rows = batches.into_iter().map(|batch| cells(&batch?)).collect::<Result<Vec<_>>>()?;
    Ok(rows.concat().iter().map(|row| row.join(" ")).collect())
}
