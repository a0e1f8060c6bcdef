//! Turns the syntax tree of a query into operators of `lakebed-query`. It serves the other Lakebed crates, and
//! is not a stable API. Planning recurses over the query, so a deep one needs a large stack, which
//! `lakebed_sql::Session` provides.
//!
//! ```
//! use lakebed_catalog::Catalog;
//! use lakebed_plan::Planner;
//! use lakebed_query::Context;
//! use lakebed_table::Lake;
//! use lakebed_table::engine::EngineLake;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let lake = Lake::open(folder.path())?;
//! let catalog = Catalog::of_administrator(lake.snapshot()?, None);
//! let planner = Planner::new(catalog, Context::new(lake.resources().clone()));
//! let bound = planner.bind(&*lakebed_syntax::parse_query("SELECT sum(id) AS total FROM range(10)")?)?;
//! assert_eq!(bound.names, ["total"]);
//! assert_eq!(planner.compile(bound)?.execute(&planner.context)?.next().unwrap()?.num_rows(), 1);
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `planner` | what planning a statement depends on |
//! | `bind` | from a syntax tree to a logical plan; the only module that knows names |
//! | [`types`] | the table of coercions, and the types of results |
//! | `functions`, `library` | Lakebed's functions, and the adapter to DataFusion's |
//! | [`sources`] | what a query can read besides tables |
//! | [`logical`] | expressions and operators |
//! | `optimize` | the rules, one to a file, and the removal of dependent joins |
//! | `cost` | estimates of the sizes of results |
//! | [`lower`] | from a logical plan to the executor's operators |
//! | `executable` | those operators with the names of their columns |

mod bind;
mod cost;
mod executable;
mod functions;
mod library;
pub mod logical;
pub mod lower;
mod optimize;
mod planner;
pub mod sources;
pub mod types;

pub use bind::{BindOptions, Bound, Reads, Template, column_comment_key};
pub use executable::Executable;
pub use functions::aggregates::is_aggregate;
pub use functions::time::parse_interval;
pub use functions::{is_generator, is_volatile, reference};
pub use optimize::{Rules, normalized};
pub use planner::{Planner, PostgresConnection, TableFunctions, Temporaries};
