//! Writes an object, in parts if it is long. The part that is being filled is in a temporary file, as
//! a write may have thousands of objects open.

use std::io::{Read, Seek, Write};
use std::sync::Arc;

use bytes::Bytes;
use object_store::{ObjectStoreExt, WriteMultipart};
use tempfile::SpooledTempFile;

use super::{DiskCache, Object, network};
use crate::store::{Arrival, Upload};
use crate::{Error, Result};

const PART_BYTES: usize = 8 << 20;
const HELD_BYTES: usize = 64 << 10;
const MAX_CONCURRENT_PARTS: usize = 4;

pub(super) struct RemoteUpload {
    object: Object,
    part: SpooledTempFile,
    part_bytes: usize,
    parts: Option<WriteMultipart>,
    /// The cache that is to have the object too.
    disk: Option<Arc<DiskCache>>,
}

impl RemoteUpload {
    pub fn new(object: Object, disk: Option<Arc<DiskCache>>) -> Self {
        Self { object, part: SpooledTempFile::new(HELD_BYTES), part_bytes: 0, parts: None, disk }
    }

    fn take_part(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(std::mem::take(&mut self.part_bytes));
        let mut part = std::mem::replace(&mut self.part, SpooledTempFile::new(HELD_BYTES));
        part.rewind()
            .and_then(|()| part.read_to_end(&mut bytes))
            .map_err(|cause| Error::io("read", "a temporary file", &cause))?;
        Ok(bytes)
    }

    fn send_part(&mut self) -> Result<()> {
        let (bytes, parts) = (self.take_part()?, self.parts.take());
        self.parts = Some(self.object.run("write", |client, path| async move {
            let mut parts = match parts {
                Some(parts) => parts,
                None => WriteMultipart::new_with_chunk_size(client.put_multipart(&path).await?, PART_BYTES),
            };
            if let Err(cause) = parts.wait_for_capacity(MAX_CONCURRENT_PARTS).await {
                return parts.abort().await.and(Err(cause));
            }
            parts.put(bytes.into());
            Ok(parts)
        })?);
        Ok(())
    }
}

impl Upload for RemoteUpload {
    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (now, rest) = bytes.split_at(bytes.len().min(PART_BYTES - self.part_bytes));
            self.part.write_all(now).map_err(|cause| Error::io("write", "a temporary file", &cause))?;
            (self.part_bytes, bytes) = (self.part_bytes + now.len(), rest);
            if self.part_bytes == PART_BYTES {
                self.send_part()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let bytes = Bytes::from(self.take_part()?);
        let Some(mut parts) = self.parts.take() else {
            self.object.write(bytes.clone())?;
            self.disk.iter().for_each(|disk| disk.put(&self.object.url, &bytes));
            return Ok(());
        };
        self.object.run("write", |_, _| async move {
            parts.put(bytes);
            parts.finish().await.map(drop)
        })
    }

    fn start_to_finish(mut self: Box<Self>) -> Result<Arrival> {
        if self.parts.is_some() {
            return self.finish().map(|()| Arrival::default());
        }
        let units = self.part_bytes.div_ceil(network::LATE_WRITE_UNIT_BYTES).max(1) as u32;
        let permit = network::wait(network::network()?.late_writes.acquire_many(units))?;
        let (object, bytes) = (self.object.clone(), self.take_part()?);
        let sent = network::begin(async move {
            let outcome = object.client.put(&object.path, bytes.into()).await;
            drop(permit);
            outcome.map(drop).map_err(|cause| object.failure("write", &cause))
        })?;
        Ok(Arrival::after(move || sent()?))
    }
}

impl Drop for RemoteUpload {
    fn drop(&mut self) {
        // Parts that stay behind are for the bucket's lifecycle rules to remove.
        let _ = self.parts.take().map(|parts| network::wait(parts.abort()));
    }
}
