//! What a piece of work may use: threads, memory, and time until it is cancelled.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::memory::MemoryBudget;
use crate::{Error, ErrorKind, Result};

/// Expressions are evaluated recursively. Untouched stack costs nothing.
pub(crate) const WORKER_STACK_BYTES: usize = 32 << 20;

/// The threads and the memory that work runs on.
#[derive(Clone, Debug)]
pub struct Resources {
    /// Runs everything that is parallel.
    pub pool: Arc<ThreadPool>,
    /// Bounds what operators and writers hold on to.
    pub memory: MemoryBudget,
    /// Checked between batches.
    pub cancellation: Cancellation,
}

impl Resources {
    /// Starts a pool of `threads` workers; 0 means one for each core.
    pub fn new_pool(threads: usize) -> Result<Arc<ThreadPool>> {
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(WORKER_STACK_BYTES)
            .thread_name(|index| format!("lakebed-{index}"))
            .build()
            .map(Arc::new)
            .map_err(|cause| Error::invalid(format!("cannot start {threads} threads: {cause}")))
    }

    /// A pool of `threads` workers (0: one for each core) and a budget of `memory_bytes`.
    pub fn new(threads: usize, memory_bytes: usize) -> Result<Self> {
        Ok(Self {
            pool: Self::new_pool(threads)?,
            memory: MemoryBudget::new(memory_bytes),
            cancellation: Cancellation::default(),
        })
    }

    /// The number of workers.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }
}

/// A flag by which one thread stops the work of others. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancellation {
    is_cancelled: Arc<AtomicBool>,
    /// That of the work which this is a part of.
    parent: Option<Arc<Cancellation>>,
    supervisor: Option<Arc<dyn Supervisor>>,
}

/// Watches over a piece of work, from the work's own threads.
#[doc(hidden)]
pub trait Supervisor: std::fmt::Debug + Send + Sync {
    /// It is called between batches, and may pause the calling thread. An error ends the work.
    fn supervise(&self) -> Result<()>;
}

thread_local! {
    static OF_THREAD: RefCell<Option<Cancellation>> = const { RefCell::new(None) };
}

impl Cancellation {
    /// Makes the work fail with [`ErrorKind::Cancelled`] at its next batch.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    #[doc(hidden)]
    pub fn reset(&self) {
        self.is_cancelled.store(false, Ordering::Relaxed);
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        self.supervisor.as_deref().map_or(Ok(()), Supervisor::supervise)?;
        self.parent.as_deref().map_or(Ok(()), Self::check)
    }

    /// Runs `work`, in which a long wait of this thread for a store ends once this is cancelled.
    #[doc(hidden)]
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Cancellation>);
        impl Drop for Restore {
            fn drop(&mut self) {
                OF_THREAD.set(self.0.take());
            }
        }
        let _restore = Restore(OF_THREAD.replace(Some(self.clone())));
        work()
    }

    /// The one [during](Self::during) which this thread works, or else one that is never cancelled.
    #[doc(hidden)]
    pub fn of_thread() -> Self {
        OF_THREAD.with_borrow(Clone::clone).unwrap_or_default()
    }

    /// One that is cancelled with this one, and can also be cancelled alone.
    #[doc(hidden)]
    pub fn child(&self) -> Self {
        Self { parent: Some(Arc::new(self.clone())), ..Self::default() }
    }

    /// A [child](Self::child) whose checks also ask `supervisor`.
    #[doc(hidden)]
    pub fn supervised_by(&self, supervisor: Arc<dyn Supervisor>) -> Self {
        Self { supervisor: Some(supervisor), ..self.child() }
    }
}

/// Locks a mutex whose contents stay valid whatever happened to its last holder.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic into an error of `kind`. Libraries that we call panic on some malformed input,
/// and we live in someone else's process.
pub fn contain_panic<T>(kind: ErrorKind, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::new(kind, format!("cannot go on: {}", text.unwrap_or("unknown cause"))))
    })
}
