//! A batch of a pipe from a volume. A file is known by its name and its bytes: the same again is not loaded, of a
//! longer one only the new lines are, and any other is a new file.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;

use lakebed_catalog::volumes::{self, Volume};
use lakebed_files::{Blocks, Compression, File, Format, Place, json, read_error};
use lakebed_format::store::real_path;
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_syntax::FileClause;
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTransaction};

use super::lag::Backlog;
use super::ledger::{self, Entry, Taken};
use super::{Pipe, Step};
use crate::loading;
use crate::loading::files::{Load, Loaded, check_options, is_bad_input, sieve};
use crate::output::counted;

const MAX_BATCH_FILES: usize = 1000;
const MAX_BATCH_BYTES: u64 = 1 << 30;
/// What programs call a file until it is whole.
const DRAFT_ENDINGS: [&str; 7] =
    [".tmp", ".temp", ".part", ".partial", ".crdownload", ".filepart", "._copying_"];

type Stamp = (String, u64, i64);

#[derive(Default)]
pub(super) struct Seen {
    /// When each file was first seen as it is, for those whose own time is in the future.
    since_micros: HashMap<Stamp, i64>,
    /// A listing in which nothing was new.
    idle: Option<Vec<Stamp>>,
}

fn stamp(file: &File) -> Stamp {
    (file.name.clone(), file.size_bytes, file.modified_micros)
}

fn is_draft(file: &File) -> bool {
    DRAFT_ENDINGS.iter().any(|ending| file.name.to_lowercase().ends_with(ending))
}

/// What was taken of `file`, unless it has changed since.
fn taken_as_it_is<'a>(known: &'a HashMap<String, Taken>, file: &File) -> Option<&'a Taken> {
    let taken = known.get(&file.name)?;
    ((taken.size_bytes, taken.modified_micros) == (file.size_bytes, file.modified_micros)).then_some(taken)
}

fn local_path(file: &File) -> Option<PathBuf> {
    if let Place::Outside(_, url) = &file.place { real_path(url) } else { None }
}

/// The files that processes have open for writing, as far as Linux shows them.
fn open_for_writing() -> HashSet<PathBuf> {
    let entries =
        |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let descriptors = entries("/proc".into()).flat_map(|process| entries(process.join("fd")));
    let writing =
        descriptors.filter(|link| link.symlink_metadata().is_ok_and(|link| !link.permissions().readonly()));
    writing.filter_map(|link| link.read_link().ok()).collect()
}

/// What `file` will have been taken as, and where to go on in it.
fn examine(file: &File, before: &Taken) -> Result<(Taken, Loaded)> {
    let (source, mut hasher) = (file.open()?, blake3::Hasher::new());
    let mut blocks = Blocks::new(source.clone());
    let mut hash_on = |length: u64| {
        hasher
            .update_reader(blocks.by_ref().take(length))
            .map(|hasher| hasher.finalize().to_hex().to_string())
            .map_err(read_error)
    };
    let goes_on = hash_on(before.taken_bytes)? == before.hash && before.taken_bytes > 0;
    let (size_bytes, modified_micros) = (file.size_bytes, file.modified_micros);
    let taken = Taken {
        size_bytes,
        modified_micros,
        is_whole: !goes_on || before.is_whole,
        taken_bytes: size_bytes,
        hash: hash_on(u64::MAX)?,
        records: 0,
    };
    let mut loaded = Loaded { records: if goes_on { before.records } else { 0 }, ..Loaded::default() };
    if loaded.records > 0
        && source.size_bytes() > before.taken_bytes
        && Format::of_name(&file.name).1 == Compression::None
    {
        let seam = source.read(before.taken_bytes - 1..before.taken_bytes + 1)?;
        if seam[0] != b'}' && !seam.iter().any(|byte| b"\r\n\0".contains(byte)) {
            let why = "was taken before it was whole; raise FILE_SETTLE_SECONDS";
            loaded.errors.push(format!("{}: record {} {why}", file.name, before.records));
        }
    }
    Ok((taken, loaded))
}

