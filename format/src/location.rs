//! Where the bytes of a data file or a key run are. Small ones travel inside their commit record.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::checksum::VerifiedSource;
use crate::store::{Arrival, Source, Store, Upload};
use crate::{Checksums, Error, ErrorKind, Result};

/// A whole file is read in steps of this length.
const STEP_BYTES: u64 = 4 << 20;

/// A place for bytes. Paths are relative to the lake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    /// A file of their own.
    File(String),
    /// The commit record that adds them.
    Attached(#[serde(skip)] Bytes),
    /// The file into which a checkpoint has copied them from their record.
    Packed {
        /// The pack.
        path: String,
        /// Where they start in it.
        offset: u64,
    },
}

impl Location {
    /// The path, if the bytes are a file of their own.
    pub fn own_path(&self) -> Option<&str> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Whether the bytes were written inside a commit record.
    pub fn is_inlined(&self) -> bool {
        self.own_path().is_none()
    }

    /// The file that has the bytes, unless that is their record.
    pub fn path(&self) -> Option<&str> {
        if let Self::File(path) | Self::Packed { path, .. } = self { Some(path) } else { None }
    }

    /// Checks every byte.
    pub fn verify(&self, store: &dyn Store, size_bytes: u64, checksums: Checksums) -> Result<()> {
        let source = self.open(store, size_bytes, checksums)?;
        let check = |start: u64| source.read(start..size_bytes.min(start + STEP_BYTES)).map(drop);
        (0..size_bytes).step_by(STEP_BYTES as usize).try_for_each(check).map_err(|error| error.within(self))
    }

    /// Copies a file of its own to the same path in `target`, where it appears whole or not at all. Damaged bytes are
    /// never copied.
    pub fn copy(
        &self,
        source: &dyn Store,
        target: &dyn Store,
        size_bytes: u64,
        checksums: Checksums,
    ) -> Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        let file = self.open(source, size_bytes, checksums)?;
        if checksums.tail_offset == size_bytes {
            let path = Checksums::tail_path(path);
            let mut upload = target.create_whole(&path)?;
            upload.write(&source.read(&path)?.ok_or_else(|| Error::gone(&path))?)?;
            upload.finish()?;
        }
        let mut upload = target.create_whole(path)?;
        for start in (0..size_bytes).step_by(STEP_BYTES as usize) {
            let gone = |error: Error| {
                if error.kind() == ErrorKind::NotFound { Error::gone(path) } else { error.within(self) }
            };
            upload.write(&file.read(start..size_bytes.min(start + STEP_BYTES)).map_err(gone)?)?;
        }
        upload.finish()
    }

    /// All the bytes, checked.
    pub fn read(&self, store: &dyn Store, size_bytes: u64, checksums: Checksums) -> Result<Bytes> {
        self.open(store, size_bytes, checksums)?.read(0..size_bytes)
    }

    /// The place for a new entry of the same bytes. A pack belongs to its checkpoint, so what is in
    /// one is attached anew.
    pub fn to_shared(&self, store: &dyn Store, size_bytes: u64, checksums: Checksums) -> Result<Self> {
        match self {
            Self::Packed { .. } => self.read(store, size_bytes, checksums).map(Self::Attached),
            _ => Ok(self.clone()),
        }
    }

    /// The bytes, each checked when it is read.
    pub(crate) fn open(
        &self,
        store: &dyn Store,
        size_bytes: u64,
        checksums: Checksums,
    ) -> Result<VerifiedSource> {
        let gone = |path| {
            move |error: Error| if error.kind() == ErrorKind::NotFound { Error::gone(path) } else { error }
        };
        let source: Arc<dyn Source> = match self {
            Self::File(path) => store.open_known(path, size_bytes, checksums.tail_crc).map_err(gone(path))?,
            Self::Attached(bytes) => Arc::new(bytes.clone()),
            Self::Packed { path, offset } => {
                let range = *offset..offset.saturating_add(size_bytes);
                Arc::new(
                    store.read_part(path, range).map_err(gone(path)).map_err(|error| error.within(self))?,
                )
            }
        };
        let tail = self.own_path().filter(|_| checksums.tail_offset == size_bytes).map(Checksums::tail_path);
        let tail = tail.map(|path| store.read(&path)?.ok_or_else(|| Error::gone(path))).transpose()?;
        VerifiedSource::new(source, size_bytes, checksums, tail).map_err(|error| error.within(self))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(path),
            Self::Attached(_) => f.write_str("a commit record"),
            Self::Packed { path, offset } => write!(f, "{path} at byte {offset}"),
        }
    }
}

/// Takes the bytes of a new file. They stay in memory while they are few enough to be attached.
/// Dropping it unfinished removes the file.
pub(crate) struct Sink {
    store: Arc<dyn Store>,
    path: String,
    max_attached_bytes: usize,
    held: Vec<u8>,
    upload: Option<Box<dyn Upload>>,
    is_stray: bool,
}

impl Sink {
    pub fn new(store: Arc<dyn Store>, path: String, max_attached_bytes: usize) -> Self {
        Self { store, path, max_attached_bytes, held: Vec::new(), upload: None, is_stray: false }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.upload.is_none() && self.held.len() + bytes.len() > self.max_attached_bytes {
            self.is_stray = true;
            let upload = self.upload.insert(self.store.create(&self.path)?);
            if !self.held.is_empty() {
                upload.write(&std::mem::take(&mut self.held))?;
            }
        }
        match &mut self.upload {
            Some(upload) => upload.write(bytes)?,
            None => self.held.extend_from_slice(bytes),
        }
        Ok(())
    }

    /// Like [`write`](Self::write), but keeps the first bytes where they are.
    pub fn write_owned(&mut self, bytes: Vec<u8>) -> Result<()> {
        if self.upload.is_some() || !self.held.is_empty() || bytes.len() > self.max_attached_bytes {
            return self.write(&bytes);
        }
        self.held = bytes;
        Ok(())
    }

    /// A file of its own is durable once its folder is synced.
    pub fn finish(self) -> Result<Location> {
        self.end(|upload| upload.finish()).map(|(location, _)| location)
    }

    /// Like [`finish`](Self::finish), but the file may still be on its way.
    pub fn start_to_finish(self) -> Result<(Location, Arrival)> {
        self.end(|upload| upload.start_to_finish())
    }

    fn end<T: Default>(mut self, finish: impl FnOnce(Box<dyn Upload>) -> Result<T>) -> Result<(Location, T)> {
        let Some(upload) = self.upload.take() else {
            return Ok((Location::Attached(std::mem::take(&mut self.held).into()), T::default()));
        };
        let finished = finish(upload)?;
        self.is_stray = false;
        Ok((Location::File(self.path.clone()), finished))
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.upload = None;
        if self.is_stray {
            // A file that stays behind is an orphan, which no reader sees.
            let _ = self.store.delete(&self.path);
        }
    }
}
