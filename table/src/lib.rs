//! Lakebed for engines: open a lake, create tables, write Arrow batches by key or not, and scan them fast.
//!
//! ```
//! use std::sync::Arc;
//! use lakebed_table::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! use lakebed_table::{Lake, Schema, TableOptions, Transform, col};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let batch = RecordBatch::try_from_iter([
//!     ("id", Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef),
//!     ("region", Arc::new(StringArray::from(vec!["eu", "us", "eu"]))),
//! ])?;
//! let lake = Lake::open(folder.path())?;
//! let options = TableOptions::new(Schema::from_arrow(&batch.schema())?).partition_by("region", Transform::Identity);
//! lake.create_table("orders", options)?.append([batch])?;
//!
//! let plan = lake.table("orders")?.scan().select(["id"]).filter(col("region").eq("eu")).plan()?;
//! assert_eq!(plan.exact_filters(), [true]);
//! let mut rows = 0;
//! for split in plan.splits() {
//!     for batch in plan.read_split(split)? {
//!         rows += batch?.num_rows();
//!     }
//! }
//! assert_eq!(rows, 2);
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! Everything is synchronous, and every handle may be shared between threads. The folder `examples` has a
//! CDC sink, an engine over splits and a consumer of changes.
//!
//! | module | job |
//! |---|---|
//! | `lake`, `name`, `snapshot` | opening a lake, and finding what is in it at a version |
//! | `options`, `properties`, `alter` | the shape and the settings of a table |
//! | `transaction`, `retry` | changes, all or nothing, and what happens when they meet |
//! | `writer`, `rewrite` | new files |
//! | `constraints`, `identity` | what is computed for new rows, and what they are held to |
//! | `export` | the table as an Iceberg table |
//! | `history`, `changes` | the versions that can be read, and the changes between them |
//! | `branch` | what a branch has changed, and how that goes with the changes of the trunk |
//! | `index` | the rows of a key |
//! | `verify` | whether the log tells the truth about files |
//! | `table`, `scan`, `split`, `prune`, `rows` | reading |
//! | `reads`, `metrics` | what a transaction has read, and what its commit has done |
//! | `expiry` | rows that have passed their TTL |
//! | [`engine`] | what the other Lakebed crates use beyond this API |
//! | `batches` | rows on their way in and out |

mod alter;
mod batches;
mod branch;
mod changes;
mod constraints;
pub mod engine;
mod expiry;
mod export;
mod history;
mod identity;
mod index;
mod lake;
mod metrics;
mod name;
mod options;
mod properties;
mod prune;
mod reads;
mod retry;
mod rewrite;
mod rows;
mod scan;
mod snapshot;
mod split;
mod successor;
mod table;
mod transaction;
mod verify;
mod writer;

pub use alter::Alteration;
pub use arrow;
pub use batches::{Batches, IntoBatch};
pub use branch::OnConflict;
pub use changes::{ChangeMode, ChangesBuilder};
pub use lake::{Lake, LakeOptions};
pub use lakebed_format::{
    Column, Error, ErrorKind, Field, FieldId, Filter, Literal, Result, Schema, Transform, Type, col,
};
pub use lakebed_txlog::{HistoryEntry, Totals, Version};
pub use metrics::CommitMetrics;
pub use name::Name;
pub use options::{KeyMode, TableOptions};
pub use scan::{ScanBuilder, ScanMetrics, ScanPlan};
pub use snapshot::Snapshot;
pub use split::Split;
pub use table::Table;
pub use transaction::Transaction;
pub use writer::{TableWriter, WrittenFiles};
