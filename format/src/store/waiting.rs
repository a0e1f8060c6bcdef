//! Threads that do little but wait for a network, so that the threads that compute need not.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::{Cancellation, Resources, lock};

/// One piece of work keeps so many threads waiting at most.
pub(super) const MAX_WAITING_THREADS: usize = 64;

/// Jobs may decode what they have read, and that can nest deeply. Untouched stack costs nothing.
pub(super) fn new_thread() -> std::thread::Builder {
    std::thread::Builder::new()
        .name("lakebed-waiting".to_owned())
        .stack_size(crate::resources::WORKER_STACK_BYTES)
}

/// Calls `job` with each number below `count` on up to `threads` threads, of which this is one.
pub(super) fn run_on_threads(threads: usize, count: usize, job: &(dyn Fn(usize) + Sync)) {
    let (next, cancellation) = (AtomicUsize::new(0), Cancellation::of_thread());
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|place| *place < count)
            .for_each(job);
    };
    std::thread::scope(|scope| {
        for _ in 1..count.min(threads) {
            // The threads that did start do the work of one that did not.
            let _ = new_thread().spawn_scoped(scope, || cancellation.during(work));
        }
        work();
    });
}

/// The results of `work` on each of `items`, in their order, from up to `threads` threads.
pub fn map_on_threads<I: Sync, T: Send>(
    threads: usize,
    items: &[I],
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    run_on_threads(threads, items.len(), &|place| *lock(&results[place]) = Some(work(&items[place])));
    results.iter().filter_map(|result| lock(result).take()).collect()
}

/// The results of `read` on each of `items`, in their order. Local files are read by the workers of `resources`, and
/// remote ones by many threads that do little but wait.
pub fn read_each<I: Sync, T: Send>(
    resources: &Resources,
    is_remote: bool,
    items: &[I],
    read: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    match items {
        [] | [_] => items.iter().map(read).collect(),
        _ if is_remote => map_on_threads(MAX_WAITING_THREADS, items, read),
        _ => resources.pool.install(|| items.par_iter().map(&read).collect()),
    }
}
