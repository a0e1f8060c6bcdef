//! An Iceberg REST catalog, through which other engines read and write the tables of a lake.
//!
//! ```
//! use lakebed_server::Server;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let server = Server::bind(lakebed_table::Lake::open(folder.path())?, "127.0.0.1:0", None)?;
//! println!("clients send the token {} to {}", server.token(), server.address());
//! std::thread::spawn(move || server.run());
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `http` | connections, limits, and who may ask |
//! | `routes`, `failure` | what each request does, and how errors are told |
//! | `commit`, `fairness` | another engine's commit, and its turn among busy writers |
//! | `shape` | the columns, partitioning and properties that it asks for |
//! | `spelling` | the letter case of its tags and properties |

mod commit;
mod failure;
mod fairness;
mod http;
mod routes;
mod shape;
mod spelling;

pub use http::Server;
