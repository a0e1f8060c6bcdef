//! SQL for Lakebed. DataFusion's front end parses, binds and simplifies queries; every plan runs
//! on `lakebed-query`.
//!
//! ```
//! use lakebed_sql::Session;
//! use lakebed_table::Lake;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let mut session = Session::new(Lake::open(folder.path())?);
//! session.execute("CREATE TABLE t AS SELECT * FROM range(1000)")?;
//! let mut batches = session.execute_with("SELECT * FROM t WHERE id < $1", [3])?.into_rows()?;
//! assert_eq!(batches.next().unwrap()?.num_rows(), 3);
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `session`, `settings` | one user's place in a lake |
//! | `syntax` | from text to statements |
//! | `statements` | what each statement does |
//! | `bind`, `functions` | from a query to a logical plan, with Lakebed's rules for names and numbers |
//! | `cost` | estimates, and the order of joins |
//! | `lower` | from a logical plan to operators |
//! | `sources` | what a query can read besides tables |
//! | `derived` | refreshing dynamic tables and materialized views |
//! | `answer`, `cache` | answering a query from a materialized view, or from an earlier result |
//! | `files`, `volumes`, `pipes` | CSV, JSON and Parquet in and out; folders of them; loading what is new |
//! | `hidden` | the tables that hold the state of those, and of derived tables |
//! | `external` | catalogs whose tables are elsewhere |
//! | `condition`, `warnings` | a scan with a SQL filter, and warnings as text, for the command line and Python |

mod answer;
mod bind;
mod cache;
mod condition;
mod cost;
mod derived;
mod error;
mod functions;
#[doc(hidden)]
pub mod fuzzing;
mod lower;
mod pipes;
mod session;
mod settings;
mod sources;
mod statements;
mod tree;
mod warnings;

pub use lakebed_syntax::Script;
pub use session::{Monitor, Output, Session};

/// What the command line and the Python package need beyond the API. None of it is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::bind::in_zone;
    pub use crate::condition::compile;
    pub use crate::session::Choice;
    pub use crate::warnings::show_warnings;
    pub use lakebed_catalog::settings_folder;
    pub use lakebed_files::write::Render;
    pub use lakebed_syntax::check_parameters;
}
