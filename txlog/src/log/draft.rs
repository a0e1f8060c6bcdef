//! A record that is being put together, and the lake as it would be after it.

use std::sync::Arc;

use lakebed_format::{Id, Result};

use super::offer::Offer;
use super::proposal::{Committed, Proposal};
use crate::record::Transaction;
use crate::{Action, BranchAction, Snapshot, Version};

#[derive(Clone)]
pub(super) struct Draft {
    pub last: Arc<Snapshot>,
    pub transactions: Vec<Transaction>,
}

impl Draft {
    /// An empty record that follows `previous`.
    pub fn after(previous: &Arc<Snapshot>) -> Self {
        Self { last: previous.clone(), transactions: Vec::new() }
    }

    /// Adds the transaction `id` that `proposal` comes to. After an error the draft is as before.
    pub fn add(&mut self, id: Id, proposal: &Proposal) -> Result<Committed> {
        let Proposal { read, operation, user, branch, actions, writes, .. } = proposal;
        let creates_branch = matches!(actions.first(), Some(Action::Branch(BranchAction::Create(_))));
        let shown = branch.filter(|_| !creates_branch).map(|id| self.last.on_branch(id)).transpose()?;
        let head = shown.as_ref().unwrap_or(&self.last);
        let is_replayed = |action: &Action| {
            matches!(action, Action::Progress { application, sequence }
                if head.application_sequence(application) >= Some(*sequence))
        };
        let actions: Vec<Action> = match actions.iter().any(is_replayed) {
            true => Vec::new(),
            false => actions
                .iter()
                .cloned()
                .chain(writes(head)?.into_iter().map(|write| Action::Write(Box::new(write))))
                .collect(),
        };
        if actions.is_empty() {
            return Ok(Committed { snapshot: self.last.clone(), transaction: None });
        }
        let transaction = Transaction {
            user: user.clone(),
            branch: *branch,
            ..Transaction::new(id, *read, 0, operation, actions)
        };
        let transaction = self.push(transaction, *read)?;
        Ok(Committed { snapshot: self.last.clone(), transaction: Some(transaction) })
    }

    /// Adds all transactions of an open offer. After an error the draft is as before.
    pub fn carry(&mut self, offer: &Offer) -> Result<()> {
        let mut more = self.clone();
        for transaction in &offer.record.transactions {
            // Rival records may have the same offer. They must not have the same ids, by which a writer knows its
            // record and the next record names it. The owner looks for the tail alone.
            let id = transaction.id.with_head_from(self.last.store.environment().new_id());
            more.push(Transaction { id, ..transaction.clone() }, more.last.version())?;
        }
        *self = more;
        Ok(())
    }

    /// Gives the next version and the present time to a transaction that was prepared at `read`.
    fn push(&mut self, transaction: Transaction, read: Version) -> Result<Arc<Transaction>> {
        let now_micros = self.last.store.environment().now_micros();
        let time_micros = now_micros.max(self.last.time_micros().saturating_add(1));
        let transaction =
            Arc::new(Transaction { version: self.last.version().next(), time_micros, ..transaction });
        let mut next = (*self.last).clone();
        next.tail.records += usize::from(self.transactions.is_empty());
        next.apply(&transaction, read)?;
        self.last = Arc::new(next);
        self.transactions.push((*transaction).clone());
        Ok(transaction)
    }
}
