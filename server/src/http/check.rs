//! Tells an editor what the statements of a text are, and what is wrong with them, without running them.

use axum::body::Body;
use lakebed_format::Result;
use lakebed_sql::internal::{Effect, with_warnings_of_files};
use lakebed_sql::{Script, Session};
use serde_json::{Value, json};

use super::body;
use super::failure::{Answer, error_json, json_response};
use super::parameters::SqlRequest;
use super::request::Caller;
use crate::json_rows;

const MAX_REQUEST_BYTES: u64 = 4 << 20;

/// Adds what is known of `statement` to `facts`. `may_bind` turns false at a statement that could change what the
/// names of the later ones mean.
fn examine(session: &Session, statement: &str, may_bind: &mut bool, facts: &mut Value) -> Result<()> {
    let summary = Session::checked_summary(statement).inspect_err(|_| *may_bind = false)?;
    facts["verb"] = json!(summary.verb);
    facts["only_reads"] = json!(summary.effect == Effect::Nothing);
    *may_bind &= summary.effect == Effect::Nothing;
    if *may_bind {
        let (description, warnings) = with_warnings_of_files(|| session.describe(statement, &[]));
        facts["warnings"] = json!(warnings);
        facts["columns"] = json!(description?.columns.map(|schema| json_rows::columns(&schema)));
    }
    Ok(())
}

pub(super) async fn answer(mut caller: Caller, body: Body) -> Answer {
    let (mut may_bind, session) = (caller.take_switch("bind")?, caller.session().await?);
    caller.check_options_are_taken()?;
    let bytes = body::in_memory(body, MAX_REQUEST_BYTES, &caller.api.state.limits).await?;
    let statements = session.run(move |session| {
        let examined = Script::split(&SqlRequest::of_text(&bytes)?.sql).into_iter().map(|statement| {
            let mut facts = json!({"text": statement});
            if let Err(error) = examine(session, &statement, &mut may_bind, &mut facts) {
                facts["error"] = error_json(&error);
            }
            facts
        });
        Ok(Value::from_iter(examined))
    });
    Ok(json_response(&json!({"statements": statements.await?})))
}
