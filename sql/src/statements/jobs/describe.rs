//! What SHOW, DESC and SHOW CREATE say of tasks, quality rules and alerts.

use lakebed_catalog::jobs::{self, AlertState, Step, Tick, Verdict};
use lakebed_catalog::{Catalog, Need};
use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Result, quote_name};
use lakebed_syntax::compose::string;
use lakebed_syntax::duration_text;
use lakebed_table::engine::EngineSnapshot;
use lakebed_txlog::{
    AlertSubject, JobSettings, Kind, Language, Object, RuleDefinition, Severity, TaskDefinition, Threshold,
};

use super::definitions::DEFAULT_TIMEOUT_MICROS;
use crate::quality::queries::test_text;
use crate::tasks::calendar::{Calendar, schedule_text};

pub(crate) const TASK_FACTS: [&str; 10] = [
    "state",
    "schedule",
    "next_time",
    "after",
    "condition",
    "language",
    "last_state",
    "last_time",
    "error_message",
    "definition",
];
pub(crate) const RULE_FACTS: [&str; 10] = [
    "state",
    "schedule",
    "next_time",
    "table_name",
    "rule",
    "threshold",
    "severity",
    "last_state",
    "last_time",
    "error_message",
];
pub(crate) const ALERT_FACTS: [&str; 7] =
    ["state", "schedule", "next_time", "watches", "is_firing", "undelivered", "error_message"];

fn time_text(micros: i64) -> String {
    timestamp_text(micros, 1_000_000) + " UTC"
}

fn path_text(path: &[String]) -> String {
    Vec::from_iter(path.iter().map(|part| quote_name(part))).join(".")
}

/// The full name of `object`, unless the principal may not see it.
fn seen_name(catalog: &Catalog, object: Option<&std::sync::Arc<Object>>) -> Option<String> {
    object.filter(|object| catalog.allows(object, Need::Sight)).map(|object| path_text(&catalog.path(object)))
}

fn predecessors(catalog: &Catalog, task: &TaskDefinition) -> Option<String> {
    let name = |id| {
        seen_name(catalog, catalog.unguarded().log().object(id)).unwrap_or_else(|| "(hidden)".to_owned())
    };
    (!task.after.is_empty()).then(|| Vec::from_iter(task.after.iter().copied().map(name)).join(", "))
}

fn language_word(language: Language) -> &'static str {
    match language {
        Language::Sql => "SQL",
        Language::Python => "PYTHON",
        Language::Shell => "SHELL",
    }
}

fn table_name(catalog: &Catalog, object: &Object, rule: &RuleDefinition) -> String {
    seen_name(catalog, jobs::checked_table(catalog.unguarded(), object))
        .unwrap_or_else(|| path_text(&rule.table.path))
}

fn threshold_text(threshold: Threshold) -> String {
    match threshold {
        Threshold::Rows(rows) => rows.to_string(),
        Threshold::PerMillion(share) => format!("{} PERCENT", f64::from(share) / 1e4),
    }
}

fn severity_word(severity: Severity) -> &'static str {
    if severity == Severity::Warn { "WARN" } else { "ERROR" }
}

/// A text that more clauses follow. It may end in a comment.
fn closed(text: &str) -> String {
    if text.contains("--") { format!("{text}\n") } else { text.to_owned() }
}

fn subject_text(catalog: &Catalog, subject: &AlertSubject) -> String {
    match subject {
        AlertSubject::Query(sql) => format!("WHEN ({})", closed(sql)),
        AlertSubject::Object(reference) => {
            let watched = jobs::watched(catalog.unguarded(), reference);
            match watched.zip(seen_name(catalog, watched)) {
                Some((object, name)) => format!("ON {} {name}", object.kind.noun().to_uppercase()),
                None => format!("ON (dropped) {}", path_text(&reference.path)),
            }
        }
    }
}

