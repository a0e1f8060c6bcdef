//! The store and the clock as one process has them. It tells the world what its puts have done.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lakebed_format::store::{Answer, Bucket, Entry, Put, Source, Store, Upload, put_conditionally};
use lakebed_format::{Environment, Error, ErrorKind, Id, Result, SeededEnvironment};

use crate::world::World;

/// After these the object may be there, or may yet appear.
const DOUBTFUL_REPLIES: [(u16, &str); 3] =
    [(500, "InternalError"), (503, "ServiceUnavailable"), (504, "GatewayTimeout")];
const REPLIES_WITHOUT_EFFECT: [(u16, &str); 9] = [
    (301, "PermanentRedirect"),
    (400, "ExpiredToken"),
    (400, "RequestTimeout"),
    (403, "AccessDenied"),
    (404, "NoSuchKey"),
    (409, "ConditionalRequestConflict"),
    (409, "OperationAborted"),
    (501, "NotImplemented"),
    (503, "SlowDown"),
];

pub struct View {
    pub world: Arc<World>,
    pub process: usize,
}

impl View {
    fn peek(&self, path: &str) -> Option<Bytes> {
        self.world.calmly(|store| store.read(path)).unwrap()
    }

    fn put_once(&self, path: &str, contents: &[u8]) -> Result<Put> {
        let outcome = self.world.store.put_if_absent(path, contents);
        if matches!(outcome, Ok(Put::Exists)) && path.ends_with(".commit") {
            self.world.state().lost_puts.insert(path.to_owned(), Bytes::copy_from_slice(contents));
        }
        let is_in_doubt = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutcomeUnknown);
        self.note_put(path, contents, matches!(outcome, Ok(Put::Created)), is_in_doubt);
        outcome
    }

    /// Tells the world of a put, and leaves some on their way.
    fn note_put(&self, path: &str, contents: &[u8], has_succeeded: bool, is_in_doubt: bool) {
        let (found, mut state) = (self.peek(path), self.world.state());
        let is_there = found.is_some_and(|found| found == contents);
        if is_there {
            state.created(path, contents);
        }
        if has_succeeded || (is_there && !state.put_micros.contains_key(path)) {
            let now_micros = state.now_micros;
            state.put_micros.insert(path.to_owned(), now_micros);
        }
        let is_repeated =
            has_succeeded && self.world.is_remote && !self.world.is_calm() && state.rng.u8(..16) == 0;
        if is_repeated || (is_in_doubt && !is_there && state.rng.bool()) {
            state.late_puts.push((path.to_owned(), Bytes::copy_from_slice(contents)));
        }
    }

    /// The files in `folder` whose names sort after `name`, at one instant.
    fn page(&self, folder: &str, name: &str) -> Result<Vec<Entry>> {
        let entry = |name: String| {
            let path = format!("{folder}/{name}");
            let tag = tag_of(&self.peek(&path).unwrap());
            Entry {
                name,
                modified_micros: self.world.state().put_micros.get(&path).copied().unwrap_or(0),
                tag,
            }
        };
        Ok(self.world.store.list(folder)?.into_iter().filter(|other| **other > *name).map(entry).collect())
    }

    /// One request, with each of the answers that S3 documents for a conditional put.
    fn answer_as_s3(&self, path: &str, contents: &[u8]) -> Answer {
        let reply = |(status, code): (u16, &str)| {
            self.world.state().count(if status == 409 { "put conflict" } else { "put failure" });
            Answer::of_failure(status, Error::new(ErrorKind::Storage, format!("<Code>{code}</Code>")))
        };
        let pick = |replies: &[(u16, &'static str)]| replies[self.world.state().rng.usize(..replies.len())];
        let is_free = self.peek(path).is_none();
        let is_in_flight = is_free && self.world.state().late_puts.iter().any(|(late, _)| late == path);
        if is_in_flight && self.world.state().rng.u8(..4) > 0 {
            // Time passes for the other request too.
            drop(self.world.store.exists(path));
            // A rival's request may stay in flight for longer than a writer waits.
            self.world.state().health[self.process].has_faults = true;
            return reply((409, "ConditionalRequestConflict"));
        }
        match self.put_once(path, contents) {
            Ok(Put::Created) => Answer::Settled(Put::Created),
            Ok(Put::Exists) => Answer::of_failure(412, Error::invalid("<Code>PreconditionFailed</Code>")),
            Err(lost) if lost.kind() == ErrorKind::OutcomeUnknown && self.world.state().rng.bool() => {
                Answer::Unknown(lost)
            }
            Err(lost) if lost.kind() == ErrorKind::OutcomeUnknown => reply(pick(&DOUBTFUL_REPLIES)),
            Err(_) => reply(pick(&REPLIES_WITHOUT_EFFECT)),
        }
    }
}

impl Environment for View {
    fn now_micros(&self) -> i64 {
        let mut state = self.world.state();
        state.now_micros += 1000;
        state.now_micros + state.health[self.process].skew_micros
    }

    fn new_id(&self) -> Id {
        let ids = SeededEnvironment::new(self.world.state().rng.u64(..));
        ids.jump(self.now_micros() - ids.now_micros());
        ids.new_id()
    }

    fn sleep(&self, duration: Duration) {
        self.world.state().now_micros += duration.as_micros() as i64;
    }
}

impl Store for View {
    fn location(&self) -> String {
        self.world.store.location()
    }

    fn as_bucket(&self) -> Option<&dyn Bucket> {
        self.world.is_remote.then_some(self)
    }

    fn environment(&self) -> &dyn Environment {
        self
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.world.store.read(path)
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        self.world.store.open(path)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        let outcome = self.world.store.replace(path, contents);
        if path.starts_with("log/") {
            self.note_put(path, contents, outcome.is_ok(), outcome.is_err());
            self.world.state().count(if path.starts_with("log/offer") { "offer" } else { "turn" });
        }
        outcome
    }

    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put> {
        if !self.world.is_remote {
            return self.put_once(path, contents);
        }
        let is_ours = || self.read(path).is_ok_and(|found| found.is_some_and(|found| found == contents));
        put_conditionally(self, || self.answer_as_s3(path, contents), is_ours)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.world.store.create(path)
    }

    fn create_whole(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.world.store.create_whole(path)
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        self.world.store.sync_folder(folder)?;
        let is_within = |path: &str| path.rsplit_once('/').is_some_and(|(parent, _)| parent == folder);
        self.world.state().deleted.retain(|(path, _)| !is_within(path));
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.world.store.list(folder)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let contents = self.peek(path);
        self.world.store.delete(path)?;
        self.world.state().deleted.extend(contents.map(|contents| (path.to_owned(), contents)));
        self.world.freed(path);
        Ok(())
    }
}

fn tag_of(contents: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    hasher.finish().to_string()
}

impl Bucket for View {
    /// Some listings come in two pages, between which others go on.
    fn entries_after(&self, folder: &str, name: &str, limit: usize) -> Result<Vec<Entry>> {
        let mut entries = self.page(folder, name)?;
        if !entries.is_empty() && self.world.state().rng.u8(..4) == 0 {
            let last = self.world.state().rng.usize(..entries.len());
            entries.truncate(last + 1);
            entries.extend(self.page(folder, &entries[last].name)?);
        }
        entries.truncate(limit);
        Ok(entries)
    }

    fn read_tagged(&self, path: &str) -> Result<Option<(Bytes, String)>> {
        Ok(self.read(path)?.map(|contents| (contents.clone(), tag_of(&contents))))
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        lakebed_format::store::for_each(self, paths, |path| self.delete(path)).map(drop)
    }

    /// Requests that are sent together arrive in any order.
    fn run_together(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let mut order = Vec::from_iter(0..count);
        self.world.state().rng.shuffle(&mut order);
        order.into_iter().for_each(job);
    }

    fn run_in_background(&self, job: Box<dyn FnOnce() + Send>) {
        if self.world.state().rng.u8(..4) > 0 {
            job();
        }
    }
}
