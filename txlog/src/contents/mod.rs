//! The files and the history of one table. Nothing of them is read until the table is used.

mod deletes;
mod earlier;
pub(crate) mod manifest;
mod pack;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use lakebed_format::store::Store;
use lakebed_format::{Location, Result};

use crate::frame::{self, Content};
use crate::parts::PartWriter;
use crate::recent::Recent;
use crate::record::Transaction;
use crate::{Horizon, ObjectId, Version, Write};
use manifest::Manifest;

/// A table's last manifest, and the transactions that have touched the table since.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    id: ObjectId,
    /// That of the manifest.
    pub path: Option<String>,
    /// The branch under which the checkpoint has that manifest, unless the trunk has it.
    stored_on: Option<ObjectId>,
    changes: Recent<Transaction>,
    loaded: OnceLock<Manifest>,
}

impl Contents {
    /// Those of a table that has just been created.
    pub fn new(id: ObjectId) -> Self {
        Self { id, path: None, stored_on: None, changes: Recent::default(), loaded: OnceLock::new() }
    }

    /// Those in the manifest at `path`, which the checkpoint has for the trunk or for `branch`.
    pub fn stored_at(id: ObjectId, path: String, branch: Option<ObjectId>) -> Self {
        Self { path: Some(path), stored_on: branch, ..Self::new(id) }
    }

    /// Those of a manifest that no checkpoint has yet.
    pub fn of_manifest(id: ObjectId, manifest: Manifest) -> Self {
        Self { loaded: manifest.into(), ..Self::new(id) }
    }

    pub fn apply(&mut self, transaction: &Arc<Transaction>) {
        self.loaded.get_mut().into_iter().for_each(|manifest| manifest.apply(self.id, transaction));
        self.changes.push(transaction.clone());
    }

    /// The same contents without their manifest. `base` gives a table of the trunk or a branch at the checkpoint.
    pub fn on<'a>(&self, base: impl Fn(Option<ObjectId>, ObjectId) -> Option<&'a Arc<Self>>) -> Self {
        let base = self.path.as_ref().and_then(|_| base(self.stored_on, self.id));
        let mut contents = base.map_or_else(|| Self::new(self.id), |base| (**base).clone());
        self.changes.iter().for_each(|transaction| contents.apply(transaction));
        contents
    }

    /// Whether its manifest has all that it holds.
    pub fn is_stored(&self) -> bool {
        self.path.is_some() && self.changes.last().is_none()
    }

    /// The version of the last transaction since its manifest.
    pub fn last_change(&self) -> Option<Version> {
        self.changes.last().map(|transaction| transaction.version)
    }

    /// Those of the transactions since its manifest.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.changes.iter().flat_map(|transaction| transaction.writes())
    }

    pub fn load(&self, store: &dyn Store) -> Result<&Manifest> {
        if let Some(manifest) = self.loaded.get() {
            return Ok(manifest);
        }
        let stored = self
            .path
            .as_ref()
            .map(|path| frame::read_named(store, path, Content::Manifest, |body, _| frame::from_json(&body)));
        let mut manifest: Manifest = stored.transpose()?.unwrap_or_default();
        self.changes.iter().for_each(|transaction| manifest.apply(self.id, transaction));
        Ok(self.loaded.get_or_init(|| manifest))
    }

    /// Adds the paths of its manifest, segments and packs.
    pub fn add_parts(&self, store: &dyn Store, parts: &mut BTreeSet<String>) -> Result<()> {
        let manifest = self.load(store)?;
        let Manifest { live, dead, deletes, dead_runs, touches, history, .. } = manifest;
        parts
            .extend(self.path.iter().cloned().chain(live.paths()).chain(dead.paths()).chain(deletes.paths()));
        parts.extend(dead_runs.paths().chain(touches.paths()).chain(history.paths()));
        let pack = |location: &Location| location.path().filter(|_| location.is_inlined()).map(str::to_owned);
        parts.extend(live.read(store, |_| true)?.filter_map(|entry| pack(&entry.file.location)));
        parts.extend(manifest.runs.iter().filter_map(|entry| pack(&entry.run.location)));
        parts.extend(dead.gather(store, |entry| pack(&entry.file.location))?);
        parts.extend(dead_runs.gather(store, |entry| pack(&entry.run.location))?);
        Ok(())
    }

    /// The same contents with a manifest that has all changes and nothing behind `horizon`, for the checkpoint of the
    /// trunk or of `branch`.
    pub fn stored(
        self: &Arc<Self>,
        parts: &PartWriter<'_>,
        horizon: Option<&Horizon>,
        branch: Option<ObjectId>,
    ) -> Result<Arc<Self>> {
        if !self.is_stored() || horizon.is_some() {
            let mut manifest = self.load(parts.store)?.clone();
            if manifest.store_recent(parts, horizon)? || !self.is_stored() {
                let path = parts.write("manifest", frame::encode_json(Content::Manifest, &manifest)?)?;
                return Ok(Arc::new(Self {
                    loaded: manifest.into(),
                    ..Self::stored_at(self.id, path, branch)
                }));
            }
        }
        Ok(if self.stored_on == branch {
            self.clone()
        } else {
            Arc::new(Self { stored_on: branch, ..(**self).clone() })
        })
    }
}
