//! Iceberg metadata, written from a lake's snapshot and read from others' tables. It serves the other
//! Lakebed crates, and is not a stable API.
//!
//! ```
//! use lakebed_format::{Transform, Type};
//!
//! assert_eq!(lakebed_iceberg::schema::primitive_name(&Type::SmallInt), "int");
//! assert_eq!(lakebed_iceberg::schema::parse_transform("bucket[16]"), Some(Transform::Bucket(16)));
//! ```
//!
//! | module | job |
//! |---|---|
//! | [`metadata`], [`schema`], `value` | a table's JSON, and our types and values in it |
//! | `manifest`, `deletes` | manifests and their lists; files of deleted positions |
//! | [`export`] | a Lakebed table as an Iceberg table |
//! | [`read`] | an Iceberg table as files for our scan |

mod deletes;
pub mod export;
mod manifest;
pub mod metadata;
pub mod read;
pub mod schema;
mod value;
