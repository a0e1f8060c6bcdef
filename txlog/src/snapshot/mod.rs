//! The lake at one version.

pub(crate) mod apply;
pub(crate) mod branches;
pub(crate) mod changes;
pub(crate) mod checkpoint;
mod retention;
pub(crate) mod spare;
pub(crate) mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Store, for_each};
use lakebed_format::{Error, ErrorKind, Id, Result};
use rpds::RedBlackTreeMapSync;

use crate::anchor::Anchor;
use crate::contents::Contents;
use crate::entries::{Moment, ObjectEntry};
use crate::record::{BACKUP, CATALOG_PREFIXES, Features};
use crate::retention::Retention;
use crate::segment::Shelf;
use crate::{Object, ObjectId, TableView, Version};
use branches::{Branch, OnBranch};
use spare::Spare;

/// Twice that of a catalog, a schema, an object and a table of its state. Only damage leads further.
pub(crate) const MAX_DEPTH: usize = 8;

/// The contents of tables, by their ids.
pub(crate) type Tables = RedBlackTreeMapSync<ObjectId, Arc<Contents>>;

/// The objects of one version. Its maps share their nodes with those of other versions, so a commit copies few.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub by_id: RedBlackTreeMapSync<ObjectId, Arc<ObjectEntry>>,
    by_name: RedBlackTreeMapSync<(Option<ObjectId>, String), ObjectId>,
}

impl Catalog {
    pub fn insert(&mut self, entry: Arc<ObjectEntry>) {
        self.by_name.insert_mut((entry.object.parent, entry.object.name.to_lowercase()), entry.object.id);
        self.by_id.insert_mut(entry.object.id, entry);
    }

    pub fn remove(&mut self, id: ObjectId) -> Option<Arc<ObjectEntry>> {
        let entry = self.by_id.get(&id)?.clone();
        self.by_id.remove_mut(&id);
        self.by_name.remove_mut(&(entry.object.parent, entry.object.name.to_lowercase()));
        Some(entry)
    }

    fn find(&self, parent: Option<ObjectId>, name: &str) -> Option<ObjectId> {
        self.by_name.get(&(parent, name.to_lowercase())).copied()
    }

    fn children(&self, parent: Option<ObjectId>) -> impl Iterator<Item = &Arc<ObjectEntry>> {
        let names =
            self.by_name.range((parent, String::new())..).take_while(move |((other, _), _)| *other == parent);
        names.filter_map(|(_, id)| self.by_id.get(id))
    }
}

impl FromIterator<Arc<ObjectEntry>> for Catalog {
    fn from_iter<I: IntoIterator<Item = Arc<ObjectEntry>>>(entries: I) -> Self {
        let mut catalog = Self::default();
        entries.into_iter().for_each(|entry| catalog.insert(entry));
        catalog
    }
}

/// The lake at one version. It never changes, and it can go back to any earlier one.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) moment: Moment,
    /// That of the newest transaction that it has seen.
    pub(crate) id: Id,
    /// The newest file of the log that it rests on.
    pub(crate) anchor: Option<Arc<Anchor>>,
    pub(crate) features: Features,
    pub(crate) catalog: Catalog,
    /// Earlier states of objects, and dropped ones.
    pub(crate) retired: Shelf<ObjectEntry>,
    pub(crate) timeline: Shelf<Moment>,
    /// Of dropped tables too.
    pub(crate) tables: Tables,
    /// The version of the checkpoint that this was built on.
    pub(crate) base: Version,
    pub(crate) spare: Arc<Spare>,
    pub(crate) tail: Tail,
    /// The last sequence number of each application.
    pub(crate) applications: Arc<BTreeMap<String, u64>>,
    /// Whether its version is a transaction that is still being prepared.
    pub(crate) is_preview: bool,
    pub(crate) retention: Arc<Retention>,
    /// The lake at the first VACUUM after `base`. The next checkpoint must be of just that version.
    pub(crate) due_root: Option<Arc<Snapshot>>,
    /// The branches by their ids, if it shows the trunk.
    pub(crate) branches: Arc<BTreeMap<ObjectId, Arc<Branch>>>,
    /// The branch and the trunk, if it shows a branch.
    pub(crate) on: Option<Arc<OnBranch>>,
}

