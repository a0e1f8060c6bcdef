//! Keeps a lake fast and tidy. Call [`maintain`] now and then, from any process; the other calls do one
//! part of that, due or not. All are safe beside writers, readers and each other.
//!
//! ```
//! use lakebed_compaction::{Optimize, check, maintain};
//! use lakebed_table::arrow::array::record_batch;
//! use lakebed_table::{Lake, Schema, TableOptions};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let (lake, batch) = (Lake::open(folder.path())?, record_batch!(("id", Int64, [1, 2]))?);
//! let table = lake.create_table("t", TableOptions::new(Schema::from_arrow(&batch.schema())?))?;
//! table.append([batch.clone()])?.append([batch])?;
//! assert!(maintain(&lake)?.is_empty());
//! let report = Optimize::new().run(&table)?;
//! assert_eq!((report.files_removed, report.files_added), (2, 1));
//! assert!(check(&lake)?.is_empty());
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `policy`, `background` | what is due, and a thread that does it for a writer |
//! | `select`, `optimize`, `zorder` | which files to rewrite, and how |
//! | `expiry` | `data_lifecycle` and `ttl.column` |
//! | `horizons`, `vacuum` | giving up history, and deleting files |
//! | `backup` | backups, and restoring a lake or a file from one |
//! | `check` | verifying and repairing a lake |

mod background;
mod backup;
mod check;
mod expiry;
mod horizons;
mod optimize;
mod policy;
mod report;
mod select;
mod vacuum;
mod zorder;

#[doc(hidden)]
pub use background::Background;
pub use backup::{Backup, Copied, repair_from, restore, restore_into};
pub use check::{check, repair};
pub use optimize::Optimize;
pub use policy::{maintain, maintain_table};
pub use report::Report;
pub use vacuum::{Garbage, Vacuum};

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Table, Transaction};

/// Maintenance that loses a race starts again, this many times at most. It never makes a writer wait.
const MAX_ATTEMPTS: usize = 8;

/// Runs `work`, which is told how often it has failed, until nothing gets in its way.
fn persevere<T>(mut work: impl FnMut(usize) -> Result<T>) -> Result<T> {
    (1..MAX_ATTEMPTS).fold(work(0), |outcome, failures| match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Expired) => work(failures),
        settled => settled,
    })
}

/// A transaction on the newest version, and `table` as that has it.
fn begin(table: &Table) -> Result<(Transaction, Table)> {
    let transaction = table.lake().begin()?;
    let newest = transaction.snapshot().table_with_id(table.object().id)?;
    newest
        .map(|table| (transaction, table))
        .ok_or_else(|| Error::not_found(format!("table {} was dropped", table.object().name)))
}
