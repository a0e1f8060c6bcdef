//! Reading the tables that another instance shares with this one. The provider's lake is opened where it is, and
//! asked in each statement whether the share still has this instance.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed_format::{Error, Result, lock, same_name};
use lakebed_syntax::EntityKind;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{Kind, Object};

use crate::access::{Entity, EntityId, Securable, ShareSource};
use crate::catalog::{Catalog, Mode, StatementState};
use crate::gate::Need;

/// A schema that CREATE SCHEMA … FROM SHARE has made.
pub struct SharedSchema<'a> {
    consumer: &'a Catalog,
    object: &'a Arc<Object>,
    source: ShareSource,
}

impl Catalog {
    /// The schema at `path`, if it is from a share and the principal sees it.
    pub fn shared_schema(&self, path: &[String]) -> Result<Option<SharedSchema<'_>>> {
        let Some(object) = self.visible(&path.to_vec().into(), 2).filter(|_| !self.mode.is_temporary) else {
            return Ok(None);
        };
        let source = self.attributes(Securable::Object(object.id))?.share;
        Ok(source.map(|source| SharedSchema { consumer: self, object, source }))
    }

    /// The administrator's catalog of another instance of the account, which must never reach a statement.
    fn of_instance(&self, instance: &EntityId) -> Result<Self> {
        let account = self.account()?;
        let entry = account.get(instance).and_then(Entity::as_instance);
        let entry = entry.ok_or_else(|| Error::denied("the share's provider has left the account"))?;
        let known = lock(&self.statement.providers).get(instance).cloned();
        let snapshot =
            known.map_or_else(|| self.memory.0.instance(self.lake(), &entry.location)?.snapshot(), Ok);
        let snapshot = snapshot.map_err(|error| {
            Error::new(
                error.kind(),
                format!("{error}; if the provider has moved, use ALTER INSTANCE … SET LOCATION"),
            )
        })?;
        let snapshot = lock(&self.statement.providers).entry(instance.clone()).or_insert(snapshot).clone();
        let provider = Self {
            statement: StatementState::new(self.identity().clone(), &snapshot, snapshot.version(), None),
            base: snapshot.clone(),
            snapshot,
            principal: Arc::default(),
            mode: Mode { is_through_share: true, serves_a_user: true, ..self.mode },
            ..self.clone()
        };
        match provider.entries::<Entity>()?.own_instance() {
            Some(own) if own.id == *instance => Ok(provider),
            _ => Err(Error::invalid(format!(
                "the lake at {} is no longer the instance that it was",
                entry.location
            ))),
        }
    }

    /// The shares of another instance that have this one.
    pub(crate) fn shares_from(&self, instance: &EntityId) -> Result<Vec<Entity>> {
        let own = self.entries::<Entity>()?;
        let theirs = self.of_instance(instance)?.entries::<Entity>()?;
        let has_this = |share: &&Entity| own.own_instance().is_some_and(|own| share.has_member(&own.id));
        Ok(theirs.of_kind(EntityKind::Share).filter(has_this).cloned().collect())
    }

    /// The provider's catalog, with the rights of its share.
    pub(crate) fn through_share(&self, instance: &EntityId, share: &EntityId) -> Result<Self> {
        if self.mode.is_through_share {
            return Err(Error::denied("what an instance has from a share cannot be shared again"));
        }
        if !self.shares_from(instance)?.iter().any(|offered| offered.id == *share) {
            return Err(Error::denied(
                "the share no longer has this instance, or was dropped; a new share of its name needs a new CREATE SCHEMA",
            ));
        }
        self.statement.has_lent_rights.store(true, Ordering::Relaxed);
        let provider = self.of_instance(instance)?;
        Ok(Self { principal: [provider.actor(share, &EntityId::everywhere())?].into(), ..provider })
    }

    /// The instance and the share that `provider.share` names, if that share has this instance.
    pub(crate) fn offered_share(&self, provider: &str, share: &str) -> Result<(EntityId, Entity)> {
        self.check_instance_admin("use another instance's share")?;
        let account = self.account()?;
        let missing = || {
            Error::not_found(format!(
                "instance {provider} has no share {share} for this instance; see SHOW SHARES"
            ))
        };
        let instance = account.named(EntityKind::Instance, None, provider).ok_or_else(missing)?;
        let offered =
            self.shares_from(&instance.id)?.into_iter().find(|offered| same_name(&offered.name, share));
        Ok((instance.id.clone(), offered.ok_or_else(missing)?))
    }

    /// What `provider.share.[catalog.]schema` names.
    pub(crate) fn share_source(&self, path: &[String]) -> Result<ShareSource> {
        let (true, [provider, share, wanted @ ..]) = (path.len() > 2, path) else {
            return Err(Error::invalid(
                "FROM SHARE takes the provider, the share and its schema, as in north.s.public",
            ));
        };
        let (instance, offered) = self.offered_share(provider, share)?;
        let theirs = self.through_share(&instance, &offered.id)?;
        let is_wanted = |schema: &&Arc<Object>| {
            let own = theirs.path(schema);
            schema.kind == Kind::Schema
                && (1..=2).contains(&wanted.len())
                && own.iter().rev().zip(wanted.iter().rev()).all(|(own, wanted)| same_name(own, wanted))
                && theirs.children(Some(schema.id)).any(|child| child.kind.is_table_or_view())
        };
        match Vec::from_iter(theirs.objects().into_iter().filter(is_wanted))[..] {
            [schema] => Ok(ShareSource { instance, share: offered.id, schema: schema.id }),
            [] => Err(Error::not_found(format!(
                "share {share} has no table in a schema {}; DESC SHARE {provider}.{share} lists its tables",
                wanted.join(".")
            ))),
            _ => Err(Error::invalid(format!(
                "share {share} has several such schemas; put the catalog before the schema"
            ))),
        }
    }
}

