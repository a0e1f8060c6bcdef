//! SHOW and DESC of entities. No row has a password, a token or a secret.

use arrow::array::RecordBatch;
use lakebed_format::Result;
use lakebed_format::calendar::timestamp_text;
use lakebed_syntax::{EntityKind, EntityName};

use crate::access::{Details, Entities, Entity, EntityId, Securable};
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::report::Report;

const VCLUSTER_FACTS: [&str; 14] = {
    let [kind, size, suspend, resume, least, most, concurrency, limit] = lakebed_compute::Settings::NAMES;
    [
        "state",
        "replicas",
        "running_jobs",
        "queued_jobs",
        kind,
        size,
        suspend,
        resume,
        least,
        most,
        concurrency,
        limit,
        "workspace",
        "owner",
    ]
};
/// The facts that are whole numbers end in one of these.
const NUMBER_ENDINGS: [&str; 5] = ["replicas", "_jobs", "_size", "_second", "_concurrency"];

/// What SHOW has of each entity of a kind, between its name and its comment.
fn fact_names(kind: EntityKind) -> &'static [&'static str] {
    match kind {
        EntityKind::User => &["is_disabled", "has_password", "workspaces"],
        EntityKind::Token => &["user_name", "expires_at"],
        EntityKind::Role => &["workspace"],
        EntityKind::Workspace => &["home_catalog", "is_current", "users"],
        EntityKind::Instance => &["location", "is_current", "has_account"],
        EntityKind::Share => &["direction", "provider", "instances", "owner"],
        EntityKind::Connection => &["type", "options", "secrets", "owner"],
        EntityKind::Vcluster => &VCLUSTER_FACTS,
    }
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| name.to_lowercase());
    names.join(", ")
}

/// The name of an entity, its facts, and its comment.
type Row = (String, Vec<Option<String>>, Option<String>);

impl Catalog {
    fn row_of(&self, entity: &Entity, own: &Entities, account: &Entities, this: &Entity) -> Row {
        let name_of = |id: &EntityId| account.get(id).or(own.get(id)).map(|entity| entity.name.clone());
        let flag = |is_so: bool| Some(is_so.to_string());
        let owner = || self.name_of_owner(Securable::Entity(entity.id.clone()));
        let is_described = self.check_on_entity(entity, Need::Definition).is_ok();
        let facts = match &entity.details {
            Details::User(user) => {
                let workspaces = own
                    .of_kind(EntityKind::Workspace)
                    .filter(|workspace| workspace.has_member(&entity.id) && self.sees_entity(workspace));
                vec![
                    flag(user.is_disabled),
                    flag(user.verifier.is_some()),
                    Some(listed(workspaces.map(|workspace| workspace.name.clone()))),
                ]
            }
            Details::Token { expiry_micros, .. } => {
                vec![
                    entity.scope.as_ref().and_then(name_of),
                    expiry_micros.map(|micros| timestamp_text(micros, 1_000_000) + " UTC"),
                ]
            }
            Details::Role => vec![entity.scope.as_ref().and_then(name_of)],
            Details::Workspace { .. } => {
                let users = account
                    .of_kind(EntityKind::User)
                    .filter(|user| entity.has_member(&user.id) && self.sees_entity(user));
                let home = self.home_of(entity).map(|home| home.name.clone());
                vec![
                    home,
                    flag(entity.id == self.identity().workspace),
                    Some(listed(users.map(|user| user.name.clone()))),
                ]
            }
            Details::Instance(instance) => {
                vec![
                    self.is_unrestricted().then(|| instance.location.clone()),
                    flag(entity.id == this.id),
                    flag(instance.is_own),
                ]
            }
            Details::Share { instances } => {
                vec![
                    Some("outbound".to_owned()),
                    Some(this.name.clone()),
                    Some(listed(instances.iter().filter_map(name_of))),
                    owner(),
                ]
            }
            Details::Connection(connection) => {
                let options = connection.options.iter().map(|(name, value)| format!("{name} = {value}"));
                let secrets = listed(connection.secret_names.iter().cloned());
                vec![
                    Some(connection.connection_type.clone()),
                    is_described.then(|| listed(options)),
                    Some(secrets),
                    owner(),
                ]
            }
            Details::Vcluster { workspace, settings } => {
                let services = self.memory.services_if_started();
                let load = services.map(|services| services.compute().load(&entity.id.0)).unwrap_or_default();
                let state = if load.replicas > 0 { "RUNNING" } else { "SUSPENDED" };
                let counts = [load.replicas, load.running, load.queued].map(|count| Some(count.to_string()));
                [&[Some(state.to_owned())], &counts[..], &settings.values(), &[name_of(workspace), owner()]]
                    .concat()
            }
        };
        (entity.name.clone(), facts, entity.comment.clone())
    }