/// What the transactions since the last checkpoint amount to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tail {
    pub records: usize,
    /// Added or removed.
    pub files: usize,
    pub deletions: usize,
    pub attached_bytes: usize,
}

impl Snapshot {
    pub(crate) fn empty(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            moment: Moment::default(),
            id: Id::default(),
            anchor: None,
            features: Features::default(),
            catalog: Catalog::default(),
            retired: Shelf::default(),
            timeline: Shelf::default(),
            tables: RedBlackTreeMapSync::default(),
            base: Version::default(),
            spare: Arc::default(),
            tail: Tail::default(),
            applications: Arc::default(),
            is_preview: false,
            retention: Arc::default(),
            due_root: None,
            branches: Arc::default(),
            on: None,
        }
    }

    /// Where the lake is.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Its version.
    pub fn version(&self) -> Version {
        self.moment.version
    }

    /// When that was committed, in microseconds since 1970.
    pub fn time_micros(&self) -> i64 {
        self.moment.time_micros
    }

    /// The greatest sequence number that `application` has committed. Going back in time does not lower it.
    pub fn application_sequence(&self, application: &str) -> Option<u64> {
        self.applications.get(application).copied()
    }

    /// The object with this id.
    pub fn object(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.catalog.by_id.get(&id).map(|entry| &entry.object)
    }

    /// All objects.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.catalog.by_id.values().map(|entry| &entry.object)
    }

    /// How many objects there are.
    pub fn object_count(&self) -> usize {
        self.catalog.by_id.size()
    }

    /// The earlier states of objects that VACUUM has left, in no order.
    pub fn former_objects(&self) -> Result<Vec<Arc<Object>>> {
        self.read(|lake| {
            Ok(lake.retired.read(&*self.store, |_| true)?.map(|entry| entry.object.clone()).collect())
        })
    }

    /// The last moment that `is_early` holds for, as it does for all before.
    pub(crate) fn last_moment(&self, is_early: impl Fn(&Moment) -> bool) -> Result<Option<Arc<Moment>>> {
        self.read(|lake| lake.timeline.last_where(&*self.store, &is_early))
    }

    /// The object called `name`, in any letter case, within `parent` or among the catalogs.
    pub fn find(&self, parent: Option<ObjectId>, name: &str) -> Option<&Arc<Object>> {
        self.object(self.catalog.find(parent, name)?)
    }

    /// The objects within `parent`, or the catalogs, by name.
    pub fn children(&self, parent: Option<ObjectId>) -> impl Iterator<Item = &Arc<Object>> {
        self.catalog.children(parent).map(|entry| &entry.object)
    }

    /// The names of an object's catalog and schema, as far as it has them, and its own.
    pub fn path(&self, object: &Object) -> Vec<String> {
        let mut path: Vec<_> =
            self.lineage(object).take(MAX_DEPTH).map(|object| object.name.clone()).collect();
        path.reverse();
        path
    }

    /// Whether the lake is a backup, which can only be read.
    pub fn is_backup(&self) -> bool {
        self.features.writer.contains(BACKUP)
    }

    /// Fails if the lake is a backup, or needs a feature of its writers that this release lacks.
    pub fn check_writable(&self) -> Result<()> {
        self.features.check_writable()
    }

    /// Whether any catalog has had a storage prefix of its own.
    pub fn has_catalog_prefixes(&self) -> bool {
        self.features.writer.contains(CATALOG_PREFIXES)
    }

    /// The catalog that is or holds the object `id`.
    pub fn catalog_of(&self, id: ObjectId) -> Option<&Object> {
        self.lineage(self.object(id)?).take(MAX_DEPTH).last()
    }

    /// An object, the one that holds it, and so on.
    pub fn lineage<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Object> {
        std::iter::successors(Some(object), |object| self.object(object.parent?).map(|parent| &**parent))
    }

    /// The files and the history of a table.
    pub fn table(&self, id: ObjectId) -> Result<TableView> {
        self.check_retained(id, self.version())?;
        Ok(TableView::new(self, self.tables[&id].clone()))
    }

    /// Reads what a first query would wait two round trips for, if the lake has few tables. Whoever needs a part that
    /// cannot be read meets its failure.
    pub(crate) fn fetch_small_tables(&self) {
        const MAX_TABLES: usize = 16;
        const MAX_FILES: usize = 1024;
        let live = self.catalog.by_id.keys().filter_map(|id| self.tables.get(id));
        let tables: Vec<_> = live.filter(|contents| contents.path.is_some()).take(MAX_TABLES + 1).collect();
        let fetch = |contents: &&Arc<Contents>| {
            let files = &contents.load(&*self.store)?.live;
            let is_small = files.segments.iter().map(|segment| segment.entries).sum::<usize>() <= MAX_FILES;
            files.read(&*self.store, |_| is_small).map(drop)
        };
        if tables.len() <= MAX_TABLES {
            let _ = for_each(&*self.store, &tables, fetch);
        }
    }

    /// The lake at an earlier version.
    pub fn at(&self, version: Version) -> Result<Self> {
        if !self.retention.lake.retains(version) {
            return Err(Error::expired(format!(
                "the lake is retained from version {} on, and not at {version}",
                self.retention.lake.version
            )));
        }
        let moment =
            self.last_moment(|moment| moment.version <= version)?.filter(|_| version <= self.version());
        let moment = moment.ok_or_else(|| {
            Error::not_found(format!("there is no version {version}; the newest is {}", self.version()))
        })?;
        Ok(Self {
            moment: *moment,
            catalog: self.catalog_at(version)?,
            branches: Arc::default(),
            ..self.clone()
        })
    }

    fn catalog_at(&self, version: Version) -> Result<Catalog> {
        match &self.on {
            Some(on) => self.branch_catalog_at(on, version),
            None => self.entries_at(version, &Vec::from_iter(self.catalog.by_id.values())),
        }
    }

    /// Those of the retired entries and of `live` that held at `version`.
    fn entries_at(&self, version: Version, live: &[&Arc<ObjectEntry>]) -> Result<Catalog> {
        let held = |entry: &&Arc<ObjectEntry>| {
            entry.added <= version && entry.removed.is_none_or(|removed| version < removed)
        };
        self.read(|lake| {
            let retired = lake.retired.read(&*self.store, |segment| {
                segment.first_version <= version && version < segment.last_version
            })?;
            Ok(retired.chain(live.iter().copied()).filter(held).cloned().collect())
        })
    }

    /// The lake as the commit of `version` left it. If a VACUUM has taken that since, its tables cannot be read.
    pub(crate) fn as_committed(&self, version: Version) -> Result<Self> {
        if version == self.version() {
            return Ok(self.clone());
        }
        match self.at(version) {
            Err(error) if error.kind() == ErrorKind::Expired => {
                let moment = self.last_moment(|moment| moment.version <= version)?;
                Ok(Self {
                    moment: *moment.filter(|moment| moment.version == version).ok_or(error)?,
                    ..self.clone()
                })
            }
            outcome => outcome,
        }
    }

    /// The newest version that was committed at or before an instant, if the lake is that old.
    pub fn version_at(&self, time_micros: i64) -> Result<Option<Version>> {
        let moment = self.last_moment(|moment| moment.time_micros <= time_micros)?;
        let oldest = self.retention.lake.version;
        if moment.as_ref().map_or(Version(0), |moment| moment.version) < oldest {
            return Err(Error::expired(format!(
                "the lake is retained from version {oldest} on, which is later than that time"
            )));
        }
        Ok(moment.map(|moment| moment.version.min(self.version())))
    }
}
