//! One commit of one sync: what it may read, and the tables that it fills.

use arrow::array::RecordBatch;
use lakebed_catalog::{Copying, ExternalCatalog, Flow, hidden};
use lakebed_format::{Error, Field, Result, Schema, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::{EngineAlteration, EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Alteration, KeyMode, Name, Table, TableOptions, Transaction};
use lakebed_txlog::{Action, Kind, Object, ObjectId, SYNC_PROPERTY, SyncDefinition};

use super::state::{Phase, States};

/// The columns and the key that a table must have.
pub(super) struct Shape {
    pub fields: Vec<Field>,
    pub key: Vec<String>,
}

pub(super) struct Step<'a> {
    /// It has the rights of the sync's owner.
    pub planner: Planner,
    pub object: &'a Object,
    /// As it is to be committed.
    pub definition: SyncDefinition,
    pub states: &'a mut States,
    pub transaction: &'a mut Transaction,
    /// What it has done, for people.
    pub notes: Vec<String>,
}

/// `planner` with the rights of the owner of `sync`, for a statement that `copying` says who has asked for.
pub(super) fn as_owner(planner: &Planner, sync: &Object, copying: Copying) -> Result<Planner> {
    let mut catalog = planner.catalog.as_owner_of(sync)?;
    catalog.origin.copying = copying;
    Ok(planner.with_catalog(catalog))
}

pub(super) fn source_of<'a>(
    planner: &'a Planner,
    definition: &SyncDefinition,
) -> Result<ExternalCatalog<'a>> {
    let dropped = || Error::not_found("its catalog was dropped; name another with CREATE OR REPLACE SYNC");
    planner.catalog.external_with_id(definition.catalog).ok_or_else(dropped)
}

/// Whether a sync takes the table with this name, if the source has it.
pub(super) fn takes(definition: &SyncDefinition, name: &str) -> bool {
    let is_listed = |names: &[String]| names.iter().any(|own| own == name);
    (definition.tables.is_empty() || is_listed(&definition.tables)) && !is_listed(&definition.except)
}

/// Whether two types are the same but for the ids of their parts.
fn is_same_type(a: &Field, b: &Field) -> bool {
    a.data_type.to_string() == b.data_type.to_string()
}

impl Shape {
    pub fn options(&self) -> Result<TableOptions> {
        let options = TableOptions::new(Schema::new(self.fields.clone())?);
        Ok(if self.key.is_empty() { options } else { options.primary_key(&self.key, KeyMode::Enforced) })
    }

    pub fn is_that_of(&self, table: &Table) -> bool {
        let fields = table.schema().fields();
        fields.len() == self.fields.len()
            && fields
                .iter()
                .zip(&self.fields)
                .all(|(own, wanted)| own.name == wanted.name && is_same_type(own, wanted))
            && table.primary_key().map(|(key, _)| key).unwrap_or_default() == self.key
    }
}

