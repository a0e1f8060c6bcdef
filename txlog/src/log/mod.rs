//! Opens a lake, and finds its newest version.

pub(crate) mod commit;
mod keeper;

use std::cmp;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use lakebed_format::store::{Put, Store};
use lakebed_format::{Error, ErrorKind, Id, Result, lock};

use crate::anchor::Anchor;
use crate::layout::{self, MARKER, RECORDS, missing, record_path};
use crate::record::{Record, Transaction, read_record};
use crate::snapshot::apply::{first_snapshot, replay};
use crate::snapshot::checkpoint;
use crate::{Action, DEFAULT_NAME, Kind, Object, ObjectId, Snapshot, Version};
use commit::Queue;

/// Each lost race is another writer's success, so this many mean starvation.
pub(crate) const MAX_RACES: u32 = 2000;
const MAX_PUTS: u32 = 4;
/// Where the log is too long to list, opening looks this many versions past its end.
const MAX_PROBES: u64 = 256;
/// A commit does not look for the end of the log again if that was seen so shortly before.
const FRESH_MICROS: i64 = 10_000;
/// No lake in a bucket is replaced faster than this, so its readers need not ask more often.
const REMOTE_ANCHOR_MICROS: i64 = 100_000;

/// The log of one lake. Any number of processes may have it open.
pub struct Log {
    store: Arc<dyn Store>,
    newest: Mutex<Arc<Snapshot>>,
    /// When the end of the log was last seen.
    seen_micros: AtomicI64,
    /// When the anchor of the newest version was last found in a remote store.
    anchored_micros: AtomicI64,
    /// The newest root that was passed over, and why.
    damaged_root: Mutex<Option<(Version, Error)>>,
    pub(crate) queue: Queue,
}

impl Log {
    /// Opens the lake in `store`.
    pub fn open(store: Arc<dyn Store>) -> Result<Self> {
        let first = Arc::new(first_snapshot(&store)?);
        let log = Self {
            newest: Mutex::new(first.clone()),
            seen_micros: AtomicI64::new(0),
            anchored_micros: AtomicI64::new(store.environment().now_micros()),
            damaged_root: Mutex::default(),
            queue: Queue::default(),
            store,
        };
        let newest = log.catch_up(log.checkpoint_after(Version(0))?.unwrap_or(first))?.version();
        // A remote log has just been listed.
        log.check_reaches(if log.store.is_remote() { None } else { log.record_after(newest)? })?;
        Ok(log)
    }

    /// The last record after `version`, or some later one than the next, if that is easy to find.
    fn record_after(&self, version: Version) -> Result<Option<Version>> {
        if let Some(names) = self.store.list_after(RECORDS, &format!("{:020}.commit", version.0))? {
            return Ok(layout::versions_in(&names, ".commit").first().copied());
        }
        let exists =
            |later: Version| self.store.exists(&record_path(later)).map(|exists| exists.then_some(later));
        (2..MAX_PROBES).find_map(|step| exists(Version(version.0 + step)).transpose()).transpose()
    }

    /// Fails if the log ends before a record that was `seen`, or before a damaged root. A missing
    /// record looks like the end of the log, and a commit there would fork the history.
    pub(crate) fn check_reaches(&self, seen: Option<Version>) -> Result<()> {
        let damaged = lock(&self.damaged_root).clone();
        let Some(seen) = seen.max(damaged.as_ref().map(|(version, _)| *version)) else { return Ok(()) };
        let known = lock(&self.newest).clone();
        match self.catch_up(known)?.version() {
            newest if newest >= seen => Ok(()),
            newest => {
                let root = damaged.map_or_else(String::new, |(_, error)| format!(", and {error}"));
                Err(Error::corrupt(format!("{}{root}", missing(&*self.store, newest.next()))))
            }
        }
    }