impl SharedSchema<'_> {
    pub(crate) fn object(&self) -> &Object {
        self.object
    }

    /// The names of the provider, the share and the provider's schema, as FROM SHARE takes them.
    pub fn source(&self) -> Result<Vec<String>> {
        let provider = self.provider()?;
        let names = [
            self.consumer.account()?.get(&self.source.instance),
            provider.entries::<Entity>()?.get(&self.source.share),
        ]
        .map(|entity| entity.map(|entity| entity.name.clone()).unwrap_or_default());
        let schema = provider.snapshot.log().object(self.source.schema).map(|schema| provider.path(schema));
        Ok([names.to_vec(), schema.ok_or_else(|| Error::not_found("the provider has dropped its schema"))?]
            .concat())
    }

    fn provider(&self) -> Result<Catalog> {
        let provider = self.consumer.through_share(&self.source.instance, &self.source.share);
        provider.map_err(|error| error.within(format!("schema {}", self.object.name)))
    }

    /// The provider's catalog with the share's rights, and the tables and views in it that the principal sees.
    pub fn tables(&self) -> Result<(Catalog, Vec<Arc<Object>>)> {
        let provider = self.provider()?;
        let is_shown = |object: &&Arc<Object>| {
            object.kind.is_table_or_view() && self.consumer.sees_foreign(self.object, &[&object.name])
        };
        let tables = provider.children(Some(self.source.schema)).filter(is_shown).cloned().collect();
        Ok((provider, tables))
    }

    /// The same for the table or the view with this name, if both the principal and the share have what `need` asks.
    pub fn table(&self, name: &str, need: impl Into<Need>) -> Result<(Catalog, Arc<Object>)> {
        let need = need.into();
        self.consumer.check_foreign(self.object, &[name], need)?;
        let provider = self.provider()?;
        let table = provider.snapshot.log().find(Some(self.source.schema), name);
        let table = table
            .filter(|table| table.kind.is_table_or_view() && provider.allows(table, Need::Sight))
            .cloned();
        let table = table.ok_or_else(|| {
            provider.missing(format_args!("table {}.{name}", self.consumer.path(self.object).join(".")))
        })?;
        provider.check(&table, need)?;
        self.consumer.reads_hidden_rows().fetch_or(table.as_table().is_none(), Ordering::Relaxed);
        Ok((provider, table))
    }
}
