//! One cluster in this process: its queue, its replicas, its suspension and its meter.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use lakebed_format::memory::{MIN_LIMIT_BYTES, MemoryBudget};
use lakebed_format::{Error, ErrorKind, Resources, Result};
use rayon::ThreadPool;

use crate::entry::Entry;
use crate::record::{Submitter, Usage};
use crate::settings::{ClusterType, Command, Definition};

/// A replica is given back once the others could have run all jobs for so long.
const SURPLUS_KEPT_FOR: Duration = Duration::from_secs(5);
/// The caches of so many users are kept. Each may take a sixteenth of the memory.
const MAX_CACHES: usize = 8;

type Cache = Arc<dyn Any + Send + Sync>;

/// What a cluster is doing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// It has none while it is suspended.
    pub replicas: usize,
    /// The jobs that have had a place.
    pub running: usize,
    /// The jobs that wait for one.
    pub queued: usize,
}

pub(crate) struct Cluster {
    pub state: Mutex<State>,
    /// Wakes the jobs that wait for a place.
    pub changed: Condvar,
}

pub(crate) struct State {
    pub definition: Definition,
    /// Those of the process, of which the cluster gets a part.
    whole: Resources,
    /// In the order in which they came.
    pub jobs: Vec<Entry>,
    /// The memory of each replica.
    replicas: Vec<MemoryBudget>,
    /// Each running job has threads of its own, so that a long one never stands before a short one in a pool's queue.
    pools: Vec<Arc<ThreadPool>>,
    /// Each user's cache, the one that was used last at the end.
    caches: Vec<(Arc<str>, Cache)>,
    /// Whether it has been suspended, or will be once its jobs have ended.
    is_stopped: bool,
    idle_since: Instant,
    surplus_since: Instant,
    metered_until: Instant,
    /// How long each submitter's jobs have computed since then.
    busy: BTreeMap<Submitter, Duration>,
    pub usage: BTreeMap<Option<Submitter>, f64>,
}

pub(crate) fn cancelled(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Cancelled, format!("cancelled: {why}"))
}

impl Cluster {
    pub fn new(definition: &Definition, whole: &Resources) -> Self {
        let now = Instant::now();
        let state = State {
            is_stopped: definition.settings.command.is_some_and(|(command, _)| command != Command::Resume),
            definition: definition.clone(),
            whole: whole.clone(),
            jobs: Vec::new(),
            replicas: Vec::new(),
            pools: Vec::new(),
            caches: Vec::new(),
            idle_since: now,
            surplus_since: now,
            metered_until: now,
            busy: BTreeMap::new(),
            usage: BTreeMap::new(),
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }
}

impl State {
    /// The threads of one replica.
    pub fn threads(&self) -> usize {
        let all = self.whole.threads();
        self.definition.settings.size.map_or(all, |size| (size as usize).clamp(1, all))
    }

    pub fn load(&self) -> Load {
        let running = self.jobs.iter().filter(|job| job.admission.is_some()).count();
        Load { replicas: self.replicas.len(), running, queued: self.jobs.len() - running }
    }

    pub fn position(&self, number: u64) -> Option<usize> {
        self.jobs.iter().position(|job| job.number == number)
    }

    pub fn cancel_all(&mut self, why: &str) {
        self.jobs.iter_mut().for_each(|job| _ = job.verdict.get_or_insert_with(|| cancelled(why)));
    }

    /// Takes on a newer definition, and follows its command if that is new.
    pub fn follow(&mut self, definition: &Definition) {
        let time = |definition: &Definition| definition.settings.command.map(|(_, micros)| micros);
        // A statement that began before the last command may bring the definition from before it.
        if self.definition == *definition || time(definition) < time(&self.definition) {
            return;
        }
        self.meter();
        let old = std::mem::replace(&mut self.definition, definition.clone());
        if old.settings.size != definition.settings.size {
            let count = std::mem::take(&mut self.replicas).len();
            self.grow_to(count);
            self.pools.clear();
            self.caches.clear();
            self.jobs.iter_mut().for_each(|job| job.pool = None);
        }
        match definition.settings.command.filter(|_| time(definition) > time(&old)) {
            Some((Command::Resume, _)) => self.resume(),
            Some((command, _)) => {
                self.stop();
                if command == Command::SuspendByForce {
                    self.cancel_all(&format!("vcluster {} was suspended", definition.name));
                }
            }
            None => {}
        }
        self.tick();
    }

