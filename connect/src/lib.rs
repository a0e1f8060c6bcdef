//! Reads the tables of other systems, and follows their changes. It knows nothing of planning, serves the other
//! Lakebed crates, and is not a stable API.
//!
//! ```
//! use std::sync::Arc;
//!
//! use lakebed_connect::{CatalogType, Properties};
//! use lakebed_format::store::{MemoryStore, Outside};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("shop.db");
//! # std::fs::write(&path, []).unwrap();
//! let properties = Properties([("jdbc_url".to_owned(), format!("jdbc:sqlite:{}", path.display()))].into());
//! let outside = Arc::new(Outside::new(Arc::new(MemoryStore::new(0)), Default::default()));
//! let connector = CatalogType::named("jdbc").unwrap().open(&properties, outside)?;
//! assert_eq!(connector.databases()?, ["main"]);
//! # Ok::<(), lakebed_format::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `connector`, [`changes`] | the two traits: for listing and scanning tables, and for following their changes |
//! | `catalog_types`, `properties` | the types of external catalog, and how each is opened |
//! | [`values`], `producers`, `http` | from a source's values to columns, threads that read, and requests |
//! | `jdbc` | what the SQL databases share: URLs, descriptions, conditions and idle connections |
//! | `postgres`, `mysql`, `sqlite` | those databases |
//! | `iceberg`, `delta`, `unity`, `hive` | tables of files, and the catalogs that list them |
//! | `elasticsearch` | Elasticsearch and OpenSearch |
//! | [`fuzzing`] | our own decoders, for the fuzz target |

#![cfg_attr(
    not(all(
        feature = "delta",
        feature = "elasticsearch",
        feature = "hive",
        feature = "mysql",
        feature = "postgres",
        feature = "sqlite"
    )),
    allow(unused, reason = "the systems share code, which a build with fewer of them does not need in full")
)]

mod catalog_types;
pub mod changes;
mod connector;
#[cfg(feature = "delta")]
mod delta;
#[cfg(feature = "elasticsearch")]
mod elasticsearch;
#[cfg(all(feature = "delta", feature = "hive", feature = "postgres"))]
pub mod fuzzing;
#[cfg(feature = "hive")]
mod hive;
mod http;
mod iceberg;
mod jdbc;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod producers;
mod properties;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "delta")]
mod unity;
pub mod values;

pub use catalog_types::{CatalogType, open_delta, sqlite_path};
pub use connector::{Connector, Opened, Reading, RemoteTable, Request, Snapshots};
pub use jdbc::without_login;
pub use properties::Properties;
