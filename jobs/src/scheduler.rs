//! Starts each job that is due on a thread of its own. While nothing is due, it only asks whether the log has grown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use lakebed_catalog::{Caller, Catalog, Identity, Memory};
use lakebed_format::{Error, ErrorKind, Resources, Result, contain_panic};
use lakebed_sql::Session;
use lakebed_sql::internal::TaskRunner;
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_table::{Lake, Snapshot};
use lakebed_txlog::{DEFAULT_NAME, Object};

use crate::agenda::{Agenda, Inputs, Item, Job};
use crate::work::{Done, perform};

/// How often it asks for the commits of other processes, in a folder and in a bucket.
const LOOK_INTERVALS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const MAX_PAUSE: Duration = Duration::from_millis(250);
/// A burst of jobs is started a few at a time. One that has run for so long no longer counts against the others.
const SLOW_JOB: Duration = Duration::from_millis(500);
const YOUNG_JOBS_PER_THREAD: usize = 4;
const MAX_RUNNING_JOBS: usize = 256;
/// Each running job has a pool of threads to itself. So many are kept for the next jobs.
const MAX_SPARE_POOLS: usize = 8;
/// With this much, no ordinary statement needs a stack of its own. Only what is touched costs memory.
const STACK_BYTES: usize = 300 << 20;
const MAX_BACKOFF_MICROS: i64 = 30_000_000;

/// What the scheduler remembers of a job. None of it is needed to be right.
struct Slot {
    /// When the job was started, while it runs.
    started: Option<Instant>,
    /// Those with which it was last started.
    inputs: Inputs,
    next_micros: i64,
    earliest_micros: i64,
    /// How often in a row it has failed.
    failures: u32,
    /// That of a pipe or a sync, which holds its connections.
    session: Option<Session>,
    /// The threads that it has while it runs.
    threads: Option<Resources>,
}

type Ended = (Job, Option<Session>, Result<Done>);

/// Runs the pipes, syncs, refreshes, maintenance, tasks, quality rules and alerts of a lake when they are due.
pub struct Scheduler {
    pub(crate) session: Session,
    pub(crate) lake: Lake,
    pub(crate) agenda: Agenda,
    pub(crate) report: Box<dyn FnMut(Result<String>) + Send>,
    /// How many of the reports have been errors.
    pub(crate) error_count: usize,
    tasks: Arc<TaskRunner>,
    /// The pools of threads that no job has at the moment.
    spare_threads: Vec<Resources>,
    memory: Memory,
    slots: BTreeMap<Job, Slot>,
    ends: (Sender<Ended>, Receiver<Ended>),
    is_stopping: Arc<AtomicBool>,
}

/// Stops a scheduler from another thread.
#[derive(Clone, Debug)]
pub struct Stopper(Arc<AtomicBool>);

impl Stopper {
    /// Makes the scheduler start nothing more. [`Scheduler::run`] returns once its running jobs have ended.
    pub fn stop(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl std::fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scheduler").field("lake", &self.lake).finish_non_exhaustive()
    }
}

impl Slot {
    fn follow(&mut self, item: &Item) {
        if self.started.is_none() && !self.inputs.are_same(&item.inputs) {
            self.next_micros = self.earliest_micros;
        }
    }
}

impl Scheduler {
    /// A scheduler with the resources and the virtual clusters of `session`, which must be the administrator's. It
    /// gives `report` a line for each thing that it has done, and each error.
    pub fn new(session: &Session, report: impl FnMut(Result<String>) + Send + 'static) -> Result<Self> {
        let mut bookkeeper = session.fork();
        bookkeeper.borrow_threads(&session.resources_with_new_pool(1)?);
        Self::with_bookkeeper(session, &bookkeeper, report)
    }

    /// A scheduler that keeps the state of tasks on the threads of `bookkeeper`.
    #[doc(hidden)]
    pub fn with_bookkeeper(
        session: &Session,
        bookkeeper: &Session,
        report: impl FnMut(Result<String>) + Send + 'static,
    ) -> Result<Self> {
        session.check_runs_the_lake()?;
        Ok(Self {
            tasks: Arc::new(TaskRunner::new(bookkeeper, true)),
            lake: bookkeeper.lake(),
            session: session.fork(),
            agenda: Agenda::default(),
            report: Box::new(report),
            error_count: 0,
            spare_threads: Vec::new(),
            memory: Memory::default(),
            slots: BTreeMap::new(),
            ends: channel(),
            is_stopping: Arc::default(),
        })
    }

