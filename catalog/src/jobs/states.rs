//! Where each task, quality rule and alert stands now. Each has at most one entry of each kind. Times are in
//! microseconds since 1970.

use std::collections::HashMap;

use lakebed_table::Version;
use lakebed_txlog::ObjectId;
use serde::{Deserialize, Serialize};

use crate::access::EntityId;
use crate::state::Entry;

/// A kind of entry.
pub trait JobState: Entry<All = ByObject<Self>> {
    /// The task, the rule or the alert that the entry is of.
    fn object(&self) -> ObjectId;
}

/// All entries of one kind.
pub struct ByObject<T>(pub HashMap<ObjectId, T>);

impl<T: JobState> FromIterator<T> for ByObject<T> {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        Self(entries.into_iter().map(|entry| (entry.object(), entry)).collect())
    }
}

macro_rules! stored_in {
    ($($entry:ident: $table:literal by $field:ident),*) => {$(
        impl Entry for $entry {
            const HOLDER: &'static str = super::HOLDER;
            const TABLE: &'static str = $table;
            type All = ByObject<Self>;

            fn key(&self) -> String {
                self.$field.0.to_string()
            }
        }

        impl JobState for $entry {
            fn object(&self) -> ObjectId {
                self.$field
            }
        }
    )*};
}

stored_in!(
    Step: "steps" by task,
    Lease: "leases" by task,
    Tick: "ticks" by object,
    Verdict: "verdicts" by rule,
    AlertState: "outboxes" by alert
);

/// Why a task or a quality rule is failing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// It may quote rows.
    pub message: String,
    /// Whose rights gave that message, unless they were the administrator's.
    pub user: Option<EntityId>,
}

/// One pass through a task and those after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// No other run has it.
    pub id: String,
    /// The time that the run is for.
    pub scheduled_micros: i64,
    /// What has started it.
    pub trigger: RunTrigger,
}

/// What has started a [`Run`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunTrigger {
    /// Its schedule.
    Schedule,
    /// EXECUTE TASK.
    Manual,
    /// EXECUTE TASK … RETRY LAST.
    Retry,
    /// EXECUTE TASK … FROM … TO.
    Backfill,
}

/// The part that one task has in the last run which included it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The task.
    pub task: ObjectId,
    /// The run.
    pub run: Run,
    /// How far the step has come.
    pub status: StepStatus,
    /// When it got that status.
    pub since_micros: i64,
    /// How often it has been started. Only the runner of the latest attempt can end it.
    pub attempt: u32,
    /// How many of those attempts have failed. The others were lost with their runners.
    pub failures: u32,
    /// Whether EXECUTE TASK has named this task, which then runs whatever became of those before it.
    pub is_named: bool,
    /// Whether the task runs even if it has never been resumed.
    pub is_forced: bool,
    /// Why the task has failed. It is kept through later runs, until one of them succeeds.
    pub failure: Option<Failure>,
}

/// How far a [`Step`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    /// It waits for the tasks before it, for a runner, or for its next attempt.
    Waiting,
    /// A runner has it.
    Running,
    /// It has done its work.
    Succeeded,
    /// Its condition was false, it is suspended, or a task before it was skipped.
    Skipped,
    /// Its last attempt has failed.
    Failed,
    /// Somebody has stopped it.
    Cancelled,
    /// It did not run, because a task before it has failed.
    UpstreamFailed,
}

impl StepStatus {
    /// Whether the step has yet to end.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Running)
    }

    /// Whether the step has ended without the work that it should have done.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::UpstreamFailed)
    }

    /// The word that SHOW has for it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "WAITING",
            Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Skipped => "SKIPPED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
            Self::UpstreamFailed => "UPSTREAM_FAILED",
        }
    }
}

/// The sign that the runner of a long attempt is alive. It is no part of the step, since the attempt's own transaction
/// must not conflict with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    /// The task.
    pub task: ObjectId,
    /// The id of the run.
    pub run: String,
    /// The number of the attempt.
    pub attempt: u32,
    /// When it was last renewed.
    pub renewed_micros: i64,
}

/// The last time of a schedule that some runner has dealt with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    /// The task, the rule or the alert.
    pub object: ObjectId,
    /// The scheduled time.
    pub micros: i64,
}

/// What the last check has found of a quality rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The rule.
    pub rule: ObjectId,
    /// The version of the lake that was read.
    pub version: Version,
    /// When that was.
    pub time_micros: i64,
    /// What came of it.
    pub status: CheckStatus,
    /// Why the rule has failed, if it has.
    pub failure: Option<Failure>,
    /// The count from which the next check can go on.
    pub baseline: Option<Baseline>,
}

/// What has come of the check of one quality rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    /// The rows meet it.
    Passed,
    /// The table has no row to check.
    NoRows,
    /// A rule of severity WARN has failed.
    Warned,
    /// A rule of severity ERROR has failed.
    Failed,
    /// Its query could not run.
    Error,
    /// It is suspended, and was not checked.
    Suspended,
}

impl CheckStatus {
    /// The word that CHECK TABLE has for it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "PASSED",
            Self::NoRows => "NO_ROWS",
            Self::Warned => "WARNED",
            Self::Failed => "FAILED",
            Self::Error => "ERROR",
            Self::Suspended => "SUSPENDED",
        }
    }
}

/// How many rows of a committed version fail a rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// A digest of all else that the count depends on: the rule, and the table's id and columns.
    pub digest: String,
    /// The version of the lake.
    pub version: Version,
    /// The count.
    pub rows_failed: u64,
}

/// Whether an alert is firing, and the messages that it has yet to deliver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertState {
    /// The alert.
    pub alert: ObjectId,
    /// Whether its last message said that something is failing.
    pub is_firing: bool,
    /// The version of the lake that gave rise to that message. What a runner finds in an earlier one is out of date.
    pub version: Version,
    /// The messages that have not been delivered, the oldest first.
    pub outbox: Vec<Notice>,
    /// How often the delivery of the first has been started.
    pub attempts: u32,
    /// When it may be started again.
    pub next_attempt_micros: i64,
    /// Why the last delivery has failed.
    pub error: Option<String>,
}

/// One message of an alert.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// It is the same in each attempt, so that a receiver can tell a repetition.
    pub id: String,
    /// When the change was noticed.
    pub time_micros: i64,
    /// Whether it tells of a failure, and not of a recovery.
    pub is_firing: bool,
    /// What it says.
    pub text: String,
}
