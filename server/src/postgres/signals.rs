//! What ends a running statement: a request to cancel it, its timeout, or a client that has gone.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lakebed_format::{Result, lock};

use crate::handles::random_bytes;
use crate::state::{State, cancelled};

pub(super) struct Signals {
    state: Arc<State>,
    socket: Arc<TcpStream>,
    is_cancelled: AtomicBool,
    deadline: Mutex<Option<Instant>>,
}

#[cfg(target_os = "linux")]
fn has_hung_up(socket: &TcpStream) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default()))
        .is_ok_and(|count| count > 0)
}

/// Elsewhere a statement learns that its client has gone once it has rows for it.
#[cfg(not(target_os = "linux"))]
fn has_hung_up(socket: &TcpStream) -> bool {
    socket.take_error().is_ok_and(|error| error.is_some())
}

impl Signals {
    pub fn new(state: Arc<State>, socket: Arc<TcpStream>) -> Self {
        Self { state, socket, is_cancelled: AtomicBool::default(), deadline: Mutex::default() }
    }

    /// Forgets a request to cancel that came between statements.
    pub fn start_request(&self) {
        self.is_cancelled.store(false, Ordering::Relaxed);
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) {
        *lock(&self.deadline) = timeout.map(|timeout| Instant::now() + timeout);
    }

    /// Fails if the statement should stop. It makes no system call.
    pub fn check_flags(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(cancelled("the client has asked for it"));
        }
        if lock(&self.deadline).is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(cancelled("the statement has reached its statement_timeout"));
        }
        self.state.check_not_aborting()
    }

    /// Also fails if the client has gone.
    pub fn check(&self) -> Result<()> {
        if has_hung_up(&self.socket) { Err(cancelled("the client has gone")) } else { self.check_flags() }
    }
}

/// The connections, by the two numbers with which a client cancels their statements.
#[derive(Default)]
pub(super) struct CancelKeys(Mutex<HashMap<[i32; 2], Arc<Signals>>>);

/// A connection's entry, until this is dropped.
pub(super) struct CancelKey<'a> {
    keys: &'a CancelKeys,
    pub numbers: [i32; 2],
}

impl CancelKeys {
    pub fn add(&self, signals: Arc<Signals>) -> Result<CancelKey<'_>> {
        let numbers = [i32::from_le_bytes(random_bytes()?) & i32::MAX, i32::from_le_bytes(random_bytes()?)];
        lock(&self.0).insert(numbers, signals);
        Ok(CancelKey { keys: self, numbers })
    }

    pub fn cancel(&self, numbers: [i32; 2]) {
        if let Some(signals) = lock(&self.0).get(&numbers) {
            signals.is_cancelled.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for CancelKey<'_> {
    fn drop(&mut self) {
        lock(&self.keys.0).remove(&self.numbers);
    }
}