    /// Opens the lake in `store`, after creating it if the store is empty.
    pub fn open_or_create(store: Arc<dyn Store>) -> Result<Self> {
        if store.read(MARKER)?.is_none() {
            // A racing creator writes the marker before anything else, and its draft before that.
            let stranger =
                store.list("")?.into_iter().find(|name| !name.ends_with(".draft") && name != "lost+found");
            if let (Some(name), None) = (stranger, store.read(MARKER)?) {
                let place = store.location();
                if layout::floor(&*store).is_ok_and(|floor| floor > Version(0))
                    || !layout::numbered(&*store, RECORDS, ".commit").unwrap_or_default().is_empty()
                {
                    return Err(missing(&*store, Version(0)));
                }
                return Err(Error::invalid(format!(
                    "{place} is not a lake and not empty (it holds {name}); name a new or empty folder"
                )));
            }
            let environment = store.environment();
            let catalog = Object::new(ObjectId(environment.new_id()), None, DEFAULT_NAME, Kind::Catalog);
            let schema =
                Object::new(ObjectId(environment.new_id()), Some(catalog.id), DEFAULT_NAME, Kind::Schema);
            let (id, actions) = (environment.new_id(), vec![Action::Create(catalog), Action::Create(schema)]);
            let first = Transaction::new(id, Version(0), environment.now_micros(), "CREATE LAKE", actions);
            let record = Record::new(Id::default(), vec![first]);
            put(&*store, &record, &record.encode()?)?;
        }
        Self::open(store)
    }

    /// Where the lake is.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// An id for a new object.
    pub fn new_id(&self) -> ObjectId {
        ObjectId(self.store.environment().new_id())
    }

    /// The newest version, with every commit that was acknowledged before this call.
    pub fn latest(&self) -> Result<Arc<Snapshot>> {
        let known = lock(&self.newest).clone();
        let is_trusted = self.store.is_remote()
            && (0..REMOTE_ANCHOR_MICROS).contains(&self.micros_since(&self.anchored_micros));
        let latest =
            if is_trusted || self.is_anchored(&known)? { self.catch_up(known) } else { self.reopen(&known) }?;
        self.seen_micros.store(self.store.environment().now_micros(), Ordering::Relaxed);
        Ok(latest)
    }

    fn micros_since(&self, moment: &AtomicI64) -> i64 {
        self.store.environment().now_micros().saturating_sub(moment.load(Ordering::Relaxed))
    }

    /// Whether the newest file that `snapshot` rests on is still the one that was read.
    fn is_anchored(&self, snapshot: &Snapshot) -> Result<bool> {
        let holds = snapshot.anchor.as_ref().map_or(Ok(false), |anchor| anchor.holds(&*self.store))?;
        let micros = if holds { self.store.environment().now_micros() } else { i64::MIN };
        self.anchored_micros.store(micros, Ordering::Relaxed);
        Ok(holds)
    }

    /// Reads the log anew, as the file that `known` rests on is gone. Either it was trimmed, and the
    /// history still has that version, or this is another copy of the lake. Everything that the
    /// process has cached by version would be wrong in that one.
    fn reopen(&self, known: &Snapshot) -> Result<Arc<Snapshot>> {
        let found = lock(&Self::open(self.store.clone())?.newest).clone();
        let is_continued = match found.version().cmp(&known.version()) {
            cmp::Ordering::Less => false,
            cmp::Ordering::Equal => found.id == known.id,
            cmp::Ordering::Greater => found
                .last_moment(|moment| moment.version <= known.version())?
                .is_none_or(|moment| moment.version != known.version() || moment.id == known.id.tail()),
        };
        if !is_continued {
            let message = format!(
                "{} no longer has the version {} that was read from it: another copy of the lake has taken \
                 its place, or files of its log are lost; open the lake again",
                self.store.location(),
                known.version()
            );
            return Err(Error::new(ErrorKind::Storage, message));
        }
        let mut newest = lock(&self.newest);
        if found.version() >= newest.version() {
            *newest = found.clone();
        }
        Ok(found)
    }

