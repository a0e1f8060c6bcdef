//! Volumes: folders of files, in the lake or outside. No name leads out of one.

mod inside;

use std::io;
use std::sync::Arc;

use lakebed_files::write::Sink;
use lakebed_files::{self as files, File, Place};
use lakebed_format::store::{Outside, Upload, real_path};
use lakebed_format::{Error, Result};
use lakebed_syntax::{FileClause, FilePlace, ObjectKind, Privileges, VolumeName};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTable};
use lakebed_txlog::Kind;

use crate::catalog::Catalog;

pub(crate) use inside::remove_user_files;
pub use inside::sweep;

const MAX_NAME_BYTES: usize = 1024;

/// A folder of files.
#[derive(Clone)]
pub enum Volume {
    /// Under the key of its owner.
    #[non_exhaustive]
    Inside(String),
    /// At a location without a `/` at its end.
    Outside(Arc<Outside>, String),
}

/// The name of a file or a folder within a volume.
pub fn clean(name: &str) -> Result<&str> {
    let trimmed = name.trim_start_matches("./").trim_end_matches('/');
    let is_bad =
        |part: &str| ["", ".", ".."].contains(&part) || part.contains(|c: char| c == '\\' || c.is_control());
    if trimmed.split('/').any(is_bad) || name.len() > MAX_NAME_BYTES || name.contains("://") {
        return Err(Error::invalid(format!(
            "'{name}' is no path within a volume: it must be relative, without '..' or '\\', and of at most {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(trimmed)
}

/// What the names in the SUBDIRECTORY of `clause` start with.
pub fn prefix(clause: &FileClause) -> Result<String> {
    let folder = clause.subdirectory.as_deref().filter(|folder| !["", "/", ".", "./"].contains(folder));
    folder.map_or(Ok(String::new()), |folder| Ok(format!("{}/", clean(folder)?)))
}

/// Those of `files` whose names the REGEXP of `clause` accepts.
pub fn matching<T>(mut files: Vec<T>, name_of: impl Fn(&T) -> &str, clause: &FileClause) -> Result<Vec<T>> {
    if let Some(pattern) = &clause.regexp {
        let wanted = regex::Regex::new(pattern)
            .map_err(|cause| Error::invalid(format!("REGEXP '{pattern}': {cause}")))?;
        files.retain(|file| wanted.is_match(name_of(file)));
    }
    Ok(files)
}

/// The files to read rows from, in order. With `purges`, they are removed afterwards.
pub fn data_files(
    catalog: &Catalog,
    clause: &FileClause,
    purges: bool,
) -> Result<(Option<Volume>, Vec<File>)> {
    match &clause.place {
        FilePlace::Volume(name) => {
            let volume = Volume::resolve(catalog, name, Privileges::READ.and_if(purges, Privileges::WRITE))?;
            let prefix = prefix(clause)?;
            if !clause.files.is_empty() {
                let files = volume.select(catalog, clause)?;
                return Ok((Some(volume), files));
            }
            let listed = volume.list(catalog, &prefix)?;
            let mut files = matching(listed.clone(), |file| &file.name, clause)?;
            files.retain(|file| !files::is_hidden(&file.name[prefix.len()..]));
            let chosen: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
            files::refuse_listed_tables(listed.iter().map(|file| file.name.as_str()), &chosen)?;
            Ok((Some(volume), files))
        }
        FilePlace::Path(path) => {
            let (outside, prefix) = (catalog.outside_at(path)?, prefix(clause)?);
            purges.then(|| outside.check_writable()).transpose()?;
            let below = |rest: &str| {
                if rest.is_empty() { path.clone() } else { format!("{}/{rest}", path.trim_end_matches('/')) }
            };
            let patterns = match &clause.files[..] {
                [] => vec![below(&prefix)],
                names => names.iter().map(|name| below(&format!("{prefix}{name}"))).collect(),
            };
            Ok((None, matching(files::find_all(&outside, &patterns)?, |file| &file.name, clause)?))
        }
    }
}

impl Volume {
    /// The volume that a statement names, if the principal holds `privileges` on it, which are READ or WRITE.
    pub fn resolve(catalog: &Catalog, name: &VolumeName, privileges: Privileges) -> Result<Self> {
        match name {
            VolumeName::User => Ok(Self::Inside(match catalog.principal.first() {
                Some(actor) => inside::key_of_account_user(&actor.rights.holder.0),
                None => inside::user_key(catalog.lake().process_user().unwrap_or_default()),
            })),
            VolumeName::Table(table) => {
                let on_rows = Privileges::NONE
                    .and_if(privileges.contains(Privileges::READ), Privileges::SELECT)
                    .and_if(
                        privileges.contains(Privileges::WRITE),
                        Privileges::INSERT.and(Privileges::DELETE),
                    );
                Ok(Self::Inside(catalog.own_table(table, on_rows)?.object().id.0.to_string()))
            }
            VolumeName::Named(name) => {
                let object = catalog.find(ObjectKind::Volume, name, privileges)?;
                match &object.kind {
                    Kind::Volume { location: Some(location) } => {
                        let outside = catalog.reaching(object)?.outside_at(location)?;
                        privileges
                            .contains(Privileges::WRITE)
                            .then(|| outside.check_writable())
                            .transpose()?;
                        Ok(Self::Outside(outside, location.trim_end_matches('/').to_owned()))
                    }
                    _ => Ok(Self::Inside(object.id.0.to_string())),
                }
            }
        }
    }

    /// Whether its files are in the lake, and so come and go with a transaction.
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Inside(_))
    }

    /// Text that is the same for the same files.
    pub fn identity(&self) -> &str {
        let (Self::Inside(text) | Self::Outside(_, text)) = self;
        text
    }

    /// The path or the URL of `name`, unless a link leads it out.
    fn url(root: &str, name: &str) -> Result<String> {
        let url = format!("{root}/{name}");
        match [&url, &format!("{root}/")].map(|url| real_path(url)) {
            [Some(path), Some(root)] if !path.starts_with(&root) => {
                Err(Error::invalid(format!("'{name}' leads out of the volume, through a link")))
            }
            _ => Ok(url),
        }
    }

    /// The files whose names start with `prefix`, which is empty or a folder, in order.
    pub fn list(&self, catalog: &Catalog, prefix: &str) -> Result<Vec<File>> {
        let mut files = match self {
            Self::Inside(key) => inside::list(&catalog.snapshot, key, prefix)?,
            Self::Outside(outside, root) => {
                let found = outside.walk(&Self::url(root, prefix)?)?.into_iter();
                let named = found.filter_map(|file| {
                    Some((file.path.strip_prefix(root)?.strip_prefix('/')?.to_owned(), file))
                });
                named
                    .filter(|(name, _)| Self::url(root, name).is_ok())
                    .map(|(name, file)| File::outside(outside, name, file))
                    .collect()
            }
        };
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// The files that FILES, SUBDIRECTORY and REGEXP pick.
    pub fn select(&self, catalog: &Catalog, clause: &FileClause) -> Result<Vec<File>> {
        let prefix = prefix(clause)?;
        if clause.files.is_empty() {
            return matching(self.list(catalog, &prefix)?, |file| &file.name, clause);
        }
        let all = if matches!(self, Self::Inside(_)) { self.list(catalog, &prefix)? } else { Vec::new() };
        let mut files = Vec::<File>::new();
        for name in &clause.files {
            let name = format!("{prefix}{}", clean(name)?);
            let file = match self {
                Self::Inside(_) => all.iter().find(|file| file.name == name).cloned(),
                Self::Outside(outside, root) => outside
                    .describe(&Self::url(root, &name)?)?
                    .map(|file| File::outside(outside, name.clone(), file)),
            };
            let file = file.ok_or_else(|| {
                Error::not_found(format!("the volume has no file {name}; LIST shows its files"))
            })?;
            if files.iter().all(|other| other.name != name) {
                files.push(file);
            }
        }
        matching(files, |file| &file.name, clause)
    }

    /// Files in the lake go with the transaction, and others at once.
    pub fn remove(&self, transaction: &mut Transaction, files: &[File]) -> Result<()> {
        match self {
            Self::Inside(key) => inside::remove(transaction, key, files),
            Self::Outside(..) => files.iter().try_for_each(|file| match &file.place {
                Place::Outside(outside, url) => outside.delete(url),
                Place::Inside(..) => Ok(()),
            }),
        }
    }

    /// Fails if the volume has a file of one of these names.
    pub fn require_absent(&self, catalog: &Catalog, names: &[String]) -> Result<()> {
        match self {
            Self::Inside(_) => {
                let files = self.list(catalog, "")?;
                let is_taken =
                    |name: &&String| files.iter().any(|file| clean(name).is_ok_and(|name| name == file.name));
                names.iter().find(is_taken).map_or(Ok(()), |name| Err(already_there(name)))
            }
            Self::Outside(outside, root) => {
                names.iter().try_for_each(|name| require_absent(outside, &Self::url(root, clean(name)?)?))
            }
        }
    }

    /// Writes a file for each of `names` through `fill`, until that returns false.
    pub fn write(
        &self,
        transaction: &mut Transaction,
        names: impl Iterator<Item = String>,
        overwrites: bool,
        mut fill: impl FnMut(usize, Sink<'_>) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let mut uploads =
            if let Self::Inside(key) = self { Some(inside::Uploads::new(transaction, key)?) } else { None };
        let mut written = Vec::new();
        for (position, name) in names.enumerate() {
            let name = clean(&name)?;
            let has_more = match (self, &mut uploads) {
                (_, Some(uploads)) => uploads.add(name, |sink| fill(position, sink)),
                (Self::Outside(outside, root), _) => {
                    write_outside(outside, &Self::url(root, name)?, overwrites, |sink| fill(position, sink))
                }
                _ => Ok(false),
            }?;
            written.push(name.to_owned());
            if !has_more {
                break;
            }
        }
        uploads.map_or(Ok(()), |uploads| uploads.finish(transaction)).map(|()| written)
    }
}

struct Writing(Box<dyn Upload>);

impl io::Write for Writing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn already_there(name: &str) -> Error {
    Error::invalid(format!("{name} exists already; choose another name, or add OVERWRITE = TRUE"))
}

/// Fails if there is a file at `url`.
pub fn require_absent(outside: &Outside, url: &str) -> Result<()> {
    outside.describe(url)?.map_or(Ok(()), |_| Err(already_there(url)))
}

/// The file appears whole, or not at all.
pub fn write_outside<T>(
    outside: &Outside,
    url: &str,
    overwrites: bool,
    fill: impl FnOnce(Sink<'_>) -> Result<T>,
) -> Result<T> {
    let mut file = Writing(outside.create(url)?);
    let value = fill(&mut file)?;
    // A long query gives others time to make a file of this name.
    if !overwrites {
        require_absent(outside, url)?;
    }
    file.0.finish().map(|()| value)
}
