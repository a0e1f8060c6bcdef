//! The change feed, streams, derived tables, and answers from views and from the cache.

mod answers;
mod feed;
mod races;
mod refresh;
mod schedule;

use crate::fixture::Fixture;

#[track_caller]
fn sorted(fixture: &mut Fixture, sql: &str) -> Vec<String> {
    let mut rows = fixture.sql(sql);
    rows.sort();
    rows
}

/// The mode of a table's last refresh, and its reason or its error.
#[track_caller]
fn last_refresh(fixture: &mut Fixture, table: &str) -> String {
    let history = fixture
        .session
        .execute(&format!("SHOW DYNAMIC TABLE REFRESH HISTORY WHERE name = '{table}' LIMIT 1"));
    let Ok(lakebed_sql::Output::Rows(mut batches)) = history else { panic!("{history:?}") };
    let row = crate::fixture::cells(&batches.next().unwrap().unwrap()).unwrap().remove(0);
    [&row[5], &row[6], &row[9]]
        .into_iter()
        .filter(|cell| *cell != "NULL")
        .cloned()
        .collect::<Vec<_>>()
        .join(": ")
}
