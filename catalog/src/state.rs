//! Platform state, such as users and grants. Each kind is a hidden keyed table of JSON entries, and so commits with
//! the statement that changes it.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lakebed_format::{Error, Filter, Result, Type, col, lock};
use lakebed_table::engine::{EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{KeyMode, Snapshot, Table, TableOptions, Transaction, Version};
use lakebed_txlog::ObjectId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::hidden;
use crate::report::Report;

/// The entries of one hidden table.
pub trait Entry: Serialize + DeserializeOwned {
    /// The hidden volume that holds the table.
    const HOLDER: &'static str;
    /// The name of the table.
    const TABLE: &'static str;
    /// The tables that are created together with it, so that later statements do not race to create them.
    const SIBLINGS: &'static [&'static str] = &[];
    /// All entries, arranged for looking things up.
    type All: FromIterator<Self> + Send + Sync + 'static;

    /// The hidden volume that holds the table in `snapshot`.
    fn holder(_snapshot: &Snapshot) -> Cow<'static, str> {
        Self::HOLDER.into()
    }

    /// The entry's primary key.
    fn key(&self) -> String;
}

fn table<T: Entry>(snapshot: &Snapshot) -> Result<Option<Table>> {
    hidden::holder(snapshot, &T::holder(snapshot))
        .map_or(Ok(None), |holder| hidden::find(snapshot, holder, T::TABLE))
}

/// The last version that changed the entries, if there has ever been one.
pub(crate) fn last_change<T: Entry>(snapshot: &Snapshot) -> Result<Option<(ObjectId, Version)>> {
    let log = snapshot.log();
    let Some(table) =
        hidden::holder(snapshot, &T::holder(snapshot)).and_then(|holder| log.find(Some(holder), T::TABLE))
    else {
        return Ok(None);
    };
    Ok(log.table(table.id)?.last_change(|_| true)?.map(|change| (table.id, change.version)))
}

/// The entries in the column `entry` of the rows that `filter` accepts.
pub(crate) fn decoded<T: DeserializeOwned>(table: &Table, filter: Filter) -> Result<Vec<T>> {
    let damaged =
        |cause| Error::corrupt(format!("an entry of the hidden table {}: {cause}", table.object().name));
    let mut entries = Vec::new();
    for batch in table.scan().select(["entry"]).filter(filter).read()? {
        for row in hidden::rows(&batch?) {
            entries.push(serde_json::from_str(&row.text("entry")).map_err(damaged)?);
        }
    }
    Ok(entries)
}

pub(crate) fn encoded(entry: &impl Serialize) -> Result<String> {
    serde_json::to_string(entry).map_err(Error::internal)
}

/// The entries whose keys start with `prefix`. A transaction that reads them so, and writes their table,
/// conflicts with any other that changes them.
pub(crate) fn scan<T: Entry>(snapshot: &Snapshot, prefix: &str) -> Result<Vec<T>> {
    table::<T>(snapshot)?.map_or(Ok(Vec::new()), |table| decoded(&table, col("key").starts_with(prefix)))
}

/// The entry with this key.
pub(crate) fn get<T: Entry>(snapshot: &Snapshot, key: &str) -> Result<Option<T>> {
    table::<T>(snapshot)?.map_or(Ok(None), |table| Ok(decoded(&table, col("key").eq(key))?.pop()))
}

/// The entries with these keys.
pub(crate) fn get_each<T: Entry>(snapshot: &Snapshot, keys: Vec<String>) -> Result<Vec<T>> {
    table::<T>(snapshot)?.map_or(Ok(Vec::new()), |table| decoded(&table, col("key").is_in(keys)))
}

/// The options of a table of entries.
pub(crate) fn table_options() -> Result<TableOptions> {
    let columns = [("key", Type::String), ("entry", Type::String)];
    Ok(hidden::options(&columns)?.primary_key(["key"], KeyMode::Enforced))
}

/// The same state of the lake, whose reads no transaction is told of.
pub(crate) fn unobserved(snapshot: &Snapshot) -> Snapshot {
    Snapshot::new(snapshot.lake().clone(), Arc::new(snapshot.log().clone()))
}

/// Stores `entries`, each in place of any with its key.
pub(crate) fn put<T: Entry>(transaction: &mut Transaction, entries: &[T]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let holder = hidden::created_holder(transaction, &T::holder(transaction.snapshot()))?;
    for sibling in T::SIBLINGS {
        hidden::find_or_create(transaction, holder, sibling, table_options)?;
    }
    let table = hidden::find_or_create(transaction, holder, T::TABLE, table_options)?;
    let rows = entries.iter().map(|entry| Ok((entry.key(), encoded(entry)?))).collect::<Result<Vec<_>>>()?;
    let rows = Report::of(rows).text("key", |(key, _)| key.clone()).text("entry", |(_, entry)| entry.clone());
    transaction.upsert_keeping(&table, [rows.finish()].into_iter(), &[]).map(drop)
}

/// Removes `entries`, as far as they are stored.
pub(crate) fn remove<'a, T: Entry + 'a>(
    transaction: &mut Transaction,
    entries: impl IntoIterator<Item = &'a T>,
) -> Result<()> {
    let keys = Vec::from_iter(entries.into_iter().map(T::key));
    match table::<T>(transaction.snapshot())? {
        Some(table) if !keys.is_empty() => transaction.delete_from(&table, col("key").is_in(keys)).map(drop),
        _ => Ok(()),
    }
}

/// The entries of each table as they were last read, with the version that last changed them.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<ObjectId, (Version, AnyEntries)>>);

/// The [`Entry::All`] of some kind.
type AnyEntries = Arc<dyn Any + Send + Sync>;

impl Cache {
    /// All entries of one kind. Changes after the version `committed` are an open transaction's, and are not kept.
    pub fn all<T: Entry>(&self, snapshot: &Snapshot, committed: Version) -> Result<Arc<T::All>> {
        let Some((table, version)) = last_change::<T>(snapshot)? else {
            return Ok(Arc::new(std::iter::empty().collect()));
        };
        let is_committed = version <= committed;
        let known = lock(&self.0).get(&table).filter(|(then, _)| is_committed && *then == version).cloned();
        if let Some(all) = known.and_then(|(_, all)| all.downcast().ok()) {
            return Ok(all);
        }
        let all: Arc<T::All> = Arc::new(scan::<T>(&unobserved(snapshot), "")?.into_iter().collect());
        if is_committed {
            lock(&self.0).insert(table, (version, all.clone()));
        }
        Ok(all)
    }
}
