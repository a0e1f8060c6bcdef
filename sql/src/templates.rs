//! The plans of the queries that a session has run with parameters, by their texts.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakebed_catalog::Identity;
use lakebed_format::Cancellation;
use lakebed_plan::{Planner, Template};
use lakebed_syntax::Statement;
use lakebed_table::Version;
use lakebed_table::engine::{EngineSnapshot, EngineTable};
use lakebed_txlog::ObjectId;

use crate::settings::Settings;

const MAX_TEXTS: usize = 256;
/// Planning is a small part of the time of a longer statement, and its plan is large.
const MAX_TEXT_BYTES: usize = 4096;

/// What a plan depends on besides its text.
#[derive(PartialEq)]
pub(crate) struct Circumstances {
    version: Version,
    branch: Option<ObjectId>,
    identity: Identity,
    search_path: [String; 2],
    settings: Vec<(&'static str, String)>,
    /// How many parameters there are, and how many the text must use.
    parameters: [usize; 2],
}

impl Circumstances {
    /// None where no plan is kept.
    pub fn of(planner: &Planner, settings: &Settings, text: &str, required: usize) -> Option<Self> {
        let has_temporaries = planner.temporaries.other.is_some() || !planner.temporaries.frames.is_empty();
        (!has_temporaries && text.len() <= MAX_TEXT_BYTES).then(|| Self {
            version: planner.catalog.version(),
            branch: planner.catalog.branch_id(),
            identity: planner.catalog.identity().clone(),
            search_path: planner.catalog.search_path.clone(),
            settings: settings.all().into(),
            parameters: [planner.parameters.len(), required],
        })
    }
}

enum Entry {
    /// The query has run once. Most never run again, so they get no template.
    Seen,
    /// It can have none.
    Unfit,
    /// The tables in the plan would stop work if the statement that made it was cancelled.
    Kept(Arc<Kept>, Cancellation),
}

/// A template, and what binding its query has found out about access.
pub(crate) struct Kept {
    pub template: Template,
    pub reads_hidden_rows: bool,
}

/// All entries are of one version of the lake.
#[derive(Default)]
pub(crate) struct Templates(HashMap<String, (Circumstances, Entry)>);

impl Templates {
    pub fn knows(&self, text: &str) -> bool {
        self.0.contains_key(text)
    }

    pub fn get(&self, text: &str, circumstances: &Circumstances) -> Option<Arc<Kept>> {
        match self.0.get(text)? {
            (own, Entry::Kept(kept, cancellation))
                if own == circumstances && cancellation.check().is_ok() =>
            {
                Some(kept.clone())
            }
            _ => None,
        }
    }

    /// Notes that the query `text` runs without a template, and makes one if it ran before in the same circumstances.
    pub fn note(&mut self, text: &str, circumstances: Circumstances, planner: &Planner) {
        let entry = match self.0.remove(text).filter(|(own, _)| *own == circumstances) {
            None => Entry::Seen,
            Some((_, Entry::Seen)) => template(planner, text).map_or(Entry::Unfit, |template| {
                let reads_hidden_rows = planner.catalog.reads_hidden_rows().load(Ordering::Relaxed);
                Entry::Kept(
                    Arc::new(Kept { template, reads_hidden_rows }),
                    planner.context.resources.cancellation.clone(),
                )
            }),
            Some((_, Entry::Kept(_, cancellation))) if cancellation.check().is_err() => Entry::Seen,
            Some((_, other)) => other,
        };
        let is_outdated = self.0.values().next().is_some_and(|(own, _)| own.version != circumstances.version);
        if is_outdated || self.0.len() == MAX_TEXTS {
            self.0.clear();
        }
        self.0.insert(text.to_owned(), (circumstances, entry));
    }
}

fn template(planner: &Planner, text: &str) -> Option<Template> {
    let Ok(Statement::Query(query)) = lakebed_syntax::parse(text, 0) else { return None };
    let mut template = Template::of(planner, &query)?;
    let reads = &template.bound().reads;
    // Rows expire without a commit.
    let has_ttl = reads.tables.values().any(|table| table.settings().ttl.is_some());
    let reads_elsewhere = !(reads.earlier.is_empty() && reads.foreign.is_empty() && reads.streams.is_empty());
    if reads.unsteady.is_some() || has_ttl || reads_elsewhere || planner.catalog.has_consulted_account() {
        return None;
    }
    // A materialized view is matched with the query as it was written.
    let mut derivations =
        planner.catalog.unguarded().log().objects().filter_map(|object| object.derivation());
    if !derivations.any(|view| view.may_answer && view.offsets.keys().all(|id| reads.tables.contains_key(id)))
    {
        template.optimize(planner).ok()?;
    }
    Some(template)
}

#[cfg(test)]
mod tests {
    use lakebed_table::Lake;
    use lakebed_table::engine::EngineLake;

    use super::*;
    use crate::Session;
    use crate::host::Host;

    #[test]
    fn a_query_gets_a_template_when_it_runs_again_with_parameters_beside_columns() {
        let folder = tempfile::tempdir().unwrap();
        let mut session = Session::new(Lake::open(folder.path()).unwrap());
        session.execute("CREATE TABLE t AS SELECT * FROM range(9)").unwrap();
        let parameters = Arc::from([lakebed_table::Literal::from(3).into_array()]);
        let planner = Planner { parameters, ..session.planner(session.lake().snapshot().unwrap()).unwrap() };
        let settings = Settings::new(planner.context.resources.clone(), session.lake().outside());
        for (text, is_optimized) in [
            ("SELECT * FROM t WHERE id = $1", Some(true)),
            ("SELECT * FROM t JOIN t u USING (id) WHERE t.id < $1", Some(false)),
            ("SELECT id + $1 FROM t", None),
            ("SELECT now() FROM t WHERE id = $1", None),
        ] {
            let circumstances = || Circumstances::of(&planner, &settings, text, 1).unwrap();
            let mut templates = Templates::default();
            let mut run = || {
                templates.note(text, circumstances(), &planner);
                templates.get(text, &circumstances()).map(|kept| kept.template.is_optimized())
            };
            assert_eq!([run(), run()], [None, is_optimized], "{text}");
        }
    }
}
