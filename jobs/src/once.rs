//! Does all that is due now, in the order in which data flows, and then returns.

use std::collections::BTreeSet;

use lakebed_catalog::jobs::{Step, StepStatus};
use lakebed_compaction::maintain;
use lakebed_format::{Error, Result};
use lakebed_sql::internal::LEASE_MICROS;
use lakebed_table::engine::EngineLake;

use crate::agenda::Job;
use crate::scheduler::Scheduler;

impl Scheduler {
    /// Loads all that pipes and syncs have, and then runs the refreshes, tasks, quality rules, alerts and maintenance
    /// that are due. It fails at the end if any of them has failed.
    pub fn run_once(mut self) -> Result<()> {
        type Phase = fn(&mut Scheduler) -> Result<()>;
        let phases: [(Phase, &str); 5] = [
            (
                |own| own.session.load_all().map(|reports| own.tell_all(reports)),
                "pipes and syncs failed; SHOW PIPES and SHOW SYNCS say why",
            ),
            (
                |own| own.session.refresh_due().map(|reports| own.tell_all(reports)),
                "refreshes failed; SHOW DYNAMIC TABLE REFRESH HISTORY says why",
            ),
            (Self::run_tasks, "tasks failed; SHOW TASK HISTORY says why"),
            (
                |own| own.run_each(|job| matches!(job, Job::Check(_))),
                "quality rules failed; SHOW QUALITY RULES says why",
            ),
            (|own| own.run_each(|job| matches!(job, Job::Alert(_))), "alerts failed; SHOW ALERTS says why"),
        ];
        let mut first_failure = Ok(());
        for (phase, explanation) in phases {
            self.error_count = 0;
            let outcome = phase(&mut self).and_then(|()| match self.error_count {
                0 => Ok(()),
                count => Err(Error::invalid(format!("{count} of the {explanation}"))),
            });
            first_failure = first_failure.and(outcome);
        }
        // This waits for the compaction that the writes have started.
        let (lake, mut report) = (self.session.lake(), std::mem::replace(&mut self.report, Box::new(drop)));
        drop(self);
        report(Ok(format!("maintenance: {}", maintain(&lake)?)));
        first_failure
    }

    fn tell_all(&mut self, reports: Vec<Result<String>>) {
        reports.into_iter().for_each(|report| self.tell(report));
    }

    /// Runs each due job that `is_wanted` picks, once.
    fn run_each(&mut self, is_wanted: impl Fn(Job) -> bool) -> Result<()> {
        let mut done = BTreeSet::new();
        self.follow_the_lake(true)?;
        loop {
            let (started, pause) = self.start_due(|job| is_wanted(job) && !done.contains(&job));
            done.extend(started);
            if !self.is_busy() {
                return Ok(());
            }
            self.wait(pause);
        }
    }

    /// A run that a dead runner has left keeps the next from starting, so such runs are finished first.
    fn run_tasks(&mut self) -> Result<()> {
        self.finish_open_runs()?;
        self.run_each(|job| matches!(job, Job::Start(_)))?;
        self.finish_open_runs()
    }

    /// Works on the runs that are open now, until each has ended or is in the hands of a runner that proves to be alive.
    fn finish_open_runs(&mut self) -> Result<()> {
        self.follow_the_lake(true)?;
        let steps = self.known_catalog()?.job_states::<Step>()?;
        let open = steps.0.values().filter(|step| step.status.is_open());
        let (runs, horizon_micros) =
            (BTreeSet::from_iter(open.map(|step| &step.run.id)), self.lake.now_micros() + LEASE_MICROS);
        loop {
            let steps = self.known_catalog()?.job_states::<Step>()?;
            let is_ours = |job: &Job, due_micros: i64| {
                let step = if let Job::Step(task) = job { steps.0.get(task) } else { None };
                step.filter(|_| !self.has_failed(*job)).is_some_and(|step| {
                    runs.contains(&step.run.id)
                        && (step.status == StepStatus::Waiting || due_micros <= horizon_micros)
                })
            };
            let items = self.agenda.items.iter();
            let ours = BTreeSet::from_iter(
                items.filter(|(job, item)| is_ours(job, item.due_micros)).map(|(job, _)| *job),
            );
            if ours.is_empty() && !self.is_busy() {
                return Ok(());
            }
            let pause = self.start_due(|job| ours.contains(&job)).1;
            self.wait(pause);
            self.follow_the_lake(true)?;
        }
    }
}
