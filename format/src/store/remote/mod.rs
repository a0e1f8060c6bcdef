//! A lake under a prefix of an object store that has conditional puts.

mod bucket;
mod connect;
#[cfg(feature = "s3")]
mod credentials;
mod disk;
mod extent;
mod hedge;
mod http;
mod network;
mod object;
mod parts;
#[cfg(feature = "s3")]
mod s3;
mod source;
#[cfg(feature = "s3")]
mod sts;
mod upload;
mod vended;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions};

use super::{
    Answer, Bucket, Listed, Put, Source, StorageOptions, Store, Upload, VendedCredentials, put_conditionally,
};
use crate::{Environment, Error, ErrorKind, Result, SystemEnvironment, lock};
use connect::Clients;
use disk::DiskCache;
use hedge::Pace;
use http::{Progress, UNNAMEABLE, Witness};
use object::{Object, if_found};
use parts::RecentParts;
use source::{RemoteSource, SMALL_BYTES};

/// It is put twice, to see that the store refuses. A folder with drafts alone counts as empty.
const PROBE: &str = ".probe.draft";

#[derive(Clone)]
pub(super) struct RemoteStore {
    url: String,
    prefix: String,
    clients: Clients,
    secrets: Arc<[String]>,
    is_probed: Arc<AtomicBool>,
    disk: Option<Arc<DiskCache>>,
    parts: Arc<RecentParts>,
    pace: Arc<Pace>,
}

/// Whether this is the empty object that a console (`name/`) or Hadoop (`name_$folder$`) makes for a folder.
fn is_folder_marker(object: &ObjectMeta) -> bool {
    let name = object.location.filename().unwrap_or_default();
    object.size == 0 && (name == UNNAMEABLE || name.ends_with("_$folder$"))
}

/// Whether `path` is a part of a checkpoint. Those have ids for names, and are read again and again.
fn is_part(path: &str) -> bool {
    let name = path.rsplit('/').next().and_then(|name| name.split_once('.'));
    name.is_some_and(|(id, extension)| {
        ["manifest", "segment", "pack"].contains(&extension) && id.parse::<crate::Id>().is_ok()
    })
}

impl RemoteStore {
    pub fn new(url: &str, options: &StorageOptions, vended: Option<&Arc<VendedCredentials>>) -> Result<Self> {
        let url = url.trim_end_matches('/');
        let prefix = url.splitn(4, '/').nth(3).map_or(String::new(), |prefix| format!("{prefix}/"));
        let credentials = options.0.iter().filter(|(key, _)| StorageOptions::is_credential(key));
        Ok(Self {
            clients: match vended {
                Some(vended) => vended::clients(url, options, vended)?,
                None => Clients::new(url, options)?,
            },
            secrets: credentials.map(|(_, value)| value.trim().to_owned()).collect(),
            url: url.to_owned(),
            prefix,
            is_probed: Arc::default(),
            parts: Arc::default(),
            pace: Arc::default(),
            disk: DiskCache::from_environment()?.map(Arc::new),
        })
    }

    fn object(&self, path: &str) -> Result<Object> {
        let url = format!("{}/{path}", self.url);
        if path.split('/').any(|part| part == UNNAMEABLE) {
            return Err(Error::invalid(format!(
                "cannot read {url}: where {UNNAMEABLE} stands, its key has `//`, `.`, `..` or a control \
                 character; rename the object, or use a pattern that leaves it out"
            )));
        }
        let path = Path::parse(format!("{}{path}", self.prefix))
            .map_err(|cause| Error::invalid(format!("{url}: {cause}")))?;
        let (client, lacks_credentials) = (self.clients.usual.clone(), self.clients.lacks_credentials);
        Ok(Object {
            client,
            lacks_credentials,
            secrets: self.secrets.clone(),
            pace: self.pace.clone(),
            path,
            url,
        })
    }

    /// A listing has finer times than the object itself.
    fn listed(&self, file: &ObjectMeta) -> Listed {
        let path = file.location.as_ref().strip_prefix(&self.prefix).unwrap_or_default().to_owned();
        Listed { path, size_bytes: file.size, modified_micros: file.last_modified.timestamp() * 1_000_000 }
    }

    /// The cache, if it keeps `path` whole.
    fn disk_for(&self, path: &str) -> Option<&Arc<DiskCache>> {
        self.disk.as_ref().filter(|_| is_part(path))
    }

    /// A whole object that never changes, from a cache if one has it.
    fn read_kept(&self, path: &str) -> Result<Bytes> {
        self.parts.get(path, || {
            let (object, disk) = (self.object(path)?, self.disk_for(path));
            if let Some(bytes) = disk.and_then(|disk| disk.get(&object.url)) {
                return Ok(bytes);
            }
            let (_, bytes) = object.read(GetOptions::new(), 0)?;
            disk.inspect(|disk| disk.put(&object.url, &bytes));
            Ok(bytes)
        })
    }

    fn put_once(&self, object: &Object, contents: Bytes) -> Answer {
        let witness = Witness::default();
        let mut options = PutOptions::from(if self.clients.guard_header.is_some() {
            PutMode::Overwrite
        } else {
            PutMode::Create
        });
        options.extensions.insert(witness.clone());
        let put = object
            .run("put", |client, path| async move { client.put_opts(&path, contents.into(), options).await });
        let Err(failure) = put else { return Answer::Settled(Put::Created) };
        let progress = *lock(&witness.0);
        match progress {
            // A request that nobody waits for any more may still be sent.
            _ if failure.kind() != ErrorKind::Storage && failure.kind() != ErrorKind::NotFound => {
                Answer::Unknown(failure)
            }
            Progress::Unsent => Answer::Refused(failure),
            Progress::Unconnected => Answer::Busy(failure),
            Progress::Unanswered => Answer::Unknown(failure),
            Progress::Answered(status) => Answer::of_failure(status, failure),
        }
    }

