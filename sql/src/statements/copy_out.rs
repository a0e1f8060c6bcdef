//! COPY out to files.

use std::cell::RefCell;

use arrow::array::{Array, RecordBatch};
use lakebed_catalog::volumes::{self, Volume};
use lakebed_files::write::{Render, Style};
use lakebed_files::{Format, folder_name};
use lakebed_format::{Error, Result, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{CopyOut, FilePlace, ObjectKind, Privileges, VolumeName, compose};
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{Batches, Transaction};
use sqlparser::ast::{Expr, OrderBy, OrderByExpr, OrderByKind};

use crate::output::{Output, rows_written};

/// A folder gets a new file after so many rows.
const PART_ROWS: u64 = 8 << 20;
const PART: &str = "part-";
/// A message names no more of the files that were written.
const MAX_LISTED: usize = 20;

/// The rows of the query, where those of one folder come together.
fn sorted_rows(planner: &Planner, copy: &CopyOut) -> Result<Batches> {
    if copy.partition_by.is_empty() {
        return planner.query(&copy.query)?.execute(&planner.context);
    }
    let rows = compose::alone(compose::subquery(copy.query.clone(), compose::name("rows")));
    let mut query = compose::select(true, Vec::new(), vec![rows], None)?;
    let key = |name: &String| OrderByExpr {
        expr: Expr::Identifier(compose::name(name)),
        options: Default::default(),
        with_fill: None,
    };
    query.order_by = Some(OrderBy {
        kind: OrderByKind::Expressions(copy.partition_by.iter().map(key).collect()),
        interpolate: None,
    });
    planner.query(&query)?.execute(&planner.context)
}

/// `batch` in runs of rows with one folder, such as `region=eu/`, without the columns at `keys` that name it.
fn by_folder(batch: &RecordBatch, keys: &[usize], others: &[usize]) -> Result<Vec<(String, RecordBatch)>> {
    let texts =
        keys.iter().map(|key| Render::faithful().texts(batch.column(*key))).collect::<Result<Vec<_>>>()?;
    let value = |key: usize, row: usize| texts[key].is_valid(row).then(|| texts[key].value(row));
    let is_start =
        |row: &usize| *row == 0 || (0..keys.len()).any(|key| value(key, *row) != value(key, row - 1));
    let starts = Vec::from_iter((0..batch.num_rows()).filter(is_start).chain([batch.num_rows()]));
    let rest = batch.project(others)?;
    let run = |span: &[usize]| {
        let level =
            |key: usize| folder_name(batch.schema_ref().field(keys[key]).name(), value(key, span[0])) + "/";
        ((0..keys.len()).map(level).collect(), rest.slice(span[0], span[1] - span[0]))
    };
    Ok(starts.windows(2).map(run).collect())
}

pub(super) fn copy_out(planner: &Planner, transaction: &mut Transaction, copy: &CopyOut) -> Result<Output> {
    let clause = &copy.to;
    let (volume, prefix, single) = match (&clause.place, &clause.files[..]) {
        (_, [_, _, ..]) => return Err(Error::invalid("COPY writes one FILE, or a folder")),
        (FilePlace::Volume(name), names) => (
            Volume::resolve(&planner.catalog, name, Privileges::WRITE)?,
            volumes::prefix(clause)?,
            names.first().cloned(),
        ),
        (FilePlace::Path(path), []) if clause.subdirectory.is_none() && !path.is_empty() => {
            let (outside, url) = (planner.catalog.outside()?, lakebed_format::store::absolute(path)?);
            let is_folder = path.ends_with('/') || outside.is_folder(&url);
            match url
                .rsplit_once('/')
                .filter(|(folder, name)| name.contains('.') && !is_folder && !folder.ends_with('/'))
            {
                Some((folder, name)) => {
                    (Volume::Outside(outside, folder.to_owned()), String::new(), Some(name.to_owned()))
                }
                None => (Volume::Outside(outside, url.trim_end_matches('/').to_owned()), String::new(), None),
            }
        }
        (FilePlace::Path(_), _) => {
            return Err(Error::invalid(
                "COPY needs a path, and takes FILE and SUBDIRECTORY only for a volume",
            ));
        }
    };
    let format = clause
        .format
        .as_deref()
        .map(Format::named)
        .transpose()?
        .or_else(|| Format::of_name(single.as_ref()?).0);
    let format = format.ok_or_else(|| {
        Error::invalid("the path does not tell the format; add FILE_FORMAT = (TYPE = CSV), JSON or PARQUET")
    })?;
    let tsv = clause.format.as_deref().filter(|name| name.eq_ignore_ascii_case("tsv")).map(|_| ".tsv");
    let style = Style::new(
        format,
        &[single.as_deref().unwrap_or_default(), tsv.unwrap_or_default()].concat(),
        &clause.options,
    )?;
    if single.is_some() && !copy.partition_by.is_empty() {
        return Err(Error::invalid("PARTITION BY writes a folder, and not one file"));
    }
    let extension = style.extension();
    let mut earlier = if single.is_some() { Vec::new() } else { volume.list(&planner.catalog, &prefix)? };
    earlier.retain(|file| {
        // A reader of the folder takes the parts of this format together, however they are compressed.
        let name = &file.name[prefix.len()..];
        let (folders, name) = name.rsplit_once('/').unwrap_or(("", name));
        let is_own = folders.is_empty()
            || (!copy.partition_by.is_empty() && folders.split('/').all(|folder| folder.contains('=')));
        let number = name
            .strip_prefix(PART)
            .filter(|_| is_own)
            .and_then(|rest| rest.split_once('.'))
            .map(|(number, _)| number);
        number.is_some_and(|number| number.parse::<u32>().is_ok()) && Format::of_name(name).0 == Some(format)
    });
    if let Some(file) = earlier.first().filter(|_| !copy.overwrites) {
        return Err(Error::invalid(format!(
            "the folder has {} already; choose another, or add OVERWRITE = TRUE",
            file.name
        )));
    }
    if let Some(name) = single.as_ref().filter(|_| !copy.overwrites) {
        volume.require_absent(&planner.catalog, &[format!("{prefix}{name}")])?;
    }
    let batches = sorted_rows(planner, copy)?;
    if let FilePlace::Volume(VolumeName::Named(name)) = &clause.place {
        let volume = planner.catalog.find(ObjectKind::Volume, name, Privileges::WRITE)?;
        planner.catalog.note_flow(volume, &[""; 0], &planner.bind(&copy.query)?.flow(), "COPY");
    }
    let fields = batches.schema().fields().clone();
    let position = |name: &String| fields.iter().position(|field| same_name(field.name(), name));
    let keys = Vec::from_iter(copy.partition_by.iter().filter_map(position));
    let others = Vec::from_iter((0..fields.len()).filter(|position| !keys.contains(position)));
    if others.is_empty() {
        return Err(Error::invalid("PARTITION BY must leave a column for the files"));
    }
    let schema = std::sync::Arc::new(batches.schema().project(&others)?);
    let runs = batches.flat_map(|batch| match batch.and_then(|batch| by_folder(&batch, &keys, &others)) {
        Ok(runs) => runs.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    // The name of each file follows from the first run that goes into it.
    let runs = RefCell::new(runs.peekable());
    let folder = RefCell::new(String::new());
    let mut number = 0;
    let names = std::iter::repeat_with(|| {
        let next =
            runs.borrow_mut().peek().and_then(|run| Some(run.as_ref().ok()?.0.clone())).unwrap_or_default();
        number = if folder.replace(next.clone()) == next { number + 1 } else { 1 };
        format!("{prefix}{next}{}", single.clone().unwrap_or_else(|| format!("{PART}{number:05}{extension}")))
    });
    transaction.set_operation("COPY");
    let mut rows = 0;
    let written = volume.write(transaction, names, copy.overwrites, |_, sink| {
        let mut runs = runs.borrow_mut();
        let limit = if single.is_some() { u64::MAX } else { rows + PART_ROWS };
        let is_own = |run: &Result<(String, RecordBatch)>| {
            run.as_ref().map_or(true, |(own, _)| *own == *folder.borrow())
        };
        let mut own = std::iter::from_fn(|| {
            let run = runs.next_if(|run| rows < limit && is_own(run))?;
            Some(run.map(|(_, batch)| batch).inspect(|batch| rows += batch.num_rows() as u64))
        });
        style.write(&schema, &mut own, sink)?;
        Ok(runs.peek().is_some())
    })?;
    earlier.retain(|file| !written.contains(&file.name));
    volume.remove(transaction, &earlier)?;
    let places =
        if written.len() > MAX_LISTED { format!("{} files", written.len()) } else { written.join(", ") };
    Ok(rows_written(rows, &format!("written to {places}")))
}
