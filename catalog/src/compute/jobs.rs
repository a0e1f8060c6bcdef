//! Which cluster runs a job, and who sees and cancels it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_compute::{Definition, JobRecord, Status, Submitter};
use lakebed_format::{Error, Result};
use lakebed_syntax::{EntityKind, EntityName, Privileges};
use lakebed_table::engine::EngineLake;

use crate::access::{DEFAULT_VCLUSTER, Entity, EntityId};
use crate::catalog::Catalog;
use crate::records;
use crate::services::definition_of;

impl Catalog {
    fn cluster(&self, name: &str) -> Result<Entity> {
        self.entity(&EntityName { kind: EntityKind::Vcluster, name: Some(name.to_owned()), scope: None })
    }

    fn usable_cluster(&self, cluster: &Entity) -> Result<Definition> {
        if !cluster.is_built_in() {
            self.check_on_entity(cluster, Privileges::USE.into())?;
        }
        definition_of(cluster)
            .ok_or_else(|| Error::corrupt(format!("{} is no vcluster", cluster.described())))
    }

    /// The cluster with this name, if the principal may run jobs in it.
    pub fn cluster_to_use(&self, name: &str) -> Result<Definition> {
        self.usable_cluster(&self.cluster(name)?)
    }

    /// The cluster with this id, or else `default`, if the principal may still run jobs in it.
    pub fn cluster_with_id(&self, id: Option<&str>) -> Result<Definition> {
        let entities = self.entries::<Entity>()?;
        let cluster = entities.get(&EntityId::of(id.unwrap_or(DEFAULT_VCLUSTER)));
        self.usable_cluster(
            cluster.ok_or_else(|| {
                Error::not_found("the session's vcluster was dropped; USE VCLUSTER another")
            })?,
        )
    }

    /// The names of a workspace and of a cluster, or else of `default`. One that the principal does not see is empty.
    pub fn names_of_place(&self, workspace: &EntityId, cluster: Option<&str>) -> Result<[String; 2]> {
        let entities = self.entries::<Entity>()?;
        let name = |id: &EntityId| {
            entities.get(id).filter(|entity| self.sees_entity(entity)).map(|entity| entity.name.clone())
        };
        Ok([name(workspace), name(&EntityId::of(cluster.unwrap_or(DEFAULT_VCLUSTER)))]
            .map(Option::unwrap_or_default))
    }

    /// Whom a job of this catalog runs for: the session's user, or the owner of a stored query.
    pub fn submitter(&self) -> Submitter {
        let rights = self.principal.last().map(|actor| &actor.rights);
        let holder = rights.and_then(|rights| rights.sources.holder(&rights.holder));
        Submitter {
            user_id: rights.map(|rights| rights.holder.0.clone()).unwrap_or_default(),
            user_name: holder.map(|holder| holder.name.as_str()).or(self.lake().user()).map(Arc::from),
            workspace_id: rights.map_or(&self.identity().workspace, |rights| &rights.workspace).0.clone(),
        }
    }

    /// Whether the principal may see all of a record of the user with this id.
    pub(crate) fn is_own_record(&self, user_id: &str) -> bool {
        self.principal.iter().all(|actor| actor.rights.is_instance_admin || actor.rights.holder.is(user_id))
    }

    fn operates(&self, job: &JobRecord) -> bool {
        let operates = |cluster: &Entity| self.check_on_entity(cluster, Privileges::OPERATE.into()).is_ok();
        self.entries::<Entity>()
            .is_ok_and(|all| all.get(&EntityId(job.cluster_id.clone())).is_some_and(operates))
    }

    /// The jobs of this process that the principal sees. Whoever operates a cluster sees the jobs of others in it, but
    /// not their statements.
    fn visible_jobs(&self) -> Vec<JobRecord> {
        let jobs =
            self.memory.services_if_started().map(|services| services.compute().jobs()).unwrap_or_default();
        let seen = |job: JobRecord| match self.is_own_record(&job.submitter.user_id) {
            true => Some(job),
            false => self.operates(&job).then(|| JobRecord {
                text: "(another user's)".into(),
                error: None,
                rows: 0,
                ..job
            }),
        };
        jobs.into_iter().filter_map(seen).collect()
    }

    /// The rows of SHOW JOBS, perhaps for one cluster.
    pub fn show_jobs(&self, cluster: Option<&str>, time_zone: &Arc<str>) -> Result<RecordBatch> {
        let (cluster, mut jobs) = (cluster.map(|name| self.cluster(name)).transpose()?, self.visible_jobs());
        jobs.retain(|job| cluster.as_ref().is_none_or(|cluster| cluster.id.0 == job.cluster_id));
        let mut rows = records::job_rows(&jobs, &*self.entries::<Entity>()?, time_zone)?;
        // The last column has the ids of the users.
        rows.remove_column(rows.num_columns() - 1);
        Ok(rows)
    }

    fn cancel_jobs(&self, is_wanted: impl Fn(&JobRecord) -> bool) -> u64 {
        let why = format!("{} has stopped the job", self.lake().user().unwrap_or("the administrator"));
        self.memory.services_if_started().map_or(0, |services| services.compute().cancel(is_wanted, &why))
    }

    /// Runs CANCEL JOB, and returns whether the job had not ended yet.
    pub fn cancel_job(&self, id: &str) -> Result<bool> {
        match self.visible_jobs().into_iter().find(|job| job.id == id).map(|job| job.status) {
            Some(Status::Queued | Status::Running) => Ok(self.cancel_jobs(|job| job.id == id) > 0),
            Some(_) => Ok(false),
            None => Err(self.missing(format_args!("in this process, job {id}"))),
        }
    }

    /// Cancels this process's jobs in a cluster, and returns their number.
    pub fn cancel_all_jobs(&self, cluster: &EntityName) -> Result<u64> {
        let cluster = self.entity(cluster)?;
        self.check_on_entity(&cluster, Privileges::OPERATE.into())?;
        Ok(self.cancel_jobs(|job| job.cluster_id == cluster.id.0))
    }
}
