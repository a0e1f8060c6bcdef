//! One attempt of a task, in a session of the task's owner.

use std::sync::Arc;
use std::time::Duration;

use lakebed_catalog::jobs::{JobOwner, Step};
use lakebed_format::{Cancellation, Error, ErrorKind, Resources, Result};
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_txlog::{Language, Object, TaskDefinition};

use super::{Monitor, Session};
use crate::host::cluster_of;
use crate::output::{Output, counted};
use crate::tasks::body::{Body, condition_query};
use crate::tasks::steps::{self, Ending};

/// A transaction that loses a race starts again so often, within one attempt.
const MAX_CONFLICTS: u32 = 40;
const MAX_BACKOFF: Duration = Duration::from_millis(200);

/// Runs Python and shell tasks. A session that has one has leave to run programs on this machine.
pub trait Scripts: Send + Sync {
    /// Runs `script` until it ends or is cancelled, and adds what it has printed to `log`.
    fn run(&self, script: Script<'_>, log: &mut String) -> Result<()>;
}

/// One attempt of a Python or shell task.
pub struct Script<'a> {
    /// The full name of the task.
    pub name: &'a str,
    /// The task.
    pub task: &'a TaskDefinition,
    /// Its step, with the run and the number of the attempt.
    pub step: &'a Step,
    /// A session of the task's owner, for the script to connect to.
    pub session: Session,
    /// It is cancelled when the script is to be ended.
    pub cancellation: &'a Cancellation,
}

/// What a session knows of the task that it runs for.
#[derive(Clone, Copy)]
pub(super) struct TaskContext {
    pub scheduled_micros: i64,
    /// Whether the session's statements come from the log, and not from a script.
    pub is_stored: bool,
    /// Whether they may change files outside the lake.
    pub is_trusted: bool,
}

pub(super) struct Attempt<'a> {
    /// The session of the runner.
    pub runner: &'a Session,
    /// The threads and the memory of the task's statements.
    pub resources: &'a Resources,
    pub object: &'a Object,
    pub name: &'a str,
    pub task: &'a TaskDefinition,
    pub owner: &'a JobOwner,
    pub step: &'a Step,
    pub cancellation: &'a Cancellation,
}

/// What has come of an attempt.
pub(super) enum Outcome {
    /// Its writes are committed, with the end of its step.
    Committed(Ending),
    /// Its end has yet to be recorded.
    Unrecorded(Ending),
    /// Another runner has taken the step over, or the task was dropped.
    Lost,
}

