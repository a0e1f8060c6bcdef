//! Decides whether the principal of a statement may do something, and words each refusal.

use std::sync::atomic::Ordering;

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::{ObjectKind, Privileges};
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{DEFAULT_NAME, Kind, Object, ObjectId};

use crate::access::{
    Actor, Attributes, BranchAttributes, Details, Entity, EntityId, Held, Securable, Subject, privileges_of,
    privileges_of_entity,
};
use crate::catalog::Catalog;

/// How the error ends for something that is missing or hidden, if the principal may not know which.
const MISSING_OR_HIDDEN: &str = "does not exist, or permission denied";

/// It ends the search in a damaged lake, whose tables have replaced each other in a circle.
pub(crate) const MAX_REPLACEMENTS: usize = 100_000;

/// What a statement needs of an object.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// To know its name, its columns and its comment. Any privilege gives that.
    Sight,
    /// To know its sizes and its history: READ METADATA, SELECT, READ or ALTER.
    Statistics,
    /// To know its query, its location and its properties: READ METADATA or ALTER, or SELECT on a plain table.
    Definition,
    /// All of these privileges.
    Privileges(Privileges),
    /// To own it, or what holds it.
    Ownership,
}

impl From<Privileges> for Need {
    fn from(privileges: Privileges) -> Self {
        Self::Privileges(privileges)
    }
}

/// Whether `error` refuses a user something, openly or by hiding it.
pub fn is_refusal(error: &Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
        || (error.kind() == ErrorKind::NotFound && error.to_string().contains(MISSING_OR_HIDDEN))
}

impl Catalog {
    /// Whether the principal holds every privilege on everything in the lake.
    pub fn is_unrestricted(&self) -> bool {
        self.mode.is_temporary || self.principal.iter().all(|actor| actor.rights.is_instance_admin)
    }

    /// On a branch, the grants on an object are those that it has on the trunk, wherever it is there by now.
    pub(crate) fn subject(&self, object: &Object) -> Subject {
        let log = self.snapshot.log();
        let Some(counterpart) = log.branch().and_then(|_| self.counterpart_on_trunk(object)) else {
            return Self::subject_in(log, object);
        };
        let subject = Self::subject_in(log.trunk(), counterpart);
        let applicable = privileges_of(ObjectKind::of(object));
        match log.trunk().object_even_if_dropped(object.id) {
            Some(_) => Subject { applicable, ..subject },
            None => subject.holding(Securable::Object(object.id), applicable),
        }
    }

    /// The trunk's object with the id of `object` or of one that this has replaced on the branch, or else its replacement.
    pub(crate) fn counterpart_on_trunk(&self, object: &Object) -> Option<&Object> {
        let (trunk, own) = (self.snapshot.log().trunk(), self.own_entries::<BranchAttributes>().ok()?);
        let replaced = |id: &ObjectId| own.0.values().find(|old| old.successor == Some(*id))?.of.object();
        let mut ids = std::iter::successors(Some(object.id), replaced).take(MAX_REPLACEMENTS);
        let known = ids.find(|id| trunk.object_even_if_dropped(*id).is_some())?;
        let attributes = self.own_entries::<Attributes>().ok()?;
        let successor = |id: &ObjectId| attributes.0.get(&Securable::Object(*id))?.successor;
        let line = std::iter::successors(Some(known), successor).take(MAX_REPLACEMENTS);
        line.map_while(|id| trunk.object_even_if_dropped(id)).last().map(|heir| &**heir)
    }

    fn subject_in(log: &lakebed_txlog::Snapshot, object: &Object) -> Subject {
        let kind = ObjectKind::of(object);
        let mut subject = Subject {
            chain: Vec::with_capacity(8),
            catalog: None,
            applicable: privileges_of(kind),
            is_plain: kind == ObjectKind::Table,
        };
        for holder in log.lineage(object).take(kind.levels()) {
            if holder.id != object.id {
                subject.chain.push(Securable::All(holder.id, kind));
                let is_table_too = kind != ObjectKind::Table && object.kind.is_table_or_view();
                subject.chain.extend(is_table_too.then_some(Securable::All(holder.id, ObjectKind::Table)));
            }
            subject.chain.push(Securable::Object(holder.id));
            match holder.parent {
                Some(_) => {}
                None if holder.name == DEFAULT_NAME => {
                    subject.chain.push(Securable::Entity(EntityId::of(DEFAULT_NAME)))
                }
                None => subject.catalog = Some(holder.id),
            }
        }
        subject
    }

    pub(crate) fn entity_subject(entity: &Entity) -> Subject {
        let mut chain = vec![Securable::Entity(entity.id.clone())];
        // The cluster `default` is everybody's, and no workspace's to change.
        if let (Details::Vcluster { workspace, .. }, false) = (&entity.details, entity.is_built_in()) {
            chain.push(Securable::Entity(workspace.clone()));
        }
        Subject { chain, catalog: None, applicable: privileges_of_entity(entity.kind()), is_plain: false }
    }

    pub(crate) fn held(&self, subject: &Subject) -> Held {
        let all = Held { privileges: subject.applicable, grantable: subject.applicable, is_owner: true };
        let actors = self.principal.iter().filter(|_| !self.mode.is_temporary);
        actors.fold(all, |held, actor| held.among(actor.held(subject)))
    }

