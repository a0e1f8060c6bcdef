//! Resolves the names in a statement to tables, files and definitions, for a principal, and decides what the
//! statement may reach outside the lake. It serves the other Lakebed crates, and is not a stable API.
//!
//! ```
//! use lakebed_catalog::{Catalog, Need};
//! use lakebed_syntax::ObjectKind;
//! use lakebed_table::Lake;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let catalog = Catalog::of_administrator(Lake::open(folder.path())?.snapshot()?, None);
//! assert_eq!(catalog.name(&["orders".to_owned()], 3).to_string(), "default.default.orders");
//! assert_eq!(catalog.find(ObjectKind::Schema, &["default".to_owned()], Need::Sight)?.name, "default");
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `catalog`, `memory` | a lake as one statement sees it, and what a session keeps between statements |
//! | `gate`, `stored_queries` | whether the principal may do something, and whose rights a stored query has |
//! | `names`, `as_of` | what a name refers to, now or at an earlier version |
//! | `branches` | the branches that a principal sees, and what their merges need |
//! | `access`, `state` | users, roles and grants, and the hidden tables that hold them |
//! | `administration`, `ownership` | the statements that change those, and what other statements do to them |
//! | `login`, `credentials`, [`audit`] | passwords and tokens, and the record of logins, changes and refusals |
//! | `compute`, `services` | virtual clusters, their jobs and the bill; what the sessions of one process share to run them |
//! | `nested`, `records` | the lake within the lake, and its tables of jobs and of usage |
//! | [`jobs`] | where tasks, quality rules and alerts stand, and their history |
//! | `channels` | the batches that a stream of ingestion has committed |
//! | `reach`, `connections`, `consent` | the ways out of the lake, and the secrets that may be sent along them |
//! | [`external`], `foreign`, `shares` | tables that are elsewhere: in external catalogs, or in other instances |
//! | [`volumes`], `models`, [`functions`] | folders of files, versions of files, and functions in SQL |
//! | `assets`, `lineage`, `search` | where rows come from, and finding assets by words |
//! | [`hidden`] | the tables that hold the state of all these, and of pipes and derived tables |
//! | `system`, `information_schema`, [`postgres`], `metadata`, `members`, `report` | tables that describe the lake |

mod access;
mod administration;
mod as_of;
mod assets;
pub mod audit;
mod branches;
mod catalog;
mod channels;
mod compute;
mod connections;
mod consent;
mod credentials;
pub mod external;
mod foreign;
pub mod functions;
mod gate;
pub mod hidden;
mod information_schema;
pub mod jobs;
mod lineage;
mod login;
mod members;
mod memory;
mod metadata;
mod models;
mod names;
mod nested;
mod ownership;
pub mod postgres;
mod reach;
mod records;
mod report;
mod search;
mod services;
mod shares;
mod state;
mod stored_queries;
mod system;
pub mod volumes;

pub use access::{EntityId, Identity};
pub use administration::Outcome;
pub use as_of::Point;
pub use assets::{Asset, End, Flow};
pub use catalog::{Caller, Catalog, Origin, full_name};
pub use channels::{Batch, Channel};
pub use connections::language_model::LanguageModel;
pub use connections::notifying::WebhookFormat;
pub use consent::{Copying, Disclosure, settings_folder};
pub use credentials::Verifier;
pub use foreign::ExternalCatalog;
pub use gate::{Need, is_refusal};
pub use information_schema::{INFORMATION_TABLES, information_schema};
pub use lineage::{Direction, FlowOf};
pub use login::Credential;
pub use memory::Memory;
pub use metadata::{METADATA_TABLES, metadata_table};
pub use models::{Model, ModelVersion};
pub use ownership::sweep;
pub use report::Report;
pub use services::Services;
pub use shares::SharedSchema;
pub use system::{SYSTEM_TABLES, SystemRows};
