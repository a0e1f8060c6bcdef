//! What a scheduler needs of a session: one piece of work at a time, for one object.

use std::sync::Arc;

use lakebed_format::{Cancellation, Resources, Result, lock};
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_table::{Transaction, Version};
use lakebed_txlog::{ObjectId, Trigger};

use super::{Scripts, Session};
use crate::alerts::{self, Finding};
use crate::derived::Refresher;
use crate::host::{Host, touches};
use crate::quality;

/// What a pipe or a sync has done, and when it next has anything to do, in microseconds since 1970.
pub type Stepped = (Vec<Result<String>>, i64);

#[doc(hidden)]
impl Session {
    /// Gives the session, and the scheduler that is made from it, leave to run Python and shell tasks.
    pub fn allow_scripts(&mut self, scripts: Arc<dyn Scripts>) {
        self.scripts = Some(scripts);
    }

    /// Lets it work on the threads of `resources`. A query keeps all threads of its pool until it ends, so work that must
    /// not wait for another's needs a pool of its own.
    pub fn borrow_threads(&mut self, resources: &Resources) {
        (self.settings.resources.pool, self.has_borrowed_threads) = (resources.pool.clone(), true);
    }

    /// The session's resources with a new pool of so many threads.
    pub fn resources_with_new_pool(&self, threads: usize) -> Result<Resources> {
        Ok(Resources { pool: Resources::new_pool(threads)?, ..self.settings.resources.clone() })
    }

    /// Takes one batch of `pipe`, if that is due.
    pub fn step_pipe(&mut self, pipe: ObjectId) -> Result<Stepped> {
        let mut pipes = std::mem::take(&mut self.pipes);
        let stepped = self.start(0, |session| pipes.step_if_due(session, pipe));
        self.pipes = pipes;
        stepped
    }

    /// Takes one step of `sync`, if that is due. Once the sync is paused or dropped, it lets go of the source.
    pub fn step_sync(&mut self, sync: ObjectId) -> Result<Stepped> {
        self.start(0, |session| lock(&session.syncs).step_if_due(session, sync))
    }

    /// Like [`refresh_due`](Self::refresh_due), for one table and those that it reads.
    pub fn refresh_if_due(&mut self, table: ObjectId) -> Result<Vec<Result<String>>> {
        let outcomes =
            self.start(0, |session| Refresher::new(session, Trigger::Scheduled).run_due(Some(table)))?;
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome.map(|(message, _)| message)).collect())
    }

    /// Checks those of `rules` whose schedules say so. They are of one table and one virtual cluster.
    pub fn check_if_due(&mut self, rules: &[ObjectId]) -> Result<Vec<Result<String>>> {
        self.start(0, |session| quality::check_due(session, rules))
    }

    /// What `alert` finds in the newest version, which is returned too. A query runs only if its schedule says so.
    pub fn evaluate_alert(&mut self, alert: ObjectId) -> Result<Option<(Version, Finding)>> {
        self.start(0, |session| {
            let planner = session.planner(session.lake().snapshot()?)?;
            let Some(alert) = planner.catalog.unguarded().log().object(alert) else { return Ok(None) };
            Ok(alerts::evaluate(session, &planner, alert)?
                .map(|finding| (planner.catalog.version(), finding)))
        })
    }

    /// Changes the state of tasks, quality rules or alerts, in a commit of its own. That records what has happened, so it goes on even if the
    /// session's statement was cancelled.
    pub fn change_job_state<T>(
        &self,
        operation: &str,
        work: impl Fn(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let resources =
            Resources { cancellation: Cancellation::default(), ..self.settings.resources.clone() };
        let named = |transaction: &mut Transaction| {
            transaction.set_operation(operation);
            Ok((work(transaction)?, touches(transaction)))
        };
        let committed =
            Cancellation::default().during(|| self.lake.with_resources(resources).transact(named));
        let ((value, written), _) = committed?;
        self.note_written(written);
        Ok(value)
    }
}
