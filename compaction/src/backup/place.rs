//! Where a copy of a lake may go. Whoever can read it reads every row, so it must be no more open than the lake.

use std::sync::Arc;

use lakebed_format::store::{Store, path_within, real_path};
use lakebed_format::{Error, Result};
use lakebed_table::Lake;
use lakebed_table::engine::EngineLake;
use lakebed_txlog::Kind;
use lakebed_txlog::backup::{CopyKind, CopyTarget};

/// Whether the folder `inner` is `outer`, or lies in it.
fn is_within(outer: &str, inner: &str) -> bool {
    let [outer, inner] = [outer, inner]
        .map(|url| real_path(url).map_or(url.to_owned(), |path| path.to_string_lossy().into_owned()));
    path_within(&outer, &format!("{}/file", inner.trim_end_matches('/'))).is_some()
}

/// Takes `target` for a copy of the lake in `source`.
pub(super) fn claim(source: &dyn Store, target: Arc<dyn Store>, kind: CopyKind) -> Result<CopyTarget> {
    // One folder for both is refused as a lake.
    let (from, to) = (source.url(), target.url());
    if is_within(&from, &to) != is_within(&to, &from) {
        return Err(Error::invalid(format!(
            "{} and {} are within each other; name a folder elsewhere",
            source.location(),
            target.location()
        )));
    }
    // A copy in a cache says nothing of what the store has.
    let target = CopyTarget::claim(source, target.uncached().unwrap_or(target), kind)?;
    #[cfg(unix)]
    if target.is_unfinished()? {
        restrict(source, &**target.store())?;
    }
    Ok(target)
}

/// Takes from the folder `target` the permissions of the group and of others that the folder `source` lacks.
#[cfg(unix)]
fn restrict(source: &dyn Store, target: &dyn Store) -> Result<()> {
    use std::fs::{Permissions, metadata, set_permissions};
    use std::os::unix::fs::PermissionsExt;

    let Some((from, to)) = real_path(&source.url()).zip(real_path(&target.url())) else { return Ok(()) };
    let (Ok(original), Ok(copy)) = (metadata(from), metadata(&to)) else { return Ok(()) };
    let mode = copy.permissions().mode() & (original.permissions().mode() | !0o077);
    if mode == copy.permissions().mode() {
        return Ok(());
    }
    set_permissions(&to, Permissions::from_mode(mode))
        .map_err(|cause| Error::io("make as private as the lake", to.display(), &cause))
}

/// Fails if the readers of an external volume of `lake` would reach the files in `target`.
pub(super) fn check_no_volume_has(lake: &Lake, target: &dyn Store) -> Result<()> {
    let (log, url) = (lake.log().latest()?, target.url());
    let has_it =
        |kind: &Kind| matches!(kind, Kind::Volume { location: Some(folder) } if is_within(folder, &url));
    match log.objects().find(|object| has_it(&object.kind)) {
        Some(volume) => Err(Error::invalid(format!(
            "{} is within the external volume {}, whose readers would get every row of the lake; name a folder elsewhere",
            target.location(),
            volume.name
        ))),
        None => Ok(()),
    }
}
