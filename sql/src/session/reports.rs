//! SHOW, DESCRIBE and SUMMARIZE, as statements and in the place of a subquery.

use arrow::array::{ArrayRef, RecordBatch};
use lakebed_catalog::Report;
use lakebed_format::{Error, Result};
use lakebed_plan::logical::Relation;
use lakebed_plan::sources::texts;
use lakebed_plan::{Planner, TableFunctions};
use lakebed_syntax::{STATEMENT_FUNCTION, Show, Statement, compose};

use super::temporary::is_about_temporaries;
use crate::pipes::PipeFunctions;
use crate::settings::Settings;
use crate::statements::{show, summarize};
use crate::tasks::calendar::coming_times;

pub(super) fn report(planner: &Planner, settings: &Settings, statement: &Statement) -> Result<RecordBatch> {
    let exchanged = (is_about_temporaries(planner, statement)? != planner.temporaries.is_current)
        .then(|| planner.exchanged())
        .flatten();
    // To describe a query is not to read it, so no stream is consumed.
    let planner =
        &Planner { streams_read: Default::default(), ..exchanged.unwrap_or_else(|| planner.clone()) };
    match statement {
        Statement::Show(Show::Refreshes { .. }) => Err(Error::unsupported("REFRESH HISTORY as a subquery")),
        Statement::Query(_) => {
            Err(Error::unsupported("SHOW TASK HISTORY as a subquery (system.tasks.runs has its rows)"))
        }
        Statement::Show(Show::Columns { name, .. }) if planner.temporaries.frame(name).is_some() => {
            show::show(planner, settings, &Show::Query(compose::all_of(name)?))
        }
        Statement::Show(show) => show::show(planner, settings, show),
        Statement::Summarize(query) => summarize::summarize(planner, query),
        _ => Err(Error::invalid("only SHOW, DESCRIBE and SUMMARIZE can stand in the place of a subquery")),
    }
}

fn schedule_times(
    planner: &Planner,
    positional: &[ArrayRef],
    named: &[(String, String)],
) -> Result<RecordBatch> {
    let ([schedule], []) = (positional, named) else {
        return Err(Error::invalid(
            "schedule_times takes one text, such as '5 minutes' or 'USING CRON 0 6 * * *'",
        ));
    };
    let times = coming_times(&texts(schedule)?.concat(), &planner.time_zone, planner.catalog.now_micros)?;
    Report::of(times.take(10)).instant("time", &planner.time_zone, |micros| *micros).finish()
}

/// The table functions of a session.
pub(super) struct SessionFunctions(pub Settings);

impl TableFunctions for SessionFunctions {
    fn call(
        &self,
        planner: &Planner,
        name: &str,
        positional: &[ArrayRef],
        named: &[(String, String)],
    ) -> Result<Option<Relation>> {
        if name == "schedule_times" {
            return schedule_times(planner, positional, named).map(Relation::Rows).map(Some);
        }
        let (STATEMENT_FUNCTION, [text]) = (name, positional) else {
            return PipeFunctions::default().call(planner, name, positional, named);
        };
        // A view could describe itself without end.
        if planner.catalog.origin.is_stored || !planner.catalog.origin.is_authored {
            return Err(Error::unsupported("SHOW, DESCRIBE or SUMMARIZE in a stored query"));
        }
        report(planner, &self.0, &lakebed_syntax::parse(&texts(text)?.concat(), 0)?)
            .map(Relation::Rows)
            .map(Some)
    }
}
