//! Dropping a session or a writer waits for threads. Those may need the GIL, to release a user's buffers,
//! and a forked process does not have them.

use std::sync::{Arc, Mutex};

use lakebed_format::{Error, Result, lock};
use pyo3::prelude::*;

/// A value that is used by one call at a time, in the process that made it.
pub struct Owned<T: Send> {
    process: u32,
    value: Arc<Mutex<Option<T>>>,
}

impl<T: Send> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Arc::new(Mutex::new(Some(value))) }
    }

    /// The way to the value for another thread, which must not hold the GIL while it waits.
    pub fn access(&self) -> Access<T> {
        Access(self.is_ours().then(|| self.value.clone()))
    }

    pub fn close(&self, py: Python<'_>) {
        if self.is_ours() {
            py.detach(|| drop(lock(&self.value).take()));
        }
    }

    fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }
}

impl<T: Send> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.is_ours() || Python::try_attach(|py| self.close(py)).is_none() {
            std::mem::forget(self.value.clone());
        }
    }
}

pub struct Access<T>(Option<Arc<Mutex<Option<T>>>>);

impl<T> Access<T> {
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        work(lock(self.slot()?).as_mut().ok_or_else(closed)?)
    }

    pub fn take(&self) -> Result<T> {
        lock(self.slot()?).take().ok_or_else(closed)
    }

    fn slot(&self) -> Result<&Mutex<Option<T>>> {
        self.0
            .as_deref()
            .ok_or_else(|| Error::invalid("a scan or a transaction does not survive a fork; start it anew"))
    }
}

fn closed() -> Error {
    Error::invalid("the lake is closed")
}
