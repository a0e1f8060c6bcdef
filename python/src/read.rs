//! Scans, splits and changes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use lakebed_client::Watch;
use lakebed_format::memory::columns_bytes;
use lakebed_format::{Cancellation, Error, Resources, Result};
use lakebed_sql::internal::{OpenTable, without_views};
use lakebed_table::engine::{EngineLake, EngineScan, EngineSnapshot, EngineTable};
use lakebed_table::{Batches, ChangeMode, HistoryEntry, Split, Version};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{call, call_with_progress, raise};
use crate::exchange::{Held, Offered, export, parameters_of};
use crate::owned::Owned;

/// A table at one version.
#[pyclass(frozen, module = "lakebed._native")]
pub struct Table(pub Owned<OpenTable>);

impl Table {
    fn get(&self, py: Python<'_>) -> PyResult<OpenTable> {
        let table = self.0.access();
        py.detach(|| table.with(|table| Ok(table.clone()))).map_err(raise)
    }
}

/// `table`, working until `cancellation` says otherwise.
fn until(table: &lakebed_table::Table, cancellation: &Cancellation) -> lakebed_table::Table {
    table.with_resources(Resources { cancellation: cancellation.clone(), ..table.lake().resources().clone() })
}

#[pymethods]
impl Table {
    #[getter]
    fn name(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self.get(py)?.described().name().parts().to_vec())
    }

    #[getter]
    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.get(py)?.described().version().0)
    }

    /// The id of the branch that it is on and the version at which that last started, unless it is the trunk's.
    #[getter]
    fn branch(&self, py: Python<'_>) -> PyResult<Option<(String, u64)>> {
        let table = self.get(py)?;
        Ok(table
            .described()
            .snapshot()
            .log()
            .branch()
            .map(|branch| (branch.definition.id.0.to_string(), branch.start.0)))
    }

    #[getter]
    fn primary_key(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self
            .get(py)?
            .described()
            .primary_key()
            .into_iter()
            .flat_map(|(columns, _)| columns)
            .map(str::to_owned)
            .collect())
    }

    fn at_version(&self, py: Python<'_>, version: u64) -> PyResult<Self> {
        let table = self.get(py)?;
        call(py, || (), move || table.earlier(|table| table.at_version(Version(version))))
            .map(Owned::new)
            .map(Self)
    }

    fn at_time(&self, py: Python<'_>, time_micros: i64) -> PyResult<Self> {
        let table = self.get(py)?;
        call(py, || (), move || table.earlier(|table| table.at_time(time_micros))).map(Owned::new).map(Self)
    }

    fn history(&self, py: Python<'_>) -> PyResult<Held> {
        let table = self.get(py)?;
        let batch = call(
            py,
            || (),
            move || {
                let entries = table.readable()?.history()?;
                let number = |of: fn(&HistoryEntry) -> u64| {
                    Arc::new(entries.iter().map(|entry| of(entry) as i64).collect::<Int64Array>()) as ArrayRef
                };
                let text = |of: fn(&HistoryEntry) -> Option<&str>| {
                    Arc::new(entries.iter().map(of).collect::<StringArray>())
                };
                let times = TimestampMicrosecondArray::from_iter_values(
                    entries.iter().map(|entry| entry.time_micros),
                );
                Ok(RecordBatch::try_from_iter([
                    ("version", number(|entry| entry.version.0)),
                    ("timestamp", Arc::new(times.with_timezone("UTC"))),
                    ("user", text(|entry| entry.user.as_deref())),
                    ("operation", text(|entry| Some(&entry.operation))),
                    ("rows_added", number(|entry| entry.added.rows)),
                    ("rows_removed", number(|entry| entry.removed.rows)),
                    ("rows", number(|entry| entry.total.rows)),
                ])?)
            },
        )?;
        Ok(Held::new(batch.schema(), vec![batch]))
    }

    fn scan(
        &self,
        py: Python<'_>,
        columns: Option<Vec<String>>,
        condition: Option<String>,
        parameters: Option<Offered>,
        time_zone: String,
    ) -> PyResult<Source> {
        let table = self.get(py)?;
        call(
            py,
            || (),
            move || {
                let (columns, condition) = (columns.as_deref(), condition.as_deref());
                let compiled = table.compile(columns, condition, parameters_of(parameters)?, &time_zone)?;
                let table = table.readable()?;
                let scan = move |stop: &Cancellation| until(&table, stop).scan().compiled(compiled.clone());
                Ok(Source(Origin::Scan(Owned::new(Arc::new(scan)), None)))
            },
        )
    }

    fn changes(
        &self,
        py: Python<'_>,
        since: u64,
        mode: &str,
        columns: Option<Vec<String>>,
    ) -> PyResult<Source> {
        let mode = match mode.to_lowercase().as_str() {
            "standard" => ChangeMode::Standard,
            "original" => ChangeMode::Original,
            "append_only" => ChangeMode::AppendOnly,
            _ => {
                return Err(raise(Error::invalid(format!(
                    "mode must be 'standard', 'original' or 'append_only', not '{mode}'"
                ))));
            }
        };
        let table = self.get(py)?.readable().map_err(raise)?;
        let read = move |stop: &Cancellation| {
            let changes = until(&table, stop).changes(Version(since)).mode(mode);
            columns.iter().fold(changes, |changes, columns| changes.select(columns)).read()
        };
        Ok(Source(Origin::Changes(Owned::new(Arc::new(read)))))
    }
}

