//! Finds the store of a path or a URL.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::{
    Listed, LocalStore, Source, StorageOptions, Store, Upload, VendedCredentials, open_outside_file, paths,
    real_path,
};
use crate::{Error, Result, lock};

const HDFS: &str = "hdfs://";

/// The path of a local file, in any of its spellings.
pub fn local_path(url: &str) -> Option<&str> {
    url.strip_prefix("file://")
        .or_else(|| url.strip_prefix("file:"))
        .or((!url.contains("://")).then_some(url))
}

/// Whether `url` is in an object store.
pub fn is_remote_url(url: &str) -> bool {
    local_path(url).is_none()
}

/// What `url` has after `folder`, if it is beneath that.
pub fn path_within<'a>(folder: &str, url: &'a str) -> Option<&'a str> {
    fn divided(url: &str) -> (Option<&str>, &str) {
        match url.split_once("://") {
            Some(("s3" | "s3a" | "s3n", rest)) => (Some("s3"), rest),
            _ => local_path(url).map_or((Some(""), url), |path| (None, path)),
        }
    }
    let (folder, url) = (divided(folder), divided(url));
    let rest = url.1.strip_prefix(folder.1.trim_end_matches('/'))?.strip_prefix('/')?;
    (folder.0 == url.0 && !rest.split('/').any(|part| ["", ".", ".."].contains(&part))).then_some(rest)
}

/// The store at a folder's path, or at a URL such as `s3://bucket/prefix`.
pub fn open(location: &Path, options: &StorageOptions) -> Result<Arc<dyn Store>> {
    let Some(url) = location.to_str() else { return Ok(Arc::new(LocalStore::new(location)?)) };
    match local_path(url) {
        Some(path) => Ok(Arc::new(LocalStore::new(path)?)),
        None if url.starts_with(HDFS) => Err(Error::unsupported("a lake in HDFS, which Lakebed only reads,")),
        None => remote(url, options, None),
    }
}

#[cfg(feature = "remote")]
fn remote(
    url: &str,
    options: &StorageOptions,
    vended: Option<&Arc<VendedCredentials>>,
) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(super::remote::RemoteStore::new(url, options, vended)?))
}

#[cfg(not(feature = "remote"))]
fn remote(url: &str, _: &StorageOptions, _: Option<&Arc<VendedCredentials>>) -> Result<Arc<dyn Store>> {
    Err(unknown_scheme(url))
}

#[cfg(feature = "hdfs")]
fn hdfs(url: &str, options: &StorageOptions) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(super::hdfs::HdfsStore::new(url, options)?))
}

#[cfg(not(feature = "hdfs"))]
fn hdfs(_: &str, _: &StorageOptions) -> Result<Arc<dyn Store>> {
    Err(Error::unsupported("hdfs:// in this build (the feature hdfs adds it)"))
}

pub(super) fn unknown_scheme(url: &str) -> Error {
    let scheme = url.split("://").next().unwrap_or_default();
    Error::unsupported(format!(
        "{scheme}:// in this build (the feature s3 adds s3://, oss:// and cos://, gcs adds gs://, and azure az://)"
    ))
}

/// Reads and writes files by their paths or URLs, wherever they are.
#[derive(Clone)]
pub struct Outside {
    home: (String, Arc<dyn Store>),
    options: StorageOptions,
    /// They take the place of all other credentials.
    vended: Option<Arc<VendedCredentials>>,
    buckets: Arc<Mutex<BTreeMap<String, Arc<dyn Store>>>>,
    is_confined: bool,
    /// The only schemes of URLs that it follows, if it reaches no local file and not every store.
    schemes: Option<&'static [&'static str]>,
    /// The folders whose files it neither reads, lists nor writes.
    closed_folders: Vec<String>,
    /// Why it writes and deletes no file, if it does not.
    read_only_reason: Option<&'static str>,
}

/// Whether `url` is `folder` or beneath it, through whichever links.
fn is_beneath(folder: &str, url: &str) -> bool {
    match (real_path(url), real_path(folder)) {
        (Some(path), Some(folder)) => path.starts_with(folder),
        _ => {
            // A store takes `a//b/` for `a/b`.
            let (scheme, rest) = url.split_once("://").unwrap_or_default();
            let parts = Vec::from_iter(rest.split('/').filter(|part| !["", ".", ".."].contains(part)));
            path_within(folder, &format!("{scheme}://{}/file", parts.join("/"))).is_some()
        }
    }
}

