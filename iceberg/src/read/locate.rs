//! Finds the current metadata file in a table's folder.

use lakebed_format::store::Outside;
use lakebed_format::{Error, Result};

use crate::metadata::Metadata;

/// The number in `v3.metadata.json`, or in `00003-<uuid>.metadata.json`.
fn number(name: &str) -> Option<u64> {
    let stem = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))?;
    stem.strip_prefix('v').unwrap_or_else(|| stem.split('-').next().unwrap_or(stem)).parse().ok()
}

fn newest(outside: &Outside, location: &str) -> Result<String> {
    let folder = format!("{location}/metadata");
    let names = outside.list(&folder)?;
    let hint = outside.read(&format!("{folder}/version-hint.text"))?.unwrap_or_default();
    let hint = String::from_utf8_lossy(&hint).trim().to_owned();
    // A numbered hint may be behind: it is the metadata file's name that commits.
    let hinted = names.iter().find(|name| {
        hint.parse::<u64>().is_err() && (**name == hint || **name == format!("{hint}.metadata.json"))
    });
    let greatest = names.iter().filter_map(|name| number(name)).max();
    match (
        hinted,
        &names.iter().filter(|name| greatest.is_some() && number(name) == greatest).collect::<Vec<_>>()[..],
    ) {
        (Some(name), _) | (None, &[name]) => Ok(format!("{folder}/{name}")),
        (None, []) => Err(Error::not_found(format!(
            "{location} is no Iceberg table: it has no metadata/*.metadata.json"
        ))),
        (None, [a, b, ..]) => Err(Error::invalid(format!(
            "{folder} has both {a} and {b}, and only its catalog knows which is current; name the file"
        ))),
    }
}

/// The URL and the contents of the metadata file that `location` is or has.
pub(super) fn metadata(outside: &Outside, location: &str) -> Result<(String, Metadata)> {
    let is_file = location.ends_with(".json") || location.ends_with(".json.gz");
    let url = if is_file { location.to_owned() } else { newest(outside, location.trim_end_matches('/'))? };
    Metadata::parse(&outside.require(&url)?)
        .map_err(|error| error.within(&url))
        .map(|metadata| (url, metadata))
}
