//! The files and the history of one table. Nothing of them is read until the table is used.

mod deletes;
mod entries;
mod manifest;
mod pack;
mod view;

use std::sync::{Arc, OnceLock};

use lakebed_format::Result;
use lakebed_format::store::Store;

pub use entries::{FileEntry, HistoryEntry, Inlined, Totals};
pub(crate) use entries::{Flip, Layer, RunEntry};
pub use view::TableView;

use crate::ObjectId;
use crate::checkpoint::write_part;
use crate::frame::{self, Content};
use crate::record::Transaction;
use manifest::Manifest;

/// A table's last manifest, and the transactions that have touched the table since.
#[derive(Debug)]
pub(crate) struct Contents {
    id: ObjectId,
    path: Option<String>,
    changes: Vec<Arc<Transaction>>,
    loaded: OnceLock<Manifest>,
}

impl Contents {
    pub fn new(id: ObjectId, path: Option<String>) -> Self {
        Self { id, path, changes: Vec::new(), loaded: OnceLock::new() }
    }

    pub fn after(&self, transaction: &Arc<Transaction>) -> Self {
        let loaded = self.loaded.get().cloned().map_or_else(OnceLock::new, |mut manifest| {
            manifest.apply(self.id, transaction);
            manifest.into()
        });
        Self {
            id: self.id,
            path: self.path.clone(),
            changes: self.changes.iter().chain([transaction]).cloned().collect(),
            loaded,
        }
    }

    fn load(&self, store: &dyn Store) -> Result<&Manifest> {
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

    /// The same contents with a manifest that has all changes, and its path.
    pub fn stored(self: &Arc<Self>, store: &dyn Store) -> Result<(Arc<Self>, String)> {
        if let (Some(path), []) = (&self.path, &self.changes[..]) {
            return Ok((self.clone(), path.clone()));
        }
        let mut manifest = self.load(store)?.clone();
        manifest.store_recent(store)?;
        let path = write_part(store, "manifest", &frame::encode_json(Content::Manifest, &manifest)?)?;
        Ok((Arc::new(Self { loaded: manifest.into(), ..Self::new(self.id, Some(path.clone())) }), path))
    }
}
