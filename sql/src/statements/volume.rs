//! PUT, GET, LIST and REMOVE.

use std::sync::Arc;

use lakebed_catalog::Catalog;
use lakebed_catalog::volumes::{self, Volume};
use lakebed_files::write::{Sink, write_error};
use lakebed_files::{self as files, Blocks, File, read_error};
use lakebed_format::store::Outside;
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{FileClause, FilePlace, Privileges};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;

use crate::output::{Output, counted};

fn volume_of(catalog: &Catalog, clause: &FileClause, privilege: Privileges) -> Result<Volume> {
    match &clause.place {
        FilePlace::Volume(name) => Volume::resolve(catalog, name, privilege),
        FilePlace::Path(path) => Err(Error::invalid(format!("'{path}' is no volume"))),
    }
}

pub(super) fn transfer(planner: &Planner, file: &File, sink: Sink<'_>) -> Result<()> {
    use std::io::BufRead;
    let mut blocks = Blocks::new(file.open()?);
    while let block @ [_, ..] = blocks.fill_buf().map_err(read_error)? {
        planner.context.resources.cancellation.check()?;
        let length = sink.write_all(block).map(|()| block.len()).map_err(write_error)?;
        blocks.consume(length);
    }
    Ok(())
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What PUT, GET and REMOVE say.
pub fn files_done(count: usize, verb: &str) -> Output {
    Output::done(format!("{} {verb}", counted(count as u64, "file")))
}

/// The files that `paths` name, each with the name that it gets. The files of a folder keep their paths beneath it.
pub(super) fn local_files(outside: &Arc<Outside>, paths: &[String]) -> Result<Vec<(String, File)>> {
    let mut named = Vec::new();
    for path in paths {
        let folder = lakebed_format::store::local_path(path).unwrap_or(path).trim_end_matches('/');
        for file in files::find_all(outside, std::slice::from_ref(path))? {
            let below = file.name.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/'));
            named.push((below.unwrap_or(base_name(&file.name)).to_owned(), file));
        }
    }
    Ok(named)
}

/// The files of a PUT, each with the name that it gets in the volume.
pub fn files_to_put(
    outside: &Arc<Outside>,
    paths: &[String],
    to: &FileClause,
) -> Result<Vec<(String, File)>> {
    let prefix = volumes::prefix(to)?;
    let (mut names, files): (Vec<_>, Vec<_>) = local_files(outside, paths)?.into_iter().unzip();
    if !to.files.is_empty() {
        if to.files.len() != files.len() {
            return Err(Error::invalid(format!(
                "FILE names one file, and there are {}; use SUBDIRECTORY",
                files.len()
            )));
        }
        names.clone_from(&to.files);
    }
    let mut taken = std::collections::HashSet::new();
    for name in &names {
        if !taken.insert(volumes::clean(name)?) {
            return Err(Error::invalid(format!(
                "two of the files are called {name}; put their folder instead"
            )));
        }
    }
    Ok(names.iter().map(|name| format!("{prefix}{}", name.trim_start_matches("./"))).zip(files).collect())
}

pub(super) fn put(
    planner: &Planner,
    transaction: &mut Transaction,
    paths: &[String],
    to: &FileClause,
    overwrites: Option<bool>,
) -> Result<Output> {
    let volume = volume_of(&planner.catalog, to, Privileges::WRITE)?;
    let (names, files): (_, Vec<_>) =
        files_to_put(&planner.catalog.outside()?, paths, to)?.into_iter().unzip();
    store(planner, transaction, &volume, names, &files, overwrites)
}

/// Writes each of `files` into `volume`, under the name at its position.
pub(crate) fn store(
    planner: &Planner,
    transaction: &mut Transaction,
    volume: &Volume,
    names: Vec<String>,
    files: &[File],
    overwrites: Option<bool>,
) -> Result<Output> {
    transaction.set_operation("PUT");
    // A volume of the lake holds copies of uploads, and putting a file anew is how one is corrected.
    let overwrites = overwrites.unwrap_or(volume.is_inside());
    if !overwrites {
        volume.require_absent(&planner.catalog, &names)?;
    }
    volume.write(transaction, names.into_iter(), overwrites, |position, sink| {
        transfer(planner, &files[position], sink).map(|()| true)
    })?;
    Ok(files_done(files.len(), "put"))
}

/// Where a GET to `path` writes the files of a volume that have these `names`.
pub fn targets_of_get(
    outside: &Arc<Outside>,
    names: &[String],
    from: &FileClause,
    path: &str,
    overwrites: bool,
) -> Result<Vec<String>> {
    let (url, prefix) = (lakebed_format::store::absolute(path)?, volumes::prefix(from)?);
    let is_one = from.files.len() == 1;
    let mut targets = Vec::new();
    for name in names {
        let name = volumes::clean(if is_one {
            base_name(name)
        } else {
            name.strip_prefix(&prefix).unwrap_or(name)
        })?;
        let is_folder = !is_one || path.ends_with('/') || outside.is_folder(&url);
        let target = if is_folder { format!("{}/{name}", url.trim_end_matches('/')) } else { url.clone() };
        if !overwrites {
            volumes::require_absent(outside, &target)?;
        }
        targets.push(target);
    }
    Ok(targets)
}

pub(super) fn get(planner: &Planner, from: &FileClause, path: &str, overwrites: bool) -> Result<Output> {
    let (files, outside) = (
        volume_of(&planner.catalog, from, Privileges::READ)?.select(&planner.catalog, from)?,
        planner.catalog.outside()?,
    );
    let names = Vec::from_iter(files.iter().map(|file| file.name.clone()));
    let targets = targets_of_get(&outside, &names, from, path, overwrites)?;
    for (file, target) in files.iter().zip(&targets) {
        volumes::write_outside(&outside, target, overwrites, |sink| transfer(planner, file, sink))?;
    }
    Ok(files_done(files.len(), "fetched"))
}

pub(super) fn remove(catalog: &Catalog, transaction: &mut Transaction, from: &FileClause) -> Result<Output> {
    if from.files.is_empty() && from.subdirectory.is_none() && from.regexp.is_none() {
        return Err(Error::invalid("REMOVE needs FILE, SUBDIRECTORY or REGEXP"));
    }
    let volume = volume_of(catalog, from, Privileges::WRITE)?;
    let files = volume.select(catalog, from)?;
    transaction.set_operation("REMOVE");
    volume.remove(transaction, &files).map(|()| files_done(files.len(), "removed"))
}
