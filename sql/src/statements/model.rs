//! ALTER MODEL, GET MODEL and SHOW VERSIONS.

use std::collections::BTreeMap;

use arrow::array::{Float64Builder, MapArray, MapBuilder, RecordBatch, StringViewBuilder};
use lakebed_catalog::volumes::{self, Volume};
use lakebed_catalog::{Flow, Model, ModelVersion, Need, Report};
use lakebed_files::File;
use lakebed_format::store::{Listed, absolute, local_path};
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{
    FileClause, FilePlace, ModelChange, ModelVersionName, NewVersion, ObjectKind, Path, Privileges,
};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineLake, EngineTable, EngineTransaction};

use super::volume::{local_files, transfer};
use crate::output::{Output, counted};

pub(super) fn alter(
    planner: &Planner,
    transaction: &mut Transaction,
    name: &Path,
    if_exists: bool,
    change: &ModelChange,
) -> Result<Output> {
    let catalog = &planner.catalog;
    if catalog.find_if_exists(ObjectKind::Model, name, if_exists, Need::Sight)?.is_none() {
        return Ok(Output::done("nothing to alter"));
    }
    let message = match change {
        ModelChange::AddVersion(new) => {
            let number = add_version(planner, transaction, &catalog.model(name, Privileges::WRITE)?, new)?;
            format!("version {number} added")
        }
        ModelChange::DropVersion(number) => {
            catalog.model(name, Privileges::DROP)?.remove(transaction, *number)?;
            format!("version {number} dropped")
        }
        ModelChange::SetAlias(alias, number) => {
            catalog.model(name, Privileges::ALTER)?.set_alias(transaction, alias, Some(*number))?;
            format!("alias {alias} set to version {number}")
        }
        ModelChange::UnsetAlias(alias) => {
            catalog.model(name, Privileges::ALTER)?.set_alias(transaction, alias, None)?;
            format!("alias {alias} unset")
        }
    };
    Ok(Output::done(format!("model {}: {message}", name.join("."))))
}

/// Refuses a link within `folder` that leads to no file, since a walk passes over it.
fn check_links(folder: &std::path::Path) -> Result<()> {
    let failed = |cause: std::io::Error| Error::io("list", folder.display(), &cause);
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        match entry.map_err(failed)?.path() {
            path if path.is_symlink() && !path.is_file() => {
                return Err(Error::invalid(format!(
                    "{} is a link to a folder or to nothing; put the files themselves there",
                    path.display()
                )));
            }
            path if path.is_dir() => check_links(&path)?,
            _ => {}
        }
    }
    Ok(())
}

/// The files of a new version, each with its name within that.
fn files_of(planner: &Planner, from: &FileClause) -> Result<Vec<(String, File)>> {
    let name = match &from.place {
        FilePlace::Volume(name) => name,
        FilePlace::Path(path) => {
            let outside = planner.catalog.outside()?;
            // Unlike data, a model's folder is taken whole, with `__init__.py` and `.config`.
            let root = absolute(path)?.trim_end_matches('/').to_owned();
            if !outside.is_folder(&root) {
                return local_files(&outside, std::slice::from_ref(path));
            }
            local_path(&root).map_or(Ok(()), |folder| check_links(folder.as_ref()))?;
            let named = |file: Listed| {
                (file.path[root.len() + 1..].to_owned(), File::outside(&outside, file.path.clone(), file))
            };
            return Ok(outside.walk(&root)?.into_iter().map(named).collect());
        }
    };
    let files = Volume::resolve(&planner.catalog, name, Privileges::READ)?.select(&planner.catalog, from)?;
    let folder = volumes::prefix(from)?;
    Ok(files.into_iter().map(|file| (file.name[folder.len()..].to_owned(), file)).collect())
}

fn add_version(
    planner: &Planner,
    transaction: &mut Transaction,
    model: &Model<'_>,
    new: &NewVersion,
) -> Result<u32> {
    let catalog = &planner.catalog;
    let metric = |(name, value): &(String, String)| {
        let number = value.parse().ok().filter(|number: &f64| number.is_finite());
        Ok((
            name.clone(),
            number.ok_or_else(|| {
                Error::invalid(format!("the metric {name} must be a finite number, not '{value}'"))
            })?,
        ))
    };
    let metrics: BTreeMap<_, _> = new.metrics.iter().map(metric).collect::<Result<_>>()?;
    if metrics.len() < new.metrics.len() {
        return Err(Error::invalid("METRICS names one metric twice"));
    }
    let (mut trained_on, mut flow) = (Vec::new(), Flow::default());
    for (name, version) in &new.trained_on {
        let table = planner.table_as_of(&catalog.name(name, 3), version.as_deref())?;
        let last_change =
            table.view().last_change(|_| true)?.map_or(table.version(), |change| change.version);
        if last_change > catalog.committed_version() {
            return Err(Error::invalid(format!(
                "the open transaction has changed {}, which has no version yet; COMMIT first",
                table.object().name
            )));
        }
        trained_on.push((table.object().id, last_change));
        flow.assets.push(catalog.asset(table.object()));
    }
    let files = files_of(planner, &new.from)?;
    files.iter().try_for_each(|(name, _)| volumes::clean(name).map(drop))?;
    let mut taken = std::collections::HashSet::new();
    if let Some((name, _)) = files.iter().find(|(name, _)| !taken.insert(name)) {
        return Err(Error::invalid(format!("two of the files are called {name}; name their folder instead")));
    }
    if files.is_empty() {
        return Err(Error::not_found("there are no such files, and a version needs one"));
    }
    let number = model.definition.last_version + 1;
    transaction.set_operation("ADD VERSION");
    let names = files.iter().map(|(name, _)| format!("{number}/{name}"));
    model.volume(Privileges::WRITE)?.write(transaction, names, false, |position, sink| {
        transfer(planner, &files[position].1, sink).map(|()| true)
    })?;
    let version = ModelVersion {
        model: model.object.id,
        number,
        time_micros: catalog.now_micros,
        user: catalog.lake().user().map(str::to_owned),
        comment: new.comment.clone(),
        properties: new.properties.iter().cloned().collect(),
        metrics,
        trained_on,
        files: files.len() as u64,
        bytes: files.iter().map(|(_, file)| file.size_bytes).sum(),
    };
    catalog.note_flow(model.object, &[""; 0], &flow, "ADD VERSION");
    model.add(transaction, version).map(|()| number)
}

