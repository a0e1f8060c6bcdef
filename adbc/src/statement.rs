//! Queries, updates with many rows of parameters, and bulk loads.

use std::sync::{Arc, Mutex};

use adbc_core::error::Result;
use adbc_core::options::{OptionStatement, OptionValue};
use adbc_core::{CancelHandle, Optionable, PartitionedResult, Statement};
use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader, Scalar};
use arrow::datatypes::{Field, Schema};
use lakebed_format::{Error, ErrorKind, contain_panic, lock};
use lakebed_sql::internal::{
    Description, Effect, LoadMode, Upload, number_parameters, plain_schema, without_views,
};
use lakebed_sql::{Monitor, Output, Session};
use lakebed_table::Batches;
use lakebed_table::engine::EngineBatches;

use crate::convert::{failure, no_option, only_string_options, out_of_order, switch, text, unsupported};

/// What a connection and its statements have in common.
pub(crate) struct Shared {
    pub session: Session,
    pub autocommits: bool,
}

impl Shared {
    /// The session, in the transaction that a statement with this `effect` belongs to.
    fn ready_for(&mut self, effect: Effect) -> lakebed_format::Result<&mut Session> {
        if !self.autocommits && !self.session.is_in_transaction() && effect != Effect::OwnCommit {
            self.session.execute("BEGIN")?;
        }
        Ok(&mut self.session)
    }
}

#[derive(Clone)]
pub(crate) struct Canceller(pub Monitor);

impl CancelHandle for Canceller {
    fn try_cancel(&self) -> Result<()> {
        self.0.cancel();
        Ok(())
    }
}

/// What a statement does when it is run.
enum Work {
    Nothing,
    Sql(String),
    /// It loads its rows into the table with this name.
    Load(String),
}

/// A text of SQL, or a bulk load.
pub struct LakebedStatement {
    shared: Arc<Mutex<Shared>>,
    canceller: Canceller,
    work: Work,
    /// The rows of parameters, or those to load. A run uses them up.
    bound: Option<Upload>,
    mode: LoadMode,
    /// The catalog and the schema of the table to load.
    place: [Option<String>; 2],
    is_temporary: bool,
    /// Whether parameters go by the names of their columns, and not by their order.
    binds_by_name: bool,
}

/// The rows of `reader`, checked: the C interface vouches neither for offsets nor for UTF-8.
fn gathered(reader: impl RecordBatchReader) -> lakebed_format::Result<Upload> {
    let mut upload = Upload::new(reader.schema());
    for batch in reader {
        let batch = batch?;
        batch.columns().iter().try_for_each(|column| column.to_data().validate_full())?;
        upload.push(batch)?;
    }
    Ok(upload)
}

/// The columns of `rows` in the order in which `sql` first names them as parameters.
fn in_order_of(sql: &str, rows: &Upload) -> lakebed_format::Result<Upload> {
    let position = |name: &String| {
        rows.schema().index_of(name).map_err(|_| Error::invalid(format!("the parameter {name} has no value")))
    };
    let order =
        number_parameters(sql)?.names.iter().map(position).collect::<lakebed_format::Result<Vec<_>>>()?;
    if order.len() != rows.schema().fields().len() {
        return Err(Error::invalid("the statement does not name all of its parameters"));
    }
    let mut ordered = Upload::new(rows.schema().project(&order)?.into());
    rows.batches().try_for_each(|batch| ordered.push(batch?.project(&order)?)).map(|()| ordered)
}

impl LakebedStatement {
    pub(crate) fn new(shared: Arc<Mutex<Shared>>, canceller: Canceller) -> Self {
        Self {
            shared,
            canceller,
            work: Work::Nothing,
            bound: None,
            mode: LoadMode::Create,
            place: [None, None],
            is_temporary: false,
            binds_by_name: false,
        }
    }

    fn describe(&self) -> Result<Description> {
        let Work::Sql(sql) = &self.work else { return Err(out_of_order("the statement has no SQL")) };
        lock(&self.shared).session.describe(sql, &[]).map_err(failure)
    }

    /// Runs it. Unless its caller `wants_rows`, it runs once for each row of parameters.
    fn run(&mut self, wants_rows: bool) -> lakebed_format::Result<Output> {
        let (mut shared, bound) = (lock(&self.shared), self.bound.take());
        match (&self.work, bound) {
            (Work::Nothing, _) => Err(Error::invalid("the statement has neither SQL nor a table to load")),
            (Work::Load(_), None) => Err(Error::invalid("a load needs rows; bind them first")),
            (Work::Load(table), Some(rows)) => {
                let session = shared.ready_for(Effect::Transaction)?;
                let table = session.path_of(self.place[0].as_deref(), self.place[1].as_deref(), table);
                session
                    .load(&table, self.is_temporary, self.mode, &rows)
                    .map(|count| Output::changed("", count))
            }
            (Work::Sql(sql), bound) => {
                let summary = Session::summary(sql)?;
                let session = shared.ready_for(summary.effect)?;
                match bound
                    .map(|rows| if self.binds_by_name { in_order_of(sql, &rows) } else { Ok(rows) })
                    .transpose()?
                {
                    None => session.execute(sql),
                    Some(row) if wants_rows && summary.has_rows => {
                        session.execute_with(sql, row.only_row()?.into_iter().map(Scalar::new))
                    }
                    Some(rows) => session.execute_many(sql, &rows).map(|count| Output::changed("", count)),
                }
            }
        }
    }
}

