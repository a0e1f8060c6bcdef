//! What a writer asks the log to commit, and what it is told.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakebed_format::Result;

use crate::record::Transaction;
use crate::{Action, ObjectId, Snapshot, Version, Write};

/// Gives a transaction's writes as they must be to follow a snapshot, or says why they cannot. It
/// runs on the thread that leads, and must wait for no other thread.
pub type Rebase = Box<dyn Fn(&Snapshot) -> Result<Vec<Write>> + Send + Sync>;

/// A transaction that is yet to be committed.
pub struct Proposal {
    /// The version at which it was prepared.
    pub read: Version,
    /// What it does, for people.
    pub operation: String,
    /// On whose behalf.
    pub user: Option<String>,
    /// The branch that it is on, unless that is the trunk. `writes` is then given the lake on that branch, or the trunk
    /// if the transaction creates the branch.
    pub branch: Option<ObjectId>,
    /// Its first steps. All steps happen or none does.
    pub actions: Vec<Action>,
    /// Its other steps.
    pub writes: Rebase,
    /// The tables whose rows bear on what `writes` gives, if nothing else does but the definitions of the tables that
    /// it writes. Another process may then commit the transaction, for as long as those are unchanged.
    pub depends_on: Option<BTreeSet<ObjectId>>,
}

/// The outcome of a commit.
#[derive(Clone)]
pub struct Committed {
    /// The trunk with the transaction.
    pub snapshot: Arc<Snapshot>,
    /// None if it came to nothing, or was void because its application had committed it before.
    pub(super) transaction: Option<Arc<Transaction>>,
}

impl Proposal {
    /// A proposal of `actions` alone, with no user.
    pub fn new(read: Version, operation: &str, actions: Vec<Action>) -> Self {
        Self {
            read,
            operation: operation.to_owned(),
            user: None,
            branch: None,
            actions,
            writes: Box::new(|_| Ok(Vec::new())),
            depends_on: None,
        }
    }
}

impl Committed {
    /// Whether it added a version.
    pub fn is_new(&self) -> bool {
        self.transaction.is_some()
    }

    /// The writes, as they were committed.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.transaction.iter().flat_map(|transaction| transaction.writes())
    }
}
