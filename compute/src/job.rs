//! A job's place in its cluster, and the pacing that shares the cluster's CPU among jobs.
//!
//! Each job has a credit of CPU time, which grows at the rate of its share. The job's threads pay from it between
//! batches, and sleep while it is in debt. A new job starts with credit, so a short one never sleeps.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use lakebed_format::{Environment, Error, ErrorKind, Resources, Result, Supervisor, SystemEnvironment, lock};

use crate::cluster::{Cluster, cancelled};
use crate::entry::{Entry, Interrupt, Request};
use crate::record::{JobRecord, Status};

/// The credit of a new job, and the most that any can save up, if it has its replica to itself. Otherwise it has its part of this.
const MAX_CREDIT_SECONDS: f64 = 0.05;
/// A thread settles its account after so long. Reading its CPU time is a system call.
const SETTLING_INTERVAL: Duration = Duration::from_millis(1);
/// How often a job looks whether it should stop, while it waits or computes.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// The job that this thread has last worked for, when it last settled, and its CPU time then.
    static ACCOUNT: Cell<Option<(usize, Instant, Option<ThreadTime>)>> = const { Cell::new(None) };
}

/// Takes the record of a job that has ended.
pub(crate) type Recorder = Arc<dyn Fn(JobRecord) + Send + Sync>;

struct Pacer {
    cluster: Arc<Cluster>,
    number: u64,
    interrupt: Option<Interrupt>,
    has_ended: AtomicBool,
    credit: Mutex<Credit>,
}

struct Credit {
    seconds: f64,
    earned_until: Instant,
    watched: Instant,
}

impl std::fmt::Debug for Pacer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "job {}", self.number)
    }
}

impl Pacer {
    /// The threads' worth of CPU that is due to the job and the most credit that it may have, unless it must stop.
    fn share(&self) -> Result<(f64, f64)> {
        let state = &mut *lock(&self.cluster.state);
        let Some(position) = state.position(self.number) else { return Ok((f64::MAX, MAX_CREDIT_SECONDS)) };
        let (limit, job) = (state.definition.settings.runtime_limit_seconds, &mut state.jobs[position]);
        if let Some((limit, (start, _))) = limit.zip(job.admission)
            && start.elapsed().as_secs() >= limit.into()
        {
            let why = format!("vcluster {} limits the run time of a job to {limit} s", state.definition.name);
            job.verdict.get_or_insert(cancelled(why));
        }
        job.verdict.clone().map_or(Ok(()), Err)?;
        let part = state.part_of(position);
        Ok((part * state.threads() as f64, part * MAX_CREDIT_SECONDS))
    }

    /// Pays for `spent_seconds` of CPU, and returns how long the job would have to sleep to be free of debt.
    fn settle(&self, spent_seconds: f64) -> Result<Duration> {
        let ((share, max_credit), now) = (self.share()?, Instant::now());
        let mut credit = lock(&self.credit);
        let earned = (now - std::mem::replace(&mut credit.earned_until, now)).as_secs_f64() * share;
        credit.seconds = (credit.seconds + earned - spent_seconds).min(max_credit);
        let debt = Duration::from_secs_f64((-credit.seconds / share).max(0.0));
        if let Some(interrupt) = self.interrupt.as_ref().filter(|_| now - credit.watched >= WATCH_INTERVAL) {
            interrupt()?;
            credit.watched = now;
        }
        Ok(debt)
    }
}

impl Supervisor for Pacer {
    fn supervise(&self) -> Result<()> {
        // The tables of a kept plan outlive the job that has made it.
        if self.has_ended.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (own, now) = (std::ptr::from_ref(self).addr(), Instant::now());
        let Some((_, settled, cpu_then)) = ACCOUNT.get().filter(|(job, ..)| *job == own) else {
            ACCOUNT.set(Some((own, now, None)));
            return Ok(());
        };
        if now - settled < SETTLING_INTERVAL {
            return Ok(());
        }
        let cpu = ThreadTime::try_now().ok();
        let spent = cpu.zip(cpu_then).map(|(now, then)| now.duration_since(then)).unwrap_or_default();
        let mut debt = self.settle(spent.as_secs_f64())?;
        while debt >= SETTLING_INTERVAL {
            SystemEnvironment.sleep(debt.min(WATCH_INTERVAL));
            debt = self.settle(0.0)?;
        }
        ACCOUNT.set(Some((own, Instant::now(), cpu)));
        Ok(())
    }
}

/// A job that has its place. Dropping it ends it, as a client does that wants no more rows.
pub struct Job {
    pacer: Arc<Pacer>,
    resources: Resources,
    process: Arc<str>,
    recorder: Option<Recorder>,
    rows: AtomicU64,
    error: Option<Error>,
}