/// The values of the facts of `object`, whose definition the principal may see.
pub(crate) fn facts(
    catalog: &Catalog,
    object: &Object,
    settings: &JobSettings,
) -> Result<Vec<Option<String>>> {
    let dealt_with = catalog.job_states::<Tick>()?.0.get(&object.id).map(|tick| tick.micros);
    let next = Calendar::of(settings)?
        .and_then(|own| own.next_after(catalog.now_micros.max(dealt_with.unwrap_or(i64::MIN))));
    let mut facts = vec![
        Some(if settings.is_active() { "ACTIVE" } else { "SUSPENDED" }.to_owned()),
        settings.schedule.as_ref().map(schedule_text),
        next.map(time_text),
    ];
    match &object.kind {
        Kind::Task(task) => {
            let steps = catalog.job_states::<Step>()?;
            let last = steps.0.get(&object.id);
            facts.extend([
                predecessors(catalog, task),
                task.condition.clone(),
                Some(language_word(task.language).to_owned()),
                last.map(|last| last.status.word().to_owned()),
                last.map(|last| time_text(last.since_micros)),
                last.and_then(|last| Some(catalog.failure_text(last.failure.as_ref()?))),
                Some(task.body.clone()),
            ]);
        }
        Kind::QualityRule(rule) => {
            let verdicts = catalog.job_states::<Verdict>()?;
            let last = verdicts.0.get(&object.id);
            facts.extend([
                Some(table_name(catalog, object, rule)),
                Some(test_text(&rule.test)),
                Some(threshold_text(rule.threshold)),
                Some(severity_word(rule.severity).to_owned()),
                last.map(|last| last.status.word().to_owned()),
                last.map(|last| time_text(last.time_micros)),
                last.and_then(|last| Some(catalog.failure_text(last.failure.as_ref()?))),
            ]);
        }
        _ => {
            let states = catalog.job_states::<AlertState>()?;
            let state = states.0.get(&object.id);
            facts.extend([
                object.as_alert().map(|alert| subject_text(catalog, &alert.subject)),
                Some(state.is_some_and(|state| state.is_firing).to_string()),
                Some(state.map_or(0, |state| state.outbox.len()).to_string()),
                state.and_then(|state| Some(catalog.recorded_error(object, state.error.as_ref()?))),
            ]);
        }
    }
    Ok(facts)
}

/// The clauses of the statement that creates `object` again: those before its comment, and those after it.
pub(crate) fn clauses(catalog: &Catalog, object: &Object) -> Result<[Vec<String>; 2]> {
    let schedule = object.job_settings().and_then(|settings| settings.schedule.as_ref());
    let schedule = schedule.map(|schedule| format!("SCHEDULE = {}", string(&schedule_text(schedule))));
    let [first, last] = match &object.kind {
        Kind::Task(task) => {
            let needs_quotes = task.body.contains("$$") || task.body.ends_with('$');
            let options = vec![
                schedule,
                predecessors(catalog, task).map(|names| format!("AFTER {names}")),
                task.condition.as_ref().map(|condition| format!("WHEN {condition}")),
                (task.retries > 0).then(|| format!("RETRIES = {}", task.retries)),
                (task.timeout_micros != DEFAULT_TIMEOUT_MICROS)
                    .then(|| format!("TIMEOUT = '{}'", duration_text(task.timeout_micros))),
                (task.language != Language::Sql)
                    .then(|| format!("LANGUAGE {}", language_word(task.language))),
            ];
            [
                options,
                vec![Some(if needs_quotes {
                    format!("AS {}", string(&task.body))
                } else {
                    format!("AS $${}$$", task.body)
                })],
            ]
        }
        Kind::QualityRule(rule) => {
            let options = vec![
                Some(format!("ON TABLE {}", table_name(catalog, object, rule))),
                (rule.threshold != Threshold::Rows(0))
                    .then(|| format!("THRESHOLD {}", threshold_text(rule.threshold))),
                Some(format!("SEVERITY {}", severity_word(rule.severity))),
                schedule,
            ];
            [options, vec![Some(test_text(&rule.test))]]
        }
        _ => [
            vec![object.as_alert().map(|alert| subject_text(catalog, &alert.subject)), schedule],
            vec![
                catalog.connection_of(object)?.map(|name| format!("NOTIFY CONNECTION {}", quote_name(&name))),
            ],
        ],
    };
    Ok([first, last].map(|clauses| clauses.into_iter().flatten().collect()))
}
