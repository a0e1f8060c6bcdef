//! A catalog of the lake as PostgreSQL's clients expect to find it. The views of `pg_catalog` are SQL over the tables
//! here, and are in `lakebed-plan`.
//!
//! | module | job |
//! |---|---|
//! | `types` | PostgreSQL's types, and which of them stands for each of ours |
//! | `model` | the schemas, relations and roles that a principal sees, each with an OID |
//! | `facts` | what functions such as `format_type` and `to_regclass` say of them |
//! | `tables` | the same as rows |

mod facts;
mod model;
mod tables;
mod types;

pub use facts::quote_ident;
pub use model::Model;
pub use types::{PgType, Scalar};
