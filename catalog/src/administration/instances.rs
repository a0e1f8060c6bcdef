//! What it takes for another lake to join the account, to move, or to leave.
//!
//! The other lake is changed first, and the account's first lake last. A lake is an instance only while both say
//! so, and a statement that stopped between the two can be run again.

use lakebed_format::store::absolute;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::EntityKind;
use lakebed_table::engine::{EngineLake, EngineTransaction};
use lakebed_table::{Lake, Snapshot};

use super::editor::Editor;
use crate::access::{AccountLink, Details, Entities, Entity, EntityId, Instance, User};
use crate::catalog::Catalog;
use crate::state;

fn entities_of(snapshot: &Snapshot) -> Result<Entities> {
    Ok(state::scan::<Entity>(snapshot, "")?.into_iter().collect())
}

/// Makes `lake`, which is the instance `id`, say that its account is `account`, or with none that it is its own.
fn set_account(lake: &Lake, id: &EntityId, name: &str, account: Option<&AccountLink>) -> Result<()> {
    let instance = Instance { location: lake.store().location(), is_own: true, account: account.cloned() };
    let entry = Entity::new(id.clone(), name, Details::Instance(instance));
    let outcome = lake.transact(|transaction| {
        transaction.set_operation("ALTER INSTANCE");
        state::put(transaction, std::slice::from_ref(&entry))
    });
    outcome.map(drop)
}

impl Catalog {
    /// Whether this lake is a copy of the instance `id`, whose original is still at `location`.
    pub(super) fn is_copy_of(&self, id: &EntityId, location: &str) -> bool {
        let is_original = |other: Lake| -> Result<bool> {
            Ok(other.store().url() != self.lake().store().url()
                && entities_of(&other.snapshot()?)?.own_instance().is_some_and(|own| own.id == *id))
        };
        self.lake().other(location).and_then(is_original).unwrap_or(false)
    }

    /// Fails if this lake is a copy of an instance, and so must not change the account of its original.
    pub(super) fn check_is_no_copy(&self) -> Result<()> {
        let this = self.this_instance()?;
        match this.as_instance() {
            Some(instance) if self.is_copy_of(&this.id, &instance.location) => Err(Error::invalid(format!(
                "this lake is a copy of {}, which is at {}, and cannot change its account; use ALTER INSTANCE … SET \
                 LOCATION in the account's first lake",
                this.described(),
                instance.location
            ))),
            _ => Ok(()),
        }
    }
}

