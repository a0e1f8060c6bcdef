//! Refuses to read the folder of a Delta, Hudi, Iceberg or Paimon table as plain files.
//!
//! Such a folder also holds rows that were deleted, replaced or never committed. Only the table's own log
//! says which rows count.

use std::collections::BTreeSet;

use lakebed_format::store::{Outside, local_path};
use lakebed_format::{Error, Result};

/// The hidden folders that mark the root of a table, with the table's format.
const LOG_FOLDERS: [(&str, &str); 2] = [("_delta_log", "a Delta"), (".hoodie", "a Hudi")];

fn refusal(root: &str, format: &str) -> Error {
    let advice = match format {
        "an Iceberg" => "read it with CREATE EXTERNAL TABLE … USING ICEBERG",
        "a Delta" => "read it with read_delta",
        _ => "export its rows with a program that reads its log",
    };
    Error::invalid(format!(
        "'{root}' is {format} table, whose files also hold deleted and replaced rows; {advice}, or name \
         single files to read them as they are"
    ))
}

/// The root and the format of the table to whose log the file at `path` belongs.
fn table_of(path: &str) -> Option<(&str, &'static str)> {
    let above = |folder: &str| {
        let place = format!("/{path}").find(&format!("/{folder}/"))?;
        Some(&path[..place])
    };
    let name = path.rsplit('/').next().unwrap_or(path);
    if name.ends_with(".metadata.json") {
        return Some((above("metadata")?, "an Iceberg"));
    }
    if name.strip_prefix("snapshot-").is_some_and(|number| number.parse::<u64>().is_ok()) {
        return Some((above("snapshot")?, "a Paimon"));
    }
    LOG_FOLDERS.iter().find_map(|(folder, format)| Some((above(folder)?, *format)))
}

/// Fails if one of the `chosen` files is in a table whose log is among the `listed` files.
pub fn refuse_listed_tables<'a>(listed: impl Iterator<Item = &'a str>, chosen: &[&str]) -> Result<()> {
    let tables: BTreeSet<_> = listed.filter_map(table_of).collect();
    for (root, format) in tables {
        if chosen.iter().any(|path| path.starts_with(root) && table_of(path).is_none()) {
            return Err(refusal(if root.is_empty() { "." } else { root }, format));
        }
    }
    Ok(())
}

/// Fails if one of the `chosen` files, which were found in `folder`, is in a table whose log no listing of
/// that folder shows: `folder` is one of its partitions, or a local pattern passed the log by.
pub(super) fn refuse_unlisted_tables(outside: &Outside, folder: &str, chosen: &[&str]) -> Result<()> {
    let mut top = folder.trim_end_matches('/');
    while let Some((parent, _)) = top.rsplit_once('/').filter(|(_, name)| name.contains('=')) {
        top = parent;
    }
    let mut roots = BTreeSet::new();
    let is_local = local_path(folder).is_some();
    if is_local || top != folder.trim_end_matches('/') {
        roots.insert(if top.is_empty() { "." } else { top });
    }
    let data = || chosen.iter().filter(|path| table_of(path).is_none());
    for path in data().filter(|_| is_local) {
        roots.extend(
            path.match_indices('/').map(|(end, _)| &path[..end]).filter(|root| root.len() > top.len()),
        );
    }
    for root in roots.into_iter().filter(|_| data().next().is_some()) {
        for (log, format) in LOG_FOLDERS {
            if outside.is_folder(&format!("{root}/{log}")) {
                return Err(refusal(root, format));
            }
        }
    }
    Ok(())
}

/// Fails if the `chosen` files were found in the `data` folder of an Iceberg table, by a search that began
/// in `folder`, which is the table's own or one within it.
pub(super) fn refuse_iceberg_data(outside: &Outside, folder: &str, chosen: &[&str]) -> Result<()> {
    let reach = folder.trim_end_matches('/').len() + "/data/".len();
    let root = chosen
        .iter()
        .find_map(|path| Some(&path[..path[..path.floor_char_boundary(reach)].rfind("/data/")?]));
    let Some(root) = root else { return Ok(()) };
    // Credentials may reach no further than the folder that was asked for.
    let names = outside.list(&format!("{root}/metadata")).unwrap_or_default();
    if names.iter().any(|name| name.ends_with(".metadata.json")) {
        return Err(refusal(root, "an Iceberg"));
    }
    Ok(())
}
