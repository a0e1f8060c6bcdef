//! What an object store offers beyond a folder, and how independent requests to it overlap.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;

use super::Store;
use crate::{Result, lock};

/// An object as a listing has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name within the folder.
    pub name: String,
    /// When it was written, by the store's clock, in microseconds since 1970.
    pub modified_micros: i64,
    /// It differs between objects with different bytes.
    pub tag: String,
}

/// What another program needs to reach a bucket of the S3 protocol for a while.
#[derive(Clone)]
pub struct TemporaryCredentials {
    /// The id of the access key.
    pub key_id: String,
    /// Its secret.
    pub secret_key: String,
    /// The token of the session.
    pub session_token: String,
    /// When they end, in microseconds since 1970.
    pub expiry_micros: i64,
    /// The bucket's region.
    pub region: String,
    /// The URL of the store, unless it is Amazon's.
    pub endpoint: Option<String>,
}

/// A store in which each operation is a request, and takes a round trip.
pub trait Bucket: Sync {
    /// The first `limit` objects right under `folder` whose names sort after `name`, in that order.
    fn entries_after(&self, folder: &str, name: &str, limit: usize) -> Result<Vec<Entry>>;

    /// A whole object and its [tag](Entry::tag), or none if there is no such object.
    fn read_tagged(&self, path: &str) -> Result<Option<(Bytes, String)>>;

    /// Removes those of `paths` that exist, in any order.
    fn delete_all(&self, paths: &[String]) -> Result<()>;

    /// Calls `job` with each number below `count`, many at a time, and returns when all have ended.
    fn run_together(&self, count: usize, job: &(dyn Fn(usize) + Sync));

    /// Starts a job that nobody waits for. It may never run, or be cut off by the end of the process.
    fn run_in_background(&self, job: Box<dyn FnOnce() + Send>);

    /// Credentials for another program, which last for `lifetime` and allow only what the IAM `policy` does. Amazon S3
    /// gives them for a `role`, and other stores of its protocol need none. Any other store has none to give.
    fn temporary_credentials(
        &self,
        _role: Option<&str>,
        _policy: &str,
        _lifetime: Duration,
    ) -> Result<Option<TemporaryCredentials>> {
        Ok(None)
    }
}

/// The results of `work` on each of `items`, in their order. In a bucket many run at a time, so `work` should
/// mostly wait for the store. After a failure no more are started.
pub fn for_each<I: Sync, T: Send>(
    store: &dyn Store,
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let Some(bucket) = store.as_bucket().filter(|_| items.len() > 1) else {
        return items.iter().map(work).collect();
    };
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    let has_failed = AtomicBool::new(false);
    bucket.run_together(items.len(), &|place| {
        if !has_failed.load(Ordering::Relaxed) {
            let result = work(&items[place]);
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            *lock(&results[place]) = Some(result);
        }
    });
    results.iter().filter_map(|result| lock(result).take()).collect()
}

/// The results of two jobs, which in a bucket run at the same time.
pub fn both<A: Send, B: Send>(
    store: &dyn Store,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let Some(bucket) = store.as_bucket() else { return (first(), second()) };
    let (first, second) = (Job::new(first), Job::new(second));
    bucket.run_together(2, &|place| if place == 0 { first.run() } else { second.run() });
    (first.into_result(), second.into_result())
}

/// A closure that any thread may run, and then its result.
struct Job<F, T>(Mutex<(Option<F>, Option<T>)>);

impl<F: FnOnce() -> T, T> Job<F, T> {
    fn new(work: F) -> Self {
        Self(Mutex::new((Some(work), None)))
    }

    fn run(&self) {
        let mut state = lock(&self.0);
        state.1 = state.0.take().map(|work| work());
    }

    fn into_result(self) -> T {
        lock(&self.0).1.take().expect("a bucket runs every job")
    }
}

/// Removes those of `paths` that exist. A folder loses them in their order.
pub fn delete_all(store: &dyn Store, paths: &[String]) -> Result<()> {
    match store.as_bucket() {
        Some(bucket) => bucket.delete_all(paths),
        None => paths.iter().try_for_each(|path| store.delete(path)),
    }
}
