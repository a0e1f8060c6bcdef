//! Channels of ingestion. A producer numbers its batches, and the number commits together with the batch's rows, so a
//! batch that is sent again is known.

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::{EngineSnapshot, EngineTable, EngineTransaction};
use lakebed_table::{Table, Transaction};
use lakebed_txlog::ObjectId;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::state::{self, Entry};

/// A producer may send again any of so many last batches.
const REMEMBERED_BATCHES: usize = 32;
const MAX_NAME_BYTES: usize = 255;

/// One batch of a channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    /// Its number. Each is one more than the last.
    pub sequence: u64,
    /// The hash of its contents.
    pub hash: String,
    /// The rows that it has written.
    pub rows: u64,
}

/// The last batches that one user has written to one table under one name.
#[derive(Serialize, Deserialize)]
pub struct Channel {
    table: ObjectId,
    /// The id of the user. It is empty for the administrator.
    user: String,
    name: String,
    /// The newest comes last.
    batches: Vec<Batch>,
}

impl Entry for Channel {
    const HOLDER: &'static str = "$ingestion";
    const TABLE: &'static str = "channels";
    type All = Vec<Self>;

    fn key(&self) -> String {
        format!("{}/{}/{}", self.table.0, self.user, self.name)
    }
}

impl Catalog {
    /// The principal's channel with this name into `table`. The statement's transaction conflicts with any other that
    /// adds to it.
    pub fn channel(&self, table: &Table, name: &str) -> Result<Channel> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::invalid(format!(
                "the name of a channel has from 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        let user = self.identity().user.as_ref().map(|id| id.0.to_string()).unwrap_or_default();
        let new = Channel { table: table.object().id, user, name: name.to_owned(), batches: Vec::new() };
        Ok(state::get(&self.snapshot, &new.key())?.unwrap_or(new))
    }
}

impl Channel {
    /// The number of its last batch.
    pub fn last_sequence(&self) -> Option<u64> {
        self.batches.last().map(|batch| batch.sequence)
    }

    /// The batch with this number if it is committed already, and none if it is the next. Any other is an error, since
    /// to skip it or to take it could lose or double rows.
    pub fn find(&self, sequence: u64, hash: &str) -> Result<Option<&Batch>> {
        let Some(last) = self.last_sequence().filter(|last| last.checked_add(1) != Some(sequence)) else {
            return Ok(None);
        };
        let why = match self.batches.iter().find(|batch| batch.sequence == sequence) {
            Some(batch) if batch.hash == hash => return Ok(Some(batch)),
            Some(_) => "was committed with other contents",
            None => "is out of order",
        };
        let message = format!("batch {sequence} {why}; the last batch of channel {} is {last}", self.name);
        Err(Error::new(ErrorKind::AlreadyExists, message))
    }

    /// Notes `batch` in the transaction that writes its rows.
    pub fn add(mut self, transaction: &mut Transaction, batch: Batch) -> Result<()> {
        self.batches.drain(..self.batches.len().saturating_sub(REMEMBERED_BATCHES - 1));
        self.batches.push(batch);
        state::put(transaction, &[self])
    }
}

/// Removes the channels of the tables that are gone for good.
pub(crate) fn sweep(transaction: &mut Transaction) -> Result<()> {
    let mut gone = state::scan::<Channel>(&state::unobserved(transaction.snapshot()), "")?;
    gone.retain(|channel| transaction.snapshot().log().object_even_if_dropped(channel.table).is_none());
    state::remove(transaction, &gone)
}
