//! CREATE of an entity.

use arrow::array::{Array, ArrayRef, StringArray};
use lakebed_format::convert::{convert, native_values};
use lakebed_format::{Error, ErrorKind, Result, Type};
use lakebed_syntax::{EntityDefinition, EntityKind, EntityName, Expiry, IfExists, Privileges, Secret};
use lakebed_table::engine::{EngineSnapshot, EngineTransaction};
use lakebed_txlog::Kind;

use super::Outcome;
use super::editor::Editor;
use crate::access::{Details, Entity, Securable, User};
use crate::connections;
use crate::credentials::{new_token, new_verifier, token_hash};

fn instant(text: &str, time_zone: &str) -> Result<i64> {
    let data_type = match Type::TimestampTz.to_arrow() {
        arrow::datatypes::DataType::Timestamp(unit, _) => {
            arrow::datatypes::DataType::Timestamp(unit, Some(time_zone.into()))
        }
        other => other,
    };
    let text: ArrayRef = std::sync::Arc::new(StringArray::from(vec![text]));
    let instant = convert(&text, &data_type).map_err(|error| error.within("EXPIRES"))?;
    if instant.is_null(0) {
        Err(Error::invalid("EXPIRES needs an instant"))
    } else {
        Ok(native_values::<i64>(&instant)[0])
    }
}

impl Editor<'_> {
    pub fn create(
        &mut self,
        name: &EntityName,
        if_exists: IfExists,
        comment: Option<String>,
        definition: &EntityDefinition,
        time_zone: &str,
    ) -> Result<Outcome> {
        let (catalog, kind, text) = (self.catalog, name.kind, name.name.as_deref().unwrap_or_default());
        let scope = catalog.scope(kind, name.scope.as_deref())?;
        self.check_management(kind, scope.as_ref(), None)?;
        let mut id = match (self.holder_of_name(kind, scope.as_ref(), text)?, if_exists) {
            (None, _) => catalog.new_entity_id(),
            (Some(_), IfExists::Skip) => {
                return Ok(Outcome::unchanged(format!("{} {text} exists already", kind.noun())));
            }
            (Some(_), IfExists::Fail) => {
                return Err(Error::new(
                    ErrorKind::AlreadyExists,
                    format!("{} {text} already exists", kind.noun()),
                ));
            }
            (Some(old), IfExists::Replace) => {
                catalog.check_on_entity(&old, Privileges::DROP.into()).map(|()| old.id)?
            }
        };
        let mut token = None;
        let details = match definition {
            EntityDefinition::User { password } => {
                let verifier = password.as_ref().map(|password| new_verifier(&password.0)).transpose()?;
                Details::User(User { verifier, ..User::default() })
            }
            EntityDefinition::Token { expiry } => {
                if scope.as_ref().is_some_and(|user| user.is(crate::access::SERVER_USER[0])) {
                    return Err(Error::invalid(
                        "the server's own user has no other token; add FOR USER and a name",
                    ));
                }
                let expiry_micros = match expiry {
                    Some(Expiry::After(micros)) => Some(catalog.now_micros.saturating_add(*micros)),
                    Some(Expiry::At(text)) => Some(instant(text, time_zone)?),
                    None => None,
                };
                if expiry_micros.is_some_and(|expiry| expiry <= catalog.now_micros) {
                    return Err(Error::invalid("the token would have expired already"));
                }
                Details::Token { hash: token_hash(&token.insert(Secret(new_token()?)).0), expiry_micros }
            }
            EntityDefinition::Role => Details::Role,
            EntityDefinition::Workspace => {
                Details::Workspace { catalog: Some(self.home_catalog(text)?), users: Default::default() }
            }
            EntityDefinition::Instance { location } => self.admit(&mut id, text, location)?,
            EntityDefinition::Share => Details::Share { instances: Default::default() },
            EntityDefinition::Connection { connection_type, options } => {
                Details::Connection(connections::define(&id, connection_type, &options.0, None)?)
            }
            EntityDefinition::Vcluster { options } => {
                let mut settings = lakebed_compute::Settings::default();
                settings.set_all(options)?;
                Details::Vcluster { workspace: catalog.identity().workspace.clone(), settings }
            }
        };
        let entity = Entity { id, name: text.to_owned(), scope, comment, details };
        self.store(&entity)?;
        if matches!(kind, EntityKind::Share | EntityKind::Connection | EntityKind::Vcluster) {
            catalog.take_ownership(self.transaction, Securable::Entity(entity.id.clone()))?;
        }
        Ok(Outcome { token, ..Outcome::changed(format!("{} created", self.described(&entity))) })
    }

    /// The id of the catalog `name`, which is created if it is missing.
    fn home_catalog(&mut self, name: &str) -> Result<lakebed_txlog::ObjectId> {
        if self.catalog.is_system(name) {
            return Err(Error::invalid(format!(
                "a workspace has a catalog of its name, and {name} is taken"
            )));
        }
        if self.transaction.snapshot().object(&[name].into(), 1).is_err() {
            self.transaction.create_catalog(name)?;
        }
        let home = self.transaction.snapshot().object(&[name].into(), 1)?;
        let is_taken =
            self.entities.workspace_of(home.id).is_some() || home.name == lakebed_txlog::DEFAULT_NAME;
        if home.kind != Kind::Catalog || is_taken {
            return Err(Error::invalid(format!(
                "the catalog {name} is external or another workspace's home; choose another name"
            )));
        }
        Ok(home.id)
    }
}
