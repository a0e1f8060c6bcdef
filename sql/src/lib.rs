//! SQL for Lakebed: sessions, and what each statement does. `lakebed-plan` plans the queries, and
//! `lakebed-query` runs them.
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
//! | `statements`, `output` | what each statement does, and what it gives |
//! | `loading` | how rows get into a table |
//! | `frame`, `plain` | a caller's rows that a query reads under a name, and results in the Arrow types that every library takes |
//! | `host` | what unattended work needs of a session |
//! | `derived` | refreshing dynamic tables and materialized views |
//! | `answer`, `cache` | answering a query from a materialized view, or from an earlier result |
//! | `templates` | the plans of queries that run again with other parameters |
//! | `pipes` | loading what is new in a volume or a topic |
//! | `syncs` | keeping tables equal to those of an external catalog |
//! | `tasks`, `quality`, `alerts` | the runs and steps of tasks, checking rules, and finding what is failing |
//! | `condition`, `warnings` | a scan with a SQL filter, and warnings as text, for the command line and Python |

mod alerts;
mod answer;
mod cache;
mod condition;
mod derived;
mod frame;
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod loading;
mod output;
mod pipes;
mod plain;
mod quality;
mod session;
mod settings;
mod statements;
mod syncs;
mod tasks;
mod templates;
mod warnings;

pub use lakebed_syntax::Script;
pub use output::Output;
pub use session::{Monitor, Session};

/// What the server, the command line and the bindings need beyond the API. None of it is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::alerts::Finding;
    pub use crate::derived::next_refresh_micros;
    pub use crate::frame::Upload;
    pub use crate::plain::{plain_schema, without_views};
    pub use crate::session::{
        Choice, Description, Ingested, Ingestion, ListedTable, LoadMode, OpenTable, Payload,
        Script as TaskScript, Scripts, SharedState, TaskRunner, matches_pattern,
    };
    pub use crate::statements::volume::{files_done, files_to_put, targets_of_get};
    pub use crate::tasks::calendar::Calendar;
    pub use crate::tasks::runs::Start;
    pub use crate::tasks::steps::LEASE_MICROS;
    pub use crate::warnings::{show_warnings, with_warnings_of_files};
    pub use lakebed_catalog::settings_folder;
    pub use lakebed_files::write::Render;
    pub use lakebed_plan::logical::in_zone;
    pub use lakebed_plan::types::postgres_text;
    pub use lakebed_plan::{PostgresConnection, parse_interval, reference};
    pub use lakebed_syntax::compose::quoted;
    pub use lakebed_syntax::{
        Effect, Numbered, Privileges, check_parameters, may_have_secret, number_parameters,
    };
}