    /// A version that was the newest a moment ago. If it no longer is, the put of the next record fails.
    pub(crate) fn probably_latest(&self) -> Result<Arc<Snapshot>> {
        let age = self.micros_since(&self.seen_micros);
        if (0..FRESH_MICROS).contains(&age) { Ok(lock(&self.newest).clone()) } else { self.latest() }
    }

    pub(crate) fn checkpoint_if_due(&self, committed: &Arc<Snapshot>) -> Result<()> {
        let mut newest = committed.clone();
        for _ in 0..MAX_RACES {
            if checkpoint::is_due(&newest) {
                newest = self.catch_up(newest)?;
            }
            match &newest.due_root {
                // Catching up then finds that root, ours or another's.
                Some(vacuum) => {
                    // Only a damaged one could be there and not be found.
                    if checkpoint::read(&self.store, vacuum.version())?.is_none() {
                        checkpoint::write(vacuum)?;
                    }
                }
                None if checkpoint::is_due(&newest) => {
                    return checkpoint::write(&newest).map(|stored| drop(self.remember(Arc::new(stored))));
                }
                None => break,
            }
        }
        Ok(())
    }

    /// The newest checkpoint with a sound root, if that is later than `version`.
    fn checkpoint_after(&self, version: Version) -> Result<Option<Arc<Snapshot>>> {
        'listing: for _ in 0..MAX_RACES {
            for root in layout::list(&*self.store)?.into_iter().take_while(|root| *root > version) {
                match checkpoint::read(&self.store, root) {
                    Ok(Some(snapshot)) => return Ok(Some(Arc::new(snapshot))),
                    Ok(None) => continue 'listing,
                    Err(error) if error.kind() == ErrorKind::Corrupt => self.pass_over(root, error),
                    Err(error) => return Err(error),
                }
            }
            break;
        }
        Ok(None)
    }

    fn pass_over(&self, root: Version, error: Error) {
        let mut known = lock(&self.damaged_root);
        if known.as_ref().is_none_or(|(known, _)| *known < root) {
            tracing::warn!(%error, "the log is read in place of a checkpoint");
            *known = Some((root, error));
        }
    }

    fn catch_up(&self, mut snapshot: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        loop {
            let start = snapshot.version();
            let is_at_end = self.replay_some(&mut snapshot);
            // What was read at or below the floor may be a stalled writer's, and is not believed.
            let floor = layout::floor(&*self.store)?;
            if floor > start {
                let missing = || match &*lock(&self.damaged_root) {
                    Some((root, error)) if *root >= floor => error.clone(),
                    _ => Error::corrupt(format!(
                        "{}/{} is missing",
                        self.store.location(),
                        layout::root_path(floor)
                    )),
                };
                snapshot = self.checkpoint_after(Version(floor.0 - 1))?.ok_or_else(missing)?;
                continue;
            }
            let is_at_end = match is_at_end {
                // A record that a checkpoint covers is not needed.
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    snapshot = self.checkpoint_after(start)?.ok_or(error)?;
                    continue;
                }
                outcome => outcome?,
            };
            // The parts of an old checkpoint do not stay for ever. And one past the end shows that records are lost.
            let known = match checkpoint::is_due(&snapshot) {
                true => Some(snapshot.base),
                false => (!self.store.is_remote()).then(|| snapshot.version()),
            };
            match known.map(|known| self.checkpoint_after(known)).transpose()?.flatten() {
                Some(newer) => snapshot = newer,
                None if is_at_end => return Ok(self.remember(snapshot)),
                None => {}
            }
        }
    }

    /// Applies a tail's worth of records at most, and says whether there are no more.
    fn replay_some(&self, snapshot: &mut Arc<Snapshot>) -> Result<bool> {
        let store = &*self.store;
        let listed = store.is_remote().then(|| self.record_after(snapshot.version())).transpose()?;
        for _ in 0..checkpoint::MAX_TAIL_RECORDS {
            let next = snapshot.version().next();
            if listed.is_some_and(|last| last < Some(next)) {
                return Ok(true);
            }
            let record = match read_record(store, next)? {
                Some(record) => record,
                None if listed.is_none() && !store.exists(&record_path(next.next()))? => {
                    return Ok(true);
                }
                // It may have come meanwhile.
                None => read_record(store, next)?.ok_or_else(|| missing(store, next))?,
            };
            replay(Arc::make_mut(snapshot), record)?;
        }
        Ok(false)
    }

    /// Puts `record` after `previous`, and gives its anchor if it is now part of the log.
    pub(crate) fn append(&self, previous: &Snapshot, record: &Record) -> Result<Option<Anchor>> {
        let Transaction { id, version, .. } = record.transactions[0];
        let bytes = record.encode()?;
        // A free name shows only that nobody came first, and not that the record before it is there.
        if !self.is_anchored(previous)? {
            return Ok(None);
        }
        let Some(has_won) = put(&*self.store, record, &bytes)? else { return Ok(None) };
        let settle = || {
            if layout::floor(&*self.store)? < version {
                return Ok(has_won);
            }
            // The name may have been free only because its record was trimmed.
            let moment = self.latest()?.last_moment(|moment| moment.version <= version)?;
            let moment = moment
                .filter(|moment| moment.version == version)
                .ok_or_else(|| Error::expired("it is no longer retained"))?;
            Ok(moment.id == id.tail())
        };
        (1..MAX_PUTS)
            .fold(settle(), |outcome, _| outcome.or_else(|_: Error| settle()))
            .map(|has_won| has_won.then(|| Anchor::new(record_path(version), &bytes)))
            .map_err(|cause| unknown(version, &cause.to_string()))
    }

    pub(crate) fn remember(&self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        let mut newest = lock(&self.newest);
        if (snapshot.version(), snapshot.base) > (newest.version(), newest.base) {
            *newest = snapshot.clone();
        }
        snapshot
    }
}

