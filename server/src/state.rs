//! What all connections of a server share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_sql::Session;
use lakebed_sql::internal::SharedState;
use tokio::sync::watch;

use crate::login::{Login, Logins};
use crate::options::Limits;
use crate::protocol::Protocol;
use crate::tls::Tls;

/// With this much, no ordinary statement needs a stack of its own. Only what is touched costs memory.
pub(crate) const STACK_BYTES: usize = 300 << 20;

/// How near a server is to its end.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Serving,
    /// It takes nothing new, and lets running statements end.
    Stopping,
    /// It cancels them.
    Aborting,
}

pub(crate) struct State {
    pub shared: Arc<SharedState>,
    pub limits: Limits,
    pub tls: Option<Tls>,
    pub logins: Logins,
    pub phase: watch::Sender<Phase>,
    /// How many are open, in the order of [`Protocol::ALL`].
    pub connections: [AtomicUsize; 3],
    /// If the server is that of a script, the session of which each connection gets a fork.
    pub script_session: Option<Session>,
}

pub(crate) fn cancelled(why: &str) -> Error {
    Error::new(ErrorKind::Cancelled, format!("cancelled: {why}"))
}

impl State {
    pub fn is_stopping(&self) -> bool {
        *self.phase.borrow() >= Phase::Stopping
    }

    pub fn check_not_aborting(&self) -> Result<()> {
        if *self.phase.borrow() == Phase::Aborting {
            Err(cancelled("the server is shutting down"))
        } else {
            Ok(())
        }
    }

    /// Waits until the server has come as far as `phase`.
    pub async fn reaching(&self, phase: Phase) {
        // The sender is a part of `self`, so it cannot have gone.
        let _ = self.phase.subscribe().wait_for(|now| *now >= phase).await;
    }

    pub fn connections(&self, protocol: Protocol) -> usize {
        self.connections[protocol as usize].load(Ordering::Relaxed)
    }

    /// A new session, which is bound to the user of `login`.
    pub fn session_of(&self, login: &Login) -> Result<Session> {
        self.script_session
            .as_ref()
            .map_or_else(|| self.shared.of_user(&login.id, &login.name), |own| Ok(own.fork()))
    }
}
