//! Many rows from a client: bulk loads, statements with many rows of parameters, ingestion, and the files of volumes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::Scalar;
use arrow::datatypes::Schema;
use lakebed_catalog::volumes::Volume;
use lakebed_catalog::{Batch, Need};
use lakebed_files::{File, Format, Names};
use lakebed_format::{Error, ErrorKind, Field, Result};
use lakebed_plan::Planner;
use lakebed_syntax::compose::{parameter_position, quoted};
use lakebed_syntax::{
    self as syntax, CopyIn, CopySource, FileClause, FilePlace, InsertMode, Privileges, Statement, VolumeName,
};
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{Table, Transaction};
use sqlparser::ast::SetExpr;

use super::{Session, with_stack};
use crate::frame::Upload;
use crate::loading::files::{Load, Loaded, check_options};
use crate::output::{Output, rows_written};
use crate::statements::{self, Sequel};

/// The name under which a statement reads an upload. No table can have it.
const ROWS: &str = "$upload";
/// A batch of ingestion that is smaller may be kept in the log.
const SMALL_BYTES: u64 = 1 << 20;

/// What a bulk load does about its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    /// It must not exist.
    Create,
    /// It must exist.
    Append,
    /// Either will do.
    CreateOrAppend,
    /// A new one takes its place.
    Replace,
}

/// The rows of a batch of ingestion.
pub enum Payload {
    /// A file, its format, and its options as COPY has them.
    File(File, String, Vec<(String, String)>),
    /// Arrow batches.
    Rows(Upload),
}

/// One batch of ingestion.
pub struct Ingestion {
    /// The name of the table.
    pub table: Vec<String>,
    /// Whether the rows replace those with their keys.
    pub upserts: bool,
    /// The rows, whose columns go to those of their names.
    pub payload: Payload,
    /// The channel, the number of the batch and the hash of its contents, if it is to count exactly once.
    pub numbering: Option<(String, u64, String)>,
}

/// What came of a batch of ingestion.
#[derive(Clone, Copy, Debug)]
pub struct Ingested {
    /// The rows that it has written.
    pub rows: u64,
    /// Whether it had been committed before, so that nothing was written now.
    pub is_duplicate: bool,
}

fn listed(columns: &[String]) -> String {
    match columns {
        [] => String::new(),
        _ => format!("({})", Vec::from_iter(columns.chunks(1).map(quoted)).join(", ")),
    }
}

fn clause_for(place: FilePlace) -> FileClause {
    let (columns, format, options, files, subdirectory, regexp) = Default::default();
    FileClause { place, columns, format, options, files, subdirectory, regexp }
}

/// An INSERT of one row of nothing but all parameters in their order can take the rows of all its runs at once. This is
/// its table and its columns.
fn plain_insert(statement: Statement, parameters: usize) -> Option<(Vec<String>, Vec<String>)> {
    let Statement::Insert(insert) = statement else { return None };
    let source = insert
        .source
        .filter(|source| source.with.is_none() && source.limit_clause.is_none() && source.fetch.is_none())?;
    let SetExpr::Values(values) = *source.body else { return None };
    let is_plain = insert.mode == InsertMode::Append
        && insert.partition.is_empty()
        && insert.replaced.is_none()
        && insert.on_conflict.is_none()
        && matches!(&values.rows[..], [row] if row.iter().map(parameter_position).eq((0..parameters).map(Some)));
    is_plain.then_some((insert.table, insert.columns))
}

/// The columns of `table` that the rows of a JSON upsert name. It keeps the others, so all rows must agree on them.
fn columns_named(table: &Table, file: &File, clause: &FileClause) -> Result<Vec<String>> {
    let fields = table.schema().fields();
    let (names, mut first) = (Names::new(fields.iter().map(|field| &field.name)), None::<BTreeSet<usize>>);
    for lot in lakebed_files::json::documents(file, &check_options(clause)?)? {
        for (line, text) in lot? {
            // The load itself says what is wrong with a row that is no object.
            let Ok(members) = serde_json::from_str::<BTreeMap<String, serde::de::IgnoredAny>>(&text) else {
                continue;
            };
            let own =
                BTreeSet::from_iter(names.assign(&Vec::from_iter(members.keys())).into_iter().flatten());
            if let Some(odd) = first.get_or_insert_with(|| own.clone()).symmetric_difference(&own).next() {
                return Err(Error::invalid(format!(
                    "line {line}: only some rows have {}; the rows of an upsert must all name the same columns, with null for NULL",
                    fields[*odd].name
                )));
            }
        }
    }
    Ok(first.into_iter().flatten().map(|position| fields[position].name.clone()).collect())
}

