//! What CREATE VCLUSTER and ALTER VCLUSTER state.

use std::ops::RangeInclusive;
use std::sync::Arc;

use lakebed_format::{Error, Result};
use serde::{Deserialize, Serialize};

const MAX_SIZE: u32 = 1024;
const MAX_REPLICAS: u32 = 64;
const MAX_CONCURRENCY: u32 = 1024;
const MAX_SECONDS: u32 = 366 * 86_400;

/// How a cluster treats more jobs than it runs at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterType {
    /// They wait, except that one user's jobs never keep out another user.
    General,
    /// It adds replicas for them.
    Analytics,
    /// They wait. It runs only pipes and refreshes.
    Sync,
}

/// The last SUSPEND or RESUME of a cluster, which every process that runs it follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Its jobs may end first.
    Suspend,
    /// Its jobs are cancelled.
    SuspendByForce,
    /// It starts.
    Resume,
}

/// The options of a cluster, as they are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Its type.
    #[serde(rename = "type")]
    pub cluster_type: ClusterType,
    /// The threads of each replica, or none for all that the process has.
    pub size: Option<u32>,
    /// How long it may be idle before it suspends, or none for ever.
    pub auto_suspend_seconds: Option<u32>,
    /// Whether a job starts it when it is suspended.
    pub auto_resume: bool,
    /// The replicas that it has while it runs.
    pub min_replicas: u32,
    /// The replicas that it may grow to.
    pub max_replicas: u32,
    /// The jobs that each replica runs at once.
    pub max_concurrency: u32,
    /// How long a job may run, or none for ever.
    pub runtime_limit_seconds: Option<u32>,
    /// The last command, and when it was given in microseconds since 1970.
    pub command: Option<(Command, i64)>,
}

/// A cluster as the lake defines it.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// It outlasts a rename.
    pub id: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
    /// Its options.
    pub settings: Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster_type: ClusterType::General,
            size: Some(1),
            auto_suspend_seconds: Some(600),
            auto_resume: true,
            min_replicas: 1,
            max_replicas: 1,
            max_concurrency: 8,
            runtime_limit_seconds: None,
            command: None,
        }
    }
}

impl Settings {
    /// The names of the options, in the order of [`values`](Self::values).
    pub const NAMES: [&str; 8] = [
        "vcluster_type",
        "vcluster_size",
        "auto_suspend_in_second",
        "auto_resume",
        "min_replicas",
        "max_replicas",
        "max_concurrency",
        "query_runtime_limit_in_second",
    ];

    /// The settings of the cluster that every lake has, which is the whole process.
    pub fn of_default_cluster() -> Self {
        Self { size: None, max_concurrency: 32, ..Self::default() }
    }

    /// Sets the option `name`, which is in lower case.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let refusal = |allowed: &str| {
            Error::invalid(format!("{} must be {allowed}, not '{value}'", name.to_uppercase()))
        };
        let number = |range: RangeInclusive<u32>| {
            let allowed = format!("a whole number from {} to {}", range.start(), range.end());
            value.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| refusal(&allowed))
        };
        let upper = value.to_uppercase();
        let unless_null = |range| (upper != "NULL" && upper != "-1").then(|| number(range)).transpose();
        match name {
            "vcluster_type" => {
                self.cluster_type = match upper.as_str() {
                    "GENERAL" => ClusterType::General,
                    "ANALYTICS" => ClusterType::Analytics,
                    "SYNC" | "INTEGRATION" => ClusterType::Sync,
                    _ => return Err(refusal("GENERAL, ANALYTICS or SYNC")),
                }
            }
            "vcluster_size" if upper == "NULL" => self.size = None,
            "vcluster_size" => self.size = Some(number(1..=MAX_SIZE)?),
            "auto_suspend_in_second" => self.auto_suspend_seconds = unless_null(0..=MAX_SECONDS)?,
            "auto_resume" => {
                self.auto_resume = value.to_lowercase().parse().map_err(|_| refusal("TRUE or FALSE"))?
            }
            "min_replicas" => self.min_replicas = number(1..=MAX_REPLICAS)?,
            "max_replicas" => self.max_replicas = number(1..=MAX_REPLICAS)?,
            "max_concurrency" => self.max_concurrency = number(1..=MAX_CONCURRENCY)?,
            "query_runtime_limit_in_second" => self.runtime_limit_seconds = unless_null(1..=MAX_SECONDS)?,
            _ => {
                return Err(Error::invalid(format!(
                    "a vcluster has no option {}; it has {}",
                    name.to_uppercase(),
                    Self::NAMES.join(", ").to_uppercase()
                )));
            }
        }
        Ok(())
    }

    /// Sets all `options`, and refuses those that do not fit together.
    pub fn set_all(&mut self, options: &[(String, String)]) -> Result<()> {
        options.iter().try_for_each(|(name, value)| self.set(name, value))?;
        if self.min_replicas > self.max_replicas {
            return Err(Error::invalid("MIN_REPLICAS cannot be more than MAX_REPLICAS"));
        }
        if self.max_replicas > 1 && self.cluster_type != ClusterType::Analytics {
            return Err(Error::invalid("only a vcluster of the type ANALYTICS has several replicas"));
        }
        Ok(())
    }

    /// The text of each option, or none for one that is NULL.
    pub fn values(&self) -> [Option<String>; 8] {
        let text = |number: Option<u32>| number.map(|number| number.to_string());
        [
            Some(format!("{:?}", self.cluster_type).to_uppercase()),
            text(self.size),
            text(self.auto_suspend_seconds),
            Some(self.auto_resume.to_string()),
            text(Some(self.min_replicas)),
            text(Some(self.max_replicas)),
            text(Some(self.max_concurrency)),
            text(self.runtime_limit_seconds),
        ]
    }
}
