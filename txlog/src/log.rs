//! Finds the newest version, and commits the next by creating its record if nobody else has.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_format::store::{Put, Store};
use lakebed_format::{Error, ErrorKind, Id, Result, lock};

use crate::frame::{self, Content};
use crate::record::{Features, Record, Transaction};
use crate::{Action, DEFAULT_NAME, Kind, Object, ObjectId, Snapshot, Version, checkpoint};

/// The record of version 0. It marks the folder as a lake.
const MARKER: &str = "lakebed.lake";
/// Opening replays at most about this many records, and a checkpoint costs a few commits.
const CHECKPOINT_VERSIONS: u64 = 32;
/// A transaction with many files is checkpointed at once, as segments can be pruned and records cannot.
const CHECKPOINT_FILES: usize = 256;
/// Each lost race is another writer's commit, so this many mean starvation.
const MAX_RACES: u32 = 2000;
const MAX_PUTS: u32 = 4;

/// A transaction that is yet to be committed.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The version at which it was prepared.
    pub read: Version,
    /// What it does, for people.
    pub operation: String,
    /// On whose behalf.
    pub user: Option<String>,
    /// Its steps, which happen all or not at all.
    pub actions: Vec<Action>,
}

impl Proposal {
    /// A proposal with no user.
    pub fn new(read: Version, operation: &str, actions: Vec<Action>) -> Self {
        Self { read, operation: operation.to_owned(), user: None, actions }
    }

    fn to_transaction(&self, id: Id, version: Version, time_micros: i64) -> Transaction {
        let Self { operation, user, actions, .. } = self.clone();
        Transaction { id, version, time_micros, user, operation, features: Features::default(), actions }
    }
}

impl Snapshot {
    /// The lake as it would be with `proposal` committed next.
    pub fn preview(&self, proposal: &Proposal) -> Result<Self> {
        let mut after = self.clone();
        after.apply(
            &Arc::new(proposal.to_transaction(Id::default(), self.version().next(), self.time_micros())),
            proposal.read,
        )?;
        Ok(after)
    }
}

/// The log of one lake. Any number of processes may have it open.
pub struct Log {
    store: Arc<dyn Store>,
    newest: Mutex<Arc<Snapshot>>,
    /// Keeps this process's writers from racing each other.
    committing: Mutex<()>,
}

fn record_path(version: Version) -> String {
    if version.0 == 0 { MARKER.to_owned() } else { format!("log/{:020}.commit", version.0) }
}

fn read_record(store: &dyn Store, first: Version) -> Result<Option<Record>> {
    frame::read(store, &record_path(first), Content::Record, |body| {
        let record = Record::parse(&body)?;
        let is_in_sequence = !record.transactions.is_empty()
            && record
                .transactions
                .iter()
                .zip(first.0..)
                .all(|(transaction, version)| transaction.version.0 == version);
        if is_in_sequence { Ok(record) } else { Err(Error::corrupt("its versions are out of sequence")) }
    })
}

fn replay(snapshot: &mut Snapshot, record: Record) -> Result<()> {
    record.transactions.into_iter().try_for_each(|transaction| {
        let version = transaction.version;
        snapshot.apply(&Arc::new(transaction), version).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error,
            _ => Error::corrupt(format!("version {version} of the log does not apply: {error}")),
        })
    })
}

impl Log {
    /// Opens the lake in `store`.
    pub fn open(store: Arc<dyn Store>) -> Result<Self> {
        let Some(first) = read_record(&*store, Version(0))? else {
            return Err(Error::not_found(format!("{} is not a lake: it has no {MARKER}", store.location())));
        };
        let mut snapshot = Snapshot::empty(store.clone());
        replay(&mut snapshot, first)?;
        let log =
            Self { newest: Mutex::new(Arc::new(snapshot.clone())), committing: Mutex::default(), store };
        let newest = log.catch_up(log.on_newest_checkpoint(Arc::new(snapshot))?)?;
        // A missing record looks like the end of the log, and a commit there would fork the history.
        let next = newest.version().next();
        if log.store.read(&record_path(next.next()))?.is_some()
            && log.store.read(&record_path(next))?.is_none()
        {
            return Err(Error::corrupt(format!("{}/{} is missing", log.store.location(), record_path(next))));
        }
        Ok(log)
    }

