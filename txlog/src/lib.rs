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
//! | `frame`, `record`, `write`, `object`, `consumer` | what is stored |
//! | `snapshot`, `apply`, `contents` | the lake at a version, and what an action does to it |
//! | `segment`, `checkpoint` | history in a form that opens fast |
//! | `log`, `anchor`, `commit` | finding the newest version, and adding one |
//! | `retention`, `sweep` | what history is kept, and which of the log's files may go |
//! | `spare`, `verify` | working around damage, and finding and mending it |

mod anchor;
mod apply;
mod checkpoint;
mod commit;
mod consumer;
mod contents;
mod frame;
mod intake;
mod log;
mod object;
mod recent;
mod record;
mod retention;
mod segment;
mod snapshot;
mod spare;
mod sweep;
mod verify;
mod write;

pub use commit::{Committed, Proposal, Rebase};
pub use consumer::{Derivation, Outcome, Refresh, StreamDefinition, Trigger};
pub use contents::{FileChange, FileEntry, HistoryEntry, Inlined, TableView, Totals};
pub use intake::{ExternalTable, Offset, PipeDefinition};
pub use log::Log;
pub use object::{
    BloomFilter, DEFAULT_NAME, Kind, Object, ObjectId, PrimaryKey, Spelling, TableDefinition, ViewDefinition,
};
pub use record::{Action, RowId, Version};
pub use retention::{Dropped, Horizon, Vacuum};
pub use snapshot::Snapshot;
pub use write::{Deletion, Mark, Origin, RemovedFile, RevivedFile, Source, Touch, Write};
