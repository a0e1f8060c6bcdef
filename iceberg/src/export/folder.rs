//! The files of a table's exports, and their names.

use std::sync::Arc;

use bytes::Bytes;
use lakebed_format::store::{Put, Store, path_within};
use lakebed_format::{DataFile, Error, Id, Result};
use lakebed_txlog::{Object, ObjectId, Version};

use super::seal;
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
    pub fn new(store: &Arc<dyn Store>, table: &Object) -> Self {
        let (lake_url, folder) = (store.url(), table.folder());
        Self {
            store: store.clone(),
            path: format!("{folder}/metadata"),
            location: format!("{lake_url}/{folder}"),
            lake_url,
        }
    }

    /// That of the table `id` of `lake`, dropped or not.
    pub(super) fn within(lake: &lakebed_txlog::Snapshot, id: ObjectId) -> Option<Self> {
        lake.object_even_if_dropped(id).map(|table| Self::new(lake.store(), table))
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
        let name = url.rsplit('/').next().unwrap_or_default();
        let path = self.path_of(name);
        let contents = self.store.read(&path)?.ok_or_else(|| Error::gone(&path))?;
        seal::check_file(name, &contents).map(|()| contents).map_err(|error| error.within(path))
    }

    /// Writes a file for the export `number`, and returns its URL.
    pub fn add(&self, number: u64, ending: &str, contents: &[u8]) -> Result<String> {
        let (id, seal) = (self.store.environment().new_id(), seal::of_file(contents));
        let path = self.path_of(&format!("e{number}-{id}{seal}{ending}"));
        let mut upload = self.store.create(&path)?;
        upload.write(contents)?;
        upload.finish().map(|()| self.url_of(&path))
    }

    fn metadata_file(&self, number: u64) -> Result<Option<(u64, Bytes)>> {
        Ok(self.store.read(&self.path_of(&metadata_name(number)))?.map(|json| (number, json)))
    }

    pub(super) fn parse(&self, (number, json): (u64, Bytes)) -> Result<Export> {
        let path = self.path_of(&metadata_name(number));
        let metadata = seal::check_metadata(&json).and_then(|()| Metadata::parse(&json));
        Ok(Export {
            number,
            url: self.url_of(&path),
            metadata: metadata.map_err(|error| error.within(&path))?,
        })
    }

    pub(super) fn export(&self, number: u64) -> Result<Option<Export>> {
        self.metadata_file(number)?.map(|file| self.parse(file)).transpose()
    }

    pub(super) fn hint(&self) -> Result<Option<u64>> {
        Ok(self
            .store
            .read(&self.path_of(HINT))?
            .and_then(|bytes| std::str::from_utf8(&bytes).ok()?.parse().ok()))
    }

    /// The number and the bytes of the newest metadata file. It mends a hint that is behind.
    pub(super) fn newest(&self) -> Result<Option<(u64, Bytes)>> {
        let hint = self.hint()?;
        let mut newest = hint.map_or(Ok(None), |number| self.metadata_file(number))?;
        if newest.is_none() {
            let listed = self.store.list(&self.path)?.iter().filter_map(|name| metadata_number(name)).max();
            newest = listed.map_or(Ok(None), |number| self.metadata_file(number))?;
        }
        while let Some(next) =
            newest.as_ref().map_or(Ok(None), |(number, _)| self.metadata_file(number + 1))?
        {
            newest = Some(next);
        }
        newest
            .iter()
            .filter(|(number, _)| Some(*number) != hint)
            .try_for_each(|(number, _)| self.raise_hint(*number))?;
        Ok(newest)
    }

    /// Whether any file has been written for the first export.
    pub(super) fn has_begun_first(&self) -> Result<bool> {
        Ok(self.store.list(&self.path)?.iter().any(|name| export_number(name) == Some(1)))
    }

    /// The newest export, if there is any.
    pub fn current(&self) -> Result<Option<Export>> {
        self.newest()?.map(|file| self.parse(file)).transpose()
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
        match self.store.put_if_absent(&self.path_of(&metadata_name(number)), &seal::with_checksum(&json))? {
            Put::Created => self.raise_hint(number),
            Put::Exists => Ok(()),
        }
    }
}
