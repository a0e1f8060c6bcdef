//! Lakebed's transaction log: one sequence of versions for a whole lake. It serves the other
//! Lakebed crates and is not a stable API; `spec/` fixes its bytes.
//!
//! ```
//! use std::sync::Arc;
//! use lakebed_format::store::MemoryStore;
//! use lakebed_txlog::{Action, Kind, Log, Object, Proposal, Version};
//!
//! let log = Log::open_or_create(Arc::new(MemoryStore::new(1)))?;
//! let catalog = Object::new(log.new_id(), None, "sales", Kind::Catalog);
//! let after = log.commit(Proposal::new(Version(0), "CREATE CATALOG", vec![Action::Create(catalog)]))?.snapshot;
//! assert!(after.find(None, "SALES").is_some());
//! assert!(after.at(Version(0))?.find(None, "sales").is_none());
//! # Ok::<(), lakebed_format::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `ids`, `frame`, `record`, `write`, `object`, `branch`, `retention` | what is stored |
//! | `layout`, `parts` | where it is stored |
//! | `entries`, `segment`, `contents` | the history of one table, in a form that opens fast |
//! | `snapshot` | the lake at a version, on the trunk or a branch, what an action does to it, and its checkpoints |
//! | `log`, `anchor` | finding the newest version, and adding one, in a bucket together with other processes |
//! | `sweep` | which of the log's files may go |
//! | [`backup`] | the log of a backup, and of a lake that is restored from one |
//! | `verify` | finding damage, and mending it |

mod anchor;
pub mod backup;
mod branch;
mod contents;
mod entries;
mod frame;
mod ids;
mod layout;
mod log;
mod object;
mod parts;
mod recent;
mod record;
mod retention;
mod segment;
mod snapshot;
mod sweep;
mod verify;
mod write;

pub use branch::{BranchAction, BranchDefinition};
pub use entries::{FileEntry, HistoryEntry, Inlined, Totals};
pub use ids::{ObjectId, RowId, Version};
pub use log::Log;
pub use log::proposal::{Committed, Proposal, Rebase};
pub use log::turns::Turn;
pub use object::consumer::{Derivation, Outcome, Refresh, StreamDefinition, Trigger};
pub use object::intake::{ExternalTable, Offset, PipeDefinition};
pub use object::job::{
    Activity, AlertDefinition, AlertSubject, JobSettings, Language, Reference, RuleDefinition, RuleTest,
    Schedule, Severity, TaskDefinition, Threshold,
};
pub use object::model::ModelDefinition;
pub use object::sync::{LogPosition, SYNC_PROPERTY, SyncDefinition, SyncMode, SyncProgress};
pub use object::{
    AssetType, BloomFilter, DEFAULT_NAME, Kind, Object, PrimaryKey, Spelling, TableDefinition,
    ViewDefinition, tables_folder,
};
pub use record::Action;
pub use retention::{BranchVacuum, Dropped, Horizon, Vacuum};
pub use snapshot::Snapshot;
pub use snapshot::branches::Branch;
pub use snapshot::changes::FileChange;
pub use snapshot::view::TableView;
pub use write::{Deletion, Mark, Origin, RemovedFile, RevivedFile, Source, Touch, Write};
