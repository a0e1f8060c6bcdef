//! HDFS, as a store that is only read.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hdfs_native::HdfsError;
use hdfs_native::client::FileStatus;
use hdfs_native::sync::{Client, ClientBuilder, FileReader};

use super::{Listed, Put, Source, StorageOptions, Store, Upload, check_range};
use crate::{Environment, Error, ErrorKind, Result, SystemEnvironment};

/// One cluster. The settings of its name nodes come from `HADOOP_CONF_DIR`, as for Hadoop's own tools.
pub(super) struct HdfsStore {
    url: String,
    client: Client,
}

struct HdfsFile {
    url: String,
    reader: FileReader,
}

fn failure(url: &str, cause: &HdfsError) -> Error {
    let is_missing = matches!(cause, HdfsError::FileNotFound(_));
    let detail = std::error::Error::source(cause).map(|source| format!(": {source}")).unwrap_or_default();
    let kind = if is_missing { ErrorKind::NotFound } else { ErrorKind::Storage };
    Error::new(kind, format!("cannot read {url}: {cause}{detail}"))
}

fn listed(status: FileStatus) -> Listed {
    Listed {
        path: status.path.trim_start_matches('/').to_owned(),
        size_bytes: status.length as u64,
        modified_micros: status.modification_time as i64 * 1000,
    }
}

impl HdfsStore {
    pub fn new(url: &str, options: &StorageOptions) -> Result<Self> {
        let user = options.0.get("hdfs_user");
        let builder = user.into_iter().fold(ClientBuilder::new().with_url(url), ClientBuilder::with_user);
        Ok(Self { url: url.to_owned(), client: builder.build().map_err(|cause| failure(url, &cause))? })
    }

    /// The answer to a request about `path`, or none if there is no such path.
    fn ask<T>(&self, path: &str, request: impl FnOnce(&str) -> hdfs_native::Result<T>) -> Result<Option<T>> {
        match request(&format!("/{path}")) {
            Err(HdfsError::FileNotFound(_)) => Ok(None),
            outcome => outcome.map(Some).map_err(|cause| failure(&format!("{}/{path}", self.url), &cause)),
        }
    }

    fn refuse_writing<T>(&self) -> Result<T> {
        Err(Error::unsupported(format!("writing to {}", self.url)))
    }
}

impl Store for HdfsStore {
    fn location(&self) -> String {
        self.url.clone()
    }

    fn environment(&self) -> &dyn Environment {
        &SystemEnvironment
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let whole = |_| self.open(path).and_then(|file| file.read(0..file.size_bytes()));
        self.describe(path)?.map(whole).transpose()
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        let url = format!("{}/{path}", self.url);
        let reader = self.client.read(&format!("/{path}")).map_err(|cause| failure(&url, &cause))?;
        Ok(Arc::new(HdfsFile { url, reader }))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let entries = self.ask(folder, |path| self.client.list_status(path, false))?.unwrap_or_default();
        // The listing of a file has the file itself.
        let children = entries.into_iter().map(listed).filter(|entry| entry.path != folder);
        Ok(children.filter_map(|entry| entry.path.rsplit('/').next().map(str::to_owned)).collect())
    }

    fn walk(&self, folder: &str) -> Result<Vec<Listed>> {
        let entries = self.ask(folder, |path| self.client.list_status(path, true))?.unwrap_or_default();
        Ok(entries.into_iter().filter(|status| !status.isdir).map(listed).collect())
    }

    fn describe(&self, path: &str) -> Result<Option<Listed>> {
        Ok(self.ask(path, |path| self.client.get_file_info(path))?.filter(|status| !status.isdir).map(listed))
    }

    fn replace(&self, _: &str, _: &[u8]) -> Result<()> {
        self.refuse_writing()
    }

    fn put_if_absent(&self, _: &str, _: &[u8]) -> Result<Put> {
        self.refuse_writing()
    }

    fn create(&self, _: &str) -> Result<Box<dyn Upload>> {
        self.refuse_writing()
    }

    fn sync_folder(&self, _: &str) -> Result<()> {
        self.refuse_writing()
    }

    fn delete(&self, _: &str) -> Result<()> {
        self.refuse_writing()
    }
}

impl Source for HdfsFile {
    fn size_bytes(&self) -> u64 {
        self.reader.file_length() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.size_bytes())?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let bytes = self.reader.read_range(range.start as usize, (range.end - range.start) as usize);
        bytes.map_err(|cause| failure(&self.url, &cause))
    }
}
