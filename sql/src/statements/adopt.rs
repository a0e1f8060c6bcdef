//! CREATE TABLE … ADOPT, which makes a table of another system's files. The source is only read.

use std::sync::Arc;

use lakebed_catalog::external::Foreign;
use lakebed_catalog::{Asset, Flow};
use lakebed_connect::{Reading, Request, Snapshots, open_delta};
use lakebed_files::{Options, ParquetFiles, find_all, folder_columns};
use lakebed_format::read::ParquetFile;
use lakebed_format::store::{absolute, is_remote_url, read_each};
use lakebed_format::{Error, Field, Predicate, Result, Schema, Transform};
use lakebed_iceberg::read::IcebergTable;
use lakebed_plan::Planner;
use lakebed_query::{Context, FileSet, Plan, Split};
use lakebed_syntax::{Adopted, Create, Privileges};
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_table::{Table, TableOptions, Transaction, WrittenFiles};

use crate::output::{Output, counted};

/// So many files are rewritten together, which bounds the partitions that one writer meets.
const FILES_PER_WRITE: usize = 256;

struct Source {
    fields: Vec<Field>,
    partitioning: Vec<(String, Transform)>,
    rows: Rows,
}

enum Rows {
    /// The files that a table's log lists.
    Listed(FileSet),
    /// The files of a folder.
    Found(Vec<Arc<ParquetFile>>),
    /// Rows that are in no Parquet file.
    Other(Plan),
}

fn by_values(columns: Vec<String>) -> Vec<(String, Transform)> {
    columns.into_iter().map(|column| (column, Transform::Identity)).collect()
}

impl Source {
    fn of_table(table: &Foreign, context: &Context) -> Result<Self> {
        let fields = table.schema().fields().to_vec();
        fields.iter().find_map(|field| table.refusal(field.id)).cloned().map_or(Ok(()), Err)?;
        let (partitioning, rows) = match table {
            Foreign::Lake(_) => {
                return Err(Error::unsupported("ADOPT of another lake's table (CREATE TABLE AS copies it)"));
            }
            Foreign::Iceberg(table) => {
                (table.partitioning()?, Rows::Listed(table.plan(&Predicate::TRUE, context)?.files))
            }
            Foreign::Remote(table) => {
                let (columns, snapshots) = (Vec::from_iter(0..fields.len()), &Snapshots::default());
                let request = Request {
                    columns: &columns,
                    predicate: &Predicate::TRUE,
                    limit: None,
                    context,
                    snapshots,
                };
                let rows = match table.clone().scan(&request)?.0 {
                    Reading::Files(files) => Rows::Listed(files),
                    Reading::Rows(rows) => Rows::Other(rows),
                };
                (by_values(table.partition_columns()), rows)
            }
        };
        Ok(Self { fields, partitioning, rows })
    }

    fn at(planner: &Planner, location: &str) -> Result<Self> {
        let (outside, folder) = (planner.catalog.outside_at(location)?, location.trim_end_matches('/'));
        let is_metadata =
            |name: &str| name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
        let is_one_place = !location.contains(['*', '?', '[']);
        if is_one_place && outside.is_folder(&format!("{folder}/_delta_log")) {
            return Self::of_table(&Foreign::Remote(open_delta(&outside, location)?), &planner.context);
        }
        if is_metadata(location)
            || (is_one_place
                && outside.list(&format!("{folder}/metadata"))?.iter().any(|name| is_metadata(name)))
        {
            return Self::of_table(
                &Foreign::Iceberg(Box::new(IcebergTable::open(&outside, location)?)),
                &planner.context,
            );
        }
        let files = find_all(&outside, &[location.to_owned()])?;
        let opened = ParquetFiles::open(&planner.context.resources, &files, &Options::default(), None)?;
        let fields = opened.schema.fields().to_vec();
        fields.iter().find_map(|field| opened.refusal(field.id)).cloned().map_or(Ok(()), Err)?;
        let columns = folder_columns(&files[0].name)
            .into_iter()
            .filter_map(|name| Some(opened.schema.field(&name).ok()?.name.clone()));
        Ok(Self { partitioning: by_values(columns.collect()), fields, rows: Rows::Found(opened.files) })
    }