    fn grow_to(&mut self, count: usize) {
        let share = self.whole.memory.limit_bytes() / self.whole.threads() * self.threads();
        while self.replicas.len() < count {
            self.replicas.push(self.whole.memory.within(share.max(MIN_LIMIT_BYTES as usize)));
            self.surplus_since = Instant::now();
        }
    }

    /// Lets it suspend once its jobs have ended.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub fn resume(&mut self) {
        if self.replicas.is_empty() {
            self.metered_until = Instant::now();
        }
        self.is_stopped = false;
        self.idle_since = Instant::now();
        self.grow_to(self.definition.settings.min_replicas.max(1) as usize);
    }

    /// Adds a job to the queue, and starts the cluster if it may.
    pub fn submit(&mut self, entry: Entry) -> Result<()> {
        if self.is_stopped && !self.definition.settings.auto_resume {
            let name = &self.definition.name;
            return Err(Error::invalid(format!(
                "vcluster {name} is suspended; ALTER VCLUSTER {name} RESUME starts it"
            )));
        }
        self.resume();
        self.jobs.push(entry);
        Ok(())
    }

    /// The replica on which the job at `position` may start now. Of those that wait, the next is the oldest job of the
    /// user who has the fewest places.
    pub fn place_for(&mut self, position: usize) -> Option<usize> {
        let (now, settings) = (Instant::now(), &self.definition.settings);
        let holders = || self.jobs.iter().filter(|job| job.holds_place(now));
        let limit = settings.max_concurrency as usize;
        if self.jobs.len() <= limit && self.replicas.len() == 1 {
            return Some(0);
        }
        let places_of = |job: &Entry| holders().filter(|other| other.user() == job.user()).count();
        let waiting = self.jobs.iter().filter(|job| job.admission.is_none() && job.verdict.is_none());
        let next = waiting.min_by_key(|job| (places_of(job), job.number))?;
        if next.number != self.jobs[position].number {
            return None;
        }
        let loads = (0..self.replicas.len())
            .map(|replica| (holders().filter(|job| job.replica() == Some(replica)).count(), replica));
        let (least, replica) = loads.min()?;
        let count = self.replicas.len();
        match settings.cluster_type {
            _ if least < limit => Some(replica),
            ClusterType::General => {
                let users = BTreeSet::from_iter(holders().map(Entry::user));
                (!users.contains(next.user()) && users.len() < limit).then_some(replica)
            }
            ClusterType::Analytics if count < settings.max_replicas as usize => {
                self.meter();
                self.grow_to(count + 1);
                Some(count)
            }
            ClusterType::Analytics | ClusterType::Sync => None,
        }
    }

    /// Gives the job at `position` a place on `replica`, and returns its threads and its memory.
    pub fn admit(&mut self, position: usize, replica: usize) -> Result<(Arc<ThreadPool>, MemoryBudget)> {
        let jobs_of = |pool: &usize| self.jobs.iter().filter(|job| job.pool == Some(*pool)).count();
        let max_pools = 2 * self.definition.settings.max_concurrency as usize * self.replicas.len();
        let free = (0..self.pools.len()).find(|pool| jobs_of(pool) == 0);
        // Results that wait for their clients keep their threads, and past a bound they share them.
        let shared = || (0..self.pools.len()).min_by_key(jobs_of).filter(|_| self.pools.len() >= max_pools);
        let pool = match free.or_else(shared) {
            Some(pool) => pool,
            None => {
                self.pools.push(Resources::new_pool(self.threads())?);
                self.pools.len() - 1
            }
        };
        let (job, now) = (&mut self.jobs[position], Instant::now());
        job.admission = Some((now, replica));
        job.unmetered_since = now;
        job.pool = Some(pool);
        Ok((self.pools[pool].clone(), self.replicas[replica].clone()))
    }

