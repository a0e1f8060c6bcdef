//! Changes that happen together or not at all.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_txlog::{Action, DEFAULT_NAME, Kind, Object, ObjectId, Proposal};

use crate::name::INFORMATION_SCHEMA;
use crate::properties::check_properties;
use crate::{Name, Snapshot, Table, TableOptions, WrittenFiles};

/// Changes to any tables of a lake, which others see all at once at [`commit`](Self::commit).
/// Dropping it undoes them. A step that fails leaves the others as they were.
#[must_use = "nothing happens until it is committed"]
pub struct Transaction {
    base: Snapshot,
    /// `base` with the actions so far.
    current: Snapshot,
    proposal: Proposal,
    /// Removed unless the commit may have happened.
    files: Vec<WrittenFiles>,
}

impl Transaction {
    pub(crate) fn new(base: Snapshot) -> Self {
        let proposal =
            Proposal { user: base.lake.user.clone(), ..Proposal::new(base.version(), "", Vec::new()) };
        Self { current: base.clone(), base, proposal, files: Vec::new() }
    }

    /// A table as the transaction sees it: as it was at the start, with the transaction's changes.
    pub fn table(&self, name: impl Into<Name>) -> Result<Table> {
        self.current.table(name)
    }

    /// Creates a catalog, with a schema `default` in it.
    pub fn create_catalog(&mut self, name: &str) -> Result<()> {
        self.create_object(self.new_object(&[name].into(), 1, Kind::Catalog)?)
    }

    /// Creates the schema `catalog.schema`.
    pub fn create_schema(&mut self, name: impl Into<Name>) -> Result<()> {
        self.create_object(self.new_object(&name.into(), 2, Kind::Schema)?)
    }

    /// Creates an empty table.
    pub fn create_table(&mut self, name: impl Into<Name>, options: TableOptions) -> Result<Table> {
        let name = name.into();
        check_properties(&options.properties)?;
        let table = self.new_object(&name, 3, Kind::Table(options.definition()?))?;
        self.create_object(Object { comment: options.comment, properties: options.properties, ..table })?;
        self.table(name)
    }

    /// Drops a table. Earlier versions of the lake still have it.
    pub fn drop_table(&mut self, name: impl Into<Name>) -> Result<()> {
        self.push("DROP TABLE", vec![Action::Drop(self.table(name)?.object().id)])
    }

    /// Gives a table another name, which may be in another schema.
    pub fn rename_table(&mut self, name: impl Into<Name>, new_name: impl Into<Name>) -> Result<()> {
        self.rename(&self.table(name)?.object().clone(), &new_name.into())
    }

    /// Sets a property of a table, or with `None` removes it.
    pub fn set_table_property(
        &mut self,
        name: impl Into<Name>,
        key: &str,
        value: Option<&str>,
    ) -> Result<()> {
        let mut table = self.table(name)?.object().clone();
        match value {
            Some(value) => table.properties.insert(key.to_lowercase(), value.to_owned()),
            None => table.properties.remove(&key.to_lowercase()),
        };
        check_properties(&table.properties)?;
        self.push("SET PROPERTIES", vec![Action::Alter(table)])
    }

    /// Appends rows to a table, and returns their number. [`TableWriter`](crate::TableWriter) says
    /// how columns are matched.
    pub fn append(
        &mut self,
        name: impl Into<Name>,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<u64> {
        let files = self.table(name)?.write_all(batches)?;
        let rows = files.rows();
        self.add_files(files).map(|()| rows)
    }

    /// Appends the rows that a [`TableWriter`](crate::TableWriter) wrote.
    pub fn add_files(&mut self, files: WrittenFiles) -> Result<()> {
        if files.rows() > 0 {
            self.push("INSERT", vec![files.to_action()])?;
            self.files.push(files);
        }
        Ok(())
    }

    /// Makes the changes durable and visible, and returns the lake with them. A transaction that
    /// changed nothing adds no version.
    ///
    /// On an error of any kind but [`ErrorKind::OutcomeUnknown`], nothing was committed.
    pub fn commit(self) -> Result<Snapshot> {
        let Self { base, proposal, files, .. } = self;
        if proposal.actions.is_empty() {
            return Ok(base);
        }
        base.lake.resources.cancellation.check()?;
        let outcome = base.lake.log.commit(proposal);
        if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            files.into_iter().for_each(WrittenFiles::keep);
        }
        Ok(Snapshot { log: outcome?, lake: base.lake })
    }
}

#[doc(hidden)]
impl Transaction {
    pub fn snapshot(&self) -> &Snapshot {
        &self.current
    }

    /// Names the transaction in the history. Otherwise its first step does.
    pub fn set_operation(&mut self, operation: &str) {
        self.proposal.operation = operation.to_owned();
    }

    /// An object that is yet to be created, `levels` deep in the catalog.
    pub fn new_object(&self, name: &Name, levels: usize, kind: Kind) -> Result<Object> {
        let (parent, name) = self.place(name, levels)?;
        Ok(Object {
            owner: self.base.lake.user.clone(),
            ..Object::new(self.base.lake.log.new_id(), parent, &name, kind)
        })
    }

    pub fn create_object(&mut self, object: Object) -> Result<()> {
        let first_schema = (object.kind == Kind::Catalog).then(|| Object {
            owner: object.owner.clone(),
            ..Object::new(self.base.lake.log.new_id(), Some(object.id), DEFAULT_NAME, Kind::Schema)
        });
        let operation = format!("CREATE {}", object.kind.noun().to_uppercase());
        self.push(&operation, [object].into_iter().chain(first_schema).map(Action::Create).collect())
    }

    pub fn rename(&mut self, object: &Object, new_name: &Name) -> Result<()> {
        let (parent, name) = self.place(new_name, self.current.log.path(object).len())?;
        self.push("RENAME", vec![Action::Alter(Object { parent, name, ..object.clone() })])
    }

    fn place(&self, name: &Name, levels: usize) -> Result<(Option<ObjectId>, String)> {
        let path = name.completed(levels)?;
        if path.get(1).is_some_and(|schema| same_name(schema, INFORMATION_SCHEMA)) {
            return Err(Error::invalid(format!("{INFORMATION_SCHEMA} is read-only")));
        }
        if path.get(2).is_some_and(|table| table.contains('$')) {
            return Err(Error::invalid(format!("{name}: '$' is kept for a table's metadata, as in t$files")));
        }
        Ok((self.current.parent(&path)?, path[levels - 1].to_owned()))
    }

    pub fn push(&mut self, operation: &str, actions: Vec<Action>) -> Result<()> {
        let before = self.proposal.actions.len();
        self.proposal.actions.extend(actions);
        self.current.log = Arc::new(
            self.base.log.preview(&self.proposal).inspect_err(|_| self.proposal.actions.truncate(before))?,
        );
        if self.proposal.operation.is_empty() {
            self.set_operation(operation);
        }
        Ok(())
    }
}
