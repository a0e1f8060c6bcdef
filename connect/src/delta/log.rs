//! Finds the files of a Delta log that make up one version, and replays them.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::store::{Outside, is_remote_url, map_on_threads};
use lakebed_format::{Cancellation, Error, Result};
use percent_encoding::percent_decode_str;

use super::actions::{self, Action, File, Metadata, Protocol};

/// So many files of a log in a bucket are fetched at once.
const FETCHED_TOGETHER: usize = 16;

/// One listing of a table's log.
pub(super) struct Log {
    pub outside: Arc<Outside>,
    pub root: String,
    /// When the file of each commit was written.
    commits: BTreeMap<u64, i64>,
    /// The names of the files of each checkpoint that has all of them.
    checkpoints: BTreeMap<u64, Vec<String>>,
}

/// A table at one version.
pub(super) struct State {
    pub metadata: Metadata,
    pub protocol: Protocol,
    /// Their paths are whole URLs.
    pub files: Vec<File>,
}

/// The URL of a file that the log names by a URI, which may be relative to `folder`.
pub(super) fn resolved(folder: &str, uri: &str) -> String {
    let path = percent_decode_str(uri).decode_utf8_lossy();
    if uri.contains(":/") || uri.starts_with('/') { path.into_owned() } else { format!("{folder}/{path}") }
}

