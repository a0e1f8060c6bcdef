//! Connections to SQLite files, each on a thread that does not share the process's file descriptors.
//!
//! SQLite locks a file with POSIX locks. Those of one process never conflict, and closing any descriptor of the file
//! releases all of them. A program with its own copy of SQLite, as Python has, would thus lose its locks to our copy,
//! which can corrupt its database. On Linux such locks belong to a table of descriptors, so our copy gets its own.
//! The work that is given to a connection must therefore neither use nor own any other file or socket.
//! Where the table stays shared, a file that the program has open is refused. Windows needs neither.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::Builder;
use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Result, lock};
use rusqlite::config::DbConfig;
use rusqlite::{ErrorCode, InterruptHandle, OpenFlags};

use super::claim::Claim;

/// A reader waits so long for a writer that has the whole file locked.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const THREAD_NAME: &str = "lakebed-sqlite";

type Thread = Box<dyn FnOnce() + Send>;
type Work = Box<dyn FnOnce(&rusqlite::Connection) + Send>;

/// The way to the thread that starts those of the connections, which inherit its descriptors. A forked process has
/// lost that thread, and knows by the process id.
static PARENT: Mutex<Option<(u32, Sender<Thread>)>> = Mutex::new(None);

/// Whether the threads of the connections have descriptors of their own. It is set before the first of them starts.
static HAS_OWN_DESCRIPTORS: AtomicBool = AtomicBool::new(false);

/// A connection that only reads. It closes once it is dropped and its work has ended.
pub(super) struct Connection {
    path: PathBuf,
    work: Sender<Work>,
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe call gives a thread its own descriptors")]
fn leave_descriptors() -> bool {
    // SAFETY: The call closes only this thread's copies of the descriptors, and nothing on it refers to them.
    // A kernel before 5.9 refuses it, and the descriptors then stay shared, as they do on other systems.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn leave_descriptors() -> bool {
    cfg!(windows)
}

fn lost_thread() -> Error {
    Error::internal("the thread of a connection to SQLite has ended")
}

fn spawn(thread: Thread) -> Result<()> {
    let (mut parent, process) = (lock(&PARENT), std::process::id());
    if parent.as_ref().is_none_or(|(owner, _)| *owner != process) {
        let (sender, threads) = channel::<Thread>();
        let run = move || {
            HAS_OWN_DESCRIPTORS.store(leave_descriptors(), Ordering::Relaxed);
            // Whoever waits for a thread that did not start finds its channel closed.
            threads.iter().for_each(|thread| drop(Builder::new().name(THREAD_NAME.to_owned()).spawn(thread)));
        };
        let started = Builder::new().name(THREAD_NAME.to_owned()).spawn(run);
        started.map_err(|cause| Error::io("start", "a thread", &cause))?;
        std::mem::forget(parent.replace((process, sender)));
    }
    parent.as_ref().and_then(|(_, threads)| threads.send(thread).ok()).ok_or_else(lost_thread)
}

pub(super) fn failure(path: &Path, cause: &rusqlite::Error) -> Error {
    let kind = match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Conflict,
        Some(ErrorCode::SystemIoFailure) => ErrorKind::Storage,
        _ => ErrorKind::Invalid,
    };
    Error::new(kind, format!("{}: {cause}", path.display()))
}

impl Connection {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Err(Error::invalid(format!("there is no SQLite file at {}", path.display())));
        }
        let ((work, queue), (report, outcome)) = (channel::<Work>(), channel());
        let own_path = path.to_owned();
        spawn(Box::new(move || {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let is_shared = !HAS_OWN_DESCRIPTORS.load(Ordering::Relaxed);
            let claim = match is_shared.then(|| Claim::new(&own_path)).transpose() {
                Ok(claim) => claim,
                Err(error) => return drop(report.send(Err(error))),
            };
            match rusqlite::Connection::open_with_flags(&own_path, flags) {
                Ok(connection) => {
                    let _ = report.send(Ok(()));
                    queue.iter().for_each(|work| work(&connection));
                }
                Err(cause) => drop(report.send(Err(failure(&own_path, &cause)))),
            }
            drop(claim);
        }))?;
        outcome.recv().map_err(|_| lost_thread())??;
        let connection = Self { path: path.to_owned(), work };
        connection.call(|connection| {
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)
        })?;
        Ok(connection)
    }

    /// Starts `work`, and does not wait for it.
    pub fn start(&self, work: impl FnOnce(&rusqlite::Connection) + Send + 'static) -> Result<()> {
        self.work.send(Box::new(work)).map_err(|_| lost_thread())
    }

    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (report, outcome) = channel();
        self.start(move |connection| drop(report.send(work(connection))))?;
        outcome.recv().map_err(|_| lost_thread())?.map_err(|cause| failure(&self.path, &cause))
    }

    pub fn interrupt_handle(&self) -> Result<InterruptHandle> {
        self.call(|connection| Ok(connection.get_interrupt_handle()))
    }
}
