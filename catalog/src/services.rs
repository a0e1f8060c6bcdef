//! What the sessions of one process share to run jobs: the virtual clusters, and a thread that keeps their time and
//! writes their records in batches.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use lakebed_compute::{Compute, Definition};
use lakebed_format::{Result, lock};
use lakebed_syntax::EntityKind;
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_table::{Lake, Snapshot, Version};

use crate::access::{Attributes, Details, Entity};
use crate::audit::{self, Event};
use crate::nested::{NestedLake, uncancelled};
use crate::records::{self, JOBS, USAGE};
use crate::state::Cache;

const TICK: Duration = Duration::from_secs(1);
/// Jobs and usage are written after so many ticks. A process that is killed loses those since.
const TICKS_PER_JOBS: u64 = 5;
const TICKS_PER_USAGE: u64 = 60;
/// The stored bytes are measured at most this often, and at least once a day.
const STORAGE_INTERVAL_MICROS: i64 = 3_600_000_000;
/// Past this, the events of one tick are left out, so that a flood of logins cannot fill the memory.
const MAX_WAITING_EVENTS: usize = 10_000;

/// The virtual clusters of a lake in this process. Dropping it writes the last records.
pub struct Services {
    shared: Arc<Shared>,
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    lake: Lake,
    compute: Compute,
    start_micros: i64,
    reaches_the_lake: AtomicBool,
    nested: NestedLake,
    state: Cache,
    events: Mutex<Vec<(i64, Event)>>,
    /// When storage was last measured, and at which version. It is held while records are written, so that a reader
    /// who flushes waits for them.
    measured: Mutex<Option<(i64, Version)>>,
}

/// The definition of `entity`, if it is a virtual cluster.
pub(crate) fn definition_of(entity: &Entity) -> Option<Definition> {
    let Details::Vcluster { settings, .. } = &entity.details else { return None };
    Some(Definition {
        id: entity.id.0.clone(),
        name: entity.name.as_str().into(),
        settings: settings.clone(),
    })
}

/// Which records to write besides the events of the audit. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Records {
    Events,
    Jobs,
    Usage,
    /// With storage, however lately that was measured.
    All,
}

impl Shared {
    fn known(&self) -> Snapshot {
        Snapshot::new(self.lake.clone(), self.lake.log().last_known())
    }

    fn tick(&self, snapshot: &Snapshot) -> Result<()> {
        let entities = self.state.all::<Entity>(snapshot, snapshot.version())?;
        let definitions = Vec::from_iter(entities.of_kind(EntityKind::Vcluster).filter_map(definition_of));
        self.compute.tick(&definitions, self.start_micros);
        Ok(())
    }

    fn try_to_write(&self, wanted: Records) -> Result<()> {
        let mut measured = lock(&self.measured);
        let events = std::mem::take(&mut *lock(&self.events));
        if !events.is_empty() {
            audit::append(&self.lake, &self.nested, &self.state, &events)?;
        }
        if wanted == Records::Events {
            return Ok(());
        }
        let (snapshot, now_micros) = (self.known(), self.lake.now_micros());
        let entities = self.state.all::<Entity>(&snapshot, snapshot.version())?;
        self.nested.append(
            &self.lake,
            &JOBS,
            &records::job_rows(&self.compute.take_ended(), &entities, &"UTC".into())?,
        )?;
        if wanted == Records::Jobs {
            return Ok(());
        }
        let mut usage = Vec::from_iter(
            self.compute.take_usage().into_iter().map(|used| records::of_compute(used, &entities)),
        );
        let is_due = |(micros, version): (i64, Version)| {
            now_micros - micros >= STORAGE_INTERVAL_MICROS
                || (wanted == Records::All && version != snapshot.version())
        };
        if measured.is_none_or(is_due) {
            *measured = Some((now_micros, snapshot.version()));
            let attributes = self.state.all::<Attributes>(&snapshot, snapshot.version())?;
            usage.extend(records::of_storage(&snapshot, &entities, &attributes)?);
        }
        self.nested.append(&self.lake, &USAGE, &records::usage_rows(&usage, now_micros)?)
    }

    fn write(&self, wanted: Records) {
        if let Err(error) = self.try_to_write(wanted) {
            tracing::warn!(%error, "some records of logins, jobs or usage were not written");
        }
    }
}

impl Services {
    /// Starts the clusters of `lake`, which share out its threads and its memory.
    pub fn start(lake: &Lake) -> Arc<Self> {
        let lake = uncancelled(&lake.on_trunk());
        let process = lake.store().environment().new_id().to_string();
        let shared = Arc::new(Shared {
            compute: Compute::new(lake.resources().clone(), process[process.len() - 12..].to_owned()),
            start_micros: lake.now_micros(),
            reaches_the_lake: true.into(),
            lake,
            nested: NestedLake::default(),
            state: Cache::default(),
            events: Mutex::default(),
            measured: Mutex::default(),
        });
        let ((stop, stopped), own) = (channel(), shared.clone());
        let keep_time = move || {
            for tick in (1..).take_while(|_| stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)) {
                // Whoever runs a statement meets the same error.
                let newest = own.lake.snapshot();
                own.reaches_the_lake.store(newest.is_ok(), Ordering::Relaxed);
                let _ = own.tick(&newest.unwrap_or_else(|_| own.known()));
                own.write(match tick {
                    _ if tick % TICKS_PER_USAGE == 0 => Records::Usage,
                    _ if tick % TICKS_PER_JOBS == 0 => Records::Jobs,
                    _ => Records::Events,
                });
            }
        };
        let thread = std::thread::Builder::new().name("lakebed-clusters".to_owned()).spawn(keep_time);
        let thread =
            thread.inspect_err(|error| tracing::warn!(%error, "idle clusters will not be suspended"));
        Arc::new(Self { shared, ticker: thread.ok().map(|thread| (stop, thread)) })
    }

    /// The clusters.
    pub fn compute(&self) -> &Compute {
        &self.shared.compute
    }

    /// Whether the lake's log could be read when that was last tried, within a second or so.
    pub fn reaches_the_lake(&self) -> bool {
        self.shared.reaches_the_lake.load(Ordering::Relaxed)
    }

    /// Makes the clusters follow what this process has just committed.
    pub fn follow(&self) -> Result<()> {
        self.shared.tick(&self.shared.known())
    }

    /// Adds `event` to the audit within a second.
    pub fn audit_soon(&self, event: Event) {
        let mut events = lock(&self.shared.events);
        if events.len() < MAX_WAITING_EVENTS {
            events.push((self.shared.lake.now_micros(), event));
        }
    }

    /// Writes all records that are waiting.
    pub fn flush(&self) {
        self.shared.write(Records::All);
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.shared.write(Records::Usage);
    }
}