/// Whether the record at this one's version is this one, or none if it never can have been. A put
/// whose reply is lost is repeated: then one of the puts wins, or another writer's has.
fn put(store: &dyn Store, record: &Record, bytes: &[u8]) -> Result<Option<bool>> {
    let Transaction { id, version, .. } = record.transactions[0];
    let path = record_path(version);
    let mut doubt: Option<Error> = None;
    for _ in 0..MAX_PUTS {
        let outcome = store.put_if_absent(&path, bytes).and_then(|outcome| match outcome {
            Put::Exists if doubt.is_some() => {
                Ok(Some(read_record(store, version)?.is_some_and(|found| found.transactions[0].id == id)))
            }
            _ => Ok((outcome == Put::Created).then_some(true)),
        });
        // Another writer's record settles it without a put that gets through. Our own may not be durable yet.
        let is_lost = || {
            read_record(store, version)
                .is_ok_and(|found| found.is_some_and(|found| found.transactions[0].id != id))
        };
        // Once the log is trimmed past the version, no further put can count, and the history decides.
        let is_trimmed = || layout::floor(store).is_ok_and(|floor| floor >= version);
        match outcome {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown && (is_trimmed() || is_lost()) => {
                return Ok(Some(false));
            }
            Err(error) if doubt.is_some() || error.kind() == ErrorKind::OutcomeUnknown => doubt = Some(error),
            settled => return settled,
        }
    }
    Err(unknown(version, &doubt.map(|error| error.to_string()).unwrap_or_default()))
}

fn unknown(version: Version, cause: &str) -> Error {
    let message = format!(
        "outcome unknown: version {version} may be this commit; look at the history before trying again ({cause})"
    );
    Error::new(ErrorKind::OutcomeUnknown, message)
}
