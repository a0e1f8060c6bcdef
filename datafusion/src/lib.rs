//! Lakebed tables in DataFusion, which plans and runs the queries.
//!
//! ```
//! use std::sync::Arc;
//! use datafusion::prelude::SessionContext;
//! use lakebed_datafusion::LakeCatalog;
//! use lakebed_table::{Field, Lake, Schema, TableOptions, Type};
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! # let folder = tempfile::tempdir()?;
//! let lake = Lake::open(folder.path())?;
//! lake.create_table("t", TableOptions::new(Schema::new([Field::new("id", Type::BigInt)])?))?;
//!
//! let context = SessionContext::new();
//! context.register_catalog("lake", Arc::new(LakeCatalog::new(lake)));
//! context.sql("INSERT INTO lake.default.t VALUES (1), (2), (3)").await?.collect().await?;
//! assert_eq!(context.sql("SELECT * FROM lake.default.t WHERE id > 1").await?.count().await?, 2);
//! assert_eq!(context.sql(r#"SELECT * FROM lake.default."t$version=1""#).await?.count().await?, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An error of Lakebed's is a `DataFusionError::External` that holds a [`lakebed_table::Error`].
//!
//! | module | job |
//! |---|---|
//! | `catalog`, `provider` | finding tables, and planning their scans |
//! | `versions` | one version of the lake for each statement |
//! | `filter`, `statistics` | what DataFusion tells a scan, and what it is told |
//! | `scan`, `sink` | reading and writing |

mod catalog;
mod filter;
mod provider;
mod request;
mod scan;
mod sink;
mod statistics;
mod versions;

pub use catalog::LakeCatalog;
pub use provider::LakeTable;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};

fn external(error: lakebed_table::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Runs `work`, which may wait for the store, off the threads of the async runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> lakebed_table::Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = SpawnedTask::spawn_blocking(work).join().await;
    outcome.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?.map_err(external)
}
