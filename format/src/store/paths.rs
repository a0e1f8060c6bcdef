//! Local files that are no part of a lake.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use tempfile::NamedTempFile;

use super::local::if_exists;
use super::{Listed, Upload, local_path};
use crate::{Error, Result};

/// A URL as it is, and a local path from the root.
pub fn absolute(url: &str) -> Result<String> {
    let Some(path) = local_path(url) else { return Ok(url.to_owned()) };
    let path =
        std::path::absolute(path).map_err(|cause| Error::invalid(format!("'{url}' is no path: {cause}")))?;
    Ok(path.to_string_lossy().into_owned())
}

/// Where a local path leads through its links, whether or not its end exists.
pub fn real_path(url: &str) -> Option<PathBuf> {
    let path = std::path::absolute(local_path(url)?).ok()?;
    let step = |mut real: PathBuf, part: Component<'_>| {
        match part {
            Component::ParentDir => _ = real.pop(),
            _ => real.push(part),
        }
        fs::canonicalize(&real).unwrap_or(real)
    };
    Some(fs::canonicalize(&path).unwrap_or_else(|_| path.components().fold(PathBuf::new(), step)))
}

pub(super) fn describe(path: &Path) -> Result<Option<Listed>> {
    let found = match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => None,
        found => if_exists(found).map_err(|cause| Error::io("read", path.display(), &cause))?,
    };
    Ok(found.filter(fs::Metadata::is_file).map(|file| {
        let modified =
            file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        Listed { path: String::new(), size_bytes: file.len(), modified_micros: modified.as_micros() as i64 }
    }))
}

/// Paths are relative to `root`. It follows links to files, and none to folders.
pub(super) fn walk(root: &Path) -> Result<Vec<Listed>> {
    let (mut files, mut folders) = (Vec::new(), Vec::from_iter(root.is_dir().then(String::new)));
    while let Some(folder) = folders.pop() {
        let failed = |cause: io::Error| Error::io("list", root.join(&folder).display(), &cause);
        for entry in if_exists(fs::read_dir(root.join(&folder))).map_err(failed)?.into_iter().flatten() {
            let entry = entry.map_err(failed)?;
            let not_text = |_| Error::invalid(format!("the name of {} is not UTF-8", entry.path().display()));
            let path = folder.clone() + &entry.file_name().into_string().map_err(not_text)?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path + "/");
            } else {
                files.extend(describe(&entry.path())?.map(|file| Listed { path, ..file }));
            }
        }
    }
    Ok(files)
}

pub(super) fn delete(path: &Path) -> Result<()> {
    if_exists(fs::remove_file(path)).map(drop).map_err(|cause| Error::io("delete", path.display(), &cause))
}

/// A hidden file beside the one that it is to become.
struct Draft(NamedTempFile, PathBuf);

pub(super) fn create(path: &Path) -> Result<Box<dyn Upload>> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::invalid(format!("{} is no ordinary file, and stays", path.display())));
    }
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let start = |()| {
        tempfile::Builder::new().prefix(".lakebed-").make_in(folder, |draft| fs::File::create_new(draft))
    };
    let draft = fs::create_dir_all(folder)
        .and_then(start)
        .map_err(|cause| Error::io("create", path.display(), &cause))?;
    Ok(Box::new(Draft(draft, path.to_owned())))
}

impl Upload for Draft {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(|cause| Error::io("write", self.1.display(), &cause))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self(draft, path) = *self;
        let persisted =
            draft.as_file().sync_data().and_then(|()| draft.persist(&path).map_err(|failed| failed.error));
        persisted.map(drop).map_err(|cause| Error::io("write", path.display(), &cause))
    }
}
