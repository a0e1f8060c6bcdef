//! Takes the files that a lake has lost, or that are damaged, from a backup.

use std::path::Path;
use std::sync::Arc;

use lakebed_format::Result;
use lakebed_format::store::Store;
use lakebed_table::Lake;
use lakebed_table::engine::{EngineLake, SYSTEM_FOLDER};
use lakebed_txlog::Log;
use lakebed_txlog::backup::take_log_files;

use super::files::needed_files;

/// Replaces each missing or damaged file of the lake at `location` that `backup` has with the right checksums, and
/// returns their paths. The lake need not open beforehand. [`repair`](crate::repair) then makes anew what follows from them.
pub fn repair_from(location: impl AsRef<Path>, backup: &Lake) -> Result<Vec<String>> {
    take_files(&backup.store_at(location.as_ref())?, backup)
}

fn take_files(store: &Arc<dyn Store>, backup: &Lake) -> Result<Vec<String>> {
    let [store, source] =
        [store, backup.store()].map(|store| store.uncached().unwrap_or_else(|| store.clone()));
    let mut taken = take_log_files(&store, &source)?;
    for file in needed_files(&*Log::open(store.clone())?.latest()?)? {
        backup.resources().cancellation.check()?;
        if !file.is_sound_in(&*store)? && file.is_sound_in(&*source)? {
            file.copy(&*source, &*store)?;
            taken.push(file.path);
        }
    }
    if let Some((system, nested)) = backup.system_lake(false)?.zip(store.nested(SYSTEM_FOLDER)?)
        && !nested.list("")?.is_empty()
    {
        taken.extend(take_files(&nested, &system)?.into_iter().map(|path| format!("{SYSTEM_FOLDER}/{path}")));
    }
    Ok(taken)
}
