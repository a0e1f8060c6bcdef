//! From the name of an entity to the entity, as far as the principal sees it.

use std::sync::Arc;

use lakebed_format::{Error, Result, same_name};
use lakebed_syntax::{EntityKind, EntityName, Grantee};
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_txlog::{DEFAULT_NAME, Object};

use crate::access::{Actor, Details, Entities, Entity, EntityId, Instance};
use crate::catalog::Catalog;
use crate::gate::Need;

/// Whether entities of `kind` are kept in the account's first lake.
pub(super) fn is_of_account(kind: EntityKind) -> bool {
    matches!(kind, EntityKind::User | EntityKind::Token | EntityKind::Instance)
}

impl Catalog {
    /// The entities among which those of `kind` are.
    pub(super) fn entities_with(&self, kind: EntityKind) -> Result<Arc<Entities>> {
        if is_of_account(kind) { self.account() } else { self.entries::<Entity>() }
    }

    /// This lake as an instance. Until it has needed an entry, it has the name of its folder and a passing id.
    pub(crate) fn this_instance(&self) -> Result<Entity> {
        let (own, account) = (self.entries::<Entity>()?, self.account()?);
        if let Some(instance) = own.own_instance().and_then(|own| account.get(&own.id)) {
            return Ok(instance.clone());
        }
        let location = self.lake().store().location();
        let name = location.trim_end_matches('/').rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        Ok(Entity::new(
            self.new_entity_id(),
            &name,
            Details::Instance(Instance { location, is_own: true, account: None }),
        ))
    }

    pub(super) fn new_entity_id(&self) -> EntityId {
        EntityId::of(&self.lake().log().new_id().0.to_string())
    }

    /// The home catalog of `workspace`, unless that was dropped.
    pub(crate) fn home_of(&self, workspace: &Entity) -> Option<&Arc<Object>> {
        match workspace.details {
            Details::Workspace { catalog: Some(id), .. } => self.snapshot.log().object(id),
            _ => self.snapshot.log().find(None, DEFAULT_NAME),
        }
    }

    pub(crate) fn sees_entity(&self, entity: &Entity) -> bool {
        let sees = |Actor { rights, .. }: &Actor| match &entity.details {
            Details::User(_) => entity.id == rights.holder || rights.is_workspace_admin(),
            Details::Token { .. } => entity.scope.as_ref() == Some(&rights.holder) || rights.is_account_admin,
            _ if rights.is_instance_admin => true,
            Details::Role => entity.scope.as_ref().is_none_or(|workspace| rights.is_member_of(workspace)),
            Details::Workspace { .. } => rights.is_member_of(&entity.id),
            Details::Instance(_) => {
                rights.sources.entities.own_instance().is_none_or(|own| own.id == entity.id)
            }
            Details::Vcluster { .. } if entity.is_built_in() => true,
            Details::Share { .. } | Details::Connection(_) | Details::Vcluster { .. } => {
                self.permanent().lacking(&Self::entity_subject(entity), Need::Sight).is_none()
            }
        };
        self.principal.iter().all(sees)
    }

    /// The same principal, whose privileges count even if this is the catalog of its temporary tables.
    fn permanent(&self) -> Self {
        let mut catalog = self.clone();
        catalog.mode.is_temporary = false;
        catalog
    }

    /// Fails unless the principal has what `need` asks of a share, a connection or a workspace that it sees.
    pub(crate) fn check_on_entity(&self, entity: &Entity, need: Need) -> Result<()> {
        let lacking = self.permanent().lacking(&Self::entity_subject(entity), need);
        lacking.map_or(Ok(()), |privilege| Err(self.refusal(&privilege, &entity.described())))
    }

    /// The workspace with this name, or else the session's.
    pub(super) fn workspace(&self, name: Option<&str>) -> Result<Entity> {
        let Some(name) = name else {
            let own = self.entries::<Entity>()?.get(&self.identity().workspace).cloned();
            return own.ok_or_else(|| {
                Error::not_found("the session's workspace was dropped; USE WORKSPACE another")
            });
        };
        self.entity(&EntityName { kind: EntityKind::Workspace, name: Some(name.to_owned()), scope: None })
    }

    /// The user of a token or the workspace of a role, as `scope` names it, or else the session's.
    pub(super) fn scope(&self, kind: EntityKind, scope: Option<&str>) -> Result<Option<EntityId>> {
        Ok(match (kind, scope) {
            (EntityKind::Role, scope) => Some(self.workspace(scope)?.id),
            (EntityKind::Token, Some(user)) => Some(
                self.entity(&EntityName {
                    kind: EntityKind::User,
                    name: Some(user.to_owned()),
                    scope: None,
                })?
                .id,
            ),
            (EntityKind::Token, None) => Some(
                self.identity()
                    .user
                    .clone()
                    .ok_or_else(|| Error::invalid("a token is some user's; add FOR USER and the name"))?,
            ),
            _ => None,
        })
    }

    /// The entity that `name` names among `entities`. A role is looked for in its workspace, in the session's, in
    /// `default`, and among the built-in ones.
    pub(super) fn entity_among(&self, entities: &Entities, name: &EntityName) -> Result<Entity> {
        let kind = name.kind;
        if kind == EntityKind::Instance {
            let this = self.this_instance()?;
            if name.name.as_ref().is_none_or(|name| same_name(name, &this.name)) {
                return Ok(this);
            }
        }
        let text = name.name.as_deref().unwrap_or_default();
        let others = [Some(self.identity().workspace.clone()), Some(EntityId::of(DEFAULT_NAME)), None];
        let scopes = [self.scope(kind, name.scope.as_deref())?]
            .into_iter()
            .chain(others.into_iter().filter(|_| kind == EntityKind::Role));
        let found = scopes
            .filter_map(|scope| entities.named(kind, scope.as_ref(), text))
            .find(|entity| self.sees_entity(entity));
        found.cloned().ok_or_else(|| self.permanent().missing(format_args!("{} {text}", kind.noun())))
    }

    /// The entity that `name` names, if the principal sees it.
    pub(crate) fn entity(&self, name: &EntityName) -> Result<Entity> {
        self.entity_among(&*self.entities_with(name.kind)?, name)
    }

    /// The user, the role or the share that a grant in `workspace` is for. Whoever may grant may name any user.
    pub(super) fn grantee(&self, grantee: &Grantee, workspace: &Entity) -> Result<Entity> {
        let named =
            |kind| EntityName { kind, name: Some(grantee.name.clone()), scope: Some(workspace.name.clone()) };
        let user = || {
            let user = self.account()?.named(EntityKind::User, None, &grantee.name).cloned();
            user.ok_or_else(|| Error::not_found(format!("user {} does not exist", grantee.name)))
        };
        match grantee.kind {
            Some(EntityKind::User) => user(),
            Some(kind) => self.entity(&named(kind)),
            None => user().or_else(|error| self.entity(&named(EntityKind::Role)).map_err(|_| error)),
        }
    }
}