    fn put_surely(&self, path: &str, contents: Bytes) -> Result<Put> {
        let object = Object { client: self.clients.careful.clone(), ..self.object(path)? };
        put_conditionally(
            self.environment(),
            || self.put_once(&object, contents.clone()),
            || self.read(path).is_ok_and(|found| found.as_ref() == Some(&contents)),
        )
    }

    fn probe(&self) -> Result<()> {
        let object = Object { client: self.clients.careful.clone(), ..self.object(PROBE)? };
        for _ in 0..2 {
            let contents = Bytes::from(self.environment().new_id().to_string());
            // It does not matter whose put has created the file, so a request that was lost leaves no doubt.
            let request = || match self.put_once(&object, contents.clone()) {
                Answer::Unknown(failure) => Answer::Busy(failure),
                answer => answer,
            };
            if put_conditionally(self.environment(), request, || false)? == Put::Exists {
                self.is_probed.store(true, Ordering::Relaxed);
                return Ok(());
            }
        }
        let (header, advice) = match self.clients.guard_header {
            Some(header) => (header, "use a bucket that has never had versioning"),
            None => ("If-None-Match", "use a store that has them"),
        };
        let message = format!(
            "{} ignores conditional puts ({header}), so commits could overwrite each other; {advice}",
            self.url
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

impl Store for RemoteStore {
    fn location(&self) -> String {
        self.url.clone()
    }

    fn environment(&self) -> &dyn Environment {
        &SystemEnvironment
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match is_part(path) {
            true => if_found(self.read_kept(path)),
            false => Ok(self.object(path)?.read_whole()?.map(|(_, bytes)| bytes)),
        }
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        let object = self.object(path)?;
        let found = object.describe()?;
        Ok(Arc::new(RemoteSource::replaceable(object, found, None)))
    }

    fn open_listed(&self, path: &str, size_bytes: u64) -> Result<Arc<dyn Source>> {
        if size_bytes == 0 || size_bytes > SMALL_BYTES {
            return self.open(path);
        }
        let object = self.object(path)?;
        let (found, bytes) = object.read(GetOptions::new().with_range(Some(0..size_bytes)), size_bytes)?;
        // It may have been replaced since it was listed.
        let whole = Some(bytes).filter(|bytes| bytes.len() as u64 == found.size);
        Ok(Arc::new(RemoteSource::replaceable(object, found, whole)))
    }

    fn open_known(&self, path: &str, size_bytes: u64, tail_crc: u32) -> Result<Arc<dyn Source>> {
        let object = self.object(path)?;
        let copy = self.disk.as_ref().map(|disk| disk.partial_copy(&object.url, size_bytes, tail_crc));
        Ok(Arc::new(RemoteSource::new(object, size_bytes, copy)))
    }

    fn read_part(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let whole = self.read_kept(path)?;
        whole.read(range).map(|part| Bytes::copy_from_slice(&part))
    }

    fn as_bucket(&self) -> Option<&dyn Bucket> {
        Some(self)
    }

    fn uncached(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self { disk: None, parts: Arc::default(), ..self.clone() }))
    }

    fn nested(&self, folder: &str) -> Result<Option<Arc<dyn Store>>> {
        let (url, prefix) = (format!("{}/{folder}", self.url), format!("{}{folder}/", self.prefix));
        Ok(Some(Arc::new(Self { url, prefix, parts: Arc::default(), ..self.clone() })))
    }

    fn replace(&self, path: &str, contents: &[u8]) -> Result<()> {
        self.object(path)?.write(Bytes::copy_from_slice(contents))
    }

    fn put_if_absent(&self, path: &str, contents: &[u8]) -> Result<Put> {
        if !self.is_probed.load(Ordering::Relaxed) {
            self.probe()?;
        }
        self.put_surely(path, Bytes::copy_from_slice(contents))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::RemoteUpload::new(self.object(path)?, self.disk_for(path).cloned())))
    }

    fn sync_folder(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let found = self
            .object(folder)?
            .run("list", |client, path| async move { client.list_with_delimiter(Some(&path)).await })?;
        let files = found.objects.iter().filter(|object| !is_folder_marker(object));
        let paths = files.map(|object| &object.location).chain(&found.common_prefixes);
        Ok(paths.filter_map(Path::filename).map(str::to_owned).collect())
    }

    fn walk(&self, folder: &str) -> Result<Vec<Listed>> {
        let found: Vec<ObjectMeta> =
            self.object(folder)?.run("list", |client, path| client.list(Some(&path)).try_collect())?;
        // Some tools mark a folder with an empty object of just its name.
        let folders: HashSet<&str> = found
            .iter()
            .flat_map(|file| {
                file.location.as_ref().match_indices('/').map(|(end, _)| &file.location.as_ref()[..end])
            })
            .collect();
        let files = found.iter().filter(|file| file.size > 0 || !folders.contains(file.location.as_ref()));
        Ok(files.filter(|file| !is_folder_marker(file)).map(|file| self.listed(file)).collect())
    }

    fn describe(&self, path: &str) -> Result<Option<Listed>> {
        Ok(if_found(self.object(path)?.describe())?.map(|file| self.listed(&file)))
    }

    fn delete(&self, path: &str) -> Result<()> {
        let deleted =
            self.object(path)?.run("delete", |client, path| async move { client.delete(&path).await });
        if_found(deleted).map(drop)
    }
}