impl Step<'_> {
    pub fn source(&self) -> Result<ExternalCatalog<'_>> {
        source_of(&self.planner, &self.definition)
    }

    pub fn table(&self, id: ObjectId) -> Result<Table> {
        self.transaction
            .snapshot()
            .table_with_id(id)?
            .ok_or_else(|| Error::corrupt("a table of a sync is missing"))
    }

    /// The table that users read in the place of the source's `name`, unless there is none yet or it was dropped.
    pub fn visible_table(&self, name: &str) -> Result<Option<Table>> {
        let Some(id) = self.states.all().get(name).and_then(|state| state.table) else { return Ok(None) };
        let Some(table) = self.transaction.snapshot().table_with_id(id)? else { return Ok(None) };
        let privileges =
            Privileges::INSERT.and(Privileges::UPDATE).and(Privileges::DELETE).and(Privileges::ALTER);
        self.planner.catalog.check(table.object(), privileges).map(|()| Some(table))
    }

    /// The name that the source's table `name` gets here. It fails unless that is free, and may be created.
    pub fn free_name(&self, name: &str) -> Result<Name> {
        let catalog = self.planner.catalog.at(self.transaction.snapshot());
        let schema = self.transaction.snapshot().log().object(self.definition.target);
        let schema = schema.ok_or_else(|| {
            Error::not_found("the schema that it fills was dropped; name another with CREATE OR REPLACE SYNC")
        })?;
        let full: Name = [catalog.path(schema), vec![name.to_owned()]].concat().into();
        match catalog.check_creation(ObjectKind::Table, &full)? {
            true => Err(Error::invalid(format!(
                "{full} exists, and is not this sync's; drop or rename it, or leave {name} out"
            ))),
            false => Ok(full),
        }
    }

    /// Creates a hidden table for a copy of the source's table `name`.
    pub fn new_stage(&mut self, name: &str, shape: &Shape) -> Result<Table> {
        if self.visible_table(name)?.is_none() {
            self.free_name(name)?;
        }
        let stage = hidden::new(self.transaction, self.object.id, "stage", shape.options()?)?;
        let prefix =
            self.transaction.snapshot().log().catalog_of(self.definition.target).and_then(|own| own.prefix);
        let stage = Object { name: format!("stage {}", stage.id.0), prefix, ..stage };
        self.transaction.push("", vec![Action::Create(stage.clone())])?;
        self.table(stage.id)
    }

    /// Gives up what was copied of a table so far. The table that users read stays as it is.
    pub fn set_phase(&mut self, name: &str, phase: Phase) -> Result<()> {
        match std::mem::replace(&mut self.states.edit(name).phase, phase) {
            Phase::Staged(stage) => self.transaction.push("", vec![Action::Drop(stage.table)]),
            _ => Ok(()),
        }
    }

    /// Makes a table that the sync no longer takes an ordinary one.
    pub fn let_go(&mut self, name: &str) -> Result<()> {
        if let Some(table) = self.visible_table(name)? {
            let mut object = table.object().clone();
            object.properties.remove(SYNC_PROPERTY);
            self.transaction.push("", vec![Action::Alter(object)])?;
        }
        self.set_phase(name, Phase::Gone).map(|()| self.states.remove(name))
    }

    /// Deals with the tables that the sync has had, and that are not among the `present` ones of the source.
    pub fn note_missing(&mut self, present: &dyn Fn(&str) -> bool) -> Result<()> {
        let schema = self.definition.schema.clone();
        if let Some(name) = self.definition.tables.iter().find(|name| !present(name)) {
            return Err(Error::not_found(format!(
                "the source no longer has the table {schema}.{name}; bring it back, or leave it out with CREATE OR REPLACE SYNC"
            )));
        }
        let known =
            self.states.all().iter().map(|(name, state)| (name.clone(), matches!(state.phase, Phase::Gone)));
        for (name, is_gone) in Vec::from_iter(known) {
            if !takes(&self.definition, &name) {
                self.let_go(&name)?;
            } else if !present(&name) && !is_gone {
                self.set_phase(&name, Phase::Gone)?;
                self.notes
                    .push(format!("the source no longer has {schema}.{name}, whose copy stays as it is"));
            }
        }
        Ok(())
    }

    /// Adds `rows` to a table that has none of their keys, and returns their number.
    pub fn append(&mut self, table: &Table, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<u64> {
        let mut writer = self.transaction.small_writer(table, false)?;
        { rows }.try_for_each(|batch| writer.write(&batch?))?;
        let files = writer.finish()?;
        let count = files.rows();
        self.transaction.add_files(files).map(|()| count)
    }

    /// Empties `table`, and gives it the columns and the key of `shape`. It keeps its id, and so its grants and history.
    pub fn emptied(&mut self, table: &Table, shape: &Shape) -> Result<Table> {
        self.transaction.truncate(table)?;
        let mut table = table.within(self.transaction.snapshot())?;
        if shape.is_that_of(&table) {
            return Ok(table);
        }
        let (old, mut changes) = (table.schema().fields().to_vec(), Vec::new());
        changes.extend(table.primary_key().map(|_| Alteration::drop_primary_key()));
        let successor = |own: &Field| {
            let is_it = |new: &&Field| {
                same_name(&own.name, &new.name)
                    && (is_same_type(own, new) || own.data_type.widens_to(&new.data_type))
            };
            shape.fields.iter().find(is_it)
        };
        // A table needs a column at all times, so those that go step aside first.
        let aside = |own: &Field| [format!("dropped {}", own.id.0)];
        for own in &old {
            let name = [own.name.clone()];
            let Some(new) = successor(own) else {
                changes.push(Alteration::rename_column(name.to_vec(), aside(own).concat()));
                continue;
            };
            changes.extend(
                (!is_same_type(own, new))
                    .then(|| Alteration::widen_column(name.to_vec(), new.data_type.clone())),
            );
            changes.push(Alteration::describe_column(name.to_vec(), |field| {
                (field.nullable, field.refuses_new_nulls) = (true, false)
            }));
            changes
                .extend((own.name != new.name).then(|| Alteration::rename_column(name.to_vec(), &new.name)));
        }
        let is_new = |new: &&Field| old.iter().all(|own| successor(own) != Some(new));
        changes
            .extend(shape.fields.iter().filter(is_new).map(|new| Alteration::add_column(new.clone(), None)));
        changes.extend(
            old.iter()
                .filter(|own| successor(own).is_none())
                .map(|own| Alteration::drop_column(aside(own).to_vec())),
        );
        changes.extend(
            shape.fields.iter().rev().map(|field| Alteration::move_column(vec![field.name.clone()], None)),
        );
        changes.extend(
            (!shape.key.is_empty()).then(|| Alteration::add_primary_key(&shape.key, KeyMode::Enforced)),
        );
        for change in changes {
            table = self.transaction.alter(&table, change)?;
        }
        Ok(table)
    }

    /// Makes the rows of `stage` those that users read as the source's table `name`.
    pub fn publish(&mut self, name: &str, stage: &Table, shape: &Shape) -> Result<()> {
        if let Some(table) = self.visible_table(name)? {
            let table = self.emptied(&table, shape)?;
            self.append(&table, stage.scan().read()?)?;
            return self.transaction.push("", vec![Action::Drop(stage.object().id)]);
        }
        let (id, full) = (stage.object().id, self.free_name(name)?);
        let place = self.transaction.new_object(&full, 3, Kind::Table(stage.definition().clone()))?;
        let properties = [(SYNC_PROPERTY.to_owned(), format!("{}/{}", self.object.id.0, id.0))].into();
        let table = Object { parent: place.parent, name: place.name, properties, ..stage.object().clone() };
        let catalog = self.planner.catalog.at(self.transaction.snapshot());
        let source = [self.source()?.name(), &self.definition.schema, name].map(str::to_owned);
        let names = Vec::from_iter(shape.fields.iter().map(|field| &field.name));
        if let Some(asset) = catalog.foreign_asset(&source)? {
            let columns = names.iter().map(|name| vec![asset.column(name, None)]).collect();
            catalog.note_flow(&table, &names, &Flow { assets: vec![asset], columns }, "SYNC");
        }
        catalog.settling(self.transaction, |transaction| {
            transaction.push("", vec![Action::Alter(table.clone())])
        })?;
        self.states.edit(name).table = Some(id);
        catalog.give_to_owner_of(self.transaction, &table, self.object)
    }
}
