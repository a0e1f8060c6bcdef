//! Keeps grants, owners and lineage in step with the objects that a statement creates, replaces and drops. It works
//! from the statement's actions, so no kind of statement has to remember any of that.

use lakebed_format::{Error, Result, lock, same_name};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_txlog::{Action, Kind, Object};

use crate::access::{self, Attributes, BranchAttributes, Grant, Owner, Securable};
use crate::catalog::Catalog;
use crate::names::is_hidden;
use crate::{hidden, lineage, models, state};

/// How far a transaction had come when a statement began.
#[derive(Clone, Copy, PartialEq)]
struct Progress {
    actions: usize,
    steps: usize,
}

impl Progress {
    fn of(transaction: &Transaction) -> Self {
        Self { actions: transaction.actions().len(), steps: transaction.step_count() }
    }
}

/// Changes the attributes of something. Those that say nothing are not stored.
pub(crate) fn change_attributes(
    transaction: &mut Transaction,
    of: Securable,
    change: impl FnOnce(&mut Attributes),
) -> Result<()> {
    let stored = state::get::<Attributes>(transaction.snapshot(), &of.key())?;
    let mut attributes = stored.clone().unwrap_or_else(|| Attributes::new(of.clone()));
    if transaction.snapshot().log().branch().is_some() {
        let own = state::get::<BranchAttributes>(transaction.snapshot(), &of.key())?;
        let mut attributes = own.map_or(attributes, |own| own.0);
        change(&mut attributes);
        return state::put(transaction, &[BranchAttributes(attributes)]);
    }
    change(&mut attributes);
    match attributes {
        Attributes { owner: None, connection: None, share: None, successor: None, .. } => {
            state::remove(transaction, &stored)
        }
        attributes => state::put(transaction, &[attributes]),
    }
}

/// Removes the owners and the lineage of objects that are gone for good, and the files of their volumes.
pub fn sweep(transaction: &mut Transaction) -> Result<()> {
    crate::volumes::sweep(transaction)?;
    lineage::sweep(transaction)?;
    crate::channels::sweep(transaction)?;
    let (log, mut gone) = (
        transaction.snapshot().log(),
        state::scan::<Attributes>(&state::unobserved(transaction.snapshot()), "")?,
    );
    gone.retain(|attributes| attributes.of.object().is_some_and(|id| !log.has_on_any_branch(id)));
    state::remove(transaction, &gone)
}

impl Catalog {
    /// The name of the user or the role that owns `object`, or else of whoever created it as the administrator.
    pub fn owner_name(&self, object: &Object) -> Option<String> {
        let stored =
            (!self.mode.is_temporary).then(|| self.name_of_owner(Securable::Object(object.id))).flatten();
        stored.or_else(|| object.owner.clone())
    }

    pub(crate) fn name_of_owner(&self, of: Securable) -> Option<String> {
        let owner = self.attributes(of).ok()?.owner?;
        Some(self.sources().ok()?.holder(&owner.holder).map_or("(dropped)", |holder| &holder.name).to_owned())
    }

    /// Makes the session's user, or the administrator, the owner of `securable`.
    pub(crate) fn take_ownership(&self, transaction: &mut Transaction, securable: Securable) -> Result<()> {
        let identity = self.identity();
        let owner =
            identity.user.clone().map(|holder| Owner { holder, workspace: identity.workspace.clone() });
        change_attributes(transaction, securable, |attributes| attributes.owner = owner)
    }

    /// Makes `object` the session's user's, as they have just given it another definition under its old id.
    pub fn take_over(&self, transaction: &mut Transaction, object: &Object) -> Result<()> {
        self.take_ownership(transaction, Securable::Object(object.id))
    }

    /// Gives `object` the owner of `maker`, which has made it.
    pub fn give_to_owner_of(
        &self,
        transaction: &mut Transaction,
        object: &Object,
        maker: &Object,
    ) -> Result<()> {
        match self.attributes(Securable::Object(maker.id))?.owner {
            None => Ok(()),
            owner => change_attributes(transaction, Securable::Object(object.id), |attributes| {
                attributes.owner = owner
            }),
        }
    }

    /// Notes that the new `object` is reached through the connection with this name.
    pub fn attach_connection(
        &self,
        transaction: &mut Transaction,
        object: &Object,
        name: &str,
    ) -> Result<()> {
        let (id, _) = self.usable_connection(name)?;
        change_attributes(transaction, Securable::Object(object.id), |attributes| {
            attributes.connection = Some(id)
        })
    }

    /// The name of the connection through which `object` is reached.
    pub fn connection_of(&self, object: &Object) -> Result<Option<String>> {
        let Some(id) = self.attributes(Securable::Object(object.id))?.connection else { return Ok(None) };
        Ok(self.entries::<access::Entity>()?.get(&id).map(|connection| connection.name.clone()))
    }

    /// Makes the new `schema` show the tables that `provider.share.schema` at `path` names.
    pub fn attach_share(
        &self,
        transaction: &mut Transaction,
        schema: &Object,
        path: &[String],
    ) -> Result<()> {
        let source = self.share_source(path)?;
        change_attributes(transaction, Securable::Object(schema.id), |attributes| {
            attributes.share = Some(source)
        })
    }

    /// Removes the grants that `is_ended` picks, and returns them.
    pub(crate) fn end_grants(
        &self,
        transaction: &mut Transaction,
        is_ended: impl Fn(&Grant) -> bool,
    ) -> Result<Vec<Grant>> {
        let grants = self.at(transaction.snapshot()).own_entries::<Grant>()?;
        let ended = Vec::from_iter(grants.all().filter(|grant| is_ended(grant)).cloned());
        state::remove(transaction, &ended).map(|()| ended)
    }

