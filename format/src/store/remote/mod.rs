//! A lake under a prefix of an object store that has conditional puts.

mod connect;
mod disk;
mod source;
mod upload;

use std::collections::HashSet;
use std::future::Future;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use super::{Listed, Put, Source, StorageOptions, Store, Turn, Upload};
use crate::{Environment, Error, ErrorKind, Result, SystemEnvironment, lock};
use disk::DiskCache;
use source::RemoteSource;

const MAX_RETRIES: usize = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// It is put twice, to see that the store refuses. A folder with drafts alone counts as empty.
const PROBE: &str = ".probe.draft";

#[derive(Clone)]
pub(super) struct RemoteStore {
    url: String,
    prefix: String,
    client: Arc<dyn ObjectStore>,
    /// It repeats nothing: a repeated conditional put would take its own first one for a rival's.
    careful: Arc<dyn ObjectStore>,
    is_probed: Arc<AtomicBool>,
    disk: Option<Arc<DiskCache>>,
    /// The last file that a part was read of.
    last_whole: Arc<Mutex<Option<(String, Bytes)>>>,
}

/// One object.
#[derive(Clone)]
struct Object {
    client: Arc<dyn ObjectStore>,
    path: Path,
    url: String,
}

impl Object {
    fn run<T: Send + 'static, F>(
        &self,
        action: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        connect::wait(request(self.client.clone(), self.path.clone()))?.map_err(|cause| {
            let kind = match cause {
                object_store::Error::NotFound { .. } if !cause.to_string().contains("NoSuchBucket") => {
                    ErrorKind::NotFound
                }
                object_store::Error::AlreadyExists { .. } => ErrorKind::AlreadyExists,
                object_store::Error::Generic { .. } | object_store::Error::JoinError { .. }
                    if action == "put" =>
                {
                    ErrorKind::OutcomeUnknown
                }
                _ => ErrorKind::Storage,
            };
            Error::new(kind, format!("cannot {action} {}: {cause}", self.url))
        })
    }

    fn read(&self) -> Result<Option<Bytes>> {
        let read = self.run("read", |client, path| async move { client.get(&path).await?.bytes().await });
        read.map(Some)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
    }

    fn write(&self, contents: Bytes) -> Result<()> {
        self.run("write", |client, path| async move { client.put(&path, contents.into()).await.map(drop) })
    }
}

impl RemoteStore {
    pub fn new(url: &str, options: &StorageOptions) -> Result<Self> {
        let url = url.trim_end_matches('/');
        let prefix = url.splitn(4, '/').nth(3).map_or(String::new(), |prefix| format!("{prefix}/"));
        Ok(Self {
            client: connect::client(url, options, MAX_RETRIES)?,
            careful: connect::client(url, options, 0)?,
            url: url.to_owned(),
            prefix,
            is_probed: Arc::default(),
            last_whole: Arc::default(),
            disk: DiskCache::from_environment().map(Arc::new),
        })
    }

    fn object(&self, path: &str) -> Result<Object> {
        let url = format!("{}/{path}", self.url);
        let path = Path::parse(format!("{}{path}", self.prefix))
            .map_err(|cause| Error::invalid(format!("{url}: {cause}")))?;
        Ok(Object { client: self.client.clone(), path, url })
    }

    /// A listing has finer times than the object itself.
    fn listed(&self, file: &ObjectMeta) -> Listed {
        let path = file.location.as_ref().strip_prefix(&self.prefix).unwrap_or_default().to_owned();
        Listed { path, size_bytes: file.size, modified_micros: file.last_modified.timestamp() * 1_000_000 }
    }

    /// The parts of checkpoints and the key runs have ids for names, and are read again and again.
    fn disk_for(&self, path: &str) -> Option<(Arc<DiskCache>, String)> {
        let (id, extension) = path.rsplit('/').next()?.split_once('.')?;
        let is_kept =
            ["manifest", "segment", "pack", "keys"].contains(&extension) && id.parse::<crate::Id>().is_ok();
        self.disk.clone().filter(|_| is_kept).map(|disk| (disk, id.to_owned()))
    }

    fn put_once(&self, path: &str, contents: &Bytes) -> Result<Put> {
        let (object, contents) =
            (Object { client: self.careful.clone(), ..self.object(path)? }, contents.clone());
        let put = object.run("put", |client, path| async move {
            client.put_opts(&path, contents.into(), PutMode::Create.into()).await
        });
        put.map(|_| Put::Created).or_else(|error| {
            if error.kind() == ErrorKind::AlreadyExists { Ok(Put::Exists) } else { Err(error) }
        })
    }

