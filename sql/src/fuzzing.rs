//! Doors to the parsers for the fuzz targets. Nothing behind them reaches a file or a host.

use std::sync::Arc;

use lakebed_files::{File, Format, Options, Place, TextFiles};
use lakebed_format::store::{MemoryStore, Outside};
use lakebed_format::{Resources, Result, Schema};
use lakebed_query::Context;
use lakebed_syntax as syntax;

use crate::session::with_stack;

/// Parses a statement, and runs nothing.
pub fn parse(sql: &str) -> Result<()> {
    with_stack(sql.len(), || syntax::parse(sql, 0).map(drop))
}

/// Reads a CSV or JSON file with everything detected, and returns the number of its rows.
pub fn read_text(resources: &Resources, name: &str, contents: &[u8]) -> Result<usize> {
    let store = MemoryStore::new(0);
    store.overwrite(name, contents.to_vec());
    let place = Place::Outside(Arc::new(Outside::confined(Arc::new(store))), format!("memory/{name}"));
    let file = File { name: name.to_owned(), size_bytes: contents.len() as u64, modified_micros: 0, place };
    let format = file.format(None).unwrap_or(Format::Csv);
    let files = TextFiles::open(resources, &[file], format, Options::default())?;
    let (schema, outputs) =
        (Schema::of(files.fields.clone()).to_arrow(), Vec::from_iter(0..files.fields.len()));
    let batches = files
        .plan(resources, schema, &outputs, &lakebed_format::Predicate::TRUE)
        .execute(&Context::new(resources.clone()))?;
    batches.map(|batch| Ok(batch?.num_rows())).sum()
}