enum Place<'a> {
    Local(&'a Path),
    In(Arc<dyn Store>, &'a str),
}

impl Outside {
    /// What is within `home` is read through that.
    pub fn new(home: Arc<dyn Store>, options: StorageOptions) -> Self {
        Self {
            home: (home.url(), home),
            options,
            vended: None,
            buckets: Arc::default(),
            is_confined: false,
            schemes: None,
            closed_folders: Vec::new(),
            read_only_reason: None,
        }
    }

    /// One that reaches nothing but `home`, which is not in a local folder.
    pub fn confined(home: Arc<dyn Store>) -> Self {
        Self { is_confined: true, ..Self::new(home, StorageOptions::default()) }
    }

    /// The same, with more settings for remote stores.
    pub fn with_options(&self, more: impl IntoIterator<Item = (String, String)>) -> Self {
        let options = self.options.overridden_by(&StorageOptions(more.into_iter().collect()));
        Self { options, buckets: Arc::default(), ..self.clone() }
    }

    /// The same, which signs its requests with the credentials that a catalog gives out.
    pub fn with_vended(&self, vended: VendedCredentials) -> Self {
        let mut options = self.options.clone();
        options.0.retain(|key, _| !StorageOptions::is_credential(key));
        Self { options, vended: Some(Arc::new(vended)), buckets: Arc::default(), ..self.clone() }
    }

    /// The same, which follows only URLs with one of `schemes`.
    pub fn with_schemes(self, schemes: &'static [&'static str]) -> Self {
        Self { schemes: Some(schemes), ..self }
    }

    /// The same, with no way to the files of the lake and to those beneath `folders`.
    pub fn closed_to(&self, folders: impl IntoIterator<Item = String>) -> Self {
        Self { closed_folders: folders.into_iter().chain([self.home.0.clone()]).collect(), ..self.clone() }
    }

    /// The same, which refuses to write or delete any file, and gives `reason` for that.
    pub fn read_only(&self, reason: &'static str) -> Self {
        Self { read_only_reason: Some(reason), ..self.clone() }
    }

    /// Fails if it is [read-only](Self::read_only).
    pub fn check_writable(&self) -> Result<()> {
        self.read_only_reason.map_or(Ok(()), |reason| Err(Error::denied(reason)))
    }

    fn is_closed(&self, url: &str) -> bool {
        self.closed_folders.iter().any(|folder| is_beneath(folder, url))
    }

    /// Fails if `url` is a place that it must not reach.
    pub fn check(&self, url: &str) -> Result<()> {
        let scheme = url.split_once("://").map_or("", |(scheme, _)| scheme);
        match self.schemes {
            Some(schemes) if !schemes.contains(&scheme) => {
                Err(Error::denied(format!("the connection reaches only {}://, and not {url}", schemes[0])))
            }
            _ if self.is_closed(url) => Err(Error::denied(format!("{url} is one of Lakebed's own files"))),
            _ => Ok(()),
        }
    }

    /// The store of a whole folder that is to be written, such as the target of a backup.
    pub fn folder_to_write(&self, url: &str) -> Result<Arc<dyn Store>> {
        self.check_writable()?;
        self.place(url)?;
        match local_path(url) {
            None if !url.starts_with(HDFS) => remote(url, &self.options, self.vended.as_ref()),
            _ => open(Path::new(url), &self.options),
        }
    }

    /// The lake's own store.
    pub fn home(&self) -> &Arc<dyn Store> {
        &self.home.1
    }

    fn place<'a>(&self, url: &'a str) -> Result<Place<'a>> {
        self.check(url)?;
        if let Some(path) = path_within(&self.home.0, url).filter(|_| !self.home.0.starts_with("file:")) {
            return Ok(Place::In(self.home.1.clone(), path));
        }
        if self.is_confined {
            return Err(Error::not_found(format!("{url} is not within {}", self.home.0)));
        }
        if let Some(path) = local_path(url) {
            return Ok(Place::Local(Path::new(path)));
        }
        let end = url.match_indices('/').nth(2).map_or(url.len(), |(end, _)| end);
        let known = lock(&self.buckets).get(&url[..end]).cloned();
        let store = match known {
            Some(store) => store,
            None if url.starts_with(HDFS) => hdfs(&url[..end], &self.options)?,
            None => remote(&url[..end], &self.options, self.vended.as_ref())?,
        };
        lock(&self.buckets).insert(url[..end].to_owned(), store.clone());
        Ok(Place::In(store, url[end..].trim_matches('/')))
    }

    /// A whole file, or none if there is no such file.
    pub fn read(&self, url: &str) -> Result<Option<Bytes>> {
        match self.place(url)? {
            Place::In(store, path) => store.read(path),
            Place::Local(path) if !path.is_file() => Ok(None),
            Place::Local(path) => std::fs::read(path)
                .map(|bytes| Some(bytes.into()))
                .map_err(|cause| Error::io("read", url, &cause)),
        }
    }

    /// A whole file that must be there.
    pub fn require(&self, url: &str) -> Result<Bytes> {
        self.read(url)?.ok_or_else(|| Error::not_found(format!("cannot read {url}: no such file")))
    }

    /// A file to read parts of.
    pub fn open(&self, url: &str) -> Result<Arc<dyn Source>> {
        match self.place(url)? {
            Place::In(store, path) => store.open(path),
            Place::Local(path) => open_outside_file(path),
        }
    }

    /// The same for a file that had `size_bytes` when it was listed.
    pub fn open_listed(&self, url: &str, size_bytes: u64) -> Result<Arc<dyn Source>> {
        match self.place(url)? {
            Place::In(store, path) => store.open_listed(path, size_bytes),
            Place::Local(path) => open_outside_file(path),
        }
    }

    /// The file at `url`, if there is one.
    pub fn describe(&self, url: &str) -> Result<Option<Listed>> {
        let found = match self.place(url)? {
            Place::In(_, path) if path.is_empty() || url.ends_with('/') => None,
            Place::In(store, path) => store.describe(path)?,
            Place::Local(path) => paths::describe(path)?,
        };
        Ok(found.map(|file| Listed { path: url.to_owned(), ..file }))
    }

    /// All files beneath a folder, in no order. Their paths start as `url` does.
    pub fn walk(&self, url: &str) -> Result<Vec<Listed>> {
        let folder = url.trim_end_matches('/');
        let below = |file: Listed, root: &str| {
            let rest = file.path.strip_prefix(root)?.trim_start_matches('/');
            (!rest.is_empty()).then(|| Listed { path: format!("{folder}/{rest}"), ..file.clone() })
        };
        let mut files: Vec<_> = match self.place(url)? {
            Place::In(store, path) => {
                store.walk(path)?.into_iter().filter_map(|file| below(file, path)).collect()
            }
            Place::Local(path) => paths::walk(path)?.into_iter().filter_map(|file| below(file, "")).collect(),
        };
        files.retain(|file| !self.is_closed(&file.path));
        Ok(files)
    }

    /// The place of a file that may be changed: any but the lake's own.
    fn changeable<'a>(&self, url: &'a str) -> Result<Place<'a>> {
        self.check(url)?;
        self.check_writable()?;
        if is_beneath(&self.home.0, url) {
            Err(Error::invalid(format!("{url} is within the lake, whose files only Lakebed changes")))
        } else {
            self.place(url)
        }
    }

    /// Starts a file that replaces any at `url` once it is finished.
    pub fn create(&self, url: &str) -> Result<Box<dyn Upload>> {
        match self.changeable(url)? {
            Place::In(store, path) => store.create(path),
            Place::Local(path) => paths::create(path),
        }
    }

    /// Removes a file, if it exists.
    pub fn delete(&self, url: &str) -> Result<()> {
        match self.changeable(url)? {
            Place::In(store, path) => store.delete(path),
            Place::Local(path) => paths::delete(path),
        }
    }

    /// Whether there is a folder. In an object store, that takes a file beneath it.
    pub fn is_folder(&self, url: &str) -> bool {
        local_path(url).is_some_and(|path| Path::new(path).is_dir())
            || self.list(url).is_ok_and(|names| !names.is_empty())
    }

    /// The names right under a folder, in no order. What is no folder has none.
    pub fn list(&self, url: &str) -> Result<Vec<String>> {
        match self.place(url)? {
            Place::In(store, path) => store.list(path),
            Place::Local(path) if path.is_dir() => LocalStore::new(path)?.list(""),
            Place::Local(_) => Ok(Vec::new()),
        }
    }
}
