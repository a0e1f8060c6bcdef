//! The reference of functions: its examples give their results, and the manual's page is made from it.

use std::fmt::Write;

use lakebed_plan::reference::{EXAMPLE_ROWS, Entry, entries};
use lakebed_table::Result;

use crate::fixture::Fixture;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md");

/// The example's values as SQL casts them to text.
fn result_of(fixture: &mut Fixture, entry: &Entry) -> Result<String> {
    let query = format!("SELECT CAST(COLUMNS(*) AS STRING) FROM ({})", entry.example_query());
    Ok(fixture.try_sql(&query)?.join("; "))
}

#[test]
fn each_example_gives_its_result() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE orders (id INT); INSERT INTO orders VALUES (1)");
    fixture.sql("CREATE STREAM new_orders ON TABLE orders");
    fixture.script("CREATE VOLUME inbox; CREATE PIPE landing AS COPY INTO orders FROM VOLUME inbox");
    fixture.sql("CREATE BRANCH staging");
    let mut failures = Vec::new();
    // The functions that read what lies outside the lake are tested beside their files and servers.
    let reads_outside =
        |entry: &Entry| entry.example.contains("read_") || ["s3", "hdfs"].contains(&entry.name());
    for entry in entries().iter().filter(|entry| !reads_outside(entry)) {
        match (result_of(&mut fixture, entry), entry.result) {
            (Ok(found), Some(expected)) if found != expected => {
                failures.push(format!("{} gives {found}, not {expected}", entry.example));
            }
            (Err(error), _) => failures.push(format!("{} fails: {error}", entry.example)),
            _ => {}
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn page() -> String {
    let code = |text: &str| format!("`{}`", text.replace('|', "\\|"));
    let mut page = format!(
        "# Functions\n\n`SHOW FUNCTIONS` and the shell's `.help` give these entries too. A function gives NULL for a NULL \
         argument unless it says otherwise.\nThe examples of aggregates and window functions run over \
         `{EXAMPLE_ROWS}`.\n[dialects.md](dialects.md) says where other engines give another value.\n"
    );
    for family in entries().chunk_by(|left, right| left.family == right.family) {
        write!(page, "\n## {}\n\n| function | value | example |\n|---|---|---|\n", family[0].family).unwrap();
        for entry in family {
            let mut calls: Vec<_> = entry.signatures().iter().map(|signature| code(signature)).collect();
            calls.extend(entry.names[1..].iter().map(|name| code(name)));
            let result = entry.result.map(|result| format!(" → {}", code(result))).unwrap_or_default();
            let sentence = entry.sentence.replace('|', "\\|");
            writeln!(page, "| {} | {sentence} | {}{result} |", calls.join(", "), code(entry.example))
                .unwrap();
        }
    }
    page
}

#[test]
fn the_manual_has_each_entry() {
    if std::env::var_os("LAKEBED_WRITE_REFERENCE").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).is_ok_and(|written| written == page());
    assert!(is_current, "docs/functions.md is out of date; run this test with LAKEBED_WRITE_REFERENCE=1");
}
