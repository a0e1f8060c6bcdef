//! An ADBC driver for the embedded engine. Its shared library gives programs in C, Go, R and other languages a lake
//! through their driver manager; the entry point is `AdbcDriverLakebedInit`.
//!
//! ```
//! use adbc_core::options::OptionDatabase;
//! use adbc_core::{Connection, Database, Driver, Statement};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().to_str().unwrap();
//! let lake = lakebed_adbc::LakebedDriver.new_database_with_opts([(OptionDatabase::Uri, path.into())])?;
//! let mut statement = lake.new_connection()?.new_statement()?;
//! statement.set_sql_query("SELECT * FROM range(3)")?;
//! assert_eq!(statement.execute()?.next().unwrap()?.num_rows(), 3);
//! # Ok::<(), adbc_core::error::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `database`, `connection`, `statement` | an open lake, a session on it, and what that runs |
//! | `metadata` | the description of the driver, and of the lake's objects |
//! | `convert` | errors and options in ADBC's terms |

mod connection;
mod convert;
mod database;
mod metadata;
mod statement;

pub use connection::LakebedConnection;
pub use database::{LakebedDatabase, LakebedDriver};
pub use statement::LakebedStatement;

#[allow(unsafe_code, missing_docs, reason = "the macro writes the functions that C calls")]
mod exported {
    adbc_ffi::export_driver!(AdbcDriverLakebedInit, crate::LakebedDriver);
}
