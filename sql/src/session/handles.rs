//! What `lakebed-python` needs beyond statements: sessions for many threads, and tables as handles.

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use lakebed_catalog::{Catalog, Need};
use lakebed_format::Result;
use lakebed_syntax::{self as syntax, Privileges};
use lakebed_table::engine::{Compiled, EngineLake, EngineTable, EngineTransaction};
use lakebed_table::{Lake, Literal, Name, Table, TableWriter, Transaction, Version};

use super::{Choice, Session, with_stack};
use crate::host::{Host, touches};
use crate::output::Output;

/// A table that a session's user sees, with what they were allowed when they asked for it.
#[derive(Clone)]
pub struct OpenTable {
    catalog: Catalog,
    table: Table,
}

impl OpenTable {
    /// The table, for its name, its columns and its version.
    pub fn described(&self) -> &Table {
        &self.table
    }

    /// The table, if the user may read it.
    pub fn readable(&self) -> Result<Table> {
        self.catalog.check_today(&self.table, Privileges::SELECT).map(|()| self.table.clone())
    }

    /// The table at the earlier point that `travel` leads to.
    pub fn earlier(&self, travel: impl FnOnce(&Table) -> Result<Table>) -> Result<Self> {
        let table = self.catalog.readable_past(&self.table.name(), travel(&self.readable()?))?;
        Ok(Self { catalog: self.catalog.clone(), table })
    }

    /// The scan for `SELECT columns FROM table WHERE condition`, in a session with `time_zone`.
    pub fn compile(
        &self,
        columns: Option<&[String]>,
        condition: Option<&str>,
        parameters: Vec<ArrayRef>,
        time_zone: &str,
    ) -> Result<Compiled> {
        let table = self.readable()?;
        let catalog = self.catalog.at(table.snapshot());
        with_stack(condition.map_or(0, str::len), || {
            crate::condition::compile(catalog, &table, columns, condition, parameters, time_zone)
        })
    }
}

#[doc(hidden)]
impl Session {
    /// Runs one of several statements that share their `parameters`, and so need not use them all.
    pub fn execute_in_script(
        &mut self,
        sql: &str,
        parameters: impl IntoIterator<Item = impl Into<Literal>>,
    ) -> Result<Output> {
        self.parameters = parameters.into_iter().map(|parameter| parameter.into().into_array()).collect();
        self.run_statement(sql, 0)
    }

    /// Whether the statement `sql` is one that a transaction would hold back. Wrong syntax is an error.
    pub fn writes(sql: &str) -> Result<bool> {
        with_stack(sql.len(), || Ok(syntax::parse(sql, 0)?.summary().effect == syntax::Effect::Transaction))
    }

    /// Gives the table `name` the columns of `schema` that it lacks, in the open transaction or in one of its own.
    pub fn evolve(&mut self, name: &Name, schema: &Schema) -> Result<()> {
        let columns = schema
            .fields()
            .iter()
            .map(|field| lakebed_format::Field::from_arrow(field))
            .collect::<Result<Vec<_>>>()?;
        self.write(name, Privileges::ALTER, |transaction, table| {
            crate::loading::evolution::evolve(transaction, table, &columns).map(drop)
        })
    }

    /// The lake, working with this session's resources.
    pub fn lake(&self) -> Lake {
        self.lake.on_branch_with_id(self.branch).with_resources(self.settings.resources.clone())
    }

    /// A session with the same place, settings, cache and upkeep, and a monitor and transactions of its own.
    pub fn fork(&self) -> Self {
        let mut fork = Self {
            settings: self.settings.clone(),
            place: self.place.clone(),
            branch: self.branch,
            background: self.background.clone(),
            identity: self.identity.clone(),
            memory: self.memory.clone(),
            cluster: self.cluster.clone(),
            cache: self.cache.clone(),
            templates: self.templates.clone(),
            temporary_lake: self.temporary_lake.clone(),
            frames: self.frames.clone(),
            scripts: self.scripts.clone(),
            task: self.task,
            choices: Some(Vec::new()),
            ..Self::new(self.lake.clone())
        };
        fork.settings.resources.cancellation = fork.monitor.cancellation.clone();
        fork
    }

    /// What SET and USE have done in a fork.
    pub fn take_choices(&mut self) -> Vec<Choice> {
        self.choices.take().unwrap_or_default()
    }

    pub fn time_zone(&self) -> &str {
        &self.settings.time_zone
    }

    /// The table that has this name now, or had it at `version` of the lake.
    pub fn table(&self, name: &[String], version: Option<Version>) -> Result<OpenTable> {
        let open = || {
            let catalog = self.catalog()?;
            let then = version.map(|version| catalog.at_version(version)).transpose()?;
            let table = then.as_ref().unwrap_or(&catalog).table(name, Need::Sight)?;
            Ok(OpenTable { catalog, table })
        };
        self.audited(open())
    }

    /// Writes files that [`write`](Self::write) may add.
    pub fn writer(&self, name: &Name) -> Result<TableWriter> {
        self.monitor.cancellation.reset();
        let table =
            self.audited(self.catalog().and_then(|catalog| writable(&catalog, name, Privileges::INSERT)))?;
        let table = table.with_resources(self.settings.resources.clone());
        match &self.transaction {
            Some((open, _)) => open.small_writer(&table, false),
            None => self.lake.on_branch_with_id(self.branch).begin()?.small_writer(&table, false),
        }
    }

    /// Writes the table `name` with `privileges`, as a statement would: in the open transaction, or in one that is
    /// tried again after a conflict.
    pub fn write<T>(
        &mut self,
        name: &Name,
        privileges: Privileges,
        mut work: impl FnMut(&mut Transaction, &Table) -> Result<T>,
    ) -> Result<T> {
        self.monitor.cancellation.reset();
        let (lake, mut open) = (self.lake(), self.transaction.take());
        let began_earlier = open.is_some();
        let mut attempt = |transaction: &mut Transaction| {
            let catalog = Catalog::open_in(self.caller(), transaction, began_earlier)?;
            work(transaction, &writable(&catalog, name, privileges)?).map_err(|error| catalog.redacted(error))
        };
        let outcome = match &mut open {
            Some((open, writes)) => {
                open.work_with(&lake);
                open.atomically(attempt).inspect(|_| *writes += 1)
            }
            None => lake.transact(|own| Ok((attempt(own)?, touches(own)))).map(|((value, written), _)| {
                self.note_written(written);
                value
            }),
        };
        self.transaction = open;
        self.audited(outcome)
    }
}

fn writable(catalog: &Catalog, name: &Name, privileges: Privileges) -> Result<Table> {
    let table = catalog.table(name.parts(), Need::Sight)?;
    catalog.check_writing(&table, privileges).map(|()| table)
}
