//! A session that is either in this process or on a server.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, Scalar};
use arrow::datatypes::Schema;
use lakebed_format::{Error, Result};
use lakebed_sql::{Monitor, Output, Session};

use crate::address::Credentials;
use crate::remote::{Handle, RemoteSession};

/// Runs statements, wherever its lake is.
pub enum Connection {
    /// The lake is open in this process.
    Embedded(Box<Session>),
    /// A server has it.
    Remote(RemoteSession),
}

/// Watches and stops a connection's statement from another thread.
#[derive(Clone)]
pub enum Watch {
    /// That of a session in this process.
    Embedded(Monitor),
    /// That of a session on a server. Each call is a request.
    Remote(Arc<Handle>),
}

impl Watch {
    /// Makes the running statement fail, with nothing committed.
    pub fn cancel(&self) {
        match self {
            Self::Embedded(monitor) => monitor.cancel(),
            Self::Remote(handle) => handle.cancel(),
        }
    }

    /// The rows that the statement has scanned, and those that it is known to have to.
    pub fn progress(&self) -> (u64, u64) {
        match self {
            Self::Embedded(monitor) => monitor.progress(),
            Self::Remote(handle) => {
                let state = handle.describe();
                ["rows_read", "rows_to_read"].map(|name| state[name].as_u64().unwrap_or_default()).into()
            }
        }
    }
}

impl From<Session> for Connection {
    fn from(session: Session) -> Self {
        Self::Embedded(Box::new(session))
    }
}

impl Connection {
    /// Opens a session on the server at `url`.
    pub fn to_server(url: &str, credentials: Credentials) -> Result<Self> {
        RemoteSession::open(url, credentials).map(Self::Remote)
    }

    /// The session, if it is in this process.
    pub fn embedded(&mut self) -> Result<&mut Session> {
        match self {
            Self::Embedded(session) => Ok(session),
            Self::Remote(_) => Err(Error::unsupported("anything but SQL on a server")),
        }
    }

    /// A handle for other threads.
    pub fn watch(&self) -> Watch {
        match self {
            Self::Embedded(session) => Watch::Embedded(session.monitor()),
            Self::Remote(session) => Watch::Remote(session.handle.clone()),
        }
    }

    /// Whether BEGIN has started a transaction that has not ended.
    pub fn is_in_transaction(&self) -> bool {
        match self {
            Self::Embedded(session) => session.is_in_transaction(),
            Self::Remote(session) => session.is_in_transaction,
        }
    }

    /// Runs one statement, which need not use all of `parameters`. Each of those has one value.
    pub fn execute(&mut self, sql: &str, parameters: Vec<ArrayRef>) -> Result<Output> {
        match self {
            Self::Embedded(session) => {
                session.execute_in_script(sql, parameters.into_iter().map(Scalar::new))
            }
            Self::Remote(session) => {
                session.transfer(sql).unwrap_or_else(|| session.execute(sql, parameters))
            }
        }
    }

    /// Lets queries read `batches` as the table `name`.
    pub fn register(&mut self, name: &str, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        match self {
            Self::Embedded(session) => session.register(name, schema, batches),
            Self::Remote(session) => session.register(name, schema, batches),
        }
    }

    /// Forgets the rows that were registered as `name`.
    pub fn unregister(&mut self, name: &str) -> Result<()> {
        match self {
            Self::Embedded(session) => Ok(_ = session.unregister(name)),
            Self::Remote(session) => session.unregister(name),
        }
    }
}
