//! Opens a lake, and finds its newest version.

mod append;
mod board;
mod commit;
mod contest;
mod draft;
mod keeper;
mod listing;
mod offer;
pub(crate) mod proposal;
pub(crate) mod turns;

use std::cmp;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use lakebed_format::store::{Store, both};
use lakebed_format::{Error, ErrorKind, Id, Result, lock};

use crate::layout::{self, MARKER, RECORDS, missing, record_path};
use crate::record::{Record, Transaction, read_record};
use crate::snapshot::apply::{first_snapshot, replay};
use crate::snapshot::checkpoint;
use crate::{Action, DEFAULT_NAME, Kind, Object, ObjectId, Snapshot, Version};
use board::Board;
use commit::Queue;
use contest::LastCommit;
use listing::Listing;

/// Each lost race is another writer's success, so this many mean starvation.
pub(crate) const MAX_RACES: u32 = 2000;
const MAX_REOPENINGS: u32 = 8;
/// Where the log is too long to list, opening looks this many versions past its end.
const MAX_PROBES: u64 = 256;
/// A commit does not look for the end of the log again if that was seen so shortly before.
const FRESH_MICROS: i64 = 10_000;
const FRESH_IN_BUCKET_MICROS: i64 = 100_000;

/// The log of one lake. Any number of processes may have it open.
pub struct Log {
    store: Arc<dyn Store>,
    newest: Mutex<Arc<Snapshot>>,
    /// When the end of the log was last seen.
    seen_micros: AtomicI64,
    /// The newest root that was passed over, and why.
    damaged_root: Mutex<Option<(Version, Error)>>,
    queue: Queue,
    /// The notices of other writers, in a bucket.
    board: Mutex<Board>,
    last_commit: Mutex<Option<LastCommit>>,
}

/// What came of reading some records.
struct Reading {
    /// Whether there are no more.
    is_at_end: Result<bool>,
    /// A version that the floor was not above when they were read, if one is known.
    floor: Option<Version>,
}

impl Log {
    /// Opens the lake in `store`.
    pub fn open(store: Arc<dyn Store>) -> Result<Self> {
        let (first, roots) = both(&*store, || first_snapshot(&store), || layout::list(&*store));
        Self::open_from(first?, roots?)
    }

    /// Opens the lake that starts with `first`, and has just had these `roots`.
    fn open_from(first: Snapshot, roots: Vec<Version>) -> Result<Self> {
        let (store, first) = (first.store.clone(), Arc::new(first));
        let log = Self {
            newest: Mutex::new(first.clone()),
            seen_micros: AtomicI64::new(i64::MIN),
            damaged_root: Mutex::default(),
            queue: Queue::default(),
            board: Mutex::default(),
            last_commit: Mutex::default(),
            store: store.clone(),
        };
        let newest_root = roots.first().copied().unwrap_or_default();
        let (root, listing) = both(
            &*store,
            || log.checkpoint_among(roots, Version(0)),
            || store.as_bucket().map(|bucket| log.list_around(bucket, newest_root)).transpose(),
        );
        let newest = log.catch_up(root?.unwrap_or(first), listing?)?.version();
        // A remote log has just been listed.
        log.check_reaches(if store.is_remote() { None } else { log.record_after(newest)? })?;
        log.note_end_seen();
        if let Some(bucket) = store.as_bucket() {
            let lake = log.last_known();
            bucket.run_in_background(Box::new(move || lake.fetch_small_tables()));
        }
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
        match self.catch_up(known, None)?.version() {
            newest if newest >= seen => Ok(()),
            newest => {
                let root = damaged.map_or_else(String::new, |(_, error)| format!(", and {error}"));
                Err(Error::corrupt(format!("{}{root}", missing(&*self.store, newest.next()))))
            }
        }
    }

    /// Opens the lake in `store`, after creating it if the store is empty.
    pub fn open_or_create(store: Arc<dyn Store>) -> Result<Self> {
        match both(&*store, || first_snapshot(&store), || layout::list(&*store)) {
            (Err(error), _) if error.kind() == ErrorKind::NotFound => Self::create(&*store)?,
            (first, roots) => return Self::open_from(first?, roots?),
        }
        Self::open(store)
    }