impl Job {
    /// Waits until the job has a place in `cluster`.
    pub(crate) fn start(
        cluster: Arc<Cluster>,
        (process, number): (Arc<str>, u64),
        request: Request,
        whole: &Resources,
        recorder: Recorder,
    ) -> Result<Self> {
        let now = Instant::now();
        let pacer = Arc::new(Pacer {
            cluster: cluster.clone(),
            number,
            interrupt: request.interrupt.clone(),
            has_ended: AtomicBool::default(),
            credit: Mutex::new(Credit { seconds: MAX_CREDIT_SECONDS, earned_until: now, watched: now }),
        });
        // The address of the pacer may be that of the job which this thread has worked for before.
        ACCOUNT.set(None);
        let resources =
            Resources { cancellation: request.cancellation.supervised_by(pacer.clone()), ..whole.clone() };
        let entry = Entry {
            number,
            request,
            submitted: now,
            admission: None,
            paused: None,
            unmetered_since: now,
            pool: None,
            verdict: None,
        };
        lock(&cluster.state).submit(entry)?;
        let mut job =
            Self { pacer, resources, process, recorder: Some(recorder), rows: 0.into(), error: None };
        match job.wait_for_place() {
            Ok(()) => Ok(job),
            Err(error) => {
                job.finish(Some(&error));
                Err(error)
            }
        }
    }

    fn wait_for_place(&mut self) -> Result<()> {
        let Cluster { state, changed } = &*self.pacer.cluster;
        let mut state = lock(state);
        loop {
            let position =
                state.position(self.pacer.number).ok_or_else(|| Error::internal("a job is lost"))?;
            let Entry { verdict, request, .. } = &state.jobs[position];
            verdict.clone().map_or_else(|| request.cancellation.check(), Err)?;
            if let Some(replica) = state.place_for(position) {
                (self.resources.pool, self.resources.memory) = state.admit(position, replica)?;
                if state.load().queued > 0 {
                    changed.notify_all();
                }
                return Ok(());
            }
            self.pacer.interrupt.iter().try_for_each(|interrupt| interrupt())?;
            state = changed.wait_timeout(state, WATCH_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// The threads and the memory that it runs on. Their cancellation paces it.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The cache that its user has in its cluster, until that is suspended.
    pub fn cache<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut state = lock(&self.pacer.cluster.state);
        let job = state.position(self.pacer.number).map(|position| &state.jobs[position]);
        let user = job.map(|job| job.request.submitter.user_id.clone());
        user.and_then(|user| state.cache(&user, || Arc::new(T::default())).downcast().ok())
            .unwrap_or_default()
    }

    fn change(&self, change: impl FnOnce(&mut Entry) -> Result<()>) -> Result<()> {
        let mut state = lock(&self.pacer.cluster.state);
        let Some(position) = state.position(self.pacer.number) else { return Ok(()) };
        state.charge(position);
        change(&mut state.jobs[position])
    }

    /// Notes that it waits for its client.
    pub fn pause(&self) {
        let _ = self.change(|entry| {
            entry.paused = Some(Instant::now());
            Ok(())
        });
    }

    /// Notes that its client wants more rows. It fails if the job was cancelled meanwhile.
    pub fn proceed(&self) -> Result<()> {
        self.change(|entry| {
            entry.paused = None;
            entry.unmetered_since = Instant::now();
            entry.verdict.clone().map_or(Ok(()), Err)
        })
    }

    /// Counts rows that it has given or changed.
    pub fn add_rows(&self, rows: u64) {
        self.rows.fetch_add(rows, Ordering::Relaxed);
    }

    /// Ends it, with `error` if it has failed.
    pub fn finish(mut self, error: Option<&Error>) {
        self.error = error.cloned();
    }

    /// Ends it and leaves no record, as for a pipe that has found nothing to load.
    pub fn discard(mut self) {
        self.recorder = None;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.pacer.has_ended.store(true, Ordering::Relaxed);
        let mut state = lock(&self.pacer.cluster.state);
        let Some(position) = state.position(self.pacer.number) else { return };
        let entry = state.remove(position);
        let record = entry.record(&self.process, &state.definition);
        if state.load().queued > 0 {
            self.pacer.cluster.changed.notify_all();
        }
        drop(state);
        // A job that was cancelled too late to notice has done its work.
        let error = self.error.take().or(entry.verdict.filter(|_| entry.paused.is_some()));
        let status = match &error {
            None => Status::Succeeded,
            Some(error) if error.kind() == ErrorKind::Cancelled => Status::Cancelled,
            Some(_) => Status::Failed,
        };
        let (rows, error) = (*self.rows.get_mut(), error.map(|error| error.to_string()));
        if let Some(recorder) = &self.recorder {
            recorder(JobRecord { status, rows, error, ..record });
        }
    }
}
