//! An Iceberg REST catalog, through which other engines read and write the tables that their user is granted.
//!
//! | module | job |
//! |---|---|
//! | `routes`, `failure` | what each request does, and how errors are told |
//! | `commit`, `fairness` | another engine's commit, and its turn among busy writers |
//! | `shape`, `spelling` | the columns, partitioning and properties that it asks for, and their letter case |
//! | `credentials` | the way to the files of one table in a bucket |

mod commit;
mod credentials;
mod failure;
mod fairness;
mod routes;
mod shape;
mod spelling;

pub(crate) use failure::{Answer, Failure};
pub(crate) use routes::RestCatalog;
