//! The steps that create, alter and drop objects.

use lakebed_format::{Error, Generated, Result, Schema, same_name};
use lakebed_txlog::{Action, DEFAULT_NAME, Kind, Object, ObjectId};

use super::{Draft, Transaction};
use crate::name::INFORMATION_SCHEMA;
use crate::{Alteration, Name, Table, TableOptions};

impl Transaction {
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
        self.create_table_with_id(name.into(), options, self.base.lake.log.new_id())
    }

    pub(crate) fn create_table_with_id(
        &mut self,
        name: Name,
        options: TableOptions,
        id: ObjectId,
    ) -> Result<Table> {
        self.create_object(Object { id, ..self.new_table(&name, options)? })?;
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
        self.push("SET PROPERTIES", vec![Action::Alter(table)])
    }

    /// Changes the columns, the partitioning or the indexes of a table, and returns it.
    pub fn alter_table(&mut self, name: impl Into<Name>, alteration: Alteration) -> Result<Table> {
        self.alter(&self.table(name)?, alteration)
    }

    pub(crate) fn alter(&mut self, before: &Table, alteration: Alteration) -> Result<Table> {
        let mut object = before.object().clone();
        alteration.apply(&mut object).map_err(|error| error.within(format!("table {}", object.name)))?;
        self.redefine(alteration.operation(), before, object)
    }

    /// Makes `object` the entry of a table. Its rows are held to new constraints, and a new key gets its index.
    pub(super) fn redefine(&mut self, operation: &str, before: &Table, object: Object) -> Result<Table> {
        self.atomically(|transaction| {
            transaction.push(operation, vec![Action::Alter(object)])?;
            let table = before.within(&transaction.current)?;
            transaction.check_new_constraints(before, &table)?;
            if before.definition().key.is_some() && table.definition().key.is_none() {
                return transaction.drop_index(&table);
            }
            let (None, Some(key)) = (&before.definition().key, &table.definition().key) else {
                return table.within(&transaction.current);
            };
            transaction.remove_expired(&table)?;
            let table = table.within(&transaction.current)?;
            let run = table
                .index_files(&table.lake_files(&table.view().files(|_, _| true)?)?, &transaction.staged[0])?;
            run.iter().filter(|_| key.is_enforced).try_for_each(|run| table.check_unique(run))?;
            transaction.step(
                "",
                &table,
                Draft { runs: vec![(Vec::new(), run)], has_indexed_all: true, ..Draft::default() },
            )
        })
    }
}

impl Transaction {
    /// Holds the rows of `table` to the constraints that it did not have `before`.
    fn check_new_constraints(&mut self, before: &Table, table: &Table) -> Result<()> {
        let strict =
            |table: &Table| table.schema().fields().iter().filter(|field| field.refuses_new_nulls).count();
        let known = &before.definition().checks;
        if table.definition().checks.len() <= known.len() && strict(table) <= strict(before) {
            return Ok(());
        }
        self.unchanged.push(table.clone());
        self.remove_expired(table)?;
        let table = table.within(&self.current)?;
        let files = table.lake_files(&table.view().files(|_, _| true)?)?;
        table
            .check_files(&files, known)
            .map_err(|error| error.within(format!("table {}", table.object().name)))
    }

    /// Removes the runs and the tombstones of a table that has just lost its key.
    fn drop_index(&mut self, table: &Table) -> Result<Table> {
        self.unchanged.push(table.clone());
        let mut tombstones = table.all_files()?;
        tombstones.retain(|entry| entry.file.is_tombstones());
        let runs = table.view().runs()?.iter().map(|run| (vec![run.id], None)).collect();
        self.step("", table, Draft { deleted: table.rows_of(&tombstones)?.by_id(), runs, ..Draft::default() })
    }
}

impl Transaction {
    pub(crate) fn new_object(&self, name: &Name, levels: usize, kind: Kind) -> Result<Object> {
        let (parent, name) = self.place(name, levels)?;
        let id = self.base.lake.log.new_id();
        let prefix = match kind {
            Kind::Catalog => Some(id),
            Kind::Table(_) => parent.and_then(|schema| self.current.log.catalog_of(schema)?.prefix),
            _ => None,
        };
        let owner = self.base.lake.user().map(str::to_owned);
        Ok(Object { owner, prefix, ..Object::new(id, parent, &name, kind) })
    }

    /// Refuses an object, or a schema with objects, that its catalog's type rules out.
    pub(super) fn check_asset_type(&self, object: &Object) -> Result<()> {
        let log = &self.current.log;
        let holder = object.parent.and_then(|id| log.object(id));
        let assets = match holder.map(|holder| &holder.kind) {
            Some(Kind::Schema) => vec![object],
            Some(Kind::Catalog) => log.children(Some(object.id)).map(|child| &**child).collect(),
            _ => Vec::new(),
        };
        let Some(catalog) = holder.and_then(|holder| log.catalog_of(holder.id)) else { return Ok(()) };
        let mut typed = assets.into_iter().filter_map(|asset| Some((asset.kind.asset_type()?, &asset.kind)));
        typed.try_for_each(|(asset_type, kind)| catalog.check_holds(asset_type, &kind.described()))
    }

    pub(crate) fn new_table(&self, name: &Name, options: TableOptions) -> Result<Object> {
        let mut definition = options.definition()?;
        let mut fields = definition.schema.fields().to_vec();
        for field in &mut fields {
            // A table without history needs no NULL for its earlier rows.
            field.nullable &= !std::mem::take(&mut field.refuses_new_nulls);
            if let Some(Generated::Identity(identity)) = field.generated.as_deref_mut() {
                identity.counter = format!("identity/{}", self.base.lake.log.new_id().0);
                field.nullable = false;
            }
        }
        definition.schema = Schema::of(fields);
        let table = self.new_object(name, 3, Kind::Table(definition))?;
        Ok(Object { comment: options.comment, properties: options.properties, ..table })
    }

    pub(crate) fn create_object(&mut self, object: Object) -> Result<()> {
        let first_schema = (object.kind == Kind::Catalog).then(|| Object {
            owner: object.owner.clone(),
            ..Object::new(self.base.lake.log.new_id(), Some(object.id), DEFAULT_NAME, Kind::Schema)
        });
        let operation = format!("CREATE {}", object.kind.noun().to_uppercase());
        self.push(&operation, [object].into_iter().chain(first_schema).map(Action::Create).collect())
    }

    pub(crate) fn rename(&mut self, object: &Object, new_name: &Name) -> Result<()> {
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
}
