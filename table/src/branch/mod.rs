//! Branches as handles see them, and what a branch has changed. [`Transaction`](crate::Transaction) does the merge.
//!
//! | module | job |
//! |---|---|
//! | `comparison`, `object_change`, `names` | the objects that a branch has changed, and what a merge does to each |
//! | `definitions`, `columns` | one object with the changes of both sides |
//! | `rows`, `matching` | the changed rows of one table, matched with the trunk's |
//! | `replacing` | partitions without a key that both sides have filled anew |
//! | `streams` | where a stream stands after the merge |
//! | `conflict` | the choice between the two sides |

mod columns;
mod comparison;
mod conflict;
mod definitions;
mod matching;
mod names;
mod object_change;
mod replacing;
mod rows;
mod streams;

use std::sync::Arc;

use lakebed_format::{Error, Result, same_name};
use lakebed_txlog::{Branch, ObjectId};

use crate::{Lake, Snapshot};
pub(crate) use columns::Columns;
pub use comparison::Comparison;
pub use conflict::{Conflict, OnConflict};
pub(crate) use definitions::forget_sources;
pub(crate) use object_change::is_container;
pub use object_change::{MergeStep, ObjectChange};
pub use rows::RowChanges;
pub(crate) use rows::Successor;

/// The name of the trunk, which no branch can have.
pub const TRUNK: &str = "main";

impl Lake {
    /// A handle that reads and writes the branch `name`, or with `main` the trunk.
    pub fn on_branch(&self, name: &str) -> Result<Self> {
        Ok(self.on_branch_with_id(
            self.on_trunk().snapshot()?.branch_named(name)?.map(|branch| branch.definition.id),
        ))
    }

    pub(crate) fn on_trunk(&self) -> Self {
        self.on_branch_with_id(None)
    }

    pub(crate) fn on_branch_with_id(&self, branch: Option<ObjectId>) -> Self {
        Self { branch, ..self.clone() }
    }

    pub(crate) fn branch_id(&self) -> Option<ObjectId> {
        self.branch
    }
}

impl Snapshot {
    /// The names of the lake's branches, the oldest first.
    pub fn branch_names(&self) -> Vec<String> {
        self.log.branches().map(|branch| branch.definition.name.clone()).collect()
    }

    /// The branch with this name, or for `main` none.
    pub(crate) fn branch_named(&self, name: &str) -> Result<Option<&Arc<Branch>>> {
        match self.log.find_branch(name) {
            None if !same_name(name, TRUNK) => Err(Error::not_found(format!("branch {name} does not exist"))),
            branch => Ok(branch),
        }
    }

    /// The same version of the trunk, or of `branch`. No transaction is told what is read through it.
    pub(crate) fn on(&self, branch: Option<ObjectId>) -> Result<Self> {
        let log = match branch {
            _ if branch == self.lake.branch => self.log.clone(),
            Some(id) => Arc::new(self.log.on_branch(id)?),
            None => Arc::new(self.log.trunk().clone()),
        };
        Ok(Self::new(self.lake.on_branch_with_id(branch), log))
    }
}
