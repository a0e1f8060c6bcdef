//! Resolves the names in a statement to tables, volumes and external catalogs, and decides what the
//! statement may reach outside the lake. It serves the other Lakebed crates, and is not a stable API.
//!
//! ```
//! use lakebed_catalog::Catalog;
//! use lakebed_table::Lake;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let snapshot = Lake::open(folder.path())?.snapshot()?;
//! let catalog = Catalog::new(snapshot, ["default", "sales"].map(String::from), None, Default::default());
//! assert_eq!(catalog.name(&["orders".to_owned()], 3).to_string(), "default.sales.orders");
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `names`, `as_of` | what a name refers to, now or at an earlier version |
//! | `consent` | which secrets and files a stored definition may send, and where |
//! | [`external`] | catalogs whose tables are elsewhere |
//! | [`volumes`] | folders of files, in the lake or outside |
//! | [`functions`] | the functions that users have written in SQL |
//! | [`hidden`] | the tables that hold the state of volumes, functions, pipes and derived tables |
//! | `information_schema`, `metadata`, `report` | tables that describe the lake |

mod as_of;
mod consent;
pub mod external;
pub mod functions;
pub mod hidden;
mod information_schema;
mod metadata;
mod names;
mod report;
pub mod volumes;

pub use as_of::Point;
pub use consent::{Copying, Disclosure, settings_folder};
pub use information_schema::{INFORMATION_TABLES, information_schema};
pub use metadata::metadata_table;
pub use names::{Catalog, Origin, full_name, is_hidden};
pub use report::Report;