    /// Puts the record of version 0, unless another process does.
    fn create(store: &dyn Store) -> Result<()> {
        // A racing creator writes the marker before anything else, and its draft before that.
        let stranger =
            store.list("")?.into_iter().find(|name| !name.ends_with(".draft") && name != "lost+found");
        if let (Some(name), None) = (stranger, store.read(MARKER)?) {
            let place = store.location();
            if store.exists(layout::CLAIM)? {
                return Err(Error::invalid(format!(
                    "{place} holds a backup or a restore that has not finished; run that again"
                )));
            }
            if layout::floor(store).is_ok_and(|floor| floor > Version(0))
                || !layout::numbered(store, RECORDS, ".commit").unwrap_or_default().is_empty()
            {
                return Err(missing(store, Version(0)));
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
        append::put(store, &record, &record.encode()?).map(drop)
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
        let listing = self.store.as_bucket().map(|bucket| self.list_since(bucket, &known)).transpose()?;
        let is_same =
            listing.as_ref().is_some_and(|listing| listing.continues(&known)) || self.is_anchored(&known)?;
        let latest = if is_same { self.catch_up(known, listing) } else { self.reopen(&known) }?;
        self.note_end_seen();
        Ok(latest)
    }

    /// The newest version that this process has read or written. Others may have committed since.
    pub fn last_known(&self) -> Arc<Snapshot> {
        lock(&self.newest).clone()
    }

    /// Whether the end of the log was seen a moment ago, so that [`last_known`](Self::last_known) is probably it.
    pub fn is_probably_current(&self) -> bool {
        self.has_seen_end_within(if self.store.is_remote() { FRESH_IN_BUCKET_MICROS } else { FRESH_MICROS })
    }

    fn note_end_seen(&self) {
        self.seen_micros.store(self.store.environment().now_micros(), Ordering::Relaxed);
    }

    fn forget_end_seen(&self) {
        self.seen_micros.store(i64::MIN, Ordering::Relaxed);
    }

    fn has_seen_end_within(&self, micros: i64) -> bool {
        let now_micros = self.store.environment().now_micros();
        (0..micros).contains(&now_micros.saturating_sub(self.seen_micros.load(Ordering::Relaxed)))
    }

    /// Whether the newest file that `snapshot` rests on is still the one that was read.
    fn is_anchored(&self, snapshot: &Snapshot) -> Result<bool> {
        snapshot.anchor.as_ref().map_or(Ok(false), |anchor| anchor.holds(&*self.store))
    }

    /// Reads the log anew, as the file that `known` rests on is gone. Either it was trimmed, and the
    /// history still has that version, or this is another copy of the lake. Everything that the
    /// process has cached by version would be wrong in that one.
    fn reopen(&self, known: &Snapshot) -> Result<Arc<Snapshot>> {
        // Another VACUUM may take the checkpoint that has just been read.
        let is_overtaken =
            |outcome: &Result<_>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Expired);
        (1..MAX_REOPENINGS).fold(self.reopen_once(known), |outcome, _| {
            if is_overtaken(&outcome) { self.reopen_once(known) } else { outcome }
        })
    }

    fn reopen_once(&self, known: &Snapshot) -> Result<Arc<Snapshot>> {
        let found = lock(&Self::open(self.store.clone())?.newest).clone();
        let is_continued = match found.version().cmp(&known.version()) {
            cmp::Ordering::Less => false,
            cmp::Ordering::Equal => found.id == known.id,
            cmp::Ordering::Greater => found
                .last_moment(|moment| moment.version <= known.version())?
                .is_none_or(|moment| moment.version != known.version() || moment.id == known.id.tail()),
        };
        if !is_continued {
            return Err(self.replaced(known.version()));
        }
        let mut newest = lock(&self.newest);
        if found.version() >= newest.version() {
            *newest = found.clone();
        }
        Ok(found)
    }

    /// The error for a handle whose lake is no longer there.
    fn replaced(&self, known: Version) -> Error {
        let message = format!(
            "{} no longer has the version {known} that was read from it: another copy of the lake has taken \
             its place, or files of its log are lost; open the lake again",
            self.store.location()
        );
        Error::new(ErrorKind::Storage, message)
    }

    /// A version that was the newest a moment ago. If it no longer is, the put of the next record fails.
    fn probably_latest(&self) -> Result<Arc<Snapshot>> {
        if self.is_probably_current() { Ok(self.last_known()) } else { self.latest() }
    }

    pub(crate) fn checkpoint_if_due(&self, committed: &Arc<Snapshot>) -> Result<()> {
        let mut newest = committed.clone();
        for _ in 0..MAX_RACES {
            // In a bucket, the look for another's checkpoint would cost as much as writing one.
            if checkpoint::is_due(&newest) && (newest.due_root.is_some() || !self.store.is_remote()) {
                newest = self.catch_up(newest, None)?;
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
        self.checkpoint_among(layout::list(&*self.store)?, version)
    }

    /// The same, where `roots` have just been listed.
    fn checkpoint_among(&self, mut roots: Vec<Version>, version: Version) -> Result<Option<Arc<Snapshot>>> {
        'listing: for attempt in 0..MAX_RACES {
            if attempt > 0 {
                roots = layout::list(&*self.store)?;
            }
            for &root in roots.iter().take_while(|root| **root > version) {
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

    /// Reads on from `snapshot` to the end of the log. In a bucket, the log may just have been listed.
    fn catch_up(&self, mut snapshot: Arc<Snapshot>, mut listed: Option<Listing>) -> Result<Arc<Snapshot>> {
        loop {
            let start = snapshot.version();
            let (Reading { is_at_end, floor }, listing) = match self.store.as_bucket() {
                Some(bucket) => {
                    let listing = listed.take().filter(|listing| listing.covers(start));
                    let listing = listing.map_or_else(|| self.list_since(bucket, &snapshot), Ok)?;
                    if listing.is_far_ahead_of(start)
                        && let Some(newer) = self.checkpoint_after(start)?
                    {
                        (snapshot, listed) = (newer, Some(listing));
                        continue;
                    }
                    (self.replay_listed(bucket, &listing, &mut snapshot), Some(listing))
                }
                None => (Reading { is_at_end: self.replay_some(&mut snapshot), floor: None }, None),
            };
            // What was read at or below the floor may be a stalled writer's, and is not believed.
            let floor = floor.map_or_else(|| layout::floor(&*self.store), Ok)?;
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
            if let (Some(listing), Some(anchor)) = (&listing, &snapshot.anchor) {
                anchor.set_witness(listing.witness_of(snapshot.version()));
            }
            // The parts of an old checkpoint do not stay for ever. And one past the end shows that records are lost.
            let known = match checkpoint::is_due(&snapshot) {
                true => Some(snapshot.base),
                false => (!self.store.is_remote()).then(|| snapshot.version()),
            };
            match known.map(|known| self.checkpoint_after(known)).transpose()?.flatten() {
                Some(newer) => (snapshot, listed) = (newer, listing),
                None if is_at_end => return Ok(self.remember(snapshot)),
                None => {}
            }
        }
    }

    /// Applies a tail's worth of records at most, and says whether there are no more.
    fn replay_some(&self, snapshot: &mut Arc<Snapshot>) -> Result<bool> {
        let store = &*self.store;
        for _ in 0..checkpoint::MAX_TAIL_RECORDS {
            let next = snapshot.version().next();
            let record = match read_record(store, next)? {
                Some(record) => record,
                None if !store.exists(&record_path(next.next()))? => {
                    return Ok(true);
                }
                // It may have come meanwhile.
                None => read_record(store, next)?.ok_or_else(|| missing(store, next))?,
            };
            replay(Arc::make_mut(snapshot), record)?;
        }
        Ok(false)
    }

    pub(crate) fn remember(&self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        let mut newest = lock(&self.newest);
        if (snapshot.version(), snapshot.base) > (newest.version(), newest.base) {
            *newest = snapshot.clone();
        }
        snapshot
    }
}
