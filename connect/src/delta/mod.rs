//! Delta tables. This module reads the log, as the Delta protocol describes it, and our own scan reads the files.

mod actions;
mod deletions;
mod log;
mod schema;
mod statistics;

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Outside, is_remote_url, read_each};
use lakebed_format::{ColumnStats, Datum, Error, Field, FieldId, Result, Schema};
use lakebed_iceberg::read::AsOf;
use lakebed_query::{FileSet, TableFile};

use crate::connector::{Reading, RemoteTable, Request};
use crate::values::{misfit, parse};
use actions::File;
use log::{Log, State};
use schema::Columns;
use statistics::Statistics;

struct DeltaTable {
    log: Arc<Log>,
    version: u64,
    state: State,
    columns: Columns,
    partition_fields: Vec<Field>,
}

pub(crate) fn open(outside: &Arc<Outside>, location: &str) -> Result<Arc<dyn RemoteTable>> {
    let log = Arc::new(Log::list(outside, location)?);
    at_version(&log, log.newest())
}

fn at_version(log: &Arc<Log>, version: u64) -> Result<Arc<dyn RemoteTable>> {
    let state = log.state(version)?;
    let columns = schema::columns(&state).map_err(|error| error.within(&log.root))?;
    let partition_fields =
        state.metadata.partition_columns.iter().map(|name| columns.schema.field(name).cloned());
    let partition_fields =
        partition_fields.collect::<Result<_>>().map_err(|error| error.within(&log.root))?;
    Ok(Arc::new(DeltaTable { log: log.clone(), version, state, columns, partition_fields }))
}

impl DeltaTable {
    /// The values of a file's partition columns. The empty text stands for NULL.
    fn partition(&self, file: &File) -> Result<BTreeMap<FieldId, Option<Datum>>> {
        let value = |field: &Field| {
            let name = &self.columns.physical_names[&field.id];
            let mut values = file.partition_values.iter().flatten();
            let text = values
                .find(|(own, _)| lakebed_format::same_name(own, name))
                .and_then(|(_, text)| text.as_deref());
            let datum =
                |text: &str| parse(text, &field.data_type).ok_or_else(|| misfit(text, &field.data_type));
            let datum = text.filter(|text| !text.is_empty()).map(datum).transpose();
            Ok((
                field.id,
                datum.map_err(|error| error.within(format!("{}: column {}", file.path, field.name)))?,
            ))
        };
        self.partition_fields.iter().filter(|field| self.refusal(field.id).is_none()).map(value).collect()
    }
}

impl RemoteTable for DeltaTable {
    fn name(&self) -> String {
        format!("{}@{}", self.log.root, self.version)
    }

    fn schema(&self) -> &Schema {
        &self.columns.schema
    }

    fn refusal(&self, column: FieldId) -> Option<&Error> {
        self.columns.refusals.get(&column)
    }

    fn estimated_rows(&self) -> Option<u64> {
        const SAMPLED_FILES: usize = 100;
        let sample = &self.state.files[..self.state.files.len().min(SAMPLED_FILES)];
        let rows =
            sample.iter().map(|file| Statistics::of(file.stats.as_deref()).num_records.map(u128::from));
        (rows.sum::<Option<u128>>()? * self.state.files.len() as u128 / sample.len().max(1) as u128)
            .try_into()
            .ok()
    }

    fn partition_columns(&self) -> Vec<String> {
        self.partition_fields.iter().map(|field| field.name.clone()).collect()
    }

    fn at(&self, as_of: AsOf<'_>) -> Result<Arc<dyn RemoteTable>> {
        let version = match as_of {
            AsOf::Snapshot(version) => version
                .try_into()
                .map_err(|_| Error::not_found(format!("{} has no version {version}", self.log.root)))?,
            AsOf::Micros(micros) => self.log.version_at(micros, &self.state.metadata)?,
            AsOf::Reference(_) => return Err(Error::invalid("a Delta table has no tags or branches")),
        };
        at_version(&self.log, version)
    }

    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)> {
        let mut wanted = Vec::new();
        for file in &self.state.files {
            let (constants, statistics) = (self.partition(file)?, Statistics::of(file.stats.as_deref()));
            let of_column = |id: FieldId| match constants.get(&id) {
                Some(value) => Some(ColumnStats::of_value(value.as_ref())),
                None => statistics.of_column(
                    self.columns.physical_names.get(&id)?,
                    &self.schema().field_of(id).ok()?.data_type,
                ),
            };
            if request.predicate.may_match(&of_column) {
                wanted.push((file, statistics.num_records, constants));
            }
        }
        let described = |(file, rows, constants): &(&File, Option<u64>, BTreeMap<_, _>)| {
            let deleted = file
                .deletion_vector
                .as_ref()
                .map(|vector| deletions::read(&self.log.outside, &self.log.root, vector));
            Ok(TableFile {
                url: file.path.clone(),
                size_bytes: file
                    .size
                    .ok_or_else(|| Error::corrupt(format!("the log has no size for {}", file.path)))?,
                rows: *rows,
                deleted: deleted.transpose()?.unwrap_or_default(),
                constants: constants.clone(),
            })
        };
        let vectors = wanted.iter().filter(|(file, ..)| file.deletion_vector.is_some()).count();
        let is_remote = vectors > 0 && is_remote_url(&self.log.root);
        let files = read_each(&request.context.resources, is_remote, &wanted, described)
            .into_iter()
            .collect::<Result<_>>()?;
        // The log alone gives the values of partition columns, even where a file has them too.
        let stored = self
            .columns
            .physical_names
            .iter()
            .filter(|(id, _)| self.partition_fields.iter().all(|own| own.id != **id));
        let names = Arc::new(stored.map(|(id, name)| (*id, vec![name.clone()])).collect());
        let files = FileSet {
            outside: self.log.outside.clone(),
            names,
            ignores_ids: !self.columns.is_mapped_by_id,
            files,
        };
        let pruned = self.state.files.len() - wanted.len();
        Ok((
            Reading::Files(files),
            format!("files_read={}, files_pruned={pruned}, deletion_vectors={vectors}", wanted.len()),
        ))
    }
}