impl Pipe<'_> {
    pub(super) fn take_files(
        &self,
        transaction: &mut Transaction,
        clause: &FileClause,
        seen: &mut Seen,
    ) -> Result<Step> {
        let (Some(volume), mut files) = volumes::data_files(&self.planner.catalog, clause, self.copy.purges)?
        else {
            return Ok(Step::default());
        };
        files.retain(|file| !is_draft(file));
        let listing: Vec<Stamp> = files.iter().map(stamp).collect();
        if seen.idle.as_ref() == Some(&listing) {
            return Ok(Step::default());
        }
        let known = ledger::taken(self.planner.catalog.unguarded(), self.object.id, volume.identity())?;
        let (mut new, mut step) = (Vec::new(), Step::default());
        for file in files {
            match taken_as_it_is(&known, &file) {
                Some(taken) if !(self.copy.purges && taken.is_whole) => {}
                // A runner may have stopped between its commit and its purge.
                Some(taken) if examine(&file, taken).is_ok_and(|(now, _)| now.hash == taken.hash) => {
                    step.purges.push(file)
                }
                _ => new.push(file),
            }
        }
        seen.idle = new.is_empty().then_some(listing);
        let files = self.ready(new, seen, &mut step);
        let outcome = transaction
            .atomically(|transaction| self.load(transaction, clause, &volume, (&files, &known), &mut step));
        if files.iter().any(|file| file.is_unchanged().is_ok_and(|is_unchanged| !is_unchanged))
            && outcome.is_err()
        {
            return Ok(Step { is_waiting: true, ..Step::default() });
        }
        if volume.is_inside() && outcome.is_ok() {
            volume.remove(transaction, &std::mem::take(&mut step.purges))?;
        }
        outcome.map(|()| step)
    }

    pub(super) fn waiting_files(&self, clause: &FileClause) -> Result<Backlog> {
        let (volume, mut files) = volumes::data_files(&self.planner.catalog, clause, false)?;
        let identity = volume.as_ref().map_or("", Volume::identity);
        let known = ledger::taken(self.planner.catalog.unguarded(), self.object.id, identity)?;
        files.retain(|file| !is_draft(file) && taken_as_it_is(&known, file).is_none());
        let oldest_micros = files.iter().map(|file| file.modified_micros).min();
        Ok(Backlog { count: files.len() as u64, unit: "files", oldest_micros })
    }

    /// A batch of the files that nobody is writing.
    fn ready(&self, files: Vec<File>, seen: &mut Seen, step: &mut Step) -> Vec<File> {
        let now_micros = self.planner.catalog.lake().now_micros();
        let since = |file: &File| {
            (
                stamp(file),
                seen.since_micros.get(&stamp(file)).copied().unwrap_or(now_micros).min(file.modified_micros),
            )
        };
        seen.since_micros = files.iter().map(since).collect();
        let (mut ready, mut bytes, writing) = (Vec::new(), 0, std::cell::LazyCell::new(open_for_writing));
        for file in files {
            if ready.len() == MAX_BATCH_FILES || bytes > MAX_BATCH_BYTES {
                step.has_more = true;
                break;
            }
            let age_micros = now_micros - seen.since_micros[&stamp(&file)];
            let must_wait = match (local_path(&file), &file.place) {
                (Some(path), _) => age_micros < self.settings.settle_micros || writing.contains(&path),
                // S3 gives times in whole seconds, so an object that is replaced within one looks the same.
                (None, Place::Outside(..)) => file.modified_micros % 1_000_000 == 0 && age_micros < 2_000_000,
                (None, _) => false,
            };
            if must_wait {
                step.is_waiting = true;
                // Upserts must keep their order.
                if self.table.primary_key().is_some() {
                    break;
                }
                continue;
            }
            bytes += file.size_bytes;
            ready.push(file);
        }
        ready
    }

    fn load(
        &self,
        transaction: &mut Transaction,
        clause: &FileClause,
        volume: &Volume,
        (files, known): (&[File], &HashMap<String, Taken>),
        step: &mut Step,
    ) -> Result<()> {
        let before = |file: &File| known.get(&file.name).cloned().unwrap_or_default();
        let (mut readable, mut states, mut loaded, mut trouble) = (Vec::new(), Vec::new(), Vec::new(), None);
        for file in files {
            match examine(file, &before(file)) {
                Ok((taken, start)) => {
                    readable.push(file.clone());
                    states.push(taken);
                    loaded.push(start);
                }
                // It is tried again, and holds up no other file.
                Err(error) if error.kind() == ErrorKind::Storage && self.settings.cdc.is_none() => {
                    trouble = Some(error)
                }
                Err(error) => return Err(error),
            }
        }
        if readable.is_empty() {
            return trouble.map_or(Ok(()), Err);
        }
        step.has_more |= trouble.is_some();
        match self.settings.cdc {
            Some(_) => step.obstacle = self.mirror_files(transaction, clause, &readable, &mut loaded)?,
            None => Load {
                planner: &self.planner,
                table: &self.table,
                copy: &self.copy,
                clause,
                is_pipe: true,
                upserts: self.table.primary_key().is_some(),
                small_bytes: 0,
            }
            .run(transaction, &readable, &mut loaded)?,
        }
        let mut entries = Vec::new();
        for ((file, taken), loaded) in readable.iter().zip(states).zip(&loaded) {
            if !file.is_unchanged()? {
                return Err(Error::new(
                    ErrorKind::Storage,
                    format!("{} changed while it was read", file.name),
                ));
            }
            let taken = match loaded.failure {
                Some(_) => Taken {
                    size_bytes: taken.size_bytes,
                    modified_micros: taken.modified_micros,
                    is_whole: false,
                    ..before(file)
                },
                None => Taken {
                    is_whole: taken.is_whole && loaded.errors.is_empty(),
                    records: loaded.records,
                    ..taken
                },
            };
            step.purges.extend((self.copy.purges && taken.is_whole).then(|| file.clone()));
            entries.push(Entry {
                name: file.name.clone(),
                loaded: loaded.clone(),
                file: Some((volume.identity().to_owned(), taken)),
                ..Entry::default()
            });
        }
        let [rows, files] =
            [(loaded.iter().map(|file| file.rows).sum(), "row"), (entries.len() as u64, "file")]
                .map(|(count, noun)| counted(count, noun));
        step.report = (!entries.is_empty())
            .then(|| format!("{rows} loaded from {files}{}", loading::files::skipped(&loaded)));
        if entries.is_empty() { Ok(()) } else { ledger::append(transaction, self.object.id, &entries) }
    }

    /// Applies whole files of change events, and cuts `loaded` short at the first that it cannot.
    fn mirror_files(
        &self,
        transaction: &mut Transaction,
        clause: &FileClause,
        files: &[File],
        loaded: &mut Vec<Loaded>,
    ) -> Result<Option<Error>> {
        let options = check_options(clause)?;
        for (position, file) in files.iter().enumerate() {
            let apply = |transaction: &mut Transaction| {
                let (mut done, mut known) = (loaded[position].clone(), loaded[position].records as usize);
                for documents in json::documents(file, &options)? {
                    let mut documents = documents?;
                    known -= documents.drain(..known.min(documents.len())).len();
                    let events: Vec<_> =
                        documents.iter().map(|(_, text)| (None, Some(text.as_str()))).collect();
                    for (run, outcome) in
                        sieve(events.len(), |run| self.apply_events(transaction, &events[run]))
                    {
                        let stale = outcome.map_err(|error| {
                            error.within(format!("{}, line {}", file.name, documents[run.start].0))
                        })?;
                        let count = run.len() as u64;
                        (done.rows, done.skipped, done.records) =
                            (done.rows + count - stale, done.skipped + stale, done.records + count);
                    }
                }
                Ok(done)
            };
            match transaction.atomically(apply) {
                Ok(done) => loaded[position] = done,
                Err(error) if is_bad_input(&error) && file.is_unchanged()? => {
                    loaded.truncate(position);
                    return Ok(Some(error));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
