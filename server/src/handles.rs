//! Things that a client keeps on the server between requests, each under an id that only its user can use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lakebed_catalog::EntityId;
use lakebed_format::{Error, Result, lock};

pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// Bytes from the operating system.
pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::internal)
}

/// An id that nobody can guess.
pub(crate) fn random_id() -> Result<String> {
    random_bytes::<32>().map(hex::encode)
}

struct Entry<T> {
    owner: EntityId,
    value: Arc<T>,
    last_use: Instant,
}

impl<T> Entry<T> {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.value) > 1
    }
}

pub(crate) struct Handles<T>(Arc<Table<T>>);

struct Table<T> {
    /// What one of them is called.
    noun: &'static str,
    most_per_user: usize,
    entries: Mutex<HashMap<String, Entry<T>>>,
}

impl<T: Send + Sync + 'static> Handles<T> {
    /// Each goes once it has not been used for its `lifetime`. Call this in the runtime.
    pub fn new(
        noun: &'static str,
        most_per_user: usize,
        lifetime: impl Fn(&T) -> Duration + Send + 'static,
    ) -> Self {
        let table = Arc::new(Table { noun, most_per_user, entries: Mutex::default() });
        let swept = Arc::downgrade(&table);
        tokio::spawn(async move {
            while let Some(table) = swept.upgrade() {
                lock(&table.entries).retain(|_, entry: &mut Entry<T>| {
                    if entry.is_in_use() {
                        entry.last_use = Instant::now();
                    }
                    entry.last_use.elapsed() < lifetime(&entry.value)
                });
                drop(table);
                tokio::time::sleep(SWEEP_INTERVAL).await;
            }
        });
        Self(table)
    }

    /// Keeps `value`, and returns its id. A user who has too many loses the one that has been idle for longest.
    pub fn add(&self, owner: &EntityId, value: Arc<T>) -> Result<String> {
        let (id, mut entries) = (random_id()?, lock(&self.0.entries));
        let own = || entries.iter().filter(|(_, entry)| entry.owner == *owner);
        if own().count() >= self.0.most_per_user {
            let idlest =
                own().filter(|(_, entry)| !entry.is_in_use()).min_by_key(|(_, entry)| entry.last_use);
            let too_many = || {
                Error::invalid(format!("a user may have {} {}s at a time", self.0.most_per_user, self.0.noun))
            };
            let idlest = idlest.ok_or_else(too_many)?.0.clone();
            entries.remove(&idlest);
        }
        entries.insert(id.clone(), Entry { owner: owner.clone(), value, last_use: Instant::now() });
        Ok(id)
    }

    /// The thing with this id, whoever's it is.
    pub fn of_anybody(&self, id: &str) -> Result<Arc<T>> {
        self.find(None, id.as_bytes())
    }

    pub fn get(&self, owner: &EntityId, id: impl AsRef<[u8]>) -> Result<Arc<T>> {
        self.find(Some(owner), id.as_ref())
    }

    fn find(&self, owner: Option<&EntityId>, id: &[u8]) -> Result<Arc<T>> {
        let mut entries = lock(&self.0.entries);
        let entry = entries
            .get_mut(&*String::from_utf8_lossy(id))
            .filter(|entry| owner.is_none_or(|owner| *owner == entry.owner));
        let entry = entry.ok_or_else(|| self.missing())?;
        entry.last_use = Instant::now();
        Ok(entry.value.clone())
    }

    /// Like [`get`](Self::get), and the id is of no use afterwards.
    pub fn take(&self, owner: &EntityId, id: impl AsRef<[u8]>) -> Result<Arc<T>> {
        self.get(owner, &id)?;
        let entry = lock(&self.0.entries).remove(&*String::from_utf8_lossy(id.as_ref()));
        entry.map(|entry| entry.value).ok_or_else(|| self.missing())
    }

    pub fn count(&self) -> usize {
        lock(&self.0.entries).len()
    }

    fn missing(&self) -> Error {
        Error::not_found(format!(
            "the {} has ended, or was left idle for too long, or the server has restarted",
            self.0.noun
        ))
    }
}
