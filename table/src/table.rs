//! A table at one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::{Error, Result, Schema};
use lakebed_txlog::{Kind, Object, ObjectId, TableDefinition, TableView, Totals, Version};

use crate::lake::Lake;
use crate::properties::Settings;
use crate::{KeyMode, Name, Snapshot};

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

    pub(crate) fn within(&self, snapshot: &Snapshot) -> Result<Self> {
        snapshot
            .table_with_id(self.object.id)?
            .ok_or_else(|| Error::not_found(format!("table {} was dropped", self.object.name)))
    }

    /// A file with an earlier id cannot be committed. A VACUUM whose clock was ahead of ours has put it in our future.
    pub(crate) fn fence_micros(&self) -> i64 {
        let fence = |table| self.snapshot.log.horizon(table).fence_micros;
        fence(None).max(fence(Some(self.object.id)))
    }
}

impl Table {
    pub(crate) fn object(&self) -> &Object {
        &self.object
    }

    pub(crate) fn definition(&self) -> &TableDefinition {
        match &self.object.kind {
            Kind::Table(definition) => definition,
            _ => unreachable!("`new` takes only tables"),
        }
    }

    pub(crate) fn with_rows_of(&self, version: Version) -> Self {
        let kind = Kind::Table(TableDefinition { key: None, ..self.definition().clone() });
        Self {
            view: self.view.at(version),
            object: Arc::new(Object { kind, ..(*self.object).clone() }),
            ..self.clone()
        }
    }

    pub(crate) fn check_not_derived(&self) -> Result<()> {
        let (name, noun) = (&self.object.name, self.object.kind.noun());
        self.object.derivation().map_or(Ok(()), |_| {
            Err(Error::invalid(format!("{name} is a {noun}, whose rows and columns follow from its query; change its sources and REFRESH it, or replace it")))
        })
    }

    pub(crate) fn with_resources(&self, resources: lakebed_format::Resources) -> Self {
        let mut table = self.clone();
        table.snapshot.lake.resources = resources;
        table
    }

    pub(crate) fn lake(&self) -> &crate::Lake {
        &self.snapshot.lake
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn view(&self) -> &TableView {
        &self.view
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table").field("name", &self.name()).field("version", &self.version()).finish()
    }
}

impl Lake {
    /// A table at the newest version.
    pub fn table(&self, name: impl Into<Name>) -> Result<Table> {
        self.snapshot()?.table(name)
    }
}

impl Snapshot {
    /// A table.
    pub fn table(&self, name: impl Into<Name>) -> Result<Table> {
        Table::new(self, self.object(&name.into(), 3)?)
    }

    pub(crate) fn table_with_id(&self, id: ObjectId) -> Result<Option<Table>> {
        self.log.object(id).map(|object| Table::new(self, object)).transpose()
    }
}

/// The time by which a read tells which rows have expired.
#[derive(Clone, Copy, Debug, Default)]
pub enum ExpiryClock {
    /// The time of the read.
    #[default]
    Present,
    /// An instant, in microseconds since 1970, so that all reads of a statement agree.
    At(i64),
    /// No row counts as expired: the read gives what the files hold.
    Ignored,
}
