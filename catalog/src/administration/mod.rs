//! The statements that change who may do what, and those that show it.
//!
//! | module | job |
//! |---|---|
//! | `lookup` | from the name of an entity to the entity, as far as the principal sees it |
//! | `editor`, `creating`, `altering`, `dropping` | CREATE, ALTER and DROP of entities |
//! | `instances` | what it takes for another lake to join the account, move or leave |
//! | `targets`, `granting`, `owners` | what GRANT, REVOKE and OWNER TO name, and what they do |
//! | `reports`, `grant_reports` | SHOW and DESC of entities, and SHOW GRANTS |
//! | `readers` | who can read a table, and why |

mod altering;
mod creating;
mod dropping;
mod editor;
mod grant_reports;
mod granting;
mod instances;
mod lookup;
mod owners;
mod readers;
mod reports;
mod targets;

use lakebed_format::{ErrorKind, Result};
use lakebed_syntax::{Administration, EntityAction, Secret};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;

use crate::catalog::Catalog;

/// What a statement of administration has done.
pub struct Outcome {
    /// It is for the user, and for the audit.
    pub message: String,
    /// Whether anything has changed.
    pub is_change: bool,
    /// A new token, which is shown this once.
    pub token: Option<Secret<String>>,
}

impl Outcome {
    pub(crate) fn changed(message: String) -> Self {
        Self { message, is_change: true, token: None }
    }

    fn unchanged(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_change: false, token: None }
    }
}

impl Catalog {
    /// Runs CREATE, ALTER or DROP of an entity. Instants are read on the clock of `time_zone`.
    pub fn administer(
        &self,
        transaction: &mut Transaction,
        Administration { entity: name, action }: &Administration,
        time_zone: &str,
        is_alone: bool,
    ) -> Result<Outcome> {
        self.edit(transaction, name.kind, is_alone, |editor| {
            let verb = action.verb();
            let if_exists = matches!(
                action,
                EntityAction::Alter { if_exists: true, .. } | EntityAction::Drop { if_exists: true }
            );
            editor.transaction.set_operation(&format!("{verb} {}", name.kind.noun().to_uppercase()));
            if let EntityAction::Create { if_exists, comment, definition } = action {
                return editor.create(name, *if_exists, comment.clone(), definition, time_zone);
            }
            match (self.entity_among(&editor.entities, name), action) {
                (Err(error), _) if if_exists && error.kind() == ErrorKind::NotFound => {
                    Ok(Outcome::unchanged(format!("nothing to {}", verb.to_lowercase())))
                }
                (entity, EntityAction::Alter { change, .. }) => editor.alter(entity?, change),
                (entity, _) => editor.remove(&entity?),
            }
        })
    }
}
