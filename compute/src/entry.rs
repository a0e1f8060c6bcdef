//! The state of a job that has not ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lakebed_format::{Cancellation, Error, Result};

use crate::record::{JobRecord, Status, Submitter};
use crate::settings::Definition;

/// A job keeps its place for so long while its client takes no rows. Then others may have it.
const PLACE_KEPT_FOR: Duration = Duration::from_millis(100);

/// Says whether a job's client still wants it. It is asked some twenty times a second, and an error ends the job.
pub type Interrupt = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// What a job is submitted with.
#[derive(Clone, Default)]
pub struct Request {
    /// Whom it runs for.
    pub submitter: Submitter,
    /// What SHOW JOBS says that it does.
    pub text: Arc<str>,
    /// The time, in microseconds since 1970.
    pub now_micros: i64,
    /// That of its session.
    pub cancellation: Cancellation,
    /// That of its client.
    pub interrupt: Option<Interrupt>,
}

pub(crate) struct Entry {
    pub number: u64,
    pub request: Request,
    pub submitted: Instant,
    /// When it got its place, and on which replica.
    pub admission: Option<(Instant, usize)>,
    /// Since when it has been waiting for its client.
    pub paused: Option<Instant>,
    /// Since when it has computed without that being metered.
    pub unmetered_since: Instant,
    /// The position of its threads among those of the cluster.
    pub pool: Option<usize>,
    /// Why it must stop.
    pub verdict: Option<Error>,
}

impl Entry {
    pub fn user(&self) -> &str {
        &self.request.submitter.user_id
    }

    pub fn replica(&self) -> Option<usize> {
        self.admission.map(|(_, replica)| replica)
    }

    pub fn is_computing(&self) -> bool {
        self.admission.is_some() && self.paused.is_none()
    }

    /// Whether it counts among the jobs that its cluster runs at once.
    pub fn holds_place(&self, now: Instant) -> bool {
        self.admission.is_some() && self.paused.is_none_or(|since| now - since < PLACE_KEPT_FOR)
    }

    pub fn record(&self, process: &str, cluster: &Definition) -> JobRecord {
        let now = Instant::now();
        let admitted = self.admission.map_or(now, |(time, _)| time);
        JobRecord {
            id: format!("{process}-{}", self.number),
            cluster_id: cluster.id.clone(),
            cluster_name: cluster.name.clone(),
            submitter: self.request.submitter.clone(),
            text: self.request.text.clone(),
            status: match (&self.verdict, self.admission) {
                (Some(_), _) => Status::Cancelled,
                (None, Some(_)) => Status::Running,
                (None, None) => Status::Queued,
            },
            start_micros: self.request.now_micros,
            queued: admitted - self.submitted,
            running: now - admitted,
            rows: 0,
            error: self.verdict.as_ref().map(Error::to_string),
        }
    }
}
