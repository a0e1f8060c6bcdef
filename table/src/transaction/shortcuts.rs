//! The ways to start a transaction, and the changes that are each one by themselves.

use lakebed_format::{Filter, Result};

use crate::lake::Lake;
use crate::writer::Purpose;
use crate::{IntoBatch, Name, Snapshot, Table, TableOptions, Transaction};

impl Lake {
    /// Starts a transaction at the newest version.
    pub fn begin(&self) -> Result<Transaction> {
        Ok(Transaction::new(self.snapshot()?))
    }

    /// Creates an empty table, in a transaction of its own.
    pub fn create_table(&self, name: impl Into<Name>, options: TableOptions) -> Result<Table> {
        let (name, mut transaction) = (name.into(), self.begin()?);
        transaction.create_table(&name, options)?;
        transaction.commit()?.table(name)
    }
}

impl Snapshot {
    pub(crate) fn begin(&self) -> crate::Transaction {
        crate::Transaction::new(self.clone())
    }
}

impl Table {
    /// Appends rows. [`TableWriter`] says how columns are matched.
    pub fn append(&self, batches: impl IntoIterator<Item = impl IntoBatch>) -> Result<Self> {
        let files = self.write_all(batches, Purpose::SMALL)?;
        let ((), after) = self.lake().transact_blindly(|transaction| {
            self.within(transaction.snapshot())?;
            transaction.add_files(files.share())
        })?;
        self.within(&after)
    }

    /// [`Transaction::upsert`]. It keeps all batches until it is done; a transaction streams them.
    pub fn upsert(&self, batches: impl IntoIterator<Item = impl IntoBatch>) -> Result<Self> {
        let batches: Vec<_> = batches.into_iter().map(IntoBatch::into_batch).collect::<Result<_>>()?;
        self.change(|transaction, name| transaction.upsert(name, batches.clone()).map(drop))
    }

    /// [`Transaction::delete`].
    pub fn delete(&self, filter: Filter) -> Result<Self> {
        self.change(|transaction, name| transaction.delete(name, filter.clone()).map(drop))
    }

    /// [`Transaction::delete_keys`].
    pub fn delete_keys(&self, keys: impl IntoIterator<Item = impl IntoBatch>) -> Result<Self> {
        let keys: Vec<_> = keys.into_iter().map(IntoBatch::into_batch).collect::<Result<_>>()?;
        self.change(|transaction, name| transaction.delete_keys(name, keys.clone()).map(drop))
    }
}

impl Table {
    fn change(&self, change: impl Fn(&mut Transaction, Name) -> Result<()>) -> Result<Self> {
        let ((), after) = self.snapshot.lake.transact(|transaction| {
            let name = self.within(transaction.snapshot())?.name();
            change(transaction, name)
        })?;
        self.within(&after)
    }
}
