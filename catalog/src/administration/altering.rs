//! ALTER of an entity.

use lakebed_compute::{ClusterType, Command};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::{EntityChange, EntityKind, Privileges};
use lakebed_table::engine::EngineTransaction;

use super::Outcome;
use super::editor::Editor;
use crate::access::{DEFAULT_VCLUSTER, Details, Entity, EntityId, Securable};
use crate::connections;
use crate::credentials::new_verifier;

impl Editor<'_> {
    fn check_change(&self, entity: &Entity, change: &EntityChange) -> Result<()> {
        let catalog = self.catalog;
        let is_own_user = Some(&entity.id) == catalog.identity().user.as_ref();
        match (entity.kind(), change) {
            (EntityKind::User, EntityChange::SetPassword(_) | EntityChange::SetComment(_)) if is_own_user => {
                Ok(())
            }
            (EntityKind::Workspace, EntityChange::Members { .. } | EntityChange::SetComment(_)) => {
                catalog.check_workspace_admin(&entity.id, "manage this workspace")
            }
            (_, EntityChange::Suspend { .. } | EntityChange::Resume) => {
                catalog.check_on_entity(entity, Privileges::OPERATE.into())
            }
            (kind, _) => {
                self.check_management(kind, entity.scope.as_ref(), Some((entity, Privileges::ALTER)))
            }
        }
    }

    pub fn alter(&mut self, mut entity: Entity, change: &EntityChange) -> Result<Outcome> {
        self.check_change(&entity, change)?;
        match (entity.kind(), change) {
            (_, EntityChange::SetComment(_)) => {}
            _ if !entity.is_built_in() => {}
            (EntityKind::Vcluster, EntityChange::Rename(_)) => {
                return Err(Error::invalid("the vcluster default keeps its name"));
            }
            (EntityKind::Vcluster, _) => {}
            _ => {
                return Err(Error::invalid(
                    "the workspace default keeps its name, and has every user as a member",
                ));
            }
        }
        let (described, id) = (self.described(&entity), entity.id.clone());
        let done = match (change, &mut entity.details) {
            (EntityChange::Rename(name), _) => {
                self.rename(&mut entity, name).map(|()| format!("renamed to {name}"))?
            }
            (EntityChange::SetComment(comment), _) => {
                entity.comment.clone_from(comment);
                "altered".to_owned()
            }
            (EntityChange::SetPassword(password), Details::User(user)) => {
                user.verifier = password.as_ref().map(|password| new_verifier(&password.0)).transpose()?;
                if password.is_some() { "has a new password" } else { "has no password any more" }.to_owned()
            }
            (EntityChange::Disable(is_disabled), Details::User(user)) => {
                user.is_disabled = *is_disabled;
                if *is_disabled { "disabled" } else { "enabled" }.to_owned()
            }
            (EntityChange::Members { are_added, names }, details) => {
                let (kind, members) = match details {
                    Details::Workspace { users, .. } => (EntityKind::User, users),
                    Details::Share { instances } => (EntityKind::Instance, instances),
                    _ => return Err(Error::internal("only workspaces and shares have members")),
                };
                for name in names {
                    let member = self.member(kind, name)?;
                    _ = if *are_added { members.insert(member) } else { members.remove(&member) };
                }
                let keeps_grants = !*are_added && kind == EntityKind::User;
                format!(
                    "{} the {} {}{}",
                    if *are_added { "now has" } else { "no longer has" },
                    kind.noun(),
                    names.join(", "),
                    if keeps_grants { "; their grants there count again if they are added back" } else { "" }
                )
            }
            (EntityChange::SetOptions(options), Details::Connection(connection)) => {
                *connection =
                    connections::define(&id, &connection.connection_type, &options.0, Some(connection))?;
                // The administrator's catalog connection may lead to this process's files, and a user's must not.
                if !self.catalog.principal.is_empty()
                    && self.catalog.attributes(Securable::Entity(id.clone()))?.owner.is_none()
                {
                    self.catalog.take_ownership(self.transaction, Securable::Entity(id))?;
                }
                "altered".to_owned()
            }
            (EntityChange::SetOptions(options), Details::Vcluster { settings, .. }) => {
                settings.set_all(&options.0)?;
                if id.is(DEFAULT_VCLUSTER) && settings.cluster_type == ClusterType::Sync {
                    return Err(Error::invalid(
                        "the vcluster default runs statements, so it cannot be of the type SYNC",
                    ));
                }
                "altered".to_owned()
            }
            (EntityChange::Suspend { .. } | EntityChange::Resume, Details::Vcluster { settings, .. }) => {
                let (command, done) = match change {
                    EntityChange::Suspend { is_forced: true } => (Command::SuspendByForce, "suspended"),
                    EntityChange::Suspend { is_forced: false } => (Command::Suspend, "suspended"),
                    _ => (Command::Resume, "resumed"),
                };
                // Processes tell a new command by its time, whatever their clocks say.
                let after_last = settings.command.map_or(0, |(_, micros)| micros + 1);
                settings.command = Some((command, self.catalog.now_micros.max(after_last)));
                done.to_owned()
            }
            (EntityChange::SetLocation(location), Details::Instance(instance)) => {
                instance.location = self.relocate(&id, location)?;
                format!("is now at {}", instance.location)
            }
            _ => return Err(Error::invalid(format!("that clause is not for {described}"))),
        };
        self.store(&entity)?;
        Ok(Outcome::changed(format!("{described} {done}")))
    }

    /// The id of a user who is to be a member of a workspace, or of an instance that is to have a share.
    fn member(&self, kind: EntityKind, name: &str) -> Result<EntityId> {
        if kind == EntityKind::Instance
            && lakebed_format::same_name(&self.catalog.this_instance()?.name, name)
        {
            return Err(Error::invalid(format!("{name} is this instance; a share is for others")));
        }
        let found = self.catalog.account()?.named(kind, None, name).map(|member| member.id.clone());
        found.ok_or_else(|| Error::not_found(format!("{} {name} does not exist", kind.noun())))
    }

    fn rename(&mut self, entity: &mut Entity, name: &str) -> Result<()> {
        let holder = self.holder_of_name(entity.kind(), entity.scope.as_ref(), name)?;
        if holder.is_some_and(|holder| {
            holder.id != entity.id && !lakebed_format::same_name(&holder.name, &entity.name)
        }) {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} {name} already exists", entity.kind().noun()),
            ));
        }
        if entity.kind() == EntityKind::Workspace
            && let Some(home) = self.catalog.home_of(entity).filter(|home| home.name == entity.name)
        {
            self.catalog.check_renaming(home, &[name].into())?;
            self.transaction.rename(home, &[name].into())?;
        }
        name.clone_into(&mut entity.name);
        Ok(())
    }
}
