//! Starts the runs of tasks and makes the attempts of their steps, for a scheduler or for EXECUTE TASK.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use lakebed_catalog::jobs::{self, JobOwner, Lease, Run, RunTrigger, Step, StepStatus, Tick};
use lakebed_catalog::{Catalog, Identity};
use lakebed_format::{Cancellation, Error, ErrorKind, Resources, Result, lock};
use lakebed_syntax::duration_text;
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineSnapshot, EngineTransaction};
use lakebed_txlog::{Object, ObjectId};

use super::Session;
use super::attempt::{Attempt, Outcome};
use crate::tasks::calendar::Calendar;
use crate::tasks::runs::{self, Start};
use crate::tasks::steps::{self, Claim, Claimant, Ending, LEASE_MICROS};

/// Two renewals in a row may fail before a lease ends.
const RENEWAL_MICROS: i64 = LEASE_MICROS / 3;

/// An attempt that this process is making.
struct Watch {
    step: Step,
    timeout_micros: i64,
    renewed_micros: i64,
    cancellation: Cancellation,
    has_timed_out: bool,
}

/// Runs tasks with their owners' rights. Any number of threads may use it at once.
pub struct TaskRunner {
    /// A session of the administrator.
    pub(super) session: Session,
    claimant: Claimant,
    watches: Mutex<BTreeMap<ObjectId, Watch>>,
}

/// A task as some version of the lake has it.
struct Found {
    object: Arc<Object>,
    name: String,
    owner: JobOwner,
}

fn find(catalog: &Catalog, task: ObjectId) -> Result<Option<Found>> {
    let object = catalog.unguarded().log().object(task).filter(|object| object.as_task().is_some());
    let found = |object: &Arc<Object>| {
        Ok(Found {
            object: object.clone(),
            name: catalog.path(object).join("."),
            owner: catalog.job_owner(object)?,
        })
    };
    object.map(found).transpose()
}

/// The line for a runner's output. It is an error if the task has failed for good.
fn report(name: &str, status: StepStatus, ending: &Ending) -> Result<String> {
    match (&ending.error, status) {
        (Some(error), StepStatus::Waiting) => Ok(format!("task {name} will be tried again: {error}")),
        (Some(error), _) => Err(Error::invalid(format!("task {name}: {error}"))),
        (None, StepStatus::Skipped) => Ok(format!("task {name} is skipped: {}", ending.log)),
        (None, _) => Ok(format!("task {name} has succeeded")),
    }
}

impl Session {
    /// The step of `task` in the newest version.
    pub(super) fn step_of(&self, task: ObjectId) -> Result<Option<Step>> {
        jobs::get(&self.lake().snapshot()?, task)
    }
}

impl TaskRunner {
    /// A runner with the leave that `session` has to run scripts. It reads and writes the state of tasks on the threads of
    /// that session, which should run no query meanwhile.
    pub fn new(session: &Session, is_scheduler: bool) -> Self {
        let mut session = Session { identity: Identity::administrator(), cluster: None, ..session.fork() };
        session.has_borrowed_threads = true;
        if let Some(name) = session.lake.process_user() {
            session.lake = session.lake.acting_for(name);
        }
        let claimant = Claimant { runs_scripts: session.scripts.is_some(), is_scheduler };
        Self { session, claimant, watches: Mutex::default() }
    }

    /// When this runner may claim each step of `catalog` that is neither finished nor waiting for another.
    pub fn due_steps(&self, catalog: &Catalog) -> Result<Vec<(Arc<Object>, i64)>> {
        let (steps, leases) = (catalog.job_states::<Step>()?, catalog.job_states::<Lease>()?);
        let due = |step: &Step| {
            let object = catalog.unguarded().log().object(step.task)?;
            let task = object.as_task()?;
            let earlier = Vec::from_iter(task.after.iter().filter_map(|id| steps.0.get(id)));
            Some((object.clone(), self.claimant.due_micros(task, step, leases.0.get(&step.task), &earlier)?))
        };
        let mut due = Vec::from_iter(steps.0.values().filter(|step| step.status.is_open()).filter_map(due));
        due.sort_by_key(|(task, _)| task.id);
        Ok(due)
    }