    /// Opens the lake in `store`, after creating it if the store is empty.
    pub fn open_or_create(store: Arc<dyn Store>) -> Result<Self> {
        if store.read(MARKER)?.is_none() {
            // A racing creator writes the marker before anything else, and its draft before that.
            let stranger =
                store.list("")?.into_iter().find(|name| !name.ends_with(".draft") && name != "lost+found");
            if let (Some(name), None) = (stranger, store.read(MARKER)?) {
                let place = store.location();
                return Err(Error::invalid(format!(
                    "{place} is not a lake and not empty (it holds {name}); name a new or empty folder"
                )));
            }
            let environment = store.environment();
            let catalog = Object::new(ObjectId(environment.new_id()), None, DEFAULT_NAME, Kind::Catalog);
            let schema =
                Object::new(ObjectId(environment.new_id()), Some(catalog.id), DEFAULT_NAME, Kind::Schema);
            let proposal = Proposal::new(
                Version(0),
                "CREATE LAKE",
                vec![Action::Create(catalog), Action::Create(schema)],
            );
            put(
                &*store,
                &Record {
                    transactions: vec![proposal.to_transaction(
                        environment.new_id(),
                        Version(0),
                        environment.now_micros(),
                    )],
                },
            )?;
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
        self.catch_up(known)
    }

    /// Commits durably, after whatever others have committed meanwhile. On an error of any kind
    /// but `OutcomeUnknown`, nothing was committed.
    pub fn commit(&self, proposal: Proposal) -> Result<Arc<Snapshot>> {
        let _one_at_a_time = lock(&self.committing);
        let environment = self.store.environment();
        let id = environment.new_id();
        for race in 0..MAX_RACES {
            let mut next = (*self.latest()?).clone();
            next.features.check_writable()?;
            next.check_removals(&proposal.actions)?;
            let time_micros = environment.now_micros().max(next.time_micros().saturating_add(1));
            let record = Record {
                transactions: vec![proposal.to_transaction(id, next.version().next(), time_micros)],
            };
            next.apply(&Arc::new(record.transactions[0].clone()), proposal.read)?;
            if put(&*self.store, &record)? {
                let committed = self.remember(Arc::new(next));
                if let Err(error) = self.checkpoint_if_due(&committed) {
                    tracing::warn!(%error, "no checkpoint was written; a later commit will try again");
                }
                return Ok(committed);
            }
            // A short random pause lets a slower writer through.
            let jitter = environment.new_id().to_string().bytes().map(u64::from).sum::<u64>() % 16;
            environment.sleep(Duration::from_micros(jitter * 50 * u64::from(race.min(4))));
        }
        Err(Error::new(ErrorKind::Conflict, format!("other writers came first {MAX_RACES} times; try again")))
    }

    fn checkpoint_if_due(&self, committed: &Arc<Snapshot>) -> Result<()> {
        let is_due = |snapshot: &Snapshot| {
            snapshot.version().0 - snapshot.base.0 >= CHECKPOINT_VERSIONS
                || snapshot.files_since_base >= CHECKPOINT_FILES
        };
        if is_due(committed) {
            let newest = self.catch_up(self.on_newest_checkpoint(committed.clone())?)?;
            if is_due(&newest) {
                self.remember(Arc::new(checkpoint::write(&newest)?));
            }
        }
        Ok(())
    }

    /// The newest checkpoint, if it is newer than the one that `known` was built on.
    fn on_newest_checkpoint(&self, known: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        for _ in 0..MAX_RACES {
            let Some(&newest) =
                checkpoint::list(&*self.store)?.first().filter(|&&newest| newest > known.base)
            else {
                break;
            };
            if let Some(snapshot) = checkpoint::read(&self.store, newest)? {
                return Ok(Arc::new(snapshot));
            }
        }
        Ok(known)
    }

    fn catch_up(&self, mut snapshot: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        let mut has_looked_for_checkpoint = false;
        while let Some(record) = read_record(&*self.store, snapshot.version().next())? {
            replay(Arc::make_mut(&mut snapshot), record)?;
            if snapshot.version().0 - snapshot.base.0 > 2 * CHECKPOINT_VERSIONS
                && !std::mem::replace(&mut has_looked_for_checkpoint, true)
            {
                snapshot = self.on_newest_checkpoint(snapshot)?;
            }
        }
        Ok(self.remember(snapshot))
    }

    fn remember(&self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        let mut newest = lock(&self.newest);
        if (snapshot.version(), snapshot.base) > (newest.version(), newest.base) {
            *newest = snapshot.clone();
        }
        snapshot
    }
}

/// Whether the record at this one's version is this one. A put whose reply is lost is repeated,
/// which settles the matter: one of the puts wins, or another writer's has.
fn put(store: &dyn Store, record: &Record) -> Result<bool> {
    let Transaction { id, version, .. } = record.transactions[0];
    let (path, bytes) = (record_path(version), frame::encode_json(Content::Record, record)?);
    let mut doubt: Option<Error> = None;
    for _ in 0..MAX_PUTS {
        let outcome = store.put_if_absent(&path, &bytes).and_then(|outcome| match outcome {
            Put::Exists if doubt.is_some() => {
                Ok(read_record(store, version)?.is_some_and(|found| found.transactions[0].id == id))
            }
            _ => Ok(outcome == Put::Created),
        });
        match outcome {
            Err(error) if doubt.is_some() || error.kind() == ErrorKind::OutcomeUnknown => doubt = Some(error),
            settled => return settled,
        }
    }
    let cause = doubt.map(|error| error.to_string()).unwrap_or_default();
    Err(Error::new(
        ErrorKind::OutcomeUnknown,
        format!(
            "outcome unknown: version {version} may be this commit; look at the history before trying again ({cause})"
        ),
    ))
}
