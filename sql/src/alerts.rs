//! Finds out whether what an alert watches is failing. It looks with the rights of the alert's owner, since what it finds
//! goes into a message.

use lakebed_catalog::Need;
use lakebed_catalog::jobs::{self, Step, Tick, Verdict};
use lakebed_format::convert::value_text;
use lakebed_format::{ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_syntax::parse_query;
use lakebed_table::engine::{EngineLake, EngineSnapshot};
use lakebed_txlog::{AlertSubject, Kind, Object, Outcome, Reference};

use crate::host::{Host, end_stored_job, within_job};
use crate::output::counted;
use crate::tasks::calendar::Calendar;

/// A message shows so many of the rows of a query, or of the files that a pipe has set aside.
const MAX_SHOWN: usize = 5;

/// What an alert has found.
pub struct Finding {
    /// What it watches, such as `task default.default.publish`.
    pub subject: String,
    /// Why that is failing, if it is.
    pub failure: Option<String>,
    /// The time of its schedule that this is for, if it runs a query.
    pub scheduled_micros: Option<i64>,
    /// Whether the failure can end without a commit, as when a file is taken out of a folder.
    pub may_end_unnoticed: bool,
}

/// The first rows of `sql` as text, if it gives any.
fn first_rows(planner: &Planner, sql: &str) -> Result<Option<String>> {
    let mut query = planner.query(&*parse_query(sql)?)?;
    query.plan = query.plan.limit(0, MAX_SHOWN + 1);
    let mut lines = Vec::new();
    for batch in query.execute(&planner.context)? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
                let is_null = column.logical_nulls().is_some_and(|nulls| nulls.is_null(row));
                format!(
                    "{} = {}",
                    field.name(),
                    if is_null { "NULL".to_owned() } else { value_text(column, row) }
                )
            });
            lines.push(Vec::from_iter(cells).join(", "));
        }
    }
    let count = if lines.len() > MAX_SHOWN {
        format!("more than {MAX_SHOWN} rows")
    } else {
        counted(lines.len() as u64, "row")
    };
    lines.truncate(MAX_SHOWN);
    Ok((!lines.is_empty()).then(|| format!("it gives {count}\n{}", lines.join("\n"))))
}

/// `planner` is the administrator's, and `owner` that of the alert's owner.
fn of_object(planner: &Planner, owner: &Planner, reference: &Reference) -> Result<Finding> {
    let (catalog, mut may_end_unnoticed) = (&owner.catalog, false);
    let watched = jobs::watched(catalog.unguarded(), reference)
        .filter(|object| catalog.allows(object, Need::Statistics));
    let Some(object) = watched else {
        let failure = Some("it was dropped, or the alert's owner may no longer see it".to_owned());
        return Ok(Finding {
            subject: reference.path.join("."),
            failure,
            scheduled_micros: None,
            may_end_unnoticed,
        });
    };
    let recorded = |message: &String| catalog.recorded_error(object, message);
    let failure = match &object.kind {
        Kind::Task(_) => catalog
            .job_states::<Step>()?
            .0
            .get(&object.id)
            .and_then(|step| Some(catalog.failure_text(step.failure.as_ref()?))),
        Kind::QualityRule(_) => catalog
            .job_states::<Verdict>()?
            .0
            .get(&object.id)
            .and_then(|last| Some(catalog.failure_text(last.failure.as_ref()?))),
        Kind::Sync(sync) => sync.error.as_ref().map(recorded),
        Kind::Pipe(pipe) if pipe.error.is_some() => pipe.error.as_ref().map(recorded),
        Kind::Pipe(_) => {
            let errors = crate::pipes::files_set_aside(planner, object)?;
            may_end_unnoticed = !errors.is_empty();
            let (count, shown) =
                (counted(errors.len() as u64, "file"), errors[..errors.len().min(MAX_SHOWN)].join("\n"));
            may_end_unnoticed.then(|| recorded(&format!("it has set aside {count}\n{shown}")))
        }
        _ => match object.derivation().map(|derivation| &derivation.refresh.outcome) {
            Some(Outcome::Failed { message, .. }) => Some(recorded(message)),
            _ => None,
        },
    };
    let subject = format!("{} {}", object.kind.noun(), catalog.path(object).join("."));
    Ok(Finding { subject, failure, scheduled_micros: None, may_end_unnoticed })
}

/// What `alert` finds now, unless it is suspended or its query is not due.
pub(crate) fn evaluate(session: &dyn Host, planner: &Planner, alert: &Object) -> Result<Option<Finding>> {
    let Some(definition) = alert.as_alert().filter(|definition| definition.settings.is_active()) else {
        return Ok(None);
    };
    let settings = &definition.settings;
    let owner = planner
        .with_catalog(planner.catalog.as_owner_of(alert)?)
        .for_stored(&settings.context, &settings.time_zone);
    let sql = match &definition.subject {
        AlertSubject::Object(reference) => return of_object(planner, &owner, reference).map(Some),
        AlertSubject::Query(sql) => sql,
    };
    let dealt_with = planner.catalog.job_states::<Tick>()?.0.get(&alert.id).map(|tick| tick.micros);
    let now_micros = planner.catalog.unguarded().lake().now_micros();
    let scheduled_micros =
        Calendar::of(settings)?.and_then(|calendar| calendar.latest_due(dealt_with, now_micros));
    if scheduled_micros.is_none() {
        return Ok(None);
    }
    let owner = Planner { scheduled_micros, ..owner };
    let rows = session.start_job_of(&planner.catalog, alert, "RUN").and_then(|job| match job {
        Some(job) => {
            let rows = first_rows(&within_job(&owner, &job), sql);
            end_stored_job(session, job, rows)
        }
        None => first_rows(&owner, sql),
    });
    let failure = match rows {
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        // An alert that cannot look must not pass for one that has found nothing.
        Err(error) => Some(format!("it does not run: {error}")),
        Ok(rows) => rows,
    };
    Ok(Some(Finding { subject: "its query".to_owned(), failure, scheduled_micros, may_end_unnoticed: false }))
}
