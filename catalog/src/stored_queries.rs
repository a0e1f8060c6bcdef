//! Whose rights a stored query has, and what its reader may be told of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::Object;

use crate::access::{Actor, EntityId, Owner, Securable, Subject};
use crate::catalog::{Catalog, Mode};
use crate::gate::{Need, is_refusal};

impl Catalog {
    /// The same principal, with the grants that it has in `workspace`.
    pub(crate) fn in_workspace(&self, workspace: &EntityId) -> Result<Self> {
        let moved = self.principal.iter().map(|actor| self.actor(&actor.rights.holder, workspace));
        Ok(Self { principal: moved.collect::<Result<_>>()?, ..self.clone() })
    }

    /// The catalog for a text that `owner` has written. With `keeps_own`, a privilege counts only if both hold it.
    pub(crate) fn with_owner(&self, owner: Option<&Owner>, keeps_own: bool) -> Result<Self> {
        let own = self.principal.iter().filter(|_| keeps_own).cloned();
        let added = owner.map(|owner| self.actor(&owner.holder, &owner.workspace)).transpose()?;
        Ok(Self {
            principal: own.chain(added).collect(),
            mode: Mode { serves_a_user: self.mode.serves_a_user || owner.is_some(), ..self.mode },
            ..self.clone()
        })
    }

    /// Like [`as_owner_of`](Self::as_owner_of), for an object whose reader may see all that it leads to.
    pub(crate) fn lent_by_owner_of(&self, object: &Object, keeps_own: bool) -> Result<Self> {
        if self.mode.is_temporary {
            return Ok(self.clone());
        }
        let owner = self.attributes(Securable::Object(object.id))?.owner;
        // What the statement is creating has no stored owner yet, and must not pass for the administrator's.
        let is_new = [&self.statement.start, &self.base]
            .iter()
            .all(|then| then.log().object_even_if_dropped(object.id).is_none());
        self.with_owner(owner.as_ref(), keeps_own || (owner.is_none() && is_new))
    }

    /// The catalog for the stored text of a view, a derived table or a pipe, which runs with its owner's rights.
    ///
    /// On a branch it has only those that its reader holds too. Whoever makes a branch chooses the tables and the
    /// versions that the text finds there, and could so get past the filter of a view.
    pub fn as_owner_of(&self, object: &Object) -> Result<Self> {
        if !self.is_unrestricted() {
            self.statement.has_lent_rights.store(true, Ordering::Relaxed);
            self.statement.reader.get_or_init(|| self.principal.clone());
        }
        self.lent_by_owner_of(object, self.mode.lends_no_rights || self.branch_id().is_some())
    }

    /// If a stored query of this statement has run with rights that its reader may lack, a catalog in which none does.
    /// A plan may be shown only if its query binds there too.
    pub fn without_lent_rights(&self) -> Option<Self> {
        let mode = Mode { lends_no_rights: true, ..self.mode };
        self.statement.has_lent_rights.load(Ordering::Relaxed).then(|| Self { mode, ..self.clone() })
    }

    /// Notes whether the reader of a stored query lacks what that query `need`s of `subject`.
    pub(crate) fn note_reading(&self, subject: impl FnOnce() -> Subject, need: Need) {
        if let (Some(reader), Need::Privileges(wanted)) = (self.statement.reader.get(), need)
            && !self.mode.is_temporary
        {
            let subject = subject();
            let lacks_it = |actor: &Actor| !actor.held(&subject).privileges.contains(wanted);
            self.reads_hidden_rows().fetch_or(reader.iter().any(lacks_it), Ordering::Relaxed);
        }
    }

    /// A flag that is raised once a stored query of this statement reads rows that its reader may not see.
    pub fn reads_hidden_rows(&self) -> &Arc<AtomicBool> {
        &self.statement.reads_hidden_rows
    }

    /// The error that a derived table or a pipe has recorded. It may quote a row, so only the owner gets it.
    pub fn recorded_error(&self, object: &Object, message: &str) -> String {
        if self.allows(object, Need::Ownership) { message } else { "it failed; its owner can see why" }
            .to_owned()
    }

    /// `error`, which the stored text of `object` gave, unless that may tell of what the principal may not see.
    pub fn masked(&self, object: &Object, error: Error) -> Error {
        if self.allows(object, Need::Definition) || error.kind() == ErrorKind::Cancelled {
            return error;
        }
        let kind = if is_refusal(&error) || error.kind() == ErrorKind::NotFound {
            ErrorKind::Invalid
        } else {
            error.kind()
        };
        let advice = match self.branch_id() {
            Some(_) => "on a branch it has only the rights that you hold too, so read it AT BRANCH main",
            None => "its owner can see why",
        };
        Error::new(kind, format!("its query does not run; {advice}"))
    }
}
