//! The result of a statement.

use arrow::array::RecordBatch;
use lakebed_format::{Error, Result};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;

/// The result of a statement.
#[derive(Debug)]
#[non_exhaustive]
pub enum Output {
    /// A query's rows, computed as they are taken.
    Rows(Batches),
    /// The statement is done, and outside BEGIN … COMMIT durable.
    #[non_exhaustive]
    Done {
        /// What it did, for people.
        message: String,
        /// The rows that it inserted, updated or deleted.
        rows: u64,
    },
}

impl Output {
    /// The rows of a query. For a statement that gives none, and is done all the same, an error.
    pub fn into_rows(self) -> Result<Batches> {
        match self {
            Self::Rows(batches) => Ok(batches),
            Self::Done { message, .. } => {
                Err(Error::invalid(format!("the statement ran, and gives no rows: {message}")))
            }
        }
    }

    /// The number of rows that the statement has changed, or that a query gives once all are computed.
    #[doc(hidden)]
    pub fn into_count(self) -> Result<u64> {
        match self {
            Self::Done { rows, .. } => Ok(rows),
            Self::Rows(batches) => batches.map(|batch| Ok(batch?.num_rows() as u64)).sum(),
        }
    }

    #[doc(hidden)]
    pub fn changed(message: &str, rows: u64) -> Self {
        Self::Done { message: message.to_owned(), rows }
    }

    pub(crate) fn done(message: impl Into<String>) -> Self {
        Self::Done { message: message.into(), rows: 0 }
    }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn rows(batch: RecordBatch) -> Output {
    Output::Rows(Batches::new(batch.schema(), Box::new(std::iter::once(Ok(batch)))))
}

pub(crate) fn rows_written(rows: u64, verb: &str) -> Output {
    Output::Done { message: format!("{} {verb}", counted(rows, "row")), rows }
}
