//! A table at one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, Filter, Result, Schema};
use lakebed_txlog::{HistoryEntry, Kind, Object, TableDefinition, TableView, Totals, Version};

use crate::properties::Settings;
use crate::writer::Purpose;
use crate::{Batches, KeyMode, Name, ScanBuilder, Snapshot, TableWriter, Transaction, WrittenFiles};

/// A table at one version of its lake. Later commits do not change what it reads.
///
/// Each of its writes is a transaction of its own on the newest version, which is
/// [tried again](crate::Lake::transact) after a conflict, and returns the table as it is afterwards.
#[derive(Clone)]
pub struct Table {
    pub(crate) snapshot: Snapshot,
    object: Arc<Object>,
    pub(crate) settings: Settings,
    view: TableView,
}

impl Table {
    pub(crate) fn new(snapshot: &Snapshot, object: &Arc<Object>) -> Result<Self> {
        let not_a_table =
            || Error::invalid(format!("{} is a {}, not a table", object.name, object.kind.noun()));
        let settings = Settings::of(&object.properties, object.as_table().ok_or_else(not_a_table)?)?;
        Ok(Self {
            view: snapshot.log.table(object.id)?,
            snapshot: snapshot.clone(),
            object: object.clone(),
            settings,
        })
    }

    /// Its full name.
    pub fn name(&self) -> Name {
        self.snapshot.log.path(&self.object).into()
    }

    /// The version of the lake that it shows.
    pub fn version(&self) -> Version {
        self.snapshot.version()
    }

    /// Its columns.
    pub fn schema(&self) -> &Schema {
        &self.definition().schema
    }

    /// The columns of its primary key, and which writes keep that unique.
    pub fn primary_key(&self) -> Option<(Vec<&str>, KeyMode)> {
        let key = self.definition().key.as_ref()?;
        let names = key.fields.iter().filter_map(|&id| Some(self.schema().field_of(id).ok()?.name.as_str()));
        Some((names.collect(), if key.is_enforced { KeyMode::Enforced } else { KeyMode::Unchecked }))
    }

    /// The properties that were set.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.object.properties
    }

    /// Its files, rows and bytes, from the log.
    pub fn totals(&self) -> Result<Totals> {
        self.view.totals()
    }

    /// The versions that changed it, oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        self.view.history()
    }

    /// The table at an earlier version, under whatever name it had. Before its creation, that is
    /// the table that it replaced, if any.
    pub fn at_version(&self, version: Version) -> Result<Self> {
        self.earlier(self.snapshot.at_version(version), &format!("version {version}"))
    }

    /// The table as it was at an instant, in microseconds since 1970.
    pub fn at_time(&self, time_micros: i64) -> Result<Self> {
        self.earlier(
            self.snapshot.at_time(time_micros),
            &format!("{} UTC", timestamp_text(time_micros, 1_000_000)),
        )
    }

    fn earlier(&self, snapshot: Result<Snapshot>, asked: &str) -> Result<Self> {
        let found = snapshot.and_then(|snapshot| match snapshot.log.object(self.object.id) {
            Some(object) => Self::new(&snapshot, object),
            None => snapshot.table(self.name()),
        });
        match found {
            Err(error) if error.kind() == crate::ErrorKind::NotFound => {
                let (first, first_micros) = self
                    .history()?
                    .first()
                    .map(|entry| (entry.version, entry.time_micros))
                    .unwrap_or_default();
                let [from, to] = [first_micros, self.snapshot.time_micros()]
                    .map(|micros| timestamp_text(micros, 1_000_000));
                let (name, last) = (&self.object.name, self.version());
                Err(Error::not_found(format!(
                    "table {name} has no state at {asked}; it is retained from version {first} ({from} UTC) to version {last} ({to} UTC)"
                )))
            }
            found => found,
        }
    }

    /// Starts to describe a scan, of all columns and rows until told otherwise.
    pub fn scan(&self) -> ScanBuilder {
        ScanBuilder::new(self.clone())
    }

    /// The rows with these primary keys, through the index. See [`ScanBuilder::keys`].
    pub fn get(&self, keys: RecordBatch) -> Result<Batches> {
        self.scan().keys(keys).read()
    }

    /// Appends rows. [`TableWriter`] says how columns are matched.
    pub fn append(&self, batches: impl IntoIterator<Item = RecordBatch>) -> Result<Self> {
        let files = self.write_all(batches, Purpose::SMALL)?;
        self.change(|transaction, _| transaction.add_files(files.share()))
    }

    /// [`Transaction::upsert`]. It keeps all batches until it is done; a transaction streams them.
    pub fn upsert(&self, batches: impl IntoIterator<Item = RecordBatch>) -> Result<Self> {
        let batches: Vec<_> = batches.into_iter().collect();
        self.change(|transaction, name| transaction.upsert(name, batches.clone()).map(drop))
    }

    /// [`Transaction::delete`].
    pub fn delete(&self, filter: Filter) -> Result<Self> {
        self.change(|transaction, name| transaction.delete(name, filter.clone()).map(drop))
    }

    /// [`Transaction::delete_keys`].
    pub fn delete_keys(&self, keys: impl IntoIterator<Item = RecordBatch>) -> Result<Self> {
        let keys: Vec<_> = keys.into_iter().collect();
        self.change(|transaction, name| transaction.delete_keys(name, keys.clone()).map(drop))
    }

    fn change(&self, change: impl Fn(&mut Transaction, Name) -> Result<()>) -> Result<Self> {
        let ((), after) = self.snapshot.lake.transact(|transaction| {
            let name = self.within(transaction.snapshot())?.name();
            change(transaction, name)
        })?;
        self.within(&after)
    }

    /// The same table in another snapshot.
    pub(crate) fn within(&self, snapshot: &Snapshot) -> Result<Self> {
        snapshot
            .table_with_id(self.object.id)?
            .ok_or_else(|| Error::not_found(format!("table {} was dropped", self.object.name)))
    }

    /// Starts a write that takes its batches one by one. Several may run at once, and be committed together.
    pub fn writer(&self) -> Result<TableWriter> {
        TableWriter::new(self, Purpose::BULK)
    }

    /// The inverse of [`WrittenFiles::into_bytes`].
    pub fn written_files(&self, bytes: &[u8]) -> Result<WrittenFiles> {
        WrittenFiles::from_bytes(self, bytes)
    }

    pub(crate) fn write_all(
        &self,
        batches: impl IntoIterator<Item = RecordBatch>,
        purpose: Purpose,
    ) -> Result<WrittenFiles> {
        let mut writer = TableWriter::new(self, purpose)?;
        batches.into_iter().try_for_each(|batch| writer.write(&batch))?;
        writer.finish()
    }
}

#[doc(hidden)]
impl Table {
    pub fn object(&self) -> &Object {
        &self.object
    }

    pub fn definition(&self) -> &TableDefinition {
        match &self.object.kind {
            Kind::Table(definition) => definition,
            _ => unreachable!("`new` takes only tables"),
        }
    }

    pub fn view(&self) -> &TableView {
        &self.view
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table").field("name", &self.name()).field("version", &self.version()).finish()
    }
}
