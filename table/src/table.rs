//! A table at one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Error, Filter, Result, Schema};
use lakebed_txlog::{Kind, Object, TableDefinition, TableView, Totals, Version};

use crate::expiry::ExpiryClock;
use crate::properties::Settings;
use crate::writer::Purpose;
use crate::{
    Batches, IntoBatch, KeyMode, Name, ScanBuilder, Snapshot, TableWriter, Transaction, WrittenFiles,
};

/// A table at one version of its lake. Later commits do not change what it reads.
///
/// Each of its writes is a transaction of its own on the newest version, which is
/// [tried again](crate::Lake::transact) after a conflict, and returns the table as it is afterwards.
#[derive(Clone)]
pub struct Table {
    pub(crate) snapshot: Snapshot,
    object: Arc<Object>,
    pub(crate) settings: Settings,
    pub(crate) expiry_clock: ExpiryClock,
    view: TableView,
}

impl Table {
    pub(crate) fn new(snapshot: &Snapshot, object: &Arc<Object>) -> Result<Self> {
        let settings = Settings::of_object(object)?;
        Ok(Self {
            view: snapshot.log.table(object.id)?,
            snapshot: snapshot.clone(),
            object: object.clone(),
            settings,
            expiry_clock: ExpiryClock::default(),
        })
    }

    /// Its full name.
    pub fn name(&self) -> Name {
        self.snapshot.log.path(&self.object).into()
    }

    /// The version of the lake that it shows.
    pub fn version(&self) -> Version {
        self.view.version()
    }

    /// The lake at that version, with its other tables.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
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

    /// Its files, rows and bytes, from the log. Expired rows count until maintenance deletes them.
    pub fn totals(&self) -> Result<Totals> {
        self.view.totals()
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
    pub fn append(&self, batches: impl IntoIterator<Item = impl IntoBatch>) -> Result<Self> {
        let files = self.write_all(batches, Purpose::SMALL)?;
        self.change(|transaction, _| transaction.add_files(files.share()))
    }

    /// [`Transaction::upsert`]. It keeps all batches until it is done; a transaction streams them.
    pub fn upsert(&self, batches: impl IntoIterator<Item = impl IntoBatch>) -> Result<Self> {
        let batches: Vec<_> = batches.into_iter().map(IntoBatch::into_batch).collect::<Result<_>>()?;
        self.change(|transaction, name| transaction.upsert(name, batches.clone()).map(drop))
    }

    /// [`Transaction::delete`].
    pub fn delete(&self, filter: Filter) -> Result<Self> {
        self.change(|transaction, name| transaction.delete(name, filter.clone()).map(drop))
    }

    /// [`Transaction::delete_keys`].
    pub fn delete_keys(&self, keys: impl IntoIterator<Item = impl IntoBatch>) -> Result<Self> {
        let keys: Vec<_> = keys.into_iter().map(IntoBatch::into_batch).collect::<Result<_>>()?;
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
    #[doc(hidden)]
    pub fn within(&self, snapshot: &Snapshot) -> Result<Self> {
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

    /// A file with an earlier id cannot be committed. A VACUUM whose clock was ahead of ours has put it in our future.
    pub(crate) fn fence_micros(&self) -> i64 {
        let fence = |table| self.snapshot.log.horizon(table).fence_micros;
        fence(None).max(fence(Some(self.object.id)))
    }

    pub(crate) fn write_all(
        &self,
        batches: impl IntoIterator<Item = impl IntoBatch>,
        purpose: Purpose,
    ) -> Result<WrittenFiles> {
        let _span = tracing::debug_span!("write", table = self.object.name).entered();
        let mut writer = TableWriter::new(self, purpose)?;
        batches.into_iter().try_for_each(|batch| writer.write(&batch.into_batch()?))?;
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

    /// The rows that it had at a retained `version`, under its present columns and with no key.
    pub fn with_rows_of(&self, version: Version) -> Self {
        let kind = Kind::Table(TableDefinition { key: None, ..self.definition().clone() });
        Self {
            view: self.view.at(version),
            object: Arc::new(Object { kind, ..(*self.object).clone() }),
            ..self.clone()
        }
    }

    /// Refuses a change of the rows or the columns of a derived table.
    pub fn check_not_derived(&self) -> Result<()> {
        let (name, noun) = (&self.object.name, self.object.kind.noun());
        self.object.derivation().map_or(Ok(()), |_| {
            Err(Error::invalid(format!("{name} is a {noun}, whose rows and columns follow from its query; change its sources and REFRESH it, or replace it")))
        })
    }

    pub fn with_resources(&self, resources: lakebed_format::Resources) -> Self {
        let mut table = self.clone();
        table.snapshot.lake.resources = resources;
        table
    }

    pub fn lake(&self) -> &crate::Lake {
        &self.snapshot.lake
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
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