/// Makes something that stops when it is told to.
type Start<T> = Arc<dyn Fn(&Cancellation) -> T + Send + Sync>;

enum Origin {
    Held(Py<Held>),
    /// A whole scan, or one of its splits.
    Scan(Owned<Start<lakebed_table::ScanBuilder>>, Option<Split>),
    Changes(Owned<Start<Result<Batches>>>),
}

/// Rows that can be read any number of times.
#[pyclass(frozen, module = "lakebed._native")]
pub struct Source(Origin);

impl Source {
    fn start(&self, py: Python<'_>, has_views: bool, stop: &Cancellation) -> PyResult<Batches> {
        let (cancel, stop) = (|| stop.cancel(), stop.clone());
        let batches = match &self.0 {
            Origin::Held(held) => return Ok(held.get().batches(has_views)),
            Origin::Scan(scan, split) => {
                let (scan, split) = (scan.access(), split.clone());
                call(py, cancel, move || {
                    let scan = scan.with(|scan| Ok(scan(&stop)))?;
                    split.map_or_else(|| scan.clone().read(), |split| scan.read_split(&split))
                })
            }
            Origin::Changes(read) => {
                let read = read.access();
                call(py, cancel, move || read.with(|read| Ok(read.clone()))?(&stop))
            }
        }?;
        Ok(if has_views { batches } else { without_views(batches) })
    }

    fn scan(&self, py: Python<'_>) -> PyResult<Start<lakebed_table::ScanBuilder>> {
        let Origin::Scan(scan, None) = &self.0 else {
            return Err(raise(Error::invalid("only a scan has splits")));
        };
        let scan = scan.access();
        py.detach(|| scan.with(|scan| Ok(scan.clone()))).map_err(raise)
    }
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn held(held: Py<Held>) -> Self {
        Self(Origin::Held(held))
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export(py, self.start(py, false, &Cancellation::default())?)
    }

    fn reader(&self, py: Python<'_>, has_views: bool) -> PyResult<Reader> {
        let stop = Cancellation::default();
        Ok(Reader { batches: Owned::new(self.start(py, has_views, &stop)?), stop, monitor: None })
    }

    /// The bytes of each, and about how many rows it has.
    fn splits(&self, py: Python<'_>) -> PyResult<Vec<(Vec<u8>, u64)>> {
        let scan = self.scan(py)?;
        let describe = |split: &Split| Ok((split.to_bytes()?, split.estimated_rows()));
        call(
            py,
            || (),
            move || scan(&Cancellation::default()).plan()?.splits().iter().map(describe).collect(),
        )
    }

    fn split(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(Origin::Scan(Owned::new(self.scan(py)?), Some(Split::from_bytes(bytes).map_err(raise)?))))
    }
}

/// One pass over a [`Source`], or over the rows of a statement.
#[pyclass(frozen, module = "lakebed._native")]
pub struct Reader {
    batches: Owned<Batches>,
    stop: Cancellation,
    /// That of the session, if the rows are those of a statement.
    monitor: Option<Watch>,
}

impl Reader {
    pub fn of_statement(batches: Batches, monitor: Watch) -> Self {
        Self {
            batches: Owned::new(without_views(batches)),
            stop: Cancellation::default(),
            monitor: Some(monitor),
        }
    }
}

#[pymethods]
impl Reader {
    /// Takes batches until they have `bytes` bytes. It gives no rows only at the end, or for 0 bytes.
    fn take(&self, py: Python<'_>, bytes: usize) -> PyResult<Held> {
        let (batches, stop) = (self.batches.access(), self.stop.clone());
        let take = move |batches: &mut Batches| {
            let (mut taken, mut taken_bytes) = (Vec::new(), 0);
            while taken_bytes < bytes
                && let Some(batch) = batches.next().transpose()?
            {
                stop.check()?;
                if batch.num_rows() > 0 {
                    taken_bytes += columns_bytes(batch.columns()).max(batch.num_rows());
                    taken.push(batch);
                }
            }
            Ok(Held::new(batches.schema().clone(), taken))
        };
        match &self.monitor {
            Some(monitor) => call_with_progress(py, monitor, move || batches.with(take)),
            None => call(py, || self.stop.cancel(), move || batches.with(take)),
        }
    }

    fn close(&self, py: Python<'_>) {
        self.batches.close(py);
    }
}
