//! Whose rights a task, a quality rule or an alert has, what it may reach, and who may read its errors.

use std::collections::BTreeMap;

use lakebed_format::{Error, Result};
use lakebed_syntax::{Privileges, Secret};
use lakebed_table::engine::EngineLake;
use lakebed_txlog::Object;

use super::Failure;
use crate::access::{Identity, Securable};
use crate::catalog::{Catalog, Mode, Origin};
use crate::connections::{self, Purpose};
use crate::consent::{Copying, Disclosure};

/// Who a task runs as.
pub struct JobOwner {
    /// A user, a role or the administrator, with the workspace whose grants count.
    pub identity: Identity,
    /// The name that its commits bear.
    pub name: Option<String>,
}

impl Catalog {
    /// The owner of `object`.
    pub fn job_owner(&self, object: &Object) -> Result<JobOwner> {
        let of = Securable::Object(object.id);
        Ok(match self.attributes(of.clone())?.owner {
            Some(owner) => JobOwner {
                identity: Identity { user: Some(owner.holder), workspace: owner.workspace },
                name: self.name_of_owner(of),
            },
            None => JobOwner {
                identity: Identity::administrator(),
                name: self.lake().process_user().map(str::to_owned),
            },
        })
    }

    /// Fails unless the principal may have a program run on the runner's machine.
    pub fn check_runs_scripts(&self) -> Result<()> {
        self.check_on_workspace(Privileges::RUN_SCRIPTS)
    }

    /// Whether the principal may read what the rights of the user or the role with this id have given.
    pub(crate) fn may_read_records_of(&self, id: &str) -> bool {
        let has_role = |role: &crate::EntityId| role.is(id);
        self.principal
            .iter()
            .all(|actor| actor.rights.is_instance_admin || actor.rights.roles.iter().any(has_role))
    }

    /// The message of `failure`, or what stands for it if the principal may not read it.
    pub fn failure_text(&self, failure: &Failure) -> String {
        match self.may_read_records_of(failure.user.as_ref().map_or("", |user| &user.0)) {
            true => failure.message.clone(),
            false => "its owner can see why".to_owned(),
        }
    }

    /// The catalog for the statements of a task, which anybody who can write the lake may have put there. They disclose
    /// no secret of this process. Unless the task `is_trusted`, they change no file outside the lake either.
    pub fn for_task(self, is_trusted: bool) -> Self {
        let copying = if is_trusted { Copying::No } else { Copying::Unasked };
        Self {
            origin: Origin { copying, ..Origin::STORED_DEFINITION },
            mode: Mode { is_unattended: true, only_reads_outside: !is_trusted, ..self.mode },
            ..self
        }
    }

    fn task_consent(&self, body: &str) -> Disclosure {
        Disclosure::new(
            &format!("task-{}", &blake3::hash(body.as_bytes()).to_hex()[..32]),
            &self.lake().store().url(),
        )
    }

    /// Notes outside the lake that a task with the statements `body` was created by this user of this machine.
    pub fn trust_task(&self, body: &str) {
        if !self.mode.is_unattended {
            self.task_consent(body).allow();
        }
    }

    /// Whether [`trust_task`](Self::trust_task) has been called for `body`.
    pub fn trusts_task(&self, body: &str) -> bool {
        self.task_consent(body).is_allowed()
    }

    /// Fails unless the principal may send alerts through the connection with this name.
    pub fn check_alert_connection(&self, name: &str) -> Result<()> {
        connections::check_purpose(&self.usable_connection(name)?.1, Purpose::Alerts)
    }

    /// The type of the connection of `alert`, and its options with their secrets, if the alert's owner may use it.
    pub fn alert_destination(&self, alert: &Object) -> Result<(String, Secret<BTreeMap<String, String>>)> {
        let missing = || Error::not_found(format!("alert {} has no connection", alert.name));
        let (id, connection) = self.route_of(alert)?.1.ok_or_else(missing)?;
        connections::check_purpose(&connection, Purpose::Alerts)?;
        // The seal shows that somebody with this process's key has chosen where the rows of a message go.
        connection
            .sealed
            .as_ref()
            .ok_or_else(|| Error::corrupt("the connection of an alert is not sealed"))?;
        Ok((connection.connection_type.clone(), connections::all_options(&id, &connection)?))
    }
}
