//! The SQL of each kind of quality rule. A user's condition or query may end in a comment, so a new line follows it.

use lakebed_format::quote_name;
use lakebed_syntax::compose::{quoted, string};
use lakebed_syntax::duration_text;
use lakebed_table::Version;
use lakebed_txlog::{RuleDefinition, RuleTest};

/// What the queries call the table that a rule's rows refer to.
const PARENT: &str = "`the other table`";

fn name(column: &String) -> String {
    quoted(std::slice::from_ref(column))
}

fn joined(columns: &[String], separator: &str, each: impl Fn(String) -> String) -> String {
    Vec::from_iter(columns.iter().map(name).map(each)).join(separator)
}

/// What a rule's condition calls its table: the name that the table had when the rule was made.
pub(super) fn alias(rule: &RuleDefinition) -> String {
    rule.table.path.last().map(name).unwrap_or_default()
}

/// The condition of the rows that `test` counts, if one look at each row decides that. For FRESHNESS, those are the
/// fresh rows.
pub(super) fn row_condition(test: &RuleTest) -> Option<String> {
    match test {
        RuleTest::NotNull(columns) => Some(joined(columns, " OR ", |column| format!("{column} IS NULL"))),
        RuleTest::Check(condition) => Some(format!("NOT ({condition}\n)")),
        RuleTest::Freshness { column, age_micros } => {
            // A clock may be a little ahead, but one row of the year 2999 must not keep a table fresh.
            let age = format!("INTERVAL '{} seconds'", age_micros / 1_000_000);
            Some(format!("{} BETWEEN now() - {age} AND now() + {age}", name(column)))
        }
        RuleTest::RowCount(_) => Some("false".to_owned()),
        RuleTest::Unique(_) | RuleTest::References { .. } | RuleTest::Query(_) => None,
    }
}

/// The query whose one row has the number of rows in `source`, and then the count of each of `rules`, which all have a
/// [`row_condition`] and the same [`alias`].
pub(super) fn one_scan(rules: &[&RuleDefinition], source: &str) -> String {
    let conditions = rules.iter().filter_map(|rule| row_condition(&rule.test));
    let counts =
        String::from_iter(conditions.map(|condition| format!(", count(*) FILTER (WHERE {condition})")));
    format!(
        "SELECT count(*){counts} FROM {source} AS {}",
        rules.first().map_or("t".to_owned(), |rule| alias(rule))
    )
}

/// The query that gives the rows which fail `rule`, unless it is about the table as a whole.
pub(super) fn failed_rows(rule: &RuleDefinition, path: &[String]) -> Option<String> {
    let (own, all) = (alias(rule), format!("SELECT * FROM {} AS {}", quoted(path), alias(rule)));
    let has_values = |columns: &[String]| joined(columns, " AND ", |column| format!("{column} IS NOT NULL"));
    match &rule.test {
        RuleTest::Freshness { .. } | RuleTest::RowCount(_) => None,
        RuleTest::NotNull(_) | RuleTest::Check(_) => {
            Some(format!("{all} WHERE {}", row_condition(&rule.test)?))
        }
        RuleTest::Unique(columns) => Some(format!(
            "{all} WHERE {} QUALIFY count(*) OVER (PARTITION BY {}) > 1",
            has_values(columns),
            joined(columns, ", ", |column| column)
        )),
        RuleTest::References { columns, table, keys } => {
            let pairs = columns
                .iter()
                .zip(keys)
                .map(|(column, key)| format!("{PARENT}.{} = {own}.{}", name(key), name(column)));
            Some(format!(
                "{all} WHERE {} AND NOT EXISTS (SELECT 1 FROM {} AS {PARENT} WHERE {})",
                has_values(columns),
                quoted(table),
                Vec::from_iter(pairs).join(" AND ")
            ))
        }
        RuleTest::Query(query) => Some(query.clone()),
    }
}

/// The query whose one row has the number of rows at `path`, and the count of `rule`.
pub(crate) fn count_alone(rule: &RuleDefinition, path: &[String]) -> String {
    let table = quoted(path);
    let found = match &rule.test {
        test if row_condition(test).is_some() => return one_scan(&[rule], &table),
        RuleTest::Unique(columns) => format!(
            "SELECT coalesce(sum(copies), 0) FROM (SELECT count(*) FROM {table} WHERE {} GROUP BY {} HAVING count(*) > 1) AS g (copies)",
            joined(columns, " AND ", |column| format!("{column} IS NOT NULL")),
            joined(columns, ", ", |column| column)
        ),
        _ => format!("SELECT count(*) FROM ({}\n)", failed_rows(rule, path).unwrap_or_default()),
    };
    format!("SELECT (SELECT count(*) FROM {table}), ({found})")
}

/// The rows of the kinds `change_types` among the changes of the table at `path` between two versions.
pub(super) fn changed_rows(path: &[String], [from, to]: [Version; 2], change_types: &str) -> String {
    format!(
        "(SELECT * EXCLUDE (__change_type, __commit_version, __commit_timestamp) FROM table_changes({}, {from}, {to}) \
         WHERE __change_type IN ({change_types}))",
        string(&quoted(path))
    )
}

/// `test` as CREATE QUALITY RULE states it.
pub(crate) fn test_text(test: &RuleTest) -> String {
    let list = |names: &[String], separator| {
        Vec::from_iter(names.iter().map(|name| quote_name(name))).join(separator)
    };
    let ended = |text: &str| if text.contains("--") { format!("{text}\n") } else { text.to_owned() };
    match test {
        RuleTest::NotNull(columns) => format!("NOT NULL ({})", list(columns, ", ")),
        RuleTest::Unique(columns) => format!("UNIQUE ({})", list(columns, ", ")),
        RuleTest::Check(condition) => format!("CHECK ({})", ended(condition)),
        RuleTest::References { columns, table, keys } => {
            format!("REFERENCES ({}) {} ({})", list(columns, ", "), list(table, "."), list(keys, ", "))
        }
        RuleTest::Freshness { column, age_micros } => {
            format!("FRESHNESS ({}, '{}')", quote_name(column), duration_text(*age_micros))
        }
        RuleTest::RowCount([least, most]) => format!("ROW COUNT BETWEEN {least} AND {most}"),
        RuleTest::Query(query) => format!("AS {query}"),
    }
}
