//! Statements and writes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use arrow::ipc::reader::StreamReader;
use lakebed_client::{Connection, Credentials, Watch};
use lakebed_format::memory::MIN_LIMIT_BYTES;
use lakebed_format::{Error, Field, Result};
use lakebed_sql::internal::{Choice, Numbered, Privileges, check_parameters, number_parameters};
use lakebed_sql::{Output, Script};
use lakebed_table::engine::ObjectId;
use lakebed_table::engine::{EngineFiles, parse_bytes};
use lakebed_table::{Lake, Name, TableWriter, Version};
use pyo3::prelude::*;

use crate::call::{call, call_with_progress, raise};
use crate::exchange::{Held, Offered, parameters_of};
use crate::fit::Fit;
use crate::owned::Owned;
use crate::read::{Reader, Table};

/// The keys under which Python keeps the session's user, workspace and cluster. No setting has such a name.
const USER: &str = "$user";
const WORKSPACE: &str = "$workspace";
const VCLUSTER: &str = "$vcluster";
const BRANCH: &str = "$branch";
const UPSERTING: Privileges = Privileges::INSERT.and(Privileges::UPDATE);

/// The statements of a text, which between them must use all of their parameters.
#[pyfunction]
pub fn statements(text: &str, parameter_count: usize) -> PyResult<Vec<String>> {
    if parameter_count > 0 {
        check_parameters(text, parameter_count).map_err(raise)?;
    }
    Ok(Script::split(text))
}

/// The text with `$1`, `$2` and so on as its parameters, and their names if they were written with names.
#[pyfunction]
pub fn numbered(text: &str) -> PyResult<(String, Vec<String>)> {
    number_parameters(text).map(|Numbered { sql, names, .. }| (sql.into_owned(), names)).map_err(raise)
}

#[pyfunction]
pub fn writes(statement: &str) -> PyResult<bool> {
    lakebed_sql::Session::writes(statement).map_err(raise)
}

/// The greatest number of a parameter in `text`.
#[pyfunction]
pub fn parameter_count(text: &str) -> PyResult<usize> {
    Ok(number_parameters(text).map_err(raise)?.count)
}

/// The columns that hold such rows, as CREATE TABLE takes them.
#[pyfunction]
pub fn column_definitions(rows: Offered) -> PyResult<Vec<String>> {
    let text = |field: Field| {
        format!(
            "`{}` {}{}",
            field.name.replace('`', "``"),
            field.data_type,
            if field.nullable { "" } else { " NOT NULL" }
        )
    };
    rows.schema().fields().iter().map(|field| Field::from_arrow(field).map(text).map_err(raise)).collect()
}

#[pyclass(frozen, module = "lakebed._native")]
pub struct Session {
    session: Owned<Connection>,
    monitor: Watch,
}

impl Session {
    fn of(session: impl Into<Connection>) -> Self {
        let session = session.into();
        Self { monitor: session.watch(), session: Owned::new(session) }
    }

    /// Runs long `work` that a server can do too.
    fn anywhere<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let session = self.session.access();
        call_with_progress(py, &self.monitor, move || session.with(work))
    }

    fn long<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut lakebed_sql::Session) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.anywhere(py, |session| work(session.embedded()?))
    }

    fn short<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut lakebed_sql::Session) -> Result<T> + Send,
    ) -> PyResult<T> {
        let session = self.session.access();
        py.detach(|| session.with(|session| work(session.embedded()?))).map_err(raise)
    }
}

