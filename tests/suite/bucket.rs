//! Threads and processes that commit to one bucket. The simulator has one thread in each process, so an offer of several
//! transactions is tested here.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use lakebed_format::store::{Bucket, Entry, MemoryStore, Put, Source, Store, Upload};
use lakebed_format::{Environment, Result, SystemEnvironment};
use lakebed_table::engine::EngineLakeOptions;
use lakebed_table::{ErrorKind, KeyMode, Lake, Schema, TableOptions};

/// A store in memory whose requests take a millisecond, so that writers meet.
struct Distant {
    store: MemoryStore,
    shared_offers: AtomicUsize,
}

impl Distant {
    fn after_a_while(&self) -> &MemoryStore {
        SystemEnvironment.sleep(Duration::from_millis(1));
        &self.store
    }
}

fn tag_of(contents: &[u8]) -> String {
    crc32fast::hash(&contents[..contents.len().saturating_sub(4)]).to_string()
}

impl Store for Distant {
    fn location(&self) -> String {
        self.store.location()
    }

    fn environment(&self) -> &dyn Environment {
        &SystemEnvironment
    }

    fn as_bucket(&self) -> Option<&dyn Bucket> {
        Some(self)
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.after_a_while().read(path)
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        self.store.open(path)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        let transactions = String::from_utf8_lossy(contents).matches("\"operation\"").count();
        self.shared_offers.fetch_add((transactions > 1).into(), Ordering::Relaxed);
        self.after_a_while().replace(path, contents)
    }

    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put> {
        self.after_a_while().put_if_absent(path, contents)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.store.create(path)
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        self.store.sync_folder(folder)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.after_a_while().list(folder)
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.store.delete(path)
    }
}

impl Bucket for Distant {
    fn entries_after(&self, folder: &str, name: &str, limit: usize) -> Result<Vec<Entry>> {
        let entry = |name: String| {
            let contents = self.store.read(&format!("{folder}/{name}")).unwrap()?;
            Some(Entry { name, modified_micros: 0, tag: tag_of(&contents) })
        };
        Ok(self
            .list(folder)?
            .into_iter()
            .filter(|other| **other > *name)
            .filter_map(entry)
            .take(limit)
            .collect())
    }

    fn read_tagged(&self, path: &str) -> Result<Option<(Bytes, String)>> {
        Ok(self.read(path)?.map(|contents| (contents.clone(), tag_of(&contents))))
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.delete(path))
    }

    fn run_together(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(job);
    }

    fn run_in_background(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}

fn row(id: i64) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![id])) as _)]).unwrap()
}

fn ids(table: &lakebed_table::Table) -> Vec<i64> {
    let batches = table.scan().read().unwrap().map(Result::unwrap);
    let mut ids: Vec<_> =
        batches.flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec()).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn each_thread_of_each_process_is_told_the_version_that_has_its_row() {
    let store = Arc::new(Distant { store: MemoryStore::new(1), shared_offers: AtomicUsize::new(0) });
    let open = || Lake::options().threads(1).open_store(store.clone()).unwrap();
    let options = || TableOptions::new(Schema::from_arrow(&row(0).schema()).unwrap());
    open().create_table("plain", options()).unwrap();
    open().create_table("keyed", options().primary_key(["id"], KeyMode::Enforced)).unwrap();
    let (lakes, acknowledged) = ([open(), open(), open()], Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for (writer, lake) in (0..12).zip(lakes.iter().cycle()) {
            let acknowledged = &acknowledged;
            scope.spawn(move || {
                for step in 0..10 {
                    // All writers try each key, and one of them gets it.
                    let (name, id) =
                        if step % 5 == 4 { ("keyed", step) } else { ("plain", 100 * writer + step) };
                    match lake.transact(|transaction| transaction.append(name, [row(id)])) {
                        Ok((_, after)) => acknowledged.lock().unwrap().push((name, id, after.version())),
                        Err(error) => assert_eq!((name, error.kind()), ("keyed", ErrorKind::DuplicateKey)),
                    }
                }
            });
        }
    });
    let (lake, acknowledged) = (open(), acknowledged.into_inner().unwrap());
    assert_eq!(BTreeSet::from_iter(acknowledged.iter().map(|(.., version)| version)).len(), 12 * 8 + 2);
    for (name, id, version) in &acknowledged {
        let table = lake.table(*name).unwrap();
        let has_row = |version| ids(&table.at_version(lakebed_table::Version(version)).unwrap()).contains(id);
        assert_eq!([has_row(version.0 - 1), has_row(version.0)], [false, true], "{name} {id}");
    }
    assert_eq!(ids(&lake.table("keyed").unwrap()), [4, 9]);
    assert_eq!(ids(&lake.table("plain").unwrap()).len(), 12 * 8);
    assert!(store.shared_offers.load(Ordering::Relaxed) > 0);
}