impl Ingestion {
    fn write(&self, planner: &Planner, transaction: &mut Transaction, table: &Table) -> Result<u64> {
        let (file, format, options) = match &self.payload {
            Payload::File(file, format, options) => (file, format, options),
            Payload::Rows(upload) => {
                upload.check_fits(planner, table)?;
                let verb = if self.upserts { "UPSERT" } else { "INSERT" };
                let sql = format!("{verb} INTO {} BY NAME SELECT * FROM `{ROWS}`", quoted(&self.table));
                let planner = upload.to_frame()?.named(planner, ROWS);
                return statements::write(
                    &planner,
                    transaction,
                    &syntax::parse(&sql, 0)?,
                    false,
                    &mut Sequel::default(),
                )?
                .into_count();
            }
        };
        let place = FilePlace::Path(file.name.clone());
        let clause =
            &FileClause { format: Some(format.clone()), options: options.clone(), ..clause_for(place) };
        let is_partial = self.upserts && Format::named(format)? == Format::Json;
        let copy = &CopyIn {
            table: self.table.clone(),
            columns: if is_partial { columns_named(table, file, clause)? } else { Vec::new() },
            source: CopySource::Files(clause.clone()),
            purges: false,
            continues: false,
            evolves_schema: false,
        };
        let load = Load {
            planner,
            table,
            copy,
            clause,
            is_pipe: false,
            upserts: self.upserts,
            small_bytes: SMALL_BYTES,
        };
        let mut loaded = [Loaded::default()];
        load.run(transaction, std::slice::from_ref(file), &mut loaded).map(|()| loaded[0].rows)
    }
}

#[doc(hidden)]
impl Session {
    /// Lets queries read `upload` as the table `name`, as [`register`](Self::register) does.
    pub fn register_upload(&mut self, name: &str, upload: &Upload) -> Result<()> {
        Arc::make_mut(&mut self.frames).insert(name.to_lowercase(), Arc::new(upload.to_frame()?));
        Ok(())
    }