    /// Removes the grants on, and the attributes of, what `is_gone` picks.
    pub(crate) fn forget(
        &self,
        transaction: &mut Transaction,
        is_gone: impl Fn(&Securable) -> bool,
    ) -> Result<()> {
        self.end_grants(transaction, |grant| is_gone(&grant.on))?;
        let attributes = self.at(transaction.snapshot()).own_entries::<Attributes>()?;
        state::remove(transaction, attributes.0.values().filter(|attributes| is_gone(&attributes.of)))
    }

    /// Runs the `work` of one statement, and then brings grants, owners and lineage in step with it.
    pub fn settling<T, E: From<Error>>(
        &self,
        transaction: &mut Transaction,
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let replaces =
            |new: &Object, old: &Object| old.parent == new.parent && same_name(&old.name, &new.name);
        self.settling_replacements(transaction, &replaces, work)
    }

    /// The same, where a created object takes the grants of a dropped one only if it `replaces` that.
    pub(crate) fn settling_replacements<T, E: From<Error>>(
        &self,
        transaction: &mut Transaction,
        replaces: &dyn Fn(&Object, &Object) -> bool,
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let before = Progress::of(transaction);
        let value = work(transaction)?;
        Ok(self.settle(transaction, before, replaces).map(|()| value)?)
    }

    fn settle(
        &self,
        transaction: &mut Transaction,
        before: Progress,
        replaces: &dyn Fn(&Object, &Object) -> bool,
    ) -> Result<()> {
        if Progress::of(transaction) == before {
            return Ok(());
        }
        let (start, now) = (self.statement.start.log(), transaction.snapshot().log());
        let is_named = |object: &Object, log: &lakebed_txlog::Snapshot| {
            let holder = object.parent.and_then(|id| log.object(id));
            !is_hidden(object) && holder.is_none_or(|holder| !holder.kind.holds_state())
        };
        let (mut created, mut dropped, mut revived) = (Vec::new(), Vec::new(), Vec::new());
        for action in &transaction.actions()[before.actions..] {
            match action {
                Action::Create(object) => {
                    created.extend(now.object(object.id).filter(|new| is_named(new, now)).cloned())
                }
                Action::Drop(id) => {
                    dropped.extend(start.object(*id).filter(|old| is_named(old, start)).cloned())
                }
                Action::Undrop(object) => revived.push(object.id),
                Action::Alter(_)
                | Action::Vacuum(_)
                | Action::Branch(_)
                | Action::Write(_)
                | Action::Progress { .. } => {}
            }
        }
        let edges = std::mem::take(&mut *lock(&self.statement.edges));
        let replaced_by = |new: &Object| dropped.iter().find(|old| replaces(new, old));
        if hidden::holder(transaction.snapshot(), access::HOLDER).is_some() || self.identity().user.is_some()
        {
            for id in &revived {
                change_attributes(transaction, Securable::Object(*id), |attributes| {
                    attributes.successor = None
                })?;
            }
            let gone = Vec::from_iter(dropped.iter().map(|old| old.id).chain(revived));
            // Grants are the trunk's, and follow when the branch is merged.
            let ended = match gone.is_empty() || self.snapshot.log().branch().is_some() {
                true => Vec::new(),
                false => self.end_grants(transaction, |grant| {
                    grant.on.object().is_some_and(|id| gone.contains(&id))
                })?,
            };
            for new in &created {
                self.inherit(transaction, new, replaced_by(new).map(|old| &**old), &ended)?;
            }
        }
        for new in &created {
            if let Some(old) = replaced_by(new) {
                lineage::carry_over(transaction, old, (new, self.asset(new)), &edges)?;
            }
        }
        for model in dropped.iter().filter(|old| matches!(old.kind, Kind::Model(_))) {
            models::remove_versions(transaction, model.id)?;
        }
        lineage::record(transaction, edges)
    }

    /// Gives `new` its owner, and the grants among `ended` that were on the object which it replaces.
    fn inherit(
        &self,
        transaction: &mut Transaction,
        new: &Object,
        old: Option<&Object>,
        ended: &[Grant],
    ) -> Result<()> {
        let (securable, former) = (Securable::Object(new.id), old.map(|old| Securable::Object(old.id)));
        let kept = ended.iter().filter(|grant| Some(&grant.on) == former.as_ref());
        state::put(
            transaction,
            &Vec::from_iter(kept.map(|grant| Grant { on: securable.clone(), ..grant.clone() })),
        )?;
        // Any other object acts with its owner's rights, so whoever has written its definition must be that owner.
        let is_plain_table = lakebed_syntax::ObjectKind::of(new) == lakebed_syntax::ObjectKind::Table;
        // On a branch the grants stay where they are, and this leads from them to the new object.
        if let Some(former) = former.filter(|_| is_plain_table || self.branch_id().is_some()) {
            change_attributes(transaction, former, |attributes| attributes.successor = Some(new.id))?;
        }
        let Some(old) = old.filter(|_| is_plain_table) else {
            return self.take_ownership(transaction, securable);
        };
        let owner = self.attributes(Securable::Object(old.id))?.owner;
        // The administrator's table is known by the name of whoever created it, which must not be that of a user.
        if owner.is_none() && self.identity().user.is_some() {
            transaction.push("", vec![Action::Alter(Object { owner: old.owner.clone(), ..new.clone() })])?;
        }
        change_attributes(transaction, securable, |attributes| attributes.owner = owner)
    }
}
