//! A temporary file without a name, which goes when its last reader does.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use lakebed_format::store::{Source, check_range};
use lakebed_format::{Error, Result, lock};

pub(crate) struct Scratch {
    file: Mutex<File>,
    size_bytes: u64,
}

pub(crate) fn failed(cause: &std::io::Error) -> Error {
    Error::io("use", "a temporary file", cause)
}

impl Scratch {
    pub fn filled_by(fill: impl FnOnce(&mut File) -> Result<()>) -> Result<Self> {
        let mut file = tempfile::tempfile().map_err(|cause| failed(&cause))?;
        fill(&mut file).and_then(|()| Self::of(file))
    }

    /// `file`, which has been written up to its position.
    pub fn of(mut file: File) -> Result<Self> {
        let size_bytes = file.stream_position().map_err(|cause| failed(&cause))?;
        Ok(Self { file: Mutex::new(file), size_bytes })
    }
}

impl Source for Scratch {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.size_bytes)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(range.start))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|cause| failed(&cause))?;
        Ok(bytes.into())
    }
}
