//! What is known of a job, and of what has been used.

use std::sync::Arc;
use std::time::Duration;

/// Whom a job runs for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Submitter {
    /// The id of the user. It is empty for the administrator.
    pub user_id: Arc<str>,
    /// The name of the user.
    pub user_name: Option<Arc<str>>,
    /// The id of the workspace.
    pub workspace_id: Arc<str>,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It waits for a place.
    Queued,
    /// It computes, or waits for its client to take more rows.
    Running,
    /// It has ended without an error.
    Succeeded,
    /// It has ended with an error.
    Failed,
    /// Somebody or a limit has stopped it.
    Cancelled,
}

impl Status {
    /// Its name in SQL.
    pub fn word(self) -> &'static str {
        match self {
            Self::Queued => "QUEUED",
            Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
        }
    }
}

/// One job, running or ended.
#[derive(Clone, Debug)]
pub struct JobRecord {
    /// No other job of the lake has it.
    pub id: String,
    /// The id of its cluster.
    pub cluster_id: Arc<str>,
    /// The name that its cluster had.
    pub cluster_name: Arc<str>,
    /// Whom it runs for.
    pub submitter: Submitter,
    /// The start of its statement, which may have a secret in it.
    pub text: Arc<str>,
    /// How far it has come.
    pub status: Status,
    /// When it was submitted, in microseconds since 1970.
    pub start_micros: i64,
    /// How long it has waited for a place.
    pub queued: Duration,
    /// How long it has run since.
    pub running: Duration,
    /// The rows that it has given or changed.
    pub rows: u64,
    /// Why it has failed.
    pub error: Option<String>,
}

/// What one submitter has used of one cluster.
#[derive(Clone, Debug)]
pub struct Usage {
    /// The name of the cluster.
    pub cluster_name: Arc<str>,
    /// None for the time in which the cluster ran with nothing to do.
    pub submitter: Option<Submitter>,
    /// The threads of the cluster, times the seconds.
    pub cru_seconds: f64,
}
