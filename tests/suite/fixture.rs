//! A lake in memory with a session on it.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_format::convert::convert;
use lakebed_format::store::MemoryStore;
use lakebed_sql::{Output, Session};
use lakebed_table::{Lake, LakeOptions, Result};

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
        Ok(Self { store, session: Session::new(lake.clone()), lake })
    }

    /// The same lake, as another process sees it.
    pub fn reopened(&self) -> Self {
        Self::on(self.store.clone(), Lake::options()).unwrap()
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
