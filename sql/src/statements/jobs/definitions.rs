//! The definition that CREATE states for a task, a quality rule or an alert. It is checked with the rights of the user
//! who states it, and who then owns it.

use lakebed_catalog::{Copying, Need};
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{
    AlertClauses, Create, Definition, JobOption, Privileges, RuleClauses, TaskClauses, Watched, parse_query,
};
use lakebed_table::engine::EngineTable;
use lakebed_txlog::{
    Activity, AlertDefinition, AlertSubject, JobSettings, Kind, Language, Object, Reference, RuleDefinition,
    RuleTest, Severity, TaskDefinition, Threshold,
};

use crate::quality::queries::count_alone;
use crate::tasks::body::{Body, condition_query};

pub(super) const DEFAULT_TIMEOUT_MICROS: i64 = 3_600_000_000;
/// The body is a part of the catalog, which every process keeps in memory.
const MAX_BODY_BYTES: usize = 1 << 20;

/// Refuses a query that could not run as a stored one. It consumes no stream.
fn check_stored(planner: &Planner, sql: &str) -> Result<()> {
    let mut stored =
        Planner { streams_read: Default::default(), ..planner.for_text(planner.catalog.clone()) };
    stored.catalog.origin.is_stored = true;
    stored.catalog.origin.copying = Copying::Asked;
    stored.bind(&*parse_query(sql)?).map(drop)
}

fn task(planner: &Planner, clauses: &TaskClauses, settings: JobSettings) -> Result<TaskDefinition> {
    let TaskClauses { condition, language, body, .. } = clauses;
    if body.len() > MAX_BODY_BYTES || body.trim().is_empty() {
        return Err(Error::invalid(format!(
            "a task needs a statement or a script, of at most {MAX_BODY_BYTES} bytes"
        )));
    }
    match language {
        Language::Sql if Body::parse(body)?.moves_files => planner.catalog.trust_task(body),
        Language::Sql => {}
        Language::Python | Language::Shell => planner.catalog.check_runs_scripts()?,
    }
    if let Some(condition) = condition {
        check_stored(planner, &condition_query(condition)).map_err(|error| error.within("WHEN"))?;
    }
    Ok(TaskDefinition {
        settings: JobSettings { activity: Activity::New, ..settings },
        language: *language,
        body: body.clone(),
        after: Vec::new(),
        condition: condition.clone(),
        retries: 0,
        timeout_micros: DEFAULT_TIMEOUT_MICROS,
    })
}

fn reference_to(planner: &Planner, object: &Object) -> Reference {
    Reference { id: object.id, path: planner.catalog.path(object) }
}

fn rule(planner: &Planner, clauses: &RuleClauses, settings: JobSettings) -> Result<RuleDefinition> {
    if planner.is_temporary(&clauses.table) {
        return Err(Error::unsupported("a quality rule on a temporary table"));
    }
    // A rule can stop what others do with the table, as a constraint can.
    let table = planner.catalog.own_table(&clauses.table, Privileges::SELECT.and(Privileges::ALTER))?;
    let mut test = clauses.test.clone();
    match &mut test {
        RuleTest::References { columns, keys, .. } if columns.len() != keys.len() => {
            return Err(Error::invalid("REFERENCES needs as many columns of the one table as of the other"));
        }
        RuleTest::References { table, .. } => *table = planner.catalog.name(table, 3).parts().to_vec(),
        RuleTest::Freshness { column, .. } => {
            use arrow::datatypes::DataType::{Date32, Timestamp};
            let data_type = &table.schema().field(column)?.data_type;
            if !matches!(data_type.to_arrow(), Date32 | Timestamp(..)) {
                return Err(Error::invalid(format!(
                    "FRESHNESS needs a date or a timestamp, and {column} is {data_type}"
                )));
            }
        }
        RuleTest::RowCount([least, most]) if *least > *most => {
            return Err(Error::invalid(format!("no number of rows is between {least} and {most}")));
        }
        _ => {}
    }
    let table = reference_to(planner, table.object());
    let rule =
        RuleDefinition { settings, table, test, threshold: Threshold::Rows(0), severity: Severity::Error };
    check_stored(planner, &count_alone(&rule, &rule.table.path)).map_err(without_position)?;
    Ok(rule)
}

/// `error` without its place in a query that the user has not written.
fn without_position(error: Error) -> Error {
    let message = error.to_string();
    Error::new(error.kind(), message.rsplit_once(" (line ").map_or(message.as_str(), |(start, _)| start))
}

fn alert(planner: &Planner, clauses: &AlertClauses, settings: JobSettings) -> Result<AlertDefinition> {
    let subject = match &clauses.subject {
        Watched::Object(kind, name) => {
            AlertSubject::Object(reference_to(planner, planner.catalog.find(*kind, name, Need::Statistics)?))
        }
        Watched::Query(sql) => check_stored(planner, sql).map(|()| AlertSubject::Query(sql.clone()))?,
    };
    Ok(AlertDefinition { settings, subject })
}

/// The definition without its options, and those options.
pub(super) fn define<'a>(planner: &Planner, create: &'a Create) -> Result<(Kind, &'a [JobOption])> {
    let settings = JobSettings {
        context: planner.catalog.search_path.clone(),
        time_zone: planner.time_zone.to_string(),
        schedule: None,
        activity: Activity::Resumed(planner.catalog.now_micros),
    };
    create.connection.iter().try_for_each(|name| planner.catalog.check_alert_connection(name))?;
    Ok(match &create.definition {
        Definition::Task(clauses) => {
            (Kind::Task(Box::new(task(planner, clauses, settings)?)), &clauses.options)
        }
        Definition::QualityRule(clauses) => {
            (Kind::QualityRule(Box::new(rule(planner, clauses, settings)?)), &clauses.options)
        }
        Definition::Alert(clauses) => {
            (Kind::Alert(Box::new(alert(planner, clauses, settings)?)), &clauses.options)
        }
        _ => return Err(Error::internal("a definition is of no task, quality rule or alert")),
    })
}
