//! Tasks, quality rules and alerts. These are their definitions; what they have done is kept in hidden tables.

use serde::{Deserialize, Serialize};

use crate::{Kind, Object, ObjectId};

/// What tasks, quality rules and alerts have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSettings {
    /// The catalog and the schema in which the unqualified names of its SQL are looked up.
    pub context: [String; 2],
    /// The time zone in which its SQL runs.
    pub time_zone: String,
    /// When it runs by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// Whether it is switched on.
    pub activity: Activity,
}

/// The times at which something is due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// Each multiple of so many microseconds after it was resumed.
    Interval(i64),
    /// The times that match a cron expression.
    Cron {
        /// It has five fields, or six with the seconds first.
        expression: String,
        /// The time zone on whose clock the expression is read.
        zone: String,
    },
}

/// Whether a task, a quality rule or an alert is switched on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// A task that has never been resumed. Only EXECUTE TASK runs it.
    New,
    /// A statement has switched it off.
    Suspended,
    /// It is on, and its schedule counts from this time, in microseconds since 1970.
    Resumed(i64),
}

/// Another object. It is found by its name, or by its id if nothing of its kind has that name any more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// The id that the object had when the reference was made.
    pub id: ObjectId,
    /// Its catalog, its schema and its name.
    pub path: Vec<String>,
}

/// Statements or a script that run on a schedule, or after other tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskDefinition {
    /// Its schedule and its context.
    pub settings: JobSettings,
    /// The language of `body`.
    pub language: Language,
    /// What it runs.
    pub body: String,
    /// The tasks that must succeed before it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<ObjectId>,
    /// The SQL condition without which a run skips it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// How often it is tried again after a failure.
    pub retries: u32,
    /// How long one attempt may take.
    pub timeout_micros: i64,
}

/// The language of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    /// Statements, which the runner itself executes.
    Sql,
    /// A Python script.
    Python,
    /// A shell script.
    Shell,
}

/// Something that the rows of a table should meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleDefinition {
    /// Its schedule and its context.
    pub settings: JobSettings,
    /// The table that it checks.
    pub table: Reference,
    /// What it asks of the rows.
    pub test: RuleTest,
    /// How many rows may fail before the rule does.
    pub threshold: Threshold,
    /// What it means for CHECK TABLE if the rule fails.
    pub severity: Severity,
}

/// What a quality rule asks of a table. Columns go by their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleTest {
    /// None of these columns is NULL.
    NotNull(Vec<String>),
    /// No two rows have the same values in these columns.
    Unique(Vec<String>),
    /// This SQL condition is false for no row.
    Check(String),
    /// The values of some columns are in another table.
    References {
        /// The columns of the checked table.
        columns: Vec<String>,
        /// The full name of the other table.
        table: Vec<String>,
        /// The columns of the other table.
        keys: Vec<String>,
    },
    /// Some row has a recent time.
    Freshness {
        /// The column with the time.
        column: String,
        /// How old the newest time may be.
        age_micros: i64,
    },
    /// The number of rows is between these two, both included.
    RowCount([u64; 2]),
    /// This query gives no rows.
    Query(String),
}

/// How many failed rows a quality rule tolerates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Threshold {
    /// So many rows.
    Rows(u64),
    /// So many of each million rows of the table.
    PerMillion(u32),
}

/// What the failure of a quality rule means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It is recorded, and CHECK TABLE succeeds.
    Warn,
    /// CHECK TABLE fails.
    Error,
}

/// Sends a message when something starts to fail, and another when it recovers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertDefinition {
    /// Its schedule and its context.
    pub settings: JobSettings,
    /// What it watches.
    pub subject: AlertSubject,
}

/// What an alert watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertSubject {
    /// A task, a pipe, a sync, a derived table or a quality rule.
    Object(Reference),
    /// A query, which counts as failing while it gives rows.
    Query(String),
}

impl Object {
    /// Its definition, if it is a task.
    pub fn as_task(&self) -> Option<&TaskDefinition> {
        if let Kind::Task(task) = &self.kind { Some(task) } else { None }
    }

    /// Its definition, if it is a quality rule.
    pub fn as_rule(&self) -> Option<&RuleDefinition> {
        if let Kind::QualityRule(rule) = &self.kind { Some(rule) } else { None }
    }

    /// Its definition, if it is an alert.
    pub fn as_alert(&self) -> Option<&AlertDefinition> {
        if let Kind::Alert(alert) = &self.kind { Some(alert) } else { None }
    }

    /// Its schedule and its context, if it is a task, a quality rule or an alert.
    pub fn job_settings(&self) -> Option<&JobSettings> {
        match &self.kind {
            Kind::Task(task) => Some(&task.settings),
            Kind::QualityRule(rule) => Some(&rule.settings),
            Kind::Alert(alert) => Some(&alert.settings),
            _ => None,
        }
    }

    /// The same, to be changed.
    pub fn job_settings_mut(&mut self) -> Option<&mut JobSettings> {
        match &mut self.kind {
            Kind::Task(task) => Some(&mut task.settings),
            Kind::QualityRule(rule) => Some(&mut rule.settings),
            Kind::Alert(alert) => Some(&mut alert.settings),
            _ => None,
        }
    }
}

impl JobSettings {
    /// Whether it has been resumed, and not suspended since.
    pub fn is_active(&self) -> bool {
        matches!(self.activity, Activity::Resumed(_))
    }
}
