//! The SQL that defines PostgreSQL's views and functions.

use std::collections::HashMap;
use std::sync::LazyLock;

/// A function of `functions.sql`.
pub(super) struct Function {
    pub parameters: Vec<&'static str>,
    pub body: &'static str,
}

/// The lines of `text` that are no comments.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with("--"))
}

/// The query of a view with no rows, whose columns are as `empty.txt` lists them.
fn empty_view(columns: &str) -> String {
    let column = |written: &str| {
        let (name, data_type) = written.split_once(':').unwrap_or((written, "STRING"));
        format!("CAST(NULL AS {}) AS \"{name}\"", data_type.replace('#', "BIGINT").replace('?', "BOOLEAN"))
    };
    format!("SELECT {} WHERE false", Vec::from_iter(columns.split_whitespace().map(column)).join(", "))
}

static VIEWS: LazyLock<HashMap<&str, String>> = LazyLock::new(|| {
    let defined =
        include_str!("views.sql").split("CREATE VIEW ").skip(1).filter_map(|text| text.split_once(" AS\n"));
    let empty = lines(include_str!("empty.txt")).filter_map(|line| line.split_once(' '));
    let defined = defined.map(|(name, query)| (name, query.to_owned()));
    defined.chain(empty.map(|(name, columns)| (name, empty_view(columns)))).collect()
});

static FUNCTIONS: LazyLock<HashMap<&str, Vec<Function>>> = LazyLock::new(|| {
    let mut functions = HashMap::<_, Vec<_>>::new();
    for (head, body) in lines(include_str!("functions.sql")).filter_map(|line| line.split_once(") AS ")) {
        let Some((name, parameters)) = head.trim_start_matches("CREATE FUNCTION ").split_once('(') else {
            continue;
        };
        let parameters = parameters.split(", ").filter(|name| !name.is_empty()).collect();
        functions.entry(name).or_default().push(Function { parameters, body });
    }
    functions
});

/// The query of the view `name` of `pg_catalog` or `information_schema`.
pub(super) fn view(schema: &str, name: &str) -> Option<&'static str> {
    VIEWS.get(format!("{schema}.{name}").as_str()).map(String::as_str)
}

/// The function `name` that takes so many arguments.
pub(super) fn function(name: &str, arguments: usize) -> Option<&'static Function> {
    FUNCTIONS.get(name)?.iter().find(|function| function.parameters.len() == arguments)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lakebed_catalog::Catalog;
    use lakebed_query::Context;
    use lakebed_table::Lake;
    use lakebed_table::engine::EngineLake;

    use super::*;
    use crate::{Planner, PostgresConnection};

    #[test]
    fn every_view_runs_and_every_function_parses() {
        let folder = tempfile::tempdir().unwrap();
        let lake = Lake::open(folder.path()).unwrap();
        let catalog = Catalog::of_administrator(lake.snapshot().unwrap(), None);
        let postgres = Some(Arc::new(PostgresConnection::default()));
        let planner = Planner { postgres, ..Planner::new(catalog, Context::new(lake.resources().clone())) };
        let run = || {
            for name in VIEWS.keys() {
                let query = planner
                    .query(&lakebed_syntax::parse_query(&format!("FROM {name}")).unwrap())
                    .expect(name);
                query.execute(&planner.context).expect(name).for_each(|batch| drop(batch.expect(name)));
            }
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, run).unwrap().join().unwrap()
        });
        for function in FUNCTIONS.values().flatten() {
            lakebed_syntax::parse_expression(function.body).expect(function.body);
        }
        assert_eq!(FUNCTIONS.values().flatten().count(), lines(include_str!("functions.sql")).count());
    }
}
