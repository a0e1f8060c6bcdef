//! A lake at one version.

use std::sync::{Arc, Mutex, Weak};

use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, Result};
use lakebed_txlog::{Kind, Object, ObjectId, Version};

use crate::reads::Reads;
use crate::{CommitMetrics, Lake, Name};

/// All tables of a lake at one version. Later commits do not change it.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) lake: Lake,
    pub(crate) log: Arc<lakebed_txlog::Snapshot>,
    pub(crate) commit: Option<Arc<CommitMetrics>>,
    /// Where its reads are noted, if it is a transaction's.
    pub(crate) reads: Weak<Mutex<Reads>>,
    /// The later version from which it was reached by time travel.
    pub(crate) reached_from: Option<Arc<lakebed_txlog::Snapshot>>,
}

impl Snapshot {
    pub(crate) fn new(lake: Lake, log: Arc<lakebed_txlog::Snapshot>) -> Self {
        Self { lake, log, commit: None, reads: Weak::new(), reached_from: None }
    }

    /// The later version from which it was reached by time travel.
    pub(crate) fn newest(&self) -> Option<Self> {
        self.reached_from.clone().map(|log| Self::new(self.lake.clone(), log))
    }

    /// What the commit did that returned this snapshot, if one did.
    pub fn commit_metrics(&self) -> Option<CommitMetrics> {
        self.commit.as_deref().copied()
    }

    /// Its version.
    pub fn version(&self) -> Version {
        self.log.version()
    }

    /// When that was committed, in microseconds since 1970.
    pub fn time_micros(&self) -> i64 {
        self.log.time_micros()
    }

    /// The lake at an earlier version, as far as VACUUM has left it.
    pub fn at_version(&self, version: Version) -> Result<Self> {
        let reached_from = Some(self.reached_from.as_ref().unwrap_or(&self.log).clone());
        Ok(Self { reached_from, ..Self::new(self.lake.clone(), Arc::new(self.log.at(version)?)) })
    }

    /// The lake as it was at an instant, in microseconds since 1970.
    pub fn at_time(&self, time_micros: i64) -> Result<Self> {
        match self.log.version_at(time_micros)? {
            Some(version) => self.at_version(version),
            None => {
                let [asked, created] = [time_micros, self.log.at(Version(0))?.time_micros()]
                    .map(|micros| timestamp_text(micros, 1_000_000));
                Err(Error::not_found(format!(
                    "the lake did not exist at {asked} UTC; it was created at {created} UTC"
                )))
            }
        }
    }

    /// The greatest number that `application` has committed through [`Transaction::once`](crate::Transaction::once).
    pub fn application_sequence(&self, application: &str) -> Option<u64> {
        self.log.application_sequence(application)
    }

    /// The full names of all tables.
    pub fn table_names(&self) -> Vec<Name> {
        let objects = self
            .log
            .children(None)
            .flat_map(|catalog| self.log.children(Some(catalog.id)))
            .flat_map(|schema| self.log.children(Some(schema.id)));
        objects
            .filter(|object| object.as_table().is_some())
            .map(|table| self.log.path(table).into())
            .collect()
    }
}

impl Snapshot {
    pub(crate) fn lake(&self) -> &Lake {
        &self.lake
    }

    pub(crate) fn log(&self) -> &lakebed_txlog::Snapshot {
        &self.log
    }

    pub(crate) fn object(&self, name: &Name, levels: usize) -> Result<&Arc<Object>> {
        let path = name.completed(levels)?;
        let missing = || {
            Error::not_found(format!(
                "{} {} does not exist",
                ["catalog", "schema", "table"][levels - 1],
                path.join(".")
            ))
        };
        self.log.find(self.parent(&path)?, path[levels - 1]).ok_or_else(missing)
    }

    /// What holds the object at `path`.
    pub(crate) fn parent(&self, path: &[&str]) -> Result<Option<ObjectId>> {
        let above: Vec<String> = path[..path.len() - 1].iter().map(|&part| part.to_owned()).collect();
        match (!above.is_empty()).then(|| self.object(&above.into(), path.len() - 1)).transpose()? {
            Some(parent) if parent.kind == Kind::ExternalCatalog => Err(Error::invalid(format!(
                "catalog {} is external: its tables can only be queried, through SQL",
                parent.name
            ))),
            parent => Ok(parent.map(|parent| parent.id)),
        }
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot").field("lake", &self.lake).field("version", &self.version()).finish()
    }
}

impl Lake {
    /// The newest version.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.shown(self.log.latest()?)
    }

    pub(crate) fn last_known(&self) -> Result<Snapshot> {
        self.shown(self.log.last_known())
    }

    /// The version `trunk` as this handle sees it.
    pub(crate) fn shown(&self, trunk: Arc<lakebed_txlog::Snapshot>) -> Result<Snapshot> {
        let on_branch = self.branch.map(|id| trunk.on_branch(id)).transpose()?;
        Ok(Snapshot::new(self.clone(), on_branch.map_or(trunk, Arc::new)))
    }
}