/// Copies the files of a version into a folder or a volume.
pub(super) fn get(
    planner: &Planner,
    transaction: &mut Transaction,
    (name, version): (&Path, &ModelVersionName),
    to: &FileClause,
    overwrites: bool,
) -> Result<Output> {
    let catalog = &planner.catalog;
    let model = catalog.model(name, Privileges::READ)?;
    let version = model.version(version)?;
    let volume = match &to.place {
        _ if !to.files.is_empty() || to.regexp.is_some() => {
            return Err(Error::invalid("GET MODEL writes a folder; use SUBDIRECTORY"));
        }
        FilePlace::Volume(name) => Volume::resolve(catalog, name, Privileges::WRITE)?,
        FilePlace::Path(path) => {
            Volume::Outside(catalog.outside()?, absolute(path)?.trim_end_matches('/').to_owned())
        }
    };
    let (files, folder) = (model.files(&version)?, volumes::prefix(to)?);
    let names = Vec::from_iter(files.iter().map(|file| format!("{folder}{}", file.name)));
    if !overwrites {
        volume.require_absent(catalog, &names)?;
    }
    // A file that is left of another version would pass for a part of this one.
    let of_any_version = model.volume(Privileges::READ)?.list(catalog, "")?;
    let others =
        of_any_version.iter().filter_map(|file| Some(format!("{folder}{}", file.name.split_once('/')?.1)));
    let others = Vec::from_iter(others.filter(|name| !names.contains(name)));
    volume.require_absent(catalog, &others).map_err(|error| {
        let advice = format!(
            "version {} has no such file, so remove it first, or choose another folder",
            version.number
        );
        Error::new(
            error.kind(),
            format!("{}; {advice}", error.to_string().split(';').next().unwrap_or_default()),
        )
    })?;
    transaction.set_operation("GET MODEL");
    volume.write(transaction, names.into_iter(), overwrites, |position, sink| {
        transfer(planner, &files[position], sink).map(|()| true)
    })?;
    Ok(Output::done(format!("{} of version {} fetched", counted(files.len() as u64, "file"), version.number)))
}

fn text_maps<'a>(maps: impl Iterator<Item = &'a BTreeMap<String, String>>) -> MapArray {
    let mut builder = MapBuilder::new(None, StringViewBuilder::new(), StringViewBuilder::new());
    for map in maps {
        builder.keys().extend(map.keys().map(Some));
        builder.values().extend(map.values().map(Some));
        // It fails only if there are not as many keys as values.
        let _ = builder.append(true);
    }
    builder.finish()
}

fn metric_maps(versions: &[ModelVersion]) -> MapArray {
    let mut builder = MapBuilder::new(None, StringViewBuilder::new(), Float64Builder::new());
    for version in versions {
        builder.keys().extend(version.metrics.keys().map(Some));
        builder.values().extend(version.metrics.values().copied().map(Some));
        let _ = builder.append(true);
    }
    builder.finish()
}

/// SHOW VERSIONS, the oldest first.
pub(super) fn versions(planner: &Planner, name: &Path) -> Result<RecordBatch> {
    let model = planner.catalog.model(name, Need::Statistics)?;
    let listed = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    Report::of(model.versions()?)
        .number("version", |version| u64::from(version.number))
        .text("aliases", |version| {
            let aliases = model.definition.aliases.iter().filter(|(_, number)| **number == version.number);
            listed(aliases.map(|(alias, _)| alias.clone()).collect())
        })
        .instant("created_at", &planner.time_zone, |version| version.time_micros)
        .text("created_by", |version| version.user.clone())
        .number("files", |version| version.files)
        .number("bytes", |version| version.bytes)
        .column("metrics", metric_maps)
        .column("properties", |versions| text_maps(versions.iter().map(|version| &version.properties)))
        .text("trained_on", |version| {
            let named = |(table, version): &(_, _)| {
                Some(format!("{} VERSION AS OF {version}", model.name_of_table(*table)?))
            };
            listed(version.trained_on.iter().filter_map(named).collect())
        })
        .text("comment", |version| version.comment.clone())
        .finish()
}
