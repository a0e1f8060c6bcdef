//! The session's open transaction and its savepoints, and the transaction that a statement outside one gets.

use lakebed_catalog::Catalog;
use lakebed_catalog::audit::EventKind;
use lakebed_files::File;
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_plan::Planner;
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTransaction, Savepoint};
use lakebed_txlog::{ObjectId, Touch};

use super::Session;
use crate::host::{Host, touches};
use crate::output::Output;
use crate::statements::Sequel;
use crate::statements::sync::Release;

const MAX_SAVEPOINTS: usize = 10_000;

/// All that ROLLBACK TO takes back.
pub(super) struct NamedSavepoint {
    name: String,
    of_lake: Savepoint,
    of_temporaries: Option<Savepoint>,
    writes: usize,
    purges: usize,
    releases: usize,
    changes: usize,
}

fn not_open() -> Error {
    Error::invalid("no transaction is open; BEGIN starts one")
}

impl Session {
    pub(super) fn begin(&mut self) -> Result<Output> {
        if self.is_in_transaction() {
            return Err(Error::invalid("a transaction is open already; COMMIT or ROLLBACK it first"));
        }
        self.transaction = Some((self.lake().begin()?, 0));
        Ok(Output::done("transaction started"))
    }

    pub(super) fn roll_back(&mut self) -> Result<Output> {
        drop(self.transaction.take().ok_or_else(not_open)?);
        (self.sequel, self.temporary_transaction, self.savepoints) = Default::default();
        Ok(Output::done("rolled back"))
    }

    pub(super) fn commit(&mut self) -> Result<Output> {
        let (mut transaction, writes) = self.transaction.take().ok_or_else(not_open)?;
        let (sequel, mut temporary) = (std::mem::take(&mut self.sequel), self.temporary_transaction.take());
        self.savepoints.clear();
        // A user who has been disabled meanwhile commits nothing.
        self.identity.user.is_some().then(|| self.catalog()).transpose()?;
        if writes > 1 {
            transaction.set_operation("TRANSACTION");
        }
        let written = touches(&transaction);
        transaction.commit()?;
        self.finish(written, sequel);
        // The lake's commit stands whatever becomes of this one, so its failure must not look like a conflict.
        let lost = |error| {
            Error::new(
                ErrorKind::OutcomeUnknown,
                format!("the lake's changes are committed, but not those of temporary tables: {error}"),
            )
        };
        if let Some((transaction, lake)) =
            temporary.as_mut().zip(self.temporary_lake.get(&self.settings.resources))
        {
            transaction.work_with(&lake);
        }
        temporary.map(Transaction::commit).transpose().map_err(lost)?;
        Ok(Output::done("committed"))
    }

    pub(super) fn set_savepoint(&mut self, name: &str) -> Result<Output> {
        let (transaction, writes) = self.transaction.as_ref().ok_or_else(not_open)?;
        if self.savepoints.len() == MAX_SAVEPOINTS {
            return Err(Error::invalid(format!(
                "a transaction may have {MAX_SAVEPOINTS} savepoints; RELEASE some"
            )));
        }
        self.savepoints.push(NamedSavepoint {
            name: name.to_owned(),
            of_lake: transaction.savepoint(),
            of_temporaries: self.temporary_transaction.as_ref().map(EngineTransaction::savepoint),
            writes: *writes,
            purges: self.sequel.purges.len(),
            releases: self.sequel.releases.len(),
            changes: self.sequel.changes.len(),
        });
        Ok(Output::done(format!("savepoint {name} set")))
    }

    /// The position of the newest savepoint with this name.
    fn savepoint(&self, name: &str) -> Result<usize> {
        self.transaction.as_ref().ok_or_else(not_open)?;
        let position = self.savepoints.iter().rposition(|savepoint| same_name(&savepoint.name, name));
        position.ok_or_else(|| Error::not_found(format!("savepoint {name} does not exist")))
    }

    pub(super) fn release(&mut self, name: &str) -> Result<Output> {
        self.savepoints.truncate(self.savepoint(name)?);
        Ok(Output::done(format!("savepoint {name} released")))
    }

    pub(super) fn roll_back_to(&mut self, name: &str) -> Result<Output> {
        let position = self.savepoint(name)?;
        self.savepoints.truncate(position + 1);
        let (savepoint, (transaction, writes)) =
            (&self.savepoints[position], self.transaction.as_mut().ok_or_else(not_open)?);
        transaction.roll_back_to(&savepoint.of_lake);
        *writes = savepoint.writes;
        match (&mut self.temporary_transaction, &savepoint.of_temporaries) {
            (Some(temporary), Some(own)) => temporary.roll_back_to(own),
            (temporary, _) => *temporary = None,
        }
        self.sequel.purges.truncate(savepoint.purges);
        self.sequel.releases.truncate(savepoint.releases);
        self.sequel.changes.truncate(savepoint.changes);
        Ok(Output::done(format!("rolled back to savepoint {name}")))
    }

    /// Runs the `work` of a statement in the open transaction, or else in one of its own, which is tried again after a
    /// conflict. `work` is told whether it is alone in its transaction. One that `is_blind` need not start on the newest
    /// version.
    pub(super) fn change_lake<T>(
        &mut self,
        is_blind: bool,
        work: impl Fn(&Planner, &mut Transaction, bool, &mut Sequel) -> Result<T>,
    ) -> Result<T> {
        let (lake, open) = (self.lake(), self.transaction.take());
        let is_alone = open.is_none();
        let attempt = |transaction: &mut Transaction| {
            let catalog = Catalog::open_in(self.caller(), transaction, !is_alone)?;
            let planner = self.with_temporaries(Planner { is_tracing: true, ..self.planner_of(catalog) })?;
            let mut sequel = Sequel::default();
            let value = work(&planner, transaction, is_alone, &mut sequel)
                .map_err(|error| planner.catalog.redacted(error))?;
            Ok((value, sequel))
        };
        let Some((mut transaction, writes)) = open else {
            let work = |transaction: &mut Transaction| Ok((attempt(transaction)?, touches(transaction)));
            let (((value, sequel), written), _) =
                if is_blind { lake.transact_blindly(work) } else { lake.transact(work) }?;
            self.finish(written, sequel);
            return Ok(value);
        };
        transaction.work_with(&lake);
        let outcome = transaction.atomically(attempt);
        self.transaction = Some((transaction, writes + usize::from(outcome.is_ok())));
        let (value, Sequel { purges, releases, changes }) = outcome?;
        self.sequel.releases.extend(releases);
        self.sequel.purges.extend(purges);
        self.sequel.changes.extend(changes);
        Ok(value)
    }

    /// Does what is left after a commit that has written these partitions.
    fn finish(&self, written: Vec<(ObjectId, Touch)>, Sequel { purges, releases, changes }: Sequel) {
        releases.into_iter().for_each(Release::run);
        self.note_written(written);
        purges.iter().for_each(File::purge);
        if let Some(services) = self.memory.services_if_started().filter(|_| !changes.is_empty()) {
            // Otherwise the clusters follow within a second.
            let _ = services.follow();
        }
        self.record(&Vec::from_iter(changes.into_iter().map(|change| self.event(EventKind::Change, change))));
    }
}
