//! The files of a table's exports, and their names.

use std::sync::Arc;

use bytes::Bytes;
use lakebed_format::store::{Put, Store, path_within};
use lakebed_format::{DataFile, Error, Id, Result};
use lakebed_txlog::{ObjectId, Version};

use crate::metadata::Metadata;

/// The property with the last version that an export has seen.
pub(super) const VERSION: &str = "lakebed.version";
pub(super) const HINT: &str = "version-hint.text";

/// One metadata file.
#[derive(Clone, Debug)]
pub struct Export {
    /// Its place among the table's.
    pub number: u64,
    /// Its URL.
    pub url: String,
    /// What it says.
    pub metadata: Metadata,
}

impl Export {
    /// The last version that changed the table before it was made.
    pub fn version(&self) -> Version {
        Version(self.metadata.properties.get(VERSION).and_then(|version| version.parse().ok()).unwrap_or(0))
    }
}

/// Where a table's exports are.
pub struct Folder {
    pub(super) store: Arc<dyn Store>,
    lake_url: String,
    /// Its path within the lake.
    pub(super) path: String,
    /// The URL of the table, which holds it.
    pub location: String,
}

pub(super) fn metadata_name(number: u64) -> String {
    format!("v{number}.metadata.json")
}

/// The export that a file of ours was written for.
pub(super) fn export_number(name: &str) -> Option<u64> {
    let (number, rest) = name.strip_prefix('e')?.split_once('-')?;
    rest.get(..32)?.parse::<Id>().ok().and(number.parse().ok())
}

pub(super) fn metadata_number(name: &str) -> Option<u64> {
    name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok()
}

impl Folder {
    /// Creates it before the first export, as some engines write their manifests only into one that exists.
    pub fn create(&self) -> Result<()> {
        self.store.create_folder(&self.path)
    }

    /// That of a table.
    pub fn new(store: &Arc<dyn Store>, table: ObjectId) -> Self {
        let lake_url = store.url();
        Self {
            store: store.clone(),
            path: format!("tables/{}/metadata", table.0),
            location: format!("{lake_url}/tables/{}", table.0),
            lake_url,
        }
    }

    pub(super) fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    pub(super) fn url_of(&self, path: &str) -> String {
        format!("{}/{path}", self.lake_url)
    }

    /// The path within the lake that an export has for `file`. An inlined one has a copy.
    pub fn path_of_file(&self, file: &DataFile) -> String {
        file.location
            .own_path()
            .map_or_else(|| self.path_of(&format!("inlined-{}.parquet", file.id.0)), str::to_owned)
    }

    /// The path within the lake of a URL.
    pub fn path_in_lake<'a>(&self, url: &'a str) -> Option<&'a str> {
        path_within(&self.lake_url, url)
    }

    /// Whether a path has a name that Lakebed gives, so that no other engine can have written it.
    pub fn is_ours(path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        let stem = name.trim_start_matches("inlined-").split('.').next().unwrap_or_default();
        let has_id = stem.len() == 32 && stem.parse::<Id>().is_ok_and(|id| id.time_micros().is_some());
        has_id
            || name == HINT
            || name.ends_with(".sums")
            || metadata_number(name).or_else(|| export_number(name)).is_some()
    }

    /// A file here, by its URL at the time.
    pub(super) fn read(&self, url: &str) -> Result<Bytes> {
        let path = self.path_of(url.rsplit('/').next().unwrap_or_default());
        self.store.read(&path)?.ok_or_else(|| Error::gone(path))
    }

    /// Writes a file for the export `number`, and returns its URL.
    pub fn add(&self, number: u64, ending: &str, contents: &[u8]) -> Result<String> {
        let path = self.path_of(&format!("e{number}-{}{ending}", self.store.environment().new_id()));
        let mut upload = self.store.create(&path)?;
        upload.write(contents)?;
        upload.finish().map(|()| self.url_of(&path))
    }

    pub(super) fn export(&self, number: u64) -> Result<Option<Export>> {
        let path = self.path_of(&metadata_name(number));
        let metadata = self
            .store
            .read(&path)?
            .map(|bytes| Metadata::parse(&bytes).map_err(|error| error.within(&path)))
            .transpose()?;
        Ok(metadata.map(|metadata| Export { number, url: self.url_of(&path), metadata }))
    }

    fn hint(&self) -> Result<Option<u64>> {
        Ok(self
            .store
            .read(&self.path_of(HINT))?
            .and_then(|bytes| std::str::from_utf8(&bytes).ok()?.parse().ok()))
    }

    pub(super) fn newest_listed(&self) -> Result<Option<Export>> {
        let newest = self.store.list(&self.path)?.iter().filter_map(|name| metadata_number(name)).max();
        newest.map_or(Ok(None), |number| self.export(number))
    }

    /// The newest export, if there is any. It mends a hint that is behind.
    pub fn current(&self) -> Result<Option<Export>> {
        let hint = self.hint()?;
        let mut current = hint
            .map_or(Ok(None), |number| self.export(number))?
            .map_or_else(|| self.newest_listed(), |hinted| Ok(Some(hinted)))?;
        while let Some(next) = current.as_ref().map_or(Ok(None), |current| self.export(current.number + 1))? {
            current = Some(next);
        }
        current
            .iter()
            .filter(|current| Some(current.number) != hint)
            .try_for_each(|current| self.raise_hint(current.number))?;
        Ok(current)
    }

    pub(super) fn raise_hint(&self, number: u64) -> Result<()> {
        if self.hint()? < Some(number) {
            self.store.replace(&self.path_of(HINT), number.to_string().as_bytes())
        } else {
            Ok(())
        }
    }

    /// Publishes an export, unless another has its number.
    pub(super) fn put(&self, number: u64, metadata: &Metadata) -> Result<()> {
        if !metadata.snapshots.is_empty() {
            self.store.sync_folder(&self.path)?;
        }
        let json = serde_json::to_vec(metadata).map_err(|cause| Error::invalid(cause.to_string()))?;
        match self.store.put_if_absent(&self.path_of(&metadata_name(number)), &json)? {
            Put::Created => self.raise_hint(number),
            Put::Exists => Ok(()),
        }
    }
}