    fn put_surely(&self, path: &str, contents: Bytes) -> Result<Put> {
        let mut outcome = self.put_once(path, &contents);
        for attempt in 0..MAX_RETRIES / 2 {
            let Some(doubt) = outcome.clone().err().filter(|error| error.kind() == ErrorKind::OutcomeUnknown)
            else {
                break;
            };
            self.environment().sleep_up_to(FIRST_BACKOFF * (1 << attempt));
            outcome = match self.put_once(path, &contents) {
                Ok(Put::Created) => Ok(Put::Created),
                Ok(Put::Exists) if self.read(path).is_ok_and(|found| found.as_ref() == Some(&contents)) => {
                    Ok(Put::Created)
                }
                // Ours may have been there, and been deleted since.
                Ok(Put::Exists) => return Err(doubt),
                Err(_) => Err(doubt),
            };
        }
        outcome
    }

    fn probe(&self) -> Result<()> {
        for _ in 0..2 {
            let contents = Bytes::from(self.environment().new_id().to_string());
            let outcome = self.put_surely(PROBE, contents).or_else(|_| self.put_once(PROBE, &Bytes::new()));
            if outcome.map_err(|error| Error::new(ErrorKind::Storage, error.to_string()))? == Put::Exists {
                self.is_probed.store(true, Ordering::Relaxed);
                return Ok(());
            }
        }
        let message = format!(
            "{} ignores conditional puts (If-None-Match), so commits could overwrite each other; use a store that has them",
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
        let Some((disk, name)) = self.disk_for(path) else { return self.object(path)?.read() };
        disk.get(&name).map_or_else(
            || Ok(self.object(path)?.read()?.inspect(|bytes| disk.put(&name, bytes))),
            |bytes| Ok(Some(bytes)),
        )
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        let object = self.object(path)?;
        let size_bytes = object.run("read", |client, path| async move { client.head(&path).await })?.size;
        Ok(Arc::new(RemoteSource::new(object, size_bytes, None)))
    }

    fn open_known(&self, path: &str, size_bytes: u64) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(RemoteSource::new(self.object(path)?, size_bytes, self.disk_for(path))))
    }

    fn read_part(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let last = lock(&self.last_whole).clone().filter(|(last, _)| last == path);
        let whole = last
            .map_or_else(|| self.read(path), |(_, whole)| Ok(Some(whole)))?
            .ok_or_else(|| Error::not_found(path))?;
        *lock(&self.last_whole) = Some((path.to_owned(), whole.clone()));
        whole.read(range).map(|part| Bytes::copy_from_slice(&part))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn uncached(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self { disk: None, last_whole: Arc::default(), ..self.clone() }))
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
        Ok(Box::new(upload::RemoteUpload::new(self.object(path)?)))
    }

    fn sync_folder(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let found = self
            .object(folder)?
            .run("list", |client, path| async move { client.list_with_delimiter(Some(&path)).await })?;
        let paths = found.objects.iter().map(|object| &object.location).chain(&found.common_prefixes);
        Ok(paths.filter_map(Path::filename).map(str::to_owned).collect())
    }

    fn list_after(&self, folder: &str, name: &str) -> Result<Option<Vec<String>>> {
        let offset = self.object(&format!("{folder}/{name}"))?.path;
        let list =
            |client: Arc<dyn ObjectStore>, path| client.list_with_offset(Some(&path), &offset).try_collect();
        let found: Vec<ObjectMeta> = self.object(folder)?.run("list", list)?;
        Ok(Some(found.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect()))
    }

    fn walk(&self, folder: &str) -> Result<Vec<Listed>> {
        let found: Vec<ObjectMeta> =
            self.object(folder)?.run("list", |client, path| client.list(Some(&path)).try_collect())?;
        // Consoles make an empty object for each folder.
        let folders: HashSet<&str> = found
            .iter()
            .flat_map(|file| {
                file.location.as_ref().match_indices('/').map(|(end, _)| &file.location.as_ref()[..end])
            })
            .collect();
        let files = found.iter().filter(|file| file.size > 0 || !folders.contains(file.location.as_ref()));
        Ok(files.map(|file| self.listed(file)).collect())
    }

    fn describe(&self, path: &str) -> Result<Option<Listed>> {
        match self.object(path)?.run("read", |client, path| async move { client.head(&path).await }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(|file| Some(self.listed(&file))),
        }
    }

    fn delete(&self, path: &str) -> Result<()> {
        let deleted =
            self.object(path)?.run("delete", |client, path| async move { client.delete(&path).await });
        deleted.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// An object store has no locks, so there are no turns to wait for.
    fn take_turn(&self, _: &str) -> Option<Turn> {
        Some(Box::new(()))
    }

    fn is_turn_taken(&self, _: &str) -> bool {
        false
    }
}
