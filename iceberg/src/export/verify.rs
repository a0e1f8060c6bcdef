//! Finds the damaged files of a table's exports, and exports it anew.

use std::collections::BTreeMap;

use lakebed_format::{Error, ErrorKind, Location, Result};
use lakebed_txlog::{Horizon, Log, ObjectId, Snapshot};

use super::folder::{HINT, export_number, metadata_name, metadata_number};
use super::sweep::{copied, names_in};
use super::{Aim, Folder, publish, seal};

/// What is wrong, by the name of the file.
fn damaged(folder: &Folder, lake: &Snapshot, table: ObjectId) -> Result<BTreeMap<String, Error>> {
    let (store, hint) = (&*folder.store, folder.hint()?);
    let names = store.list(&folder.path)?;
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let newest = names.iter().filter_map(|name| metadata_number(name)).max();
    let entries = lake.table(table)?.files_within(&Horizon::default())?;
    let files: BTreeMap<_, _> = entries.iter().map(|entry| (entry.file.id.0, &entry.file)).collect();
    let verify = |name: &str| {
        let path = folder.path_of(name);
        match (metadata_number(name), copied(name).and_then(|id| files.get(&id))) {
            (Some(number), _) if Some(number) == newest => {
                let parts = folder.export(number)?.map(|export| names_in(folder, &export)).transpose()?;
                parts.iter().flatten().try_for_each(|part| folder.read(part).map(drop))
            }
            (Some(number), _) => folder.export(number).map(drop),
            (_, Some(file)) => Location::File(path).verify(store, file.size_bytes, file.checksums),
            // A shorter one was cut short, and no export names it.
            _ if export_number(name).is_some() => match store.read(&path)? {
                Some(bytes) if Some(bytes.len()) >= seal::stated_bytes(name) => folder.read(name).map(drop),
                _ => Ok(()),
            },
            _ if name == HINT && folder.hint()?.is_none_or(|again| Some(again) == hint && hint > newest) => {
                let named = hint.map_or("no export".to_owned(), |hint| {
                    format!("{}, which is missing", metadata_name(hint))
                });
                Err(Error::corrupt(format!("{path} names {named}")))
            }
            _ => Ok(()),
        }
    };
    let mut damaged = BTreeMap::new();
    for name in names {
        match verify(&name) {
            // A VACUUM may take any but the newest.
            Err(error) if error.kind() == ErrorKind::Expired && metadata_number(&name).is_none() => {}
            Err(error) if error.is_unreadable() => drop(damaged.insert(name, error)),
            outcome => outcome?,
        }
    }
    Ok(damaged)
}

/// What is wrong with the files of a table's exports.
pub fn problems(lake: &Snapshot, table: ObjectId) -> Result<Vec<Error>> {
    let Some(folder) = Folder::within(lake, table) else { return Ok(Vec::new()) };
    Ok(damaged(&folder, lake, table)?.into_values().collect())
}

/// Replaces a table's exports by one of its newest version, if any of their files is damaged. Returns
/// whether it did.
pub fn repair(log: &Log, table: ObjectId) -> Result<bool> {
    let lake = log.latest()?;
    let Some(folder) = Folder::within(&lake, table) else { return Ok(false) };
    let (damaged, delete) =
        (damaged(&folder, &lake, table)?, |name: &String| folder.store.delete(&folder.path_of(name)));
    if damaged.is_empty() {
        // This mends a hint that lags or is lost.
        return folder.newest().map(|_| false);
    }
    damaged.keys().filter(|name| *name == HINT || copied(name).is_some()).try_for_each(delete)?;
    let mut earlier = folder.store.list(&folder.path)?;
    earlier.retain(|name| metadata_number(name).is_some());
    earlier.sort_by_key(|name| metadata_number(name));
    let last = earlier.last().and_then(|name| metadata_number(name));
    // A dropped table gets no new export.
    if last.map(|last| publish(log, table, Aim::Replace(last))).transpose()?.flatten().is_none() {
        earlier.push(HINT.to_owned());
    }
    earlier
        .iter()
        .chain(damaged.keys().filter(|name| export_number(name).is_some()))
        .try_for_each(delete)
        .map(|()| true)
}
