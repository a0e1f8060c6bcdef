//! What the operators of one execution share, and what they report.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use lakebed_format::Resources;
use lakebed_format::spill::SpillFile;

use crate::cutoff::ColumnCutoff;
use crate::expr::key_filter::KeyFilters;
use crate::scatter::Scatter;

/// The resources of one execution.
#[derive(Clone, Debug)]
pub struct Context {
    /// The threads and the memory.
    pub resources: Resources,
    /// Whether the execution reads rows that its user may not see, so that no error may quote a value.
    pub withholds_values: Arc<AtomicBool>,
    pub(crate) progress: Progress,
    pub(crate) spill: SpillFile,
    /// Those of the operator that holds this context.
    pub(crate) metrics: Arc<Metrics>,
    /// What the operator that holds this context may drop from its output.
    pub(crate) key_filters: KeyFilters,
    /// The same, from a sort above it.
    pub(crate) cutoff: Option<ColumnCutoff>,
    /// Whether the operator that holds this context may give its rows in any order.
    pub(crate) is_order_free: bool,
    /// Whether a LIMIT above the operator that holds this context may leave most of its rows untaken.
    pub(crate) may_stop_early: bool,
    /// The one bucket that scans read, if not all.
    pub(crate) bucket: Option<u32>,
    /// Whether the other workers have work of their own, so that this stays on one.
    pub(crate) is_serial: bool,
}

impl Context {
    /// An execution on `resources`.
    pub fn new(resources: Resources) -> Self {
        Self {
            resources,
            withholds_values: Arc::default(),
            progress: Progress::default(),
            spill: SpillFile::default(),
            metrics: Arc::default(),
            key_filters: Vec::new(),
            cutoff: None,
            is_order_free: false,
            may_stop_early: false,
            bucket: None,
            is_serial: false,
        }
    }

    /// Whether the operator that holds this context may give its rows in any order.
    pub fn is_order_free(&self) -> bool {
        self.is_order_free
    }

    /// Reports to `progress`.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// The number of workers.
    pub fn threads(&self) -> usize {
        self.resources.threads()
    }

    /// An empty share of the memory budget for `holder`.
    pub fn reserve(&self, holder: &'static str) -> lakebed_format::memory::Reservation {
        self.resources.memory.reserve(holder)
    }

    /// For work that runs within a worker, and stays on it.
    pub fn serial(&self) -> Self {
        Self { is_serial: true, ..self.clone() }
    }

    /// Shares the building of a structure of so many `rows` out among the workers that this may use.
    pub(crate) fn scatter(&self, rows: usize) -> Scatter<'_> {
        Scatter::new(rows, &self.resources, if self.is_serial { 1 } else { self.threads() })
    }

    /// For a subplan whose result does not depend on the bucket.
    pub(crate) fn whole(&self) -> Self {
        Self { bucket: None, ..self.clone() }
    }

    /// What one worker of one operator may hold before it spills: a plan has several operators
    /// that hold rows at once, and turning rows into a run needs room too. It shrinks as other statements take memory.
    pub(crate) fn worker_share_bytes(&self) -> usize {
        let memory = &self.resources.memory;
        memory.available_bytes().max(memory.limit_bytes() / 8) / 4 / self.resources.threads()
    }
}

/// How far the scans have come. Clones share it, and any thread may look.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

impl Progress {
    /// The rows that were read or ruled out, and the rows of all scans that have started.
    pub fn rows(&self) -> (u64, u64) {
        (self.0[0].load(Ordering::Relaxed), self.0[1].load(Ordering::Relaxed))
    }

    #[doc(hidden)]
    pub fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }

    pub(crate) fn add(&self, done: u64, expected: u64) {
        self.0[0].fetch_add(done, Ordering::Relaxed);
        self.0[1].fetch_add(expected, Ordering::Relaxed);
    }
}

/// What one operator has done.
#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub rows: AtomicU64,
    /// Summed over threads, without the time of its inputs.
    pub nanos: AtomicU64,
    pub spilled_bytes: AtomicU64,
}

impl Metrics {
    /// Charges the time of `work`, less what is charged to others meanwhile.
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        thread_local!(static CHARGED_NANOS: Cell<u64> = const { Cell::new(0) });
        let (charged, start) = (CHARGED_NANOS.get(), Instant::now());
        let result = work();
        let elapsed = start.elapsed().as_nanos() as u64;
        self.nanos.fetch_add(
            elapsed.saturating_sub(CHARGED_NANOS.replace(charged + elapsed) - charged),
            Ordering::Relaxed,
        );
        result
    }
}
