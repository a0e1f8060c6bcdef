//! Speaks the protocol of `conformance/README.md` for the Lakebed crates.

mod read;
mod value;
mod write;

use std::io::BufRead;

use lakebed_table::{Error, ErrorKind, Lake, Result, Version};
use serde_json::{Value, json};

fn failure(error: Error) -> Value {
    let kind = match error.kind() {
        ErrorKind::Corrupt => "damaged",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::Expired => "expired",
        ErrorKind::NotFound => "not_found",
        ErrorKind::Conflict | ErrorKind::AlreadyExists => "conflict",
        ErrorKind::DuplicateKey => "duplicate_key",
        _ => "invalid",
    };
    json!({"error": kind, "message": error.to_string()})
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::invalid(format!("{json}: {cause}")))
}

fn answer(arguments: &[&str]) -> Result<Value> {
    let (open, version) = (|path| Lake::options().create(false).open(path), |text| parse(text).map(Version));
    match *arguments {
        ["read", lake] => read::tables(&open(lake)?.snapshot()?),
        ["read", lake, at] => read::tables(&open(lake)?.snapshot()?.at_version(version(at)?)?),
        ["changes", lake, name, from, to] => {
            read::changes(&open(lake)?.snapshot()?.at_version(version(to)?)?.table(name)?, version(from)?)
        }
        ["lookup", lake, name, key] => read::lookup(&open(lake)?.table(name)?, parse(key)?),
        ["branches", lake] => read::branches(&open(lake)?.snapshot()?),
        ["verify", lake] => {
            lakebed_compaction::check(&open(lake)?)?.into_iter().next().map_or(Ok(json!({})), Err)
        }
        _ => Err(Error::invalid("the commands are read, changes, lookup, branches, verify and write")),
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["write", lake] => {
            let mut writer = Lake::open(lake).map(write::Writer::new);
            for line in std::io::stdin().lock().lines().map_while(Result::ok) {
                let outcome = writer
                    .as_mut()
                    .map_err(|error| error.clone())
                    .and_then(|writer| writer.take(parse(&line)?));
                println!("{}", outcome.unwrap_or_else(failure));
            }
        }
        ref arguments => println!("{}", answer(arguments).unwrap_or_else(failure)),
    }
}