    /// The part of its replica that is due to the job at `position`. The users who are computing on a replica have
    /// equal parts of it, and so have the jobs of one user.
    pub fn part_of(&self, position: usize) -> f64 {
        let own = &self.jobs[position];
        let rivals = || self.jobs.iter().filter(|job| job.is_computing() && job.replica() == own.replica());
        let users = BTreeSet::from_iter(rivals().map(Entry::user).chain([own.user()])).len();
        let jobs = rivals().filter(|job| job.user() == own.user()).count().max(1);
        1.0 / (users * jobs) as f64
    }

    /// The cache of `user`, which `new` makes if there is none.
    pub fn cache(&mut self, user: &Arc<str>, new: impl FnOnce() -> Cache) -> Cache {
        let known =
            self.caches.iter().position(|(own, _)| own == user).map(|place| self.caches.remove(place).1);
        let cache = known.unwrap_or_else(new);
        if self.caches.len() == MAX_CACHES {
            self.caches.remove(0);
        }
        self.caches.push((user.clone(), cache.clone()));
        cache
    }

    /// Notes the time for which the job at `position` has computed.
    pub fn charge(&mut self, position: usize) {
        let (job, now) = (&mut self.jobs[position], Instant::now());
        if job.is_computing() {
            let time = now - std::mem::replace(&mut job.unmetered_since, now);
            *self.busy.entry(job.request.submitter.clone()).or_default() += time;
        }
    }

    pub fn remove(&mut self, position: usize) -> Entry {
        self.charge(position);
        self.idle_since = Instant::now();
        let entry = self.jobs.remove(position);
        if self.is_stopped {
            self.tick();
        }
        entry
    }

    /// Divides the time since the last call among the submitters whose jobs have computed in it. The rest is idle.
    pub fn meter(&mut self) {
        (0..self.jobs.len()).for_each(|position| self.charge(position));
        let now = Instant::now();
        let seconds = (now - std::mem::replace(&mut self.metered_until, now)).as_secs_f64();
        let threads = self.threads() as f64;
        let (paid, busy) = (seconds * self.replicas.len() as f64, std::mem::take(&mut self.busy));
        let used: f64 = busy.values().map(Duration::as_secs_f64).sum();
        let scale = if used > paid { paid / used } else { 1.0 };
        let parts = busy.into_iter().map(|(submitter, time)| (Some(submitter), time.as_secs_f64() * scale));
        for (submitter, seconds) in parts.chain([(None, paid - used)]).filter(|(_, seconds)| *seconds > 0.0) {
            *self.usage.entry(submitter).or_default() += seconds * threads;
        }
    }

    pub fn take_usage(&mut self) -> impl Iterator<Item = Usage> + use<> {
        self.meter();
        let name = self.definition.name.clone();
        std::mem::take(&mut self.usage).into_iter().map(move |(submitter, cru_seconds)| Usage {
            cluster_name: name.clone(),
            submitter,
            cru_seconds,
        })
    }

    /// Meters the cluster, gives back a replica that it does not need, and suspends it if that is due.
    pub fn tick(&mut self) {
        self.meter();
        let (now, settings) = (Instant::now(), &self.definition.settings);
        let needed = self.jobs.len().div_ceil(settings.max_concurrency.max(1) as usize);
        let needed = needed.min(settings.max_replicas as usize).max(settings.min_replicas.max(1) as usize);
        let last = self.replicas.len().checked_sub(1);
        if self.replicas.len() <= needed {
            self.surplus_since = now;
        } else if now - self.surplus_since >= SURPLUS_KEPT_FOR
            && self.jobs.iter().all(|job| job.replica() != last)
        {
            self.replicas.pop();
        }
        let idle_seconds = (now - self.idle_since).as_secs();
        let is_idle = settings.auto_suspend_seconds.is_some_and(|limit| idle_seconds >= limit.into());
        if self.jobs.is_empty() && !self.replicas.is_empty() && (self.is_stopped || is_idle) {
            self.is_stopped = true;
            self.replicas.clear();
            self.pools.clear();
            self.caches.clear();
        }
    }
}
