//! What is stored about who may do what, and the rights that follow from it.
//!
//! | module | job |
//! |---|---|
//! | `entities` | users, tokens, roles, workspaces, instances, shares, connections and virtual clusters |
//! | `securable` | what a privilege can be held on |
//! | `grants` | the grants, and each object's owner |
//! | `rights` | what one user holds in one workspace |

mod entities;
mod grants;
mod rights;
mod securable;

pub(crate) use entities::*;
pub use entities::{EntityId, Identity};
pub(crate) use grants::*;
pub(crate) use rights::*;
pub(crate) use securable::*;

/// The hidden volume that holds the tables of this state. A lake has none until it gets an entity or a grant.
pub(crate) const HOLDER: &str = "$access";
const TABLES: [&str; 3] = ["entities", "grants", "attributes"];
