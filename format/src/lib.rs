//! Lakebed's bytes at rest: typed columns, partitions, statistics, Parquet files, and the stores
//! that hold them. This crate knows nothing of versions. Engines embed `lakebed-table`, which
//! re-exports what they need; the rest serves the other Lakebed crates and is not a stable API.
//!
//! ```
//! use lakebed_format::{Datum, Transform, Type};
//!
//! let last_second_of_1969 = Datum::Int(-1_000_000);
//! assert_eq!(Transform::Day.apply(&Type::Timestamp, &last_second_of_1969), Datum::Int(-1));
//! ```
//!
//! | module | job |
//! |---|---|
//! | `types`, `schema`, `datum` | types, columns with field ids, single values |
//! | [`convert`] | the rules by which a value changes its type |
//! | `partition` | partition transforms and the bucket hash |
//! | `stats`, `sketch`, `predicate` | what is known of a file, and what that rules out |
//! | [`write`](mod@write), [`read`], `checksum` | Parquet files |
//! | `deletion`, [`lineage`], [`key`] | deleted rows, the identity of rows, and the index of keys |
//! | [`sort`], [`spill`], [`memory`], `resources` | work within a budget |
//! | [`store`], `location`, `environment` | storage, time and randomness |

pub mod calendar;
mod checksum;
pub mod convert;
mod data_file;
pub mod date_pattern;
mod datum;
mod deletion;
mod environment;
mod error;
mod id;
pub mod key;
pub mod limits;
pub mod lineage;
mod location;
pub mod memory;
mod names;
mod partition;
mod predicate;
pub mod read;
mod resources;
mod schema;
mod sketch;
pub mod sort;
pub mod spill;
mod sqlstate;
mod stats;
pub mod store;
mod types;
pub mod write;
pub mod zone;

pub use checksum::Checksums;
pub use data_file::{DataFile, FileId};
pub use datum::Datum;
pub use deletion::{DeletionVector, Positions, decode_positions, encode_positions};
pub use environment::{Environment, SeededEnvironment, SystemEnvironment};
pub use error::{Error, ErrorKind, Result};
pub use id::Id;
pub use location::Location;
pub use names::{quote_name, same_name};
pub use partition::{PartitionField, PartitionSpec, PartitionValues, SpecId, Transform};
pub use predicate::{Column, Comparison, Condition, Filter, Literal, Predicate, col};
pub use resources::{Cancellation, Resources, Supervisor, contain_panic, lock};
pub use schema::{Schema, SortField};
pub use sketch::{Sketch, hash_bytes};
pub use stats::ColumnStats;
pub use types::Type;
pub use types::generated::{Check, Formula, Generated, Identity};
pub use types::{Field, FieldId};

/// Rows in a page and in a batch. One page decodes into one batch, whose columns stay in cache.
pub const BATCH_ROWS: usize = 8192;

/// Rows in a full row group: enough to pay for its dictionaries, few enough to share out evenly.
pub const ROW_GROUP_ROWS: usize = 16 * BATCH_ROWS;