    /// Changes the state of tasks in a commit of its own.
    pub(super) fn transact<T>(
        &self,
        work: impl Fn(&Catalog, &mut Transaction, i64) -> Result<T>,
    ) -> Result<T> {
        self.session.change_job_state("TASK", |transaction| {
            work(&self.session.catalog_in(transaction)?, transaction, self.session.lake.now_micros())
        })
    }

    fn attempt<'a>(
        &'a self,
        found: &'a Found,
        step: &'a Step,
        (resources, cancellation): (&'a Resources, &'a Cancellation),
    ) -> Option<Attempt<'a>> {
        let Found { object, name, owner } = found;
        Some(Attempt {
            runner: &self.session,
            resources,
            object,
            name,
            task: object.as_task()?,
            owner,
            step,
            cancellation,
        })
    }

    /// Whether the last run has found the condition of `task` false, and the one that is due would too. That run is then
    /// left out, so a task that waits for data commits nothing while it waits.
    fn is_still_unneeded(&self, task: ObjectId, resources: &Resources) -> Result<bool> {
        let catalog = self.session.catalog()?;
        let Some(found) = find(&catalog, task)? else { return Ok(false) };
        let Some(definition) = found.object.as_task().filter(|task| task.condition.is_some()) else {
            return Ok(false);
        };
        let dealt_with = catalog.job_states::<Tick>()?.0.get(&task).map(|tick| tick.micros);
        let due = Calendar::of(&definition.settings)?
            .and_then(|own| own.latest_due(dealt_with, catalog.now_micros));
        let steps = catalog.job_states::<Step>()?;
        let last = steps.0.get(&task).filter(|step| step.status == StepStatus::Skipped);
        let Some((last, scheduled_micros)) = last.zip(due) else { return Ok(false) };
        let run = Run { id: String::new(), scheduled_micros, trigger: RunTrigger::Schedule };
        let (step, cancellation) = (Step { run, ..last.clone() }, Cancellation::default());
        // The run itself records an error of the condition.
        Ok(self
            .attempt(&found, &step, (resources, &cancellation))
            .is_some_and(|attempt| attempt.is_needed().is_ok_and(|is| !is)))
    }

    /// Starts the run of `task` that its schedule has made due, if there is one.
    pub fn start_if_due(&self, task: ObjectId, resources: &Resources) -> Result<Start> {
        if self.is_still_unneeded(task, resources)? {
            return Ok(Start::Unneeded);
        }
        self.transact(|catalog, transaction, now_micros| match find(catalog, task)? {
            Some(found) => {
                runs::start_scheduled(transaction, &found.object, &found.owner.identity.user, now_micros)
            }
            None => Ok(Start::NotDue),
        })
    }

    /// Makes one attempt of the step of `task` with `resources`, if that is due, and says what came of it. Meanwhile another
    /// thread must call [`supervise`](Self::supervise). It fails if the lake cannot be written.
    pub fn run_step(&self, task: ObjectId, resources: &Resources) -> Result<Option<Result<String>>> {
        let claimed = self.transact(|catalog, transaction, now_micros| {
            let (found, step) = (find(catalog, task)?, jobs::get::<Step>(transaction.snapshot(), task)?);
            let Some((found, step)) = found.zip(step) else { return Ok(None) };
            let Some(definition) = found.object.as_task() else { return Ok(None) };
            let claim = steps::claim(
                transaction,
                self.claimant,
                (definition, step),
                &found.owner.identity.user,
                now_micros,
            )?;
            Ok(Some((found, claim)))
        })?;
        let (found, step) = match claimed {
            None | Some((_, Claim::Nothing)) => return Ok(None),
            Some((found, Claim::Ended(step, ending))) => {
                return Ok(Some(report(&found.name, step.status, &ending)));
            }
            Some((found, Claim::Started(step))) => (found, step),
        };
        let cancellation = self.session.monitor.cancellation.child();
        let Some(attempt) = self.attempt(&found, &step, (resources, &cancellation)) else { return Ok(None) };
        let timeout_micros = attempt.task.timeout_micros;
        let watch = Watch {
            step: step.clone(),
            timeout_micros,
            renewed_micros: step.since_micros,
            cancellation: cancellation.clone(),
            has_timed_out: false,
        };
        lock(&self.watches).insert(task, watch);
        let outcome = attempt.run();
        let has_timed_out = lock(&self.watches).remove(&task).is_some_and(|watch| watch.has_timed_out);
        let ending = match outcome {
            Outcome::Lost => return Ok(None),
            Outcome::Committed(ending) => return Ok(Some(report(&found.name, ending.status, &ending))),
            Outcome::Unrecorded(ending) if has_timed_out && ending.error.is_some() => {
                let message = format!("it has timed out after {}", duration_text(timeout_micros));
                Ending::failed(&Error::invalid(message), ending.log)
            }
            Outcome::Unrecorded(ending) => ending,
        };
        let (user, retries) = (&found.owner.identity.user, attempt.task.retries);
        let ended = self
            .transact(|_, transaction, now| steps::end(transaction, &step, (user, retries), &ending, now))?;
        Ok(ended.map(|ended| report(&found.name, ended.status, &ending)))
    }

    /// Ends the attempts that have run out of time or have lost their steps, and renews the leases of the others. Call it
    /// at least once a second.
    pub fn supervise(&self) -> Result<()> {
        let (now_micros, mut unrenewed) = (self.session.lake.now_micros(), Vec::new());
        for watch in lock(&self.watches).values_mut() {
            if now_micros - watch.step.since_micros >= watch.timeout_micros {
                watch.has_timed_out = true;
                watch.cancellation.cancel();
            }
            if !(0..RENEWAL_MICROS).contains(&(now_micros - watch.renewed_micros)) {
                unrenewed.push(watch.step.clone());
            }
        }
        if unrenewed.is_empty() {
            return Ok(());
        }
        let current = self.transact(|_, transaction, renewed_micros| {
            let current = jobs::get_each::<Step>(
                transaction.snapshot(),
                &Vec::from_iter(unrenewed.iter().map(|step| step.task)),
            )?;
            let lease = |step: &Step| Lease {
                task: step.task,
                run: step.run.id.clone(),
                attempt: step.attempt,
                renewed_micros,
            };
            let held = unrenewed.iter().filter(|step| current.get(&step.task) == Some(step));
            jobs::put(transaction, &Vec::from_iter(held.map(lease))).map(|()| current)
        })?;
        for watch in lock(&self.watches).values_mut().filter(|watch| unrenewed.contains(&watch.step)) {
            watch.renewed_micros = now_micros;
            if current.get(&watch.step.task) != Some(&watch.step) {
                watch.cancellation.cancel();
            }
        }
        Ok(())
    }

    /// Cancels the attempts of this runner, present and future, and ends the steps of `run` that nobody has started.
    pub(super) fn cancel(&self, run: Option<&Run>, tasks: &[ObjectId]) -> Result<()> {
        self.session.monitor.cancel();
        let ending =
            Ending::failed(&Error::new(ErrorKind::Cancelled, "EXECUTE TASK was cancelled"), String::new());
        self.transact(|catalog, transaction, now_micros| {
            let (steps, watches) = (
                jobs::get_each::<Step>(transaction.snapshot(), tasks)?,
                Vec::from_iter(lock(&self.watches).keys().copied()),
            );
            // The step of another runner ends too. That runner notices when it next renews its lease.
            let is_left = |step: &&Step| {
                Some(&step.run) == run && step.status.is_open() && !watches.contains(&step.task)
            };
            for step in steps.values().filter(is_left) {
                let user = find(catalog, step.task)?.and_then(|found| found.owner.identity.user);
                steps::end(transaction, step, (&user, 0), &ending, now_micros)?;
            }
            Ok(())
        })
    }
}
