//! Long calls. Python handles signals only between the steps of its main thread, so the work runs on a
//! helper while the caller, without the GIL, waits and looks for them.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use lakebed_client::Watch;
use lakebed_format::{Error, ErrorKind, Result, contain_panic, lock};
use pyo3::prelude::*;

const PROGRESS_DELAY: Duration = Duration::from_secs(1);
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// That of a worker, as a helper evaluates expressions too.
const HELPER_STACK_BYTES: usize = 32 << 20;
const MAX_WAITING_WARNINGS: usize = 100;

type Job = Box<dyn FnOnce() + Send>;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

thread_local! {
    /// The helper of this thread, and the process in which it runs.
    static HELPER: RefCell<Option<(u32, Sender<Job>)>> = const { RefCell::new(None) };
}

/// Runs `work`. If a signal's handler raises, it calls `cancel` until the work has ended, and raises that.
pub fn call<T: Send + 'static>(
    py: Python<'_>,
    cancel: impl Fn() + Send,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    call_watched(py, cancel, None, work)
}

/// Like [`call`], for the work of a session. If that takes long, a bar shows how far it is.
pub fn call_with_progress<T: Send + 'static>(
    py: Python<'_>,
    monitor: &Watch,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    call_watched(py, || monitor.cancel(), Some(monitor), work)
}

/// Tells `bar`, which is made if there is none, how many rows have been read of how many.
fn show_progress(py: Python<'_>, bar: &mut Option<Py<PyAny>>, progress: (u64, u64)) -> PyResult<()> {
    let bar = match bar {
        Some(bar) => bar,
        None => bar.insert(py.import("lakebed._progress")?.call_method0("Bar")?.unbind()),
    };
    bar.call_method1(py, "update", progress).map(drop)
}

fn call_watched<T: Send + 'static>(
    py: Python<'_>,
    cancel: impl Fn() + Send,
    monitor: Option<&Watch>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (reply, replied) = channel();
    hand_over(Box::new(move || drop(reply.send(contain_panic(ErrorKind::Internal, work)))))?;
    let mut bar = None;
    let shown = &mut bar;
    let outcome = py.detach(move || {
        let mut signals = Ok(());
        let mut waited = Duration::ZERO;
        loop {
            match replied.recv_timeout(SIGNAL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => {
                    waited += SIGNAL_INTERVAL;
                    let progress = monitor.filter(|_| waited >= PROGRESS_DELAY).map(Watch::progress);
                    let attend = |py: Python<'_>| {
                        py.check_signals()?;
                        progress.map_or(Ok(()), |progress| show_progress(py, shown, progress))
                    };
                    signals = signals.and_then(|()| Python::try_attach(attend).unwrap_or(Ok(())));
                    if signals.is_err() {
                        cancel();
                    }
                }
                reply => return signals.map(|()| reply),
            }
        }
    });
    // A bar that cannot be cleared must not hide what became of the work.
    let _ = bar.map(|bar| bar.call_method0(py, "close"));
    let outcome = outcome?;
    log_warnings(py)?;
    let lost = |_| Err(Error::new(ErrorKind::OutcomeUnknown, "the thread of the call was lost"));
    outcome.unwrap_or_else(lost).map_err(raise)
}

fn hand_over(job: Job) -> PyResult<()> {
    HELPER.with_borrow_mut(|helper| {
        let process = std::process::id();
        std::mem::forget(helper.take_if(|(owner, _)| *owner != process));
        let (_, jobs) = match helper {
            Some(helper) => helper,
            None => {
                let (jobs, waiting) = channel::<Job>();
                let thread = std::thread::Builder::new().name("lakebed-call".to_owned());
                thread
                    .stack_size(HELPER_STACK_BYTES)
                    .spawn(move || waiting.into_iter().for_each(|job| job()))?;
                helper.insert((process, jobs))
            }
        };
        // A job that is not taken drops its reply, which the caller sees.
        let _ = jobs.send(job);
        Ok(())
    })
}

/// The exception that is named for the kind of `error`.
pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let exception = |py: Python<'_>| {
        let module = py.import("lakebed._errors")?;
        let class =
            module.getattr(format!("{:?}Error", error.kind())).or_else(|_| module.getattr("Error"))?;
        class.call1((error.to_string(),)).map(PyErr::from_value)
    };
    Python::attach(exception).unwrap_or_else(|failure| failure)
}

/// Keeps a warning for the next call, as other threads must not wait for the GIL.
pub fn note_warning(text: String) {
    let mut waiting = lock(&WARNINGS);
    if waiting.len() < MAX_WAITING_WARNINGS {
        waiting.push(text);
    }
}

fn log_warnings(py: Python<'_>) -> PyResult<()> {
    let waiting = std::mem::take(&mut *lock(&WARNINGS));
    waiting.into_iter().try_for_each(|text| {
        py.import("logging")?
            .call_method1("getLogger", ("lakebed",))?
            .call_method1("warning", (text,))
            .map(drop)
    })
}
