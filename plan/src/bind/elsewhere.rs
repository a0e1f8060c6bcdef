//! The tables whose rows are not this lake's: those of external catalogs, of files, and of other instances' shares.

use lakebed_catalog::external::Foreign;
use lakebed_catalog::{ExternalCatalog, SharedSchema};
use lakebed_format::{Error, Result};
use lakebed_syntax::Privileges;
use lakebed_table::Name;
use lakebed_table::engine::EngineTable;
use lakebed_txlog::{ExternalTable, Object};
use sqlparser::ast::TableVersion;

use super::{BindOptions, Binder, Rows};
use crate::logical::Relation;
use crate::planner::Planner;
use crate::sources;

impl Binder<'_> {
    fn foreign(
        &mut self,
        table: Foreign,
        version: Option<&TableVersion>,
        buckets: Option<Vec<i64>>,
    ) -> Result<Relation> {
        match self.planner.foreign_as_of(table, version)? {
            Foreign::Lake(table) => {
                table.check_sources_are_unexpired()?;
                let reads = &mut self.shared.reads;
                if version.is_some() { &mut reads.earlier } else { &mut reads.foreign }
                    .push((*table).clone());
                Ok(Relation::Table { table, buckets, target: None })
            }
            Foreign::Iceberg(_) if buckets.is_some() => Err(Error::unsupported("BUCKET on an Iceberg table")),
            Foreign::Remote(_) if buckets.is_some() => {
                Err(Error::unsupported("BUCKET on another system's table"))
            }
            Foreign::Remote(table) => Ok(Relation::Remote(table)),
            Foreign::Iceberg(table) => Ok(Relation::Iceberg(table)),
        }
    }

    fn traced_to_foreign(&mut self, rows: Rows, name: &Name) -> Result<Rows> {
        let planner = self.planner;
        self.traced(rows, None, || planner.catalog.foreign_asset(name.parts()))
    }

    /// The table with the full name `name`, in an external catalog.
    pub(super) fn table_of_external_catalog(
        &mut self,
        catalog: &ExternalCatalog<'_>,
        name: &Name,
        version: Option<&TableVersion>,
        buckets: Option<Vec<i64>>,
    ) -> Result<Rows> {
        let [schema, last] = [1, 2].map(|level| &name.parts()[level]);
        let relation = self.foreign(catalog.table(schema, last, Privileges::SELECT)?, version, buckets)?;
        let rows = self.scan(last, relation);
        self.traced_to_foreign(rows, name)
    }

    pub(super) fn external_table(
        &mut self,
        (object, table): (&Object, &ExternalTable),
        version: Option<&TableVersion>,
        buckets: Option<Vec<i64>>,
    ) -> Result<Rows> {
        let (planner, name) = (self.planner, &object.name);
        let opened = planner
            .catalog
            .reaching(object)
            .and_then(|reach| sources::external_table(&planner.with_catalog(reach), table));
        let relation = match opened.map_err(|error| error.within(format!("external table {name}")))? {
            Relation::Iceberg(table) => self.foreign(Foreign::Iceberg(table), version, buckets)?,
            Relation::Remote(table) => self.foreign(Foreign::Remote(table), version, buckets)?,
            _ if version.is_some() || buckets.is_some() => return Err(super::table::no_table(name)),
            files => files,
        };
        Ok(self.scan(name, relation))
    }

    /// The table or the view with the full name `name`, in a schema from a share. It is bound in its provider's lake.
    pub(super) fn shared_table(&mut self, schema: &SharedSchema<'_>, name: &Name) -> Result<Rows> {
        let (provider, object) = schema.table(&name.parts()[2], Privileges::SELECT)?;
        let own_name = provider.path(&object).into();
        let planner = Planner { is_tracing: false, ..self.planner.for_text(provider) };
        let planner = Planner { streams_read: Default::default(), ..planner };
        let options = BindOptions {
            expiry_clock: Some(self.expiry_clock())
                .filter(|clock| !matches!(clock, lakebed_table::engine::ExpiryClock::Ignored)),
            ..BindOptions::default()
        };
        let own = (std::mem::take(&mut self.shared.reads), std::mem::take(&mut self.shared.views));
        let binder = Binder::new(&planner, &options, self.typing().edition, self.shared);
        let rows = Binder { view_depth: self.view_depth, ..binder }.object(&own_name, None, &[]);
        let theirs = std::mem::replace(&mut self.shared.reads, own.0);
        self.shared.views = own.1;
        if !theirs.streams.is_empty() {
            return Err(Error::denied(format!("{name} reads a stream, which only its provider can consume")));
        }
        self.shared.reads.foreign.extend(theirs.tables.into_values().chain(theirs.foreign));
        self.shared.reads.earlier.extend(theirs.earlier);
        self.shared.reads.note_unsteady(format!("{name} is from a share"));
        self.traced_to_foreign(rows?, name)
    }
}
