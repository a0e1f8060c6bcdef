//! All clusters of one lake in this process.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use lakebed_format::{Resources, Result, lock};

use crate::cluster::{Cluster, Load, cancelled};
use crate::entry::{Entry, Request};
use crate::job::{Job, Recorder};
use crate::record::{JobRecord, Status, Usage};
use crate::settings::{Command, Definition};

/// So many of the jobs that have ended are still listed.
const MAX_RECENT_JOBS: usize = 100;
/// Past this, the records of jobs that nobody has taken are left out.
const MAX_UNTAKEN_JOBS: usize = 200_000;

#[derive(Default)]
struct Ended {
    recent: VecDeque<JobRecord>,
    untaken: Vec<JobRecord>,
    counts: BTreeMap<(Arc<str>, Status), u64>,
}

/// The clusters of a lake, as far as this process runs them.
pub struct Compute {
    whole: Resources,
    /// It starts the id of each job.
    process: Arc<str>,
    last_job: AtomicU64,
    clusters: Mutex<HashMap<Arc<str>, Arc<Cluster>>>,
    ended: Arc<Mutex<Ended>>,
    recorder: Recorder,
}

impl Compute {
    /// Clusters that share out `whole`. No other process of the lake may have the name `process`.
    pub fn new(whole: Resources, process: String) -> Self {
        let ended = Arc::<Mutex<Ended>>::default();
        let shared = ended.clone();
        let record = move |job: JobRecord| {
            let mut ended = lock(&shared);
            *ended.counts.entry((job.cluster_name.clone(), job.status)).or_default() += 1;
            ended.recent.truncate(MAX_RECENT_JOBS - 1);
            ended.recent.push_front(job.clone());
            if ended.untaken.len() < MAX_UNTAKEN_JOBS {
                ended.untaken.push(job);
            }
        };
        let (last_job, clusters) = Default::default();
        Self { whole, process: process.into(), last_job, clusters, ended, recorder: Arc::new(record) }
    }

    fn cluster(&self, definition: &Definition) -> Arc<Cluster> {
        let new = || Arc::new(Cluster::new(definition, &self.whole));
        let cluster = lock(&self.clusters).entry(definition.id.clone()).or_insert_with(new).clone();
        lock(&cluster.state).follow(definition);
        cluster
    }

    fn all(&self) -> Vec<Arc<Cluster>> {
        lock(&self.clusters).values().cloned().collect()
    }

    /// Starts a job in the cluster of `definition`, after waiting for a place.
    pub fn start(&self, definition: &Definition, request: Request) -> Result<Job> {
        let number = self.last_job.fetch_add(1, Ordering::Relaxed) + 1;
        let id = (self.process.clone(), number);
        Job::start(self.cluster(definition), id, request, &self.whole, self.recorder.clone())
    }

    /// Takes on the `definitions` that the lake has now, and does what time has made due. Call it about once a second.
    /// A cluster that this process has not run yet starts if it was resumed after `since_micros`.
    pub fn tick(&self, definitions: &[Definition], since_micros: i64) {
        for definition in definitions {
            let is_resumed = matches!(definition.settings.command, Some((Command::Resume, micros)) if micros > since_micros);
            let is_known = lock(&self.clusters).contains_key(&definition.id);
            let cluster = (is_known || is_resumed).then(|| self.cluster(definition));
            cluster.iter().filter(|_| !is_known).for_each(|cluster| lock(&cluster.state).resume());
        }
        lock(&self.clusters).retain(|id, cluster| {
            let mut state = lock(&cluster.state);
            let is_dropped = definitions.iter().all(|definition| definition.id != *id);
            if is_dropped {
                state.stop();
            }
            state.tick();
            !is_dropped || state.load().replicas > 0 || !state.usage.is_empty()
        });
    }

    /// What the cluster with this id is doing.
    pub fn load(&self, id: &str) -> Load {
        lock(&self.clusters).get(id).map(|cluster| lock(&cluster.state).load()).unwrap_or_default()
    }

    /// The name of each cluster that this process has run, and what it is doing.
    pub fn loads(&self) -> Vec<(Arc<str>, Load)> {
        let of_cluster = |cluster: Arc<Cluster>| {
            let state = lock(&cluster.state);
            (state.definition.name.clone(), state.load())
        };
        self.all().into_iter().map(of_cluster).collect()
    }

    /// Whether any job is at work, and not only waiting for its client.
    pub fn is_computing(&self) -> bool {
        self.all().iter().any(|cluster| lock(&cluster.state).jobs.iter().any(Entry::is_computing))
    }

    /// The jobs that have not ended, the newest first.
    pub fn live_jobs(&self) -> Vec<JobRecord> {
        let mut jobs = Vec::new();
        for cluster in self.all() {
            let state = lock(&cluster.state);
            jobs.extend(state.jobs.iter().map(|job| job.record(&self.process, &state.definition)));
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.start_micros));
        jobs
    }

    /// Those jobs, and then the last ones that have ended.
    pub fn jobs(&self) -> Vec<JobRecord> {
        let mut jobs = self.live_jobs();
        let recent = lock(&self.ended).recent.clone();
        jobs.retain(|live| recent.iter().all(|ended| ended.id != live.id));
        jobs.extend(recent);
        jobs
    }

    /// Cancels the jobs that `is_wanted` picks, and returns their number. `why` becomes a part of their error.
    pub fn cancel(&self, is_wanted: impl Fn(&JobRecord) -> bool, why: &str) -> u64 {
        let mut count = 0;
        for cluster in self.all() {
            let state = &mut *lock(&cluster.state);
            for job in
                state.jobs.iter_mut().filter(|job| is_wanted(&job.record(&self.process, &state.definition)))
            {
                job.verdict.get_or_insert_with(|| cancelled(why));
                count += 1;
            }
            cluster.changed.notify_all();
        }
        count
    }

    /// How many jobs have ended in each way, by the name of their cluster.
    pub fn counts(&self) -> BTreeMap<(Arc<str>, Status), u64> {
        lock(&self.ended).counts.clone()
    }

    /// The records of the jobs that have ended since the last call.
    pub fn take_ended(&self) -> Vec<JobRecord> {
        std::mem::take(&mut lock(&self.ended).untaken)
    }

    /// What has been used since the last call.
    pub fn take_usage(&self) -> Vec<Usage> {
        self.all().iter().flat_map(|cluster| lock(&cluster.state).take_usage()).collect()
    }
}
