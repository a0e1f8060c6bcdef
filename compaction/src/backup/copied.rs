//! The report of a backup or a restore.

use std::fmt;

use lakebed_table::Version;

/// What a backup or a restore has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// The version that was copied.
    pub version: Version,
    /// The files that the target did not have. Those of a checkpoint that was made for the copy are not counted.
    pub files: u64,
    /// Their lengths.
    pub bytes: u64,
    /// The files that only the backups needed which were given up.
    pub files_deleted: u64,
}

impl Copied {
    pub(super) fn add(&mut self, [files, bytes]: [u64; 2]) {
        (self.files, self.bytes) = (self.files + files, self.bytes + bytes);
    }
}

impl fmt::Display for Copied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, files, bytes, files_deleted } = self;
        write!(
            f,
            "version {version}: {files} {} copied, of {bytes} bytes",
            if *files == 1 { "file" } else { "files" }
        )?;
        if *files_deleted > 0 { write!(f, ", and {files_deleted} deleted") } else { Ok(()) }
    }
}