impl Attempt<'_> {
    /// A new session of the owner, which shares nothing with the runner's that depends on who asks.
    fn session(&self, is_trusted: bool) -> Result<Session> {
        let (runner, settings) = (self.runner, &self.task.settings);
        let lake =
            self.owner.name.as_ref().map_or_else(|| runner.lake.clone(), |name| runner.lake.acting_for(name));
        let mut session = Session {
            identity: self.owner.identity.clone(),
            place: settings.context.clone(),
            // Each statement resets the session's own flag, so the attempt's must be above that.
            monitor: Monitor { cancellation: self.cancellation.child(), ..Monitor::default() },
            memory: runner.memory.clone(),
            background: Arc::clone(&runner.background),
            task: Some(TaskContext {
                scheduled_micros: self.step.run.scheduled_micros,
                is_stored: self.task.language == Language::Sql,
                is_trusted,
            }),
            has_borrowed_threads: true,
            ..Session::new(lake)
        };
        session.settings.resources = self.resources.clone();
        session.settings.resources.cancellation = session.monitor.cancellation.clone();
        session.settings.outside.clone_from(&runner.settings.outside);
        session.settings.ceiling = runner.settings.ceiling;
        session.settings.auto_compaction = runner.settings.auto_compaction;
        session.settings.time_zone = settings.time_zone.as_str().into();
        cluster_of(self.object).map(|name| session.use_cluster(name)).transpose()?;
        Ok(session)
    }

    fn holds(&self, session: &mut Session) -> Result<bool> {
        let Some(condition) = &self.task.condition else { return Ok(true) };
        let rows = session.execute(&condition_query(condition)).and_then(Output::into_count);
        rows.map(|rows| rows > 0).map_err(|error| error.within("WHEN"))
    }

    /// Whether the task's condition holds now.
    pub fn is_needed(&self) -> Result<bool> {
        self.holds(&mut self.session(false)?)
    }

    pub fn run(&self) -> Outcome {
        let mut log = String::new();
        let outcome = match self.task.language {
            Language::Sql => self.run_sql(&mut log),
            Language::Python | Language::Shell => self.run_script(&mut log),
        };
        outcome.unwrap_or_else(|error| Outcome::Unrecorded(Ending::failed(&error, log)))
    }

    fn run_script(&self, log: &mut String) -> Result<Outcome> {
        let scripts = self.runner.scripts.as_ref().ok_or_else(|| {
            Error::denied(
                "a Python or shell task needs a runner that was started with --allow-scripts, and none has taken it",
            )
        })?;
        let mut session = self.session(true)?;
        session.audited(session.catalog()?.check_runs_scripts())?;
        if !self.holds(&mut session)? {
            return Ok(skipped());
        }
        let Self { name, task, step, cancellation, .. } = *self;
        scripts.run(Script { name, task, step, session, cancellation }, log)?;
        Ok(Outcome::Unrecorded(Ending::succeeded(0, std::mem::take(log))))
    }

    fn run_sql(&self, log: &mut String) -> Result<Outcome> {
        let body = super::with_stack(self.task.body.len(), || Body::parse(&self.task.body))?;
        let is_trusted = self.runner.scripts.is_some()
            || (body.moves_files && self.runner.catalog()?.trusts_task(&self.task.body));
        let mut conflicts = 0;
        loop {
            log.clear();
            match self.run_statements(self.session(is_trusted)?, &body, log) {
                Err(error) if error.kind() == ErrorKind::Conflict && conflicts < MAX_CONFLICTS => {
                    conflicts += 1
                }
                outcome => return outcome,
            }
            self.runner.lake.store().environment().sleep_up_to(MAX_BACKOFF * conflicts.min(10) / 10);
            if self.runner.step_of(self.object.id)?.as_ref() != Some(self.step) {
                return Ok(Outcome::Lost);
            }
        }
    }

    fn run_statements(&self, mut session: Session, body: &Body, log: &mut String) -> Result<Outcome> {
        if body.is_transaction {
            session.begin()?;
        }
        if !self.holds(&mut session)? {
            return Ok(skipped());
        }
        let mut changed_rows = 0;
        for (number, sql) in (1..).zip(&body.statements) {
            let report = session.execute(sql).and_then(|output| match output {
                Output::Done { message, rows } => Ok((message, rows)),
                rows => Ok((format!("{} returned", counted(rows.into_count()?, "row")), 0)),
            });
            let is_alone = body.statements.len() == 1;
            let (message, rows) =
                report.map_err(
                    |error| if is_alone { error } else { error.within(format!("statement {number}")) },
                )?;
            *log += &format!("{}{message}", if log.is_empty() { "" } else { "\n" });
            changed_rows += rows;
        }
        let (ending, lake) = (Ending::succeeded(changed_rows, log.clone()), session.lake());
        let Some((transaction, writes)) = &mut session.transaction else {
            return Ok(Outcome::Unrecorded(ending));
        };
        transaction.work_with(&lake);
        if *writes == 0 {
            transaction.set_operation("TASK");
        }
        if steps::end(transaction, self.step, (&self.owner.identity.user, 0), &ending, lake.now_micros())?
            .is_none()
        {
            return match self.runner.step_of(self.object.id)?.as_ref() == Some(self.step) {
                true => Err(Error::invalid("a task cannot drop or replace itself; it may suspend itself")),
                false => Ok(Outcome::Lost),
            };
        }
        session.commit().map(|_| Outcome::Committed(ending))
    }
}

fn skipped() -> Outcome {
    Outcome::Unrecorded(Ending::skipped("its condition is false"))
}