    /// The shares of other instances that have this one. An instance that cannot be reached has none.
    fn inbound_shares(&self, account: &Entities, this: &Entity) -> Vec<Row> {
        let mut rows = Vec::new();
        for provider in account
            .of_kind(EntityKind::Instance)
            .filter(|other| other.id != this.id && self.is_unrestricted())
        {
            let shares = self.shares_from(&provider.id).inspect_err(
                |error| tracing::warn!(%error, "the shares of instance {} are left out", provider.name),
            );
            let facts =
                vec![Some("inbound".to_owned()), Some(provider.name.clone()), Some(this.name.clone()), None];
            rows.extend(
                shares
                    .unwrap_or_default()
                    .into_iter()
                    .map(|share| (share.name, facts.clone(), share.comment)),
            );
        }
        rows
    }

    /// The shares and the connections that the principal sees.
    pub(crate) fn named_assets(&self) -> Result<Vec<Entity>> {
        let entities = self.entries::<Entity>()?;
        let assets =
            [EntityKind::Connection, EntityKind::Share].into_iter().flat_map(|kind| entities.of_kind(kind));
        Ok(assets.filter(|entity| self.sees_entity(entity)).cloned().collect())
    }

    /// The rows of SHOW USERS and the like. `scope` names the user of the tokens, or the workspace of the roles.
    pub fn show_entities(&self, kind: EntityKind, scope: Option<&str>) -> Result<RecordBatch> {
        let (own, account, this) = (self.entries::<Entity>()?, self.account()?, self.this_instance()?);
        let scope =
            if kind == EntityKind::Token && scope.is_none() { None } else { self.scope(kind, scope)? };
        let entities = self.entities_with(kind)?;
        let is_in_scope =
            |entity: &&Entity| scope.is_none() || entity.scope.is_none() || entity.scope == scope;
        let unstored = (kind == EntityKind::Instance && entities.get(&this.id).is_none()).then_some(&this);
        let shown = entities
            .of_kind(kind)
            .filter(is_in_scope)
            .filter(|entity| self.sees_entity(entity))
            .chain(unstored);
        let mut rows = Vec::from_iter(shown.map(|entity| self.row_of(entity, &own, &account, &this)));
        if kind == EntityKind::Share {
            rows.extend(self.inbound_shares(&account, &this));
        }
        rows.sort_by_cached_key(|(name, facts, _)| (name.to_lowercase(), facts.clone()));
        let mut report = Report::of(rows).text("name", |(name, ..)| name.clone());
        for (position, name) in fact_names(kind).iter().enumerate() {
            report = if ["is_", "has_", "auto_resume"].iter().any(|start| name.starts_with(start)) {
                report.flag(name, |(_, facts, _)| facts[position].as_deref() == Some("true"))
            } else if NUMBER_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
                report.number(name, |(_, facts, _)| facts[position].as_deref()?.parse().ok())
            } else {
                report.text(name, |(_, facts, _)| facts[position].clone())
            };
        }
        report.text("comment", |(.., comment)| comment.clone()).finish()
    }

    /// The facts of DESC USER and the like. The scope of a share is the other instance that provides it.
    pub fn describe_entity(&self, name: &EntityName) -> Result<Vec<(String, String)>> {
        if let (EntityKind::Share, Some(provider), Some(share)) = (name.kind, &name.scope, &name.name) {
            let (instance, share) = self.offered_share(provider, share)?;
            let facts = [("name".to_owned(), share.name.clone()), ("provider".to_owned(), provider.clone())];
            return Ok(facts
                .into_iter()
                .chain(self.through_share(&instance, &share.id)?.contents_of_share(&share.id)?)
                .collect());
        }
        let entity = self.entity(name)?;
        let (name, facts, comment) =
            self.row_of(&entity, &*self.entries::<Entity>()?, &*self.account()?, &self.this_instance()?);
        let named = fact_names(entity.kind()).iter().copied().zip(facts);
        let all = [("name", Some(name))].into_iter().chain(named).chain([("comment", comment)]);
        let mut facts = Vec::from_iter(all.filter_map(|(name, value)| Some((name.to_owned(), value?))));
        if entity.kind() == EntityKind::Share {
            facts.extend(self.contents_of_share(&entity.id)?);
        }
        Ok(facts)
    }
}