    /// A handle by which to stop it.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.is_stopping.clone())
    }

    /// Runs jobs as they become due, until it is [stopped](Stopper::stop).
    pub fn run(mut self) {
        let interval = LOOK_INTERVALS[usize::from(self.lake.store().is_remote())];
        let mut next_look = Instant::now();
        while !self.is_stopping.load(Ordering::Relaxed) {
            let looks = next_look <= Instant::now();
            // What this process commits is known without asking.
            let outcome = self.follow_the_lake(looks);
            if looks {
                next_look = Instant::now() + if outcome.is_ok() { interval } else { 8 * interval };
            }
            let pause = match outcome {
                Ok(()) => self.start_due(|_| true).1,
                Err(error) => {
                    looks.then(|| self.tell(Err(error)));
                    MAX_PAUSE
                }
            };
            self.wait(pause);
        }
        while self.is_busy() {
            self.wait(MAX_PAUSE);
        }
    }

    /// Runs each job that is due now on the calling thread, one after the other, so that a test can replay it from a
    /// seed. No lease is renewed and no timeout enforced meanwhile. It returns how many jobs there were.
    #[doc(hidden)]
    pub fn run_due_in_turn(&mut self) -> Result<usize> {
        self.follow_the_lake(true)?;
        let due = self.due(self.lake.now_micros()).0;
        for job in &due {
            if let Some(work) = self.prepare(*job, None) {
                self.finish(work());
            }
        }
        Ok(due.len())
    }

    pub(crate) fn tell(&mut self, report: Result<String>) {
        self.error_count += usize::from(report.is_err());
        (self.report)(report);
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.slots.values().any(|slot| slot.started.is_some())
    }

    /// Whether `job` could not even record its failure, the last time that it ran.
    pub(crate) fn has_failed(&self, job: Job) -> bool {
        self.slots.get(&job).is_some_and(|slot| slot.failures > 0)
    }

    /// The administrator's catalog of the newest version that this process knows.
    pub(crate) fn known_catalog(&self) -> Result<Catalog> {
        let search_path = [DEFAULT_NAME; 2].map(str::to_owned);
        let caller = Caller {
            identity: Identity::administrator(),
            search_path,
            outside: None,
            memory: self.memory.clone(),
        };
        Catalog::open(caller, Snapshot::new(self.lake.clone(), self.lake.log().last_known()))
    }

    /// Brings the agenda up to date, after asking the store for new commits if it `looks`.
    pub(crate) fn follow_the_lake(&mut self, looks: bool) -> Result<()> {
        looks.then(|| self.lake.snapshot()).transpose()?;
        if self.agenda.version == Some(self.lake.log().last_known().version()) {
            return Ok(());
        }
        let catalog = self.known_catalog()?;
        contain_panic(ErrorKind::Internal, || self.agenda.update(&catalog, &self.tasks))?;
        for (job, slot) in &mut self.slots {
            // A sync that was dropped runs once more, to let go of its source.
            if matches!(job, Job::Sync(_)) && (slot.started.is_some() || slot.next_micros != i64::MAX) {
                self.agenda.items.entry(*job).or_insert_with(|| Item::new(i64::MIN, Vec::new()));
            }
            self.agenda.items.get(job).into_iter().for_each(|item| slot.follow(item));
        }
        self.slots.retain(|job, slot| slot.started.is_some() || self.agenda.items.contains_key(job));
        Ok(())
    }

    /// The jobs that are due and not running, the most overdue first, and the time at which the next one will be.
    fn due(&self, now_micros: i64) -> (Vec<Job>, i64) {
        let (mut due, mut next_micros) = (Vec::new(), i64::MAX);
        for (job, item) in &self.agenda.items {
            let slot = self.slots.get(job);
            match item.due_micros.max(slot.map_or(i64::MIN, |slot| slot.next_micros)) {
                _ if slot.is_some_and(|slot| slot.started.is_some()) => {}
                micros if micros > now_micros => next_micros = next_micros.min(micros),
                // A refresh also refreshes the tables that it reads, so the readers go first.
                micros if matches!(job, Job::Refresh(_)) => {
                    due.push((micros, item.inputs.objects.len(), *job))
                }
                micros => due.push((micros, 0, *job)),
            }
        }
        due.sort_by_key(|(micros, tables, job)| (std::cmp::Reverse(*tables), *micros, *job));
        (due.into_iter().map(|(.., job)| job).collect(), next_micros)
    }

    /// Whether a running refresh has yet to get to one of `tables`, so that a second one would do its work again.
    fn is_being_refreshed(&self, tables: &[Arc<Object>]) -> bool {
        let running =
            self.slots.iter().filter(|(job, slot)| matches!(job, Job::Refresh(_)) && slot.started.is_some());
        running.flat_map(|(_, slot)| &slot.inputs.objects).any(|pending| tables.contains(pending))
    }

    /// Marks `job` as running, and returns its work. That runs on `threads`, or else on those of the scheduler's session.
    fn prepare(
        &mut self,
        job: Job,
        threads: Option<Resources>,
    ) -> Option<impl FnOnce() -> Ended + Send + use<>> {
        let inputs = self.agenda.items.get(&job)?.inputs.clone();
        if matches!(job, Job::Refresh(_)) && self.is_being_refreshed(&inputs.objects) {
            self.spare_threads.extend(threads);
            return None;
        }
        let last = self.slots.remove(&job);
        let failures = last.as_ref().map_or(0, |last| last.failures);
        let mut session = last.and_then(|last| last.session).unwrap_or_else(|| self.session.fork());
        threads.iter().for_each(|threads| session.borrow_threads(threads));
        let (tasks, objects, started) = (self.tasks.clone(), inputs.objects.clone(), Some(Instant::now()));
        let (next_micros, earliest_micros) = (i64::MIN, i64::MIN);
        self.slots.insert(
            job,
            Slot { started, inputs, next_micros, earliest_micros, failures, session: None, threads },
        );
        Some(move || {
            let done = contain_panic(ErrorKind::Internal, || perform(job, &objects, &mut session, &tasks));
            (job, matches!(job, Job::Pipe(_) | Job::Sync(_)).then_some(session), done)
        })
    }

    /// Starts the due jobs that `is_wanted` picks, as far as there is room. It returns those jobs, and how long to wait.
    pub(crate) fn start_due(&mut self, is_wanted: impl Fn(Job) -> bool) -> (Vec<Job>, Duration) {
        let now_micros = self.lake.now_micros();
        let (due, next_micros) = self.due(now_micros);
        let running = Vec::from_iter(self.slots.values().filter_map(|slot| slot.started));
        let young = running.iter().filter(|start| start.elapsed() < SLOW_JOB).count();
        let cores = self.session.lake().resources().threads();
        let room = (YOUNG_JOBS_PER_THREAD * cores).saturating_sub(young);
        let (room, mut started) = (room.min(MAX_RUNNING_JOBS.saturating_sub(running.len())), Vec::new());
        for job in due.into_iter().filter(|job| is_wanted(*job)) {
            if started.len() == room {
                break;
            }
            // Where no pool can be started, the job shares one.
            let threads =
                self.spare_threads.pop().or_else(|| self.session.resources_with_new_pool(cores).ok());
            let Some(work) = self.prepare(job, threads) else { continue };
            let ended = self.ends.0.clone();
            let thread = std::thread::Builder::new().name("lakebed-job".to_owned()).stack_size(STACK_BYTES);
            if let Err(cause) = thread.spawn(move || drop(ended.send(work()))) {
                self.finish((job, None, Err(Error::io("start", "a thread", &cause))));
            }
            started.push(job);
        }
        (started, Duration::from_micros(next_micros.saturating_sub(now_micros) as u64).min(MAX_PAUSE))
    }

    /// Watches over the running tasks, and waits for at most `pause` until a job ends.
    pub(crate) fn wait(&mut self, pause: Duration) {
        if let Err(error) = self.tasks.supervise() {
            self.tell(Err(error.within("the leases of the running tasks were not renewed")));
        }
        let first = self.ends.1.recv_timeout(pause).ok();
        for ended in Vec::from_iter(first.into_iter().chain(self.ends.1.try_iter())) {
            self.finish(ended);
        }
    }

    fn finish(&mut self, (job, session, outcome): Ended) {
        let Some(slot) = self.slots.get_mut(&job) else { return };
        slot.failures = if outcome.is_ok() { 0 } else { slot.failures + 1 };
        let done = outcome.unwrap_or_else(|error| {
            let micros = self.lake.now_micros() + (500_000 << slot.failures.min(6)).min(MAX_BACKOFF_MICROS);
            Done { reports: vec![Err(error)], next_micros: micros, earliest_micros: micros }
        });
        (slot.started, slot.session) = (None, session);
        self.spare_threads.extend(slot.threads.take());
        self.spare_threads.truncate(MAX_SPARE_POOLS);
        (slot.next_micros, slot.earliest_micros) = (done.next_micros, done.earliest_micros);
        self.agenda.items.get(&job).into_iter().for_each(|item| slot.follow(item));
        done.reports.into_iter().for_each(|report| self.tell(report));
    }
}