#[pymethods]
impl Session {
    #[new]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        create: bool,
        threads: usize,
        memory_limit: Option<String>,
        user: Option<String>,
        storage: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let mut options = Lake::options().create(create).threads(threads);
        if let Some(limit) = memory_limit {
            let refusal = || {
                raise(Error::invalid(format!(
                    "memory_limit must be a size of at least 4MB, such as '2GB', not '{limit}'"
                )))
            };
            let bytes = parse_bytes(&limit).filter(|&bytes| bytes >= MIN_LIMIT_BYTES).ok_or_else(refusal)?;
            options = options.memory_limit_bytes(bytes as usize);
        }
        options = user.into_iter().fold(options, |options, user| options.user(user));
        options =
            storage.into_iter().fold(options, |options, (key, value)| options.storage_option(key, value));
        call(py, || (), move || options.open(path)).map(lakebed_sql::Session::new).map(Self::of)
    }

    #[staticmethod]
    fn on_server(
        py: Python<'_>,
        url: String,
        user: Option<String>,
        password: Option<String>,
        token: Option<String>,
    ) -> PyResult<Self> {
        let credentials = Credentials { user, password, token, ask_password: None };
        call(py, || (), move || Connection::to_server(&url, credentials)).map(Self::of)
    }

    fn fork(&self, py: Python<'_>) -> PyResult<Self> {
        self.short(py, |session| Ok(session.fork())).map(Self::of)
    }

    /// Closes a fork, and returns what SET and USE have done in it: a setting or none, and values.
    fn leave(&self, py: Python<'_>) -> PyResult<Vec<(Option<String>, Vec<String>)>> {
        let session = self.session.access();
        let parts = |choice| match choice {
            Choice::Setting(name, value) => (Some(name), vec![value]),
            Choice::Place(place) => (None, place.to_vec()),
            Choice::User(user) => (Some(USER.to_owned()), user.to_vec()),
            Choice::Workspace(id) => (Some(WORKSPACE.to_owned()), vec![id]),
            Choice::Vcluster(id) => (Some(VCLUSTER.to_owned()), vec![id]),
            Choice::Branch(id) => (Some(BRANCH.to_owned()), Vec::from_iter(id.map(|id| id.0.to_string()))),
        };
        py.detach(|| Ok(session.take()?.embedded()?.take_choices().into_iter().map(parts).collect()))
            .map_err(|error: Error| raise(error))
    }

    fn choose(&self, py: Python<'_>, setting: Option<String>, values: Vec<String>) -> PyResult<()> {
        let choice = match (setting, <[String; 2]>::try_from(values)) {
            (Some(name), Ok(user)) if name == USER => Choice::User(user),
            (Some(name), Err(id)) if name == WORKSPACE => Choice::Workspace(id.concat()),
            (Some(name), Err(id)) if name == VCLUSTER => Choice::Vcluster(id.concat()),
            (Some(name), Err(id)) if name == BRANCH => Choice::Branch(id.concat().parse().ok().map(ObjectId)),
            (Some(name), Err(value)) => Choice::Setting(name, value.concat()),
            (_, place) => Choice::Place(place.unwrap_or_default()),
        };
        self.short(py, |session| session.choose(choice))
    }

    fn close(&self, py: Python<'_>) {
        self.session.close(py);
    }

    #[getter]
    fn is_in_transaction(&self, py: Python<'_>) -> PyResult<bool> {
        let session = self.session.access();
        py.detach(|| session.with(|session| Ok(session.is_in_transaction()))).map_err(raise)
    }

    #[getter]
    fn time_zone(&self, py: Python<'_>) -> PyResult<String> {
        self.short(py, |session| Ok(session.time_zone().to_owned()))
    }

    /// The rows, or else what was done and to how many rows.
    #[pyo3(signature = (text, parameters, *, is_in_script = false))]
    fn execute(
        &self,
        py: Python<'_>,
        text: String,
        parameters: Option<Offered>,
        is_in_script: bool,
    ) -> PyResult<(Held, Option<(String, u64)>)> {
        self.anywhere(py, move |session| {
            let parameters = parameters_of(parameters)?;
            let output = if is_in_script || parameters.is_empty() {
                session.execute(&text, parameters)?
            } else {
                session
                    .embedded()?
                    .execute_with(&text, parameters.into_iter().map(arrow::array::Scalar::new))?
            };
            Ok(match output {
                Output::Rows(rows) => (Held::new(rows.schema().clone(), rows.collect::<Result<_>>()?), None),
                Output::Done { message, rows, .. } => {
                    (Held::new(arrow::datatypes::Schema::empty().into(), Vec::new()), Some((message, rows)))
                }
                _ => return Err(Error::unsupported("the result of this statement")),
            })
        })
    }

    /// Like `execute` in a script, but the rows are computed as they are taken.
    fn stream(
        &self,
        py: Python<'_>,
        text: String,
        parameters: Option<Offered>,
    ) -> PyResult<(Option<Reader>, u64)> {
        let monitor = self.monitor.clone();
        self.anywhere(py, move |session| {
            Ok(match session.execute(&text, parameters_of(parameters)?)? {
                Output::Rows(rows) => (Some(Reader::of_statement(rows, monitor)), 0),
                Output::Done { rows, .. } => (None, rows),
                _ => return Err(Error::unsupported("the result of this statement")),
            })
        })
    }

    fn register(&self, py: Python<'_>, name: String, rows: Offered) -> PyResult<()> {
        self.anywhere(py, move |session| session.register(&name, &rows.schema(), &rows.batches()?))
    }

    fn unregister(&self, py: Python<'_>, name: String) -> PyResult<()> {
        self.anywhere(py, move |session| session.unregister(&name))
    }

    /// Gives a table the columns of `rows` that it lacks.
    fn evolve(&self, py: Python<'_>, name: Vec<String>, rows: Offered) -> PyResult<()> {
        self.long(py, move |session| session.evolve(&name.into(), &rows.schema()))
    }

    /// Refuses a value of `rows` that the table's column of its name would round or cut, as an append does.
    fn check_exact(&self, py: Python<'_>, name: Vec<String>, rows: Offered) -> PyResult<()> {
        self.long(py, move |session| Fit::new(session, &name)?.check_exact(rows))
    }

    /// The table that has this name now, or had it at `version`.
    fn table(&self, py: Python<'_>, name: Vec<String>, version: Option<u64>) -> PyResult<Table> {
        let table = self.long(py, move |session| session.table(&name, version.map(Version)));
        table.map(Owned::new).map(Table)
    }

    fn writer(&self, py: Python<'_>, name: Vec<String>) -> PyResult<Writer> {
        let table = name.clone().into();
        let (fit, writer) =
            self.long(py, move |session| Ok((Fit::new(session, &name)?, session.writer(&name.into())?)))?;
        Ok(Writer { table, writer: Owned::new(writer), fit, monitor: self.monitor.clone() })
    }

    fn append(&self, py: Python<'_>, writer: &Writer) -> PyResult<u64> {
        let (table, monitor, writer) = (writer.table.clone(), &writer.monitor, writer.writer.access());
        let files = call(py, || monitor.cancel(), move || writer.take()?.finish())?;
        self.long(py, move |session| {
            session
                .write(&table, Privileges::INSERT, |transaction, _| transaction.add_files(files.share()))
                .map(|()| files.rows())
        })
    }

    fn upsert(&self, py: Python<'_>, name: Vec<String>, rows: Offered) -> PyResult<u64> {
        self.long(py, move |session| {
            let rows = Fit::new(session, &name)?.batches(rows)?;
            session.write(&name.into(), UPSERTING, |transaction, table| {
                transaction.upsert(table.name(), rows.clone())
            })
        })
    }

    /// Upserts the rows of a file in Arrow's stream format, which is read again after a conflict.
    fn upsert_file(&self, py: Python<'_>, name: Vec<String>, path: PathBuf) -> PyResult<u64> {
        self.long(py, move |session| {
            let fit = Fit::new(session, &name)?;
            session.write(&name.into(), UPSERTING, |transaction, table| {
                let file =
                    std::fs::File::open(&path).map_err(|cause| Error::io("read", path.display(), &cause))?;
                let batches = StreamReader::try_new_buffered(file, None)?;
                transaction.upsert(table.name(), batches.map(|batch| fit.batch(batch?)))
            })
        })
    }

    fn delete_keys(&self, py: Python<'_>, name: Vec<String>, keys: Offered) -> PyResult<u64> {
        self.long(py, move |session| {
            let keys = Fit::new(session, &name)?.batches(keys)?;
            // The number of rows that go tells which keys the table had.
            let privileges = Privileges::DELETE.and(Privileges::SELECT);
            session.write(&name.into(), privileges, |transaction, table| {
                transaction.delete_keys(table.name(), keys.clone())
            })
        })
    }
}

/// The files of an append.
#[pyclass(frozen, module = "lakebed._native")]
pub struct Writer {
    table: Name,
    writer: Owned<TableWriter>,
    fit: Fit,
    monitor: Watch,
}

#[pymethods]
impl Writer {
    fn write(&self, py: Python<'_>, rows: Offered) -> PyResult<()> {
        let (writer, fit) = (self.writer.access(), self.fit.clone());
        let write = move |writer: &mut TableWriter| {
            fit.batches(rows)?.iter().try_for_each(|batch| writer.write(batch))
        };
        call(py, || self.monitor.cancel(), move || writer.with(write))
    }

    fn close(&self, py: Python<'_>) {
        self.writer.close(py);
    }
}