impl Log {
    pub fn list(outside: &Arc<Outside>, location: &str) -> Result<Self> {
        let root = location.trim_end_matches('/').trim_end_matches("/_delta_log").to_owned();
        let folder = format!("{root}/_delta_log");
        let missing =
            || Error::not_found(format!("there is no Delta table at {root}: it has no commit in _delta_log"));
        let listed = match outside.walk(&folder) {
            Err(error) if error.kind() == lakebed_format::ErrorKind::NotFound => return Err(missing()),
            listed => listed?,
        };
        let (mut commits, mut checkpoints) = (BTreeMap::new(), BTreeMap::new());
        let mut in_parts = BTreeMap::<(u64, usize), Vec<String>>::new();
        for file in listed {
            let name = file.path[folder.len()..].trim_start_matches('/');
            let parts = Vec::from_iter(name.split('.'));
            let Some(version) = parts[0].parse::<u64>().ok().filter(|_| parts[0].len() == 20) else {
                continue;
            };
            match parts[1..] {
                ["json"] => _ = commits.insert(version, file.modified_micros),
                _ if file.size_bytes == 0 => {}
                ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                    checkpoints.insert(version, vec![name.to_owned()]);
                }
                ["checkpoint", _, count, "parquet"] if let Ok(count) = count.parse() => {
                    in_parts.entry((version, count)).or_default().push(name.to_owned());
                }
                _ => {}
            }
        }
        let whole = in_parts.into_iter().filter(|((_, count), names)| names.len() == *count);
        checkpoints.extend(whole.map(|((version, _), names)| (version, names)));
        if commits.is_empty() && checkpoints.is_empty() {
            return Err(missing());
        }
        Ok(Self { outside: outside.clone(), root, commits, checkpoints })
    }

    pub fn newest(&self) -> u64 {
        self.commits.keys().chain(self.checkpoints.keys()).copied().max().unwrap_or_default()
    }

    fn url(&self, name: &str) -> String {
        format!("{}/_delta_log/{name}", self.root)
    }

    fn commit_url(&self, version: u64) -> String {
        self.url(&format!("{version:020}.json"))
    }

    /// Hands the actions of each file to `apply`, in order.
    fn read_each(&self, urls: &[String], mut apply: impl FnMut(Vec<Action>)) -> Result<()> {
        let threads = if is_remote_url(&self.root) { FETCHED_TOGETHER } else { 1 };
        for urls in urls.chunks(threads) {
            Cancellation::of_thread().check()?;
            for actions in map_on_threads(threads, urls, |url| actions::read(&self.outside, url)) {
                apply(actions?);
            }
        }
        Ok(())
    }

    pub fn state(&self, version: u64) -> Result<State> {
        if version > self.newest() {
            return Err(Error::not_found(format!(
                "{} has no version {version}; its newest is {}",
                self.root,
                self.newest()
            )));
        }
        let checkpoint = self.checkpoints.range(..=version).next_back();
        let commits = checkpoint.map_or(0, |(own, _)| own + 1)..=version;
        if let Some(missing) = commits.clone().find(|own| !self.commits.contains_key(own)) {
            return Err(Error::not_found(format!(
                "version {version} of {} cannot be read, as its log no longer has the commit {missing}",
                self.root
            )));
        }
        let (mut metadata, mut protocol, mut files) = (None, None, BTreeMap::new());
        let mut apply = |actions: Vec<Action>, sidecars: &mut Vec<String>| {
            let key = |file: &File| {
                let vector =
                    file.deletion_vector.as_ref().map(|own| (own.path_or_inline_dv.clone(), own.offset));
                (resolved(&self.root, &file.path), vector)
            };
            actions
                .iter()
                .filter_map(|action| action.remove.as_ref())
                .for_each(|file| _ = files.remove(&key(file)));
            for action in actions {
                (metadata, protocol) =
                    (action.meta_data.or(metadata.take()), action.protocol.or(protocol.take()));
                files.extend(action.add.map(|file| (key(&file), file)));
                sidecars.extend(action.sidecar.map(|file| resolved(&self.url("_sidecars"), &file.path)));
            }
        };
        let parts =
            Vec::from_iter(checkpoint.into_iter().flat_map(|(_, names)| names).map(|name| self.url(name)));
        let mut later = Vec::new();
        self.read_each(&parts, |actions| apply(actions, &mut later))?;
        later.extend(commits.map(|own| self.commit_url(own)));
        self.read_each(&later, |actions| apply(actions, &mut Vec::new()))?;
        let (Some(metadata), Some(protocol)) = (metadata, protocol) else {
            return Err(Error::corrupt(format!("the log of {} has no schema or no protocol", self.root)));
        };
        protocol.check().map_err(|error| error.within(&self.root))?;
        let files = files.into_iter().map(|((path, _), file)| File { path, ..file }).collect();
        Ok(State { metadata, protocol, files })
    }

    /// The last version that was committed at or before an instant. `newest` has the table's newest settings.
    ///
    /// A commit's time is that of its file, unless the table has its commits state their times.
    pub fn version_at(&self, micros: i64, newest: &Metadata) -> Result<u64> {
        let since =
            newest.setting("delta.inCommitTimestampEnablementVersion").and_then(|text| text.parse().ok());
        let is_stated = newest
            .setting("delta.enableInCommitTimestamps")
            .is_some_and(|text| text.eq_ignore_ascii_case("true"));
        let first_stated = if is_stated { since.unwrap_or(0) } else { u64::MAX };
        let stated = Vec::from_iter(self.commits.range(first_stated..).map(|(version, _)| *version));
        let (mut found, mut candidates) = (None, &stated[..]);
        while let Some(&version) = candidates.get(candidates.len() / 2) {
            let actions = actions::read(&self.outside, &self.commit_url(version))?;
            let millis = actions.iter().find_map(|action| action.commit_info.as_ref()?.in_commit_timestamp);
            let millis = millis
                .ok_or_else(|| Error::corrupt(format!("{} states no time", self.commit_url(version))))?;
            match millis <= micros.div_euclid(1000) {
                true => (found, candidates) = (Some(version), &candidates[candidates.len() / 2 + 1..]),
                false => candidates = &candidates[..candidates.len() / 2],
            }
        }
        let by_file = self.commits.range(..first_stated).take_while(|(_, written)| **written <= micros);
        let found = found.or_else(|| by_file.last().map(|(version, _)| *version));
        found.ok_or_else(|| Error::not_found(format!("no version of {} is that old", self.root)))
    }
}
