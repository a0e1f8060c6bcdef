//! The input is a script. It is divided into statements, whole and line by line, and these are parsed.

use std::path::Path;
use std::sync::LazyLock;

use lakebed_sql::{Script, fuzzing};

/// The statements of the end-to-end tests.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let files =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/sql")).expect("tests/sql");
    let mut seeds = Vec::new();
    for text in files.filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok()) {
        let records = text.split("\n\n").filter_map(|record| record.split("\n----").next()?.split_once('\n'));
        seeds.extend(records.map(|(_, sql)| sql.as_bytes().to_vec()));
    }
    seeds
});

fn statements(pieces: &[&str]) -> Vec<String> {
    let (mut script, mut statements) = (Script::default(), Vec::new());
    for piece in pieces {
        script.push(piece);
        statements.extend(std::iter::from_fn(|| script.next_statement()));
    }
    statements.into_iter().chain(script.finish()).collect()
}

/// The target.
pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let whole = statements(&[&text]);
    assert_eq!(statements(&text.split_inclusive('\n').collect::<Vec<_>>()), whole);
    whole.iter().for_each(|statement| drop(fuzzing::parse(statement)));
}