    /// What the principal would have to be granted for `need`, unless it holds that.
    pub(crate) fn lacking(&self, subject: &Subject, need: Need) -> Option<String> {
        let held = self.held(subject);
        let has_any = |wanted: Privileges| !held.privileges.among(wanted).is_empty();
        let describing = Privileges::READ_METADATA.and(Privileges::ALTER);
        let is_met = match need {
            Need::Sight => has_any(Privileges::ALL),
            Need::Statistics => has_any(describing.and(Privileges::SELECT).and(Privileges::READ)),
            // A consumer sees the rows and the columns of a share, and nothing else of its provider.
            Need::Definition => {
                has_any(describing.and_if(subject.is_plain, Privileges::SELECT))
                    && !self.mode.is_through_share
            }
            Need::Privileges(wanted) => held.privileges.contains(wanted),
            Need::Ownership => held.is_owner,
        };
        (!is_met).then(|| match need {
            Need::Sight | Need::Statistics | Need::Definition => Privileges::READ_METADATA.to_string(),
            Need::Privileges(wanted) => wanted.without(held.privileges).to_string(),
            Need::Ownership => "OWNERSHIP".to_owned(),
        })
    }

    /// The refusal of a principal that lacks `privilege` on what is `described`.
    pub(crate) fn refusal(&self, privilege: &str, described: &str) -> Error {
        let workspace = self
            .principal
            .first()
            .and_then(|actor| actor.rights.sources.entities.get(&actor.rights.workspace));
        let place = workspace.map_or_else(String::new, |workspace| format!(" in {}", workspace.described()));
        Error::denied(format!("{} lacks {privilege} on {described}{place}", self.principal_name()))
    }

    pub(crate) fn principal_name(&self) -> String {
        let name = |actor: &Actor| {
            actor
                .rights
                .sources
                .holder(&actor.rights.holder)
                .map_or("a dropped owner".to_owned(), Entity::described)
        };
        Vec::from_iter(self.principal.iter().map(name)).join(" or ")
    }

    /// The error for something that is not there, which is the same as for something that the principal may not see.
    pub(crate) fn missing(&self, described: impl std::fmt::Display) -> Error {
        Error::not_found(format!(
            "{described} {}",
            if self.is_unrestricted() { "does not exist" } else { MISSING_OR_HIDDEN }
        ))
    }

    /// Whether the principal may know that `object` exists.
    fn sees(&self, object: &Object) -> bool {
        let holds_anything = || self.lacking(&self.subject(object), Need::Sight).is_none();
        match object.kind {
            Kind::Catalog | Kind::ExternalCatalog => true,
            Kind::Schema => {
                object.name == DEFAULT_NAME
                    || holds_anything()
                    || self.principal.iter().all(|actor| actor.holds_anything_in(object.id, &[]))
                    || self.snapshot.log().children(Some(object.id)).any(|child| self.sees(child))
            }
            _ => holds_anything(),
        }
    }

    /// Whether the principal has what `need` asks of `object`.
    pub fn allows(&self, object: &Object, need: impl Into<Need>) -> bool {
        self.is_unrestricted()
            || match need.into() {
                Need::Sight => self.sees(object),
                need => self.lacking(&self.subject(object), need).is_none(),
            }
    }

    /// Fails unless the principal has what `need` asks of `object`, which it sees.
    pub fn check(&self, object: &Object, need: impl Into<Need>) -> Result<()> {
        let need = need.into();
        if self.allows(object, need) {
            self.note_reading(|| self.subject(object), need);
            return Ok(());
        }
        let privilege = self.lacking(&self.subject(object), need).unwrap_or_default();
        Err(self.refusal(&privilege, &format!("{} {}", object.kind.noun(), self.path(object).join("."))))
    }

    /// Fails unless the principal holds `privilege` on the session's workspace.
    pub(crate) fn check_on_workspace(&self, privilege: Privileges) -> Result<()> {
        let chain = vec![Securable::Entity(self.identity().workspace.clone())];
        let subject = Subject { chain, catalog: None, applicable: Privileges::ALL, is_plain: false };
        self.lacking(&subject, privilege.into()).map_or(Ok(()), |lacking| {
            Err(Error::denied(format!(
                "{} lacks {lacking} on the session's workspace",
                self.principal_name()
            )))
        })
    }

    fn check_role(&self, has_it: impl Fn(&Actor) -> bool, role: &str, deed: &str) -> Result<()> {
        match self.principal.iter().all(has_it) {
            true => Ok(()),
            false => Err(Error::denied(format!("{} needs the role {role} to {deed}", self.principal_name()))),
        }
    }

    pub(crate) fn check_account_admin(&self, deed: &str) -> Result<()> {
        self.check_role(|actor| actor.rights.is_account_admin, "account_admin", deed)
    }

    /// Fails unless the principal administers the whole lake. `deed` completes "needs the role to …".
    pub fn check_instance_admin(&self, deed: &str) -> Result<()> {
        self.check_role(|actor| actor.rights.is_instance_admin, "instance_admin", deed)
    }

    pub(crate) fn check_workspace_admin(&self, workspace: &EntityId, deed: &str) -> Result<()> {
        self.in_workspace(workspace)?.check_role(
            |actor| actor.rights.is_workspace_admin(),
            "workspace_admin",
            deed,
        )
    }

    /// `error` without the values of a duplicate key, if the statement wrote a table that it may not read.
    pub fn redacted(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::DuplicateKey if self.statement.is_blind.load(Ordering::Relaxed) => Error::new(
                ErrorKind::DuplicateKey,
                "duplicate primary key; its value is shown only to those with SELECT on the table",
            ),
            _ => error,
        }
    }
}
