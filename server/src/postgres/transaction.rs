//! PostgreSQL's rules for transactions: statements that come together commit together, and after an error nothing runs
//! until the rollback.

use lakebed_syntax::postgres::Modes;

use super::connection::{Block, Connection};
use super::fault::{Fault, Outcome};
use super::settings::SavedSettings;

/// What ROLLBACK TO takes back in a connection, beside the session's changes.
pub(super) struct Savepoint {
    settings: SavedSettings,
    portals: Vec<String>,
}

impl Connection<'_> {
    /// Keeps its savepoints in step with the session's, after a statement with this `verb`.
    pub fn follow_savepoints(&mut self, verb: &str) -> Outcome {
        self.savepoints.truncate(self.session.savepoint_count());
        match (verb, self.savepoints.last()) {
            ("SAVEPOINT", _) => self.savepoints.push(Savepoint {
                settings: self.settings.save(),
                portals: self.portals.keys().cloned().collect(),
            }),
            ("ROLLBACK", Some(savepoint)) => {
                self.portals.retain(|name, _| savepoint.portals.contains(name));
                self.settings.go_back_to(&mut self.session, &savepoint.settings)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn begin_implicitly(&mut self) -> Outcome {
        if self.block == Block::None {
            self.session.execute("BEGIN")?;
            self.block = Block::Implicit;
        }
        Ok(())
    }

    /// Every transaction has a snapshot, which is at least what each level below SERIALIZABLE promises.
    pub fn check_modes(&self, modes: Modes) -> Outcome {
        if modes.is_serializable && !modes.is_read_only.unwrap_or(self.only_reads()) {
            let why = "SERIALIZABLE is not supported for a transaction that writes; transactions here are REPEATABLE READ";
            return Err(Fault::new("0A000", why));
        }
        Ok(())
    }

    pub fn only_reads(&self) -> bool {
        self.is_read_only.unwrap_or(self.settings.is_read_only)
    }

    pub fn begin(&mut self, modes: Modes) -> Outcome {
        self.check_modes(modes)?;
        if self.block == Block::Explicit {
            self.warn("25001", "a transaction is open already")?;
        }
        self.begin_implicitly()?;
        self.block = Block::Explicit;
        self.is_read_only = modes.is_read_only.or(self.is_read_only);
        Ok(())
    }

    /// Ends the transaction, and returns whether it has committed. One that has failed is rolled back whatever is asked.
    pub fn end_transaction(&mut self, commits: bool) -> Outcome<bool> {
        let commits = std::mem::replace(&mut self.block, Block::None) != Block::Failed && commits;
        self.is_read_only = None;
        self.savepoints.clear();
        let ended = self
            .session
            .is_in_transaction()
            .then(|| self.session.execute(if commits { "COMMIT" } else { "ROLLBACK" }));
        let ended = ended.transpose();
        let has_committed = commits && ended.is_ok();
        self.portals.retain(|_, portal| portal.outlasts_transaction(has_committed));
        self.settings.end_transaction(&mut self.session, has_committed)?;
        Ok(ended.map(|_| has_committed)?)
    }

    /// Commits what the client has sent together.
    pub fn end_request(&mut self) -> Outcome {
        match self.block {
            Block::None | Block::Implicit => self.end_transaction(true).map(drop),
            Block::Explicit | Block::Failed => Ok(()),
        }
    }

    pub fn fail_transaction(&mut self) -> Outcome {
        match self.block {
            Block::None | Block::Implicit => self.end_transaction(false).map(drop),
            Block::Explicit | Block::Failed => {
                self.block = Block::Failed;
                Ok(())
            }
        }
    }
}
