//! The files that a path, a folder or a pattern names, locally or in a bucket.

use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use lakebed_format::store::{Listed, Outside, local_path, real_path};
use lakebed_format::{Error, Result};

use crate::File;
use crate::table_folders::{refuse_iceberg_data, refuse_listed_tables, refuse_unlisted_tables};

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Whether a path within a folder is one of those that programs leave beside their data: `_SUCCESS`, `.crc`.
pub fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| {
        part.starts_with('.') || part.starts_with("~$") || (part.starts_with('_') && !part.contains('='))
    })
}

/// Each pattern must match some.
pub fn find_all(outside: &Arc<Outside>, patterns: &[String]) -> Result<Vec<File>> {
    let some = |pattern: &String| {
        Some(find(outside, pattern)?)
            .filter(|files| !files.is_empty())
            .ok_or_else(|| Error::not_found(format!("no file matches '{pattern}'")))
    };
    Ok(patterns.iter().map(some).collect::<Result<Vec<_>>>()?.concat())
}

/// In order.
pub fn find(outside: &Arc<Outside>, pattern: &str) -> Result<Vec<File>> {
    let pattern = local_path(pattern).unwrap_or(pattern);
    let is_local = local_path(pattern).is_some();
    let wildcard =
        pattern.find(['*', '?', '[']).filter(|_| !(is_local && std::path::Path::new(pattern).exists()));
    let malformed =
        |cause: glob::PatternError| Error::invalid(format!("'{pattern}' is no pattern: {}", cause.msg));
    let folder = &pattern
        [..wildcard.map_or(pattern.len(), |place| pattern[..place].rfind('/').map_or(0, |slash| slash + 1))];
    let mut unmatched = Vec::new();
    let mut found: Vec<Listed> = match wildcard {
        None if let Some(file) = outside.describe(pattern)? => {
            return Ok(vec![File::outside(outside, file.path.clone(), file)]);
        }
        None => outside.walk(folder)?,
        Some(_) if is_local => {
            let mut found = Vec::new();
            for path in glob::glob_with(pattern, MATCHING).map_err(malformed)? {
                let path = path.map_err(|cause| Error::io("list", cause.path().display(), cause.error()))?;
                let path = path
                    .to_str()
                    .ok_or_else(|| Error::invalid(format!("the name of {} is not UTF-8", path.display())))?;
                // A pattern that ends at folders such as `day=*` takes what they hold.
                let is_partition = path.rsplit('/').next().is_some_and(|name| name.contains('='));
                found.extend(outside.describe(path)?);
                found.extend(if is_partition { outside.walk(path)? } else { Vec::new() });
            }
            // A link may lead back to a folder that was seen.
            let mut seen = std::collections::HashSet::new();
            found.retain(|file| !pattern.contains("**") || seen.insert(real_path(&file.path)));
            found
        }
        Some(_) => {
            let wanted = Pattern::new(pattern).map_err(malformed)?;
            let matched;
            (matched, unmatched) =
                outside.walk(folder)?.into_iter().partition(|file| wanted.matches_with(&file.path, MATCHING));
            matched
        }
    };
    let names_hidden = is_hidden(&pattern[folder.len()..]);
    let below = |file: &Listed| {
        file.path
            .strip_prefix(folder.trim_start_matches("./"))
            .or(file.path.strip_prefix(folder))
            .map(str::to_owned)
    };
    unmatched.extend(
        found.extract_if(.., |file| !names_hidden && below(file).is_some_and(|path| is_hidden(&path))),
    );
    let chosen: Vec<&str> = found.iter().map(|file| file.path.as_str()).collect();
    refuse_listed_tables(found.iter().chain(&unmatched).map(|file| file.path.as_str()), &chosen)?;
    refuse_unlisted_tables(outside, folder, &chosen)?;
    refuse_iceberg_data(outside, folder, &chosen)?;
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found.dedup_by(|a, b| a.path == b.path);
    Ok(found.into_iter().map(|file| File::outside(outside, file.path.clone(), file)).collect())
}