impl Optionable for LakebedStatement {
    type Option = OptionStatement;

    fn set_option(&mut self, key: OptionStatement, value: OptionValue) -> Result<()> {
        match key {
            OptionStatement::TargetTable => self.work = Work::Load(text(value)?),
            OptionStatement::TargetCatalog => self.place[0] = Some(text(value)?),
            OptionStatement::TargetDbSchema => self.place[1] = Some(text(value)?),
            OptionStatement::Temporary => self.is_temporary = switch(value)?,
            OptionStatement::Other(name) if name == "adbc.statement.bind_by_name" => {
                self.binds_by_name = switch(value)?
            }
            OptionStatement::IngestMode => {
                self.mode = match &*text(value)? {
                    "adbc.ingest.mode.create" => LoadMode::Create,
                    "adbc.ingest.mode.append" => LoadMode::Append,
                    "adbc.ingest.mode.replace" => LoadMode::Replace,
                    "adbc.ingest.mode.create_append" => LoadMode::CreateOrAppend,
                    other => return unsupported(format_args!("the mode {other}")),
                }
            }
            other => return unsupported(format_args!("the option {}", other.as_ref())),
        }
        Ok(())
    }

    fn get_option_string(&self, key: OptionStatement) -> Result<String> {
        match (key, &self.work) {
            (OptionStatement::TargetTable, Work::Load(table)) => Ok(table.clone()),
            (other, _) => no_option(other),
        }
    }

    only_string_options!();
}

impl Statement for LakebedStatement {
    fn bind(&mut self, batch: RecordBatch) -> Result<()> {
        self.bind_stream(Box::new(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())))
    }

    fn bind_stream(&mut self, reader: Box<dyn RecordBatchReader + Send>) -> Result<()> {
        self.bound = None;
        self.bound =
            (!reader.schema().fields().is_empty()).then(|| gathered(reader)).transpose().map_err(failure)?;
        Ok(())
    }

    fn execute(&mut self) -> Result<Box<dyn RecordBatchReader + Send>> {
        let Output::Rows(batches) = self.run(true).map_err(failure)? else {
            return Ok(Box::new(RecordBatchIterator::new([], Schema::empty().into())));
        };
        let mut batches = without_views(batches);
        // Most errors then come from this call, with their SQLSTATE, and not from the stream.
        let (schema, first) = (batches.schema().clone(), batches.next().transpose().map_err(failure)?);
        // A panic must not unwind into the caller.
        let next = move || contain_panic(ErrorKind::Internal, || batches.next().transpose()).transpose();
        Ok(Box::new(
            Batches::new(schema, Box::new(first.map(Ok).into_iter().chain(std::iter::from_fn(next))))
                .into_reader(),
        ))
    }

    fn execute_update(&mut self) -> Result<Option<i64>> {
        self.run(false).and_then(Output::into_count).map(|count| Some(count as i64)).map_err(failure)
    }

    fn execute_schema(&mut self) -> Result<Schema> {
        Ok(self.describe()?.columns.map_or_else(Schema::empty, |columns| plain_schema(&columns)))
    }

    fn execute_partitions(&mut self) -> Result<PartitionedResult> {
        unsupported("a partitioned result")
    }

    fn get_parameter_schema(&self) -> Result<Schema> {
        let parameters =
            self.describe()?.parameters.into_iter().map(|data_type| Field::new("", data_type, true));
        Ok(plain_schema(&Schema::new(Vec::from_iter(parameters))))
    }

    fn prepare(&mut self) -> Result<()> {
        let Work::Sql(sql) = &self.work else { return Err(out_of_order("the statement has no SQL")) };
        Session::summary(sql).map(drop).map_err(failure)
    }

    fn set_sql_query(&mut self, sql: impl AsRef<str>) -> Result<()> {
        self.work = Work::Sql(sql.as_ref().to_owned());
        Ok(())
    }

    fn set_substrait_plan(&mut self, _: impl AsRef<[u8]>) -> Result<()> {
        unsupported("Substrait")
    }

    fn get_cancel_handle(&self) -> Box<dyn CancelHandle> {
        Box::new(self.canceller.clone())
    }
}
