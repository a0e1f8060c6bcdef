//! Idle connections, which spare the next statement a login.

use std::sync::{Arc, Mutex};

use lakebed_format::{Result, lock};

/// A session keeps at most so many idle connections to one database.
const MAX_IDLE: usize = 3;

/// A connection that can be kept for later.
pub(crate) trait Pooled {
    /// Whether it is in no transaction, and the server has not closed it.
    fn is_reusable(&mut self) -> bool;
}

pub(crate) struct Pool<C>(Arc<Mutex<Vec<C>>>);

impl<C> Default for Pool<C> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<C: Pooled> Pool<C> {
    /// An idle connection, or else the one that `connect` makes.
    pub fn take(&self, connect: impl FnOnce() -> Result<C>) -> Result<C> {
        loop {
            let Some(mut idle) = lock(&self.0).pop() else { break };
            if idle.is_reusable() {
                return Ok(idle);
            }
        }
        connect()
    }

    /// Keeps a connection whose work has ended well.
    pub fn put_back(&self, connection: C) {
        let mut idle = lock(&self.0);
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
    }
}