    /// Runs `work` in the open transaction, where a failure takes all of it back, or else in one of its own.
    fn all_or_nothing<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        const MAX_ATTEMPTS: usize = 10;
        if self.is_in_transaction() {
            self.set_savepoint(ROWS)?;
            let outcome = work(self);
            outcome.is_err().then(|| self.roll_back_to(ROWS)).transpose()?;
            return self.release(ROWS).and(outcome);
        }
        for attempt in 1.. {
            self.execute("BEGIN")?;
            let outcome = work(self);
            match self.execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }) {
                Err(error) if error.kind() == ErrorKind::Conflict && attempt < MAX_ATTEMPTS => {}
                ended => return outcome.and_then(|value| ended.map(|_| value)),
            }
        }
        Err(Error::internal("the attempts have no end"))
    }

    /// Runs the statement that starts with `head` and ends with a query of all rows of `upload`.
    fn execute_over(&mut self, head: &str, upload: &Upload) -> Result<u64> {
        self.register_upload(ROWS, upload)?;
        let outcome = self.execute(&format!("{head} SELECT * FROM `{ROWS}`")).and_then(Output::into_count);
        self.unregister(ROWS);
        outcome
    }

    /// Inserts the rows of `upload`, whose columns go to `columns` in their order, or else to all of the table's.
    pub fn insert_upload(&mut self, table: &[String], columns: &[String], upload: &Upload) -> Result<u64> {
        self.execute_over(&format!("INSERT INTO {} {}", quoted(table), listed(columns)), upload)
    }

    /// The columns of `table` that a client's rows have: those of `names`, or else all that are not computed.
    pub fn columns_to_load(&self, table: &[String], names: &[String]) -> Result<Vec<Field>> {
        let find = || {
            let planner = self.own_planner()?;
            let table = planner
                .for_other_lake(table)
                .unwrap_or(planner)
                .catalog
                .writable_table(table, Privileges::INSERT)?;
            let fields = crate::loading::rows::targets(&table, names)?;
            Ok(fields
                .into_iter()
                .filter(|field| !names.is_empty() || !field.is_computed())
                .cloned()
                .collect())
        };
        self.audited(find())
    }

    /// The name of a table whose catalog and schema a driver may have left out.
    pub fn path_of(&self, catalog: Option<&str>, schema: Option<&str>, table: &str) -> Vec<String> {
        let [catalog, schema] = [catalog, schema].map(|name| name.filter(|name| !name.is_empty()));
        let schema = schema.or(catalog.map(|_| &*self.place[1]));
        [catalog, schema, Some(table)].into_iter().flatten().map(str::to_owned).collect()
    }

    /// Loads `upload` into `table` in one commit. Its columns go to those of their names.
    pub fn load(
        &mut self,
        table: &[String],
        is_temporary: bool,
        mode: LoadMode,
        upload: &Upload,
    ) -> Result<u64> {
        let (name, kind) = (quoted(table), if is_temporary { "TEMPORARY TABLE" } else { "TABLE" });
        let append = |session: &mut Self| {
            let planner = session.own_planner()?;
            let own = planner.for_other_lake(table).unwrap_or(planner);
            upload
                .check_fits(&own, &session.audited(own.catalog.writable_table(table, Privileges::INSERT))?)?;
            session.execute_over(&format!("INSERT INTO {name} BY NAME"), upload)
        };
        if mode == LoadMode::Append && is_temporary && !self.own_planner()?.is_temporary(table) {
            return Err(Error::not_found(format!("temporary table {} does not exist", table.join("."))));
        }
        match mode {
            LoadMode::Create => self.execute_over(&format!("CREATE {kind} {name} AS"), upload),
            LoadMode::Replace => self.execute_over(&format!("CREATE OR REPLACE {kind} {name} AS"), upload),
            LoadMode::Append => append(self),
            LoadMode::CreateOrAppend => self.all_or_nothing(|session| {
                let planner = session.own_planner()?;
                match planner.is_temporary(table)
                    || (!is_temporary && planner.catalog.table(table, Need::Sight).is_ok())
                {
                    true => append(session),
                    false => session.execute_over(&format!("CREATE {kind} {name} AS"), upload),
                }
            }),
        }
    }

    /// Runs `sql` once for each row of `parameters`, all in one commit, and returns the rows that it has changed.
    pub fn execute_many(&mut self, sql: &str, parameters: &Upload) -> Result<u64> {
        let width = parameters.schema().fields().len();
        if let Some((table, columns)) =
            with_stack(sql.len(), || Ok(plain_insert(syntax::parse(sql, width)?, width)))?
        {
            // The columns of parameters often have no names, or all the same one.
            let numbered = parameters
                .schema()
                .fields()
                .iter()
                .enumerate()
                .map(|(place, field)| (**field).clone().with_name(format!("c{place}")));
            let mut rows = Upload::new(Arc::new(Schema::new(Vec::from_iter(numbered))));
            for batch in parameters.batches() {
                rows.push(arrow::array::RecordBatch::try_new(rows.schema().clone(), batch?.into_parts().1)?)?;
            }
            return self.insert_upload(&table, &columns, &rows);
        }
        self.all_or_nothing(|session| {
            let mut count = 0;
            for batch in parameters.batches() {
                let batch = batch?;
                for row in 0..batch.num_rows() {
                    let values = batch.columns().iter().map(|column| Scalar::new(column.slice(row, 1)));
                    count += session.execute_with(sql, values)?.into_count()?;
                }
            }
            Ok(count)
        })
    }

    /// Writes one batch of ingestion, unless its channel has it already.
    pub fn ingest(&mut self, ingestion: &Ingestion) -> Result<Ingested> {
        let is_duplicate = Cell::new(false);
        let write = |planner: &Planner, transaction: &mut Transaction| {
            let privileges = Privileges::INSERT.and_if(ingestion.upserts, Privileges::UPDATE);
            let table = planner.catalog.writable_table(&ingestion.table, privileges)?;
            if ingestion.upserts && table.primary_key().is_none() {
                return Err(Error::invalid(format!(
                    "table {} has no primary key to upsert by",
                    table.name()
                )));
            }
            transaction.set_operation("INGEST");
            let Some((name, sequence, hash)) = &ingestion.numbering else {
                return ingestion.write(planner, transaction, &table);
            };
            let channel = planner.catalog.channel(&table, name)?;
            let known = channel.find(*sequence, hash)?;
            is_duplicate.set(known.is_some());
            if let Some(batch) = known {
                return Ok(batch.rows);
            }
            let rows = ingestion.write(planner, transaction, &table)?;
            channel.add(transaction, Batch { sequence: *sequence, hash: hash.clone(), rows }).map(|()| rows)
        };
        let output =
            self.run_as_statement(&format!("INGEST INTO {}", ingestion.table.join(".")), |session| {
                let rows =
                    session.change_lake(false, |planner, transaction, _, _| write(planner, transaction))?;
                Ok(rows_written(rows, "ingested"))
            });
        Ok(Ingested { rows: output?.into_count()?, is_duplicate: is_duplicate.get() })
    }

    /// The number of the last batch that the user's `channel` has written to `table`.
    pub fn last_sequence(&self, table: &[String], channel: &str) -> Result<Option<u64>> {
        let find = |catalog: lakebed_catalog::Catalog| {
            catalog.channel(&catalog.writable_table(table, Privileges::INSERT)?, channel)
        };
        self.audited(self.catalog().and_then(find)).map(|channel| channel.last_sequence())
    }

    /// The file `name` of a volume, or all of its files beneath `name` if that is empty or ends in `/`.
    pub fn volume_files(&self, volume: &VolumeName, name: &str) -> Result<Vec<File>> {
        let mut clause = clause_for(FilePlace::Volume(volume.clone()));
        match name.is_empty() || name.ends_with('/') {
            true => clause.subdirectory = Some(name.to_owned()),
            false => clause.files.push(name.to_owned()),
        }
        let find = |catalog| Volume::resolve(&catalog, volume, Privileges::READ)?.select(&catalog, &clause);
        self.audited(self.catalog().and_then(find))
    }

    /// Fails unless the user may store files in `volume`.
    pub fn check_may_put(&self, volume: &VolumeName) -> Result<()> {
        self.audited(
            self.catalog().and_then(|catalog| Volume::resolve(&catalog, volume, Privileges::WRITE).map(drop)),
        )
    }

    /// Stores `file` in a volume under its name. `overwrites` is as in PUT.
    pub fn put_file(&mut self, volume: &VolumeName, file: &File, overwrites: Option<bool>) -> Result<()> {
        let put = |planner: &Planner, transaction: &mut Transaction| {
            let volume = Volume::resolve(&planner.catalog, volume, Privileges::WRITE)?;
            statements::volume::store(
                planner,
                transaction,
                &volume,
                vec![file.name.clone()],
                std::slice::from_ref(file),
                overwrites,
            )
        };
        let text = format!("PUT {}", file.name);
        self.run_as_statement(&text, |session| {
            session.change_lake(false, |planner, transaction, _, _| put(planner, transaction))
        })
        .map(drop)
    }

    /// Removes the file `name` of a volume.
    pub fn remove_file(&mut self, volume: &VolumeName, name: &str) -> Result<()> {
        let clause =
            FileClause { files: vec![name.to_owned()], ..clause_for(FilePlace::Volume(volume.clone())) };
        let statement = Statement::Remove(Box::new(clause));
        self.run_as_statement(&format!("REMOVE {name}"), |session| super::run::run(session, statement))
            .map(drop)
    }
}