    fn options(&self, create: &Create) -> Result<TableOptions> {
        let field = |own: &Field| {
            let mut field = Field::new(&own.name, own.data_type.clone());
            (field.nullable, field.comment) = (own.nullable, own.comment.clone());
            field
        };
        let mut options = TableOptions::new(Schema::new(self.fields.iter().map(field))?);
        options = self
            .partitioning
            .iter()
            .fold(options, |options, (column, transform)| options.partition_by(column, *transform));
        options =
            create.properties.iter().fold(options, |options, (key, value)| options.property(key, value));
        Ok(create.comment.iter().fold(options, TableOptions::comment))
    }

    fn file_count(&self) -> usize {
        match &self.rows {
            Rows::Listed(set) => set.files.len(),
            Rows::Found(files) => files.len(),
            Rows::Other(_) => 0,
        }
    }

    /// A copy of the file at `position` for `table`, if it suits that as it is.
    fn copy(&self, position: usize, table: &Table) -> Result<Option<WrittenFiles>> {
        match &self.rows {
            Rows::Listed(set) if set.files[position].deleted.is_empty() => {
                table.copy_of_file(&set.open(&set.files[position])?, &self.fields)
            }
            Rows::Found(files) => table.copy_of_file(&files[position], &self.fields),
            _ => Ok(None),
        }
    }

    /// The rows of the files at `positions`.
    fn plan(&self, positions: &[usize], context: &Context) -> Result<Plan> {
        let splits = match &self.rows {
            Rows::Listed(set) => set
                .with_files(positions.iter().map(|own| set.files[*own].clone()).collect())
                .splits(&context.resources)?,
            Rows::Found(files) => {
                positions.iter().flat_map(|own| Split::of_open_file(&files[*own])).collect()
            }
            Rows::Other(rows) => return Ok(rows.clone()),
        };
        Ok(Plan::whole_splits(&self.fields, splits))
    }
}

pub(super) fn adopt(
    planner: &Planner,
    transaction: &mut Transaction,
    create: &Create,
    adopted: &Adopted,
) -> Result<Output> {
    let (catalog, context) = (&planner.catalog, &planner.context);
    let (source, asset) = match adopted {
        Adopted::Location(location) => {
            let source =
                Source::at(&planner.with_catalog(catalog.through(create.connection.as_deref())?), location)?;
            (source, Some(Asset::outside("files", &absolute(location)?)))
        }
        Adopted::Table(path) => {
            let name = catalog.name(path, 3);
            let Some((external, [_, schema, table])) =
                catalog.external(&name.parts()[0]).map(|own| (own, name.parts()))
            else {
                return Err(Error::invalid(
                    "ADOPT takes a location in quotes, or a table of an external catalog",
                ));
            };
            let table = external.table(schema, table, Privileges::SELECT)?;
            (Source::of_table(&table, context)?, catalog.foreign_asset(name.parts())?)
        }
    };
    transaction.set_operation("ADOPT");
    let table = transaction.create_table(catalog.name(&create.name, 3), source.options(create)?)?;
    asset
        .into_iter()
        .for_each(|asset| catalog.note_flow(table.object(), &[""; 0], &Flow::of(asset), "ADOPT"));
    let is_remote = matches!(adopted, Adopted::Location(location) if is_remote_url(location));
    let positions = Vec::from_iter(0..source.file_count());
    let copies =
        read_each(&context.resources, is_remote, &positions, |position| source.copy(*position, &table));
    let (mut written, mut rewritten) = (Vec::new(), Vec::new());
    for (position, copy) in copies.into_iter().enumerate() {
        copy?.map_or_else(|| rewritten.push(position), |files| written.push(files));
    }
    let copied = written.len();
    let other_rows = matches!(source.rows, Rows::Other(_)).then_some(&[][..]);
    for positions in rewritten.chunks(FILES_PER_WRITE).chain(other_rows) {
        let mut writer = table.writer()?;
        let rows = source.plan(positions, context)?.execute(context)?;
        crate::loading::named(rows, &source.fields).try_for_each(|batch| writer.write(&batch?))?;
        written.push(writer.finish()?);
    }
    let rows = written.iter().map(WrittenFiles::rows).sum();
    written.into_iter().try_for_each(|files| transaction.add_files(files))?;
    let (name, files) = (create.name.join("."), counted(copied as u64, "file"));
    let how = if other_rows.is_some() {
        String::new()
    } else {
        format!(": {files} copied, {} rewritten", rewritten.len())
    };
    Ok(Output::Done {
        message: format!("{} adopted into the new table {name}{how}", counted(rows, "row")),
        rows,
    })
}