impl Editor<'_> {
    /// The account's first lake, which gets an entry if it has none.
    fn account_link(&mut self) -> Result<AccountLink> {
        let first = match self.entities.own_instance() {
            Some(first) => first.clone(),
            None => self.catalog.this_instance().and_then(|first| self.store(&first).map(|()| first))?,
        };
        Ok(AccountLink { instance: first.id, location: self.transaction_lake().store().location() })
    }

    fn transaction_lake(&self) -> &Lake {
        lakebed_table::engine::EngineSnapshot::lake(self.transaction.snapshot())
    }

    /// Makes the lake at `location` an instance called `name`. If it has an id already, that takes the place of `id`.
    pub fn admit(&mut self, id: &mut EntityId, name: &str, location: &str) -> Result<Details> {
        self.catalog.check_owns_process()?;
        let location = absolute(location)?;
        let instances = self
            .entities
            .of_kind(EntityKind::Instance)
            .filter_map(|entity| Some(entity.as_instance()?.location.clone()));
        if self.catalog.lake().outside().closed_to(instances).check(&location).is_err() {
            return Err(Error::invalid(format!(
                "{location} is an instance of this account, or is within one"
            )));
        }
        let link = self.account_link()?;
        let lake = self.catalog.lake().other_or_new(&location)?;
        let theirs = entities_of(&lake.snapshot()?)?;
        let is_bound_elsewhere = theirs.account_link().is_some_and(|other| other.instance != link.instance);
        if is_bound_elsewhere || theirs.of_kind(EntityKind::Instance).count() > 1 {
            return Err(Error::invalid(format!(
                "the lake at {location} is in another account; DROP INSTANCE there first"
            )));
        }
        if let Some(own) = theirs.own_instance() {
            if let Some(twin) = self.entities.get(&own.id) {
                return Err(Error::invalid(format!(
                    "the lake at {location} is {} or a copy of it; if that has moved, use ALTER INSTANCE … SET LOCATION",
                    twin.described()
                )));
            }
            *id = own.id.clone();
        }
        // Its users join the account under their ids, and so keep their grants. None comes to administer the account.
        let mut joining = Vec::from_iter(
            [EntityKind::User, EntityKind::Token].into_iter().flat_map(|kind| theirs.of_kind(kind)).cloned(),
        );
        joining.retain(|entity| {
            self.entities.get(&entity.id).is_none()
                && entity.scope.as_ref().is_none_or(|user| self.entities.get(user).is_none())
        });
        for entity in &mut joining {
            let Details::User(user) = &mut entity.details else { continue };
            *user = User { is_account_admin: false, ..user.clone() };
            if self.entities.named(EntityKind::User, None, &entity.name).is_some() {
                return Err(Error::new(
                    ErrorKind::AlreadyExists,
                    format!("both lakes have a user {}; rename one of them first", entity.name),
                ));
            }
        }
        state::put(self.transaction, &joining)?;
        set_account(&lake, id, name, Some(&link))?;
        Ok(Details::Instance(Instance { location: lake.store().location(), is_own: false, account: None }))
    }

    /// Checks that the instance `id` is now at `location`, which it returns in full. If that is the account's first
    /// lake, the others are told.
    pub fn relocate(&mut self, id: &EntityId, location: &str) -> Result<String> {
        self.catalog.check_owns_process()?;
        let lake = self.catalog.lake().other(&absolute(location)?)?;
        if entities_of(&lake.snapshot()?)?.own_instance().is_none_or(|own| own.id != *id) {
            return Err(Error::invalid(format!("the lake at {location} is not that instance")));
        }
        let link = self.account_link()?;
        for other in self.entities.of_kind(EntityKind::Instance).filter(|other| other.id != link.instance) {
            let stored = other.as_instance().map_or("", |instance| &instance.location);
            match other.id == *id {
                true => set_account(&lake, id, &other.name, Some(&link))?,
                // One that has moved too is told when its own location is set.
                false => self.tell(other, stored, Some(&link)),
            }
        }
        Ok(lake.store().location())
    }

    /// Changes what `instance` says of its account, if it is still at `location`. A copy of the first lake leaves the
    /// instances of its original alone.
    fn tell(&self, instance: &Entity, location: &str, account: Option<&AccountLink>) {
        let told = self.catalog.lake().other(location).and_then(|lake| {
            let theirs = entities_of(&lake.snapshot()?)?;
            let is_originals = |link: &AccountLink| self.catalog.is_copy_of(&link.instance, &link.location);
            match theirs.own_instance() {
                _ if theirs.account_link().is_some_and(is_originals) => Err(Error::invalid(format!(
                    "this lake is a copy, and {location} is an instance of its original"
                ))),
                Some(own) if own.id == instance.id => {
                    set_account(&lake, &instance.id, &instance.name, account)
                }
                _ => Err(Error::not_found(format!("another lake is at {location}"))),
            }
        });
        if let Err(error) = told {
            tracing::warn!(%error, "instance {} was not told of the change", instance.name);
        }
    }

    /// Lets `instance` leave the account. Its lake stays where it is.
    pub fn release(&mut self, instance: &Entity) -> Result<()> {
        match instance.as_instance().filter(|instance| !instance.is_own) {
            Some(entry) => self.tell(instance, &entry.location, None),
            None => {
                return Err(Error::invalid(format!(
                    "{} has the account, and so cannot leave it",
                    instance.described()
                )));
            }
        }
        Ok(())
    }
}
