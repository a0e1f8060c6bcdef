//! Keeps our copy of SQLite from a file that other code of the process has open, where both share their descriptors.

use std::fs::Metadata;
use std::path::Path;
use std::sync::Mutex;

use lakebed_format::{Error, Result, lock};

/// The file of each claim.
static CLAIMED: Mutex<Vec<FileIdentity>> = Mutex::new(Vec::new());

/// A device and an inode.
type FileIdentity = (u64, u64);

/// Marks a file as opened by us, until this is dropped. It must outlive the connection.
pub(super) struct Claim(FileIdentity);

#[cfg(unix)]
pub(super) fn identity(file: &Metadata) -> FileIdentity {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
pub(super) fn identity(_: &Metadata) -> FileIdentity {
    (0, 0)
}

/// Whether the process has a descriptor of the file. On macOS the entries of this folder give another device than
/// their files have, so a file is known by its inode and its length.
fn is_open(file: &Metadata) -> bool {
    let descriptors = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    descriptors
        .filter_map(|descriptor| std::fs::metadata(descriptor.path()).ok())
        .any(|open| open.is_file() && (identity(&open).1, open.len()) == (identity(file).1, file.len()))
}

impl Claim {
    pub fn new(path: &Path) -> Result<Self> {
        let file = std::fs::metadata(path).map_err(|cause| Error::io("open", path.display(), &cause))?;
        let mut claimed = lock(&CLAIMED);
        if !claimed.contains(&identity(&file)) && is_open(&file) {
            return Err(Error::invalid(format!(
                "this program has {} open already, and would lose its locks on it; close its own connection first",
                path.display()
            )));
        }
        claimed.push(identity(&file));
        Ok(Self(identity(&file)))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claimed = lock(&CLAIMED);
        if let Some(place) = claimed.iter().position(|file| *file == self.0) {
            claimed.swap_remove(place);
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_file_is_refused_while_others_have_it_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.db");
        let of_program = File::create(&path).unwrap();
        assert!(Claim::new(&path).is_err_and(|error| error.to_string().contains("open already")));
        drop(of_program);
        let first = (Claim::new(&path).unwrap(), File::open(&path).unwrap());
        assert!(Claim::new(&path).is_ok(), "our own connections may be several");
        drop(first.0);
        assert!(Claim::new(&path).is_err());
    }
}
